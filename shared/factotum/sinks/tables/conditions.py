"""Types a table sink's conditions by the table's columns, and tests them on the rows that arrive."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from factotum.core.codes import Code
from factotum.core.errors import Failure, as_bad_request, bad_request
from factotum.core.request.placeholders import Placeholders
from factotum.sinks.tables.settings import TableWriteSettings
from factotum.sinks.tables.stored import (
    StoredTable,
    TableColumn,
)
from factotum.table.batch import TableBatch
from factotum.table.columns import Column, find_column, join_names
from factotum.table.conditions import Ordering, Term, parse_condition
from factotum.table.field_stats import NULL, FieldStats
from factotum.table.table import Table

ColumnPair = tuple[TableColumn, Column]


def parse_conditions(target: TableWriteSettings, placeholders: Placeholders) -> list[Sequence[Term]]:
    """Parse a sink's `replaceWhere` and `deleteWhere`, with their placeholders filled, or raise a 400."""
    with as_bad_request("sink:"):
        return [parse_condition(given or {}, placeholders) for given in (target.replace_where, target.delete_where)]


@dataclass(frozen=True)
class RowTest:
    """One term of a condition, with the field that it tests and the table's column, if the table has that column."""

    term: Term
    source: Column
    column: TableColumn | None


def rows_meeting(tests: Sequence[RowTest], batch: TableBatch, data: Table) -> pa.Array:
    """Say for each row whether it meets every test. Each distinct value is tested once."""
    meets_all = pa.repeat(True, batch.rows)
    for test in tests:
        cells, met = batch.cells(test.source, into=test.term.ordering.kind), list[bool]()
        distinct = cells.array.dictionary_encode(null_encoding="encode")  # in the order in which they first appear
        try:
            met.extend(map(test.term.matches, replace(cells, array=distinct.dictionary, absent=None).values()))
        except ValueError as error:
            row = batch.first_row + distinct.indices.index(len(met)).as_py()
            message = f"In row {row}{data.place_of(row)}, the value for {test.term.column} {error}, so the condition cannot be tested. Nothing was loaded. Give its type or format in columnTypes."
            raise Failure(Code.VALUE_DOES_NOT_FIT, message) from None
        meets_all = pc.and_(meets_all, pa.array(met, pa.bool_()).take(distinct.indices))
    return meets_all


def tests_of_columns(terms: Sequence[Term], table: StoredTable, pairs: Sequence[ColumnPair]) -> list[RowTest]:
    """Type `replaceWhere` by the table's columns. A new table with no records has no columns, and gets no tests."""
    tests = []
    for term in terms if table.columns else ():
        if (column := _column_named(term, table)) is None:
            raise _unknown(
                "replaceWhere", term, f"Its columns: {join_names([column.name for column in table.columns])}."
            )
        source = next((source for paired, source in pairs if paired is column), _absent(term))
        tests.append(RowTest(_typed("replaceWhere", term, table.traits_of(column).ordering), source, column))
    return tests


def tests_of_records(
    terms: Sequence[Term], table: StoredTable, pairs: Sequence[ColumnPair], data: Table, seen_before: Sequence[str]
) -> list[RowTest]:
    """Type `deleteWhere`. Its fields need not be loaded, and may come only with a removal."""
    tests = []
    for term in terms:
        column = _column_named(term, table)
        source = next((source for paired, source in pairs if paired is column), None)
        source = source or find_column(term.column, data.columns) or find_column(term.column, [*data.fields])
        if source is None and column is None and data.rows and term.column.casefold() not in seen_before:
            fields = join_names([field.name for field in data.fields])
            advice = f"The fields: {fields}. If only a removal has it, give its type in the sink's columnTypes."
            raise _unknown("deleteWhere", term, advice)
        source = source or _absent(term)
        tests.append(
            RowTest(_typed("deleteWhere", term, _ordering_of_field(term, source, table, column)), source, column)
        )
    return tests


def _ordering_of_field(term: Term, source: Column, table: StoredTable, column: TableColumn | None) -> Ordering | None:
    """Choose how to compare a field.

    Text, as from a CSV file, is compared as a flag if the condition gives true or false.
    """
    if set(map(type, term.values)) - {NULL} == {bool}:
        return Ordering.FLAG
    if source.declared or column is None or source.field.kind == "boolean":
        return Ordering.of(source.data_type())
    return table.traits_of(column).ordering


def _column_named(term: Term, table: StoredTable) -> TableColumn | None:
    alike = [column for column in table.columns if column.name.casefold() == term.column.casefold()]
    return next((column for column in alike if column.name == term.column), next(iter(alike), None))


def _absent(term: Term) -> Column:
    return Column(term.column, None, FieldStats(), missing=term.column)


def _unknown(setting: str, term: Term, advice: str) -> Failure:
    return bad_request(f"{setting} names '{term.column[:100]}', which is not a column. {advice}")


def _typed(setting: str, term: Term, ordering: Ordering | None) -> Term:
    if ordering is None:
        message = f"{setting} cannot compare {term.column}. Use a column of text, numbers, flags, or dates with or without a time."
        raise bad_request(message)
    with as_bad_request(f"In {setting}, the value for {term.column}"):
        return term.for_column(ordering)
