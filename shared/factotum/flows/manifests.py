"""Writes a listing to sinks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from factotum.contracts.format import Form
from factotum.contracts.sink import RequestHashes, Target, WriteOptions
from factotum.contracts.source import SourceInfo
from factotum.core.listing.items import Item, field_reader, render
from factotum.core.run import Run
from factotum.core.text.exact import Json
from factotum.flows.delivery import Delivery
from factotum.flows.export import find_earlier_reply
from factotum.flows.loads.load import Load
from factotum.flows.loads.running import start_full_read
from factotum.table.parts import ColumnSource
from factotum.table.values.types import DataType

if TYPE_CHECKING:
    from factotum.table.block import ColumnBlock


@dataclass(frozen=True)
class Manifests:
    """The sinks that a listing goes to."""

    targets: Sequence[Target]
    fields: Sequence[str]
    dry_run: bool
    types: Mapping[str, DataType] = field(default_factory=dict)  # for the fields whose type is known
    # Only table sinks need these three.
    source_name: str = ""
    call: RequestHashes = field(default_factory=RequestHashes)
    load: Load | None = None


def write_manifests(run: Run, manifests: Manifests, batches: Iterable[list[Item]], root: str) -> Json:
    """Write the items to sinks, with paths relative to `root`. Return their counts and the outputs."""
    targets, call = manifests.targets, manifests.call
    if not manifests.dry_run and (reply := find_earlier_reply(run, targets, call)):
        return reply
    source = SourceInfo(ColumnSource(manifests.source_name), tuple(manifests.fields))
    with (
        start_full_read(run, manifests.load, targets, call, is_dry_run=manifests.dry_run) as read,
        Delivery(run, targets, read.with_owner(WriteOptions(source, run.identity.job_id, call=call))) as delivery,
    ):
        delivery.check()
        reply = _add_items(manifests, delivery, batches, root) | read.reply_fields
        if manifests.dry_run:
            return reply | {"outputs": []}
        delivery.stage()
        with read.publishing():
            return reply | {"outputs": delivery.publish(lambda outputs: {"reply": reply | {"outputs": outputs}})}


def _add_items(manifests: Manifests, delivery: Delivery, batches: Iterable[list[Item]], root: str) -> Json:
    """Add the items to a delivery, and return their number and total size."""
    fields, counts = manifests.fields, {"count": 0, "totalSize": 0}
    forms = set() if manifests.dry_run else {target.traits.form for target in manifests.targets}
    if manifests.types:  # so that an empty listing has its columns and types too
        delivery.add(_make_block([], manifests, root))
    for batch in batches:
        counts["count"] += len(batch)
        counts["totalSize"] += sum([item.size or 0 for item in batch])
        if Form.PATHS in forms:
            delivery.stream(Form.PATHS, [item.path[len(root) :] for item in batch if item.size is not None])
        if forms - {Form.PATHS}:
            delivery.add(_make_block(batch, manifests, root) if manifests.types else render(batch, fields, root))
    return counts


def _make_block(items: list[Item], manifests: Manifests, root: str) -> "ColumnBlock":
    from factotum.table.block import ColumnBlock  # it imports Arrow, which a plain listing does not need

    fields, types = manifests.fields, manifests.types
    columns: Json = {name: list(map(field_reader(name, root), items)) for name in fields}
    return ColumnBlock(len(items), columns, {name: types[name] for name in fields if name in types})
