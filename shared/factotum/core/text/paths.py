"""Paths into JSON.

A path is JSONPath, or plain names with dots, where a dot may be part of a key, as in @odata.nextLink.
"""

import contextlib
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from pydantic import AfterValidator

from factotum.core.deadline import Deadline

if TYPE_CHECKING:
    from factotum.core.text.timed_jsonpath import TimedQuery

MISSING: Any = object()
JsonLocation = tuple[str | int, ...]
FieldPath = tuple[str, ...]  # the names that lead to a field inside a record
_PLAIN_NAME = re.compile(r"[A-Za-z_]\w*")
_DOT = re.compile(r"\.")
_JSONPATH_SYNTAX = re.compile(r"[\[\]*]|\.\.")  # a bracket, a star or two dots
_DOT_BEFORE_BRACKET = re.compile(r"(?<!\.)\.\[")


def path_text(keys: Sequence[str | int]) -> str:
    """Write keys as a JSONPath."""
    return "$" + "".join(map(_write_key, keys))


def _write_key(key: str | int) -> str:
    if isinstance(key, int):
        return f"[{key}]"
    if _PLAIN_NAME.fullmatch(key):
        return f".{key}"
    escaped = key.replace("\\", "\\\\").replace("'", "\\'")
    return f"['{escaped}']"


def value_at(document: Any, keys: JsonLocation) -> Any:
    """Return the value that these keys lead to, or MISSING."""
    for key in keys:
        if isinstance(document, dict):
            document = document.get(key, MISSING)
        elif isinstance(document, list) and isinstance(key, int) and key < len(document):
            document = document[key]
        else:
            return MISSING
    return document


def replaced_at(document: Any, keys: JsonLocation, value: Any) -> Any:
    """Return a copy of a document that has another value where these keys lead."""
    if not keys:
        return value
    copy = document.copy()
    copy[keys[0]] = replaced_at(document[keys[0]], keys[1:], value)
    return copy


class Match(NamedTuple):
    """A value that a path found, and the keys that lead to it."""

    value: Any
    keys: JsonLocation
    wildcard_key: str | None = None  # the member of an object that a wildcard or filter picked on the way


def _find_dotted(value: Any, rest: str, keys: JsonLocation = ()) -> Match | None:
    """Follow dotted names. At each level, try each dot both as part of a key and as a separator."""
    if not isinstance(value, dict):
        return None
    if rest in value:
        return Match(value[rest], (*keys, rest))
    for dot in _DOT.finditer(rest):
        key = rest[: dot.start()]
        if key in value and (found := _find_dotted(value[key], rest[dot.end() :], (*keys, key))):
            return found
    return None


@dataclass(frozen=True)
class JsonPath:
    """A parsed path. `parse_path` makes it, and loads the JSONPath library only if the text needs that library."""

    text: str
    _query: "TimedQuery | None" = None  # None for dotted names

    @property
    def is_singular(self) -> bool:
        """Whether the path can match at most one value."""
        return self._query is None or self._query.is_singular

    @property
    def is_only_names(self) -> bool:
        """Whether the path has only names, with no wildcard, index or filter."""
        return self._query is None or self._query.is_only_names

    @property
    def names(self) -> list[str]:
        """The members that the path names, without its wildcards, indexes and filters."""
        return self._query.names if self._query else self.text.removeprefix("$").removeprefix(".").split(".")

    def matches(self, document: Any, deadline: Deadline | None = None) -> list[Match]:
        """Return every match in a document. A slow search stops when `deadline` raises."""
        if self._query is not None:
            return [Match(*found) for found in self._query.find(document, deadline)]
        if self.text == "$":
            return [Match(document, ())]
        found = _find_dotted(document, self.text.removeprefix("$."))
        return [found] if found else []

    def get(self, document: Any) -> Any:
        """Return the first matching value, or MISSING."""
        matches = self.matches(document)
        return matches[0].value if matches else MISSING


@functools.lru_cache(maxsize=256)
def parse_path(text: str) -> JsonPath:
    """Parse a path. Raises ValueError with what is wrong."""
    text = text.strip()
    if not text or len(text) > 500:
        raise ValueError("a JSONPath has 1 to 500 characters")
    if not _JSONPATH_SYNTAX.search(text):
        return JsonPath(text)
    from factotum.core.text.timed_jsonpath import TimedQuery

    rooted = text if text.startswith("$") else f"$.{text}"
    # ADF writes $.a.['b'], with a dot that JSONPath does not allow.
    return JsonPath(text, TimedQuery(_DOT_BEFORE_BRACKET.sub("[", rooted)))


def names_in(text: str) -> list[str]:
    """Return the members that `a.b`, `$.a.b` or `$['a']['b']` names. Any other text is split at its dots."""
    text = text.removesuffix("[*]")
    with contextlib.suppress(ValueError):
        if (path := parse_path(text)).is_only_names and text == text.strip():
            return path.names
    return text.removeprefix("$.").split(".")


PathText = Annotated[str, AfterValidator(lambda text: parse_path(text).text)]
