"""Runs the page loop, which obeys a plan and shows every page to the guards."""

import contextlib
import dataclasses
import functools
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import islice
from typing import Any, final

from factotum.clients import http
from factotum.clients.api import Call
from factotum.contracts.page import Entries, Page, keys_of
from factotum.contracts.paginator import End, Numbering, Position
from factotum.core.caller import thread_pool
from factotum.core.codes import Code
from factotum.core.errors import Failure, Outage, Refusal, ignoring, position_expired
from factotum.core.parallel import wait_to_parse
from factotum.core.records import as_list
from factotum.core.text import exact, urls
from factotum.core.text.exact import Json
from factotum.core.text.paths import path_text
from factotum.guards.completeness import CompletenessCheck, ReadOn
from factotum.guards.counts import ReadCounts, may_be_repeated
from factotum.guards.end_marks import is_past_range
from factotum.guards.findings import Findings, SearchResult
from factotum.guards.movement import Move, compare
from factotum.guards.reported_errors import codes_in, refuse_changed_code
from factotum.guards.shifts import ShiftGuard
from factotum.sources.rest.document import Download
from factotum.sources.rest.paging.prober import REFUSALS, Prober
from factotum.sources.rest.paging.reader import PageReader
from factotum.sources.rest.paging.start import PagingDetector, choose_paginator
from factotum.sources.rest.paging.styles import SinglePage
from factotum.sources.rest.records_path import WHOLE_ARRAY

# Sent only after a 406. Rails answers in HTML to any Accept header that has */* among other types.
_JSON_API_OR_ANY = "application/vnd.api+json, */*;q=0.1"
_STOPS_THE_RUN = (Code.CANCELLED, Code.DEADLINE_EXCEEDED, Code.LEASE_LOST)


class Pager:
    """One read of one list. The paginator says where the next page is, and the guards say whether to go there."""

    def __init__(
        self,
        reader: PageReader,
        call: Call,
        detector: PagingDetector | None = None,
        findings: Findings | None = None,
        *,
        concurrency: int = 1,
        given_settings: Json | None = None,
    ) -> None:
        """Take the first request. `given_settings` are the caller's paging fields, which the reply repeats."""
        self.api, self.original_call, self.detector = reader.api, call, detector
        self.findings = findings or Findings()
        self._concurrency, self._given_settings = concurrency, given_settings or {}
        self._begin(reader, call)

    def _begin(self, reader: PageReader, call: Call) -> None:
        self.reader, self.call = reader, call
        # These do not refer to the pager. In a cycle, each child's pages would stay until the next collection.
        label = self._page_label = functools.partial(_page_label, self._url_to_show(call))
        self._prefetcher = Prefetcher(lambda call, number: reader.download(call, label(number)), self._concurrency)
        self._given = reader.plan.paginator
        self._paginator = self._given or SinglePage()
        self._counts = ReadCounts(reader.plan)
        self._completeness: CompletenessCheck  # the first page sets both guards
        self._shifts: ShiftGuard
        self._second: Page | None = None  # fetched by a probe
        self._digests: set[int] = set()
        self._key_has_worked = False
        self.end: End | None = None

    def _url_to_show(self, call: Call) -> str:
        """Return a request's URL for messages. A child's URL is made from its parent's data."""
        url = urls.for_message(call.url)
        return self.api.run.secrets.quote(url) if self.findings.is_shared else url

    @property
    def pages_read(self) -> int:
        return self._counts.pages

    @final
    def batches(self) -> Generator[list[Any], None, None]:
        """Yield the rows of `packed_batches` as plain values, which the caller may change."""
        with contextlib.closing(self.packed_batches()) as batches:
            yield from map(as_list, batches)

    def packed_batches(self) -> Generator[Sequence[Any], None, None]:
        """Yield the rows of every page, and end only when the guards accept the read as complete."""
        with contextlib.closing(self._prefetcher), contextlib.closing(self.reader.recorder):
            page: Page | End = self._start()
            position: Position = {}
            while isinstance(page, Page):
                yield from self._rows(page, position)
                following = self._paginator.advance(page, position)
                self._shifts.check_pointer(page, position, following)
                verdict = self._completeness.check_page(page, position, following)
                position = following or position
                self._save_progress(page)
                page = verdict if isinstance(verdict, End) else self._next_or_resumed_page(page, position, verdict)
            self.reader.recorder.release()
            self._completeness.check_read(self._shifts)
            self.end = page
        if self.findings.is_shared and self._shows_most_among_children():
            self.findings.settings = self.settings()

    def report(self) -> Json:
        """Describe the read for the reply's `paging`."""
        total = self._counts.total
        return {
            "method": self._paginator.method,
            "protocol": self.reader.protocol.name,
            "responseFormat": self.reader.decoded.format,
            "parameter": self._paginator.parameter,
            "collectionReference": self.reader.plan.records_path,
            "stopReason": self.end.reason if self.end else None,
            "evidence": self.end.evidence if self.end else None,
            "total": total.rows if total else None,
            "probes": self.findings.probes,
            "settings": self.settings(),
        }

    def settings(self) -> Json:
        """Return the request fields that fix what this read has proved, and are safe on any later day."""
        plan = self.reader.plan
        settings: Json = {"collectionReference": plan.records_path} if plan.records_path else {}
        if plan.records_path == "$" and self.reader.has_read_a_bare_array and not plan.records_are_declared:
            settings["collectionReference"] = WHOLE_ARRAY
        if plan.columns and plan.columns.header:
            settings["firstRowAsHeader"] = True
        if "paginationRules" in self._given_settings:
            return settings | self._given_settings
        pagination = dict(self._given_settings.get("pagination", {}))
        # A parameter that has only brought an empty page may be the wrong one.
        is_proved = self._given or self._paginator is not self.findings.paginator or self.findings.has_moved_rows
        if (self._paginator.is_paged and is_proved) or plan.reads_one_page:
            pagination.pop("probe", None)
            pagination |= self._paginator.settings()
        elif not self._given:
            # A lone page keeps its probes, because the list may have pages on a day when it is longer.
            pagination["type"] = "auto"
        if self.reader.protocol.marks:
            pagination["protocol"] = self.reader.protocol.name
        if self._paginator.is_paged and is_proved and plan.key_path and self._key_has_worked:
            pagination["keyPath"] = path_text(plan.key_path)
        return settings | {"pagination": pagination}

    def _shows_most_among_children(self) -> bool:
        if self.findings.paginator:
            return self._paginator == self.findings.paginator
        return self._counts.longest >= self.findings.longest_page

    def _start(self) -> Page:
        """Read the first page, complete the plan, and set up the guards."""
        reader, findings = self.reader, self.findings
        reader.past_records_path = findings.past.records_path
        prober = Prober(reader, self._first_page())
        if prober.first.length:
            findings.codes = findings.codes or ({} if prober.first.is_one_record else codes_in(prober.first.body))
        else:
            refuse_changed_code(
                self.api.run, findings.codes or findings.past.codes, prober.first.body, self._page_label(1)
            )
        known, first_length = findings.paginator, prober.first.length
        try:
            outcome = choose_paginator(prober, self.call, findings, self.detector)
        finally:
            findings.probes += prober.sent
        first, search = outcome.first, None
        if isinstance(outcome, SearchResult):
            self._paginator, search = SinglePage(), outcome
        else:
            self._paginator, self._second = outcome.paginator, outcome.second
        if self._paginator is known and self._paginator.request(self.call, {}) != first.call:
            first = self._fetch(self._paginator.request(self.call, {}))  # naming a page can change its size
        plan = reader.plan = dataclasses.replace(reader.plan, paginator=self._paginator)
        findings.longest_page = max(findings.longest_page, first.length)
        findings.first_row = findings.first_row or _digest_of_first_row(first)
        self._counts.note_start(first, self._paginator, first_length)
        self._completeness = CompletenessCheck(self.api.run, plan, self._counts, findings, search)
        self._shifts = ShiftGuard(self.api.run, plan, findings, first, self.call)
        return first

    def _first_page(self) -> Page:
        """Fetch the first page. If the API is known to number its pages, the request has the first number."""
        findings = self.findings
        past = None if self._given else findings.paginator_to_confirm
        # A number of the caller's own, such as an incremental cursor, is never replaced.
        if past and (numbering := past.numbering) and numbering.slot.get(self.call) is None:
            with ignoring(*REFUSALS):  # the API may no longer take that parameter
                return self._checked_start(self._fetch(past.request(self.call, {})), numbering)
        opening = (findings.paginator and findings.paginator.numbering) or self._paginator
        try:
            return self._fetch(opening.request(self.call, {}))
        except Refusal as refusal:
            if refusal.service_status != 406 or self.call.header("accept") != "application/json":
                raise
        self.call = self.original_call = self.call.with_headers({"Accept": _JSON_API_OR_ANY})
        return self._fetch(opening.request(self.call, {}))

    def _checked_start(self, numbered: Page, numbering: Numbering) -> Page:
        """Return a page 1 if the API still counts from 1. Otherwise return the answer to the caller's own request."""
        starts_as_before = numbered.length and _digest_of_first_row(numbered) == self.findings.past.first_row
        if numbering.start == 0 or starts_as_before or not may_be_repeated(numbered, self.reader.plan):
            return numbered
        self.findings.probes += 1
        plain = self._fetch(self.call)
        return numbered if compare(plain, numbered, frozenset()).move is Move.SAME else plain

    def _rows(self, page: Page, position: Position) -> Iterator[Sequence[Any]]:
        reader, findings = self.reader, self.findings
        entries = self._shifts.without_overlap(page, position)
        self._counts.add(page, entries.length)
        self._shifts.start_page(page, self._counts)
        self._key_has_worked = self._key_has_worked or page.key is not None
        if self._paginator.is_paged:
            self._digests.add(reader.digest(page))
        self.api.run.report.progress.pages_read.add()
        if page.length and reader.plan.records_path and not reader.plan.records_are_declared:
            findings.note_records_path(reader.plan.records_path)
        if page.length and not page.entries.is_streamed:
            page.last_entries = page.entries.sample[-1:]
        for rows in filter(None, reader.rows(page, self._new_entries(page, entries))):
            page.last_rows = rows[-1:]
            findings.has_locale_text = reader.decoded.has_locale_text
            findings.is_xml = reader.decoded.format == "xml"
            yield rows
        page.close()

    def _new_entries(self, page: Page, entries: Entries) -> Iterator[Sequence[Any]]:
        for batch in filter(None, entries.batches()):
            page.last_entries = batch[-1:]
            yield self._shifts.new_entries(batch)

    def _save_progress(self, page: Page) -> None:
        """Save the pages from which a later worker could continue.

        Under a pointer, that worker asks for the latest page again, to check that the pointer still leads there.
        """
        recorder = self.reader.recorder
        if self._paginator.numbering:
            recorder.release()
        elif self.pages_read > 1 and self._shifts.server_keeps_position:
            recorder.save_only_whole()
        elif self.pages_read > 2 and page.length:
            recorder.release_up_to(page)

    def _next_or_resumed_page(self, last: Page, position: Position, verdict: ReadOn) -> Page | End:
        """Read the next page. Start over if the last page was an earlier worker's, and its pointer has expired."""
        recorder = self.reader.recorder
        if not recorder.last_was_replayed or self._paginator.numbering:
            return self._next_page(last, position, verdict)
        try:
            page = self._next_page(last, position, verdict)
        except Failure as failure:
            if recorder.last_was_replayed or isinstance(failure, Outage) or failure.code in _STOPS_THE_RUN:
                raise
            raise position_expired() from None
        if not recorder.last_was_replayed and (isinstance(page, End) or not recorder.matches_landmark(page)):
            raise position_expired()
        return page

    def _next_page(self, last: Page, position: Position, verdict: ReadOn) -> Page | End:
        try:
            page = self._page_at(position, last)
        except Refusal as refusal:
            return self._completeness.after_refusal(refusal, verdict, position)
        except Failure as failure:
            return self._completeness.after_failure(failure, verdict)
        if self._is_repeat(page, verdict) and (end := self._completeness.after_repeat(page, verdict)):
            return end
        self._completeness.check_new_page(page, verdict)
        return page

    def _is_repeat(self, page: Page, verdict: ReadOn) -> bool:
        if verdict.unless and self._shifts.is_within_previous(page):
            return True
        return bool(page.length) and (self.reader.digest(page) in self._digests or self._shifts.has_same_keys(page))

    def _page_at(self, position: Position, last: Page) -> Page:
        call = self._paginator.request(self.call, position)
        if not self._paginator.follows_links and http.origin(call.url) != http.origin(self.call.url):
            self.api.check_built_url(call.url)
        second, self._second = self._second, None
        # A second page that is older than the first could hide a row that a new row has pushed onto page 2.
        if second and second.call == call and second.read_at > last.read_at:
            return second
        was_fetched_ahead = self._prefetcher.has(call)
        page = self._fetch(call, self._expected_calls(position, last))
        if was_fetched_ahead and self._counts.would_fall(page):
            # This answer may be older than the answer before it. Only pages that are read in turn can show a fall.
            self._prefetcher.close()
            return self._fetch(call)
        return page

    def _expected_calls(self, position: Position, last: Page) -> Iterator[Call]:
        """Yield the calls after the call at `position`, if the counts are right and pages stay as full as the last."""
        numbering, plan = self._paginator.numbering, self.reader.plan
        if not numbering or numbering.unit == "values" or position.get("overlaps"):
            return
        wanted = self._completeness.pages_expected(last)
        if plan.max_requests:
            wanted = min(wanted, plan.max_requests - self.pages_read)
        for _ in range(wanted - 1):
            position = numbering.after(position, last.length)
            if is_past_range(plan, position):
                return
            yield numbering.request(self.call, position)

    def _fetch(self, call: Call, expected: Iterable[Call] = ()) -> Page:
        number = self.pages_read + 1
        fetched = self._prefetcher.get(call, number, expected)
        wait_to_parse(self.api.run.memory, fetched.size_to_parse)
        return self.reader.page(call, fetched, self._page_label(number))


def _page_label(url: str, number: int) -> str:
    return f"Page {number} of {url}"


def _digest_of_first_row(page: Page) -> int:
    rows = list(page.entries.sample[:1])
    return zlib.crc32(exact.encode_sorted(keys_of(rows, page.key) if page.key else rows))


class Prefetcher:
    """A downloader of up to `width` pages ahead. It stops if the pager asks for an unexpected page."""

    def __init__(self, download: Callable[[Call, int], Download], width: int) -> None:
        self._download, self._width = download, width
        self._pool = thread_pool(width)
        self._ahead: dict[Call, Future[Download]] = {}

    def has(self, call: Call) -> bool:
        return call in self._ahead

    def get(self, call: Call, number: int, expected: Iterable[Call]) -> Download:
        """Return page `number`, after starting the downloads of the calls that are `expected` to follow."""
        if self._ahead and call not in self._ahead:  # pages vary in size, so guessing would only waste requests
            self.close()
        wanted = self._ahead.pop(call, None)
        for later, following in enumerate(islice(expected, self._width - 1), number + 1):
            if following not in self._ahead:
                self._ahead[following] = self._pool.submit(self._download, following, later)
        return wanted.result() if wanted else self._download(call, number)

    def close(self) -> None:
        self._width = 1
        self._ahead.clear()
        self._pool.shutdown(wait=False, cancel_futures=True)
