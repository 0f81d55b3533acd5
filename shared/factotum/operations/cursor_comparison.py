"""Decides how a load by cursor compares a record with the records that it has already delivered."""

import functools

from factotum.core.hashes import identity, short_hash
from factotum.core.text.paths import names_in
from factotum.operations.export_request import ExportRequest
from factotum.sources.rest.watermark.delivered import RecordComparison
from factotum.table.parts import ColumnSource


def build_comparison(request: ExportRequest, cursor_field: str, column_source: ColumnSource) -> RecordComparison:
    """Build the comparison from the request's sinks and columns. Only the fields that are loaded are compared."""
    only_upserts = all(target.traits.merges for target in request.sink)
    paths = [cursor_field, *request.unrolled, *(request.where or ()), *(choice.source for choice in request.picked)]
    flat_names = ["_".join(names_in(path)).casefold() + "_" for path in paths]

    @functools.cache
    def is_loaded(field: str) -> bool:
        prefix = field.replace(".", "_").casefold() + "_"
        return any(name.startswith(prefix) for name in flat_names)

    shape_hash = identity(request, only={"columns", "unrollBy", "collectionReference"})
    own = [shape for shape in request.shapes if shape.is_own]
    if own_shapes := [(shape.unroll_by, [choice.source for choice in shape.columns]) for shape in own]:
        shape_hash += short_hash(repr(own_shapes))
    return RecordComparison(
        request=f"{column_source.name} {column_source.selection.digest} {shape_hash}",
        is_loaded=is_loaded if request.picked and not request.for_each and not request.has_raw_copy else None,
        may_repeat=only_upserts,
        has_upsert=any(target.traits.merges for target in request.sink),
        repeats_everything=only_upserts and request.for_each is not None,
    )
