"""A slow run that commits after one that read its source later."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from factotum.sinks.tables import overlaps
from tests.table_support import on_one_database, on_postgres

UPSERT = {"writeBehavior": "upsert", "keys": "id"}
REPLACE = {"writeBehavior": "replace"}


@pytest.fixture
def race(direct, api, db):
    """Runs the second load, from start to end, while the first waits for its page. Gives the first's error code."""
    db.run("CREATE TABLE {T} (id int, day int, v varchar(9), w varchar(9))")

    def race(slow_rows, slow_sink, quick_rows, quick_sink, **options):
        is_reading, may_answer = threading.Event(), threading.Event()

        def handle(request):
            if request.query["day"] == "2026-01-02":
                return quick_rows
            is_reading.set()
            assert may_answer.wait(30)
            return slow_rows

        def request(day, sink):
            own = {"params": {"day": day}, "sink": db.sink("") | sink, "runId": day}
            return {"url": url, "pagination": "none"} | own | options

        url = api(handle).url
        with ThreadPoolExecutor(1) as pool:
            slow = pool.submit(direct.post, "ExportApi", request("2026-01-01", slow_sink))
            assert is_reading.wait(30)
            try:
                direct.ok("ExportApi", request("2026-01-02", quick_sink))
            finally:
                may_answer.set()
            return slow.result().json().get("error", {}).get("code")

    return race


def rows(value, *ids, day=1):
    return [{"id": one, "day": day, "v": value} for one in ids]


@pytest.mark.parametrize("slow", [REPLACE, UPSERT | {"deleteMissing": "all"}], ids=["replace", "all"])
@pytest.mark.parametrize("quick", [UPSERT, REPLACE, {"writeBehavior": "append"}], ids=["upsert", "replace", "append"])
@on_one_database
def test_l10_a_slow_full_load_does_not_undo_a_newer_write(race, db, slow, quick):
    assert race(rows("old", 1, 2), slow, rows("new", 2, 3), quick, allow="BoundedByTime") == "NewerRunWon"
    assert db.rows("id, v") == [(2, "new"), (3, "new")]


@on_one_database
def test_a_newer_run_that_had_no_rows_is_in_nobodys_way(race, db):
    assert race(rows("old", 1), REPLACE, [], UPSERT) is None
    assert db.rows("id, v") == [(1, "old")]


@pytest.mark.parametrize("shared", [(), (2,)], ids=["no row", "one row"])
def test_l10_two_upserts_with_dates_typed_in_both_load_and_the_newer_rows_stay(race, db, shared):
    db.run("INSERT INTO {T} (id, v) VALUES (1, 'first'), (3, 'first')")
    assert race(rows("old", 1, *shared), UPSERT, rows("new", 3, *shared), UPSERT) is None
    assert db.rows("id, v") == [(1, "old"), *((one, "new") for one in shared), (3, "new")]


def test_the_older_upsert_still_sets_the_columns_that_the_newer_did_not(race, db):
    assert race([{"id": 1, "v": "old", "w": "old"}], UPSERT, [{"id": 1, "v": "new"}], UPSERT) is None
    assert db.rows("id, v, w") == [(1, "new", "old")]


@on_one_database
def test_the_older_upsert_neither_brings_back_nor_removes_what_the_newer_wrote(race, db):
    flagged = UPSERT | {"deleteWhere": {"v": "gone"}}
    assert race(rows("old", 1) + rows("gone", 2), flagged, rows("gone", 1) + rows("new", 2), flagged) is None
    assert db.rows("id, v") == [(2, "new")]


@on_one_database
@pytest.mark.parametrize(("parent", "code"), [(1, "NewerRunWon"), (2, None)])
def test_children_conflict_only_under_one_parent(race, db, parent, code):
    children = UPSERT | {"keys": "id,v", "parentKeys": "id", "unrollBy": "v"}
    assert race([{"id": 1, "v": ["old"]}], children, [{"id": parent, "v": ["new"]}], children) == code
    assert db.rows("id, v") == ([(1, "new")] if code else [(1, "old"), (2, "new")])


@pytest.mark.parametrize("way", [REPLACE, UPSERT | {"deleteMissing": "all"}], ids=["replace", "all"])
@pytest.mark.parametrize(
    ("slow", "quick", "code"),
    [
        (1, 2, None),
        ({"from": 0, "to": 2}, {"from": 2, "to": 3}, None),
        ([1, 5], {"from": 2, "to": 5}, None),
        ([1, 2], 2, "NewerRunWon"),
        ({"from": 1, "to": 10}, {"from": 2, "to": 3}, "NewerRunWon"),
    ],
    ids=str,
)
@on_one_database
def test_runs_conflict_only_if_their_conditions_overlap(race, db, way, slow, quick, code):
    first, second = (way | {"replaceWhere": {"day": day}} for day in (slow, quick))
    assert race(rows("old", 1), first, rows("new", 2, day=2), second) == code
    assert db.rows("id") == ([(2,)] if code else [(1,), (2,)])


@on_one_database
def test_past_the_limit_on_keys_a_newer_run_counts_as_writing_any_row(race, db, monkeypatch):
    monkeypatch.setattr(overlaps, "_MOST_KEYS", 2)
    assert race(rows("old", 1), UPSERT, rows("new", 2, 3, 4), UPSERT) == "NewerRunWon"
    assert db.run("SELECT count(*) FROM factotum_ledger WHERE entry LIKE 'keys-%'") == [(0,)]


@on_one_database
def test_the_ledger_keeps_only_recent_writes_and_a_bounded_number_of_keys(direct, api, db, monkeypatch):
    def count(prefix):
        return db.run(f"SELECT count(*) FROM factotum_ledger WHERE entry LIKE '{prefix}-%'")[0][0]

    monkeypatch.setattr(overlaps, "_MOST_KEYS", 4)
    request = {"url": api(rows("a", 1, 2)).url, "pagination": "none", "sink": db.sink("", autoCreate=True) | UPSERT}
    for _ in range(3):
        direct.ok("ExportApi", request)
    assert (count("write"), count("keys")) == (3, 2)
    db.run("UPDATE factotum_ledger SET read_at = '2026-01-01T00:00:00+00:00'")
    direct.ok("ExportApi", request)
    assert (count("write"), count("keys")) == (1, 1)


@on_postgres
@pytest.mark.parametrize(("day", "code"), [(1, "NewerRunWon"), (2, None)])
def test_l10_postgresql_keeps_the_same_record_of_writes(race, db, day, code):
    first, second = (REPLACE | {"replaceWhere": {"day": day}} for day in (1, day))
    assert race(rows("old", 1), first, rows("new", 2, day=day), second) == code
    assert db.rows("id") == ([(2,)] if code else [(1,), (2,)])
