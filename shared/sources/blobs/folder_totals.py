"""The size of each folder in a listing, and how many files it holds, at any depth."""

from collections import Counter
from collections.abc import Generator, Iterable

from shared.data.listing.filters import Scope
from shared.data.listing.items import Item
from shared.data.listing.pages import Lister
from shared.sources.blobs.walk import walk

TOTAL_FIELDS = frozenset({"totalSize", "fileCount"})


def with_totals(lister: Lister, scope: Scope, batches: Iterable[list[Item]]) -> Generator[list[Item], None, None]:
    """It walks the whole tree first. The filters pick the files that count, but the listing's depth does not."""
    filters = scope.filters.model_copy(update={"recursive": True, "max_depth": None})
    sizes: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for batch in walk(Lister(lister.run, lister.container), Scope(filters, scope.root)):
        for file in batch:
            folder = file.path
            while len(folder := folder.rpartition("/")[0]) >= max(1, len(scope.root)):
                sizes[folder] += file.size or 0
                counts[folder] += 1

    def with_own(folder: Item) -> Item:
        totals = {"totalSize": sizes[folder.path], "fileCount": counts[folder.path]}
        return folder.with_extra((folder.extra or {}) | totals)

    for batch in batches:
        yield [with_own(item) if item.size is None else item for item in batch]
