"""How a file's header is found, and the settings that overwrite each guess.

`read` also checks, here and for every other case of the readers, that the settings in the reply repeat the read.
"""

import pytest

from factotum.contracts.layout import CsvDialect, CsvLayout
from factotum.contracts.reader import ReadOptions
from factotum.detect.files.detector import FileDetector
from tests.file_support import xlsx
from tests.formats.calls import found_in, read, read_fails

STATEMENT = [{"Day": "2026-01-01", "Text": "x", "Amount": "5"}]


@pytest.mark.parametrize(
    ("settings", "layout"),
    [
        ({}, CsvLayout(CsvDialect(";", '"', "", "", skips_spaces=True), 0, header_rows=1)),
        ({"skipInitialSpace": False}, CsvLayout(CsvDialect(";", '"', "", ""), 0, header_rows=1)),
        ({"columnDelimiter": ";", "escapeChar": "\\"}, CsvLayout(CsvDialect(";", '"', "\\", ""), 0, header_rows=1)),
        (
            {"skipLineCount": 1, "firstRowAsHeader": False, "quoteChar": "", "nullValue": "-"},
            CsvLayout(CsvDialect(";", "", "", "-", skips_spaces=True), 1, header_rows=0),
        ),
    ],
)
def test_settings_overwrite_fields_of_the_layout(settings, layout):
    assert FileDetector().detect_csv(ReadOptions(**settings), "id; name\n1; Ann\n", is_whole=True) == layout


@pytest.mark.parametrize(
    ("files", "settings", "found"),
    [
        ({"a.csv": "id, v\n1, 2\n"}, {}, {"columnDelimiter": ",", "skipLineCount": 0, "skipInitialSpace": True}),
        ({"a.csv": 'sep=;\n"Sales\r\nnorth"\n\nid;v\n1;2\n'}, {}, {"columnDelimiter": ";", "skipLineCount": 4}),
        (
            {"a.xlsx": xlsx([["x"], ["id", "v"], ["1", "2"]])},
            {"skipLineCount": 1},
            {"range": "A2", "skipLineCount": 0},
        ),
        ({"a.xlsx": xlsx([["id", "v"], ["1", "2"], ["3", "4"]])}, {"range": "A1:F2"}, {"range": "A1:F2"}),
        ({"a.xlsx": xlsx([["x", "id", "v"], ["y", "1", "2"], ["z", "3", "4"]])}, {"range": "B1:2"}, {"range": "B1:2"}),
    ],
    ids=["spaces", "lines and not rows", "rows are skipped once", "a closed range", "a range with no last column"],
)
def test_the_reply_has_every_setting_that_repeats_the_read(files, settings, found):
    assert found.items() <= found_in(files, **settings)[0].items()
    assert read(files, **settings) == [{"id": "1", "v": "2"}]


@pytest.mark.parametrize(
    ("files", "choices", "fix", "rows"),
    [
        (
            {
                "a.xlsx": xlsx(
                    [["Account", "Main"], ["Currency", "EUR"], ["Day", "Text", "Amount"], ["2026-01-01", "x", "5"]]
                )
            },
            "0 or 2",
            {"skipLineCount": 2},
            STATEMENT,
        ),
        (
            {"a.csv": "Account,Main,\nCurrency,EUR,\n,,\nDay,Text,Amount\n2026-01-01,x,5\n"},
            "0 or 3",
            {"skipLineCount": 3},
            STATEMENT,
        ),
        (
            {"a.xlsx": xlsx([["Name:", "Dept:"], ["Ann", "Sales", "left"], ["Bob", "HR"]])},
            "0 or 1",
            {"skipLineCount": 0},
            [{"Name:": "Ann", "Dept:": "Sales", "column_3": "left"}, {"Name:": "Bob", "Dept:": "HR", "column_3": None}],
        ),
        (
            {"a.csv": "Full name\nSmith,Ann\nJones,Bob\n"},
            "0 or 1",
            {"columnDelimiter": ";"},
            [{"Full name": "Smith,Ann"}, {"Full name": "Jones,Bob"}],
        ),
        (
            {"a.csv": "Product name\nShirt|Red\nHat|Blue\n"},
            "0 or 1",
            {"columnDelimiter": ","},
            [{"Product name": "Shirt|Red"}, {"Product name": "Hat|Blue"}],
        ),
        ({"a.csv": '""\nname,city\nAnn,Oslo\n'}, "0 or 1", {"skipLineCount": 1}, [{"name": "Ann", "city": "Oslo"}]),
    ],
    ids=[
        "details on a sheet",
        "details in CSV",
        "a header with colons",
        "commas in one column",
        "pipes in one column",
        "an empty title",
    ],
)
def test_a_row_that_could_be_a_title_or_the_header_needs_a_setting(files, choices, fix, rows):
    message = read_fails(files)
    assert message.startswith("UnclearFile") and "skipLineCount" in message and f"such as {choices}." in message
    assert read(files, **fix) == rows


def test_first_row_as_header_keeps_a_title_a_title():
    book = xlsx([["Budget"], [], ["name", 2026, "note"], ["Ann", 5, "x"]])
    assert read({"a.xlsx": book}, firstRowAsHeader=True) == [{"name": "Ann", "2026": 5, "note": "x"}]


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        ({"a.csv": "t\nt\nt\nid,v\n1,2\n", "b.csv": "id,v\n3,4\n"}, {"skipLineCount": 3}),
        ({"a.xlsx": xlsx([["a"], [1]]), "b.xlsx": xlsx([[None, None, "a"], [None, None, 2]])}, {"range": "A1:A"}),
    ],
    ids=["skipLineCount", "range"],
)
def test_a_setting_that_misses_a_whole_file_is_named(files, settings):
    message = read_fails(files, **settings)
    assert message.startswith("UnclearFile: 'in/b.") and next(iter(settings)) in message


def as_file(name, rows):
    return {name: xlsx(rows) if name.endswith("xlsx") else "".join(",".join(row) + "\n" for row in rows)}


def reported_settings(files, **settings):
    (found,) = found_in(files, **settings)
    return settings | {key: value for key, value in found.items() if key not in ("files", "first")}


def test_the_reported_range_reads_columns_that_a_sheet_gains_on_either_side():
    settings = reported_settings({"a.xlsx": xlsx([[None, "id", "v"], [None, 1, 2]])})
    assert settings["range"] == "A1"
    wider = {"a.xlsx": xlsx([["new", "id", "v", "last"], [0, 1, 2, 3]])}
    assert read(wider, **settings) == [{"new": 0, "id": 1, "v": 2, "last": 3}]


@pytest.mark.parametrize(("name", "place", "top"), [("a.csv", "skipLineCount", 0), ("a.xlsx", "range", "A1")])
@pytest.mark.parametrize("above", [[[]], [["Report"], []]], ids=["an empty row", "a title"])
def test_a_header_that_moves_above_its_reported_place_is_refused(name, place, top, above):
    table = [["id", "name", "v"], ["1", "a", "x"], ["2", "b", "y"], ["3", "c", "z"]]
    settings, moved = reported_settings(as_file(name, above + table)), as_file(name, table)
    message = read_fails(moved, **settings)
    assert message.startswith("UnclearFile") and f"Row {len(above) + 1} looks like data" in message
    assert (
        "If the header has moved, " + ('correct "range"' if name == "a.xlsx" else 'leave out "skipLineCount"')
        in message
    )
    for fix in (top, None):
        assert [row["id"] for row in read(moved, **settings | {place: fix})] == ["1", "2", "3"]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_placed_header_with_a_number_needs_first_row_as_header(name):
    files = as_file(name, [["Budget"], ["name", "2026"], ["Ann", "5"]])
    message = read_fails(files, skipLineCount=1)
    assert message.startswith("UnclearFile") and 'set "firstRowAsHeader" to true or false' in message
    assert read(files, skipLineCount=1, firstRowAsHeader=True) == [{"name": "Ann", "2026": "5"}]


@pytest.mark.parametrize(
    ("name", "settings", "years"),
    [
        ("a.csv", {"skipLineCount": 1}, {"2025": "5", "2026": "6"}),
        ("a.xlsx", {"range": "A2"}, {"2025": "5", "2026": "6"}),
        ("a.xlsx", {"range": "A2:B"}, {"2025": "5"}),
    ],
)
def test_a_placed_header_of_years_is_accepted(name, settings, years):
    files = as_file(name, [["Budget"], ["name", "2025", "2026"], ["Ann", "5", "6"]])
    assert read(files, **settings) == [{"name": "Ann"} | years]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_the_reported_settings_skip_no_row_of_a_table_with_no_header(name):
    table = [["1", "a"], ["2", "b"]]
    settings = reported_settings(as_file(name, [[], *table]), firstRowAsHeader=False)
    assert [row["Prop_0"] for row in read(as_file(name, table), **settings)] == ["1", "2"]
