"""Defines the request fields that every export has, and turns them into the export flow's options."""

import re
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

from pydantic import Field

from factotum.contracts.format import Form
from factotum.contracts.sink import table_traits
from factotum.contracts.source import Source, Watermark
from factotum.core import settings
from factotum.core.advice import about, allowing, suggest_as, suggest_for_sink
from factotum.core.codes import Code
from factotum.core.errors import as_bad_request
from factotum.core.hashes import identity, short_hash
from factotum.core.request import examples, habits
from factotum.core.request.base import Request
from factotum.core.request.fields import Flag, WholeNumber, one_or_many, parse_json_text
from factotum.core.request.model import Model, rule
from factotum.core.request.placeholders import Placeholders, time_name
from factotum.core.request.spelling import normalized_name
from factotum.core.request.templates import BRACES, fill_text
from factotum.core.run import Run
from factotum.core.text.paths import FieldPath, names_in
from factotum.flows.export import ExportOptions, export
from factotum.flows.incremental import export_changes
from factotum.flows.loads.load import Load, SourceIdentity
from factotum.flows.rejects import RejectOptions
from factotum.flows.shaping import ShapingSettings
from factotum.operations.load_identity import (
    GRAPH_CREDENTIALS,
    INCIDENTAL,
    NAMING,
    SHAPING_COLUMNS,
    LoadNames,
    claims_rows,
    full_read_id,
    request_hashes,
    source_fields,
)
from factotum.operations.sink_rules import appends, check_appends, check_is_unbounded
from factotum.registry.field import Targets, advice_of_sinks
from factotum.table.parts import FILE_PATH, SHEET_NAME
from factotum.table.protection import Treatment
from factotum.table.shape import ColumnChoice, OwnShape, Shape, SinkShape
from factotum.upgrade.hashes import load_ids_in_0_1, scope_in_0_2

_LIKE_A_LABEL = re.compile(r"(?i)\s*\$\$(file|sheet|column:)")


class Rejects(Model):
    """Where to put the rows whose values do not fit."""

    synonyms: ClassVar = {"max": "maxRows", "maxErrors": "maxRows"}

    sink: Targets
    """A blob whose path has `{runId}` or `{timestamp}`, or a table to append to."""
    max_rows: WholeNumber = Field(100, ge=1, le=10_000)
    """With more rejects than this, the run is red and writes nothing."""

    @rule
    def _check_sink(self) -> Iterator[str]:
        if len(self.sink) != 1:
            yield "give one sink"
            return
        (target,) = self.sink
        if (
            target.traits.form in (Form.BYTES, Form.PATHS)
            or target.traits.merges
            or (isinstance(target, OwnShape) and target.reshapes)
        ):
            yield "rejects have their own columns, so give a plain file of rows, or a table to append to"
        target.check_takes_changes()


class ExportRequest(Request, Shape, ShapingSettings, LoadNames):
    key_advice: ClassVar[habits.AdviceByKeys] = {
        "folderPath folder path format columnDelimiter firstRowAsHeader": habits.IN_FILE_SINK,
        "translator mappings": habits.for_translator,
        "flatten schema": f"Nested fields are flattened already. To pick or rename: {examples.COLUMNS}",
        "enableSkipIncompatibleRow redirectIncompatibleRowSettings": habits.by_value(
            'To set bad rows aside, give "rejects": {"sink": …, "maxRows": 100}'
        ),
    }
    labels: ClassVar[tuple[str, ...]] = ()  # the `$$` names that its `additionalColumns` take
    source_names: ClassVar[frozenset[str]] = frozenset()  # the wire names of the fields that decide which records come

    sink: Targets = ()
    """Files and tables to write. Required, except in a dry run."""
    min_rows: WholeNumber | None = Field(None, ge=0)
    """Fail, and write nothing, if fewer records arrive. Only 0 lets no records replace a file or table that has rows."""
    rejects: Rejects | None = None
    """[Set aside](rejects.md) the rows whose values do not fit, and load the others."""
    reset: Flag = False
    """For an incremental load: [read everything again](loads.md#reset)."""
    incremental: Any = None
    for_each: Any = None

    @classmethod
    def advice_of_sinks(cls, name: str) -> str:
        return advice_of_sinks(name)

    @classmethod
    def prepare(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Refuse a sink's empty `unrollBy` beside the request's, which could be meant to turn unrolling off."""
        sinks = [sink for sink in map(parse_json_text, one_or_many(given.get("sink", []))) if isinstance(sink, dict)]
        blank_keys = {normalized_name(key) for sink in sinks for key, value in sink.items() if value == ""}
        if "unrollby" in blank_keys and "unrollBy" in given:
            message = "a sink's empty unrollBy does not undo the request's. Put unrollBy on the sinks that want it"
            raise ValueError(message)
        return super().prepare(given)

    @rule
    def _check_sinks(self) -> Iterator[str]:
        if not self.sink and not self.dry_run:
            local = " For a local file, use --out orders.csv with factotum run, or a Path as the sink in Python."
            advice = "" if settings.is_in_azure() else local
            yield f"sink is required, as in {examples.BLOB_SINK} or {examples.TABLE_SINK}.{advice}" + about("sink")
        if Form.PATHS in self.forms:
            yield 'a .txt sink is for listings. Use another extension, or add "format" to the sink'
        if self.is_binary and (len(self.forms) > 1 or self.needs_records):
            yield (
                "a binary sink takes the response unread, so it cannot go with other sinks, columns, where, dropColumns, hashColumns, rejects, minRows, forEach or incremental"
            )

    @rule
    def _check_appends(self) -> Iterator[str]:
        yield from check_appends(self.sink, self)
        yield from check_appends(self.rejects.sink, self) if self.rejects else ()

    @rule
    def _check_incremental(self) -> Iterator[str]:
        if self.reset and not self.incremental:
            yield suggest_as("reset is for incremental loads", reset=None)
        if self.load_id and getattr(self.incremental, "load_id", None) not in (None, self.load_id):
            yield "there are two loadIds. Remove the one inside incremental"
        for target in self.sink if self.incremental else ():
            target.check_takes_changes()

    @rule
    def _check_shaping(self) -> Iterator[str]:
        upserts = any(
            one.traits.merges and not (one.traits.table and one.traits.table.deletes_missing) for one in self.sink
        )
        if self.where and self.brings_versions and upserts and Code.STALE_ROWS not in self.allow:
            yield (
                "when a record stops matching where, an upsert would keep its row with the old values. "
                + "To delete such rows, add "
                + suggest_for_sink(
                    deleteMissing=True, accepts="Rows whose records stop matching, or are gone, are deleted"
                )
                + ' to the sink. A Delta table takes "deleteMissing": "all" instead, with no initialValue. '
                "If no record ever stops matching, add " + allowing(Code.STALE_ROWS)
            )
        cursor, protection = (
            getattr(self.incremental, "cursor_field", None),
            self.protection(self.for_sinks([None, *self.sink])),
        )
        if cursor and protection.treatment_of(tuple(names_in(cursor))) is not Treatment.KEEP:
            yield f"the reply and the load's state show the cursor, so {cursor} cannot be dropped or hashed. Leave it out with columns"

    @rule
    def _check_children(self) -> Iterator[str]:
        for target, shape in zip(self.sink, self.for_sinks(self.sink), strict=True):
            if not (table := target.traits.table):
                continue
            if table.has_parent_keys and not (shape.unroll_by or getattr(self.for_each, "parent_fields", None)):
                yield "parentKeys is for child rows. Add unrollBy to the sink, or parentFields to forEach"
            if table.has_delete_where and shape.unroll_by and not table.has_parent_keys:
                yield "a removed record need not list its children, so deleteWhere on unrolled rows needs parentKeys"

    @rule
    def _check_labels(self) -> Iterator[str]:
        for value in (constant.value for constant in self.additional_columns):
            if isinstance(value, str) and _LIKE_A_LABEL.match(value) and value not in self.labels:
                yield f"{value[:50]} is not filled in here. ExportFiles takes {FILE_PATH} and {SHEET_NAME}"

    def check_is_unbounded(self, time_bound: Callable[[], str | None]) -> None:
        """Raise ValueError if `deleteMissing` would delete rows only because the request is bounded by time."""
        fields = {
            name for name, field in type(self).model_fields.items() if field.alias in (*self.source_names, "where")
        }
        sent = BRACES.findall(self.model_dump_json(include=fields))
        check_is_unbounded(self.sink, self, time_bound, moves=any(map(time_name, sent)))

    @property
    def shapes(self) -> list[SinkShape]:
        """Return the shapes of the tables that the sinks get.

        If no sink gets a table, return the request's own shape.
        """
        shapes = zip(self.sink, self.for_sinks(self.sink), strict=True)
        of_tables = [shape for target, shape in shapes if shape.is_own or target.traits.form is Form.TABLE]
        return of_tables or self.for_sinks([None])

    @property
    def has_raw_copy(self) -> bool:
        """Say whether any sink gets the records as they came."""
        shapes = zip(self.sink, self.for_sinks(self.sink), strict=True)
        return any(target.traits.form is Form.RECORDS and not shape.is_own for target, shape in shapes)

    @property
    def unrolled(self) -> tuple[str, ...]:
        """Return the paths of the arrays that any sink unrolls."""
        paths = [self.unroll_by, *(shape.unroll_by for shape in self.shapes)]
        return tuple(dict.fromkeys(filter(None, paths)))

    @property
    def picked(self) -> list[ColumnChoice]:
        """Return the columns that all the sinks pick. The result is empty if any sink takes every field."""
        picks = [shape.columns for shape in self.shapes]
        return [choice for columns in picks for choice in columns] if all(picks) else []

    @property
    def forms(self) -> set[Form]:
        return {target.traits.form for target in self.sink}

    @property
    def is_binary(self) -> bool:
        """Say whether a sink takes the response unread."""
        return Form.BYTES in self.forms

    @property
    def needs_records(self) -> bool:
        """Say whether any setting needs the response to be read as records."""
        is_reshaped = self.reshapes or any(shape.is_own for shape in self.shapes)
        return bool(
            is_reshaped
            or self.where
            or self.protected_names
            or self.rejects
            or self.min_rows
            or self.incremental
            or self.for_each
        )

    @property
    def appends(self) -> bool:
        return appends(self.sink)

    @property
    def runs_once(self) -> bool:
        """Say whether a repeat of this request must give the first reply, and not run again."""
        return bool(self.appends or self.incremental) and not self.dry_run

    def with_required_columns(self, needed: list[FieldPath]) -> Self:
        """Return a copy of the request in which every list of `columns` includes these fields."""
        targets = [target.with_columns(needed) if isinstance(target, OwnShape) else target for target in self.sink]
        return self.with_columns(needed).model_copy(update={"sink": tuple(targets)})

    def constants_for(self, placeholders: Placeholders) -> dict[str, Any]:
        """Return the value of each template in `additionalColumns`."""
        templates = [constant.value for constant in self.additional_columns if isinstance(constant.value, str)]
        with as_bad_request("additionalColumns:"):
            return {text: fill_text(text, placeholders.value) for text in templates if "{" in text}

    def _shape_for(self, run: Run) -> Shape:
        """Return the request's shape, with the placeholders of `additionalColumns` filled."""
        filled = self.constants_for(Placeholders.of(run.identity))
        constants = [
            constant.model_copy(update={"value": filled.get(constant.value, constant.value)})
            if isinstance(constant.value, str)
            else constant
            for constant in self.additional_columns
        ]
        return self.model_copy(update={"additional_columns": tuple(constants)})

    def export(self, run: Run, open_source: Callable[[Watermark | None], Source]) -> dict[str, Any]:
        """Export the source, and return the reply. Only an incremental load's source may get a watermark."""
        if self.incremental:
            return export_changes(run, self.order(run), open_source)
        return export(run, self.order(run), open_source(None))

    def order(self, run: Run) -> ExportOptions:
        """Return the options that the export flow needs for this run."""
        names = [table.name for table in table_traits(self.sink)]
        names += [f"dbo.{name.partition('.')[0]}" for target in self.sink if (name := target.traits.file_name)]
        source, records = self.source_identity(), self._records_id()
        ways_to_run = {
            "sink",
            "async",
            "dryRun",
            "failOnError",
            "allow",
            "minRows",
            "additionalColumns",
            "rejects",
            *NAMING,
        }
        return ExportOptions(
            self.sink,
            self._shape_for(run),
            self.min_rows,
            self.dry_run,
            next(iter(names), "dbo.Export"),
            request_hashes(self, set(self.wire_names()) - ways_to_run, source, records),
            self._load(source, records) if self.is_load else None,
            self,
            RejectOptions(self.rejects.sink[0], self.rejects.max_rows) if self.rejects else None,
        )

    @property
    def brings_versions(self) -> bool:
        """Say whether a record may come again with new values, which must then replace the old ones."""
        return bool(self.incremental)

    @property
    def is_load(self) -> bool:
        """Say whether the request remembers something between runs."""
        return bool(self.incremental or claims_rows(self.sink))

    def source_identity(self) -> SourceIdentity:
        """Hash the fields that decide which records come."""
        return SourceIdentity.of(source_fields(self, self.source_names))

    @property
    def watermark_kind(self) -> str:
        """Return the kind of an incremental load's watermark. A request of another kind cannot use that watermark."""
        return "delta"

    @property
    def has_entries(self) -> bool:
        """Say whether an incremental load's watermark has an entry for each file or value."""
        return False

    def incremental_id(self) -> str:
        """Return the id of an incremental load that has no name."""
        # Each of `values` has its own watermark, and windows carry on from wherever the last ended.
        deciding = set(self.wire_names()) - GRAPH_CREDENTIALS - {"values", "windows"}
        return identity(self, only=deciding, without=INCIDENTAL)

    def _records_id(self) -> str:
        """Hash the request, without the settings that only pick fields or name sinks."""
        picking = {"sink", "columns", "unrollBy", "select", "expand", "incremental", *SHAPING_COLUMNS}
        deciding, cursor = set(self.wire_names()) - GRAPH_CREDENTIALS - picking, self.incremental
        # With no initialValue, a full read sends no cursor.
        has_start = getattr(cursor, "template", None) and cursor.initial_value
        start = (cursor.template, cursor.initial_value) if has_start else None
        return short_hash(f"{identity(self, only=deciding, without=INCIDENTAL)} {start}", 32)

    def _load(self, source: SourceIdentity, records: str) -> Load:
        given_id = self.load_id or getattr(self.incremental, "load_id", None)
        names = self.load_name, given_id, source, [target.destination for target in self.sink]
        if not self.incremental:
            return Load(full_read_id(records, self.sink), *names)
        return Load(
            self.incremental_id(),
            *names,
            kind=self.watermark_kind,
            is_reset=self.reset,
            has_entries=self.has_entries,
            can_double=claims_rows(self.sink) or not all(target.traits.merges for target in self.sink),
            released_ids=load_ids_in_0_1(self),
            released_scope=scope_in_0_2(self, getattr(self.incremental, "cursor_field", "")),
        )
