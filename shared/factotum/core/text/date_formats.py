"""Reads and writes dates with ADF's format strings, such as `dd.MM.yyyy HH:mm`."""

import email.utils
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Self

MONTHS = ("january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november", "december")  # fmt: skip
MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(MONTHS, 1) for length in (3, None)}
# Text in quotes, an escaped character, an optional fraction, a run of one letter, or any other character.
TOKEN = re.compile(r"""'[^']*'|"[^"]*"|\\.|\.F+|([A-Za-z])\1*|.""", re.DOTALL)
_ZONE = r"(?P<zone>Z|[+-]\d\d(?::?\d\d)?)"
_PATTERNS = {
    "yyyy": r"(?P<year>\d{4})", "YYYY": r"(?P<year>\d{4})", "yy": r"(?P<year>\d\d)",
    "MMMM": r"(?P<month>[a-z]+)", "MMM": r"(?P<month>[a-z]+)", "MM": r"(?P<month>\d\d)", "M": r"(?P<month>\d\d?)",
    "dddd": "[a-z]+", "ddd": "[a-z]+", "dd": r"(?P<day>\d\d)", "DD": r"(?P<day>\d\d)", "d": r"(?P<day>\d\d?)",
    "HH": r"(?P<hour>\d\d)", "H": r"(?P<hour>\d\d?)", "hh": r"(?P<clock>\d\d)", "h": r"(?P<clock>\d\d?)",
    "mm": r"(?P<minute>\d\d)", "m": r"(?P<minute>\d\d?)", "ss": r"(?P<second>\d\d)", "s": r"(?P<second>\d\d?)",
    "tt": "(?P<half>[ap]m)", "K": f"{_ZONE}?", "zzz": _ZONE, "zz": _ZONE, "Z": "(?P<zone>Z)", "T": "T",
}  # fmt: skip
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_PLACES = {"epoch": 0, "epochms": 3}
_EPOCH_NUMBER = re.compile(r"-?\d{1,15}(\.\d{1,9})?")
LAST_YEAR_OF_TWO_DIGITS = 2049  # as in .NET


@dataclass(frozen=True)
class DateFormat:
    """A format that converts matching text to ISO 8601."""

    text: str
    pattern: re.Pattern[str] | None  # None for Unix time

    @classmethod
    def of(cls, text: str) -> Self:
        """Compile a format string. Raises ValueError with what is wrong."""
        if text.lower() in _EPOCH_PLACES:
            return cls(text, None)
        try:
            pattern = re.compile("".join(_pattern_for(token[0]) for token in TOKEN.finditer(text)), re.I | re.ASCII)
        except re.error:
            raise ValueError("the format gives a part twice. MM is the month, and mm the minute") from None
        parts = pattern.groupindex.keys()
        if not parts >= {"year", "month", "day"}:
            raise ValueError("the format needs a year, a month and a day, as in dd.MM.yyyy. mm is the minute")
        if ("clock" in parts) != ("half" in parts):
            raise ValueError("hh goes with tt, for AM or PM. HH is the hour of 24")
        return cls(text, pattern)

    def to_iso(self, text: str) -> str:
        """Convert text to ISO 8601, or raise ValueError. The result may still name a day that does not exist."""
        if self.pattern is None:
            return self._from_unix_time(text)
        if not (match := self.pattern.fullmatch(text)):
            raise ValueError(text)
        parts = {name: value for name, value in match.groupdict().items() if value}
        month = MONTH_NUMBERS.get(parts["month"].lower()) or int(parts["month"])
        day = f"{_read_year(parts['year']):04}-{month:02}-{parts['day']:0>2}"
        time = f"{_read_hour(parts):02}:{parts.get('minute', ''):0>2}:{parts.get('second', ''):0>2}"
        return f"{day}T{time}.{parts.get('fraction', '0')}{parts.get('zone', '').upper()}"

    def _from_unix_time(self, text: str) -> str:
        """Convert seconds or milliseconds since 1970 to ISO 8601, keeping every digit."""
        if not _EPOCH_NUMBER.fullmatch(text):
            raise ValueError(text)
        seconds = Decimal(text).scaleb(-_EPOCH_PLACES[self.text.lower()])
        whole = int(seconds.to_integral_value("ROUND_FLOOR"))
        moment = _EPOCH + timedelta(seconds=whole)
        fraction = f"{seconds - whole:.12f}".removeprefix("0")
        return f"{moment.replace(tzinfo=None).isoformat()}{fraction}Z"


def _pattern_for(token: str) -> str:
    """Return the regular expression for one token of a format."""
    if token in _PATTERNS:
        return _PATTERNS[token]
    if token.startswith(".F"):  # .NET leaves out the point too when the fraction is zero
        return rf"(?:\.{_pattern_for(token[1:])})?"
    if token[0] in "fFS":  # S is how data flows spell it
        return rf"(?P<fraction>\d{{1,{len(token)}}})"
    return re.escape(_literal_text(token))


def _literal_text(token: str) -> str:
    """Return a token without its quotes or backslash. Raises ValueError for letters that have neither."""
    if token.isascii() and token.isalpha():
        fix = "Use yyyy, MM, dd, HH, mm, ss, fff and zzz, or put it in quotes"
        raise ValueError(f"{token} is not part of a date. {fix}")
    if len(token) == 1:
        return token
    return token[1:] if token[0] == "\\" else token[1:-1]


def _read_year(digits: str) -> int:
    if len(digits) > 2:
        return int(digits)
    year = 2000 + int(digits)
    return year if year <= LAST_YEAR_OF_TWO_DIGITS else year - 100


def _read_hour(parts: dict[str, str]) -> int:
    """Return the hour from 0 to 23, given the matched parts of a time."""
    if "clock" not in parts:
        return int(parts.get("hour", 0))
    if not 1 <= int(parts["clock"]) <= 12:
        raise ValueError(parts["clock"])
    since_noon_or_midnight = int(parts["clock"]) % 12
    return since_noon_or_midnight + 12 if parts["half"].lower() == "pm" else since_noon_or_midnight


_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
ISO_IN_UTC = "yyyy-MM-ddTHH:mm:ssZ"
_MONTH_AND_MINUTE_SWAPPED = re.compile(r"[Hh]:MM?|y[-/.]mm|mm[-/.][dy]")
_STANDARD = {"o": "yyyy-MM-ddTHH:mm:ss.fffffffZ", "s": "yyyy-MM-ddTHH:mm:ss", "u": "yyyy-MM-dd HH:mm:ssZ"}
_NAMED_FORMATS: dict[str, Callable[[datetime], str]] = {
    "epoch": lambda at: str((at - _EPOCH) // timedelta(seconds=1)),
    "epochms": lambda at: str((at - _EPOCH) // timedelta(milliseconds=1)),
    "r": lambda at: email.utils.format_datetime(at.astimezone(UTC), usegmt=True),
}


def _write_offset(at: datetime) -> str:
    return f"{at:%z}"[:3] + ":" + f"{at:%z}"[3:5]


_WRITERS: dict[str, Callable[[datetime], object]] = {
    "yyyy": lambda at: f"{at.year:04}", "YYYY": lambda at: f"{at.year:04}", "yy": lambda at: f"{at:%y}",
    "MMMM": lambda at: MONTHS[at.month - 1].title(), "MMM": lambda at: MONTHS[at.month - 1][:3].title(),
    "MM": lambda at: f"{at:%m}", "M": lambda at: at.month,
    "dddd": lambda at: _DAYS[at.weekday()], "ddd": lambda at: _DAYS[at.weekday()][:3],
    "dd": lambda at: f"{at:%d}", "DD": lambda at: f"{at:%d}", "d": lambda at: at.day,
    "HH": lambda at: f"{at:%H}", "H": lambda at: at.hour, "hh": lambda at: f"{at:%I}", "h": lambda at: int(f"{at:%I}"),
    "mm": lambda at: f"{at:%M}", "m": lambda at: at.minute, "ss": lambda at: f"{at:%S}", "s": lambda at: at.second,
    "tt": lambda at: "AM" if at.hour < 12 else "PM", "T": lambda _: "T", "Z": lambda _: "Z",
    "K": lambda at: _write_offset(at) if at.utcoffset() else "Z", "zzz": _write_offset, "zz": lambda at: _write_offset(at)[:3],
}  # fmt: skip


def format_time(at: datetime, date_format: str) -> str:
    """Write a time in a format. Raises ValueError with what is wrong with the format.

    The time stays in its own zone, unless the format has a Z, which means UTC.
    """
    if whole := _NAMED_FORMATS.get(date_format.lower()):
        return whole(at)
    tokens = [token[0] for token in TOKEN.finditer(_STANDARD.get(date_format.lower(), date_format))]
    _check_tokens(set(tokens))
    if _MONTH_AND_MINUTE_SWAPPED.search(date_format):
        raise ValueError("mm is the minute, and MM the month")
    at = at.astimezone(UTC) if {"Z", "'Z'", "\\Z"} & set(tokens) else at
    return "".join(_write_token(at, token) for token in tokens)


def _check_tokens(tokens: set[str]) -> None:
    """Raise ValueError for tokens that are probably a mistake."""
    has_clock_hour = bool(tokens & {"hh", "h"})
    if tokens & {"mm", "m"} and not (tokens & {"HH", "H"} or has_clock_hour):
        raise ValueError("mm is the minute, and MM the month")
    if has_clock_hour and "tt" not in tokens:
        raise ValueError("hh goes with tt, for AM or PM. HH is the hour of 24")
    if tokens.isdisjoint(_WRITERS.keys() - {"T", "Z"}):
        raise ValueError("the format has no part of a date. Use one such as yyyy-MM-dd, or epoch")


def _write_token(at: datetime, token: str) -> str:
    if token in _WRITERS:
        return str(_WRITERS[token](at))
    if token.lstrip(".")[:1] in ("f", "F", "S"):
        digits = len(token.lstrip("."))
        return token[: len(token) - digits] + f"{at:%f}".ljust(digits, "0")[:digits]
    return _literal_text(token)


def format_resolution(date_format: str) -> timedelta:
    """Return the smallest difference in time that a format shows."""
    start = datetime(2001, 1, 1, tzinfo=UTC)
    steps = [timedelta(seconds=1), timedelta(minutes=1), timedelta(hours=1), timedelta(days=1), timedelta(days=31)]
    shown = (step for step in steps if format_time(start + step, date_format) != format_time(start, date_format))
    return next(shown, timedelta(days=366))
