"""Gives the rows of a run to a Python caller, as Arrow batches.

Every batch is typed and copied to a temporary file before the caller gets any. So each failure is raised by `read`
itself, and an open reader holds none of the run's threads, connections or memory.
"""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any

import pyarrow as pa

from factotum.contracts.sink import Output, ReadResult
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.run import Run
from factotum.core.text.exact import Json


class _ReadOnce(io.RawIOBase):
    """Reads a temporary file, and deletes it at its end. Arrow's own code reads this, even when DuckDB has the reader."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._size = file, file.seek(0, io.SEEK_END)
        file.seek(0)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data = self._file.read(size)
        if self._file.tell() == self._size:
            self._file.close()
        return data

    def close(self) -> None:
        self._file.close()


class RowReader(pa.ipc.RecordBatchStreamReader):  # type: ignore[misc]
    """A `pyarrow.RecordBatchReader` of a finished read. `reply` has the read's counts and warnings."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = _ReadOnce(file)
        self.reply: Json = {}
        super().__init__(self._file)

    def close(self) -> None:
        self._file.close()
        super().close()


class ReaderSink:
    """Stages the rows in a file with no name, and publishes by passing a reader of that file to `deliver`."""

    label = "the reader"

    def __init__(self, run: Run, deliver: Callable[[Any], None]) -> None:
        self._run, self._deliver = run, deliver
        self._closing = contextlib.ExitStack()
        self._rows = 0

    def check(self) -> None:
        with _explaining_errors():
            self._file = self._closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def stage(self, read_result: ReadResult) -> None:
        assert read_result.table
        batches, self._rows = read_result.table.reader(), read_result.table.rows
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with _explaining_errors(), pa.ipc.new_stream(self._file, batches.schema, options=options) as writer:
            for batch in batches:
                self._run.deadline.check()
                writer.write_batch(batch)
        with _explaining_errors():
            self._file.flush()

    def publish(self, memo: Callable[[Output], Json]) -> Output:
        self._run.confirm()
        self._deliver(RowReader(self._file))
        self._closing.pop_all()  # the reader owns the file now
        return {"format": "arrow", "rows": self._rows}

    def close(self) -> None:
        with contextlib.suppress(OSError):  # on a full disk, closing fails as the write did
            self._closing.close()


@contextlib.contextmanager
def _explaining_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fact = f"The rows cannot be kept in the temporary folder: {error.strerror or error}."
        raise Failure(Code.TEMP_DISK_FULL, f"{fact} Free some space, or set TMPDIR to another folder.") from None
