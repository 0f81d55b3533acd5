"""The fields of a request that shape records into a table."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from shared.core.errors import Failure
from shared.core.model import Model, comma_separated, unpacked

_BATCH = 2000


class ColumnChoice(Model):
    hints: ClassVar = {"path": "source", "from": "source", "field": "source", "as": "name", "rename": "name"}
    verbatim: ClassVar = frozenset({"source", "name"})

    source: str
    """A flattened name (`a_b`) or a dotted path (`a.b`)."""
    name: str | None = None
    """Its name in the output."""

    @classmethod
    def prepare(cls, given: dict[str, Any]) -> dict[str, Any]:
        return ({"source": given["name"]} if "name" in given else {}) | given

    @property
    def title(self) -> str:
        return self.name or self.source.removeprefix("$.")


class Constant(Model):
    keeps_empty: ClassVar = frozenset({"value"})

    name: str
    value: Any = None


def _choices(value: Any) -> Any:
    if isinstance(value := unpacked(value), dict):
        raise ValueError('give a list, such as ["id", {"source": "address.city", "name": "City"}]')
    return [{"source": entry} if isinstance(entry, str) else entry for entry in comma_separated(value)]


def _constants(value: Any) -> Any:
    value = unpacked(value)
    return [{"name": name, "value": constant} for name, constant in value.items()] if isinstance(value, dict) else value


class Shape(Model):
    hints: ClassVar = {"mapping": "columns", "explode": "unrollBy", "unroll": "unrollBy"}
    verbatim: ClassVar = frozenset({"columns"})

    columns: Annotated[tuple[ColumnChoice, ...], BeforeValidator(_choices)] = Field((), max_length=5000)
    """The columns to keep, in order. Each is a name, or `{"source", "name"}` to rename it."""
    additional_columns: Annotated[tuple[Constant, ...], BeforeValidator(_constants)] = ()
    """Constants to add, as `{"name": value}` or ADF's list of `name` and `value`."""
    unroll_by: str | None = None
    """An array to expand into one row for each element. A parent whose array is empty keeps one row."""

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for names in (
            [choice.title for choice in self.columns],
            [constant.name for constant in self.additional_columns],
        ):
            if len({name.casefold() for name in names}) < len(names):
                raise ValueError("two columns have the same name, ignoring case. Rename one")
        return self

    @property
    def reshapes(self) -> bool:
        return bool(self.columns or self.additional_columns or self.unroll_by)


def path_keys(path: str) -> list[str]:
    """The keys of `a.b`, `$.a.b` or `$['a']['b']`."""
    return path.removesuffix("[*]").replace("['", ".").replace("']", "").removeprefix("$").removeprefix(".").split(".")


class Unroller:
    def __init__(self, path: str | None) -> None:
        self._keys = path_keys(path) if path else []
        self.met_an_array = False

    def rows(self, records: list[Any]) -> Iterator[list[dict[str, Any]]]:
        if set(map(type, records)) != {dict}:
            records = [record if isinstance(record, dict) else {"value": record} for record in records]
        if not self._keys:
            yield records
            return
        rows: list[dict[str, Any]] = []
        for record in records:
            for row in self._unrolled(record, self._keys):
                rows.append(row)
                if len(rows) == _BATCH:
                    yield rows
                    rows = []
        yield rows

    def _unrolled(self, value: Any, keys: list[str]) -> Iterator[Any]:
        if isinstance(value, list):
            self.met_an_array |= not keys
            for element in value or [None]:
                yield from self._unrolled(element, keys) if keys else [element]
        elif keys and isinstance(value, dict) and keys[0] in value:
            if len(keys) == 1 and (value.get("has_more") is True or value.get(f"{keys[0]}@odata.nextLink")):
                raise Failure(
                    422,
                    "PagingNotFollowed",
                    f"A record holds only the first page of {keys[0]}. Read it with forEach, not unrollBy.",
                )
            yield from (value | {keys[0]: inner} for inner in self._unrolled(value[keys[0]], keys[1:]))
        else:
            yield value
