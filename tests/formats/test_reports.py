"""Tables that were laid out for people: totals, headers of several rows, merged cells and many sheets."""

import io
import json
import re
import struct
import zipfile

import pytest
import xlsxwriter
import xlwt

from factotum.core.run import Run
from tests.file_support import each_workbook, xlsb, xlsx, zipped
from tests.formats.calls import Settings, found_in, read, read_fails


def advice_in(message):
    """The settings that a message gives as JSON. For each, the first value that it gives."""
    found = re.findall(r'"(\w+)": (\[.*?\]|true|false|\d+)', message)
    return {name: json.loads(value) for name, value in reversed(found)}


def follow(files, **settings):
    """The advice of a refusal, and the rows that it gives."""
    advice = advice_in(read_fails(files, **settings))
    return advice, [list(row.values()) for row in read(files, **settings | advice)]


def report(rows, merged=(), table=None):
    """A workbook in which a tuple is a formula and its saved value."""
    book = xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True})
    sheet = book.add_worksheet("Jan")
    for area in merged:
        sheet.merge_range(area, None)
    if table:
        sheet.add_table(*table)
    for r, row in enumerate(rows):
        for c, cell in enumerate(row):
            if isinstance(cell, tuple):
                sheet.write_formula(r, c, cell[0], None, cell[1])
            else:
                sheet.write(r, c, cell)
    book.close()
    return {"a.xlsx": file.getvalue()}


FINANCE = report(
    [
        ["Contoso: costs by department"],
        ["January 2026"],
        [],
        ["Department", "Account", "Month", None, "Year", None],
        [None, None, "Actual", "Budget", "Actual", "Budget"],
        ["Sales", "Travel", 10, 11, 12, 13],
        [None, "Meals", 20, 21, 22, 23],
        [None, "Subtotal", *((f"=SUM({c}6:{c}7)", 30 + 2 * n) for n, c in enumerate("CDEF"))],
        [],
        ["IT", "Cloud", 1, 2, 3, 4],
        [None, "Laptops", 5, 6, 7, 8],
        [None, None, *((f"=SUBTOTAL(9,{c}10:{c}11)", 6 + 2 * n) for n, c in enumerate("CDEF"))],
        ["Company", None, *((f"={c}8+{c}12", 36 + 4 * n) for n, c in enumerate("CDEF"))],
    ],
    merged=["A1:F1", "A4:A5", "B4:B5", "C4:D4", "E4:F4", "A6:A8", "A10:A12", "A13:B13"],
)


@pytest.mark.slow
def test_a_finance_workbook_is_green_on_the_second_try(files):
    advice = advice_in(files.fails(FINANCE))
    assert advice == {"dropTotals": True, "fillDown": ["Department"]}
    names = ["Department", "Account", "Month Actual", "Month Budget", "Year Actual", "Year Budget"]
    rows = [
        dict(zip(names, row, strict=True))
        for row in (
            ["Sales", "Travel", 10, 11, 12, 13],
            ["Sales", "Meals", 20, 21, 22, 23],
            ["IT", "Cloud", 1, 2, 3, 4],
            ["IT", "Laptops", 5, 6, 7, 8],
        )
    ]
    assert files.rows(FINANCE, **advice) == read(FINANCE, **advice) == rows
    assert files.reply["found"][0].items() >= {"range": "A4", "headerRows": 2}.items()


@pytest.mark.parametrize(
    "formula",
    [
        "=SUM(B2:B3)",
        "=B2+B3",
        "=ROUND(SUM($B$2:B3), 2)",
        "=SUBTOTAL(109,B2:B3)",
        "=AGGREGATE(9,0,B2:B3)",
        "=IFERROR(SUM(B2:B3),0)",
        '=SUMIF(A2:A3,"*",B2:B3)',
        '=SUMIFS(B2:B3,A2:A3,"*")',
    ],
)
def test_a_formula_over_the_rows_above_is_a_total(formula):
    book = report([["n", "v"], ["a", 1], ["b", 2], [None, (formula, 3)], ["c", 4]])
    assert follow(book) == ({"dropTotals": True}, [["a", 1], ["b", 2], ["c", 4]])
    assert len(read(book, dropTotals=False)) == 4


@pytest.mark.parametrize("formula", ["=B3+1", "=B3+A4", "=SUM(A2:A4)", "=SUM(B2:B3)*0.2", "=SUM(X!B2:B3)", "=+B3"])
def test_other_formulas_are_data(formula):
    book = report([["n", "v"], ["a", 1], ["b", 2], ["c", (formula, 3)]])
    assert len(read(book)) == len(read(book, dropTotals=True)) == 3


def test_a_sum_beside_typed_numbers_is_left_out_only_by_its_label():
    book = report([["n", "v", "w", "x"], ["Ann", 1, 1], ["Bob", 2, 2], ["Ann", 7, ("=SUM(C2:C3)", 3), "Both"]])
    assert follow(book, dropTotals=True)[0]["dropTotals"] == ["Both"]
    assert len(read(book, dropTotals="both")) == 2
    assert len(read(book, range="A1:B")) == len(read(book, dropTotals="!Both")) == 3


def test_an_excel_table_gives_its_header_and_its_totals_row():
    columns = [{"header": "n"}, {"header": "2026"}]
    rows = [["Budget", "draft"], ["n", "2026"], ["a", 1], ["b", 2], ["Mean", 1.5]]
    book = report(rows, table=("A2:B5", {"total_row": True, "columns": columns}))
    assert follow(book) == ({"dropTotals": True}, [["a", 1], ["b", 2]])


LONG = "".join(f"a,x,{n}\n" for n in range(1, 101))


@pytest.mark.parametrize(
    ("body", "advice", "count"),
    [
        ("a,x,5\nb,y,7\nTransactions Total,,12\n", {"dropTotals": ["Transactions Total"]}, 2),
        ("a,x,5\nb,y,7\n,,12\n", {"dropTotals": ["(no label)"]}, 2),
        (LONG + "Transactions Total,,5050\n", {"dropTotals": ["Transactions Total"]}, 100),
        (LONG + ",,5050\n", {"dropTotals": ["(no label)"]}, 100),
        (
            'a,x,"1,5"\na,y,2\nA total,,"3,5"\n' + LONG + "B total,,5050\nc,x,1\nc,Sum,1\nAll in total,,5054.5\n",
            {"dropTotals": ["* total", "m=Sum"]},
            103,
        ),
    ],
    ids=["labelled", "blank", "long", "long and blank", "subtotals"],
)
def test_a_sum_of_the_rows_above_is_red(body, advice, count):
    files = {"a.csv": "n,m,v\n" + body.replace("5054.5", '"5054,5"')}
    assert advice_in(read_fails(files)) == advice
    assert len(read(files, **advice)) == count


@pytest.mark.parametrize(
    "body",
    [
        "1,x,5\n2,y,7\n3,,\n",
        "1,x,5\n2,y,7\n3,Total Energies,1\n",
        "a,x,5\nb,y,7\nc,z,12\n",
        "a,x,5\nb,y,7\n,,13\n",
        "a,x,5\nTotal Energies,y,7\n",
        LONG + "Total Energies,y,7\n",
    ],
    ids=range(6),
)
def test_rows_that_only_resemble_totals_are_data(body):
    files = {"a.csv": "n,m,v\n" + body}
    assert len(read(files)) == len(read(files, dropTotals=["!Total Energies", "!(no label)"])) == body.count("\n")


def test_a_new_subtotal_that_the_labels_miss_is_red():
    files = {"a.csv": "n,m,v\n" + LONG + "A total,,5050\n" + LONG + "B total,,5050\n" + LONG}
    assert advice_in(read_fails(files, dropTotals="A total"))["dropTotals"] == ["A total", "* total"]
    assert len(read(files, dropTotals='["* TOTAL"]')) == 300


@each_workbook
def test_a_sheet_with_no_total_yet_keeps_its_last_row(book):
    sheets = {"Jan": [["n", "v"], ["a", 1], ["Total", 1]], "Feb": [["n", "v"], ["b", 2], ["c", 3]]}
    assert follow({"a.xlsx": book(sheets)}, sheetName="*") == (
        {"dropTotals": ["Total"]},
        [["a", 1], ["b", 2], ["c", 3]],
    )


TWO_ROWS = "Region,Q1,,Q2,\n,Units,Value,Units,Value\nNorth,1,2,3,4\n"
JOINED = [{"Region": "North", "Q1 Units": "1", "Q1 Value": "2", "Q2 Units": "3", "Q2 Value": "4"}]


@pytest.mark.parametrize(("title", "lines"), [("", 0), ("Sales\n\n", 2), ('"Sales\nby region"\n\n', 3)])
def test_a_header_of_two_rows_is_joined(title, lines):
    files = {"a.csv": title + TWO_ROWS}
    advice = advice_in(read_fails(files))
    assert advice == {"headerRows": 2}
    assert read(files, **advice) == read(files, **advice, skipLineCount=lines) == JOINED
    assert re.search('"headerRows"(:| to) 2', read_fails(files, skipLineCount=lines))


def test_a_header_of_two_rows_may_come_again_or_hold_units():
    assert read({"a.csv": TWO_ROWS * 2}, headerRows=2) == JOINED * 2
    assert read({"a.csv": "id,weight,n\n,kg,\n1,2,3\n"}, headerRows=2) == [{"id": "1", "weight kg": "2", "n": "3"}]
    assert "Row 2 looks like data" in read_fails({"a.csv": "id,v\n1,2\n3,4\n"}, headerRows=2)


def test_a_first_row_of_words_can_be_declared_data():
    files = {"a.csv": "n,v\na,pending\nb,2\n"}
    assert 'is data, set "firstRowAsHeader" to true' in read_fails(files, skipLineCount=0)
    assert len(read(files, skipLineCount=0, firstRowAsHeader=True)) == 2


def test_merged_cells_in_an_xls_need_fill_down():
    sheet = (book := xlwt.Workbook()).add_sheet("a")
    for r, row in enumerate([["team", "v"], [None, 1], [None, 2]]):
        for c, cell in enumerate(row):
            if cell is not None:
                sheet.write(r, c, cell)
    sheet.write_merge(1, 2, 0, 0, "IT")
    book.save(file := io.BytesIO())
    assert follow({"a.xls": file.getvalue()}) == ({"fillDown": ["team"]}, [["IT", 1], ["IT", 2]])
    assert [row["team"] for row in read({"a.xls": file.getvalue()}, fillDown=[])] == ["IT", None]


def test_fill_down_fills_groups_but_not_from_a_total_or_another_file():
    files = {"a.csv": "g,n,v\nA,x,1\n,y,2\nA total,,3\n,z,4\nB,x,5\n", "b.csv": "g,n,v\n,x,6\n"}
    assert [row["g"] for row in read(files, fillDown="G", dropTotals="* total")] == ["A", "A", None, "B", None]
    assert "fillDown names h, but its columns are g, n, v" in read_fails(files, fillDown="h")


MONTHS = {"a.xlsx": xlsx({name: [["m"], [name]] for name in ("Jan", "Feb", "Notes", "{a,b}", "!x")})}


@pytest.mark.parametrize(
    ("settings", "sheets"),
    [
        ({"sheetName": ["feb", "Jan"]}, ["Jan", "Feb"]),
        ({"sheetName": '["Jan", "J*"]'}, ["Jan"]),
        ({"sheetName": "{Jan,Feb,Mar}"}, ["Jan", "Feb"]),
        ({"sheetName": "!Notes"}, ["Jan", "Feb", "{a,b}", "!x"]),
        ({"sheetName": ["???", "!J*"]}, ["Feb"]),
        ({"sheetIndex": 1}, ["Feb"]),
    ],
)
def test_sheets_are_chosen(settings, sheets):
    assert [row["m"] for row in read(MONTHS, **settings)] == sheets
    (found,) = found_in(MONTHS, **settings)
    pasted = {name: value for name, value in found.items() if name not in ("files", "first")}
    assert [row["m"] for row in read(MONTHS, **pasted)] == sheets


@pytest.mark.parametrize("settings", [{"sheetName": ["Jan", "Mar"]}, {"sheetName": "!*"}, {"sheetIndex": 5}])
def test_a_missing_sheet_is_red(settings):
    assert read_fails(MONTHS, **settings).startswith("SheetNotFound")


@pytest.mark.parametrize(
    "settings", [{"sheetName": "Jan", "sheetIndex": 0}, {"headerRows": 2, "firstRowAsHeader": False}]
)
def test_settings_that_contradict_each_other_are_refused(settings):
    message = read_fails(MONTHS, **settings)
    assert all(name in message for name in settings)


def test_a_heading_that_comes_again_in_its_column_is_data():
    files = {"a.csv": "Ann,Oslo\nBob,Rome\nEve,Oslo\n"}
    assert 'Set "firstRowAsHeader" to false' in read_fails(files)
    assert len(read(files, firstRowAsHeader=False)) == 3


def test_a_line_of_text_that_differs_from_the_other_files_headers_is_red():
    assert read_fails({"a.csv": "name,city\nAnn,Oslo\n", "b.csv": "Bob,Rome\n"}).startswith("FilesDiffer: 'in/b.csv'")


def test_a_repeated_header_is_left_out_of_a_table_of_text():
    assert [row["name"] for row in read({"a.csv": "name,city\nAnn,Oslo\nname,city\nBob,Rome\n"})] == ["Ann", "Bob"]


@pytest.mark.parametrize("heading", ["tags", "Tag list"])
def test_one_column_whose_first_value_has_a_delimiter_is_red(heading):
    files = {"a.csv": f"{heading}\na;b;c\nd\ne\n"}
    assert 'only one column, set "columnDelimiter"' in read_fails(files)
    assert [row[heading] for row in read(files, columnDelimiter=",")] == ["a;b;c", "d", "e"]


@pytest.mark.parametrize("titles", [[], [["Costs"]], [["Costs"], ["Period", "January"], []]], ids=range(3))
def test_merged_groups_show_a_header_of_two_rows(titles):
    top, rows = len(titles) + 1, [[None, "In", None, "Out"], ["n", "a", "b", "c", "d"], ["x", 1, 2, 3, 4]]
    book = report(titles + rows, merged=[f"B{top}:C{top}", f"D{top}:E{top}"])
    assert read(book) == [{"n": "x", "In a": 1, "In b": 2, "Out c": 3, "Out d": 4}]


def test_a_merged_title_is_no_part_of_the_header():
    assert read(report([["Costs"], ["n", "a"], ["x", 1]], merged=["A1:B1"])) == [{"n": "x", "a": 1}]


def test_a_header_of_two_rows_above_text_is_advised():
    files = {"a.csv": "Who,,Where\nname,team,city\nAnn,IT,Oslo\n"}
    assert follow(files) == ({"headerRows": 2}, [["Ann", "IT", "Oslo"]])


def test_merged_cells_in_an_xlsb_need_fill_down():
    book = zipfile.ZipFile(io.BytesIO(xlsb([["team", "v"], ["IT", 1], [None, 2]])))
    parts, end_of_cells = {name: book.read(name) for name in book.namelist()}, b"\x92\x01\x00"
    merge = b"\xb0\x01\x10" + struct.pack("<4I", 1, 2, 0, 0)
    parts["xl/worksheets/sheet1.bin"] = parts["xl/worksheets/sheet1.bin"].replace(end_of_cells, end_of_cells + merge)
    assert follow({"a.xlsb": zipped(parts)}) == ({"fillDown": ["team"]}, [["IT", 1], ["IT", 2]])


@pytest.mark.slow
def test_the_settings_arrive_as_adf_sends_them(files):
    book = {"a.xlsx": xlsx({"2025": [["n", "v"], ["1", 1], ["Total", 1]], "2026": [["n", "v"], ["1", 2]]})}
    assert files.rows(book, sheetName=2026, dropTotals="1", fillDown="") == [{"n": "1", "v": 2}]
    assert len(files.rows(book, sheetName="{2025,2026}", dropTotals='["Total"]', fillDown="[]")) == 2
    assert files.rows(book, sheetName="", sheetIndex="1", dropTotals="True") == [{"n": "1", "v": 2}]


def csv_of(rows, header="Dept,Customer,Amount"):
    return {"a.csv": "\n".join([header, *rows.split(" / ")]) + "\n"}


@pytest.mark.parametrize(
    ("rows", "labels", "customers"),
    [
        ("B,x,3.33 / B,y,3.33 / B,z,3.33 / B Total,,10 / A,x,10 / A Total,,10 / Grand Total,,20", ["* Total"], "xyzx"),
        ("A,x,10 / A,y,20 / ,,30 / B,x,5 / B,y,7 / ,,12 / Total,,42", ["(no label)", "Total"], "xyxy"),
        ("A,x,1 / A Ergebnis,,1 / B,y,0 / B Ergebnis,,0 / Gesamtergebnis,,1", ["* Ergebnis", "Gesamtergebnis"], "xy"),
        ("Total,,42 / A,x,10 / A,y,20 / B,x,5 / B,y,7", ["Total"], "xyxy"),
        ("A,x,10 / A,y,20 / A,Total,30 / B,x,5 / B,y,7 / B,Total,13", ["Customer=Total"], "xyxy"),
        ("A,x,1 / A,y,2 / Total A,all,3 / B,x,5 / Total B,all,5", ["Dept=Total *"], "xyx"),
        ("A,x,1 / A,y,2 / Source: SAP in May,,", ["Source:*"], "xy"),
        ("A,x,1 / A,y,2 / ```", ["```"], "xy"),
    ],
    ids=["rounded", "unlabelled", "German", "above", "beside its group", "full", "note", "Markdown"],
)
def test_one_refusal_gives_every_label(rows, labels, customers):
    advice, loaded = follow(csv_of(rows))
    assert (advice, "".join(row[1] for row in loaded)) == ({"dropTotals": labels}, customers)


@pytest.mark.parametrize("footer", [None, 0])
def test_keeping_a_label_does_not_keep_a_new_total(footer):
    settings = {"dropTotals": ["A Total", "!Total Wine"], "skipFooterCount": footer}
    rows = "A,x,100 / A,Total Wine,100 / A Total,,200"
    assert "Total Wine" in read_fails(csv_of(rows), dropTotals="A Total")
    assert [row["Customer"] for row in read(csv_of(rows), **settings)] == ["x", "Total Wine"]
    advice, loaded = follow(csv_of(rows + " / B,y,5 / B Total,,6"), **settings)
    assert (advice["dropTotals"], len(loaded)) == (["A Total", "!Total Wine", "* Total"], 3)


def test_a_footer_of_no_rows_keeps_only_the_last_row():
    assert len(read(csv_of("A,x,1 / A,y,2 / Total,,3"), skipFooterCount=0)) == 3
    assert "Row 3 could be a total" in read_fails(csv_of("A,x,1 / A Total,,1 / B,y,2"), skipFooterCount=0)


def test_a_label_takes_no_row_of_data():
    files = csv_of("A,x,Part,10 / A,y,Total,20 / B,z,Paid in total,4 / Total,,,34", "Dept,Customer,Billing,Amount")
    assert [row["Customer"] for row in read(files, dropTotals=["Total", "* total"])] == ["x", "y", "z"]
    files = csv_of("A,x,1 / Total A,,1 / Total Rewards,y,2")
    assert "Row 4 could be a total" in read_fails(files, dropTotals="Total *")
    assert len(read(files, dropTotals=["Total *", "!Total Rewards"])) == 2


def test_a_copy_of_one_cell_is_a_total_only_under_such_a_label():
    book = report([["n", "v"], ["a", 4], ["A Total", ("=B2", 4)], ["b", ("=B2", 4)]])
    assert follow(book) == ({"dropTotals": True}, [["a", 4], ["b", 4]])


def test_a_sum_beside_a_formula_from_elsewhere_needs_its_label():
    rows = [["n", "v", "w"], ["a", 1, 1], ["b", 2, 2]]
    book = report([*rows, ["Recharge", ("=B2+B3", 3), ("=Ledger!B9", 7)]])
    assert follow(book, dropTotals=True) == ({"dropTotals": ["Recharge"]}, rows[1:])
    assert len(read(report([*rows, ["Both", ("=B2+B3", 3), ("=B4/3", 1)]]), dropTotals=True)) == 2


@pytest.mark.parametrize(
    "files",
    [csv_of("A,x,1 / Ann Total,,1"), csv_of("A,x,1 / A,y,2 / Ann wrote: this,,"), {"a.xml": "<a>&Ann;</a>"}],
    ids=["total", "note", "xml"],
)
def test_no_cell_is_quoted_if_the_request_hides_data(files, monkeypatch):
    assert "Ann" in read_fails(files)
    (run := Run()).secrets.hides_data = True
    monkeypatch.setattr(Settings, "new_run", lambda _: run)
    message = read_fails(files)
    assert "Ann" not in message and not advice_in(message)


@pytest.mark.parametrize("table", [None, ("A1:C3", {"columns": [{"header": name} for name in "abc"]})])
def test_a_header_that_has_lost_a_row_is_red(table):
    rows = [["A", "x", 10], ["B", "y", 20]]
    assert follow(report([list("abc"), *rows], table=table), headerRows=2) == ({"headerRows": 1}, rows)


@pytest.mark.parametrize("titles", ["", "a\nb\nc\n\n", "a\nb\nc\nd\n\n", "a\nb\nc\nd\ne\n"], ids=range(4))
def test_a_header_that_has_moved_is_found_again_without_skip_line_count(titles):
    files, settings = {"a.csv": titles + TWO_ROWS + "South,5,6,7,8\n"}, {"headerRows": 2}
    message = read_fails(files, **settings, skipLineCount=2)
    assert 'leave out "skipLineCount"' in message and not advice_in(message)
    assert read(files, **settings)[:1] == JOINED


UNMERGED = [
    ["Spend report"],
    [],
    ["Department", "Customer", "Budget", None, "Actual", None],
    [None, None, "Units", "Amount", "Units", "Amount"],
    ["Sales", "Acme", 1, 2, 3, 4],
    [None, "Bolt", 1, 2, 3, 4],
    ["Sales Total", None, 2, 4, 6, 8],
    ["IT", "Dell", 5, 6, 7, 8],
    ["IT Total", None, 5, 6, 7, 8],
]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize("totals", [{"dropTotals": ["* Total"]}, {}])
def test_a_report_with_no_merged_cells_is_green_on_the_second_try(name, totals):
    rows = [row for row in UNMERGED if totals or "Total" not in str(row)]
    text = "".join(",".join(str(cell or "") for cell in row) + "\n" for row in rows)
    advice, loaded = follow({name: text if name == "a.csv" else xlsx(rows)})
    assert advice == {"headerRows": 2, "fillDown": ["Department"]} | totals
    assert [row[:2] for row in loaded] == [["Sales", "Acme"], ["Sales", "Bolt"], ["IT", "Dell"]]


def test_a_fill_ends_with_its_group_and_every_merged_column_is_named():
    rows = [["Dept", "Team", "v"], ["A", "T1", 1], [None, None, 2], ["B", None, 3], [None, None, 4]]
    book, filled = (
        report(rows, ["A2:A3", "B2:B3", "A4:A5", "B4:B5"]),
        [["A", "T1", 1], ["A", "T1", 2], ["B", None, 3], ["B", None, 4]],
    )
    assert follow(book, fillDown="Dept") == ({"fillDown": ["Dept", "Team"]}, filled)
    assert [list(row.values()) for row in read(report(rows), fillDown=["Team", "Dept"])] == filled
    assert [row["Team"] for row in read(book, fillDown=["Dept", "!Team"])] == ["T1", None, None, None]
    assert [row["Team"] for row in read(book, fillDown=["!Dept", "Team"])] == ["T1", "T1", None, None]


def test_a_dash_beside_a_currency_is_zero():
    rows = read(csv_of("A,x, $7 / A,y, $-   "), columnTypes={"Amount": "decimal(9,0)"})
    assert [row["Amount"] for row in rows] == [7, 0]


def test_a_time_of_over_a_day_in_an_xls_is_red_until_it_is_a_duration():
    def book(code):
        sheet = (book := xlwt.Workbook()).add_sheet("a")
        sheet.write(0, 0, "hours")
        sheet.write(1, 0, 1.25, xlwt.easyxf(num_format_str=code))
        book.save(file := io.BytesIO())
        return {"a.xls": file.getvalue()}

    assert read_fails(book("h:mm")).startswith("BadCell")
    assert read(book("[h]:mm")) == [{"hours": "30:00:00"}]


@pytest.mark.slow
@pytest.mark.parametrize("again", [TWO_ROWS, TWO_ROWS.partition("\n")[2]])
def test_a_header_of_two_rows_is_left_out_deep_in_a_long_file(again, monkeypatch):
    monkeypatch.setattr("factotum.formats.readers.streams._CHUNK_BYTES", 20_000)
    body = "North,1,2,3,4\n" * 7000
    assert read({"a.csv": TWO_ROWS + body + again + body}, headerRows=2) == JOINED * 14_002


@pytest.mark.parametrize("second", [20, 10])
def test_a_row_with_no_text_is_data_below_the_name_of_its_group(second):
    files = csv_of(f"A,10 / ,{second} / A Total,{10 + second} / B,5 / ,7 / B Total,12", "Dept,Amount")
    assert [row["Dept"] for row in read(files, dropTotals="* Total", fillDown="Dept")] == list("AABB")


def test_groups_with_no_other_text_are_advised_to_be_filled():
    advice, rows = follow(csv_of("A,10 / ,20 / B,5 / Total,35", "Dept,Amount"))
    assert (advice, len(rows)) == ({"dropTotals": ["Total"], "fillDown": ["Dept"]}, 3)


@pytest.mark.parametrize(("cell", "kind"), [("7.654", "decimal(9,3)"), ("07/06/2026", "date")])
def test_an_unclear_value_is_not_quoted(cell, kind):
    message = read_fails(csv_of(f"A,x,{cell}"), columnTypes={"Amount": kind})
    assert message.startswith("UnclearValue") and cell not in message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row", "label"), [("Mean,,3", "m?an"), ("Ø,,3", "{Ø,x}"), (",,3", "(no label)"), ("B Total,,3", "* total")]
)
def test_a_total_is_found_deep_in_a_long_file(row, label, monkeypatch):
    monkeypatch.setattr("factotum.formats.readers.streams._CHUNK_BYTES", 20_000)
    body = ["North,Acme Ltd,1"] * 6000
    assert len(read(csv_of(" / ".join([*body, row, *body])), dropTotals=[label])) == 12_000
