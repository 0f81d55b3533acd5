"""Records which rows each load with `"deleteMissing": true` has delivered, and so may delete.

`factotum_delivered` holds each row's keys as JSON. Its ids are short, so the JSON is cut into numbered pieces, each
after a hash of the whole. Several loads may claim one row, which is deleted when the last of them lacks it. A write by
another source that keeps no claims ends all claims to its rows.
"""

import functools
import itertools
import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from json.encoder import encode_basestring_ascii
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from factotum.contracts.sink import OwningLoad, RequestHashes, WriteOptions
from factotum.core.hashes import short_hash
from factotum.core.text.paths import names_in
from factotum.sinks.sql.deletes.delivered import DeliveredIds, IdTable
from factotum.sinks.sql.dialects.base import SqlColumns, SqlCondition, count_rows
from factotum.sinks.sql.ledger import delivered_table, table_exists
from factotum.sinks.sql.schema.statements import has_rows
from factotum.sinks.sql.table import SqlTable
from factotum.sinks.sql.writes.staging import StagingTable
from factotum.sinks.tables.columns import ColumnMapping
from factotum.sinks.tables.rows import removal_batches, row_batches
from factotum.sinks.tables.stored import ColumnArrays, Ledger, RowBatch
from factotum.table.casts import BadValue
from factotum.table.cells import Cells
from factotum.upgrade import ledgers as released

_HASH_LENGTH, _NUMBER_LENGTH, _PIECE_LENGTH = 24, 3, 170
_TABLE_HASH_LENGTH, _LOAD_HASH_LENGTH = 12, 20  # the two halves of the name of a load's claims
_FIRST_PIECE = "0" * _NUMBER_LENGTH
_PAGE = 5000


def _ids_of(table: SqlTable, keys: SqlColumns, arrays: ColumnArrays) -> pa.Array:
    """Encode each row's keys as one or more ids."""
    quoted = (map(encode_basestring_ascii, texts.to_pylist()) for texts in map(table.key_texts, keys, arrays))
    ids = []
    for text in map("[{}]".format, map(",".join, zip(*quoted, strict=True))):
        row_hash = short_hash(text, _HASH_LENGTH)
        if len(text) <= _PIECE_LENGTH:
            ids.append(f"{row_hash}{_FIRST_PIECE}{text}")
            continue
        pieces = (text[start : start + _PIECE_LENGTH] for start in range(0, len(text), _PIECE_LENGTH))
        ids += [f"{row_hash}{number:0{_NUMBER_LENGTH}}{piece}" for number, piece in enumerate(pieces)]
    return pa.array(ids, pa.string())


def _substring(text: sa.ColumnElement[str], start: int, length: int) -> sa.ColumnElement[str]:
    return sa.func.substring(text, sa.literal_column(str(start + 1)), sa.literal_column(str(length)))


def _prefix(table: sa.Table) -> str:
    """Return the start of the name of every set of claims on a table."""
    return short_hash(f"keys of {table.name}", _TABLE_HASH_LENGTH)


def has_released_claims(table: SqlTable, call: RequestHashes) -> bool:
    """Say whether an earlier release kept claims on a table for this request."""
    definition, target = table.definition, table.target
    if not table_exists(table.connection, delivered_table(definition.schema)):
        return False
    names = DeliveredIds(table.temp_tables, definition).names(_prefix(definition))
    unroll_by = target.unroll_by or call.unroll_by
    return bool(released.claim_names(names, call.released_load, target.keys, names_in(unroll_by) if unroll_by else ()))


class RowClaims:
    """Reads and changes the claims on one table.

    For each set of claims, the ledger has its load, source, keys, and folders or values.
    """

    def __init__(self, table: SqlTable, ledger: Ledger, mapping: ColumnMapping, options: WriteOptions) -> None:
        self._table, self._ledger, self._mapping, self._options = table, ledger, mapping, options
        self._temp_tables, self._delivered = table.temp_tables, DeliveredIds(table.temp_tables, table.definition)
        self._key_names = sorted(key.casefold() for key in mapping.target.keys)
        self._keys = sorted(mapping.keys, key=lambda key: key.name.casefold())
        names = self._delivered.names(_prefix(table.definition))
        self._sets = {name: ledger.memo(f"claims-{name}") or {} for name in names}

    def forget_all(self) -> None:
        """End every load's claims, for a table that has been emptied."""
        self._forget(list(self._sets))

    def _forget(self, names: list[str]) -> None:
        self._delivered.remove(names)
        self._ledger.delete(f"claims-{name}" for name in names)
        self._sets = {name: memo for name, memo in self._sets.items() if name not in names}

    def end_for_these_rows(self) -> None:
        """End other sources' claims to this read's rows, for a write that keeps no claims of its own."""
        by_keys: dict[tuple[str, ...], list[str]] = {}
        for name, memo in self._sets.items():
            if memo.get("source") != self._options.call.source_id:
                by_keys.setdefault(tuple(memo.get("keys", self._key_names)), []).append(name)
        columns = {column.name.casefold(): column for column in self._mapping.columns}
        for keys, names in by_keys.items():
            if keys and columns.keys() >= set(keys):
                self._delivered.remove(names, self._ids_read([columns[key] for key in keys]).indexed())

    def _ids_read(self, keys: list[sa.Column[Any]]) -> IdTable:
        return self._ids_in(keys, row_batches(self._mapping, self._mapping.pairs_of(keys)))

    def _ids_in(self, keys: list[sa.Column[Any]], rows_of_keys: Iterable[RowBatch]) -> IdTable:
        read, temp_tables = IdTable.empty(self._temp_tables), self._temp_tables
        batches = ([_ids_of(self._table, keys, rows.arrays)] for rows in rows_of_keys)
        temp_tables.dialect.insert_rows(temp_tables.connection, read.table, list(read.table.c), batches)
        return read

    @functools.cached_property
    def _read(self) -> IdTable:
        return self._ids_read(self._keys)

    @property
    def _owner(self) -> OwningLoad:
        assert self._options.owner
        return self._options.owner

    @functools.cached_property
    def _name(self) -> str:
        owner = [self._owner.load_id, self._owner.parts, self._key_names, self._mapping.data.unrolled]
        return _prefix(self._table.definition) + short_hash(repr(owner), _LOAD_HASH_LENGTH)

    def adopt_earlier(self) -> bool:
        """Take over the load's earlier claims that this run covers, and say whether the load had any claims."""
        had_claims = self._ledger.memo(f"claims-{self._name}") is not None
        unnamed = [name for name, memo in self._sets.items() if not memo]
        released_load, unrolled = self._options.call.released_load, self._mapping.data.unrolled
        earlier = released.claim_names(unnamed, released_load, self._key_names, unrolled)
        earlier += [name for name, memo in self._sets.items() if name != self._name and self._covers(memo)]
        if earlier:
            self._delivered.add(self._name, self._delivered.ids(*earlier))
        own_sets = {name: memo for name, memo in self._sets.items() if memo.get("load") == self._owner.load_id}
        self._forget([*earlier, *(name for name, memo in own_sets.items() if memo["keys"] != self._key_names)])
        return had_claims or bool(earlier)

    def record(self, read_at: datetime) -> None:
        """Claim this read's rows, and remove them from the sets that belong to no known load."""
        owner, source = self._owner, self._options.call.source_id
        unowned = [name for name in self._sets if name not in (self._name, *self._other_live_sets)]
        if unowned:
            self._delivered.remove(unowned, self._read.indexed())
        self._delivered.add(self._name, self._read.ids)
        memo = {"load": owner.load_id, "parts": owner.parts, "source": source, "keys": self._key_names}
        self._ledger.write(f"claims-{self._name}", read_at, memo)

    def _covers(self, memo: dict[str, Any]) -> bool:
        """Say whether a set is this load's own, from folders or values that this run also reads."""
        parts = set(self._owner.parts)
        is_ours = memo.get("load") == self._owner.load_id and memo["keys"] == self._key_names
        return is_ours and (not parts or (bool(memo["parts"]) and parts >= set(memo["parts"])))

    @functools.cached_property
    def _other_live_sets(self) -> list[str]:
        """List the other sets whose claims still count. The claims of a forgotten load do not count."""
        others = {name: memo["load"] for name, memo in self._sets.items() if memo and name != self._name}
        known = self._owner.known_ids() if others else ()
        return [name for name, load_id in others.items() if load_id in known]

    def count(self) -> int:
        """Count the rows that the load claims."""
        own = self._delivered.ids(self._name).subquery("own")
        is_first_piece = _substring(own.c.id, _HASH_LENGTH, _NUMBER_LENGTH) == _FIRST_PIECE
        return count_rows(self._temp_tables.connection, own, is_first_piece)

    def lacking(self) -> "MissingClaimedRows | None":
        """Return the load's claimed rows that this read lacks, if there are any. Call `record` first."""
        return self._staged(self._delivered.ids(self._name).except_(self._read.ids))

    def among_removals(self) -> "MissingClaimedRows | None":
        """Return the load's claimed rows that the mapping's rows may remove."""
        own = self._delivered.ids(self._name)
        if self._mapping.parent_keys:  # the ids do not show a row's parent
            return self._staged(own)
        return self._staged(own.intersect(self._ids_in(self._keys, removal_batches(self._mapping, self._keys)).ids))

    def _staged(self, ids: sa.Select[Any] | sa.CompoundSelect[Any]) -> "MissingClaimedRows | None":
        lacking = IdTable.of(self._temp_tables, ids)
        if not has_rows(self._temp_tables.connection, lacking.table):
            return None
        shared = self._delivered.ids(*self._other_live_sets)
        rows = MissingClaimedRows(self._table, self._keys, lacking)
        unshared = IdTable.of(self._temp_tables, lacking.ids.except_(shared))
        rows.fill(unshared, IdTable.of(self._temp_tables, lacking.ids.intersect(shared)))
        return rows

    def release(self, lacking: "MissingClaimedRows", is_kept: SqlCondition) -> None:
        """End the load's claims to missing rows, except rows that are still in the table and meet `is_kept`."""
        self._delivered.remove([self._name], lacking.ids_without(is_kept))


class MissingClaimedRows:
    """Stages the claimed rows that a read lacks, with their keys in the table's types."""

    def __init__(self, table: SqlTable, keys: list[sa.Column[Any]], ids: IdTable) -> None:
        self._temp_tables, self._table, self._ids = table.temp_tables, table.definition, ids
        self._casts = [table.cast_for(key, is_key=True) for key in keys]
        row_hash: sa.Column[Any] = sa.Column("factotum_hash", sa.Unicode(_HASH_LENGTH))
        self._staging = StagingTable(table.temp_tables, table.definition, [*keys, row_hash], keys)
        self._hash = self._staging.staged[row_hash.name]

    def fill(self, unshared: IdTable, shared: IdTable) -> None:
        """Stage the rows. Only a row that no other load claims is marked as removed."""
        batches = itertools.chain(self._batches(unshared, is_removed=True), self._batches(shared, is_removed=False))
        self._staging.fill(batches)

    @property
    def has_row(self) -> SqlCondition:
        """Return the condition that a target row is one of these rows, and no other load claims it."""
        return sa.exists().where(self._staging.matches, self._staging.rows.c.removed == 1).correlate(self._table)

    def ids_without(self, is_kept: SqlCondition) -> IdTable:
        """Return the ids, except those of target rows that meet `is_kept`."""
        temp_tables, table = self._temp_tables, self._ids.table
        hashes = sa.select(temp_tables.dialect.under_any_collation(self._hash)).where(self._staging.matches, is_kept)
        kept = IdTable.of(temp_tables, hashes)
        temp_tables.connection.execute(table.delete().where(_substring(table.c.id, 0, _HASH_LENGTH).in_(kept.ids)))
        return self._ids

    def _batches(self, ids: IdTable, *, is_removed: bool) -> Iterator[RowBatch]:
        rows = self._rows_from(self._paged(ids))
        while page := list(itertools.islice(rows, _PAGE)):
            try:
                arrays = self._cast(page)
            except BadValue:  # a key that its column can no longer hold is in no row
                arrays = self._cast(list(filter(self._fits, page)))
            yield RowBatch.of(arrays, are_removed=is_removed)

    def _cast(self, rows: list[list[str]]) -> ColumnArrays:
        keys = (cast(Cells.of([row[index] for row in rows])) for index, cast in enumerate(self._casts))
        return [*keys, pa.array([row[-1] for row in rows], pa.string())]

    def _fits(self, row: list[str]) -> bool:
        try:
            self._cast([row])
        except BadValue:
            return False
        return True

    def _paged(self, ids: IdTable) -> Iterator[str]:
        """Yield the ids a page at a time, because SQL Server runs no other statement while a result is open."""
        connection, own_id, last = self._temp_tables.connection, ids.table.c.id, ""
        while page := connection.scalars(ids.ids.where(own_id > last).order_by(own_id).limit(_PAGE)).all():
            yield from page
            last = page[-1]

    def _rows_from(self, ids: Iterable[str]) -> Iterator[list[str]]:
        """Decode sorted ids into rows of keys, each followed by its hash."""
        for row_hash, pieces in itertools.groupby(ids, lambda piece: piece[:_HASH_LENGTH]):
            texts = json.loads("".join(piece[_HASH_LENGTH + _NUMBER_LENGTH :] for piece in sorted(pieces)))
            yield [*texts, row_hash]
