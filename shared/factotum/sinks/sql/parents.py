"""Stages the parents of one read in a temporary table, for `parentKeys`."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from factotum.sinks.sql.dialects.base import SqlColumns, SqlCondition
from factotum.sinks.sql.staged import SqlStagedRows
from factotum.sinks.sql.writes.staging import StagingTable, TemporaryTables
from factotum.sinks.sql.writes.upsert import two_rows_differing_in
from factotum.sinks.tables.stored import RowBatch, RowPair


class SqlParents:
    """The `StagedParents` of a SQL table."""

    def __init__(
        self,
        temp_tables: TemporaryTables,
        table: sa.Table,
        keys: SqlColumns,
        outer_keys: SqlColumns,
        rows: Iterable[RowBatch],
    ) -> None:
        mark: sa.Column[Any] = sa.Column("factotum_lists_children", sa.Integer)
        origin: sa.Column[Any] = sa.Column("factotum_origin", sa.BigInteger)
        self.rows = self._staging = SqlStagedRows(
            temp_tables, table, [*keys, *outer_keys, mark, origin], keys, [*outer_keys, mark]
        )
        self._lists_children = self._staging.staged[mark.name]
        self._outer_keys = [(key, self._staging.staged[key.name]) for key in outer_keys]
        self.conflict: RowPair | None = None
        self._staging.fill(rows)
        if self._staging.has_repeated_keys:
            if self._staging.has_ranks:
                self._keep_newest()
            origins, alike = [self._staging.staged[origin.name]], [self._staging.rows.c.spelling]
            self.conflict = two_rows_differing_in(self._staging, origins, alike, self._lists_children == 1)
            self._drop_repeats()
        self._staging.prepare_for_joins(self._lists_children, *(staged for _, staged in self._outer_keys))

    def _keep_newest(self) -> None:
        """Keep each parent's newest record that has the array.

        If no record of the parent has the array, keep them all.
        """
        staging, staged_row = self._staging, self._staging.rows.c
        rank_if_listing = sa.case((self._lists_children == 1, staged_row.row_rank))
        newest = sa.func.max(rank_if_listing).over(partition_by=staging.staged_keys)
        ranked = sa.select(staged_row.row_no, staged_row.row_rank, newest.label("newest")).subquery("ranked")
        staging.delete_rows(sa.select(ranked.c.row_no).where(ranked.c.row_rank != ranked.c.newest))

    def _drop_repeats(self) -> None:
        """Keep one of each set of identical rows.

        A parent is staged once for each child, which would make joins quadratic.
        """
        staging, staged_row = self._staging, self._staging.rows.c
        outer_keys = (sa.case((self._lists_children == 0, staged)) for _, staged in self._outer_keys)
        alike = [*staging.staged_keys, staged_row.spelling, staged_row.removed, self._lists_children, *outer_keys]
        place = sa.func.row_number().over(partition_by=alike, order_by=staged_row.row_no)
        placed = sa.select(staged_row.row_no, place.label("place")).subquery("placed")
        staging.delete_rows(sa.select(placed.c.row_no).where(placed.c.place > 1))

    @property
    def lists_children_of_row(self) -> SqlCondition:
        return self._staging.has_exactly(self._lists_children == 1)

    @property
    def omits_array_of_row(self) -> SqlCondition:
        # One test for each set of outer keys that such rows give, since no index serves "is null, or is equal".
        cases = []
        for are_given in self._outer_keys_given():
            pairs = zip(self._outer_keys, are_given, strict=True)
            matches = (key == staged if is_given else staged.is_(None) for (key, staged), is_given in pairs)
            cases.append(self._staging.has_exactly(self._lists_children == 0, *matches))
        return sa.or_(sa.false(), *cases)

    def _outer_keys_given(self) -> Sequence[Sequence[Any]]:
        """Return the patterns of outer keys among rows that lack the array. A 1 marks a key that has a value."""
        if not self._outer_keys:
            return [()]
        are_given = (sa.case((staged.is_(None), 0), else_=1) for _, staged in self._outer_keys)
        return self._staging.connection.execute(sa.select(*are_given).where(self._lists_children == 0).distinct()).all()

    def drop_outdated(self, children: StagingTable) -> None:
        parents = self._staging
        same_parent = (staged == children.staged[key.name] for key, staged in parents.keys)
        is_newer = parents.rows.c.row_rank > children.rows.c.row_rank
        is_outdated = sa.exists().where(*same_parent, is_newer, self._lists_children == 1).correlate(children.rows)
        if parents.has_ranks and parents.connection.execute(children.rows.delete().where(is_outdated)).rowcount:
            children.prepare_for_joins()
