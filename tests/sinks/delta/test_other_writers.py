"""Delta tables that another program has made or changed."""

import json
import shutil
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.delta_support import commits, comparable, read_delta

pytestmark = pytest.mark.slow
CURSOR = {"incremental": {"cursorField": "id", "parameter": "since"}}


def ids(folder):
    return sorted(row["id"] for row in read_delta(folder))


def edit_first_commit(folder, edit):
    path = folder / f"_delta_log/{0:020}.json"
    actions = [json.loads(line) for line in path.read_text().splitlines()]
    edit({kind: action for one in actions for kind, action in one.items()})
    path.write_text("".join(f"{json.dumps(action)}\n" for action in actions))


@pytest.mark.parametrize("partial", [False, True])
def test_columns_that_cannot_be_loaded_are_kept(load, folder, partial):
    others = {"blob": b"\xff", "tags": ["a", None], "address": {"town": "X", "lines": [{"n": 1}]}, "map": [("k", 1)]}
    schema = pa.Table.from_pylist([{"id": 1, "note": ""} | others | {"map": None}]).schema
    schema = schema.set(5, pa.field("map", pa.map_(pa.string(), pa.int64())))
    write_deltalake(folder, pa.Table.from_pylist([{"id": n, "note": "old"} | others for n in (1, 2)], schema))
    load([{"id": 2, "note": "new", "tags": None}, {"id": 3, "note": "new"}], partialRecords=partial)
    assert comparable(read_delta(folder)) == comparable(
        [
            {"id": 1, "note": "old"} | others,
            {"id": 2, "note": "new"} | others | {"tags": None},
            {"id": 3, "note": "new"} | dict.fromkeys(others),
        ]
    )
    assert "binary or nested" in load.refused([{"id": 1, "blob": "x"}])


def test_its_types_are_kept_and_never_widened(load, folder):
    types = {"id": pa.int16(), "tiny": pa.int8(), "ratio": pa.float32(), "at": pa.timestamp("us")}
    old = {"id": 1, "tiny": 1, "ratio": 0.5, "at": datetime(2026, 1, 1)}
    write_deltalake(folder, pa.Table.from_pylist([old, old | {"id": 2}], pa.schema(types)))
    load([{"id": 2, "tiny": -128, "ratio": 0.25, "at": "2026-01-31T09:30:00"}])
    new = {"id": 2, "tiny": -128, "ratio": 0.25, "at": datetime(2026, 1, 31, 9, 30)}
    for misfit in ({"tiny": 128}, {"id": 2**15}, {"ratio": 16777217}):
        assert load.refused([{"id": 2, "tiny": 1, "ratio": 1, "at": None} | misfit]).startswith("ValueDoesNotFit")
    assert comparable(read_delta(folder)) == comparable([old, new])


@pytest.mark.parametrize("partition_by", [None, ["land"]])
@pytest.mark.parametrize("record", [{"id": 2, "land": None}, {"id": 2}])
def test_not_null_holds(load, folder, record, partition_by):
    schema = pa.schema([("id", pa.int64()), pa.field("land", pa.string(), nullable=False)])
    write_deltalake(folder, pa.Table.from_pylist([{"id": 1, "land": "a"}], schema), partition_by=partition_by)
    assert "NOT NULL" in load.refused([record], partialRecords=True)
    load([{"id": 1}], partialRecords=True)
    assert read_delta(folder) == [{"id": 1, "land": "a"}]


def test_the_length_of_a_varchar_holds(load, folder):
    code = pa.field("code", pa.string(), metadata={"__CHAR_VARCHAR_TYPE_STRING": "varchar(2)"})
    write_deltalake(folder, pa.table([[1], ["a"]], pa.schema([("id", pa.int64()), code])))
    assert load.refused([{"id": 1, "code": "abc"}]).startswith("ValueDoesNotFit")
    load([{"id": 1, "code": "éé"}])
    assert read_delta(folder) == [{"id": 1, "code": "éé"}]


def test_a_new_column_keeps_the_properties_and_comments(load, folder):
    schema = pa.schema([pa.field("id", pa.int64(), metadata={"comment": "The key"})])
    facts = {
        "name": "Items",
        "description": "All items",
        "configuration": {"delta.logRetentionDuration": "interval 60 days"},
    }
    write_deltalake(folder, pa.table([[1]], schema), **facts)
    load([{"id": 2, "note": "new"}])
    before, after = (commit["metaData"][0] for commit in commits(folder))
    assert after == before | {"schemaString": after["schemaString"]}
    assert json.loads(after["schemaString"])["fields"][:1] == json.loads(before["schemaString"])["fields"]


@pytest.mark.parametrize("partition_by", [None, ["land"]])
def test_files_with_no_statistics_are_read(load, folder, partition_by):
    write_deltalake(folder, pa.table({"id": [1, 2], "land": ["a %/é"] * 2}), partition_by=partition_by)
    edit_first_commit(folder, lambda actions: actions["add"].pop("stats"))
    load([{"id": 2, "land": "b"}])
    assert comparable(read_delta(folder)) == comparable([{"id": 1, "land": "a %/é"}, {"id": 2, "land": "b"}])


def test_times_as_spark_stores_them_survive_a_rewrite(load, folder):
    times = [datetime(year, 12, 31, 1, 2, 3, 4, tzinfo=UTC) for year in (1, 2026, 9999)]
    rows = [{"id": n, "at": at, "nested": {"at": at}} for n, at in enumerate(times)]
    write_deltalake(folder, pa.Table.from_pylist(rows))
    (file,) = folder.glob("*.parquet")
    pq.write_table(pa.Table.from_pylist(rows), file, use_deprecated_int96_timestamps=True, store_schema=False)
    edit_first_commit(folder, lambda actions: actions["add"].update(size=file.stat().st_size))
    load([{"id": 1}])
    assert sorted(read_delta(folder), key=lambda row: row["id"]) == rows


def test_a_file_that_is_older_than_a_nested_field_is_rewritten(load, folder):
    write_deltalake(folder, pa.table({"id": [1], "address": [{"town": "X"}]}))
    newer = pa.table({"id": [2], "address": [{"town": "Y", "code": 7}]})
    write_deltalake(folder, newer, mode="append", schema_mode="merge")
    load([{"id": 1}])
    assert read_delta(folder, "id = 1") == [{"id": 1, "address": {"town": "X", "code": None}}]


def test_a_missing_file_is_named(load, folder):
    write_deltalake(folder, pa.table({"id": [1]}))
    (file,) = folder.glob("*.parquet")
    file.rename(hidden := folder / "hidden")
    assert f"lists '{file.name}', which is missing" in load.refused([{"id": 1}])
    hidden.rename(file)
    assert load([{"id": 1}])["rows"] == 1


@pytest.mark.parametrize("damage", ["no pointer", "empty pointer", "odd pointer", "parts", "no commit"])
def test_a_log_that_starts_at_a_checkpoint(load, folder, damage):
    for n in range(3):
        write_deltalake(folder, pa.table({"id": [n]}), mode="append")
    DeltaTable(folder).create_checkpoint()
    log = folder / "_delta_log"
    for version in range(3 if damage == "no commit" else 2):
        (log / f"{version:020}.json").unlink()
    if damage == "parts":
        actions = pq.read_table(whole := log / f"{2:020}.checkpoint.parquet")
        whole.unlink()
        for number, part in enumerate([actions[:2], actions[2:]], 1):
            pq.write_table(part, log / f"{2:020}.checkpoint.{number:010}.{2:010}.parquet")
        (log / "_last_checkpoint").write_text(json.dumps({"version": 2, "size": len(actions), "parts": 2}))
    elif damage == "no pointer":
        (log / "_last_checkpoint").unlink()
    elif damage != "no commit":
        (log / "_last_checkpoint").write_text("" if damage == "empty pointer" else '{"version": null}')
    load([{"id": 2}, {"id": 3}])
    assert ids(folder) == [0, 1, 2, 3]


def test_a_log_with_a_gap_is_refused(load, folder):
    for n in range(4):
        load([{"id": n}])
    for version in (1, 2):
        (folder / f"_delta_log/{version:020}.json").unlink()
    assert "version 1 is missing" in load.refused([{"id": 3}])


def features(*names, for_readers=False):
    readers = {"minReaderVersion": 3, "readerFeatures": names} if for_readers else {}
    return {"protocol": {"minWriterVersion": 7, "writerFeatures": names} | readers}


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("deletion vectors", features("deletionVectors", for_readers=True)),
        ("v2Checkpoint", features("v2Checkpoint", for_readers=True)),
        ("typeWidening", features("typeWidening", for_readers=True)),
        ("ofTheFuture", features("ofTheFuture", for_readers=True)),
        ("row tracking", features("rowTracking", "domainMetadata")),
        ("liquid clustering", features("clustering", "domainMetadata")),
        ("constraints", {"properties": {"delta.constraints.positive": "id > 0"}}),
        ("constraints", {"column": {"delta.invariants": '{"expression": {"expression": "id > 0"}}'}}),
        ("generated columns", {"column": {"delta.generationExpression": "1"}}),
        ("identity columns", {"column": {"delta.identity.start": 1}}),
        ("a change data feed", {"properties": {"delta.enableChangeDataFeed": "true"}}),
        ("delta.appendOnly", {"properties": {"delta.appendOnly": "true"}}),
        (
            "column mapping",
            {
                "protocol": {"minReaderVersion": 2, "minWriterVersion": 5},
                "properties": {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "1"},
                "column": {"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": "id"},
            },
        ),
    ],
)
def test_a_feature_is_refused_by_name_before_the_source_is_read(load, folder, name, use):
    def edit(actions):
        actions["protocol"] |= use.get("protocol", {})
        field = {"name": "id", "type": "long", "nullable": True, "metadata": use.get("column", {})}
        schema = json.dumps({"type": "struct", "fields": [field]})
        actions["metaData"] |= {"configuration": use.get("properties", {}), "schemaString": schema}

    write_deltalake(folder, pa.table({"id": [1]}))
    edit_first_commit(folder, edit)
    message = load.refused([{"id": 2}])
    assert message.startswith("DeltaTable") and name in message
    assert not load.server.requests and len(commits(folder)) == 1


def test_an_append_only_table_takes_appends(load, folder):
    write_deltalake(folder, pa.table({"id": [1]}), configuration={"delta.appendOnly": "true"})
    load([{"id": 2}], "append")
    assert ids(folder) == [1, 2]


@pytest.mark.parametrize("behavior", ["upsert", "append"])
def test_after_a_restore_a_load_is_red_until_a_reset(load, folder, behavior):
    for n in (1, 2):
        load([{"id": n}], behavior, CURSOR)
    DeltaTable(folder).restore(0)
    load([{"id": 9}], request={"path": "/other"})  # the restore is still known after a later commit
    message = load.refused([{"id": 3}], behavior, CURSOR)
    assert message.startswith("TableBehind") and ("empty" in message) == (behavior == "append")
    if behavior == "append":
        DeltaTable(folder).delete()
    load([{"id": n} for n in (1, 2, 3)], behavior, CURSOR | {"reset": True})
    load([{"id": 4}], behavior, CURSOR)
    assert ids(folder) == [1, 2, 3, 4] + [9] * (behavior == "upsert")


@pytest.mark.parametrize(("change", "is_red"), [("restore", True), ("optimize", False)])
def test_commits_that_have_left_the_log_are_judged_by_the_rows(load, folder, change, is_red):
    for n in (1, 2):
        load([{"id": n}], request=CURSOR)
    DeltaTable(folder).restore(0) if change == "restore" else DeltaTable(folder).optimize.compact()
    DeltaTable(folder).alter.set_table_description("later")
    DeltaTable(folder).create_checkpoint()
    for version in range(3):
        (folder / f"_delta_log/{version:020}.json").unlink()
    if is_red:
        assert load.refused([{"id": 3}], request=CURSOR).startswith("TableBehind")
    else:
        assert load([{"id": 3}], request=CURSOR)["rows"] == 1


def test_after_another_writer_overwrites_the_table_a_load_is_red(load, folder):
    for n in (1, 2):
        load([{"id": n}], request=CURSOR)
    write_deltalake(folder, pa.table({"id": [1, 2]}), mode="overwrite")
    assert '"allow": ["TableBehind"]' in load.refused([{"id": 3}], request=CURSOR)
    load([{"id": 3}], request=CURSOR | {"allow": ["TableBehind"]})
    load([{"id": 4}], request=CURSOR)
    assert ids(folder) == [1, 2, 3, 4]


def test_a_column_widens_again_after_a_restore(load, folder):
    load([{"id": 1, "n": 1}])
    load([{"id": 2, "n": "x"}])
    DeltaTable(folder).restore(0)
    load([{"id": 2, "n": "x"}])
    assert comparable(read_delta(folder)) == comparable([{"id": 1, "n": "1"}, {"id": 2, "n": "x"}])


def test_a_dropped_table_is_red_until_a_reset(load, folder):
    load([{"id": 1}], request=CURSOR)
    shutil.rmtree(folder)
    assert load.refused([{"id": 2}], request=CURSOR).startswith("TableWasDropped")
    load([{"id": 1}, {"id": 2}], request=CURSOR | {"reset": True})
    assert ids(folder) == [1, 2]


def test_a_vacuum_leaves_the_ledger(load, folder):
    for n in (1, 2):
        load([{"id": 2, "note": f"night {n}"}, {"id": n + 1, "note": f"night {n}"}], request=CURSOR)
    ledger = set(folder.glob("_factotum/**/*"))
    assert DeltaTable(folder).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    assert set(folder.glob("_factotum/**/*")) == ledger
    load([{"id": 4}], request=CURSOR)
    assert ids(folder) == [2, 3, 4]
