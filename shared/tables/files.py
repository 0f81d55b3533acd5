"""An output file: a blob, its format and its compression."""

import io
import zlib
from typing import Any

from shared.core import exact
from shared.core.run import Run
from shared.core.storage import open_container
from shared.sinks.blob import BlobWriter
from shared.sinks.targets import BlobTarget
from shared.tables.columns import Table, values_of
from shared.tables.csv_format import dataset_settings, write_csv

_CONTENT_TYPES = {
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "csv": "text/csv; charset=utf-8",
    "txt": "text/plain; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "binary": "application/octet-stream",
}


class OutputFile(io.RawIOBase):
    def __init__(self, run: Run, target: BlobTarget, content_type: str | None = None) -> None:
        self.target, self.rows = target, 0
        content_type = content_type or ("application/gzip" if target.gzipped else _CONTENT_TYPES[target.kind])
        self.blob = BlobWriter(
            run, open_container(target.storage_account, target.container), target.resolve(run), content_type
        )
        self._gzip = zlib.compressobj(4, wbits=31) if target.gzipped else None

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.blob.write(self._gzip.compress(data) if self._gzip else bytes(data))
        return len(data)

    def close(self) -> None:
        if hasattr(self, "blob"):
            self.blob.close()

    def add_records(self, records: list[Any]) -> None:
        if self.target.kind == "jsonl":
            self.write(exact.encode_lines(records))
        elif records:
            self.write((b"," if self.rows else b"[") + exact.encode(records)[1:-1])
        self.rows += len(records)

    def add_table(self, table: Table) -> None:
        if self.target.kind == "csv":
            write_csv(self.blob.run, table, self.target, self.write)
        elif self.target.kind == "parquet":
            from shared.tables.parquet_format import write_parquet

            write_parquet(table, self)
        elif self.target.kind == "xlsx":
            from shared.tables.xlsx_format import write_xlsx

            write_xlsx(table, self)
        else:
            names = [column.name for column in table.columns]
            for rows in table.batches():
                self.add_records(
                    [dict(zip(names, row, strict=True)) for row in zip(*values_of(table.columns, rows), strict=True)]
                )
        self.rows = table.rows

    def stage(self) -> None:
        if self.target.kind == "json":
            self.write(b"]" if self.rows else b"[]")
        if self._gzip:
            self.blob.write(self._gzip.flush())
        self.blob.finish()

    def describe(self) -> dict[str, Any]:
        about = self.blob.describe() | {"format": self.target.kind}
        if self.target.kind != "binary":
            about["rows"] = self.rows
        return about | ({"datasetSettings": dataset_settings(self.target)} if self.target.kind == "csv" else {})
