"""Whether a value fits a SQL column exactly, and the form in which its driver takes it."""

import re
import struct
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, time
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from shared.core import exact
from shared.tables.survey import MAX_PRECISION, Field

Converter = Callable[[Any], Any]  # raises ValueError with what is wrong
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "BIGINT": 64}
_MONEY = {"MONEY": (19, 4), "SMALLMONEY": (10, 4)}
_ROOM_FOR_PLACES = 10


def type_for(field: Field, dialect: str) -> sa.types.TypeEngine[Any]:
    """The column that `autoCreate` makes."""
    if field.kind in ("boolean", "integer"):
        return sa.Boolean() if field.kind == "boolean" else sa.BigInteger()
    if field.kind == "text" or dialect == "sqlite":  # SQLite would turn a decimal into a float
        return sa.Unicode()
    if dialect == "postgresql":
        return sa.Numeric()
    return sa.Numeric(MAX_PRECISION, max(field.scale, min(_ROOM_FOR_PLACES, MAX_PRECISION - field.whole_digits)))


def holds_text(column_type: Any) -> bool:
    return isinstance(column_type, sa.String | sa.JSON | sa.types.NullType)


def converter(column_type: Any, dialect: str) -> Converter:
    name = type(column_type).__name__.upper()
    if isinstance(column_type, sa.JSON):
        return lambda value: exact.encode(value).decode()
    if isinstance(column_type, sa.String):
        return _text(column_type, dialect)
    if isinstance(column_type, sa.Boolean) or name == "BIT":
        return (lambda value: "01"[_flag(value)]) if (name, dialect) == ("BIT", "postgresql") else _flag
    if isinstance(column_type, sa.Integer):
        return _integer(64 if dialect == "sqlite" else _INTEGER_BITS.get(name.replace("INTEGER", "INT"), 32))
    if isinstance(column_type, sa.Float):
        return _single if dialect != "sqlite" and (name == "REAL" or (column_type.precision or 53) <= 24) else _double
    if isinstance(column_type, sa.Numeric) or (name in _MONEY and dialect == "mssql"):
        precision, scale = _MONEY.get(name) or (column_type.precision, column_type.scale or 0)
        return _decimal(precision, scale, dialect)
    if isinstance(column_type, sa.DateTime | sa.Date | sa.Time):
        return exact.as_text if dialect == "sqlite" else _moment(column_type, name, dialect)
    if isinstance(column_type, sa.Uuid):
        return _uuid
    if dialect == "sqlite":
        return lambda value: value if isinstance(value, int) and value.bit_length() < 64 else exact.as_text(value)
    return _unsupported


def _unsupported(_: Any) -> None:
    raise ValueError("has a type that cannot be loaded exactly")


def _text(column_type: Any, dialect: str) -> Converter:
    limit, collation = column_type.length, (column_type.collation or "").upper()
    encoding = None
    if dialect == "mssql":  # it counts bytes or UTF-16 units, and varchar turns what it lacks into "?"
        is_wide = isinstance(column_type, sa.Unicode | sa.UnicodeText)
        is_western = not collation or re.match(r"LATIN1_GENERAL|SQL_LATIN1_GENERAL_CP1_", collation)
        encoding = "utf-16-le" if is_wide else "utf-8" if "UTF8" in collation else "cp1252" if is_western else "ascii"

    def convert(value: Any) -> str:
        text = value if type(value) is str else exact.as_text(value)
        try:
            length = len(text.encode(encoding)) // (2 if encoding == "utf-16-le" else 1) if encoding else len(text)
        except UnicodeError:
            raise ValueError("has characters that only nvarchar can hold") from None
        if limit and length > limit:
            raise ValueError(f"has length {length}, and the column holds {limit}")
        if dialect == "postgresql" and "\0" in text:
            raise ValueError("holds a NUL character, which PostgreSQL cannot store")
        return text

    return convert


def _flag(value: Any) -> bool:
    flag = (
        value if type(value) is bool else {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())
    )
    if flag is None:
        raise ValueError("is neither true nor false")
    return flag


def _number(value: Any) -> Decimal:
    if isinstance(value, int | Decimal) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        return Decimal(value)
    raise ValueError("is not a plain number, or has leading zeros that would be lost")


def _integer(bits: int) -> Converter:
    low, high = (0, 255) if bits == 8 else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)

    def convert(value: Any) -> int:
        number = value if type(value) is int else _number(value)
        if not low <= number <= high or number != int(number):
            raise ValueError(f"is not a whole number from {low} to {high}")
        return int(number)

    return convert


def _double(value: Any) -> float:
    if Decimal(repr(near := float(number := _number(value)))) != number:
        raise ValueError("has more digits than a float keeps")
    return near


def _single(value: Any) -> float:
    near = _double(value)
    if abs(near) > 3.4e38 or float(f"{struct.unpack('f', struct.pack('f', near))[0]:.7g}") != near:
        raise ValueError("has more digits than a real keeps")
    return near


def _decimal(precision: int | None, scale: int, dialect: str) -> Converter:
    def convert(value: Any) -> Any:
        number = _number(value)
        if precision:
            whole, _, fraction = exact.plain(number).lstrip("-0").partition(".")
            if len(whole) > precision - scale or len(fraction.rstrip("0")) > scale:
                raise ValueError(f"does not fit {precision} digits with {scale} decimal places")
        if dialect != "sqlite":
            return number
        return int(number) if number == int(number) and abs(number) < 2**63 else _double(number)

    return convert


def _moment(column_type: Any, name: str, dialect: str) -> Converter:
    declared = getattr(column_type, "precision", None)
    places = (
        {"SMALLDATETIME": 0, "DATETIME": 2}.get(name, 7 if dialect == "mssql" else 6) if declared is None else declared
    )
    has_zone = bool(getattr(column_type, "timezone", False)) or name == "DATETIMEOFFSET"
    is_time = isinstance(column_type, sa.Time)

    def convert(value: Any) -> Any:
        try:
            moment = datetime.fromisoformat(f"2000-01-01T{value}" if is_time else value)
            moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
        except (ValueError, TypeError, OverflowError):
            raise ValueError("is not an ISO 8601 date or time within the years 1 to 9999") from None
        digits = re.search(r"[.,](\d+)", value)
        fraction = digits[1].rstrip("0") if digits else ""
        if len(fraction) > places or (name == "SMALLDATETIME" and moment.second):
            raise ValueError("is more precise than the column")
        if isinstance(column_type, sa.Date):
            if moment.time() != time():
                raise ValueError("has a time of day, which a date would lose")
            return moment.date()
        moment = moment.replace(tzinfo=moment.tzinfo or UTC)
        moment = moment if has_zone else moment.astimezone(UTC).replace(tzinfo=None)
        # As text, which keeps a seventh digit that Python's datetime would drop.
        text = (moment.timetz() if is_time else moment).isoformat(timespec="seconds")
        return re.sub(r"\d\d:\d\d:\d\d", rf"\g<0>.{fraction}", text, count=1) if fraction else text

    return convert


def _uuid(value: Any) -> str:
    try:
        return str(uuid.UUID(value))
    except (ValueError, AttributeError):
        raise ValueError("is not a GUID") from None
