"""Decides what a full read may take from a table.

With `deleteMissing`, it deletes the rows that the source lacks, or fails the run. It refuses a read that would empty
the rows that it covers, or clear a column in all of them.
"""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from factotum.contracts.sink import ReadResult, WriteOptions, would_empty
from factotum.core.codes import Code
from factotum.core.errors import Failure, Restart
from factotum.core.report import RunReport
from factotum.core.run import Run
from factotum.sinks.sql.deletes.claims import RowClaims
from factotum.sinks.sql.deletes.delivered import id_from
from factotum.sinks.sql.dialects.base import SqlCondition, count_rows
from factotum.sinks.sql.mapping.columns import ColumnMapping
from factotum.sinks.sql.mapping.rows import has_unknown_children, no_record_has_the_array
from factotum.sinks.sql.schema.statements import change_all, has_rows, refuse_hidden_rows, refuse_masked
from factotum.sinks.sql.writes.staging import StagingTable, TemporaryTables
from factotum.table.columns import Column, join_names
from factotum.table.parts import BatchRole
from factotum.table.table import Table

_MOST_SINKS = 10
_FEW_ROWS = 100


def refuse_deleting_most(report: RunReport, mapping: ColumnMapping, count: int, rows_before: int) -> None:
    """Raise, and so roll back, if a full read has deleted most of the rows that it covers."""
    if count > max(_FEW_ROWS, rows_before / 2):
        message = (
            f"The source lacks {count:,} of {rows_before:,} rows of {mapping.target.table}, which would be deleted. "
            'Check the source, its filters and any unrollBy. If those rows are really gone, add "allow": ["TooManyDeletes"] for one run.'
        )
        report.fail_unless_allowed(Failure(Code.TOO_MANY_DELETES, message))


@dataclass(frozen=True)
class MissingRows:
    """Finds and deletes the rows of a table that a full read lacks."""

    run: Run
    temp_tables: TemporaryTables
    mapping: ColumnMapping
    options: WriteOptions
    read_result: ReadResult
    staged: StagingTable | None  # None if no record has the keys
    in_scope: SqlCondition
    is_spared: SqlCondition  # the read does not list the children of the row's parent
    may_be_skipped: SqlCondition  # the row could be the child of a skipped parent

    @property
    def _name(self) -> tuple[Any, ...]:
        """The name under which a run remembers the rows that its first read lacked."""
        return MissingRows, self.mapping.target.connection, self.mapping.target.table

    def _count(self, *conditions: SqlCondition) -> int:
        return count_rows(self.mapping.connection, self.mapping.table, *conditions)

    @property
    def _is_lacking(self) -> SqlCondition:
        # Let the database compare, since a key may have come again in another spelling, such as 1.0 for 1.
        has_come = sa.exists().where(self.staged.matches).correlate(self.mapping.table) if self.staged else sa.false()
        return ~has_come & self.in_scope & ~self.is_spared

    def start_second_read_early(self) -> None:
        """Start the run over now if `delete_any` would, so that no rows are written only to be rolled back."""
        if self.read_result.may_have_skipped and self._name not in self.run.attempt.remembered:
            self._check(self._is_lacking)

    def delete_any(self, rows_before: int) -> int:
        """Delete the rows that the read lacks, whoever delivered them, and return their count."""
        return self._delete(self._is_lacking, rows_before)[0]

    def delete_claimed(self, claims: RowClaims, rows_before: int, *, expects_all_claimed: bool) -> int:
        """Delete the load's own rows that the read lacks, and return their count."""
        lacking = claims.lacking()
        if expects_all_claimed:
            self._refuse_unclaimed(self._is_lacking & ~lacking.has_row if lacking else self._is_lacking)
        if not lacking:
            return 0
        count, is_in_doubt = self._delete(lacking.has_row & self._is_lacking, rows_before)
        if not self._doubt() or Code.DELETES_UNPROVED in self.run.report.allowed:
            claims.release(lacking, ~self.in_scope | is_in_doubt | self.is_spared | self.may_be_skipped)
        return count

    def _refuse_unclaimed(self, is_unclaimed: SqlCondition) -> None:
        """Raise if the source has lost rows that it delivered while no load claimed them."""
        if count := self._count(is_unclaimed):
            message = (
                f"The source lacks {count:,} rows of {self.mapping.target.table} that this load has no record of, so it would never delete them. "
                'They may have come without deleteMissing, or under other keys. If only this source fills the table, use "deleteMissing": "all". '
                'To keep them, add "allow": ["RowsUnclaimed"] for one run.'
            )
            self.run.report.fail_unless_allowed(Failure(Code.ROWS_UNCLAIMED, message))

    def _delete(self, is_missing: SqlCondition, rows_before: int) -> tuple[int, SqlCondition]:
        """Delete missing rows.

        Return their count, and a condition for the rows kept because only the second of two reads lacks them.
        """
        if (is_in_doubt := self._check(is_missing)) is None:
            return 0, sa.false()
        count = change_all(self.temp_tables.connection, self.mapping.table.delete().where(is_missing, ~is_in_doubt))
        refuse_deleting_most(self.run.report, self.mapping, count, rows_before)
        return count, is_in_doubt

    def _check(self, is_missing: SqlCondition) -> SqlCondition | None:
        """Raise if missing rows may not be deleted. Return a condition for those in doubt, or None if none is missing."""
        refuse_hidden_rows(self.temp_tables.connection, self.mapping.table)
        if not has_rows(self.temp_tables.connection, self.mapping.table, is_missing):
            return None
        if self.read_result.is_blank and not self.options.may_empty:
            raise would_empty(self.mapping.target.table)
        self._refuse_doubt(is_missing)
        return self._missing_from_one_read_only(is_missing)

    def _doubt(self) -> str | None:
        """Return the reason why the read may be incomplete, if there is a reason."""
        if self.mapping.is_of_children and has_unknown_children(self.mapping):
            return "some records lack the unrolled array. Give parentKeys, so that only their rows are left alone"
        return self.read_result.doubt

    def _refuse_doubt(self, is_missing: SqlCondition) -> None:
        doubt = self._doubt()
        if BatchRole.SKIPPED_PARENTS in self.mapping.parents and self._count(is_missing, self.may_be_skipped):
            doubt = (
                "some children were skipped, and those rows do not show their parent. Repeat the call when no child is skipped, "
                "with the parent's id in parentFields, so that only a skipped parent's rows are left alone from then on"
            )
        if doubt:
            message = (
                f"deleteMissing would delete {self._count(is_missing):,} rows of {self.mapping.target.table}, but {doubt}. "
                'If those rows are really gone, add "allow": ["DeletesUnproved"].'
            )
            self.run.report.fail_unless_allowed(Failure(Code.DELETES_UNPROVED, message))

    def _missing_from_one_read_only(self, is_missing: SqlCondition) -> SqlCondition:
        """Return a condition for the rows that only the second read lacks.

        If a read can skip a row without noticing, the run starts over once. Only a row that both reads lack is deleted.
        """
        if not (self.read_result.may_have_skipped and self.staged):
            return sa.false()
        refuse_masked(self.mapping.keys)
        own_id, connection = id_from(self.staged, self.mapping.keys), self.temp_tables.connection
        missing = set(connection.scalars(sa.select(own_id).where(is_missing)).all())
        if self._name not in self.run.attempt.remembered:
            self.run.attempt.remembered[self._name] = missing
            message = "Each new read of the source lacked more rows. Repeat the call."
            raise Restart(Failure(Code.CHECKING_DELETIONS, message), limit=_MOST_SINKS)
        text: sa.Column[Any] = sa.Column("id", sa.Unicode)
        newly_missing = self.temp_tables.table([text])
        ids = pa.array(missing - self.run.attempt.remembered[self._name], pa.string())
        self.temp_tables.dialect.insert_rows(connection, newly_missing, [text], [[ids]])
        return own_id.is_not(None) & own_id.in_(sa.select(self.temp_tables.dialect.under_any_collation(text)))


def refuse_losses(
    report: RunReport,
    mapping: ColumnMapping,
    in_scope: SqlCondition,
    options: WriteOptions,
    read_result: ReadResult,
) -> None:
    """Raise if the read is empty, or seems to lack a field or an array because the source renamed it."""
    connection, table, target = mapping.connection, mapping.table, mapping.target
    replaces_with_nothing = target.write_behavior == "replace" and read_result.is_blank and not options.may_empty
    if replaces_with_nothing and has_rows(connection, table, in_scope):
        label = f"the rows of {target.table} that meet replaceWhere" if mapping.replace_where else target.table
        raise would_empty(label)
    if mapping.keeps_absent or not mapping.is_full_read:
        return
    has_records = mapping.data.has_children if mapping.is_of_children else mapping.data.rows
    if target.write_behavior != "append" and has_records:
        _refuse_renamed_fields(report, mapping, in_scope)
    needs_every_array = target.delete_missing and mapping.is_of_children
    if needs_every_array and no_record_has_the_array(mapping) and has_rows(connection, table, in_scope):
        message = (
            f"No record has {'.'.join(mapping.data.unrolled)}, so the rows of {target.table} can be neither updated nor deleted. "
            f"If it was renamed, correct unrollBy. The records have: {join_names([field.name for field in mapping.data.fields])}. "
            'To leave those rows as they are, add "allow": ["FieldMissing"].'
        )
        report.fail_unless_allowed(Failure(Code.FIELD_MISSING, message))


def _refuse_renamed_fields(report: RunReport, mapping: ColumnMapping, in_scope: SqlCondition) -> None:
    """Raise if no record has a field of `columns`, and every row of the table has a value for that field."""
    connection, table, data, added = mapping.connection, mapping.table, mapping.data, mapping.schema_changes.added
    missing = {source.name.casefold() for source in data.columns if _is_missing(source, data)}
    columns = [column for column in mapping.columns if column.name.casefold() in missing and column.name not in added]
    if not columns:
        return
    # A new day has no rows of its own to compare with.
    compared = in_scope if has_rows(connection, table, in_scope) else sa.true()
    some_rows: sa.Select[Any] = sa.select(sa.literal_column("1")).select_from(table).where(compared).limit(2)
    rows = len(connection.execute(some_rows).all())
    # One record that is upserted among many rows shows nothing about the field.
    covers_all_rows = mapping.target.delete_missing or mapping.target.write_behavior == "replace"
    if not rows or (data.rows < rows and not covers_all_rows):
        return
    if full := [column.name for column in columns if not has_rows(connection, table, compared, column.is_(None))]:
        message = (
            f"No record has the field for {join_names(full)}, and every row of {mapping.target.table} has a value there. "
            f'If it was renamed, give {{"source": "<its new name>", "name": "{full[0]}"}} in columns. '
            f"The records have: {join_names([column.name for column in data.fields])}. "
            'To clear the column, add "allow": ["FieldMissing"].'
        )
        report.fail_unless_allowed(Failure(Code.FIELD_MISSING, message))


def _is_missing(source: Column, data: Table) -> bool:
    """Say whether `columns` names a field that no record has. A member of an object that is null is not missing."""
    if not (data.is_picked and source.missing):
        return False
    nulls = tuple(f"{field.flat_name.casefold()}_" for field in data.fields if field.field.types - {dict})
    return not source.missing.casefold().startswith(nulls)
