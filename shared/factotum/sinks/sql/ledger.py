"""Defines the app's own two tables, which live beside the target and change in the same transaction."""

import base64
import functools
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.schema import CreateTable

from factotum.clients.sql.database import caching_statements

FORMAT_VERSION = 1
BINARY_COLLATION = "Latin1_General_100_BIN2"  # in SQL Server. Outlook's ids can differ only in case
ID_TYPE = sa.Unicode(200).with_variant(sa.Unicode(200, collation=BINARY_COLLATION), "mssql")
_LOCK = "lock"


@functools.lru_cache(maxsize=100)
def ledger_table(schema: str | None) -> sa.Table:
    """Define `factotum_ledger`, which holds named entries about each target table of a schema."""
    return sa.Table(
        "factotum_ledger",
        sa.MetaData(),
        sa.Column("target", sa.Unicode(256), primary_key=True),
        sa.Column("entry", sa.String(80), primary_key=True),
        sa.Column("format_version", sa.Integer, nullable=False),
        sa.Column("read_at", sa.String(40), nullable=False),
        sa.Column("memo", sa.Unicode),
        schema=schema,
    )


def delivered_table(schema: str | None) -> sa.Table:
    """Define `factotum_delivered`, which holds the ids that each delta or load has delivered and may later delete."""
    columns = [sa.Column("source", sa.String(32), primary_key=True), sa.Column("id", ID_TYPE, primary_key=True)]
    return sa.Table("factotum_delivered", sa.MetaData(), *columns, schema=schema)


def table_exists(connection: sa.Connection, table: sa.Table) -> bool:
    with caching_statements(connection):
        return sa.inspect(connection).has_table(table.name, table.schema)


def ensure_table(connection: sa.Connection, table: sa.Table) -> None:
    """Create a table if the database lacks it."""
    if not table_exists(connection, table):
        connection.execute(CreateTable(table))


def source_key(*parts: str) -> str:
    """Hash the name under which `factotum_delivered` keeps a delta's ids."""
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()[:32]


class _LedgerStatements:
    """The statements for one schema's ledger. They hold no values, so all runs share them, and they stay compiled."""

    def __init__(self, schema: str | None) -> None:
        table = ledger_table(schema)
        columns = table.c
        is_target = columns.target == sa.bindparam("of_target")
        is_entry = is_target & (columns.entry == sa.bindparam("of_entry"))
        has_prefix = columns.entry.startswith(sa.bindparam("prefix"))
        self.memo = sa.select(columns.memo).where(is_entry)
        self.dated_memo = sa.select(columns.memo, columns.read_at).where(is_entry)
        self.times = sa.select(columns.entry, columns.read_at).where(is_target, has_prefix)
        self.insert = table.insert()
        self.update = table.update().where(is_entry)
        self.delete = table.delete().where(is_entry)


_statements_for = functools.lru_cache(maxsize=100)(_LedgerStatements)


@dataclass(frozen=True)
class SqlLedger:
    """The `Ledger` of one target table, as rows of `factotum_ledger`."""

    connection: sa.Connection
    schema: str | None
    target: str

    def write(self, entry: str, read_at: datetime, memo: dict[str, Any] | None = None) -> None:
        values: dict[str, Any] = {"format_version": FORMAT_VERSION, "read_at": read_at.isoformat()}
        update, insert = self._statements.update, self._statements.insert
        if memo is None:  # not as a parameter, because SQL Server's driver asks the server about each NULL
            update, insert = update.values(memo=sa.null()), insert.values(memo=sa.null())
        else:
            values["memo"] = orjson.dumps(memo).decode()
        if not self._execute(update, of_target=self.target, of_entry=entry, **values).rowcount:
            self._execute(insert, target=self.target, entry=entry, **values)

    write_once = write

    def write_bytes(self, entry: str, read_at: datetime, data: bytes) -> None:
        self.write(entry, read_at, {"digests": base64.b64encode(data).decode()})

    def read_bytes(self, entry: str) -> bytes | None:
        return base64.b64decode(memo["digests"]) if (memo := self.memo(entry)) else None

    def lock(self, read_at: datetime) -> None:
        """Make other loads of the target wait until this transaction ends."""
        self.write(_LOCK, read_at)

    def memo(self, entry: str) -> dict[str, Any] | None:
        text = self._execute(self._statements.memo, of_target=self.target, of_entry=entry).scalar()
        return dict(orjson.loads(text)) if text else None

    def dated_memo(self, entry: str) -> dict[str, Any] | None:
        row = self._execute(self._statements.dated_memo, of_target=self.target, of_entry=entry).first()
        return dict(orjson.loads(row.memo), readAt=row.read_at) if row and row.memo else None

    def times(self, prefix: str) -> dict[str, datetime]:
        rows = self._execute(self._statements.times, of_target=self.target, prefix=prefix)
        return {row.entry: datetime.fromisoformat(row.read_at) for row in rows}

    def delete(self, entries: Iterable[str]) -> None:
        for entry in entries:
            self._execute(self._statements.delete, of_target=self.target, of_entry=entry)

    @property
    def _statements(self) -> _LedgerStatements:
        return _statements_for(self.schema)

    def _execute(self, statement: sa.Executable, **parameters: Any) -> sa.CursorResult[Any]:
        with caching_statements(self.connection):
            return self.connection.execute(statement, parameters)
