"""The CSV writer. Arrow's own writer quotes all text, and Python's cannot tell null from the empty string."""

import contextlib
import io
import re
from collections.abc import Iterator
from typing import IO, Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from factotum.contracts.format import Form, Format, StoredColumn, TextOptions
from factotum.contracts.layout import CsvDialect
from factotum.contracts.reader import MAX_RECORD_BYTES, Unreadable
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.parallel import produce_ahead
from factotum.formats.readers.splitter import CsvSplitter
from factotum.table.cells import may_contain
from factotum.table.table import Table

_BYTE_ORDER_MARK = "\ufeff"  # a reader would drop it from the start of the file


class Csv(Format):
    """Writes a table as delimited text, a column at a time."""

    name: ClassVar[str] = "csv"
    content_type: ClassVar[str] = "text/csv; charset=utf-8"
    form: ClassVar[Form] = Form.TABLE

    def write_table(self, table: Table) -> None:
        encoder = _FieldEncoder(self.options)
        if self.options.first_row_as_header and table.columns:
            header = encoder.encode(pa.array([column.name for column in table.columns], pa.string()), "the header")
            self.file.write(_join(header, self.options.column_delimiter) + b"\r\n")
        with contextlib.closing(produce_ahead(self.run.deadline, self._lines(table, encoder))) as chunks:
            for chunk in chunks:
                self.file.write(chunk)

    def _lines(self, table: Table, encoder: "_FieldEncoder") -> Iterator[bytes]:
        """Yield the lines of each batch of rows."""
        for batch in table.text_reader():
            columns = list(map(encoder.encode, batch.columns, batch.column_names))
            if len(columns) == 1 and pc.any(pc.equal(columns[0], "")).as_py():
                self.run.report.warn(
                    "A null in a one-column CSV is a blank line, which some readers skip. Set nullValue on the sink."
                )
            yield _join(pc.binary_join_element_wise(*columns, self.options.column_delimiter), "\r\n") + b"\r\n"

    @classmethod
    def columns_in(cls, file: IO[bytes], options: TextOptions) -> list[StoredColumn]:
        if not options.first_row_as_header:
            return []
        escape = "" if options.escape == options.quote_char else options.escape
        splitter = CsvSplitter(CsvDialect(options.column_delimiter, options.quote_char, escape, null=""))
        lines, text = io.TextIOWrapper(file, "utf-8-sig", newline=""), ""
        while len(text) < MAX_RECORD_BYTES:
            more = "".join(lines.readlines(len(text) + 1))  # a quoted name may hold line breaks
            text += more
            try:
                header = next(splitter.rows(text, is_last=not more), None)
            except Unreadable:
                break
            if header or not more:
                return [StoredColumn(name or "") for name in header.cells] if header and header.cells != [None] else []
        raise ValueError("a quote in its header is not closed where its field ends")

    def dataset_settings(self) -> dict[str, Any]:
        return {
            "columnDelimiter": self.options.column_delimiter,
            "quoteChar": self.options.quote_char,
            "escapeChar": self.options.escape,
            "nullValue": self.options.null_value,
            "firstRowAsHeader": self.options.first_row_as_header,
            "encodingName": "UTF-8",
        }

    @classmethod
    def holds_rows(cls, content: bytes, options: TextOptions) -> bool:
        _, line_break, below_header = content.partition(b"\n")
        if options.first_row_as_header and line_break:
            return bool(below_header)
        return super().holds_rows(content, options)


def _join(texts: pa.Array, separator: str) -> bytes:
    """Join an array of texts with a separator, and return the UTF-8 bytes."""
    as_one_list = pa.ListArray.from_arrays([0, len(texts)], texts)
    return bytes(pc.binary_join(as_one_list, separator)[0].as_buffer())


class _FieldEncoder:
    """Turns a column's texts into CSV fields, and quotes only the texts that need it."""

    def __init__(self, options: TextOptions) -> None:
        self._quote, self._escape, self._null = options.quote_char, options.escape, options.null_value
        self._specials = set(f"{options.column_delimiter}{self._quote}{self._escape}\r\n{_BYTE_ORDER_MARK}")
        self._texts_like_null = pa.array([self._null, ""] if self._quote else [self._null], pa.string())
        self._special_for_arrow = "|".join(rf"\x{{{ord(special):x}}}" for special in self._specials)
        self._any_special = re.compile(f"[{re.escape(''.join(self._specials))}]")

    def encode(self, texts: pa.Array, name: str) -> pa.Array:
        """Return the field for each text. `name` names the column in an error."""
        needs_quotes = pc.is_in(texts, self._texts_like_null)
        if may_contain(texts, self._specials):
            needs_quotes = pc.or_kleene(needs_quotes, pc.match_substring_regex(texts, self._special_for_arrow))
        if needs_quotes.true_count:
            needs_quotes = needs_quotes.fill_null(False)
            quoted = self._quote_all(texts.filter(needs_quotes), name)
            texts = pc.replace_with_mask(texts, needs_quotes, quoted)
        return texts.fill_null(self._null) if texts.null_count else texts

    def _quote_all(self, texts: pa.Array, name: str) -> pa.Array:
        if self._quote and self._escape == self._quote:
            doubled = pc.replace_substring(texts, self._quote, self._quote * 2)
            return pc.binary_join_element_wise(self._quote, doubled, self._quote, "")
        return pa.array([self._escape_text(text, name) for text in texts.to_pylist()], pa.string())

    def _escape_text(self, text: str, column: str) -> str:
        """Quote or escape one text, where the escape character is not the quote."""
        quote, escape = self._quote, self._escape
        if quote and escape:
            return quote + text.replace(escape, escape * 2).replace(quote, escape + quote) + quote
        if quote and quote not in text:
            return quote + text + quote
        if not quote and escape and text != self._null:
            return self._any_special.sub(lambda match: escape + match[0], text)
        problem = f"A value in {column} cannot be written with this quoteChar and escapeChar."
        raise Failure(Code.VALUE_NEEDS_QUOTES, f"{problem} Leave them at their defaults.")
