"""Validates spooled JSON, and notes where it can be cut into pieces that fit in memory."""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from factotum.contracts.reader import MAX_RECORD_BYTES
from factotum.core.run import Run
from factotum.core.text import exact
from factotum.sources.rest.document import record_too_large
from factotum.table.spool import Spool

# An object's runs are short, so that an array among its members gets a place of its own and need not be held.
RUN_BYTES = {b"[]": 1024 * 1024, b"{}": 64 * 1024}
_SPACE_BYTES = 1024
_NAME_BYTES = 16 * 1024
_GUESSES = 4
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_BEFORE_A_CONTAINER = {b"[]": re.compile(rb"(?=[\[{])"), b"{}": re.compile(rb"(%s)\s*:\s*(?=[\[{])" % _STRING)}
_OPENING = re.compile(rb'\{\s*"[^"]{0,100}"|\[|\Z')
split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_split_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class MemberRun(NamedTuple):
    """Some whole members of an array or an object, with the commas between them."""

    start: int
    size: int
    length: int


class LargeValue(NamedTuple):
    """An array or an object that is in no run, as when it is too large for one."""

    start: int
    size: int
    brackets: bytes
    parts: "list[MemberRun | LargeValue]"
    name: str = ""  # if it is a member of an object

    @property
    def length(self) -> int:
        """How many members it has."""
        return sum(part.length if isinstance(part, MemberRun) else 1 for part in self.parts)


class SpoolReader:
    """Reads a spool's bytes by their position. This is quick for positions that only rise."""

    def __init__(self, run: Run, spool: Spool) -> None:
        self._deadline, self._memory, self._spool = run.deadline, run.memory, spool
        self._rewind()

    def _rewind(self) -> None:
        self._frames, self._held, self._start = self._spool.frames(), bytearray(), 0

    def read_to_parse(self, part: MemberRun | LargeValue) -> bytes:
        """Return the bytes of a part, once there is memory to parse them."""
        self._memory.keep_for_json(text := self.read(part.start, part.size))
        return text

    def read(self, start: int, size: int) -> bytes:
        """Return `size` bytes, or fewer at the end."""
        if start < self._start:
            self._rewind()
        while True:
            self._deadline.check()
            passed = min(start - self._start, len(self._held))
            del self._held[:passed]
            self._start += passed
            if len(self._held) >= size or (frame := next(self._frames, None)) is None:
                return bytes(memoryview(self._held)[:size])
            self._held += frame

    def next_mark(self, start: int) -> tuple[bytes, int]:
        """Return the next byte that is not white space, and its position. At the end, there is no such byte."""
        while data := self.read(start, _SPACE_BYTES):
            rest = data.lstrip(b" \t\r\n")
            start += len(data) - len(rest)
            if rest:
                return rest[:1], start
        return b"", start


def index_document(reader: SpoolReader) -> LargeValue | None:
    """Index a document that is an array or an object. Return None for any other value. Raises ValueError."""
    mark, start = reader.next_mark(0)
    if mark not in (b"[", b"{"):
        return None
    root = _index_value(reader, start, depth=1)
    mark, end = reader.next_mark(start + root.size)
    if mark:
        raise ValueError(f"more text follows its end, at byte {end:,}")
    return root


def _index_value(reader: SpoolReader, start: int, depth: int) -> LargeValue:
    """Index the array or the object that opens at a position."""
    if depth > exact.MAX_DEPTH:
        raise exact.too_deep()
    brackets = b"[]" if reader.read(start, 1) == b"[" else b"{}"
    parts: list[MemberRun | LargeValue] = []
    mark, position = reader.next_mark(start + 1)
    while mark != brackets[1:]:
        # Elements tend to be alike, and the search for a run is wasted on a large one.
        follows_a_large_one = brackets == b"[]" and bool(parts) and parts[-1].size > RUN_BYTES[brackets]
        large = _index_member(reader, position, brackets, depth) if follows_a_large_one else None
        parts.append(part := large or _index_part(reader, position, brackets, depth))
        mark, position = reader.next_mark(part.start + part.size)
        if mark == b",":
            _, position = reader.next_mark(position + 1)
        elif mark != brackets[1:]:
            raise _malformed(position)
    return LargeValue(start, position + 1 - start, brackets, parts)


def _index_part(reader: SpoolReader, start: int, brackets: bytes, depth: int) -> MemberRun | LargeValue:
    """Index as many members as fit in a run, or else one large member."""
    data = reader.read(start, RUN_BYTES[brackets])
    # A cut is certain once the bytes before it parse. Guessing is many times quicker than matching every bracket.
    for size in _likely_cuts(data):
        with contextlib.suppress(msgspec.DecodeError):
            return _checked_run(start, data[:size], brackets)
    if not (members := _members(many=True).match(data)):
        if member := _index_member(reader, start, brackets, depth):
            return member
        data = reader.read(start, MAX_RECORD_BYTES)  # a long text
        if not (members := _members(many=False).match(data)):
            raise record_too_large() if len(data) == MAX_RECORD_BYTES and data[:1] not in b",]}" else _malformed(start)
    try:
        return _checked_run(start, members[0], brackets)
    except msgspec.DecodeError as error:
        raise ValueError(f"{error}, counted from byte {start - 1:,}") from None


def _index_member(reader: SpoolReader, start: int, brackets: bytes, depth: int) -> LargeValue | None:
    """Index one member, or return None if it is not an array or an object."""
    if not (before := _BEFORE_A_CONTAINER[brackets].match(reader.read(start, _NAME_BYTES))):
        return None
    name = exact.decode(before[1]) if before.lastindex else ""
    return _index_value(reader, start + before.end(), depth + 1)._replace(name=name)


def _likely_cuts(data: bytes) -> Iterator[int]:
    """Yield the last commas that come before a member which starts like the first."""
    found, end = _OPENING.search(data, 0, 200), len(data)
    opening = found[0] if found else b""
    for _ in range(_GUESSES):
        if (end := data.rfind(b",", 0, max(0, data.rfind(opening, 0, end)))) <= 0:
            return
        yield end


def _checked_run(start: int, members: bytes, brackets: bytes) -> MemberRun:
    split = split_array if brackets == b"[]" else _split_object
    return MemberRun(start, len(members), len(split(enclosed(members, brackets))))


def enclosed(members: bytes, brackets: bytes) -> bytes:
    """Put brackets around a run's bytes."""
    return b"".join((brackets[:1], members, brackets[1:]))


@functools.cache
def _members(*, many: bool) -> re.Pattern[bytes]:
    """Compile the pattern of whole members. It follows strings and brackets, and leaves the rest to the parser."""
    nested = b"(?!)"
    for _ in range(exact.MAX_DEPTH):
        nested = rb'[\[{](?:[^"\[\]{}]++|%s|%s)*+[\]}]' % (_STRING, nested)
    member = rb'(?:[^"\[\]{},]++|%s|%s)++(?=[,\]}])' % (_STRING, nested)
    return re.compile(rb"%s(?:,%s)*+" % (member, member) if many else member)


def _malformed(position: int) -> ValueError:
    return ValueError(f"it is malformed or cut short after byte {position:,}")
