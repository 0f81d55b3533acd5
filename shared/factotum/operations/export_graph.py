"""Export all Entra users, or any other Microsoft Graph collection."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, ClassVar, Self

from pydantic import Field

from factotum.clients.graph.client import graph_api
from factotum.clients.graph.identity import GraphIdentity
from factotum.contracts.format import Form
from factotum.contracts.sink import TakesRawCsv
from factotum.contracts.source import Source, SourceInfo, Watermark
from factotum.core.request import templates
from factotum.core.request.fields import Flag
from factotum.core.request.model import rule
from factotum.core.request.placeholders import Placeholders
from factotum.core.run import Run
from factotum.core.text.paths import names_in
from factotum.core.text.times import iso, now, parse_time
from factotum.detect.api_detector import DETECTOR
from factotum.flows.export import ExportOptions, save_unread
from factotum.flows.loads.load import SourceIdentity
from factotum.guards.findings import Findings
from factotum.operations.cursor_comparison import build_comparison
from factotum.operations.export_request import ExportRequest
from factotum.operations.load_identity import source_fields
from factotum.sources import column_sources
from factotum.sources.graph.change_rows import MEMBER
from factotum.sources.graph.changes import memberships_in
from factotum.sources.graph.delta import DeltaSource, change_fields_of, delta_route, key_fields
from factotum.sources.graph.files import FileApi, NotAFile
from factotum.sources.graph.logs import LOGS_LATENESS, GraphCursor
from factotum.sources.graph.query import GraphQuery, Route
from factotum.sources.graph.whole import WholePager
from factotum.sources.rest.children import Children, fill, levels_of
from factotum.sources.rest.delta.changes import REMOVED
from factotum.sources.rest.delta.rounds import SinkNeeds
from factotum.sources.rest.paged_source import PagedSource
from factotum.sources.rest.paging.pager import Pager
from factotum.sources.rest.reports.results import WholeResponse
from factotum.sources.rest.time_bounds import find_time_bound
from factotum.sources.rest.watermark.source import CursorRead, CursorSource

# The Graph field that a column starts with. An underscore ends it, except in the name of an extension attribute.
_TOP_FIELD = re.compile(r"(extension_[0-9a-f]{32}_\w+|ext[a-z0-9]{8}_[A-Za-z0-9]+|[A-Za-z][A-Za-z0-9]*)")


class GraphChildren(Children, GraphQuery):
    route: str = Field(max_length=8000)
    """With `{field}` for a parent's value, as in `/v1.0/groups/{id}/members`."""
    for_each: "GraphChildren | None" = None
    """A further level."""

    def child_pager(self, top: Pager, parent: Any, findings: Findings) -> Pager:
        filled = {
            name: fill(text, self.resolver(parent), encode=name == "route")
            for name in ("route", "filter", "search")
            if (text := getattr(self, name))
        }
        return WholePager(top.api, self.model_copy(update=filled).parsed(), DETECTOR)


class ExportGraphRequest(GraphIdentity, GraphQuery, ExportRequest):
    source_names: ClassVar = frozenset({"route", "filter", "search", "forEach", "tenantId", "clientId"})

    check_total: Flag = True
    """Fail when there are fewer rows than Graph's `@odata.count`."""
    for_each: GraphChildren | None = None
    """A request for each record, whose results are exported in its place."""
    incremental: GraphCursor | Flag = False
    """Export only what has changed since the last run: `true` for a delta query, or a cursor for a log."""
    reconcile_days: float = Field(1, ge=0, le=365)
    """For a delta of [memberships](#memberships) into an upsert: read everything when this long has passed since that was last done."""

    @property
    def cursor(self) -> GraphCursor | None:
        return self.incremental if isinstance(self.incremental, GraphCursor) else None

    @property
    def is_delta(self) -> bool:
        return self.incremental is True

    def source_identity(self) -> SourceIdentity:
        """Identify the source. The fields that a route selects are not part of the source, however they are given."""
        fields = source_fields(self, self.source_names - {"route", "filter", "search"})
        return SourceIdentity.of(fields | {"route": change_fields_of(None, _select_columns(self, self.parsed())).owner})

    @property
    def watermark_kind(self) -> str:
        return f"cursor {self.cursor.cursor_field}" if self.cursor else "delta"

    def filled(self, placeholders: Placeholders) -> Self:
        """Return a copy with the placeholders filled. Raise ValueError if a placeholder is wrong."""
        parts: dict[str, Any] = {"route": templates.fill_url(self.route, placeholders.value)}
        parts |= {
            name: templates.fill_text(text, placeholders.value)
            for name in ("filter", "search")
            if (text := getattr(self, name))
        }
        if self.cursor and self.cursor.initial_value:
            start = iso(parse_time(templates.fill_text(self.cursor.initial_value, placeholders.value)))
            parts["incremental"] = self.cursor.model_copy(update={"initial_value": start})
        return self.model_copy(update=parts | {"for_each": self.for_each and self.for_each.within(placeholders)})

    @rule
    def _check_delta(self) -> Iterator[str]:
        if self.incremental and self.for_each:
            yield "a parent's changes do not show its children's, so incremental cannot go with forEach"
        if self.cursor and self.cursor.look_back and self.appends:
            yield "a lookBack reads rows again, so a table needs upsert"
        self.filled(Placeholders(now(), run_id=self.run_id))
        self.check_is_unbounded(self._time_bound)

    @rule
    def _check_selection(self) -> Iterator[str]:
        deepest = levels_of(self.for_each)[-1] if self.for_each else self
        some_pick = any(shape.columns for shape in self.shapes)
        if some_pick and not self.picked and not deepest.parsed().select:
            yield "Graph sends most fields only when they are selected. Give select, or columns for every sink"

    def _time_bound(self) -> str | None:
        if self.cursor:
            return "incremental, since Graph forgets old entries of a log"
        routes = [self.parsed(), *(level.parsed() for level in levels_of(self.for_each))]
        return next(filter(None, (find_time_bound(route.path, route.options.items()) for route in routes)), None)


def run(request: ExportGraphRequest, run: Run) -> dict[str, Any]:
    route = _select_columns(request, request.filled(Placeholders.of(run.identity)).parsed())
    if request.is_binary:
        return save_unread(run, request.order(run), _file(request, run, route, takes_one_object=True))
    if route.is_report and (order := _order_for_raw_csv(request, run)):
        with contextlib.suppress(NotAFile):  # some reports come as records
            return save_unread(run, order, _file(request, run, route, takes_one_object=False))
    with_keys = request
    if request.is_delta:  # a change means nothing without its keys and its removal flag
        with_keys = request.with_required_columns([*key_fields(delta_route(route)), (REMOVED,)])
    return with_keys.export(run, functools.partial(open_source, request, run))


def open_source(request: ExportGraphRequest, run: Run, watermark: Watermark | None = None) -> Source:
    typed, request = request, request.filled(Placeholders.of(run.identity))
    typed_route = _select_columns(typed, typed.parsed())
    api, route = graph_api(run, request), _select_columns(request, request.parsed())
    column_source, changes = column_sources.of_graph(typed_route), change_fields_of(request.tenant_id, typed_route)
    if cursor := request.cursor:
        compared = build_comparison(request, cursor.cursor_field, column_source)
        if not compared.may_repeat and (not route.select or "id" in route.select):
            # An entry can be amended, as a sign-in's risk is, and is still one event.
            compared = dataclasses.replace(compared, is_loaded="id".__eq__)
        cursor_read = CursorRead(run, cursor.setting(), watermark, compared, LOGS_LATENESS)
        cursor_read.refuse_earlier_start((typed.cursor or cursor).initial_value)
        log = WholePager(api, cursor.route_from(route, cursor_read.sent), DETECTOR, check_total=request.check_total)
        info = SourceInfo(column_source, _plain_fields(route))
        return CursorSource(info, log, None, request.unrolled, cursor_read=cursor_read)
    if request.incremental:
        info = SourceInfo(column_source, changes=changes)
        needs, typed_delta = _sink_needs(request, route), delta_route(typed_route)
        has_plain_table = any(target.traits.form is Form.TABLE and not target.traits.merges for target in request.sink)
        return DeltaSource(api, delta_route(route), info, watermark, needs, typed_delta, needs_managers=has_plain_table)
    pager = WholePager(api, route, DETECTOR, check_total=request.check_total)
    if not request.for_each:
        has_delta = "/" not in route.address  # the directory's own collections, such as /users
        info = SourceInfo(column_source, _plain_fields(route), later_changes=changes if has_delta else None)
        return PagedSource(info, pager, None, request.unrolled)
    children = _select_child_columns(request, request.for_each)
    routes = [level.parsed() for level in levels_of(children)]
    nesting = children.nesting()
    carried = (*nesting.outer, *nesting.inner)
    column_source = column_sources.of_graph(typed_route, routes, carried)
    info = SourceInfo(column_source, (*carried, *_plain_fields(routes[-1])), nesting=nesting)
    return PagedSource(info, pager, children, request.unrolled)


def _plain_fields(route: Route) -> tuple[str, ...]:
    return tuple(name for name in route.select if "/" not in name)


def _sink_needs(request: ExportGraphRequest, route: Route) -> SinkNeeds:
    # Graph does not report a membership that ends because the member itself was deleted.
    reconciles = memberships_in(route) and any(target.traits.merges for target in request.sink) and not request.appends
    reconcile_after = timedelta(days=request.reconcile_days) if reconciles else None
    return SinkNeeds(request.appends, request.unrolled, reconcile_after)


def _file(request: ExportGraphRequest, run: Run, route: Route, *, takes_one_object: bool) -> WholeResponse:
    api = FileApi(**vars(graph_api(run, request)), takes_one_object=takes_one_object)
    return WholeResponse(api, route.calls()[-1], DETECTOR)


def _order_for_raw_csv(request: ExportGraphRequest, run: Run) -> ExportOptions | None:
    """Return options that save Graph's own CSV file unread, or None unless every sink can take that file."""
    files = [raw for target in request.sink if isinstance(target, TakesRawCsv) and (raw := target.for_raw_csv())]
    if request.needs_records or len(files) < len(request.sink):
        return None
    return dataclasses.replace(request.order(run), targets=files)


def _select_columns(request: ExportGraphRequest, route: Route) -> Route:
    """Add the sinks' columns to a route's `$select`, because Graph sends most fields only when selected."""
    if "$select" in route.options or route.is_report or request.for_each:
        return route
    select, expand = _query_for_columns(request, route)
    options = {"$select": ",".join(select), "$expand": expand}
    return Route(route.path, route.options | {name: value for name, value in options.items() if value})


def _query_for_columns(request: ExportGraphRequest, route: Route) -> tuple[list[str], str | None]:
    """Return the fields to select, and what to expand if the route expands nothing yet."""
    fields = _column_fields(request)
    if request.is_delta:
        return ["members" if name.lower() == MEMBER else name for name in fields], None
    expand = "manager" if "manager" in fields and not route.expansions else None
    expanded = {expand, *(expansion.name for expansion in route.expansions)}
    return [name for name in fields if name.lower() not in expanded], expand


def _column_fields(request: ExportGraphRequest) -> list[str]:
    added = {constant.name for constant in request.additional_columns}
    added |= {field.title for level in levels_of(request.for_each) for field in level.parent_fields}
    titles = {choice.title for choice in request.picked}
    tested = [name for name in request.where or () if titles and name not in titles]
    names = [*(choice.source for choice in request.picked), *tested]
    found = (_TOP_FIELD.match(names_in(name)[0]) for name in names if name not in added)
    return list(dict.fromkeys(match[1] for match in found if match))


def _select_child_columns(request: ExportGraphRequest, level: GraphChildren) -> GraphChildren:
    if level.for_each:
        return level.model_copy(update={"for_each": _select_child_columns(request, level.for_each)})
    route = level.parsed()
    if route.select:
        return level
    select, expand = _query_for_columns(request, route)
    return level.model_copy(update={"select": tuple(select), "expand": expand or level.expand})
