"""A table sink: checked in full beforehand, then loaded in one transaction."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from shared.core.errors import Failure
from shared.core.run import Run
from shared.sinks.sql import ledger, load
from shared.sinks.sql.database import open_database
from shared.sinks.sql.schema import create_or_widen, ensure_schema, find_table
from shared.sinks.sql.target import TableTarget
from shared.tables.columns import Table, listed
from shared.tables.origin import Origin
from shared.tables.sql_fit import Fit, fit

_DRIFT = {
    "fieldsWithoutColumn": "These fields have no column in {}, and were not loaded",
    "columnsWithoutField": "These columns of {} have no field",
    "objectsAsJson": "These columns of {} got nested objects, as JSON",
}
_NAMED_AT_MOST = 200


class SqlOutput:
    def __init__(self, run: Run, target: TableTarget, origin: Origin) -> None:
        self.run, self.target, self._origin = run, target, origin
        self._database = open_database(run, target.connection)
        self._is_delta = origin.is_delta and target.write_behavior == "upsert"

    def _find(self, connection: sa.Connection) -> tuple[sa.Table, bool]:
        table, exists = find_table(connection, self.target)
        if not exists and not self.target.auto_create:
            raise Failure(
                404,
                "TableNotFound",
                f'The app can see no table {self.target.table}. Create it, grant access to it, or add "autoCreate": true.',
            )
        return table, exists

    def check(self) -> None:
        self._database.transaction(self._find)

    def earlier_memo(self, entry: str) -> dict[str, Any] | None:
        """What was noted with an append that has already been committed."""

        def read(connection: sa.Connection) -> dict[str, Any] | None:
            table, exists = self._find(connection)
            book = ledger.ledger_table(table.schema)
            return (
                ledger.Ledger(connection, book, table.name).memo(entry)
                if exists and ledger.exists(connection, book)
                else None
            )

        return self._database.transaction(read)

    def stage(self, data: Table) -> dict[str, Any]:
        table, exists = self._database.transaction(self._find)
        if not exists and not self._origin.is_full_read():
            raise Failure(
                409,
                "TableWasDropped",
                f'{self.target.table} is gone, and these are only the changes. Send "reset": true once.',
            )
        fitted = fit(data, table, self.target, self._database.engine.dialect, self._origin)
        for _ in fitted.batches():
            pass
        for kind, sentence in _DRIFT.items():
            if fitted.drift[kind]:
                self.run.warn(f"{sentence.format(self.target.table)}: {listed(fitted.drift[kind])}.")
        return self._describe(fitted)

    def _describe(self, fitted: Fit) -> dict[str, Any]:
        about = self.target.model_dump(by_alias=True, include={"connection", "table", "write_behavior"})
        return (
            about | {"rows": fitted.data.rows} | {kind: names[:_NAMED_AT_MOST] for kind, names in fitted.drift.items()}
        )

    def publish(self, data: Table, memo: Callable[[dict[str, Any]], dict[str, Any]]) -> dict[str, Any]:
        """`memo` turns this output's description into what the ledger keeps of an append."""

        def prepare(connection: sa.Connection) -> None:
            schema = self._find(connection)[0].schema
            ensure_schema(connection, schema)
            ledger.ensure(connection, ledger.ledger_table(schema))
            if self._is_delta:
                ledger.ensure(connection, ledger.delivered_table(schema))

        def publish(connection: sa.Connection) -> dict[str, Any]:
            table, _ = self._find(connection)
            book = ledger.Ledger(connection, ledger.ledger_table(table.schema), table.name)
            book.lock(self.run.read_at)
            table, exists = self._find(connection)  # again, since we may have waited for its creator
            fitted = fit(data, table, self.target, connection.dialect, self._origin)
            output = self._describe(fitted)
            if self._claim(book, lambda: memo(output)) and table.c:
                create_or_widen(connection, table, exists, fitted.new_columns)
                output |= write(connection, table, fitted, self._origin)
            elif not table.c:
                self.run.warn(
                    f"{self.target.table} was not created, because there are no records to take its columns from."
                )
            self.run.confirm()
            return output

        self._database.transaction(prepare)
        return self._database.transaction(publish)

    def _refuse_second_load(self, book: ledger.Ledger) -> None:
        """An edited request has new state, and so would append everything again."""
        entry = f"feeds-{self._origin.source}"
        if self._origin.is_new_load and book.memo(entry):
            message = f'This source already feeds {self.target.table}, so a full read would double its rows. To append it anyway, send "reset": true once.'
            raise Failure(409, "AlreadyLoaded", message)
        book.write(entry, self.run.read_at, {"source": self._origin.source})

    def _claim(self, book: ledger.Ledger, memo: Callable[[], dict[str, Any]]) -> bool:
        """False for an append that has been done."""
        read_at = self.run.read_at
        if self.target.write_behavior == "append":
            if book.memo(self._origin.once_key):
                return False
            if self._origin.is_incremental:
                self._refuse_second_load(book)
            book.write(self._origin.once_key, read_at, memo())
            return True
        # Upserts from different sources may share a table, in any order.
        entry = "replace" if self.target.write_behavior == "replace" else f"upsert-{self._origin.source}"
        for rival in dict.fromkeys(("replace", entry)):
            book.refuse_if_older(rival, read_at)
        book.write(entry, read_at)
        return True


def write(connection: sa.Connection, table: sa.Table, fitted: Fit, origin: Origin) -> dict[str, int]:
    behavior = fitted.target.write_behavior
    if behavior == "replace":
        connection.execute(table.delete())
    if behavior != "upsert":
        load.insert(connection, table, fitted.columns, fitted.batches())
    elif fitted.keys:
        upsert = load.Upsert(connection, table, fitted.columns, fitted.keys)
        upsert.stage(fitted.batches())
        upsert.refuse_conflicts()
        upsert.merge(keeps_absent=fitted.is_delta)
        removals = load.Removals(
            ledger.delivered_table(table.schema), ledger.source_key(origin.source, table.name), origin.is_full_read()
        )
        counts = {"rowsRemoved": upsert.remove(removals)} if fitted.is_delta else {}
        upsert.close()
        return counts
    return {}
