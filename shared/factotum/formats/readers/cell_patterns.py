"""What cells look like. Detection and the guards use this to tell a header from a title or from data."""

import fnmatch
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from factotum.contracts.layout import Row, is_filled
from factotum.core.listing.filters import alternatives
from factotum.core.text import exact
from factotum.table.values.conversions import number_readings

SAMPLE_ROWS = 60  # how many filled rows detection and the guards learn from
# A number, an amount, a date, a time or a flag.
_VALUE = re.compile(r"(?i)[-+(]?[$€£]?\s?\d[\d\s.,:/'TZ+-]*[)%€]?|true|false")
_NULL_WORD = re.compile(r"(?i)#?n\.?/?a\.?|null|none|nil|nan|-?inf(inity)?|tb[adc]|unknown|missing|\\N|[-–—?.]+")
_CODE = re.compile(r"(?!.*[^\W\d_]{3}).*\d.*", re.DOTALL)  # a digit, and no word of three letters
_YEAR = re.compile(r"(19|20)\d\d(\.0)?")
_DAY_OR_MONTH = re.compile(r"\d{4}[-/]\d\d?([-/]\d\d?)?|(\d\d?[-/.])?\d\d?[-/.](19|20)\d\d")
_SHARE_OF_VALUES = 0.8


@dataclass(frozen=True)
class BadCell:
    """A cell that has no usable value, such as an error."""

    problem: str


def is_value(cell: Any) -> bool:
    """Say whether a cell looks like a number, an amount, a date, a time or a flag."""
    if isinstance(cell, str):
        return bool(_VALUE.fullmatch(cell.strip()))
    return cell is not None and not isinstance(cell, BadCell)


def is_null_like(cell: Any) -> bool:
    """Say whether a cell is blank, is bad, or holds a word for null such as n/a."""
    return not is_filled(cell) or isinstance(cell, BadCell) or bool(_NULL_WORD.fullmatch(str(cell).strip()))


def is_text(cell: Any) -> bool:
    """Say whether a cell holds words or a code, and not a value."""
    return not (is_null_like(cell) or is_value(cell) or number_readings(cell))


def is_label(cell: Any) -> bool:
    """Say whether a cell holds words, and not a value or a code."""
    return not (is_null_like(cell) or is_value(cell) or _CODE.fullmatch(cell))


def _period_kind(cell: Any) -> str | None:
    """Return "day" if a cell looks like a date or a month, "year" if it looks like a year, or else None."""
    if isinstance(cell, date) or _DAY_OR_MONTH.fullmatch(str(cell).strip()):
        return "day"
    return "year" if _YEAR.fullmatch(str(cell).strip()) else None


def rows_before_gap(rows: Sequence[Row]) -> Sequence[Row]:
    """Return the filled rows that come before the first empty row."""
    gaps = (index for index in range(1, len(rows)) if rows[index].number > rows[index - 1].number + 1)
    return rows[: next(gaps, None)]


def find_value_columns(rows: Sequence[Row]) -> Iterator[int]:
    """Yield the indexes of the columns that mostly hold numbers, dates or flags."""
    for index in range(max((len(row.cells) for row in rows), default=0)):
        cells = [cell for row in rows if not is_null_like(cell := row.cell(index))]
        if cells and sum(map(is_value, cells)) >= _SHARE_OF_VALUES * len(cells):
            yield index


def has_label_in(row: Row, columns: Iterable[int]) -> bool:
    return any(is_label(row.cell(index)) for index in columns)


def has_values(row: Row) -> bool:
    return any(map(is_value, row.cells))


def is_header_of_periods(row: Row, others: Sequence[Row]) -> bool:
    """Say whether a row is a header such as `Region, 2025, 2026`.

    Its values must be several years or dates, above columns that hold something else.
    """
    periods = {index: _period_kind(cell) for index, cell in enumerate(row.cells) if is_value(cell)}
    if len(periods) < 2 or None in periods.values() or not others:
        return False
    return not any(all(_period_kind(other.cell(index)) == kind for other in others) for index, kind in periods.items())


def could_be_header(rows: Sequence[Row]) -> bool:
    """Say whether the first of some filled rows has no values, other than years or dates that name columns."""
    return not has_values(rows[0]) or is_header_of_periods(rows[0], rows_before_gap(rows[1:]))


def is_names_above_values(rows: Sequence[Row]) -> bool:
    """Say whether the first of some filled rows has no values, and has words where the next rows have values."""
    return (
        bool(rows) and not has_values(rows[0]) and has_label_in(rows[0], find_value_columns(rows_before_gap(rows[1:])))
    )


def comparable(name: str) -> str:
    """Normalise a name or a label, so that letter case and spacing do not count."""
    return clean_heading(name).casefold()


def compile_globs(globs: Iterable[str]) -> re.Pattern[str]:
    """Compile globs, which may have braces, into a pattern for `comparable` text. Each also matches itself."""
    patterns = (
        pattern
        for glob in map(comparable, globs)
        for pattern in (re.escape(glob), *map(fnmatch.translate, alternatives(glob)))
    )
    return re.compile("|".join(patterns) or "(?!)")


def clean_heading(cell: object) -> str:
    """Return a heading without line breaks, doubled spaces or spaces around it."""
    text = "" if cell is None else exact.as_text(cell)
    return unicodedata.normalize("NFC", " ".join(text.replace("\ufeff", "").split()))


def unique_names(headings: Sequence[str]) -> list[str]:
    """Give each heading a name that is unique in any letter case.

    A blank heading is named by its position, and a repeated heading is numbered by its repeats. So a name does not
    depend on the order of the other columns.
    """
    given = {heading.casefold() for heading in headings}
    names: dict[str, str] = {}
    for position, heading in enumerate(headings, 1):
        name = start = heading or f"column_{position}"
        repeat = 1
        while name.casefold() in names or (name != heading and name.casefold() in given):
            repeat += 1
            name = f"{start}_{repeat}"
        names[name.casefold()] = name
    return list(names.values())


def default_names(count: int) -> list[str]:
    """Return ADF's names for the columns of a file that has no header."""
    return [f"Prop_{index}" for index in range(count)]
