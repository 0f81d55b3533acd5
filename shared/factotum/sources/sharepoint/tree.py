"""Presents a SharePoint or OneDrive folder as a `FileTree`."""

from collections.abc import Generator, Sequence

from factotum.clients.graph.client import graph_api
from factotum.contracts.file_tree import Coverage, DownloadTarget, FileFacts, ShortFolder
from factotum.core.codes import Code
from factotum.core.errors import ignoring
from factotum.core.hashes import short_hash
from factotum.core.listing.filters import Scope
from factotum.core.listing.items import Item, as_prefix, parent_prefix
from factotum.core.run import Run
from factotum.sources.sharepoint.address import SharePointSource
from factotum.sources.sharepoint.change_log import ChangesDuringCrawl, DriveChanges
from factotum.sources.sharepoint.crawl import Crawl, items_hidden
from factotum.sources.sharepoint.download import MissingFileFinder, download
from factotum.sources.sharepoint.drive import parent_id_of
from factotum.sources.sharepoint.locate import locate, parent_paths


class SharePointTree:
    """The folder or file that a request names. The constructor finds it, and fails if it does not exist.

    `FileTree` says what each method promises.
    """

    service = "SharePoint"

    def __init__(self, run: Run, source: SharePointSource, *, needs_exact_case: bool = True) -> None:
        self._run, self._source = run, source
        self._start = locate(graph_api(run, source), source.address(), needs_exact_case=needs_exact_case)
        self._drive = self._start.drive
        self._short_folders: list[ShortFolder] = []
        self.is_lone_file = "file" in self._start.entry
        self.root = parent_prefix(self._start.path) if self.is_lone_file else as_prefix(self._start.path)
        self.library = short_hash(self._drive.id)
        self.identity = short_hash(f"{self._drive.id}/{self.root}".casefold())
        entry = self._start.entry
        folder = entry["parentReference"].get("id") if self.is_lone_file else entry["id"]
        self.folder_id = short_hash(f"{self._drive.id}/{folder}")
        self.changes = DriveChanges(self._drive, self.root)

    def batches(self, scope: Scope) -> Generator[list[Item], None, None]:
        during_crawl = ChangesDuringCrawl(self._drive, self.changes.link)
        crawl = Crawl(self._source, self._start, scope, during_crawl, self.changes.index)
        yield from crawl.batches()
        self._short_folders = crawl.short_folders

    def coverage(self) -> Coverage:
        short_folders = self._short_folders
        shortfall = items_hidden(short_folders) if short_folders and self._source.check_total else None
        return Coverage(self._run.report.progress.items_left_out.value, short_folders, shortfall)

    def facts(self, file: Item) -> FileFacts:
        extra = file.extra or {}
        return FileFacts(extra["id"], extra["cTag"] or "", extra["quickXorHash"] or "", extra["contentType"] or "")

    def download(self, file: Item, output: DownloadTarget, old_hash: str) -> Item | None:
        with ignoring(Code.GRAPH_NOT_FOUND):
            return download(self._drive, file, output, old_hash)
        return None

    def find_again(self, files: Sequence[Item]) -> list[Item | None]:
        finder = MissingFileFinder(self._drive)  # shared, so that each folder is listed only once
        return [finder.find(file) for file in files]

    def path_now(self, file_id: str) -> str | None:
        if (entry := self._drive.item(file_id)) is None:
            return None
        index, parent_id = self.changes.index, parent_id_of(entry)
        if index and (folder := index.now.get(parent_id)):
            return f"{self.root}{folder.relative_prefix}{entry['name']}"
        parents = [as_prefix(path) for path in parent_paths(entry)]
        if parents and not any(path.casefold().startswith(self.root.casefold()) for path in parents):
            return f"{parents[0]}{entry['name']}"
        path = self._drive.path_of(entry)
        *above, rest = path.split("/", self.root.count("/"))
        is_inside = as_prefix("/".join(above)).casefold() == self.root.casefold()
        return self.root + rest if is_inside else path

    def root_exists(self) -> bool:
        return self._drive.item_at(self.root.removesuffix("/")) is not None
