"""Defines a published protocol, such as OData, whose own rules come before any guess about an API."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from factotum.contracts.paginator import Paginator
from factotum.core.text.paths import MISSING, JsonLocation, value_at


@dataclass(frozen=True)
class Mark:
    """A member of the body, or a header, that a response may have."""

    keys: JsonLocation  # "*" stands for any member
    pattern: str = ""  # is searched for in the value
    in_header: bool = False


@dataclass(frozen=True)
class ApiProtocol:
    """The rules of one protocol, as plain values. Where a field lists marks, any one of them is enough."""

    name: str
    marks: tuple[Mark, ...]  # show that a response is in this protocol
    records: tuple[JsonLocation, ...] = ()  # the places where its list can be
    omits_empty_list: bool = False
    parameters: tuple[str, ...] = ()  # the only names that a probe may add to a request
    cursors: tuple[Paginator, ...] = ()  # the ways to send its tokens back
    end_marks: tuple[Mark, ...] = ()  # with such a mark, a page that shows no more is the last page
    limit_parameter: str = ""  # can cut a list and leave no sign of the cut
    foreign_parameter: str = ""  # holds a query in another language, to which these rules do not apply
    empty_marks: tuple[Mark, ...] = ()  # errors that only mean "no records"
    echoes: tuple[JsonLocation, ...] = ()  # fields that repeat the request, and so are not about the next page


NO_PROTOCOL = ApiProtocol("none", marks=())


def has_mark(marks: Iterable[Mark], body: Any, headers: Mapping[str, str]) -> bool:
    """Tell whether a response has any of these marks."""
    return any(
        not mark.pattern or re.search(mark.pattern, str(value))
        for mark in marks
        for value in _values_at(headers if mark.in_header else body, mark.keys)
    )


def _values_at(holder: Any, keys: JsonLocation) -> list[Any]:
    if holder is MISSING:
        return []
    if not keys:
        return [holder]
    if isinstance(holder, Mapping):
        members = list(holder.values()) if keys[0] == "*" else [holder.get(keys[0], MISSING)]
    else:
        members = [value_at(holder, keys[:1])]
    return [value for member in members for value in _values_at(member, keys[1:])]
