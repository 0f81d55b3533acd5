"""The settings of a Delta table sink, wherever the table is."""

import abc
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, get_args

from factotum.core.request.fields import Flag, Names, any_case
from factotum.core.run import Run
from factotum.sinks.tables.settings import Feature, TableWriteSettings

if TYPE_CHECKING:
    from factotum.clients.storage.table_folder import TableFolder


class DeltaSettings(TableWriteSettings):
    """Says how a Delta table is written. A subclass says where its folder is."""

    implements: ClassVar = tuple(feature for feature in get_args(Feature) if feature != "deleteMissing")
    synonyms: ClassVar = {
        "partitionColumns": "partitionBy",
        "partitionNameColumns": "partitionBy",
        "mergeSchema": "autoCreate",
    }

    format: Annotated[Literal["delta"], any_case(Literal["delta"])] = "delta"
    """`delta`. A folder under a lakehouse's `Tables` needs none."""
    partition_by: Names = ()
    """For a new table: the columns whose values get folders of their own. Default: as the table has it."""
    auto_create: Flag = True
    """Create the table if it is missing, add columns that appear later, and widen those that it made."""

    @property
    def publish_group(self) -> str:
        return ""

    @abc.abstractmethod
    def open_folder(self, run: Run) -> "TableFolder": ...
