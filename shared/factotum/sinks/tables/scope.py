"""Implements `replaceWhere`: refuses rows outside the condition, and picks the table's rows inside it."""

import functools
import operator
from typing import Any

import pyarrow.compute as pc

from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.text import exact
from factotum.sinks.tables.columns import ColumnMapping
from factotum.sinks.tables.conditions import rows_meeting
from factotum.sinks.tables.rows import kept_rows
from factotum.sinks.tables.stored import RowFilter
from factotum.table.conditions import Ordering, Term


def rows_in_scope(mapping: ColumnMapping) -> RowFilter:
    """Pick the table's rows that meet the condition. With no condition, that is every row."""
    table, tests = mapping.table, mapping.replace_where
    filters = (table.meeting(test.term, test.column) for test in tests if test.column is not None)
    return functools.reduce(operator.and_, filters, table.every_row)


def refuse_rows_outside(mapping: ColumnMapping) -> None:
    """Raise at the first row that does not meet the condition, because the next run would not replace that row."""
    batches = mapping.data.batches() if mapping.replace_where else ()
    for batch, test in ((batch, test) for batch in batches for test in mapping.replace_where):
        is_outside = pc.and_not(kept_rows(mapping, batch), rows_meeting([test], batch, mapping.data))
        cells = batch.cells(test.source)
        if mapping.keeps_absent and cells.absent is not None:  # a change that omits the field does not move its row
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
