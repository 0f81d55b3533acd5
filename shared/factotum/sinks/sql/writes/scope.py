"""Turns the terms of `replaceWhere` into SQL."""

import contextlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from factotum.core.errors import bad_request
from factotum.sinks.sql.dialects.base import SqlCondition
from factotum.sinks.sql.schema.statements import refuse_masked
from factotum.sinks.sql.writes.staging import StagingTable, TemporaryTables
from factotum.sinks.tables.stored import Cast, RowBatch
from factotum.table.casts import BadValue
from factotum.table.cells import Cells
from factotum.table.conditions import Ordering, Term

_PAGE = 5000
_WIDEST_ZONE = timedelta(days=1)


def rows_meeting(temp_tables: TemporaryTables, cast: Cast, term: Term, column: sa.Column[Any]) -> SqlCondition:
    """Return a term as SQL that is never null. `cast` is the column's."""
    dialect, is_text = temp_tables.dialect, temp_tables.dialect.keeps_as_text(column)
    if not (term.values or is_text):
        start = _stage_converted(temp_tables, cast, column, [term.start]).select()
        end = _stage_converted(temp_tables, cast, column, [term.end]).select()
        return column.is_not(None) & (column >= start.scalar_subquery()) & (column < end.scalar_subquery())
    if is_text and not (term.values and term.ordering is Ordering.TEXT):
        wanted = _stage_values(
            temp_tables, column, pa.array(_stored_texts_that_meet(temp_tables, term, column), pa.string())
        )
    else:
        wanted = _stage_converted(temp_tables, cast, column, [value for value in term.values if value is not None])
    exact_matches = [dialect.as_bytes(key) == dialect.as_bytes(staged) for key, staged in wanted.keys if is_text]
    has_value = sa.exists().where(wanted.matches, *exact_matches).correlate(column.table)
    return has_value | column.is_(None) if None in term.values else has_value


def _stored_texts_that_meet(temp_tables: TemporaryTables, term: Term, column: sa.Column[Any]) -> list[Any]:
    """Test a text column's values in Python, because the database sorts "10" before "9" and ignores time zones."""
    refuse_masked([column])
    text: Any = sa.type_coerce(column, sa.Unicode)
    query = sa.select(text).group_by(column, temp_tables.dialect.as_bytes(column))
    if term.ordering is Ordering.TIME and not term.values:
        start, end = (term.ordering.sort_key(edge)[0].date() for edge in (term.start, term.end))
        with contextlib.suppress(OverflowError):
            is_near = text.between(str(start - _WIDEST_ZONE), str(end + 2 * _WIDEST_ZONE))
            query = query.where(is_near | text.not_like("____-__-__%"))
    matching = []
    for value in temp_tables.connection.scalars(query.execution_options(yield_per=_PAGE)):
        with contextlib.suppress(ValueError):  # text that is no number or time is in no such range
            matching += [value] if value is not None and term.matches(value) else []
    return matching


def _stage_converted(
    temp_tables: TemporaryTables, cast: Cast, column: sa.Column[Any], values: Sequence[Any]
) -> StagingTable:
    """Stage a condition's values in the same way as rows, so that they take the column's type in the same way."""
    try:
        return _stage_values(temp_tables, column, cast(Cells.of(list(values))))
    except BadValue as error:
        raise bad_request(f"In replaceWhere, the value for {column.name} {error}.") from None


def _stage_values(temp_tables: TemporaryTables, column: sa.Column[Any], values: pa.Array) -> StagingTable:
    staging = StagingTable(temp_tables, column.table, [column], [column])
    staging.fill(RowBatch.of([values[start : start + _PAGE]]) for start in range(0, len(values), _PAGE))
    return staging
