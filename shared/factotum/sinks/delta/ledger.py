"""Keeps a Delta table's ledger in files beside its log, to which each commit points.

A commit's `txn` action holds the number of the ledger's file. Checkpoints keep that action, and Spark's VACUUM leaves a
folder alone whose name starts with an underscore.
"""

import gzip
import secrets
from collections.abc import Callable, Iterable
from datetime import datetime

import orjson

from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.hashes import short_hash
from factotum.core.text.exact import Json
from factotum.formats.delta.log import DeltaLog
from factotum.formats.delta.snapshot import rows_in_log

FORMAT_VERSION = 1
LEDGERS, APPENDS = "_factotum/ledgers/", "_factotum/appends/"
_BEFORE_THE_TABLE = "_factotum/start.json.gz"  # the ledger of the runs that had no columns to create the table with
_APP_ID = "factotum"
_RANDOM_BITS = 28  # of a file's number, so that racing writers differ. The bits above are the table's version


class DeltaLedger:
    """The `Ledger` of one version of a Delta table, with the changes for the next."""

    def __init__(self, log: DeltaLog) -> None:
        self._folder, self._snapshot = log.folder, log.snapshot
        number = self._snapshot.transaction_version(_APP_ID) if self._snapshot else None
        committed = None if number is None else f"{LEDGERS}{number}.json.gz"
        self.path = committed if self._snapshot else _BEFORE_THE_TABLE
        saved = self._read(self.path) if self.path else {}
        self._entries: dict[str, Json] = saved.get("entries", {})  # each has `readAt`, and a `memo` or a `file`
        self.rows = rows_in_log(self._snapshot.files) if self._snapshot else 0  # a load adds its own changes
        later = range((number >> _RANDOM_BITS) + 1, log.version + 1) if number else ()
        rollbacks = (version for version in reversed(later) if self._may_roll_back(log.commit_info(version), saved))
        self.restored_at: int = next(rollbacks, saved.get("restoredAt", 0))
        self._number = (log.version + 1) << _RANDOM_BITS | secrets.randbits(_RANDOM_BITS)
        self._new_files: dict[str, bytes] = {}
        self._new_once: dict[str, Json] = {}
        self.has_changes = False

    def _may_roll_back(self, info: Json | None, saved: Json) -> bool:
        """Say whether another writer's commit may have put back older rows, which leaves `txn` actions as they are."""
        if info is None:  # the log has been cleaned, so only the number of rows can tell
            return self.rows not in (0, saved.get("rows"))
        operation, given = info.get("operation", ""), info.get("operationParameters") or {}
        overwrites_all = given.get("mode") == "Overwrite" and given.get("predicate") in (None, "[]")
        return operation == "RESTORE" or bool(self.rows and (overwrites_all or "REPLACE TABLE" in operation))

    def _read(self, path: str) -> Json:
        data = self._folder.read(path)
        saved = orjson.loads(gzip.decompress(data)) if data else {}
        if saved.get("version", FORMAT_VERSION) != FORMAT_VERSION:
            raise Failure(
                Code.NEWER_STATE, f"{self._folder.label} was written by a newer release. Deploy that release again."
            )
        return dict(saved)

    def _set(self, entry: str, read_at: datetime, **content: object) -> None:
        self._entries[entry], self.has_changes = {"readAt": read_at.isoformat()} | content, True

    def write(self, entry: str, read_at: datetime, memo: Json) -> None:
        self._set(entry, read_at, memo=orjson.loads(orjson.dumps(memo)))  # as it will be read back

    def memo(self, entry: str) -> Json | None:
        memo: Json | None = self._entries.get(entry, {}).get("memo")
        return memo

    def _app_id(self, entry: str) -> str:
        """Name the `txn` action of an entry that is kept for ever. The ledger's own file would grow with each of those."""
        return f"{_APP_ID}-{short_hash(f'{self.restored_at} {entry}', 32)}"

    def write_once(self, entry: str, read_at: datetime, memo: Json) -> None:
        self._new_once[entry], self.has_changes = {"readAt": read_at.isoformat(), "memo": memo}, True

    def dated_memo(self, entry: str) -> Json | None:
        found = self._new_once.get(entry) or self._entries.get(entry)
        if not found and self._snapshot and (number := self._snapshot.transaction_version(self._app_id(entry))):
            found = self._read(f"{APPENDS}{number}.json.gz").get("entries", {}).get(entry)
            if not found:
                message = f"{self._folder.label} has this run's rows, but its folder _factotum has lost the record of them. Restore that folder, or use a new runId to append again."
                raise Failure(Code.ALREADY_LOADED, message)
        return dict(found["memo"], readAt=found["readAt"]) if found else None

    def write_bytes(self, entry: str, read_at: datetime, data: bytes) -> None:
        self._new_files[path := f"{LEDGERS}{self._number}-{short_hash(entry, 8)}.bin"] = data
        self._set(entry, read_at, file=path)

    def read_bytes(self, entry: str) -> bytes | None:
        path = self._entries.get(entry, {}).get("file")
        return (self._new_files.get(path) or self._folder.read(path)) if path in self.files else None

    @property
    def files(self) -> set[str]:
        """The paths of the large entries. Whoever can write the table can edit the ledger, so no other path is read."""
        paths = (entry.get("file", "") for entry in self._entries.values())
        return {path for path in paths if path.startswith(LEDGERS) and ".." not in path}

    def times(self, prefix: str) -> dict[str, datetime]:
        entries = self._entries.items()
        return {name: datetime.fromisoformat(entry["readAt"]) for name, entry in entries if name.startswith(prefix)}

    def delete(self, entries: Iterable[str]) -> None:
        for entry in entries:
            self._entries.pop(entry, None)

    def _encode(self, entries: Json) -> bytes:
        table = {"restoredAt": self.restored_at, "rows": self.rows}
        # Every commit writes the whole ledger, which repeats the columns' names for each recent run.
        return gzip.compress(orjson.dumps({"version": FORMAT_VERSION} | table | {"entries": entries}), compresslevel=1)

    def save(self, put: Callable[[str, bytes], None]) -> list[Json]:
        """Write the next version's files, and return the actions with which a commit makes them count."""
        files = {f"{LEDGERS}{self._number}.json.gz": self._encode(self._entries)}
        files |= {f"{APPENDS}{self._number}.json.gz": self._encode(self._new_once)} if self._new_once else {}
        for path, data in (files | self._new_files).items():
            put(path, data)
        app_ids = [_APP_ID, *map(self._app_id, self._new_once)]
        return [{"txn": {"appId": app_id, "version": self._number}} for app_id in app_ids]

    def save_without_table(self) -> None:
        self._folder.run.confirm()
        self._folder.put(_BEFORE_THE_TABLE, self._encode(self._entries | self._new_once), overwrite=True)
