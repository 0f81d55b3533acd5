"""Converts single values to a type without any loss.

Every conversion raises ValueError, with what is wrong, if the value does not fit exactly.
"""

import re
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple

from factotum.core.text import exact
from factotum.core.text.date_formats import DateFormat
from factotum.table.values.types import DATES_AND_TIMES, MAX_PLACES, DataType, Kind

Converter = Callable[[Any], Any]  # never given a null
# No leading zeros, which would be lost. An exponent needs its sign, since 12e3 is likelier to be an id.
_PLAIN_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][+-][0-9]{1,3})?")
# Python alone would take any character for the T, and so read a date's offset, or a Unix time's last digits, as a time.
_ISO_8601 = re.compile(
    r"""(?x) (\d{4}-\d\d-\d\d | \d{8})
    ([Tt\ ] \d\d (:?\d\d (:?\d\d ([.,](?P<fraction>\d+))? )? )? \ ?(Z | [+-]\d\d (:?\d\d){0,2})? )?"""
)
_GROUP_MARKS = " \u00a0\u202f\u2009'\u2019"  # spaces and apostrophes
# A sign in front, a minus behind, or an accountant's brackets.
_SIGNED = re.compile(r"\((?P<bracketed>.+)\)|(?P<trailed>.+)-|(?P<sign>[-+\u2212]?)(?P<bare>.+)", re.DOTALL)
# A currency's sign, with any letters of its country, as in R$. It stands before the digits or after them.
_CURRENCY = re.compile(r"\s*([A-Z]{0,2}[$£¥\u20a0-\u20c0฿￥])\s*")
_TIME_OF_DAY = re.compile(r"\d\d:\d\d:\d\d")
_FLAGS = {"true": True, "false": False}
_OTHER_FLAGS = {"1": True, "yes": True, "y": True, "0": False, "no": False, "n": False}


def converter_to(data_type: DataType, *, is_inferred: bool = False, accepts_iso: bool = False) -> Converter:
    """Return the converter to a type.

    If the type `is_inferred`, nobody chose it, so true is not 1, 1 is not true, and "+49" is not a number. If the
    converter `accepts_iso`, a date may be in ISO 8601 instead of the type's format, as a workbook's real dates are.
    """
    kind = data_type.kind
    if kind is Kind.STRING:
        return text(data_type.length)
    if kind is Kind.BOOLEAN:
        return blank_as_null(_plain_flag if is_inferred else flag)
    if kind in DATES_AND_TIMES:
        return blank_as_null(_date_converter(data_type, accepts_iso))
    convert = {
        Kind.INT32: integer(32),
        Kind.INT64: integer(64),
        Kind.DECIMAL: decimal(data_type.precision, data_type.scale),
        Kind.DOUBLE: lambda value: Decimal(repr(double(value))),
    }[kind]
    return blank_as_null(_refusing_other_types(convert) if is_inferred else convert)


def is_blank(value: Any) -> bool:
    return type(value) is str and not value.strip()


def blank_as_null(convert: Converter) -> Converter:
    return lambda value: None if is_blank(value) else convert(value)


def check_length(length: int, limit: int | None) -> None:
    if limit and length > limit:
        raise ValueError(f"has length {length}, and the column holds {limit}")


def text(limit: int | None) -> Converter:
    """Return the converter to text of a limited length."""

    def convert(value: Any) -> str:
        converted = exact.as_text(value)
        check_length(len(converted), limit)
        return converted

    return convert


def flag(value: Any) -> bool:
    """Convert true, false, 1, 0, yes, no, y or n to a boolean."""
    found = _OTHER_FLAGS.get(str(value).strip().lower())
    return _plain_flag(value) if found is None else found


def _plain_flag(value: Any) -> bool:
    if (found := _FLAGS.get(str(value).strip().lower())) is None:
        raise ValueError("is neither true nor false")
    return found


def _refusing_other_types(convert: Converter) -> Converter:
    """Wrap a converter of numbers so that it refuses booleans, and text that a number would change."""

    def convert_number(value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("is not a number")
        if isinstance(value, str) and exact.format_decimal(number(value)) != value:
            raise ValueError("is text that a number would not keep as it is")
        return convert(value)

    return convert_number


def guid(value: Any) -> str:
    """Convert a GUID to its standard lower-case text."""
    try:
        return str(uuid.UUID(value))
    except (ValueError, AttributeError):
        raise ValueError("is not a GUID") from None


def number(value: Any) -> Decimal:
    """Convert a number, or its plain text, to a decimal."""
    if isinstance(value, int | Decimal) or (isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value.strip())):
        return Decimal(value)
    if isinstance(value, str) and re.fullmatch(r"[+-]?0[0-9]+(\.[0-9]+)?", value.strip()):
        raise ValueError("has leading zeros that would be lost")
    raise ValueError("is not a number")


def _number_pattern(point: str, comma: str) -> re.Pattern[str]:
    """Compile the pattern of a number with this decimal separator and this thousands separator."""
    # India groups digits in twos.
    grouped = rf"[1-9]\d{{0,2}}(?P<mark>[{comma}{_GROUP_MARKS}])(\d{{2,3}}(?P=mark))*\d{{3}}"
    fraction, exponent = rf"[{point}](?P<fraction>\d+)", r"(?P<exponent>[eE][+-]\d{1,3})"
    return re.compile(rf"(?=[{point}]?\d)(?P<whole>{grouped}|\d*)({fraction})?{exponent}?", re.ASCII)


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def split_currency(text: str) -> tuple[str, str | None]:
    """Return a number's text without its currency's sign, or the `="…"` that keeps Excel from changing it, and that sign."""
    text = text.strip()
    text = text[2:-1] if text.startswith('="') and text.endswith('"') else text
    before, *found = _CURRENCY.split(text, maxsplit=1)
    if not found or (any(map(str.isdigit, before)) and any(map(str.isdigit, found[1]))):
        return text, None
    return before + found[1], found[0]


def number_readings(value: Any) -> dict[str, str]:
    """Return the plain number that a text stands for, under each decimal separator that the text could have."""
    bare, currency = split_currency(value) if isinstance(value, str) else ("", None)
    # Excel's accounting format shows 0 as a dash beside the currency's sign.
    if not (signed := _SIGNED.fullmatch("0" if currency and bare == "-" else bare)):
        return {}
    sign = "" if signed["sign"] in ("", "+") else "-"
    digits = signed["bracketed"] or signed["trailed"] or signed["bare"]
    found = {}
    for separator, pattern in _NUMBERS.items():
        if number := pattern.fullmatch(digits):
            whole = number["whole"].replace(number["mark"] or " ", "").lstrip("0") or "0"
            fraction = f".{number['fraction']}" if number["fraction"] else ""
            found[separator] = f"{sign}{whole}{fraction}{number['exponent'] or ''}"
    return found


def integer(bits: int) -> Converter:
    """Return the converter to an integer of so many bits. Eight bits are unsigned, as in SQL Server."""
    low, high = (0, 255) if bits == 8 else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)

    def convert(value: Any) -> int:
        found = value if type(value) is int else number(value)
        if not low <= found <= high or found != int(found):
            raise ValueError(f"is not a whole number from {low} to {high}")
        return int(found)

    return convert


def double(value: Any) -> float:
    """Convert a number to a float, unless that would lose digits."""
    found = number(value)
    nearest = float(found)
    # Some sources print a double with 17 digits, where fewer would do.
    is_printed_in_full = abs(nearest) < 2**53 and found == Decimal(f"{nearest:.17g}")
    if found != Decimal(repr(nearest)) and not is_printed_in_full:
        raise ValueError("has more digits than a float keeps")
    return nearest


def digits_of(found: Decimal) -> tuple[int, int]:
    """Return how many significant digits a number has before the point, and after it."""
    whole, _, fraction = f"{found:f}".lstrip("-0").partition(".")
    return len(whole), len(fraction.rstrip("0"))


def decimal(precision: int | None, scale: int) -> Converter:
    """Return the converter to a decimal. With no precision, any number fits."""

    def convert(value: Any) -> Decimal:
        found = number(value)
        if not precision:
            return found
        whole_digits, places = digits_of(found)
        if whole_digits > precision - scale or places > scale:
            raise ValueError(f"does not fit {precision} digits with {scale} decimal places")
        has_spare_zeros = int(found.as_tuple().exponent) < -scale
        return Decimal(f"{found:.{scale}f}") if has_spare_zeros else found

    return convert


class Moment(NamedTuple):
    """A time with every digit of its second. Python's datetime drops the digits after the sixth."""

    at: datetime
    fraction: str

    def check_places(self, places: int) -> None:
        """Raise ValueError if the second has more places than a column keeps."""
        if len(self.fraction) > places:
            raise ValueError(f"is more precise than the column, which keeps {places} places of a second")

    def check_is_a_day(self) -> None:
        """Raise ValueError unless the time is midnight."""
        if self.at.time() != time() or self.fraction:
            raise ValueError("has a time of day, which a date would lose")

    def in_column(self, *, has_zone: bool) -> datetime:
        """Return the time as a column stores it. A time with no zone is in UTC, and so is a column with no zone."""
        at = self.at.replace(tzinfo=self.at.tzinfo or UTC)
        return at if has_zone else at.astimezone(UTC).replace(tzinfo=None)

    def spelled(self, at: datetime | time) -> str:
        """Format a time as ISO 8601, with this moment's fraction of a second."""
        seconds = at.isoformat(timespec="seconds")
        return _TIME_OF_DAY.sub(rf"\g<0>.{self.fraction}", seconds, count=1) if self.fraction else seconds


def moment(value: Any) -> Moment:
    """Parse an ISO 8601 date or time."""
    problem = "is not an ISO 8601 date or time within the years 1 to 9999"
    if not isinstance(value, str) or not (match := _ISO_8601.fullmatch(value.strip())):
        raise ValueError(problem)
    try:
        at = datetime.fromisoformat(match[0])
        at.replace(tzinfo=at.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(problem) from None
    return Moment(at, (match["fraction"] or "").rstrip("0"))


def _date_converter(data_type: DataType, accepts_iso: bool) -> Converter:
    """Return the converter from a date or a time, in the type's format, to ISO 8601 text."""
    date_format = DateFormat.of(data_type.format) if data_type.format else None

    def read(value: Any) -> Moment:
        if date_format is None:
            return moment(value)
        try:
            return moment(date_format.to_iso(exact.as_text(value).strip()))
        except (ValueError, OverflowError):
            if accepts_iso and str(value).count("-") == 2 and not date_format.text.startswith("yyyy-"):
                return moment(value)
            raise ValueError(f"is not a date in the format {date_format.text}") from None

    def convert(value: Any) -> str:
        found = read(value)
        if data_type.kind is Kind.DATE:
            found.check_is_a_day()
            return found.at.date().isoformat()
        found.check_places(MAX_PLACES if data_type.places is None else data_type.places)
        return found.spelled(found.in_column(has_zone=data_type.kind is Kind.DATETIMEOFFSET))

    return convert
