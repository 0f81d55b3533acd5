"""Which blobs `deleteMissing` may remove."""

from collections.abc import Iterator
from functools import partial

from shared.core.parallel import Task, explore
from shared.core.state import delete, unless
from shared.operations.mirror.copier import Copier
from shared.sources.listing.filters import Scope


def prune(copier: Copier, scope: Scope, concurrency: int) -> list[str]:
    """Call only after a complete crawl and copy. Gives the blobs that were deleted, or in a dry run would be."""
    delivered = set(copier.seen.values())

    def candidates() -> Iterator[Task[str]]:
        for path, stored in list(copier.stored.items()):
            is_ours = stored.origin and stored.origin.source == copier.source
            if is_ours and path not in copier.seen and copier.matches(scope, path):
                yield Task("", partial(delete_if_gone, path))

    def has_left(item_id: str, path: str) -> bool:
        if (entry := copier.drive.item(item_id)) is None:
            return True
        now_at = copier.drive.path_of(entry)
        if not now_at.startswith(copier.root):
            # If the folder itself was renamed during the run, its files have not left it.
            return copier.drive.at(copier.root.removesuffix("/")) is not None
        # Moved within the folder: the old blob goes only once the new one is there.
        return item_id in delivered and copier.path_for(now_at) != path

    def delete_if_gone(path: str) -> Iterator[str]:
        from azure.core import MatchConditions

        stored = copier.stored[path]
        if not stored.origin or not has_left(stored.origin.item, path):
            return
        with unless(412):  # someone has changed it since, so it is no longer ours
            if not copier.dry_run:
                copier.run.confirm()
                delete(
                    copier.run, copier.container, path, etag=stored.etag, match_condition=MatchConditions.IfNotModified
                )
            del copier.stored[path]
            yield path

    return sorted(explore(copier.run, Task[str]("", candidates), concurrency))
