"""What a plan says to ask for after a page."""

import functools
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from shared.core import http
from shared.core.run import Run
from shared.sources.rest import completeness
from shared.sources.rest.client import Call
from shared.sources.rest.completeness import Tally
from shared.sources.rest.plan import Page, Plan, is_absent


@dataclass(frozen=True)
class End:
    reason: str
    certain: bool = False  # by a flag, so a link that is still there means nothing


@dataclass(frozen=True)
class Advance:
    run: Run
    call: Call  # the first, from which cursors and numbers make the later ones
    plan: Plan
    tally: Tally

    def expected_calls(self, page: Page) -> Iterator[Call]:
        """The calls after the next one, if the total is known and pages stay as full as this one."""
        plan, tally = self.plan, self.tally
        if not plan.counter or plan.method == "range" or plan.start > 1 or not page.length:
            return
        pages_left = (
            -((tally.rows - tally.total) // page.length) if tally.total else (page.signals.pages or 0) - tally.pages
        )
        for ahead in range(1, min(pages_left, (plan.max_requests or sys.maxsize) - tally.pages)):
            position = plan.start + (
                tally.rows + ahead * page.length if plan.method == "offset" else tally.pages + ahead
            )
            if plan.end is not None and position > plan.end:
                return
            yield plan.counter.put(self.call, position)

    def next_call(self, page: Page) -> Call | End:
        plan = self.plan
        if stop := next((stop for stop in plan.stops if stop.holds(page)), None):
            return End("stop condition", certain=not stop.on_absence)
        if page.signals.says_last and plan.method != "range":
            return End("flag says last page", certain=True)
        if plan.method in ("auto", "none"):
            return End("single page")
        following = self._next_count(page) if plan.counter else self._next_pointer(page)
        if isinstance(following, Call) and self.tally.pages == plan.max_requests and (page.length or not plan.counter):
            raise completeness.unfollowed(
                self.tally, "is the last that MaxRequestNumber allows, but the data has not ended. Raise that rule"
            )
        return following

    def _next_pointer(self, page: Page) -> Call | End:
        plan, tally = self.plan, self.tally
        if not page.length and tally.total and tally.rows >= tally.total:
            return End("total reached", certain=True)
        if plan.method == "nextLink":
            link = plan.link(page) if plan.link else page.signals.link and page.signals.link.value
            if is_absent(link):
                return End("no next link")
            if not isinstance(link, str):
                raise completeness.unfollowed(
                    tally, "has something other than a URL as its next link. Correct the path"
                )
            return self.call.to(http.follow(page.url, link))
        values = [(slot, value) for probe, slot in plan.carries if not is_absent(value := probe(page))]
        if not values or (plan.guessed and values[0][1] in (0, -1, "0", "null")):
            return End("no cursor")
        return functools.reduce(lambda call, carried: carried[0].put(call, carried[1]), values, self.call)

    def _next_count(self, page: Page) -> Call | End:
        plan, tally = self.plan, self.tally
        assert plan.counter
        position = plan.start + (tally.rows if plan.method == "offset" else tally.pages * plan.step)
        if plan.end is not None and (position - plan.end) * plan.step > 0:
            if plan.method != "range" and page.length and (tally.total is None or tally.rows < tally.total):
                self.run.warn("The RANGE ended before an empty page did. Leave its end blank to read everything.")
            return End("end of range")
        if not page.length and (plan.method != "range" or plan.end is None):
            return End("empty page")
        if plan.method != "range" and plan.start <= 1 and not page.signals.has_more:
            if tally.check_total and tally.total is not None:
                if tally.rows == tally.total:
                    return End("total reached")
            elif plan.method == "page" and page.signals.pages == (
                position - 1 if page.signals.pages_is_last_number else tally.pages
            ):
                return End("last page number")
        return plan.counter.put(self.call, position)
