"""Lists every kind of sink that a request can name. To add a sink, write its target and add a line here."""

import functools
import operator
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Discriminator, Tag
from pydantic.json_schema import SkipJsonSchema

from factotum.contracts.sink import Target
from factotum.core.request.model import Model
from factotum.core.request.spelling import normalized_name
from factotum.registry.places import LOCAL, PLACES, model_for
from factotum.sinks.delta.target import DeltaTarget, LocalDeltaTarget, names_delta_table
from factotum.sinks.reader.target import ReaderTarget
from factotum.sinks.sql.target import TableTarget

# Each target, with the keys that only that target has. Neither the order nor a key's letter case matters.
TARGETS: dict[type[Model], set[str]] = {
    LocalDeltaTarget: set(),  # only the command line and Python create this target, as they do a local file
    DeltaTarget: set(),  # chosen by its format or its place
    ReaderTarget: set(),  # only `factotum.read` creates this target
    TableTarget: set(),  # the default for a sink that has one of _TABLE_KEYS, unless it is in a place
    **{kind.file: set() for kind in PLACES},  # the default for any other sink
}
_IN_A_PLACE = {"url", "siteurl", "storageaccount"}
_IN_A_DATABASE = {"connection", "connectionstring", "table", "tablename", "sqltable"}
# Any kind of table may have these keys, so they never select a target that has keys of its own.
_TABLE_KEYS = _IN_A_DATABASE | {"writebehavior", "keys", "upsertsettings"}


def _tag_of(value: Any) -> str:
    """Return the name of the target that a sink selects."""
    if type(value) in TARGETS:
        return type(value).__name__
    if isinstance(value, dict) and names_delta_table(value):
        return DeltaTarget.__name__
    keys = set(map(normalized_name, value)) if isinstance(value, dict) else set()
    unshared = keys - _TABLE_KEYS
    named = [model.__name__ for model, own_keys in TARGETS.items() if unshared & set(map(normalized_name, own_keys))]
    is_in_a_place = keys & _IN_A_PLACE and not keys & _IN_A_DATABASE
    default = model_for(value, "file") if keys == unshared or is_in_a_place else TableTarget
    return min(named, default=str(default.__name__))  # of two targets, either refuses the other's key


if TYPE_CHECKING:
    AnyTarget = Target
else:
    _shown = {
        model: SkipJsonSchema[Any] if model in (LOCAL.file, LocalDeltaTarget, ReaderTarget) else model
        for model in reversed(TARGETS)
    }
    _tagged = [Annotated[shown, Tag(model.__name__)] for model, shown in _shown.items()]
    AnyTarget = Annotated[functools.reduce(operator.or_, _tagged), Discriminator(_tag_of)]
