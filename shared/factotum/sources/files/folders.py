"""The folders whose files an export reads: their contract, and a class each for Blob Storage and SharePoint."""

import functools
import io
import re
from collections.abc import Callable, Iterable, Sequence
from typing import IO, NamedTuple, Protocol

from factotum.clients.storage.blob_reader import download_range, open_version
from factotum.clients.storage.container import Container, open_container
from factotum.clients.storage.listing import Lister
from factotum.clients.storage.location import BlobLocation
from factotum.contracts.file_tree import list_completely
from factotum.core.codes import Code
from factotum.core.errors import Failure, Refusal, Restart, Transient
from factotum.core.hashes import short_hash
from factotum.core.listing.filters import Filters, Scope
from factotum.core.listing.items import Item, as_prefix, parent_prefix
from factotum.core.retry import retrying
from factotum.core.run import Run, RunControl
from factotum.sources.blobs.listing import find_path, items_at
from factotum.sources.sharepoint.address import SharePointSource
from factotum.sources.sharepoint.tree import SharePointTree
from factotum.table.spool import ScratchFile

SMALL_FILE_BYTES = 2 * 1024 * 1024  # a file up to this size is downloaded whole, ahead of its turn


class SourceFile(NamedTuple):
    """One version of a file in a folder."""

    item: Item
    key: str  # names the file's location, among all that a load may read
    id: str  # the same after a move, where the service can tell
    version: str  # changes whenever the content does
    hash: str = ""


class OpenedFile(NamedTuple):
    """A file that is ready to read."""

    file: SourceFile  # as it is now, which may be newer than listed
    content: IO[bytes]  # seekable, and all of one version
    close: Callable[[], None]


class Folder(Protocol):
    """A place that holds files. Creating a folder object sends no request."""

    label: str  # the folder's name in messages

    def listing(self, filters: Filters) -> tuple[Scope, Iterable[list[Item]]]:
        """Return the scope, and every file that passes the filters, in any order.

        Raises `Failure` with PathNotFound if there is no such folder.
        """

    def file(self, item: Item) -> SourceFile:
        """Return the identity and the version of a listed item."""

    def open(self, file: SourceFile, old_hash: str) -> OpenedFile:
        """Open one version of a file. This may be called from several threads.

        `old_hash` is the hash of the version that was loaded before, if there was one.
        """


def file_changed(path: str) -> Restart:
    """Build the error that starts the read over, because a file changed while it was read."""
    message = f"'{path}' kept changing or disappearing while it was read. Repeat the call when nothing is writing to it, or exclude it."
    return Restart(Failure(Code.SOURCE_CHANGED, message), limit=3)


class BlobFolder:
    """A `Folder` that is a folder or a single file in Blob Storage.

    `own_outputs` match the paths that this request writes. What the app has written there is not read back.
    """

    def __init__(self, run: RunControl, location: BlobLocation, own_outputs: Sequence[re.Pattern[str]] = ()) -> None:
        self._run, self._location, self._own_outputs = run, location, own_outputs
        self.label = f"{location.storage_account}/{location.container}/{location.path}"

    @functools.cached_property
    def _container(self) -> Container:
        return open_container(self._location.storage_account, self._location.container, read_only=True)

    def listing(self, filters: Filters) -> tuple[Scope, Iterable[list[Item]]]:
        lister = Lister(self._run, self._container, with_etags=True)
        found = find_path(lister, self._location, may_be_missing=False, needs_modified=False)
        assert found
        scope = Scope(filters, as_prefix(found.path) if found.size is None else parent_prefix(found.path))
        batches = items_at(lister, found, scope, leave_out=())
        return scope, ([_keep_only_etag(item) for item in batch if self._is_input(item)] for batch in batches)

    def _is_input(self, item: Item) -> bool:
        """Say whether a blob is an input, and not an earlier output of this request."""
        is_ours = "factotum_write" in (item.extra or {}).get("metadata", {})
        return not is_ours or not any(pattern.fullmatch(item.path) for pattern in self._own_outputs)

    def file(self, item: Item) -> SourceFile:
        return SourceFile(item, item.path, item.path, (item.extra or {})["etag"])

    def open(self, file: SourceFile, old_hash: str) -> OpenedFile:
        path = file.item.path
        try:
            start = download_range(self._run, self._container, path, 0, SMALL_FILE_BYTES)
        except Refusal as refusal:
            if refusal.service_status == 404:
                raise file_changed(path) from None
            raise
        file = file._replace(version=start.etag.strip('"'))
        if len(start.data) == start.size:
            return OpenedFile(file, io.BytesIO(start.data), lambda: None)
        content = open_version(self._run, self._container, path, start, file_changed(path))
        return OpenedFile(file, content, content.close)


def _keep_only_etag(item: Item) -> Item:
    """Drop a listed item's other extra fields, to save memory."""
    return item.with_extra({"etag": (item.extra or {}).get("etag")})


class SharePointFolder:
    """A `Folder` that is a folder or a single file in SharePoint.

    Each file is downloaded whole, since only its hash shows that it is one version and is not damaged.
    """

    def __init__(self, run: Run, source: SharePointSource) -> None:
        self._run, self._source = run, source
        self.label = (source.url or f"{source.site_url}/{source.folder_path or ''}").partition("?")[0]

    @functools.cached_property
    def _tree(self) -> SharePointTree:
        return SharePointTree(self._run, self._source)

    def listing(self, filters: Filters) -> tuple[Scope, Iterable[list[Item]]]:
        scope = Scope(filters, self._tree.root)
        return scope, list_completely(self._run.report, self._tree, scope)

    def file(self, item: Item) -> SourceFile:
        facts = self._tree.facts(item)
        key = f"{self._tree.library}/{item.path.casefold()}"
        version = short_hash(f"{facts.tag} {item.size} {facts.hash}", 16)
        return SourceFile(item, key, f"{self._tree.library}/{facts.id}", version, facts.hash)

    def open(self, file: SourceFile, old_hash: str) -> OpenedFile:
        scratch = ScratchFile()

        def attempt() -> Item:
            """Download the file once, and return the version that was downloaded."""
            if written := self._tree.download(file.item, scratch, old_hash):
                return written
            (current,) = self._tree.find_again([file.item])
            if current is None or self.file(current).id != file.id:
                raise file_changed(file.item.path)
            raise Transient("HTTP 404, although SharePoint still lists it, as happens with new files")

        try:
            written = retrying(self._run, "Fetching it", attempt)
        except Failure as failure:
            if failure.code not in (Code.KEPT_FAILING, Code.DAMAGED_DOWNLOAD, Code.MALWARE):
                raise
            failure.message = f"'{file.item.path}': {failure.message}"
            raise
        return OpenedFile(self.file(written), scratch.file, scratch.close)
