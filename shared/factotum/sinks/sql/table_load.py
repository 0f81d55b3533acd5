"""Loads the tables of one transaction, in the order that their foreign keys need."""

import graphlib
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from factotum.contracts.sink import ReadResult, WriteOptions, would_empty
from factotum.contracts.source import ChangeFields
from factotum.core.errors import bad_request
from factotum.core.run import Run
from factotum.core.text.exact import Json
from factotum.sinks.sql.deletes import file_rows, removals
from factotum.sinks.sql.deletes.claims import RowClaims
from factotum.sinks.sql.deletes.filtered import FilteredRows
from factotum.sinks.sql.deletes.missing import MissingRows, refuse_deleting_most, refuse_losses
from factotum.sinks.sql.dialects.base import count_rows
from factotum.sinks.sql.history import EarlierWrites
from factotum.sinks.sql.ledger import Ledger, delivered_table, table_exists
from factotum.sinks.sql.mapping.columns import ColumnMapping, map_keys
from factotum.sinks.sql.mapping.rows import row_batches
from factotum.sinks.sql.schema.statements import change_all, has_rows, let_deletes_reach, refuse_masked
from factotum.sinks.sql.settings import SqlTableSettings
from factotum.sinks.sql.writes import upsert
from factotum.sinks.sql.writes.children import (
    NONE_SKIPPED,
    SkippedRows,
    StagedParents,
    rows_of_rejects,
    rows_of_skipped_parents,
)
from factotum.sinks.sql.writes.overlaps import OverlappingRuns
from factotum.sinks.sql.writes.scope import rows_in_scope
from factotum.sinks.sql.writes.staging import StagingTable, TemporaryTables, needs_staging


@dataclass(eq=False)
class TableLoad:
    """Loads one table in three steps: `prepare`, `fill` and `remove`. Related tables take each step in turn."""

    _run: Run
    _temp_tables: TemporaryTables
    _ledger: Ledger
    _mapping: ColumnMapping
    _options: WriteOptions
    _read_result: ReadResult
    _earlier_writes: EarlierWrites
    _staging: StagingTable | None = None
    _parents: StagedParents | None = None
    _skipped: SkippedRows = NONE_SKIPPED
    _rows_before: int = 0  # the rows that a full read covers
    _removed: int = 0
    _counts: dict[str, int] = field(default_factory=dict)  # the staged rows that were not written, by reason

    def __post_init__(self) -> None:
        mapping, read_at = self._mapping, self._run.attempt.began_at
        self._connection, self.table, self.target = mapping.connection, mapping.table, mapping.target
        self._overlaps = OverlappingRuns(self._ledger, mapping, self._options.call.source_id, read_at)
        self._in_scope = rows_in_scope(self._temp_tables, mapping)
        self._was_rejected = rows_of_rejects(self._temp_tables, mapping, self._read_result.rejected)
        self._was_empty = not has_rows(self._connection, self.table)

    def prepare(self) -> None:
        """Check and stage the new rows, and delete the rows that they replace. Child tables go before their parents."""
        mapping = self._mapping
        self._overlaps.check()
        refuse_losses(self._run.report, mapping, self._in_scope, self._options, self._read_result)
        if self.target.write_behavior == "replace":
            self._removed += change_all(self._connection, self.table.delete().where(self._in_scope))
        if mapping.outdated_files:
            self._removed += file_rows.delete(mapping)
            if not (mapping.data.rows or self._options.may_empty or has_rows(self._connection, self.table)):
                raise would_empty(self.target.table)
        if mapping.parent_keys or self.target.delete_missing:
            self._skipped = rows_of_skipped_parents(self._temp_tables, mapping)
        if mapping.parent_keys:
            self._parents = StagedParents(self._temp_tables, mapping)
        if mapping.keys:
            self._staging = self._checked_staging()
        if mapping.is_full_read and (self.target.delete_missing or self._parents):
            self._rows_before = count_rows(self._connection, self.table, self._in_scope)
        if self._parents:
            self._delete_other_children(self._parents)

    def _delete_other_children(self, parents: StagedParents) -> None:
        mapping = self._mapping
        is_spared = sa.false() if mapping.data.unrolled else self._skipped.is_skipped
        count = parents.delete_other_children(self._staging, is_spared | self._was_rejected)
        if mapping.is_full_read and mapping.data.unrolled and not mapping.data.has_children:  # the array may be renamed
            refuse_deleting_most(self._run.report, mapping, count, self._rows_before)
        self._removed += count

    def _checked_staging(self) -> StagingTable:
        staging = StagingTable(self._temp_tables, self.table, self._mapping.columns, self._mapping.keys)
        staging.fill(self._overlaps.rows_to_stage())
        if self._parents:
            self._parents.drop_outdated(staging)
        if self._options.source.version_of and not self._mapping.keys_name_the_record:
            self._connection.execute(staging.rows.update().values(row_rank="0"))
        if collision := upsert.find_collision(staging):
            self._run.report.fail_unless_allowed(collision)
        upsert.refuse_conflicts(staging, self._mapping.data)
        return staging

    def fill(self) -> None:
        """Insert or merge the new rows. Parent tables go before their children."""
        mapping = self._mapping
        if self._staging:
            if self.target.delete_missing == "all" and mapping.is_full_read and not mapping.removal_field:
                self._missing().start_second_read_early()
            if mapping.is_delta:
                refuse_masked(mapping.keys if len(mapping.keys) > 1 else ())
                removals.spread_over_groups(self._staging)
            self._counts["rowsRepeated"] = upsert.merge(self._staging, keeps_absent=mapping.keeps_absent)
            if mapping.removal_field or mapping.delete_where:
                is_removal = self._staging.rows.c.removed == 1
                self._counts["removalsRead"] = count_rows(self._connection, self._staging.rows, is_removal)
            self._overlaps.update_overtaken(self._temp_tables)
        elif self.target.write_behavior != "upsert" and mapping.data.rows:
            self._insert()

    def _insert(self) -> None:
        columns = self._mapping.columns
        if needs_staging(self.table, columns):
            staging = StagingTable(self._temp_tables, self.table, columns)
            staging.fill(row_batches(self._mapping))
            staging.insert(staging.select())
            return
        batches = (row_batch.arrays for row_batch in row_batches(self._mapping))
        self._temp_tables.dialect.insert_rows(self._connection, self.table, columns, batches)

    def remove(self) -> dict[str, Any]:
        """Delete the rows that the source no longer has, and return the counts for the reply.

        Child tables go before their parents.
        """
        mapping, target = self._mapping, self.target
        if mapping.delete_where and self._staging and not mapping.removal_field:
            self._removed += removals.delete_flagged(self._staging)
        if mapping.removal_field and (changes := self._parents.staging if self._parents else self._staging):
            self._removed += self._apply_removals(changes)
        if target.delete_missing is True and not mapping.removal_field:
            self._removed += self._delete_claimed()
        else:
            self._end_other_claims()
        if target.delete_missing == "all" and mapping.is_full_read:
            self._removed += self._missing().delete_any(self._rows_before)
        if filtered := self._read_result.filtered:
            rows = FilteredRows(self._temp_tables, self._ledger, map_keys(mapping, filtered), self._options)
            has_versions = not self._options.source.version_of or mapping.keys_name_the_record
            self._removed += rows.delete(self._staging, self._in_scope, has_versions=has_versions)
        if later := later_delta(target, self._options):
            removals.record_for_later_changes(self._temp_tables, mapping, later)
        self._overlaps.record()
        can_remove = mapping.removal_field or target.delete_missing or target.parent_keys or target.delete_where
        shows_count = can_remove or target.replace_where or (self._removed and target.appends)
        counts = {name: count for name, count in self._counts.items() if count}
        return counts | ({"rowsRemoved": self._removed} if shows_count else {})

    def _apply_removals(self, changes: StagingTable) -> int:
        """Delete the rows that a delta reports as removed, or that its full read lacks."""
        source, is_full = self._options.source.changes, self._mapping.is_full_read
        assert source
        earlier_owner = self._earlier_writes.delta_owner
        is_edited = earlier_owner not in (None, source.owner)  # counting also takes over the earlier owner's rows
        owned = (
            removals.count_owned(self._temp_tables, self.table, source, earlier_owner) if is_full or is_edited else 0
        )
        count = removals.apply_removals(changes, source, self._was_rejected, has_everything=is_full)
        is_emptied = count and not self._mapping.data.rows and not has_rows(self._connection, self.table)
        if is_emptied and not self._options.may_empty:
            raise would_empty(self.target.table)
        if is_full and not self._parents:
            refuse_deleting_most(self._run.report, self._mapping, count, owned)
        return count

    def _missing(self) -> MissingRows:
        is_spared = (
            self._skipped.is_skipped
            | self._was_rejected
            | (self._parents.omits_array_of_row if self._parents else sa.false())
        )
        facts = self._mapping, self._options, self._read_result, self._staging, self._in_scope
        return MissingRows(self._run, self._temp_tables, *facts, is_spared, self._skipped.may_be_skipped)

    def _end_other_claims(self) -> None:
        """End other loads' claims to the rows of this run, so that their `deleteMissing` leaves those rows alone."""
        if not table_exists(self._connection, delivered_table(self.table.schema)):
            return
        claims = RowClaims(self._temp_tables, self._ledger, self._mapping, self._options)
        if self._was_empty or (self.target.write_behavior == "replace" and not self.target.replace_where):
            claims.forget_all()
        elif not self.target.appends:
            claims.end_for_these_rows()

    def _delete_claimed(self) -> int:
        """Claim this read's rows. After a full read, also delete the claimed rows that the read lacks."""
        if not self._mapping.keys:
            return 0
        claims, missing = RowClaims(self._temp_tables, self._ledger, self._mapping, self._options), self._missing()
        if self._was_empty:
            claims.forget_all()
        had_claims = claims.adopt_earlier()
        claimed = claims.count() if self._mapping.is_full_read else 0
        claims.record(self._run.attempt.began_at)
        if not self._mapping.is_full_read:
            return 0
        earlier = self._earlier_writes
        has_unclaimed = earlier.has_only_this_source and (not had_claims or earlier.was_last_written_plainly)
        rows_before = min(claimed, self._rows_before)
        return missing.delete_claimed(claims, rows_before, expects_all_claimed=has_unclaimed and not self._was_empty)


def later_delta(target: SqlTableSettings, options: WriteOptions) -> ChangeFields | None:
    """Return the delta that could continue from this full read, if the table must keep the ids for that delta."""
    is_unrolled = target.unroll_by or options.call.unroll_by
    return None if target.appends or is_unrolled else options.source.later_changes


def lock_ledgers(connection: sa.Connection, tables: list[sa.Table], run: Run) -> list[Ledger]:
    """Lock each table against other loads, and return each table's ledger."""
    default_schema = connection.dialect.default_schema_name
    names = [f"{table.schema or default_schema}.{table.name}".casefold() for table in tables]
    if len(set(names)) < len(names):
        raise bad_request("Two sinks name the same table. Give each its own.")
    ledgers = [Ledger(connection, table.schema, table.name) for table in tables]
    # Always in one order, so that no two runs wait for each other.
    for name in sorted(names):
        ledgers[names.index(name)].lock(run.attempt.began_at)
    return ledgers


def load_in_order(connection: sa.Connection, loads: list[TableLoad]) -> dict[TableLoad | None, Json]:
    """Run the three steps of every load, and return each load's counts for the reply."""
    parents_first = _parents_first(connection, loads) if len(loads) > 1 else loads
    for load in loads:
        # Only an upsert's deletes are meant to last. A replace restores its own rows, but not those of a cascade.
        if load.target.write_behavior == "upsert":
            let_deletes_reach(load.table, [other.table for other in loads])
    for load in reversed(parents_first):
        load.prepare()
    for load in parents_first:
        load.fill()
    return {load: load.remove() for load in reversed(parents_first)}


def _parents_first(connection: sa.Connection, loads: list[TableLoad]) -> list[TableLoad]:
    """Sort the loads so that each table comes after the tables that it refers to."""

    def referred_to(load: TableLoad) -> list[TableLoad]:
        keys = sa.inspect(connection).get_foreign_keys(load.table.name, load.table.schema)
        names = {key["referred_table"].casefold() for key in keys}
        return [other for other in loads if other is not load and other.table.name.casefold() in names]

    try:
        return list(graphlib.TopologicalSorter({load: referred_to(load) for load in loads}).static_order())
    except graphlib.CycleError:
        return loads
