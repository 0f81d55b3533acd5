"""Gives the rows of a temporary table the abilities that a load asks for."""

from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from factotum.sinks.sql.deletes import removals
from factotum.sinks.sql.deletes.delivered import id_from
from factotum.sinks.sql.dialects.base import SqlCondition, count_rows
from factotum.sinks.sql.schema.statements import refuse_masked
from factotum.sinks.sql.writes import upsert
from factotum.sinks.sql.writes.staging import StagingTable

_IDS_PER_PAGE = 10_000  # ids take far more memory as Python objects than in Arrow


class SqlStagedRows(StagingTable):
    """The `StagedRows` of a SQL table."""

    find_collision = upsert.find_collision
    find_conflict = upsert.find_conflict
    merge = upsert.merge
    apply_removals = removals.apply_removals
    delete_flagged = removals.delete_flagged

    @property
    def has_row(self) -> SqlCondition:
        return sa.exists().where(self.matches).correlate(self.target)

    def forget_ranks(self) -> None:
        self.connection.execute(self.rows.update().values(row_rank="0"))

    def drop_keys_of(self, kept: StagingTable, *, by_rank: bool) -> None:
        same_keys = [kept.staged[key.name] == staged for key, staged in self.keys]
        is_no_older = kept.rows.c.row_rank >= self.rows.c.row_rank if by_rank else sa.true()
        self.connection.execute(
            self.rows.delete().where(sa.exists().where(*same_keys, is_no_older).correlate(self.rows))
        )

    def spread_over_groups(self) -> None:
        if len(self.keys) == 2:
            refuse_masked(key for key, _ in self.keys)
            removals.spread_over_groups(self)

    def count_removals(self) -> int:
        return count_rows(self.connection, self.rows, self.rows.c.removed == 1)

    @property
    def _own_id(self) -> sa.ColumnElement[str]:
        return id_from(self, [key for key, _ in self.keys])

    def ids_of(self, rows: SqlCondition) -> pa.Array:
        refuse_masked(key for key, _ in self.keys)
        pages = self.connection.scalars(sa.select(self._own_id).where(rows)).partitions(_IDS_PER_PAGE)
        return pa.chunked_array([pa.array(page, pa.string()) for page in pages], pa.string()).combine_chunks()

    def with_ids(self, ids: pa.Array) -> SqlCondition:
        text: sa.Column[Any] = sa.Column("id", sa.Unicode)
        self.dialect.insert_rows(self.connection, self.temp_tables.table([text]), [text], [[ids]])
        return self._own_id.is_not(None) & self._own_id.in_(sa.select(self.dialect.under_any_collation(text)))
