"""Builds the rows that an upsert writes to a Delta table, from the staged rows and from those that they replace."""

import itertools
from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from factotum.formats.parquet import in_groups
from factotum.sinks.delta.buckets import Buckets
from factotum.sinks.delta.keys import flat
from factotum.sinks.delta.rows import FileMasks, TableFiles
from factotum.sinks.delta.schema import DeltaColumn
from factotum.sinks.tables.stored import without


class Merge:
    """Gathers the values that each staged row keeps, by the bucket of that row.

    A row keeps the table's columns that are not staged. In the columns at the indexes `absences`, it keeps the value of
    an older staged row, or else the table's, where its own record does not mention the field.
    """

    def __init__(
        self, files: TableFiles, columns: Sequence[DeltaColumn], absences: Collection[int], starts: list[int]
    ) -> None:
        """`starts` has the position of each bucket's first row, and then the number of rows."""
        self._files, self._absences = files, absences
        self._indexes = {column: index for index, column in enumerate(columns)}
        self._kept = [column for column in files.schema.columns if self._indexes.get(column, -1) in (-1, *absences)]
        sizes = (
            pa.repeat(pa.scalar(at, pa.int32()), end - start)
            for at, (start, end) in enumerate(itertools.pairwise(starts))
        )
        self._bucket_of = pa.concat_arrays([pa.array([], pa.int32()), *sizes])
        self._older, self._replaced = Buckets(), Buckets()

    def close(self) -> None:
        self._older.close()
        self._replaced.close()

    def note_older(self, newest_first: pa.Table, rows: Iterable[pa.Table]) -> None:
        """Take the staged rows that newer ones replace. `newest_first` has the `position` of each, and of its `newest`."""
        for some in rows:
            age = flat(pc.index_in(some["position"], flat(newest_first["position"])))
            newest = flat(newest_first["newest"].take(age))
            self._older.add_each(
                self._bucket_of.take(newest), some.append_column("age", age).append_column("newest", newest)
            )

    def note_replaced(self, masks: FileMasks, positions: pa.Array) -> None:
        """Take the table's rows that are replaced, with the position of the staged row for each."""
        if not self._kept:
            self._replaced.add_each(self._bucket_of.take(positions), pa.table({"position": positions}))
            return
        for rows in in_groups(self._files.select(masks, self._kept)):
            own, positions = positions[: rows.num_rows], positions[rows.num_rows :]
            self._replaced.add_each(self._bucket_of.take(own), rows.add_column(0, "position", own))

    def merged(self, rows: pa.Table, *, inserts: bool) -> pa.RecordBatch:
        """Return the table's rows for one bucket's staged rows. A key that the table has twice stays there twice."""
        bucket, positions = self._bucket_of[rows["position"][0].as_py()].as_py(), flat(rows["position"])
        replaced = list(self._replaced.read(bucket))
        old = pa.concat_tables(replaced) if replaced else None
        matched = flat(pc.index_in(old.column(0), positions)) if old else pa.array([], pa.int32())
        every = pa.arange(0, len(positions)).cast(pa.int32())
        new = without(every, matched) if inserts else every[:0]
        order = pc.sort_indices(sources := pa.concat_arrays([matched, new]))
        sources = sources.take(order)  # for each row to write, its staged row
        origins = pc.if_else(pc.less(order, len(matched)), order, None)  # and the row that it replaces, if any
        older = pa.concat_tables(found).sort_by("age") if (found := list(self._older.read(bucket))) else None
        arrays = {}
        for column in self._files.schema.columns:
            if column in self._kept:
                kept = (
                    flat(old.column(1 + self._kept.index(column)).take(origins))
                    if old
                    else pa.nulls(len(order), column.field.type)
                )
            if (index := self._indexes.get(column)) is None:
                arrays[column.name] = kept
            elif index in self._absences:
                values, absent = _inherit(rows, older, index)
                arrays[column.name] = pc.if_else(absent.take(sources), kept, values.take(sources))
            else:
                arrays[column.name] = flat(rows[f"value{index}"].take(sources))
        return pa.record_batch(arrays)


def _inherit(rows: pa.Table, older: pa.Table | None, index: int) -> tuple[pa.Array, pa.Array]:
    """Return a column with each absent value taken from the newest older row that has one, and what is still absent."""
    values, absent = flat(rows[f"value{index}"]), flat(rows[f"absent{index}"])
    if not older:
        return values, absent
    giving = older.filter(pc.invert(older[f"absent{index}"]))
    found = flat(pc.index_in(rows["position"], flat(giving["newest"])))
    return pc.if_else(absent, flat(giving[f"value{index}"]).take(found), values), pc.and_(absent, found.is_null())
