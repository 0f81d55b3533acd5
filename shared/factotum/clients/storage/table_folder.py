"""The folder of a Delta table, in storage or on this machine."""

import contextlib
import io
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Protocol

from factotum.clients.storage import state
from factotum.clients.storage.blob_reader import download_range, open_blob
from factotum.clients.storage.blob_writer import BlobWriter
from factotum.clients.storage.container import Container
from factotum.core.codes import Code
from factotum.core.errors import Failure, ignoring
from factotum.core.run import Run

_SMALL_FILE_BYTES = 2 * 1024 * 1024


class TableFolder(Protocol):
    """Files that never change once they are written. Each path starts at the folder."""

    run: Run
    label: str

    def check(self) -> None:
        """Raise if the place that holds the folder is missing or closed to the app."""

    def read(self, path: str) -> bytes | None:
        """Return a file's bytes, or None if there is no such file."""

    def open(self, path: str, size: int) -> IO[bytes]: ...

    def put(self, path: str, data: bytes, *, overwrite: bool = False) -> bool:
        """Write a file in one step. Return false if another file has the path, which is how a commit loses a race."""

    def writing(self, path: str) -> AbstractContextManager[Callable[[bytes], object]]:
        """Give a function that writes a file with a new name. The file is whole once the block has ended."""

    def delete(self, path: str) -> None: ...

    def files(self, folder: str = "") -> Iterator[tuple[str, datetime]]:
        """Yield the path and the time of each file in a folder, at any depth."""


class BlobTableFolder:
    """A `TableFolder` in Blob Storage, ADLS Gen2 or OneLake."""

    def __init__(self, run: Run, container: Container, prefix: str) -> None:
        self.run, self._container, self._prefix = run, container, prefix
        self.label = f"{container.label}/{prefix}".rstrip("/")

    def check(self) -> None:
        self._container.properties(self.run, f"{self._prefix}_delta_log/_last_checkpoint")

    def read(self, path: str) -> bytes | None:
        return state.read_bytes(self.run, self._container, self._prefix + path)

    def open(self, path: str, size: int) -> IO[bytes]:
        if size <= _SMALL_FILE_BYTES:
            return io.BytesIO(download_range(self.run, self._container, self._prefix + path, 0, _SMALL_FILE_BYTES).data)
        return open_blob(self.run, self._container, self._prefix + path, size)

    def put(self, path: str, data: bytes, *, overwrite: bool = False) -> bool:
        upload = self._container.client.get_blob_client(self._prefix + path).upload_blob
        with ignoring(409, 412):
            self._container.call(self.run, upload, data, overwrite=overwrite)
            return True
        return self.read(path) == data  # the write may have worked, and its answer been lost

    @contextlib.contextmanager
    def writing(self, path: str) -> Iterator[Callable[[bytes], object]]:
        content_type = "application/vnd.apache.parquet"
        with contextlib.closing(BlobWriter(self.run, self._container, self._prefix + path, content_type)) as blob:
            yield blob.write
            blob.publish_over(None, {})

    def delete(self, path: str) -> None:
        state.delete(self.run, self._container, self._prefix + path)

    def files(self, folder: str = "") -> Iterator[tuple[str, datetime]]:
        blobs = state.blobs_below(self.run, self._container, self._prefix + folder)
        return ((blob.name[len(self._prefix) :], blob.last_modified) for blob in blobs if blob.size)


class LocalTableFolder:
    """A `TableFolder` on this machine."""

    def __init__(self, run: Run, root: Path) -> None:
        self.run, self._root, self.label = run, root, str(root)

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"The table {self.label} cannot be used: {error.strerror}. Check the path, its permissions and the free space."
            raise Failure(Code.FILE_NOT_WRITTEN, message) from None

    def check(self) -> None:
        if not self._root.parent.is_dir():
            raise Failure(Code.PATH_NOT_FOUND, f"The folder {self._root.parent} does not exist. Create it.")

    def read(self, path: str) -> bytes | None:
        with self._explaining_errors(), contextlib.suppress(FileNotFoundError):
            return (self._root / path).read_bytes()
        return None

    def open(self, path: str, size: int) -> IO[bytes]:
        return (self._root / path).open("rb")

    def put(self, path: str, data: bytes, *, overwrite: bool = False) -> bool:
        final = self._root / path
        draft = final.with_name(f".factotum-{uuid.uuid4().hex}")
        with self._explaining_errors(), contextlib.ExitStack() as closing, contextlib.suppress(FileExistsError):
            closing.callback(draft.unlink, missing_ok=True)
            with self.writing(str(draft)) as write:
                write(data)
            (os.replace if overwrite else os.link)(draft, final)  # unlike a rename, a link never overwrites
            return True
        return False

    @contextlib.contextmanager
    def writing(self, path: str) -> Iterator[Callable[[bytes], object]]:
        with self._explaining_errors():
            (self._root / path).parent.mkdir(parents=True, exist_ok=True)
            with (self._root / path).open("xb") as file:
                yield file.write
                file.flush()
                os.fsync(file.fileno())

    def delete(self, path: str) -> None:
        with self._explaining_errors():
            (self._root / path).unlink(missing_ok=True)

    def files(self, folder: str = "") -> Iterator[tuple[str, datetime]]:
        for path in filter(Path.is_file, (self._root / folder).rglob("*")):
            yield path.relative_to(self._root).as_posix(), datetime.fromtimestamp(path.stat().st_mtime, UTC)
