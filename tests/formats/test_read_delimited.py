import csv
import io
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from factotum.contracts.layout import CsvDialect
from factotum.formats.readers.delimited import parse_with_arrow
from factotum.formats.readers.splitter import CsvSplitter
from tests.formats.calls import convert, read, read_fails
from tests.support import examples
from tests.table_support import parquet

CLEAN = "id,name,amount\n007,Zoë,10.50\n8,Bob,7\n"
ROWS = [{"id": "007", "name": "Zoë", "amount": "10.50"}, {"id": "8", "name": "Bob", "amount": "7"}]
AS_SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "a byte order mark": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "double spaced": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "a DOS end": CLEAN + "\x1a",
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "a title": "Sales\n" + CLEAN,
    "a title of two lines": '"Sales\nnorth"\n' + CLEAN,
    "a title with a comma": "Sales, north\n" + CLEAN.replace(",", ";"),
    "a padded title": "Sales report,,\n,,\n" + CLEAN,
    "details": "Sales\nExported by:,Ann\nDate:,2026-01-31\n\n" + CLEAN,
    "empty rows": "\n\n" + CLEAN.replace("\n8", "\n,,\n  \n8") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "a delimiter after each row": "id,name,amount\n007,Zoë,10.50,\n8,Bob,7,\n",
    "spaces round headings": CLEAN.replace("id,name", " id ,name\u00a0"),
    "spaces after delimiters": CLEAN.replace(",", ", ").replace("Bob", '"Bob"'),
    "all in quotes": '"id","name","amount"\n"007","Zoë","10.50"\n"8","Bob","7"\n"","",""\n',
    "tildes": CLEAN.replace(",", "~"),
    "carets": CLEAN.replace(",", "^"),
    "a tab after each quoted amount": 'id,name,amount\n007,Zoë,"10.50"\t\n8,Bob,"7"\t\n',
    "a rule under the header": CLEAN.replace("\n007", "\n--,----,------\n007"),
    "two files joined": CLEAN.replace("\n8", "\n\ufeffid,name,amount\n8"),
}


@pytest.mark.parametrize("way", AS_SAVED)
def test_a_file_as_people_save_it_gives_the_clean_rows(way):
    assert read({"a.csv": AS_SAVED[way]}) == ROWS


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('a,b,c\n,"",x\n', [{"a": None, "b": "", "c": "x"}]),
        ('a,b\n"x,""y""\r\nz",5" pipe\n', [{"a": 'x,"y"\r\nz', "b": '5" pipe'}]),
        ("id,,Name,name\n1,a,b,c\n", [{"id": "1", "column_2": "a", "Name": "b", "name_2": "c"}]),
        (",value\n0,5\n", [{"column_1": "0", "value": "5"}]),
        ("a,b,c\n1,2\n3,4,5\n", [{"a": "1", "b": "2", "c": None}, {"a": "3", "b": "4", "c": "5"}]),
        ("name;sum\nA;1,5\nB;2,5\n", [{"name": "A", "sum": "1,5"}, {"name": "B", "sum": "2,5"}]),
        ("id,tags\n1,a;b|c\n", [{"id": "1", "tags": "a;b|c"}]),
        ("Region,2025,2026\nNorth,1,2\n", [{"Region": "North", "2025": "1", "2026": "2"}]),
        ("Customer list\nname,city,team\nAnn,Oslo,x\n", [{"name": "Ann", "city": "Oslo", "team": "x"}]),
        ("name,sum\nAnn,n/a\nBob,3\n", [{"name": "Ann", "sum": "n/a"}, {"name": "Bob", "sum": "3"}]),
        ("name\nAnn\n\nBob\n", [{"name": "Ann"}, {"name": "Bob"}]),
    ],
)
def test_values_and_names(text, rows):
    assert read({"a.csv": text}) == rows


@pytest.mark.parametrize(
    ("data", "named", "fix", "first"),
    [
        ("a,b\nZoë,1\n".encode("cp1252"), "encodingName", {"encodingName": "windows-1252"}, {"a": "Zoë", "b": "1"}),
        ("a,b\nx,1\n".encode("utf-16-le"), "encodingName", {"encodingName": "UTF-16"}, {"a": "x", "b": "1"}),
        ("Staff list,,\na,b,c\nx,y,z\n", "skipLineCount", {"skipLineCount": 1}, {"a": "x", "b": "y", "c": "z"}),
        ("Sales,Q3\nid,sum\n1,2\n", "skipLineCount", {"skipLineCount": 1}, {"id": "1", "sum": "2"}),
        ("id,,\n1,a,2\n", "skipLineCount", {"skipLineCount": 0}, {"id": "1", "column_2": "a", "column_3": "2"}),
        ("Sales\n\nname\nAnn\n", "skipLineCount", {"skipLineCount": 2}, {"name": "Ann"}),
        ("1,Ann\n2,Bob\n", "firstRowAsHeader", {"firstRowAsHeader": False}, {"Prop_0": "1", "Prop_1": "Ann"}),
        ("a;b,c\nx;y,z\n", "columnDelimiter", {"columnDelimiter": ";"}, {"a": "x", "b,c": "y,z"}),
        ("Full name\nLee, Ann\nDoe, Jo\n", "skipLineCount", {"columnDelimiter": "|"}, {"Full name": "Lee, Ann"}),
        ('a,b\n"x\\"y",1\n', "escapeChar", {"escapeChar": "\\"}, {"a": 'x"y', "b": "1"}),
        ('a\tb\n"x\t1\n', "quoteChar", {"quoteChar": ""}, {"a": '"x', "b": "1"}),
        ("a,b\n1,x\n\n(1 rows affected)\n", "skipFooterCount", {"skipFooterCount": 1}, {"a": "1", "b": "x"}),
    ],
)
def test_two_readings_fail_and_a_setting_settles_them(data, named, fix, first):
    message = read_fails({"a.csv": data})
    code = "UnreadableFile" if named in ("encodingName", "escapeChar", "quoteChar") else "UnclearFile"
    assert message.startswith(f"{code}: 'in/a.csv'") and named in message
    rows = read({"a.csv": data}, **fix)
    assert rows[0] == first and ("skipFooterCount" not in fix or len(rows) == 1)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a,b\n1,2\n3,4,5\n6,7\n", "Row 3 has 3 fields"),
        ("a,b\n1,2,3\n", "Row 2 has 3 fields"),
        ("id,name,note\n1,x,y\n2,Lee, Ann,\n3,x,y\n", "Row 3 has 4 fields"),
        ('a,b\n1,2\n3,"x\n4,y\n', "row 3 is never closed"),
        ('a,b\n1,"x\n2,"y"\n', "row 2 is not closed"),
        ("a,b,c\n1,x,2\n2,two\nlines,3\n4,y,5\n", "Row 3 and the next"),
        ("a,b,c\n1,2,3\n4,5", "cut short"),
        ("a,b\n1,2\n\nx,y\n3,4\n", "another table"),
        ("<!DOCTYPE html><html>Sign in</html>", "HTML"),
    ],
)
def test_damage_is_red_with_its_file_and_row(text, said):
    message = read_fails({"a.csv": text})
    code = "SeveralTables" if said == "another table" else "UnreadableFile"
    assert message.startswith(f"{code}: 'in/a.csv'") and said in message


LONG = [[str(n), f'two\nlines, "{n}"' if n % 7 == 0 else "é" * 40, "" if n % 5 else "1.5"] for n in range(6000)]


@pytest.fixture
def small_chunks(monkeypatch):
    """Makes LONG several chunks and blocks long."""
    monkeypatch.setattr("factotum.formats.readers.streams._CHUNK_BYTES", 100_000)
    monkeypatch.setattr("factotum.formats.readers.delimited._BLOCK_BYTES", 50_000)


def long_text(rows, end="\r\n"):
    csv.writer(text := io.StringIO(), lineterminator=end).writerows([["id", "text", "sum"], *rows])
    return text.getvalue()


@pytest.mark.parametrize("odd", [[], ["", "", ""], ["id", "text", "sum"]])
def test_a_long_file_is_whole_wherever_its_odd_rows_are(small_chunks, odd):
    text = long_text([*LONG[:3100], odd, *LONG[3100:], ["Total", "", "9"]])
    table = parquet(convert({"a.csv": text}, "out.parquet", skipFooterCount=1))
    assert [[cell or "" for cell in row.values()] for row in table.to_pylist()] == LONG


@pytest.mark.parametrize("bad", ['1,"a"b,2', "1,2,3,4", '1,"never closed,2'])
def test_a_bad_row_deep_in_a_long_file_is_named(small_chunks, bad):
    text = long_text(LONG[:4000]) + bad + "\r\n" + long_text(LONG[:900]).partition("\n")[2]
    assert "ow 4002 " in read_fails({"a.csv": text})


def test_arrow_gives_what_the_splitter_would():
    compared = []

    @examples(900)
    @given(st.text('ab ,,,""\n\r\\é', max_size=14), st.sampled_from(["", "\\"]), st.sampled_from(["", "a"]))
    def check(text, escape, null):
        dialect, text = CsvDialect(",", '"', escape, null), text + "\n"
        for table in filter(
            None, (parse_with_arrow(text.encode(), dialect, width, None, range(width)) for width in (1, 2, 3))
        ):
            splitter = CsvSplitter(dialect)
            rows = [row.cells for row in splitter.filled_rows(text, is_last=True)]
            assert [list(row.values()) for row in table.to_pylist()] == rows and splitter.number == len(rows)
            compared.append(text)

    check()
    assert len(compared) > 20


def amounts(values, data_type="decimal(18,3)", **options):
    text = "id;v\n" + "".join(f"{n};{value}\n" for n, value in enumerate(values))
    return [row["v"] for row in read({"a.csv": text}, columnTypes={"v": data_type}, **options)]


@pytest.mark.parametrize(
    ("values", "options", "numbers"),
    [
        (["10,55", "1.234", "1.234,5", "1 234,5"], {}, ["10.55", "1234", "1234.5", "1234.5"]),
        (["10.55", "1.234", "1,234", "1'234.5"], {}, ["10.55", "1.234", "1234", "1234.5"]),
        (["(5)", "5-", "\u22125", "007", "0.123"], {}, ["-5", "-5", "-5", "7", "0.123"]),
        (["£512.20", "-£1,200.00", "(£ 5)", "£-1.234", "7"], {}, ["512.2", "-1200", "-5", "-1.234", "7"]),
        (["1.234,50 €", "-5€", "1.234\u00a0€"], {}, ["1234.5", "-5", "1234"]),
        (['="00123"', "R$ 5,5"], {}, ["123", "5.5"]),
        (["1.234"], {"decimalSeparator": "."}, ["1.234"]),
        (["1.234"], {"decimalSeparator": ","}, ["1234"]),
    ],
)
def test_numbers_as_people_spell_them(values, options, numbers):
    assert amounts(values, **options) == list(map(Decimal, numbers))


def test_dates_convert_when_one_format_reads_them_all():
    assert amounts(["01/02/2026", "", "31/01/2026"], "date") == ["2026-02-01", None, "2026-01-31"]
    assert amounts(["01/02/2026"], {"type": "date", "format": "MM/dd/yyyy"}) == ["2026-01-02"]


@pytest.mark.parametrize(
    ("value", "data_type", "options", "named"),
    [
        ("1.234", "decimal(18,3)", {}, "decimalSeparator"),
        ("1,234", "int32", {}, "decimalSeparator"),
        ("10.55", "double", {"decimalSeparator": ","}, "decimalSeparator"),
        ("01/02/2026", "date", {}, "format"),
        ("01.02.2026", "datetime", {}, "format"),
        ("2026-02-30", "date", {}, "format"),
        ("1.2345", "decimal(18,3)", {}, "does not fit"),
    ],
)
def test_a_value_with_two_readings_or_none_is_red_with_its_place(value, data_type, options, named):
    both = {"a.csv": "id;v\n1;\n", "b.csv": f"id;v\n1;\n2;{value}\n"}
    message = read_fails(both, columnTypes={"v": data_type}, **options)
    assert named in message and "data row 2 of 'in/b.csv'" in message


def test_one_file_does_not_settle_the_numbers_of_another():
    assert "decimalSeparator" in read_fails({"a.csv": "v\n1.5\n", "b.csv": "v\n1.234\n"}, columnTypes={"v": "double"})


def test_two_currencies_in_one_column_are_red():
    both = {"a.csv": "v\n$5\n", "b.csv": "v\n€6\n"}
    assert "has another currency than the values above it" in read_fails(both, columnTypes={"v": "double"})
    assert read(both, columnTypes={"v": "string"}) == [{"v": "$5"}, {"v": "€6"}]
    assert "not a number" in read_fails({"a.csv": "id,v\n1,5€50\n"}, columnTypes={"v": "double"})
