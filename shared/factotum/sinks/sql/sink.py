"""Loads a SQL table in one transaction with the other tables on its connection."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import sqlalchemy as sa

from factotum.clients.sql.database import Database, open_database
from factotum.contracts.sink import Output, Sink, WriteOptions
from factotum.core.run import Run
from factotum.core.text.exact import Json
from factotum.sinks.sql.claims import has_released_claims
from factotum.sinks.sql.dialects.registry import dialect_named
from factotum.sinks.sql.ledger import delivered_table, ensure_table, ledger_table, table_exists
from factotum.sinks.sql.load import SqlLoad, load_in_order, lock_tables
from factotum.sinks.sql.schema.changes import ensure_schema
from factotum.sinks.sql.schema.reflection import find_table
from factotum.sinks.sql.settings import SqlTableSettings
from factotum.sinks.sql.table import SqlTable
from factotum.sinks.sql.writes.staging import TemporaryTables
from factotum.sinks.tables.columns import ColumnMapping
from factotum.sinks.tables.load import later_delta
from factotum.sinks.tables.sink import TableSink
from factotum.sinks.tables.stored import StoredTable
from factotum.upgrade import ledgers as released

T = TypeVar("T")
# Two first runs can race to create a schema, or the app's own tables and their rows.
_RACING_STATEMENTS = re.compile(
    r"\s*(CREATE SCHEMA|(CREATE TABLE|INSERT INTO) ([^(]+\.)?\W?factotum_(ledger|delivered)\b)"
)


def open_for_loading(run: Run, connection_name: str) -> Database:
    """Open a database to load tables into. Its first transaction raises if the server cannot take a table sink."""
    database = open_database(run, connection_name, racing_statements=_RACING_STATEMENTS)
    dialect_named(database.engine.name).check_server_on_connect(database.engine)
    return database


class SqlSink(TableSink):
    """Publishes in one transaction with the ledger."""

    target: SqlTableSettings

    def __init__(self, run: Run, target: SqlTableSettings, options: WriteOptions) -> None:
        super().__init__(run, target, options)
        self._database = open_for_loading(run, target.connection)
        self._has_own_tables = False

    def close(self) -> None:
        """Do nothing, because each transaction closes its own connection."""

    def _look(self, work: Callable[[SqlTable], T]) -> T:
        return self._database.transaction(lambda connection: work(SqlTable(TemporaryTables(connection), self.target)))

    def has_released_load(self) -> bool:
        def has(table: SqlTable) -> bool:
            if step := self._options.step:
                return table.ledger is not None and released.has_first_step(table.ledger, step)
            return has_released_claims(table, self._options.call)

        return self._look(lambda table: table.exists and has(table))

    def _map_and_check(self, table: StoredTable) -> ColumnMapping:
        assert isinstance(table, SqlTable)
        own_tables = self._own_tables(table.definition.schema)
        self._has_own_tables = all(table_exists(table.connection, own) for own in own_tables)
        return super()._map_and_check(table)

    def publish(self, memo: Callable[[Output], Json]) -> Output:
        return self.publish_with([], lambda outputs: memo(outputs[0]))[0]

    def publish_with(self, others: Sequence[Sink], memo: Callable[[list[Output]], Json]) -> list[Output]:
        sinks = [self, *cast("Sequence[SqlSink]", others)]

        def prepare(connection: sa.Connection) -> None:
            for sink in sinks:
                sink._ensure_own_tables(connection)

        def publish(connection: sa.Connection) -> list[Output]:
            lock_tables(connection, [find_table(connection, sink.target)[0] for sink in sinks], self.run)
            # Map again, because another run may have created or changed a table while this run waited for the lock.
            temp_tables = TemporaryTables(connection)
            mappings = {sink: sink._map_columns(SqlTable(temp_tables, sink.target)) for sink in sinks}
            loads = {sink: sink._begin(mapping, SqlLoad) for sink, mapping in mappings.items()}
            counts = load_in_order(connection, list(filter(None, loads.values())))
            outputs = [sink._describe(mapping) | counts.get(loads[sink], {}) for sink, mapping in mappings.items()]
            for sink, mapping in mappings.items():
                sink._record_append(mapping.table, lambda: memo(outputs))
            self.run.confirm()
            return outputs

        if not all(sink._has_own_tables for sink in sinks):  # each transaction costs a new connection
            self._database.transaction(prepare)
        return self._database.transaction(publish)

    def _ensure_own_tables(self, connection: sa.Connection) -> None:
        """Create the schema and the app's own tables that this load needs."""
        schema = find_table(connection, self.target)[0].schema
        ensure_schema(connection, schema)
        for table in self._own_tables(schema):
            ensure_table(connection, table)

    def _own_tables(self, schema: str | None) -> list[sa.Table]:
        takes_changes = self._options.source.changes and self.target.write_behavior == "upsert"
        keeps_ids = self.target.delete_missing is True or takes_changes or later_delta(self.target, self._options)
        return [ledger_table(schema), delivered_table(schema)] if keeps_ids else [ledger_table(schema)]
