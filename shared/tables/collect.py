"""Gathers records into a table, which needs all of them before its columns are known."""

from collections.abc import Iterator, Sequence
from typing import Any

from shared.core import exact
from shared.core.run import Run
from shared.core.spool import Spool
from shared.tables.columns import Table, choose_columns
from shared.tables.shape import Shape, Unroller
from shared.tables.survey import Field, Survey


class Collector:
    def __init__(self, run: Run, shape: Shape, *, typed: bool, leading: Sequence[str] = ()) -> None:
        """`leading` fields come first, and are columns even if no record has them."""
        self._run, self._shape, self._leading = run, shape, leading
        self._unroller, self._spool = Unroller(shape.unroll_by), Spool()
        self.survey = Survey(measures=typed)

    def add(self, records: list[Any]) -> None:
        for rows in filter(None, self._unroller.rows(records)):
            self.survey.add(rows)
            self._spool.write(exact.encode(rows))

    def table(self) -> Table:
        found, rows = self.survey.root.members, self.survey.rows
        if self._shape.unroll_by and rows and not self._unroller.met_an_array:
            self._run.warn(f"No record has an array at '{self._shape.unroll_by}', so nothing was unrolled.")
        spellings = {key.lower(): key for key in found}
        first = [name if name in found else spellings.get(name.lower(), name) for name in self._leading]
        root = Field(members={name: Field() for name in first} | found)
        return Table(*choose_columns(self._run, root, self._shape, rows), rows, self._batches)

    def _batches(self) -> Iterator[list[dict[str, Any]]]:
        for frame in self._spool.frames():
            self._run.check()
            yield exact.decode(frame)

    def close(self) -> None:
        self._spool.close()
