"""Writes the new files of a Delta table, and deletes those that no commit took."""

import contextlib
import itertools
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq

from factotum.clients.storage.table_folder import TableFolder
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.text import exact
from factotum.core.text.exact import Json
from factotum.formats.delta.snapshot import LAST_CHARACTER, STATS_TEXT_LENGTH, DataFile
from factotum.formats.parquet import in_groups, write_groups
from factotum.sinks.delta.buckets import Buckets
from factotum.sinks.delta.schema import DeltaColumn, DeltaSchema, arrow_schema
from factotum.sinks.tables.rows import join_keys

OWN_FILE = re.compile(r"([^/=]+=[^/]*/)*factotum-[0-9a-f]{32}\.parquet")
_FILE_BYTES = 128 * 1024 * 1024
_ROW_GROUP_BYTES = 20 * 1024 * 1024  # two are in memory, beside an upsert's keys
_MOST_PARTITIONS = 10_000  # of one run
_STATS_COLUMNS = 32  # as Spark keeps
_FOLDER_BYTES = 40  # of a partition's name and of its value, before escaping. Readers take both from the log


class _CountingFile:
    """The least that Arrow needs of a file to write to."""

    closed = False

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write, self.size = write, 0

    def write(self, data: bytes) -> int:
        self._write(data)
        self.size += len(data)
        return len(data)


class FileWriter:
    """Writes files under new names, and remembers them until a commit may have taken them."""

    def __init__(self, folder: TableFolder) -> None:
        self.folder = folder
        self.unused: set[str] = set()

    def put(self, path: str, data: bytes) -> None:
        if not self.folder.put(path, data):
            raise Failure(
                Code.TARGET_BUSY, f"Another writer has taken '{path}' in {self.folder.label}. Repeat the call."
            )
        self.unused.add(path)

    def write_rows(self, schema: DeltaSchema, batches: Iterable[pa.RecordBatch]) -> list[DataFile]:
        """Write rows that have all of a table's columns, each to the files of its partition."""
        if not (names := [column.name for column in schema.partition_columns]):
            return self.write_partition(schema, {}, batches)
        with contextlib.closing(Buckets()) as buckets:
            for rows in in_groups(batches):
                buckets.add_each(join_keys([rows[name].combine_chunks() for name in names]), rows)
                if len(buckets.positions) > _MOST_PARTITIONS:
                    message = f"The rows fall into over {_MOST_PARTITIONS:,} partitions. Partition a new table by a column with fewer values, or load fewer at a time."
                    raise Failure(Code.TOO_MANY_PARTITIONS, message)
            files = []
            for key in buckets.positions:
                first = next(tables := buckets.read(key))
                rows = (batch for table in itertools.chain([first], tables) for batch in table.to_batches())
                files += self.write_partition(schema, {name: first[name][0].as_py() for name in names}, rows)
            return files

    def write_partition(
        self, schema: DeltaSchema, partition: Json, batches: Iterable[pa.RecordBatch]
    ) -> list[DataFile]:
        """Write the rows of one partition, to as many files as they need."""
        columns = [column for column in schema.columns if not column.is_partition]
        stored = arrow_schema(columns)
        groups = in_groups(
            (self._as_stored(schema, stored, batch) for batch in batches if batch.num_rows), _ROW_GROUP_BYTES
        )
        folder = "".join(f"{_escape(name)}={_escape(_as_text(value))}/" for name, value in partition.items())
        files = []
        while waiting := list(itertools.islice(groups, 1)):
            self.unused.add(path := f"{folder}factotum-{uuid.uuid4().hex}.parquet")
            with self.folder.writing(path) as write:
                file = _CountingFile(write)
                footer = write_groups(file, stored, _until_full(file, waiting, groups))
            files.append(
                DataFile(quote(path, safe="/="), file.size, footer.num_rows, partition, stats=_stats(columns, footer))
            )
        return files

    def _as_stored(self, schema: DeltaSchema, stored: pa.Schema, batch: pa.RecordBatch) -> pa.RecordBatch:
        if lacking := [one.name for one in schema.columns if not one.field.nullable and batch[one.name].null_count]:
            message = f"A new row has no value for {lacking[0]}, which is NOT NULL in {self.folder.label}. Nothing was loaded. Send the field, or allow nulls."
            raise Failure(Code.VALUE_DOES_NOT_FIT, message)
        return pa.RecordBatch.from_arrays(batch.select(stored.names).columns, schema=stored)

    def delete_unused(self, folder: TableFolder) -> None:
        while self.unused:
            folder.delete(self.unused.pop())


def _until_full(file: _CountingFile, waiting: list[pa.Table], groups: Iterator[pa.Table]) -> Iterator[pa.Table]:
    yield waiting.pop()
    while file.size < _FILE_BYTES and (waiting := list(itertools.islice(groups, 1))):
        yield waiting.pop()


def _as_text(value: Any) -> str | None:
    return None if value is None else value.isoformat() if isinstance(value, date) else exact.as_text(value)


def _escape(text: str | None) -> str:
    """Write a name or a value as Hive does in a folder's name. Storage would drop a final dot."""
    if text is None:
        return "__HIVE_DEFAULT_PARTITION__"
    return quote(text.encode()[:_FOLDER_BYTES].decode(errors="ignore"), safe="").replace(".", "%2E")


def _stats(columns: Sequence[DeltaColumn], footer: pq.FileMetaData) -> str:
    """Sum up a file's footer, so that readers can skip the file."""
    stats: Json = {"numRecords": footer.num_rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    leaves = {footer.schema.column(index).path: index for index in range(footer.num_columns)}
    for column in (column for column in columns[:_STATS_COLUMNS] if column.name in leaves):
        chunks = [group.column(leaves[column.name]).statistics for group in groups]
        if not all(chunk and chunk.has_null_count for chunk in chunks):
            continue
        stats["nullCount"][column.name] = sum(chunk.null_count for chunk in chunks)
        filled = [chunk for chunk in chunks if chunk.num_values]
        is_ordered = column.definition["type"] not in ("float", "double", "boolean", "binary")  # a footer omits NaN
        if is_ordered and filled and all(chunk.has_min_max for chunk in filled):
            stats["minValues"][column.name] = _bound(min(chunk.min for chunk in filled), "")
            stats["maxValues"][column.name] = _bound(max(chunk.max for chunk in filled), LAST_CHARACTER)
    return exact.encode(stats).decode()


def _bound(value: Any, after_a_cut: str) -> Any:
    if isinstance(value, datetime):  # readers allow for the cut to milliseconds
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if isinstance(value, str) and len(value) > STATS_TEXT_LENGTH:
        return value if LAST_CHARACTER in value else value[:STATS_TEXT_LENGTH] + after_a_cut
    return value.isoformat() if isinstance(value, date) else value


def file_actions(removed: Iterable[DataFile], added: Iterable[DataFile], *, changes_data: bool) -> list[Json]:
    """Return the actions that put some files in the place of others."""
    now = time.time_ns() // 10**6

    def described(file: DataFile) -> Json:
        values = {name: _as_text(value) for name, value in file.partition.items()}
        return {"path": file.url, "partitionValues": values, "size": file.size, "dataChange": changes_data}

    return [
        *({"remove": described(file) | {"deletionTimestamp": now, "extendedFileMetadata": True}} for file in removed),
        *({"add": described(file) | {"modificationTime": now, "stats": file.stats}} for file in added),
    ]


def commit_info(operation: str, read_version: int, *, only_adds: bool) -> Json:
    """Return the action that a table's history shows. Its id also tells this commit's bytes from any other's."""
    info = {
        "timestamp": time.time_ns() // 10**6,
        "operation": operation,
        "operationParameters": {},
        "isBlindAppend": only_adds,
    }
    read = {"readVersion": read_version} if read_version >= 0 else {}
    return {"commitInfo": info | read | {"engineInfo": "Factotum", "txnId": str(uuid.uuid4())}}
