"""Export all Entra users, or any other Microsoft Graph collection."""

import dataclasses
import re
from typing import Any, Self

from pydantic import Field, model_validator

from shared.core.errors import bad_request
from shared.core.hashes import short_hash
from shared.core.model import Flag
from shared.core.run import Run
from shared.operations.export import ExportRequest, Feed, export, save_response
from shared.operations.incremental import export_changes
from shared.sources.graph.client import graph_api
from shared.sources.graph.delta import Delta, delta_route
from shared.sources.graph.identity import GraphIdentity
from shared.sources.graph.pager import GraphPager
from shared.sources.graph.query import GraphQuery, Route
from shared.sources.rest.children import Children, descend, fill
from shared.sources.rest.client import Api
from shared.sources.rest.pager import Pager
from shared.tables.columns import REMOVED
from shared.tables.origin import Origin
from shared.tables.shape import ColumnChoice

# Extension attributes have underscores of their own.
_TOP_FIELD = re.compile(r"(?:\$\.)?(extension_[0-9a-f]{32}_\w+|ext[a-z0-9]{8}_[A-Za-z0-9]+|[A-Za-z][A-Za-z0-9]*)")
_OBJECTS = frozenset(
    {"manager", "employeeOrgData", "onPremisesExtensionAttributes", "authorizationInfo", "passwordProfile"}
)


class GraphChildren(Children, GraphQuery):
    route: str = Field(max_length=8000)
    """With `{field}` for a parent's value, as in `/v1.0/groups/{id}/members`."""
    for_each: "GraphChildren | None" = None
    """A further level."""

    def child_pager(self, api: Api, top: Pager, parent: Any) -> Pager:
        filled = {
            name: fill(text, parent, encode=name == "route")
            for name in ("route", "filter", "search")
            if (text := getattr(self, name))
        }
        return GraphPager(api, self.model_copy(update=filled).parsed())


class Request(GraphIdentity, GraphQuery, ExportRequest):
    check_total: Flag = True
    """Fail when there are fewer rows than Graph's `@odata.count`."""
    for_each: GraphChildren | None = None
    """A request for each record, whose results are exported in its place."""
    incremental: Flag = False
    """Export only what has changed since the last run, by a delta query."""

    @model_validator(mode="after")
    def _check_delta(self) -> Self:
        if self.incremental and self.for_each:
            raise ValueError("a parent's changes do not show its children's, so incremental cannot go with forEach")
        return self


def run(request: Request, run: Run) -> dict[str, Any]:
    api, route = graph_api(run, request), _selecting_columns(request, request.parsed())
    if request.is_binary or route.is_report:
        is_plain = not (
            request.reshapes or request.min_rows or request.tables or request.for_each or request.incremental
        )
        if not is_plain or not all(target.takes_raw_csv for target in request.blobs):
            raise bad_request(
                "A report is saved as Graph sends it. Give it a plain .csv sink, with no columns or CSV settings."
            )
        return save_response(request, run, api, route.calls()[-1])
    # Not by $select, so that a source still owns its ids when its fields change.
    source = [
        request.tenant_id,
        route.path.lower().split("/", 2)[2].removesuffix("/delta"),
        route.options.get("$filter"),
        route.options.get("$search"),
    ]
    origin = Origin(short_hash(repr(source), 32))
    if request.incremental:
        return _export_delta(request, run, api, delta_route(route), origin)
    pager = GraphPager(api, route, check_total=request.check_total)
    children = request.for_each and _children_selecting_columns(request, request.for_each)
    levels = children.levels() if children else []
    last = levels[-1].parsed() if levels and isinstance(levels[-1], GraphChildren) else route
    leading = [field.title for level in levels for field in level.parent_fields] + _plain_fields(last)
    return export(request, run, Feed(descend(pager, children, pager.batches()), pager.report, origin, leading))


def _plain_fields(route: Route) -> list[str]:
    return [name for name in route.select if "/" not in name]


def _export_delta(request: Request, run: Run, api: Api, route: Route, origin: Origin) -> dict[str, Any]:
    if request.columns:  # a change means nothing without these two
        chosen = {choice.source.removeprefix("$.").lower() for choice in request.columns}
        needed = [ColumnChoice.model_validate({"source": name}) for name in ("id", REMOVED) if name not in chosen]
        request = request.model_copy(update={"columns": (*request.columns, *needed)})
    # Delta gives a manager's id alone, and a group's members as members@delta.
    fields = [name for name in _plain_fields(route) if name.lower() not in ("manager", "members", "owners")]

    def changes(saved: dict[str, Any] | None) -> Feed:
        delta = Delta(api, route, saved)
        return Feed(
            delta.batches(),
            lambda: delta.pager.report(),
            dataclasses.replace(origin, is_delta=True, objects=_OBJECTS, is_full_read=lambda: delta.is_full),
            [*(fields or ["id"]), REMOVED],
            delta.cursor,
            lambda: {"incremental": {"fullRead": delta.is_full, "linkExpired": delta.expired}},
        )

    return export_changes(request, run, changes)


def _selecting_columns(request: Request, route: Route) -> Route:
    """Graph sends most fields only when they are selected."""
    if "$select" in route.options or route.is_report or request.for_each:
        return route
    fields = _column_fields(request)
    expand = route.options.get("$expand") or ("manager" if "manager" in fields and not request.incremental else "")
    select = ",".join(name for name in fields if not re.search(rf"(?i)(^|,)\s*{name}\b", expand))
    return Route(
        route.path, route.options | {name: value for name, value in (("$select", select), ("$expand", expand)) if value}
    )


def _column_fields(request: Request) -> list[str]:
    added = {constant.name for constant in request.additional_columns}
    added |= {
        field.title
        for level in (request.for_each.levels() if request.for_each else ())
        for field in level.parent_fields
    }
    found = (_TOP_FIELD.match(choice.source) for choice in request.columns if choice.source not in added)
    return list(dict.fromkeys(match[1] for match in found if match))


def _children_selecting_columns(request: Request, level: GraphChildren) -> GraphChildren:
    if level.for_each:
        return level.model_copy(update={"for_each": _children_selecting_columns(request, level.for_each)})
    return level if level.parsed().select else level.model_copy(update={"select": tuple(_column_fields(request))})
