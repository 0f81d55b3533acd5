"""The one write path: take every record, stage every sink, and only then publish."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, cast

from shared.core.errors import bad_request
from shared.core.run import Run
from shared.data.columns import Table
from shared.data.format import Form
from shared.data.masked import MaskedFields
from shared.data.shape import Shape, SinkShape
from shared.data.sink import (
    Contents,
    LimitsRows,
    Output,
    Previews,
    PublishesTogether,
    Sink,
    TakesObjects,
    TakesRecords,
    Target,
    Terms,
    Traits,
    Turn,
)
from shared.data.source import WHOLE_SOURCE, FilesLoaded, Json, Part

if TYPE_CHECKING:
    from shared.data.block import Block
    from shared.flows.tables import Tables

Memo = Callable[[list[Output]], Json]  # from a delivery's outputs to what is kept of it, in case the run then dies


@dataclass(frozen=True)
class _Opened:
    sink: Sink
    traits: Traits
    shape: SinkShape | None  # None for a sink that takes what comes, rather than a table


def _turn_of(group: list[_Opened]) -> Turn:
    return max(one.traits.turn for one in group)


class Delivery:
    """The sinks of one run. None changes until all have staged, and a failure lists those that had published."""

    def __init__(self, run: Run, targets: Sequence[Target], terms: Terms, shape: Shape | None = None) -> None:
        self._run, shape = run, shape or Shape()
        self._masked = MaskedFields(run)
        self._is_blank = True
        self._outputs: list[Output] = []
        # Beside a table, a sink of records is the raw copy. Alone, it is what the shaping was meant for.
        shapes_records = shape.reshapes and not any(target.traits.form is Form.TABLE for target in targets)
        with contextlib.ExitStack() as closing:
            self._opened = []
            for target, own in zip(targets, shape.for_sinks(targets), strict=True):
                sink = closing.enter_context(contextlib.closing(target.open(run, terms)))
                takes_table = target.traits.form is Form.TABLE or shapes_records or own.is_own
                self._opened.append(_Opened(sink, target.traits, own if takes_table else None))
            self._refuse_one_place_twice()
            self._tables = self._open_tables(terms)
            if self._tables:
                closing.callback(self._tables.close)
            self._closing = closing.pop_all()
        self._unpublished = self._groups()
        if self._streaming(Form.RECORDS) and shape.reshapes:
            run.warn("The JSON sinks hold the records as they came. Only the other sinks are shaped.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    @property
    def sinks(self) -> list[Sink]:
        return [one.sink for one in self._opened]

    @property
    def _shaped(self) -> list[tuple[Sink, SinkShape]]:
        return [(one.sink, one.shape) for one in self._opened if one.shape]

    def _open_tables(self, terms: Terms) -> "Tables | None":
        if not self._shaped:
            return None
        from shared.flows.tables import Tables  # records that stream must not pay for Arrow

        shapes, traits = [shape for _, shape in self._shaped], [one.traits for one in self._opened]
        is_typed, is_versioned = any(one.needs_types for one in traits), any(one.merges for one in traits)
        return Tables(self._run, shapes, terms.source, typed=is_typed, versioned=is_versioned)

    def _groups(self) -> list[list[_Opened]]:
        """The sinks that publish in one step, in the order of their turns."""
        groups: dict[str | int, list[_Opened]] = {}
        for index, one in enumerate(self._opened):
            groups.setdefault(one.traits.group or index, []).append(one)
        return sorted(groups.values(), key=_turn_of)

    def _refuse_one_place_twice(self) -> None:
        places = [(one.traits.group, one.sink.label) for one in self._opened]
        if twice := [label for group, label in places if places.count((group, label)) > 1]:
            raise bad_request(f"Two sinks name the same blob or table, {twice[0]}. Give each its own.")

    def _streaming(self, form: Form) -> list[TakesRecords]:
        return [cast("TakesRecords", one.sink) for one in self._opened if one.traits.form is form and not one.shape]

    def check(self) -> None:
        for sink in self.sinks:
            sink.check()
        for sink, shape in self._shaped:
            if self._tables and isinstance(sink, TakesObjects):
                self._tables.keep_whole(shape, sink.column_names())

    def add(self, records: "list[Any] | Block", part: Part = WHOLE_SOURCE) -> None:
        if isinstance(records, list):
            records = self._masked.shown(records)
            self._is_blank = self._is_blank and all(record in (None, {}, []) for record in records)
        elif records:
            self._is_blank = False
        if self._streaming(Form.RECORDS):
            self.add_as(Form.RECORDS, records if isinstance(records, list) else records.raw_records())
        self.add_to_tables(records, part)

    def add_to_tables(self, records: "list[Any] | Block", part: Part) -> None:
        if self._tables:
            self._tables.add(records, part)
            for sink, shape in self._shaped:
                if isinstance(sink, LimitsRows):
                    sink.check_rows(self._tables.rows(shape))

    def add_as(self, form: Form, values: list[Any]) -> None:
        """For the sinks that take that form as it comes, such as paths or bytes."""
        for sink in self._streaming(form):
            sink.add_records(values)

    def _with_tables(self) -> list[tuple[_Opened, Table | None]]:
        return [(one, self._tables.table(one.shape) if self._tables and one.shape else None) for one in self._opened]

    def stage(self, *, is_full_read: bool = True, files: FilesLoaded | None = None) -> None:
        doubt = next(iter(self._run.progress.doubts), None)
        may_have_skipped = self._run.progress.may_have_skipped.is_set()
        due = self._with_tables()
        picked = [table for _, table in due if table and table.is_picked]
        written = [column for table in picked for column in table.columns] if len(picked) == len(due) else None
        if problem := self._masked.problem(written):
            self._run.fail_unless_allowed(problem)
        # Uploading a file is slow, so the sinks that may refuse a value go first.
        for one, table in sorted(due, key=lambda pair: pair[0].traits.turn is Turn.LATE):
            one.sink.stage(Contents(table, self._is_blank, is_full_read, doubt, may_have_skipped, files))

    def previews(self, *, is_full_read: bool) -> list[Output]:
        """For a dry run: how the records so far would fit the sinks that can tell."""
        due = ((one.sink, Contents(table, is_full_read=is_full_read)) for one, table in self._with_tables())
        return list(filter(None, (sink.preview(contents) for sink, contents in due if isinstance(sink, Previews))))

    def publish(self, memo: Memo = lambda _: {}, *, through: Turn = Turn.LAST) -> list[Output]:
        """Publishes the sinks whose turn has come, in order, and gives the outputs so far."""
        while self._unpublished and _turn_of(self._unpublished[0]) <= through:
            for output in self._publish([one.sink for one in self._unpublished[0]], memo):
                self._outputs.append(output)
                self._run.note_published(output)
            del self._unpublished[0]
        return list(self._outputs)

    def _publish(self, sinks: list[Sink], memo: Memo) -> list[Output]:
        first, *others = sinks
        if not others:
            return [first.publish(lambda own: memo([*self._outputs, own]))]
        return cast("PublishesTogether", first).publish_with(others, lambda own: memo([*self._outputs, *own]))
