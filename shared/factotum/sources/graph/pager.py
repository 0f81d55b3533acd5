"""Pages through a Graph route, and removes the annotations from its records."""

import dataclasses
from collections.abc import Generator, Sequence
from typing import Any

from factotum.clients.api import Api, Call
from factotum.clients.graph.client import check_link
from factotum.contracts.api_plan import ApiPlan
from factotum.contracts.page import EnvelopeField, Page, PagingHints, Total, Trust
from factotum.contracts.reader import LayoutDetector, ReadOptions
from factotum.core.codes import Code
from factotum.core.errors import Failure, Refusal, Restart
from factotum.core.records import as_list
from factotum.core.text import exact
from factotum.core.text.words import as_count
from factotum.guards.envelope import no_records
from factotum.sources.graph.query import Route
from factotum.sources.rest.decoding import Decoder
from factotum.sources.rest.document import Download
from factotum.sources.rest.paging.pager import Pager
from factotum.sources.rest.paging.reader import PageReader
from factotum.sources.rest.paging.styles import NextLink
from factotum.sources.rest.records_path import Located, records_path

TYPE = "@odata.type"
NEXT_LINK = "@odata.nextLink"
_RESTARTS = 2
_REPORT_CSV = ReadOptions(columnDelimiter=",", skipLineCount=0, skipFooterCount=0, dropTotals=False)


def is_one_object(body: Any) -> bool:
    """Tell whether a body is an entity, or a singleton such as mailboxSettings, and not a page of a list."""
    if not isinstance(body, dict) or body.get(NEXT_LINK):
        return False
    if "id" in body or str(body.get("@odata.context")).endswith("/$entity"):
        return True
    has_list = "value" in body and (body["value"] is None or isinstance(body["value"], list))
    return "@odata.context" in body and not has_list and not all(key.startswith("@") for key in body)


class _GraphReader(PageReader):
    """A reader of Graph's envelope. It tries other forms of the first request, and replaces expired page tokens."""

    def __init__(self, api: Api, plan: ApiPlan, decoder: Decoder, calls: list[Call]) -> None:
        super().__init__(api, plan, decoder)
        self.first_call, *self._other_calls = calls
        self.last_page: Page | None = None
        self._last_call = self.first_call

    def download(self, call: Call, what: str) -> Download:
        call = self.first_call if self.last_page is None else call.with_headers(dict(self.first_call.headers))
        check_link(self.api, call.url)
        try:
            fetched = super().download(call, what)
        except Refusal as refusal:
            fetched = self._recover_from(refusal, what)
        self._last_call = self.first_call if self.last_page is None else call
        return fetched

    def _recover_from(self, refusal: Refusal, what: str) -> Download:
        if self.last_page is None and refusal.service_code == "Request_UnsupportedQuery" and self._other_calls:
            self.first_call = self._other_calls.pop(0)
            return self.download(self.first_call, what)
        if self.last_page is None or "PageToken" not in refusal.service_code:
            raise refusal
        if "NotFound" in refusal.service_code and (fetched := self._download_by_fresh_link(self.last_page, what)):
            return fetched
        message = f"Graph's page token expired in {_RESTARTS + 1} reads in a row. Narrow the export with filter. {refusal.message}"
        raise Restart(Failure(Code.PAGE_TOKEN_EXPIRED, message), _RESTARTS)

    def _download_by_fresh_link(self, last: Page, what: str) -> Download | None:
        """Ask for the last page again to get a working link, because the link in a retried response can be dead."""
        again = super().download(self._last_call, what)
        body = exact.decode(again.content) if isinstance(again.content, bytes) else {}
        if body.get("value") != list(last.entries.sample) or NEXT_LINK not in body:
            return None
        check_link(self.api, body[NEXT_LINK])
        try:
            return super().download(self.first_call.to(body[NEXT_LINK]), what)
        except Refusal as refusal:
            if "PageToken" not in refusal.service_code:
                raise
            return None

    def page(self, call: Call, fetched: Download, what: str) -> Page:
        self.last_page = super().page(call, fetched, what)
        return self.last_page

    def locate(self, call: Call, body: Any, what: str) -> Located:
        records = self.records or records_path("$" if is_one_object(body) or isinstance(body, list) else "$.value")
        self.plan = dataclasses.replace(self.plan, records_path=records.text)
        located = records.locate(self.api.run, body)
        if located.array is None:
            raise no_records(body, f"{what} has no records at {records.text}", "Check the route.")
        return located

    def hints(self, page: Page) -> PagingHints:
        """Read Graph's hints. Only its link says whether there is more, and only its first page has the total."""
        body = page.body if isinstance(page.body, dict) else {}
        link = EnvelopeField((NEXT_LINK,), body.get(NEXT_LINK))
        total = as_count(body.get("@odata.count")) if self.last_page is None else None
        totals = [] if total is None else [Total(Trust.NAMED, "@odata.count", total)]
        if page.status == 204:
            return PagingHints()
        if not link.value:
            return PagingHints(no_next=link, totals=totals)
        return PagingHints(link=link, more=link, totals=totals)

    def digest(self, page: Page) -> int:
        # With a narrow $select, different pages can have the same content.
        return hash((page.digest, page.hints.link))


class GraphPager(Pager):
    """A pager that follows a route's next links, and yields its records without their annotations."""

    def __init__(
        self,
        api: Api,
        route: Route,
        *,
        check_total: bool = True,
        calls: list[Call] | None = None,
        detector: LayoutDetector | None = None,
    ) -> None:
        """Start a read. Only a route that may answer with a file, such as a report, needs a `detector`."""
        # Most reports are CSV, with a content type that does not say so.
        decoder = Decoder(detector, _REPORT_CSV, fallback="csv") if route.is_report else Decoder(detector)
        plan = ApiPlan(key_path=("id",), paginator=NextLink(), check_total=check_total, watches_rows=False)
        self._graph = _GraphReader(api, plan, decoder, calls or route.calls())
        super().__init__(self._graph, self._graph.first_call)
        self.route = route

    @property
    def last_page(self) -> Page | None:
        return self._graph.last_page

    @property
    def first_call(self) -> Call:
        """Return the form of the first request that Graph accepted."""
        return self._graph.first_call

    def settings(self) -> dict[str, Any]:
        return {}

    def packed_batches(self) -> Generator[Sequence[Any], None, None]:
        yield from map(self.without_annotations, self.as_sent())

    def as_sent(self) -> Generator[list[Any], None, None]:
        """Yield the records with their annotations."""
        yield from map(as_list, super().packed_batches())

    def without_annotations(self, batch: list[Any]) -> list[Any]:
        """Remove the annotations from a batch of this route's records."""
        if self.route.path.lower().endswith("/$ref"):  # a reference has only its annotation
            return [{"@odata.id": record.get("@odata.id")} | without_annotations(record) for record in batch]
        if b'"@' not in (text := exact.encode(batch)) and b"@odata." not in text:
            return batch
        collection = self.route.path.lower().removesuffix("/delta").rpartition("/")[2]
        return [without_annotations(record, f"#microsoft.graph.{collection.removesuffix('s')}") for record in batch]


def without_annotations(value: Any, own_type: str | None = None) -> Any:
    """Remove annotations, which include signed download URLs. Keep a row's type unless it is `own_type`."""
    if isinstance(value, list):
        return [without_annotations(element, "") for element in value]
    if not isinstance(value, dict):
        return value
    keeps_type = own_type is not None and str(value.get(TYPE)).lower() != own_type
    return {
        key: without_annotations(inner)
        for key, inner in value.items()
        if not _is_annotation(key) or (key == TYPE and keeps_type)
    }


def _is_annotation(key: str) -> bool:
    """Tell whether a key is an annotation. `@removed` is data, and so is the next link of a list in a record."""
    is_data = key == "@removed" or (key.endswith(NEXT_LINK) and key != NEXT_LINK)
    return ("@odata." in key or key.startswith("@")) and not is_data
