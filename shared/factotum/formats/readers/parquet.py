"""The reader of Parquet. Each column keeps the Arrow type that it has in the file."""

from collections.abc import Callable, Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from factotum.contracts.reader import FileChunk, ReadContext, Unreadable
from factotum.core.memory import RunMemory, Use
from factotum.formats.readers.cell_patterns import unique_names
from factotum.table.block import ColumnBlock
from factotum.table.native import source_type_of

_BLOCK_BYTES = 2 * 1024 * 1024
_MAX_BATCH_ROWS = 16_384
_FIRST_BATCH_ROWS = 16  # where only reading some rows shows how large they are
_BUFFER_BYTES = 32 * 1024 * 1024  # shared among the columns
_DICTIONARY_BYTES = 16 * 1024 * 1024  # likewise
_PAGE_BYTES = 1024 * 1024  # the limit that most writers set
# Spark's old timestamps would overflow as nanoseconds, in the years 1 and 9999.
_OPTIONS = {"pre_buffer": False, "coerce_int96_timestamp_unit": "us", "page_checksum_verification": True}
_MEMORY_USE = Use("Reading so many columns of Parquet", "Name fewer in columns")
_types = pa.types


def read(context: ReadContext, file: IO[bytes]) -> Iterator[FileChunk]:
    """Yield the rows of a Parquet file, with the types of its columns."""
    try:
        for block in _read_blocks(context, file):
            context.run.deadline.check()
            yield FileChunk(block, {"format": "parquet"})
    except (pa.ArrowException, OSError, OverflowError, UnicodeError) as error:
        raise Unreadable(f"It is not a whole Parquet file that the app can read ({error}). Write it again.") from None


def _read_blocks(context: ReadContext, file: IO[bytes]) -> Iterator[ColumnBlock]:
    """Yield an empty block that names every column, and then the wanted columns in blocks of bounded size."""
    described = pq.ParquetFile(file, **_OPTIONS)
    schema = described.schema_arrow
    names = unique_names(schema.names)
    yield make_block(names, [pa.nulls(0, field.type) for field in schema])
    wanted = _at_least_one(
        schema, {own for own, name in zip(schema.names, names, strict=True) if context.is_wanted(name)}
    )
    names = [name for own, name in zip(schema.names, names, strict=True) if own in wanted]
    yield from (make_block(names, batch.columns) for batch in _batches(context.run.memory, file, described, wanted))


def read_batches(memory: RunMemory, file: IO[bytes], is_wanted: Callable[[str], bool]) -> Iterator[pa.RecordBatch]:
    """Yield some columns as they are stored, in batches of bounded size. Text may come as a dictionary."""
    described = pq.ParquetFile(file, **_OPTIONS)
    schema = described.schema_arrow
    return _batches(memory, file, described, _at_least_one(schema, set(filter(is_wanted, schema.names))))


def _at_least_one(schema: pa.Schema, wanted: set[str]) -> set[str]:
    """Return the columns to read. With none wanted, the first is still read for the number of rows."""
    return wanted or set(schema.names[:1])


def _batches(
    memory: RunMemory, file: IO[bytes], described: pq.ParquetFile, wanted: set[str]
) -> Iterator[pa.RecordBatch]:
    metadata, paths = described.metadata, described.reader.column_paths
    leaves = [index for index, path in enumerate(paths) if path[0] in wanted]
    buffer_size = min(4 * 1024 * 1024, max(16_384, _BUFFER_BYTES // max(1, len(leaves))))
    for index in range(metadata.num_row_groups if wanted else 0):
        group = metadata.row_group(index)
        chunks = {leaf: group.column(leaf) for leaf in leaves}
        # A repeated text is stored once, so the file's sizes say little. It stays a dictionary until its size is known.
        repeating = [leaf for leaf, chunk in chunks.items() if _may_repeat_texts(chunk)]
        coded = [leaf for leaf in repeating if len(paths[leaf]) == 1 and _can_stay_coded(chunks[leaf], len(repeating))]
        memory.keep(_MEMORY_USE, sum(map(_bytes_to_decode, chunks.values())))
        parquet = pq.ParquetFile(file, metadata=metadata, buffer_size=buffer_size, read_dictionary=coded, **_OPTIONS)
        stored_bytes = sum(chunk.total_uncompressed_size for chunk in chunks.values())
        most = _rows_of_a_block(max(stored_bytes // max(1, group.num_rows), 8 * len(leaves)))
        rows = most if coded == repeating else min(most, _FIRST_BATCH_ROWS)
        for batch in parquet.reader.iter_batches(rows, [index], column_indices=leaves, use_threads=False):
            if coded != repeating:
                rows = min(most, 4 * rows, _rows_of_a_block(batch.nbytes // max(1, batch.num_rows)))
                parquet.reader.set_batch_size(rows)
            yield from _split(batch)


def _rows_of_a_block(row_bytes: int) -> int:
    return min(_MAX_BATCH_ROWS, max(1, _BLOCK_BYTES // max(1, row_bytes)))


def _may_repeat_texts(chunk: pq.ColumnChunkMetaData) -> bool:
    is_coded = any("DICTIONARY" in name or name == "DELTA_BYTE_ARRAY" for name in chunk.encodings)
    return is_coded and chunk.physical_type == "BYTE_ARRAY"


def _bytes_to_decode(chunk: pq.ColumnChunkMetaData) -> int:
    """Return about what Arrow holds while it reads a chunk: a page, and the dictionary both as stored and decoded."""
    return 3 * min(int(chunk.total_uncompressed_size), _PAGE_BYTES)


def _can_stay_coded(chunk: pq.ColumnChunkMetaData, chunks: int) -> bool:
    """Say whether a chunk is little more than a small dictionary. Arrow copies the dictionaries for every batch."""
    is_small = chunk.total_uncompressed_size <= min(_BLOCK_BYTES, _DICTIONARY_BYTES // chunks) + 2 * chunk.num_values
    return is_small and not any(name.startswith("DELTA") for name in chunk.encodings)


def _split(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Yield a batch in pieces that are small enough once their dictionaries are decoded."""
    if batch.num_rows < 2 or sum(map(_decoded_bytes, batch.columns)) <= 2 * _BLOCK_BYTES:
        yield batch
    else:
        yield from _split(batch.slice(0, batch.num_rows // 2))
        yield from _split(batch.slice(batch.num_rows // 2))


def _decoded_bytes(array: pa.Array) -> int:
    if _types.is_dictionary(array.type) and not _types.is_primitive(array.type.value_type):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    return int(array.nbytes)


def make_block(names: list[str], arrays: list[pa.Array]) -> ColumnBlock:
    columns = dict(zip(names, map(_standard_array, arrays), strict=True))
    types = {name: found for name, array in columns.items() if (found := source_type_of(array))}
    return ColumnBlock(len(arrays[0]) if arrays else 0, columns, types)


def _standard_array(array: pa.Array) -> pa.Array:
    """Decode a dictionary, give all text one type, and check that text is valid UTF-8."""
    if _types.is_dictionary(array.type):
        return _standard_array(array.dictionary).take(array.indices)
    if _types.is_large_string(array.type) or _types.is_string_view(array.type):
        array = array.cast(pa.string())
    elif _types.is_large_binary(array.type) or _types.is_binary_view(array.type):
        array = array.cast(pa.binary())
    elif (renamed := _with_unique_members(array.type)) != array.type:
        array = array.view(renamed)
    array.validate(full=True)
    return array


def _with_unique_members(stored: pa.DataType) -> pa.DataType:
    """Rename the members of a struct that share a name, at any depth."""
    if _types.is_struct(stored):
        names = stored.names if len(set(stored.names)) == len(stored.names) else unique_names(stored.names)
        pairs = zip(names, stored, strict=True)
        return pa.struct([field.with_name(name).with_type(_with_unique_members(field.type)) for name, field in pairs])
    if _types.is_map(stored):
        return pa.map_(
            stored.key_field, stored.item_field.with_type(_with_unique_members(stored.item_type)), stored.keys_sorted
        )
    if _types.is_list(stored) or _types.is_large_list(stored) or _types.is_fixed_size_list(stored):
        element = stored.value_field.with_type(_with_unique_members(stored.value_type))
        return (
            pa.large_list(element)
            if _types.is_large_list(stored)
            else pa.list_(element, getattr(stored, "list_size", -1))
        )
    return stored
