"""Defines the paging styles. To add a style, write a `Paginator` here and list it in `STYLES`."""

import dataclasses
import itertools
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urljoin, urlsplit

from factotum.clients import http
from factotum.clients.api import Call
from factotum.clients.slots import Slot, body_of
from factotum.contracts.page import Page, Pointer, Trust, is_absent
from factotum.contracts.paginator import SLOT_FIELDS, End, LaterPages, Numbering, Paginator, Position, StyleSettings
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.text import exact
from factotum.core.text.paths import parse_path
from factotum.core.text.words import as_count
from factotum.guards.counts import with_its_end

_NO_TOKEN = (0, -1, "0", "-1", "null")


@dataclass(frozen=True)
class SinglePage(Paginator):
    """The style that sends the caller's request once, and never leads to another page."""

    method = "none"
    is_paged = False

    def request(self, first: Call, position: Position) -> Call:
        return first

    def advance(self, page: Page, position: Position) -> None:
        return None

    def settings(self) -> dict[str, Any]:
        return {"type": "none"}


@dataclass(frozen=True)
class NextLink(Paginator):
    """The style that follows the link in each page, until a page has no link."""

    method = "nextLink"
    setting_fields = frozenset({"path", "header", "method", "base_path"})
    follows_pointer = follows_links = True

    pointer: Pointer | None = None  # None: the places where links usually are
    http_method: str | None = None  # None: the first request's method
    base_path: str | None = None  # what a relative link starts from, if not the page's own URL

    @classmethod
    def from_settings(cls, given: StyleSettings, first: Call) -> Paginator:
        return cls(given.pointer, given.later.method, given.base_path)

    def request(self, first: Call, position: Position) -> Call:
        if not position:
            return first
        call = first.to(position["url"]).with_method(position.get("method") or self.http_method or first.method)
        if "body" in position and call.method == "POST":
            kept = (body_of(first) or {}) if position["merge"] else {}
            call = dataclasses.replace(call, body=exact.encode(kept | position["body"]))
        return call

    def advance(self, page: Page, position: Position) -> Position | None:
        link = self._link_in(page)
        if is_absent(link):
            return None
        if not isinstance(link, str):
            message = "The paging could not be followed. A page has something other than a URL as its next link. Correct the path."
            raise Failure(Code.PAGING_NOT_FOLLOWED, message)
        return {"url": self._resolve(page.url, link.strip())} | _method_and_body(page, link)

    def settings(self) -> dict[str, Any]:
        given = {"method": self.http_method, "basePath": self.base_path}
        where = self.pointer.settings() if self.pointer else {}
        return {"type": "nextLink"} | where | {key: value for key, value in given.items() if value}

    @property
    def pointers(self) -> tuple[Pointer, ...]:
        return (self.pointer,) if self.pointer else ()

    def variants(self, first: Page) -> list[Paginator]:
        """List the ways to follow a link. A relative link may start from the API's base, and a POST's may need GET."""
        link = self._link_in(first)
        if is_absent(link) or not isinstance(link, str):
            return [self]
        bases = [self.base_path] if self.base_path else _base_paths(first.url, link)
        methods = ["POST", "GET"] if first.call.method == "POST" and not self.http_method else [self.http_method]
        return [dataclasses.replace(self, base_path=base, http_method=method) for base in bases for method in methods]

    def end(self) -> End:
        return End("no next link", "The last page has no next link.")

    def _link_in(self, page: Page) -> Any:
        if self.pointer:
            return self.pointer.read(page)
        return page.hints.link.value if page.hints.link else None

    def _resolve(self, page_url: str, link: str) -> str:
        if self.base_path is None or "://" in link.partition("?")[0] or link.startswith(("?", "//")):
            return http.follow(page_url, link)
        return http.follow(urljoin(page_url, self.base_path.rstrip("/") + "/"), "./" + link.lstrip("/"))


def _method_and_body(page: Page, link: str) -> Position:
    """Return the method and the body that a link object gives, as in STAC."""
    found = page.hints.link
    details = found.link if found and found.link and found.value == link else {}
    position: Position = {}
    if isinstance(details.get("body"), dict):
        position = {"method": "POST", "body": details["body"], "merge": details.get("merge") is True}
    if str(details.get("method")).upper() in ("GET", "POST"):
        position["method"] = details["method"].upper()
    return position


def _base_paths(page_url: str, link: str) -> list[str | None]:
    """List what a relative link may start from, the likeliest first. None is the page's own URL, as in a browser."""
    page_path, link_path = urlsplit(page_url).path, urlsplit(link).path.strip("/")
    if urlsplit(link).netloc or not link_path or urlsplit(urljoin(page_url, link)).path == page_path:
        return [None]
    if page_path.rstrip("/").endswith(f"/{link_path}"):
        return [page_path.rstrip("/").removesuffix(link_path), None]
    before, found, _ = f"{page_path}/".partition(f"/{link_path.partition('/')[0]}/")
    if found and (before or not link.startswith("/")):
        return [f"{before}/", None]
    parent = page_path.rstrip("/").rpartition("/")[0]
    return ["/", f"{parent}/"] if parent and link.startswith("/") and not found else [None]


@dataclass(frozen=True)
class Cursor(Paginator):
    """The style that copies one or more tokens from each page into the next request."""

    method = "cursor"
    setting_fields = SLOT_FIELDS | {"path", "header", "record_path"}
    follows_pointer = True

    tokens: tuple[tuple[Pointer, Slot], ...]  # where each token is read and sent. ADF's rules may have several
    later: LaterPages = field(default_factory=LaterPages)

    @classmethod
    def from_settings(cls, given: StyleSettings, first: Call) -> Paginator:
        if given.pointer:
            return cls(((given.pointer, given.slot),), given.later)
        return LastRecord(given.record_path or "id", given.slot, given.later)

    def request(self, first: Call, position: Position) -> Call:
        call = self.later.applied_to(first) if position else first
        values = position.get("tokens") or [None] * len(self.tokens)
        for (_, slot), value in zip(self.tokens, values, strict=True):
            if value is not None:
                call = slot.put(call, value)
            elif slot.where == "placeholder":
                call = slot.put(call, "")
        return call

    def advance(self, page: Page, position: Position) -> Position | None:
        values = [None if is_absent(value := pointer.read(page)) else value for pointer in self.pointers]
        return None if all(value is None or value in _NO_TOKEN for value in values) else {"tokens": values}

    def settings(self) -> dict[str, Any]:
        (pointer, slot), *others = self.tokens
        if others:  # only a protocol or ADF's rules can name several tokens
            return {}
        return {"type": "cursor"} | pointer.settings() | slot.settings() | self.later.settings()

    @property
    def parameter(self) -> str:
        return self.tokens[0][1].name

    @property
    def pointers(self) -> tuple[Pointer, ...]:
        return tuple(pointer for pointer, _ in self.tokens)

    def end(self) -> End:
        return End("no cursor", "The last page has no token.")


@dataclass(frozen=True)
class LastRecord(Paginator):
    """The style that sends a field of each page's last record, such as its id, with the next request."""

    method = "cursor"
    may_ask_past_end = True

    path: str
    slot: Slot
    later: LaterPages = field(default_factory=LaterPages)

    @property
    def parameter(self) -> str:
        return self.slot.name

    def request(self, first: Call, position: Position) -> Call:
        return self.slot.put(self.later.applied_to(first), position["after"]) if position else first

    def advance(self, page: Page, position: Position) -> Position | None:
        if not page.length:
            return None
        for record in itertools.chain(page.last_rows, page.last_entries):
            if not is_absent(value := parse_path(self.path).get(record)):
                return {"after": value}
        message = f"The paging could not be followed. A page's last record has no {self.path}. Correct recordPath."
        raise Failure(Code.PAGING_NOT_FOLLOWED, message)

    def settings(self) -> dict[str, Any]:
        return {"type": "cursor", "recordPath": self.path} | self.slot.settings() | self.later.settings()


@dataclass(frozen=True)
class Offset(Numbering):
    """The style that sends how many rows to skip. It adds the rows received, since a page may be shorter than asked.

    With no total, nothing would show that a deletion has moved a row back into a page that was already read. So
    each request then `overlaps` the previous page by one row, and that row must come again.
    """

    method = "offset"
    unit = "rows"
    setting_fields = Numbering.setting_fields | {"end_parameter"}

    may_overlap: bool = False  # true once the API has been seen to take any offset
    trusts_total: bool = True

    @classmethod
    def from_settings(cls, given: StyleSettings, first: Call) -> Paginator:
        start = as_count(given.slot.get(first)) if given.start is None else given.start
        # Many APIs want an offset from the first request on, but query text may count from 1 and refuse 0.
        sends_start = start is not None or not given.slot.template
        return cls(given.slot, start or 0, sends_start, given.later, trusts_total=given.check_total)

    def advance(self, page: Page, position: Position) -> Position:
        following = self.after(position, page.length)
        has_total = any(total.trust <= Trust.COUNT and total.rows > page.length for total in page.hints.totals)
        is_full = page.length == following["longest"] > 1
        if self.may_overlap and is_full and not (has_total and self.trusts_total) and page.key:
            return following | {"number": following["number"] - 1, "overlaps": True}
        return following

    def after(self, position: Position, length: int) -> Position:
        longest = max(length, position.get("longest", 1))
        # If a page is empty and more is promised, the page held only rows that the caller may not see.
        return {"number": position.get("number", self.start) + (length or longest), "longest": longest}

    def confirmed_by(self, first: Page, *, moved_one_row: bool, moved_one_page: bool) -> Numbering | None:
        if moved_one_row:
            return dataclasses.replace(self, slot=with_its_end(self.slot, first), may_overlap=True)
        return self if moved_one_page and first.length <= 1 else None


@dataclass(frozen=True)
class PageNumber(Numbering):
    """The style that sends the number of the page. It adds one for each page, whatever the page's length."""

    method = "page"
    unit = "pages"

    @classmethod
    def from_settings(cls, given: StyleSettings, first: Call) -> Paginator:
        start = as_count(given.slot.get(first)) if given.start is None else given.start
        return cls(given.slot, start or 0, start is not None, given.later)

    def after(self, position: Position, length: int) -> Position:
        return {"number": position.get("number", self.start) + 1}

    def confirmed_by(self, first: Page, *, moved_one_row: bool, moved_one_page: bool) -> Numbering | None:
        return self if moved_one_page else None


@dataclass(frozen=True)
class ValueRange(Numbering):
    """ADF's RANGE over values such as years. It adds a fixed step for each request."""

    method = "range"
    unit = "values"
    may_ask_past_end = False

    step: int = 1

    def after(self, position: Position, length: int) -> Position:
        return {"number": position.get("number", self.start) + self.step}

    def confirmed_by(self, first: Page, *, moved_one_row: bool, moved_one_page: bool) -> None:
        return None  # each value has a list of its own, so no movement proves anything


# The styles by their `type` in `pagination`.
STYLES: dict[str, type[Paginator]] = {
    "none": SinglePage,
    "nextLink": NextLink,
    "cursor": Cursor,
    "offset": Offset,
    "page": PageNumber,
}
