"""The Parquet writer."""

import contextlib
import io
from collections.abc import Iterable, Iterator
from typing import IO, ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from factotum.contracts.format import Form, Format, StoredColumn, TextOptions, Writable
from factotum.core.caller import thread_pool
from factotum.table.native import arrow_type, type_of
from factotum.table.table import Table
from factotum.table.values.types import DataType

_ROW_GROUP_BYTES = 32 * 1024 * 1024
_MIN_ARRAY_BYTES = 500  # the memory that even a short array takes
_NULL_BYTES = 16
_SAMPLE_ROWS = 8192
_UNIQUE_SHARE = 0.9  # of a sample. The column then has too many values for a dictionary to save much
_WRITE_BATCH_VALUES = 128  # a page can end only between batches, so long texts need small batches


class Parquet(Format):
    """Writes a table with its types, a row group at a time."""

    name: ClassVar[str] = "parquet"
    content_type: ClassVar[str] = "application/vnd.apache.parquet"
    form: ClassVar[Form] = Form.TABLE
    has_types: ClassVar[bool] = True
    is_compressed: ClassVar[bool] = True

    def write_table(self, table: Table) -> None:
        reader = table.reader()
        write_groups(self.file, reader.schema, in_groups(reader))

    @classmethod
    def holds_rows(cls, content: bytes, options: TextOptions) -> bool:
        return bool(pq.read_metadata(io.BytesIO(content)).num_rows)

    @classmethod
    def columns_in(cls, file: IO[bytes], options: TextOptions) -> list[StoredColumn]:
        return [StoredColumn(field.name, type_of(field.type)) for field in pq.read_schema(file)]

    @classmethod
    def stored_type(cls, data_type: DataType) -> DataType:
        return type_of(arrow_type(data_type))


def write_groups(file: Writable, schema: pa.Schema, groups: Iterator[pa.Table]) -> pq.FileMetaData:
    """Write each table as one row group, and return the file's footer."""
    group, footers = next(groups, None), list[pq.FileMetaData]()
    options = {"compression": "snappy", "write_batch_size": _WRITE_BATCH_VALUES, "use_dictionary": _repeating(group)}
    with pq.ParquetWriter(file, schema, metadata_collector=footers, **options) as writer, thread_pool(1) as pool:
        while group is not None:
            writing = pool.submit(writer.write_table, group)
            group = next(groups, None)  # the next rows are cast while these are written
            writing.result()
            release_memory()
    return footers[0]


def release_memory() -> None:
    """Hand freed buffers back to the system. The allocator would keep them for the thread that used them."""
    pa.system_memory_pool().release_unused()


def in_groups(batches: Iterable[pa.RecordBatch], group_bytes: int = _ROW_GROUP_BYTES) -> Iterator[pa.Table]:
    """Yield batches in groups, by default of the size of a row group."""
    group: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        group.append(batch)
        # Empty columns share their nulls. Counting each would make many small groups, whose footer stays in memory.
        filled = (array for array in batch.columns if array.null_count < len(array))
        size += sum(max(array.nbytes, _MIN_ARRAY_BYTES) for array in filled) + _NULL_BYTES * batch.num_rows
        if size >= group_bytes:
            yield pa.Table.from_batches(group)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group)


def _repeating(rows: pa.Table | None) -> list[str] | bool:
    """Return the columns that are worth a dictionary, or True for all. Trying one on unique values is slow."""
    if rows is None or rows.num_rows < _SAMPLE_ROWS:
        return True
    if any(pa.types.is_nested(getattr(stored, "storage_type", stored)) for stored in rows.schema.types):
        return True  # the writer would need the path of each leaf
    sample = rows.slice(0, _SAMPLE_ROWS)
    return [name for name, values in zip(sample.column_names, sample.columns, strict=True) if not _are_unique(values)]


def _are_unique(values: pa.ChunkedArray) -> bool:
    with contextlib.suppress(pa.ArrowNotImplementedError):
        return bool(len(values.unique()) > _UNIQUE_SHARE * len(values))
    return False
