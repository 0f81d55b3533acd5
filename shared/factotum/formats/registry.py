"""The list of all formats.

To add a writer, put its file beside this one and a line in `FORMATS`. To add a reader, put its file in `readers/` and a
line in `READERS`. Each is imported on first use.
"""

import pkgutil
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from factotum.contracts.format import Format
from factotum.contracts.reader import Reader
from factotum.core.request.fields import any_case

FORMATS = {
    "json": "factotum.formats.streaming:JsonArray",
    "jsonl": "factotum.formats.streaming:JsonLines",
    "csv": "factotum.formats.csv:Csv",
    "parquet": "factotum.formats.parquet:Parquet",
    "xlsx": "factotum.formats.xlsx:Xlsx",
    "txt": "factotum.formats.streaming:PathList",
    "binary": "factotum.formats.streaming:Binary",
}
OTHER_NAMES = {"ndjson": "jsonl", "tsv": "csv", "delimitedText": "csv", "excel": "xlsx"}


def load_writer(name: str) -> type[Format]:
    """Return the writer of a format in `FORMATS`."""
    found: type[Format] = pkgutil.resolve_name(FORMATS[name])
    return found


def writer_by_extension(file_name: str) -> type[Format] | None:
    """Return the writer that a file's extension names, ignoring any `.gz`, or None."""
    extension = file_name.lower().removesuffix(".gz").rpartition(".")[2]
    name = OTHER_NAMES.get(extension, extension)
    return load_writer(name) if name in FORMATS else None


class ReaderEntry(NamedTuple):
    """Where a reader is, and the other names of its format."""

    function: str
    other_names: tuple[str, ...] = ()  # extensions, and what ADF calls it
    seeks: bool = False  # the reader needs a file in which it can seek


READERS = {
    "csv": ReaderEntry("delimited:read", ("tsv", "tab", "psv", "txt", "delimitedtext")),
    "xlsx": ReaderEntry("workbook:read", ("xlsm", "excel"), seeks=True),
    "xls": ReaderEntry("workbook:read", seeks=True),
    "xlsb": ReaderEntry("workbook:read", seeks=True),
    "json": ReaderEntry("json:read", ("geojson",)),
    "jsonl": ReaderEntry("json:read_lines", ("ndjson", "jsonlines")),
    "xml": ReaderEntry("xml:read", ("atom", "rss")),
    "parquet": ReaderEntry("parquet:read", ("parq", "pq"), seeks=True),
}
_READER_NAMES = {other: name for name, entry in READERS.items() for other in (name, *entry.other_names)}
if TYPE_CHECKING:
    _ReaderName = str
    _FolderFormat = str
else:
    _ReaderName = Literal[tuple(READERS)]
    _FolderFormat = Literal[(*READERS, "delta")]
ReaderName = Annotated[_ReaderName, any_case(_ReaderName, **_READER_NAMES)]
FolderFormat = Annotated[_FolderFormat, any_case(_FolderFormat, **_READER_NAMES)]


def load_reader(name: str) -> Reader:
    """Return the reader of a format in `READERS`."""
    found: Reader = pkgutil.resolve_name(f"factotum.formats.readers.{READERS[name].function}")
    return found


def format_by_extension(file_name: str) -> str | None:
    """Return the name of the readable format that a file's extension shows, or None."""
    _, dot, extension = file_name.lower().rpartition(".")
    return _READER_NAMES.get(extension) if dot else None
