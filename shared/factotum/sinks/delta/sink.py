"""Loads a Delta table in one commit, and plans again if another writer commits first."""

import contextlib
import dataclasses
import logging
import random
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from factotum.clients.storage.table_folder import TableFolder
from factotum.contracts.sink import Output, ReadResult, WriteOptions
from factotum.core.codes import Code
from factotum.core.deadline import Deadline
from factotum.core.errors import Failure
from factotum.core.run import Run
from factotum.core.text.exact import Json
from factotum.formats.delta.log import DeltaLog
from factotum.sinks.delta.settings import DeltaSettings
from factotum.sinks.delta.table import DeltaVersion, Inserted
from factotum.sinks.delta.upkeep import keep_healthy
from factotum.sinks.delta.writer import FileWriter, commit_info
from factotum.sinks.tables.columns import ColumnMapping
from factotum.sinks.tables.load import TableLoad
from factotum.sinks.tables.sink import TableSink
from factotum.sinks.tables.stored import StoredTable

T = TypeVar("T")
_ATTEMPTS = 20
_LONGEST_WAIT, _CLEARING_SECONDS, _UPKEEP_SECONDS = 2, 3, 60
_logger = logging.getLogger("factotum")


class _Plan(NamedTuple):
    """A load whose files are written, for one version of the table."""

    table: DeltaVersion
    output: Output
    actions: list[Json]
    paths: set[str]


class DeltaSink(TableSink):
    """Stages by writing the new files, which no reader sees. It publishes by one commit, with the ledger."""

    target: DeltaSettings

    def __init__(self, run: Run, target: DeltaSettings, options: WriteOptions) -> None:
        super().__init__(run, target, options)
        self._writer = FileWriter(target.open_folder(run))
        self._inserted: Inserted = {}
        self._plan: _Plan | None = None
        self._has_committed = False

    @property
    def _log(self) -> DeltaLog:
        """The table's log. A run opens its sinks several times, and downloads the log once."""
        remembered = self.run.attempt.remembered
        if (key := (DeltaLog, self.label)) not in remembered:
            remembered[key] = DeltaLog(self._writer.folder)
        log: DeltaLog = remembered[key]
        return log

    def _look(self, work: Callable[[DeltaVersion], T]) -> T:
        self._log.refresh()
        with contextlib.closing(DeltaVersion(self._log, self.target, self._writer, self._inserted)) as table:
            return work(table)

    def check(self) -> None:
        self._writer.folder.check()
        super().check()

    def _map_columns(self, table: StoredTable) -> ColumnMapping:
        assert isinstance(table, DeltaVersion)
        mapping = super()._map_columns(table)
        if table.columns:
            table.schema.check_partitions()
        return mapping

    def stage(self, read_result: ReadResult) -> None:
        self._read_result = read_result
        self._plan = self._look(self._make_plan)

    def _make_plan(self, table: DeltaVersion) -> _Plan:
        mapping = self._map_columns(table)
        self._check_rows(mapping)
        if not (load := self._begin(mapping, TableLoad)):
            return _Plan(table, self._describe(mapping), [], set())
        load.prepare()
        load.fill()
        counts = load.remove()
        return _Plan(table, self._describe(mapping) | counts, *table.write_files())

    def _describe(self, mapping: ColumnMapping) -> Output:
        return {"format": "delta"} | super()._describe(mapping)

    def publish(self, memo: Callable[[Output], Json]) -> Output:
        assert self._plan
        plan = self._plan
        for attempt in range(_ATTEMPTS):
            if self._commit(plan, memo):
                return plan.output
            self.run.deadline.sleep(random.uniform(0, min(_LONGEST_WAIT, attempt / 10)))
            plan = self._look(self._make_plan)
        raise Failure(
            Code.TARGET_BUSY, f"Other writers kept committing to {self.label}. Nothing was loaded. Repeat the call."
        )

    def _commit(self, plan: _Plan, memo: Callable[[Output], Json]) -> bool:
        """Commit a plan. Return false if the table is no longer the version that the plan was made for."""
        table, log, writer = plan.table, self._log, self._writer
        log.refresh()
        if log.snapshot is not table.snapshot:
            return False
        self._record_append(table, lambda: memo(plan.output))
        if not table.exists:
            table.ledger.save_without_table()
        if not (table.exists and table.ledger.has_changes):
            return True
        unused = set(writer.unused)
        actions = [
            *(plan.actions or [commit_info("WRITE", log.version, only_adds=True)]),
            *table.ledger.save(writer.put),
        ]
        # If the commit's answer never comes, it may have worked, so its files must stay.
        needed = plan.paths | (writer.unused - unused)
        self.run.confirm()
        writer.unused -= needed
        if not log.commit(actions):
            writer.unused |= needed
            return False
        self._has_committed = True
        return True

    def close(self) -> None:
        """Delete the files that no commit took, and look after the table. Neither can fail the run."""
        try:
            self._writer.delete_unused(self._folder_for(_CLEARING_SECONDS))
            if self._has_committed:
                log = self.run.attempt.remembered.pop((DeltaLog, self.label))
                log.folder = self._folder_for(min(_UPKEEP_SECONDS, self.run.deadline.remaining() / 4))
                keep_healthy(log, self.target)
        except Exception as error:
            _logger.warning(
                "The upkeep of %s was left for a later run: %s", self.label, self.run.secrets.redact(repr(error))
            )

    def _folder_for(self, seconds: float) -> TableFolder:
        """Open the table's folder with a deadline of its own, so that a slow request cannot end the run."""
        run = dataclasses.replace(
            self.run, deadline=Deadline(at=time.monotonic() + seconds), journal=None, publish_checks=[]
        )
        return self.target.open_folder(run)
