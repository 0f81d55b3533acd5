"""Implements `parentKeys`, which replaces each parent's rows, and protects the rows of skipped parents and of rejects."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.sinks.sql.dialects.base import SqlCondition
from factotum.sinks.sql.mapping.columns import ColumnMapping
from factotum.sinks.sql.mapping.rows import keys_of_rejected, parent_batches, skipped_parent_batches
from factotum.sinks.sql.schema.statements import change_all
from factotum.sinks.sql.writes.staging import StagingTable, TemporaryTables
from factotum.sinks.sql.writes.upsert import two_rows_differing_in
from factotum.table.parts import BatchRole
from factotum.table.table import Table


class StagedParents:
    """Stages the parents of one read, each as its newest record gives it."""

    def __init__(self, temp_tables: TemporaryTables, mapping: ColumnMapping) -> None:
        mark: sa.Column[Any] = sa.Column("factotum_lists_children", sa.Integer)
        origin: sa.Column[Any] = sa.Column("factotum_origin", sa.BigInteger)
        columns = [*mapping.parent_keys, *mapping.outer_keys, mark, origin]
        self.staging = StagingTable(
            temp_tables, mapping.table, columns, mapping.parent_keys, [*mapping.outer_keys, mark]
        )
        self._lists_children = self.staging.staged[mark.name]
        self._outer_keys = [(key, self.staging.staged[key.name]) for key in mapping.outer_keys]
        self.staging.fill(parent_batches(mapping))
        if self.staging.has_repeated_keys:
            if self.staging.has_ranks:
                self._keep_newest()
            self._refuse_two_versions(self.staging.staged[origin.name])
            self._drop_repeats()
        self.staging.prepare_for_joins(self._lists_children, *(staged for _, staged in self._outer_keys))

    def _keep_newest(self) -> None:
        """Keep each parent's newest record that has the array.

        If no record of the parent has the array, keep them all.
        """
        staging, staged_row = self.staging, self.staging.rows.c
        rank_if_listing = sa.case((self._lists_children == 1, staged_row.row_rank))
        newest = sa.func.max(rank_if_listing).over(partition_by=staging.staged_keys)
        ranked = sa.select(staged_row.row_no, staged_row.row_rank, newest.label("newest")).subquery("ranked")
        staging.delete_rows(sa.select(ranked.c.row_no).where(ranked.c.row_rank != ranked.c.newest))

    def _drop_repeats(self) -> None:
        """Keep one of each set of identical rows.

        A parent is staged once for each child, which would make joins quadratic.
        """
        staging, staged_row = self.staging, self.staging.rows.c
        outer_keys = (sa.case((self._lists_children == 0, staged)) for _, staged in self._outer_keys)
        alike = [*staging.staged_keys, staged_row.spelling, staged_row.removed, self._lists_children, *outer_keys]
        place = sa.func.row_number().over(partition_by=alike, order_by=staged_row.row_no)
        placed = sa.select(staged_row.row_no, place.label("place")).subquery("placed")
        staging.delete_rows(sa.select(placed.c.row_no).where(placed.c.place > 1))

    def _refuse_two_versions(self, origin: sa.Column[Any]) -> None:
        """Raise if two records of one parent list different children, and neither record is newer."""
        alike, has_array = [self.staging.rows.c.spelling], self._lists_children == 1
        if rows := two_rows_differing_in(self.staging, [origin], alike, has_array):
            message = f"Rows {rows[0]} and {rows[1]} are from records with the same parentKeys and different children. Give parentKeys that identify a record."
            raise Failure(Code.DUPLICATE_KEYS, message)

    @property
    def omits_array_of_row(self) -> SqlCondition:
        """Return the condition that a target row's parent, or its outer element, came without the array."""
        # One test for each set of outer keys that such rows give, since no index serves "is null, or is equal".
        cases = []
        for are_given in self._outer_keys_given():
            pairs = zip(self._outer_keys, are_given, strict=True)
            matches = (key == staged if is_given else staged.is_(None) for (key, staged), is_given in pairs)
            cases.append(self.staging.has_exactly(self._lists_children == 0, *matches))
        return sa.or_(sa.false(), *cases)

    def _outer_keys_given(self) -> Sequence[Sequence[Any]]:
        """Return the patterns of outer keys among rows that lack the array. A 1 marks a key that has a value."""
        if not self._outer_keys:
            return [()]
        are_given = (sa.case((staged.is_(None), 0), else_=1) for _, staged in self._outer_keys)
        return self.staging.connection.execute(sa.select(*are_given).where(self._lists_children == 0).distinct()).all()

    def drop_outdated(self, children: StagingTable) -> None:
        """Delete the staged children that come from a parent's older records."""
        parents = self.staging
        same_parent = (staged == children.staged[key.name] for key, staged in parents.keys)
        is_newer = parents.rows.c.row_rank > children.rows.c.row_rank
        is_outdated = sa.exists().where(*same_parent, is_newer, self._lists_children == 1).correlate(children.rows)
        if parents.has_ranks and parents.connection.execute(children.rows.delete().where(is_outdated)).rowcount:
            children.prepare_for_joins()

    def delete_other_children(self, children: StagingTable | None, is_spared: SqlCondition) -> int:
        """Delete and count the target's rows that their parents no longer list, unless they meet `is_spared`."""
        table = self.staging.target
        has_gone = self.staging.has_exactly(self._lists_children == 1) & ~self.omits_array_of_row & ~is_spared
        if children:
            has_gone &= ~sa.exists().where(children.matches).correlate(table)
        return change_all(self.staging.connection, table.delete().where(has_gone))


class SkippedRows(NamedTuple):
    """Two conditions on a target row, for a `forEach` that skipped some parents."""

    is_skipped: SqlCondition  # its parent was skipped
    may_be_skipped: SqlCondition  # some parent was skipped, and no column shows whose child this row is


NONE_SKIPPED = SkippedRows(sa.false(), sa.false())


def rows_of_skipped_parents(temp_tables: TemporaryTables, mapping: ColumnMapping) -> SkippedRows:
    """Find the rows of skipped parents. Nothing is known about those rows, so nothing may delete them."""
    if BatchRole.SKIPPED_PARENTS not in mapping.parents or not (nesting := mapping.nesting):
        return NONE_SKIPPED
    # Match only on columns that identify a parent, because others, such as its name, may have changed.
    keys = (*mapping.keys, *mapping.parent_keys, *mapping.columns_from(nesting.identifying))
    identifying = {column.name for column in keys}
    outer = [column for column in mapping.columns_from(nesting.outer) if column.name in identifying]
    inner = [column for column in mapping.columns_from(nesting.inner) if column.name in identifying]
    if not outer:
        return SkippedRows(sa.false(), sa.true())
    skipped = StagingTable(temp_tables, mapping.table, [*outer, *inner], outer, inner)
    skipped.fill(skipped_parent_batches(mapping, [*outer, *inner]))
    staged = skipped.staged
    same_inner = [staged[column.name].is_(None) | (staged[column.name] == column) for column in inner]
    is_skipped = sa.exists().where(skipped.matches, *same_inner).correlate(mapping.table)
    return SkippedRows(is_skipped, sa.or_(*(column.is_(None) for column in (*outer, *inner))))


def rows_of_rejects(temp_tables: TemporaryTables, mapping: ColumnMapping, rejected: Table | None) -> SqlCondition:
    """Return the condition that a target row is the old version of a rejected row, or has the same parent."""
    if not (rejected and (keys := mapping.parent_keys or mapping.keys)):
        return sa.false()
    staging = StagingTable(temp_tables, mapping.table, keys, keys)
    staging.fill(filter(None, keys_of_rejected(mapping, rejected, keys)))
    return sa.exists().where(staging.matches).correlate(mapping.table)
