"""An export reads a source to its end, and delivers the records to its sinks."""

import contextlib
import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from factotum.contracts.format import Form
from factotum.contracts.sink import (
    AppendsOnce,
    Output,
    PublishTurn,
    RequestHashes,
    Target,
    WriteOptions,
    refuse_reused_run_id,
)
from factotum.contracts.source import ByteSource, ReadOutcome, Source
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.memory import MB
from factotum.core.parallel import produce_ahead
from factotum.core.records import estimate_size, has_rows_or_columns
from factotum.core.run import Run
from factotum.core.text import exact
from factotum.core.text.exact import Json
from factotum.flows.delivery import Delivery
from factotum.flows.loads.load import Load
from factotum.flows.loads.running import start_full_read
from factotum.flows.rejects import RejectOptions
from factotum.flows.shaping import Shaper, ShapingSettings
from factotum.table.masked import without_secrets
from factotum.table.parts import PARENTS
from factotum.table.shape import Shape

_SHORT_READ_BYTES = 4 * MB  # a shorter read fits in the memory that every run has
_BYTES_PER_FURTHER_SINK = 50 * MB


@dataclass(frozen=True)
class ExportOptions:
    """What a request wants done with the records."""

    targets: Sequence[Target]
    shape: Shape
    min_rows: int | None
    is_dry_run: bool
    table_name: str  # for a dry run's CREATE TABLE
    call: RequestHashes = field(default_factory=RequestHashes)
    load: Load | None = None
    shaping: ShapingSettings = field(default_factory=ShapingSettings)
    rejects: RejectOptions | None = None

    def open_delivery(self, run: Run, write_options: WriteOptions) -> Delivery:
        return Delivery(run, self.targets, write_options, self.shape, self.rejects)

    def make_shaper(self, run: Run, source: Source) -> Shaper:
        return Shaper(run, self.shaping, self.shape.for_sinks([None, *self.targets]), source.info)

    def make_write_options(self, source: Source, shaper: Shaper) -> WriteOptions:
        kept = tuple(name for name in source.info.first_columns if not self.shaping.drops(name))
        info = replace(source.info, first_columns=kept)
        return WriteOptions(info, may_empty=self.min_rows == 0, call=self.call, hash_mark=shaper.hash_mark)


@dataclass(frozen=True)
class StagedRead:
    """A source that has been read to its end, and whose records are staged."""

    run: Run
    rows: int
    outcome: ReadOutcome
    delivery_fields: Json = field(default_factory=dict)  # the delivery adds to these as it publishes
    reply_fields: Json = field(default_factory=dict)
    memo_fields: Json = field(default_factory=dict)

    def make_reply(self, outputs: list[Output]) -> Json:
        counts, paging = self.outcome.counts, self.outcome.paging
        reply: Json = {"rowsRead": self.rows, "pagesRead": counts.pages_read}
        if counts.child_requests is not None:
            reply |= {"childRequests": counts.child_requests, "childrenSkipped": counts.children_skipped}
        if self.run.secrets.masks.were_made:  # the paths in `paging` come from keys, which may hold a secret
            paging = exact.decode(self.run.secrets.masks.shown(exact.as_text(paging)))
        return (
            reply
            | {"paging": paging}
            | self.outcome.notes
            | self.delivery_fields
            | self.reply_fields
            | {"outputs": outputs}
        )

    def make_memo(self, outputs: list[Output]) -> Json:
        """Make the memo with which a later run can answer a repeat of this job, or continue from it."""
        memo = {"job": self.run.identity.job_id, "cursor": self.outcome.watermark, "reply": self.make_reply(outputs)}
        progress = {"stamp": self.run.attempt.began_at.isoformat(), "position": self.outcome.position}
        return memo | self.memo_fields | progress


def export(run: Run, options: ExportOptions, source: Source) -> Json:
    """Read all of a source, publish it, and return the reply. The repeat of an append gets the first reply."""
    if not options.is_dry_run and (reply := find_earlier_reply(run, options.targets, options.call)):
        return reply
    with start_full_read(run, options.load, options.targets, options.call, is_dry_run=options.is_dry_run) as read:
        shaper = options.make_shaper(run, source)
        write_options = read.with_owner(options.make_write_options(source, shaper))
        if options.is_dry_run:
            return dry_run(run, options, source, shaper, write_options) | read.reply_fields
        write_options = replace(write_options, once_key=run.identity.job_id)
        with options.open_delivery(run, write_options) as delivery:
            staged = replace(read_and_stage(run, options, source, shaper, delivery), reply_fields=read.reply_fields)
            with read.publishing():
                return staged.make_reply(delivery.publish(staged.make_memo))


def find_earlier_reply(run: Run, targets: Sequence[Target], call: RequestHashes) -> Json | None:
    """Find the reply of this job's append. Return None if the job has not appended."""
    if not (memo := find_earlier_memo(run, targets, [run.identity.job_id, *run.identity.released_job_ids])):
        return None
    refuse_reused_run_id(call, memo["readAt"])
    return dict(memo["reply"], replayed=True)


def find_earlier_memo(run: Run, targets: Sequence[Target], once_keys: list[str]) -> Json | None:
    """Find the memo of a delivery under one of these keys. Such a delivery has appended, and must not be repeated."""
    for target in targets:
        if target.traits.turn is PublishTurn.LAST:
            with contextlib.closing(target.open(run, WriteOptions())) as sink:
                return sink.earlier_memo(once_keys) if isinstance(sink, AppendsOnce) else None
    return None


def read_and_stage(run: Run, options: ExportOptions, source: Source, shaper: Shaper, delivery: Delivery) -> StagedRead:
    """Check the sinks, read the source to its end, and stage the records. Nothing is published yet."""
    delivery.check()
    rows = size = 0
    with contextlib.closing(produce_ahead(run.deadline, source.read())) as batches:
        for records, part in batches:
            if size < _SHORT_READ_BYTES and (size := size + estimate_size(records)) >= _SHORT_READ_BYTES:
                run.memory.keep_for_streaming(_BYTES_PER_FURTHER_SINK * max(0, len(options.targets) - 1))
            if part.role in PARENTS:
                delivery.add_parents(shaper.apply(records, part).kept, part)
            elif has_rows_or_columns(records):
                rows += len(records)
                run.report.progress.rows_read.add(len(records))
                # A copy, since the guards hold packed records, and need not hold them decoded.
                kept, filtered = shaper.apply(copy.copy(records), part)
                delivery.add(kept, part)
                if options.shaping.where:
                    delivery.add_filtered(filtered, part)
    if rows < (options.min_rows or 0):
        message = (
            f"Only {rows} records arrived, and minRows is {options.min_rows}. Nothing was written. Check the source."
        )
        raise Failure(Code.TOO_FEW_ROWS, message)
    shaper.named_fields.check(remembers=True)
    outcome = source.outcome()
    delivery.stage(is_full_read=outcome.is_full_read, files=outcome.files)
    return StagedRead(run, rows, replace(outcome, notes=outcome.notes | shaper.reply_fields), delivery.reply_fields)


def dry_run(run: Run, options: ExportOptions, source: Source, shaper: Shaper, write_options: WriteOptions) -> Json:
    """Check the sinks and read a sample, and return a reply that shows what a real run would write."""
    from factotum.flows.preview import preview_sample  # it imports Arrow, which a JSON export does not need

    with options.open_delivery(run, write_options) as delivery:
        delivery.check()
        rows, preview = preview_sample(
            run, source, shaper, options.shape, options.targets, delivery, options.table_name
        )
    return {"dryRun": True} | StagedRead(run, rows, source.outcome()).make_reply([]) | shaper.reply_fields | preview


def save_unread(run: Run, options: ExportOptions, source: ByteSource) -> Json:
    """Stream one response of any type to sinks that take bytes, without parsing it."""

    def save(content_type: str, chunks: Iterable[bytes]) -> list[Output]:
        content_type = run.secrets.masks.shown(content_type)
        write_options = WriteOptions(may_empty=options.min_rows == 0, content_type=content_type)
        with Delivery(run, options.targets, write_options) as delivery:
            delivery.check()
            if options.is_dry_run:
                return []
            for chunk in without_secrets(run, chunks):
                delivery.stream(Form.BYTES, [chunk])
            delivery.stage()
            return delivery.publish()

    evidence = "The response was saved unread."
    paging = {"method": "none", "stopReason": "single page", "evidence": evidence, "total": None}
    return {"rowsRead": None, "pagesRead": 1, "paging": paging, "outputs": source.download(save)}
