"""Casts columns for SQL Server's own types, and refuses any value that the server would change."""

import re
import sys
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from factotum.core.text import exact
from factotum.sinks.sql.dialects import values
from factotum.sinks.tables.stored import Cast
from factotum.table.casts import without_trailing_zeros
from factotum.table.values import conversions
from factotum.table.values.types import DataType, Kind

_WESTERN_COLLATIONS = ("LATIN1_GENERAL", "SQL_LATIN1_GENERAL_CP1_")
_MONEY_BITS = {"MONEY": 64, "SMALLMONEY": 32}  # each is a whole number of ten-thousandths
_SMALLEST_REAL = 2.0**-126
_WIDEST_OFFSET = timedelta(hours=14)
_XML_DECLARATION = re.compile(r"\A\ufeff?<\?xml\s[^>]*\?>\s*")


def cast_for(column_type: Any, standard: Cast) -> Cast:
    """Return the cast for a type. `standard` is its cast in standard SQL."""
    name = values.type_name(column_type)
    if name == "XML":
        return values.each_to_text(_xml)
    if isinstance(column_type, sa.String):
        return _text(column_type.length, _encoding_of(column_type))
    if isinstance(column_type, sa.Float):
        return _not_subnormal(standard, _SMALLEST_REAL if name == "REAL" else sys.float_info.min)
    if name in _MONEY_BITS or isinstance(column_type, sa.Numeric):
        to_decimal = _money(_MONEY_BITS[name]) if name in _MONEY_BITS else standard
        return lambda cells: without_trailing_zeros(to_decimal(cells))  # the server counts them as digits
    return _moment(column_type) if isinstance(column_type, sa.DateTime | sa.Time) else standard


def _encoding_of(column_type: sa.String) -> str:
    collation = (column_type.collation or "").upper()
    if isinstance(column_type, sa.Unicode | sa.UnicodeText):
        return "utf-16-le"
    if "UTF8" in collation:
        return "utf-8"
    return "cp1252" if not collation or collation.startswith(_WESTERN_COLLATIONS) else "ascii"


def _text(limit: int | None, encoding: str) -> Cast:
    """Return the cast for text.

    SQL Server counts bytes or UTF-16 units, and varchar turns an unknown character into "?".
    """
    bytes_per_unit = 2 if encoding == "utf-16-le" else 1

    def is_suspect(texts: pa.Array) -> pa.Array:
        may_be_long = pc.greater(pc.binary_length(texts), limit or sys.maxsize)  # no encoding counts more than UTF-8
        return may_be_long if encoding.startswith("utf") else pc.or_(may_be_long, pc.invert(pc.string_is_ascii(texts)))

    def check(text: str) -> None:
        try:
            conversions.check_length(len(text.encode(encoding)) // bytes_per_unit, limit)
        except UnicodeError:
            raise ValueError("has characters that only nvarchar can hold") from None

    return values.checked(values.to_type(DataType(Kind.STRING)), check, is_suspect)


def _xml(value: Any) -> str:
    """Remove the XML declaration.

    The column never keeps it, and refuses one that names UTF-8, because the text arrives as UTF-16.
    """
    return _XML_DECLARATION.sub("", exact.as_text(value))


def _money(bits: int) -> Cast:
    low, high = Decimal(-(2 ** (bits - 1))).scaleb(-4), Decimal(2 ** (bits - 1) - 1).scaleb(-4)

    def check(text: str) -> None:
        if not low <= Decimal(text) <= high:
            raise ValueError(f"is not from {low} to {high}")

    return values.checked(values.to_decimal(19, 4), check)


def _not_subnormal(to_float: Cast, smallest: float) -> Cast:
    """Refuse numbers between zero and the smallest normal float, which SQL Server cannot hold."""

    def check(number: float) -> None:
        if number:
            raise ValueError("is so close to zero that the column would hold zero")

    return values.checked(to_float, check, lambda numbers: pc.less(pc.abs(numbers), smallest))


def _moment(column_type: Any) -> Cast:
    name = values.type_name(column_type)
    cast = values.to_moment(column_type, default_places={"DATETIME": 3, "SMALLDATETIME": 0}.get(name, 7))
    if name == "DATETIMEOFFSET":
        return values.checked(cast, _check_offset, lambda texts: pc.invert(pc.ends_with(texts, "+00:00")))
    check = {"DATETIME": _check_datetime, "SMALLDATETIME": _check_smalldatetime}.get(name)
    return values.checked(cast, check) if check else cast


def _check_datetime(text: str) -> None:
    moment = datetime.fromisoformat(text)
    if moment.year < 1753:
        raise ValueError("is before 1753, which datetime2 can hold and datetime cannot")
    if moment.microsecond // 1000 % 10 not in (0, 3, 7):  # it counts in three-hundredths of a second
        raise ValueError("is more precise than datetime, whose milliseconds end in 0, 3 or 7")


def _check_smalldatetime(text: str) -> None:
    moment = datetime.fromisoformat(text)
    if moment.second:
        raise ValueError("is more precise than the column")
    if not datetime(1900, 1, 1) <= moment < datetime(2079, 6, 7):
        raise ValueError("is not from 1900-01-01 to 2079-06-06, as a smalldatetime must be")


def _check_offset(text: str) -> None:
    offset = datetime.fromisoformat(text).utcoffset() or timedelta()
    if abs(offset) > _WIDEST_OFFSET or offset % timedelta(minutes=1):
        raise ValueError("has an offset that is not whole minutes within 14 hours of UTC")
