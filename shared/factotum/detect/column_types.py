"""Detects the type that a sample of a column suggests for `columnTypes`."""

import itertools
import re
from typing import Any

from factotum.table.casts import DAY_FORMATS, TIME_FORMATS
from factotum.table.columns import Column
from factotum.table.field_stats import FieldStats
from factotum.table.values import conversions
from factotum.table.values.types import MICROSECONDS, WIDE_SCALE, DataType, Kind

_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*")
_AMOUNT = re.compile(r"-?\d+\.\d\d")  # money, which many APIs send as text
_YEARS_OF_NANOSECONDS = range(1678, 2262)  # all that Parquet holds with more places than microseconds


def propose_type(column: Column, values: list[Any]) -> DataType | None:
    """Return the type to propose for a column, or None if the sample has no values."""
    given = [value for value in values if value is not None and not conversions.is_blank(value)]
    if column.declared or column.field.source_type or not given:
        return column.declared or column.field.source_type
    if (types := set(map(type, given))) != {str}:
        # Without the blanks, which are null once the column is declared.
        field = FieldStats(types)
        field.measure(given, types)
        return field.data_type(WIDE_SCALE)
    fitting = [candidate for candidate in _candidate_types(given) if _fits_all(candidate, given)]
    # 01/02/2026 may be in either of two formats.
    return fitting[0] if len(fitting) == 1 else DataType(Kind.STRING)


def _candidate_types(texts: list[str]) -> list[DataType]:
    """Return the types that some texts look like."""
    if all(map(_AMOUNT.fullmatch, texts)):
        return [DataType(Kind.DECIMAL, scale=WIDE_SCALE)]
    if all(map(_ISO_DAY.fullmatch, texts)):
        return [DataType(Kind.DATE)]
    if all(map(_ISO_TIME.fullmatch, texts)) and _fits_all(DataType(Kind.DATETIME), texts):
        moments = list(map(conversions.moment, texts))
        places = max(len(moment.fraction) for moment in moments)
        kind = Kind.DATETIMEOFFSET if any(moment.at.tzinfo for moment in moments) else Kind.DATETIME
        if places <= MICROSECONDS:
            return [DataType(kind)]
        is_in_range = all(moment.at.year in _YEARS_OF_NANOSECONDS for moment in moments)
        return [DataType(kind, places=places)] if is_in_range else []
    formats = itertools.product(DAY_FORMATS, TIME_FORMATS)
    return [DataType(Kind.DATETIME if time else Kind.DATE, format=day + time) for day, time in formats]


def _fits_all(data_type: DataType, texts: list[str]) -> bool:
    convert = conversions.converter_to(data_type)
    try:
        for text in texts:
            convert(text)
    except ValueError:
        return False
    return True
