"""A way of paging. Detection, `pagination` and ADF's `paginationRules` all come down to one of these."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import parse_qsl, quote

from shared.core import exact, urls
from shared.core.errors import bad_request
from shared.core.spool import Spool
from shared.sources.rest.client import Call
from shared.sources.rest.paths import MISSING, parse_path
from shared.sources.rest.signals import Signals

Method = Literal["auto", "none", "nextLink", "cursor", "offset", "page", "range"]
FORM = "application/x-www-form-urlencoded"


@dataclass
class Page:
    call: Call
    url: str  # after redirects
    status: int
    headers: Mapping[str, str]
    body: Any
    array: list[Any]
    length: int
    digest: bytes
    signals: Signals
    spool: Spool | None = None  # holds a large page until its records have been read
    may_nest_pages: bool = True
    last: Any = None  # the last record, once they have been read


Probe = Callable[[Page], Any]  # gives MISSING when the page has no such thing


def body_probe(path: str) -> Probe:
    parsed = parse_path(path)
    return lambda page: parsed.get(page.body)


def header_probe(name: str) -> Probe:
    return lambda page: page.headers.get(name.lower(), MISSING)


def record_probe(path: str) -> Probe:
    parsed = parse_path(path)
    return lambda page: parsed.get(page.last)


def is_absent(value: Any) -> bool:
    return value is MISSING or value is None or value is False or value in ("", [], {})


def body_of(call: Call) -> Any:
    """The request's body as an object, or None if it is not one."""
    if (call.header("content-type") or "").startswith(FORM):
        return dict(parse_qsl((call.body or b"").decode()))
    try:
        body = exact.decode(call.body or b"{}")
    except exact.DecodeError:
        return None
    return body if isinstance(body, dict) else None


@dataclass(frozen=True)
class Slot:
    """A place in the request for a cursor or number."""

    where: Literal["query", "header", "body", "placeholder"]
    name: str

    def get(self, call: Call) -> Any:
        if self.where == "body":
            return parse_path(self.name).get(body_of(call))
        return call.header(self.name) if self.where == "header" else urls.query_of(call.url).get(self.name)

    def put(self, call: Call, value: Any) -> Call:
        text = exact.as_text(value)
        if self.where == "query":
            return call.to(urls.with_params(call.url, {self.name: text}))
        if self.where == "header":
            return call.with_headers({self.name: text})
        return self._in_body(call, value) if self.where == "body" else self._for_placeholder(call, text)

    def _in_body(self, call: Call, value: Any) -> Call:
        if (call.header("content-type") or "").startswith(FORM):
            form = urls.with_params(f"?{(call.body or b'').decode()}", {self.name: exact.as_text(value)})
            return dataclasses.replace(call, body=form[1:].encode())
        body = inner = body_of(call)
        *parents, key = self.name.removeprefix("$.").split(".")
        for parent in parents:
            inner = inner.setdefault(parent, {}) if isinstance(inner, dict) else None
        if call.method != "POST" or not isinstance(inner, dict):
            raise bad_request(f"To send {self.name} in the body, use method POST with a JSON object as body.")
        inner[key] = value
        return dataclasses.replace(call, body=exact.encode(body))

    def _for_placeholder(self, call: Call, text: str) -> Call:
        mark = f"{{{self.name}}}"
        url = re.sub(f"{re.escape(mark)}|{re.escape(quote(mark))}", quote(text, safe=""), call.url)
        headers = tuple((name, value.replace(mark, text)) for name, value in call.headers)
        body = call.body and call.body.replace(mark.encode(), exact.encode(text)[1:-1])
        return Call(url, call.method, headers, body)

    def is_in(self, call: Call) -> bool:
        return self.put(call, "") != call


@dataclass(frozen=True)
class Stop:
    """A rule of the user's that ends the read."""

    holds: Callable[[Page], bool]
    on_absence: bool = False  # a misspelt path would hold too, so other signs of more are still checked


@dataclass(frozen=True)
class Plan:
    method: Method
    link: Probe | None = None  # None: wherever links usually are
    carries: tuple[tuple[Probe, Slot], ...] = ()  # cursors
    counter: Slot | None = None
    start: int = 0
    step: int = 1
    end: int | None = None
    stops: tuple[Stop, ...] = ()
    total: Probe | None = None
    max_requests: int | None = None
    guessed: bool = False  # to be trusted only once it has fetched a new page

    @property
    def parameter(self) -> str | None:
        slot = self.counter or next((slot for _, slot in self.carries), None)
        return slot.name if slot else None
