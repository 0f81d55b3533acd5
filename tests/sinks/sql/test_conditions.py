"""`replaceWhere` and `deleteWhere`."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from factotum.core.request.placeholders import Placeholders
from factotum.table.conditions import parse_condition
from sandbox.delta import UserChanges
from tests.support import DATABASES
from tests.table_support import case_on, on_one_database, statements

DAY = {"day": {"from": "{runTime:yyyy-MM-dd}", "to": "{runTime+1d:yyyy-MM-dd}"}}


def on(day, *ids):
    return [{"id": one, "day": f"2026-01-0{day}"} for one in ids]


def ids_in(db):
    return sorted(row["id"] for row in db.reflected())


WAYS = {
    "replace": {"writeBehavior": "replace"},
    "all": {"writeBehavior": "upsert", "keys": "id", "deleteMissing": "all"},
    "true": {"writeBehavior": "upsert", "keys": "id", "deleteMissing": True},
}


# Each way meets both types and each database, since the way and the condition's SQL do not depend on each other.
@pytest.mark.parametrize(
    ("db", "way", "day_type"),
    [
        case_on(database, way, ("text", "date")[(row + column) % 2])
        for row, database in enumerate(DATABASES)
        for column, way in enumerate(WAYS)
    ],
    indirect=["db"],
)
def test_one_call_reloads_one_day(feed, db, way, day_type):
    types = {"day": "date"} if day_type == "date" else {}
    sink = db.sink("", autoCreate=True, replaceWhere=DAY, columnTypes=types) | WAYS[way]

    def request(day):
        return {"params": {"day": "{runTime:yyyy-MM-dd}"}, "runTime": f"2026-01-0{day}"}

    feed.ok(on(1, 1, 2), sink, **request(1)), feed.ok(on(2, 3, 4), sink, **request(2)), feed.ok([], sink, **request(3))
    feed.ok(on(1, 1, 5), sink, **request(1))
    assert ids_in(db) == [1, 3, 4, 5]
    assert feed.fails(on(1, 1) + on(2, 6), sink, **request(1)).startswith("OutsideCondition: Row 2 is outside")
    assert feed.fails([], sink, **request(2)).startswith("TooFewRows")
    assert feed.ok([], sink, minRows=0, **request(2))["outputs"][0]["rowsRemoved"] == 2
    assert ids_in(db) == [1, 5]


@pytest.mark.parametrize(
    ("column_type", "condition", "inside", "outside"),
    [
        ("string", "eu", ["eu"], ["EU", "eu2", "", None]),
        ("string", ["a'; --", None], ["a'; --", None], ["a", ""]),
        ("string", {"from": "B", "to": "a"}, ["B", "Z"], ["a", "b", "A", None]),
        ("string", {"from": 1, "to": "4"}, ["1", "2.5"], ["10", "25", "300", "4", None]),
        (
            "string",
            {"from": "2026-03-01T00:00:00Z", "to": "2026-03-02T00:00:00Z"},
            ["2026-03-01", "2026-03-01T00:00:00.000Z", "2026-03-02T00:30:00+01:00", "20260301"],
            ["2026-03-02", "2026-03-02T00:00:00.250Z", "2026-03-01T00:30:00+01:00", "2025-03-01"],
        ),
        ("int64", {"from": "9", "to": 11}, [9, 10], [8, 11, 100, None]),
        ("int64", '["1", 2]', [1, 2], [12]),
        ("int64", None, [None], [0]),
        ("decimal(9,2)", {"from": 9, "to": "10.5"}, [9, Decimal("10.49")], [Decimal("10.50"), 100]),
        ("decimal(9,2)", "1.50", [Decimal("1.5")], [15]),
        ("double", {"from": "0.1", "to": "0.3"}, [Decimal("0.1")], [Decimal("0.3")]),
        ("boolean", "True", [True], [False, None]),
        ("date", "2026-01-02T00:00:00.0000000Z", ["2026-01-02"], ["2026-01-01"]),
        (
            "datetimeoffset",
            {"from": "2026-01-02", "to": "2026-01-03"},
            ["2026-01-01T23:00:00-01:00", "2026-01-03T00:59:59.999+01:00"],
            ["2026-01-02T00:30:00+01:00", "2026-01-03T00:00:00Z"],
        ),
        ("datetime", "2026-01-02T01:00:00+01:00", ["2026-01-02T00:00:00"], ["2026-01-02T01:00:00"]),
    ],
    ids=str,
)
def test_it_compares_by_the_columns_type_in_the_table_and_in_the_rows(
    feed, db, column_type, condition, inside, outside
):
    def rows(values, first):
        return [{"id": number, "v": value} for number, value in enumerate(values, first)]

    sink = db.sink("replace", autoCreate=True, columnTypes={"v": column_type})
    feed.ok(rows(outside, 0) + rows(inside, 100), sink)
    sink |= {"replaceWhere": {"V": condition}}
    with statements() as seen:
        feed.ok(rows(inside, 200), sink)
    assert ids_in(db) == [*range(len(outside)), *range(200, 200 + len(inside))]
    assert not any(value in text for text in seen for value in ("a'", "2026-", "'2026"))  # a random name may have 2026
    for value in outside:
        assert feed.fails(rows([value], 300), sink).startswith("OutsideCondition"), value


def test_a_range_of_decimals_needs_no_auto_create_to_know_them(feed, db):
    feed.ok([{"id": 1, "v": Decimal("10.5")}, {"id": 2, "v": 100}], db.sink("replace", autoCreate=True))
    feed.ok([{"id": 3, "v": 11}], db.sink("replace", replaceWhere={"v": {"from": 10, "to": 20}}))
    assert ids_in(db) == [2, 3]


@on_one_database
def test_dates_that_do_not_sort_as_text_are_refused_in_a_range(feed, db):
    db.run("CREATE TABLE {T} (id int, day text)")
    day_first = {"day": {"from": "01/03/2026", "to": "02/03/2026"}}
    assert "would not sort" in feed.fails([], db.sink("replace", replaceWhere=day_first), 400)
    for day in ("01/03/2026", 1767225600):
        sink = db.sink("upsert", keys="id", deleteWhere={"day": {"from": "1970-01-01"}})
        assert "columnTypes" in feed.fails([{"id": 1, "day": day}], sink)


@on_one_database
def test_a_renamed_field_is_red_on_a_new_day_and_on_an_old_one(feed, db):
    def request(day):
        sink = db.sink("replace", autoCreate=True, replaceWhere={"day": day})
        return {"sink": sink, "columns": "id,name", "additionalColumns": {"day": day}}

    feed.ok([{"id": 1, "name": "a"}, {"id": 2, "name": "b"}], **request("d1"))
    for day in ("d2", "d1"):
        assert feed.fails([{"id": 3, "title": "c"}], **request(day)).startswith("FieldMissing")


@on_one_database
def test_a_delta_takes_replace_where_and_no_delete_where(direct, world, graph, db):
    users = UserChanges()
    world.graph.routes += users.routes()
    users.put("a", displayName="A", department="D")
    sink = db.sink("upsert", keys="id", autoCreate=True)
    request = {"select": "displayName,department", "incremental": True}
    assert "come back whole" in direct.fails(
        "ExportGraph", request | {"sink": sink | {"deleteWhere": {"department": "X"}}}, 400
    )
    request["sink"] = sink | {"deleteMissing": "all", "replaceWhere": {"department": "D"}}
    direct.ok("ExportGraph", request)
    users.put("a", displayName="B")
    direct.ok("ExportGraph", request)
    assert db.rows("displayName, department") == [("B", "D")]


def test_every_column_must_match_and_a_constant_may_be_one(feed, db):
    db.run("CREATE TABLE {T} (id int, day date, store varchar(9))")

    def load(store, day, *ids):
        sink = db.sink("replace", replaceWhere={"store": store, "day": f"2026-01-0{day}"})
        feed.ok(on(day, *ids), sink, additionalColumns={"store": store})

    load("eu", 1, 1), load("us", 1, 2), load("eu", 2, 3), load("eu", 1, 4)
    assert db.rows("id") == [(2,), (3,), (4,)]


@on_one_database
@pytest.mark.parametrize(
    ("condition", "said"),
    [
        ({}, "give an object"),
        ("", "give an object"),
        (None, "give an object"),
        ("day >= 1", "give an object"),
        ({"id": ""}, "empty"),
        ({"id": []}, "from 1 to"),
        ({"id": {}}, '"from" and "to"'),
        ({"id": {"from": 1}}, "needs both"),
        ({"id": {"from": 1, "to": ""}}, "empty"),
        ({"id": {"gte": 1, "to": 2}}, '"from" and "to"'),
        ({"id": {"from": 1, "to": 1}}, "not after its start"),
        ({"id": "@pipeline().parameters.id"}, "not evaluated"),
        ({"id": "{today}"}, "not a placeholder"),
        ({"id": "one"}, "not a number"),
        ({"id": "1.5"}, "not a whole number"),
        ({"id": 1, "ID": 2}, "twice"),
        ({"idd": 1}, "not a column"),
    ],
    ids=str,
)
def test_a_condition_that_could_be_a_mistake_is_refused(feed, db, condition, said):
    db.run("CREATE TABLE {T} (id int)")
    db.run("INSERT INTO {T} VALUES (1)")
    assert said in feed.fails([], db.sink("replace", replaceWhere=condition), 400, minRows=0)
    assert db.rows() == [(1,)]


@on_one_database
def test_each_condition_goes_only_with_what_it_limits(feed, db):
    assert "is for replace" in feed.fails([], db.sink("upsert", keys="id", replaceWhere={"id": 1}), 400)
    assert "is for upsert" in feed.fails([], db.sink("replace", deleteWhere={"id": 1}), 400)
    unrolled = db.sink("upsert", keys="id", unrollBy="lines", deleteWhere={"id": 1})
    assert "parentKeys" in feed.fails([], unrolled, 400)


def test_placeholders_are_filled_as_plain_text():
    placeholders = Placeholders(datetime(2026, 1, 31, tzinfo=UTC), run_id="o'clock")
    (day, run) = parse_condition(
        {"day": {"From": "{yyyy}", "TO": "{runTime+1y:yyyy}"}, "run": "'{runId}"}, placeholders
    )
    assert (day.start, day.end, run.values) == ("2026", "2027", ("'o'clock",))


@pytest.mark.parametrize("columns", [None, "id,name"])
def test_a_flagged_record_is_a_removal_whoever_delivered_it(feed, db, columns):
    db.run("CREATE TABLE {T} (id int, name varchar(9) NOT NULL)")
    db.run("INSERT INTO {T} VALUES (1, 'theirs'), (2, 'theirs'), (3, 'theirs')")
    sink = db.sink("upsert", keys="id", deleteWhere={"deleted": True})
    records = [{"id": 1, "deleted": True}, {"id": 2, "name": "b", "deleted": False}, {"id": 4, "deleted": True}]
    assert feed.ok(records, sink, columns=columns)["outputs"][0]["rowsRemoved"] == 1
    feed.ok([{"id": 5, "name": "e"}], sink, columns=columns)  # a day on which no record has the flag
    feed.ok([{"id": 3, "deleted": True}], sink, columns=columns)
    assert db.rows() == [(2, "b"), (5, "e")]


@on_one_database
def test_a_flag_that_no_record_has_had_must_be_declared(feed, db):
    db.run("CREATE TABLE {T} (id int)")
    sink = db.sink("upsert", keys="id", deleteWhere={"meta_deletedAt": {"from": "1970-01-01"}})
    assert "columnTypes" in feed.fails([{"id": 1}], sink, 400)
    sink |= {"columnTypes": {"meta_deletedAt": "datetimeoffset"}}
    for columns in (None, "id"):
        feed.ok([{"id": 1}, {"id": 2}], sink, columns=columns)
        feed.ok(
            [{"id": 1, "meta": {"deletedAt": "2026-01-01T00:00:00Z"}}, {"id": 2, "meta": None}], sink, columns=columns
        )
        assert db.rows() == [(2,)]


@pytest.mark.parametrize("partial", [False, True])
def test_the_newest_version_of_a_record_decides(feed, db, partial):
    db.run("CREATE TABLE {T} (id int, op varchar(9))")
    sink = db.sink("upsert", keys="id", deleteWhere={"op": ["D", "purge"]}, partialRecords=partial)
    events = [(1, "D", 2), (1, "I", 1), (2, "I", 4), (2, "D", 3), (3, "I", 5), (3, "purge", 6)]
    records = [{"id": one, "op": op, "at": at} for one, op, at in events]
    feed.ok(records, sink, incremental={"cursorField": "at", "parameter": "since"})
    assert db.rows() == [(2, "I")]


@on_one_database
def test_a_record_and_its_removal_in_no_order_are_red(feed, db):
    db.run("CREATE TABLE {T} (id int)")
    records = [{"id": 1, "deleted": True}, {"id": 1, "deleted": False}]
    assert feed.fails(records, db.sink("upsert", keys="id", deleteWhere={"deleted": True})).startswith("DuplicateKeys")


@on_one_database
def test_a_flag_in_a_csv_file_is_a_flag_however_it_is_spelt(direct, lake, db):
    sink = db.sink("upsert", keys="id", deleteWhere={"deleted": True}, autoCreate=True)
    for text in ("1,\n2,no\n3,0\n4,false", "1,TRUE\n2,Y\n3,1\n4,"):
        lake.put("a.csv", data=f"id,deleted\n{text}\n".encode())
        direct.ok("ExportFiles", lake.file("a.csv", sink=sink))
    assert ids_in(db) == ["4"]
    lake.put("a.csv", data=b"id,deleted\n4,maybe\n")
    assert "neither true nor false" in direct.fails("ExportFiles", lake.file("a.csv", sink=sink), 422)


def test_a_removed_parent_or_line_takes_its_rows(feed, db):
    db.run("CREATE TABLE {T} (id int, lines_n int)")
    sink = db.sink("upsert", keys="id,lines_n", parentKeys="id", unrollBy="lines")
    feed.ok([{"id": one, "lines": [{"n": 1}, {"n": 2}]} for one in (1, 2)], sink)
    feed.ok([{"id": 1, "gone": True}], sink | {"deleteWhere": {"gone": True}})
    feed.ok([{"id": 2, "lines": [{"n": 1, "gone": True}, {"n": 2}]}], sink | {"deleteWhere": {"lines_gone": True}})
    assert db.rows() == [(2, 2)]
