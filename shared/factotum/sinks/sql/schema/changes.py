"""Implements `autoCreate`: creates a table, adds and widens its columns, and indexes its keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.schema import CreateColumn, CreateIndex, CreateSchema, CreateTable, DropIndex, ExecutableDDLElement

from factotum.clients.sql.database import caching_statements
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.hashes import short_hash
from factotum.sinks.sql.dialects.base import SqlType
from factotum.sinks.sql.dialects.registry import dialect_of
from factotum.sinks.sql.schema.reflection import find_table, reflect_table
from factotum.sinks.sql.schema.statements import change_all
from factotum.sinks.sql.settings import SqlTableSettings
from factotum.sinks.tables.stored import Ledger
from factotum.sinks.tables.widening import CREATED, first_type, wider_type
from factotum.table.columns import Column
from factotum.table.table import Table
from factotum.table.values.types import DataType, Kind, parse_type

_INDEX_PREFIX = "ix_keys_"
# An upsert's temporary table has columns of its own, and every row has a header.
_SPARE_COLUMNS, _SPARE_BYTES = 7, 260


@dataclass
class SchemaChanges:
    """Plans changes on the `table` object, so that values can be checked first. `apply` then changes the database."""

    connection: sa.Connection
    table: sa.Table
    exists: bool
    target: SqlTableSettings
    ledger: Ledger | None
    added: dict[str, DataType] = field(default_factory=dict)
    widened: dict[str, DataType] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._dialect = dialect_of(self.connection)
        recorded = (
            self.ledger.memo(CREATED) if self.ledger and self.exists and self.target.auto_create else None
        ) or {}
        self._is_own_table = not self.exists or bool(recorded.get("table"))
        self._row_bytes = _SPARE_BYTES
        # An altered column is no longer the app's. Adding a mask counts too, since widening would remove the mask.
        self._own_columns = {
            name: (parse_type(type_name), sql_type)
            for name, (type_name, sql_type) in recorded.get("columns", {}).items()
            if name in self.table.c
            and self._type_as_sql(self.table.c[name].type) == sql_type
            and not self.table.c[name].info.get("masked")
        }
        for name, (data_type, _) in self._own_columns.items():
            column = self.table.c[name]
            column.info["decimals_as_text"] = data_type.kind is Kind.DECIMAL and isinstance(column.type, sa.String)

    def _type_as_sql(self, column_type: SqlType) -> str:
        return "" if isinstance(column_type, sa.types.NullType) else column_type.compile(self.connection.dialect)

    def _type_for(self, name: str, data_type: DataType, *, is_declared: bool) -> SqlType:
        key_names = {key.casefold() for key in (*self.target.keys, *self.target.parent_keys)}
        if name.casefold() in key_names and data_type.kind is Kind.STRING and not data_type.length:
            data_type = DataType(Kind.STRING, self._dialect.key_length(len(key_names)))
        return self._dialect.column_type(data_type, is_declared=is_declared)

    def add(self, source: Column) -> sa.Column[Any]:
        """Plan a new column for a field, and return the column."""
        name = source.name
        if self._dialect.name_length(name) > self.connection.dialect.max_identifier_length or not name.isprintable():
            message = f"The field {name[:200]!r} cannot be a column's name in this database. Rename it with columns."
            raise Failure(Code.BAD_COLUMN_NAME, message)
        self.added[name] = first_type(source)
        column = sa.Column(name, self._type_for(name, self.added[name], is_declared=bool(source.declared)), quote=True)
        column.info["decimals_as_text"] = self.added[name].kind is Kind.DECIMAL and isinstance(column.type, sa.String)
        self._refuse_if_full(column)
        self.table.append_column(column)
        return column

    def _refuse_if_full(self, column: sa.Column[Any]) -> None:
        self._row_bytes += self._dialect.row_bytes(column.type)
        # A table that exists has shown that its rows fit, as they do if most of their values are null.
        is_too_long = not self.exists and self._row_bytes > self._dialect.most_row_bytes
        if is_too_long or len(self.table.c) + _SPARE_COLUMNS >= self._dialect.most_columns:
            raise Failure(
                Code.TOO_MANY_COLUMNS,
                f"This database has room for {len(self.table.c)} such columns in {self.target.table}, and {column.name} "
                "is one more. Nothing was loaded. Choose fewer with the sink's columns, and give the rest to a second sink.",
            )

    def widen_if_needed(self, column: sa.Column[Any], data: Table, source: Column) -> None:
        """Plan to widen a column that the app created, if a value needs a wider type and widening loses nothing."""
        if column.name in self._own_columns and (wider := wider_type(self._own_columns[column.name][0], data, source)):
            self.widened[column.name] = wider
            column.type = self._type_for(column.name, wider, is_declared=bool(source.declared))

    def apply(self, ledger: Ledger, read_at: datetime, key_sets: Sequence[Sequence[sa.Column[Any]]]) -> None:
        """Make and record the planned changes. In a table that the app created, also index each set of keys."""
        if not self.exists:
            self.connection.execute(CreateTable(self.table))
        for name in self.added if self.exists else ():
            self.connection.execute(AddColumn(self.table.c[name]))
        for name in self.widened:
            self._widen(self.table.c[name])
        if self.added or self.widened:
            ledger.write(CREATED, read_at, self._memo())
        for keys in key_sets if self._is_own_table else ():
            self._index(keys)

    def _widen(self, column: sa.Column[Any]) -> None:
        earlier, sql_type = self._own_columns[column.name]
        if self._type_as_sql(column.type) == sql_type:
            return
        for index in list(self.table.indexes):
            if str(index.name).startswith(_INDEX_PREFIX) and column.name in index.columns:
                self.connection.execute(DropIndex(index))
                self.table.indexes.remove(index)
        self._dialect.alter_type(self.connection, column, sql_type)
        if earlier.kind is Kind.BOOLEAN:
            for stored, as_sent in (("1", "true"), ("0", "false")):
                change_all(self.connection, self.table.update().where(column == stored).values({column: as_sent}))

    def _memo(self) -> dict[str, Any]:
        """Describe the app's own columns.

        Each type is also given as the database reports it, so that later changes show.
        """
        reflected, _ = find_table(self.connection, self.target)
        reflect_table(self.connection, reflected)
        types = {name: data_type for name, (data_type, _) in self._own_columns.items()} | self.added | self.widened
        columns = {
            name: (data_type.name, self._type_as_sql(reflected.c[name].type))
            for name, data_type in types.items()
            if name in reflected.c
        }
        return {"table": self._is_own_table, "columns": columns}

    def _index(self, keys: Sequence[sa.Column[Any]]) -> None:
        names = {key.name for key in keys}
        existing: list[Any] = [self.table.primary_key, *self.table.indexes]
        is_indexed = any(set(list(constraint.columns.keys())[: len(names)]) == names for constraint in existing)
        if not is_indexed and all(self._dialect.can_index(key) for key in keys):
            name = _INDEX_PREFIX + short_hash(repr([self.table.name, sorted(names)]), 16)
            if all(index.name != name for index in self.table.indexes):
                self.connection.execute(CreateIndex(sa.Index(name, *keys)))


class AddColumn(ExecutableDDLElement):
    """The statement ALTER TABLE ... ADD, which SQLAlchemy Core lacks."""

    def __init__(self, column: sa.Column[Any]) -> None:
        self.column = column


@compiles(AddColumn)
def _add_column(element: AddColumn, compiler: Any, **_: Any) -> str:
    return f"ALTER TABLE {compiler.preparer.format_table(element.column.table)} ADD {compiler.process(CreateColumn(element.column))}"


def ensure_schema(connection: sa.Connection, schema: str | None) -> None:
    """Create a schema if the database lacks it."""
    with caching_statements(connection):
        is_missing = schema and schema not in sa.inspect(connection).get_schema_names()
    if schema and is_missing:
        connection.execute(CreateSchema(schema))
