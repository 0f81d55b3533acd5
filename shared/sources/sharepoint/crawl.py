"""Every file below a SharePoint folder, with folders listed in parallel."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial

from shared.core.errors import Failure, Refusal, Restart
from shared.core.location import join
from shared.core.parallel import Task, explore
from shared.sources.listing.filters import Scope
from shared.sources.listing.items import Item, as_prefix, parent_prefix
from shared.sources.sharepoint.address import SharePointSource
from shared.sources.sharepoint.drive import Drive, Entry, Start

_LISTINGS = 3


def root_of(start: Start) -> str:
    return parent_prefix(start.path) if "file" in start.entry else as_prefix(start.path)


def crawl(source: SharePointSource, start: Start, scope: Scope) -> Generator[list[Item], None, None]:
    crawler = _Crawler(start.drive, scope, source.check_total)
    if "file" in start.entry or "remoteItem" in start.entry:
        yield scope.keep(crawler.items({start.path: start.entry}))
    else:
        yield from explore(
            start.drive.api.run, Task("", partial(crawler.folder, start.entry, start.path)), source.concurrency
        )


def as_item(path: str, entry: Entry) -> Item:
    file = entry.get("file") or {}
    extra = {
        "id": entry["id"],
        "webUrl": entry.get("webUrl"),
        "created": entry.get("createdDateTime"),
        "contentType": file.get("mimeType"),
        "etag": entry.get("eTag"),
        "cTag": entry.get("cTag") or entry.get("eTag"),
        "quickXorHash": (file.get("hashes") or {}).get("quickXorHash"),
        "malware": entry.get("malware") is not None,
    }
    for role in ("createdBy", "lastModifiedBy"):
        people = entry.get(role) or {}
        who = people.get("user") or people.get("application") or {}
        extra |= {role: who.get("displayName"), f"{role}Email": who.get("email")}
    return (
        Item(path, int(entry.get("size", 0)), entry.get("lastModifiedDateTime"), extra)
        if "file" in entry
        else Item(path, extra=extra)
    )


def _oddity(entry: Entry) -> str | None:
    if "remoteItem" in entry:
        return "a shortcut to another library. Crawl its target by its own URL"
    if "package" in entry:
        return "a OneNote notebook or another package, not a file"
    return None if "file" in entry or "folder" in entry else "neither a file nor a folder"


@dataclass(frozen=True)
class _Crawler:
    drive: Drive
    scope: Scope
    check_total: bool

    def folder(self, entry: Entry, path: str) -> Iterator[list[Item] | Task[list[Item]]]:
        if not self.scope.enters(as_prefix(path)):
            return
        children = {join(path, child["name"]): child for child in self._children(entry, path)}
        for below, child in children.items():
            if "folder" in child and not _oddity(child):
                yield Task(f"{below}/", partial(self.folder, child, below))
        yield self.scope.keep(self.items(children))

    def items(self, entries: dict[str, Entry]) -> list[Item]:
        for path, entry in entries.items():
            if (oddity := _oddity(entry)) and (self.scope.wants_path(path) or self.scope.enters(f"{path}/")):
                self.drive.api.run.count("itemsLeftOut")
                self.drive.api.run.warn(f"'{path}' was left out: it is {oddity}.")
        return [
            item for path, entry in entries.items() if not _oddity(entry)
            for item in [as_item(path, entry)] if item.size is not None or self.scope.include_folders
        ]  # fmt: skip

    def _children(self, folder: Entry, path: str) -> list[Entry]:
        """Paging can miss items while others are written, which the folder's own count gives away."""
        changed = Restart(
            Failure(502, "SourceChanged", f"'/{path}' kept vanishing while it was read. Repeat the call."), limit=1
        )
        for _ in range(_LISTINGS):
            try:
                children = list({child["id"]: child for child in self.drive.children(folder["id"], path)}.values())
            except Refusal as refusal:
                raise changed if refusal.their_status == 404 else refusal from None
            if len(children) >= (counted := _child_count(folder)) or (children and not self.check_total):
                return children
            if (fresh := self.drive.item(folder["id"])) is None:
                raise changed
            folder = fresh
        if not children:
            message = f"'/{path}' holds {counted} items, but the app may see none. Check its permissions: Sites.Selected needs a read grant on the site, and files must be checked in."
            if self.check_total:
                raise Failure(403, "ItemsHidden", message)
            self.drive.api.run.warn(message)
            return []
        message = f"'/{path}' holds {counted} items, but only {len(children)} were listed. Check permissions and files that were never checked in, or add \"checkTotal\": false."
        raise Failure(422, "ItemsHidden", message)


def _child_count(folder: Entry) -> int:
    return int((folder.get("folder") or {}).get("childCount", 0))
