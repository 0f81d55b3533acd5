"""Lists every kind of sink that a request can name. To add a sink, write its target and add a line here."""

import functools
import operator
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Discriminator, Tag
from pydantic.json_schema import SkipJsonSchema

from factotum.contracts.sink import Target
from factotum.core.request.mistakes import normalized_name
from factotum.core.request.model import Model
from factotum.sinks.blob.target import ShapedBlobTarget
from factotum.sinks.delta.target import DeltaTarget, LocalDeltaTarget, names_delta_table
from factotum.sinks.local import LocalTarget
from factotum.sinks.reader.target import ReaderTarget
from factotum.sinks.sql.target import TableTarget

# Each target, with the keys that only that target has. Neither the order nor a key's letter case matters.
TARGETS: dict[type[Model], set[str]] = {
    LocalTarget: set(),  # only the command line creates this target
    LocalDeltaTarget: set(),  # the same
    DeltaTarget: set(),  # chosen by its format or its place
    ReaderTarget: set(),  # only `factotum.read` creates this target
    TableTarget: set(),  # the default for a sink that has one of _TABLE_KEYS, unless it is in storage
    ShapedBlobTarget: set(),  # the default for any other sink
}
# Any kind of table may have these keys, so they never select a target that has keys of its own.
_TABLE_KEYS = {"connection", "connectionString", "table", "tableName", "writeBehavior", "keys", "upsertSettings"}
_IN_STORAGE, _IN_A_DATABASE = {"url", "storageaccount"}, {"connection", "connectionstring", "table", "tablename"}


def _tag_of(value: Any) -> str:
    """Return the name of the target that a sink selects."""
    if type(value) in TARGETS:
        return type(value).__name__
    if isinstance(value, dict) and names_delta_table(value):
        return DeltaTarget.__name__
    keys = set(map(normalized_name, value)) if isinstance(value, dict) else set()
    unshared = keys - set(map(normalized_name, _TABLE_KEYS))
    named = [model.__name__ for model, own_keys in TARGETS.items() if unshared & set(map(normalized_name, own_keys))]
    is_in_storage = keys & _IN_STORAGE and not keys & _IN_A_DATABASE
    default = ShapedBlobTarget if keys == unshared or is_in_storage else TableTarget
    return min(named, default=default.__name__)  # of two targets, either refuses the other's key


if TYPE_CHECKING:
    AnyTarget = Target
else:
    _shown = {
        model: SkipJsonSchema[Any] if model in (LocalTarget, LocalDeltaTarget, ReaderTarget) else model
        for model in reversed(TARGETS)
    }
    _tagged = [Annotated[shown, Tag(model.__name__)] for model, shown in _shown.items()]
    AnyTarget = Annotated[functools.reduce(operator.or_, _tagged), Discriminator(_tag_of)]
