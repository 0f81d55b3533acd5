"""JSON, XML, Parquet and archives."""

import gzip
import io
import json
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from factotum.formats.registry import READERS
from sandbox.server import Server
from tests.file_support import xls, xlsb, xlsx, zipped
from tests.formats.calls import convert, found_in, read, read_fails
from tests.table_support import parquet

TWO = [{"id": "1", "name": "Zoë"}, {"id": "2", "name": "Bob"}]
GRID = [["id", "name"], ["1", "Zoë"], ["2", "Bob"]]


def parquet_of(columns, **options):
    pq.write_table(pa.table(columns), file := io.BytesIO(), **options)
    return file.getvalue()


# A new reader joins the tests below by a line here.
SAMPLES = {
    "csv": "id,name\n1,Zoë\n2,Bob\n".encode(),
    "xlsx": xlsx(GRID),
    "xls": xls(GRID),
    "xlsb": xlsb(GRID),
    "json": json.dumps({"count": 2, "people": TWO}, indent=1).encode(),
    "jsonl": "\r\n\r\n".join(map(json.dumps, TWO)).encode(),
    "xml": "<people><person id='1'><name>Zoë</name></person><person id='2'><name>Bob</name></person></people>".encode(),
    "parquet": parquet_of({"id": ["1", "2"], "name": ["Zoë", "Bob"]}),
}
each_reader = pytest.mark.parametrize("name", READERS)


@each_reader
def test_each_format_is_read_bare_packed_or_by_its_setting(name):
    data = SAMPLES[name]
    ways = {
        f"a.{name.upper()}": data,
        f"b.{name}.gz": gzip.compress(data),
        "c.zip": zipped({f"x/a.{name}": data, "__MACOSX/x/._a": b"\0", f"x/b.{name}.gz": gzip.compress(data)}),
    }
    assert read(ways) == TWO * 4
    assert [(one["format"], one["files"]) for one in found_in(ways)] == [(name, 3)]
    assert read({"a.dat": data}, format=name) == TWO


@each_reader
def test_a_file_that_was_cut_is_red(name):
    assert "'in/a.gz'" in read_fails({"a.gz": gzip.compress(SAMPLES[name])[:-9]}, format=name)
    cut = SAMPLES[name][: len(SAMPLES[name]) // 3] if name == "xls" else SAMPLES[name][:-5]
    assert f"UnreadableFile: 'in/a.{name}'" in read_fails({f"a.{name}": cut})


def test_archives(monkeypatch):
    archive = {"a.zip": zipped({"README.pdf": b"%PDF", "a.csv": SAMPLES["csv"], "b.txt": "a,b\n1,2,3\n"})}
    assert "'in/a.zip', member 'README.pdf': Its name shows none" in read_fails(archive)
    assert "member 'b.txt': Row 2" in read_fails(archive, archiveFileName="*.txt")
    assert read(archive, archiveFileName="*.CSV") == TWO
    message = read_fails(archive, archiveFileName="*.xml")
    assert message.startswith("NoMatchingFile") and "README.pdf" in message
    nested = SAMPLES["csv"]
    for _ in range(4):
        nested = gzip.compress(nested)
    message = read_fails({"a.csv.gz": nested})
    assert message.startswith("FileTooLarge") and "3 times" in message
    monkeypatch.setenv("MAX_UNPACKED_MB", "1")
    for name, pack in {"a.csv.gz": gzip.compress, "a.zip": lambda data: zipped({"a.csv": data})}.items():
        message = read_fails({name: pack(b"a\n" * 600_000)})
        assert message.startswith("FileTooLarge") and "MAX_UNPACKED_MB" in message


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('[{"a": 1.10, "b": NaN}]', [{"a": Decimal("1.10"), "b": None}]),
        ('{"a": 1}\n{"a": 2}\n', [{"a": 1}, {"a": 2}]),
        ('{"no": 1, "tags": ["x"]}', [{"no": 1, "tags": ["x"]}]),
        (
            '{"status": "open", "message": "help", "tags": ["a", "b"]}',
            [{"status": "open", "message": "help", "tags": ["a", "b"]}],
        ),
        ('{"exportedAt": "today", "orders": [{"a": 1}]}', [{"a": 1}]),
        ('{"columns": ["a", "b"], "rows": [[1, 2]]}', [{"a": 1, "b": 2}]),
        ('{"d": "[{\\"a\\": 1}]"}', [{"a": 1}]),
        ('{"orders": []}', []),
        ("", []),
    ],
)
def test_json(text, rows):
    assert read({"a.json": text}) == rows


@pytest.mark.parametrize(
    ("name", "text", "whole"),
    [
        ("a.json", '{"no": "7", "items": [{"sku": "a"}, {"sku": "b"}]}', "$"),
        ("a.xml", "<order><no>7</no><items><sku>a</sku></items><items><sku>b</sku></items></order>", "$.order"),
    ],
)
def test_a_file_that_may_be_one_record_never_loses_its_own_fields(name, text, whole):
    assert f'"collectionReference" with "{whole}" or' in read_fails({name: text})
    rows = read({name: text}, collectionReference=whole, unrollBy="items")
    assert rows == [{"no": "7", "items_sku": "a"}, {"no": "7", "items_sku": "b"}]


@pytest.mark.parametrize(
    ("name", "text", "choices"),
    [
        ("a.json", '{"status": "paid", "total": 50, "items": [{"sku": 1}]}', '"$" or "$.items"'),
        (
            "a.xml",
            "<orders><order><n>1</n></order><order><n>2</n></order><return><n>3</n></return></orders>",
            '"$.orders.order" or "$.orders.return"',
        ),
    ],
)
def test_data_beside_a_list_needs_a_collection_reference(name, text, choices):
    message = read_fails({name: text})
    assert message.startswith("UnclearRecords") and "collectionReference" in message and choices in message


def test_a_json_error_among_the_files_is_not_a_row():
    message = read_fails({"a.json": '{"value":[{"id":1}]}', "b.json": '{"error":{"code":"x","message":"denied"}}'})
    assert message.startswith("FilesDiffer: 'in/b.json'") and "exclude" in message


def test_a_gzip_goes_by_its_own_name_or_the_name_inside():
    with gzip.GzipFile("a.csv", "wb", fileobj=(file := io.BytesIO())) as packed:
        packed.write(SAMPLES["csv"])
    assert read({"a.gz": file.getvalue()}) == TWO
    message = read_fails({"a.gz": gzip.compress(SAMPLES["csv"])})
    assert message.startswith("UnreadableFile") and 'Give "format"' in message
    assert read({"a.gz": file.getvalue()}, format="csv") == read({"a.csv.gzip": file.getvalue()}) == TWO


def test_a_bad_line_of_json_is_named():
    assert "'in/a.jsonl': Line 3 " in read_fails({"a.jsonl": '{"a": 1}\n{"a": 2}\n{"a": \n{"a": 4}\n'})


XSI = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'


@pytest.mark.parametrize(
    ("data", "rows"),
    [
        ("<export><customer><no>007</no></customer></export>", [{"no": "007"}]),
        ("<root><currency><code>EUR</code></currency></root>", [{"code": "EUR"}]),
        ("<orders><order><lines><line>a</line></lines></order></orders>", [{"lines": {"line": ["a"]}}]),
        (
            f'<r {XSI}><row><a xsi:nil="true"/><b cur="EUR">5</b><c/></row></r>',
            [{"a": None, "b": {"cur": "EUR", "value": "5"}, "c": None}],
        ),
        (
            "<r><row id='1'><id>2</id><t>a <b>b</b> c</t></row></r>",
            [{"@id": "1", "id": "2", "t": {"b": "b", "value": "a b c"}}],
        ),
        ('<!DOCTYPE r [<!ENTITY c "Co">]><r><row><a>&c; &amp; <![CDATA[<x>]]></a></row></r>', [{"a": "Co & <x>"}]),
        ('\n<?xml version="1.0" encoding="ISO-8859-1"?><r><row a="é"/></r>'.encode("latin-1"), [{"a": "é"}]),
        ('<?xml version="1.0" encoding="UTF-16"?><r><row a="é"/></r>'.encode("utf-16"), [{"a": "é"}]),
        ("<rss><channel><title>T</title><item><title>a</title></item></channel></rss>", [{"title": "a"}]),
        ("<orders>\n</orders>", []),
    ],
)
def test_xml(data, rows):
    assert read({"a.xml": data}) == rows


def test_a_wildcard_takes_a_lone_element_as_a_list_of_one():
    text = "<r><a><x>1</x><y>2</y></a></r>"
    assert read({"a.xml": text}, collectionReference="$.r.a[*]") == [{"x": "1", "y": "2"}]


@pytest.fixture
def server():
    with Server(lambda _: None) as server:
        yield server


def test_xml_reads_no_external_entity_and_refuses_what_is_too_deep(server, tmp_path):
    (tmp_path / "private").write_text("private")
    for place in (tmp_path.as_uri() + "/private", server.url):
        text = f'<!DOCTYPE r [<!ENTITY x SYSTEM "{place}">]><r><row><a>&x;</a></row></r>'
        assert "External entities are never read" in read_fails({"a.xml": text})
    assert "not well-formed" in read_fails({"a.xml": f'<!DOCTYPE r SYSTEM "{server.url}"><r><row><a>&x;</a></row></r>'})
    assert not server.requests
    message = read_fails({"a.xml": "<a>" * 70 + "</a>" * 70})
    assert message.startswith("FileTooLarge") and "60 deep" in message


def test_long_json_and_xml_are_whole(monkeypatch):
    monkeypatch.setattr("factotum.sources.rest.document.IN_MEMORY", 1024 * 1024)
    records = [{"id": str(n), "text": "x" * 400} for n in range(5000)]
    rows = "".join(f"<row><id>{one['id']}</id><text>{one['text']}</text></row>" for one in records)
    both = {"a.json": json.dumps({"data": records}), "b.xml": f"<r><data>{rows}</data></r>"}
    assert parquet(convert(both, "out.parquet")).to_pylist() == records * 2


def test_parquet_keeps_its_types():
    columns = {
        "i": pa.array([1, None], pa.int32()),
        "d": pa.array([Decimal("1.50"), None], pa.decimal128(9, 2)),
        "f": [1e300, 0.1],
        "day": [date(1, 1, 1), date(9999, 12, 31)],
        "at": [datetime(2026, 1, 1, 0, 0, 0, 120), datetime(2026, 1, 1)],
        "utc": [datetime(2026, 1, 1, tzinfo=UTC), None],
        "fine": pa.array([1, 2000], pa.timestamp("ns")),
        "none": pa.array([None, None], pa.date32()),
        "text": ["007", ""],
    }
    assert parquet(convert({"a.parquet": parquet_of(columns)}, "out.parquet")).equals(pa.table(columns))


def test_parquet_s_other_values():
    columns = {
        "big": pa.array([2**64 - 1], pa.uint64()),
        "single": pa.array([0.1], pa.float32()),
        "nan": [float("nan")],
        "bytes": [b"\xff"],
        "guid": pa.array([uuid.UUID(int=1).bytes], pa.uuid()),
        "kind": pa.array(["a"]).dictionary_encode(),
        "lines": [[{"day": date(2026, 1, 31), "n": 1}, None]],
        "map": pa.array([[(1, "x")]], pa.map_(pa.int8(), pa.string())),
    }
    values = [2**64 - 1, Decimal("0.1"), None, "/w==", str(uuid.UUID(int=1)), "a"]
    (row,) = read({"a.parquet": parquet_of(columns)})
    assert list(row.values()) == [*values, [{"day": "2026-01-31", "n": 1}, None], {"1": "x"}]


def test_a_stated_type_gives_way_to_other_files_values():
    both = {"a.parquet": parquet_of({"v": [date(2026, 1, 31)]}), "b.json": '[{"v": "soon"}]'}
    assert parquet(convert(both, "out.parquet"))["v"].to_pylist() == ["2026-01-31", "soon"]


def test_the_path_reported_for_a_bare_array_refuses_a_later_wrapper():
    (found,) = found_in({"a.json": '[{"id": 1}, {"id": 2}]'})
    path = found["collectionReference"]
    assert read({"a.json": '[{"id": 3}]'}, collectionReference=path) == [{"id": 3}]
    assert read_fails({"a.json": '{"data": [{"id": 1}]}'}, collectionReference=path).startswith("RecordsMissing")


def test_a_null_among_records_that_are_keyed_by_id_is_a_row():
    rows = read({"a.json": '{"700": {"n": 0}, "701": {"n": 1}, "999": null}'})
    assert rows == [{"_key": "700", "n": 0}, {"_key": "701", "n": 1}, {"_key": "999", "value": None}]


@pytest.mark.parametrize(
    ("name", "text", "path", "rows"),
    [
        ("a.json", '{"nodes": [{"id": 1}], "links": [{"source": 1, "target": 2}]}', "$.nodes", [{"id": 1}]),
        ("a.json", '{"nodes": [{"id": 1}], "links": [{"to": 1}]}', "$.links", [{"to": 1}]),
        ("a.xml", '<Export><Header company="x"/><Row a="1"/></Export>', "$.Export.Row", [{"a": "1"}]),
    ],
)
def test_data_under_a_name_for_metadata_is_not_left_out(name, text, path, rows):
    message = read_fails({name: text})
    assert message.startswith("UnclearRecords") and f'"{path}"' in message
    assert read({name: text}, collectionReference=path) == rows


def test_links_to_pages_and_a_header_about_the_file_are_no_data():
    assert read({"a.json": '{"items": [{"id": 1}], "links": [{"rel": "self", "href": "/"}]}'}) == [{"id": 1}]
    assert read({"a.xml": '<Export><Header created="today" count="1"/><Row a="1"/></Export>'}) == [{"a": "1"}]


def test_an_element_that_repeats_in_one_record_is_a_list_in_all():
    one, two = "<tag k='1'/><a><b>x</b></a>", "<tag k='2'/><tag k='3'/><a><b>y</b><b>z</b></a>"
    assert read({"a.xml": f"<r><row>{one}<b>alone</b></row><row>{two}</row></r>"}) == [
        {"tag": [{"k": "1"}], "a": {"b": ["x"]}, "b": "alone"},
        {"tag": [{"k": "2"}, {"k": "3"}], "a": {"b": ["y", "z"]}},
    ]


@pytest.mark.slow
def test_long_prose_keeps_every_word():
    (row,) = read({"a.xml": f"<r><row><p>{'word <b>bold</b> <i>x</i> ' * 20_000}</p></row></r>"})
    assert row["p"]["value"] == "word bold x " * 20_000


@pytest.mark.parametrize("path", ["$[?(@.id == '1')]", "$[0:1]"])
@pytest.mark.parametrize("name", ["csv", "xlsx", "parquet"])
def test_a_table_cannot_be_filtered_by_collection_reference(name, path):
    message = read_fails({f"a.{name}": SAMPLES[name]}, collectionReference=path)
    assert message.startswith("BadRequest") and '"where"' in message
    assert read({f"a.{name}": SAMPLES[name]}, collectionReference="$.people") == TWO
