"""The settings that every table sink shares. A target that extends them gets every guard on deletes."""

import abc
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, TypeAdapter, ValidationError

from factotum.contracts.format import Form
from factotum.contracts.sink import PublishTurn, SinkTraits, TableTraits
from factotum.core.advice import about, suggest
from factotum.core.request import habits
from factotum.core.request.fields import Flag, Names, any_case
from factotum.core.request.model import rule
from factotum.core.request.spelling import normalized_name
from factotum.table.conditions import ClosedCondition, Condition
from factotum.table.shape import OwnShape

Behavior = Literal["replace", "append", "upsert"]
# What a table sink may implement. "deleteMissing" is the value true, for which a sink must remember whose rows are whose.
Feature = Literal[
    Behavior,
    "autoCreate",
    "partialRecords",
    "parentKeys",
    "deleteMissing",
    "deleteMissing: all",
    "replaceWhere",
    "deleteWhere",
]


def _flag_or_all(value: Any) -> Any:
    if isinstance(value, str) and value.strip().lower() == "all":
        return "all"
    try:
        return TypeAdapter(Flag).validate_python(value)
    except ValidationError:
        raise ValueError('give true, false or "all"') from None


class TableWriteSettings(OwnShape):
    """Says how rows are written to a table. A subclass says where the table is, and what its sink implements."""

    implements: ClassVar[tuple[Feature, ...]] = ()  # a request for any other behavior or option is a 400
    synonyms: ClassVar = {
        "mode": "writeBehavior",
        "writeMode": "writeBehavior",
        "writeBehaviour": "writeBehavior",
        "primaryKey": "keys",
        "key": "keys",
        "keyColumns": "keys",
        "upsertKeys": "keys",
        "createTable": "autoCreate",
    }
    key_advice: ClassVar[habits.AdviceByKeys] = {
        "mode writeMode": habits.by_value(
            overwrite="Give " + suggest(writeBehavior="replace"), merge="Give " + suggest(writeBehavior="upsert")
        )
    }

    write_behavior: Annotated[Behavior, any_case(Behavior, insert="append")]
    """`replace`, `append` or `upsert`."""
    keys: Names = ()
    """For upsert: the columns that identify a row."""
    auto_create: Flag = False
    """Create the table if it is missing, add columns that appear later, and widen those that it made."""
    partial_records: Flag = False
    """For upsert, from a source that sends only what changed: leave a column alone where a record omits its field."""
    parent_keys: Names = ()
    """For an upsert of [child rows](related-tables.md#replacing-a-parents-children): the columns that identify their parent. Its other rows are deleted."""
    delete_missing: Annotated[bool | Literal["all"], BeforeValidator(_flag_or_all)] = False
    """For upsert: after a full read, [delete the rows that the source lacks](deleting.md#deletemissing). `true` means those that this load delivered, and `all` any."""
    replace_where: ClosedCondition = None
    """A [condition](deleting.md#conditions). `replace` and `deleteMissing` touch only the rows that meet it, and every row that arrives must."""
    delete_where: Condition = None
    """For upsert: a record that meets this [condition](deleting.md#conditions) is a removal."""

    @classmethod
    def is_blank(cls, key: str, value: Any) -> bool:
        """Say whether a value counts as not given.

        A blank condition does not, because without it the whole table would be replaced.
        """
        return normalized_name(key) not in ("replacewhere", "deletewhere") and super().is_blank(key, value)

    @rule
    def _check_implemented(self) -> Iterator[str]:
        """Refuse what the sink would ignore, because an ignored option can lose rows."""
        options = TableWriteSettings.model_fields.keys() - {*OwnShape.model_fields, "write_behavior", "keys"}
        given = self.model_dump(by_alias=True, include=options)
        asked = [f"{key}: all" if value == "all" else key for key, value in given.items() if value]
        if lacking := [feature for feature in (self.write_behavior, *asked) if feature not in self.implements]:
            yield f"this kind of table does not take {', '.join(lacking)}. It takes: {', '.join(self.implements) or 'nothing'}"

    @rule
    def _check_behavior(self) -> Iterator[str]:
        if bool(self.keys) != (self.write_behavior == "upsert"):
            yield (
                'upsert needs keys, and only upsert takes them, as in "writeBehavior": "upsert", "keys": ["id"]'
                + about("keys")
            )
        for_upsert = {
            "partialRecords": self.partial_records,
            "parentKeys": self.parent_keys,
            "deleteMissing": self.delete_missing,
            "deleteWhere": self.delete_where,
        }
        for name, value in for_upsert.items():
            if value and self.write_behavior != "upsert":
                yield f"{name} is for upsert"
        if self.replace_where and self.write_behavior != "replace" and not self.delete_missing:
            yield "replaceWhere is for replace, or for an upsert with deleteMissing"

    @property
    @abc.abstractmethod
    def table_name(self) -> str:
        """Return the table's name as the request gives it."""

    @property
    @abc.abstractmethod
    def publish_group(self) -> str:
        """Return a name that is the same for all tables that commit together, or "" if this table commits alone."""

    @property
    @abc.abstractmethod
    def destination(self) -> dict[str, Any]:
        """Return where the table is, with the request's own keys."""

    @property
    def appends(self) -> bool:
        return self.write_behavior == "append"

    @property
    def traits(self) -> SinkTraits:
        table = TableTraits(
            name=self.table_name,
            keys=self.keys,
            unroll_by=self.unroll_by,
            deletes_missing=bool(self.delete_missing),
            claims_rows=self.delete_missing is True,
            replace_where=self.replace_where,
            has_delete_where=bool(self.delete_where),
            has_parent_keys=bool(self.parent_keys),
            has_fixed_columns=not self.auto_create,
        )
        turn = PublishTurn.LAST if self.appends else PublishTurn.EARLY
        merges = self.write_behavior == "upsert"
        return SinkTraits(Form.TABLE, turn, needs_types=True, merges=merges, group=self.publish_group, table=table)

    def check_takes_changes(self) -> None:
        if self.write_behavior == "replace":
            raise ValueError("changes must not replace a table's rows. Use upsert or append")
