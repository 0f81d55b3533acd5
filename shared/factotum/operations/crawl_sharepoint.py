"""List every file below a SharePoint or OneDrive folder."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from factotum.core.request.fields import comma_separated
from factotum.core.request.spelling import normalized_name
from factotum.core.run import Run
from factotum.flows.listing import list_tree
from factotum.operations.listing_request import ListingRequest
from factotum.places.sharepoint.library import PlaceWithColumns
from factotum.places.sharepoint.place import SharePointPlace
from factotum.sources.sharepoint.address import SharePointSource
from factotum.table.shape import Shape, declared_by_all

_FILE_FIELDS = (
    "name", "folderName", "type", "size", "lastModified", "path", "relativePath", "created", "contentType", "etag",
    "id", "webUrl", "createdBy", "createdByEmail", "lastModifiedBy", "lastModifiedByEmail", "quickXorHash",
)  # fmt: skip


def _normalize_field(name: str) -> str:
    """Return the standard spelling of a file's field. Any other name is a library column, and is only trimmed."""
    return next((field for field in _FILE_FIELDS if normalized_name(field) == normalized_name(name)), name.strip())


SharePointItemField = Annotated[str, Field(min_length=1, max_length=300), AfterValidator(_normalize_field)]


class CrawlSharePointRequest(ListingRequest, SharePointSource):
    item_fields: Annotated[tuple[SharePointItemField, ...], BeforeValidator(comma_separated)] = ()
    """The fields of each item, and any of the library's columns. Default: name, folderName, type, size, lastModified."""


def run(request: CrawlSharePointRequest, run: Run) -> dict[str, Any]:
    if not (columns := [name for name in request.item_fields if name not in _FILE_FIELDS]):
        return list_tree(run, request.listing(request.item_fields), SharePointPlace(run, request))
    declared = declared_by_all(Shape().for_sinks(request.sink)) if request.sink else None
    zone = run.identity.zone if request.time_zone else None
    tree = PlaceWithColumns(run, request, columns, _FILE_FIELDS, zone, declared)
    return list_tree(run, request.listing(request.item_fields, tree.types), tree)
