"""Reads and changes the Delta tables that the app has written, with no help from the app."""

import contextlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake

_CHDB_PYTHON = os.environ.get("CHDB_PYTHON")  # scripts/release_checks.py installs it
_ANSWER_QUERIES = """
import chdb, json, sys
session = chdb.connect()
for line in sys.stdin:
    print(json.dumps(session.query(json.loads(line), "JSONEachRow").bytes().decode()), flush=True)
"""
_SQL_TYPES = {"bigint": pa.int64(), "int": pa.int32(), "date": pa.date32(), "boolean": pa.bool_()}


def read_delta(folder, where="true"):
    """Return the rows of a local table as deltalake reads them, or None if there is no table."""
    if not list(folder.glob("_delta_log/*.json")):
        return None
    query = QueryBuilder().register("t", DeltaTable(folder)).execute(f"select * from t where {where}")
    return pa.table(query.read_all()).to_pylist()


@pytest.fixture(scope="session")
def clickhouse(world):
    """A function like `read_delta` that asks ClickHouse, in a process of its own. It is None without CHDB_PYTHON."""

    def read(folder, where="true"):
        query = (
            f"select * from deltaLakeLocal('{folder}') where {where} settings output_format_json_quote_64bit_integers=0"
        )
        print(json.dumps(query), file=process.stdin, flush=True)
        return [json.loads(row, parse_float=Decimal) for row in json.loads(process.stdout.readline()).split("\n")[:-1]]

    if not _CHDB_PYTHON:
        yield None
        return
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([_CHDB_PYTHON, "-c", _ANSWER_QUERIES], **pipes) as process:
        yield read


def is_commit(request):
    return request.method == "PUT" and "/_delta_log/" in request.path and request.path.endswith(".json")


def commits(folder):
    """Return the actions of each commit, by their kind."""
    lines = (map(json.loads, path.read_text().splitlines()) for path in sorted(folder.glob("_delta_log/*.json")))
    kinds = ("commitInfo", "add", "remove", "metaData")
    return [{kind: [one[kind] for one in actions if kind in one] for kind in kinds} for actions in map(list, lines)]


def comparable(rows):
    """Return rows in one order and one spelling. SQLite keeps a decimal as it was sent, and Delta pads it."""

    def text(value):
        return f"{value.normalize():f}" if isinstance(value, Decimal) else None if value is None else str(value)

    return rows and sorted(
        ({name: text(value) for name, value in row.items()} for row in rows), key=lambda row: repr(sorted(row.items()))
    )


@dataclass
class TableCopy:
    """A local copy of a table in Azurite, so that no other program needs to reach storage."""

    lake: object
    name: str
    root: Path

    def download(self):
        """Bring the copy up to date, and return its folder. A table's files never change."""
        names = {name for name in self.lake.names() if name.startswith(f"{self.name}/")}
        names = {name for name in names if name.endswith((".json", ".parquet")) and "/_factotum/" not in name}
        for name in self._names() - names:
            (self.root / name).unlink()
        for name in names - self._names():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(self.lake.read(name))
        return self.root / self.name

    def _names(self):
        return {
            path.relative_to(self.root).as_posix() for path in (self.root / self.name).rglob("*.*") if path.is_file()
        }

    def rows(self):
        return read_delta(self.download())

    def drop(self):
        for name in (name for name in self.lake.names() if name.startswith(f"{self.name}/")):
            self.lake.client.delete_blob(name)

    @contextlib.contextmanager
    def changing(self):
        """Give the copy's folder, and then upload what was added to it."""
        folder, before = self.download(), self._names()
        yield folder
        for name in sorted(self._names() - before, key=lambda name: "_delta_log" in name):
            self.lake.client.upload_blob(name, (self.root / name).read_bytes())


def _in_order(rows):
    """Sort rows, since deltalake reads a table's files in any order."""
    return sorted(rows, key=lambda row: [(value is None, value) for value in row.values()])


@dataclass
class DeltaDatabase:
    """Stands in for `Sql`, so that a test of a SQL table can run on a Delta table in the folder `root`."""

    root: Path
    schema = ""
    engine = SimpleNamespace(name="delta")

    def sink(self, behavior, table="Items", **more):
        place = {"storageAccount": "lake1", "container": "tables", "folderPath": table, "format": "delta"}
        more |= {"deleteMissing": "all"} if more.get("deleteMissing") else {}  # Delta does not take `true`
        return place | {"writeBehavior": behavior, "autoCreate": False} | more

    def reflected(self):
        return _in_order(read_delta(self.root / "Items"))

    def rows(self, columns="*"):
        return self.run(f"SELECT {columns} FROM {{T}} ORDER BY 1")

    def run(self, statement):
        """Run a statement on a copy of the table in SQLite. If that changes it, let deltalake write the result."""
        statement = statement.replace("{T}", "Items")
        name = re.search(r'(?:FROM|TABLE|INTO|UPDATE) "?(\w+)', statement)[1]
        if statement.startswith("DROP"):
            return shutil.rmtree(self.root / name)
        with contextlib.closing(sqlite3.connect(":memory:")) as copy:
            schema = self._copy_to(copy, name)
            result = copy.execute(statement)
            if result.description:
                return result.fetchall()
            columns = copy.execute(f"PRAGMA table_info({name})").fetchall()[len(schema) :]
            new = [pa.field(one[1], _SQL_TYPES.get(one[2].lower(), pa.string()), not one[3]) for one in columns]
            schema, rows = pa.schema([*schema, *new]), copy.execute(f"SELECT * FROM {name}").fetchall()
        arrays = [pa.array([row[at] for row in rows]).cast(field.type) for at, field in enumerate(schema)]
        # A delete and an append, since an overwrite would count as a new table, and a statement does not.
        if not statement.startswith("CREATE"):
            DeltaTable(self.root / name).delete()
        return write_deltalake(self.root / name, pa.table(arrays, schema), mode="append", schema_mode="merge")

    def _copy_to(self, copy, name):
        if (rows := read_delta(self.root / name)) is None:
            return []
        schema = pa.schema(DeltaTable(self.root / name).schema().to_arrow())
        copy.execute(f"CREATE TABLE {name} ({json.dumps(schema.names)[1:-1]})")
        plain = ([v if isinstance(v, int | float | None) else str(v) for v in row.values()] for row in _in_order(rows))
        copy.executemany(f"INSERT INTO {name} VALUES ({','.join('?' * len(schema))})", plain)
        return schema
