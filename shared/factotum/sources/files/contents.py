"""Reads the rows of many files as one table, and reports the layouts that the files had."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, Protocol

import msgspec
import orjson

from factotum.contracts.api_plan import ArrayColumns
from factotum.contracts.reader import (
    Document,
    FileChunk,
    ReadContext,
    Unreadable,
    file_too_large,
    locating_errors,
)
from factotum.contracts.source import SourceBatch
from factotum.core import settings
from factotum.core.codes import Code
from factotum.core.errors import Failure, Transient, bad_request
from factotum.core.records import JsonRecords, as_list
from factotum.core.text.exact import Json
from factotum.core.text.paths import JsonLocation, parse_path
from factotum.formats.readers.unpacking import MAX_MEMBERS, Unpacker
from factotum.sources.files.saved_rows import FileRows
from factotum.sources.rest import document as json_document
from factotum.sources.rest.decoding import NotJson
from factotum.sources.rest.large import outline
from factotum.sources.rest.records_path import WHOLE_ARRAY, RecordsPath, entries_of, records_path, with_column_names
from factotum.sources.rest.streamed_rows import load_whole
from factotum.table.block import ColumnBlock
from factotum.table.columns import join_names
from factotum.table.parts import SourcePart
from factotum.table.shape import SinkShape
from factotum.table.spool import Spool

_FIRST_RECORDS = 100
_MAX_LAYOUTS = 20
_MAX_SAVED_COLUMNS = 200
_SELECTS_ROWS = re.compile(r"\[\s*\?|^\$\[[-\s:,]*\d[-\d\s:,]*\]$")  # a filter, an index or a slice
_RECORD_ERRORS = (Code.UNCLEAR_RECORDS, Code.RECORDS_MISSING, Code.TOO_DEEP, Code.RECORD_TOO_LARGE)


class DocumentDetector(Protocol):
    """Makes the guesses about the records in a JSON or XML file."""

    def find_file_records(self, body: Any, *, is_xml: bool) -> tuple[Any, RecordsPath | None]:
        """Return the body, parsed again if it was JSON inside a text, and the path of its records if it has any."""

    def find_columns(
        self, body: Any, keys: JsonLocation, rows: list[Any], has_header: bool | None
    ) -> ArrayColumns | None:
        """Return the column names of rows that are arrays, if anything names them."""


@contextlib.contextmanager
def _as_file_errors() -> Iterator[None]:
    """Reword the errors about an API's response as errors about a file."""
    try:
        yield
    except Transient:
        raise Unreadable("The JSON ends too early, as in a file that was cut short. Have it sent again.") from None
    except NotJson as failure:
        raise Unreadable(f"It is not JSON ({failure.cause}). Repair it, or give its format.") from None
    except Failure as failure:
        if failure.code is Code.RESPONSE_TOO_LARGE:
            limit = settings.MAX_RESPONSE_MB.read()
            problem = f"It is over {limit:g} MB as JSON."
            raise file_too_large(f"{problem} Use JSON Lines, or raise MAX_RESPONSE_MB.") from None
        if failure.code not in _RECORD_ERRORS:
            raise
        raise Unreadable(failure.message, failure.code) from None


def records_in(
    context: ReadContext, detector: DocumentDetector, document: Document, path: RecordsPath | None
) -> Iterator[tuple[str, Sequence[Any]]]:
    """Yield each batch of a document's records, with the path at which the records were found."""
    with _as_file_errors(), contextlib.ExitStack() as closing:
        content, _, _ = json_document.buffer_json(document.json)
        if isinstance(content, Spool):
            closing.callback(content.close)
        else:
            context.run.memory.keep_for_json(content)
        body = json_document.parse(content, lambda spool: outline(context.run, spool))
        if path:
            body = path.with_embedded_json(body)
            path = path.with_keys_as_column(body)
        else:
            body, path = detector.find_file_records(body, is_xml=document.is_xml)
            if path and path.text == "$" and isinstance(body, list):
                path = records_path(WHOLE_ARRAY)  # pasted from the reply, "$" would take a later wrapper as one row
        if path is None:
            return
        for batch in _batches(context, detector, body, path):
            if document.uneven_lists:
                batch = as_list(batch)
                _even_out(batch, "".join(parse_path(path.text).names[-1:]), document.uneven_lists)
            yield path.text, batch


def _even_out(value: Any, name: str, lists: Mapping[str, set[str]]) -> None:
    """Put each lone element in a list, in place, if that element repeats elsewhere in its document."""
    for element in value if isinstance(value, list) else [value]:
        if isinstance(element, dict):
            for child, inner in element.items():
                _even_out(inner, child, lists)
                if child in lists.get(name, ()) and not isinstance(inner, list):
                    element[child] = [inner]


def records_in_lines(
    context: ReadContext, detector: DocumentDetector, lines: Sequence[Any], path: RecordsPath
) -> list[Any]:
    """Return the records that a path finds in each line of JSON Lines."""
    with _as_file_errors():
        return [record for line in lines for batch in _batches(context, detector, line, path) for record in batch]


def _batches(context: ReadContext, detector: DocumentDetector, body: Any, path: RecordsPath) -> Iterator[Sequence[Any]]:
    located = path.locate(context.run, body)
    if located.array is None and not path.leads_to_null(body):
        keys = ", ".join(list(body)[:20]) if isinstance(body, dict) else "none"
        problem = f"It has no records at {path.text} (its keys: {keys}). Check collectionReference."
        raise Unreadable(problem, Code.RECORDS_MISSING)
    array = located.array or []
    entries = entries_of(list(map(load_whole, array)) if json_document.hides_a_long_array(body, array) else array)
    has_header = context.options.first_row_as_header
    if located.holds_rows and (
        columns := detector.find_columns(body, located.keys, as_list(entries.sample), has_header)
    ):
        entries = with_column_names(entries, columns)
    batches = filter(None, entries.batches())
    yield from batches if located.holds_rows else path.row_batches(context.run, batches, {})


class FileRowsReader:
    """Reads files, and matches their columns by name. A column keeps its spelling in the first file."""

    def __init__(
        self,
        context: ReadContext,
        detector: DocumentDetector,
        file_format: str | None,
        records_at: str | None,
        shapes: Sequence[SinkShape] = (SinkShape(),),
    ) -> None:
        self._column_keys = functools.cache(lambda name: [shape.column_key(name) for shape in shapes])
        self._path = records_path(records_at) if records_at else None
        self._context = dataclasses.replace(context, list_names=self._path.list_names if self._path else frozenset())
        self._detector, self._format = detector, file_format
        self._spellings: dict[str, str] = {}
        self.columns_with_rows: dict[str, None] = {}  # in lower case. An incremental load starts with its earlier ones
        self._first_label = self._label = ""
        self._headings: list[str] = []  # only a file's first block names the columns that are not wanted
        self._usual_names: list[str] = []  # of the latest records that needed no renaming
        self._found: dict[bytes, Json] = {}

    def read_rows(self, path: str, content: IO[bytes]) -> Iterator[FileRows]:
        """Yield the rows of one file. They do not depend on any other file, so a job can save them."""
        with locating_errors(f"'{path}'"):
            for chunk in Unpacker(self._context, self._format).read_file(path, content):
                with locating_errors(*chunk.where):
                    for found, records in self._find_records(chunk):
                        yield FileRows(records, found, chunk.where, chunk.sheet)

    def batches(self, path: str, file_rows: Iterable[FileRows], rank: int | None) -> Iterator[SourceBatch]:
        """Match one file's rows to the table's columns, and yield them as batches.

        `rank` is the file's position in `orderBy`, or None if the files have no order.
        """
        layouts: set[bytes] = set()
        members: dict[tuple[str, ...], int] = {}
        for records, found, where, sheet in file_rows:
            label = ", ".join([f"'{path}'", *where])
            member = members.setdefault(where[: -1 if sheet else None], len(members))
            own_rank = None if rank is None else rank * MAX_MEMBERS + member
            with locating_errors(f"'{path}'", *where):
                if isinstance(records, ColumnBlock):
                    has_locale_text, records = records.has_locale_text, self._rename_block(records, label)
                else:
                    has_locale_text, records = False, self._rename_records(records, label)
            is_xml = found.get("format") == "xml"
            part = SourcePart(label, path, sheet, own_rank, has_locale_text, omits_empty_lists=is_xml)
            self._count_layout(found, path, layouts)
            yield SourceBatch(records, part)

    def spelling_of(self, name: str) -> str:
        """Return the spelling that the table has for a column's name."""
        return self._spellings.setdefault(name.casefold(), name)

    def found(self) -> list[Json]:
        """Return the reply's `found`: each layout, how many files had it, and the first such file."""
        return list(self._found.values())

    def _count_layout(self, found: Json, path: str, layouts_in_file: set[bytes]) -> None:
        """Count a file once for each layout that it has."""
        layout = orjson.dumps(found)
        if layout not in layouts_in_file and (layout in self._found or len(self._found) < _MAX_LAYOUTS):
            layouts_in_file.add(layout)
            self._found.setdefault(layout, found | {"files": 0, "first": path})["files"] += 1

    def columns(self) -> list[str]:
        """Return the column names, in lower case, that an incremental load remembers."""
        return list(self.columns_with_rows)[:_MAX_SAVED_COLUMNS]

    def _find_records(self, chunk: FileChunk) -> Iterator[tuple[Json, Sequence[Any]]]:
        """Yield a chunk's records, each time with the settings that found them."""
        content = chunk.content
        if isinstance(content, Document):
            for path, records in records_in(self._context, self._detector, content, self._path):
                yield chunk.found | {"collectionReference": path}, records
        elif self._path and not isinstance(content, ColumnBlock):
            yield chunk.found, records_in_lines(self._context, self._detector, content, self._path)
        elif self._path and _SELECTS_ROWS.search(self._path.text):
            raise bad_request(
                f"collectionReference cannot choose among the rows of a {chunk.found['format']} file. "
                'Leave it out, and give a condition such as "where": {"status": "open"}.'
            )
        else:
            yield chunk.found, content

    def _rename_block(self, block: ColumnBlock, label: str) -> ColumnBlock:
        """Give a block's columns the spellings of the first file."""
        self._check_shares_column(list(block.columns), label, has_rows=bool(block))
        return block.renamed(self._first_spellings(list(block.columns)))

    def _check_shares_column(self, names: list[str], label: str, *, has_rows: bool) -> None:
        """Refuse a file that fills no column of the files before it.

        A readme, a manifest or an error page would otherwise add rows that are null in every real column.
        """
        if label != self._label and names:
            known = {key for name in self.columns_with_rows for key in self._column_keys(name)}
            if known and all(known.isdisjoint(self._column_keys(name)) for name in names):
                shown = self._context.run.secrets.quote(join_names(names, 10))  # a file with no header has data there
                problem = (
                    f"None of its columns ({shown}) is in {self._first_label or 'the files loaded before'}. "
                    "Leave out what does not belong with wildcardFileName, exclude, sheetName or archiveFileName, or check firstRowAsHeader. "
                    "If its headings were renamed, map them in columns."
                )
                self._context.run.report.fail_unless_allowed(Unreadable(problem, Code.FILES_DIFFER))
            self._label, self._headings = label, names
        if has_rows:
            self._first_label = self._first_label or label
            self.columns_with_rows |= dict.fromkeys(map(str.casefold, (*self._headings, *names)))

    def _first_spellings(self, names: list[str]) -> dict[str, str]:
        """Map each name to its first spelling. Names that differ only in letter case within one file stay apart."""
        spellings = {name: self.spelling_of(name) for name in names}
        return spellings if len(set(spellings.values())) == len(names) else {name: name for name in names}

    def _rename_records(self, records: Sequence[Any], label: str) -> Sequence[Any]:
        """Give the fields of records the spellings of the first file."""
        if isinstance(records, JsonRecords):  # they need no decoding if their first records show all their fields
            names = _names_in(records[:_FIRST_RECORDS]) if label != self._label else self._usual_names
            if not _has_no_other_fields(records, names):
                names = _names_in(records)
        else:
            names = _names_in(records)
        self._check_shares_column(names, label, has_rows=bool(records))
        spellings = self._first_spellings(names)
        if all(name == spelling for name, spelling in spellings.items()):
            self._usual_names = names
            return records
        return [
            {spellings[name]: value for name, value in record.items()} if isinstance(record, dict) else record
            for record in records
        ]


def _names_in(records: Sequence[Any]) -> list[str]:
    return list(dict.fromkeys(name for record in records if isinstance(record, dict) for name in record))


def _has_no_other_fields(records: JsonRecords, names: list[str]) -> bool:
    """Say whether records surely have only these fields."""
    try:
        _decoder_of_fields(tuple(names)).decode(records.array)
    except (ValueError, RecursionError):  # also for a name that a Struct cannot have
        return False
    return True


@functools.lru_cache(maxsize=16)
def _decoder_of_fields(names: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    fields = {f"field_{index}": name for index, name in enumerate(names)}
    skipped = [(field, msgspec.Raw, None) for field in fields]
    record: Any = msgspec.defstruct("Record", skipped, rename=fields, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(list[record])
