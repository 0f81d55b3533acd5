"""A row's result depends on that row alone."""

import pytest

ADDRESS = {"id": 1, "address": {"city": "Oslo"}}


@pytest.fixture
def upsert(app, api, db):
    """Loads records from one source, and gives the reply."""
    records = []
    server = api(lambda _: records)

    def upsert(*given, path="/items", sink=None, **options):
        records[:] = given
        sink = db.sink("upsert", keys="id") | (sink or {})
        return app.post("ExportApi", {"url": server.url + path, "pagination": "none", "sink": sink} | options).json()

    return upsert


@pytest.mark.slow
@pytest.mark.parametrize(
    "columns", [None, "id,address_city", ["id", {"source": "address.city", "name": "address_city"}]]
)
@pytest.mark.parametrize("partial", [False, True])
def test_a_cleared_object_is_the_same_with_or_without_neighbours(upsert, db, columns, partial):
    db.run("CREATE TABLE {T} (id int, address_city varchar(9) DEFAULT 'unknown', address_note varchar(9))")
    db.run("INSERT INTO {T} VALUES (1, NULL, 'mine')")
    options = {"columns": columns, "sink": {"partialRecords": partial}}
    for cleared, city in [({"address": None}, None), ({"address": ""}, None), ({}, "Oslo" if partial else "unknown")]:
        for neighbours in ([], [ADDRESS | {"id": 2}]):
            assert upsert(ADDRESS, **options)["ok"]
            assert upsert({"id": 1} | cleared, *neighbours, **options)["ok"]
            assert db.rows()[0] == (1, city, "mine"), (cleared, neighbours)


@pytest.mark.parametrize(
    ("first", "second", "is_cleared"),
    [
        ({"params": {"day": "2026-01-01", "limit": 50}}, {"params": {"day": "2026-01-02"}}, True),
        ({"params": {"fields": "id,address"}}, {"params": {"fields": "id,name,address"}}, True),
        ({"sink": {"writeBehavior": "replace", "keys": ""}}, {}, True),
        ({"params": {"fields": "id,address"}}, {"params": {"fields": "id,name"}}, False),
        ({"params": {"fields": "id,address"}}, {}, False),
        ({}, {"params": {"fields": "id,name"}}, False),
        ({"params": {"date": "30.12.2026", "id__gt": 5}}, {"params": {"date": "31.12.2026", "id__gt": 9}}, True),
        ({"params": {"$filter": "version gt 5"}}, {"params": {"$filter": "version gt 9"}}, True),
        ({"params": {"fields": "summary"}}, {"params": {"fields": "summary"}}, True),
        ({"params": {"fields": "summary"}}, {"params": {"fields": "stats"}}, False),
        ({"params": {"fields": "address.city,address.zip"}}, {"params": {"fields": "address.zip"}}, False),
        ({"params": {"skip_fields": "none"}}, {"params": {"skip_fields": "address"}}, False),
        ({"params": {"to": "USD"}}, {"params": {"to": "GBP"}}, False),
        ({"path": "/boards/1234567890"}, {"path": "/boards/1987654321"}, False),
        ({}, {"columns": "id"}, False),
        ({}, {"path": "/others"}, False),
        ({"params": {"view": "addresses"}}, {"params": {"view": "names"}}, False),
    ],
)
def test_only_what_this_source_fed_and_still_selects_is_cleared(upsert, db, first, second, is_cleared):
    db.run("CREATE TABLE {T} (id int, address_city varchar(9))")
    assert upsert(ADDRESS, **first)["ok"] and upsert({"id": 1}, **second)["ok"]
    assert db.rows() == [(1, None if is_cleared else "Oslo")]


def test_partial_records_of_one_row_all_count_in_their_order(upsert, db, jobs):
    db.run("CREATE TABLE {T} (id int, a varchar(9), b varchar(9))")
    changes = [{"id": 1, "at": 3, "a": "last"}, {"id": 1, "at": 1, "a": "first"}, {"id": 1, "at": 2, "b": "only"}]
    incremental = {"cursorField": "at", "parameter": "since"}
    assert upsert(*changes, sink={"partialRecords": True}, incremental=incremental)["ok"]
    assert db.rows() == [(1, "last", "only")]


def test_nanoseconds_tell_which_row_is_newer(upsert, db, jobs):
    db.run("CREATE TABLE {T} (id int, v varchar(9))")
    for field, at in [("at", "2026-01-01T00:00:00.00000000{}Z".format), ("ns", (1767225600 * 10**9).__add__)]:
        rows = [{"id": 1, field: at(2), "v": f"new {field}"}, {"id": 1, field: at(1), "v": "old"}]
        assert upsert(*rows, incremental={"cursorField": field, "parameter": "since"})["ok"]
        assert db.rows() == [(1, f"new {field}")]


@pytest.fixture
def caseless(db):
    """A text type that ignores letter case."""
    if db.engine.name == "postgresql":
        db.run(f"CREATE COLLATION {db.schema}ci (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    collation = {"sqlite": "NOCASE", "postgresql": f"{db.schema}ci", "mssql": "Latin1_General_CI_AS"}[db.engine.name]
    return f"varchar(9) COLLATE {collation}"


@pytest.mark.parametrize("in_one_run", [False, True])
def test_keys_that_match_only_by_collation(upsert, db, caseless, in_one_run):
    db.run(f"CREATE TABLE {{T}} (id {caseless} PRIMARY KEY, v int)")
    earlier, rows = [{"id": "AAb", "v": 1}], [{"id": "AAB", "v": 2}]
    assert in_one_run or upsert(*earlier)["ok"]
    rows = earlier * in_one_run + rows
    assert upsert(*rows)["error"]["code"] == "KeysCollide"
    assert db.rows("v") == ([] if in_one_run else [(1,)])
    assert upsert(*rows, allow="KeysCollide")["ok"]
    assert db.rows("v") == [(2,)]


def test_keys_that_differ_in_case_are_two_rows_where_the_column_tells_them_apart(upsert, db):
    assert upsert({"id": "AAb", "v": 1}, sink={"autoCreate": True})["ok"] and upsert({"id": "AAB", "v": 2})["ok"]
    assert len(db.reflected()) == 2


def test_fields_that_differ_in_case_fill_one_column(upsert, db):
    db.run("CREATE TABLE {T} (id int, email varchar(9))")
    assert upsert({"id": 1, "email": "a"}, {"id": 2, "Email": "b"})["ok"]
    assert db.rows() == [(1, "a"), (2, "b")]
    assert upsert({"id": 1, "email": "a", "Email": "b"})["error"]["code"] == "ColumnClash"


def test_a_late_older_version_does_not_replace_a_newer(upsert, db, jobs):
    db.run("CREATE TABLE {T} (id int, v varchar(9))")
    newer, older = ({"id": 1, "at": f"2026-01-01T00:00:00.{n}Z", "v": v} for n, v in ((5, "newer"), (2, "older")))
    for rows in ([newer], [newer, older]):
        assert upsert(*rows, incremental={"cursorField": "at", "parameter": "since"})["ok"]
    assert db.rows() == [(1, "newer")]


def test_children_of_a_parent_that_comes_again_are_read_again(app, api, db, jobs):
    lines = []
    server = api(
        lambda request: {"items": [{"id": 1, "day": "2026-01-01"}] if request.path == "/" else lines, "next": None}
    )
    request = {
        "url": server.url,
        "incremental": {"cursorField": "day", "parameter": "since"},
        "forEach": {"url": "/{id}"},
    }
    for lines[:] in ([], [{"id": 1, "n": 1}], [{"id": 1, "n": 9}]):
        app.ok("ExportApi", request | {"sink": db.sink("upsert", keys="id", autoCreate=True)})
    assert db.reflected() == [{"id": 1, "n": 9}]
