"""An Excel workbook in which text is only ever text."""

from decimal import Decimal
from typing import Any

import xlsxwriter

from shared.core import exact
from shared.core.errors import Failure
from shared.core.spool import scratch_folder
from shared.tables.columns import Table, values_of

MAX_ROWS = 1_048_575  # below the header
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767
_EXCEL_DIGITS = 15
_DISK_BYTES_PER_CELL = 50


def too_big(problem: str) -> Failure:
    return Failure(422, "PastExcelLimit", f"Excel cannot hold this: {problem}. Write .csv or .parquet instead.")


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise too_big(f"there are more than {MAX_ROWS:,} rows")


def write_xlsx(table: Table, file: Any) -> None:
    if len(table.columns) > MAX_COLUMNS:
        raise too_big(f"there are more than {MAX_COLUMNS:,} columns")
    names = [column.name for column in table.columns]
    with scratch_folder() as (folder, disk):
        book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet = _Sheet(book, names)
        sheet.add_row(names)
        for rows in table.batches():
            size = sum(map(sheet.add_row, zip(*values_of(table.columns, rows), strict=True)))
            disk.grow(2 * size)  # the library copies the sheet once on closing
        book.close()


class _Sheet:
    def __init__(self, book: Any, names: list[str]) -> None:
        self._sheet, self._names, self._row = book.add_worksheet("Sheet1"), names, 0
        # The General format would show long numbers with an exponent.
        self._formats = [book.add_format({"num_format": f"0.{'0' * places}".rstrip(".")}) for places in range(31)]

    def add_row(self, values: Any) -> int:
        """Gives about how many bytes of disk the row took."""
        size = 0
        for column, value in enumerate(values):
            if isinstance(value, bool):
                self._sheet.write_boolean(self._row, column, value)
            elif value is not None:
                text = exact.as_text(value)
                size += len(text) + _DISK_BYTES_PER_CELL
                places = len(text.partition(".")[2])
                if (
                    isinstance(value, int | Decimal)
                    and len(text.lstrip("-0.").replace(".", "")) <= _EXCEL_DIGITS
                    and places < len(self._formats)
                ):
                    self._sheet.write_number(self._row, column, Decimal(text), self._formats[places])
                else:
                    self._add_text(column, text)
        self._row += 1
        return size

    def _add_text(self, column: int, text: str) -> None:
        if len(text.encode("utf-16-le")) > 2 * MAX_CHARACTERS:
            raise too_big(f"row {self._row} has more than {MAX_CHARACTERS:,} characters in {self._names[column][:100]}")
        if text.startswith("<r>") and text.endswith("</r>"):  # the library would take this for its own markup
            self._sheet.write_rich_string(self._row, column, text[0], text[1], text[2:])
        else:
            self._sheet.write_string(self._row, column, text)
