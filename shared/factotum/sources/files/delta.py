"""The source whose records are the rows of a Delta table."""

import contextlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import pyarrow as pa

from factotum.clients.storage.table_folder import TableFolder
from factotum.contracts.source import ReadOutcome, RequestCounts, SourceBatch, SourceInfo
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.formats.delta.features import refuse_unreadable
from factotum.formats.delta.files import read_file
from factotum.formats.delta.log import DeltaLog
from factotum.formats.delta.snapshot import arrow_field
from factotum.formats.readers.parquet import make_block
from factotum.table.parts import SourcePart


@dataclass
class DeltaTableSource:
    """A `Source` that reads the files of the table's newest version, one at a time."""

    info: SourceInfo
    folder: TableFolder
    path: str  # of the folder, from the top of its container
    is_wanted: Callable[[str], bool]
    _version: int | None = None
    _read_count: int = 0
    _has_ended: bool = False

    def read(self) -> Generator[SourceBatch, None, None]:
        """Yield every row. A job saves none, since loading saved rows would be no faster than reading Parquet."""
        journal = self.folder.run.journal
        with journal.without_pause() if journal else contextlib.nullcontext():
            yield from self._read_version()

    def _read_version(self) -> Iterator[SourceBatch]:
        """Yield an empty block that names every column, and then the wanted columns of every row."""
        run, log = self.folder.run, DeltaLog(self.folder)
        log.refresh()
        if not (snapshot := log.snapshot):
            message = f"The Delta table {self.folder.label} has no commit yet. Repeat the call once it is written."
            raise Failure(Code.DELTA_TABLE, message)
        refuse_unreadable(snapshot, log)
        self._version, part = snapshot.version, SourcePart(f"'{self.path}'", self.path)
        schema = pa.schema(map(arrow_field, snapshot.fields))
        yield SourceBatch(make_block(schema.names, [pa.nulls(0, field.type) for field in schema]), part)
        wanted = pa.schema([field for field in schema if self.is_wanted(field.name)] or [schema.field(0)])
        for file in sorted(snapshot.files, key=lambda file: file.path):
            for batch in read_file(self.folder, file, wanted):
                yield SourceBatch(make_block(wanted.names, batch.columns), part)
            self._read_count += 1
            run.report.progress.files_read.add()
        self._has_ended = True

    def outcome(self) -> ReadOutcome:
        count = self._read_count
        evidence = f"Version {self._version} of the log lists {count} files, and each was read to its end."
        ended = {"stopReason": "last file", "evidence": evidence} if self._has_ended else {}
        paging = {"method": "files", "stopReason": None, "evidence": None, "total": None} | ended
        found = [{"format": "delta", "files": count, "first": self.path}]
        notes = {"filesRead": count, "filesSkipped": 0, "deltaVersion": self._version, "found": found}
        return ReadOutcome(RequestCounts(count), paging, notes=notes)
