"""Keeps what the sinks need of the records that `where` leaves out: their count, and their keys."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from factotum.contracts.source import SourceInfo
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.report import RunReport
from factotum.core.run import Run
from factotum.flows.table_set import TableSet
from factotum.table.parts import BatchRole, SourcePart
from factotum.table.shape import SinkShape
from factotum.table.table import Table


class FilteredRecords:
    """The records that one sink did not get. They are kept only if it must delete their rows, or unroll them to count them."""

    def __init__(self, run: Run, shape: SinkShape | None, source: SourceInfo, *, deletes: bool) -> None:
        self._shape, self._deletes, self.rows = shape or SinkShape(), deletes, 0
        quiet = replace(run, report=RunReport())  # the columns of these records are no news
        is_needed = deletes or self._shape.unroll_by
        self._tables = TableSet(quiet, [self._shape], source, typed=False, for_upserts=deletes) if is_needed else None

    def add(self, records: Sequence[Any], part: SourcePart) -> None:
        if part.role is not BatchRole.ROWS and not self._deletes:
            return
        if self._tables:
            self._tables.add(records, part)
        self.rows = self._tables.count_rows(self._shape) if self._tables else self.rows + len(records)

    def table(self) -> Table | None:
        """Return the rows for a sink that deletes them, if they have any of its columns."""
        if not (self._deletes and self._tables and self.rows):
            return None
        try:
            return self._tables.build_table(self._shape)
        except Failure as failure:
            if failure.code in (Code.NO_COLUMNS, Code.NO_COLUMN_MATCHES):
                return None
            raise

    def close(self) -> None:
        if self._tables:
            self._tables.close()
