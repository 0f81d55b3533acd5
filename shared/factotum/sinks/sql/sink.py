"""Loads a SQL table in one transaction with the other tables on its connection, after checking every value."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from typing import cast

import sqlalchemy as sa

from factotum.clients.sql.database import Database, open_database
from factotum.contracts.sink import HeldStep, Output, ReadResult, Sink, WriteOptions, refuse_reused_run_id
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.hashes import identity
from factotum.core.request.placeholders import Placeholders
from factotum.core.run import Run
from factotum.core.text.exact import Json
from factotum.sinks.sql.deletes import file_rows
from factotum.sinks.sql.deletes.claims import has_released_claims
from factotum.sinks.sql.deletes.missing import refuse_losses
from factotum.sinks.sql.dialects.registry import dialect_named
from factotum.sinks.sql.history import TableHistory, fed_columns, record_fed_columns
from factotum.sinks.sql.ledger import Ledger, delivered_table, ensure_table, ledger_table, table_exists
from factotum.sinks.sql.mapping.columns import ColumnMapping, map_columns
from factotum.sinks.sql.mapping.conditions import ColumnPair, parse_conditions, tests_of_columns, tests_of_records
from factotum.sinks.sql.mapping.rows import keys_of_rejected, misfits, parent_batches, row_batches
from factotum.sinks.sql.schema.changes import SchemaChanges, ensure_schema
from factotum.sinks.sql.schema.reflection import find_table, read_column_names, reflect_table
from factotum.sinks.sql.settings import SqlTableSettings
from factotum.sinks.sql.table_load import TableLoad, later_delta, load_in_order, lock_ledgers
from factotum.sinks.sql.writes.scope import refuse_rows_outside, rows_in_scope
from factotum.sinks.sql.writes.staging import TemporaryTables
from factotum.table.columns import DoesNotFit, join_names
from factotum.upgrade import ledgers as released

_DRIFT = {
    "fieldsWithoutColumn": "These fields have no column in {}, and were not loaded",
    "columnsWithoutField": "These columns of {} have no field",
    "objectsAsJson": "These columns of {} got nested objects, as JSON",
}
_NAMED_AT_MOST = 200
_FLAGS = "flags"  # the ledger's entry for the fields of `deleteWhere` that some record has had
# Two first runs can race to create a schema, or the app's own tables and their rows.
_RACING_STATEMENTS = re.compile(
    r"\s*(CREATE SCHEMA|(CREATE TABLE|INSERT INTO) ([^(]+\.)?\W?factotum_(ledger|delivered)\b)"
)


def open_for_loading(run: Run, connection_name: str) -> Database:
    """Open a database to load tables into. Its first transaction raises if the server cannot take a table sink."""
    database = open_database(run, connection_name, racing_statements=_RACING_STATEMENTS)
    dialect_named(database.engine.name).check_server_on_connect(database.engine)
    return database


class TableSink:
    """Stages by checking every value against its column, and publishes in one transaction with the ledger."""

    def __init__(self, run: Run, target: SqlTableSettings, options: WriteOptions) -> None:
        self.run, self.target, self._options = run, target, options
        self._database = open_for_loading(run, target.connection)
        self._read_result = ReadResult()
        self._column_names: list[str] = []
        self._rows = 0
        self._has_own_tables = False

    @property
    def label(self) -> str:
        return self.target.table

    def close(self) -> None:
        """Do nothing, because each transaction closes its own connection."""

    def _find(self, connection: sa.Connection) -> tuple[sa.Table, bool]:
        table, exists = find_table(connection, self.target)
        if not exists and not self.target.auto_create:
            message = f'The app can see no table {self.target.table}. Create it, grant access to it, or add "autoCreate": true.'
            raise Failure(Code.TABLE_NOT_FOUND, message)
        return table, exists

    def _history(self, connection: sa.Connection) -> TableHistory:
        table, exists = self._find(connection)
        has_ledger = table_exists(connection, ledger_table(table.schema))
        ledger = Ledger(connection, table.schema, table.name) if has_ledger else None
        return TableHistory(self.run, connection, ledger, table, exists, self.target, self._options)

    def check(self) -> None:
        def check(connection: sa.Connection) -> list[str]:
            history = self._history(connection)
            history.refuse_gap()
            if not (self._options.step and self._options.step.reads_files):  # a file's rows can be replaced by its path
                history.refuse_doubling()
            return read_column_names(connection, history.table) if history.exists else []

        self._column_names = self._database.transaction(check)

    def column_names(self) -> list[str]:
        return self._column_names

    def earlier_memo(self, once_keys: Sequence[str]) -> Json | None:
        """Return the memo of an append that has already been committed under one of these keys."""

        def read(connection: sa.Connection) -> Json | None:
            ledger = self._history(connection).ledger
            return next(filter(None, map(ledger.dated_memo, once_keys)), None) if ledger else None

        return self._database.transaction(read)

    def held_step(self) -> HeldStep | None:
        return self._database.transaction(lambda connection: self._history(connection).held_step())

    def loads(self) -> dict[str, Json]:
        return self._database.transaction(lambda connection: self._history(connection).loads())

    def has_released_load(self) -> bool:
        def has(connection: sa.Connection) -> bool:
            history, options = self._history(connection), self._options
            if not history.exists:
                return False
            if options.step:
                return history.ledger is not None and released.has_first_step(history.ledger, options.step)
            return has_released_claims(TemporaryTables(connection), history.table, self.target, options.call)

        return self._database.transaction(has)

    def _map_columns(self, connection: sa.Connection) -> ColumnMapping:
        """Map the records to the table as it is now, and raise if the table's history forbids this run."""
        read_result, options, history = self._read_result, self._options, self._history(connection)
        if history.exists:
            reflect_table(connection, history.table)
        ledger = history.ledger if history.exists else None
        fed = fed_columns(ledger, options.source.column_source) if ledger else {}
        schema_changes = SchemaChanges(connection, history.table, history.exists, self.target, ledger)
        mapping = map_columns(read_result, schema_changes, options.source, fed)
        flags, table, pairs = list((ledger and ledger.memo(_FLAGS)) or ()), mapping.table, mapping.pairs
        replace_terms, delete_terms = parse_conditions(self.target, Placeholders.of(self.run.identity))
        replace_where = tests_of_columns(replace_terms, table, pairs)
        delete_where = tests_of_records(delete_terms, table, pairs, mapping.data, flags)
        mapping = dataclasses.replace(mapping, replace_where=replace_where, delete_where=delete_where)
        history.refuse_unkeyed_rows(mapping.keys, mapping.schema_changes.added)
        history.refuse_rehashed_keys(self._hash_marks(mapping.pairs_of([*mapping.keys, *mapping.parent_keys])))
        if not options.step or self._has_appended(history.ledger):
            return mapping
        history.refuse_gap()
        if read_result.files and self.target.appends:
            mapping = file_rows.with_outdated_files(mapping, read_result.files, options.step)
        if not mapping.every_row_has_path:
            history.refuse_doubling()
        return mapping

    def _hash_marks(self, pairs: list[ColumnPair]) -> dict[str, str]:
        return {column.name.casefold(): self._options.hash_mark(source.keys) for column, source in pairs if source.keys}

    def _has_appended(self, ledger: Ledger | None) -> bool:
        """Say whether this delivery was already committed, as when only the commit's answer was lost."""
        return bool(self.target.appends and ledger and ledger.memo(self._options.once_key) is not None)

    def _map_and_check(self, connection: sa.Connection) -> ColumnMapping:
        mapping = self._map_columns(connection)
        own_tables = self._own_tables(mapping.table.schema)
        self._has_own_tables = all(table_exists(connection, table) for table in own_tables)
        changing = {*mapping.schema_changes.added, *mapping.schema_changes.widened}
        # A condition on a new or widened column can be tested only later, in the transaction that loads the table.
        must_wait = any(test.column is not None and test.column.name in changing for test in mapping.replace_where)
        if mapping.schema_changes.exists and not must_wait:
            in_scope = rows_in_scope(TemporaryTables(connection), mapping)
            refuse_losses(self.run.report, mapping, in_scope, self._options, self._read_result)
        return mapping

    def misfits(self, read_result: ReadResult) -> Iterator[DoesNotFit]:
        self._read_result = read_result
        return misfits(self._database.transaction(self._map_columns))

    def stage(self, read_result: ReadResult) -> None:
        self.preview(read_result)

    def preview(self, read_result: ReadResult) -> Output:
        self._read_result = read_result
        mapping = self._database.transaction(self._map_and_check)
        self._rows = sum(map(len, row_batches(mapping)))
        self._refuse_unknown_rejects(mapping)
        refuse_rows_outside(mapping)
        for _ in parent_batches(mapping) if mapping.parent_keys else ():
            pass  # converting the parents' keys checks them
        for kind, sentence in _DRIFT.items():
            if mapping.drift[kind]:
                self.run.report.warn(f"{sentence.format(self.target.table)}: {join_names(mapping.drift[kind])}.")
        return self._describe(mapping)

    def _refuse_unknown_rejects(self, mapping: ColumnMapping) -> None:
        """Raise if a full read deletes what it lacks, and a rejected row could be any of the table's rows."""
        deletes = mapping.is_full_read and (self.target.delete_missing or mapping.removal_field)
        if not (deletes and mapping.schema_changes.exists and (rejected := self._read_result.rejected)):
            return
        if None in keys_of_rejected(mapping, rejected, mapping.parent_keys or mapping.keys):
            message = (
                f"A rejected row has a key that cannot be read, so its old version in {self.target.table} would be deleted as missing. "
                'Correct the key at the source. If that row was never loaded, add "allow": ["DeletesUnproved"].'
            )
            self.run.report.fail_unless_allowed(Failure(Code.DELETES_UNPROVED, message))

    def _describe(self, mapping: ColumnMapping) -> Output:
        location = self.target.model_dump(by_alias=True, include={"connection", "table", "write_behavior"})
        return location | {"rows": self._rows} | {kind: names[:_NAMED_AT_MOST] for kind, names in mapping.drift.items()}

    def publish(self, memo: Callable[[Output], Json]) -> Output:
        return self.publish_with([], lambda outputs: memo(outputs[0]))[0]

    def publish_with(self, others: Sequence[Sink], memo: Callable[[list[Output]], Json]) -> list[Output]:
        sinks = [self, *cast("Sequence[TableSink]", others)]

        def prepare(connection: sa.Connection) -> None:
            for sink in sinks:
                sink._ensure_own_tables(connection)

        def publish(connection: sa.Connection) -> list[Output]:
            ledgers = lock_ledgers(connection, [sink._find(connection)[0] for sink in sinks], self.run)
            # Map again, because another run may have created or changed a table while this run waited for the lock.
            mappings = [sink._map_columns(connection) for sink in sinks]
            temp_tables = TemporaryTables(connection)
            loads = [
                sink._begin(temp_tables, ledger, mapping)
                for sink, ledger, mapping in zip(sinks, ledgers, mappings, strict=True)
            ]
            counts = load_in_order(connection, list(filter(None, loads)))
            outputs = [
                sink._describe(mapping) | counts.get(load, {})
                for sink, mapping, load in zip(sinks, mappings, loads, strict=True)
            ]
            for sink, ledger in zip(sinks, ledgers, strict=True):
                if sink.target.appends and not sink._has_appended(ledger):
                    ledger.write(sink._options.once_key, self.run.attempt.began_at, memo(outputs))
            self.run.confirm()
            return outputs

        if not all(sink._has_own_tables for sink in sinks):  # each transaction costs a new connection
            self._database.transaction(prepare)
        return self._database.transaction(publish)

    def _ensure_own_tables(self, connection: sa.Connection) -> None:
        """Create the schema and the app's own tables that this load needs."""
        schema = self._find(connection)[0].schema
        ensure_schema(connection, schema)
        for table in self._own_tables(schema):
            ensure_table(connection, table)

    def _own_tables(self, schema: str | None) -> list[sa.Table]:
        takes_changes = self._options.source.changes and self.target.write_behavior == "upsert"
        keeps_ids = self.target.delete_missing is True or takes_changes or later_delta(self.target, self._options)
        return [ledger_table(schema), delivered_table(schema)] if keeps_ids else [ledger_table(schema)]

    def _begin(self, temp_tables: TemporaryTables, ledger: Ledger, mapping: ColumnMapping) -> TableLoad | None:
        """Change the table's definition, record the run, and return the load.

        Return None if there is nothing to load.
        """
        table, options, read_at = mapping.table, self._options, self.run.attempt.began_at
        if self.target.appends and (self._has_appended(ledger) or not self._claim_append(ledger)):
            return None
        if table.c:
            key_sets = [keys for keys in (mapping.keys, mapping.parent_keys) if keys]
            mapping.schema_changes.apply(ledger, read_at, key_sets)
        history = TableHistory(self.run, ledger.connection, ledger, table, bool(table.c), self.target, options)
        earlier_writes = history.earlier_writes()
        replaces_all = self.target.write_behavior == "replace" and not self.target.replace_where
        history.record_run(replaces_all=replaces_all, takes_over=mapping.takes_over)
        if not table.c:
            message = f"{self.target.table} was not created, because there are no records to take its columns from."
            self.run.report.warn(message)
            return None
        history.record_hashes(self._hash_marks(mapping.pairs))
        record_fed_columns(ledger, options.source.column_source, read_at, mapping.fields_read)
        if seen := [test.term.column.casefold() for test in mapping.delete_where if test.source.field.types]:
            ledger.write(_FLAGS, read_at, (ledger.memo(_FLAGS) or {}) | dict.fromkeys(seen, True))
        return TableLoad(self.run, temp_tables, ledger, mapping, options, self._read_result, earlier_writes)

    def _claim_append(self, ledger: Ledger) -> bool:
        """Record this runId's append, or return False if it was made before.

        An edit to another sink makes a new job, but its rows for this table are the same.
        """
        if self._options.step or not self._options.call.names:
            return True
        shape = identity(self.target, only={"columns", "unrollBy"})
        entries = [f"append-{name}-{shape}" for name in self._options.call.names]
        if earlier := next(filter(None, map(ledger.dated_memo, entries)), None):
            refuse_reused_run_id(self._options.call, earlier["readAt"])
            self.run.report.warn(f"{self.target.table} has this runId's rows already, so nothing was appended.")
            return False
        ledger.write(entries[0], self.run.attempt.began_at, {})
        return True
