"""The reader of JSON and JSON Lines.

Spark and ADF name both `.json`. No guess is needed: a file is JSON Lines if more text follows a complete first line.
"""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import IO

import msgspec

from factotum.contracts.reader import MAX_RECORD_BYTES, Document, FileChunk, ReadContext, Unreadable, file_too_large
from factotum.core.records import JsonRecords
from factotum.core.text import exact
from factotum.formats.readers.streams import peek, read_utf8, refuse_nul

_LONGEST_FIRST_LINE = 4 * 1024 * 1024
_LINE_BREAK = re.compile(rb"[\r\n]")
_raw = msgspec.json.Decoder(msgspec.Raw)


def read_lines(context: ReadContext, file: IO[bytes]) -> Iterator[FileChunk]:
    """Read a file that is named as JSON Lines. A single line is then one record, whatever lists it holds."""
    return read(context, file, expects_lines=True)


def read(context: ReadContext, file: IO[bytes], *, expects_lines: bool = False) -> Iterator[FileChunk]:
    """Yield the records of JSON Lines in batches, or any other JSON as one document."""
    start, chunks = peek(read_utf8(context, file), _LONGEST_FIRST_LINE)
    refuse_nul(start[:4].decode("latin-1"))
    if _is_json_lines(start, expects_lines):
        yield from (FileChunk(records, {"format": "jsonl"}) for records in _read_records(context, chunks))
    elif start.strip():
        yield FileChunk(Document(chunks), {"format": "json"})


def _is_json_lines(start: bytes, is_expected: bool) -> bool:
    first, *rest = _LINE_BREAK.split(start.strip(), maxsplit=1)
    if not rest:
        return is_expected and first.startswith(b"{")
    try:
        _check_line(first, 1)
    except Unreadable:
        return False
    return True


def _read_records(context: ReadContext, chunks: Iterator[bytes]) -> Iterator[JsonRecords]:
    """Yield the values of JSON Lines, in one batch for each chunk."""
    rest, number = b"", 1
    for chunk in itertools.chain(chunks, [b"\n\n"]):
        data = rest + chunk
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1  # a last CR may be half of a line break
        texts, lines = _split_lines(data[:end], number)
        if texts:
            context.run.memory.keep_for_json(data)
            yield JsonRecords(texts)
        rest, number = data[end:], number + lines
        if len(rest) > MAX_RECORD_BYTES:
            raise file_too_large(f"Line {number} is over 16 MiB. Split its record.")


def _split_lines(data: bytes, first_number: int) -> tuple[list[msgspec.Raw], int]:
    """Return the valid JSON of each line that is not blank, and the number of lines."""
    with contextlib.suppress(RecursionError, exact.DecodeError):
        texts = _raw.decode_lines(data)
        if len(texts) == data.count(b"\n"):
            return texts, len(texts)
    lines = data.splitlines()
    return [_check_line(line, number) for number, line in enumerate(lines, first_number) if line.strip()], len(lines)


def _check_line(line: bytes, number: int) -> msgspec.Raw:
    """Return one line as valid JSON. `number` names the line in an error."""
    try:
        return _raw.decode(b"".join(exact.repair_json([line, b"\n"])) if exact.may_need_repair(line) else line)
    except RecursionError:
        raise exact.too_deep() from None
    except exact.DecodeError as error:
        raise Unreadable(f"Line {number} is not one JSON value ({error}). Repair the file.") from None
