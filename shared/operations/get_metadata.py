"""List every file below a folder in Blob Storage, ADLS Gen2 or OneLake."""

from collections.abc import Generator
from typing import Annotated, Any, Literal
from unicodedata import normalize

from pydantic import BeforeValidator

from shared.core.errors import Failure, Refusal, bad_request
from shared.core.location import BlobLocation
from shared.core.model import any_case, comma_separated
from shared.core.run import Run
from shared.core.storage import open_container
from shared.operations.listing import ListingRequest, listing_reply, nothing_listed
from shared.sources.blobs.pages import EXTRA_FIELDS, Lister
from shared.sources.blobs.stat import blob_at, stat
from shared.sources.blobs.walk import walk
from shared.sources.listing.filters import Scope
from shared.sources.listing.items import DEFAULT_FIELDS, Item, as_prefix, field_reader, parent_prefix

ItemField = Literal[
    "name", "folderName", "type", "size", "lastModified", "path", "relativePath",
    "created", "contentMD5", "contentType", "etag", "accessTier", "metadata",
]  # fmt: skip
AdfField = Literal["exists", "itemName", "itemType", "size", "lastModified", "contentMD5", "childItems"]
_ITEM_FIELD_OF = {
    "itemName": "name",
    "itemType": "type",
    "size": "size",
    "lastModified": "lastModified",
    "contentMD5": "contentMD5",
}


class Request(ListingRequest, BlobLocation):
    item_fields: Annotated[tuple[Annotated[ItemField, any_case(ItemField)], ...], BeforeValidator(comma_separated)] = ()
    """The fields of each item. Default: name, folderName, type, size, lastModified."""
    field_list: Annotated[tuple[Annotated[AdfField, any_case(AdfField)], ...], BeforeValidator(comma_separated)] = ()
    """ADF's facts about the path itself. Default: childItems."""


def run(request: Request, run: Run) -> dict[str, Any]:
    fields = request.item_fields or DEFAULT_FIELDS
    container = open_container(request.storage_account, request.container, read_only=True)
    lister = Lister(run, container, detailed=not EXTRA_FIELDS.isdisjoint(fields))
    lists = not request.field_list or "childItems" in request.field_list or bool(request.sink)
    found = _find(request, lister)
    reply: dict[str, Any] = {"exists": found is not None}
    for name in request.field_list:
        if name in _ITEM_FIELD_OF:
            reply[name] = field_reader(_ITEM_FIELD_OF[name])(found) if found else None
    if not lists:
        return reply
    if found is None:
        if request.sink:
            run.warn("The path does not exist, so the sink was left as it was.")
        return reply | nothing_listed(request)
    scope = request.scope(as_prefix(found.path) if found.size is None else parent_prefix(found.path))
    return reply | listing_reply(request, run, scope, _items(request, lister, scope, found), fields)


def _find(request: Request, lister: Lister) -> Item | None:
    may_be_missing = "exists" in request.field_list
    try:
        # An accented letter has two encodings that look the same, and storage tells them apart.
        paths = dict.fromkeys([request.path, normalize("NFC", request.path), normalize("NFD", request.path)])
        answers = ((blob_at(lister, path) if request.file_name else None) or stat(lister, path) for path in paths)
        found = next(filter(None, answers), None)
    except Refusal as refusal:
        if refusal.code == "ContainerNotFound" and may_be_missing:
            return None
        raise
    if found is None and "*" in request.path:
        raise bad_request("folderPath and fileName take no wildcards. Use wildcardFolderPath or wildcardFileName.")
    if found is None and not may_be_missing:
        raise Failure(
            404,
            "PathNotFound",
            f"'{request.path}' is not in {lister.container.label}. Paths are case-sensitive. "
            'To test for it, add "exists" to fieldList.',
        )
    if found and found.path and not found.modified and "lastModified" in request.field_list:
        directory = blob_at(lister, found.path)
        return directory if directory and directory.size is None else found
    return found


def _items(request: Request, lister: Lister, scope: Scope, found: Item) -> Generator[list[Item], None, None]:
    if found.size is not None:
        yield scope.keep([found])
        return
    # A list of the folder that it is kept in must not name its own earlier version.
    here = (request.storage_account, request.container)
    own = {target.resolve(lister.run) for target in request.sink if (target.storage_account, target.container) == here}
    own = {path for path in own if path.startswith(scope.root)}
    for batch in walk(lister, scope):
        yield [item for item in batch if item.path not in own] if own else batch
