"""Applies `unrollBy`, which makes a row of each element of an array."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from factotum.core.text import exact
from factotum.core.text.paths import FieldPath, names_in
from factotum.table import native
from factotum.table.block import ColumnBlock
from factotum.table.pivot import BATCH_BYTES

BATCH_ROWS = 2000
# For each new row, the position of the row that it came from; and a function that gives the values of some new rows.
_Unrolled = tuple[pa.Array, Callable[[pa.Array], Any]]


class UnrolledRow(dict[str, Any]):
    """A row that has a digest of its record's children. The digest tells two versions of one parent apart."""

    __slots__ = ("origin",)
    origin: int


class Unroller:
    """Turns records into rows. In each row, one element takes the place of the array.

    A record whose array is empty gives one row, with null in that place.
    """

    def __init__(self, path: str | None, *, notes_origins: bool = False) -> None:
        self.notes_origins = notes_origins and bool(path)
        self.keys: FieldPath = tuple(names_in(path)) if path else ()
        self.outermost = self.keys  # the first array on the path
        self.found_array = False
        self.found_child = False

    def rows(self, records: list[Any]) -> Iterator[list[dict[str, Any]]]:
        """Yield the rows of some records, in lists of bounded length."""
        if set(map(type, records)) != {dict}:
            records = [record if isinstance(record, dict) else {"value": record} for record in records]
        if not self.keys:
            yield from (records[start : start + BATCH_ROWS] for start in range(0, len(records), BATCH_ROWS))
            return
        unrolled = itertools.chain.from_iterable(map(self._rows_of, records))
        while rows := list(itertools.islice(unrolled, BATCH_ROWS)):
            yield rows

    def blocks(self, block: ColumnBlock) -> Iterator[tuple[ColumnBlock, list[int]]]:
        """Yield a block's rows in blocks of bounded size, with their origins if those are noted. Types are kept."""
        name = self.keys[0] if self.keys else None
        if name is None or name not in block.columns:
            yield block, [_origin_of(None)] * block.rows if self.notes_origins else []
            return
        column, others = block.columns[name], replace(block, columns=block.columns | {name: [None] * block.rows})
        is_plain = isinstance(column, list) or (len(self.keys) > 1 and native.has_maps(column.type))
        parents, values_of = (
            self._unroll_values(native.to_list(column)) if is_plain else self._unroll_array(column, self.keys[1:])
        )
        origins = list(map(_origin_of, native.to_list(column))) if self.notes_origins else []
        # Each row may repeat all of its parent.
        most_rows = max(1, BATCH_BYTES // max(1, block.size // max(1, block.rows)))
        for start in range(0, max(1, len(parents)), most_rows):
            positions = pa.arange(start, min(len(parents), start + most_rows))
            indexes, values = parents.take(positions).to_pylist(), values_of(positions)
            rows, types = others.take(indexes), dict(block.types)
            if not isinstance(values, list) and (found := native.source_type_of(values)):
                types[name] = found
            yield (
                replace(rows, columns=rows.columns | {name: values}, types=types),
                [origins[at] for at in indexes] if origins else [],
            )

    def _unroll_values(self, values: list[Any]) -> _Unrolled:
        pairs = [(at, inner) for at, value in enumerate(values) for inner in self._unroll(value, self.keys[1:])]
        return pa.array([at for at, _ in pairs], pa.int64()), lambda rows: [pairs[row][1] for row in rows.to_pylist()]

    def _unroll_array(self, array: pa.Array, keys: FieldPath) -> _Unrolled:
        """Do what `_unroll` does, for all the values of an Arrow array."""
        if native.is_list(array.type):
            parents, elements = _elements_of(array)
            if not keys:
                self.found_array |= array.null_count < len(array)
                self.found_child |= elements.null_count < len(elements)
                return parents, elements.take
            if array.null_count < len(array):
                self.outermost = self.outermost[: len(self.keys) - len(keys)]
            inner_parents, values_of = self._unroll_array(elements, keys)
            return parents.take(inner_parents), values_of
        if not (keys and pa.types.is_struct(array.type) and keys[0] in array.type.names):
            self.found_child |= not keys and array.null_count < len(array)
            return pa.arange(0, len(array)), array.take
        members = dict(zip(array.type.names, array.flatten(), strict=True))
        parents, values_of = self._unroll_array(members[keys[0]], keys[1:])

        def structs_of(rows: pa.Array) -> pa.Array:
            own = parents.take(rows)
            arrays = [values_of(rows) if name == keys[0] else member.take(own) for name, member in members.items()]
            return pa.StructArray.from_arrays(arrays, list(members), mask=array.is_null().take(own))

        return parents, structs_of

    def _rows_of(self, record: dict[str, Any]) -> Iterator[dict[str, Any]]:
        if not self.notes_origins:
            yield from self._unroll(record, self.keys)
            return
        origin = _origin_of(record.get(self.keys[0]))
        for row in map(UnrolledRow, self._unroll(record, self.keys)):
            row.origin = origin
            yield row

    def _unroll(self, value: Any, keys: FieldPath) -> Iterator[Any]:
        """Yield a copy of a value for each element of the array at a path inside it."""
        if not keys:
            yield from self._children(value)
        elif isinstance(value, list):
            self.outermost = self.outermost[: len(self.keys) - len(keys)]
            for element in value or [None]:
                yield from self._unroll(element, keys)
        elif isinstance(value, dict) and keys[0] in value:
            yield from (value | {keys[0]: inner} for inner in self._unroll(value[keys[0]], keys[1:]))
        else:
            yield value

    def _children(self, value: Any) -> list[Any]:
        """Return an array's elements, or a list of one null if it is empty. Any other value is its own only element."""
        if isinstance(value, list):
            self.found_array = True
        children = value if isinstance(value, list) else [value]
        if any(child is not None for child in children):
            self.found_child = True
        return children or [None]


def _origin_of(value: Any) -> int:
    return hash(exact.encode_sorted(value))


def _elements_of(lists: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the position of each element's list, and the elements. A list that is empty or null gives one null."""
    parents: list[int] = []
    positions: list[int | None] = []
    start = 0
    for parent, length in enumerate(pc.list_value_length(lists).fill_null(0).to_pylist()):
        parents += [parent] * max(1, length)
        positions += range(start, start := start + length) if length else [None]
    return pa.array(parents, pa.int64()), lists.flatten().take(pa.array(positions, pa.int64()))
