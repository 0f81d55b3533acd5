"""What a page says about paging, by the conventions of well-known APIs."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from shared.sources.rest.paths import spell

_NEXT = r"next(page|results|records|batch)?"
_LINK = re.compile(rf"{_NEXT}(link|url|uri|href|path)?|.*nextlink|afterurl|continuationur[il]")
_LINK_INSIDE = re.compile(r"href|url|uri|link|path")
_CURSOR = re.compile(
    rf"{_NEXT}|next.*(cursor|token|marker|mark|offset|key|id|start|startat|after|number|index|skip)|nextpageparams|nextrange|continuation.*|continue|scrollid|lastevaluatedkey"
)
_MAYBE_CURSOR = re.compile(
    r"(?!prev|before|start|first|sync|delta|csrf|xsrf|access|refresh|request|session|auth|id|current).*(cursor|token)|after|marker|bookmark|cursormark|searchafter"
)
_MORE = re.compile(
    r"(has|is)?more(elements|rows|results|records|pages|items|data|available|itemsincollection)?(available)?|hasnext(page)?"
)
_LAST = re.compile(r"(is)?last(page)?|endofstream")
# These can mean other things, so they may show that more exists but never end a read.
_MAYBE_MORE = re.compile(r"(is)?truncated|exceededtransferlimit|(has|is)?more.*|(has)?nextpage.*")
_MAYBE_LAST = re.compile(r"done|eof|islast.*")
_TOTAL = re.compile(
    r"(wp)?total(?!amount|price|cost|value|sum|time|duration|bytes|tax|due|weight|tokens|revenue|sales|.*seconds|.*ms$|.*views)"
    r"(count|size|.*count|.*s|result|item|record|row)?|odatacount|numfound|nbhits|recordsfiltered|numbermatched"
)
_COUNT = re.compile(r"(record|result|item|row)?s?count")
_PAGES = re.compile(r"(wp)?totalpages?(count)?|pages|pagecount|lastpage|(num|nb|numberof)pages")
PAGE = re.compile(r"(current)?page(number|index|no|num)?")
OFFSET = re.compile(r"(sysparm|result|page)?offset|skip|start(at|index|row|position)|skipcount")
LIMIT = re.compile(
    r"(sysparm|page)?limit|(items|results)?perpage|(page)?size|max(results|items|records)?|top|take|count|rows|first|resultrecordcount"
)
_UNRELATED = re.compile(
    r"ratelimits?|quota|facets?|aggregations?|usage|stats|shards|included|includes|prev(ious)?|first|last|self"
)
_PAGING_PARENT = re.compile(r"meta(data)?|pag(e|es|ing|ination)|pageinfo|info|response(metadata)?|cursors?|links")
_BOOKMARK = re.compile(r".*(sync|delta).*")  # for a later run, not for the next page


def simple(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def whole(value: Any) -> int | None:
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,18}", value):
        return int(value)
    if isinstance(value, Decimal) and 0 <= value < 10**18 and value == int(value):
        return int(value)
    return value if type(value) is int and value >= 0 else None


def truth(value: Any) -> bool | None:
    return {"true": True, "false": False}.get(str(value).lower()) if isinstance(value, bool | str) else None


class Leaf(NamedTuple):
    keys: tuple[str, ...]
    value: Any
    in_header: bool = False
    beside_list: bool = False

    @property
    def label(self) -> str:
        return f"the {self.keys[0]} header" if self.in_header else spell(self.keys)

    @property
    def bare(self) -> str:
        return (
            re.sub(r"^x-(ms-|pagination-)?", "", self.keys[-1]) if self.in_header else self.keys[-1].rpartition(":")[2]
        )


@dataclass
class Signals:
    link: Leaf | None = None
    cursor_is_weak: bool = False  # its name alone does not promise another page
    pages_is_last_number: bool = False
    cursor: Leaf | None = None
    more: Leaf | None = None  # with True or False as its value
    says_last: bool = False
    total: int | None = None
    count: int | None = None  # the total for some APIs, and the page's own length for others
    pages: int | None = None
    page: Leaf | None = None
    offset: Leaf | None = None
    limit: int | None = None
    has_empty_pointer: bool = False  # a next link or cursor that is null

    @property
    def has_more(self) -> bool:
        return bool(self.more and self.more.value)

    @property
    def is_paged(self) -> bool:
        return bool(
            self.link
            or self.cursor
            or self.more
            or self.page
            or self.offset
            or self.has_empty_pointer
            or self.pages is not None
        )


def envelope_in(body: Any) -> dict[str, Any] | None:
    """Some APIs wrap their envelope in an array, as [envelope, records] or [envelope]."""
    if not isinstance(body, list) or not 1 <= len(body) <= 2 or not isinstance(first := body[0], dict) or "id" in first:
        return None
    if len(body) == 2:
        return first if isinstance(body[1], list) else None
    return (
        first if any(isinstance(value, list) for value in first.values()) and read_signals(first, {}).is_paged else None
    )


def _leaves(body: Any) -> Iterator[Leaf]:
    """Every member outside the arrays, the shallowest first."""
    body = envelope_in(body) or body
    level: list[tuple[tuple[str, ...], Any]] = [((), body)] if isinstance(body, dict) else []
    for _ in range(6):
        members = [
            Leaf((*keys, key), value, beside_list=has_list)
            for keys, parent in level
            for has_list in [any(isinstance(sibling, list) for sibling in parent.values())]
            for key, value in parent.items()
        ]
        yield from members
        level = [
            (leaf.keys, leaf.value)
            for leaf in members
            if isinstance(leaf.value, dict) and not _UNRELATED.fullmatch(simple(leaf.bare))
        ]


def _header_leaves(headers: Mapping[str, str]) -> Iterator[Leaf]:
    for name, value in headers.items():
        if name == "x-pagination":  # ASP.NET's custom: the envelope, as JSON
            with contextlib.suppress(ValueError, RecursionError):
                yield from _leaves(json.loads(value))
        elif re.search("next|continu|total|pag|cursor|more", name):
            yield Leaf((name,), value, in_header=True)


def header_link(headers: Mapping[str, str]) -> str | None:
    for target, parameters in re.findall(r'<([^>]*)>((?:"[^"]*"|[^<"])*)', headers.get("link", "")):
        rel = re.search(r'(?i);\s*rel\s*=\s*(?:"([^"]*)"|([^\s;,]+))', parameters)
        # Sentry always sends a next link, and marks the one that has nothing behind it.
        if rel and "next" in (rel[1] or rel[2] or "").lower().split() and 'results="false"' not in parameters:
            return str(target)
    return None


def read_signals(body: Any, headers: Mapping[str, str]) -> Signals:
    signals = Signals(has_empty_pointer=bool(re.search(r'rel="?(prev|first|last|next)', headers.get("link", ""))))
    if link := header_link(headers):
        signals.link = Leaf(("Link",), link, in_header=True)
    if match := re.fullmatch(r"(?!bytes).*/(\d+)", headers.get("content-range", "")):
        signals.total = int(match[1])
    weak: list[Leaf] = []
    for leaf in [*_leaves(body), *_header_leaves(headers)]:
        name = simple(leaf.bare)
        if name == "relation" and leaf.value == "gte":  # Elasticsearch's total is then a lower bound
            signals.total = None
        elif (
            not _BOOKMARK.fullmatch(name)
            and not _note_flag(signals, leaf, name)
            and not _note_pointer(signals, leaf, name, weak)
        ):
            _note_number(signals, leaf, name)
    if not signals.has_empty_pointer and not signals.cursor:
        signals.cursor, signals.cursor_is_weak = next(filter(_is_set, weak), None), True
    signals.has_empty_pointer |= any(re.search("cursor|after|page|marker", simple(leaf.bare)) for leaf in weak)
    return signals


def _is_set(leaf: Leaf) -> bool:
    return bool(leaf.value) and leaf.value not in (-1, "0", "null")


def _note_flag(signals: Signals, leaf: Leaf, name: str) -> bool:
    value = truth(leaf.value)
    if value is None and _MORE.fullmatch(name) and whole(leaf.value) is not None:
        value = bool(whole(leaf.value))
    if value is None:
        return False
    if _MORE.fullmatch(name) or _LAST.fullmatch(name) or (name == "next" and value):
        more = value != bool(_LAST.fullmatch(name))
        about_the_page = len(leaf.keys) == 1 or leaf.beside_list or _PAGING_PARENT.fullmatch(simple(leaf.keys[-2]))
        if (more or about_the_page) and not signals.has_more:
            signals.more, signals.says_last = leaf._replace(value=more), not more
    elif _MAYBE_MORE.fullmatch(name) or _MAYBE_LAST.fullmatch(name):
        signals.more = signals.more or leaf._replace(value=value != bool(_MAYBE_LAST.fullmatch(name)))
    return True


def _note_pointer(signals: Signals, leaf: Leaf, name: str, weak: list[Leaf]) -> bool:
    value = leaf.value
    if isinstance(value, list) and name in ("links", "link"):
        for entry in filter(lambda entry: isinstance(entry, dict), value):
            target = entry.get("href") or entry.get("url") or entry.get("uri")
            if str(entry.get("rel") or entry.get("relation")).lower() == "next" and isinstance(target, str):
                signals.link = signals.link or leaf._replace(value=target)
        return True
    under_next = len(leaf.keys) > 1 and bool(_LINK.fullmatch(simple(leaf.keys[-2])))
    link_like = bool(_LINK.fullmatch(name) or (under_next and _LINK_INSIDE.fullmatch(name)))
    cursor_like = bool(_CURSOR.fullmatch(name)) or (under_next and not link_like and not LIMIT.fullmatch(name))
    if link_like and isinstance(value, dict):
        return True  # its members follow
    if (
        link_like
        and isinstance(value, str)
        and value
        and (not cursor_like or re.match(r"https?://|\.{0,2}/.*[^=]$|[^=]*\?.", value))
    ):
        signals.link = signals.link or leaf
    elif link_like or cursor_like:
        if _is_set(leaf):
            signals.cursor = signals.cursor or leaf
        else:
            signals.has_empty_pointer = True
    elif (_MAYBE_CURSOR.fullmatch(name) and not isinstance(value, dict)) or (
        name == "offset" and isinstance(value, str) and whole(value) is None
    ):
        weak.append(leaf)
    else:
        return False
    return True


def _note_number(signals: Signals, leaf: Leaf, name: str) -> None:
    if (number := whole(leaf.value)) is None:
        return
    parent = simple(leaf.keys[-2]) if len(leaf.keys) > 1 else ""
    if _PAGES.fullmatch(name) or (parent, name) in (("pages", "total"), ("pages", "count")):
        signals.pages_is_last_number |= name == "lastpage"
        signals.pages = number if signals.pages is None else signals.pages
    elif _TOTAL.fullmatch(name) or (parent, name) == ("total", "value"):
        signals.total = number if signals.total is None else signals.total
    elif _COUNT.fullmatch(name):
        signals.count = number if signals.count is None else signals.count
    elif PAGE.fullmatch(name) or (
        name in ("number", "current") and (parent.startswith("pag") or signals.pages is not None)
    ):
        signals.page = signals.page or leaf._replace(value=number)
    elif OFFSET.fullmatch(name) or (name == "start" and number <= 1):
        signals.offset = signals.offset or leaf._replace(value=number)
    elif LIMIT.fullmatch(name):
        signals.limit = signals.limit or number
