"""Any sequence of loads, kills and races leaves a Delta table in Azurite equal to a SQLite table with the same loads."""

import contextlib
import itertools
import random
from decimal import Decimal

import pytest
import sqlalchemy as sa
from deltalake import DeltaTable

from factotum.core.text import exact
from sandbox.server import RESET, Response
from tests.delta_support import TableCopy, comparable, is_commit, read_delta
from tests.support import IS_THOROUGH
from tests.table_support import InProcessApp, on_one_database

pytestmark = pytest.mark.slow
SEEDS, DAYS = 3 if IS_THOROUGH else 1, 14
COUNTS = (
    "rows",
    "rowsRemoved",
    "rowsRepeated",
    "removalsRead",
    "rowsRejected",
    "rowsFiltered",
    "columnsAdded",
    "columnsWidened",
)


def some(rng, **choices):
    """Return about two in three of some fields, each with one of its values."""
    return {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.7}


def flat_load(rng, day):
    records = [
        {"id": rng.randrange(8), "land": rng.choice("ab"), "at": 10 * day + rng.randrange(6)}
        | some(
            rng, note=["x", "y", "", None], n=[1, 2, None, Decimal("2.5") if day > 3 else 3], gone=["no", "no", "yes"]
        )
        | (some(rng, late=["z", None]) if day > 2 else {})
        for _ in range(rng.randrange(6))
    ]
    if rng.random() < 0.6:
        records = list({record["id"]: record for record in records}.values())
    behavior = rng.choice(["upsert"] * 5 + ["append", "replace"])
    sink, request = {"writeBehavior": behavior}, some(rng, minRows=[0])
    if behavior == "upsert":
        sink |= {"keys": rng.choice(["id", "id", "land,id"])}
        sink |= some(
            rng, partialRecords=[True, False], deleteMissing=["all", False, False], deleteWhere=[{"gone": "yes"}]
        )
    if (behavior == "replace" or sink.get("deleteMissing")) and rng.random() < 0.5:
        sink["replaceWhere"] = rng.choice([{"land": "a"}, {"id": {"from": 0, "to": 6}}])
        records = [record for record in records if (record["land"] == "a" and record["id"] < 6) or rng.random() < 0.1]
    if behavior != "replace" and rng.random() < 0.5:
        request |= {"incremental": {"cursorField": "at", "parameter": "since"}, "loadName": behavior}
    if rng.random() < 0.2:
        request |= {"where": {"note": ["x", None]}, "allow": ["StaleRows", "UnknownField", "FieldMissing"]}
        request |= {"loadName": f"some {behavior}"} if "loadName" in request else {}
    return records, sink, request | ({"columns": "id,land,at,note"} if rng.random() < 0.15 else {})


def children_load(rng, day):
    def lines():
        return [{"sku": sku} | some(rng, n=[1, 2]) for sku in rng.sample("abcd", rng.randrange(4))]

    records = [
        {"id": rng.randrange(5), "land": "a", "at": 10 * day + rng.randrange(4)}
        | some(rng, gone=["no", "no", "no", "yes"])
        | ({"lines": lines()} if rng.random() < 0.85 else {})
        for _ in range(rng.randrange(5))
    ]
    sink = {"writeBehavior": "upsert", "keys": "id,lines_sku", "unrollBy": "lines"}
    sink |= some(rng, deleteMissing=["all", False]) | some(rng, parentKeys=["id"])
    sink |= some(rng, deleteWhere=[{"gone": "yes"}]) if "parentKeys" in sink else {}
    cursor = {"incremental": {"cursorField": "at", "parameter": "since"}, "loadName": "lines"}
    return records, sink, some(rng, minRows=[0]) | (cursor if rng.random() < 0.5 else {})


class Tables:
    """A SQLite table and a Delta table. Each kind of day loads both, and checks that the two runs end alike."""

    def __init__(self, rng, make_load, serve, db, storage, copy):
        self.rng, self.make_load, self.db, self.storage, self.copy = rng, make_load, db, storage, copy
        delta = copy.lake.at(copy.name, format="delta") | some(rng, partitionBy=["land"])
        self.places = {"sql": db.sink("", autoCreate=True), "delta": delta}
        self.api, self.records, self.during_read = serve(self._answer), [], []

    def _answer(self, _):
        body = exact.encode(self.records)
        while self.during_read:
            self.during_read.pop()()
        return Response(200, body, {"Content-Type": "application/json"})

    def new_load(self, day, *, is_plain=False):
        """Return a function that runs a load into either table, and returns its counts or its error's code."""
        records, sink, settings = self.make_load(self.rng, day)
        if is_plain:  # a lease keeps two runs of an incremental load apart
            settings.pop("incremental", None), settings.pop("loadName", None)
        load_name, run_id = settings.get("loadName", "plain").replace(" ", "-"), self.rng.random()
        print(day, records, sink, settings)

        def run(name):
            self.records = records
            own = {"url": f"{self.api.url}/{name}/{load_name}", "runId": f"{name} {run_id}", "pagination": "none"}
            own |= {"loadName": f"{name} {load_name}", "sink": self.places[name] | sink}
            reply = InProcessApp("").post("ExportApi", settings | own).json()  # no job, so a twin really runs
            return (
                {count: reply["outputs"][0].get(count) for count in COUNTS} if reply["ok"] else reply["error"]["code"]
            )

        return run

    def in_sql(self):
        with contextlib.suppress(sa.exc.NoSuchTableError):
            return comparable(self.db.reflected())

    def overtake(self, load, other):
        """Call `other` between the load's plan and its commit. Return both results, or only the load's if it has no commit."""
        results = []
        self.storage.fail(is_commit, lambda request, handler: results.append(other()) or handler(request), times=1)
        results.append(load("delta"))
        self.storage.faults.clear()
        return results

    def quiet(self, day):
        load = self.new_load(day)
        assert load("delta") == load("sql")

    def kill(self, day):
        """Cut storage off at any request, which may itself have worked. Then send the call again."""
        load, before, turns, lost = self.new_load(day), self.in_sql(), itertools.count(), []
        last, is_done = self.rng.choice([None, self.rng.randrange(30)]), self.rng.random() < 0.5

        def cut(request, handler):
            if is_done and not lost:
                handler(request)
            lost.append(request)
            return RESET

        self.storage.fail(lambda request: lost or (is_commit(request) if last is None else next(turns) == last), cut)
        first, expected = load("delta"), load("sql")
        self.storage.faults.clear()
        if first != expected:
            assert first == "KeptFailing"
            assert comparable(self.copy.rows()) in (before, self.in_sql())
            again = load("delta")
            assert again == expected or (isinstance(again, dict) and isinstance(expected, dict))

    def twin(self, day):
        load = self.new_load(day, is_plain=True)
        first, *later = self.overtake(load, lambda: load("delta"))
        assert first == load("sql")
        assert all(isinstance(one, dict) or one == "NewerRunWon" for one in later)

    def newer_run(self, day):
        load, newer, in_sql = self.new_load(day), self.new_load(day, is_plain=True), []
        in_delta = self.overtake(load, lambda: newer("delta"))
        self.during_read += [lambda: in_sql.append(newer("sql"))] * (len(in_delta) - 1)
        in_sql.append(load("sql"))
        assert in_delta == in_sql

    def other_writer(self, day):
        load, condition = self.new_load(day), f"id % 3 = {self.rng.randrange(3)}"
        if self.in_sql() is None:
            return self.quiet(day)

        def delete():
            with self.copy.changing() as folder:
                DeltaTable(folder).delete(condition)
                DeltaTable(folder).optimize.compact()

        *deleted, in_delta = self.overtake(load, delete)
        self.during_read += [lambda: self.db.run(f"DELETE FROM {{T}} WHERE {condition}")] * len(deleted)
        assert in_delta == load("sql")
        return None


@on_one_database
@pytest.mark.parametrize("make_load", [flat_load, children_load])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_delta_table_equals_a_sqlite_table(serve, db, lake, storage, clickhouse, tmp_path, make_load, seed):
    rng, copy = random.Random(seed), TableCopy(lake, "table", tmp_path)
    tables = Tables(rng, make_load, serve, db, storage, copy)
    for day in range(DAYS):
        kind = rng.choice([tables.quiet, tables.kill, tables.kill, tables.twin, tables.newer_run, tables.other_writer])
        print(kind.__name__)
        kind(day)
        expected, folder = tables.in_sql(), copy.download()
        assert comparable(read_delta(folder)) == expected
        if clickhouse and expected is not None:
            assert comparable(clickhouse(folder)) == expected
