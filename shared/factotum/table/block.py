"""Rows that arrive as columns, as a table in a file does, and the types that such a source gives its columns."""

import io
import pickle
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from decimal import Decimal
from typing import Any, Self

import pyarrow as pa

from factotum.table import native
from factotum.table.cells import Cells, CellType, to_ipc
from factotum.table.field_stats import FieldStats
from factotum.table.values.types import TIMES, DataType, Kind


@dataclass(frozen=True)
class ColumnBlock:
    """Some rows, stored by column. A block with no rows still says which columns there are."""

    rows: int
    columns: dict[str, "pa.Array | list[Any]"]  # an array has any Arrow type, and a list has JSON's values
    types: dict[str, DataType] = field(default_factory=dict)  # if the file stores them. Dates in a list are ISO 8601
    has_locale_text: bool = False  # its numbers and dates may be text in a local style, such as 1.234,5
    only_if_named: frozenset[str] = frozenset()  # columns that a sink gets only if it names them

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, part: slice) -> Self:
        columns = {name: values[part] for name, values in self.columns.items()}
        return replace(self, rows=len(range(self.rows)[part]), columns=columns)

    def take(self, indexes: Sequence[int]) -> Self:
        """Return the rows at these positions, in this order."""
        positions = pa.array(indexes, pa.int64())
        columns = {
            name: [values[index] for index in indexes] if isinstance(values, list) else values.take(positions)
            for name, values in self.columns.items()
        }
        return replace(self, rows=len(indexes), columns=columns)

    def renamed(self, names: dict[str, str]) -> Self:
        """Return the block with each column renamed. `names` must have every column."""
        columns = {names[name]: values for name, values in self.columns.items()}
        return replace(self, columns=columns, types={names[name]: data_type for name, data_type in self.types.items()})

    def has_values(self, name: str) -> bool:
        values = self.columns[name]
        return bool((values.count(None) if isinstance(values, list) else values.null_count) < self.rows)

    def records(self) -> list[dict[str, Any]]:
        """Return the rows as records of JSON's values."""
        lists = map(native.to_list, self.columns.values())
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*lists, strict=True)]

    def raw_records(self) -> list[dict[str, Any]]:
        """Return the rows as records for a sink that names no columns, and so without the `only_if_named` columns."""
        shown = {name: values for name, values in self.columns.items() if name not in self.only_if_named}
        return replace(self, columns=shown).records()

    def to_bytes(self) -> bytes:
        """Serialize the block. JSON would not tell the decimal 5 from the integer 5, which decides a column's type."""
        return pickle.dumps(self.to_plain())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Rebuild the block that `to_bytes` serialized. No input can make this run code."""
        return cls.from_plain(*load_plain(data))

    def to_plain(self) -> tuple[Any, dict[str, Any]]:
        """Return the block's description and its columns, as values that `load_plain` can unpickle."""
        arrays = {name: bytes(to_ipc([value])) for name, value in self.columns.items() if not isinstance(value, list)}
        types = {name: asdict(value) | {"kind": value.kind.name} for name, value in self.types.items()}
        return (self.rows, types, self.has_locale_text, *sorted(self.only_if_named)), self.columns | arrays

    @classmethod
    def from_plain(cls, description: Any, values: dict[str, Any]) -> Self:
        """Rebuild a block from what `to_plain` returned."""
        rows, types, has_locale_text, *only_if_named = description
        columns = {
            name: value if isinstance(value, list) else pa.ipc.open_stream(value).read_next_batch().column(0)
            for name, value in values.items()
        }
        source_types = {name: DataType(**value | {"kind": Kind[value["kind"]]}) for name, value in types.items()}
        return cls(rows, columns, source_types, has_locale_text, frozenset(only_if_named))


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) != ("decimal", "Decimal"):
            raise pickle.UnpicklingError(f"{module}.{name} is not a plain value")
        return Decimal


def load_plain(data: bytes) -> Any:
    """Unpickle plain values and decimals. Anything else is refused, so no code can run."""
    return _PlainUnpickler(io.BytesIO(data)).load()


class SourceTypes:
    """Collects the types that files give their columns, such as a workbook's dates.

    A column keeps such a type only if every value in the column came with that type.
    """

    def __init__(self) -> None:
        self._types: dict[str, set[DataType]] = defaultdict(set)
        self._untyped: set[str] = set()
        self._stored: dict[str, set[DataType | None]] = defaultdict(set)  # None for values that had no Arrow type

    def note_block(self, block: ColumnBlock, *, keeps_arrays: bool) -> None:
        """Note the types of a block's columns, and the columns that have values but no type."""
        for name, values in block.columns.items():
            if name in block.types:
                self._types[name].add(block.types[name])
            elif block.has_values(name):
                self._untyped.add(name)
            if keeps_arrays and not isinstance(values, list) and values.type != pa.null():
                is_native = Cells.of_array(values).holds is CellType.NATIVE
                self._stored[name].add(
                    block.types[name] if name in block.types and not is_native else native.type_of(values.type)
                )
            elif block.has_values(name):
                self._stored[name].add(None)

    def note_records(self, records: list[dict[str, object]]) -> None:
        """Note the fields that have values in some records, since records have no types."""
        for name in {name for record in records for name, value in record.items() if value is not None}:
            self._untyped.add(name)
            self._stored[name].add(None)

    def apply_to(self, fields: dict[str, FieldStats]) -> dict[str, FieldStats]:
        """Return the fields, each with its source type and its stored type if it has them."""
        common = {name: _common_type(types) for name, types in self._types.items() if name not in self._untyped}
        stored = {name: next(iter(types)) for name, types in self._stored.items() if len(types) == 1}
        return fields | {
            name: replace(fields.get(name, FieldStats()), source_type=common.get(name), stored_type=stored.get(name))
            for name in common | {name: found for name, found in stored.items() if found}
        }


def _common_type(types: set[DataType]) -> DataType | None:
    """Return the one type that holds all of these types, or None."""
    kinds = {data_type.kind for data_type in types}
    if kinds == {Kind.DATE, Kind.DATETIME} or (len(kinds) == 1 and kinds <= set(TIMES)):
        times = (data_type for data_type in types if data_type.kind in TIMES)
        return max(times, key=lambda data_type: data_type.places or 0)
    return next(iter(types)) if len(types) == 1 else None
