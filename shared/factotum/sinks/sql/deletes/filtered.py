"""Under `deleteMissing`, deletes the rows whose records have stopped matching `where`."""

from dataclasses import dataclass

import sqlalchemy as sa

from factotum.contracts.sink import WriteOptions
from factotum.sinks.sql.deletes import removals
from factotum.sinks.sql.deletes.claims import RowClaims
from factotum.sinks.sql.dialects.base import SqlCondition
from factotum.sinks.sql.ledger import Ledger
from factotum.sinks.sql.mapping.columns import ColumnMapping
from factotum.sinks.sql.mapping.rows import removal_batches
from factotum.sinks.sql.schema.statements import change_all, has_rows
from factotum.sinks.sql.writes.staging import StagingTable, TemporaryTables


@dataclass(frozen=True)
class FilteredRows:
    """The rows that `where` left out of one read. `mapping` has only their keys."""

    temp_tables: TemporaryTables
    ledger: Ledger
    mapping: ColumnMapping
    options: WriteOptions

    def delete(self, kept: StagingTable | None, in_scope: SqlCondition, *, has_versions: bool) -> int:
        """Delete and count their old versions, where this load may. `kept` has the rows that matched."""
        mapping, connection = self.mapping, self.temp_tables.connection
        if not (keys := mapping.parent_keys or mapping.keys):
            return 0
        gone = StagingTable(self.temp_tables, mapping.table, keys, keys)
        gone.fill(removal_batches(mapping, keys))
        if kept and all(key.name in kept.staged for key in keys):  # of two versions in one read, the newer counts
            same_keys = [kept.staged[key.name] == staged for key, staged in gone.keys]
            is_no_older = kept.rows.c.row_rank >= gone.rows.c.row_rank if has_versions else sa.true()
            connection.execute(
                gone.rows.delete().where(sa.exists().where(*same_keys, is_no_older).correlate(gone.rows))
            )
        is_gone = gone.has_exactly() & in_scope
        if not has_rows(connection, mapping.table, is_gone):
            return 0
        if mapping.target.delete_missing == "all":
            return change_all(connection, mapping.table.delete().where(is_gone))
        if mapping.removal_field and (source := self.options.source.changes):
            return removals.apply_removals(gone, source, sa.false(), has_everything=False)
        return self._delete_claimed(is_gone)

    def _delete_claimed(self, is_gone: SqlCondition) -> int:
        claims = RowClaims(self.temp_tables, self.ledger, self.mapping, self.options)
        if not (claimed := claims.among_removals()):
            return 0
        count = change_all(self.temp_tables.connection, self.mapping.table.delete().where(claimed.has_row, is_gone))
        claims.release(claimed, ~is_gone)
        return count
