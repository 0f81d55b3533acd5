"""One version of a Delta table: its definition, and its files."""

import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import orjson
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable, Field

from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.text.exact import Json

Bounds = tuple[pa.Scalar, pa.Scalar]  # no value is below the first, or above the second
STATS_TEXT_LENGTH = 32  # Spark cuts a longer text in a file's statistics
LAST_CHARACTER = "\U0010ffff"
_OUTSIDE_THE_FOLDER = re.compile(r"^(/|\w+:)|(^|[/\\])\.\.[/\\]")


@dataclass(frozen=True, eq=False)
class DataFile:
    """One Parquet file of a table."""

    url: str  # from the table's folder, as the log spells it
    size: int
    rows: int | None  # None if the log has no statistics
    partition: dict[str, Any]  # the value of each partition column
    bounds: Callable[[str], Bounds | None] = lambda _: None  # of a column, if the statistics can be trusted
    stats: str = ""  # for the log, if the file is new

    @property
    def path(self) -> str:
        return unquote(self.url)


def arrow_field(field: Json) -> pa.Field:
    """Return a field of Delta's schema as Arrow's."""
    return pa.field(Field.from_json(orjson.dumps(field).decode()).to_arrow()).remove_metadata()


class Snapshot:
    """What deltalake has read from a log."""

    def __init__(self, table: DeltaTable, label: str) -> None:
        self._table, self.label, self.version = table, label, table.version()
        self.metadata, self.protocol = table.metadata(), table.protocol()
        self.fields: list[Json] = orjson.loads(table.schema().to_json())["fields"]

    def transaction_version(self, app_id: str) -> int | None:
        """Return the number that an application last committed."""
        return self._table.transaction_version(app_id)

    @functools.cached_property
    def _actions(self) -> pa.Table:
        return pa.table(self._table.get_add_actions())

    @functools.cached_property
    def files(self) -> list[DataFile]:
        names = [
            name for name in ("path", "size_bytes", "num_records", "partition") if name in self._actions.schema.names
        ]
        files = [
            DataFile(
                add["path"],
                add["size_bytes"],
                add.get("num_records"),
                add.get("partition") or {},
                functools.partial(self._bounds, index),
            )
            for index, add in enumerate(self._actions.select(names).to_pylist())
        ]
        if any(_OUTSIDE_THE_FOLDER.search(file.path) for file in files):
            message = f"The Delta table {self.label} has files outside its folder, as a shallow clone does. Use a deep copy of it."
            raise Failure(Code.DELTA_TABLE, message)
        return files

    def _bounds(self, index: int, column: str) -> Bounds | None:
        low, high = (self._statistic(name, column, index) for name in ("min", "max"))
        if low is None or high is None:
            return None
        if pa.types.is_string(high.type) and len(text := high.as_py()) >= STATS_TEXT_LENGTH:
            high = pa.scalar(max(text, text[: STATS_TEXT_LENGTH - 1] + LAST_CHARACTER))
        # Writers round times, decimals and floats.
        is_exact = pa.types.is_integer(low.type) or pa.types.is_string(low.type) or pa.types.is_date(low.type)
        return (low, high) if is_exact else None

    def _statistic(self, name: str, column: str, index: int) -> pa.Scalar | None:
        if name not in self._actions.schema.names or (at := self._actions[name].type.get_field_index(column)) < 0:
            return None
        value = pc.struct_field(self._actions[name].slice(index, 1), [at])[0]
        return value if value.is_valid else None


def rows_in_log(files: Iterable[DataFile]) -> int:
    """Count the rows of some files, as far as the log's statistics show them."""
    return sum(file.rows or 0 for file in files)
