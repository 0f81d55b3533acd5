"""Watches for rows that move between pages during a read, which can double a row or hide one."""

import zlib
from collections.abc import Sequence
from typing import Any

from factotum.clients.api import Call
from factotum.contracts.api_plan import ApiPlan
from factotum.contracts.page import Entries, Page, keys_of
from factotum.contracts.paginator import Position
from factotum.core.errors import Restart
from factotum.core.records import JsonRecords, as_list, take
from factotum.core.run import Run
from factotum.core.text import exact, urls
from factotum.core.text.paths import JsonLocation, path_text
from factotum.guards import advice
from factotum.guards.counts import ReadCounts, carries_a_number, claimed_total, requested_sizes
from factotum.guards.findings import Conflict, Findings
from factotum.guards.rereads import Rereads, RowsRead
from factotum.guards.seen_rows import SeenRows

_TOO_LONG_FOR_CHANCE = 10


class ShiftGuard:
    """The guard that drops rows that only came again, and starts the read over if a row may have been missed."""

    def __init__(self, run: Run, plan: ApiPlan, findings: Findings, first: Page, request: Call) -> None:
        """Take a plan that has its paginator, the first page, and the request as the caller wrote it."""
        assert plan.paginator
        self._report, self._restarts, self._findings = run.report, run.attempt.restarts, findings
        self._secrets = run.secrets
        paginator, total = plan.paginator, claimed_total(first, plan)
        is_numbered = paginator.numbering is not None
        if paginator.follows_pointer and (following := paginator.advance(first, {})):
            is_numbered = carries_a_number(paginator.request(request, following), first)
        reads_separate_lists = paginator.numbering is not None and paginator.numbering.unit == "values"
        self._is_on = plan.watches_rows and paginator.is_paged and not reads_separate_lists
        self._watches_pointer = plan.watches_rows and paginator.follows_pointer
        self.is_numbered = self._is_on and is_numbered
        self._remembers_rows = self._is_on and (is_numbered or (total is not None and total.rows > first.length))
        self._seen, self._rereads, self._request = SeenRows(), Rereads.of(run.attempt), request
        self._longest_before_a_gap = 0  # the longest page that the next page did not overlap
        self._previous: Page | None = None  # the latest page that had entries
        self._latest_batch: Sequence[Any] = []
        self._batch_before_page: Sequence[Any] = []  # the last batch of the page before the current page
        self._first_key: JsonLocation | None = None
        self._key: JsonLocation | None = None  # by which repeats are dropped. None once the field proves to be no key
        self._page_has_new_rows = self._pointer_changes = False
        self._row_moved = False  # a row came again, and new rows at the front of the list cannot explain that
        self._forms: set[bool] = set()  # for the batches so far, whether their digests are of the bytes that arrived
        self.dropped = 0
        self.may_hold_repeats = False  # among rows that have no key

    @property
    def server_keeps_position(self) -> bool:
        """Tell whether the pointer has never changed, and so may be a place on the server that each request moves."""
        return self._watches_pointer and not (self.is_numbered or self._pointer_changes)

    def without_overlap(self, page: Page, position: Position) -> Entries:
        """Return a page's entries, without the entries that its request asked for a second time."""
        previous, entries = self._previous, page.entries
        if previous is None or not self._is_on:
            return entries
        if position.get("overlaps") and previous.key:
            return self._drop_overlap_row(previous, entries)
        self._longest_before_a_gap = max(self._longest_before_a_gap, previous.length)
        if self._first_key is None:
            self._refuse_keyless_overlap(previous, page, follows_a_pointer="number" not in position)
        elif not self.is_numbered:
            earlier = previous.entries.sample
            earlier = [*earlier, *self._latest_batch] if previous.entries.is_streamed else earlier
            for _ in range(_count_leading_repeats(self._first_key, earlier, entries.sample)):
                entries = entries.without_first()
        return entries

    def _refuse_keyless_overlap(self, previous: Page, page: Page, *, follows_a_pointer: bool) -> None:
        """Start over if equal rows with no key end one page and start the next.

        Such rows cannot be dropped, because they may be separate records. One equal pair at the edge may be chance.
        """
        overlap = _count_keyless_overlap(self._latest_batch, page.entries.sample)
        was_short = any(size > previous.length for _, size in requested_sizes(previous.call))
        may_be_inclusive = follows_a_pointer and not previous.hints.totals and previous.length >= _TOO_LONG_FOR_CHANCE
        if overlap > 1 or (overlap and (was_short or may_be_inclusive)):
            self._start_over("rows that have no key ended one page and started the next")

    def _drop_overlap_row(self, previous: Page, entries: Entries) -> Entries:
        assert previous.key
        known, keys = keys_of(self._latest_batch, previous.key), keys_of(entries.sample, previous.key)
        if keys[:1] == known[-1:]:
            return entries.without_first()
        if not keys or (known[-1] not in keys and keys[0] not in known):
            self._start_over("a page did not start where the one before it ended")
        return entries

    def has_same_keys(self, page: Page) -> bool:
        """Tell whether a numbered page repeats the previous page, even if fields such as signed links differ."""
        if not (self._key and self.is_numbered and self._previous):
            return False
        return keys_of(page.entries.sample, self._key) == keys_of(self._previous.entries.sample, self._key)

    def is_within_previous(self, page: Page) -> bool:
        """Tell whether every entry of a page was on the previous page."""
        return bool(page.length) and all(entry in self._latest_batch for entry in page.entries.sample)

    def start_page(self, page: Page, counts: ReadCounts) -> None:
        """Start over if the total has fallen. Otherwise, begin to watch a new page."""
        if self.is_numbered and counts.total and counts.total_before_fall and counts.plan.check_total:
            raise Restart(advice.total_fell(counts.total_before_fall, counts.total.rows), limit=1)
        if not page.length:
            return
        if self._previous is None:
            self._first_key = page.key
            self._key = page.key if self._remembers_rows and not self._findings.has_no_key else None
        self._previous, self._batch_before_page, self._page_has_new_rows = page, self._latest_batch, False

    def new_entries(self, batch: Sequence[Any]) -> Sequence[Any]:
        """Drop each entry that has a key and equals an earlier entry in every field. Note the other repeats."""
        self._latest_batch = batch
        if not self._remembers_rows:
            return batch
        lines = self._texts_to_compare(batch)
        digests = list(map(zlib.crc32, lines))
        if self._key is None:
            self.may_hold_repeats |= bool(self._seen.earlier_digests(list(map(hash, map(bytes, lines))), digests))
            return batch
        keys = keys_of(batch, self._key)
        earlier = self._seen.earlier_digests(keys, digests)
        repeats = {index: digest for index, digest in earlier.items() if keys[index] is not None}
        if repeats and not self._are_true_repeats(self._key, keys, digests, repeats):
            self._key, self.may_hold_repeats = None, True
            return batch
        if repeats:
            lead_the_page = not self._page_has_new_rows and max(repeats) == len(repeats) - 1
            were_on_page_before = {keys[index] for index in repeats} <= set(keys_of(self._batch_before_page, self._key))
            self._row_moved |= not (lead_the_page and were_on_page_before)
        self._page_has_new_rows |= len(repeats) < len(keys)
        self.dropped += len(repeats)
        return take(batch, (index for index in range(len(batch)) if index not in repeats)) if repeats else batch

    def _texts_to_compare(self, batch: Sequence[Any]) -> Sequence[Any]:
        """Return each entry's own bytes if they were kept. Otherwise, write the entry as JSON."""
        if isinstance(batch, JsonRecords) and not self._findings.compares_values:
            self._forms.add(True)
            return batch.texts
        self._forms.add(False)
        return exact.lines_to_compare(as_list(batch)).splitlines()

    def check_pointer(self, page: Page, position: Position, following: Position | None) -> None:
        """Start over if an answer was lost, and the server may have moved past that page."""
        if position and following and following != position:
            self._pointer_changes = True
        if position and page.follows_a_lost_answer and self.server_keeps_position:
            raise Restart(advice.page_lost(), limit=2)

    def check_read(self, counts: ReadCounts) -> None:
        """Start over if the finished read shows that rows moved, and no total can show whether any are missing."""
        if self._previous is None or not self.is_numbered:
            return
        total_changed = counts.total is not None and counts.highest_total > counts.lowest_total
        # A steady total will show a missing row by itself.
        has_steady_total = counts.total_is_trusted and not total_changed and counts.plan.check_total
        if counts.pages > 1 and not has_steady_total:
            self._report.progress.may_have_skipped.set()
        # A row can be skipped only after a full page.
        may_have_been_full = self._longest_before_a_gap >= max(counts.longest, self._findings.past.longest_page)
        if self._rereads and may_have_been_full and not (counts.total_is_trusted and counts.plan.check_total):
            rows = RowsRead(counts.received - self.dropped, self._seen if self._key else None)
            self._rereads.latest[self._request] = rows
        if self._row_moved and not has_steady_total:
            self._start_over("a row came again in another place")
        if self.may_hold_repeats and total_changed:
            self._start_over("the total changed, and rows that have no key came twice")

    def _are_true_repeats(
        self, key: JsonLocation, keys: list[Any], digests: list[int], repeats: dict[int, int]
    ) -> bool:
        """Tell whether the repeated keys came with the same values. If not, start over or give up the key."""
        present = [value for value in keys if value is not None]
        changed = next((index for index, digest in repeats.items() if digest != digests[index]), None)
        # One response is one moment, so a key that it has twice is not a sign of movement.
        if len(set(present)) == len(present):
            if changed is None:
                return True
            if len(self._forms) > 1:  # the two digests may differ only in their form
                self._findings.compares_values = True
                raise Restart(advice.rows_shifted("a row came again"), limit=2)
            conflict = Conflict(path_text(key), str(keys[changed]), repeats[changed], digests[changed])
            if conflict not in self._findings.conflicts:
                self._findings.conflicts.add(conflict)
                self._start_over(
                    f"{conflict.field} {self._secrets.quote(conflict.key[:100])} came twice, with other values"
                )
                return False
        # The same repeat in two reads is how the data is, so the field is not a key.
        self._findings.has_no_key = True
        if self.dropped:
            raise Restart(advice.rows_shifted("a field that seemed to be a key has repeated values"), limit=2)
        return False

    def _start_over(self, sign: str) -> None:
        failure = advice.rows_shifted(sign)
        if not self._restarts[failure.code]:
            raise Restart(failure, limit=1)
        self._report.fail_unless_allowed(failure)


def _count_leading_repeats(key: JsonLocation, earlier: Sequence[Any], entries: Sequence[Any]) -> int:
    """Count the entries at a page's start that were on the previous page, such as pinned rows."""
    keys = keys_of(earlier, key)
    for count, own in enumerate(keys_of(entries, key)):
        if own is None or own not in keys or _unsigned(entries[count]) != _unsigned(earlier[keys.index(own)]):
            return count
    return len(entries)


def _unsigned(entry: Any) -> bytes:
    return urls.without_queries(exact.encode_sorted(entry))


def _count_keyless_overlap(earlier: Sequence[Any], entries: Sequence[Any]) -> int:
    """Count the entries that end one page and start the next, in a list whose entries otherwise all differ."""
    if isinstance(earlier, JsonRecords) and isinstance(entries, JsonRecords) and entries.texts[0] not in earlier.texts:
        return 0
    earlier, entries = as_list(earlier), as_list(entries)
    if not entries or entries[0] not in earlier:
        return 0
    tail = earlier[earlier.index(entries[0]) :]
    are_distinct = all(len(set(map(exact.encode_sorted, page))) == len(page) for page in (earlier, entries))
    return len(tail) if are_distinct and entries[: len(tail)] == tail else 0
