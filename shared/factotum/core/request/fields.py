"""Types for the fields of a request. They accept values as ADF and people really send them."""

import re
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator

from factotum.core.request.body import load_json
from factotum.core.request.spelling import normalized_name
from factotum.core.text.times import parse_bound, parse_time

# An object or a list, but not a {placeholder} or a glob such as [a-z].
_START_OF_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*["{\]\d])')
# 1,000 or 1.000
_GROUPED_DIGITS = re.compile(r"\s*\d{1,3}([.,]\d{3})+\s*")


def parse_json_text(value: Any) -> Any:
    """Parse a list or object that arrived as JSON text. Return any other value unchanged."""
    if isinstance(value, str) and _START_OF_JSON.match(value):
        try:
            return load_json(value)
        except ValueError as error:
            raise ValueError(f"this looks like JSON but is not valid: {error}") from None
    return value


def one_or_many(value: Any) -> Any:
    """Wrap a single value in a list."""
    value = parse_json_text(value)
    return value if isinstance(value, list | tuple) else [value]


def comma_separated(value: Any) -> Any:
    """Accept a list, or text with commas between its values."""
    value = parse_json_text(value)
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return one_or_many(value)


def matching(pattern: str, otherwise: str) -> AfterValidator:
    """Return a validator that requires a regular expression to match. `otherwise` is its error message."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII | re.DOTALL):
            raise ValueError(otherwise)
        return text

    return AfterValidator(check)


def any_case(literal: Any, **spellings: str) -> BeforeValidator:
    """Return a validator that accepts a Literal's choices in any letter case, and also these other `spellings`."""
    choices = {normalized_name(choice): choice for choice in get_args(literal)}
    choices |= {normalized_name(other): choice for other, choice in spellings.items()}
    return BeforeValidator(
        lambda value: choices.get(normalized_name(value), value) if isinstance(value, str) else value
    )


def _time_from(parse: Callable[[str], datetime]) -> BeforeValidator:
    """Return a validator that reads a time from text with `parse`."""

    def read(value: Any) -> datetime:
        if not isinstance(value, str):
            raise ValueError('give a time as text, such as "2026-01-31T09:30:00Z"')
        return parse(value)

    return BeforeValidator(read)


def _whole_number(value: Any) -> Any:
    """Refuse what pydantic would wrongly take as a whole number, such as true or "1.000"."""
    if isinstance(value, bool) or (isinstance(value, str) and _GROUPED_DIGITS.fullmatch(value)):
        raise ValueError("give a whole number in plain digits, such as 1000")
    if isinstance(value, Decimal) and value.adjusted() > 18:
        raise ValueError("the number is too large")
    return value


Time = Annotated[datetime, _time_from(parse_time)]
Bound = Annotated[datetime, _time_from(parse_bound)]
WholeNumber = Annotated[int, BeforeValidator(_whole_number)]
Flag = Annotated[bool, BeforeValidator(lambda value: value.strip() if isinstance(value, str) else value)]
Names = Annotated[tuple[str, ...], BeforeValidator(comma_separated)]
LoadId = Annotated[str, matching("[0-9a-f]{32}", "copy the loadId of a reply or an error: 32 digits and letters")]


class LocalPath(str):
    """A path on this machine. JSON cannot give one, so only the command line and Python can name a local file."""


# A URL, or a `LocalPath`, which pydantic would turn into plain text.
UrlOrLocalPath = Annotated[
    str,
    Field(max_length=8000),
    WrapValidator(lambda value, as_text: value if isinstance(value, LocalPath) else as_text(value)),
]
