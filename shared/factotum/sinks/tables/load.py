"""Loads one table: what `replace`, `append` and `upsert` do with each of their options, and in what order."""

import functools
import operator
from dataclasses import dataclass, field
from typing import Any

from factotum.contracts.sink import ReadResult, WriteOptions, would_empty
from factotum.contracts.source import ChangeFields
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.run import Run
from factotum.sinks.tables.columns import ColumnMapping, map_keys
from factotum.sinks.tables.file_rows import path_column
from factotum.sinks.tables.history import EarlierWrites
from factotum.sinks.tables.missing import MissingRows, refuse_deleting_most, refuse_losses
from factotum.sinks.tables.overlaps import OverlappingRuns
from factotum.sinks.tables.rows import (
    keys_of_rejected,
    parent_batches,
    refuse_conflicts,
    removal_batches,
    row_batches,
    skipped_parent_batches,
)
from factotum.sinks.tables.scope import rows_in_scope
from factotum.sinks.tables.settings import TableWriteSettings
from factotum.sinks.tables.stored import Ledger, RowFilter, StagedParents, StagedRows
from factotum.table.parts import BatchRole


@dataclass(eq=False)
class TableLoad:
    """Loads one table in three steps: `prepare`, `fill` and `remove`. Related tables take each step in turn."""

    _run: Run
    _ledger: Ledger
    _mapping: ColumnMapping
    _options: WriteOptions
    _read_result: ReadResult
    _earlier_writes: EarlierWrites
    _staged: StagedRows | None = None
    _parents: StagedParents | None = None
    _rows_before: int = 0  # the rows that a full read covers
    _removed: int = 0
    _counts: dict[str, int] = field(default_factory=dict)  # the staged rows that were not written, by reason

    def __post_init__(self) -> None:
        mapping, read_at = self._mapping, self._run.attempt.began_at
        self.table, self.target = mapping.table, mapping.target
        self._overlaps = OverlappingRuns(self._ledger, mapping, self._options.call.source_id, read_at)
        self._in_scope = rows_in_scope(mapping)
        self._was_rejected = self._rows_of_rejects()
        self._was_empty = not self.table.has_rows()
        self._is_skipped = self.table.no_row  # the row's parent was skipped by a `forEach`
        self._may_be_skipped = self.table.no_row  # some parent was, and no column shows whose child the row is

    def prepare(self) -> None:
        """Check and stage the new rows, and delete the rows that they replace. Child tables go before their parents."""
        mapping, table = self._mapping, self.table
        self._overlaps.check()
        refuse_losses(self._run.report, mapping, self._in_scope, self._options, self._read_result)
        if self.target.write_behavior == "replace":
            self._removed += table.delete(self._in_scope)
        if mapping.outdated_files:
            self._removed += table.delete_paths(path_column(mapping), mapping.outdated_files)
            if not (mapping.data.rows or self._options.may_empty or table.has_rows()):
                raise would_empty(self.target.table_name)
        if mapping.parent_keys or self.target.delete_missing:
            self._find_rows_of_skipped_parents()
        if mapping.parent_keys:
            self._parents = self._stage_parents()
        if mapping.keys:
            self._staged = self._stage_rows()
        if mapping.is_full_read and (self.target.delete_missing or self._parents):
            self._rows_before = table.count(self._in_scope)
        if self._parents:
            self._delete_other_children(self._parents)

    def _rows_of_rejects(self) -> RowFilter:
        """Pick the old versions of the rejected rows, and the rows that have the same parents."""
        mapping, rejected = self._mapping, self._read_result.rejected
        if not (rejected and (keys := mapping.parent_keys or mapping.keys)):
            return self.table.no_row
        return self.table.like(keys, [], filter(None, keys_of_rejected(mapping, rejected, keys)))

    def _find_rows_of_skipped_parents(self) -> None:
        """Find the rows of skipped parents. Nothing is known about those rows, so nothing may delete them."""
        mapping, table = self._mapping, self.table
        if BatchRole.SKIPPED_PARENTS not in mapping.parents or not (nesting := mapping.nesting):
            return
        # Match only on columns that identify a parent, because others, such as its name, may have changed.
        keys = (*mapping.keys, *mapping.parent_keys, *mapping.columns_from(nesting.identifying))
        identifying = {column.name for column in keys}
        outer = [column for column in mapping.columns_from(nesting.outer) if column.name in identifying]
        inner = [column for column in mapping.columns_from(nesting.inner) if column.name in identifying]
        if not outer:
            self._may_be_skipped = table.every_row
            return
        self._is_skipped = table.like(outer, inner, skipped_parent_batches(mapping, [*outer, *inner]))
        self._may_be_skipped = functools.reduce(operator.or_, map(table.null_in, (*outer, *inner)))

    def _stage_parents(self) -> StagedParents:
        mapping = self._mapping
        parents = self.table.stage_parents(mapping.parent_keys, mapping.outer_keys, parent_batches(mapping))
        if rows := parents.conflict:
            message = f"Rows {rows[0]} and {rows[1]} are from records with the same parentKeys and different children. Give parentKeys that identify a record."
            raise Failure(Code.DUPLICATE_KEYS, message)
        return parents

    def _stage_rows(self) -> StagedRows:
        staged = self.table.stage(self._mapping.columns, self._mapping.keys, self._overlaps.rows_to_stage())
        if self._parents:
            self._parents.drop_outdated(staged)
        if not self._has_versions:
            staged.forget_ranks()
        if collision := staged.find_collision():
            self._run.report.fail_unless_allowed(collision)
        refuse_conflicts(staged, self._mapping.data)
        return staged

    @property
    def _has_versions(self) -> bool:
        """Whether the ranks of two rows with the same keys say which is newer."""
        return not self._options.source.version_of or self._mapping.keys_name_the_record

    def _delete_other_children(self, parents: StagedParents) -> None:
        """Delete the rows that their parents no longer list."""
        mapping, table = self._mapping, self.table
        is_spared = self._was_rejected | (table.no_row if mapping.data.unrolled else self._is_skipped)
        has_gone = parents.lists_children_of_row & ~parents.omits_array_of_row & ~is_spared
        count = table.delete(has_gone & ~self._staged.has_row if self._staged else has_gone)
        if mapping.is_full_read and mapping.data.unrolled and not mapping.data.has_children:  # the array may be renamed
            refuse_deleting_most(self._run.report, mapping, count, self._rows_before)
        self._removed += count

    def fill(self) -> None:
        """Insert or merge the new rows. Parent tables go before their children."""
        mapping = self._mapping
        if staged := self._staged:
            if self.target.delete_missing == "all" and mapping.is_full_read and not mapping.removal_field:
                self._missing().start_second_read_early()
            if mapping.is_delta:
                staged.spread_over_groups()
            self._counts["rowsRepeated"] = staged.merge(keeps_absent=mapping.keeps_absent)
            if mapping.removal_field or mapping.delete_where:
                self._counts["removalsRead"] = staged.count_removals()
            self._overlaps.update_overtaken()
        elif self.target.write_behavior != "upsert" and mapping.data.rows:
            self.table.insert(mapping.columns, row_batches(mapping))

    def remove(self) -> dict[str, Any]:
        """Delete the rows that the source no longer has, and return the counts for the reply.

        Child tables go before their parents.
        """
        mapping, target = self._mapping, self.target
        if mapping.delete_where and self._staged and not mapping.removal_field:
            self._removed += self._staged.delete_flagged()
        if mapping.removal_field and (changes := self._parents.rows if self._parents else self._staged):
            self._removed += self._apply_removals(changes)
        self._removed += self._update_claims()
        if target.delete_missing == "all" and mapping.is_full_read:
            missing = self._missing()
            self._removed += missing.delete(missing.is_lacking, self._rows_before)[0]
        if filtered := self._read_result.filtered:
            self._removed += self._delete_filtered(map_keys(mapping, filtered))
        if (later := later_delta(target, self._options)) and (key := mapping.columns_from(later.keys[0])[:1]):
            self.table.record_delivered(later, key[0], row_batches(mapping, mapping.pairs_of(key)))
        self._overlaps.record()
        can_remove = mapping.removal_field or target.delete_missing or target.parent_keys or target.delete_where
        shows_count = can_remove or target.replace_where or (self._removed and target.appends)
        counts = {name: count for name, count in self._counts.items() if count}
        return counts | ({"rowsRemoved": self._removed} if shows_count else {})

    def _apply_removals(self, changes: StagedRows) -> int:
        """Delete the rows that a delta reports as removed, or that its full read lacks."""
        source, is_full = self._options.source.changes, self._mapping.is_full_read
        assert source
        earlier_owner = self._earlier_writes.delta_owner
        is_edited = earlier_owner not in (None, source.owner)  # counting also takes over the earlier owner's rows
        owned = self.table.count_delivered(source, earlier_owner) if is_full or is_edited else 0
        count = changes.apply_removals(source, self._was_rejected, has_everything=is_full)
        if count and not (self._mapping.data.rows or self._options.may_empty or self.table.has_rows()):
            raise would_empty(self.target.table_name)
        if is_full and not self._parents:
            refuse_deleting_most(self._run.report, self._mapping, count, owned)
        return count

    def _delete_filtered(self, filtered: ColumnMapping) -> int:
        """Delete and count the old versions of the records that `where` left out. `filtered` has only their keys."""
        if not (keys := filtered.parent_keys or filtered.keys):
            return 0
        gone = self.table.stage(keys, keys, removal_batches(filtered, keys))
        if self._staged and {key.name for key in keys} <= {column.name for column in self._mapping.columns}:
            gone.drop_keys_of(self._staged, by_rank=self._has_versions)  # of two versions in one read, the newer counts
        if not self.table.has_rows(is_gone := gone.has_exactly() & self._in_scope):
            return 0
        if self.target.delete_missing == "all":
            return self.table.delete(is_gone)
        if filtered.removal_field and (source := self._options.source.changes):
            return gone.apply_removals(source, self.table.no_row, has_everything=False)
        return self._delete_claimed_among(filtered, is_gone)

    def _missing(self) -> MissingRows:
        omits_array = self._parents.omits_array_of_row if self._parents else self.table.no_row
        is_spared = self._is_skipped | self._was_rejected | omits_array
        facts = self._mapping, self._options, self._read_result, self._staged, self._in_scope
        return MissingRows(self._run, *facts, is_spared, self._may_be_skipped)

    # A table that implements `"deleteMissing": true` overrides these two.

    def _update_claims(self) -> int:
        """Record whose rows this read's are. Delete and count the load's own rows that a full read lacks."""
        return 0

    def _delete_claimed_among(self, filtered: ColumnMapping, is_gone: RowFilter) -> int:
        """Delete and count the load's own rows among those that have stopped matching `where`."""
        return 0


def later_delta(target: TableWriteSettings, options: WriteOptions) -> ChangeFields | None:
    """Return the delta that could continue from this full read, if the table must keep the ids for that delta."""
    is_unrolled = target.unroll_by or options.call.unroll_by
    return None if target.appends or is_unrolled else options.source.later_changes
