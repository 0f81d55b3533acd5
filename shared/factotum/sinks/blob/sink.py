"""Writes a blob completely, or not at all."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from factotum.clients.storage import state
from factotum.clients.storage.blob_writer import BlobWriter
from factotum.clients.storage.container import Container, open_container
from factotum.contracts.format import HasColumns
from factotum.contracts.sink import Output, ReadResult, WriteOptions
from factotum.core.run import Run
from factotum.core.text.exact import Json
from factotum.sinks.blob.destination import BlobDestination
from factotum.sinks.file_sink import LONGEST_EMPTY_FILE, FileSink
from factotum.sinks.file_target import FileTarget
from factotum.table.table import Table

if TYPE_CHECKING:
    from factotum.sinks.blob.series import Series


class BlobSink(FileSink):
    """Stages a file as uncommitted blocks, and publishes it in one conditional write."""

    def __init__(self, run: Run, target: FileTarget, destination: BlobDestination, options: WriteOptions) -> None:
        self._destination = destination
        content_type = "application/gzip" if target.gzipped else target.file_format.content_type
        container = open_container(destination.storage_account, destination.container)
        self._blob = BlobWriter(run, container, destination.resolve(run), options.content_type or content_type)
        self._blob.changes = options.once_key if options.step or options.keeps_earlier_files else None
        super().__init__(run, target, options, self._blob.write)
        self._series: Series | None = None
        self._metadata: dict[str, str] = {}
        self._is_skipped = False

    @property
    def label(self) -> str:
        return self._blob.label

    def check(self) -> None:
        self._blob.current()

    def stage(self, read_result: ReadResult) -> None:
        super().stage(read_result)
        self._blob.finish()

    def _write(self, table: Table) -> None:
        table = self._follow_series(table)
        super()._write(table)
        if self._series and self._destination.placeholders and not table.columns and not self._blob.current():
            self._is_skipped = True
            message = f"{self.label} was not written, since a file with no columns would stop readers from reading the other files. Name the columns in columnTypes."
            self._run.report.warn(message)

    def _follow_series(self, table: Table) -> Table:
        """Give the table the columns and types of the earlier files in its series."""
        if not isinstance(self._format, HasColumns):
            return table
        from factotum.sinks.blob.series import Series, SeriesFiles  # loads Arrow

        column_source = self._options.source.column_source
        name = self._options.series or column_source.series or column_source.name
        files = SeriesFiles(self._run, self._blob.container, self._settings, self._destination, name)
        self._series = Series(files, type(self._format))
        table = self._series.conform(table)
        self._metadata = self._series.metadata()
        return table

    def preview(self, read_result: ReadResult) -> None:
        if read_result.table:
            self._follow_series(read_result.table)

    def _new_content(self) -> bytes | None:
        return self._blob.whole_content

    def _old_content(self) -> bytes | None:
        current = self._blob.current()
        if current and current.size > LONGEST_EMPTY_FILE:
            return None
        return (current and state.read_bytes(self._run, self._blob.container, self._blob.path)) or b""

    def publish(self, memo: Callable[[Output], Json]) -> Output:
        if self._is_skipped:
            return self.output()
        if self._series:
            self._series.check_before_writing()
        self._blob.publish(self._metadata)
        if self._series:
            self._run.report.note_published(self.output())
            self._series.check_after_writing()
        return self.output()

    def output(self) -> Output:
        skipped = {"size": 0, "written": False} if self._is_skipped else {}
        return self._blob.describe() | self._describe_format() | skipped

    def receipt(self) -> Json:
        place = {"account": self._destination.storage_account, "container": self._destination.container}
        return place | {"path": self._blob.path, "write": self._blob.write_id}

    def has_published(self, receipt: Json) -> bool:
        return bool(self._metadata_at(receipt).get("factotum_write") == receipt["write"])

    def withdraw(self, receipt: Json) -> None:
        is_another_file = receipt | {"write": None} != self.receipt() | {"write": None}
        if is_another_file and self._metadata_at(receipt).get("factotum_changes") == self._options.once_key:
            self._run.confirm()
            state.delete(self._run, _container_of(receipt), receipt["path"])

    def _metadata_at(self, receipt: Json) -> dict[str, str]:
        blob = _container_of(receipt).properties(self._run, receipt["path"])
        return blob.metadata if blob else {}

    def close(self) -> None:
        self._blob.close()


def _container_of(receipt: Json) -> Container:
    return open_container(receipt["account"], receipt["container"])
