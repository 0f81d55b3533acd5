"""List every file below a SharePoint or OneDrive folder."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from shared.core.model import any_case, comma_separated
from shared.core.run import Run
from shared.operations.listing import ListingRequest, listing_reply
from shared.sources.graph.client import graph_api
from shared.sources.listing.items import DEFAULT_FIELDS
from shared.sources.sharepoint.address import SharePointSource
from shared.sources.sharepoint.crawl import crawl, root_of
from shared.sources.sharepoint.drive import locate

ItemField = Literal[
    "name", "folderName", "type", "size", "lastModified", "path", "relativePath", "created", "contentType", "etag",
    "id", "webUrl", "createdBy", "createdByEmail", "lastModifiedBy", "lastModifiedByEmail", "quickXorHash",
]  # fmt: skip


class Request(ListingRequest, SharePointSource):
    item_fields: Annotated[tuple[Annotated[ItemField, any_case(ItemField)], ...], BeforeValidator(comma_separated)] = ()
    """The fields of each item. Default: name, folderName, type, size, lastModified."""


def run(request: Request, run: Run) -> dict[str, Any]:
    start = locate(graph_api(run, request), request.address())
    scope = request.scope(root_of(start))
    reply = listing_reply(request, run, scope, crawl(request, start, scope), request.item_fields or DEFAULT_FIELDS)
    return {"exists": True} | reply | {"itemsLeftOut": run.progress.get("itemsLeftOut", 0)}
