"""`factotum.read`: the rows that it gives, what it refuses, and its temporary file."""

import io
import tempfile
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import factotum
from sandbox.server import Response

BODY = b'[{"id": 1, "price": 12345678901234567.891, "to": {"zip": "007"}, "day": "2026-01-31"}, {"id": 2}]'


@pytest.fixture
def orders(api):
    return {"url": api(BODY).url, "pagination": "none"}


@pytest.fixture
def scratch(monkeypatch):
    """Every temporary file that is opened."""
    files, real = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: files.append(real(**options)) or files[-1])
    return files


def error_of(operation, request):
    with pytest.raises(factotum.Error) as raised:
        factotum.read(operation, request)
    return raised.value


def test_the_rows_are_those_of_a_parquet_file(orders, lake):
    request = orders | {"columnTypes": {"day": "date"}}
    factotum.run("ExportApi", request | {"sink": lake.file("a.parquet")})
    reader = factotum.read("ExportApi", request)
    assert isinstance(reader, pa.RecordBatchReader)
    assert reader.read_all() == pq.read_table(io.BytesIO(lake.read("a.parquet")))


def test_duckdb_gets_every_digit(orders, scratch):
    rows = factotum.read("ExportApi", orders)
    found = duckdb.from_arrow(rows).select("id, price, to_zip").fetchall()
    assert found == [(1, Decimal("12345678901234567.891"), "007"), (2, None, None)]
    assert [file.closed for file in scratch] == [True]


def test_it_needs_no_storage_and_keeps_the_reply(orders, monkeypatch):
    monkeypatch.delenv("AzureWebJobsStorage")
    reader = factotum.read("ExportApi", orders | {"runId": "a", "async": True, "dryRun": False, "unrollBy": "lines"})
    assert reader.reply["rowsRead"] == reader.read_all().num_rows == 2
    assert reader.reply["warnings"] == ["No record has an array at 'lines', so nothing was unrolled."]


def test_no_records_give_the_columns_that_were_asked_for(api):
    table = factotum.read("ExportApi", {"url": api([]).url, "pagination": "none", "columns": ["id"]}).read_all()
    assert (table.column_names, table.num_rows) == (["id"], 0)


def test_a_listing_and_files(lake):
    lake.client.upload_blob("in/a.csv", b"id,name\n1,x\n")
    listed = factotum.read("GetMetadata", lake.at("in") | {"itemFields": "name,size"})
    assert listed.read_all().to_pylist() == [{"name": "a.csv", "size": 12}]
    assert factotum.read("GetMetadata", lake.at("in") | {"wildcardFileName": "*.txt"}).read_all().num_rows == 0
    assert factotum.read("ExportFiles", lake.at("in")).read_all().to_pylist() == [{"id": "1", "name": "x"}]
    assert error_of("GetMetadata", lake.at("missing")).code == "PathNotFound"


def test_a_later_page_that_fails_raises_whatever_fail_on_error_says(api, scratch):
    server = api({"items": [{"id": 1}], "next": "?page=2"}, Response(403))
    assert error_of("ExportApi", {"url": server.url, "failOnError": False}).code == "SourceDenied"
    assert [file.closed for file in scratch] == [True]


def test_a_value_that_does_not_fit_raises_before_any_row_is_given(orders):
    assert error_of("ExportApi", orders | {"columnTypes": {"price": "int64"}}).code == "ValueDoesNotFit"


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"Sink": {"fileName": "a.csv"}}, "read does not take Sink"),
        ({"dryRun": "true"}, "read does not take dryRun"),
        ({"incremental": {"cursorField": "id", "parameter": "since"}}, "read cannot be incremental"),
    ],
)
def test_what_could_lose_rows_is_refused_before_any_request(api, more, words):
    server = api(BODY)
    assert words in error_of("ExportApi", {"url": server.url} | more).message
    assert not server.requests


def test_only_exports_and_whole_listings_are_read(lake):
    assert "read takes an export or a listing" in error_of("CopySharePoint", {}).message
    assert "read does not take fieldList" in error_of("GetMetadata", lake.at("in") | {"fieldList": "exists"}).message
    assert "leave out pageSize" in error_of("GetMetadata", lake.at("in") | {"pageSize": 5}).message


def test_the_file_is_freed_when_the_reader_is_exhausted_closed_or_dropped(orders, scratch):
    exhausted, closed, dropped = (factotum.read("ExportApi", orders) for _ in range(3))
    assert [file.closed for file in scratch] == [False] * 3
    list(exhausted)
    closed.close()
    del dropped
    assert [file.closed for file in scratch] == [True] * 3
    with pytest.raises(ValueError, match="closed"):  # and does not look empty
        closed.read_all()
