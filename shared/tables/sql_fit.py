"""Matches a table of records to a SQL table by name, and gives its rows in that table's terms."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from shared.core.errors import Failure, bad_request
from shared.sinks.sql.load import ABSENT, Batch
from shared.sinks.sql.schema import has_default, is_generated
from shared.sinks.sql.target import TableTarget
from shared.tables.columns import REMOVED, Column, Table, listed, values_of
from shared.tables.origin import Origin
from shared.tables.sql_values import converter, holds_text, type_for
from shared.tables.survey import NULL, Field


@dataclass(frozen=True)
class Fit:
    data: Table
    target: TableTarget
    dialect: str
    pairs: list[tuple[sa.Column[Any], Column]]
    keys: list[sa.Column[Any]]
    new_columns: list[sa.Column[Any]]
    drift: dict[str, list[str]]
    is_delta: bool  # rows may be removals, and may leave out fields that have not changed
    rank: Callable[[dict[str, Any]], float]

    @property
    def columns(self) -> list[sa.Column[Any]]:
        return [column for column, _ in self.pairs]

    def batches(self) -> Iterator[Batch]:
        """Raises at the first value that does not fit."""
        first_row = 1
        for rows in self.data.batches():
            found = values_of([source for _, source in self.pairs], rows, ABSENT)
            columns = [
                self._converted(column, values, first_row) for column, values in zip(self.columns, found, strict=True)
            ]
            yield Batch(
                list(zip(*columns, strict=True)),
                [self.is_delta and row.get(REMOVED) is True for row in rows],
                list(map(self.rank, rows)),
            )
            first_row += len(rows)

    def _converted(self, column: sa.Column[Any], values: list[Any], first_row: int) -> list[Any]:
        convert = converter(column.type, self.dialect)
        is_key = any(column is key for key in self.keys)
        may_be_absent = not is_key and (self.is_delta or has_default(column))
        converted: list[Any] = []
        try:
            for value in values:
                if value is not None and value is not ABSENT:
                    converted.append(convert(value))
                elif value is ABSENT and may_be_absent:
                    converted.append(ABSENT)
                elif column.nullable and not is_key:
                    converted.append(None)
                else:
                    raise ValueError(
                        "is null, which a key may not be" if is_key else "is null, and the column is NOT NULL"
                    )
        except ValueError as error:
            where = f"Row {first_row + len(converted)} does not fit {self.target.table}: the value for {column.name}"
            raise Failure(
                422,
                "ValueDoesNotFit",
                f"{where} {error}. Nothing was loaded. Change the column, or leave the field out with columns.",
            ) from None
        return converted


def fit(data: Table, table: sa.Table, target: TableTarget, dialect: sa.Dialect, origin: Origin) -> Fit:
    """With `autoCreate`, adds the columns that are missing to `table`."""
    is_delta = origin.is_delta and target.write_behavior == "upsert"
    leaves = [column for column in data.columns if not (is_delta and column.keys == (REMOVED,))]
    writable = [column for column in table.c if not is_generated(column)]
    pairs = [
        (column, source) for column in writable if (source := _source_for(column, leaves, data.objects, origin.objects))
    ]
    used = [source for _, source in pairs]
    spare = [leaf for leaf in leaves if not any(_covers(source, leaf) for source in used)]
    new_columns = []
    if target.auto_create:
        taken = {column.name.casefold() for column in table.c}
        for leaf in [leaf for leaf in spare if leaf.name.casefold() not in taken]:
            _check_name(leaf.name, dialect)
            new_columns.append(sa.Column(leaf.name, type_for(leaf.field, dialect.name), quote=True))
            table.append_column(new_columns[-1])
            pairs.append((new_columns[-1], leaf))
            spare.remove(leaf)
    matched = {column.name: column for column, _ in pairs}
    unfilled = [column for column in writable if column.name not in matched]
    if data.rows and not any(source.keys for _, source in pairs):
        message = f"No field matches a column of {target.table}. Its columns: {listed(table.c.keys())}. The fields: {listed([leaf.name for leaf in leaves])}. Rename them with columns."
        raise Failure(422, "NoColumnMatches", message)
    if data.rows and not is_delta and (required := [c.name for c in unfilled if not c.nullable and not has_default(c)]):
        raise Failure(
            422,
            "ValueDoesNotFit",
            f"Row 1 has no field for {listed(required)}, which is NOT NULL. Allow nulls, or add it with additionalColumns.",
        )
    keys = [column for key in target.keys for name, column in matched.items() if name.casefold() == key.casefold()]
    if data.rows and len(keys) < len(target.keys):
        raise bad_request(f"Each of keys must be a column that a field is loaded into: {listed(list(matched))}.")
    if is_delta and [source.keys for column, source in pairs if any(column is key for key in keys)] != [("id",)]:
        raise bad_request("To apply Graph's changes, keys must be the one column that id is loaded into.")
    drift = {
        "fieldsWithoutColumn": [leaf.name for leaf in spare],
        "columnsWithoutField": [column.name for column in unfilled] if data.rows else [],
        "objectsAsJson": [column.name for column, source in pairs if source.field.members],
        "columnsAdded": [column.name for column in new_columns],
    }
    return Fit(data, target, dialect.name, pairs, keys, new_columns, drift, is_delta, origin.rank)


def _source_for(
    column: sa.Column[Any], leaves: list[Column], objects: list[Column], known_objects: frozenset[str]
) -> Column | None:
    name = column.name.casefold()
    leaf, nested = (next((one for one in group if one.name.casefold() == name), None) for group in (leaves, objects))
    if nested and (holds_text(column.type) if leaf is None else leaf.keys == nested.keys):
        return nested
    # An object that is null in every row has no members, yet their columns must become null.
    parents = (
        one
        for one in leaves
        if one.name in known_objects and one.field.types == {NULL} and name.startswith(f"{one.name.casefold()}_")
    )
    parent = None if leaf else next(parents, None)
    return Column(column.name, (*parent.keys, column.name), Field()) if parent and parent.keys else leaf


def _covers(source: Column, leaf: Column) -> bool:
    if source is leaf or not (source.keys and leaf.keys):
        return source is leaf
    return (source.whole and leaf.keys[: len(source.keys)] == source.keys) or (
        not source.field.types and source.keys[:-1] == leaf.keys
    )


def _check_name(name: str, dialect: sa.Dialect) -> None:
    length = len(name.encode()) if dialect.name == "postgresql" else len(name)
    if length > dialect.max_identifier_length or not name.isprintable():
        raise Failure(
            422,
            "BadColumnName",
            f"The field {name[:200]!r} cannot be a column's name in this database. Rename it with columns.",
        )
