"""The request fields and the steps that ExportApi and ExportGraph share."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, model_validator

from shared.core import http, urls
from shared.core.errors import Failure
from shared.core.model import Flag, Request, Whole
from shared.core.parallel import ahead
from shared.core.run import Run
from shared.sinks.sql.target import TableTarget
from shared.sinks.targets import BlobTarget, Sinks
from shared.sources.rest.client import Api, Call
from shared.sources.rest.signals import header_link
from shared.tables.collect import Collector
from shared.tables.delivery import Delivery, open_table
from shared.tables.origin import Origin
from shared.tables.preview import preview
from shared.tables.shape import Shape

_SAMPLE_RECORDS = 1000
_SAMPLE_BATCHES = 3
Batches = Generator[list[Any], None, None]


@dataclass(frozen=True)
class Feed:
    """A source of records. The functions are called once they have all been read."""

    batches: Batches
    paging: Callable[[], dict[str, Any]]
    origin: Origin
    leading: Sequence[str] = ()  # the first columns
    cursor: Callable[[], dict[str, Any] | None] = lambda: None
    notes: Callable[[], dict[str, Any]] = dict  # more for the reply


class ExportRequest(Request, Shape):
    sink: Sinks = ()
    """Blobs and tables to write. Required, except in a dry run."""
    min_rows: Whole = Field(0, ge=0)
    """Fail, and write nothing, if fewer records arrive."""
    reset: Flag = False
    """For an incremental load: read everything again."""
    incremental: Any = None
    for_each: Any = None

    @model_validator(mode="after")
    def _check_sinks(self) -> Self:
        kinds = {target.kind for target in self.blobs}
        if not self.sink and not self.dry_run:
            raise ValueError(
                'sink is required, as in {"storageAccount": "…", "container": "…", "fileName": "rows.csv"}'
            )
        if "txt" in kinds:
            raise ValueError('a .txt sink is for listings. Use another extension, or add "format" to the sink')
        if "binary" in kinds and (
            len(kinds) > 1 or self.tables or self.reshapes or self.min_rows or self.incremental or self.for_each
        ):
            raise ValueError(
                "a binary sink takes the response unread, so it cannot go with other sinks, columns, minRows, forEach or incremental"
            )
        if len(self.appends) > 1:
            raise ValueError("only one sink may append, since two could not be made to happen together")
        if self.appends and not self.run_id and not self.dry_run:
            raise ValueError("append needs a runId, so that a repeat adds nothing. Pass the pipeline's run id")
        return self

    @model_validator(mode="after")
    def _check_incremental(self) -> Self:
        if self.reset and not self.incremental:
            raise ValueError("reset is for incremental loads")
        if self.incremental and any(table.write_behavior == "replace" for table in self.tables):
            raise ValueError("changes must not replace a table's rows. Use upsert or append")
        if self.incremental and not all(blob.placeholders & {"runId", "timestamp"} for blob in self.blobs):
            raise ValueError("changes must not replace earlier output, so a blob's path needs {runId} or {timestamp}")
        return self

    @property
    def blobs(self) -> list[BlobTarget]:
        return [sink for sink in self.sink if isinstance(sink, BlobTarget)]

    @property
    def tables(self) -> list[TableTarget]:
        return [sink for sink in self.sink if isinstance(sink, TableTarget)]

    @property
    def appends(self) -> list[TableTarget]:
        return [table for table in self.tables if table.write_behavior == "append"]

    @property
    def is_binary(self) -> bool:
        return any(target.kind == "binary" for target in self.blobs)

    @property
    def runs_once(self) -> bool:
        return bool(self.appends or self.incremental) and not self.dry_run


def earlier_append(request: ExportRequest, run: Run, once_key: str) -> dict[str, Any] | None:
    return open_table(run, request.appends[0], Origin()).earlier_memo(once_key) if request.appends else None


def export(request: ExportRequest, run: Run, feed: Feed) -> dict[str, Any]:
    origin = dataclasses.replace(feed.origin, once_key=feed.origin.once_key or run.job_id)
    if not request.dry_run and (memo := earlier_append(request, run, origin.once_key)):
        return dict(memo["reply"], replayed=True)
    with Delivery(run, request.sink, request, leading=feed.leading, origin=origin) as delivery:
        delivery.check_sinks()
        if request.dry_run:
            return _dry_run(request, run, feed, delivery)
        rows = 0
        with contextlib.closing(ahead(run, feed.batches)) as fetched:
            for batch in fetched:
                rows += len(batch)
                run.count("rowsRead", len(batch))
                delivery.add(batch)
        if rows < request.min_rows:
            message = f"Only {rows} records arrived, and minRows is {request.min_rows}. Nothing was written. Check the source."
            raise Failure(422, "TooFewRows", message)
        read, cursor = _read(request, run, rows, feed), feed.cursor()
        outputs = delivery.publish(
            lambda outputs: {"job": run.job_id, "cursor": cursor, "reply": read | {"outputs": outputs}}
        )
        return read | {"outputs": outputs}


def _read(request: ExportRequest, run: Run, rows: int, feed: Feed) -> dict[str, Any]:
    counted = ["pagesRead", *(["childRequests", "childrenSkipped"] if request.for_each else [])]
    return (
        {"rowsRead": rows}
        | {name: run.progress.get(name, 0) for name in counted}
        | {"paging": feed.paging()}
        | feed.notes()
    )


def _dry_run(request: ExportRequest, run: Run, feed: Feed, delivery: Delivery) -> dict[str, Any]:
    rows = 0
    collector = Collector(run, request, typed=True, leading=feed.leading)
    with contextlib.closing(collector), contextlib.closing(feed.batches):
        # More than one page, so that the paging is put to the test.
        for batch in itertools.islice(filter(None, feed.batches), _SAMPLE_BATCHES):
            rows += len(batch[:_SAMPLE_RECORDS])
            collector.add(batch[:_SAMPLE_RECORDS])
        sample = collector.table()
        names = [table.table for table in request.tables] + [
            f"dbo.{blob.file_name.partition('.')[0]}" for blob in request.blobs
        ]
        described = preview(run, sample, next(iter(names), "dbo.Export")) | {
            "tables": [table.stage(sample) for table in delivery.tables]
        }
        return {"dryRun": True} | _read(request, run, rows, feed) | {"outputs": []} | described


def save_response(request: ExportRequest, run: Run, api: Api, call: Call, *, one_page: bool = False) -> dict[str, Any]:
    """Stream a response of any type to the sinks, unchanged."""
    targets = [target.model_copy(update={"format": "binary"}) for target in request.blobs]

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
