"""Holds the parents of one read in memory, for `parentKeys` on a Delta table."""

from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from factotum.sinks.delta.keys import flat, key_ids, rows_like
from factotum.sinks.delta.rows import TableFiles
from factotum.sinks.delta.schema import DeltaColumn
from factotum.sinks.delta.staging import DeltaStagedRows, differing
from factotum.sinks.tables.stored import NO_RANK, RowBatch


class DeltaParents:
    """The `StagedParents` of a Delta table."""

    def __init__(
        self,
        files: TableFiles,
        keys: Sequence[DeltaColumn],
        outer_keys: Sequence[DeltaColumn],
        rows: Iterable[RowBatch],
        stage: Callable[[Iterable[RowBatch]], DeltaStagedRows],
    ) -> None:
        self._keys, self._stage = keys, stage
        self._key_names = [f"key{at}" for at in range(len(keys))]
        self._names = [*self._key_names, *(f"outer{at}" for at in range(len(outer_keys)))]
        none = RowBatch.of(
            [pa.nulls(0, kind) for kind in (*(key.field.type for key in (*keys, *outer_keys)), pa.int64(), pa.int64())]
        )
        parents = pa.concat_tables([self._distinct(none), *map(self._distinct, rows)])
        parents = parents.append_column("id", key_ids(keys, parents.select(self._key_names).columns))
        self._newest = parents.filter(parents["lists"]).group_by("id").aggregate([("rank", "max")])
        # A parent that no record lists children for keeps all its records.
        newest = self._newest["rank_max"].take(pc.index_in(parents["id"], flat(self._newest["id"])))
        self._parents = parents.filter(pc.equal(parents["rank"], newest).fill_null(True))
        listing, omitting = (self._parents.filter(pc.equal(self._parents["lists"], lists)) for lists in (True, False))
        self.conflict = differing(listing, ["id"], ["origin"])
        self.lists_children_of_row = rows_like(files, keys, [], listing.select(self._key_names))
        self.omits_array_of_row = rows_like(files, keys, outer_keys, omitting.select(self._names))

    def _distinct(self, batch: RowBatch) -> pa.Table:
        """Return a batch's parents, which come once for each child."""
        *values, lists, origin = batch.arrays
        lists = lists.cast(pa.bool_())
        values[len(self._keys) :] = [pc.if_else(lists, None, outer) for outer in values[len(self._keys) :]]
        facts = {"lists": lists, "origin": origin, "removed": batch.removed, "rank": batch.sortable_ranks()}
        rows = pa.table(dict(zip(self._names, values, strict=True)) | facts | {"number": batch.numbers})
        distinct = rows.group_by(rows.column_names[:-1], use_threads=False).aggregate([("number", "min")])
        return distinct.rename_columns({"number_min": "number"})

    @property
    def rows(self) -> DeltaStagedRows:
        return self._stage(
            RowBatch(some.select(self._key_names).columns, some["number"], some["removed"], [None] * some.num_rows)
            for some in self._parents.to_batches()
        )

    def drop_outdated(self, children: DeltaStagedRows) -> None:
        if pc.any(pc.not_equal(self._newest["rank_max"], NO_RANK)).as_py():
            children.drop_outranked(self._keys, self._newest, pc.less)
