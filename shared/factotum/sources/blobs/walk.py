"""Walks a tree of blobs in parallel, and learns the shape of the tree on the way.

Two kinds of task start each other. `_sweep` lists some sibling folders recursively, by the text prefix that they share,
so a small folder costs no request of its own. If the folders turn out to be large, `_sweep` keeps the finished folders
and starts new tasks for the rest. `_open` lists one level of one folder, and groups its subfolders into sweeps.

The walk never compares names to decide which task delivers a blob. It relies only on a folder's blobs being listed
together, which is true on both flat and hierarchical accounts.
"""

import itertools
import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from os.path import commonprefix

from factotum.clients.storage.listing import BlobPage, Lister
from factotum.core.listing.filters import Scope
from factotum.core.listing.items import Item, parent_prefix
from factotum.core.parallel import Task, run_tasks
from factotum.sources.blobs.level import ActiveRanges, FolderLevel, ListingStep

WORKERS = 32
_SWEEP_PAGES = 3  # a sweep that will end within this many pages is not worth splitting
_FAN_OUT = 8
_FIRST_PAGE_SIZE = 1000  # small, because no other request can start until the root's first page arrives


def walk(lister: Lister, scope: Scope) -> Generator[list[Item], None, None]:
    """Yield batches of every item that `scope` wants, in any order."""
    walker = _Walker(lister, scope, ActiveRanges(WORKERS))
    yield from run_tasks(lister.run.deadline, Task("", partial(walker.assign, [scope.root], [], None)), WORKERS)


@dataclass(frozen=True)
class _Walker:
    """The tasks of one walk. Together they deliver each wanted item exactly once."""

    lister: Lister
    scope: Scope
    active_ranges: ActiveRanges

    def assign(self, folders: list[str], others: list[str], typical_size: float | None) -> Iterator[ListingStep]:
        """Yield tasks for sibling folders. The prefixes of those tasks never match a folder in `others`."""
        if len(folders) <= WORKERS:
            filtered = [folder for folder in folders if self.scope.may_skip_subfolders(folder)]
            yield from (Task(folder, partial(self._open, folder)) for folder in filtered)
            folders, others = [folder for folder in folders if folder not in filtered], others + filtered
        limit = max(len(folders) / _FAN_OUT, self.lister.page_size / typical_size if typical_size else 1, 1)
        for group in _group_by_prefix(sorted(folders), sorted(others), limit):
            yield Task(group[0], partial(self._sweep, group))

    def _open(
        self, folder: str, already_assigned: frozenset[str] = frozenset(), typical_size: float | None = None
    ) -> Iterator[ListingStep]:
        """List one level of a folder. Another task delivers the contents of the `already_assigned` subfolders."""
        announced: set[str] = set()
        lock = threading.Lock()

        def handle(page: BlobPage) -> Iterator[ListingStep]:
            items = [blob for blob in page.blobs if blob.size is not None]
            if self.scope.include_folders:
                markers = {blob.path for blob in page.blobs if blob.size is None and blob.path != folder}
                with lock:
                    new = ({prefix[:-1] for prefix in page.prefixes} | markers) - announced
                    announced.update(new)
                items += map(Item, new)
            wanted = set(filter(self.scope.enters, set(page.prefixes) - already_assigned))
            others = [prefix for prefix in page.prefixes if prefix not in wanted]
            if len(page.prefixes) > _FIRST_PAGE_SIZE:
                # Keeps the groups from running on into the pages before and after.
                others += [page.prefixes[0][:-1], page.prefixes[-1][:-1]]
            yield from self.assign(list(wanted), others, typical_size)
            yield self.scope.keep(items)

        if self.scope.enters(folder):
            yield from FolderLevel(self.lister, self.scope, self.active_ranges, folder, handle).read()

    def _sweep(self, folders: list[str]) -> Iterator[ListingStep]:
        """List sibling folders recursively by their shared prefix. If they are large, start new tasks for the rest."""
        folders = [folder for folder in folders if self.scope.enters(folder)]
        if not folders:
            return
        blobs, unfinished = self._read_folders(folders)
        if not unfinished:
            yield self._wanted_items(blobs, folders, set())
            return
        # The folders above the last blob are only partly read, so they are opened again.
        partly_read: set[str] = set()
        if blobs and blobs[-1].path == unfinished:
            partly_read.update(_folder_and_ancestors(parent_prefix(unfinished), folders))
        sizes: Counter[str] = Counter()
        for parent, count in Counter(parent_prefix(blob.path) for blob in blobs).items():
            sizes.update(dict.fromkeys(_folder_and_ancestors(parent, folders), count))

        def average_size(siblings: Iterable[str]) -> float | None:
            whole = [sizes[folder] for folder in siblings if folder not in partly_read]
            return sum(whole) / len(whole) if whole else None

        for folder in partly_read:
            assigned = frozenset(seen for seen in sizes if seen != folder and parent_prefix(seen[:-1]) == folder)
            yield Task(folder, partial(self._open, folder, assigned, average_size(assigned)))
        seen = [folder for folder in folders if folder in sizes]
        yield from self.assign([folder for folder in folders if folder not in sizes], seen, average_size(seen))
        finished = [blob for blob in blobs if parent_prefix(blob.path) not in partly_read]
        yield self._wanted_items(finished, folders, partly_read, sizes)

    def _read_folders(self, folders: list[str]) -> tuple[list[Item], str | None]:
        """Return the blobs in these folders. If the read stopped because they are large, also return the last name."""
        blobs: list[Item] = []
        own, start = set(folders), len(parent_prefix(folders[0][:-1]))
        reached: set[str] = set()
        size = _FIRST_PAGE_SIZE if folders == [self.scope.root] else None
        pages = (page for page in self.lister.pages(commonprefix(folders), size=size) if page.blobs or page.prefixes)
        for number, page in enumerate(pages, 1):
            if len(folders) == 1:
                blobs += page.blobs
            else:  # the shared prefix also matches files, and folders that belong to other tasks
                top_folders = [blob.path[: blob.path.find("/", start) + 1] for blob in page.blobs]
                blobs += itertools.compress(page.blobs, map(own.__contains__, top_folders))
                reached |= own.intersection(top_folders)
            if page.marker and number * len(folders) >= _SWEEP_PAGES * (len(reached) - 1):
                return blobs, page.blobs[-1].path
        return blobs, None

    def _wanted_items(
        self, blobs: list[Item], top_folders: list[str], partly_read: set[str], known: Iterable[str] = ()
    ) -> list[Item]:
        items = [blob for blob in blobs if blob.size is not None]
        if self.scope.include_folders:
            markers = {blob.path if blob.path.endswith("/") else f"{blob.path}/" for blob in blobs if blob.size is None}
            leaves = {parent_prefix(blob.path) for blob in blobs} | markers
            found = {folder for leaf in leaves for folder in _folder_and_ancestors(leaf, top_folders)}
            folders = found.union(known).difference(top_folders)
            items += [Item(folder[:-1]) for folder in folders if parent_prefix(folder[:-1]) not in partly_read]
        return self.scope.keep(items)


def _folder_and_ancestors(folder: str, top_folders: list[str]) -> Iterator[str]:
    """Yield a folder and the folders above it, up to the level of `top_folders`."""
    levels = top_folders[0].count("/")
    for _ in range(folder.count("/") - levels + 1):
        yield folder
        folder = parent_prefix(folder[:-1])


def _group_by_prefix(folders: list[str], others: list[str], limit: float) -> Iterator[list[str]]:
    """Split sorted folders into groups of at most `limit`, each with a shared prefix that none of `others` has."""
    pending = [folders] if folders else []
    while pending:
        group = pending.pop()
        prefix = commonprefix(group)
        index = bisect_left(others, prefix)
        avoids_others = index == len(others) or not others[index].startswith(prefix)
        if len(group) == 1 or (avoids_others and len(group) <= limit):
            yield group
        else:
            pending += [list(run) for _, run in itertools.groupby(group, itemgetter(slice(len(prefix) + 1)))]
