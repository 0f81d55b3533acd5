"""Export all Entra users, or any other Microsoft Graph collection."""

import re
from typing import Any

from shared.core.errors import bad_request
from shared.core.model import Flag
from shared.core.run import Run
from shared.operations.export import ExportRequest, export, save_response
from shared.sources.graph.client import graph_api
from shared.sources.graph.identity import GraphIdentity
from shared.sources.graph.pager import GraphPager
from shared.sources.graph.query import GraphQuery, Route

# Extension attributes have underscores of their own.
_TOP_FIELD = re.compile(r"(?:\$\.)?(extension_[0-9a-f]{32}_\w+|ext[a-z0-9]{8}_[A-Za-z0-9]+|[A-Za-z][A-Za-z0-9]*)")


class Request(ExportRequest, GraphIdentity, GraphQuery):
    check_total: Flag = True
    """Fail when there are fewer rows than Graph's `@odata.count`."""


def run(request: Request, run: Run) -> dict[str, Any]:
    api, route = graph_api(run, request), _selecting_columns(request, request.parsed())
    if request.is_binary or route.is_report:
        if request.reshapes or request.min_rows or not all(target.takes_raw_csv for target in request.sink):
            raise bad_request(
                "A report is saved as Graph sends it. Give it a plain .csv sink, with no columns or CSV settings."
            )
        return save_response(request, run, api, route.calls()[-1])
    pager = GraphPager(api, route, check_total=request.check_total)
    return export(request, run, pager, pager.batches(), leading=[name for name in route.select if "/" not in name])


def _selecting_columns(request: Request, route: Route) -> Route:
    """Graph sends most fields only when they are selected."""
    if "$select" in route.options or route.is_report:
        return route
    constants = {constant.name for constant in request.additional_columns}
    found = (_TOP_FIELD.match(choice.source) for choice in request.columns if choice.source not in constants)
    fields = list(dict.fromkeys(match[1] for match in found if match))
    expand = route.options.get("$expand") or ("manager" if "manager" in fields else "")
    select = ",".join(name for name in fields if not re.search(rf"(?i)(^|,)\s*{name}\b", expand))
    return Route(
        route.path, route.options | {name: value for name, value in (("$select", select), ("$expand", expand)) if value}
    )
