"""Compares the names in a request, whatever their letter case and word separators."""

import re
from typing import Any

_WORD_SEPARATOR = re.compile(r"[\s_-]")


def normalized_name(name: str) -> str:
    """Return a name in lower case, without spaces, hyphens or underscores."""
    return _WORD_SEPARATOR.sub("", name).lower()


def merge_requests(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    """Merge two requests. A key of `above` replaces the same key of `below`, however each is spelled."""
    overridden = set(map(normalized_name, above))
    return {key: value for key, value in below.items() if normalized_name(key) not in overridden} | above
