"""JSONPath with a time limit, because a caller's path or regular expression can take exponential time.

The clock is checked between the nodes that a path finds, and after each test that a filter makes. One such test may
follow a path of its own, so `_check_limits` accepts only inner paths that visit each node once.
"""

import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

import jsonpath
import regex
from jsonpath.filter import FilterQuery
from jsonpath.function_extensions import ExpressionType, FilterFunction
from jsonpath.segments import JSONPathRecursiveDescentSegment
from jsonpath.selectors import Filter, KeysFilter, NameSelector, WildcardSelector

from factotum.core.codes import Code
from factotum.core.deadline import Deadline
from factotum.core.errors import Failure

MAX_DESCENTS = 2
PATH_SECONDS = 5  # of CPU, for one path on one page
PATTERN_SECONDS = 1
_SECONDS_BETWEEN_CHECKS = 0.01
_Found = tuple[Any, tuple[str | int, ...], str | None]


def _too_slow() -> Failure:
    return Failure(
        Code.PATH_TOO_SLOW,
        "A JSONPath in the request took too long on one page. Name the members in place of .., "
        "and do not nest one repetition inside another in a pattern.",
    )


class _TimeLimit:
    """The CPU time that one search may use."""

    def __init__(self, deadline: Deadline | None) -> None:
        self._deadline, self._ends_at, self._next_check = deadline, time.thread_time() + PATH_SECONDS, 0.0

    def check(self) -> None:
        """Raise if the time is used up, or if the run has stopped."""
        if (now := time.monotonic()) < self._next_check:  # this clock is much cheaper to read than the CPU's
            return
        self._next_check = now + _SECONDS_BETWEEN_CHECKS
        if self._deadline:
            self._deadline.check()
        if time.thread_time() > self._ends_at:
            raise _too_slow()

    def watch(self, nodes: Iterable[jsonpath.JSONPathMatch]) -> Iterator[jsonpath.JSONPathMatch]:
        """Pass nodes on, and check the time before each."""
        for node in nodes:
            self.check()
            yield node


_time_limit: ContextVar[_TimeLimit] = ContextVar("time_limit")


def _matches(text: object, pattern: object, *, whole: bool, flags: int = 0) -> bool:
    """Match with `regex`, because the standard library's engine has no timeout and blocks every thread."""
    if not isinstance(text, str) or not isinstance(pattern, str):
        return False
    _time_limit.get().check()
    find = regex.fullmatch if whole else regex.search
    try:
        return bool(find(pattern, text, flags, timeout=PATTERN_SECONDS, concurrent=True))
    except TimeoutError:
        raise _too_slow() from None
    except regex.error:
        return False  # as RFC 9535 asks


class _PatternFunction(FilterFunction):
    """JSONPath's `match()` or `search()`, with a timeout."""

    arg_types = (ExpressionType.VALUE, ExpressionType.VALUE)
    return_type = ExpressionType.LOGICAL

    def __init__(self, *, whole: bool) -> None:
        self._whole = whole

    def __call__(self, text: object, pattern: object) -> bool:
        return _matches(text, pattern, whole=self._whole)


class _Environment(jsonpath.JSONPathEnvironment):
    """The library's documented hooks, set up to check the time."""

    def setup_function_extensions(self) -> None:
        super().setup_function_extensions()
        self.function_extensions |= {"match": _PatternFunction(whole=True), "search": _PatternFunction(whole=False)}

    def is_truthy(self, obj: object) -> bool:
        """Check the time. The library calls this after each test that a filter makes."""
        _time_limit.get().check()
        return super().is_truthy(obj)

    def compare(self, left: Any, operator: str, right: Any) -> bool:
        """Compare two values. The operator =~ is given a timeout."""
        if operator == "=~" and hasattr(right, "pattern"):
            shared_flags = right.flags & (regex.IGNORECASE | regex.MULTILINE | regex.DOTALL)
            return _matches(left, right.pattern, whole=True, flags=shared_flags)
        return super().compare(left, operator, right)


def _count_descents(query: jsonpath.JSONPath) -> int:
    return sum(isinstance(segment, JSONPathRecursiveDescentSegment) for segment in query.segments)


def _check_limits(query: jsonpath.JSONPath, *, is_in_filter: bool = False) -> None:
    """Raise ValueError for a path that could run for a long time between two checks of the clock."""
    if is_in_filter and (_count_descents(query) > 1 or any(segment.selectors[1:] for segment in query.segments)):
        raise ValueError("a path inside a filter may use .. once, and one selector in each [ ]. Join tests with ||")
    if _count_descents(query) > MAX_DESCENTS:
        raise ValueError(f"a JSONPath may use .. {MAX_DESCENTS} times at most. Name the members on the way")
    selectors = [selector for segment in query.segments for selector in segment.selectors]
    expressions: list[Any] = [item.expression for item in selectors if isinstance(item, Filter | KeysFilter)]
    while expressions:
        if isinstance(expression := expressions.pop(), FilterQuery):
            _check_limits(expression.path, is_in_filter=True)
        else:
            expressions += expression.children()


def _follow(steps: list[str | None], document: Any) -> list[_Found]:
    """Follow names, and None for a wildcard. The library takes ten times as long, since it spells each match's path."""
    found: list[_Found] = [(document, (), None)]
    for step in steps:
        holders, found = found, []
        for value, keys, key in holders:
            if step is not None:
                if isinstance(value, dict) and step in value:
                    found.append((value[step], (*keys, step), key))
            elif isinstance(value, dict):
                found += [(member, (*keys, name), name) for name, member in value.items()]
            elif isinstance(value, list):
                found += [(element, (*keys, index), key) for index, element in enumerate(value)]
    return found


class TimedQuery:
    """A compiled JSONPath. The constructor raises ValueError if the text is not a path, or is past a limit."""

    def __init__(self, text: str) -> None:
        try:
            query = _Environment().compile(text)
        except Exception:  # the library lets errors of several kinds through
            query = None
        if not isinstance(query, jsonpath.JSONPath):
            raise ValueError(f"'{text}' is not a JSONPath. Write it like $.data.items or $['odd key']")
        _check_limits(query)
        selectors = [segment.selectors[0] for segment in query.segments]
        self._segments = query.segments
        # After a descent, a match's keys no longer line up with the segments.
        aligned = [] if _count_descents(query) else selectors
        self._wildcards = [index for index, item in enumerate(aligned) if isinstance(item, WildcardSelector | Filter)]
        self.is_singular = query.singular_query()
        self.names = [selector.name for selector in selectors if isinstance(selector, NameSelector)]
        self.is_only_names = self.is_singular and len(self.names) == len(selectors)
        is_plain = len(aligned) == sum(len(segment.selectors) for segment in query.segments)
        is_plain = is_plain and all(isinstance(item, NameSelector | WildcardSelector) for item in aligned)
        self._plain_steps = [item.name if isinstance(item, NameSelector) else None for item in aligned] * is_plain

    def find(self, document: Any, deadline: Deadline | None) -> list[_Found]:
        """Return each matching value, the keys that lead to it, and the last member name that a wildcard matched."""
        if self._plain_steps:
            return _follow(self._plain_steps, document)
        _time_limit.set(limit := _TimeLimit(deadline))
        root = jsonpath.JSONPathMatch(filter_context={}, obj=document, parent=None, path="$", parts=(), root=document)
        nodes: Iterable[jsonpath.JSONPathMatch] = [root]
        for segment in self._segments:
            nodes = limit.watch(segment.resolve(nodes))
        return [(node.obj, node.parts, self._wildcard_key(node.parts)) for node in nodes]

    def _wildcard_key(self, keys: tuple[str | int, ...]) -> str | None:
        matched = (keys[index] for index in reversed(self._wildcards) if index < len(keys))
        return next((key for key in matched if isinstance(key, str)), None)
