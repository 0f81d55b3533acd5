"""ExportFiles reads a Delta table by its log. deltalake writes the tables, and commits that only Spark makes are added as JSON."""

import io
import json
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.support import ROOT, poll

pytestmark = pytest.mark.slow
LIVE = [{"id": 1, "country": "DE"}, {"id": 3, "country": "FR"}]


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """The files of a table at version 1, one of which still holds the deleted row 2."""
    folder = tmp_path_factory.mktemp("delta")
    write_deltalake(folder, pa.Table.from_pylist([*LIVE, {"id": 2, "country": "DE"}]), partition_by=["country"])
    DeltaTable(folder).delete("id = 2")
    return files_in(folder)


def commit(version, *actions):
    return {f"_delta_log/{version:020}.json": "\n".join(map(json.dumps, actions))}


def first_action(table, kind):
    lines = map(json.loads, table[f"_delta_log/{1 if kind == 'add' else 0:020}.json"].splitlines())
    return next(line[kind] for line in lines if kind in line)


def protocol(*features, for_writers=()):
    lists = {"readerFeatures": features, "writerFeatures": [*features, *for_writers]}
    return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | lists}


@pytest.mark.parametrize(
    "options", [{}, {"format": "Delta"}, {"wildcardFileName": "*.parquet", "format": "parquet", "recursive": True}]
)
def test_a_table_gives_its_live_rows_and_its_version(files, table, options):
    assert files.rows(table, **options) == LIVE
    assert (files.reply["deltaVersion"], files.reply["filesRead"]) == (1, 2)


def test_a_table_keeps_its_types_and_older_files_lack_newer_columns(files, tmp_path):
    old = {
        "small": pa.array([1], pa.int16()),
        "price": pa.array([Decimal("1.50")], pa.decimal128(9, 2)),
        "at": pa.array([datetime(2026, 1, 2, 3, tzinfo=UTC)], pa.timestamp("us", "UTC")),
        "day": [date(2026, 1, 2)],
        "shop": ["a/b 100%"],
        "who": [{"name": "Ann"}],
    }
    new = old | {"shop": pa.array([None], pa.string()), "who": [{"name": "Bo", "age": 3}], "note": ["x"]}
    write_deltalake(tmp_path, pa.table(old), partition_by=["day", "shop"])
    write_deltalake(tmp_path, pa.table(new), mode="append", schema_mode="merge")
    read = pq.read_table(io.BytesIO(files.ok(files_in(tmp_path), "out.parquet"))).sort_by("shop")
    plain = ["small", "price", "at", "day"]
    assert read.select(plain).to_pylist() == pa.table(old).select(plain).to_pylist() * 2
    assert read.select(plain).schema.types[1:] == pa.table(old).select(plain).schema.types[1:]
    assert read.drop_columns(plain).to_pydict() == {
        "shop": ["a/b 100%", None],
        "who": [{"name": "Ann", "age": None}, {"name": "Bo", "age": 3}],
        "note": [None, "x"],
    }


def test_a_table_with_no_rows_still_has_columns(files, tmp_path):
    DeltaTable.create(tmp_path, pa.schema({"id": pa.int64(), "name": pa.string()}))
    assert files.ok(files_in(tmp_path), "out.csv") == b"id,name\r\n"


def test_settings_that_choose_files_are_refused_and_where_chooses_rows(files, table):
    for options in (
        {"wildcardFileName": "part-00001*"},
        {"wildcardFolderPath": "country=DE"},
        {"orderBy": "name", "top": 1},
        {"recursive": False},
        {"format": "csv"},
        {"afterLoad": {"moveTo": "done"}, "incremental": True},
    ):
        message = files.fails(table, 400, sink="{runId}.jsonl", runId="1", **options)
        assert f"Leave out {', '.join(options)}. " in message and '"where"' in message
    assert files.rows(table, where={"country": "DE"}, columns="id") == [{"id": 1}]
    assert files.rows(table, columns="country") == [{"country": "DE"}, {"country": "FR"}]


def test_format_delta_needs_a_table(files):
    assert "no _delta_log" in files.fails({"a.csv": "id\n1\n"}, format="delta")
    assert files.fails({}, 404, format="delta").startswith("PathNotFound")
    assert files.ok({}, "none.jsonl", format="delta", notFoundIsEmpty=True) == b""
    assert "has no commit" in files.fails({"_delta_log/.tmp": "x", "a.csv": "id\n1\n"})


def test_a_folder_around_or_inside_a_table_is_refused_with_advice_that_works(files, table):
    folder = {f"a/t/{name}": data for name, data in table.items()} | {"b.csv": "id\n7\n"}
    message = files.fails(folder)
    assert message.startswith("DeltaTable: '/in/a/t/'") and '"exclude": "a/t"' in message
    assert files.fails(folder, wildcardFileName="*.json") == message
    assert files.rows(folder, exclude="a/t") == [{"id": "7"}]
    part = next(name for name in folder if name.endswith(".parquet"))
    for inside in ({"folderPath": "in/a/t/country=DE", "wildcardFileName": "*.parquet"}, {"fileName": part}):
        message = files.fails(folder, **inside)
        assert message.startswith("DeltaTable: '/in/a/t/'") and "exclude" not in message
    assert files.rows(folder, folderPath="in/a/t", where={"country": "DE"}) == LIVE[:1]


@pytest.mark.parametrize("for_writers", [(), ("rowTracking", "domainMetadata", "clustering")])
def test_deletion_vectors_are_refused_only_while_a_file_has_one(files, table, for_writers):
    table = table | commit(2, protocol("deletionVectors", for_writers=for_writers))
    assert files.rows(table) == LIVE
    plain = first_action(table, "add")
    vector = {"storageType": "u", "pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^", "offset": 4, "sizeInBytes": 40}
    marked = plain | {"deletionVector": vector | {"cardinality": 1}}
    table |= commit(3, {"remove": plain}, {"add": marked})
    assert "APPLY (PURGE)" in files.fails(table)
    assert files.rows(table | commit(4, {"remove": marked}, {"add": plain})) == LIVE


@pytest.mark.parametrize("feature", ["v2Checkpoint", "typeWidening", "ofTheFuture"])
def test_an_unknown_reader_feature_is_refused(files, table, feature):
    message = files.fails(table | commit(2, protocol(feature)))
    assert message.startswith("DeltaTable") and feature in message


def test_column_mapping_is_refused(files, tmp_path):
    write_deltalake(tmp_path, pa.table({"id": [1]}), configuration={"delta.columnMapping.mode": "name"})
    assert "uses column mapping" in files.fails(files_in(tmp_path))


def test_a_missing_file_is_red(files, table):
    assert "missing or damaged" in files.fails({name: data for name, data in table.items() if "=FR" not in name})


def test_a_job_reads_a_table_in_one_go(app, files, lake, table, worker, monkeypatch):
    monkeypatch.setenv("JOB_SLICE_SECONDS", "0.000001")
    response = app.post("ExportFiles", files.request(table, "out.jsonl", {"async": True, "runId": "delta"}))
    assert poll(response.headers["Location"]).json()["deltaVersion"] == 1
    assert lake.lines("out.jsonl") == LIVE


def test_a_requests_own_table_is_skipped_below_the_source_and_refused_around_it(app, files, lake):
    files.put({"a.csv": "id\n1\n"})
    sink = lake.at("in/t", format="delta", writeBehavior="upsert", keys="id")
    assert [app.ok("ExportFiles", lake.at("in", sink=sink))["filesRead"] for _ in "12"] == [1, 1]
    files.put({"t/part-00000-by-spark.snappy.parquet": "x", "t/mine.csv": "id\n2\n"})
    reply = app.ok("ExportFiles", lake.at("in", sink=sink))
    assert [file["path"] for file in reply["files"]] == ["in/a.csv", "in/t/mine.csv"]
    for source in ("in/t", "in/t/drop"):
        assert "another folder" in app.fails("ExportFiles", lake.at(source, sink=sink), 400)
    assert app.ok("ExportFiles", lake.at("in/t", sink=sink | {"folderPath": "in/t2"}))["rowsRead"] == 2


def test_a_plain_folder_costs_one_request_and_no_deltalake(files, storage):
    request = files.request({"a.csv": "id\n1\n"}, "out.csv", {})
    code = f"import sys, factotum; factotum.run('ExportFiles', {request!r}); print('deltalake' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT / "shared", capture_output=True, text=True)
    assert done.stdout == "False\n", done.stderr
    assert sum("_delta_log" in one.target for one in storage.requests) == 1
