"""Export every page of a REST API to blobs."""

from typing import Any, Self

from pydantic import model_validator

from shared.core.run import Run
from shared.operations.export import ExportRequest, export, save_response
from shared.sources.rest.source import RestSource


class Request(RestSource, ExportRequest):
    @model_validator(mode="after")
    def _check_binary(self) -> Self:
        if self.is_binary and (
            self.collection_reference or self.plans(self.first_call())[0].method not in ("auto", "none")
        ):
            raise ValueError("a binary sink takes one response unread, so it cannot page. Use .jsonl")
        return self


def run(request: Request, run: Run) -> dict[str, Any]:
    api, call = request.api(run), request.first_call()
    if request.is_binary:
        call = call if "accept" in map(str.lower, request.headers) else call.with_headers({"Accept": "*/*"})
        return save_response(request, run, api, call, one_page=request.plans(call)[0].method == "none")
    pager = request.pager(api, call.with_headers({"Accept-Encoding": "gzip"}))
    return export(request, run, pager, pager.batches())
