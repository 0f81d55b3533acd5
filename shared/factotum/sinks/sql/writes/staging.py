"""Holds rows in a temporary table, from which a few set-based statements write them to the target."""

import functools
import itertools
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from sqlalchemy.schema import CreateTable

from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.sinks.sql.dialects.base import SqlColumns, SqlCondition, row_count_differs
from factotum.sinks.sql.dialects.registry import dialect_of
from factotum.sinks.sql.schema.reflection import has_default
from factotum.sinks.sql.schema.statements import execute_and_count
from factotum.sinks.tables.rows import join_keys
from factotum.sinks.tables.stored import RANK_DIGITS, ColumnArrays, RowBatch


def _digests(arrays: ColumnArrays, rows: int) -> pa.Array:
    """Hash each row of some columns. The digests can be compared only within this process."""
    if not arrays:
        return pa.repeat(0, rows)
    texts = [pa.array(map(repr, one.to_pylist())) if isinstance(one, pa.UnionArray) else one for one in arrays]
    return pa.array(list(map(hash, join_keys(texts).to_pylist())), pa.int64())


def needs_staging(table: sa.Table, columns: SqlColumns) -> bool:
    """Say whether an insert must be staged, to fill in defaults or to count its rows correctly despite triggers."""
    return bool(table.info.get("has_triggers")) or any(map(has_default, columns))


class TemporaryTables:
    """Creates the temporary tables of one transaction. They disappear with its connection, which is never reused."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection, self.dialect = connection, dialect_of(connection)
        self._numbers = itertools.count(1)

    def table(self, columns: SqlColumns) -> sa.Table:
        if (excess := len(columns) - self.dialect.most_columns) > 0:
            message = f"The load needs a temporary table with more columns than this database allows. Leave out {excess} with the sink's columns."
            raise Failure(Code.TOO_MANY_COLUMNS, message)
        table = self.dialect.temporary_table(f"factotum_staging_{next(self._numbers)}", columns)
        self.connection.execute(CreateTable(table))
        return table


class StagingTable:
    """Holds rows for some columns of the target.

    `rows` is the temporary table, and `matches` joins it to the target by key.
    """

    def __init__(
        self,
        temp_tables: TemporaryTables,
        target: sa.Table,
        columns: SqlColumns,
        keys: SqlColumns = (),
        tested: SqlColumns = (),
    ) -> None:
        """Create the table. `tested` has the columns other than `keys` that a condition will test."""
        self.temp_tables, self.connection, self.dialect = temp_tables, temp_tables.connection, temp_tables.dialect
        self.target, self.columns = target, columns
        self.key_indexes = [index for index, column in enumerate(columns) if any(column is key for key in keys)]
        self.rows = temp_tables.table(
            [
                *(sa.Column(f"c{index}", self._type_of(index)) for index in range(len(columns))),
                sa.Column("row_no", sa.BigInteger),
                sa.Column("digest", sa.BigInteger),  # of all but the keys
                sa.Column("spelling", sa.BigInteger),  # a digest of the keys that are text
                sa.Column("absent", sa.String(len(columns))),  # a 1 for each column that the record does not mention
                sa.Column("row_rank", sa.String(RANK_DIGITS)),
                sa.Column("combination", sa.Integer),
                sa.Column("removed", sa.Integer),
            ]
        )
        self.staged = {column.name: self.rows.c[f"c{index}"] for index, column in enumerate(columns)}
        in_conditions = (self.staged[column.name].name for column in (*keys, *tested))
        self.rows.info["needs_statistics"] = {*in_conditions, "row_no", "removed"}
        self.keys = [(key, self.staged[key.name]) for key in keys]
        self.staged_keys = [staged for _, staged in self.keys]
        self.text_keys = [pair for pair in self.keys if isinstance(pair[0].type, sa.String | sa.types.NullType)]
        self.matches = sa.and_(sa.true(), *(key == staged for key, staged in self.keys))
        self.absences: set[int] = set()  # the indexes of the columns that some record does not mention
        self.combinations: set[int] = set()
        self.has_ranks = False

    def _type_of(self, index: int) -> Any:
        column = self.columns[index]
        kind = self.dialect.key_type(self.connection, column) if index in self.key_indexes else column.type
        return sa.BLOB if isinstance(kind, sa.types.NullType) else kind

    def fill(self, batches: Iterable[RowBatch]) -> None:
        """Insert batches of rows, and index their keys. An absent value becomes the column's default, or NULL."""
        self.dialect.insert_rows(self.connection, self.rows, list(self.rows.c), map(self._staged_arrays, batches))
        for index in sorted(self.absences):
            column = self.columns[index]
            if has_default(column) and (default := self.dialect.default_of(column)) is not None:
                self.connection.execute(self.rows.update().where(self.is_absent(index)).values({f"c{index}": default}))
        if self.keys:
            self.prepare_for_joins()

    def prepare_for_joins(self, *others: sa.Column[Any]) -> None:
        """Index the keys, followed by `others`, and tell the planner what the table now holds."""
        self.dialect.prepare_for_joins(self.connection, self.rows, [*self.staged_keys, *others])

    def has_exactly(self, *conditions: SqlCondition) -> SqlCondition:
        """Return the condition that a staged row has a target row's keys, letter by letter, and meets `conditions`."""
        exactly = (self.dialect.as_bytes(key) == self.dialect.as_bytes(staged) for key, staged in self.text_keys)
        return sa.exists().where(self.matches, *exactly, *conditions).correlate(self.target)

    def delete_rows(self, numbers: sa.Select[Any]) -> None:
        self.connection.execute(self.rows.delete().where(self.rows.c.row_no.in_(numbers)))

    @functools.cached_property
    def has_repeated_keys(self) -> bool:
        """Say whether the database takes the keys of two rows as equal. If not, no rows need to be compared."""
        repeats: sa.Select[Any] = sa.select(sa.literal_column("1")).select_from(self.rows).group_by(*self.staged_keys)
        return self.connection.scalar(repeats.having(sa.func.count() > 1).limit(1)) is not None

    def _staged_arrays(self, batch: RowBatch) -> ColumnArrays:
        """Return a batch's arrays, followed by the staging table's own columns."""
        rows, marks = len(batch), self._absent_marks(batch)
        self.combinations.add(batch.combination)
        text_keys = {key.name for key, _ in self.text_keys}
        spelling = _digests([batch.arrays[at] for at in self.key_indexes if self.columns[at].name in text_keys], rows)
        values = [array for index, array in enumerate(batch.arrays) if index not in self.key_indexes]
        digest = _digests([*values, marks, batch.removed] if self.keys else [], rows)
        self.has_ranks |= batch.has_ranks
        facts = marks, batch.sortable_ranks(), pa.repeat(batch.combination, rows), batch.removed.cast(pa.int64())
        return [*batch.arrays, batch.numbers, digest, spelling, *facts]

    def _absent_marks(self, batch: RowBatch) -> pa.Array:
        masks = {index: mask for index, mask in batch.absent.items() if mask.true_count}
        if not masks:
            return pa.repeat("0" * len(self.columns), len(batch))
        self.absences.update(masks)
        marks = (pc.if_else(masks[index], "1", "0") if index in masks else "0" for index in range(len(self.columns)))
        return pc.binary_join_element_wise(*marks, "")

    def is_absent(self, index: int) -> SqlCondition:
        """Return the condition that a staged row's record does not mention the column at this index."""
        # Not "= '1'": PostgreSQL would expect almost no such rows, and join them in a quadratic loop.
        return self._marks(index, 1) > sa.literal_column("'0'")

    def marked_present(self, index: int) -> sa.ColumnElement[str]:
        """Return an expression for a row's `absent` marks, with the mark of one column cleared."""
        return self._marks(0, index).concat(sa.literal_column("'0'")).concat(self._marks(index + 1, len(self.columns)))

    def _marks(self, start: int, count: int) -> sa.ColumnElement[str]:
        bounds: list[Any] = [sa.literal_column(str(start + 1)), sa.literal_column(str(count))]
        return sa.func.substring(self.rows.c.absent, *bounds, type_=sa.String)

    def insert(self, chosen: sa.Select[Any]) -> None:
        """Insert the chosen rows into the target, and raise unless the target gains exactly that many rows."""
        counting = chosen.with_only_columns(sa.func.count(), maintain_column_froms=True)
        sent = self.connection.scalar(counting)
        # An identity column must follow the rows' order. SQLAlchemy would leave its own ORDER BY out for SQL Server.
        name = self.connection.dialect.identifier_preparer.format_table(self.rows)
        in_order = chosen.suffix_with(f"ORDER BY {name}.row_no")
        insert = self.target.insert().from_select(self.columns, in_order, include_defaults=False)
        count, gained = execute_and_count(self.connection, insert)
        if (stored := count if gained is None else gained) != sent:
            raise row_count_differs(self.target.fullname, f"gained {stored} rows for the {sent} that were sent")

    def select(self) -> sa.Select[Any]:
        """Select the staged values, in the order of the target's columns."""
        return sa.select(*self.staged.values())
