"""Casts whole columns for SQL's types: by the app's own types where one matches, and then by what only SQL has.

A cast gives an array of text, booleans, 64-bit integers or floats, which every driver can send. Decimals and times are
text, so that they keep the digits and the offset that were sent.
"""

import struct
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from factotum.core.text import exact
from factotum.sinks.tables.stored import Cast
from factotum.table import casts
from factotum.table.casts import BadValue
from factotum.table.cells import Cells, CellType
from factotum.table.conditions import Ordering
from factotum.table.values import conversions
from factotum.table.values.conversions import Converter
from factotum.table.values.types import MAX_PRECISION, DataType, Kind

_SENT_AS = {Kind.BOOLEAN: pa.bool_(), Kind.INT32: pa.int64(), Kind.INT64: pa.int64(), Kind.DOUBLE: pa.float64()}
_ANY_DAY = "2000-01-01T"
_PLAIN_NUMBER = r"-?(0|[1-9]\d*)(\.\d+)?"
_PLAIN_GUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def type_name(column_type: Any) -> str:
    """Return a column type's name in capitals, without its length or precision."""
    return type(column_type).__name__.upper()


def holds_text(column_type: Any) -> bool:
    """Say whether a column of this type takes any text."""
    return isinstance(column_type, sa.String | sa.JSON | sa.types.NullType)


def ordering_of(column: sa.Column[Any]) -> Ordering | None:
    """Return how a column's values compare, or None if they do not."""
    if isinstance(column.type, sa.Integer | sa.Float | sa.Numeric) or column.info.get("decimals_as_text"):
        return Ordering.NUMBER
    by_type = {
        sa.Date: Ordering.TIME,
        sa.DateTime: Ordering.TIME,
        sa.Boolean: Ordering.FLAG,
        sa.Uuid: Ordering.GUID,
        sa.String: Ordering.TEXT,
    }
    return next((ordering for kind, ordering in by_type.items() if isinstance(column.type, kind)), None)


def convert_each(values: list[Any], convert: Converter) -> list[Any]:
    """Convert the values that are not null, one at a time."""
    converted: list[Any] = []
    try:
        converted.extend(None if value is None else convert(value) for value in values)
    except ValueError as error:
        raise BadValue(len(converted), str(error)) from None
    return converted


def each_to_text(convert: Converter) -> Cast:
    """Return a cast that converts one value at a time, for a type that Arrow lacks."""
    return lambda cells: pa.array(convert_each(cells.values(), convert), pa.string())


def checked(cast: Cast, check: Converter, is_suspect: Callable[[pa.Array], pa.Array] = pc.is_valid) -> Cast:
    """Add a database's own limit to a cast. `check` raises ValueError, and sees only the suspect values."""

    def cast_and_check(cells: Cells) -> pa.Array:
        array = cast(cells)
        if (suspects := is_suspect(array)).true_count:
            convert_each(pc.if_else(suspects, array, None).to_pylist(), check)
        return array

    return cast_and_check


def to_type(data_type: DataType) -> Cast:
    """Return the cast to one of the app's own types."""
    sent_as = _SENT_AS.get(data_type.kind)

    def cast(cells: Cells) -> pa.Array:
        if cells.are_all_null:
            return pa.nulls(len(cells.array), sent_as or pa.string())
        if sent_as is None:
            return casts.to_cells(cells, data_type).texts()
        typed = casts.cast_typed(cells, data_type)
        return (casts.to_array(cells, data_type) if typed is None else typed).cast(sent_as)

    return cast


def to_integer(bits: int) -> Cast:
    """Return the cast to an integer of so many bits."""
    if bits >= 32:
        return to_type(DataType(Kind.INT32 if bits == 32 else Kind.INT64))
    convert, as_int32 = conversions.blank_as_null(conversions.integer(bits)), to_integer(32)

    def cast(cells: Cells) -> pa.Array:
        try:
            array = as_int32(cells)
            array.cast(pa.uint8() if bits == 8 else pa.int16())
        except (BadValue, pa.ArrowInvalid):  # find the row, and name the column's own range
            return pa.array(convert_each(cells.values(), convert), pa.int64())
        return array

    return cast


def to_decimal(precision: int | None, scale: int = 0) -> Cast:
    """Return the cast to a decimal, as text with no exponent. With no precision, any number fits."""
    if precision and 0 <= scale <= precision <= MAX_PRECISION:
        return to_type(DataType(Kind.DECIMAL, precision=precision, scale=scale))
    convert = conversions.decimal(precision, scale)
    one_by_one = each_to_text(conversions.blank_as_null(lambda value: exact.format_decimal(convert(value))))

    def any_number(cells: Cells) -> pa.Array:
        is_plain = cells.holds in (CellType.INTEGERS, CellType.NUMBERS) or _all_match(cells, _PLAIN_NUMBER)
        return cells.texts() if is_plain else one_by_one(cells)

    return one_by_one if precision else any_number


def to_moment(column_type: Any, default_places: int) -> Cast:
    """Return the cast for a date, time or timestamp column. `default_places` is for a type that gives no precision."""
    declared = getattr(column_type, "precision", None)
    places = default_places if declared is None else declared
    has_zone = bool(getattr(column_type, "timezone", False)) or type_name(column_type) == "DATETIMEOFFSET"
    data_type = DataType(Kind.DATETIMEOFFSET if has_zone else Kind.DATETIME, places=places)
    if not isinstance(column_type, sa.Time):
        return to_type(DataType(Kind.DATE) if isinstance(column_type, sa.Date) else data_type)
    to_timestamp = to_type(data_type)

    def to_time(cells: Cells) -> pa.Array:
        texts = cells.texts()
        is_given = pc.not_equal(pc.utf8_trim_whitespace(texts), "")
        on_a_day = pc.if_else(is_given, pc.binary_join_element_wise(_ANY_DAY, texts, ""), None)
        return pc.utf8_slice_codeunits(to_timestamp(Cells(CellType.TEXT, on_a_day)), len(_ANY_DAY))

    return to_time


def to_guid(cells: Cells) -> pa.Array:
    if _all_match(cells, f"(?i:{_PLAIN_GUID})"):
        return pc.ascii_lower(cells.array)
    return each_to_text(conversions.blank_as_null(conversions.guid))(cells)


def to_json(cells: Cells) -> pa.Array:
    if cells.holds is CellType.CONTAINERS:
        return cells.texts()
    return each_to_text(lambda value: exact.encode(value).decode())(cells)


def to_unsupported(column_type: Any) -> Cast:
    """Return a cast that refuses any value, for a type that cannot be loaded."""

    def refuse(_: Any) -> None:
        raise ValueError("has a type that cannot be loaded exactly")

    return each_to_text(refuse if holds_text(column_type) else conversions.blank_as_null(refuse))


def _all_match(cells: Cells, pattern: str) -> bool:
    return cells.holds is CellType.TEXT and not pc.match_substring_regex(cells.array, f"^{pattern}$").false_count


def check_single(number: float) -> None:
    """Raise ValueError unless a single-precision column keeps the number."""
    if abs(number) > 3.4e38 or float(f"{struct.unpack('f', struct.pack('f', number))[0]:.7g}") != number:
        raise ValueError("has more digits than a real keeps")
