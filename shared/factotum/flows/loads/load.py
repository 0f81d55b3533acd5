"""Holds what a request says about the load that it belongs to."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from factotum.core.hashes import hash_of, short_hash
from factotum.core.text.exact import Json

_DEFAULT_SCHEMAS = ("dbo.", "public.")
_QUOTES = str.maketrans("", "", '[]"')


@dataclass(frozen=True)
class SourceIdentity:
    """The hashes of everything in a request that decides which records come."""

    fields: dict[str, str]  # by the request's field. A change to any hash is an edit to the source
    id: str  # the same for two requests only if a full read of each gives the same records
    parts: tuple[str, ...]  # the folder, or each combination of `values`, if the load may change them
    part_ids: dict[str, str]  # by part, the `id` of a request for that part alone

    @classmethod
    def of(cls, fields: dict[str, str], name: str = "", parts: Iterable[str] = (), *, may_change: bool = False) -> Self:
        """Make the identity of a source. `name` is what messages call the `parts`.

        If the parts may not change, they are one more field, so that a change to them is an edit.
        """
        parts = tuple(sorted(parts))
        fixed = hash_of({field: value for field, value in fields.items() if field != "incremental"})
        part_ids = {part: short_hash(f"{fixed} {part}") for part in parts or ("",)}
        if may_change or not parts:
            return cls(fields, hash_of(part_ids), parts, part_ids)
        return cls(fields | {name: hash_of(parts)[:12]}, hash_of(part_ids), (), part_ids)


@dataclass(frozen=True)
class Load:
    """A load, as one request describes it."""

    request_id: str  # the load's id if it has no name
    name: str | None
    given_id: str | None  # the request's `loadId`
    source: SourceIdentity
    destinations: list[Json]
    kind: str = ""  # of the watermark, such as "delta" or "cursor updated". Empty if every run reads everything
    is_reset: bool = False
    has_entries: bool = False  # the watermark has named entries, and a read gives only the entries that changed
    can_double: bool = True  # rows could be doubled or left behind if an edited load were taken for a new load
    released_ids: tuple[str, ...] = ()  # where release 0.1.0 may have kept the state, the most likely first
    # The account and container in which it may move files. A table's ledger holds moves too, and must not choose that.
    moves_in: tuple[str, str] | None = None
    released_scope: str = ""  # see `scope_in_0_2`

    @property
    def places(self) -> set[str]:
        """Return the names of the tables and folders that the load writes to."""
        return set(map(name_place, self.destinations))


def hash_part(entry: str) -> str:
    """Return the part of a source that an entry of a watermark is for."""
    return short_hash(entry, 8)


def hash_name(name: str) -> str:
    return short_hash(f"load {name.casefold()}", 32)


def name_place(destination: Json) -> str:
    """Name a table or a folder. The name is the same however the request spells the destination."""
    if "table" in destination:
        table = destination["table"].translate(_QUOTES).strip().casefold()
        table = table.partition(".")[2] if table.startswith(_DEFAULT_SCHEMAS) else table
        return f"the table {table} of {destination['connection'].casefold().replace('-', '_')}"
    return "the folder " + "/".join(filter(None, map(destination.get, ("storageAccount", "container", "folderPath"))))
