"""Formats from end to end: what needs a source, a sink in storage, or a process of its own."""

import gzip
import json
import subprocess
import sys

import pytest
import sqlfluff

from sandbox.server import Response
from tests.formats.readers import read_csv, read_json, read_parquet, read_xlsx
from tests.support import ROOT


def test_one_read_fills_a_file_of_each_format(app, export, api, lake):
    server = api({"items": [{"id": 1}], "next": "?page=2"}, {"items": [{"id": 2, "a": {"b": "007"}}]})
    sinks = [
        *map(lake.file, ("o.csv", "o.parquet", "o.xlsx", "raw.json.gz")),
        lake.file("o.json", columnTypes={"id": "int64"}),
    ]
    app.ok("ExportApi", export.request(server, sink=sinks))
    assert (
        read_parquet(lake.read("o.parquet"))
        == read_json(lake.read("o.json"))
        == [{"id": 1, "a_b": None}, {"id": 2, "a_b": "007"}]
    )
    assert read_csv(lake.read("o.csv")) == [{"id": "1", "a_b": None}, {"id": "2", "a_b": "007"}]
    assert read_xlsx(lake.read("o.xlsx")) == [{"id": 1, "a_b": ""}, {"id": 2, "a_b": "007"}]
    assert read_json(gzip.decompress(lake.read("raw.json.gz"))) == [{"id": 1}, {"id": 2, "a": {"b": "007"}}]


def test_no_records_give_a_file_with_the_picked_columns(export, api):
    assert export.file(api({"items": []}), "out.csv", columns="id,name") == b"id,name\r\n"


def test_a_value_that_one_format_refuses_changes_no_other_file(export, api, lake):
    sinks = [lake.file("first.jsonl"), lake.file("out.xlsx")]
    assert "row 1" in export.fails(api([{"a": "x" * 32_768}]), 422, "first.jsonl", sink=sinks)


def test_the_temporary_disk_has_a_stated_limit_where_nothing_can_overflow(export, api, monkeypatch):
    monkeypatch.setenv("TEMP_DISK_MB", "0.0001")
    monkeypatch.setattr("factotum.table.collect._KEPT_BYTES", 0)
    server = api([{"n": n * 7919} for n in range(999)])
    monkeypatch.delenv("AzureWebJobsStorage")
    assert ".jsonl" in export.fails(server, 413, "out.csv", pagination="none")


def test_binary_saves_any_response_unchanged_even_after_a_cut(export, api, lake):
    data = bytes(range(256)) * 20_000
    server = api(Response(200, data, {"Content-Type": "image/png"}))
    server.fail(lambda _: True, Response(200, data, cut_at=5_000_000), times=1)
    assert export.file(server, "a.png", {"format": "binary"}) == data
    assert lake.client.get_blob_client("a.png").get_blob_properties().content_settings.content_type == "image/png"


def test_a_listing_has_the_same_formats(app, lake):
    lake.put("in/a,b.csv")
    app.ok("GetMetadata", lake.at("in", itemFields="path,size", sink=lake.file("list.csv.gz")))
    assert gzip.decompress(lake.read("list.csv.gz")) == b'path,size\r\n"in/a,b.csv",1\r\n'


def test_a_dry_run_writes_nothing_and_describes_a_sample(app, export, api, lake):
    server = api(b'{"items":[{"id":1,"a]b":"x","p":{"v":1.50}}],"next":"?page=2"}', {"items": [{"id": 2}]})
    reply = app.ok("ExportApi", export.request(server, "orders.csv", dryRun=True))
    assert lake.names() == []
    assert (reply["sampleRows"][0], reply["paging"]["method"]) == ({"id": 1, "a]b": "x", "p_v": 1.5}, "nextLink")
    assert [column["sqlType"] for column in reply["columns"]] == ["bigint", "nvarchar(50)", "decimal(38, 18)"]
    assert reply["columnTypes"] == {"id": "int64", "a]b": "string", "p_v": "decimal(38,18)"}
    assert "create_table_statement" in str(sqlfluff.parse(reply["createTable"], dialect="tsql"))
    assert reply["translator"]["mappings"][2]["sink"] == {"name": "p_v"}
    assert "sample" in reply["warnings"][0]


@pytest.mark.slow
def test_a_listing_to_json_does_not_import_pyarrow(lake):
    script = """
import sys
from factotum.app import dispatch
from factotum.core.run import Run
for request in sys.argv[1:]:
    print(dispatch.call("GetMetadata", request.encode(), Run()).status, "pyarrow" in sys.modules)
"""
    lake.put("in/a")
    sinks = [{}, *({"sink": lake.file(name)} for name in ("list.json", "list.jsonl", "list.parquet"))]
    command = [sys.executable, "-c", script, *(json.dumps(lake.at("in") | sink) for sink in sinks)]
    assert subprocess.check_output(command, cwd=ROOT, text=True).splitlines() == [*["200 False"] * 3, "200 True"]
    assert [item["name"] for item in lake.lines("list.jsonl")] == ["a"]
