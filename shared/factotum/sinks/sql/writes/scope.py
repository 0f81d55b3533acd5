"""Implements `replaceWhere`: refuses rows outside the condition, and turns the condition into SQL."""

import contextlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from factotum.core.codes import Code
from factotum.core.errors import Failure, bad_request
from factotum.core.text import exact
from factotum.sinks.sql.dialects.base import SqlCondition
from factotum.sinks.sql.mapping.columns import ColumnMapping
from factotum.sinks.sql.mapping.conditions import rows_meeting
from factotum.sinks.sql.mapping.rows import RowBatch, cast_for, kept_rows
from factotum.sinks.sql.schema.statements import refuse_masked
from factotum.sinks.sql.writes.staging import StagingTable, TemporaryTables
from factotum.table.casts import BadValue
from factotum.table.cells import Cells
from factotum.table.conditions import Ordering, Term

_PAGE = 5000
_WIDEST_ZONE = timedelta(days=1)


def refuse_rows_outside(mapping: ColumnMapping) -> None:
    """Raise at the first row that does not meet the condition, because the next run would not replace that row."""
    batches = mapping.data.batches() if mapping.replace_where else ()
    for batch, test in ((batch, test) for batch in batches for test in mapping.replace_where):
        is_outside = pc.and_not(kept_rows(mapping, batch), rows_meeting([test], batch, mapping.data))
        cells = batch.cells(test.source)
        if (
            mapping.keeps_absent and cells.absent is not None
        ):  # a change that leaves the field out does not move its row
            is_outside = pc.and_not(is_outside, cells.absent)
        if (index := is_outside.index(True).as_py()) >= 0:
            raise _outside(mapping, test.term, batch.first_row + index, cells.values()[index])


def _outside(mapping: ColumnMapping, term: Term, row: int, value: Any) -> Failure:
    span = f"from {_shown(term.start)} up to, but not including, {_shown(term.end)}"
    wanted = _shown(list(term.values)) if term.values else span
    zones = ' A time with no zone is in UTC, and "{runTime:yyyy-MM-ddTHH:mm:sszzz}" has its zone.'
    return Failure(
        Code.OUTSIDE_CONDITION,
        f"Row {row}{mapping.data.place_of(row)} is outside replaceWhere: its {term.column} is {_shown(value)}, and the condition is {wanted}. "
        f"Nothing was loaded. Make the request and the condition cover the same rows.{zones if term.ordering is Ordering.TIME else ''}",
    )


def _shown(value: Any) -> str:
    return exact.encode(value).decode()[:200]


def rows_in_scope(temp_tables: TemporaryTables, mapping: ColumnMapping) -> SqlCondition:
    """Return the condition as SQL that is never null. With no condition, the result is true for every row."""
    tested = [(test.term, test.column) for test in mapping.replace_where if test.column is not None]
    return sa.and_(sa.true(), *(_meets(temp_tables, mapping, term, column) for term, column in tested))


def _meets(temp_tables: TemporaryTables, mapping: ColumnMapping, term: Term, column: sa.Column[Any]) -> SqlCondition:
    dialect, is_text = temp_tables.dialect, temp_tables.dialect.keeps_as_text(column)
    if not (term.values or is_text):
        start = _stage_converted(temp_tables, mapping, column, [term.start]).select()
        end = _stage_converted(temp_tables, mapping, column, [term.end]).select()
        return column.is_not(None) & (column >= start.scalar_subquery()) & (column < end.scalar_subquery())
    if is_text and not (term.values and term.ordering is Ordering.TEXT):
        wanted = _stage_values(
            temp_tables, column, pa.array(_stored_texts_that_meet(temp_tables, term, column), pa.string())
        )
    else:
        wanted = _stage_converted(temp_tables, mapping, column, [value for value in term.values if value is not None])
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
    temp_tables: TemporaryTables, mapping: ColumnMapping, column: sa.Column[Any], values: Sequence[Any]
) -> StagingTable:
    """Stage a condition's values in the same way as rows, so that they take the column's type in the same way."""
    try:
        return _stage_values(temp_tables, column, cast_for(mapping, column)(Cells.of(list(values))))
    except BadValue as error:
        raise bad_request(f"In replaceWhere, the value for {column.name} {error}.") from None


def _stage_values(temp_tables: TemporaryTables, column: sa.Column[Any], values: pa.Array) -> StagingTable:
    staging = StagingTable(temp_tables, column.table, [column], [column])
    staging.fill(RowBatch.of([values[start : start + _PAGE]]) for start in range(0, len(values), _PAGE))
    return staging
