"""Sets aside the rows whose values do not fit a sink, and writes them to a sink of their own."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from factotum.contracts.sink import ChecksValues, ReadResult, Sink, SinkTraits, Target
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.text.exact import Json
from factotum.table.columns import DoesNotFit
from factotum.table.shape import Shape
from factotum.table.table import Table

_NAMES = ["file", "source", "page", "row", "column", "reason", "sinks", "values"]
_TYPES = dict.fromkeys(_NAMES, "string") | {"page": "int64", "row": "int64"}
REJECTS_SHAPE = Shape.model_validate({"columns": list(_TYPES), "columnTypes": _TYPES})
_ROWS_NAMED = 20


@dataclass(frozen=True)
class RejectOptions:
    target: Target
    max_rows: int


def _misfits(sink: Sink, traits: SinkTraits, read_result: ReadResult) -> Iterator[DoesNotFit]:
    """Yield the values that do not fit their declared types, and then those that the sink's own columns refuse."""
    assert read_result.table
    rows = set()
    for misfit in read_result.table.misfits(in_stored_types=traits.needs_types and not traits.table):
        rows.add(misfit.row)
        yield misfit
    if isinstance(sink, ChecksValues):
        yield from sink.misfits(replace(read_result, table=read_result.table.without(rows)))


def name_other_rows(first: DoesNotFit, sink: Sink, traits: SinkTraits, read_result: ReadResult) -> None:
    """Add the next rows that do not fit to a failure's message, so that they can all be corrected at once."""
    assert read_result.table
    others: dict[int, str] = {}
    with contextlib.suppress(Failure):
        for misfit in itertools.islice(_misfits(sink, traits, read_result), _ROWS_NAMED):
            others.setdefault(misfit.row, misfit.column)
    others.pop(first.row, None)
    if named := [f"{row}{read_result.table.place_of(row)} in {others[row]}" for row in sorted(others)]:
        first.message += f" Other rows that do not fit: {'; '.join(named)}."
    first.message += " An export with rejects sets such rows aside."


class RejectedRows:
    """Collects the rejects of one run. A row that several sinks refuse is one reject."""

    def __init__(self, max_rows: int) -> None:
        self._max_rows = max_rows
        self._rejects: dict[tuple[object, int], Json] = {}

    def __len__(self) -> int:
        return len(self._rejects)

    def records(self) -> list[Json]:
        return [reject | {"sinks": ", ".join(reject["sinks"])} for reject in self._rejects.values()]

    def set_aside(self, sink: Sink, traits: SinkTraits, read_result: ReadResult, numbering: object) -> ReadResult:
        """Return a sink's read result without its bad rows. Tables with the same `numbering` have the same rows."""
        if (table := read_result.table) is None:
            return read_result
        rows = self.note(table, _misfits(sink, traits, read_result), sink.label, numbering)
        if not rows:
            return read_result
        kept = table.without(rows)
        return replace(read_result, table=kept, rejected=table.only(rows), is_blank=not kept.rows)

    def note(self, table: Table, misfits: Iterable[DoesNotFit], sink: str, numbering: object) -> set[int]:
        """Make a reject of each row that has a misfit, and return the rows' numbers. Raise if there are too many."""
        first: dict[int, DoesNotFit] = {}
        replayed, count = set(), len(self)
        for misfit in misfits:
            if table.part_of(misfit.row).is_replayed:
                replayed.add(misfit.row)
                continue
            count += misfit.row not in first and (numbering, misfit.row) not in self._rejects
            first.setdefault(misfit.row, misfit)
            if count > self._max_rows:
                example = next(iter(first.values())).message
                message = f"Over {self._max_rows:,} rows have bad values. If that is expected, raise rejects.maxRows. {example}"
                raise Failure(Code.TOO_MANY_REJECTS, message)
        for batch in table.only(first).batches():
            misfit = first[batch.first_row]
            values: dict[str, Any] = {column.name: batch.sent(column).plain().values()[0] for column in table.columns}
            place = {"file": batch.part.path, "source": batch.part.label or None, "page": table.page_of(misfit.row)}
            place["row"] = misfit.row - batch.part_row + 1
            new = place | {"column": misfit.column, "reason": misfit.reason, "sinks": [], "values": {}}
            reject = self._rejects.setdefault((numbering, misfit.row), new)
            reject["sinks"].append(sink)
            reject["values"] |= values
        return first.keys() | replayed
