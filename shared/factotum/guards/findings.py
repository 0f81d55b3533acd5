"""Holds what probes and earlier reads have shown about an API, for the guards of later reads."""

import threading
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from factotum.contracts.page import Page
from factotum.contracts.paginator import Paginator
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.run import ReadAttempt


@dataclass
class SearchResult:
    """The result of a search that found no way to a second page."""

    first: Page
    tried: list[str] = field(default_factory=list)
    stop_reason: str | None = None  # why not everything was tried
    stop_status: int | None = None  # the HTTP status that stopped the probes
    left_other_rows: bool = False  # the search stopped after a probe had brought other rows
    grew_with: list[str] = field(default_factory=list)  # page size parameters that brought more rows
    moved_with: str | None = None  # a position that brought other rows, but not as any paging style would
    was_probed: bool = False  # probes ran their course, for this page or for a page like it
    changes_source: bool = False  # the first request brought other rows when it was sent again
    withheld: str | None = None  # a name that the page suggests, and that was not sent because the rows have that field
    token_is_read: bool = False  # the API reads the token, and still sends the same empty page


class Conflict(NamedTuple):
    """A key that came again with other values."""

    field: str
    key: str
    earlier_digest: int
    digest: int


@dataclass(frozen=True)
class PastRuns:
    """What earlier runs of the same request have shown about a list."""

    records_path: str | None = None
    paginator: Paginator | None = None
    longest_page: int = 0
    longest_lone_page: int = 0  # that ignored every probe
    first_row: int = 0  # a digest of the row with which the list began
    repeats_last_page: bool = False  # for any page number past the end
    codes: dict[str, str] = field(default_factory=dict)  # the statuses of a page that had records


@dataclass
class Findings:
    """What is known about an API. It outlives a restart, and the children of a `forEach` level share it."""

    is_shared: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)  # held while probing
    past: PastRuns = field(default_factory=PastRuns)
    paginator: Paginator | None = None  # shown to work
    has_moved_rows: bool = False  # and not only by an empty page, which a filter would give too
    was_found_with_one_row: bool = False  # then an offset and a page number cannot be told apart
    longest_probed: int = 0  # the longest page for which probing found no next page
    longest_lone_page: int = 0  # the longest page that ignored every probe
    longest_page: int = 0
    probed_pages: set[tuple[str, int]] = field(default_factory=set)  # lone pages, by their route and length
    first_row: int = 0
    repeats_last_page: bool = False
    codes: dict[str, str] = field(default_factory=dict)
    probes: int = 0
    conflicts: set[Conflict] = field(default_factory=set)
    compares_values: bool = False  # a row came in two forms, so its bytes cannot show whether it changed
    has_no_key: bool = False
    has_locale_text: bool = False  # the rows come from CSV or a sheet
    is_xml: bool = False
    records_path: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # from the child that showed the most about its paging
    _doubt: tuple[int, Failure] | None = None

    @classmethod
    def of(cls, attempt: ReadAttempt, level: int) -> "Findings":
        """Return a run's findings for a level. Level 0 is the request, and -1 is its reads by window or value."""
        findings: Findings = attempt.remembered.setdefault((cls, level), cls(is_shared=level != 0))
        return findings

    def paginator_for(self, first: Page) -> Paginator | None:
        """Return the paginator that was shown to work, if that proof holds for a read with this first page."""
        return None if self.was_found_with_one_row and first.length > 1 else self.paginator

    @property
    def paginator_to_confirm(self) -> Paginator | None:
        """Return the paginator of past runs, if this run has none yet. A link is found again at no cost."""
        past = self.past.paginator
        return past if past and not past.follows_links and self.paginator is None else None

    def with_past_runs(self) -> PastRuns:
        """Return what this run and the past runs have shown together."""
        # An empty page 2 is enough for a page number, since each later run reads page 2 too.
        is_worth_trying = self.has_moved_rows or (self.paginator is not None and self.paginator.counts_pages)
        is_kept = is_worth_trying and not self.was_found_with_one_row
        return PastRuns(
            records_path=self.records_path or self.past.records_path,
            paginator=self.paginator if is_kept else self.past.paginator,
            longest_page=max(self.longest_page, self.past.longest_page),
            longest_lone_page=max(self.longest_lone_page, self.past.longest_lone_page),
            first_row=self.first_row if is_kept or self.past.paginator else 0,
            repeats_last_page=self.repeats_last_page or self.past.repeats_last_page,
            codes=self.codes or self.past.codes,
        )

    def note_full_page(self, page: Page, failure: Failure) -> None:
        """Fail because a lone page looks full. Among children, wait to see whether another child's page is longer."""
        if not self.is_shared:
            raise failure
        with self.lock:
            if self._doubt is None or page.length > self._doubt[0]:
                self._doubt = page.length, failure

    def raise_if_in_doubt(self) -> None:
        """Fail if a child's lone page looked full, and no child had a longer page or a second page."""
        if self._doubt and self._doubt[0] >= self.longest_page and self.paginator is None:
            raise self._doubt[1]

    def note_records_path(self, text: str) -> None:
        """Fail if another read of this level, in this run or a past run, found its records at a different path."""
        with self.lock:
            self.records_path = self.records_path or self.past.records_path or text
        if self.records_path != text:
            message = f'Earlier responses held their records at {self.records_path}, and this one holds them at {text}. Add "collectionReference" with the path that you want.'
            raise Failure(Code.UNCLEAR_RECORDS, message)
