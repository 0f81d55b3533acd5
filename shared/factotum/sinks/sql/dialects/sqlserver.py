"""Loads tables in SQL Server and Azure SQL."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import msgspec
import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import mssql

from factotum.core.errors import bad_setting
from factotum.sinks.sql.dialects import sqlserver_values, values
from factotum.sinks.sql.dialects.base import (
    Cascade,
    Dialect,
    SqlColumns,
    SqlType,
    as_tuples,
    cascades_in,
    column_as_sql,
)
from factotum.sinks.sql.ledger import BINARY_COLLATION
from factotum.sinks.tables.stored import Cast, ColumnArrays
from factotum.table.values.types import LONGEST_SIZED_NVARCHAR, TIMES, DataType, Kind

_WAREHOUSES = {6: "a Synapse dedicated SQL pool", 11: "a Fabric Warehouse, or a serverless SQL endpoint"}
_LEVEL_WITH_OPENJSON = 130
_ABOUT_THE_SERVER = (
    "SELECT CAST(SERVERPROPERTY('EngineEdition') AS int) AS edition, "
    "(SELECT compatibility_level FROM sys.databases WHERE name = DB_NAME()) AS compatibility_level"
)
_MOST_PLACES = 7  # of a second
_TIME_TYPES: dict[Kind, Callable[..., SqlType]] = {
    Kind.DATETIME: mssql.DATETIME2,
    Kind.DATETIMEOFFSET: mssql.DATETIMEOFFSET,
}
_INDEX_KEY_BYTES = 1700
_USUAL_KEY_LENGTH = 450
_MOST_INDEX_COLUMNS = 32
_TABLE_LOCK = "WITH (TABLOCK, HOLDLOCK)"  # so that no other writer changes a count
# Text that is moved out of the row, or sorted, leaves 24 bytes and an offset.
_ROW_BYTES: dict[type[Any], int] = {sa.String: 26, sa.Numeric: 17, sa.DateTime: 10, sa.Boolean: 1}

# Each query of the catalogue takes a table's `name` and `schema`.
_THIS_TABLE = "t.name = :name AND t.schema_id = SCHEMA_ID(:schema)"
_FULL_NAME = "QUOTENAME(SCHEMA_NAME({0}.schema_id)) + '.' + QUOTENAME({0}.name)"
# Without this right, the catalogue leaves out the policies and foreign keys of other schemas.
_SEES_ALL = "HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW DEFINITION')"

_OBJECT_ID = sa.text(f"SELECT t.object_id FROM sys.tables AS t WHERE {_THIS_TABLE}")
_UNREFLECTED_FACTS = sa.text(f"""
    SELECT c.name, c.scale, c.generated_always_type, c.is_hidden, c.is_masked,
        HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK') AS may_unmask,
        (SELECT COUNT(*) FROM sys.triggers AS g
            WHERE g.parent_id = t.object_id AND g.is_instead_of_trigger = 1 AND g.is_disabled = 0) AS instead_triggers
    FROM sys.columns AS c JOIN sys.tables AS t ON t.object_id = c.object_id WHERE {_THIS_TABLE}""")
# No filter applies to this count. It has no row if the table is sure to have no filter. A columnstore's count may
# include deleted rows, so it is used only where a filter is known.
_STORED_ROWS = sa.text(f"""
    SELECT SUM(p.rows) AS stored_rows FROM sys.partitions AS p JOIN sys.tables AS t ON t.object_id = p.object_id
    WHERE {_THIS_TABLE} AND p.index_id < 2 AND (({_SEES_ALL} = 0 AND p.data_compression < 3) OR EXISTS (
        SELECT 1 FROM sys.security_predicates AS f JOIN sys.security_policies AS y ON y.object_id = f.object_id
        WHERE f.target_object_id = t.object_id AND f.predicate_type = 0 AND y.is_enabled = 1))
    GROUP BY t.object_id""")
_CASCADES = sa.text(f"""
    SELECT k.name AS key_name, c.object_id AS child_id, SCHEMA_NAME(c.schema_id) AS child_schema, c.name AS child_name,
        CASE k.delete_referential_action WHEN 1 THEN 1 ELSE 0 END AS deletes,
        COL_NAME(c.object_id, p.parent_column_id) AS child_column,
        COL_NAME(t.object_id, p.referenced_column_id) AS parent_column,
        HAS_PERMS_BY_NAME({_FULL_NAME.format("c")}, 'OBJECT', 'SELECT') AS is_readable
    FROM sys.foreign_keys AS k JOIN sys.foreign_key_columns AS p ON p.constraint_object_id = k.object_id
    JOIN sys.tables AS t ON t.object_id = k.referenced_object_id JOIN sys.tables AS c ON c.object_id = k.parent_object_id
    WHERE {_THIS_TABLE} AND k.delete_referential_action > 0 AND k.is_disabled = 0
    ORDER BY c.name, k.name""")
_HAS_UNSEEN_REFERENCE = sa.text(f"""
    SELECT 1 AS has_unseen_reference FROM sys.tables AS t
    WHERE {_THIS_TABLE} AND {_SEES_ALL} = 0 AND OBJECTPROPERTY(t.object_id, 'TableHasForeignRef') = 1
    AND NOT EXISTS (SELECT 1 FROM sys.foreign_keys AS k WHERE k.referenced_object_id = t.object_id)""")
_TYPES_BY_NAME = {
    "MONEY": "decimal(19, 4)",
    "SMALLMONEY": "decimal(10, 4)",
    "DATETIMEOFFSET": "datetimeoffset(7)",
    "SQL_VARIANT": "nvarchar(4000)",  # only ever NULL, and it cannot take nvarchar(max)
}
_TYPES_BY_CLASS: dict[type[Any], str] = {
    sa.Boolean: "bit",
    sa.Integer: "bigint",
    sa.Float: "float",
    sa.DateTime: "datetime2(7)",  # unlike datetime, it never reads a date by the session's language
    sa.Date: "date",
    sa.Time: "time(7)",
    sa.Uuid: "uniqueidentifier",
    sa.LargeBinary: "varbinary(max)",
    sa.BINARY: "varbinary(max)",
    sa.VARBINARY: "varbinary(max)",
}


class SqlServer(Dialect):
    """The dialect of SQL Server, which sends each batch of rows as one JSON parameter."""

    most_columns: ClassVar[int] = 1024
    most_row_bytes: ClassVar[float] = 8060
    how_to_show_rows: ClassVar[str] = (
        "Make the filter's function pass every row for the app's user. "
        "If the table has no filter, run GRANT VIEW DEFINITION TO [<identity name>], so that the app can see that."
    )

    def check_server_on_connect(self, engine: sa.Engine) -> None:
        sa.event.listen(engine, "first_connect", _refuse_unfit_server)

    def complete_reflection(self, connection: sa.Connection, table: sa.Table) -> None:
        facts = {row.name: row for row in connection.execute(_UNREFLECTED_FACTS, _names(connection, table))}
        for column in table.c:
            found, is_version = facts[column.name], values.type_name(column.type) in ("TIMESTAMP", "ROWVERSION")
            column.info["generated"] = bool(is_version or found.generated_always_type or found.is_hidden)
            column.info["masked"] = bool(found.is_masked)
            column.info["reads_masked"] = bool(found.is_masked and not found.may_unmask)
            table.info["has_triggers"] = bool(found.instead_triggers)  # other triggers leave the row count correct
            if isinstance(column.type, mssql.DATETIME2 | mssql.DATETIMEOFFSET | mssql.TIME):
                column.type.precision = found.scale

    def table_identity(self, connection: sa.Connection, table: sa.Table) -> str:
        return str(connection.scalar(_OBJECT_ID, _names(connection, table)))

    def hides_rows(self, connection: sa.Connection, table: sa.Table) -> bool:
        """Compare the visible rows with the stored rows. A filter applies to everyone, but may let all rows through."""

        def stored() -> int:
            return connection.scalar(_STORED_ROWS, _names(connection, table)) or 0

        if not (at_first := stored()) or _count(connection, table) >= at_first:
            return False
        return _count(connection, table, _TABLE_LOCK) < stored()  # the first count may have included uncommitted rows

    def cascades_from(self, connection: sa.Connection, table: sa.Table) -> list[Cascade]:
        if connection.scalar(_HAS_UNSEEN_REFERENCE, _names(connection, table)):
            return [Cascade(is_readable=False)]
        return cascades_in(connection.execute(_CASCADES, _names(connection, table)))

    def row_counter(self, connection: sa.Connection, table: sa.Table) -> int:
        return _count(connection, table, _TABLE_LOCK)

    def row_bytes(self, column_type: SqlType) -> int:
        return next((size for kind, size in _ROW_BYTES.items() if isinstance(column_type, kind)), 8)

    def cast_for(self, column_type: Any) -> Cast:
        return sqlserver_values.cast_for(column_type, super().cast_for(column_type))

    def column_type(self, data_type: DataType, *, is_declared: bool) -> SqlType:
        if data_type.kind in TIMES:
            places = _MOST_PLACES if data_type.places is None else min(data_type.places, _MOST_PLACES)
            return _TIME_TYPES[data_type.kind](precision=places)
        if data_type.kind is Kind.DOUBLE:
            return sa.Float()  # the name that a dry run shows, and that the catalogue gives back
        if data_type.kind is Kind.STRING and (data_type.length or 0) > LONGEST_SIZED_NVARCHAR:
            return sa.Unicode()
        return super().column_type(data_type, is_declared=is_declared)

    def key_length(self, keys: int) -> int:
        return min(_USUAL_KEY_LENGTH, _INDEX_KEY_BYTES // 2 // keys)

    def can_index(self, column: sa.Column[Any]) -> bool:
        return not isinstance(column.type, sa.String) or bool(column.type.length)

    def alter_type(self, connection: sa.Connection, column: sa.Column[Any], earlier_type: str) -> None:
        table, name, new_type = column_as_sql(connection, column)
        nullability = "NULL" if column.nullable else "NOT NULL"
        connection.exec_driver_sql(f"ALTER TABLE {table} ALTER COLUMN {name} {new_type} {nullability}", {})

    def default_of(self, column: sa.Column[Any]) -> Any:
        default: Any = column.server_default
        text = default.arg.text
        # NEWSEQUENTIALID may stand only in a table's definition.
        return sa.literal_column("NEWID()" if "newsequentialid" in text.lower() else f"({text.replace('%', '%%')})")

    def under_any_collation(self, text: sa.ColumnElement[str]) -> sa.ColumnElement[str]:
        return sa.collate(text, BINARY_COLLATION)

    def _send_rows(
        self, connection: sa.Connection, table: sa.Table, columns: SqlColumns, batches: list[ColumnArrays]
    ) -> int:
        """Insert a batch as one JSON parameter.

        With one parameter for each value, the driver asks the server about each NULL.
        """
        preparer = connection.dialect.identifier_preparer
        names = ", ".join(preparer.quote_identifier(column.name) for column in columns)
        statement = f"INSERT INTO {preparer.format_table(table)} ({names}) {_select(columns)}"
        return connection.exec_driver_sql(statement, {"rows": _as_json(batches)}).rowcount

    def prepare_for_joins(self, connection: sa.Connection, table: sa.Table, keys: Sequence[sa.Column[Any]]) -> None:
        """Index the keys that are sure to fit in an index. The server can join on the other keys by hashing."""
        fitting, room = [], _INDEX_KEY_BYTES
        for key in filter(self.can_index, keys[:_MOST_INDEX_COLUMNS]):
            size = 2 * (getattr(key.type, "length", None) or self.row_bytes(key.type))  # at most
            if size <= room:
                fitting.append(key)
                room -= size
        super().prepare_for_joins(connection, table, fitting)

    def temporary_table(self, name: str, columns: Sequence[sa.Column[Any]]) -> sa.Table:
        for column in columns:
            column.type = _in_tempdb(column.type)
        return sa.Table(f"#{name}", sa.MetaData(), *columns)

    def as_bytes(self, column: sa.Column[Any]) -> sa.ColumnElement[Any]:
        return sa.cast(sa.cast(column, sa.NVARCHAR()), sa.VARBINARY())


def _refuse_unfit_server(connection: Any, _record: Any) -> None:
    """Raise if the server cannot take a table sink.

    This runs before SQLAlchemy's own first queries, which a warehouse may not understand.
    """
    with contextlib.closing(connection.cursor()) as cursor:
        edition, level = cursor.execute(_ABOUT_THE_SERVER).fetchone()
    if edition in _WAREHOUSES:
        raise bad_setting(
            f"The connection leads to {_WAREHOUSES[edition]}, which lacks types and statements that a table sink needs. "
            "Export to Parquet and load that with COPY INTO or a Copy activity, or connect to a SQL database."
        )
    if level is not None and level < _LEVEL_WITH_OPENJSON:
        raise bad_setting(
            f"The database has compatibility level {level}, and a table sink needs OPENJSON. "
            f"Run ALTER DATABASE CURRENT SET COMPATIBILITY_LEVEL = {_LEVEL_WITH_OPENJSON}, or higher."
        )


def _names(connection: sa.Connection, table: sa.Table) -> dict[str, str | None]:
    return {"name": table.name, "schema": table.schema or connection.dialect.default_schema_name}


def _count(connection: sa.Connection, table: sa.Table, hint: str = "") -> int:
    query = sa.select(sa.func.count_big(sa.literal_column("*"))).select_from(table)
    return connection.scalar(query.with_hint(table, hint) if hint else query) or 0


def _in_tempdb(column_type: SqlType) -> SqlType:
    """Give a text type the database's collation.

    With tempdb's collation, the text could not be compared with the target's.
    """
    if isinstance(column_type, sa.BLOB):  # stands for a type that SQLAlchemy does not know, and T-SQL has no BLOB
        column_type = sa.NVARCHAR()
    if isinstance(column_type, sa.String) and not isinstance(column_type, mssql.XML) and not column_type.collation:
        column_type = column_type.copy()
        column_type.collation = "DATABASE_DEFAULT"
    return column_type


def _select(columns: Sequence[sa.Column[Any]]) -> str:
    """Build the SELECT that reads the JSON by position, so that no column name enters a JSON path.

    ORDER BY makes an identity column follow the order of the rows.
    """
    numbered = list(enumerate(columns, 1))
    selected = ", ".join(_selected(f"v{number}", column.type) for number, column in numbered)
    fields = ", ".join(f"v{number} {_read_as(column.type)} '$[{number}]'" for number, column in numbered)
    rows = f"OPENJSON(CAST(%(rows)s AS nvarchar(max))) WITH (row_no int '$[0]', {fields})"
    return f"SELECT {selected} FROM {rows} ORDER BY row_no"


def _selected(field: str, column_type: Any) -> str:
    is_xml = values.type_name(column_type) == "XML"
    return f"CONVERT(xml, {field}, 1)" if is_xml else field  # style 1 keeps white space


def _read_as(column_type: Any) -> str:
    """Return the widest type of the column's kind, because OPENJSON cuts text silently and the INSERT does not."""
    if name := _TYPES_BY_NAME.get(values.type_name(column_type)):
        return name
    if name := next((name for kind, name in _TYPES_BY_CLASS.items() if isinstance(column_type, kind)), None):
        is_zoned = isinstance(column_type, sa.DateTime) and column_type.timezone
        return _TYPES_BY_NAME["DATETIMEOFFSET"] if is_zoned else name
    if isinstance(column_type, sa.Numeric):
        return f"decimal(38, {column_type.scale or 0})"
    return "nvarchar(max)"


def _as_json(batches: list[ColumnArrays]) -> str:
    """Write rows as JSON arrays, each starting with the row's position."""
    ends = itertools.accumulate(len(arrays[0]) for arrays in batches)
    numbered = ([pa.arange(end - len(arrays[0]), end), *arrays] for end, arrays in zip(ends, batches, strict=True))
    return msgspec.json.encode(list(as_tuples(numbered))).decode()
