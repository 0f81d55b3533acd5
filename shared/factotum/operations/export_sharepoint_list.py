"""Export the items of a SharePoint list, with its own columns and types, to blobs and SQL tables."""

import functools
from collections.abc import Iterator
from typing import Any, ClassVar

from factotum.clients.graph.client import graph_api
from factotum.contracts.sink import table_traits
from factotum.contracts.source import ChangeFields, Source, SourceInfo, Watermark
from factotum.core.hashes import short_hash
from factotum.core.request.fields import Flag
from factotum.core.request.model import rule
from factotum.core.run import Run
from factotum.core.text.paths import names_in
from factotum.operations.export_request import ExportRequest
from factotum.sources.rest.delta.changes import REMOVED
from factotum.sources.sharepoint.lists.columns import ID
from factotum.sources.sharepoint.lists.place import ListSource
from factotum.sources.sharepoint.lists.source import ListItemSource, ListWatermark, WantedListColumns
from factotum.table.parts import ColumnSource
from factotum.table.shape import declared_by_all


class ExportSharePointListRequest(ListSource, ExportRequest):
    source_names: ClassVar = frozenset({"url", "tenantId", "clientId"})  # `url` holds the list's identity by then

    internal_names: Flag = False
    """Name the columns as SharePoint does inside, such as `Cost_x0020_Centre`. A rename then changes nothing."""
    incremental: Flag = False
    """Export only the items that have changed or gone since the last run."""

    @rule
    def _check_rows(self) -> Iterator[str]:
        if self.is_binary or self.for_each:
            yield "ExportSharePointList reads rows, so it takes neither a binary sink nor forEach"


def run(request: ExportSharePointListRequest, run: Run) -> dict[str, Any]:
    if request.incremental:  # a change means nothing without its id and its removal flag
        request = request.with_required_columns([(ID,), (REMOVED,)])
    # The load's hashes are made from the list's identity, so that they do not depend on how its address is spelled.
    by_identity = request.model_copy(update={"url": _list_identity(request), "site_url": None, "list_name": None})
    return by_identity.export(run, functools.partial(open_source, request, run))


def open_source(request: ExportSharePointListRequest, run: Run, watermark: Watermark | None = None) -> Source:
    """Create the source that reads the list, from the watermark if the load is incremental."""
    shapes, not_of_the_list = request.shapes, {REMOVED, *(constant.name for constant in request.additional_columns)}
    picked = [choice.source for shape in shapes for choice in shape.columns if choice.source not in not_of_the_list]
    titles = {choice.title for shape in shapes for choice in shape.columns}
    picked += [name for name in request.where or () if name not in titles]
    wanted = WantedListColumns(
        request.internal_names,
        named=[".".join(names_in(name)) for name in (*picked, *request.unrolled)],
        typed=[name for shape in shapes if not shape.columns for name in shape.column_types],
        only_named=bool(request.picked) and not request.has_raw_copy,
        declared=declared_by_all(shapes),
        zone=run.identity.zone if request.time_zone else None,
    )
    name = _list_identity(request)
    changes = ChangeFields(((ID,),), REMOVED, are_whole_rows=True, owner=name)
    api = graph_api(run, request)
    if not request.incremental:
        return ListItemSource(api, SourceInfo(ColumnSource(name), later_changes=changes), request, wanted)
    has_fixed_columns = any(table.has_fixed_columns for table in table_traits(request.sink))
    since = ListWatermark(watermark, request.appends, has_fixed_columns)
    return ListItemSource(api, SourceInfo(ColumnSource(name), changes=changes), request, wanted, since)


def _list_identity(request: ExportSharePointListRequest) -> str:
    """Hash the list's address, so that every view of the list gives the same result."""
    address, name = request.address()
    path = address.readings[0].casefold()
    place = path.rpartition("/")[0] if path.endswith(".aspx") else path
    return short_hash(f"list {address.host} {place} {(name or '').casefold()}", 32)
