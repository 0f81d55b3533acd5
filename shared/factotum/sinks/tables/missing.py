"""Decides what a full read may take from a table.

With `deleteMissing`, it deletes the rows that the source lacks, or fails the run. It refuses a read that would empty
the rows that it covers, or clear a column in all of them.
"""

from dataclasses import dataclass
from typing import Any

from factotum.contracts.sink import ReadResult, WriteOptions, would_empty
from factotum.core.advice import allowing
from factotum.core.codes import Code
from factotum.core.errors import Failure, Restart
from factotum.core.report import RunReport
from factotum.core.run import Run
from factotum.sinks.tables.columns import ColumnMapping
from factotum.sinks.tables.rows import has_unknown_children, no_record_has_the_array
from factotum.sinks.tables.stored import RowFilter, StagedRows, without
from factotum.table.columns import Column, join_names
from factotum.table.parts import BatchRole
from factotum.table.table import Table

_MOST_SINKS = 10
_FEW_ROWS = 100


def refuse_deleting_most(report: RunReport, mapping: ColumnMapping, count: int, rows_before: int) -> None:
    """Raise, and so roll back, if a full read has deleted most of the rows that it covers."""
    if count > max(_FEW_ROWS, rows_before / 2):
        message = (
            f"The source lacks {count:,} of {rows_before:,} rows of {mapping.target.table_name}, which would be deleted. "
            "Check the source, its filters and any unrollBy. If those rows are really gone, add "
            + allowing(Code.TOO_MANY_DELETES)
            + " for one run."
        )
        report.fail_unless_allowed(Failure(Code.TOO_MANY_DELETES, message))


@dataclass(frozen=True)
class MissingRows:
    """Finds and deletes the rows of a table that a full read lacks."""

    run: Run
    mapping: ColumnMapping
    options: WriteOptions
    read_result: ReadResult
    staged: StagedRows | None  # None if no record has the keys
    in_scope: RowFilter
    is_spared: RowFilter  # the read does not list the children of the row's parent
    may_be_skipped: RowFilter  # the row could be the child of a skipped parent

    @property
    def _name(self) -> tuple[Any, ...]:
        """The name under which a run remembers the rows that its first read lacked."""
        return MissingRows, *self.mapping.target.destination.values()

    @property
    def is_lacking(self) -> RowFilter:
        # Let the table compare, since a key may have come again in another spelling, such as 1.0 for 1.
        has_come = self.staged.has_row if self.staged else self.mapping.table.no_row
        return ~has_come & self.in_scope & ~self.is_spared

    def start_second_read_early(self) -> None:
        """Start the run over now if `delete_any` would, so that no rows are written only to be rolled back."""
        if self.read_result.may_have_skipped and self._name not in self.run.attempt.remembered:
            self._check(self.is_lacking)

    def delete(self, is_missing: RowFilter, rows_before: int) -> tuple[int, RowFilter]:
        """Delete missing rows.

        Return their count, and a condition for the rows kept because only the second of two reads lacks them.
        """
        if (is_in_doubt := self._check(is_missing)) is None:
            return 0, self.mapping.table.no_row
        count = self.mapping.table.delete(is_missing & ~is_in_doubt)
        refuse_deleting_most(self.run.report, self.mapping, count, rows_before)
        return count, is_in_doubt

    def _check(self, is_missing: RowFilter) -> RowFilter | None:
        """Raise if missing rows may not be deleted. Return a condition for those in doubt, or None if none is missing."""
        self.mapping.table.refuse_hidden_rows()
        if not self.mapping.table.has_rows(is_missing):
            return None
        if self.read_result.is_blank and not self.options.may_empty:
            raise would_empty(self.mapping.target.table_name)
        self._refuse_doubt(is_missing)
        return self._missing_from_one_read_only(is_missing)

    def doubt(self) -> str | None:
        """Return the reason why the read may be incomplete, if there is a reason."""
        if self.mapping.is_of_children and has_unknown_children(self.mapping):
            return "some records lack the unrolled array. Give parentKeys, so that only their rows are left alone"
        return self.read_result.doubt

    def _refuse_doubt(self, is_missing: RowFilter) -> None:
        doubt = self.doubt()
        if BatchRole.SKIPPED_PARENTS in self.mapping.parents and self.mapping.table.count(
            is_missing, self.may_be_skipped
        ):
            doubt = (
                "some children were skipped, and those rows do not show their parent. Repeat the call when no child is skipped, "
                "with the parent's id in parentFields, so that only a skipped parent's rows are left alone from then on"
            )
        if doubt:
            message = (
                f"deleteMissing would delete {self.mapping.table.count(is_missing):,} rows of {self.mapping.target.table_name}, but {doubt}. "
                "If those rows are really gone, add " + allowing(Code.DELETES_UNPROVED) + "."
            )
            self.run.report.fail_unless_allowed(Failure(Code.DELETES_UNPROVED, message))

    def _missing_from_one_read_only(self, is_missing: RowFilter) -> RowFilter:
        """Return a condition for the rows that only the second read lacks.

        If a read can skip a row without noticing, the run starts over once. Only a row that both reads lack is deleted.
        """
        if not (self.read_result.may_have_skipped and self.staged):
            return self.mapping.table.no_row
        missing = self.staged.ids_of(is_missing)
        if self._name not in self.run.attempt.remembered:
            self.run.attempt.remembered[self._name] = missing
            message = "Each new read of the source lacked more rows. Repeat the call."
            raise Restart(Failure(Code.CHECKING_DELETIONS, message), limit=_MOST_SINKS)
        return self.staged.with_ids(without(missing, self.run.attempt.remembered[self._name]))


def refuse_losses(
    report: RunReport,
    mapping: ColumnMapping,
    in_scope: RowFilter,
    options: WriteOptions,
    read_result: ReadResult,
) -> None:
    """Raise if the read is empty, or seems to lack a field or an array because the source renamed it."""
    table, target = mapping.table, mapping.target
    replaces_with_nothing = target.write_behavior == "replace" and read_result.is_blank and not options.may_empty
    if replaces_with_nothing and table.has_rows(in_scope):
        label = (
            f"the rows of {target.table_name} that meet replaceWhere" if mapping.replace_where else target.table_name
        )
        raise would_empty(label)
    if mapping.keeps_absent or not mapping.is_full_read:
        return
    has_records = mapping.data.has_children if mapping.is_of_children else mapping.data.rows
    if target.write_behavior != "append" and has_records:
        _refuse_renamed_fields(report, mapping, in_scope)
    needs_every_array = target.delete_missing and mapping.is_of_children
    if needs_every_array and no_record_has_the_array(mapping) and table.has_rows(in_scope):
        message = (
            f"No record has {'.'.join(mapping.data.unrolled)}, so the rows of {target.table_name} can be neither updated nor deleted. "
            f"If it was renamed, correct unrollBy. The records have: {join_names([field.name for field in mapping.data.fields])}. "
            "To leave those rows as they are, add " + allowing(Code.FIELD_MISSING) + "."
        )
        report.fail_unless_allowed(Failure(Code.FIELD_MISSING, message))


def _refuse_renamed_fields(report: RunReport, mapping: ColumnMapping, in_scope: RowFilter) -> None:
    """Raise if no record has a field of `columns`, and every row of the table has a value for that field."""
    table, data = mapping.table, mapping.data
    missing = {source.name.casefold() for source in data.columns if _is_missing(source, data)}
    columns = [
        column for column in mapping.columns if column.name.casefold() in missing and column.name not in table.added
    ]
    if not columns:
        return
    # A new day has no rows of its own to compare with.
    compared = in_scope if table.has_rows(in_scope) else table.every_row
    rows = table.count(compared, most=2)
    # One record that is upserted among many rows shows nothing about the field.
    covers_all_rows = mapping.target.delete_missing or mapping.target.write_behavior == "replace"
    if not rows or (data.rows < rows and not covers_all_rows):
        return
    if full := [column.name for column in columns if not table.has_rows(compared, table.null_in(column))]:
        message = (
            f"No record has the field for {join_names(full)}, and every row of {mapping.target.table_name} has a value there. "
            f'If it was renamed, give {{"source": "<its new name>", "name": "{full[0]}"}} in columns. '
            f"The records have: {join_names([column.name for column in data.fields])}. "
            "To clear the column, add " + allowing(Code.FIELD_MISSING) + "."
        )
        report.fail_unless_allowed(Failure(Code.FIELD_MISSING, message))


def _is_missing(source: Column, data: Table) -> bool:
    """Say whether `columns` names a field that no record has. A member of an object that is null is not missing."""
    if not (data.is_picked and source.missing):
        return False
    nulls = tuple(f"{field.flat_name.casefold()}_" for field in data.fields if field.field.types - {dict})
    return not source.missing.casefold().startswith(nulls)
