"""Copies the files that are new or changed, several at once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import quote

from shared.core.errors import Failure, Refusal
from shared.core.location import MAX_PATH
from shared.core.parallel import Task, explore
from shared.core.run import Run
from shared.core.storage import Container
from shared.operations.mirror.blobs import Origin, Stored, blob_path
from shared.sinks.blob import BLOCK_SIZE, MAX_BLOCKS, BlobWriter
from shared.sources.listing.filters import Scope
from shared.sources.listing.items import Item
from shared.sources.sharepoint.download import download
from shared.sources.sharepoint.drive import Drive

# These would fail every other file too.
_FATAL = (
    "DeadlineExceeded",
    "Cancelled",
    "LeaseLost",
    "BadSetting",
    "SignInFailed",
    "StorageAccessDenied",
    "ContainerNotFound",
)


@dataclass
class Copier:
    run: Run
    drive: Drive
    root: str  # prefixes, in SharePoint and in the container
    prefix: str
    container: Container
    source: str
    round: int
    stored: dict[str, Stored]
    dry_run: bool
    seen: dict[str, str] = field(default_factory=dict)  # the item id for each blob path that this crawl gave
    copied: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    def path_for(self, source_path: str) -> str:
        return self.prefix + blob_path(source_path[len(self.root) :])

    def matches(self, scope: Scope, path: str) -> bool:
        return path in self.seen or scope.wants_path(self.root + path[len(self.prefix) :])

    def copy_all(self, batches: Iterable[list[Item]], concurrency: int) -> None:
        def plan() -> Iterator[Task[None]]:
            for batch in batches:
                yield from (Task("", partial(self._copy, item)) for item in batch if self._is_needed(item))

        # One thread more, which follows the crawl.
        for _ in explore(self.run, Task[None]("", plan), concurrency + 1):
            pass

    def _is_needed(self, item: Item) -> bool:
        assert item.extra
        path, item_id = self.path_for(item.path), item.extra["id"]
        if path != self.prefix + item.path[len(self.root) :]:
            self.run.warn(f"Blob Storage would alter the name '{item.path}', so its blob is '{path}'.")
        origin = self.stored[path].origin if path in self.stored else None
        if self.seen.setdefault(path, item_id) != item_id:
            self._fail(item, f"Another file has the same blob name, {path}. Rename one.")
        elif origin and origin.source != self.source and origin.item != item_id:
            self._fail(
                item, f"{path} holds a file from another SharePoint folder. Give each source its own sink folder."
            )
        elif len(path) > MAX_PATH:
            self._fail(item, f"Its blob name would be over {MAX_PATH} characters. Shorten the sink's folderPath.")
        elif origin and origin.tag and origin[:3] == self._origin(item)[:3]:
            self.run.count("filesSkipped")
        else:
            return True
        return False

    def _origin(self, item: Item) -> Origin:
        assert item.extra
        return Origin(
            self.source,
            item.extra["id"],
            quote(item.extra["cTag"] or "", safe="{},:"),
            item.modified or "",
            str(self.round),
        )

    def _fail(self, item: Item, reason: str) -> None:
        self.failures[item.path] = self.run.redact(reason)
        self.run.count("filesFailed")

    def _copy(self, item: Item) -> Iterable[None]:
        path = self.path_for(item.path)
        try:
            self.stored[path] = (
                Stored(item.size or 0, None, self._origin(item)) if self.dry_run else self._deliver(item, path)
            )
        except Failure as failure:
            if failure.code in _FATAL:
                raise
            assert item.extra
            if (
                isinstance(failure, Refusal)
                and failure.code == "GraphNotFound"
                and self.drive.item(item.extra["id"]) is None
            ):
                self.run.warn(f"'{item.path}' was deleted before it could be copied.")
            else:
                self._fail(item, failure.message)
        else:
            self.copied.append(path)
            self.run.count("filesCopied")
        return ()

    def _deliver(self, item: Item, path: str) -> Stored:
        assert item.extra
        content_type = item.extra["contentType"] or "application/octet-stream"
        block_size = max(BLOCK_SIZE, 2 * (item.size or 0) // MAX_BLOCKS)
        with BlobWriter(self.run, self.container, path, content_type, uploads=2, block_size=block_size) as blob:
            origin = self._origin(download(self.drive, item, blob))
            blob.publish_over(self.stored[path].etag if path in self.stored else None, origin.metadata())
            return Stored(blob.size, None, origin)
