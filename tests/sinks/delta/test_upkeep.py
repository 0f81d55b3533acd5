"""A Delta table stays healthy with no Spark."""

import os
import re
import time
import uuid

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from sandbox.server import Response
from tests.delta_support import TableCopy, commits, read_delta

pytestmark = pytest.mark.slow
DAY = 24 * 3600
CURSOR = {"incremental": {"cursorField": "id", "parameter": "since"}}


def test_small_files_are_joined_and_a_load_goes_on_from_a_checkpoint(load, folder, clickhouse):
    write_deltalake(folder, pa.table({"id": [0], "land": ["a"]}), partition_by=["land"])
    for n in range(1, 13):
        load([{"id": n, "land": "a"}], "append", CURSOR)
    (joining,) = (commit for commit in commits(folder) if commit["commitInfo"][0]["operation"] == "OPTIMIZE")
    assert [action["dataChange"] for action in joining["add"] + joining["remove"]] == [False] * 11
    assert len(DeltaTable(folder).file_uris()) == 4  # the other writer's, the joined one, and two since
    for version in range(10):
        (folder / f"_delta_log/{version:020}.json").unlink()
    load([{"id": 13, "land": "a"}], "append", CURSOR)
    for read in filter(None, (read_delta, clickhouse)):
        assert sorted(row["id"] for row in read(folder)) == list(range(14))


def test_upkeep_that_fails_leaves_the_run_green_and_is_done_later(feed, lake, storage, tmp_path):
    sink, copy = lake.at("table", format="delta", writeBehavior="append"), TableCopy(lake, "table", tmp_path)
    storage.fail(lambda request: request.method == "PUT" and b"OPTIMIZE" in request.body, Response(403))
    storage.fail(lambda request: request.method == "PUT" and "checkpoint" in request.path, Response(403))
    for n in range(11):
        feed.ok([{"id": n}], sink, runId=f"run {n}")
    assert len(commits(copy.download())) == 11 and not any("checkpoint" in name for name in lake.names())
    storage.faults.clear()
    feed.ok([{"id": 11}], sink, runId="last")
    assert len(DeltaTable(copy.download()).file_uris()) == 1 and "table/_delta_log/_last_checkpoint" in lake.names()
    assert sorted(row["id"] for row in copy.rows()) == list(range(12))


def test_a_recent_load_adds_little_to_the_ledger_however_wide_the_table(load, folder):
    for n in range(30):
        load([{"id": n} | {f"customer_field_{column}": n for column in range(200)}])
    assert max(path.stat().st_size for path in folder.glob("_factotum/ledgers/*")) < 15_000


def age(folder, days):
    """Make all that has happened to a table look this old."""
    then = time.time() - days * DAY
    for path in folder.glob("_delta_log/*.json"):
        path.write_text(re.sub(r'("deletionTimestamp":)\d+', rf"\g<1>{int(then * 1000)}", path.read_text()))
    for path in folder.rglob("*"):
        os.utime(path, (then, then))


@pytest.mark.parametrize(
    ("retention", "days", "is_deleted"),
    [
        (None, 6, False),
        (None, 8, True),
        ("interval 30 days", 8, False),
        ("30 days", 8, False),
        ("interval 4 weeks 2 days", 29, False),
        ("interval 30 days", 31, True),
        ("interval 1 hours", 6, False),
    ],
)
def test_only_our_own_unused_files_go_and_only_past_retention(load, folder, retention, days, is_deleted):
    properties = {"delta.deletedFileRetentionDuration": "interval 9 days"} if retention else {}
    write_deltalake(folder, pa.table({"id": [1], "land": ["a %"]}), partition_by=["land"], configuration=properties)
    first = folder / f"_delta_log/{0:020}.json"
    first.write_text(first.read_text().replace("interval 9 days", retention or ""))
    load([{"id": 1, "land": "a %"}])
    (replaced,) = folder.glob("*/factotum-*")
    load([{"id": 1, "land": "a %"}])
    for name in (orphan := f"factotum-{uuid.uuid4().hex}.parquet", "notes.txt", f"other/{orphan}"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("x")
    age(folder, days)
    before = {path for path in folder.rglob("*.*") if "_factotum" not in path.parts}
    for n in range(2, 10):
        load([{"id": n, "land": "b"}])
    assert {path for path in before if not path.exists()} == ({replaced, folder / orphan} if is_deleted else set())
    assert len(list(folder.glob("_factotum/ledgers/*.json.gz"))) == (8 if is_deleted else 10)
    assert len(read_delta(folder)) == 9
    assert (folder / "_delta_log/_last_checkpoint").exists() != (retention in ("30 days", "interval 4 weeks 2 days"))


def test_an_old_file_stays_while_a_version_within_retention_has_it(load, folder):
    load([{"id": 1}])
    age(folder, 100)
    for _ in range(10):
        load([{"id": 1}])
    assert (folder / "_factotum/cleaned").exists()
    assert (folder / commits(folder)[0]["add"][0]["path"]).exists()
