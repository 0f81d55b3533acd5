"""The statements that put rows into a table."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.schema import CreateIndex, CreateTable, DropTable

from shared.core.errors import Failure
from shared.sinks.sql.schema import has_default

ABSENT: Any = object()  # a field that the record does not mention
Row = tuple[Any, ...]
Columns = Sequence[sa.Column[Any]]


@dataclass(frozen=True)
class Batch:
    rows: list[Row]  # values that the driver takes as they are
    removed: list[bool]
    ranks: list[float]  # of two rows with the same keys, the higher is newer


def _insert(connection: sa.Connection, table: sa.Table, names: Sequence[str], rows: Iterable[Row]) -> None:
    # Untyped, so that SQLAlchemy converts nothing, and keyed by position, so that any name will do.
    keys = [f"c{index}" for index in range(len(names))]
    columns: Columns = [sa.Column(name, key=key, quote=True) for name, key in zip(names, keys, strict=True)]
    bare = sa.Table(
        table.name,
        sa.MetaData(),
        *columns,
        schema=table.schema,
        quote=True,
        quote_schema=True,
        implicit_returning=False,
    )
    if values := [dict(zip(keys, row, strict=True)) for row in rows]:
        connection.execute(bare.insert(), values)


def insert(connection: sa.Connection, table: sa.Table, columns: Columns, batches: Iterable[Batch]) -> None:
    """An absent value leaves its column to the default."""
    defaulted = [index for index, column in enumerate(columns) if has_default(column)]
    for batch in batches:
        groups = itertools.groupby(batch.rows, lambda row: [index for index in defaulted if row[index] is ABSENT])
        for skipped, rows in groups if defaulted else [([], iter(batch.rows))]:
            kept = [index not in skipped for index in range(len(columns))]
            names = [column.name for column in itertools.compress(columns, kept)]
            _insert(
                connection, table, names, (tuple(itertools.compress(row, kept)) for row in rows) if skipped else rows
            )


@dataclass(frozen=True)
class Removals:
    delivered: sa.Table
    source: str
    everything: bool  # the rows are the whole source, so any other id has gone


class Upsert:
    """Rows go to a temporary table, and from there to the target in a few set-based statements."""

    def __init__(self, connection: sa.Connection, table: sa.Table, columns: Columns, keys: Columns) -> None:
        self._connection, self._table, self._columns = connection, table, columns
        dialect = connection.dialect.name
        self._staging = sa.Table(
            "#factotum_staging" if dialect == "mssql" else "factotum_staging",
            sa.MetaData(),
            *(
                sa.Column(f"c{index}", sa.BLOB if isinstance(column.type, sa.types.NullType) else column.type)
                for index, column in enumerate(columns)
            ),
            sa.Column("row_no", sa.BigInteger),
            sa.Column("digest", sa.BigInteger),
            sa.Column("absent", sa.String(len(columns))),  # a 1 for each column that the record does not mention
            sa.Column("defaults", sa.Integer),  # stands for the set of columns that a new row leaves to their defaults
            sa.Column("row_rank", sa.Double),
            sa.Column("removed", sa.Integer),
            prefixes=[] if dialect == "mssql" else ["TEMPORARY"],
        )
        self._staged = {column.name: self._staging.c[f"c{index}"] for index, column in enumerate(columns)}
        self._keys = [(key, self._staged[key.name]) for key in keys]
        self._defaults: dict[frozenset[str], int] = {}

    def stage(self, batches: Iterable[Batch]) -> None:
        self._connection.execute(CreateTable(self._staging))
        numbers = itertools.count(1)
        defaulted = [(index, column.name) for index, column in enumerate(self._columns) if has_default(column)]

        def staged(row: Row, removed: bool, rank: float) -> Row:
            absent = "".join(["01"[value is ABSENT] for value in row])
            defaults = self._defaults.setdefault(
                frozenset(name for index, name in defaulted if row[index] is ABSENT), len(self._defaults)
            )
            return (
                *[None if value is ABSENT else value for value in row],
                next(numbers),
                hash(repr(row)),
                absent,
                defaults,
                rank,
                int(removed),
            )

        for batch in batches:
            _insert(
                self._connection,
                self._staging,
                list(self._staging.c.keys()),
                map(staged, batch.rows, batch.removed, batch.ranks),
            )
        if self._connection.dialect.name == "sqlite":
            self._connection.execute(
                CreateIndex(sa.Index("factotum_staging_keys", *(staged for _, staged in self._keys)))
            )
        elif self._connection.dialect.name == "postgresql":
            self._connection.exec_driver_sql("ANALYZE factotum_staging")

    def refuse_conflicts(self) -> None:
        at = self._staging.c
        conflicts = sa.select(sa.func.min(at.row_no), sa.func.max(at.row_no)).group_by(
            at.row_rank, *(staged for _, staged in self._keys)
        )
        if rows := self._connection.execute(conflicts.having(sa.func.min(at.digest) != sa.func.max(at.digest))).first():
            message = f"Rows {rows[0]} and {rows[1]} differ but have the same keys, so one would be lost. Give keys that identify a row."
            raise Failure(422, "DuplicateKeys", message)

    def merge(self, *, keeps_absent: bool) -> None:
        """Of rows with the same keys, the newest counts."""
        execute, staging, at = self._connection.execute, self._staging, self._staging.c
        later = staging.alias("later")
        is_newer = (later.c.row_rank > at.row_rank) | ((later.c.row_rank == at.row_rank) & (later.c.row_no > at.row_no))
        execute(
            staging.delete().where(sa.exists().where(is_newer, *(later.c[key.name] == key for _, key in self._keys)))
        )
        matches = sa.and_(*(key == staged for key, staged in self._keys))
        changes: dict[Any, Any] = {}
        for index, column in enumerate(self._columns):
            if not any(column is key for key, _ in self._keys):
                is_absent = sa.func.substring(
                    at.absent, sa.literal_column(str(index + 1)), sa.literal_column("1")
                ) == sa.literal_column("'1'")
                new = self._staged[column.name]
                changes[column] = (
                    sa.case((is_absent, column), else_=new) if keeps_absent or has_default(column) else new
                )
        if changes:
            execute(self._table.update().where(matches, at.removed == 0).values(changes))
        for skipped, number in self._defaults.items():
            columns = [column for column in self._columns if column.name not in skipped]
            new_rows = sa.select(*(self._staged[column.name] for column in columns)).select_from(
                staging.outerjoin(self._table, matches)
            )
            new_rows = new_rows.where(self._keys[0][0].is_(None), at.removed == 0, at.defaults == number).order_by(
                at.row_no
            )
            execute(self._table.insert().from_select(columns, new_rows, include_defaults=False))

    def remove(self, removals: Removals) -> int:
        """Gives how many rows went."""
        execute, at, known = self._connection.execute, self._staging.c, removals.delivered.c
        ((key, staged_key),) = self._keys

        def as_id(column: sa.Column[Any]) -> sa.ColumnElement[str]:
            return column if isinstance(column.type, sa.String) else sa.cast(column, sa.Unicode(200))

        ours = known.source == removals.source
        is_staged = (
            sa.exists()
            .where(as_id(staged_key) == known.id, at.removed == int(not removals.everything))
            .correlate(removals.delivered)
        )
        has_gone = sa.and_(ours, ~is_staged if removals.everything else is_staged)
        count = execute(self._table.delete().where(as_id(key).in_(sa.select(known.id).where(has_gone)))).rowcount
        execute(removals.delivered.delete().where(has_gone))
        is_known = sa.exists().where(ours, known.id == as_id(staged_key)).correlate(self._staging)
        new_ids = sa.select(sa.literal(removals.source), as_id(staged_key)).where(at.removed == 0, ~is_known)
        execute(removals.delivered.insert().from_select(["source", "id"], new_ids))
        return count

    def close(self) -> None:
        self._connection.execute(DropTable(self._staging))
