"""Which sinks are Delta tables, and the advice for a request that gets one wrong."""

import json

import pytest
import requests

from factotum.core.errors import Failure
from factotum.core.request import examples
from factotum.core.request.model import validate
from factotum.operations.export_files import ExportFilesRequest
from factotum.sinks.delta.target import DeltaTarget

ID = "0a1b2c3d-0000-4000-8000-123456789abc"
URL = "abfss://R&D@onelake.dfs.fabric.microsoft.com"
WORKSPACE = {"storageAccount": "onelake", "container": "R&D"}
UPSERT = {"writeBehavior": "upsert", "keys": ["id"]}


def target_of(sink):
    return validate(ExportFilesRequest, {"storageAccount": "lake1", "container": "raw", "sink": sink}).sink[0]


def test_the_example_in_messages_is_a_delta_table():
    assert isinstance(target_of(json.loads(f"{{{examples.DELTA_SINK}}}")["sink"]), DeltaTarget)


@pytest.mark.parametrize(
    "place",
    [
        {"url": f"{URL}/My%20Sales.Lakehouse/Tables/orders/"},
        {"URL": f"https://westus-onelake.blob.fabric.microsoft.com/{ID}/{ID}/Tables/dbo/orders", "format": ""},
        {"url": f"{URL}/a.lakehouse/Tables", "fileName": "orders"},
        {"Storage_Account": "OneLake", "container": "R&D", "folder-path": "\\a.Lakehouse\\Tables\\dbo\\orders"},
    ],
)
def test_a_lakehouses_table_needs_no_format(place):
    target = target_of(place | UPSERT)
    assert isinstance(target, DeltaTarget) and target.path.endswith("/orders")


@pytest.mark.parametrize(
    "sink",
    [
        {"url": f"{URL}/a.Lakehouse/Tables/orders.csv"},
        {"url": f"{URL}/a.Lakehouse/Tables/orders", "format": "parquet"},
        {"url": f"{URL}/a.Lakehouse/Tables/orders", "datasetSettings": {"format": "csv"}},
        WORKSPACE | {"folderPath": "a.Lakehouse/Tables/orders", "file_name": "part.parquet"},
        WORKSPACE | {"fileName": "a.Lakehouse/Files/orders.delta", "format": "csv"},
    ],
)
def test_a_file_stays_a_file(sink):
    assert target_of(sink).traits.table is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrong", "advice"),
    [
        ({"format": None}, '"format": "delta"'),
        ({"format": None, "writeBehavior": None}, '"format": "delta", "writeBehavior": "upsert"'),
        ({"writeBehavior": None}, '"writeBehavior": "upsert", "keys"'),
        ({"deleteMissing": True}, 'Give "all"'),
        ({"format": None, "writeBehavior": None, "keys": None, "fileName": "t.delta"}, ".delta is not a kind of file"),
        ({"table": "orders", "connection": "dw"}, "leave that out, and end folderPath or url with the table's name"),
    ],
)
def test_a_mistake_gets_advice_that_works(app, files, lake, wrong, advice):
    right = lake.at("orders", format="delta") | UPSERT
    sink = {key: value for key, value in (right | wrong).items() if value}
    message = files.fails({"a.csv": "id\n1\n"}, 400, sink)
    assert advice in message and "connection: this key is required" not in message
    files.ok({"a.csv": "id\n1\n"}, right | ({"deleteMissing": "all"} if "deleteMissing" in wrong else {}))
    assert app.ok("ExportFiles", lake.at("orders", sink=lake.file("out.csv")))["rowsRead"] == 1


@pytest.mark.parametrize(
    ("path", "advice"), [(f"{ID}/Tables", "a folder of its own"), ("a.Lakehouse/Files/Tables/t", '"format": "delta"')]
)
def test_a_folder_that_is_not_in_tables_is_no_table(path, advice):
    with pytest.raises(Failure, match=advice):
        target_of({"url": f"{URL}/{path}"} | UPSERT)


@pytest.mark.slow
def test_rows_that_stop_matching_where_are_deleted_as_advised(app, api, lake):
    rows = [{"id": 1, "state": "open", "at": 1}, {"id": 2, "state": "open", "at": 2}]
    server = api(lambda request: [row for row in rows if row["at"] >= int(request.query.get("since", 0))])
    sink = lake.at("t", format="delta") | UPSERT
    request = {"url": f"{server.url}/items", "pagination": "none", "where": {"state": "open"}}
    request["incremental"] = {"cursorField": "at", "parameter": "since"}
    assert 'A Delta table takes "deleteMissing": "all"' in app.fails("ExportApi", request | {"sink": sink}, 400)
    request["sink"] = sink | {"deleteMissing": "all"}
    app.ok("ExportApi", request)
    rows[0] |= {"state": "closed", "at": 3}
    app.ok("ExportApi", request)
    app.ok("ExportFiles", lake.at("t", sink=lake.file("out.jsonl")))
    assert lake.lines("out.jsonl") == rows[1:]


@pytest.mark.slow
def test_of_two_appends_one_becomes_an_upsert(files, lake):
    first, second = (lake.at(name, format="delta", writeBehavior="append") for name in "ab")
    message = files.fails({"a.csv": "id\n1\n"}, 400, [first, second], runId="1")
    assert "one Delta table" in message and "upserts" in message
    assert len(files.ok({"a.csv": "id\n1\n"}, [first, second | UPSERT], runId="1")["outputs"]) == 2


@pytest.mark.slow
def test_a_dry_run_names_the_table_by_its_last_folder(files, lake):
    reply = files.ok({"a.csv": "id\n1\n"}, lake.at("a.b/orders", format="delta") | UPSERT, dryRun=True)
    assert reply["createTable"].startswith("CREATE TABLE [orders] (")


@pytest.mark.slow
def test_the_openapi_document_describes_the_target(app):
    schemas = requests.get(f"{app.url}/api/openapi.json").json()["components"]["schemas"]
    fields = schemas["DeltaTarget"]["properties"]
    assert all(fields[key]["description"] for key in ("format", "partitionBy", "writeBehavior", "keys", "url"))
    assert "LocalDeltaTarget" not in schemas
