"""A table's columns: their names, and their values in a batch of rows."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from shared.core import exact
from shared.core.errors import Failure
from shared.core.run import Run
from shared.tables.shape import Shape, path_keys
from shared.tables.survey import NULL, Field, field_of

Keys = tuple[str, ...]
REMOVED = "_removed"  # marks the removals among incremental changes
_NOTHING: dict[str, Any] = {}


@dataclass(frozen=True)
class Column:
    name: str
    keys: Keys | None  # None for a constant
    field: Field
    constant: Any = None
    whole: bool = False  # objects come as JSON text, rather than in their members' columns

    @property
    def source(self) -> str:
        return ".".join(self.keys) if self.keys else self.name


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    objects: list[Column]  # nested objects, for a sink that has a column for one
    rows: int
    batches: Callable[[], Iterator[list[dict[str, Any]]]]


def _fields(parent: Field, keys: Keys = ()) -> Iterator[tuple[Keys, Field]]:
    for key, member in parent.members.items():
        yield (*keys, key), member
        yield from _fields(member, (*keys, key))


def _flat_name(keys: Keys) -> str:
    return "_".join(keys) or "_"


def natural_columns(root: Field) -> tuple[list[Column], list[Column]]:
    """A column for each leaf, and one for each nested object."""
    everything = [Column(_flat_name(keys), keys, field, whole=not field.members) for keys, field in _fields(root)]
    leaves = [column for column in everything if column.field.is_leaf]
    uses = Counter(column.name.casefold() for column in leaves)
    # Every party to a clash is renamed from its own path, so that no name depends on which came first.
    leaves = [
        replace(column, name=f"{column.name}_{hashlib.sha256(exact.encode(column.keys)).hexdigest()[:6]}")
        if uses[column.name.casefold()] > 1
        else column
        for column in leaves
    ]
    if len({column.name.casefold() for column in leaves}) < len(leaves):
        raise Failure(422, "ColumnClash", "Two fields still share a name after renaming. Name them with columns.")
    return leaves, [replace(column, whole=True) for column in everything if column.field.members]


def choose_columns(run: Run, root: Field, shape: Shape, rows: int) -> tuple[list[Column], list[Column]]:
    leaves, objects = natural_columns(root)
    constants = [Column(one.name, None, field_of(one.value), one.value, whole=True) for one in shape.additional_columns]
    if shape.columns:
        columns, objects = _picked(run, shape, constants + objects + leaves, rows), []
        used = {column.keys for column in columns}
        if left_out := [
            c.name for c in leaves if c.keys and not any(c.keys[: n + 1] in used for n in range(len(c.keys)))
        ]:
            run.warn(f"Fields that columns leaves out: {listed(left_out)}.")
        constants = [constant for constant in constants if not any(c.field is constant.field for c in columns)]
    else:
        columns = leaves
        if renamed := [f"{c.source} is {c.name}" for c in leaves if c.keys and c.name != _flat_name(c.keys)]:
            run.warn(f"Some names clash once flattened, so {listed(renamed)}.")
    if clash := {column.name.casefold() for column in columns} & {constant.name.casefold() for constant in constants}:
        raise Failure(
            422, "ColumnClash", f"The data already has the additional column {listed(sorted(clash))}. Rename it."
        )
    if rows and not columns + constants:
        raise Failure(
            422, "NoColumns", "The records have no fields, so a table cannot hold them. Write .jsonl instead."
        )
    return columns + constants, objects


def _picked(run: Run, shape: Shape, available: list[Column], rows: int) -> list[Column]:
    picked, missing = [], []
    for choice in shape.columns:
        if column := _match(choice.source, available):
            picked.append(replace(column, name=choice.title))
        else:
            # Under an object that is null in every row, it is null too, rather than merely absent.
            nulls = (c.keys for c in available if c.keys and c.field.types == {NULL})
            parent = next(
                (
                    keys
                    for keys in nulls
                    if _flat_name(tuple(path_keys(choice.source))).startswith(f"{_flat_name(keys)}_")
                ),
                None,
            )
            picked.append(Column(choice.title, (*parent, choice.source) if parent else None, Field()))
            missing.append(choice.source)
    if rows and len(missing) == len(picked):
        raise Failure(
            422,
            "NoColumnMatches",
            f"No record has any of the columns. They have: {listed([c.name for c in available])}.",
        )
    if rows and missing:
        run.warn(f"No record has these columns, so they are null: {listed(missing)}.")
    return picked


def _match(source: str, available: list[Column]) -> Column | None:
    dotted = ".".join(path_keys(source))
    tests: list[Callable[[Column], bool]] = [
        lambda column: column.source == (dotted if source.startswith("$") else source),
        lambda column: source in (column.name, _flat_name(column.keys or ())),
        lambda column: dotted.casefold() in (column.source.casefold(), _flat_name(column.keys or ()).casefold()),
    ]
    for test in tests:
        # The whole object comes before the leaf of the same path.
        found = list({column.keys: column for column in reversed(available) if test(column)}.values())
        if len(found) > 1:
            raise Failure(
                422,
                "ColumnClash",
                f"The column '{source}' could be {' or '.join(c.source for c in found)}. Give one of those exactly.",
            )
        if found:
            return found[0]
    return None


def listed(names: Sequence[str], most: int = 30) -> str:
    return ", ".join(name[:100] for name in names[:most]) + (
        f" and {len(names) - most} more" if len(names) > most else ""
    )


def values_of(columns: Sequence[Column], rows: list[dict[str, Any]], absent: Any = None) -> list[list[Any]]:
    """One list for each column. A field that a row does not mention is `absent`."""
    parents: dict[Keys, list[dict[str, Any]]] = {(): rows}
    nulls = _Nulls()

    def objects(keys: Keys) -> list[dict[str, Any]]:
        if keys not in parents:
            inner = [row.get(keys[-1], _NOTHING) for row in objects(keys[:-1])]
            parents[keys] = [value if type(value) is dict or value is nulls else nulls for value in inner]
        return parents[keys]

    def values(column: Column) -> list[Any]:
        if column.keys is None:
            return [column.constant if column.field.types else absent] * len(rows)
        key = column.keys[-1]
        found = [row.get(key, absent) for row in objects(column.keys[:-1])]
        return found if column.whole else [None if type(value) is dict else value for value in found]

    return [values(column) for column in columns]


class _Nulls(dict[str, Any]):
    """Stands for a null object, whose members are null rather than absent."""

    def get(self, key: str, default: Any = None) -> Any:
        return None


def texts_of(values: list[Any], field: Field) -> list[str | None]:
    types = field.types - {NULL}
    if types <= {str}:
        return values
    if types == {bool}:
        return list(map({True: "true", False: "false", None: None}.__getitem__, values))
    if types <= {int, Decimal}:
        texts = [None if value is None else str(value) for value in values]
        if "E" not in "".join(filter(None, texts)):
            return texts
    return [None if value is None else exact.as_text(value) for value in values]
