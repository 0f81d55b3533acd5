"""Defines what a kind of table must do. The rest of this package says what a load means, in these terms."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple, Protocol, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from factotum.contracts.source import ChangeFields
from factotum.core.errors import Failure
from factotum.core.text.exact import Json
from factotum.sinks.tables.settings import TableWriteSettings
from factotum.table.cells import Cells
from factotum.table.columns import Column
from factotum.table.conditions import Ordering, Term
from factotum.table.table import Table
from factotum.table.values.types import DataType, Kind

# Each kind of table has its own two classes, such as SQLAlchemy's.
TableColumn: TypeAlias = Any  # has a `name`, and is compared by identity
RowFilter: TypeAlias = Any  # picks some of a table's rows, and combines by &, | and ~

Mask: TypeAlias = pa.Array  # a boolean for each row
ColumnArrays = Sequence[pa.Array]  # some rows, as an array for each column
Cast = Callable[[Cells], pa.Array]  # raises BadValue
RowPair = Sequence[int]  # the numbers of two rows
RANK_DIGITS, NO_RANK = 46, "0"


class ColumnTraits(NamedTuple):
    """What a load needs to know about a table's column."""

    ordering: Ordering | None  # None if a condition cannot compare its values
    holds_text: bool
    is_nullable: bool
    has_default: bool = False
    is_generated: bool = False
    arrow_type: pa.DataType | None = None  # a file's values of this type need no conversion
    is_identity: bool = False  # the table numbers it
    takes_ids: bool = False  # it does so only for rows that bring no number
    holds_json: bool = False

    @property
    def kind(self) -> Kind | None:
        """DECIMAL for any number, DATETIME for a date or a timestamp, and otherwise None."""
        return self.ordering and self.ordering.kind


@dataclass(frozen=True)
class RowBatch:
    """A batch of rows, as an array for each column that is ready to be stored."""

    arrays: ColumnArrays
    numbers: pa.Array
    removed: Mask
    ranks: list[int | None]  # of two rows with the same keys, the row with the higher rank is newer
    absent: dict[int, Mask] = field(default_factory=dict)  # by a column's index: the records that do not mention it
    combination: int = 0  # the combination of `values`. Rows of two combinations are never versions of one record

    @classmethod
    def of(cls, arrays: ColumnArrays, *, are_removed: bool = False) -> "RowBatch":
        """Make a batch from rows that have no numbers or ranks."""
        rows = len(arrays[0])
        return cls(arrays, pa.repeat(0, rows), pa.repeat(are_removed, rows), [None] * rows)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def has_ranks(self) -> bool:
        return self.ranks.count(None) < len(self)

    def sortable_ranks(self) -> pa.Array:
        """Write the ranks as digits that sort correctly. No numeric type of every table holds every nanosecond."""
        if not self.has_ranks:
            return pa.repeat(NO_RANK, len(self))
        texts: dict[int | None, str] = {
            rank: f"{rank + 10 ** (RANK_DIGITS - 1):0{RANK_DIGITS}}" for rank in set(self.ranks) if rank is not None
        }
        return pa.array(list(map(texts.get, self.ranks)), pa.string()).fill_null(NO_RANK)

    def only(self, is_kept: Mask) -> "RowBatch":
        """Return a batch of the rows for which `is_kept` is true."""
        return RowBatch(
            [array.filter(is_kept) for array in self.arrays],
            self.numbers.filter(is_kept),
            self.removed.filter(is_kept),
            list(itertools.compress(self.ranks, is_kept.to_pylist())),
            {index: mask.filter(is_kept) for index, mask in self.absent.items()},
            self.combination,
        )

    def select(self, indexes: Sequence[int]) -> "RowBatch":
        """Return a batch of the columns at these indexes."""
        absent = {new: self.absent[old] for new, old in enumerate(indexes) if old in self.absent}
        return replace(self, arrays=[self.arrays[index] for index in indexes], absent=absent)


class Ledger(Protocol):
    """The app's own entries about one table, which are committed with its rows. Each has the time of its run's read."""

    def write(self, entry: str, read_at: datetime, memo: Json) -> None:
        """Create or replace an entry."""

    def memo(self, entry: str) -> Json | None:
        """Return an entry's memo, or None if there is no such entry."""

    def write_once(self, entry: str, read_at: datetime, memo: Json) -> None:
        """Create an entry that is kept for ever, and that only `dated_memo` reads."""

    def dated_memo(self, entry: str) -> Json | None:
        """Return the memo of such an entry, with its time as `readAt`."""

    def write_bytes(self, entry: str, read_at: datetime, data: bytes) -> None:
        """Create or replace an entry that is large, and seldom read."""

    def read_bytes(self, entry: str) -> bytes | None: ...

    def times(self, prefix: str) -> dict[str, datetime]:
        """Return the time of each entry whose name starts with a prefix."""

    def delete(self, entries: Iterable[str]) -> None: ...


class StagedRows(Protocol):
    """Rows of one read that are matched to the table's by key. Of two with the same keys, the higher rank is newer."""

    @property
    def has_row(self) -> RowFilter:
        """Pick the table's rows whose keys are staged."""

    def has_exactly(self) -> RowFilter:
        """Pick the same rows, but letter by letter, whatever the table takes for equal."""

    def forget_ranks(self) -> None:
        """Make no row newer than another."""

    def find_collision(self) -> Failure | None:
        """Return a failure if the table takes two different keys for equal."""

    def find_conflict(self) -> RowPair | None:
        """Find two different rows with the same keys, of which neither is newer."""

    def drop_keys_of(self, kept: Any, *, by_rank: bool) -> None:
        """Drop the rows whose keys other staged rows have. With `by_rank`, such a row must be no older."""

    def spread_over_groups(self) -> None:
        """Apply each change that lacks the second of two keys to every row of the table that has its first key."""

    def merge(self, *, keeps_absent: bool, inserts: bool = True) -> int:
        """Update the table's matching rows, and insert the rest unless `inserts` is false. Removals are left out.

        Of several rows with the same keys, the newest wins. With `keeps_absent`, all of them apply, oldest first.
        Returns the number of those older rows.
        """

    def count_removals(self) -> int: ...

    def delete_flagged(self) -> int:
        """Delete and count the table's rows whose newest staged row is a removal, whoever delivered them."""

    def apply_removals(self, source: ChangeFields, was_rejected: RowFilter, *, has_everything: bool) -> int:
        """Delete and count the removed rows that a delta has delivered, and record that it delivered the others.

        In a full read, every missing id is a removal, unless its row was rejected.
        """

    def ids_of(self, rows: RowFilter) -> pa.Array:
        """Return the keys of some of the table's rows, as one value for each row."""

    def with_ids(self, ids: pa.Array) -> RowFilter:
        """Pick the table's rows that have these results of `ids_of`."""


def without(ids: pa.Array, others: pa.Array) -> pa.Array:
    """Return the ids that are not among the others."""
    return ids.filter(pc.invert(pc.is_in(ids, others)))


class StagedParents(Protocol):
    """The parents of one read, each as its newest record that lists its children gives it."""

    @property
    def rows(self) -> StagedRows: ...

    @property
    def conflict(self) -> RowPair | None:
        """Two records of one parent that list different children, and of which neither is newer."""

    @property
    def lists_children_of_row(self) -> RowFilter:
        """Pick the table's rows whose parent came with its array."""

    @property
    def omits_array_of_row(self) -> RowFilter:
        """Pick the table's rows whose parent, or whose outer element, came without the array."""

    def drop_outdated(self, children: Any) -> None:
        """Drop the staged children that come from a parent's older records."""


class StoredTable(Protocol):
    """A table as one transaction sees it. Nobody else sees a change before the commit."""

    @property
    def target(self) -> TableWriteSettings: ...

    @property
    def exists(self) -> bool: ...

    @property
    def ledger(self) -> Ledger | None:
        """The table's ledger, or None if it has none yet."""

    @property
    def identity(self) -> str:
        """A value that changes when the table is created again, but not when it is emptied."""

    def ensure_identity(self) -> None:
        """Give the table an `identity`, if it has none by itself."""

    # Its columns. Changes to them are only planned, so that values can be checked first, until `apply_schema`.

    @property
    def columns(self) -> list[TableColumn]: ...

    @property
    def added(self) -> Mapping[str, DataType]: ...

    @property
    def widened(self) -> Mapping[str, DataType]: ...

    def column_names(self) -> list[str]:
        """Return the names of the existing columns, in the quickest way."""

    def traits_of(self, column: TableColumn) -> ColumnTraits: ...

    def cast_for(self, column: TableColumn, *, is_key: bool = False) -> Cast: ...

    def key_texts(self, column: TableColumn, array: pa.Array) -> pa.Array:
        """Convert a cast key to text that is the same on every run, and after the column has been widened."""

    def add(self, source: Column) -> TableColumn:
        """Plan a new column for a field, and return the column."""

    def widen_if_needed(self, column: TableColumn, data: Table, source: Column) -> None:
        """Plan to widen a column that the app created, as `wider_type` says."""

    def apply_schema(self, read_at: datetime, key_sets: Sequence[Sequence[TableColumn]]) -> None:
        """Make the planned changes, and create the table if need be. Rows will be looked up by each set of keys."""

    # Its rows.

    @property
    def every_row(self) -> RowFilter: ...

    @property
    def no_row(self) -> RowFilter: ...

    def null_in(self, column: TableColumn) -> RowFilter: ...

    def meeting(self, term: Term, column: TableColumn) -> RowFilter: ...

    def like(self, keys: Sequence[TableColumn], optional: Sequence[TableColumn], rows: Iterable[RowBatch]) -> RowFilter:
        """Pick the rows that equal one of some others. Those have `keys` and then `optional`, where null is any value."""

    def paths_among(self, column: TableColumn, paths: Sequence[str]) -> set[str]:
        """Return the paths that some row has in a column."""

    def refuse_hidden_rows(self) -> None:
        """Raise if the app may not see every row."""

    def has_rows(self, *filters: RowFilter) -> bool: ...

    def count(self, *filters: RowFilter, most: int | None = None) -> int: ...

    def delete(self, rows: RowFilter) -> int: ...

    def delete_paths(self, column: TableColumn, paths: Sequence[str]) -> int: ...

    def insert(self, columns: Sequence[TableColumn], rows: Iterable[RowBatch]) -> None: ...

    def stage(
        self, columns: Sequence[TableColumn], keys: Sequence[TableColumn], rows: Iterable[RowBatch]
    ) -> StagedRows: ...

    def stage_parents(
        self, keys: Sequence[TableColumn], outer_keys: Sequence[TableColumn], rows: Iterable[RowBatch]
    ) -> StagedParents:
        """Stage what `parent_batches` yields."""

    def count_delivered(self, source: ChangeFields, earlier_owner: str | None) -> int:
        """Count the rows that a delta may remove, after it has taken over those from before an edit to its load."""

    def record_delivered(self, source: ChangeFields, key: TableColumn, rows: Iterable[RowBatch]) -> None:
        """Record the ids of a full read, so that a delta of the same source can remove those rows later."""
