"""Decodes JSON records straight into the fields that earlier records had, with no dict for each record.

A batch that has a new field or a new type does not fit. It is pivoted from dicts instead, which widens the fields for
the next batch. So the rules for values are all in `pivot`, and this module only makes the plain columns sooner.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import astuple

from factotum.core.records import JsonRecords
from factotum.core.text import exact
from factotum.core.text.paths import FieldPath
from factotum.table.cells import ABSENT, Cells, CellType
from factotum.table.field_stats import NULL, FieldStats

# Each member's name and type: str, bool, int, Decimal for any number, object for any value, or an object's members.
Members = tuple[tuple[str, "type | Members"], ...]
_ARROW_TYPES: dict[Any, pa.DataType] = {str: pa.string(), bool: pa.bool_(), int: pa.int64()}
_NULL_NUMBER, _ABSENT_NUMBER = msgspec.Raw(b"null"), msgspec.Raw(b'"absent"')


class Objects(NamedTuple):
    """A column of objects. Each is a struct, or is null or ABSENT."""

    members: Members
    structs: list[Any]

    def masks(self) -> tuple[pa.Array, pa.Array | None]:
        """Return an array that says which values are objects, and one that says which are absent, if any is."""
        if all(self.structs):
            return pa.repeat(pa.scalar(True), len(self.structs)), None
        absent = pa.array([value is ABSENT for value in self.structs], pa.bool_())
        return pa.array(list(map(bool, self.structs)), pa.bool_()), absent if absent.true_count else None

    def columns(self, depth: int) -> Iterator[tuple[str, "pa.Array | Cells | Objects | list[Any]"]]:
        """Yield each member's column. A list has plain values, for the pivot to judge. `depth` is that of the objects."""
        structs = self.structs
        struct = type(next(filter(None, structs)))
        if not all(structs):
            null = struct(*(_NULL_NUMBER if kind is Decimal else None for _, kind in self.members))
            absent = struct()
            structs = [null if value is None else absent if value is ABSENT else value for value in structs]
        values = list(chain.from_iterable(map(astuple, structs)))  # slices of this are twice as quick as lookups
        for index, (name, kind) in enumerate(self.members):
            yield name, _column(kind, values[index :: len(self.members)], depth)


def _column(kind: "type | Members", values: list[Any], depth: int) -> "pa.Array | Cells | Objects | list[Any]":
    if isinstance(kind, tuple):
        return Objects(kind, values) if any(values) else values
    if kind in _ARROW_TYPES:
        with contextlib.suppress(pa.ArrowException, OverflowError):  # a value is absent, or is past 64 bits
            return pa.array(values, _ARROW_TYPES[kind])
        return values
    if kind is Decimal:
        numbers = JsonRecords(values)
        if (texts := _plain_numbers(numbers.array)) is not None:
            return Cells(CellType.NUMBERS, texts)
        values = [ABSENT if text is _ABSENT_NUMBER else value for text, value in zip(values, numbers, strict=True)]
    exact.check_depth(values, above=depth)
    return values


def _plain_numbers(array: bytes) -> pa.Array | None:
    """Split a JSON array into the texts of its numbers. Return None unless it has only plain digits and nulls."""
    listed = array[1:-1]
    letters = listed.translate(None, b"0123456789.-,")
    # A column of nulls has no widest number, and -0 is the integer 0.
    if letters.replace(b"null", b"") or len(letters) == 4 * (listed.count(b",") + 1) or b"-0," in listed + b",":
        return None
    texts = pc.split_pattern(pa.array([listed], pa.string()), ",").values
    return pc.if_else(pc.equal(texts, "null"), None, texts) if letters else texts


def members_of(parent: FieldStats, keeps_whole: Callable[[FieldPath], bool], keys: FieldPath = ()) -> Members:
    """Describe the fields that records have had so far."""

    def kind_of(path: FieldPath, member: FieldStats) -> "type | Members":
        types = member.types - {NULL}
        if types == {dict} and member.members and not keeps_whole(path):
            return members_of(member, keeps_whole, path)
        if Decimal in types and types <= {int, Decimal}:
            return Decimal
        return next((plain for plain in _ARROW_TYPES if types == {plain}), object)

    return tuple((name, kind_of((*keys, name), member)) for name, member in parent.members.items())


def decode(records: JsonRecords, members: Members) -> Objects | None:
    """Decode records into some members. Return None if any record does not fit them."""
    try:
        return Objects(members, _decoder(members).decode(records.array))
    except (ValueError, ArithmeticError, RecursionError):  # also for a name that msgspec cannot match, such as a"b
        return None


@functools.lru_cache(maxsize=64)
def _decoder(members: Members) -> msgspec.json.Decoder[Any]:
    return exact.decoder(list[_struct_type(members)])  # type: ignore[misc]


def _struct_type(members: Members) -> Any:
    fields: list[tuple[str, Any, Any]] = []
    for index, (_, kind) in enumerate(members):
        if kind is Decimal:
            fields.append((f"f{index}", msgspec.Raw, _ABSENT_NUMBER))
        else:
            annotation = _struct_type(kind) if isinstance(kind, tuple) else kind
            fields.append((f"f{index}", Any if kind is object else annotation | None, ABSENT))
    names = {f"f{index}": name for index, (name, _) in enumerate(members)}
    return msgspec.defstruct("Record", fields, rename=names, forbid_unknown_fields=True, gc=False)
