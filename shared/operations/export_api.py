"""Export every page of a REST API to blobs."""

from typing import Any

from shared.core.run import Run
from shared.operations.export import ExportRequest, export, save_response
from shared.sources.rest.source import RestSource


class Request(ExportRequest, RestSource):
    pass


def run(request: Request, run: Run) -> dict[str, Any]:
    api, call = request.api(run), request.first_call()
    if request.is_binary:
        call = call if "accept" in map(str.lower, request.headers) else call.with_headers({"Accept": "*/*"})
        return save_response(request, run, api, call, one_page=request.plans(call)[0].method == "none")
    pager = request.pager(api, call.with_headers({"Accept-Encoding": "gzip"}))
    return export(request, run, pager, pager.batches())
