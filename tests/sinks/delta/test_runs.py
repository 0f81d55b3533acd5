"""Whole runs into Delta tables: several sinks, failures, dry runs and the ways to name a table."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import factotum
from sandbox.server import Response
from sandbox.sharepoint import HOST
from tests.delta_support import TableCopy, is_commit, read_delta

pytestmark = pytest.mark.slow
CURSOR = {"incremental": {"cursorField": "id", "parameter": "since"}}


def sink_of(lake, name, behavior, **more):
    return lake.at(name, format="delta", writeBehavior=behavior, **more)


@pytest.mark.parametrize(("failing", "options"), [("second", CURSOR), ("out/", {}), ("log", CURSOR)])
def test_a_repeat_finishes_the_other_sinks(feed, lake, storage, tmp_path, failing, options):
    upserts = [sink_of(lake, name, "upsert", keys="id") for name in ("first", "second")]
    sinks = [sink_of(lake, "log", "append"), lake.at("out", fileName="{runId}.jsonl"), *upserts]
    feed.ok([{"id": 1}], sinks, runId="one", **options)

    def publishes(request):
        return is_commit(request) or (
            request.method == "PUT" and "/out/" in request.path and request.query.get("comp") != "block"
        )

    def tables():
        return [len(TableCopy(lake, name, tmp_path).rows()) for name in ("first", "second", "log")]

    storage.fail(lambda request: f"/{failing}" in request.path and publishes(request), Response(503))
    feed.fails([{"id": 2}], sinks, 502, runId="two", **options)
    assert tables() == [2, 1 if failing == "second" else 2, 1]
    storage.faults.clear()
    feed.ok([{"id": 2}], sinks, runId="two", **options)
    assert tables() == [2, 2, 2]
    assert lake.lines("out/two.jsonl") == [{"id": 2}]


def test_staged_files_are_gone_after_a_failure(feed, lake):
    sinks = [
        sink_of(lake, "first", "upsert", keys="id", partitionBy="land"),
        sink_of(lake, "second", "upsert", keys="land"),
    ]
    feed.ok([{"id": 1, "land": "a"}], sinks)
    before = lake.names()
    assert feed.fails([{"id": n, "land": "b"} for n in (1, 2)], sinks).startswith("DuplicateKeys")
    assert lake.names() == before


@pytest.mark.parametrize("behavior", ["append", "replace"])
def test_a_table_that_is_made_again_during_a_run_gets_whole_files(feed, lake, storage, tmp_path, behavior):
    first, second = sink_of(lake, "first", "upsert", keys="id"), sink_of(lake, "second", behavior)
    copy = TableCopy(lake, "second", tmp_path)
    feed.ok([{"id": 1}], [first, second], runId="one")

    def make_again(request, handler):
        copy.drop()
        with copy.changing() as folder:
            write_deltalake(folder, pa.table({"id": pa.array([], pa.int64())}))
        return handler(request)

    storage.fail(is_commit, make_again, times=1)
    feed.ok([{"id": 2}], [first, second], runId="two")
    assert copy.rows() == [{"id": 2}]


def test_runs_that_create_a_table_at_once_all_append(direct, api, lake, tmp_path):
    request = {"url": api(lambda request: [{"id": int(request.query["n"])}]).url, "pagination": "none"}
    request |= {"sink": sink_of(lake, "log", "append")}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: direct.ok("ExportApi", request | {"params": {"n": n}, "runId": f"run {n}"}), range(4)))
    assert sorted(row["id"] for row in TableCopy(lake, "log", tmp_path).rows()) == [0, 1, 2, 3]


def test_a_lists_changes_reach_a_table_with_the_advised_names(sharepoint, library, folder):
    tasks = sharepoint.add_list(library.site, "Tasks")
    tasks.add(Title="stays"), tasks.add(Title="goes")
    request = {"url": f"https://{HOST}/sites/Finance/Lists/Tasks", "incremental": True, "columnNames": "snake_case"}
    request |= {"sink": {"folderPath": folder, "writeBehavior": "upsert", "keys": "id"}}
    factotum.run("ExportSharePointList", request)
    tasks.remove(2), tasks.edit(1, Title="changed"), tasks.add(Title="new")
    factotum.run("ExportSharePointList", request)
    assert sorted((row["id"], row["title"]) for row in read_delta(folder)) == [(1, "changed"), (3, "new")]


def test_a_dry_run_writes_nothing(load, folder):
    load([{"id": 1, "n": 1}], request={"dryRun": True})
    assert not folder.exists()
    load([{"id": 1, "n": 1}])
    before = set(folder.rglob("*"))
    said = load([{"id": 1, "n": "x", "note": "y"}], request={"dryRun": True})
    assert "'columnsAdded': ['note'], 'columnsWidened': ['n']" in str(said)
    assert set(folder.rglob("*")) == before


@pytest.mark.parametrize("behavior", ["upsert", "append"])
def test_a_first_run_with_no_columns_makes_no_table_and_its_load_goes_on(load, folder, behavior):
    request = {"incremental": CURSOR["incremental"] | {"initialValue": 0}, "minRows": 0}
    for records in ([], [], [{"id": 1}], [{"id": 2}]):
        load(records, behavior, request)
        assert (read_delta(folder) is None) == (not records)
    assert sorted(row["id"] for row in read_delta(folder)) == [1, 2]


def test_out_replaces_a_table(api, load, folder):
    load([{"id": 1}])
    words = ["run", "ExportApi", "--url", api([{"id": 2}]).url, "--pagination", "none", "--out", str(folder)]
    subprocess.run([sys.executable, "-m", "factotum.local", *words], check=True, capture_output=True)
    assert read_delta(folder) == [{"id": 2}]


def test_out_does_not_move_a_real_load_on(api, folder):
    request = ["--url", api([{"id": 2}]).url, "--incremental", '{"cursorField": "id", "parameter": "since"}']
    words = ["run", "ExportApi", *request, "--sink", '{"writeBehavior": "upsert", "keys": "id"}', "--out", str(folder)]
    ran = subprocess.run([sys.executable, "-m", "factotum.local", *words], capture_output=True, text=True, check=False)
    assert ran.returncode and "incremental cannot go with --out" in ran.stdout + ran.stderr and not folder.exists()


def test_a_replace_gives_a_column_its_declared_type(load, folder):
    load([{"id": 1, "day": "2026-01-31"}], "replace")
    load([{"id": 1, "day": "2026-02-01"}], "replace", columnTypes={"day": "date", "id": "double"})
    assert [(field.name, field.type.type) for field in DeltaTable(folder).schema().fields] == [
        ("id", "double"),
        ("day", "date"),
    ]
    assert [str(row["day"]) for row in read_delta(folder)] == ["2026-02-01"]


def test_a_key_that_the_rows_lack_is_red(load, folder):
    load([{"id": 1}])
    assert "region is now a key" in load.refused([{"id": 1, "region": "a"}], keys="id,region")
    load([{"id": 1, "region": "a"}])
    load([{"id": 1, "region": "a"}], keys="id,region")
    assert read_delta(folder) == [{"id": 1, "region": "a"}]
