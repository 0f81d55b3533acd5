"""Deletes the rows that a source reports as removed.

A delta may delete only rows that it delivered, and `deleteWhere` any row.
"""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from factotum.contracts.source import ChangeFields
from factotum.sinks.sql.deletes.delivered import DeliveredIds, IdTable, id_from
from factotum.sinks.sql.dialects.base import SqlCondition, count_rows
from factotum.sinks.sql.ledger import source_key
from factotum.sinks.sql.schema.statements import change_all, has_rows
from factotum.sinks.sql.writes import upsert
from factotum.sinks.sql.writes.staging import StagingTable, TemporaryTables
from factotum.sinks.tables.stored import RowBatch


def spread_over_groups(changes: StagingTable) -> None:
    (group, staged_group), (member, staged_member) = changes.keys
    staging, staged_row = changes.rows, changes.rows.c
    is_about_the_group = (group == staged_group) & staged_member.is_(None)
    upsert.update(changes, is_about_the_group & (staged_row.removed == 0), keeps_absent=True)
    other = staging.alias("other")
    is_staged = sa.exists().where(other.c[staged_group.name] == group, other.c[staged_member.name] == member)
    is_removed = is_about_the_group & (staged_row.removed == 1)
    members = sa.select(group, member, staged_row.removed).where(is_removed, ~is_staged)
    changes.connection.execute(staging.insert().from_select([staged_group, staged_member, staged_row.removed], members))
    changes.connection.execute(staging.delete().where(staged_member.is_(None)))
    changes.has_repeated_keys = True  # the rows that were added may repeat


def apply_removals(
    changes: StagingTable, source: ChangeFields, was_rejected: SqlCondition, *, has_everything: bool
) -> int:
    delivered, staged_row = DeliveredIds(changes.temp_tables, changes.target), changes.rows.c
    name, *released = (source_key(owner, changes.target.name) for owner in (source.owner, source.released_owner))
    ids = sa.select(id_from(changes, changes.staged_keys))
    present, removed = ids.where(staged_row.removed == 0), ids.where(staged_row.removed == 1)
    ours = delivered.ids(name)
    rejected = sa.select(id_from(changes, [key for key, _ in changes.keys])).where(was_rejected)
    gone = IdTable.of(
        changes.temp_tables, ours.except_(present, rejected) if has_everything else removed.intersect(ours)
    )
    count = _delete(changes, gone)
    delivered.remove([name], gone)
    if source.released_owner:
        gone = IdTable.of(changes.temp_tables, removed.intersect(delivered.ids(*released)))
        count += _delete(changes, gone)
        delivered.remove(released, gone)
    delivered.add(name, present)
    return count


def count_delivered(
    temp_tables: TemporaryTables, table: sa.Table, source: ChangeFields, earlier_owner: str | None
) -> int:
    delivered, name = DeliveredIds(temp_tables, table), source_key(source.owner, table.name)
    if earlier_owner and earlier_owner != source.owner:
        delivered.add(name, delivered.ids(source_key(earlier_owner, table.name)))
    return count_rows(temp_tables.connection, delivered.ids(name).subquery())


def _delete(changes: StagingTable, gone: IdTable) -> int:
    if not has_rows(changes.connection, gone.table):
        return 0
    own_id = id_from(changes, [key for key, _ in changes.keys])
    return change_all(changes.connection, changes.target.delete().where(own_id.in_(gone.ids)))


def record_delivered(
    temp_tables: TemporaryTables, source: ChangeFields, key: sa.Column[Any], rows: Iterable[RowBatch]
) -> None:
    read = StagingTable(temp_tables, key.table, [key])
    read.fill(rows)
    staged = read.staged[key.name]
    ids = sa.select(id_from(read, [staged])).where(staged.is_not(None))
    DeliveredIds(temp_tables, key.table).add(source_key(source.owner, key.table.name), ids)


def delete_flagged(staged: StagingTable) -> int:
    staged_row, later = staged.rows.c, staged.rows.alias("later")
    is_later_in_rank = (later.c.row_rank == staged_row.row_rank) & (later.c.row_no > staged_row.row_no)
    is_later = (later.c.row_rank > staged_row.row_rank) | is_later_in_rank
    same_keys = (later.c[key.name] == key for key in staged.staged_keys)
    came_back = sa.exists().where(*same_keys, later.c.removed == 0, is_later).correlate(staged.rows)
    staged.connection.execute(staged.rows.delete().where(staged_row.removed == 1, came_back))
    is_removed = sa.exists().where(staged.matches, staged_row.removed == 1).correlate(staged.target)
    return change_all(staged.connection, staged.target.delete().where(is_removed))
