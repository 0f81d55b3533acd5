"""Reads an API page by page, until a plan says that it has ended and the checks agree."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Generator, Iterable, Iterator
from typing import Any

from shared.core import exact, urls
from shared.core.errors import Failure, Refusal
from shared.core.spool import Spool
from shared.sources.rest import completeness
from shared.sources.rest.advance import Advance, End
from shared.sources.rest.client import Api, Call
from shared.sources.rest.completeness import Tally
from shared.sources.rest.detect import detect, is_repeat
from shared.sources.rest.document import Download, LongArray, download, length_of, parse
from shared.sources.rest.paths import MISSING
from shared.sources.rest.plan import Page, Plan
from shared.sources.rest.prefetch import Prefetcher
from shared.sources.rest.records import RecordsPath, find_records, refuse_error
from shared.sources.rest.signals import read_signals


class Pager:
    def __init__(
        self,
        api: Api,
        call: Call,
        plans: list[Plan],
        records: RecordsPath | None,
        *,
        check_total: bool = True,
        missing_is_empty: bool = False,
        concurrency: int = 1,
    ) -> None:
        self.api, self.call, self.records = api, call, records
        self._plans, self.plan = plans, plans[0]
        self._detects = self.plan.method == "auto"
        self._missing_is_empty = missing_is_empty
        self._prefetcher = Prefetcher(lambda call, number: self.download(call, self._what(number)), concurrency)
        self.tally = Tally(check_total, allows_extra=self.plan.method == "range")
        self.end: End | None = None

    @property
    def _advance(self) -> Advance:
        return Advance(self.api.run, self.call, self.plan, self.tally)

    def report(self) -> dict[str, Any]:
        return {
            "method": "none" if self.plan.method == "auto" else self.plan.method,
            "parameter": self.plan.parameter,
            "collectionReference": self.records.text if self.records else None,
            "stopReason": self.end.reason if self.end else None,
            "total": self.tally.total,
        }

    def batches(self) -> Generator[list[Any], None, None]:
        with contextlib.closing(self._prefetcher):
            yield from self._batches()

    def _batches(self) -> Iterator[list[Any]]:
        page = self._fetch(self._first_call())
        while True:
            self.tally.add(page, self.plan)
            self.api.run.count("pagesRead")
            for batch in self.records.batches(self.api.run, page.array) if self.records else ():
                if batch:
                    page.last = batch[-1]
                    if page.may_nest_pages:
                        self._warn_of_nested_pages(batch)
                    yield batch
            if page.spool:
                page.spool.close()
            following = self._second(page) if self.tally.pages == 1 else self._following(page)
            if isinstance(following, End):
                self.finish(page, following)
                self.end = following
                return
            page = following

    def _first_call(self) -> Call:
        plan, call = self.plan, self.call
        for _, slot in plan.carries:
            call = slot.put(call, "") if slot.where == "placeholder" else call
        return plan.counter.put(call, plan.start) if plan.counter and not plan.guessed else call

    def _second(self, first: Page) -> Page | End:
        """Settles on a plan."""
        if self._detects:
            rules = {"stops": self.plan.stops, "total": self.plan.total, "max_requests": self.plan.max_requests}
            self._plans = [dataclasses.replace(plan, **rules) for plan in detect(first)] or self._plans  # type: ignore[arg-type]
        tried: set[Call] = set()
        for plan in self._plans:
            self.plan = plan
            call = self._advance.next_call(first)
            if not self.plan.guessed or (isinstance(call, End) and not tried):
                return self._following(first)
            if isinstance(call, Call) and call not in tried:
                tried.add(call)
                if second := self._try(first, call):
                    return second
        names = ", ".join(dict.fromkeys(str(plan.parameter) for plan in self._plans))
        sign = (
            completeness.sign_of_more(first, self.tally) or 'may not be the last. Set "pagination", to "none" if it is'
        )
        raise completeness.unfollowed(self.tally, f"{sign}. Sending {names} brought no new page")

    def _try(self, first: Page, call: Call) -> Page | None:
        try:
            second = self._fetch(call)
        except Refusal as refusal:
            if refusal.their_status in (400, 404, 422):
                return None
            raise
        promised = first.signals.has_more or self.tally.rows < (self.tally.total or 0)
        if not second.length and promised and not second.signals.cursor:
            return None
        return None if is_repeat(first, second) else second

    def _following(self, page: Page) -> Page | End:
        call = self._advance.next_call(page)
        return call if isinstance(call, End) else self._fetch(call, self._advance.expected_calls(page))

    def finish(self, last: Page, end: End) -> None:
        plan, tally = self.plan, self.tally
        exhausted = plan.counter is not None and not last.length and not last.signals.has_more
        if (
            not end.certain
            and not exhausted
            and (sign := completeness.sign_of_more(last, tally, plan.method == "nextLink"))
        ):
            if plan.method != "none" or tally.check_total:
                way_out = '. To take this page alone, set "checkTotal" to false too' * (plan.method == "none")
                raise completeness.unfollowed(tally, sign + way_out)
            self.api.run.warn("Only one page was read, as asked, although the source has more.")
        pointers = [probe for probe in (plan.link, *(probe for probe, _ in plan.carries)) if probe]
        may_be_misspelt = end.reason == "stop condition" or any(probe(last) is MISSING for probe in pointers)
        if (self._detects or may_be_misspelt) and not end.certain:
            completeness.check_lone_page(last, tally)
        if tally.has_shifted:
            self.api.run.warn(
                "The total grew between numbered pages, so a row may appear twice, and the newest may wait for the next run."
            )
        completeness.check_total(tally, plan.start if plan.method == "offset" and plan.start > 1 else 0)

    def _what(self, number: int) -> str:
        return f"Page {number} of {urls.shown(self.call.url)}"

    def _fetch(self, call: Call, expected: Iterable[Call] = ()) -> Page:
        number = self.tally.pages + 1
        return self._page(call, self._prefetcher.get(call, number, expected), self._what(number))

    def download(self, call: Call, what: str) -> Download:
        return self.api.fetch(call, what, download)

    def _outline(self, spool: Spool) -> Any:
        from shared.sources.rest.large import outline

        return outline(self.api.run, spool)

    def _page(self, call: Call, fetched: Download, what: str) -> Page:
        body = parse(fetched, self._outline)
        page = Page(
            call, fetched.url, fetched.status, fetched.headers, body, [], 0, b"", read_signals(body, fetched.headers)
        )
        if fetched.status != 204:
            page.array = self.locate(page, what)
            page.length = length_of(page.array)
        if isinstance(fetched.content, bytes):
            page.digest = self.digest(page)
            # A quick look, allowing for the page's own link.
            marks = sum(fetched.content.count(mark) for mark in (b"@odata.nextLink", b"has_more", b"hasNextPage"))
            page.may_nest_pages = marks > (isinstance(body, dict) and "@odata.nextLink" in body)
        elif page.length and not isinstance(page.array, LongArray):
            message = f"{what} is over 6 MiB, so collectionReference must lead by plain names to one array. Change it."
            raise Failure(413, "ResponseTooLarge", message)
        else:
            page.digest, page.spool = fetched.digest, fetched.content
        return page

    def digest(self, page: Page) -> bytes:
        """Its two ends are enough to tell one page from another."""
        return hashlib.sha256(exact.encode([page.length, page.array[:50], page.array[-50:]])).digest()[:16]

    def locate(self, page: Page, what: str) -> list[Any]:
        body = page.body
        is_record = self.records is not None and self.records.text == "$" and isinstance(body, dict) and len(body) > 2
        if not is_record:
            refuse_error(self.api.run, body, what)
        self.records = self.records or find_records(self.api.run, body, page.signals.is_paged)
        if self.records.text == "$" and isinstance(body, dict) and self._detects:
            page.signals = read_signals(None, page.headers)  # a record's own fields say nothing about paging
        array = self.records.locate(body)
        if isinstance(array, list):
            return array
        if self._missing_is_empty:
            return []
        is_later = self.tally.pages > 0
        if is_later and (any(stop.holds(page) for stop in self.plan.stops) or (array is None and self.plan.counter)):
            return []
        if array is not MISSING and not is_later and page.signals.total == 0:
            return []
        keys = ", ".join(list(body)[:20]) if isinstance(body, dict) else "none"
        raise Failure(
            422,
            "RecordsMissing",
            f"{what} has no records at {self.records.text} (its keys: {keys}). Check collectionReference. If this API leaves out an empty list, set missingIsEmpty.",
        )

    def _warn_of_nested_pages(self, records: list[Any]) -> None:
        text = exact.encode(records)
        for mark in (b'@odata.nextLink":"', b'"has_more":true', b'"hasNextPage":true'):
            if (at := text.find(mark)) >= 0:
                key = text[text.rfind(b'"', 0, at + 1) + 1 : text.index(b'":', at)].decode()[:100]
                self.api.run.warn(
                    f"A list inside the records has further pages ({key}), which were not read. Use forEach to read them."
                )
