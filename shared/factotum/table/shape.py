"""The fields of a request that shape records into a table."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field

from factotum.core.request.fields import any_case, comma_separated, parse_json_text
from factotum.core.request.model import Model, rule
from factotum.core.text.date_formats import DateFormat
from factotum.core.text.paths import FieldPath, names_in
from factotum.core.text.words import snake_case
from factotum.table.names import names_field
from factotum.table.values.types import DATES_AND_TIMES, DataType, parse_type

ColumnNames = Literal["snake_case"]


class ColumnChoice(Model):
    """One entry of `columns`."""

    synonyms: ClassVar = {"path": "source", "from": "source", "field": "source", "as": "name", "rename": "name"}
    verbatim: ClassVar = frozenset({"source", "name"})

    source: str
    """A flattened name (`a_b`) or a dotted path (`a.b`)."""
    name: str | None = None
    """Its name in the output."""

    @classmethod
    def prepare(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Use `name` as the source too, if no source is given."""
        return ({"source": given["name"]} if "name" in given else {}) | given

    @property
    def title(self) -> str:
        """The column's name in the output."""
        return self.name or self.source.removeprefix("$.")


class Constant(Model):
    """One entry of `additionalColumns`."""

    keeps_empty: ClassVar = frozenset({"value"})

    name: str
    value: Any = None


def _parse_columns(value: Any) -> Any:
    """Accept `columns` as a list of names or objects, or as names with commas between them."""
    if isinstance(value := parse_json_text(value), dict):
        raise ValueError('give a list, such as ["id", {"source": "address.city", "name": "City"}]')
    return [{"source": entry} if isinstance(entry, str) else entry for entry in comma_separated(value)]


def _parse_constants(value: Any) -> Any:
    """Accept `additionalColumns` as an object, or as ADF's list of names and values."""
    value = parse_json_text(value)
    return [{"name": name, "value": constant} for name, constant in value.items()] if isinstance(value, dict) else value


class ColumnType(Model):
    """One entry of `columnTypes`."""

    synonyms: ClassVar = {"dataType": "type", "dateFormat": "format", "dateTimeFormat": "format"}

    type: str
    """Such as `int64` or `decimal(18,2)`, in ADF's or SQL's spelling."""
    format: str | None = Field(None, max_length=100)
    """For a date or time that is not ISO 8601: ADF's format string, `epoch` or `epochMs`."""

    @rule
    def _check(self) -> Iterator[str]:
        """Refuse an unknown type, and a format that is not valid or is not for a date."""
        kind = self.data_type.kind
        if self.format and kind not in DATES_AND_TIMES:
            yield "format is for date, datetime and datetimeoffset"
        if self.format:
            DateFormat.of(self.format)

    @property
    def data_type(self) -> DataType:
        """The parsed type, with its format."""
        return dataclasses.replace(parse_type(self.type), format=self.format)


def _parse_column_types(value: Any) -> Any:
    """Accept `columnTypes` as an object, or as ADF's `structure`."""
    value = parse_json_text(value)
    if isinstance(value, list) and all(isinstance(entry, dict) and "name" in entry for entry in value):
        value = {entry["name"]: {key: inner for key, inner in entry.items() if key != "name"} for entry in value}
    if not isinstance(value, dict):
        raise ValueError('give an object, such as {"amount": "decimal(18,2)", "day": "date"}')
    return {name: {"type": given} if isinstance(given, str) else given for name, given in value.items()}


def _check_unique(names: list[str]) -> None:
    """Raise ValueError if two names are the same in any letter case."""
    if len({name.casefold() for name in names}) < len(names):
        raise ValueError("two columns have the same name, ignoring case. Rename one of them")


class OwnShape(Model):
    """The settings that shape a table, and that a sink may also have for itself."""

    synonyms: ClassVar = {"mapping": "columns", "explode": "unrollBy", "unroll": "unrollBy", "types": "columnTypes"}
    verbatim: ClassVar = frozenset({"columns"})

    columns: Annotated[tuple[ColumnChoice, ...], BeforeValidator(_parse_columns)] = Field((), max_length=5000)
    """The columns to keep, in order. Each is a name, or `{"source", "name"}` to rename it. Entries with the same `name` fill one column."""
    column_types: Annotated[dict[str, ColumnType], BeforeValidator(_parse_column_types)] = Field({}, max_length=20_000)
    """[Types](types.md) by column, such as `{"amount": "decimal(18,2)"}`. It types columns without picking them."""
    unroll_by: str | None = None
    """An array to expand into one row for each element. A parent whose array is empty keeps one row."""

    @rule
    def _check_names(self) -> None:
        _check_unique([repr((choice.title, choice.source)) for choice in self.columns])
        _check_unique(list(self.column_types))

    def with_columns(self, needed: list[FieldPath]) -> Self:
        """Return a copy whose `columns`, if there are any, also include the needed fields."""
        if not self.columns:
            return self
        chosen = {"_".join(names_in(choice.source)).lower() for choice in self.columns}
        added = [ColumnChoice(source=name) for name in map("_".join, needed) if name.lower() not in chosen]
        return self.model_copy(update={"columns": (*self.columns, *added)})

    @property
    def has_own_columns(self) -> bool:
        """Whether these settings change which columns there are."""
        return bool(self.columns or self.unroll_by)

    @property
    def reshapes(self) -> bool:
        """Whether any of these settings is given."""
        return bool(self.has_own_columns or self.column_types)


class Shape(OwnShape):
    """All the settings of a request that shape its tables."""

    additional_columns: Annotated[tuple[Constant, ...], BeforeValidator(_parse_constants)] = ()
    """Constants to add, as `{"name": value}` or ADF's list of `name` and `value`."""
    decimal_separator: Literal[".", ","] | None = None
    """For text in a numeric column: the mark before the decimals. The other then groups thousands."""
    column_names: Annotated[ColumnNames, any_case(ColumnNames)] | None = None
    """`snake_case` renames `Order ID` and `orderId` to `order_id`. A name that the request gives stays as it is."""

    @rule
    def _check_constants(self) -> None:
        _check_unique([constant.name for constant in self.additional_columns])

    @property
    def reshapes(self) -> bool:
        """Whether any setting changes the columns or their types."""
        return bool(super().reshapes or self.additional_columns or self.column_names)

    def for_sinks(self, targets: Sequence[object]) -> list["SinkShape"]:
        """Return each sink's shape.

        A sink's setting replaces the request's, except that their `columnTypes` are merged.
        """
        own_shapes = [target if isinstance(target, OwnShape) else OwnShape() for target in targets]
        tables_differ = any(own.has_own_columns for own in own_shapes)
        return [self._for_sink(own, tables_differ=tables_differ) for own in own_shapes]

    def _for_sink(self, own: OwnShape, *, tables_differ: bool) -> "SinkShape":
        own_names = {name.casefold() for name in own.column_types}
        shared = {name: entry for name, entry in self.column_types.items() if name.casefold() not in own_names}
        return SinkShape(
            own.unroll_by or self.unroll_by,
            own.columns or self.columns,
            self.additional_columns,
            {name: entry.data_type for name, entry in (shared | own.column_types).items()},
            types_for_other_sinks=frozenset(shared if tables_differ else ()),
            is_own=own.reshapes,
            decimal_separator=self.decimal_separator,
            is_snake_case=bool(self.column_names),
        )


@dataclasses.dataclass(frozen=True)
class SinkShape:
    """The shape of the table that one sink gets."""

    unroll_by: str | None = None
    columns: tuple[ColumnChoice, ...] = ()
    additional_columns: tuple[Constant, ...] = ()
    column_types: dict[str, DataType] = dataclasses.field(default_factory=dict)
    types_for_other_sinks: frozenset[str] = frozenset()  # declared columns that this sink's table need not have
    is_own: bool = False  # the sink has settings of its own
    decimal_separator: str | None = None
    is_snake_case: bool = False

    @property
    def merges_fields(self) -> bool:
        """Whether several fields may fill one column."""
        return self.is_snake_case or len({choice.title.casefold() for choice in self.columns}) < len(self.columns)

    def spellings(self, name: str) -> set[str]:
        """Return a name with the spelling that `columnNames` gives it, under which other fields may join its column."""
        return {name, snake_case(name)} if self.is_snake_case and "*" not in name else {name}

    def sources_of(self, name: str) -> set[str]:
        """Return every source that `columns` maps to the column that a name means. A column's own name counts first."""

        def titles_where(text_of: Callable[[ColumnChoice], str]) -> set[str]:
            paths = ((choice.title.casefold(), tuple(names_in(text_of(choice)))) for choice in self.columns)
            return {title for title, keys in paths if any(names_field(one, keys) for one in self.spellings(name))}

        titles = titles_where(lambda choice: choice.title) or titles_where(lambda choice: choice.source)
        sources = (choice.source for choice in self.columns if choice.title.casefold() in titles)
        return set().union(*map(self.spellings, sources))

    def column_key(self, field: str) -> str:
        """Return a text that is the same for two top-level fields that fill one column."""
        title = next(
            (choice.title for choice in self.columns if names_field(choice.source, (field,))), field
        ).casefold()
        return "".join(filter(str.isalnum, title)) if self.is_snake_case else title


def declared_by_all(shapes: Sequence[SinkShape]) -> set[str]:
    """Return the names, in lower case, of the columns that every shape gives a type."""
    return set.intersection(*({name.casefold() for name in shape.column_types} for shape in shapes))
