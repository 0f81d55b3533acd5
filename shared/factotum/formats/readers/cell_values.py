"""Converts the cells that calamine gives to exact values."""

from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

_EXCEL_DIGITS = 15
_DIGITS_WITHOUT_NOISE = 12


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
