"""Picks and deletes rows in the files of a Delta table. A file is rewritten once, when the load is complete."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from factotum.core.parallel import chain_in_parallel, produce_ahead
from factotum.formats.delta.files import read_file, rows_in
from factotum.formats.delta.snapshot import Bounds, DataFile
from factotum.formats.parquet import release_memory
from factotum.sinks.delta.schema import DeltaColumn, DeltaSchema
from factotum.sinks.delta.writer import FileWriter
from factotum.sinks.tables.stored import ColumnArrays, Mask

FileMask: TypeAlias = "Mask | bool"  # a boolean for each row, or one for all if they are alike
FileMasks = dict[DataFile, FileMask]
_SCAN_BYTES = 24 * 1024 * 1024  # each test of membership builds its hash table anew, so it gets many rows
_FILES_AT_ONCE, _BYTES_AT_ONCE = 8, 16 * 1024 * 1024


def _both(first: FileMask, second: FileMask) -> FileMask:
    if isinstance(first, bool):
        return second if first else False
    if isinstance(second, bool):
        return first if second else False
    return simplest(pc.and_(first, second))


def _opposite(mask: FileMask) -> FileMask:
    return not mask if isinstance(mask, bool) else pc.invert(mask)


def simplest(mask: Mask) -> FileMask:
    return mask if mask.true_count and mask.false_count else bool(mask.true_count)


def _in_chunks(batches: Iterable[tuple[DataFile, pa.RecordBatch]]) -> Iterator[list[tuple[DataFile, pa.RecordBatch]]]:
    some, size = [], 0
    for pair in batches:
        some.append(pair)
        if (size := size + pair[1].nbytes) >= _SCAN_BYTES:
            yield some
            some, size = [], 0
    yield from filter(None, [some])


@dataclass(frozen=True)
class PickedRows:
    """The `RowFilter` of a Delta table. A file is read only if the filters before have left it in doubt."""

    masks: Callable[[list[DataFile]], FileMasks]

    def __and__(self, other: "PickedRows") -> "PickedRows":
        def masks(files: list[DataFile]) -> FileMasks:
            first = self.masks(files)
            second = other.masks([file for file in files if first[file] is not False])
            return {file: _both(first[file], second.get(file, False)) for file in files}

        return PickedRows(masks)

    def __invert__(self) -> "PickedRows":
        return PickedRows(lambda files: {file: _opposite(mask) for file, mask in self.masks(files).items()})

    def __or__(self, other: "PickedRows") -> "PickedRows":
        return ~(~self & ~other)


EVERY_ROW = PickedRows(lambda files: dict.fromkeys(files, True))


class TableFiles:
    """The files of a table as a load has changed them so far, with the rows that each still has."""

    def __init__(self, writer: FileWriter, schema: DeltaSchema, committed: list[DataFile]) -> None:
        self.writer, self.schema, self._folder, self._committed = writer, schema, writer.folder, committed
        self._kept: FileMasks = dict.fromkeys(committed, True)
        self._rows_in = functools.cache(functools.partial(rows_in, self._folder))

    def bounds(self, file: DataFile, column: DeltaColumn) -> Bounds | None:
        """Return the range of a column's values in a file, if the log shows it."""
        if column.name in self.schema.widened:
            return None
        if (value := file.partition.get(column.name)) is not None:
            return (pa.scalar(value, column.field.type),) * 2
        return file.bounds(column.name)

    def read(
        self, files: Collection[DataFile], columns: Sequence[DeltaColumn]
    ) -> Iterator[tuple[DataFile, pa.RecordBatch]]:
        """Yield every stored row of some files, deleted or not, while the next files download."""
        schema = pa.schema([column.field.with_nullable(True) for column in columns])
        streams = (zip(itertools.repeat(file), read_file(self._folder, file, schema)) for file in files)
        largest = max((file.size for file in files), default=0)
        width = max(1, min(_FILES_AT_ONCE, _BYTES_AT_ONCE // (largest + 1)))
        return chain_in_parallel(self._folder.run.deadline, streams, width)

    def scan(
        self, files: list[DataFile], columns: Sequence[DeltaColumn], compute: Callable[[ColumnArrays], pa.Array]
    ) -> Iterator[tuple[DataFile, pa.Array]]:
        """Compute a value for each stored row of some files. Yield the values in order, in pieces of one file each."""
        for some in produce_ahead(self._folder.run.deadline, _in_chunks(self.read(files, columns))):
            release_memory()
            values, start = compute(pa.Table.from_batches([batch for _, batch in some]).columns), 0
            for file, batch in some:
                yield file, pa.chunked_array(values.slice(start, batch.num_rows)).combine_chunks()
                start += batch.num_rows

    def may_have(self, file: DataFile, column: DeltaColumn, values: pa.Array) -> bool:
        """Say whether the log leaves it possible that a file has one of some values."""
        if not (len(values) and (bounds := self.bounds(file, column))):
            return bool(len(values))
        return bool(pc.and_(pc.greater_equal(values, bounds[0]), pc.less_equal(values, bounds[1])).true_count)

    def among(self, column: DeltaColumn, values: pa.Array) -> PickedRows:
        may_match = functools.partial(self.may_have, column=column, values=values)
        return self.where([column], lambda arrays: pc.is_in(arrays[0], values, skip_nulls=True), may_match)

    def where(
        self,
        columns: Sequence[DeltaColumn],
        test: Callable[[ColumnArrays], Mask],
        may_match: Callable[[DataFile], bool] = lambda _: True,
    ) -> PickedRows:
        """Pick the rows that pass a test. Each file is read once at most, and not if its partition or `may_match` tells."""
        known: FileMasks = {}

        def masks(files: list[DataFile]) -> FileMasks:
            for file in (file for file in files if file not in known):
                if all(column.is_partition for column in columns):
                    values = [
                        pa.chunked_array([[file.partition[column.name]]]).cast(column.field.type) for column in columns
                    ]
                    known[file] = bool(test(values)[0].as_py())
                elif not may_match(file):
                    known[file] = False
            pieces = defaultdict(list)
            for file, mask in self.scan([file for file in files if file not in known], columns, test):
                pieces[file].append(mask.fill_null(False))
            known.update({file: simplest(pa.concat_arrays(masks)) for file, masks in pieces.items()})
            return {file: known.setdefault(file, False) for file in files}

        return PickedRows(masks)

    def picked(self, rows: PickedRows) -> FileMasks:
        """Return the masks of the files that still have some of these rows."""
        masks = (PickedRows(lambda _: self._kept) & rows).masks(list(self._kept))
        return {file: mask for file, mask in masks.items() if mask is not False}

    def _count(self, masks: FileMasks) -> int:
        return sum(self._rows_in(file) if mask is True else pa.array(mask).true_count for file, mask in masks.items())

    def count(self, rows: PickedRows) -> int:
        return self._count(self.picked(rows))

    def has_rows(self, rows: PickedRows) -> bool:
        return any(mask is not True or self._rows_in(file) for file, mask in self.picked(rows).items())

    def delete(self, rows: PickedRows) -> int:
        masks = self.picked(rows)
        self._kept |= {file: _both(self._kept[file], _opposite(mask)) for file, mask in masks.items()}
        return self._count(masks)

    def select(self, masks: FileMasks, columns: Sequence[DeltaColumn]) -> Iterator[pa.RecordBatch]:
        """Yield some columns of the rows that the masks pick, in order."""
        starts: dict[DataFile, int] = defaultdict(int)
        for file, batch in self.read(masks, columns):
            mask, start = masks[file], starts[file]
            starts[file] += batch.num_rows
            yield batch if isinstance(mask, bool) else batch.filter(mask.slice(start, batch.num_rows))

    def add(self, files: Iterable[DataFile]) -> None:
        self._kept |= dict.fromkeys(files, True)

    def rewrite(self) -> tuple[list[DataFile], list[DataFile]]:
        """Rewrite the files that have lost rows or have a widened column. Return the files to remove, and to add."""
        committed, files = set(self._committed), []
        for file, mask in self.picked(EVERY_ROW).items():
            if mask is True and not (self.schema.needs_rewrite and file in committed):
                files.append(file)
            else:  # each by itself, so that the table stays as well ordered as it was
                files += self.writer.write_partition(
                    self.schema, file.partition, self.select({file: mask}, self.schema.columns)
                )
        staying = set(files)
        removed = [file for file in self._committed if file not in staying]
        added = [file for file in files if file not in committed]
        return removed, added
