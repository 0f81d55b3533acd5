"""Reads the files of a Delta table as rows of its present schema."""

import contextlib
from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from factotum.clients.storage.table_folder import TableFolder
from factotum.core.codes import Code
from factotum.core.errors import Failure, Refusal
from factotum.formats.delta.snapshot import DataFile
from factotum.formats.readers.parquet import read_batches


def read_file(folder: TableFolder, file: DataFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Yield some of a table's columns from one file. A column that is newer than the file is null."""
    wanted = {name.casefold() for name in schema.names if name not in file.partition}
    for batch in _stored_batches(folder, file, wanted):
        folder.run.deadline.check()
        stored = dict(zip(map(str.casefold, batch.schema.names), batch.columns, strict=True))
        arrays = [_column(field, file, stored.get(field.name.casefold()), batch.num_rows) for field in schema]
        yield pa.RecordBatch.from_arrays(arrays, schema=schema)


def _stored_batches(folder: TableFolder, file: DataFile, wanted: set[str]) -> Iterator[pa.RecordBatch]:
    with _opened(folder, file) as content:
        yield from read_batches(folder.run.memory, content, lambda name: name.casefold() in wanted)


@contextlib.contextmanager
def _opened(folder: TableFolder, file: DataFile) -> Iterator[IO[bytes]]:
    try:
        with folder.open(file.path, file.size) as content:
            yield content
    except (pa.ArrowException, OSError, Refusal) as error:
        if isinstance(error, Refusal) and error.service_status != 404:
            raise
        message = f"The Delta table {folder.label} lists '{file.path}', which is missing or damaged. Restore that file, or run FSCK REPAIR TABLE in Spark."
        raise Failure(Code.DELTA_TABLE, message) from None


def _column(field: pa.Field, file: DataFile, stored: pa.Array | None, rows: int) -> pa.Array:
    if field.name in file.partition:
        stored = pa.repeat(file.partition[field.name], rows)
    try:
        return pa.nulls(rows, field.type) if stored is None else stored.cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        message = f"A stored value of {field.name} does not fit {field.type}. Nothing was changed. Give the column a wider type in columnTypes."
        raise Failure(Code.VALUE_DOES_NOT_FIT, message) from None


def rows_in(folder: TableFolder, file: DataFile) -> int:
    if file.rows is not None:
        return file.rows
    with _opened(folder, file) as content:
        return int(pq.read_metadata(content).num_rows)
