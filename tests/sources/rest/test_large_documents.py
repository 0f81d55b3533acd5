"""JSON and XML that are too large for memory, from a file and from an API."""

import json
from random import Random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from factotum.core.errors import Failure
from factotum.core.request.model import validate
from factotum.core.run import Run
from factotum.detect.files.detector import FileDetector
from factotum.sources.rest import json_index
from factotum.sources.rest.large import outline
from factotum.table.spool import Spool
from sandbox.server import Response
from tests.formats.calls import Settings, _read, convert, read, read_fails
from tests.formats.readers import read_jsonl
from tests.support import examples


def set_limits(monkeypatch, *, run, record):
    """Make a document large at `run` bytes, and a record too large at `record` bytes."""
    monkeypatch.setattr("factotum.sources.rest.document.IN_MEMORY", run)
    monkeypatch.setattr(json_index, "RUN_BYTES", {b"[]": run, b"{}": run})
    for module in ("json_index", "large", "streamed_rows"):
        monkeypatch.setattr(f"factotum.sources.rest.{module}.MAX_RECORD_BYTES", record)


@pytest.fixture
def small_limits(monkeypatch):
    set_limits(monkeypatch, run=2000, record=8000)


def items(start, stop, text="x"):
    return [{"id": str(n), "text": f'{text}"}},{{"id":[{n}'} for n in range(start, stop)]


def as_xml(name, value):
    if isinstance(value, list):
        return "".join(as_xml(name, element) for element in value)
    inner = "".join(as_xml(*member) for member in value.items()) if isinstance(value, dict) else value
    return f"<{name}>{inner}</{name}>"


def in_batches(rows):
    cut = len(rows) // 2
    parts = [rows[:cut], rows[cut : cut + 2], rows[cut + 2 :]]
    return {"root": {"batch": [{"id": f"b{n}", "item": part} for n, part in enumerate(parts)]}}


def keyed(rows):
    return {f"u{int(row['id']):02}": row for row in rows}


def with_keys(rows):
    return [{"_key": key} | row for key, row in keyed(rows).items()]


# Each shape has its document, its path, and the rows that it gives.
SHAPES = {
    "batches": (in_batches, "$.root.batch[*].item[*]", list),
    "keyed": (lambda rows: {"root": {"users": keyed(rows)}}, "$.root.users.*", with_keys),
    "wrapped": (lambda rows: {"root": {"page": [{"items": rows}]}}, "$.root.page[*].items[*]", list),
    "indexed": (lambda rows: {"root": {"page": [{"items": rows}]}}, "$.root.page[0].items", list),
}
ROWS = items(0, 613)


def document(shape, file_format, rows=ROWS):
    body = SHAPES[shape][0](rows)
    return (as_xml("root", body["root"]) if file_format == "xml" else json.dumps(body)).encode()


@pytest.mark.parametrize("file_format", ["json", "xml"])
@pytest.mark.parametrize("shape", SHAPES)
def test_small_records_in_a_large_value_are_read_from_a_file(small_limits, monkeypatch, shape, file_format):
    monkeypatch.setattr("factotum.formats.readers.xml._NAMES_IN_MEMORY", 100)
    _, path, expected = SHAPES[shape]
    assert read({f"a.{file_format}": document(shape, file_format)}, collectionReference=path) == expected(ROWS)


@pytest.mark.sweep("keyed-json")
@pytest.mark.parametrize("file_format", ["json", "xml"])
@pytest.mark.parametrize("shape", ["keyed", "wrapped", "indexed"])
def test_small_records_in_a_large_value_are_read_from_an_api(small_limits, export, api, shape, file_format):
    _, path, expected = SHAPES[shape]
    server = api(Response(200, document(shape, file_format), {"Content-Type": f"application/{file_format}"}))
    assert export.rows(server, collectionReference=path) == expected(ROWS)


@pytest.mark.slow
@pytest.mark.parametrize("file_format", ["json", "xml"])
@pytest.mark.parametrize("shape", SHAPES)
def test_no_batch_is_large_at_the_real_limits(shape, file_format):
    (_, path, expected), rows = SHAPES[shape], items(0, 36_000, "x" * 1000)
    settings = validate(Settings, {"collectionReference": path})
    batches, _ = _read(Run(), {f"a.{file_format}": document(shape, file_format, rows)}, settings, FileDetector())
    assert [row for records, _ in batches for row in records] == expected(rows)
    assert max(len(records) for records, _ in batches) < 1100


def test_large_documents_need_no_path(small_limits, export, api):
    assert read({"a.json": json.dumps(keyed(ROWS))}) == with_keys(ROWS)
    assert export.rows(api(keyed(ROWS))) == with_keys(ROWS)
    assert export.rows(api([{"results": ROWS}])) == ROWS


def test_a_link_after_a_large_wrapped_list_is_followed(small_limits, export, api):
    server = api([{"items": ROWS, "next": "?page=2"}], [{"items": items(613, 615), "next": None}])
    assert export.rows(server, collectionReference="$[*].items[*]") == items(0, 615)


@pytest.mark.parametrize(
    "path", ["$", "$.root", "$.root.batch", "$.root.batch[*]", "$..item[*]", "$.root.batch[?@.id].item"]
)
def test_an_outline_never_becomes_a_row(small_limits, export, api, path):
    assert read_fails({"a.json": document("batches", "json")}, collectionReference=path).startswith("RecordTooLarge")
    export.fails(api(document("batches", "json")), 413, collectionReference=path)


def test_a_name_is_not_looked_up_in_a_part_of_an_object(small_limits, export, api):
    options = {"collectionReference": "$.root.users.u300.lines", "missingIsEmpty": True}
    assert "over 16 MiB" in export.fails(api(document("keyed", "json")), 413, **options)


def test_a_list_of_columns_beside_a_long_array_is_whole(small_limits):
    names = [f"c{n}" for n in range(30)]
    text = json.dumps({"rows": [list(range(30))] * 200, "columns": names})
    assert read({"a.json": text}) == [dict(zip(names, range(30), strict=True))] * 200


@pytest.mark.slow
def test_a_text_in_xml_may_be_as_long_as_a_record():
    def with_text(size):
        return {"a.xml": f"<rows><row><id>1</id><text><![CDATA[{'<x>' * (size // 3)}]]></text></row></rows>"}

    assert read(with_text(12_000_000)) == [{"id": "1", "text": "<x>" * 4_000_000}]
    assert "over 16 MiB" in read_fails(with_text(18_000_000))
    assert "over 16 MiB" in read_fails(with_text(40_000_000))


def test_a_name_that_repeats_after_its_element_went_to_disk_is_refused(monkeypatch):
    monkeypatch.setattr("factotum.formats.readers.xml._NAMES_IN_MEMORY", 2)
    assert "a repeats far apart" in read_fails({"a.xml": "<r><a>1</a><b>2</b><c>3</c><a>4</a></r>"})


def rows_or_code(text, path):
    try:
        return read_jsonl(convert({"a.json": text}, "out.jsonl", collectionReference=path))
    except Failure as failure:
        return str(failure.code)


VALUES = st.recursive(
    st.integers(0, 9) | st.text('a,"\\[}', max_size=3) | st.none(),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from("abc"), inner, min_size=1),
    max_leaves=40,
)


def value_for(steps, random):
    """A value in which these steps find something, most of the time."""
    if not steps or random.random() < 0.1:
        return random.choice([1, None, '",[', {"a": 2}, {"b": [1, 2, 3]}, [{"a": n} for n in range(9)]])
    members = [value_for(steps[1:], random) for _ in range(random.randint(1, 4))]
    if steps[0].endswith("a") or random.random() < 0.3:
        return dict(zip("abcd", members, strict=False))
    return members


@pytest.mark.slow
def test_a_path_gives_the_same_rows_as_in_memory_or_is_too_large(monkeypatch):
    read_in_parts = 0
    for random in map(Random, range(1500)):
        steps = random.choices([".a", ".a", "[*]", "[*]", ".*"], k=random.randint(1, 3))
        steps.insert(random.randint(0, 3), random.choice([".a", "[*]", "[0]", "[2]", "[-1]", "[?@.a]", "..a"]))
        text, path = json.dumps(value_for(steps, random)), "$" + "".join(steps)
        if isinstance(whole := rows_or_code(text, path), str):
            continue
        with monkeypatch.context() as patch:
            set_limits(patch, run=random.randint(8, 60), record=(record := random.randint(60, 300)))
            patch.setattr("factotum.sources.rest.large._KEPT_MEMBERS", 2)
            if (streamed := rows_or_code(text, path)) != "RecordTooLarge":
                assert streamed == whole, (text, path)
                read_in_parts += len(text) > record
    assert read_in_parts > 300


@pytest.mark.slow
@examples(1500)
@given(VALUES, st.integers(0, 200), st.integers(0, 2), st.text(',:"[]{} 1', max_size=2), st.integers(4, 40))
def test_the_index_accepts_just_what_the_parser_does(value, at, removed, added, run):
    text = json.dumps([value, {"a": value}])
    at %= len(text)
    data = (text[:at] + added + text[at + removed :]).encode()
    (spool := Spool()).write(data)
    with pytest.MonkeyPatch.context() as monkeypatch:
        set_limits(monkeypatch, run=run, record=10_000)
        assert is_accepted(outline, Run(), spool) == is_accepted(msgspec.json.decode, data)


def is_accepted(parse, *arguments):
    try:
        parse(*arguments)
    except ValueError:
        return False
    return True
