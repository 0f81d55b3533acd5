"""Reads the names and values that APIs use, however they are spelt."""

import functools
import re
import unicodedata
from decimal import Decimal
from typing import Any

# An upper-case run (ID, URL), a word in any other case, or digits.
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_START_OF_WORD = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")  # not the s of IDs
GUID = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_COUNT_AS_TEXT = re.compile(r"[0-9]{1,18}")  # few enough digits for 64 bits


@functools.lru_cache(maxsize=4096)
def words_in(name: str) -> tuple[str, ...]:
    """Split a name into lower-case words, so that `nextPageURL` and `next_page_url` give next, page and url."""
    return tuple(word.lower() for word in _WORD.findall(name))


def normalized(name: str) -> str:
    """Remove a name's letter case and punctuation."""
    return "".join(words_in(name))


def snake_case(name: str) -> str:
    """Write a name in lower case with underscores between its words, in any alphabet. A leading underscore stays."""
    spaced = _START_OF_WORD.sub(" ", name).lower()
    words = "".join(letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in spaced).split()
    return "_" * (name.startswith("_") or not words) + "_".join(words)


def singular(name: str) -> str:
    """Cut a name to a stem that is the same for `companies` and `company`, or for `Journals` and `journal`."""
    return normalized(name).removesuffix("s").removesuffix("ie").removesuffix("y").removesuffix("e")


def as_count(value: Any) -> int | None:
    """Read a whole number from zero up, whether it was sent as 5, 5.0 or "5". Return None for any other value."""
    if isinstance(value, str) and _COUNT_AS_TEXT.fullmatch(value):
        return int(value)
    if isinstance(value, Decimal) and 0 <= value < 10**18 and value == int(value):
        return int(value)
    return value if type(value) is int and value >= 0 else None


def as_flag(value: Any) -> bool | None:
    """Read a boolean, also from text such as "true" or "Y". Return None for any other value."""
    if isinstance(value, str):
        return {"true": True, "false": False, "yes": True, "no": False, "y": True, "n": False}.get(value.lower())
    return value if isinstance(value, bool) else None
