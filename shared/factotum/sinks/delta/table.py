"""Shows one version of a Delta table to a load, and commits what the load has changed."""

import contextlib
import functools
import operator
import uuid
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from factotum.contracts.source import ChangeFields
from factotum.core.errors import bad_request
from factotum.core.text.exact import Json
from factotum.formats.delta.features import refuse_unwritable
from factotum.formats.delta.log import DeltaLog
from factotum.formats.delta.snapshot import DataFile, rows_in_log
from factotum.sinks.delta.delivered import NO_IDS, DeliveredKeys
from factotum.sinks.delta.keys import flat, key_ids, rows_like
from factotum.sinks.delta.ledger import DeltaLedger
from factotum.sinks.delta.parents import DeltaParents
from factotum.sinks.delta.rows import EVERY_ROW, PickedRows, TableFiles
from factotum.sinks.delta.schema import DeltaColumn, DeltaSchema
from factotum.sinks.delta.settings import DeltaSettings
from factotum.sinks.delta.staging import DeltaStagedRows
from factotum.sinks.delta.writer import FileWriter, commit_info, file_actions
from factotum.sinks.tables.stored import Cast, ColumnArrays, ColumnTraits, Mask, RowBatch
from factotum.table.casts import BadValue
from factotum.table.cells import Cells
from factotum.table.columns import Column
from factotum.table.conditions import Ordering, Term
from factotum.table.table import Table
from factotum.table.values.types import DataType

Inserted = dict[str, list[DataFile]]  # the files of a run's own rows, by the table and schema that they are for


class DeltaVersion:
    """The `StoredTable` of a Delta table."""

    every_row, no_row = EVERY_ROW, ~EVERY_ROW

    def __init__(self, log: DeltaLog, target: DeltaSettings, writer: FileWriter, inserted: Inserted) -> None:
        self.target, self.snapshot, self._writer, self._inserted = target, log.snapshot, writer, inserted
        self.exists, self.version = bool(log.snapshot), log.version
        if log.snapshot:
            refuse_unwritable(log.snapshot, only_adds=target.appends)
        self._id = str(log.snapshot.metadata.id if log.snapshot else uuid.uuid4())
        self.ledger = DeltaLedger(log)
        self.schema = DeltaSchema(log.snapshot, target, self.ledger)
        self._delivered = DeliveredKeys(self.ledger, log.folder.run.attempt.began_at)
        self._closing = contextlib.ExitStack()

    def close(self) -> None:
        self._closing.close()

    @functools.cached_property
    def _files(self) -> TableFiles:
        return TableFiles(self._writer, self.schema, self.snapshot.files if self.snapshot else [])

    @property
    def identity(self) -> str:
        return f"{self._id} {self.ledger.restored_at}" if self.exists else ""

    def ensure_identity(self) -> None:
        """Do nothing, since every Delta table has an id."""

    @property
    def columns(self) -> list[DeltaColumn]:
        return list(self.schema.columns)

    @property
    def added(self) -> Mapping[str, DataType]:
        return self.schema.added

    @property
    def widened(self) -> Mapping[str, DataType]:
        return self.schema.widened

    def column_names(self) -> list[str]:
        return [column.name for column in self.schema.columns]

    def traits_of(self, column: DeltaColumn) -> ColumnTraits:
        return column.traits

    def cast_for(self, column: DeltaColumn, *, is_key: bool = False) -> Cast:
        return column.cast

    def key_texts(self, column: DeltaColumn, array: pa.Array) -> pa.Array:
        return column.texts(array)

    def add(self, source: Column) -> DeltaColumn:
        return self.schema.add(source)

    def widen_if_needed(self, column: DeltaColumn, data: Table, source: Column) -> None:
        self.schema.widen_if_needed(column, data, source)

    def apply_schema(self, read_at: datetime, key_sets: object) -> None:
        self.schema.record(read_at)
        self.exists = True

    def null_in(self, column: DeltaColumn) -> PickedRows:
        return self._files.where([column], lambda arrays: arrays[0].is_null())

    def meeting(self, term: Term, column: DeltaColumn) -> PickedRows:
        if column.traits.holds_text and term.ordering is not Ordering.TEXT:
            return self._files.where([column], functools.partial(_texts_meeting, term))
        try:
            values = column.cast(
                Cells.of(
                    [value for value in term.values if value is not None] if term.values else [term.start, term.end]
                )
            )
        except BadValue as error:
            raise bad_request(f"In replaceWhere, the value for {column.name} {error}.") from None
        if term.values:
            return self._files.among(column, values) | (self.null_in(column) if None in term.values else self.no_row)

        def is_within(low: pa.Array, high: pa.Array) -> Mask:
            return pc.and_(pc.greater_equal(high, values[0]), pc.less(low, values[1]))

        def may_match(file: DataFile) -> bool:
            return not (bounds := self._files.bounds(file, column)) or bool(is_within(*bounds).as_py())

        return self._files.where([column], lambda arrays: is_within(arrays[0], arrays[0]), may_match)

    def like(
        self, keys: Sequence[DeltaColumn], optional: Sequence[DeltaColumn], rows: Iterable[RowBatch]
    ) -> PickedRows:
        schema = pa.schema([column.field.with_nullable(True) for column in (*keys, *optional)])
        table = pa.Table.from_batches((pa.record_batch(list(batch.arrays), schema) for batch in rows), schema)
        return rows_like(self._files, keys, optional, table)

    def paths_among(self, column: DeltaColumn, paths: Sequence[str]) -> set[str]:
        masks = self._files.picked(self._files.among(column, pa.array(paths, pa.string())))
        return {path for batch in self._files.select(masks, [column]) for path in batch[0].unique().to_pylist()}

    def delete_paths(self, column: DeltaColumn, paths: Sequence[str]) -> int:
        return self.delete(self._files.among(column, pa.array(paths, pa.string())))

    def refuse_hidden_rows(self) -> None:
        """Do nothing, since whoever reads the files sees every row."""

    def has_rows(self, *filters: PickedRows) -> bool:
        return self._files.has_rows(functools.reduce(operator.and_, filters, EVERY_ROW))

    def count(self, *filters: PickedRows, most: int | None = None) -> int:
        count = self._files.count(functools.reduce(operator.and_, filters, EVERY_ROW))
        return count if most is None else min(count, most)

    def delete(self, rows: PickedRows) -> int:
        return self._files.delete(rows)

    def insert(self, columns: Sequence[DeltaColumn], rows: Iterable[RowBatch]) -> None:
        """Add rows. If another writer's commit has made this a second try, the files of the first still serve."""

        def with_every_column(batch: RowBatch) -> pa.RecordBatch:
            given = dict(zip(columns, batch.arrays, strict=True))
            nulls = functools.cache(functools.partial(pa.nulls, len(batch)))
            return pa.record_batch(
                {one.name: given[one] if one in given else nulls(one.field.type) for one in self.schema.columns}
            )

        table_id = self.snapshot and self._id  # dropping a table deletes those files too
        if (name := repr([table_id, self.schema.columns, self.schema.partition_columns])) not in self._inserted:
            self._inserted[name] = self._writer.write_rows(self.schema, map(with_every_column, rows))
        self._files.add(self._inserted[name])

    def stage(
        self, columns: Sequence[DeltaColumn], keys: Sequence[DeltaColumn], rows: Iterable[RowBatch]
    ) -> DeltaStagedRows:
        return DeltaStagedRows(self._files, self._delivered, self._closing, columns, keys, rows)

    def stage_parents(
        self, keys: Sequence[DeltaColumn], outer_keys: Sequence[DeltaColumn], rows: Iterable[RowBatch]
    ) -> DeltaParents:
        return DeltaParents(self._files, keys, outer_keys, rows, functools.partial(self.stage, keys, keys))

    def count_delivered(self, source: ChangeFields, earlier_owner: str | None) -> int:
        if earlier_owner and earlier_owner != source.owner:
            self._delivered.change(source.owner, added=self._delivered.of(earlier_owner))
        return len(self._delivered.of(source.owner))

    def record_delivered(self, source: ChangeFields, key: DeltaColumn, rows: Iterable[RowBatch]) -> None:
        ids = (key_ids([key], [batch.arrays[0].drop_null()]) for batch in rows)
        self._delivered.change(source.owner, added=pa.concat_arrays([NO_IDS, *ids]))

    def write_files(self) -> tuple[list[Json], set[str]]:
        """Finish the load's files. Return the actions that commit them, and their paths."""
        removed, added = self._files.rewrite()
        self.ledger.rows += rows_in_log(added) - rows_in_log(removed)
        if removed and self.snapshot:  # an append, too, replaces a changed file's rows and widens columns
            refuse_unwritable(self.snapshot, only_adds=False)
        operation = "MERGE" if self.target.write_behavior == "upsert" else "WRITE"
        info = commit_info(operation, self.version, only_adds=self.target.appends and not removed)
        actions = [info, *self.schema.actions(self._id), *file_actions(removed, added, changes_data=True)]
        return actions, {file.path for file in added}


def _texts_meeting(term: Term, arrays: ColumnArrays) -> Mask:
    """Test each distinct text as a number or a time. Text that is neither is in no such range."""

    def matches(text: str | None) -> bool:
        with contextlib.suppress(ValueError):
            return term.matches(text)
        return False

    coded = flat(arrays[0]).dictionary_encode(null_encoding="encode")
    return pa.array(map(matches, coded.dictionary.to_pylist()), pa.bool_()).take(coded.indices)
