"""The checks that stand between the last page and a green run."""

import re
from dataclasses import dataclass, field

from shared.core.errors import Failure, Restart
from shared.sources.rest.detect import counters_in, plain_name, request_numbers
from shared.sources.rest.paths import spell
from shared.sources.rest.plan import Page, Plan
from shared.sources.rest.signals import LIMIT, truth, whole

USUAL_PAGE_SIZES = frozenset({10, 20, 25, 30, 50, 100, 200, 250, 500, 1000, 2000, 5000, 10_000})
MAX_EMPTY_PAGES = 1000
_MAX_EMPTY_REPEATS = 10
_OFFSET_EXAMPLE = '"pagination": {"type": "offset", "parameter": "offset"}'


def limit_asked(page: Page) -> int | None:
    asked = (number for slot, number in request_numbers(page.call) if LIMIT.fullmatch(plain_name(slot)))
    return next(asked, page.signals.limit)


@dataclass
class Tally:
    """What the pages read so far add up to."""

    check_total: bool
    allows_extra: bool = False
    pages: int = 0
    rows: int = 0
    total: int | None = None  # as last claimed
    lowest_total: int | None = None
    highest_total: int = 0
    has_shifted: bool = False
    _count_is_total: bool = False
    _digests: set[bytes] = field(default_factory=set)
    _empty_calls: list[int] = field(default_factory=list)

    def add(self, page: Page, plan: Plan) -> None:
        self._check_for_loop(page)
        signals = page.signals
        if self.pages == 0:
            self._count_is_total = (
                signals.count is not None and signals.count > page.length and signals.count != limit_asked(page)
            )
        total = whole(plan.total(page)) if plan.total else signals.total
        if plan.total and total is None and self.pages == 0:
            raise Failure(422, "TotalMissing", "The first page has no whole number at totalPath. Correct it.")
        if total is None and self._count_is_total:
            total = signals.count
        self.pages, self.rows = self.pages + 1, self.rows + page.length
        # Past the end, some APIs report a total of zero.
        if total is not None and (page.length or total or self.total is None):
            self._note_total(total, page, plan)

    def _note_total(self, total: int, page: Page, plan: Plan) -> None:
        by_position = plan.method in ("offset", "page") or any(counters_in(page.call))
        if self.check_total and by_position and self.total is not None and total < self.total:
            message = (
                f"The source's total fell from {self.total} to {total} between pages, so rows were skipped, and "
                "it fell again on a second read. Run it when the source is quieter, or page by cursor."
            )
            raise Restart(Failure(422, "TotalShrank", message), limit=1)
        self.has_shifted |= by_position and self.total is not None and total > self.total
        self.total, self.highest_total = total, max(total, self.highest_total)
        self.lowest_total = total if self.lowest_total is None else min(total, self.lowest_total)

    def _check_for_loop(self, page: Page) -> None:
        if page.length:
            looping = page.digest in self._digests
            self._digests.add(page.digest)
            self._empty_calls.clear()
        else:
            self._empty_calls.append(hash(page.call))
            looping = (
                len(self._empty_calls) > MAX_EMPTY_PAGES
                or self._empty_calls.count(hash(page.call)) > _MAX_EMPTY_REPEATS
            )
        if looping:
            raise Failure(
                422,
                "PagingLoop",
                f"Page {self.pages + 1} repeats what came before, so the paging is going in circles. {_stop_advice(page)}",
            )


def _stop_advice(page: Page) -> str:
    members = page.body.items() if isinstance(page.body, dict) else ()
    flags = [key for key, value in members if truth(value) and re.search("(?i)last|end|final|done|complete", key)]
    return (
        "Check the name and place of the paging parameter. If a flag marks the last page, add "
        f'"pagination": {{"stopPath": "{spell(flags[:1] or ["isLast"])}"}}.'
    )


def sign_of_more(page: Page, tally: Tally, by_link: bool = False) -> str | None:
    """How a page shows that more exists, with the setting that would follow it."""
    signals = page.signals
    if not signals.says_last and not (tally.total and tally.rows >= tally.total):
        if signals.link:
            return f'has a next link in {signals.link.label}. Add "pagination": "nextLink"'
        # Beside a link, an API may give the cursor of every page, the last included.
        if (cursor := signals.cursor) and not (by_link and signals.cursor_is_weak):
            source = f'"header": "{cursor.keys[0]}"' if cursor.in_header else f'"path": "{cursor.label}"'
            return f'has a token in {cursor.label}. Add "pagination": {{"type": "cursor", {source}, "parameter": "<its name in the API\'s docs>"}}'
    if signals.more and signals.more.value:
        return f'says in {signals.more.label} that more exists. Add a setting such as "pagination": {{"type": "cursor", "recordPath": "id", "parameter": "after"}}'
    if signals.pages and signals.pages > tally.pages and tally.check_total and tally.total is None:
        return f'says that there are {signals.pages} pages. Add "pagination": {{"type": "page", "parameter": "page"}}'
    return None


def unfollowed(tally: Tally, sign: str) -> Failure:
    return Failure(422, "PagingNotFollowed", f"The paging could not be followed. Page {tally.pages} {sign}.")


def check_lone_page(page: Page, tally: Tally) -> None:
    if tally.pages > 1 or page.signals.is_paged or tally.total is not None:
        return
    if page.length in USUAL_PAGE_SIZES or (page.length and page.length == limit_asked(page)):
        raise Failure(
            422,
            "PagingUnclear",
            f"The only page holds exactly {page.length} records and says nothing about paging, so there may be more. "
            f'If that is all, set "pagination": "none". Otherwise check your paging rule, or add one such as {_OFFSET_EXAMPLE}.',
        )


def check_total(tally: Tally, skipped: int) -> None:
    """`skipped` rows lie before the offset that the user started from."""
    if not tally.check_total or tally.lowest_total is None:
        return
    too_few = tally.rows < tally.lowest_total - skipped
    # Extra rows over several pages mean repeats, which can stand in for rows that were missed.
    if too_few or (tally.rows > tally.highest_total and tally.pages > 1 and not tally.allows_extra):
        fix = (
            f"If there are more pages, add a setting such as {_OFFSET_EXAMPLE}."
            if too_few
            else "Give the API a stable sort order."
        )
        raise Failure(
            422,
            "TotalMismatch",
            f'The source claims {tally.total} records, but {tally.rows} arrived. {fix} If its total is not exact, add "checkTotal": false.',
        )
