"""Stops an older read from undoing a newer read. For that, the ledger records what each recent run wrote."""

import dataclasses
import hashlib
import itertools
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.text import exact
from factotum.core.text.times import now
from factotum.sinks.tables.columns import ColumnMapping
from factotum.sinks.tables.rows import join_keys, parent_batches, refuse_conflicts, row_batches
from factotum.sinks.tables.stored import ColumnArrays, Ledger, RowBatch, StoredTable, TableColumn
from factotum.table.conditions import Ordering, Term
from factotum.upgrade import ledgers as released

_WRITE, _KEYS = "write-", "keys-"
_LONGEST_RUN = timedelta(hours=13)  # a job may take 12 hours
_DIGEST_BYTES = 8
_MOST_KEYS = 1_000_000  # for one table's ledger. Past that, the oldest runs count as writing any row


@dataclass(frozen=True)
class RecentWrite:
    """Describes what one run changed in a table."""

    source: str
    sweeps: bool  # the run deletes every row in `scope` that it does not deliver
    scope: list[Term]
    keys: list[str]  # the columns by which the run finds rows, or their parents. An append has none
    columns: list[str]  # the other columns
    is_plain: bool  # the run sets all those columns in each of its rows, and touches no other row
    rows: int

    @classmethod
    def of(cls, mapping: ColumnMapping, source: str) -> Self:
        target = mapping.target
        sweeps = target.write_behavior == "replace" or (target.delete_missing == "all" and mapping.is_full_read)
        keys = sorted(str(key.name) for key in mapping.parent_keys or mapping.keys)
        columns = [str(column.name) for column in mapping.columns if column.name not in keys]
        is_plain = not (mapping.keeps_absent or mapping.parent_keys)
        scope = [test.term for test in mapping.replace_where]
        return cls(source, sweeps, scope, keys, columns, is_plain, mapping.data.rows)

    @classmethod
    def from_memo(cls, memo: dict[str, Any]) -> Self:
        terms = [
            Term(column, tuple(values), start, end, Ordering[name])
            for column, values, start, end, name in memo["scope"]
        ]
        return dataclasses.replace(cls(**memo), scope=terms)

    def memo(self) -> dict[str, Any]:
        """Return the write as JSON for its ledger entry."""

        def text(value: Any) -> str | None:
            return None if value is None else exact.as_text(value)

        terms = [
            [term.column, list(map(text, term.values)), text(term.start), text(term.end), term.ordering.name]
            for term in self.scope
        ]
        return dataclasses.asdict(dataclasses.replace(self, scope=[])) | {"scope": terms}


def _digests(table: StoredTable, keys: Sequence[TableColumn], arrays: ColumnArrays) -> list[bytes]:
    """Hash each row's keys. The ledger stores these digests, so they must never change."""
    joined = join_keys(list(map(table.key_texts, keys, arrays)))
    return [hashlib.blake2b(row, digest_size=_DIGEST_BYTES).digest() for row in joined.to_pylist()]


class OverlappingRuns:
    """Compares one run with the runs that read their source later and have already written to its table."""

    def __init__(self, ledger: Ledger, mapping: ColumnMapping, source: str, read_at: datetime) -> None:
        self._ledger, self._mapping, self._read_at = ledger, mapping, read_at
        self._ours, self._digests = RecentWrite.of(mapping, source), bytearray()
        self._times = ledger.times(_WRITE)
        self._newer: list[tuple[RecentWrite, set[bytes]]] = []  # writes that may share rows, with their keys' digests
        self._overtaken: dict[frozenset[str], list[RowBatch]] = {}  # rows, by the columns that newer runs have set

    def check(self) -> None:
        """Raise if this run could undo a newer run, and leaving some rows alone would not prevent that."""
        ours = self._ours
        if self._mapping.target.appends or not (ours.rows or ours.sweeps or self._mapping.parents):
            return
        if released.has_newer_write(self._ledger, self._read_at, sweeps=ours.sweeps):
            raise self._newer_run_won()
        for entry in (entry for entry, at in self._times.items() if at > self._read_at):
            self._compare_with(entry, RecentWrite.from_memo(self._ledger.memo(entry) or {}))
        if self._mapping.parent_keys:  # overlaps are found by parent, and not by child row
            for row_batch in parent_batches(self._mapping):
                self._columns_set_by_newer(row_batch, self._mapping.parent_keys)

    def _compare_with(self, entry: str, theirs: RecentWrite) -> None:
        """Raise if a newer write conflicts with this run. If the two may share rows, keep the newer write's keys."""
        ours = self._ours
        is_apart = any(term.excludes(other) for term in ours.scope for other in theirs.scope)  # by `replaceWhere`
        if (ours.sweeps or theirs.sweeps) and not is_apart:
            raise self._newer_run_won()
        is_of_other_columns = ours.columns and theirs.columns and set(ours.columns).isdisjoint(theirs.columns)
        if not (ours.keys and theirs.keys) or (is_of_other_columns and ours.source != theirs.source):
            return
        data = self._ledger.read_bytes(_KEYS + entry) if ours.keys == theirs.keys else None
        if data is not None:
            digests = {data[start : start + _DIGEST_BYTES] for start in range(0, len(data), _DIGEST_BYTES)}
            self._newer.append((theirs, digests))
        elif not is_apart:
            raise self._newer_run_won()

    def _newer_run_won(self) -> Failure:
        return Failure(
            Code.NEWER_RUN_WON,
            f"A run that read its source later has already loaded {self._mapping.target.table_name}, and this one could undo that. "
            "Nothing was loaded. If its rows are still wanted, repeat the call.",
        )

    def _columns_set_by_newer(self, row_batch: RowBatch, columns: Sequence[TableColumn]) -> list[frozenset[str] | None]:
        """Record the rows' keys, and return the columns that newer runs set in each row.

        `columns` are the batch's first columns. The result has None for a row that no newer run wrote.
        """
        names = [column.name for column in columns]
        indexes, has_room = list(map(names.index, self._ours.keys)), self._ours.rows <= _MOST_KEYS
        keys = [columns[index] for index in indexes]
        digests = (
            _digests(self._mapping.table, keys, row_batch.select(indexes).arrays) if has_room or self._newer else []
        )
        if has_room:
            self._digests += b"".join(digests)
        taken: list[frozenset[str] | None] = [None] * len(row_batch)
        needs_every_row = self._mapping.parent_keys or self._mapping.removal_field  # to tell which rows are missing
        for theirs, their_digests in self._newer:
            for index in (index for index, digest in enumerate(digests) if digest in their_digests):
                if theirs.source == self._ours.source or not theirs.is_plain or needs_every_row:
                    raise self._newer_run_won()
                taken[index] = frozenset(theirs.columns) | (taken[index] or frozenset())
        return taken

    def rows_to_stage(self) -> Iterator[RowBatch]:
        """Yield the upsert's rows, except those that a newer run has written. `update_overtaken` handles those rows."""
        if self._mapping.parent_keys:
            yield from row_batches(self._mapping)
            return
        for row_batch in row_batches(self._mapping):
            taken = self._columns_set_by_newer(row_batch, self._mapping.columns)
            for columns in set(taken):
                if columns is not None and not columns.issuperset(self._ours.columns):
                    is_due = pc.and_not(_rows_with(taken, columns), row_batch.removed)
                    self._overtaken.setdefault(columns, []).append(row_batch.only(is_due))
            yield row_batch.only(_rows_with(taken, None)) if self._newer else row_batch

    def update_overtaken(self) -> None:
        """Update the rows that newer runs have written, but only in the columns that those runs did not set."""
        mapping, columns = self._mapping, self._mapping.columns
        for taken, overtaken in self._overtaken.items():
            free = [index for index, column in enumerate(columns) if column.name not in taken]
            rows = (row_batch.select(free) for row_batch in overtaken)
            staged = mapping.table.stage([columns[index] for index in free], mapping.keys, rows)
            refuse_conflicts(staged, mapping.data)
            staged.merge(keeps_absent=mapping.keeps_absent, inserts=False)

    def record(self) -> None:
        """Record what this run wrote, and delete the records that no run can still need."""
        ours, ledger = self._ours, self._ledger
        expired = [entry for entry, at in self._times.items() if at < now() - _LONGEST_RUN]
        ledger.delete(name for entry in expired for name in (entry, _KEYS + entry))
        if not (ours.rows or ours.sweeps or self._digests):
            return
        count = len(self._digests) // _DIGEST_BYTES
        entry = f"{_WRITE}{count}-{uuid.uuid4().hex}"
        ledger.write(entry, self._read_at, ours.memo())
        if 0 < count <= _MOST_KEYS:
            ledger.write_bytes(_KEYS + entry, self._read_at, bytes(self._digests))
            self._drop_oldest_keys()

    def _drop_oldest_keys(self) -> None:
        times = self._ledger.times(_KEYS)
        newest_first = sorted(times, key=times.__getitem__, reverse=True)
        totals = itertools.accumulate(int(entry.split("-")[2]) for entry in newest_first)  # each name has its count
        self._ledger.delete(entry for entry, total in zip(newest_first, totals, strict=True) if total > _MOST_KEYS)


def _rows_with(taken: list[frozenset[str] | None], columns: frozenset[str] | None) -> pa.Array:
    return pa.array([newer_columns == columns for newer_columns in taken], pa.bool_())
