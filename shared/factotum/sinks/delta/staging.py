"""Stages the rows of an upsert into a Delta table. Their keys are in memory, and the rest is in scratch space."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from factotum.contracts.source import ChangeFields
from factotum.core.memory import Use
from factotum.formats.parquet import in_groups, release_memory
from factotum.sinks.delta.buckets import Buckets
from factotum.sinks.delta.delivered import NO_IDS, DeliveredKeys
from factotum.sinks.delta.keys import KeyIndex, flat, key_ids
from factotum.sinks.delta.merge import Merge
from factotum.sinks.delta.rows import EVERY_ROW, PickedRows, TableFiles
from factotum.sinks.delta.schema import DeltaColumn
from factotum.sinks.tables.rows import join_keys
from factotum.sinks.tables.stored import NO_RANK, Mask, RowBatch, RowPair, without

_BUCKET_BYTES = 8 * 1024 * 1024
_MEMORY_USE = Use("The keys of this upsert", "Load fewer rows in each run, or use replace")
_BYTES_PER_KEY, _COPIES_OF_A_KEY = 64, 3  # with its hash table


def differing(rows: pa.Table, alike: list[str], columns: list[str]) -> RowPair | None:
    """Return the numbers of two rows that agree in `alike`, and differ in all of `columns`."""
    ranges = rows.group_by(alike, use_threads=False).aggregate([(name, "min_max") for name in (*columns, "number")])
    for name in columns:
        ranges = ranges.filter(pc.not_equal(*ranges[f"{name}_min_max"].flatten()))
    return tuple(ranges["number_min_max"][0].as_py().values()) if ranges.num_rows else None


class DeltaStagedRows:
    """The `StagedRows` of a Delta table. A row's `position` counts from 0, in the order of arrival."""

    def __init__(
        self,
        files: TableFiles,
        delivered: DeliveredKeys,
        closing: contextlib.ExitStack,
        columns: Sequence[DeltaColumn],
        keys: Sequence[DeltaColumn],
        rows: Iterable[RowBatch],
    ) -> None:
        self._files, self._delivered, self._closing, self._columns, self._keys = (
            files,
            delivered,
            closing,
            columns,
            keys,
        )
        self._buckets = closing.enter_context(contextlib.closing(Buckets()))
        self._absences: set[int] = set()  # the indexes of the columns that some record does not mention
        self._has_ranks = False
        self._starts = [0]  # the position of each bucket's first row, and then the number of rows
        self._removed_members, self._removed_member_ids = ~EVERY_ROW, NO_IDS  # see `spread_over_groups`
        release_memory()  # of the source's read
        held = self._fill(rows)
        release_memory()
        self._is_removal = flat(held["removed"])
        self._is_live = pa.repeat(True, held.num_rows)
        self._index = KeyIndex(files, keys, held.columns[:-1])

    def _names(self, columns: Iterable[DeltaColumn]) -> list[str]:
        return [f"value{self._columns.index(column)}" for column in columns]

    def _fill(self, rows: Iterable[RowBatch]) -> pa.Table:
        """Spool the rows, and return their keys and whether they are removals."""
        names = [*self._names(self._keys), "removed"]
        types = [*(key.field.type for key in self._keys), pa.bool_()]
        held, size = [pa.schema(zip(names, types, strict=True)).empty_table()], 0
        for table in in_groups((self._as_arrow(batch) for batch in rows if len(batch)), _BUCKET_BYTES):
            self._buckets.add(len(self._starts) - 1, table)
            self._starts.append(self._starts[-1] + table.num_rows)
            # A copy, since a view would keep every other field in memory.
            held.append(pa.table([pa.concat_arrays(table[name].chunks) for name in names], names))
            size += _COPIES_OF_A_KEY * held[-1].nbytes + _BYTES_PER_KEY * table.num_rows
            self._files.writer.folder.run.memory.keep(_MEMORY_USE, size)
        return pa.concat_tables(held)

    def _as_arrow(self, batch: RowBatch) -> pa.RecordBatch:
        self._has_ranks |= batch.has_ranks
        self._absences.update(index for index, mask in batch.absent.items() if mask.true_count)
        present = pa.repeat(False, len(batch))
        arrays = {f"value{index}": array for index, array in enumerate(batch.arrays)}
        arrays |= {f"absent{index}": batch.absent.get(index, present) for index in range(len(batch.arrays))}
        facts = {"number": batch.numbers, "removed": batch.removed, "rank": batch.sortable_ranks()}
        return pa.record_batch(arrays | facts | {"combination": pa.repeat(batch.combination, len(batch))})

    def _read(self, is_wanted: Mask) -> Iterator[pa.Table]:
        """Yield some rows from scratch space, with their `position` and their keys' `group`."""
        for bucket, start in enumerate(self._starts[:-1]):
            end = self._starts[bucket + 1]
            for rows in self._buckets.read(bucket) if is_wanted[start:end].true_count else ():
                rows = rows.append_column("position", pa.arange(start, end)).append_column(
                    "group", self._index.groups[start:end]
                )
                if not self._has_ranks:
                    rows = rows.drop_columns("rank").append_column("rank", pa.repeat(NO_RANK, end - start))
                yield rows.filter(is_wanted[start:end])

    def _facts(self, is_wanted: Mask, **more: Callable[[pa.Table], pa.Array]) -> pa.Table:
        """Return all but the values of some rows, of which there must be one. Each of `more` computes a column."""
        names = ["position", "group", "number", "rank", "removed", "combination"]
        return pa.concat_tables(
            pa.table({name: rows[name] for name in names} | {name: compute(rows) for name, compute in more.items()})
            for rows in self._read(is_wanted)
        )

    def _ids_in(self, columns: Sequence[DeltaColumn]) -> Callable[[pa.Table], pa.Array]:
        return lambda rows: key_ids(columns, rows.select(self._names(columns)).columns)

    def _at(self, positions: pa.Array) -> Mask:
        return pc.is_in(pa.arange(0, len(self._is_live)), flat(positions))

    def _drop(self, positions: pa.Array) -> None:
        self._is_live = pc.and_not(self._is_live, self._at(positions))

    def _rows_with_keys_of(self, is_chosen: Mask) -> PickedRows:
        groups = pa.arange(0, len(self._index)).cast(self._index.groups.type)
        is_all = not is_chosen.false_count
        return self._index.rows_of(
            groups.is_valid() if is_all else pc.is_in(groups, self._index.groups.filter(is_chosen))
        )

    @functools.cached_property
    def _is_repeated(self) -> Mask:
        """Whether another row has each row's keys."""
        groups = self._index.groups
        if len(self._index) == len(groups):
            return pa.repeat(False, len(groups))
        distinct, counts = pc.value_counts(groups).flatten()
        return pc.is_in(groups, distinct.filter(pc.greater(counts, 1)))

    def _newest_first(self, is_wanted: Mask) -> pa.Table | None:
        """Return the facts of those wanted rows whose keys repeat, each with the position of the `newest` of them."""
        if not (is_wanted := pc.and_(is_wanted, self._is_repeated)).true_count:
            return None
        rows = self._facts(is_wanted).sort_by([("rank", "descending"), ("position", "descending")])
        return rows.append_column("newest", rows["position"].take(pc.index_in(rows["group"], flat(rows["group"]))))

    @property
    def has_row(self) -> PickedRows:
        return self._rows_with_keys_of(self._is_live)

    def has_exactly(self) -> PickedRows:
        return self.has_row

    def forget_ranks(self) -> None:
        self._has_ranks = False

    def find_collision(self) -> None:
        """Find none, since Delta compares text letter by letter."""

    def find_conflict(self) -> RowPair | None:
        def digests(rows: pa.Table) -> pa.Array:
            # A column that cannot be loaded has only nulls.
            values = [
                column.texts(flat(rows[f"value{at}"]))
                for at, column in enumerate(self._columns)
                if column.traits.ordering
            ]
            marks = [flat(rows[name]) for name in ("removed", *(f"absent{at}" for at in self._absences))]
            return pa.array(map(hash, join_keys([*values, *marks]).to_pylist()), pa.int64())

        if not (is_repeated := pc.and_(self._is_repeated, self._is_live)).true_count:
            return None
        rows = self._facts(is_repeated, digest=digests)
        return differing(rows, ["group", "rank"], ["digest"]) or differing(rows, ["group"], ["digest", "combination"])

    def newest_ranks(self, columns: Sequence[DeltaColumn]) -> pa.Table:
        """Return the `id` of each distinct value of some columns, with the highest rank among its rows as `rank_max`."""
        rows = self._facts(self._is_live, id=self._ids_in(columns))
        return rows.group_by("id").aggregate([("rank", "max")])

    def drop_outranked(
        self, columns: Sequence[DeltaColumn], newest: pa.Table, is_outranked: Callable[[pa.Array, pa.Array], Mask]
    ) -> None:
        """Drop rows by their own rank, and the rank that a table like that of `newest_ranks` has for their values."""
        if self._is_live.true_count:
            rows = self._facts(self._is_live, id=self._ids_in(columns))
            theirs = newest["rank_max"].take(pc.index_in(rows["id"], flat(newest["id"])))
            self._drop(rows["position"].filter(is_outranked(rows["rank"], theirs)))

    def drop_keys_of(self, kept: "DeltaStagedRows", *, by_rank: bool) -> None:
        if kept._is_live.true_count:
            is_outranked = pc.less_equal if by_rank else lambda _, theirs: theirs.is_valid()
            self.drop_outranked(self._keys, kept.newest_ranks(self._keys), is_outranked)

    def spread_over_groups(self) -> None:
        if len(self._keys) != 2:
            return
        group, member = self._keys
        own = [rows.filter(rows[self._names([member])[0]].is_null()) for rows in self._read(self._is_live)]
        if not (own := [rows.combine_chunks().to_batches()[0] for rows in own if rows.num_rows]):
            return
        self._drop(pa.concat_arrays([rows["position"] for rows in own]))
        indexes = range(len(self._columns))
        batches = (
            RowBatch(
                [rows[f"value{at}"] for at in indexes],
                rows["number"],
                rows["removed"],
                [None] * rows.num_rows,
                {at: rows[f"absent{at}"] for at in indexes},
            )
            for rows in own
        )
        others = [at for at in indexes if self._columns[at] is not member]
        columns, rows = [self._columns[at] for at in others], (batch.select(others) for batch in batches)
        groups = DeltaStagedRows(self._files, self._delivered, self._closing, columns, [group], rows)
        groups.merge(keeps_absent=True, inserts=False)
        self._removed_members = groups._rows_with_keys_of(groups._is_removal) & ~self.has_row
        self._removed_member_ids = self.ids_of(self._removed_members)

    def merge(self, *, keeps_absent: bool, inserts: bool = True) -> int:
        older = None
        if versions := self._newest_first(
            pc.and_not(self._is_live, self._is_removal) if keeps_absent else self._is_live
        ):
            older = versions.filter(pc.not_equal(versions["position"], versions["newest"]))
            self._drop(older["position"])
        is_due = pc.and_not(self._is_live, self._is_removal)
        absences = self._absences if keeps_absent else set()
        with contextlib.closing(Merge(self._files, self._columns, absences, self._starts)) as merge:
            if older and absences:
                merge.note_older(older, self._read(self._at(older["position"])))
            replaced = self._rows_with_keys_of(is_due)
            masks = self._files.picked(replaced)
            merge.note_replaced(masks, self._positions_of(self._index.groups_in(masks), is_due))
            self._files.delete(replaced)
            rows = (merge.merged(some, inserts=inserts) for some in self._read(is_due))
            self._files.add(self._files.writer.write_rows(self._files.schema, rows))
        return older.num_rows if older else 0

    def _positions_of(self, groups: pa.Array, is_due: Mask) -> pa.Array:
        if len(self._index) == len(is_due):  # groups are numbered in the order of arrival
            return groups.cast(pa.int64())
        return pc.indices_nonzero(is_due).cast(pa.int64()).take(pc.index_in(groups, self._index.groups.filter(is_due)))

    def count_removals(self) -> int:
        return int(pc.and_(self._is_live, self._is_removal).true_count) + len(self._removed_member_ids)

    def delete_flagged(self) -> int:
        if versions := self._newest_first(self._is_live):
            is_older = pc.not_equal(versions["position"], versions["newest"])
            self._drop(versions["position"].filter(pc.and_(is_older, versions["removed"])))
        return self._files.delete(self._rows_with_keys_of(pc.and_(self._is_live, self._is_removal)))

    def _staged_ids(self, is_wanted: Mask) -> pa.Array:
        return pa.concat_arrays([NO_IDS, *map(self._ids_in(self._keys), self._read(is_wanted))])

    def apply_removals(self, source: ChangeFields, was_rejected: PickedRows, *, has_everything: bool) -> int:
        is_removal, ours = pc.and_(self._is_live, self._is_removal), self._delivered.of(source.owner)
        present = self._staged_ids(pc.and_not(self._is_live, self._is_removal))
        if has_everything:
            gone, candidates = without(without(ours, present), self.ids_of(was_rejected)), EVERY_ROW
        else:
            removed = pa.concat_arrays([self._staged_ids(is_removal), self._removed_member_ids])
            gone, candidates = (
                removed.filter(pc.is_in(removed, ours)),
                self._rows_with_keys_of(is_removal) | self._removed_members,
            )
        self._delivered.change(source.owner, added=present, removed=gone)
        return self._files.delete(candidates & self.with_ids(gone))

    def ids_of(self, rows: PickedRows) -> pa.Array:
        batches = self._files.select(self._files.picked(rows), self._keys)
        return pa.concat_arrays([NO_IDS, *(key_ids(self._keys, batch.columns) for batch in batches)])

    def with_ids(self, ids: pa.Array) -> PickedRows:
        return self._files.where(
            self._keys, lambda arrays: pc.is_in(key_ids(self._keys, arrays), ids), lambda _: bool(len(ids))
        )
