"""The files under a path with placeholders keep one schema."""

import gzip
import io
from datetime import date
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import example, given
from hypothesis import strategies as st

from factotum.core.text import exact
from tests.formats.readers import read_csv, read_xlsx
from tests.support import examples
from tests.table_support import Feed, advised_types, parquet, types_in

WIDE = "decimal128(38, 18)"


class Days:
    """Exports each day's records to a file of its own."""

    def __init__(self, feed, lake, extension="parquet", folder="sales", **sink):
        self.feed, self._lake, self._folder, self._extension = feed, lake, folder, extension
        self._sink = lake.file(f"{folder}/{{yyyy}}-{{MM}}-{{dd}}.{extension}", **sink)

    def name(self, day):
        return f"{self._folder}/2026-01-{day:02}.{self._extension}"

    def request(self, day, records, **options):
        return self.feed.request(records, self._sink, runTime=f"2026-01-{day:02}T00:00:00Z", **options)

    def ok(self, day, records, **options):
        self.reply = self.feed.ok(records, self._sink, runTime=f"2026-01-{day:02}T00:00:00Z", **options)
        return self._lake.read(self.name(day)) if self.reply["outputs"][0].get("written", True) else None

    def fails(self, day, records, status=422, **options):
        return self.feed.fails(records, self._sink, status, runTime=f"2026-01-{day:02}T00:00:00Z", **options)

    def download(self, folder):
        names = [name for name in self._lake.names() if name.startswith(f"{self._folder}/")]
        for name in names:
            (folder / name.replace("/", "-")).write_bytes(self._lake.read(name))
        return [str(folder / name.replace("/", "-")) for name in names]

    def total(self, folder):
        return (
            duckdb.connect().execute("SELECT sum(amount) FROM read_parquet(?)", [self.download(folder)]).fetchone()[0]
        )


@pytest.fixture
def days(feed, lake):
    return Days(feed, lake)


def as_parquet(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def amount(text):
    return [{"amount": exact.decode(text)}]


def test_t1_decimals_leave_room_for_later_days(days, tmp_path):
    for day, text in enumerate(["7.1", "10", "10.55"], 1):
        assert types_in(days.ok(day, amount(text))) == [("amount", WIDE)]
    assert days.total(tmp_path) == Decimal("27.65")


def test_t1_a_value_that_does_not_fit_is_red_and_its_advice_works_with_a_new_path(days, feed, lake, tmp_path):
    days.ok(1, amount("10"))
    message = days.fails(2, amount("10.55"))
    assert message.startswith("SeriesDiffers") and "row 1" in message and "amount" in message
    types = advised_types(message)
    assert "SeriesDiffers" in days.fails(2, amount("10.55"), columnTypes=types)
    assert "SeriesDiffers" in days.fails(2, amount("10.55"), dryRun=True)
    assert lake.names() == [days.name(1)]
    anew = Days(feed, lake, folder="sales2")
    for day, text in enumerate(["10", "10.55", "7.1"], 1):
        anew.ok(day, amount(text), columnTypes=types)
    assert anew.total(tmp_path) == Decimal("27.65")


@pytest.mark.parametrize("by_the_app", [False, True])
def test_t1_the_advice_works_after_rewriting_the_old_files(days, feed, lake, tmp_path, by_the_app):
    for day in (1, 2):
        days.ok(day, amount("5"))
    types = advised_types(days.fails(3, amount("10.55")))
    for name in lake.names():
        if by_the_app:
            feed.ok(amount("5"), lake.file(name), columnTypes=types)
        else:
            lake.put(name, data=as_parquet(parquet(lake.read(name)).cast(pa.schema({"amount": pa.decimal128(38, 18)}))))
    days.ok(3, amount("10.55"), columnTypes=types)
    days.ok(4, amount("7.1"))
    assert days.total(tmp_path) == Decimal("27.65")


@pytest.mark.parametrize(
    ("first", "later", "advised"),
    [
        ("1", '"n/a"', "string"),
        ("1", "true", "string"),
        ("true", "1", "string"),
        ("1", str(2**63), "decimal(38,18)"),
        ("1.5", f"0.{'1' * 20}", "decimal(38,20)"),
        ("1.5", "1e25", "string"),
    ],
)
def test_the_advised_type_holds_the_value(days, feed, lake, first, later, advised):
    days.ok(1, amount(first))
    types = advised_types(days.fails(2, amount(later)))
    assert types == {"amount": advised}
    (row,) = parquet(Days(feed, lake, folder="new").ok(2, amount(later), columnTypes=types)).to_pylist()
    assert row["amount"] in (exact.decode(later), exact.as_text(exact.decode(later)))


def test_the_only_file_of_a_series_may_change_its_types(days):
    days.ok(1, amount("10"))
    assert types_in(days.ok(1, amount("10.55"))) == [("amount", WIDE)]


QUIET_DAYS = [
    [{"id": 1, "n": Decimal("1.5"), "a": {"ok": True}}],
    [],
    [{"id": 2, "n": None, "a": None}],
    [{"new": "x", "a": {"ok": False}, "ID": 3}],
    [{"id": 4}],
]


def test_t2_parquet_has_the_same_schema_each_day(days):
    first = [("id", "int64"), ("n", WIDE), ("a_ok", "bool")]
    files = [days.ok(day, records) for day, records in enumerate(QUIET_DAYS, 1)]
    assert list(map(types_in, files)) == [first] * 3 + [[*first, ("new", "string")]] * 2
    assert parquet(files[3]).to_pylist() == [{"id": 3, "n": None, "a_ok": False, "new": "x"}]


@pytest.mark.sweep("csv-")
@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize("extension", ["csv", "csv.gz"])
def test_t2_a_csvs_columns_never_shift(feed, lake, extension, has_header):
    days = Days(feed, lake, extension, firstRowAsHeader=has_header, columnDelimiter=";")
    files = [days.ok(day, records) for day, records in enumerate(QUIET_DAYS, 1)]
    lines = [(gzip.decompress(data) if "gz" in extension else data).decode().splitlines() for data in files]
    headers = [["id;n;a_ok"]] * 3 + [["id;n;a_ok;new"]] * 2 if has_header else [[]] * 5
    rows = [["1;1.5;true"], [], ["2;;"], ["3;;false;x"], ["4;;;"]]
    assert lines == [header + row for header, row in zip(headers, rows, strict=True)]


def test_t2_a_workbooks_columns_never_shift(feed, lake):
    days = Days(feed, lake, "xlsx")
    *_, fourth, last = [read_xlsx(days.ok(day, records)) for day, records in enumerate(QUIET_DAYS, 1)]
    assert list(fourth[0].items()) == [("id", 3), ("n", ""), ("a_ok", False), ("new", "x")]
    assert list(last[0]) == ["id", "n", "a_ok", "new"]


@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet"])
def test_odd_names_are_found_again(feed, lake, extension):
    days = Days(feed, lake, extension)
    record = dict.fromkeys(["\ufeffa", 'b,"c"', "d\r\ne", " f ", "_x0041_", "<r>g</r>", "1", "Łódź"], "v")
    first = days.ok(1, [record])
    read = {"csv": bytes, "xlsx": read_xlsx, "parquet": types_in}[extension]
    assert read(days.ok(2, [dict(reversed(record.items()))])) == read(first)


def test_a_first_day_with_no_columns_writes_no_file(days, lake):
    assert days.ok(1, []) is None and lake.names() == []
    assert "columnTypes" in days.reply["warnings"][-1]
    assert types_in(days.ok(1, [], columnTypes={"id": "int32"})) == [("id", "int32")]
    assert types_in(days.ok(2, [{"id": 1}])) == [("id", "int32")]


def test_a_day_without_children_keeps_their_columns(days):
    first = days.ok(1, [{"id": 1, "lines": [{"n": 1}]}], unrollBy="lines")
    assert types_in(days.ok(2, [{"id": 2, "lines": []}], unrollBy="lines")) == types_in(first)


def test_an_object_that_turns_up_in_a_column_of_scalars_is_not_lost(days):
    days.ok(1, [{"a": "x"}])
    assert parquet(days.ok(2, [{"a": {"b": 1}}])).to_pylist() == [{"a": None, "a_b": 1}]


def test_a_repeat_of_an_old_day_has_the_columns_added_since(days):
    days.ok(1, [{"a": 1}])
    days.ok(2, [{"b": 1}])
    days.ok(1, [{"a": 2}])
    assert parquet(days.ok(3, [{"c": 1}])).column_names == ["a", "b", "c"]


def test_columns_picks_the_columns_and_the_series_still_gives_their_types(days):
    days.ok(1, [{"a": 1, "b": Decimal("1.5")}], columns="a,b")
    assert types_in(days.ok(2, [{"b": 1}], columns="b,a")) == [("b", WIDE), ("a", "int64")]


def test_a_path_with_no_placeholders_is_no_series(feed, lake):
    for records in (amount("10"), [{"other": "x"}]):
        feed.ok(records, lake.file("out.parquet"))
    assert types_in(lake.read("out.parquet")) == [("other", "string")]


def test_only_files_that_the_path_could_give_count(days, lake):
    lake.put("sales/_SUCCESS", "sales/2026-01-01.parquet.crc", "sales/old/2026-01-01.parquet", "sales/totals.parquet")
    assert types_in(days.ok(2, amount("1"))) == [("amount", "int64")]


def test_parquet_from_another_tool_gives_the_schema(days, lake):
    types = {
        "n": pa.int32(),
        "x": pa.float64(),
        "d": pa.decimal128(9, 2),
        "day": pa.date32(),
        "at": pa.timestamp("ms", "UTC"),
    }
    lake.put(days.name(1), data=as_parquet(pa.schema(types | {"s": pa.large_string()}).empty_table()))
    record = {"s": 5, "at": "2026-01-02T00:00:00.5Z", "day": "2026-01-02", "d": "1.5", "x": Decimal("0.1"), "n": 1}
    table = parquet(days.ok(2, [record]))
    assert table.schema == pa.schema(types | {"s": pa.string()})
    assert table.drop(["at"]).to_pylist() == [
        {"n": 1, "x": 0.1, "d": Decimal("1.5"), "day": date(2026, 1, 2), "s": "5"}
    ]
    assert advised_types(days.fails(3, [{"n": 2**31}])) == {"n": "int64"}


def test_the_advice_for_a_finer_time_is_still_a_time(days):
    days.ok(1, [{"at": "2026-01-01T00:00:00Z"}], columnTypes={"at": "datetimeoffset(3)", "day": "date"})
    message = days.fails(2, [{"at": "2026-01-02T00:00:00.1234Z", "day": "2026-01-02T10:00:00"}])
    assert advised_types(message) == {"at": "datetimeoffset(6)", "day": "datetime(6)"}


def test_a_csv_or_workbook_from_another_tool_gives_the_columns(feed, lake):
    lake.put("sales/2026-01-01.csv", data='\ufeff"B","gone","a"\n1,2,3\n'.encode())
    assert Days(feed, lake, "csv").ok(2, [{"a": 1, "b": 2}]) == b"B,gone,a\r\n2,,1\r\n"
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:  # with shared strings, as Excel writes it
        book.add_worksheet().write_row(0, 0, ["B", "gone", "a"])
    lake.put("sales/2026-01-01.xlsx", data=file.getvalue())
    assert list(read_xlsx(Days(feed, lake, "xlsx").ok(2, [{"a": 1, "b": 2}]))[0].items()) == [
        ("B", 2),
        ("gone", ""),
        ("a", 1),
    ]


@pytest.mark.parametrize(
    ("extension", "data"),
    [
        ("parquet", b"junk"),
        ("parquet", as_parquet(pa.table({"a": [[1]]}))),
        ("xlsx", b"junk"),
        ("csv.gz", b"junk"),
        ("csv", "a,b\n".encode("utf-16")),
        ("csv", b"a;b\r\n1;2\r\n"),
    ],
    ids=["junk", "a list", "no workbook", "no gzip", "UTF-16", "another delimiter"],
)
def test_a_newest_file_that_cannot_be_followed_is_named(feed, lake, extension, data):
    days = Days(feed, lake, extension)
    lake.put(days.name(1), data=data)
    message = days.fails(2, [{"a": 1, "b": 2}])
    assert message.startswith("SeriesDiffers") and days.name(1) in message
    assert lake.names() == [days.name(1)]


@pytest.mark.parametrize("extension", ["parquet", "csv"])
def test_two_sources_under_one_run_id_path_each_keep_their_schema(feed, lake, extension):
    def columns(run_id, path, records):
        feed.ok(records, lake.file(f"{{runId}}.{extension}"), path=path, runId=run_id)
        data = lake.read(f"{run_id}.{extension}")
        return parquet(data).column_names if extension == "parquet" else list(read_csv(data)[0])

    assert columns("1", "/orders?day=2026-01-01", [{"id": 1, "total": 2}]) == ["id", "total"]
    assert columns("2", "/people", [{"name": "x", "id": "a"}]) == ["name", "id"]
    assert columns("3", "/orders?day=2026-01-02", [{"total": 3}]) == ["id", "total"]
    assert columns("4", "/people", [{"id": "b"}]) == ["name", "id"]


def test_a_series_needs_no_host_storage(days, monkeypatch):
    monkeypatch.delenv("AzureWebJobsStorage")
    first = days.ok(1, amount("1.5"))
    assert types_in(days.ok(2, [])) == types_in(first)


@pytest.fixture
def meanwhile(direct, serve, lake, storage):
    """Has another run write day 3, just before the app's next such request reaches storage."""

    def meanwhile(when, records):
        def first_the_other_run(request, passed_on):
            Days(Feed(direct, serve), lake).ok(3, records)
            return passed_on(request)

        storage.fail(when, first_the_other_run, times=1)

    return meanwhile


def test_a_run_follows_a_schema_that_changed_while_it_staged(days, meanwhile):
    days.ok(1, [{"id": 1}])
    listings = iter(range(100))
    meanwhile(lambda request: request.query.get("comp") == "list" and next(listings) == 1, [{"id": 3, "b": 1}])
    assert parquet(days.ok(2, [{"id": 2, "a": "x"}])).column_names == ["id", "b", "a"]


@pytest.mark.parametrize("theirs", [{"b": 1}, {"a": Decimal("1.5")}])
def test_of_two_runs_that_change_the_schema_at_once_one_is_red_until_repeated(days, lake, meanwhile, theirs):
    days.ok(1, [{"id": 1}])
    meanwhile(lambda request: request.method == "PUT" and "01-02" in request.path, [{"id": 3} | theirs])
    message = days.fails(2, [{"id": 2, "a": 1}], 409)
    assert message.startswith("TargetBusy") and days.name(3) in message
    other = types_in(lake.read(days.name(3)))
    assert types_in(days.ok(2, [{"id": 2, "a": 1}]))[: len(other)] == other


def test_two_runs_that_add_the_same_column_at_once_are_both_green(days, lake, meanwhile):
    days.ok(1, [{"id": 1}])
    meanwhile(lambda request: request.method == "PUT" and "01-02" in request.path, [{"id": 3, "a": 3}])
    assert types_in(days.ok(2, [{"id": 2, "a": 1}])) == types_in(lake.read(days.name(3)))


KINDS = [
    st.integers(-(2**63), 2**63 - 1),
    st.decimals(-(10**6), 10**6, places=2) | st.integers(-99, 99),
    st.booleans(),
    st.text("ab 1.", max_size=3),
]
ODD = st.sampled_from([2**63, 10**30, Decimal("1E-20"), Decimal("2.0"), "", "7", "true", "x", False, [1]])


@st.composite
def histories(draw):
    """Each field is mostly of one kind, so that many days are green."""
    kinds = {name: draw(st.sampled_from(KINDS)) for name in "abc"}
    usual = st.fixed_dictionaries({}, optional={name: kind | st.none() for name, kind in kinds.items()})
    odd = st.dictionaries(st.sampled_from("abc"), ODD, max_size=1)
    return draw(st.lists(st.lists(usual, max_size=3) | st.lists(usual | odd, max_size=3), min_size=3, max_size=5))


def is_the_value(found, sent):
    """A column of text has any value's text, and another column takes text that spells its value."""
    if sent is None or isinstance(found, str):
        return found == (None if sent is None else exact.as_text(sent))
    if isinstance(sent, str):
        spelled = {"true": True, "false": False}.get(sent.strip())
        sent = spelled if spelled is not None or not sent.strip() else Decimal(sent)
    return found == sent and isinstance(found, bool) == isinstance(sent, bool)


@pytest.mark.slow
def test_any_days_read_back_as_one_dataset_or_the_run_is_red(direct, feed, lake, tmp_path_factory):
    outcomes, reader = [], duckdb.connect()

    @examples(60)
    @given(histories())
    @example([[{"a": 10}], [{"a": Decimal("10.55"), "b": 1}], [], [{"b": True, "a": "7"}]])
    def check(history):
        days, sent = Days(feed, lake, folder=f"s{len(outcomes)}"), []
        for day, records in enumerate(history, 1):
            numbered = [{"id": day * 10 + index} | record for index, record in enumerate(records)]
            reply = direct.post("ExportApi", days.request(day, numbered)).json()
            outcomes.append("green" if reply["ok"] else reply["error"]["code"])
            sent += numbered if reply["ok"] else []
        files = days.download(tmp_path_factory.mktemp("days"))
        assert bool(files) == bool(sent)
        if not files:
            return
        newest = pq.read_schema(files[-1])
        assert all(list(schema) == list(newest)[: len(schema)] for schema in map(pq.read_schema, files))
        rows = reader.execute("SELECT * FROM read_parquet(?, union_by_name=true) ORDER BY id", [files]).fetchall()
        by_duckdb = [dict(zip(newest.names, row, strict=True)) for row in rows]
        assert by_duckdb == pyarrow.dataset.dataset(files, newest).to_table().sort_by("id").to_pylist()
        for row, record in zip(by_duckdb, sent, strict=True):
            assert all(is_the_value(row.get(name), record.get(name)) for name in {*row, *record}), (row, record)

    check()
    assert set(outcomes) == {"green", "SeriesDiffers"} and outcomes.count("green") > len(outcomes) / 2


def test_a_column_joins_with_its_first_value_and_takes_that_value_s_type(days, tmp_path):
    assert types_in(days.ok(1, [{"id": 1, "n": None}])) == [("id", "int64")]
    assert "columnTypes" in days.reply["warnings"][0]
    days.ok(2, [{"id": 2, "n": 9}, {"id": 3, "n": 10}])
    assert types_in(days.ok(3, [{"id": 4, "n": None}])) == [("id", "int64"), ("n", "int64")]
    files = days.download(tmp_path)
    assert duckdb.connect().execute("SELECT max(n) FROM read_parquet(?, union_by_name = true)", [files]).fetchone() == (
        10,
    )
    assert pyarrow.dataset.dataset(files, pq.read_schema(files[-1])).to_table()["n"].to_pylist() == [None, 9, 10, None]
    assert pyarrow.dataset.dataset(files).to_table().num_rows == 4


def test_a_null_column_that_an_earlier_file_has_as_text_stays_text(days, lake):
    lake.client.upload_blob(days.name(1), as_parquet(pa.table({"id": [1], "n": pa.nulls(1, pa.string())})))
    assert parquet(days.ok(2, [{"id": 2, "n": 9}])).to_pylist() == [{"id": 2, "n": "9"}]


def load_parquet(app, lake, day, columns):
    lake.client.upload_blob("in/a.parquet", as_parquet(pa.table(columns)), overwrite=True)
    sink = lake.file("sales/{yyyy}-{MM}-{dd}.parquet")
    app.ok("ExportFiles", lake.at("in", sink=sink, runTime=f"2026-01-{day:02}T00:00:00Z"))
    return parquet(lake.read(f"sales/2026-01-{day:02}.parquet"))


def test_a_series_keeps_native_types_and_flattens_objects(app, lake):
    first = {
        "n": pa.array([1], pa.int8()),
        "b": [b"\xff"],
        "l": [[1]],
        "s": pa.nulls(1, pa.struct([("x", pa.int64())])),
    }
    schema = load_parquet(app, lake, 1, first).schema
    later = load_parquet(app, lake, 2, {"n": [2], "b": [b"\x00"], "l": [[2]], "s": [{"x": 1, "y": "new"}]})
    assert later.schema.types[:4] == schema.types == [pa.int8(), pa.binary(), pa.list_(pa.int64()), pa.int64()]
    assert later.to_pylist() == [{"n": 2, "b": b"\x00", "l": [2], "s_x": 1, "s_y": "new"}]


def test_a_series_that_has_native_values_as_text_keeps_them_as_text(app, lake, days):
    lake.client.upload_blob(days.name(1), as_parquet(pa.table({"b": ["/w=="], "l": ["[1]"], "f": [0.5]})))
    later = load_parquet(app, lake, 2, {"b": [b"\x00"], "l": [[2]], "f": pa.array([0.1], pa.float32())})
    assert later.to_pylist() == [{"b": "AA==", "l": "[2]", "f": 0.1}]


def test_the_members_of_a_struct_keep_their_types_in_a_series(app, lake):
    load_parquet(app, lake, 1, {"s": [{"x": 0.5}]})
    assert (
        repr(load_parquet(app, lake, 2, {"s": [{"x": 1 / 300}, {"x": float("nan")}]})["s_x"].to_pylist())
        == f"[{1 / 300}, nan]"
    )


def test_a_series_takes_values_that_fit_its_native_types(app, lake):
    first = {"tags": [["a"]], "ids": [[1]], "ratio": pa.array([1], pa.float32()), "at": pa.array([0], pa.time64("us"))}
    later = {
        "tags": [[]],
        "ids": pa.array([[2]], pa.list_(pa.int32())),
        "ratio": [0.5],
        "at": pa.array([1], pa.time32("ms")),
    }
    schema = load_parquet(app, lake, 1, first).schema
    assert load_parquet(app, lake, 2, later) == pa.table(later).cast(schema)
    for name, values, advice in [("ratio", [1 / 3], "double"), ("ids", [["007"]], "string"), ("tags", [[1]], "string")]:
        with pytest.raises(AssertionError, match=f"SeriesDiffers.*{name}.{{1,6}}{advice}"):
            load_parquet(app, lake, 3, later | {name: values})
