"""CSV, written a column at a time. Python's csv module cannot tell null from the empty string before 3.12."""

import re
from collections.abc import Callable
from typing import Any

from shared.core.errors import Failure
from shared.core.run import Run
from shared.sinks.targets import BlobTarget
from shared.tables.columns import Table, texts_of, values_of

_BYTE_ORDER_MARK = "\ufeff"  # a reader would drop it from the start of the file


def dataset_settings(target: BlobTarget) -> dict[str, Any]:
    """What an ADF DelimitedText dataset needs to read the file back."""
    return {
        "columnDelimiter": target.column_delimiter,
        "quoteChar": target.quote_char,
        "escapeChar": target.escape,
        "nullValue": target.null_value,
        "firstRowAsHeader": target.first_row_as_header,
        "encodingName": "UTF-8",
    } | ({"compressionCodec": "gzip"} if target.gzipped else {})


def write_csv(run: Run, table: Table, target: BlobTarget, write: Callable[[bytes], object]) -> None:
    cells = _cell_writer(target)
    delimiter = target.column_delimiter
    if target.first_row_as_header and table.columns:
        write(f"{delimiter.join(cells([column.name for column in table.columns], 'the header'))}\r\n".encode())
    for rows in table.batches():
        columns = [
            cells(texts_of(values, column.field), column.name)
            for column, values in zip(table.columns, values_of(table.columns, rows), strict=True)
        ]
        if len(columns) == 1 and "" in columns[0]:
            run.warn("A null in a one-column CSV is a blank line, which some readers skip. Set nullValue on the sink.")
        write(("\r\n".join(map(delimiter.join, zip(*columns, strict=True))) + "\r\n").encode())


def _cell_writer(target: BlobTarget) -> Callable[[list[Any], str], list[str]]:
    quote, escape, null = target.quote_char, target.escape, target.null_value
    specials = set(f"{target.column_delimiter}{quote}{escape}\r\n{_BYTE_ORDER_MARK}")
    special = re.compile(f"[{re.escape(''.join(specials))}]")

    def protected(text: str, column: str) -> str:
        if quote and escape == quote:
            return quote + text.replace(quote, quote * 2) + quote
        if quote and (escape or quote not in text):
            return quote + (text.replace(escape, escape * 2).replace(quote, escape + quote) if escape else text) + quote
        if not quote and escape and text != null:
            return special.sub(lambda match: escape + match[0], text)
        raise Failure(
            422,
            "ValueNeedsQuotes",
            f"A value in {column} cannot be written with this quoteChar and escapeChar. Leave them at their defaults.",
        )

    def cells(texts: list[Any], column: str) -> list[str]:
        joined = "".join(filter(None, texts))
        if null in texts or "" in texts or any(char in joined for char in specials):
            search = special.search
            return [
                null
                if text is None
                else protected(text, column)
                if text == null or search(text) or (quote and not text)
                else text
                for text in texts
            ]
        return [null if text is None else text for text in texts]

    return cells
