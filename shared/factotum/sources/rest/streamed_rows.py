"""Follows a path through the outline of a large document, and gives the rows at its end in batches.

Names and wildcards are followed through values of any size. For any other step, the value is loaded whole.
"""

import copy
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from factotum.contracts.reader import MAX_RECORD_BYTES
from factotum.core.records import PackedRecords
from factotum.core.run import Run
from factotum.core.text.paths import JsonLocation, JsonPath, parse_path, value_at
from factotum.guards.nested_lists import refuse_cut_lists
from factotum.sources.rest.document import LongArray, LongObject, is_shortened, record_too_large

FIRST_SELECTOR = re.compile(r"\.?(?=\[\s*[*?])|(?=(?<!\.)\.\*)|$")  # before the first [*], [?…] or .*
EVERY_ELEMENT = "$[*]"
_FIRST_WILDCARD = re.compile(r"\$(\[\s*\*\s*\]|\.\*)")
_SAMPLE_ROWS = 20
_Batch = Sequence[Any] | dict[str, Any]  # some members of an array or an object


@dataclass(frozen=True)
class RowStream:
    """Gives the rows that a path would give if the whole value were in memory.

    In each method, `key` is the last name that a wildcard has matched on the way.
    """

    run: Run
    rows_of: Callable[..., list[Any]]  # turns matches into rows
    spread: bool  # an array at the end of the path gives its elements
    sizes: Mapping[str, int] | None  # for the check of lists that an API has cut short. None if they need no check

    def rows(self, path: str, value: Any, key: str | None = None) -> Iterator[Sequence[Any]]:
        """Yield the rows at a path inside a value."""
        head, rest = FIRST_SELECTOR.split(path, maxsplit=1)
        needs_the_whole = ".." in path[: len(head) + 1] or "$" in rest
        if not is_shortened(value) or needs_the_whole or not can_follow(parse_path(head), value):
            yield self._rows_in_memory(path, load_whole(value), key)
            return
        self._refuse_cut_lists(path, value)
        for found in (match.value for match in parse_path(head).matches(value)):
            if rest:
                for batch in _batches_of(found):
                    yield from self.rows_of_batch(f"${rest}", batch, key)
            elif self.spread and isinstance(found, LongArray):
                yield from (self._rows_in_memory(EVERY_ELEMENT, batch, key, spread=False) for batch in found.batches())
            else:
                yield self._rows_in_memory("$", load_whole(found), key)

    def rows_of_batch(self, path: str, batch: _Batch, key: str | None = None) -> Iterator[Sequence[Any]]:
        """Yield the rows in some members of a value, for a path that starts with a wildcard or a filter."""
        if not holds_an_outline(batch):
            yield self._rows_in_memory(path, batch, key)
            return
        name, member = next(iter(batch.items())) if isinstance(batch, dict) else (key, batch[0])
        if wildcard := _FIRST_WILDCARD.match(path):
            yield from self.rows(f"${path[wildcard.end() :]}", member, name)
        else:
            yield self._rows_in_memory(
                path, load_whole(batch) if isinstance(batch, dict) else [load_whole(member)], key
            )

    def _rows_in_memory(self, path: str, value: Any, key: str | None, *, spread: bool = True) -> Sequence[Any]:
        spread = spread and self.spread
        if isinstance(value, PackedRecords):
            if path == EVERY_ELEMENT and key is None and not spread:
                return value
            value = value.decoded
        self._refuse_cut_lists(path, value)
        if key is not None:  # so that the key is found by the same rule as in a whole document
            path, value = f"$.*{path[1:]}", {key: value}
        return self.rows_of(parse_path(path).matches(value, self.run.deadline), spread=spread)

    def _refuse_cut_lists(self, path: str, value: Any) -> None:
        if self.sizes is not None:
            refuse_cut_lists(self.run.report, [value], parse_path(path).names, self.sizes)


def holds_an_outline(batch: _Batch) -> bool:
    """Tell whether a batch is one member that is too large to be held."""
    members = batch.values() if isinstance(batch, dict) else batch
    return isinstance(batch, dict | list) and len(batch) == 1 and is_shortened(*members)


def can_follow(path: JsonPath, outline: Any) -> bool:
    """Tell whether a path surely leads to the same place in an outline as in the whole value."""
    if not path.is_singular:
        return False
    matches = path.matches(outline)
    if not matches and not path.is_only_names:
        return False
    holders = holders_on(outline, matches[0].keys if matches else tuple(path.names))
    counts_from_the_end = "[-" in path.text.replace(" ", "")
    return not any(isinstance(one, LongObject) or (counts_from_the_end and lacks_elements(one)) for one in holders)


def holders_on(value: Any, keys: JsonLocation) -> list[Any]:
    """List the arrays and objects that some keys lead through."""
    return [value_at(value, keys[:depth]) for depth in range(len(keys))]


def lacks_elements(value: Any) -> bool:
    return isinstance(value, LongArray) and len(value) < value.length


def _batches_of(value: Any) -> Iterator[_Batch]:
    """Yield a value's members in batches, with each outline in a batch of its own."""
    if isinstance(value, LongArray | LongObject):
        yield from value.outlined_batches()
    elif isinstance(value, dict):
        for are_outlines, group in itertools.groupby(value.items(), lambda member: is_shortened(member[1])):
            members = dict(group)
            yield from ({name: members[name]} for name in members) if are_outlines else [members]
    elif isinstance(value, list):
        yield value


def load_whole(value: Any) -> Any:
    """Return the value that an outline stands for, unless it is too large to be a record."""
    if _size_left_out(value) > MAX_RECORD_BYTES:
        raise record_too_large()
    if isinstance(value, LongArray):
        return list(itertools.chain.from_iterable(value.batches()))
    return {name: load_whole(member) for name, member in value.items()} if is_shortened(value) else value


def _size_left_out(value: Any) -> int:
    if isinstance(value, LongArray | LongObject):
        return value.size
    return sum(map(_size_left_out, value.values())) if isinstance(value, dict) else 0


def as_long_array(batches: Callable[[], Iterator[Sequence[Any]]]) -> list[Any]:
    """Count a stream of rows, and return it as an array that streams them again."""
    rows = LongArray()
    rows.length, rows.batches = 0, batches
    for batch in batches():
        rows.extend(() if rows else batch[:_SAMPLE_ROWS])
        rows.length += len(batch)
    return rows if lacks_elements(rows) else list(rows)


def with_outlines(array: list[Any]) -> list[Any]:
    """Return an array whose batches may hold outlines, since rows are still to be picked out of its elements."""
    if isinstance(array, LongArray):
        array = copy.copy(array)
        array.batches = array.outlined_batches
    return array
