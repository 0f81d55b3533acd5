"""Parses a page's envelope, and leaves each entry of its list as the JSON that arrived."""

from collections.abc import Sequence
from typing import Any

import msgspec

from factotum.core.records import JsonRecords
from factotum.core.text import exact
from factotum.core.text.paths import JsonLocation, replaced_at

SplitJson = dict[str, msgspec.Raw] | list[msgspec.Raw]
_SHOWN_ENTRIES = 3  # enough for the guards of the envelope, which tell one or two entries from many
_split = msgspec.json.Decoder(SplitJson).decode


class PackedArray(list[Any]):
    """A page's list inside its body. It holds only the first entries, and `records` has them all."""

    def __init__(self, records: Sequence[Any]) -> None:
        super().__init__(records[:_SHOWN_ENTRIES])
        self.records = records


def split_level(text: bytes | msgspec.Raw) -> SplitJson | None:
    """Split an object or an array into the JSON of its members. Return None for any other text."""
    try:
        level: SplitJson = _split(text)
    except (RecursionError, msgspec.DecodeError):
        return None
    return level


def parse_around_list(level: SplitJson | None, keys: JsonLocation) -> Any:
    """Return a body whose list at `keys` is a `PackedArray`, or None if no list with entries is there."""
    if not keys:
        return PackedArray(JsonRecords(level)) if level and isinstance(level, list) else None
    name = str(keys[0])
    if not isinstance(level, dict) or name not in level:
        return None
    if (inner := parse_around_list(split_level(level[name]), keys[1:])) is None:
        return None
    (others,) = JsonRecords([msgspec.Raw(exact.lines_to_compare([level | {name: None}]))])
    return replaced_at(others, (name,), inner)
