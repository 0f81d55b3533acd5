"""Copy what is new or changed below a SharePoint or OneDrive folder to Blob Storage."""

import contextlib
from typing import Annotated, Any, Self

import orjson
from pydantic import BeforeValidator, model_validator

from shared.core import model, settings, state
from shared.core.errors import Failure
from shared.core.hashes import short_hash
from shared.core.location import join
from shared.core.model import Flag, one_or_many
from shared.core.run import Run, now
from shared.core.storage import open_container
from shared.operations.manifest import write_manifests
from shared.operations.mirror.blobs import inventory
from shared.operations.mirror.copier import Copier
from shared.operations.mirror.pruning import prune
from shared.operations.mirror.rounds import Rounds
from shared.sinks.targets import BlobDestination, BlobTarget
from shared.sources.graph.client import graph_api
from shared.sources.listing.filters import Filters, Scope
from shared.sources.listing.items import DEFAULT_FIELDS, Item, as_prefix, render
from shared.sources.sharepoint.address import SharePointSource
from shared.sources.sharepoint.crawl import crawl, root_of
from shared.sources.sharepoint.drive import locate

_NAMED_AT_MOST = 100


def _only_one(value: Any) -> Any:
    if len(targets := one_or_many(value)) != 1:
        raise ValueError("a copy takes one sink")
    return targets[0]


class Request(model.Request, Filters, SharePointSource):
    sink: Annotated[BlobDestination, BeforeValidator(_only_one)]
    """The blob folder to copy into."""
    delete_missing: Flag = False
    """Delete blobs that this copy wrote, whose files are gone or have moved."""
    list_all: Flag = False
    """Put every blob from this source in `childItems`, not only those newly delivered."""

    @model_validator(mode="after")
    def _check_sink(self) -> Self:
        if self.sink.file_name:
            raise ValueError("a copy's sink is a folder. Leave out fileName")
        return self


def run(request: Request, run: Run) -> dict[str, Any]:
    container = open_container(request.sink.storage_account, request.sink.container)
    prefix = as_prefix(request.sink.resolve(run))
    start = locate(graph_api(run, request), request.address())
    root = root_of(start)
    source = short_hash(f"{start.drive.id}/{root}".casefold())
    state_path = f"copies/{short_hash(f'{source} {container.label}/{prefix}', 32)}.json"
    with contextlib.ExitStack() as stack:
        if request.dry_run:
            lease, saved = None, state.read(run, state.host_container(state.STATE), state_path)
        else:
            lease, saved = stack.enter_context(state.locked_state(run, state_path))
            run.read_at = now()  # another run may have written while we waited
        rounds = Rounds.begin(saved, run, request)
        if lease:
            lease.save(rounds.state())
        stored = inventory(run, container, prefix)
        copier = Copier(run, start.drive, root, prefix, container, source, rounds.current, stored, request.dry_run)
        scope = Scope(request, root)
        copier.copy_all(crawl(request, start, scope), request.concurrency)
        counts = {
            name: run.progress.get(name, 0) for name in ("filesCopied", "filesSkipped", "filesFailed", "itemsLeftOut")
        }
        if copier.failures:
            raise _some_failed(copier, counts)
        deleted = (
            prune(copier, scope, request.concurrency) if request.delete_missing and "file" not in start.entry else []
        )
        ours = {
            path: int(blob.origin.round)
            for path, blob in stored.items()
            if blob.origin and blob.origin.source == source
        }
        since = 0 if request.list_all else rounds.since
        items = [
            stored[path].as_item(path) for path in sorted(ours) if ours[path] >= since and copier.matches(scope, path)
        ]
        reply = counts | {"filesDeleted": len(deleted)} | _child_items(request, run, items, f"{source}-{run.job_id}")
        if lease is None:
            return reply | {"dryRun": True, "plan": _plan(run, copier.copied, deleted)}
        run.confirm()
        lease.save(rounds.state(max([rounds.current, *ours.values()]) + 1))
        return reply


def _some_failed(copier: Copier, counts: dict[str, int]) -> Failure:
    failures = [{"path": path, "reason": reason} for path, reason in sorted(copier.failures.items())[:_NAMED_AT_MOST]]
    named = " ".join(f"'{failure['path']}': {failure['reason']}" for failure in failures[:5])
    message = (
        f"{len(copier.failures)} of the files could not be copied. Repeat the call to try only those again. {named}"
    )
    return Failure(502, "FilesFailed", message, failures=failures, **counts)


def _child_items(request: Request, run: Run, items: list[Item], name: str) -> dict[str, Any]:
    rendered = render(items, DEFAULT_FIELDS, "")
    if len(orjson.dumps(rendered)) <= settings.reply_limit() * 0.9:
        return {"count": len(items), "childItems": rendered}
    # No childItems at all, so that a ForEach fails rather than passing over the list.
    place = {"storageAccount": request.sink.storage_account, "container": request.sink.container}
    beside = request.sink.resolve(run).rpartition("/")[0]
    target = BlobTarget.model_validate(place | {"folderPath": join(beside, "_factotum"), "fileName": f"{name}.jsonl"})
    outputs = write_manifests(run, [target], [items], DEFAULT_FIELDS, "", request.dry_run)["outputs"]
    run.warn("The list of blobs is too big for ADF, so it is in the blob that childItemsBlob names.")
    return {"count": len(items), "childItemsBlob": next(iter(outputs), None)}


def _plan(run: Run, copies: list[str], deletions: list[str]) -> dict[str, list[str]]:
    if max(len(copies), len(deletions)) > _NAMED_AT_MOST:
        run.warn(
            f"The plan names the first {_NAMED_AT_MOST} of each kind. filesCopied and filesDeleted count them all."
        )
    return {"copy": sorted(copies)[:_NAMED_AT_MOST], "delete": deletions[:_NAMED_AT_MOST]}
