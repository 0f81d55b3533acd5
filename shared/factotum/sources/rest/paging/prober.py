"""Sends the trial requests that check or detect how an API pages, and keeps those requests few and harmless."""

import functools

from factotum.clients.api import Call
from factotum.contracts.api_plan import ApiPlan
from factotum.contracts.page import Page
from factotum.core.codes import Code
from factotum.core.errors import Failure, Refusal, Transient
from factotum.core.text import urls
from factotum.guards import movement
from factotum.guards.movement import Move, Movement
from factotum.sources.rest.decoding import SameStart
from factotum.sources.rest.document import Download, download
from factotum.sources.rest.paging.reader import PageReader

MAX_PROBES = 25
_MAX_REFRESHES = 2
_TRIES_AFTER_500 = 2
# An answer that cannot be read as a page is the API's way of refusing the parameter.
REFUSALS = (
    Code.SOURCE_REFUSED,
    Code.SOURCE_NOT_FOUND,
    Code.SOURCE_REPORTED_ERROR,
    Code.RECORDS_MISSING,
    Code.UNCLEAR_RECORDS,
    Code.NOT_JSON,
    Code.UNREADABLE_FILE,
    Code.UNCLEAR_FILE,
)


class ProbingStopped(Exception):
    """A signal that no more probes may be sent, with the reason."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status  # the HTTP status that stopped the probes


class Prober:
    """A sender of variations of the first request, up to a limit. It says how the rows moved for each."""

    def __init__(self, reader: PageReader, first: Page) -> None:
        self._reader = reader
        self.first = first  # replaced when the page is read again
        self.sent = 0
        self.was_noticed = False  # whether any probe changed the answer
        self.has_met_other_rows = False  # a probe brought rows that the first page lacks
        self.has_met_no_rows = False  # a probe brought an empty page, as the page after the last would be
        self.new_rows_came = False  # a probe brought new rows since this flag was last cleared
        self.changes_source = False  # the first request has brought other rows than it did before
        self.server_errors = 0  # probes that got nothing but server errors
        self._kept: tuple[Call, Movement] | None = None
        self._refreshes = 0
        self._is_steady = False  # the first request has given the same rows twice
        self._changing_fields: frozenset[str] = frozenset()
        self._what = f"A trial of the paging of {urls.for_message(first.call.url)}"

    @property
    def plan(self) -> ApiPlan:
        return self._reader.plan

    def keep(self, call: Call, moved: Movement) -> None:
        """Answer the next step from this movement, if that step has the same request."""
        self._kept = call, moved

    def step(self, call: Call, *, since: Page | None = None, waits: bool = False) -> Movement:
        """Send a probe, and say how the rows moved. A probe that `waits` is likely page 2, and waits out a 429."""
        kept, self._kept = self._kept, None
        if kept and kept[0] == call and since is None:
            return kept[1]
        page = self.ask(call, waits=waits)
        moved = self.compare(page, since) if page else Movement(Move.REFUSED)
        # A queue also answers with other rows, or with none. One plain repeat tells a queue from a list.
        may_be_a_queue = not waits and not self._refreshes and moved.move in (Move.NEW, Move.EMPTY)
        if page and since is None and (may_be_a_queue or self._is_doubtful(moved, page)):
            self._read_first_again()
            moved = self.compare(page)
        if moved.move is not Move.SAME:
            self.was_noticed = True
            self.has_met_other_rows |= moved.unseen > 0
            self.has_met_no_rows |= moved.move is Move.EMPTY
            self.new_rows_came |= moved.unseen > 0
        return moved

    def refresh(self) -> Move:
        """Read the first page again, and say how its rows have moved. Stop the probes if all its rows have gone."""
        before = self.first
        self._count_probe()
        self.read_first(before.call)
        if not before.key:
            self._changing_fields |= movement.changing_fields(before, self.first)
        move = movement.compare(before, self.first, self._changing_fields).move
        if before.length and move in (Move.NEW, Move.EMPTY):
            self.first, self.changes_source = before, True
            raise ProbingStopped("asking seems to change the source")
        return move

    def rule_out_an_outage(self) -> None:
        """Fail if the probes met server errors because the API is down, and so showed nothing."""
        if self.server_errors and not self.changes_source:
            self.sent += 1
            self.read_first(self.first.call)

    def read_first(self, call: Call) -> None:
        """Replace the first page with the answer to a request."""
        self.first = self._reader.page(call, self._reader.download(call, self._what), self._what)

    def compare(self, page: Page, since: Page | None = None) -> Movement:
        moved = movement.compare(since or self.first, page, self._changing_fields)
        # Where the order changes by itself, mostly the same rows means that nothing moved.
        if moved.move is Move.MIXED and not self._is_steady and moved.shared > moved.unseen:
            return Movement(Move.SAME, page)
        return moved

    def _is_doubtful(self, moved: Movement, page: Page) -> bool:
        """Tell whether the rows may have changed for a reason other than the probe."""
        if self._is_steady or self._refreshes >= _MAX_REFRESHES:
            return False
        if moved.move is Move.SAME:
            return not moved.shared and bool(page.length) and not self._refreshes
        if moved.move is Move.NEW:
            return not self._refreshes and movement.may_differ_by_chance(self.first, page)
        return moved.move is Move.MIXED or (moved.move is Move.SHIFTED and moved.shift > 1)

    def _read_first_again(self) -> None:
        self._refreshes += 1
        self._is_steady = self.refresh() is Move.SAME

    def _count_probe(self) -> None:
        if self.sent >= MAX_PROBES - 1:  # the last probe is kept for ruling out an outage
            raise ProbingStopped(f"{MAX_PROBES} probes are the most that are sent")
        self.sent += 1

    def ask(self, call: Call, *, waits: bool) -> Page | None:
        """Fetch a page, or return None if the API refuses the request."""
        try:
            fetched = self._download(call, waits)
            return self._reader.page(call, fetched, self._what) if fetched else None
        except SameStart:
            return self.first
        except Failure as failure:
            if isinstance(failure, Refusal) and (status := failure.service_status) in (401, 403):
                raise ProbingStopped(f"the API answered a probe with HTTP {status}", status) from None
            if failure.code not in REFUSALS or (waits and failure.code == Code.UNCLEAR_RECORDS):
                raise
            return None

    def _download(self, call: Call, waits: bool) -> Download | None:
        api = self._reader.api
        consume = functools.partial(download, api.run, self._reader.decoder, unless_start=self.first.spool_start)
        server_errors = 0

        def attempt() -> Download | None:
            nonlocal server_errors
            self._count_probe()
            try:
                return api.fetch_once(call, self._what, consume, is_probe=not waits)
            except Transient as error:
                if error.status in (403, 429) and not waits and not self.has_met_other_rows:
                    raise ProbingStopped(f"the API answered a probe with HTTP {error.status}", error.status) from None
                # Some APIs crash on a value that they cannot parse, and some firewalls close the connection.
                if error.status in (500, None) and not waits:
                    server_errors += 1
                if server_errors == _TRIES_AFTER_500:
                    self.server_errors += 1
                    return None
                raise

        return self._reader.with_retries(call, self._what, attempt)
