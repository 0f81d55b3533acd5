"""Reads the table on one sheet of a workbook."""

import functools
import itertools
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from xlsxwriter.utility import xl_col_to_name

from factotum.contracts.layout import CellRange, Row, is_filled
from factotum.contracts.reader import FileChunk, ReadContext, Unreadable, unclear_file
from factotum.core.codes import Code
from factotum.formats.readers.cell_patterns import (
    SAMPLE_ROWS,
    BadCell,
    clean_heading,
    could_be_header,
    default_names,
    unique_names,
)
from factotum.formats.readers.guards import TableBodyGuard, check_header
from factotum.table.block import ColumnBlock
from factotum.table.field_stats import NULL
from factotum.table.values.types import DataType, Kind

RowSource = Callable[[], Iterator[Row]]  # each call starts again. The rows are of one length, from column A
_BLOCK_CELLS = 50_000
_BLOCK_CHARACTERS = 4 * 1024 * 1024
_EXCEL_DIGITS = 15
_DIGITS_WITHOUT_NOISE = 12
BAD_DATE = BadCell("has a date's or a time's format, but is before 1900 or negative. Correct it, or type it as text")


def read_sheet(context: ReadContext, rows: RowSource) -> Iterator[FileChunk]:
    """Yield the table on a sheet, in blocks."""
    options, cell_range = context.options, context.options.cell_range

    def from_row(number: int) -> Iterator[Row]:
        return _filled_rows(rows, cell_range._replace(top=number))

    @functools.cache
    def sample_from(number: int) -> list[Row]:
        return list(itertools.islice(from_row(number), SAMPLE_ROWS))

    layout = options.sheet_layout() or context.detector.detect_sheet(options, sample_from(1))
    if not (sample := sample_from(layout.first_row)):
        if layout.has_header and any(row.filled for row in rows()):
            raise unclear_file(
                "It has filled cells, but none where range or skipLineCount points. Check those settings, and sheetName."
            )
        return
    header, below = (sample[0], sample[1:]) if layout.has_header else (None, sample)
    top = sample[0].number
    if header and not could_be_header(sample):
        # A range may cut `Region, 2025, 2026` to one year, so the whole rows are asked too.
        whole_rows = list(itertools.islice(_filled_rows(rows, CellRange(top=top)), SAMPLE_ROWS))
        check_header(options, whole_rows)
    table = _SheetColumns(context, header, _used_columns(from_row(top), len(sample[0].cells)))
    found: dict[str, Any] = {"range": _format_range(cell_range, layout.first_row)}
    if options.skip_line_count:
        found["skipLineCount"] = 0  # the range already starts below the skipped rows
    body = TableBodyGuard(context, header, below, is_sheet=True)
    if len(table.decoded) < len(table.names):
        yield FileChunk(ColumnBlock(0, {name: [] for name in table.names}, has_locale_text=True), found)
    for group in _split_into_groups(_data_rows(body, from_row(top + 1 if header else top))):
        context.run.deadline.check()
        yield FileChunk(table.block(group), found)


def _format_range(given: CellRange, top: int) -> str:
    """Format the range from a row down. Only the request closes its other edges, so that a new column is read."""
    end = f"{xl_col_to_name(given.right - 1) if given.right else ''}{given.bottom or ''}"
    return f"{xl_col_to_name((given.left or 1) - 1)}{top}:{end}".removesuffix(":")


def _filled_rows(rows: RowSource, cell_range: CellRange) -> Iterator[Row]:
    """Yield the rows of a range that are not blank, cut to the range's columns."""
    for number, cells in itertools.islice(rows(), (cell_range.top or 1) - 1, cell_range.bottom):
        cells = cells[(cell_range.left or 1) - 1 : cell_range.right]
        if any(map(is_filled, cells)):
            yield Row(number, cells)


def _data_rows(body: TableBodyGuard, rows: Iterator[Row]) -> Iterator[Row]:
    yield from body.check_rows(rows)
    yield from body.finish()


def _used_columns(rows: Iterator[Row], width: int) -> list[int]:
    """Return the indexes of the columns in which any row has a filled cell."""
    unused = set(range(width))
    for row in rows:
        if not (unused := {index for index in unused if not is_filled(row.cells[index])}):
            break
    return sorted(set(range(width)) - unused)


def _split_into_groups(rows: Iterator[Row]) -> Iterator[list[Row]]:
    """Yield rows in groups of bounded size. There is always one, so a header alone still gives its columns."""
    group: list[Row] = []
    characters = 0
    for row in rows:
        if len(group) * len(row.cells) >= _BLOCK_CELLS or characters >= _BLOCK_CHARACTERS:
            yield group
            group, characters = [], 0
        group.append(row)
        characters += sum([len(cell) for cell in row.cells if type(cell) is str])
    yield group


class _SheetColumns:
    """The columns of a sheet that have a filled cell in the header or below it."""

    def __init__(self, context: ReadContext, header: Row | None, indexes: list[int]) -> None:
        self._report, self._cell_range = context.run.report, context.options.cell_range
        gap = next((index for index in range(indexes[0], indexes[-1]) if index not in indexes), None)
        if gap is not None and not self._cell_range.right:
            problem = f'The empty column {self.letter(gap)} seems to separate two tables, or a table and a note. Give the table\'s "range", with its last column, such as A1:F.'
            self._report.fail_unless_allowed(Unreadable(problem, Code.SEVERAL_TABLES))
        self.names = default_names(len(indexes))
        if header:
            cells = (self._convert(header.cells[index], header.number, index) for index in indexes)
            self.names = unique_names(list(map(clean_heading, cells)))
        named = dict(zip(self.names, indexes, strict=True))
        # A block needs one column, or it would have no rows.
        self.decoded = {name: named[name] for name in list(filter(context.is_wanted, named)) or self.names[:1]}

    def letter(self, index: int) -> str:
        """Return the letters by which Excel names a column."""
        return str(xl_col_to_name(index + (self._cell_range.left or 1) - 1))

    def block(self, rows: list[Row]) -> ColumnBlock:
        """Turn rows into a block. A column that holds only dates gets a date's type."""
        columns, types = {}, {}
        for name, index in self.decoded.items():
            cells = [row.cells[index] for row in rows]
            cell_types = set(map(type, cells)) - {NULL}
            # calamine gives a date of 0 or less as midnight.
            if time in cell_types and not cell_types.isdisjoint((date, datetime)):
                cells = [BAD_DATE if cell == time() else cell for cell in cells]
            if not cell_types <= {str, bool, int}:
                cells = [self._convert(cell, row.number, index) for cell, row in zip(cells, rows, strict=True)]
            if (known := cell_types - {BadCell}) and known <= {date, datetime}:
                types[name] = DataType(Kind.DATETIME if datetime in cell_types else Kind.DATE)
            columns[name] = cells
        return ColumnBlock(len(rows), columns, types, has_locale_text=True)

    def _convert(self, cell: Any, number: int, index: int) -> Any:
        """Return a cell's exact value. Refuse a bad cell, or return None if the request allows bad cells."""
        if isinstance(cell, BadCell):
            problem = f"The cell {self.letter(index)}{number}, in row {number}, {cell.problem}."
            return self._report.fail_unless_allowed(Unreadable(problem, Code.BAD_CELL))
        return exact_value(cell)


def exact_value(cell: Any) -> Any:
    """Convert a cell as calamine gives it to an exact number, or to text if it is a date or a time."""
    if type(cell) is float:
        return _exact_number(cell)
    if isinstance(cell, date | time):
        text = cell.isoformat()
        return text.rstrip("0") if "." in text else text
    return _format_duration(cell) if isinstance(cell, timedelta) else cell


def _exact_number(value: float) -> int | Decimal:
    """Convert a float with all its digits, except for the rounding noise that Excel also hides. So 0.1 + 0.2 is 0.3."""
    if value.is_integer() and abs(value) <= 2**53:
        return int(value)
    shown = Decimal(f"{value:.{_EXCEL_DIGITS}g}")
    number = shown if len(shown.as_tuple().digits) <= _DIGITS_WITHOUT_NOISE else Decimal(repr(value))
    return int(number) if number.is_finite() and number == number.to_integral_value() else number


def _format_duration(length: timedelta) -> str:
    """Format a duration as Excel shows it, such as 30:00:00."""
    minutes, rest = divmod(abs(length), timedelta(minutes=1))
    seconds = f"{rest.total_seconds():09.6f}".rstrip("0").rstrip(".")
    return f"{'-' if length < timedelta() else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds}"
