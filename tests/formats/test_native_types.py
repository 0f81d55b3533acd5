"""A Parquet source keeps its own Arrow types, and is read in blocks whose decoded size is bounded."""

import io
import pickle
import uuid
from datetime import date, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from factotum.contracts.reader import ReadContext, ReadOptions
from factotum.core.run import Run
from factotum.formats.readers import parquet as reader
from factotum.table import collect
from factotum.table.block import ColumnBlock, from_plain, load_plain, to_plain
from tests.formats.calls import NoDetector, convert, refusal
from tests.table_support import parquet

REQUIRED = pa.struct([pa.field("n", pa.int8(), nullable=False)])
NATIVE = {
    "double": pa.array([float("nan"), float("-inf"), None]),
    "single": pa.array([0.1, 1e30, None], pa.float32()),
    "half": pa.array([0.5, 2, None], pa.float32()).cast(pa.float16()),
    "small": pa.array([-1, 1, None], pa.int8()),
    "big": pa.array([2**64 - 1, 0, None], pa.uint64()),
    "wide": pa.array([Decimal("1.10"), 10**45, None], pa.decimal256(50, 2)),
    "bytes": pa.array([b"\xff", b"", None]),
    "fixed": pa.array([b"ab", b"cd", None], pa.binary(2)),
    "guid": pa.array([uuid.UUID(int=1).bytes, None, None], pa.uuid()),
    "json": pa.array(['{"a": 1}', "2", None], pa.json_()),
    "clock": pa.array([time(9, 30), time(0, 0, 0, 10), None]),
    "span": pa.array([timedelta(1), timedelta(), None]),
    "paris": pa.array([1, 1000, None], pa.timestamp("ms", "Europe/Paris")),
    "list": pa.array([[1.5, None], [], None]),
    "pair": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int32(), 2)),
    "struct": pa.array([{"day": date(2026, 1, 31), "in": {"x": 0.25}}, {"day": None, "in": None}, None]),
    "required": pa.array([{"n": 1}, {"n": 2}, None], REQUIRED),
    "map": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int32())),
    "nothing": pa.array([None] * 3, pa.list_(pa.binary())),
}


def file_of(columns, **options):
    pq.write_table(pa.table(columns), file := io.BytesIO(), **options)
    return file.getvalue()


def blocks_of(data, is_wanted=lambda _: True):
    context = ReadContext(Run(), ReadOptions(), NoDetector(), is_wanted=is_wanted)
    return (chunk.content for chunk in reader.read(context, io.BytesIO(data)))


@pytest.mark.parametrize("kept_bytes", [0, 10**6])
def test_parquet_to_parquet_keeps_every_type_and_value(monkeypatch, kept_bytes):
    monkeypatch.setattr(collect, "_KEPT_BYTES", kept_bytes)
    source = file_of(NATIVE)
    written, expected = parquet(convert({"a.parquet": source}, "out.parquet")), parquet(source)
    assert written.schema == expected.schema
    assert repr(written.to_pylist()) == repr(expected.to_pylist())  # NaN does not equal itself


def test_a_file_that_lacks_native_columns_gives_nulls():
    files = {"a.parquet": file_of(NATIVE), "b.parquet": file_of({"small": NATIVE["small"][2:]})}
    written = parquet(convert(files, "out.parquet"))
    assert written.schema == parquet(files["a.parquet"]).schema
    assert written.to_pylist()[-1] == dict.fromkeys(NATIVE)


def test_native_values_become_text_for_a_text_sink():
    header, first, *_ = convert({"a.parquet": file_of(NATIVE)}, "out.csv").decode().splitlines()
    assert header.endswith("list,pair,struct_day,struct_in_x,required_n,map_k,nothing")
    assert first == (
        f',0.1,0.5,-1,{2**64 - 1},1.10,/w==,YWI=,{uuid.UUID(int=1)},"{{""a"": 1}}",09:30:00,86400000000 us,'
        '1970-01-01T00:00:00.001+00:00,"[1.5,null]","[1,2]",2026-01-31,0.25,1,1,'
    )


def test_a_declared_member_keeps_its_struct_flattened():
    written = convert({"a.parquet": file_of({"s": NATIVE["struct"]})}, "out.parquet", columnTypes={"s.day": "date"})
    assert parquet(written).to_pylist()[0] == {"s_day": date(2026, 1, 31), "s_in_x": Decimal("0.25")}


@pytest.mark.parametrize(
    ("number", "stored"), [(0.5, pa.decimal128(38, 18)), (-1e-20, pa.decimal128(38, 20)), (1e40, pa.string())]
)
def test_values_decide_the_type_of_floats_beside_integers(number, stored):
    files = {"a.parquet": file_of({"v": [12.25, number]}), "b.parquet": file_of({"v": [7]})}
    written = parquet(convert(files, "out.parquet"))["v"]
    assert written.type == stored
    assert list(map(Decimal, written.to_pylist())) == [Decimal("12.25"), Decimal(repr(number)), 7]


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["flat", "late", "nested", "delta"])
def test_repeated_texts_come_in_small_blocks(shape):
    texts = pa.array([letter * 50_000 for letter in "abcde"]).take([n // 200 for n in range(1000)])
    column = {
        "late": pa.concat_arrays([pa.nulls(3000, pa.string()), texts]),
        "nested": pa.ListArray.from_arrays(range(1001), texts),
    }
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"} if shape == "delta" else {}
    data, rows = file_of({"v": column.get(shape, texts)}, **options), 0
    for block in blocks_of(data):
        assert block.columns["v"].get_total_buffer_size() < 9_000_000
        rows += block.rows
    assert rows == len(column.get(shape, texts))


def test_only_the_wanted_columns_are_decoded():
    data = file_of({"a": ["unread"], "s": [{"x": 1, "y": 2}], "s.x": [3]}, compression="none", write_page_checksum=True)
    names, rows = blocks_of(data.replace(b"unread", b"broken"), lambda name: name == "s")
    assert list(names.columns) == ["a", "s", "s.x"]
    assert rows.decoded == [{"s": {"x": 1, "y": 2}}]
    assert [block.rows for block in blocks_of(data, lambda _: False)] == [0, 1]


def test_a_block_survives_as_bytes_and_gives_rows_by_position():
    _, block = blocks_of(file_of(NATIVE))
    block = ColumnBlock(3, block.columns | {"own": [Decimal(5), 5, None]}, block.types, True, frozenset({"own"}))
    again = from_plain(*load_plain(pickle.dumps(to_plain(block))))
    assert repr(again.decoded) == repr(block.decoded)
    assert (again.types, again.has_locale_text, again.only_if_named) == (block.types, True, {"own"})
    assert again.take([2, 0]).decoded == block.decoded[::-2]
    with pytest.raises(pickle.UnpicklingError):
        load_plain(pickle.dumps(date(2026, 1, 31)))


@pytest.mark.parametrize("stored", [pa.large_binary(), pa.binary_view(), pa.large_string(), pa.string_view()])
def test_arrow_s_other_layouts_of_text_and_bytes_keep_their_values(stored):
    values = pa.array(["a", None, "a"]).cast(stored)
    assert parquet(convert({"a.parquet": file_of({"v": values})}, "out.parquet"))["v"].to_pylist() == values.to_pylist()


@pytest.mark.parametrize("name", ["a.json", "c.json"])
def test_records_before_or_after_a_typed_file_take_its_type_away(name):
    files = {name: '[{"v": 1.5}]', "b.parquet": file_of({"v": pa.array([1], pa.int8())})}
    assert sorted(parquet(convert(files, "out.parquet"))["v"].to_pylist()) == [1, Decimal("1.5")]


def test_a_date_that_has_no_text_is_red_with_its_file_and_column():
    message = refusal(convert, {"a.parquet": file_of({"v": pa.array([10**7], pa.date32())})}, "out.csv")
    assert message.startswith("UnreadableFile: In 'in/a.parquet', the column v:")


LINES = [[{"due": date(2026, 1, 31), "parts": [1.5, 2.5]}, {"due": None, "parts": []}, None], [], None]


def test_unrolling_keeps_every_type():
    table = parquet(convert({"a.parquet": file_of(NATIVE | {"lines": LINES})}, "out.parquet", unrollBy="lines.parts"))
    expected = parquet(file_of(NATIVE)).take([0, 0, 0, 0, 1, 2])
    assert table.select(list(NATIVE)).schema == expected.schema
    assert repr(table.select(list(NATIVE)).to_pylist()) == repr(expected.to_pylist())
    assert table["lines_due"].to_pylist() == [date(2026, 1, 31)] * 2 + [None] * 4
    assert table["lines_parts"].to_pylist() == [1.5, 2.5, *[None] * 4] and table["lines_parts"].type == pa.float64()


@pytest.mark.parametrize("path", ["lines", "lines.parts", "box.lines.parts", "box.n", "pairs.k", "id", "gone"])
@pytest.mark.parametrize("batch_bytes", [1, 10**6])
def test_a_block_is_unrolled_as_its_records_are(monkeypatch, path, batch_bytes):
    monkeypatch.setattr("factotum.table.unroll.BATCH_BYTES", batch_bytes)
    pairs = pa.array([[("k", [1, 2])], [], None], pa.map_(pa.string(), pa.list_(pa.int8())))
    boxes = [{"n": 1, "lines": LINES[0]}, None, {"n": None, "lines": []}]
    source = {"a.parquet": file_of({"id": [1, 2, 3], "lines": LINES, "box": boxes, "pairs": pairs})}
    as_json = {"a.jsonl": convert(source, "a.jsonl")}
    assert convert(source, "out.csv", unrollBy=path) == convert(as_json, "out.csv", unrollBy=path)


def test_a_kept_struct_renames_no_column():
    source = file_of({"s": [{"a": 1}], "s_a": [2]})
    assert parquet(convert({"a.parquet": source}, "out.parquet")).to_pylist() == [{"s": {"a": 1}, "s_a": 2}]


def test_a_declared_format_takes_real_dates_too():
    files = {"a.csv": "day\n02/01/2026\n", "b.parquet": file_of({"day": [date(2026, 1, 31)]})}
    types = {"day": {"type": "date", "format": "dd/MM/yyyy"}}
    assert convert(files, "out.csv", columnTypes=types) == b"day\r\n2026-01-02\r\n2026-01-31\r\n"


def test_the_types_that_a_dry_run_proposes_keep_a_copy_exact(files):
    source = {"a.parquet": file_of(NATIVE)}
    proposed = files.app.ok("ExportFiles", files.request(source, "out.parquet", {"dryRun": True}))["columnTypes"]
    assert parquet(convert(source, "out.parquet", columnTypes=proposed)).schema == parquet(source["a.parquet"]).schema
