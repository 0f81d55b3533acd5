"""A file's layout: the plain values that tell a reader where a table is, and how its text is split."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

_CORNER = r"\$?([A-Z]{1,3})?\$?([1-9]\d{0,6})?"  # a column, a row, or both
_RANGE = re.compile(rf"{_CORNER}(?::{_CORNER})?")


class CsvDialect(NamedTuple):
    """The characters that split delimited text into fields."""

    delimiter: str
    quote: str
    escape: str  # empty if a quote is escaped by doubling it
    null: str
    skips_spaces: bool = False  # at the start of each field


class CsvLayout(NamedTuple):
    """Where the table in delimited text starts, and how its lines are split."""

    dialect: CsvDialect
    skipped_lines: int  # the table starts at the first filled row after these lines
    header_rows: int  # 0 if there is no header


class SheetLayout(NamedTuple):
    """Where the table on a sheet starts."""

    first_row: int  # the table starts at the first filled row from this row on
    header_rows: int  # 0 if there is no header


class ResponseLayout(NamedTuple):
    """The format of an API's response."""

    format: str | None  # None for JSON that is not compressed, which needs no reader
    gzip_name: str = ""  # the file name of a gzip download, such as a.csv.gz


class Row(NamedTuple):
    """One row of delimited text or of a sheet."""

    number: int  # as a spreadsheet shows it
    cells: list[Any]

    @property
    def filled(self) -> list[int]:
        """The indexes of the cells that are not blank."""
        return [index for index, cell in enumerate(self.cells) if is_filled(cell)]

    def cell(self, index: int) -> Any:
        """Return the cell at an index, or None if the row is too short."""
        return self.cells[index] if index < len(self.cells) else None


def is_filled(cell: Any) -> bool:
    """Say whether a cell holds more than white space."""
    return cell is not None and not (isinstance(cell, str) and not cell.strip())


class CellRange(NamedTuple):
    """A part of a sheet, in rows and columns that count from 1. An edge that is not given is None."""

    left: int | None = None
    top: int | None = None
    right: int | None = None
    bottom: int | None = None

    @property
    def columns(self) -> range:
        """The columns of a range that has all its edges."""
        return range(self.left or 1, (self.right or self.left or 1) + 1)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a range such as B3:F. Raises ValueError."""
        if match := _RANGE.fullmatch(text.upper().replace(" ", "")):
            left, top, right, bottom = match.groups()
            cells = cls(_column_number(left), int(top or 0) or None, _column_number(right), int(bottom or 0) or None)
            is_backwards = (cells.left or 0) > (cells.right or 2**31) or (cells.top or 0) > (cells.bottom or 2**31)
            if any(cells) and not is_backwards:
                return cells
        raise ValueError("give cells such as A3, B3:F or A3:H200. The sheet goes in sheetName")


class SumRow(NamedTuple):
    """The columns, counted from 1, of a row that adds up other rows."""

    sums: Sequence[int]  # each has a formula over its own column, or is in the totals row of an Excel table
    typed: Sequence[int]  # each has a number that comes from elsewhere, as a row of data would
    is_a_copy: bool = False  # its sums are of one cell, such as =C6, which a row of data may have too


class SheetMarks(NamedTuple):
    """What a workbook itself says about the structure of a sheet."""

    merged: Sequence[CellRange] = ()
    sum_rows: Mapping[int, SumRow] = {}
    tables: Sequence[CellRange] = ()  # the Excel tables that have a header

    def is_table_header(self, row: Row) -> bool:
        """Say whether a row holds the header of an Excel table, and nothing else."""
        areas = (area for area in self.tables if area.top == row.number)
        return any(all(index + 1 in area.columns for index in row.filled) for area in areas)

    def within(self, cells: CellRange) -> "SheetMarks":
        """Return the marks in a range's columns, with those columns counted from 1 again."""
        shift = (cells.left or 1) - 1

        def inside(*columns: int) -> list[int]:
            return [column - shift for column in columns if shift < column <= (cells.right or column)]

        def moved(areas: Sequence[CellRange]) -> list[CellRange]:
            kept = (area for area in areas if inside(area.columns[0]))
            return [area._replace(left=area.columns[0] - shift, right=area.columns[-1] - shift) for area in kept]

        rows = {
            number: SumRow(inside(*row.sums), inside(*row.typed), row.is_a_copy)
            for number, row in self.sum_rows.items()
        }
        sum_rows = {number: row for number, row in rows.items() if row.sums}
        return SheetMarks(moved(self.merged), sum_rows, moved(self.tables))


def _column_number(letters: str | None) -> int | None:
    """Convert a column's letters to its number, so that A is 1."""
    number = 0
    for letter in letters or "":
        number = number * 26 + ord(letter) - ord("A") + 1
    return number or None
