"""Reads JSON that is too large for memory: first its outline, and then the batches of whatever is wanted."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from factotum.contracts.reader import MAX_RECORD_BYTES
from factotum.core.records import JsonRecords
from factotum.core.run import Run
from factotum.core.text import exact
from factotum.sources.rest.document import LongArray, LongObject, record_too_large
from factotum.sources.rest.json_index import LargeValue, MemberRun, SpoolReader, enclosed, index_document, split_array
from factotum.table.spool import Spool

_KEPT_MEMBERS = 20
_KEPT_BYTES = 1024 * 1024
_Outline = tuple[Any, int]  # a value, and how many bytes of JSON it holds


def outline(run: Run, spool: Spool) -> Any:
    """Parse a spool, with a `LongArray` or a `LongObject` for each value that is not worth holding. Raises ValueError."""
    reader = SpoolReader(run, spool)
    if root := index_document(reader):
        return _outline_of(reader, root)[0]
    if len(text := reader.read(0, MAX_RECORD_BYTES + 1)) > MAX_RECORD_BYTES:
        raise record_too_large()
    return exact.decode(text)


def _outline_of(reader: SpoolReader, value: LargeValue) -> _Outline:
    return _outline_array(reader, value) if value.brackets == b"[]" else _outline_object(reader, value)


def _outline_array(reader: SpoolReader, array: LargeValue) -> _Outline:
    """Keep an array's first elements."""
    kept, held = LongArray(), 0
    for part in array.parts:
        if len(kept) == _KEPT_MEMBERS or held >= _KEPT_BYTES:
            break
        if isinstance(part, MemberRun):
            first = _records(reader, part)[: _KEPT_MEMBERS - len(kept)]
            elements, size = list(first), len(first.array)
        else:
            element, size = _whole_or_outline(reader, part)
            elements = [element]
        kept += elements
        held += size
    if len(kept) == array.length and not any(map(_is_too_large, array.parts)):
        return list(kept), held
    kept.length, kept.size = array.length, array.size
    kept.batches = functools.partial(_array_batches, reader, array, may_outline=False)
    kept.outlined_batches = functools.partial(_array_batches, reader, array, may_outline=True)
    return kept, held


def _outline_object(reader: SpoolReader, value: LargeValue) -> _Outline:
    """Keep every member of an object, unless that is more than one record may hold."""
    if sum(part.size for part in value.parts if isinstance(part, MemberRun)) <= MAX_RECORD_BYTES:
        members: dict[str, Any] = {}
        held = 0
        for part in value.parts:
            more, size = _outline_members(reader, part)
            members |= more
            if (held := held + size) > MAX_RECORD_BYTES:
                members.clear()
                break
        else:
            return members, held
    # The last members too, since a field about paging may follow the records.
    (first, first_size), (last, last_size) = (_outline_members(reader, value.parts[at]) for at in (0, -1))
    kept = LongObject([*itertools.islice(first.items(), _KEPT_MEMBERS), *list(last.items())[-_KEPT_MEMBERS:]])
    kept.size, kept.outlined_batches = value.size, functools.partial(_object_batches, reader, value)
    return kept, first_size + last_size


def _outline_members(reader: SpoolReader, part: MemberRun | LargeValue) -> _Outline:
    """Return the members in one part of an object."""
    if isinstance(part, MemberRun):
        return _decode(enclosed(reader.read_to_parse(part), b"{}")), part.size
    member, size = _outline_of(reader, part)
    return {part.name: member}, size


def _array_batches(reader: SpoolReader, array: LargeValue, *, may_outline: bool) -> Iterator[Sequence[Any]]:
    for part in array.parts:
        if not _is_too_large(part):
            yield _records(reader, part)
        elif may_outline and isinstance(part, LargeValue):
            yield [_outline_of(reader, part)[0]]
        else:
            raise record_too_large()


def _object_batches(reader: SpoolReader, value: LargeValue) -> Iterator[dict[str, Any]]:
    for part in value.parts:
        if isinstance(part, MemberRun):
            yield _outline_members(reader, part)[0]
        else:
            yield {part.name: _whole_or_outline(reader, part)[0]}


def _records(reader: SpoolReader, part: MemberRun | LargeValue) -> JsonRecords:
    """Return the elements in one part of an array."""
    return JsonRecords(split_array(enclosed(reader.read_to_parse(part), b"[]")))


def _whole_or_outline(reader: SpoolReader, value: LargeValue) -> _Outline:
    if _is_too_large(value):
        return _outline_of(reader, value)
    return _decode(reader.read_to_parse(value)), value.size


def _is_too_large(part: MemberRun | LargeValue) -> bool:
    return part.size > MAX_RECORD_BYTES


def _decode(text: bytes) -> Any:
    return JsonRecords([msgspec.Raw(text)])[0]
