"""The folders whose files an export reads: their contract, and a class each for Blob Storage and SharePoint."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import IO, NamedTuple, Protocol

from factotum.clients.storage.blob_reader import download_range, open_version
from factotum.clients.storage.container import Container, open_container
from factotum.clients.storage.listing import Lister
from factotum.clients.storage.location import BlobLocation, clean_path
from factotum.contracts.file_tree import list_completely
from factotum.contracts.sink import WritesBlobs
from factotum.core.codes import Code
from factotum.core.errors import Failure, Refusal, Restart, Transient, bad_request, ignoring
from factotum.core.hashes import short_hash
from factotum.core.listing.filters import Filters, Scope
from factotum.core.listing.items import Item, as_prefix, parent_prefix
from factotum.core.parallel import for_each
from factotum.core.retry import retrying
from factotum.core.run import Run
from factotum.sources.blobs.listing import blob_at, find_path, first_blob, items_at, look_up
from factotum.sources.sharepoint.address import SharePointSource
from factotum.sources.sharepoint.tree import SharePointTree
from factotum.table.spool import ScratchFile

SMALL_FILE_BYTES = 2 * 1024 * 1024  # a file up to this size is downloaded whole, ahead of its turn
_LOOK_UPS_AT_ONCE = 16
# The folders between a Delta table and its files: partitions, the change feed and the log.
_INSIDE_A_TABLE = re.compile(r"(?<![^/])(([^/=]+=[^/]*|_change_data|_delta_log)/)+$")
_MADE_FOR_A_TABLE = re.compile(r"_[^/]+/.*|(.*/)?part-[^/]*\.parquet", re.DOTALL)  # its log, or any engine's data
_RANDOM_FOLDER = re.compile(r"(?<![^/])\w\w/$")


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
    hash: Callable[[], str]  # may download the parts that have not been read

    def hashed(self) -> SourceFile:
        """Return the file with the hash of its content."""
        return self.file._replace(hash=self.hash())


class Folder(Protocol):
    """A place that holds files. Creating a folder object sends no request."""

    label: str  # the folder's name in messages
    root_if_missing: str  # the prefix that its files had, for a folder that went with its last file

    def listing(self, filters: Filters) -> tuple[Scope, Iterable[list[Item]]]:
        """Return the scope, and every file that passes the filters, in any order.

        Raises `Failure` with PathNotFound if there is no such folder.
        """

    def would_list(self, filters: Filters) -> Callable[[str], bool]:
        """Return a test of whether `listing` would give a file at some path. Times are not tested."""

    def key(self, path: str) -> str:
        """Return the key of a file at this path. Call this only if the folder exists."""

    def file(self, item: Item) -> SourceFile:
        """Return the identity and the version of a listed item."""

    def find(self, path: str) -> SourceFile | None:
        """Return the file at a path that was not listed, or None if there is none or the service needs a listing."""

    def refuse_delta_tables(self, root: str, files: Iterable[SourceFile]) -> None:
        """Raise if any of these files below `root` is part of a Delta table."""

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

    `outputs` are this request's sinks in the same container. What the app has written there is not read back, and nor
    is anything below the prefixes in `leave_out`. With `hashes`, an opened file can give the hash of its content.
    """

    def __init__(
        self,
        run: Run,
        location: BlobLocation,
        outputs: Sequence[WritesBlobs] = (),
        leave_out: tuple[str, ...] = (),
        *,
        hashes: bool = False,
    ) -> None:
        self._run, self._location, self._leave_out, self._hashes = run, location, leave_out, hashes
        self._outputs = [(output.paths()[1], output) for output in outputs]
        self.label = f"{location.storage_account}/{location.container}/{location.path}"
        self.root_if_missing = location.folder_prefix

    @functools.cached_property
    def container(self) -> Container:
        return open_container(self._location.storage_account, self._location.container, read_only=True)

    def listing(self, filters: Filters) -> tuple[Scope, Iterable[list[Item]]]:
        lister = Lister(self._run, self.container, with_etags=True)
        found = find_path(lister, self._location, may_be_missing=False, needs_modified=False)
        assert found
        scope = Scope(filters, as_prefix(found.path) if found.size is None else parent_prefix(found.path))
        batches = items_at(lister, found, scope, leave_out=())
        return scope, ([_keep_only_etag(item) for item in batch if self._is_input(item)] for batch in batches)

    def _is_input(self, item: Item) -> bool:
        """Say whether a blob is an input, and not an earlier output. Raise if this run would overwrite an input."""
        for pattern, output in self._outputs:
            if pattern.fullmatch(item.path):
                if "factotum_write" in (item.extra or {}).get("metadata", {}):
                    return False
                path = output.resolve(self._run)
                if item.path.startswith(f"{path}/") and _MADE_FOR_A_TABLE.fullmatch(item.path, len(path) + 1):
                    return False
                if item.path == path:
                    message = f"'{item.path}' is both an input and a sink, so its rows would be lost. Give the sink another folder or name."
                    raise bad_request(message)
        return not item.path.startswith(self._leave_out)

    def would_list(self, filters: Filters) -> Callable[[str], bool]:
        own = self._location.plain_path
        scope = Scope(filters, as_prefix(own))
        return lambda path: path == own or (path.startswith(scope.root) and scope.wants_path(path))

    def key(self, path: str) -> str:
        return path

    def find(self, path: str) -> SourceFile | None:
        item = blob_at(Lister(self._run, self.container), path)
        return self.file(item) if item and item.size is not None else None

    def exists(self) -> bool:
        return bool(look_up(Lister(self._run, self.container), self._location.folder_path, self._location.file_name))

    def is_delta_table(self) -> bool:
        with contextlib.suppress(ValueError):  # such a path is not safe in a URL
            return self._has_delta_log(as_prefix(clean_path(self._location.plain_path)))
        return False

    def _has_delta_log(self, prefix: str) -> bool:
        return bool(first_blob(Lister(self._run, self.container), f"{prefix}_delta_log/"))

    def refuse_delta_tables(self, root: str, files: Iterable[SourceFile]) -> None:
        def refuse(folder: str) -> None:
            with ignoring(403):  # the app may have no access above the request's folder
                if self._has_delta_log(folder):
                    below = folder[len(root) : -1]
                    others = f' To read the other files, add "exclude": "{below}".' if below else ""
                    message = f"'/{folder}' is a Delta table, whose files also hold the rows that it has deleted. To read the table, name just that folder in folderPath or url, and choose its rows with where.{others}"
                    raise Failure(Code.DELTA_TABLE, message)

        paths = (file.item.path for file in files)
        in_tables = (path for path in paths if path.endswith(".parquet") or "/_delta_log/" in path[len(root) :])
        if folders := set(map(parent_prefix, in_tables)):
            tables = {_INSIDE_A_TABLE.sub("", folder) for folder in folders} | {root}
            # With column mapping, a table's files are in folders with random names of two characters.
            tables |= {folder[:-3] for folder in folders if _RANDOM_FOLDER.search(folder)}
            for_each(self._run.deadline, sorted(tables), refuse, min(len(tables), _LOOK_UPS_AT_ONCE))

    def file(self, item: Item) -> SourceFile:
        return SourceFile(item, item.path, item.path, (item.extra or {})["etag"])

    def open(self, file: SourceFile, old_hash: str) -> OpenedFile:
        path = file.item.path
        try:
            start = download_range(self._run, self.container, path, 0, SMALL_FILE_BYTES)
        except Refusal as refusal:
            if refusal.service_status == 404:
                raise file_changed(path) from None
            raise
        file = file._replace(version=start.etag.strip('"'))
        content, content_hash = open_version(
            self._run, self.container, path, start, file_changed(path), hashes=self._hashes
        )
        return OpenedFile(file, content, content.close, content_hash)


def _keep_only_etag(item: Item) -> Item:
    """Drop a listed item's other extra fields, to save memory."""
    return item.with_extra({"etag": (item.extra or {}).get("etag")})


class SharePointFolder:
    """A `Folder` that is a folder or a single file in SharePoint.

    Each file is downloaded whole, since only its hash shows that it is one version and is not damaged.
    """

    root_if_missing = ""  # an empty folder stays

    def __init__(self, run: Run, source: SharePointSource) -> None:
        self._run, self._source = run, source
        self.label = (source.url or f"{source.site_url}/{source.folder_path or ''}").partition("?")[0]

    @functools.cached_property
    def _tree(self) -> SharePointTree:
        return SharePointTree(self._run, self._source)

    def listing(self, filters: Filters) -> tuple[Scope, Iterable[list[Item]]]:
        scope = Scope(filters, self._tree.root)
        return scope, list_completely(self._run.report, self._tree, scope)

    def would_list(self, filters: Filters) -> Callable[[str], bool]:
        with ignoring(Code.PATH_NOT_FOUND):
            scope = Scope(filters, self._tree.root)
            return lambda path: not self._tree.is_lone_file and path.startswith(scope.root) and scope.wants_path(path)
        return lambda _: False

    def key(self, path: str) -> str:
        return f"{self._tree.library}/{path.casefold()}"

    def find(self, path: str) -> SourceFile | None:
        return None

    def refuse_delta_tables(self, root: str, files: Iterable[SourceFile]) -> None:
        """Accept every file, since no engine keeps a Delta table in SharePoint."""

    def file(self, item: Item) -> SourceFile:
        facts, key = self._tree.facts(item), self.key(item.path)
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
        current = self.file(written)
        return OpenedFile(current, scratch.file, scratch.close, lambda: current.hash)
