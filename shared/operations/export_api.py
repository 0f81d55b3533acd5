"""Export every page of a REST API to blobs and SQL tables."""

import dataclasses
from typing import Any, Self

from pydantic import model_validator

from shared.core.run import Run
from shared.operations.export import ExportRequest, Feed, export, save_response
from shared.operations.incremental import export_changes
from shared.sources.rest.children import descend
from shared.sources.rest.cursor import CursorSetting, Window
from shared.sources.rest.source import RestChildren, RestSource
from shared.tables.origin import Origin


class Request(RestSource, ExportRequest):
    for_each: RestChildren | None = None
    """A request for each record, whose results are exported in its place."""
    incremental: CursorSetting | None = None
    """Export only what has changed since the last run."""

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.is_binary and (
            self.collection_reference or self.plans(self.first_call())[0].method not in ("auto", "none")
        ):
            raise ValueError("a binary sink takes one response unread, so it cannot page. Use .jsonl")
        if self.incremental and self.incremental.look_back and self.appends:
            raise ValueError("a lookBack reads rows again, so a table needs upsert")
        return self


def run(request: Request, run: Run) -> dict[str, Any]:
    api, call = request.api(run), request.first_call()
    if request.is_binary:
        call = call if "accept" in map(str.lower, request.headers) else call.with_headers({"Accept": "*/*"})
        return save_response(request, run, api, call, one_page=request.plans(call)[0].method == "none")
    call = call.with_headers({"Accept-Encoding": "gzip"})
    origin = Origin(request.fingerprint(include={"url", "params", "headers", "body", "for_each"}))

    def whole() -> Feed:
        pager = request.pager(api, call, request.concurrency)
        return Feed(descend(pager, request.for_each, pager.batches()), pager.report, origin)

    def changes(saved: dict[str, Any] | None) -> Feed:
        assert request.incremental
        window = Window(run, request.incremental, saved)
        pager, notes = (
            request.pager(api, window.first_call(call), request.concurrency),
            {"fullRead": saved is None, "from": window.sent},
        )
        batches = descend(pager, request.for_each, window.fresh(pager.batches()))
        ranked = dataclasses.replace(origin, is_full_read=lambda: saved is None, rank=window.rank)
        return Feed(batches, pager.report, ranked, cursor=window.cursor, notes=lambda: {"incremental": notes})

    return export_changes(request, run, changes) if request.incremental else export(request, run, whole())
