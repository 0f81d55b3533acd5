"""The request fields and the reply that GetMetadata and CrawlSharePoint share."""

import contextlib
from collections.abc import Generator, Iterable, Sequence
from typing import Annotated, Any, ClassVar, Self

import orjson
from pydantic import AfterValidator, Field, model_validator

from shared.core import settings
from shared.core.errors import Failure
from shared.core.model import Flag, Request, Whole
from shared.core.run import Run
from shared.sinks.targets import BlobTargets
from shared.sources.listing.filters import Filters, Scope
from shared.sources.listing.items import Item, render
from shared.sources.listing.order import Order, read_token, write_token

FOREACH_LIMIT = 100_000
_PAGE_KEYS = {"continuation_token", "page_size", "item_fields", "field_list", *Request.model_fields}


def _checked_order(text: str) -> str:
    Order.parse(text)
    return text


class ListingRequest(Request, Filters):
    hints: ClassVar = {
        "limit": "top",
        "maxResults": "pageSize",
        "marker": "continuationToken",
        "sort": "orderBy",
        "fields": "itemFields",
    }

    include_folders: Flag | None = None
    """List folders too. Default: only when `recursive` is false and nothing filters or orders by file names, sizes or times."""
    order_by: Annotated[str, AfterValidator(_checked_order)] | None = None
    """`path` (the default), `name`, `size` or `lastModified`, with `asc` or `desc`."""
    top: Whole | None = Field(None, ge=1, le=FOREACH_LIMIT)
    """Only the first items in that order."""
    page_size: Whole | None = Field(None, ge=1, le=FOREACH_LIMIT)
    """At most this many items, with a `continuationToken` for the rest."""
    continuation_token: str | None = None
    """From the last reply. Empty for the first page."""
    sink: BlobTargets = ()
    """Write the listing to these blobs, not to the reply."""

    @model_validator(mode="after")
    def _check_way_out(self) -> Self:
        if self.sink and (self.page_size or self.continuation_token):
            raise ValueError("a sink takes the whole listing, so leave out pageSize and continuationToken")
        if self.sink and self.order_by and not self.top:
            raise ValueError("a sink is written in no order. Leave out orderBy, or add top")
        if any(target.kind == "binary" for target in self.sink):
            raise ValueError("a listing cannot be written as binary. Leave out format")
        if self.continuation_token and not self.page_size:
            raise ValueError("continuationToken needs pageSize")
        return self

    def scope(self, root: str) -> Scope:
        by_file_facts = Order.parse(self.order_by or "path").field in ("size", "lastModified")
        as_adf_does = not (self.recursive or self.by_time or self.wildcard_file_name or by_file_facts)
        return Scope(self, root, as_adf_does if self.include_folders is None else self.include_folders)


def nothing_listed(request: ListingRequest) -> dict[str, Any]:
    return _inline([], []) | ({"continuationToken": ""} if request.page_size else {})


def listing_reply(
    request: ListingRequest, run: Run, scope: Scope, batches: Generator[list[Item], None, None], fields: Sequence[str]
) -> dict[str, Any]:
    order = Order.parse(request.order_by or "path")
    with contextlib.closing(batches):
        found: Iterable[list[Item]] = _counted(request, run, batches)
        if request.page_size:
            return _page(request, scope, found, fields, order, request.page_size)
        if request.top:
            found = [order.first(found, request.top, scope)]
        if request.sink:
            from shared.operations.manifest import write_manifests

            return write_manifests(run, request.sink, found, fields, scope.root, request.dry_run)
        items: list[Item] = []
        room = _room()
        for batch in found:
            items += batch
            room -= len(orjson.dumps(render(batch, fields, scope.root))) - 1 if batch else 0
            if room < 0:
                raise _too_large()
    items = order.sorted(items)
    return _inline(items, render(items, fields, scope.root))


def _counted(request: ListingRequest, run: Run, batches: Iterable[list[Item]]) -> Iterable[list[Item]]:
    for batch in batches:
        run.count("itemsListed", len(batch))
        yield batch
    if request.wildcard_folder_path and not run.progress.get("itemsListed"):
        run.warn("Nothing matched. wildcardFolderPath is counted from the listed folder, not from the root.")


def _room() -> int:
    """Bytes for `childItems`, less a share for the rest of the reply."""
    limit = settings.reply_limit()
    return limit - min(16_384, limit // 4)


def _too_large() -> Failure:
    return Failure(
        413,
        "ReplyTooLarge",
        "The listing is too big for ADF, which takes 4 MB. Either add a sink (a .jsonl blob, or a .txt list for Copy's "
        "fileListPath), or set pageSize and pass continuationToken on in an Until loop.",
    )


def _inline(items: list[Item], rendered: list[dict[str, Any]]) -> dict[str, Any]:
    return {"count": len(items), "totalSize": sum(item.size or 0 for item in items), "childItems": rendered}


def _page(
    request: ListingRequest, scope: Scope, batches: Iterable[list[Item]], fields: Sequence[str], order: Order, size: int
) -> dict[str, Any]:
    listing = request.fingerprint(exclude=_PAGE_KEYS)[:16]
    after, given = read_token(request.continuation_token, listing, order) if request.continuation_token else (None, 0)
    # One more than asked for shows whether another page follows.
    wanted = max(1, min(size + 1, request.top - given)) if request.top else size + 1
    items = order.first(batches, wanted, scope, after)
    rendered, room = [], _room()
    for entry in render(items[:size], fields, scope.root):
        room -= len(orjson.dumps(entry)) + 1
        if room < 0:
            break
        rendered.append(entry)
    if items and not rendered:
        raise _too_large()
    sent = items[: len(rendered)]
    token = write_token(listing, order.key(sent[-1]), given + len(sent)) if len(sent) < len(items) else ""
    return _inline(sent, rendered) | {"continuationToken": token}
