"""Reads a Delta table's log, and adds commits and checkpoints to it.

deltalake works on a local copy of the log's tail. So it never holds a credential, and every request has the app's own
retries, deadline and errors.
"""

import contextlib
import re
import shutil
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import orjson
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from factotum.clients.storage.table_folder import TableFolder
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.text.exact import Json
from factotum.formats.delta.snapshot import Snapshot

LOG = "_delta_log/"
_POINTER = "_last_checkpoint"
_CHECKPOINT = re.compile(
    r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet"
)  # its version, and its number of parts


def _commit_name(version: int) -> str:
    return f"{version:020}.json"


def _checkpoint_name(version: int) -> str:
    return f"{version:020}.checkpoint.parquet"


class DeltaLog:
    """The log of one table, as it was at the last `refresh`. `snapshot` is None if there is no table."""

    def __init__(self, folder: TableFolder) -> None:
        self.folder = folder
        self._root = Path(tempfile.mkdtemp(prefix="factotum-"))
        weakref.finalize(self, shutil.rmtree, self._root, ignore_errors=True)
        self._start_over()

    def _start_over(self) -> None:
        shutil.rmtree(self._root / LOG, ignore_errors=True)
        (self._root / LOG).mkdir()
        self.version = self.checkpoint_version = self._newest_listed = -1
        self.snapshot: Snapshot | None = None
        self._infos: dict[int, Json | None] = {}
        self._newest = ""  # the name of the newest file in the copy

    def _local(self, name: str) -> Path:
        return self._root / LOG / name

    def _download(self, name: str) -> bool:
        if (data := self.folder.read(LOG + name)) is not None:
            self._local(name).write_bytes(data)
            self._newest = name
        return data is not None

    def _unreadable(self, problem: str) -> Failure:
        message = f"The log of the Delta table {self.folder.label} cannot be read: {problem}. Check that Spark can read the table, or use another folder."
        return Failure(Code.DELTA_TABLE, message)

    def refresh(self) -> None:
        """Catch up with the table's newest commit."""
        if not (self.snapshot and self.folder.read(LOG + self._newest) == self._local(self._newest).read_bytes()):
            self._start_over()  # the table may have been dropped, and made again
            self._download_checkpoint()
        with contextlib.ExitStack() as on_error:
            on_error.callback(self._start_over)
            self._download_commits()
            if self.version >= 0 and not (self.snapshot and self.snapshot.version == self.version):
                self.snapshot = self._replay()
            on_error.pop_all()

    def _download_checkpoint(self) -> None:
        """Download the newest checkpoint. Listing a long log is slow, so that is only for a pointer that does not serve."""
        with contextlib.suppress(ValueError, KeyError, TypeError):
            version = orjson.loads(self.folder.read(LOG + _POINTER) or b"")["version"]
            if self._download(_checkpoint_name(version)):
                return self._start_at(version)
        names = {path.removeprefix(LOG) for path, _ in self.folder.files(LOG)}
        self._newest_listed = max((int(name[:20]) for name in names if name[:20].isdecimal()), default=-1)
        parts = defaultdict(list)
        for found in filter(None, map(_CHECKPOINT.fullmatch, names)):
            parts[int(found[1]), int(found[2] or 1)].append(found[0])
        newest = max((key for key, found in parts.items() if len(found) == key[1]), default=None)
        if newest and all(map(self._download, parts[newest])):
            return self._start_at(newest[0])
        if _commit_name(0) not in names and self._newest_listed >= 0:
            raise self._unreadable("it has neither its first commit nor a classic checkpoint")
        return None

    def _start_at(self, checkpoint: int) -> None:
        self._download(_commit_name(checkpoint))
        self.version = self.checkpoint_version = checkpoint

    def _download_commits(self) -> None:
        while True:
            while self._download(_commit_name(self.version + 1)):
                self.version += 1
            # A commit into a gap would rewrite history. Two commits may also have come since the last look.
            has_later = self.version < self._newest_listed
            if self.snapshot or not (has_later or self.folder.read(LOG + _commit_name(self.version + 2))):
                return
            if self.folder.read(LOG + _commit_name(self.version + 1)) is None:
                raise self._unreadable(f"version {self.version + 1} is missing")

    def _replay(self) -> Snapshot:
        try:
            return Snapshot(DeltaTable(self._root), self.folder.label)
        except DeltaError as error:
            raise self._unreadable(str(error).replace(str(self._root), "").splitlines()[0]) from None

    def commit_info(self, version: int) -> Json | None:
        """Return what a commit says of itself, such as its `operation`. Return None if the log no longer has the commit."""
        if version not in self._infos:
            local = self._local(name := _commit_name(version))
            data = local.read_bytes() if local.exists() else self.folder.read(LOG + name)
            lines = (line for line in (data or b"").splitlines() if b'"commitInfo"' in line)
            infos = filter(None, (orjson.loads(line).get("commitInfo") for line in lines))
            self._infos[version] = None if data is None else next(infos, {})
        return self._infos[version]

    def commit(self, actions: Sequence[Json]) -> bool:
        """Write the next version. Return false if another writer has written it first.

        deltalake cannot change the schema in a commit that keeps some files. So it does not write the actions, but
        replays them before they are sent.
        """
        name, data = _commit_name(self.version + 1), b"".join(orjson.dumps(action) + b"\n" for action in actions)
        with contextlib.ExitStack() as unless_committed:
            unless_committed.callback(self._local(name).unlink)
            self._local(name).write_bytes(data)
            snapshot = self._replay()
            self.folder.run.confirm()
            if not self.folder.put(LOG + name, data):
                return False
            unless_committed.pop_all()
        self.version, self.snapshot, self._newest = snapshot.version, snapshot, name
        return True

    def _make_checkpoint(self) -> Path:
        if not (path := self._local(_checkpoint_name(self.version))).exists():
            DeltaTable(self._root).create_checkpoint()
        return path

    def write_checkpoint(self) -> None:
        path = self._make_checkpoint()
        if self.folder.put(LOG + path.name, path.read_bytes()):
            self.folder.put(LOG + _POINTER, self._local(_POINTER).read_bytes(), overwrite=True)
        self.checkpoint_version = self.version

    def action_values(self, action: str, field: str) -> list[object]:
        """Return a field of every `add`, or of every `remove` that Delta's retention still covers, where it is not null."""
        actions = pq.ParquetFile(self._make_checkpoint()).read([f"{action}.{field}"])[action]
        return list(pc.struct_field(actions, field).drop_null().to_pylist())
