"""The reader of CSV and other delimited text. Arrow's parser is the fast path, for text in which every row is regular."""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from factotum.contracts.layout import CsvDialect, Row
from factotum.contracts.reader import MAX_RECORD_BYTES, FileChunk, ReadContext, Unreadable, file_too_large, unclear_file
from factotum.formats.readers.cell_patterns import SAMPLE_ROWS, clean_heading, default_names, unique_names
from factotum.formats.readers.guards import (
    FOOTER_ROWS,
    FieldCountGuard,
    TableBodyGuard,
    advising_all,
    check_below_header,
    check_header,
    check_is_one_table,
)
from factotum.formats.readers.header import TableStart, split_header
from factotum.formats.readers.splitter import SEP_LINE, CsvSplitter, sample_rows, skip_lines, start_of_line
from factotum.formats.readers.streams import read_utf8, refuse_nul
from factotum.table.block import ColumnBlock

_OTHER_FORMAT = re.compile(
    r"""(?ix) \s* (?: (?P<HTML> <!doctype\ html | <html | <(table|meta|style|div|head|body)[\s>] ) | (?P<XML> <\?xml )
    | (?P<JSON> (\[\s*)? \{\s*" | (\{\s*\} | \[\s* ("[^\t]*)? \]) \s*\Z ) )"""
)
_BLOCK_BYTES = 1024 * 1024
_BLOCK_CELLS = 200_000
_START_BYTES = 64 * 1024
_FOOTER_BYTES = 256 * 1024
_MAX_LINES_IN_FIELD = 200
_END_OF_FILE_MARK = b"\x1a"  # from DOS


def read(context: ReadContext, file: IO[bytes]) -> Iterator[FileChunk]:
    """Yield the table in a file of delimited text."""
    options, chunks = context.options, read_utf8(context, file)
    if context.run.secrets.masks.are_needed:
        # Before splitting, because a secret may contain the delimiter.
        chunks = context.run.secrets.masks.masked_stream(chunks)
    start, is_whole = _read_start(chunks, lines=(options.skip_line_count or 0) + SAMPLE_ROWS)
    text, decoded_bytes = codecs.utf_8_decode(start, "strict", is_whole)  # it may end inside a character
    refuse_nul(text)
    if other := _OTHER_FORMAT.match(text):
        problem = f"It is {other.lastgroup}, not delimited text, as an error page would be."
        raise Unreadable(f"{problem} It starts: {context.run.secrets.quote(text[:200])}")
    rest = itertools.chain([start[decoded_bytes:]], chunks)
    yield from advising_all(context, lambda context: _read_table(context, text, rest, is_whole=is_whole))


def _read_table(context: ReadContext, text: str, rest: Iterator[bytes], *, is_whole: bool) -> Iterator[FileChunk]:
    """Yield the table that starts in `text`, and goes on in `rest`."""
    options = context.options
    layout = options.csv_layout() or context.detector.detect_csv(options, text, is_whole=is_whole)
    sep_line = SEP_LINE.match(text)
    dialect, skipped = layout.dialect, max(layout.skipped_lines, 1 if sep_line else 0)
    has_content = bool(text[sep_line.end() if sep_line else 0 :].strip())
    text = skip_lines(text, skipped)
    if not (sample := sample_rows(text, dialect, skipped, is_whole=is_whole)):
        if not is_whole:
            raise _row_too_long(skipped + 1)
        if has_content and options.skip_line_count and layout.header_rows:
            raise unclear_file(
                f"It has no header below its first {skipped} lines. Check skipLineCount, or leave it out."
            )
        return
    top = split_header(sample, layout.header_rows)
    check_header(options, [*top.header_rows[-1:], *top.below], len(top.header_rows))
    check_below_header(options, top)
    table = _CsvTable(context, CsvSplitter(dialect, skipped), top)
    found = {"format": "csv", "columnDelimiter": dialect.delimiter, "skipLineCount": skipped}
    if dialect.skips_spaces:
        found["skipInitialSpace"] = True
    yield from (FileChunk(block, found) for block in table.blocks(text, rest))


def _read_start(chunks: Iterator[bytes], lines: int) -> tuple[bytes, bool]:
    """Return enough bytes to find the header in, and whether that is the whole file."""
    start = b""
    for chunk in chunks:
        start += chunk
        has_enough = len(start) > _START_BYTES and (start.count(b"\n") > lines or start.count(b"\r") > lines)
        if has_enough or len(start) > MAX_RECORD_BYTES:
            return start, False
    return start.removesuffix(_END_OF_FILE_MARK), True


def _row_too_long(number: int) -> Unreadable:
    return file_too_large(
        f"Row {number} is over 16 MiB, or has a quote that is never closed. Check the file and its format."
    )


class _CsvTable:
    """Reads the rows below the header. Arrow parses the regular rows, and the splitter parses the others."""

    def __init__(self, context: ReadContext, splitter: CsvSplitter, top: TableStart) -> None:
        self._options, self._splitter = context.options, splitter
        header, below = top.header, top.below
        first = header or below[0]
        self._header_number = top.first_body_row - 1 if header else 0
        headings = list(map(clean_heading, first.cells)) if header else [""] * len(first.cells)
        self._names = unique_names(headings) if header else default_names(len(headings))
        self._unnamed = {name for name, heading in zip(self._names, headings, strict=True) if header and not heading}
        self._counts = FieldCountGuard(first, below)
        # The guards need the first column, and each column with no heading.
        self._decoded = [
            index
            for index, name in enumerate(self._names)
            if not index or name in self._unnamed or context.is_wanted(name)
        ] + list(range(len(self._names), self._counts.width))
        self._body = TableBodyGuard(context, top, dict(enumerate(self._names)), pad=self._counts.pad)
        if header:
            check_is_one_table(context.run.report, header, below)

    def blocks(self, start: str, chunks: Iterator[bytes]) -> Iterator[ColumnBlock]:
        """Yield the rows in blocks. There is always one block, so a header with no rows still gives its columns."""
        if len(self._decoded) < self._counts.width:
            yield ColumnBlock(0, {name: [] for name in self._names if name not in self._unnamed}, has_locale_text=True)
        pending: list[pa.Table] = []
        size = 0
        for table in self._tables(start, chunks):
            pending.append(table)
            if (size := size + table.get_total_buffer_size()) >= _BLOCK_BYTES:
                yield self._make_block(pending)
                pending, size = [], 0
        yield self._make_block(pending or [self._make_table([])])

    def _make_block(self, tables: list[pa.Table]) -> ColumnBlock:
        """Join tables into one block, and name the columns."""
        table = pa.concat_tables(tables).combine_chunks()
        arrays = [column.chunk(0) if column.num_chunks else pa.array([], pa.string()) for column in table.columns]
        names = (self._names[index] for index in self._decoded if index < len(self._names))
        # A column with no heading is kept only if it has a value.
        columns = {
            name: array
            for name, array in zip(names, arrays, strict=False)
            if name not in self._unnamed or pc.any(pc.not_equal(array, "")).as_py()
        }
        return ColumnBlock(table.num_rows, columns, has_locale_text=True)

    def _tables(self, start: str, chunks: Iterator[bytes]) -> Iterator[pa.Table]:
        """Yield every data row, in tables whose columns are numbered."""
        splitter, data = self._splitter, self._below_header(start).encode()
        for chunk in chunks:
            data += chunk
            end = self._start_of_last_rows(data)
            table = self._parse_fast(data[:end])
            if not table and end != (end := self._start_of_row(data, end)):
                table = self._parse_fast(data[:end])
            if table:
                splitter.number += table.num_rows
                yield from self._rows_to_tables(self._body.release(splitter.number))
                yield table
                data = data[end:]
            else:
                text = data[:end].decode()
                yield from self._rows_to_tables(self._body.check_rows(splitter.filled_rows(text, is_last=False)))
                data = text[splitter.consumed :].encode() + data[end:]
            if len(data) > MAX_RECORD_BYTES:
                raise _row_too_long(splitter.number + 1)
        text = data.removesuffix(_END_OF_FILE_MARK).decode()
        rows = list(self._body.check_rows(splitter.filled_rows(text, is_last=True)))
        yield from self._rows_to_tables(rows + self._body.finish())
        self._counts.finish(splitter.number, has_line_end=text.endswith(("\n", "\r")))

    def _below_header(self, text: str) -> str:
        if not self._header_number:
            return text
        next(row for row in self._splitter.filled_rows(text, is_last=True) if row.number == self._header_number)
        return text[self._splitter.consumed :]

    def _start_of_last_rows(self, data: bytes) -> int:
        """Return where the last lines start. They must wait, since they may be a footer or be incomplete."""
        dialect = self._splitter.dialect
        last = len(data.rstrip(f"\r\n {dialect.delimiter}{dialect.quote}".encode())) - 1
        if last < len(data) - _BLOCK_BYTES:  # a long run of empty rows
            last = len(data) - 1
        end = start_of_line(data, last - (_FOOTER_BYTES if self._options.skip_footer_count else 0))
        for _ in range(FOOTER_ROWS - 1):
            end = start_of_line(data, end - 1)
        return end

    def _start_of_row(self, data: bytes, line_start: int) -> int:
        """Move back from the start of a line, if that line seems to be inside a quoted field."""
        quote = self._splitter.dialect.quote.encode()
        quotes, start = data.count(quote, 0, line_start) if quote else 0, line_start
        for _ in range(_MAX_LINES_IN_FIELD):
            if quotes % 2 == 0:
                return start
            start, after = start_of_line(data, start - 1), start
            quotes -= data.count(quote, start, after)
        return line_start

    def _parse_fast(self, data: bytes) -> pa.Table | None:
        """Parse rows with Arrow, or return None if the splitter and the guards must see them."""
        if not data or not self._body.may_skip(data) or self._body.follows_a_gap(self._splitter.number + 1):
            return None
        width, first_heading = self._counts.width, self._body.first_heading
        table = parse_with_arrow(data, self._splitter.dialect, width, first_heading, self._decoded)
        if table and any(_has_cell(table[0].fill_null(""), cell) for cell in self._body.odd_starts):
            return None
        has_extra_values = table and width > self._counts.header_width and table[-1].null_count < table.num_rows
        return None if has_extra_values else table

    def _rows_to_tables(self, rows: Iterable[Row]) -> Iterator[pa.Table]:
        """Yield rows from the splitter in tables of bounded size."""
        padded, max_rows = (row.cells for row in rows), max(1, _BLOCK_CELLS // self._counts.width)
        while group := list(itertools.islice(padded, max_rows)):
            yield self._make_table(group)

    def _make_table(self, rows: list[list[str | None]]) -> pa.Table:
        """Turn rows of equal length into a table of text, which has the columns that are decoded."""
        return pa.table({str(index): pa.array([row[index] for row in rows], pa.string()) for index in self._decoded})


def parse_with_arrow(
    data: bytes, dialect: CsvDialect, width: int, first_heading: str | None, indexes: Sequence[int]
) -> pa.Table | None:
    """Parse UTF-8 into the same cells that `CsvSplitter` would give, in the columns at `indexes`, which start with 0.

    Return None if the splitter is needed, as for a row that is short, empty, malformed or a repeated header.
    """
    specials = dialect.delimiter + dialect.quote
    if len(dialect.delimiter) != 1 or not specials.isascii() or " " in specials or dialect.skips_spaces:
        return None
    if data.startswith(codecs.BOM_UTF8) or (dialect.escape and dialect.escape.encode() in data):
        return None
    has_quotes = bool(dialect.quote) and dialect.quote.encode() in data
    if has_quotes and not _is_well_quoted(data, dialect):
        return None
    try:
        table = _read_columns(data, dialect, width, indexes)
    except pa.ArrowInvalid:
        return None
    # A row that is blank in these columns may have a value in another.
    if _has_an_empty_row(table) and (
        len(indexes) == width or _has_an_empty_row(_read_columns(data, dialect, width, range(width)))
    ):
        return None
    may_repeat_header = first_heading is not None and pc.any(pc.match_substring(table[0], first_heading)).as_py()
    return None if may_repeat_header and _has_cell(table[0], first_heading) else table


def _read_columns(data: bytes, dialect: CsvDialect, width: int, indexes: Sequence[int]) -> pa.Table:
    """Read some columns as text. Raises ArrowInvalid unless every row has `width` fields."""
    names = list(map(str, indexes))
    reading = csv.ReadOptions(column_names=list(map(str, range(width))), use_threads=False, block_size=len(data) + 1)
    parsing = csv.ParseOptions(
        delimiter=dialect.delimiter,
        quote_char=dialect.quote or False,
        newlines_in_values=True,
        ignore_empty_lines=False,
    )
    converting = csv.ConvertOptions(
        check_utf8=False,
        include_columns=names,
        column_types=dict.fromkeys(names, pa.string()),
        null_values=[dialect.null],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    return csv.read_csv(pa.BufferReader(data), reading, parsing, converting)


def _is_well_quoted(data: bytes, dialect: CsvDialect) -> bool:
    """Say whether every quoted field is closed right before a delimiter or a line break."""
    quote, delimiter = (rf"\x{ord(special):02x}" for special in (dialect.quote, dialect.delimiter))
    ends = rf"{delimiter}\r\n"
    inside = f"[^{quote}]" if dialect.escape else f"[^{quote}]|{quote}{quote}"
    field = f"{quote}({inside})*{quote}| *([^{quote} {ends}][^{ends}]*)?"
    offsets = pa.array([0, len(data)], pa.int64()).buffers()[1]
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])  # with no copy
    return bool(pc.match_substring_regex(whole, rf"\A(({field})[{ends}])*\z")[0].as_py())


def _has_cell(column: pa.ChunkedArray, text: str | None) -> bool:
    """Say whether a column has this text in any cell, ignoring spaces and quotes around it."""
    return bool(pc.any(pc.equal(pc.utf8_trim(column, ' \ufeff"'), text)).as_py())


def _has_an_empty_row(table: pa.Table) -> bool:
    is_blank_so_far = None
    for column in table.columns:
        is_blank = pc.or_(pc.utf8_is_space(column), pc.equal(pc.binary_length(column), 0)).fill_null(True)
        is_blank_so_far = is_blank if is_blank_so_far is None else pc.and_(is_blank_so_far, is_blank)
        if not pc.any(is_blank_so_far).as_py():
            return False
    return True
