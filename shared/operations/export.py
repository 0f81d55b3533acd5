"""The request fields and the steps that ExportApi and ExportGraph share."""

import contextlib
from collections.abc import Generator, Sequence
from typing import Any, Self

from pydantic import Field, model_validator

from shared.core import http, urls
from shared.core.errors import Failure
from shared.core.model import Request, Whole
from shared.core.parallel import ahead
from shared.core.run import Run
from shared.sinks.targets import BlobTargets
from shared.sources.rest.client import Api, Call
from shared.sources.rest.pager import Pager
from shared.sources.rest.signals import header_link
from shared.tables.collect import Collector
from shared.tables.delivery import Delivery
from shared.tables.preview import preview
from shared.tables.shape import Shape

_SAMPLE_RECORDS = 1000
_SAMPLE_BATCHES = 3
Batches = Generator[list[Any], None, None]


class ExportRequest(Request, Shape):
    sink: BlobTargets = ()
    """Where to write. Required, except in a dry run."""
    min_rows: Whole = Field(0, ge=0)
    """Fail, and write nothing, if fewer records arrive."""

    @model_validator(mode="after")
    def _check_sinks(self) -> Self:
        kinds = {target.kind for target in self.sink}
        if not kinds and not self.dry_run:
            raise ValueError(
                'sink is required, as in {"storageAccount": "…", "container": "…", "fileName": "rows.csv"}'
            )
        if "txt" in kinds:
            raise ValueError('a .txt sink is for listings. Use another extension, or add "format" to the sink')
        if "binary" in kinds and (len(kinds) > 1 or self.reshapes or self.min_rows):
            raise ValueError(
                "a binary sink takes the response unread, so it cannot go with other formats, columns or minRows"
            )
        return self

    @property
    def is_binary(self) -> bool:
        return any(target.kind == "binary" for target in self.sink)


def export(
    request: ExportRequest, run: Run, pager: Pager, batches: Batches, leading: Sequence[str] = ()
) -> dict[str, Any]:
    with Delivery(run, request.sink, request, leading=leading) as delivery:
        delivery.check_sinks()
        if request.dry_run:
            return _dry_run(request, run, pager, batches, leading)
        rows = 0
        with contextlib.closing(ahead(run, batches)) as fetched:
            for batch in fetched:
                rows += len(batch)
                run.count("rowsRead", len(batch))
                delivery.add(batch)
        if rows < request.min_rows:
            message = f"Only {rows} records arrived, and minRows is {request.min_rows}. Nothing was written. Check the source."
            raise Failure(422, "TooFewRows", message)
        return _read(run, rows, pager) | {"outputs": delivery.publish()}


def _read(run: Run, rows: int, pager: Pager) -> dict[str, Any]:
    return {"rowsRead": rows, "pagesRead": run.progress.get("pagesRead", 0), "paging": pager.report()}


def _dry_run(
    request: ExportRequest, run: Run, pager: Pager, batches: Batches, leading: Sequence[str]
) -> dict[str, Any]:
    rows = 0
    with (
        contextlib.closing(Collector(run, request, typed=True, leading=leading)) as collector,
        contextlib.closing(batches),
    ):
        # More than one page, so that the paging is put to the test.
        for _, batch in zip(range(_SAMPLE_BATCHES), batches, strict=False):
            rows += len(batch[:_SAMPLE_RECORDS])
            collector.add(batch[:_SAMPLE_RECORDS])
        name = next((target.file_name.partition(".")[0] for target in request.sink), "Export")
        return (
            {"dryRun": True}
            | _read(run, rows, pager)
            | {"outputs": []}
            | preview(run, collector.table(), f"dbo.{name}")
        )


def save_response(request: ExportRequest, run: Run, api: Api, call: Call, *, one_page: bool = False) -> dict[str, Any]:
    """Stream a response of any type to the sinks, unchanged."""
    targets = [target.model_copy(update={"format": "binary"}) for target in request.sink]

    def save(response: http.Response, _: str) -> list[dict[str, Any]]:
        if response.status == 206 or (header_link(response.headers) and not one_page):
            message = 'The response is one part of several. Export it as records, or add "pagination": "none" to save this part.'
            raise Failure(422, "PagingNotFollowed", message)
        with Delivery(run, targets, content_type=response.headers.get("content-type")) as delivery:
            delivery.check_sinks()
            if request.dry_run:
                return []
            for chunk in response.chunks():
                for file in delivery.files:
                    file.write(chunk)
            return delivery.publish()

    paging = {"method": "none", "stopReason": "single page", "total": None}
    outputs = api.fetch(call, f"The request to {urls.shown(call.url)}", save)
    return {"rowsRead": None, "pagesRead": 1, "paging": paging, "outputs": outputs}
