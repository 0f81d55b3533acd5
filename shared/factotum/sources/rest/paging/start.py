"""Settles the plan's paginator at the start of a read.

The caller's paginator is used as given, and a number is checked with one request. Detection is asked only if the
settings leave something open, or if the first page shows that they are wrong.
"""

import contextlib
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import urlsplit

from factotum.clients import graphql
from factotum.clients.api import Call
from factotum.contracts.api_plan import ApiPlan
from factotum.contracts.page import Page
from factotum.contracts.paginator import Numbering, Paginator
from factotum.core.codes import Code
from factotum.core.errors import ignoring
from factotum.guards.counts import claimed_total, counts_more, may_be_repeated, shows_more, why_it_looks_full
from factotum.guards.end_marks import proof_on_first_page
from factotum.guards.findings import Findings, SearchResult
from factotum.guards.movement import Move, may_differ_by_chance
from factotum.guards.numbering import confirm_numbering, refuse_late_start
from factotum.sources.rest.paging.prober import Prober, ProbingStopped
from factotum.sources.rest.paging.reader import RecordsDetector
from factotum.sources.rest.paging.styles import SinglePage


@dataclass(frozen=True)
class PagingChoice:
    """The paginator to read with, and the pages that were fetched while choosing it."""

    paginator: Paginator
    first: Page
    second: Page | None = None  # if a probe has fetched that page already
    is_tentative: bool = False  # the probe brought no rows, so a guess that brings rows is better


class PagingDetector(RecordsDetector, Protocol):
    """A detector that also guesses what the plan does not say about the paging. It is asked once for a read."""

    def find_link(self, prober: Prober, given: Paginator | None) -> PagingChoice:
        """Find how to follow the first page's link."""

    def find_paging(self, prober: Prober) -> PagingChoice | SearchResult:
        """Search for a way to the second page."""

    def find_numbering(self, prober: Prober, given: Numbering, request: Call) -> PagingChoice | SearchResult:
        """Find what the caller's parameter counts, and from which number. Fail if the API ignores the parameter."""


def choose_paginator(
    prober: Prober, request: Call, findings: Findings, detector: PagingDetector | None
) -> PagingChoice | SearchResult:
    """Choose a paginator for the prober's first page. `request` is the first request as the caller wrote it."""
    first, given = prober.first, prober.plan.paginator
    if detector is None:  # the source knows its own API
        assert given
        return PagingChoice(given, first)
    if given and given.follows_links and _has_only_a_doubtful_token(given, first, prober.plan):
        given = None  # only a probe can show whether the token leads anywhere
    if given.follows_links if given else first.hints.link:
        is_complete = given is not None and given.variants(first) == [given]
        choice = PagingChoice(given, first) if given and is_complete else detector.find_link(prober, given)
        if choice.paginator.advance(first, {}):
            findings.paginator, findings.has_moved_rows = findings.paginator or choice.paginator, True
        return choice
    if proof_on_first_page(first, prober.plan) or (given and not given.numbering):
        return PagingChoice(given or SinglePage(), first)
    cursors = prober.plan.protocol.cursors if prober.plan.protocol and not given else ()
    if own_cursor := next((cursor for cursor in cursors if cursor.advance(first, {})), None):
        return PagingChoice(own_cursor, first)
    with findings.lock:
        if not given and may_be_repeated(first, prober.plan) and (past := findings.paginator_to_confirm):
            if confirmed := _confirm_past(prober, past, request, findings):
                return confirmed
            if first.call != request:  # that paginator had changed the first request
                prober.read_first(request)
        return _reuse_or_probe(prober, request, findings, detector)


def _has_only_a_doubtful_token(paginator: Paginator, first: Page, plan: ApiPlan) -> bool:
    """Tell whether a page has a cursor and no link, as Facebook's last page has."""
    has_link = paginator.advance(first, {}) is not None or first.hints.pointer is not None
    return bool(first.hints.maybe_tokens) and not has_link and not proof_on_first_page(first, plan)


def _confirm_past(prober: Prober, past: Paginator, request: Call, findings: Findings) -> PagingChoice | None:
    """Read page 2 with the paginator of past runs. Return None if that paginator does not fit this first page."""
    first = prober.first
    if not first.length or first.entries.is_streamed or past.request(request, {}) != first.call:
        return None
    first.last_entries = first.last_rows = first.entries.sample[-1:]
    with contextlib.suppress(ProbingStopped), ignoring(Code.PAGING_NOT_FOLLOWED):
        if (position := past.advance(first, {})) is None:
            return None
        second = prober.ask(past.request(request, position), waits=True)
        if second is None or may_differ_by_chance(first, second):
            return None
        step = prober.compare(second)
        is_short = first.length < findings.past.longest_page
        may_be_last = (past.counts_pages or is_short) and not counts_more(first, prober.plan)
        starts_at_last_row = step.move is Move.SHIFTED and step.shift == first.length - 1
        if step.move is Move.NEW or starts_at_last_row or (step.move is Move.EMPTY and may_be_last):
            prober.sent -= 1  # the request was for page 2, which the read needs anyway
            findings.paginator, findings.has_moved_rows = past, second.length > 0
            return PagingChoice(past, prober.first, step.page)
    return None


def _reuse_or_probe(
    prober: Prober, request: Call, findings: Findings, detector: PagingDetector
) -> PagingChoice | SearchResult:
    first, plan = prober.first, prober.plan
    if known := findings.paginator_for(first):
        return PagingChoice(known, first)
    if not shows_more(first, plan) and _needs_no_probe(first, plan, findings):
        return SearchResult(first, stop_reason="a page at least as long had been probed before", was_probed=True)
    if given := plan.numbering:
        outcome = _check_numbering(prober, given, request) or detector.find_numbering(prober, given, request)
    else:
        outcome = detector.find_paging(prober)
    if isinstance(outcome, SearchResult):
        findings.longest_probed = max(findings.longest_probed, outcome.first.length)
        if outcome.was_probed:
            findings.probed_pages.add(_route_and_length(outcome.first))
        if outcome.was_probed and not (prober.has_met_other_rows or prober.has_met_no_rows):
            findings.longest_lone_page = max(findings.longest_lone_page, outcome.first.length)
        return outcome
    if numbering := outcome.paginator.numbering:
        _check_start(prober, numbering, outcome.first, request)
    findings.paginator = outcome.paginator
    findings.has_moved_rows = not outcome.is_tentative and (outcome.second is None or outcome.second.length > 0)
    findings.was_found_with_one_row = numbering is not None and outcome.first.length <= 1
    return outcome


def _needs_no_probe(first: Page, plan: ApiPlan, findings: Findings) -> bool:
    """Tell whether a lone page is no longer than a page that ignored every probe, and could be no page size."""
    if why_it_looks_full(first) or first.length % 10 == 0:
        return _route_and_length(first) in findings.probed_pages
    return first.length <= max(findings.longest_probed, 0 if plan.numbering else findings.past.longest_lone_page)


def _route_and_length(first: Page) -> tuple[str, int]:
    """Return a page's URL path, less the parts that may be ids, and the page's length."""
    segments = urlsplit(first.call.url).path.split("/")
    return "/".join(segment for segment in segments if not any(map(str.isdigit, segment))), first.length


def _check_numbering(prober: Prober, given: Numbering, request: Call) -> PagingChoice | None:
    """Check the caller's numbering with one request. Return None if its start is unknown, or the rows disagree."""
    is_a_range = given.unit == "values"
    if graphql.is_mutation(request) or prober.plan.max_requests == 1 or (is_a_range and not given.may_count_pages):
        return PagingChoice(given, prober.first)
    if is_a_range or not given.sends_start or given.later.url:
        return None
    call = given.request(request, {"number": given.start + 1})
    try:
        step = prober.step(call, waits=True)
    except ProbingStopped:
        return PagingChoice(given, prober.first)  # the real request will get the same answer, and report it
    if confirmed := confirm_numbering(given, prober.first, step):
        return PagingChoice(confirmed, prober.first, None if step.is_shifted_by_one else step.page)
    prober.keep(call, step)  # detection starts with the same request
    return None


def _check_start(prober: Prober, numbering: Numbering, first: Page, request: Call) -> None:
    """Check that the API does not count from 0, if the caller chose to start at 1 and no total would show a loss."""
    if numbering.unit == "values" or numbering.start != 1 or numbering.later.url:
        return
    plan, given = prober.plan, prober.plan.numbering
    sent, one = (str(numbering.slot.get(call)) for call in (request, numbering.first_request_at(request, 1)))
    is_callers_choice = given.start == 1 if given and given.sends_start else sent == one
    has_total = plan.check_total and (total := claimed_total(first, plan)) and total.rows > first.length
    if is_callers_choice and not has_total and not graphql.is_mutation(request):
        # For a number that it does not take, an API may send the list in another shape.
        with contextlib.suppress(ProbingStopped), ignoring(Code.UNCLEAR_RECORDS):
            refuse_late_start(prober, numbering, request)
