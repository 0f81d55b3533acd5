"""A table, as a request names it."""

import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from shared.core.model import Flag, Model, Names, any_case

Behavior = Literal["replace", "append", "upsert"]
_PART = r'\[(?:[^\]]|\]\])+\]|"(?:[^"]|"")+"|[^.\[\]"]+'


class TableTarget(Model):
    hints: ClassVar = {
        "tableName": "table",
        "mode": "writeBehavior",
        "writeBehaviour": "writeBehavior",
        "primaryKey": "keys",
        "tableOption": "autoCreate",
    }

    connection: str = Field(pattern=r"^[A-Za-z0-9_-]{1,100}$")
    """The name of a connection in settings: `dw` is `SQL_CONNECTION_DW`."""
    table: str = Field(max_length=300)
    """`Table` or `Schema.Table`, in any letter case. Brackets or quotes allow dots in a name."""
    write_behavior: Annotated[Behavior, any_case(Behavior)]
    """`replace`, `append` or `upsert`."""
    keys: Names = ()
    """For upsert: the columns that identify a row."""
    auto_create: Flag = False
    """Create the table if it is missing, and add columns that appear later."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not re.fullmatch(rf"(?:(?:{_PART})\.)?(?:{_PART})", self.table.strip()) or not self.table.isprintable():
            raise ValueError("table must be Table or Schema.Table")
        if self.name.lower().startswith("factotum_"):
            raise ValueError("tables named factotum_… belong to the app. Use another name")
        if bool(self.keys) != (self.write_behavior == "upsert"):
            raise ValueError("upsert needs keys, and only upsert takes them")
        return self

    def _parts(self) -> list[str]:
        parts = re.findall(_PART, self.table.strip())
        return [part[1:-1].replace(part[-1] * 2, part[-1]) if part[0] in '["' else part.strip() for part in parts]

    @property
    def name(self) -> str:
        return self._parts()[-1]

    @property
    def schema_name(self) -> str | None:
        return next(iter(self._parts()[:-1]), None)
