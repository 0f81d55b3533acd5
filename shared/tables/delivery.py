"""The one write path: take every record, stage every sink, and only then publish."""

import contextlib
from collections.abc import Sequence
from typing import Any, Self

from shared.core.errors import bad_request
from shared.core.run import Run
from shared.sinks.targets import BlobTarget
from shared.tables.collect import Collector
from shared.tables.files import OutputFile
from shared.tables.shape import Shape

_TABULAR = ("csv", "parquet", "xlsx")


class Delivery:
    def __init__(
        self,
        run: Run,
        targets: Sequence[BlobTarget],
        shape: Shape | None = None,
        *,
        leading: Sequence[str] = (),
        content_type: str | None = None,
    ) -> None:
        self._run, shape = run, shape or Shape()
        self._closing = contextlib.ExitStack()
        self.files = [self._closing.enter_context(OutputFile(run, target, content_type)) for target in targets]
        if len({file.blob.label for file in self.files}) < len(self.files):
            raise bad_request("Two sinks name the same blob. Give each its own fileName.")
        tabular = [file for file in self.files if file.target.kind in _TABULAR]
        as_json = [file for file in self.files if file.target.kind in ("json", "jsonl")]
        # Beside a table, a JSON file is the raw copy. Alone, it is what the shaping was meant for.
        self._tabular = tabular or (as_json if shape.reshapes else [])
        self._streamed = [file for file in as_json if file not in self._tabular]
        if self._streamed and shape.reshapes:
            run.warn("The JSON sinks hold the records as they came. Only the other sinks are shaped.")
        typed = any(file.target.kind == "parquet" for file in self.files)
        self._collector = Collector(run, shape, typed=typed, leading=leading) if self._tabular else None
        if self._collector:
            self._closing.callback(self._collector.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def check_sinks(self) -> None:
        """Find a missing container or role before the read, not after it."""
        for file in self.files:
            file.blob.current()

    def add(self, records: list[Any]) -> None:
        for file in self._streamed:
            file.add_records(records)
        if self._collector:
            self._collector.add(records)
            if any(file.target.kind == "xlsx" for file in self._tabular):
                from shared.tables.xlsx_format import check_rows

                check_rows(self._collector.survey.rows)

    def publish(self) -> list[dict[str, Any]]:
        if self._collector:
            table = self._collector.table()
            for file in self._tabular:
                file.add_table(table)
        for file in self.files:
            file.stage()
        outputs = []
        for file in self.files:
            file.blob.publish()
            outputs.append(file.describe())
            self._run.note_published(outputs[-1])
        return outputs
