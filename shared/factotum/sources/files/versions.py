"""Tracks which version of each file an incremental load has loaded."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from factotum.contracts.source import FilesLoaded, Watermark
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.sources.files.folders import SourceFile

_COLUMNS = ""  # the watermark's key for the column names. Every other key is a file's
_OUTDATED = ""  # the version of a file whose rows a reset may have removed


@dataclass(frozen=True)
class FilesWatermark:
    """The saved state from which an incremental read continues, and what its sinks need from the read."""

    watermark: Watermark | None = None
    is_reset: bool = False
    has_tables: bool = False
    appends_by_path: bool = False  # a table's rows hold their file's path, by which they are replaced
    upserts: bool = False
    only_upserts: bool = False

    @property
    def is_full_read(self) -> bool:
        """Whether this run reads every file, as a first run or a reset does."""
        return self.is_reset or not self.watermark


class _VersionEntry(NamedTuple):
    """What is saved under a file's key. The path and the id are empty where they equal the key."""

    version: str
    had_rows: bool
    hash: str = ""
    path: str = ""
    id: str = ""


class FileVersions:
    """Compares the listed files with the saved versions, and collects the changes to save.

    A file is remembered even when it is deleted or filtered out, so that it is not new if it comes back.
    """

    def __init__(self, since: FilesWatermark, listed: Iterable[SourceFile] = ()) -> None:
        # The saved entries are not copied, since there may be a million.
        self._since, self._saved = since, since.watermark or {}
        self.columns: list[str] = [] if since.is_reset else self._saved.get(_COLUMNS, [])
        self._are_outdated = since.is_reset and since.has_tables
        placed = {key: self._entry(key) for key, entry in self._saved.items() if key and len(entry) > 3 and entry[3]}
        self._key_by_id = {entry.id: key for key, entry in placed.items()}
        self._key_by_path = {entry.path: key for key, entry in placed.items()}
        self._listed_ids = {file.id for file in listed}
        self._removed_keys: set[str] = set()
        self._remembered: dict[str, _VersionEntry] = {}
        self._loaded: list[str] = []
        self._earlier: dict[str, bool] = {}  # the paths that were loaded before, and whether a reset has happened since

    def _entry(self, key: str) -> _VersionEntry:
        entry = _VersionEntry(*self._saved[key])
        return entry._replace(version=_OUTDATED) if self._are_outdated else entry

    def _key_of(self, file: SourceFile) -> str | None:
        """Return the key under which a file was saved, wherever it was then."""
        return self._key_by_id.get(file.id) or (file.id if file.id in self._saved else None)

    def note_listed(self, file: SourceFile) -> bool:
        """Note a listed file, and say whether it is as it was loaded. Note every file before asking `is_due`."""
        if file.id != file.key:  # only such a file can be replaced by another
            self._listed_ids.add(file.id)
        saved = None if self._since.is_reset else self._saved.get(file.key)
        if not saved or saved[0] != file.version:
            return False
        return file.id == file.key or (
            self._key_by_id.get(file.id) == self._key_by_path.get(file.item.path) == file.key
        )

    def is_due(self, file: SourceFile) -> bool:
        """Say whether a file must be read. A file that has only moved is remembered at its new path."""
        if self._since.appends_by_path and self._key_by_path.get(file.item.path, file.key) != file.key:
            message = f"Another library has a file at '{file.item.path}' too, so $$FILEPATH cannot tell their rows apart. Rename a folder, or use another table."
            raise Failure(Code.ALREADY_LOADED, message)
        if self._since.is_reset or (key := self._key_of(file)) is None:
            return True
        entry = self._entry(key)
        if (entry.path or key) == file.item.path:
            return entry.version != file.version
        # A move can change the content tag.
        is_unchanged = entry.version == file.version or (entry.version and file.hash and entry.hash == file.hash)
        if is_unchanged and not self._since.appends_by_path:
            self._remember(file, had_rows=entry.had_rows)
            return False
        return True

    def old_hash(self, file: SourceFile) -> str:
        """Return the hash of the version that was loaded before, or the empty string."""
        return next((self._entry(key).hash for key in self._earlier_keys(file)), "")

    def _earlier_keys(self, file: SourceFile) -> list[str]:
        """Return the saved keys that a file replaces: its own, and the key of a file that was at its path."""
        own = [key] if (key := self._key_of(file)) else []
        id_at_path = self._entry(file.key).id if file.key in self._saved else ""
        has_replaced_another = id_at_path and id_at_path not in self._listed_ids
        return [*own, file.key] if has_replaced_another else own

    def _remember(self, file: SourceFile, *, had_rows: bool) -> None:
        """Remember a file's version in place of its earlier entries."""
        self._removed_keys.update(self._earlier_keys(file))
        place = () if file.key == file.id else (file.item.path, file.id)
        self._remembered[file.key] = _VersionEntry(file.version, had_rows, file.hash, *place)

    def note_loaded(self, file: SourceFile, *, had_rows: bool) -> None:
        """Remember that a file has been read to its end."""
        self._loaded.append(file.item.path)
        for key in self._earlier_keys(file):
            if (entry := self._entry(key)).had_rows:
                self._earlier[entry.path or key] = self._since.is_reset or entry.version == _OUTDATED
        self._remember(file, had_rows=had_rows)

    def changes(self, columns: list[str]) -> Watermark:
        """Return the changes to the saved entries. None removes an entry."""
        outdated = {key: self._entry(key) for key in self._saved if key != _COLUMNS} if self._are_outdated else {}
        entries = outdated | dict.fromkeys(sorted(self._removed_keys)) | self._remembered
        changes: Watermark = {key: entry and list(entry) for key, entry in entries.items()}
        return changes | ({_COLUMNS: columns} if columns != self.columns else {})

    @property
    def count(self) -> int:
        """The number of files that the load has ever loaded."""
        added = sum(key not in self._saved for key in self._remembered)
        return len(self._saved) - (_COLUMNS in self._saved) - len(self._removed_keys - self._remembered.keys()) + added

    def files(self) -> FilesLoaded:
        """Return the paths that this run loaded, split into new, changed and reset."""
        return FilesLoaded(
            new=tuple(path for path in self._loaded if path not in self._earlier),
            changed=tuple(path for path, was_reset in self._earlier.items() if not was_reset),
            reset=tuple(path for path, was_reset in self._earlier.items() if was_reset),
        )
