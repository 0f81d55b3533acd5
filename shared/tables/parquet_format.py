"""Parquet, written a row group at a time."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shared.tables.columns import Table, texts_of, values_of
from shared.tables.survey import MAX_PRECISION, Field

_ROW_GROUP_BYTES = 32 * 1024 * 1024


def _arrow_type(field: Field) -> Any:
    if field.kind == "decimal":
        return pa.decimal128(MAX_PRECISION, field.scale)
    return {"text": pa.string(), "boolean": pa.bool_(), "integer": pa.int64()}[field.kind]


def write_parquet(table: Table, file: Any) -> None:
    schema = pa.schema([(column.name, _arrow_type(column.field)) for column in table.columns])
    with pq.ParquetWriter(file, schema, compression="snappy") as writer:
        group: list[Any] = []
        size = 0
        for rows in table.batches():
            arrays = [
                pa.array(texts_of(values, column.field) if column.field.kind == "text" else values, arrow_type)
                for column, arrow_type, values in zip(
                    table.columns, schema.types, values_of(table.columns, rows), strict=True
                )
            ]
            group.append(pa.record_batch(arrays, schema=schema))
            if (size := size + group[-1].nbytes) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))
