"""Compares the rows of two responses, to show what a paging parameter did."""

import enum
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from factotum.contracts.page import Page, keys_of
from factotum.core.text import exact


class Move(enum.Enum):
    """What a second request did to the rows of the first request."""

    REFUSED = enum.auto()
    SAME = enum.auto()  # both start with the same rows, but one page may be longer
    SHIFTED = enum.auto()  # the same rows, less the first few
    NEW = enum.auto()
    EMPTY = enum.auto()
    MIXED = enum.auto()


@dataclass(frozen=True)
class Movement:
    """A move, with the page that showed the move and the counts of rows."""

    move: Move
    page: Page | None = None
    shift: int = 0
    shared: int = 0  # rows that are in both
    unseen: int = 0  # rows that are only in the second

    @property
    def is_shifted_by_one(self) -> bool:
        return self.move is Move.SHIFTED and self.shift == 1

    @property
    def is_next_page(self) -> bool:
        """Tell whether the second response is the next page. A few pinned or pushed rows may come again."""
        if self.move is Move.SHIFTED:
            return self.shift > max(self.shared, 1)
        return self.move is Move.NEW or (self.move is Move.MIXED and self.unseen > 0)


def compare(before: Page, after: Page, changing_fields: frozenset[str]) -> Movement:
    """Say how the rows moved. Rows with no key are compared whole, except for the `changing_fields`."""
    if not before.length and not after.length:
        return Movement(Move.SAME if _pointers(before) == _pointers(after) else Move.NEW, after)
    if not after.length:
        return Movement(Move.EMPTY, after)
    old, new = (_identities(page.entries.sample, before, changing_fields) for page in (before, after))
    shared = (Counter(old) & Counter(new)).total()
    if not shared:
        return Movement(Move.NEW, after, unseen=len(new))
    if shared == len(old) == len(new):  # the order may change by itself
        return Movement(Move.SAME, after, shared=shared)
    for shift in (index for index, identity in enumerate(old) if identity == new[0]):
        overlap = min(len(old) - shift, len(new))
        if old[shift : shift + overlap] == new[:overlap]:
            return Movement(Move.SHIFTED if shift else Move.SAME, after, shift, overlap, len(new) - overlap)
    return Movement(Move.MIXED, after, shared=shared, unseen=len(new) - shared)


def _pointers(page: Page) -> list[Any]:
    hints = page.hints
    return [member.value for member in (hints.link, hints.page, *hints.tokens, *hints.maybe_tokens) if member]


def _identities(rows: Sequence[Any], first: Page, changing_fields: frozenset[str]) -> list[Hashable]:
    if first.key:
        return keys_of(rows, first.key)
    if changing_fields:
        rows = [_without(changing_fields, row) for row in rows]
    return list(map(exact.encode_sorted, rows))


def _without(fields: frozenset[str], row: Any) -> Any:
    return {name: value for name, value in row.items() if name not in fields} if isinstance(row, dict) else row


def may_differ_by_chance(before: Page, after: Page) -> bool:
    """Tell whether rows with no key may look new only because of a field such as a signed link or the time."""
    if before.key or not before.length:
        return False
    old, new = ([row for row in page.entries.sample[:20] if isinstance(row, dict)] for page in (before, after))
    if not old or not new:
        return False
    for name in old[0]:
        old_values, new_values = ([exact.encode_sorted(row.get(name)) for row in rows] for rows in (old, new))
        if len(set(old_values)) == len(old) and new_values[0] in old_values[:3]:
            return True
    return False


def changing_fields(before: Page, again: Page) -> frozenset[str]:
    """Return the fields that differ in most rows when one request is sent twice, unless the rows moved."""
    rows = zip(before.entries.sample, again.entries.sample, strict=False)
    pairs = [(old, new) for old, new in rows if isinstance(old, dict) and isinstance(new, dict)]
    changes = Counter(name for old, new in pairs for name in old if old[name] != new.get(name))
    fields = frozenset(name for name, count in changes.items() if count * 2 > len(pairs))
    rest = {exact.encode_sorted(_without(fields, old)) for old, _ in pairs}
    return fields if len(rest) * 2 > len(pairs) and rest != {b"{}"} else frozenset()
