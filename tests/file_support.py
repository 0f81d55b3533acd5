"""What the tests of reading files share: an export of some files, and workbooks in each of Excel's formats."""

import io
import struct
import zipfile
from dataclasses import dataclass
from datetime import date, datetime

import openpyxl
import pytest
import xlwt

from tests.support import App, Lake


@dataclass
class Files:
    """ExportFiles from the folder `in`, which holds just the files of the latest call."""

    app: App
    lake: Lake
    reply: dict = None

    def put(self, files):
        for name, data in files.items():
            self.lake.put(f"in/{name}", data=data.encode() if isinstance(data, str) else data)

    def request(self, files, sink, options):
        for name in self.lake.names():
            if name.startswith("in/"):
                self.lake.client.delete_blob(name)
        self.put(files)
        return self.lake.at("in", sink=self.lake.file(sink) if isinstance(sink, str) else sink) | options

    def ok(self, files, sink, **options):
        self.reply = self.app.ok("ExportFiles", self.request(files, sink, options))
        return self.lake.read(sink) if isinstance(sink, str) else self.reply

    def rows(self, files, **options):
        self.ok(files, "out.jsonl", **options)
        return self.lake.lines("out.jsonl")

    def fails(self, files, status=422, sink="out.jsonl", **options):
        """The code and the message, having checked that the old output is intact."""
        self.lake.put("out.jsonl", data=b"old")
        response = self.app.post("ExportFiles", self.request(files, sink, options))
        assert response.status_code == status, response.text
        assert self.lake.read("out.jsonl") == b"old"
        return "{code}: {message}".format(**response.json()["error"])


@dataclass(frozen=True)
class Error:
    """A cell that shows #N/A."""

    is_of_a_formula: bool = False


class Clock(float):
    """A number of days in the format h:mm."""


def zipped(members, **options):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, **options) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def _as_sheets(rows):
    return rows if isinstance(rows, dict) else {"Data": rows}


def _cells(rows):
    return ((r, c, cell) for r, row in enumerate(rows) for c, cell in enumerate(row) if cell is not None)


def xlsx(rows):
    """By openpyxl, which saves no value for a formula. `rows` may be a dict of sheets."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, sheet_rows in _as_sheets(rows).items():
        sheet = book.create_sheet(name)
        for row, column, cell in _cells(sheet_rows):
            written = sheet.cell(row + 1, column + 1, "#N/A" if isinstance(cell, Error) else cell)
            if isinstance(cell, Clock):
                written.number_format = "hh:mm"
    book.save(file := io.BytesIO())
    return file.getvalue()


def xls(rows):
    book, as_date = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    for name, sheet_rows in _as_sheets(rows).items():
        sheet = book.add_sheet(name)
        for row, column, cell in _cells(sheet_rows):
            if isinstance(cell, Error):
                sheet.row(row).set_cell_error(column, "#N/A!")
            else:
                sheet.write(row, column, cell, *([as_date] if isinstance(cell, date) else []))
    book.save(file := io.BytesIO())
    return file.getvalue()


def _record(kind, data=b""):
    def seven_bits_a_byte(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + seven_bits_a_byte(number >> 7)

    return seven_bits_a_byte(kind) + seven_bits_a_byte(len(data)) + data


def _wide(text):
    return struct.pack("<I", len(text.encode("utf-16-le")) // 2) + text.encode("utf-16-le")


def _binary_cell(column, cell):
    place = struct.pack("<II", column, 1 if isinstance(cell, date) else 2 if isinstance(cell, Clock) else 0)
    if isinstance(cell, Error):
        return _record(11, place + b"\x2a" + bytes(10)) if cell.is_of_a_formula else _record(3, place + b"\x2a")
    if isinstance(cell, date):
        cell = (datetime.fromisoformat(cell.isoformat()) - datetime(1899, 12, 30)).total_seconds() / 86_400
    if isinstance(cell, bool):
        return _record(4, place + bytes([cell]))
    return _record(6, place + _wide(cell)) if isinstance(cell, str) else _record(5, place + struct.pack("<d", cell))


def xlsb(rows):
    """No library writes one, so this follows [MS-XLSB]."""
    sheets, parts, bundles, links = _as_sheets(rows), {}, b"", ""
    for number, (name, sheet_rows) in enumerate(sheets.items(), 1):
        cells = b"".join(
            _record(0, struct.pack("<I", r) + bytes(13))
            + b"".join(_binary_cell(c, cell) for c, cell in enumerate(row) if cell is not None)
            for r, row in enumerate(sheet_rows)
        )
        start = _record(129) + _record(148, bytes(16)) + _record(145)
        parts[f"xl/worksheets/sheet{number}.bin"] = start + cells + _record(146) + _record(130)
        bundles += _record(156, struct.pack("<II", 0, number) + _wide(f"rId{number}") + _wide(name))
        kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet"
        links += f'<Relationship Id="rId{number}" Type="{kind}" Target="worksheets/sheet{number}.bin"/>'
    formats = b"".join(_record(47, struct.pack("<HH", 0, code) + bytes(12)) for code in (0, 22, 20))
    no_own_formats = _record(615, bytes(4)) + _record(616)
    parts["xl/styles.bin"] = _record(278) + no_own_formats + _record(617, struct.pack("<I", 3)) + formats + _record(618)
    parts["xl/workbook.bin"] = _record(131) + _record(143) + bundles + _record(144) + _record(132)
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    parts["xl/_rels/workbook.bin.rels"] = f'<Relationships xmlns="{namespace}">{links}</Relationships>'
    main = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"
    parts["_rels/.rels"] = (
        f'<Relationships xmlns="{namespace}"><Relationship Id="r" Type="{main}" Target="xl/workbook.bin"/></Relationships>'
    )
    return zipped(parts)


each_workbook = pytest.mark.parametrize("book", [xlsx, xls, xlsb])
