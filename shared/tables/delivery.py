"""The one write path: take every record, stage every sink, and only then publish."""

import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

from shared.core.errors import bad_request
from shared.core.run import Run
from shared.sinks.sql.target import TableTarget
from shared.sinks.targets import BlobTarget
from shared.tables.collect import Collector
from shared.tables.files import OutputFile
from shared.tables.origin import Origin
from shared.tables.shape import Shape

if TYPE_CHECKING:
    from shared.tables.sql_output import SqlOutput

_TABULAR = ("csv", "parquet", "xlsx")


class Delivery:
    def __init__(
        self,
        run: Run,
        sinks: Sequence[BlobTarget | TableTarget],
        shape: Shape | None = None,
        *,
        leading: Sequence[str] = (),
        content_type: str | None = None,
        origin: Origin | None = None,
    ) -> None:
        self._run, shape, origin = run, shape or Shape(), origin or Origin()
        self._closing = contextlib.ExitStack()
        self.files = [
            self._closing.enter_context(OutputFile(run, sink, content_type))
            for sink in sinks
            if isinstance(sink, BlobTarget)
        ]
        self.tables = [open_table(run, sink, origin) for sink in sinks if isinstance(sink, TableTarget)]
        for file in self.files if origin.is_incremental else ():
            file.blob.changes = origin.once_key
        if len({file.blob.label for file in self.files}) < len(self.files):
            raise bad_request("Two sinks name the same blob. Give each its own fileName.")
        tabular = [file for file in self.files if file.target.kind in _TABULAR]
        as_json = [file for file in self.files if file.target.kind in ("json", "jsonl")]
        # Beside a table, a JSON file is the raw copy. Alone, it is what the shaping was meant for.
        self._tabular = tabular or (as_json if shape.reshapes and not self.tables else [])
        self._streamed = [file for file in as_json if file not in self._tabular]
        if self._streamed and shape.reshapes:
            run.warn("The JSON sinks hold the records as they came. Only the other sinks are shaped.")
        typed = bool(self.tables) or any(file.target.kind == "parquet" for file in self.files)
        self._collector = Collector(run, shape, typed=typed, leading=leading) if self._tabular or self.tables else None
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
        for table in self.tables:
            table.check()

    def add(self, records: list[Any]) -> None:
        for file in self._streamed:
            file.add_records(records)
        if self._collector:
            self._collector.add(records)
            if any(file.target.kind == "xlsx" for file in self._tabular):
                from shared.tables.xlsx_format import check_rows

                check_rows(self._collector.survey.rows)

    def publish(self, memo: Callable[[list[dict[str, Any]]], dict[str, Any]] = lambda _: {}) -> list[dict[str, Any]]:
        """`memo` turns the outputs into what the ledger keeps of an append."""
        outputs: list[dict[str, Any]] = []
        data = self._collector.table() if self._collector else None

        def note(output: dict[str, Any]) -> None:
            outputs.append(output)
            self._run.note_published(output)

        def load(appends: bool) -> None:
            for table in self.tables:
                if data and (table.target.write_behavior == "append") == appends:
                    note(table.publish(data, lambda output: memo([*outputs, output])))

        if data:
            for table in self.tables:
                table.stage(data)
            for file in self._tabular:
                file.add_table(data)
        for file in self.files:
            file.stage()
        # Tables are likelier to refuse than blobs are. An append cannot be repeated, so it comes last.
        load(appends=False)
        for file in self.files:
            file.blob.publish()
            note(file.describe())
        load(appends=True)
        return outputs


def open_table(run: Run, target: TableTarget, origin: Origin) -> "SqlOutput":
    from shared.tables.sql_output import SqlOutput

    return SqlOutput(run, target, origin)
