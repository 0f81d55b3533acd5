"""The targets that name a Delta table in a request."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from pydantic import field_validator

from factotum.clients.storage.container import is_onelake, open_container
from factotum.clients.storage.location import BlobLocation, clean_path, join
from factotum.clients.storage.table_folder import BlobTableFolder, LocalTableFolder, TableFolder
from factotum.contracts.sink import Sink, SinkTraits, WriteOptions
from factotum.core.request import examples
from factotum.core.request.model import rule, validate
from factotum.core.request.spelling import normalized_name
from factotum.core.run import Run
from factotum.sinks.delta.settings import DeltaSettings

# A lakehouse by name or id, and its Tables. Then perhaps a schema, and a name that has no extension.
_LAKEHOUSE_TABLES = r"(?i)([^/]+\.Lakehouse|[\da-f-]{36})/Tables"
_LAKEHOUSE_TABLE = re.compile(rf"{_LAKEHOUSE_TABLES}((/[^/]+)?/[^/.]+)?")
_KEYS = {normalized_name(key): key for key in (*BlobLocation.wire_names(), "format")}
_KEYS |= {normalized_name(other): key for other, key in BlobLocation.synonyms.items()}


def names_delta_table(sink: dict[str, Any]) -> bool:
    """Say whether a sink, as a request gives it, is a Delta table."""
    given = {_KEYS.get(normalized_name(key), ""): str(value).strip() for key, value in sink.items() if value}
    if "format" in given:
        return given["format"].lower() == "delta"
    with contextlib.suppress(ValueError):  # the target that is chosen reports it
        given = BlobLocation.prepare(given)
        path = join(*(clean_path(given.get(key, "")) for key in ("folderPath", "fileName")))
        is_file = "datasetsettings" in map(normalized_name, sink)  # which may hold a format or a file's name
        return (
            is_onelake(given.get("storageAccount", "").lower())
            and bool(_LAKEHOUSE_TABLE.fullmatch(path))
            and not is_file
        )
    return False


class _DeltaTarget(DeltaSettings):
    @field_validator("delete_missing")
    @classmethod
    def _refuse_true(cls, value: bool | str) -> bool | str:
        if value is True:
            raise ValueError(
                "this kind of table does not take true, since it does not record which load delivered a row. "
                'Give "all", which deletes every row that the source lacks. '
                "If other loads write to the table too, add replaceWhere to say which rows are this load's"
            )
        return value

    @property
    def traits(self) -> SinkTraits:
        """Return the traits, in which the table is named by its last folder."""
        traits = super().traits
        assert traits.table
        return replace(traits, table=replace(traits.table, name=Path(self.table_name).stem))

    def open(self, run: Run, options: WriteOptions) -> Sink:
        from factotum.sinks.delta.sink import DeltaSink  # only a request with a Delta table imports deltalake

        return DeltaSink(run, self, options)


class DeltaTarget(_DeltaTarget, BlobLocation):
    """A Delta table in Blob Storage, ADLS Gen2 or OneLake."""

    key_advice: ClassVar = {
        "table tableName schema schemaName connection": (
            "A Delta table is a folder in storage, so leave that out, and end folderPath or url with the table's name. "
            "For a SQL table, give no format and no folder"
        )
    }
    example: ClassVar = f"A Delta table is {examples.DELTA_SINK}"

    @rule
    def _check_folder(self) -> Iterator[str]:
        if not self.path or re.fullmatch(_LAKEHOUSE_TABLES, self.path):
            yield "a Delta table needs a folder of its own, so end folderPath or url with the table's name"
        if "{" in self.path:
            yield "a Delta table keeps one folder, so its path takes no placeholders. For a folder a day, use partitionBy"

    @property
    def table_name(self) -> str:
        return f"{self.storage_account}/{self.container}/{self.path}"

    @property
    def destination(self) -> dict[str, Any]:
        return {"storageAccount": self.storage_account, "container": self.container, "folderPath": self.path}

    def open_folder(self, run: Run) -> TableFolder:
        return BlobTableFolder(run, open_container(self.storage_account, self.container), f"{self.path}/")

    def is_in(self, storage_account: str, container: str) -> bool:
        return (self.storage_account, self.container) == (storage_account, container)

    def paths(self) -> tuple[str, re.Pattern[str]]:
        return f"{self.path}/", re.compile(f"{re.escape(self.path)}/.*", re.DOTALL)

    def resolve(self, run: Run) -> str:
        return self.path


class LocalDeltaTarget(_DeltaTarget):
    """A Delta table on this machine."""

    folder_path: str
    """The table's folder."""

    @classmethod
    def prepare(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Replace the table by default, as a local file is replaced."""
        return given if "keys" in given else {"writeBehavior": "replace"} | given

    @property
    def table_name(self) -> str:
        return str(Path(os.path.expanduser(getattr(self, "folder_path", ""))).resolve())  # noqa: PTH111 (pathlib raises for an unknown ~user)

    @property
    def destination(self) -> dict[str, Any]:
        return {"folderPath": self.table_name}

    def open_folder(self, run: Run) -> TableFolder:
        return LocalTableFolder(run, Path(self.table_name))


def local_table(path: str, sink: dict[str, Any]) -> LocalDeltaTarget | None:
    """Return the table at a local path, with a sink's table settings. Return None if the path is meant for a file.

    It is a table if its name ends in .delta, or if it has no extension and the sink that it stands for is a Delta table.
    """
    if Path(path).suffix.lower() != ".delta" and (Path(path).suffix or not names_delta_table(sink)):
        return None
    of_place = {"connection", "table", "tableName", "format", *BlobLocation.wire_names(), *BlobLocation.synonyms}
    kept = {key: value for key, value in sink.items() if normalized_name(key) not in map(normalized_name, of_place)}
    return validate(LocalDeltaTarget, kept | {"folderPath": path})
