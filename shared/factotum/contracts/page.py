"""Defines a page of an API: its list, and the fields around the list that are about paging."""

import enum
import functools
import itertools
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from factotum.clients.api import Call
from factotum.core.records import PackedRecords, as_bytes, values_at
from factotum.core.text.paths import MISSING, JsonLocation, parse_path, path_text, replaced_at
from factotum.core.text.words import normalized


@dataclass(frozen=True)
class Entries:
    """The elements of a page's list, which the API counts and pages by.

    A path such as `$.edges[*].node` may pick other rows out of the entries.
    """

    sample: Sequence[Any]  # every entry, unless the response is too large for memory
    length: int
    batches: Callable[[], Iterator[Sequence[Any]]]

    @classmethod
    def of(cls, entries: Sequence[Any]) -> "Entries":
        """Wrap entries that are all in memory."""
        return cls(entries, len(entries), lambda: iter([entries]))

    @property
    def is_streamed(self) -> bool:
        return len(self.sample) < self.length

    def without_first(self) -> "Entries":
        def batches() -> Iterator[Sequence[Any]]:
            source = self.batches()
            return itertools.chain([next(source)[1:]], source)

        return Entries(self.sample[1:], self.length - 1, batches)

    def converted(self, convert: Callable[[Sequence[Any]], list[Any]]) -> "Entries":
        sample = convert(self.sample)
        if not self.is_streamed:
            return Entries.of(sample)
        return Entries(sample, self.length, lambda: map(convert, self.batches()))


_VENDOR_PREFIX = re.compile(r"^x-(ms-|pagination-)?")


class EnvelopeField(NamedTuple):
    """A header, or a member of the body outside the list, that may be about paging."""

    keys: JsonLocation
    value: Any
    in_header: bool = False
    belongs_to_list: bool = True  # beside the list, above it, or in an object such as `pagination`
    names_another_list: bool = False  # as `total_tags` does beside `tags`
    link: dict[str, Any] | None = None  # the whole link object, which may give a method and a body
    is_text_of_parent: bool = False  # the text of an XML element that also has attributes

    @property
    def label(self) -> str:
        return f"the {self.keys[0]} header" if self.in_header else path_text(self.keys)

    @property
    def bare_name(self) -> str:
        """Return the field's name without a vendor's prefix."""
        key = str(self.keys[-2 if self.is_text_of_parent else -1])
        return _VENDOR_PREFIX.sub("", key) if self.in_header else key.rpartition(":")[2]

    @property
    def name(self) -> str:
        return normalized(self.bare_name)

    @property
    def parent_name(self) -> str:
        return normalized(str(self.keys[-2])) if len(self.keys) > 1 else ""

    @property
    def is_set(self) -> bool:
        return bool(self.value) and self.value not in (-1, "-1", "0", "null", "None")


class Trust(enum.IntEnum):
    """How surely a number is the length of the whole list. The surest level sorts first."""

    NAMED = 0  # totalCount
    BARE = 1  # total
    COUNT = 2  # count, which is as often the length of the page
    DOUBTFUL = 3  # total_comments, which may count something else


class Total(NamedTuple):
    """A number that may be the length of the whole list, with the place where it was found."""

    trust: Trust
    label: str
    rows: int


@dataclass
class PagingHints:
    """The fields of one response that are about paging, sorted by their meaning.

    Only a field that belongs to the list may end a read. Any field may show that there is more.
    """

    link: EnvelopeField | None = None
    tokens: list[EnvelopeField] = field(default_factory=list)  # their names promise a next page
    maybe_tokens: list[EnvelopeField] = field(default_factory=list)  # a last page may have these too
    no_next: EnvelopeField | None = None  # a next link or token that is null
    no_cursor: EnvelopeField | None = None  # a weaker sign: a null that may only echo the request, or a sync token
    more: EnvelopeField | None = None
    last: EnvelopeField | None = None
    maybe_last: EnvelopeField | None = None  # such as `done`
    totals: list[Total] = field(default_factory=list)
    pages: EnvelopeField | None = None
    page: EnvelopeField | None = None
    offset: EnvelopeField | None = None
    size: EnvelopeField | None = None
    others: list[EnvelopeField] = field(default_factory=list)

    @property
    def pointer(self) -> EnvelopeField | None:
        return self.link or next(iter(self.tokens), None)

    @property
    def is_paged(self) -> bool:
        said = (self.pointer, self.no_next, self.no_cursor, self.more, self.last, self.pages, self.page, self.offset)
        return any(said) or bool(self.maybe_tokens)


class LargeContent(Protocol):
    def close(self) -> None: ...


@dataclass
class Page:
    """One response, with the list that it holds and its hints about the other pages."""

    call: Call
    url: str  # after redirects
    status: int
    headers: Mapping[str, str]
    body: Any  # its list may hold only the first entries
    entries: Entries
    hints: PagingHints
    list_keys: JsonLocation | None = None  # None if the response has no list
    key_path: JsonLocation | None = None  # from the plan
    holds_rows: bool = True  # false if rows are still to be picked out of the entries
    is_one_record: bool = False
    follows_a_lost_answer: bool = False  # an earlier try may have been served
    spool: LargeContent | None = None  # holds a large page until its entries have been read
    spool_digest: bytes = b""
    spool_start: bytes = b""  # a digest of a large page's first bytes
    last_entries: Sequence[Any] = ()  # the last one, once the entries have been read. It stays packed if it was
    last_rows: Sequence[Any] = ()
    read_at: float = field(default_factory=time.perf_counter)

    @property
    def length(self) -> int:
        return self.entries.length

    @functools.cached_property
    def digest(self) -> int:
        """Return a hash that tells this page's entries from another page's, within this process."""
        return hash(self.spool_digest or as_bytes(self.entries.sample))

    def body_with_entries(self) -> Any:
        """Return the body with its whole list. A list that is too large for memory has its first and last entries."""
        sample = self.entries.sample
        if self.list_keys is None or not (self.entries.is_streamed or isinstance(sample, PackedRecords)):
            return self.body
        return replaced_at(
            self.body, self.list_keys, [*sample, *(self.last_entries if self.entries.is_streamed else ())]
        )

    @functools.cached_property
    def key(self) -> JsonLocation | None:
        """Return the plan's key field, unless that field fails to identify the entries of this page."""
        is_usable = self.key_path and self.length and is_unique_key(self.entries.sample, self.key_path)
        return self.key_path if is_usable else None

    def close(self) -> None:
        if self.spool:
            self.spool.close()


def keys_of(entries: Sequence[Any], key: JsonLocation) -> list[Any]:
    """Return the key of each entry, with None for an entry that has no usable key."""
    values = values_at(entries, key)
    if set(map(type, values)) <= {str, int} and "" not in values:
        return values
    return [value if type(value) in (str, int) and value != "" else None for value in values]


def is_unique_key(entries: Sequence[Any], key: JsonLocation) -> bool:
    """Tell whether every entry has a text or a number at `key`, and no two entries have the same value."""
    values = values_at(entries, key)
    return set(map(type, values)) <= {str, int} and len(set(values)) == len(entries)


@dataclass(frozen=True)
class Pointer:
    """The place of a value in a response: a JSONPath into the body, or a header."""

    name: str
    in_header: bool = False

    def __post_init__(self) -> None:
        if not self.in_header:
            parse_path(self.name)

    @classmethod
    def to(cls, member: EnvelopeField) -> "Pointer":
        return cls(str(member.keys[0]), in_header=True) if member.in_header else cls(member.label)

    def read(self, page: Page) -> Any:
        """Return the value, or MISSING if the page does not have it."""
        if self.in_header:
            return page.headers.get(self.name.lower(), MISSING)
        path = parse_path(self.name)
        is_beside_list = path.is_singular and page.list_keys and tuple(path.names[:1]) != page.list_keys[:1]
        return path.get(page.body if path.is_only_names or is_beside_list else page.body_with_entries())

    def settings(self) -> dict[str, str]:
        """Return the field of `pagination` that selects this place."""
        return {"header" if self.in_header else "path": self.name}


def is_absent(value: Any) -> bool:
    """Tell whether a link or token is missing, null, false or empty."""
    return value is MISSING or value is None or value is False or value in ("", [], {})
