"""The settings of a SQL table sink."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, get_args

from pydantic import Field

from factotum.core import settings
from factotum.core.request import examples
from factotum.core.request.fields import matching
from factotum.core.request.model import rule
from factotum.sinks.tables.settings import Feature, TableWriteSettings
from factotum.table.shape import OwnShape

# A name in brackets, in quotes, or bare. Doubling escapes the closing mark.
_PART = r'\[(?:[^\]]|\]\])+\]|"(?:[^"]|"")+"|[^.\[\]"]+'
_ONLY_A_NAME = 'give a name, as in "connection": "dw", and put the connection string in the setting SQL_CONNECTION_DW'


class _TableLocation(OwnShape):
    """Names a connection, and a table in its database."""

    synonyms: ClassVar = {"tableName": "table"}
    key_advice: ClassVar = {
        "connectionString linkedService linkedServiceName server database dataset": f"Instead, {_ONLY_A_NAME}",
        "tableOption": 'To create the table if it is missing, give "autoCreate": true',
        "schema schemaName": 'Give it with the table, as in "table": "dbo.Orders"',
        "preCopyScript truncate": 'To empty the table first, in the same transaction, give "writeBehavior": "replace"',
        "type writeBatchSize useTempDB sqlWriterUseTableLock disableMetricsCollection": "Leave that out.",
        "storageAccount container folderPath fileName url": (
            f"A sink is a blob or a table. For both: {examples.TWO_SINKS}. A Delta table is {examples.DELTA_SINK}"
        ),
    }
    example: ClassVar = f"A table is {examples.TABLE_SINK}"

    connection: Annotated[str, matching(r"[\w-]{1,100}", _ONLY_A_NAME)]
    """The name of a connection in settings: `dw` is `SQL_CONNECTION_DW`."""
    table: str = Field(max_length=300)
    """`Table` or `Schema.Table`, in any letter case. Brackets or quotes allow dots in a name."""

    @rule
    def _check_name(self) -> Iterator[str]:
        if not re.fullmatch(rf"(?:(?:{_PART})\.)?(?:{_PART})", self.table.strip()) or not self.table.isprintable():
            yield "table must be Table or Schema.Table"
        elif self.name.lower().startswith("factotum_"):
            yield "tables named factotum_… belong to the app. Use another name"

    def _parts(self) -> list[str]:
        parts = re.findall(_PART, self.table.strip())
        return [part[1:-1].replace(part[-1] * 2, part[-1]) if part[0] in '["' else part.strip() for part in parts]

    @property
    def name(self) -> str:
        """Return the table's name without its schema or quotes."""
        return self._parts()[-1]

    @property
    def schema_name(self) -> str | None:
        """Return the schema's name without quotes, if the request gives a schema."""
        return next(iter(self._parts()[:-1]), None)


class SqlTableSettings(TableWriteSettings, _TableLocation):
    """Says which SQL table a sink writes, and how."""

    implements: ClassVar = get_args(Feature)

    # A request with a wrong connection or table lacks that field, and its other mistakes must still be reported.
    @property
    def table_name(self) -> str:
        return getattr(self, "table", "")

    @property
    def publish_group(self) -> str:
        return settings.named("SQL_CONNECTION", getattr(self, "connection", ""))

    @property
    def destination(self) -> dict[str, Any]:
        return {"connection": self.connection, "table": self.table}
