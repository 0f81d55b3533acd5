"""Finding a table, and creating or widening it."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.schema import CreateColumn, CreateSchema, CreateTable, ExecutableDDLElement

from shared.core.errors import bad_request
from shared.sinks.sql.target import TableTarget


def _same(wanted: str, names: Iterable[str]) -> str | None:
    matches = [name for name in names if name.casefold() == wanted.casefold()]
    return wanted if wanted in matches else next(iter(matches), None)


def find_table(connection: sa.Connection, target: TableTarget) -> tuple[sa.Table, bool]:
    """The table, and whether it exists. A missing one has no columns."""
    inspector, schema = sa.inspect(connection), target.schema_name
    if schema and connection.dialect.name == "sqlite":
        raise bad_request(f"SQLite has no schemas. Give the table as {target.name}.")
    found_schema = schema and _same(schema, inspector.get_schema_names())
    name = _same(target.name, inspector.get_table_names(found_schema)) if found_schema or not schema else None
    reflect: dict[str, Any] = {"autoload_with": connection, "resolve_fks": False} if name else {}
    table = sa.Table(
        name or target.name, sa.MetaData(), schema=found_schema or schema, quote=True, quote_schema=True, **reflect
    )
    if name and connection.dialect.name == "sqlite":
        definition = connection.scalar(sa.text("SELECT sql FROM sqlite_master WHERE name = :name"), {"name": name})
        table.info["autoincrement"] = "AUTOINCREMENT" in definition.upper()
        table.info["rowid"] = table.autoincrement_column
    return table, name is not None


def is_generated(column: sa.Column[Any]) -> bool:
    """Whether only the database may fill it."""
    is_serial = "nextval(" in str(getattr(column.server_default, "arg", ""))
    is_row_version = type(column.type).__module__.endswith("mssql.base") and type(column.type).__name__ in (
        "TIMESTAMP",
        "ROWVERSION",
    )
    return bool(
        column.identity
        or column.computed
        or is_serial
        or is_row_version
        or (column.primary_key and column.table.info.get("autoincrement"))
    )


def has_default(column: sa.Column[Any]) -> bool:
    return column.server_default is not None or column is column.table.info.get("rowid")


class AddColumn(ExecutableDDLElement):
    def __init__(self, column: sa.Column[Any]) -> None:
        self.column = column


@compiles(AddColumn)
def _add_column(element: AddColumn, compiler: Any, **_: Any) -> str:
    return f"ALTER TABLE {compiler.preparer.format_table(element.column.table)} ADD {compiler.process(CreateColumn(element.column))}"


def ensure_schema(connection: sa.Connection, schema: str | None) -> None:
    if schema and schema not in sa.inspect(connection).get_schema_names():
        connection.execute(CreateSchema(schema))


def create_or_widen(
    connection: sa.Connection, table: sa.Table, exists: bool, new_columns: list[sa.Column[Any]]
) -> None:
    for statement in map(AddColumn, new_columns) if exists else [CreateTable(table)]:
        connection.execute(statement)
