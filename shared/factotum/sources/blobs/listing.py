"""The operations' entry points to Blob Storage: find a path, list its contents, and add up its folders.

A path is found whether a person typed it or a listing returned it.
"""

import base64
import dataclasses
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from unicodedata import normalize

from factotum.clients.storage.container import Container, is_folder_marker
from factotum.clients.storage.listing import Lister
from factotum.clients.storage.location import BlobLocation, clean_path, join
from factotum.core.codes import Code
from factotum.core.errors import Failure, Refusal, bad_request, ignoring
from factotum.core.listing.filters import Filters, Scope
from factotum.core.listing.items import Item, as_prefix, parent_prefix
from factotum.core.run import RunControl
from factotum.core.text.times import iso
from factotum.sources.blobs.walk import walk


def find_path(lister: Lister, location: BlobLocation, *, may_be_missing: bool, needs_modified: bool) -> Item | None:
    """Return the file or folder at a location. A folder's time costs a request, so it is read only if needed."""
    try:
        found = look_up(lister, location.folder_path, location.file_name)
    except Refusal as refusal:
        if refusal.code == Code.CONTAINER_NOT_FOUND and may_be_missing:
            return None
        raise
    if found is None and "*" in location.path:
        raise bad_request("folderPath and fileName take no wildcards. Use wildcardFolderPath or wildcardFileName.")
    if found is None and not may_be_missing:
        raise Failure(
            Code.PATH_NOT_FOUND,
            f"'{location.path}' is not in {lister.container.label}. Paths are case-sensitive. "
            'To test for it, add "exists" to GetMetadata\'s fieldList.',
        )
    if found and found.path and not found.modified and needs_modified:
        directory = blob_at(lister, found.path)
        return directory if directory and directory.size is None else found
    return found


def items_at(lister: Lister, found: Item, scope: Scope, leave_out: Iterable[str]) -> Generator[list[Item], None, None]:
    """Yield the items that `scope` wants from a single file, or from a folder without the paths in `leave_out`."""
    if found.size is not None:
        yield scope.keep([found])
        return
    unwanted = {path for path in leave_out if path.startswith(scope.root)}
    for batch in walk(lister, scope):
        yield [item for item in batch if item.path not in unwanted] if unwanted else batch


def blobs_below(run: RunControl, container: Container, prefix: str) -> Iterator[Item]:
    """Yield every blob below a folder, with its ETag and metadata. Yield nothing if the folder does not exist."""
    lister = Lister(run, container, detailed=True)
    folder = stat(lister, prefix.removesuffix("/"))
    if folder and folder.size is None:
        for batch in walk(lister, Scope(Filters(), prefix)):
            yield from batch


TOTAL_FIELDS = frozenset({"totalSize", "fileCount"})


def files_that_count(scope: Scope) -> Scope:
    """Return the scope of the files that count towards the totals: the same filters, with no limit on depth."""
    return Scope(scope.filters.model_copy(update={"recursive": True, "max_depth": None}), scope.root)


def with_totals(
    batches: Iterable[list[Item]], files: Iterable[list[Item]], root: str
) -> Generator[list[Item], None, None]:
    """Read all of `files`, and then yield the batches with the totals added to each folder."""
    sizes: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for batch in files:
        for file in batch:
            prefix = parent_prefix(file.path)
            while len(prefix) > len(root):
                folder = prefix.removesuffix("/")
                sizes[folder] += file.size or 0
                counts[folder] += 1
                prefix = parent_prefix(folder)

    def add_totals(folder: Item) -> Item:
        totals = {"totalSize": sizes[folder.path], "fileCount": counts[folder.path]}
        return folder.with_extra((folder.extra or {}) | totals)

    for batch in batches:
        yield [add_totals(item) if item.size is None else item for item in batch]


def look_up(lister: Lister, folder: str, name: str) -> Item | None:
    """Return the item that a folder and a name mean, or None.

    An extra slash or a backslash is usually a typing mistake, but on a flat account it can be part of a blob's name. So
    both the cleaned path and the exact path are tried.
    """
    typed = join(folder, name)
    try:
        cleaned = join(clean_path(folder), clean_path(name))
    except ValueError as error:
        return _find_exact_or_refuse(lister, typed, str(error))
    # With a name, the pair may come from a listing, and then means exactly that item. A folder alone is cleaned
    # first, or "in/" would list only the blobs under "in//".
    if name and typed != cleaned and (found := _find_exact(lister, typed)):
        return found
    if found := _find_cleaned(lister, cleaned, is_named=bool(name)):
        return found
    if name and not folder:  # a listing shows "/a" with no folder, as it does "a"
        return _find_exact(lister, f"/{name}")
    return _find_exact(lister, typed) if typed != cleaned or _may_be_altered_in_a_url(typed) else None


def _may_be_altered_in_a_url(path: str) -> bool:
    return any(not segment or segment.endswith((".", " ")) for segment in path.split("/"))


def _find_cleaned(lister: Lister, path: str, *, is_named: bool) -> Item | None:
    # An accented letter has two encodings that look the same, and storage tells them apart.
    for spelling in dict.fromkeys([path, normalize("NFC", path), normalize("NFD", path)]):
        if found := (blob_at(lister, spelling) if is_named else None) or stat(lister, spelling):
            return found
    return None


def _find_exact_or_refuse(lister: Lister, path: str, problem: str) -> Item:
    with ignoring(Code.CONTAINER_NOT_FOUND):
        if found := _find_exact(lister, path):
            return found
    raise bad_request(f"{path!r} was not found, and {problem}.")


def _find_exact(lister: Lister, path: str) -> Item | None:
    """Find a path by listing it. A prefix is sent in the query, where no client or proxy normalizes it."""
    blob = first_blob(lister, path)
    if blob is None or blob.path == path:
        return blob
    return Item(path) if first_blob(lister, f"{path}/") else None


def first_blob(lister: Lister, prefix: str) -> Item | None:
    """Return the first blob whose path starts with a prefix, or None."""
    pages = dataclasses.replace(lister, detailed=True).pages(prefix, size=1)
    try:
        blob = next((blob for page in pages for blob in page.blobs), None)
    except Refusal as refusal:
        if refusal.code != Code.STORAGE_REFUSED or refusal.service_status not in (400, 404, 409):
            raise
        return None  # a name that cannot exist here
    return blob if blob and blob.path.startswith(prefix) else None


def stat(lister: Lister, path: str) -> Item | None:
    """Return the folder or file at a path, or None. If a flat account has both with that name, return the folder."""
    try:
        for page in lister.pages(as_prefix(path), size=1):
            if page.blobs or not path:
                return Item(path)
    except Refusal as refusal:
        # A hierarchical namespace refuses a prefix that runs through a file.
        if refusal.code != Code.STORAGE_REFUSED:
            raise
        ancestor = path
        while ancestor:
            if (found := blob_at(lister, ancestor)) and found.size is not None:
                return found if ancestor == path else None
            ancestor = ancestor.rpartition("/")[0]
        if refusal.service_status != 404:
            raise
    return blob_at(lister, path) if path else None


def blob_at(lister: Lister, path: str) -> Item | None:
    """Read one blob's properties. Return None if the blob does not exist."""
    if {".", ".."} & set(path.split("/")):
        return None  # a URL with such a segment would point to another blob
    blob = None
    with ignoring(400, 409):  # a name that cannot exist here
        blob = lister.container.properties(lister.run, path)
    if blob is None:
        return None
    if is_folder_marker(blob.size, blob.metadata):
        return Item(path, None, iso(blob.last_modified))
    md5 = blob.content_settings.content_md5
    extra = {
        "created": iso(blob.creation_time) if blob.creation_time else None,
        "contentMD5": base64.b64encode(md5).decode() if md5 else None,
        "contentType": blob.content_settings.content_type,
        "etag": blob.etag.strip('"'),
        "accessTier": blob.blob_tier,
        "metadata": blob.metadata,
    }
    return Item(path, blob.size, iso(blob.last_modified), extra)
