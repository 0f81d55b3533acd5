"""Any sequence of loads ends the same way for a Delta table as for a SQLite table, and leaves the same rows."""

import contextlib
import random
from decimal import Decimal

import pytest
import sqlalchemy as sa

import factotum
from tests.delta_support import comparable, read_delta
from tests.table_support import Feed, on_one_database

pytestmark = [pytest.mark.slow, pytest.mark.many_runs]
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


def outcome(request):
    try:
        (output,) = factotum.run("ExportApi", request)["outputs"]
    except factotum.Error as error:
        return error.code
    return {name: output.get(name) for name in COUNTS}


@on_one_database
@pytest.mark.parametrize("make_load", [flat_load, children_load])
@pytest.mark.parametrize("seed", range(int(__import__("os").environ.get("SEEDS", 4))))
def test_a_delta_table_equals_a_sqlite_table(serve, db, tmp_path, make_load, seed):
    rng, feed, folder = random.Random(seed), Feed(None, serve), tmp_path / "table.delta"
    places = {"sql": db.sink("", autoCreate=True), "delta": {"folderPath": folder} | some(rng, partitionBy=["land"])}
    for day in range(12):
        records, sink, settings = make_load(rng, day)
        outcomes = []
        for name, place in places.items():
            own = {"runId": f"{seed} {day} {name}"} | {"loadName": f"{tmp_path.name} {name} {settings.get('loadName')}"}
            path = f"/{name}/{settings.get('loadName')}".replace(" ", "-")
            outcomes.append(outcome(feed.request(records, place | sink, path, **settings | own)))
        in_sql = None
        with contextlib.suppress(sa.exc.NoSuchTableError):
            in_sql = db.reflected()
        story = f"day {day}: {records} {sink} {settings}"
        assert outcomes[1] == outcomes[0], story
        assert comparable(read_delta(folder)) == comparable(in_sql), story
        print(outcomes[0] if isinstance(outcomes[0], str) else "green")
