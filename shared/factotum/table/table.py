"""A table: its columns, and its rows as Arrow batches.

| A sink wants | It calls |
|---|---|
| The types that Parquet gets | `reader()`, whose schema is `schema()` |
| Every value as exact text | `text_reader()` |
| Types of its own, as a SQL table has | `batches()`, and then `casts` on each batch's `cells` |

Nothing is cut or rounded: a value that does not fit raises a `Failure` that names its row, also through a reader.
Arrow is imported on first use, since a sink that streams records does not need it.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import TYPE_CHECKING

from factotum.core.text.paths import FieldPath
from factotum.table.columns import Column, DoesNotFit
from factotum.table.parts import WHOLE_SOURCE, SourcePart
from factotum.table.values.types import DataType

if TYPE_CHECKING:
    import pyarrow as pa

    from factotum.table.batch import TableBatch
    from factotum.table.casts import Misfit
    from factotum.table.cells import Cells


@dataclass(frozen=True)
class Table:
    """Every row of one read. The rows can be read any number of times, until the table's collector is closed."""

    columns: list[Column]
    objects: list[Column]  # nested objects, for a sink that has a column for one
    rows: int
    read: "Callable[[Sequence[Column]], Iterator[TableBatch]]"
    is_picked: bool = False  # whether `columns` chose the columns
    unrolled: FieldPath = ()  # where each row has its element of the array that `unrollBy` names
    outermost: FieldPath = ()  # the first array on the path to the unrolled array
    has_children: bool = False  # whether any unrolled array had an element
    place_of: Callable[[int], str] = lambda _: ""  # where a row is in the source, in brackets, if that is known
    part_of: Callable[[int], SourcePart] = lambda _: WHOLE_SOURCE
    page_of: Callable[[int], int | None] = lambda _: None  # the page of an API that a row came in
    fields: Sequence[Column] = ()  # every leaf that some record has, whatever `columns` picks

    def batches(self) -> "Iterator[TableBatch]":
        """Yield the rows in batches of bounded size. A column is converted only when a batch is asked for it."""
        return self.read(self.columns)

    def only(self, rows: Collection[int]) -> "Table":
        """Return the table with only the rows that have these numbers, each in a batch of its own."""
        return self._cut_at(sorted(rows), len(rows), lambda _, chosen: ((row, row + 1) for row in chosen))

    def without(self, rows: Collection[int]) -> "Table":
        """Return the table without the rows that have these numbers. The other rows keep their numbers."""

        def spans(numbers: range, chosen: list[int]) -> Iterable[tuple[int, int]]:
            return zip([numbers.start, *(row + 1 for row in chosen)], [*chosen, numbers.stop], strict=True)

        return self._cut_at(sorted(rows), self.rows - len(rows), spans) if rows else self

    def _cut_at(
        self, rows: list[int], count: int, spans: Callable[[range, list[int]], Iterable[tuple[int, int]]]
    ) -> "Table":
        def read(columns: Sequence[Column]) -> "Iterator[TableBatch]":
            for batch in self.read(columns):
                chosen = rows[bisect_left(rows, batch.numbers.start) : bisect_left(rows, batch.numbers.stop)]
                yield from (batch.between(start, end) for start, end in spans(batch.numbers, chosen) if start < end)

        return replace(self, rows=count, read=read)

    def misfits(self, *, in_stored_types: bool) -> Iterator[DoesNotFit]:
        """Yield a failure for each value that does not fit its column's declared type."""
        declared = [column for column in self.columns if column.declared]
        for batch in self.read(declared) if declared else ():
            for column in declared:
                yield from batch.misfits(methodcaller("array" if in_stored_types else "cells", column))

    def with_native_objects(self) -> "Table":
        """Return the table with each struct or map of a Parquet source as one column, as it was in the source.

        An object stays flattened if it is unrolled, if one of its members has a declared type, or if another column has its name.
        """
        names = {column.name.casefold() for column in self.columns}
        flattened = {column.keys[:1] for column in self.columns if column.declared and column.keys} | {
            self.unrolled[:1]
        }
        native = (column for column in self.objects if column.field.stored_type and column.name.casefold() not in names)
        whole = {column.keys: column for column in native if column.keys not in flattened}
        kept = {id(own := whole.get((column.keys or ())[:1], column)): own for column in self.columns}.values()
        uses = Counter(column.flat_name.casefold() for column in kept)

        def unrenamed(column: Column) -> Column:  # its clash may have been with a member that is now inside its object
            had_a_clash = column.keys and column.name == column.name_in_a_clash
            return (
                replace(column, name=column.flat_name)
                if had_a_clash and uses[column.flat_name.casefold()] == 1
                else column
            )

        return replace(self, columns=list(map(unrenamed, kept)) if whole else self.columns, objects=[])

    def find_misfit(self, column: Column, current: DataType, room_for_places: int) -> "Misfit | None":
        """Return the first value of a column that does not fit a type that earlier values chose, or else None."""
        from factotum.table import casts
        from factotum.table.cells import CellType

        if column.surely_fits(current) and not column.declared:
            return None

        def read() -> "Iterator[tuple[int, Cells]]":
            for batch in self.read([column]):
                sent = batch.sent(column)
                is_typed = sent.holds in (CellType.NATIVE, CellType.INTEGERS) and not column.declared
                if not is_typed or casts.cast_typed(sent, current) is None:
                    yield batch.first_row, batch.cells(column)

        return casts.find_misfit(read, current, room_for_places)

    def schema(self) -> "pa.Schema":
        """Return the name of each column, and the Arrow type that it has in Parquet."""
        import pyarrow as pa

        from factotum.table.native import arrow_type

        return pa.schema(
            [(column.name, arrow_type(column.stored_type)) for column in self.with_native_objects().columns]
        )

    def reader(self) -> "pa.RecordBatchReader":
        """Return the rows with the types of `schema`."""
        import pyarrow as pa

        schema, columns = self.schema(), self.with_native_objects().columns
        return pa.RecordBatchReader.from_batches(schema, (batch.typed(columns, schema) for batch in self.batches()))

    def text_reader(self) -> "pa.RecordBatchReader":
        """Return the rows with every value as text: numbers with the digits that were sent, and dates in ISO 8601."""
        import pyarrow as pa

        schema = pa.schema([(column.name, pa.string()) for column in self.columns])
        batches = (pa.record_batch(list(map(batch.texts, self.columns)), schema=schema) for batch in self.batches())
        return pa.RecordBatchReader.from_batches(schema, batches)
