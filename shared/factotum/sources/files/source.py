"""The source whose records are the rows in a folder's files, and the search for one file's columns."""

import collections
import contextlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

from factotum.contracts.source import ReadOutcome, RequestCounts, SourceBatch, SourceInfo
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.journal import Journal
from factotum.core.listing.filters import Filters
from factotum.core.listing.items import Item
from factotum.core.listing.order import SortOrder
from factotum.core.memory import Use
from factotum.core.parallel import chain_in_parallel
from factotum.core.run import Run
from factotum.core.text.exact import Json
from factotum.formats.readers.unpacking import is_data
from factotum.sources.files.contents import FileRowsReader
from factotum.sources.files.folders import SMALL_FILE_BYTES, Folder, OpenedFile, SourceFile
from factotum.sources.files.saved_rows import FileRows, is_saved, load_saved, save_while_reading
from factotum.sources.files.versions import FilesWatermark, FileVersions
from factotum.table.collect import Collector
from factotum.table.shape import SinkShape
from factotum.table.values.types import WIDE_SCALE

_TYPED_BY_THEIR_START = ("csv", "parquet")
_MEMORY_USE = Use("The list of files", "Read one subfolder in each request")
_BYTES_PER_FILE = 900


@dataclass
class FilesSource:
    """A `Source` that reads one file at a time, in order, while it downloads the next small files."""

    run: Run
    info: SourceInfo
    folder: Folder
    filters: Filters
    order: SortOrder | None  # if it is given, the rows of a later or newer file count as newer
    top: int | None
    contents: FileRowsReader
    concurrency: int
    since: FilesWatermark | None = None
    not_found_is_empty: bool = False
    _versions: FileVersions = field(default_factory=lambda: FileVersions(FilesWatermark()))
    _listed_count: int = 0
    _due_count: int = 0
    _read_count: int = 0
    _has_ended: bool = False

    def read(self) -> Generator[SourceBatch, None, None]:
        """Yield the rows of every file that is due."""
        self._versions = FileVersions(self.since or FilesWatermark())
        files = self._list_files()
        ranks = self._rank_files(files)
        due = self._new_or_changed(self.since, files, ranks) if self.since else files
        self._due_count = len(due)
        if self.run.journal and self.run.journal.is_resumed:
            self._save_unsaved(self.run.journal, due)
        with contextlib.closing(self._open_each(due)) as opened:
            for listed, file, file_rows in opened:
                rows = 0
                for batch in self.contents.batches(listed.item.path, file_rows, ranks.get(listed.key)):
                    rows += len(batch.records)
                    yield batch
                self._read_count += 1
                self.run.report.progress.files_read.add()
                if self.since:
                    self._versions.note_loaded(file, had_rows=bool(rows))
        self._has_ended = True

    def _save_unsaved(self, journal: Journal, due: list[SourceFile]) -> None:
        """Save every remaining file before any is delivered, so that only the job's last worker loads saved rows."""
        journal.note_caught_up()
        unsaved = [file for file in due if not is_saved(self.run, file)]
        # Files that keep changing would otherwise send the job from worker to worker for ever.
        were_all_saved = journal.read_note(note := f"all files saved {self.run.attempt.name}")
        with (
            journal.without_pause() if were_all_saved else contextlib.nullcontext(),
            contextlib.closing(self._open_each(unsaved)) as opened,
        ):
            for _, _, file_rows in opened:
                collections.deque(file_rows, maxlen=0)
            journal.note(note, True)
            self.run.may_pause()

    def _open_each(
        self, files: list[SourceFile]
    ) -> Generator[tuple[SourceFile, SourceFile, Iterator[FileRows]], None, None]:
        """Yield each file as it was listed, the version that was read, and its rows."""
        run = self.run
        fetched = chain_in_parallel(run.deadline, map(self._open_if_small, files), self.concurrency)
        with contextlib.closing(fetched):
            for file, prefetched in zip(files, fetched, strict=True):
                if run.journal and is_saved(run, file):
                    yield file, *load_saved(run.report, run.journal, file)
                    continue
                run.may_pause()
                with contextlib.closing(prefetched or self._open(file)) as opened:
                    rows = self.contents.read_rows(file.item.path, opened.content)
                    yield file, opened.file, save_while_reading(run, file, opened.file, rows)

    def _new_or_changed(
        self, since: FilesWatermark, files: list[SourceFile], ranks: dict[str, int]
    ) -> list[SourceFile]:
        """Return the files that an incremental run must read."""
        self.contents.earlier_columns = self._versions.columns
        due = {file.key for file in files if self._versions.is_due(file)}
        if not (due and ranks and since.upserts):
            return [file for file in files if file.key in due]
        # An earlier file that comes late must not undo what later ones have corrected.
        earliest = min(ranks[key] for key in due)
        later = [file for file in files if file.key not in due and ranks[file.key] > earliest]
        if later and not since.only_upserts:
            message = f"A new or changed file comes before '{later[0].item.path}' in orderBy, and would undo its upsert. Give the upsert a request of its own, which reads later files again."
            raise Failure(Code.FILE_CHANGED, message)
        return [file for file in files if file.key in due or ranks[file.key] > earliest]

    def _accept_no_files(self, failure: Failure) -> None:
        """Raise the failure, unless the caller allows no files, or this is an incremental load that has had a file."""
        if self.not_found_is_empty:
            self.run.report.progress.doubt("no file was found, and the files may only be late. Check the folder")
        elif not self.since or self.since.is_full_read:
            failure.message += ' Only if some days have no file, add "notFoundIsEmpty": true.'
            raise failure

    def _list_files(self) -> list[SourceFile]:
        order = self.order or SortOrder()
        try:
            scope, batches = self.folder.listing(self.filters)
        except Failure as failure:
            # Without a hierarchical namespace, a folder goes with its last file.
            if failure.code is not Code.PATH_NOT_FOUND:
                raise
            self._accept_no_files(failure)
            self.run.report.warn(f"{self.folder.label} does not exist now, so there was nothing to load.")
            return []
        data = ([item for item in batch if item.size is not None and is_data(item.path)] for batch in batches)
        files: list[SourceFile] = []
        for batch in [order.first(data, self.top, scope)] if self.top else data:
            self._listed_count += len(batch)
            # An unchanged file matters only for its rank, and a landing folder may have a million.
            files += [
                file for file in map(self.folder.file, batch) if not self._versions.note_listed(file) or self.order
            ]
            self.run.memory.keep(_MEMORY_USE, _BYTES_PER_FILE * len(files))
        if not self._listed_count:
            message = f"No file in {self.folder.label} passes the filters. Check them with a listing."
            self._accept_no_files(Failure(Code.NO_MATCHING_FILE, message))
        return sorted(files, key=lambda file: order.key(file.item), reverse=order.descending)

    def _rank_files(self, files: list[SourceFile]) -> dict[str, int]:
        """Return each file's rank by its key. In an upsert the higher rank wins. Without `orderBy` there are none."""
        order = self.order
        if order is None or order.field == "size":
            return {}
        values = {file.key: file.item.path if order.field == "path" else order.key(file.item)[0] for file in files}
        ranks = {value: rank for rank, value in enumerate(sorted(set(values.values())))}
        return {key: ranks[value] for key, value in values.items()}

    def _open_if_small(self, file: SourceFile) -> Iterator[OpenedFile | None]:
        """Yield a file opened if it is small and not saved, or else None."""
        yield self._open(file) if (file.item.size or 0) <= SMALL_FILE_BYTES and not is_saved(self.run, file) else None

    def _open(self, file: SourceFile) -> OpenedFile:
        return self.folder.open(file, self._versions.old_hash(file))

    def outcome(self) -> ReadOutcome:
        """Return the counts, the evidence for the end, and the watermark of an incremental load."""
        evidence = f"The listing ended with {self._listed_count} files, and each of the {self._due_count} due was read to its end."
        ended = {"stopReason": "last file", "evidence": evidence} if self._has_ended else {}
        paging = {"method": "files", "stopReason": None, "evidence": None, "total": None} | ended
        notes = {
            "filesRead": self._read_count,
            "filesSkipped": self._listed_count - self._due_count,
            "found": self.contents.found(),
        }
        counts = RequestCounts(self._read_count)
        if not self.since:
            return ReadOutcome(counts, paging, notes=notes)
        is_full, versions = self.since.is_full_read, self._versions
        notes["incremental"] = {"fullRead": is_full}
        watermark = versions.changes(self.contents.columns()) if self._has_ended else None
        return ReadOutcome(counts, paging, is_full, watermark, notes, versions.files(), {"files": versions.count})


def read_structure(run: Run, folder: Folder, contents: FileRowsReader, item: Item) -> list[Json]:
    """Return the name and ADF's type of each column that an export would find in a file."""
    opened = folder.open(folder.file(item), "")
    with contextlib.closing(opened), contextlib.closing(Collector(run, typed=True)) as collector:
        for batch in contents.batches(item.path, contents.read_rows(item.path, opened.content), None):
            collector.add(batch.records, batch.part)
            # An archive's other members may have more columns.
            if batch.part.label == f"'{item.path}'" and contents.found()[0]["format"] in _TYPED_BY_THEIR_START:
                break
        columns = collector.table(SinkShape()).columns
        return [{"name": column.name, "type": column.data_type(WIDE_SCALE).adf_name} for column in columns]
