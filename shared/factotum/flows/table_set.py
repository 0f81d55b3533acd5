"""Collects the records of one read into a table for each sink."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from factotum.contracts.source import SourceInfo
from factotum.core.run import Run
from factotum.table.parts import SourcePart
from factotum.table.shape import SinkShape
from factotum.table.table import Table

if TYPE_CHECKING:
    from factotum.table.collect import Collector


def open_collector(run: Run, *args: Any, **options: Any) -> "Collector":
    from factotum.table.collect import Collector  # it imports Arrow, which a sink that streams records does not need

    return Collector(run, *args, **options)


class TableSet:
    """The tables that one read fills, one for each sink. Sinks with the same `unrollBy` share a spool."""

    def __init__(
        self, run: Run, shapes: Sequence[SinkShape], source: SourceInfo, *, typed: bool, for_upserts: bool = False
    ) -> None:
        typed = typed or any(shape.column_types for shape in shapes)
        version_of = source.version_of if for_upserts else None
        self._collectors = {
            path: open_collector(
                run, path, typed=typed, leading=source.first_columns, version_of=version_of, for_upserts=for_upserts
            )
            for path in dict.fromkeys(shape.unroll_by for shape in shapes)
        }
        for shape in shapes:
            self.keep_whole(shape, (choice.source for choice in shape.columns))

    def keep_whole(self, shape: SinkShape, names: Iterable[str]) -> None:
        """Keep each nested object with one of these names as one column, instead of flattening it."""
        self._collectors[shape.unroll_by].keep_whole(names)

    def add(self, records: Sequence[Any], part: SourcePart) -> None:
        for collector in self._collectors.values():
            collector.add(records, part)

    def count_rows(self, shape: SinkShape) -> int:
        return self._collectors[shape.unroll_by].rows

    def build_table(self, shape: SinkShape) -> Table:
        return self._collectors[shape.unroll_by].table(shape)

    def close(self) -> None:
        for collector in self._collectors.values():
            collector.close()
