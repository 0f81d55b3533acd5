"""Finds the rows of a Delta table that have certain keys, by partition and statistics first."""

import functools
import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from factotum.formats.delta.snapshot import DataFile
from factotum.sinks.delta.rows import EVERY_ROW, FileMasks, PickedRows, TableFiles, simplest
from factotum.sinks.delta.schema import DeltaColumn
from factotum.sinks.tables.rows import join_keys
from factotum.sinks.tables.stored import ColumnArrays, Mask


def flat(values: "pa.Array | pa.ChunkedArray") -> pa.Array:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def key_ids(keys: Sequence[DeltaColumn], arrays: ColumnArrays) -> pa.Array:
    """Return each row's keys as bytes that are the same on every run."""
    return join_keys([key.texts(flat(array)) for key, array in zip(keys, arrays, strict=True)])


class _Matches(NamedTuple):
    is_match: Mask  # for each row of a file
    groups: pa.Array  # for each match


class KeyIndex:
    """The distinct keys of some rows, which are numbered as groups. This is all of an upsert that memory holds."""

    def __init__(self, files: TableFiles, keys: Sequence[DeltaColumn], arrays: ColumnArrays) -> None:
        self._files, self._keys = files, keys
        coded = flat(self._comparable(arrays)).dictionary_encode(null_encoding="encode")
        self.groups, self._distinct = coded.indices, coded.dictionary  # the first has each row's group
        self._values = [self._distinct] if len(keys) == 1 else [array.unique() for array in arrays]
        self._matches: dict[DataFile, _Matches | None] = {}

    def __len__(self) -> int:
        return len(self._distinct)

    def _comparable(self, arrays: ColumnArrays) -> pa.Array:
        return arrays[0] if len(arrays) == 1 else key_ids(self._keys, arrays)

    def _may_be_in(self, file: DataFile) -> bool:
        return all(self._files.may_have(file, *pair) for pair in zip(self._keys, self._values, strict=True))

    def _match(self, files: list[DataFile]) -> None:
        def groups_of(arrays: ColumnArrays) -> pa.Array:
            return pc.index_in(self._comparable(arrays), self._distinct, skip_nulls=True)

        new, pieces = [file for file in files if file not in self._matches], defaultdict(list)
        for file, groups in self._files.scan(list(filter(self._may_be_in, new)), self._keys, groups_of):
            pieces[file].append((groups.is_valid(), groups.drop_null()))
        for file in new:
            self._matches[file] = (
                _Matches(*map(pa.concat_arrays, zip(*pieces[file], strict=True))) if pieces[file] else None
            )

    def rows_of(self, is_chosen: Mask) -> PickedRows:
        """Pick the table's rows that have the keys of some groups."""

        def masks(files: list[DataFile]) -> FileMasks:
            found: FileMasks = dict.fromkeys(files, False)
            self._match(files if is_chosen.true_count else [])
            for file in files:
                if (matches := self._matches.get(file)) and (chosen := is_chosen.take(matches.groups)).true_count:
                    found[file] = simplest(pc.replace_with_mask(matches.is_match, matches.is_match, chosen))
            return found

        return PickedRows(masks)

    def groups_in(self, masks: FileMasks) -> pa.Array:
        """Return the group of each row that some results of `rows_of` pick, in order."""
        groups = [pa.array([], self.groups.type)]
        for file, mask in masks.items():
            matches = self._matches[file]
            assert matches
            groups.append(
                matches.groups if isinstance(mask, bool) else matches.groups.filter(mask.filter(matches.is_match))
            )
        return pa.concat_arrays(groups)


def rows_like(
    files: TableFiles, keys: Sequence[DeltaColumn], optional: Sequence[DeltaColumn], rows: pa.Table
) -> PickedRows:
    """Pick the table's rows that equal one of `rows`, which has `keys` and then `optional`, where null is any value."""
    columns, filters = [*keys, *optional], [~EVERY_ROW]
    patterns = join_keys([flat(values).is_valid() for values in rows.columns])
    for pattern in patterns.unique():
        some = rows.filter(pc.equal(patterns, pattern))
        given = [at for at, values in enumerate(some.columns) if not values.null_count]
        if given[: len(keys)] == list(range(len(keys))):
            index = KeyIndex(files, [columns[at] for at in given], some.select(given).columns)
            filters.append(index.rows_of(pa.repeat(True, len(index))))
    return functools.reduce(operator.or_, filters)
