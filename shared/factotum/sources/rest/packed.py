"""Parses a page's envelope, and leaves each entry of its list as the JSON that arrived."""

import contextlib
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw

from factotum.core.records import JsonRecords
from factotum.core.text import exact
from factotum.core.text.paths import JsonLocation, replaced_at

SplitJson = dict[str, Any] | list[Raw]  # a member of the object is its JSON, or is itself split
_SHOWN_ENTRIES = 3  # enough for the guards of the envelope, which tell one or two entries from many
_split_once = msgspec.json.Decoder(dict[str, Raw] | list[Raw]).decode
# The usual page takes one pass. A fraction in the envelope does not fit, since a float would lose digits.
_split_twice = msgspec.json.Decoder(dict[str, dict[str, Raw] | list[Raw] | str | int | bool | None] | list[Raw]).decode


class PackedArray(list[Any]):
    """A page's list inside its body. It holds only the first entries, and `records` has them all."""

    def __init__(self, records: Sequence[Any]) -> None:
        super().__init__(records[:_SHOWN_ENTRIES])
        self.records = records


def split_level(text: bytes | Raw) -> SplitJson | None:
    """Split an object or an array into its members. Return None for any other text."""
    for split in (_split_twice, _split_once):
        with contextlib.suppress(RecursionError, ValueError):
            level: SplitJson = split(text)
            return level
    return None


def parse_around_list(level: Any, keys: JsonLocation) -> Any:
    """Return a body whose list at `keys` is a `PackedArray`, or None if no list with entries is there."""
    level = split_level(level) if isinstance(level, Raw) else level
    if not keys:
        return PackedArray(JsonRecords(level)) if level and isinstance(level, list) else None
    name = str(keys[0])
    if not isinstance(level, dict) or (inner := parse_around_list(level.get(name), keys[1:])) is None:
        return None
    (others,) = JsonRecords([Raw(exact.lines_to_compare([level | {name: None}]))])
    return replaced_at(others, (name,), inner)
