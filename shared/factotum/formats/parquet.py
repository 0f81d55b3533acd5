"""The Parquet writer."""

import io
from collections.abc import Iterable, Iterator
from typing import IO, ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from factotum.contracts.format import Form, Format, StoredColumn, TextOptions
from factotum.table.native import arrow_type, type_of
from factotum.table.table import Table
from factotum.table.values.types import DataType

_ROW_GROUP_BYTES = 32 * 1024 * 1024
_MIN_ARRAY_BYTES = 500  # the memory that even a short array takes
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
        with pq.ParquetWriter(
            self.file, reader.schema, compression="snappy", write_batch_size=_WRITE_BATCH_VALUES
        ) as writer:
            for group in _row_groups(reader):
                writer.write_table(pa.Table.from_batches(group))
                group.clear()
                pa.system_memory_pool().release_unused()

    @classmethod
    def holds_rows(cls, content: bytes, options: TextOptions) -> bool:
        return bool(pq.read_metadata(io.BytesIO(content)).num_rows)

    @classmethod
    def columns_in(cls, file: IO[bytes], options: TextOptions) -> list[StoredColumn]:
        return [StoredColumn(field.name, type_of(field.type)) for field in pq.read_schema(file)]

    @classmethod
    def stored_type(cls, data_type: DataType) -> DataType:
        return type_of(arrow_type(data_type))


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    """Yield batches in groups, each of which becomes one row group."""
    group: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        group.append(batch)
        size += batch.get_total_buffer_size() + _MIN_ARRAY_BYTES * batch.num_columns
        if size >= _ROW_GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
