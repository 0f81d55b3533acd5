"""The xlsx writer, as readers other than our own see its files."""

import csv
import io
import shutil
import subprocess
import zipfile
from datetime import datetime
from decimal import Decimal

import openpyxl
import pytest

from factotum.formats import xlsx, xlsx_cells
from tests.formats.calls import refusal, write
from tests.formats.readers import read_xlsx

TEXTS = [
    *("=1+1", "007", "1e5", "TRUE", " both ", "\ttab", "a\nb", "<r>&amp;</r>", "]]>", "é漢😀"),
    *("a\rb", "\x00\x01\x1f", "_x0041_", "_x005F_", "_x0041_x0042_", "_x0041\x01", "_x41_"),
]
NUMBERS = [0, -7, 999_999_999_999_999, Decimal("1.50"), Decimal("-0.000000000000000000123456789012345")]
TIMES = {"columnTypes": {"day": "date", "at": "datetime"}}


def cells(records, **settings):
    """Each column's cells below the header, by openpyxl."""
    sheet = openpyxl.load_workbook(io.BytesIO(write("out.xlsx", records, **settings))).active
    return {header.value: rest for header, *rest in sheet.columns}


def test_text_comes_back_unchanged():
    data = write("out.xlsx", [{"text": text} for text in TEXTS], [dict.fromkeys(TEXTS[:4], 1)])
    rows = read_xlsx(data)
    assert [row["text"] for row in rows[:-1]] == TEXTS and list(rows[0])[1:] == TEXTS[:4]
    assert {cell.data_type for cell in cells([{"text": text} for text in [*TEXTS, "\ufffe"]])["text"]} == {"s"}


def test_a_number_shows_every_digit_or_is_text():
    found = cells([{"n": number} for number in [*NUMBERS, 10**15, Decimal("0.1234567890123456")]])["n"]
    shown = [(0, "0"), (-7, "0"), (999_999_999_999_999, "0"), (1.5, "0.00")]
    assert [(cell.value, cell.number_format) for cell in found[:4]] == shown
    assert [cell.value for cell in found[4:]] == [f"{NUMBERS[4]:f}", "1000000000000000", "0.1234567890123456"]


def test_each_value_of_a_mixed_column_keeps_its_type():
    values = [1, "1", True, "true", None, Decimal("2.5"), [1], 10**20, False]
    found = [cell.value for cell in cells([{"v": value} for value in values])["v"]]
    assert list(map(repr, found)) == list(map(repr, [1, "1", True, "true", None, 2.5, "[1]", str(10**20), False]))


def test_a_date_is_a_date_unless_excel_would_alter_it():
    days = ["2026-01-31", "1900-03-01", "1900-02-28", None]
    times = ["2026-01-31T23:59:59.999", "9999-12-31T00:00:01", "2026-01-31T00:00:00.0001", None]
    found = cells([{"id": 1, "day": day, "at": at} for day, at in zip(days, times, strict=True)], **TIMES)
    assert [cell.value for cell in found["day"]] == [datetime(2026, 1, 31), datetime(1900, 3, 1), *days[2:]]
    assert [cell.value for cell in found["at"]] == [*map(datetime.fromisoformat, times[:2]), *times[2:]]


def test_rows_keep_their_numbers_across_pieces(monkeypatch):
    monkeypatch.setattr(xlsx_cells, "_CELLS_AT_ONCE", 7)
    records = [{"id": n, "text": f"<{n}>"} for n in range(20)]
    assert read_xlsx(write("out.xlsx", records[:9], records[9:])) == records
    assert "row 21 has more" in refusal(write, "out.xlsx", [*records, {"text": "😀" * 16_384}])
    assert read_xlsx(write("out.xlsx", [{"text": "漢" * 32_767}])) == [{"text": "漢" * 32_767}]


@pytest.mark.parametrize(("limit", "version"), [(5000, 20), (500, 45)])
def test_only_a_sheet_that_needs_zip64_has_it(monkeypatch, limit, version):
    monkeypatch.setattr(xlsx, "_LONGEST_PLAIN_PART", limit)
    data = write("out.xlsx", records := [{"id": n} for n in range(50)])
    assert zipfile.ZipFile(io.BytesIO(data)).getinfo("xl/worksheets/sheet1.xml").extract_version == version
    assert read_xlsx(data) == records


@pytest.mark.slow
def test_excels_last_column_is_reached():
    record = {f"c{n}": n for n in range(xlsx.MAX_COLUMNS)}
    assert read_xlsx(write("out.xlsx", [record])) == [record]
    assert "16,384 columns" in refusal(write, "out.xlsx", [record | {"one more": 1}])


@pytest.mark.slow
def test_excels_last_row_is_reached_with_almost_no_disk(files, monkeypatch):
    monkeypatch.setenv("TEMP_DISK_MB", "5")
    lines = ",".join("abcdefghijkl") + "\n" + ("x," * 11 + "x\n") * xlsx.MAX_ROWS
    with zipfile.ZipFile(io.BytesIO(files.ok({"a.csv": lines}, "out.xlsx"))) as book:
        sheet = book.open("xl/worksheets/sheet1.xml")
        sheet.seek(-200, io.SEEK_END)
        assert b'<c r="L1048576"' in sheet.read()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_libreoffice_shows_the_values_that_were_sent(tmp_path):
    records = [
        {"text": text, "n": number, "day": "2026-01-31", "at": "2026-01-31T12:34:56", "flag": True}
        for text, number in zip([*TEXTS[:10], "_x0041_"], NUMBERS * 3, strict=False)
    ]
    (tmp_path / "a.xlsx").write_bytes(write("out.xlsx", records, **TIMES))
    options = [f"-env:UserInstallation={tmp_path.as_uri()}/profile", "--headless", "--convert-to"]
    command = ["soffice", *options, "csv:Text - txt - csv (StarCalc):44,34,76", "a.xlsx"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=120)
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        shown = list(csv.reader(file))[1:]
    same = ["2026-01-31", "2026-01-31 12:34:56", "TRUE"]
    assert shown == [[record["text"], f"{Decimal(record['n']):f}", *same] for record in records]
