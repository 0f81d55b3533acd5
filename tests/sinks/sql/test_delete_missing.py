"""`deleteMissing` deletes what a full read lacks, or is red."""

from decimal import Decimal

import pytest
import requests

from factotum.sinks.sql import claims
from sandbox.delta import UserChanges
from sandbox.directory import make_user
from sandbox.server import Response
from tests.table_support import advice, on_one_database, on_postgres, upsert_sink, words

OP = "ExportApi"


def items(*ids):
    return [{"id": one} for one in ids]


def ids_in(db):
    return [one for (one,) in db.rows("id")]


@pytest.fixture
def sink(db):
    db.run("CREATE TABLE {T} (id int)")
    return db.sink("upsert", keys="id", deleteMissing=True)


@on_one_database
def test_only_this_loads_own_rows_go(feed, db, sink):
    db.run("INSERT INTO {T} VALUES (8), (9)")
    assert feed.ok(items(1, 2, 9), sink)["warnings"] == []
    feed.ok(items(5), sink, path="/items?region=north", loadName="north")
    feed.ok(items(6), sink | {"deleteMissing": False}, path="/others")
    assert feed.ok(items(1), sink, dryRun=True)["dryRun"] and ids_in(db) == [1, 2, 5, 6, 8, 9]
    assert feed.ok(items(1), sink, columns="id", runId="another")["outputs"][0]["rowsRemoved"] == 2
    assert ids_in(db) == [1, 5, 6, 8]
    db.run("INSERT INTO {T} VALUES (2)")
    feed.ok(items(1), sink)
    assert ids_in(db) == [1, 2, 5, 6, 8]


@pytest.mark.parametrize("first_to_lose_it", ["north", "south"])
def test_a_row_of_two_loads_goes_when_both_lack_it(feed, db, sink, first_to_lose_it):
    own = {"north": 1, "south": 3}
    for name in own:
        feed.ok(items(own[name], 2), sink, path=f"/{name}", loadName=name)
    for name, left in zip(sorted(own, key=first_to_lose_it.__ne__), ([1, 2, 3], [1, 3]), strict=True):
        feed.ok(items(own[name]), sink, path=f"/{name}", loadName=name)
        assert ids_in(db) == left


@pytest.mark.sweep("sqlite-order0-False", "sqlite-order1-True")
@pytest.mark.parametrize("incremental", [False, True])
@pytest.mark.parametrize("order", [("store1", "store2"), ("store2", "store1")])
@on_one_database
def test_l14_a_row_that_moves_to_another_loads_folder_is_kept(direct, lake, db, sink, incremental, order):
    def load(store, *ids):
        lake.put(f"{store}/a.csv", data="\n".join(["id", *map(str, ids)]).encode())
        more = {"incremental": True, "reset": True} if incremental else {"loadName": store}
        direct.ok("ExportFiles", lake.at(store, sink=sink) | more)

    load("store1", 1, 2), load("store2", 3)
    for store in order:
        load(store, *{"store1": [1], "store2": [2, 3]}[store])
    assert ids_in(db) == [1, 2, 3]
    load("store2", 3)
    assert ids_in(db) == [1, 3]


@on_one_database
def test_l3_a_file_with_a_date_in_its_name(direct, lake, db, sink):
    def load(day, *ids, **changes):
        lake.put(f"staff_{day}.csv", data="\n".join(["id", *map(str, ids)]).encode())
        return direct.post("ExportFiles", lake.file(f"staff_{day}.csv", sink=sink) | changes).json()

    assert load("2026-01-01", 1, 2, 3)["ok"]
    message = load("2026-01-02", 1, 2)["error"]["message"]
    assert '"deleteMissing": "all"' in message and ids_in(db) == [1, 2, 3]
    assert load("2026-01-02", 1, 2, **advice(message))["ok"] and ids_in(db) == [1, 2]
    assert load("2026-01-03", 1, **advice(message))["error"]["code"] == "LoadDiffers"
    assert load("2026-01-03", 1, sink=sink | {"deleteMissing": "all"})["ok"] and ids_in(db) == [1]


@on_one_database
@pytest.mark.parametrize("name", [None, "staff"])
def test_l3_values_in_another_order(direct, api, db, sink, name):
    rows = {"/eu": items(1, 2), "/us": items(3)}
    request = {"url": api(lambda sent: rows[sent.path]).url + "/{region}", "pagination": "none", "sink": sink}
    direct.ok(OP, request | {"values": {"region": ["eu", "us"]}, "loadName": name})
    rows["/eu"].pop()
    request |= {"values": {"region": ["us", "eu"]}, "loadName": name}
    direct.ok(OP, request | ({} if name else advice(direct.fails(OP, request, 409))))
    assert ids_in(db) == [1, 3]


@on_one_database
def test_a_reset_deletes_only_among_the_values_that_it_reads(direct, api, db, sink):
    rows = {"/eu": items(1, 2), "/us": items(3, 4)}
    url = api(lambda sent: rows[sent.path]).url + "/{region}"

    def reset(*regions):
        cursor = {"incremental": {"cursorField": "id", "parameter": "since"}, "reset": True}
        direct.ok(OP, {"url": url, "pagination": "none", "sink": sink, "values": {"region": regions}} | cursor)
        return ids_in(db)

    reset("eu"), reset("us")
    rows["/eu"].pop(), rows["/us"].pop()
    assert (reset("eu"), reset("us", "eu")) == ([1, 3, 4], [1, 3])


def test_all_deletes_whoever_delivered_and_is_no_load(feed, db, sink):
    db.run("INSERT INTO {T} VALUES (8), (NULL)")
    feed.ok(items(1, 2), sink, path="/others")
    reply = feed.ok(items(1, 3), sink | {"deleteMissing": "ALL"})
    assert (reply["outputs"][0]["rowsRemoved"], "loadId" in reply, ids_in(db)) == (3, False, [1, 3])
    assert '"minRows": 0' in feed.fails([], sink | {"deleteMissing": "all"})
    assert 'true, false or "all"' in feed.fails([], sink | {"deleteMissing": "some"}, 400)


@on_one_database
def test_rows_from_before_the_sink_had_it_are_not_left_in_silence(feed, db, sink):
    feed.ok(items(1, 2, 3), sink | {"deleteMissing": False})
    assert feed.fails(items(1, 2), sink, 409).startswith("RowsUnclaimed") and ids_in(db) == [1, 2, 3]
    feed.ok(items(1, 2), sink | {"deleteMissing": "all"})
    feed.ok(items(1, 2), sink)
    feed.ok(items(1), sink)
    assert ids_in(db) == [1]


@pytest.mark.parametrize("mode", [True, "all"])
@pytest.mark.parametrize(("had", "has", "is_red"), [(100, 1, False), (202, 101, False), (201, 100, True)])
@on_one_database
def test_over_half_and_over_100_is_red_until_it_is_allowed(feed, db, sink, mode, had, has, is_red):
    sink |= {"deleteMissing": mode}
    feed.ok(items(*range(had)), sink)
    later = items(*range(has), *range(1000, 1500))  # new rows do not make the loss any smaller
    if is_red:
        assert feed.fails(later, sink).startswith("TooManyDeletes") and len(ids_in(db)) == had
    feed.ok(later, sink, allow="TooManyDeletes" if is_red else None)
    assert len(ids_in(db)) == len(later)


@on_one_database
def test_it_needs_no_host_storage(feed, db, sink, monkeypatch):
    monkeypatch.delenv("AzureWebJobsStorage")
    feed.ok(items(1, 2), sink)
    feed.ok(items(1), sink)
    assert ids_in(db) == [1]


@pytest.mark.parametrize("other", [{"writeBehavior": "replace", "keys": None}, {}], ids=["replace", "upsert"])
def test_a_row_that_another_source_delivered_since_stays(feed, db, sink, other):
    feed.ok(items(1, 2), sink)
    feed.ok(items(2, 3), sink | {"deleteMissing": False} | other, path="/others")
    feed.ok(items(1), sink)
    assert ids_in(db) == [1, 2, 3]


@on_one_database
def test_a_row_that_the_same_source_updated_by_its_cursor_still_goes(feed, db, sink):
    feed.ok(items(1, 2), sink)
    feed.ok(items(2), sink | {"deleteMissing": False}, incremental={"cursorField": "id", "parameter": "since"})
    feed.ok(items(1), sink)
    assert ids_in(db) == [1]


def test_long_and_composite_keys(feed, db):
    db.run("CREATE TABLE {T} (a varchar(900), b varchar(9), v int)")
    sink = db.sink("upsert", keys="a,b", deleteMissing=True)
    long = 'é"\\' * 250
    keys = [("x/y", "z"), ("x", "y/z"), (long + "1", "k"), (long + "2", "k"), ('x","', ""), ("x", '","'), ("X", "z")]
    records = [{"a": a, "b": b, "v": number} for number, (a, b) in enumerate(keys)]
    feed.ok(records, sink)
    feed.ok(records[1::2], sink | {"keys": "B,A"})
    assert db.rows("v") == [(1,), (3,), (5,)]


def test_keys_of_any_type_and_in_any_spelling(feed, db):
    types = {"n": "decimal(9,2)", "day": "date", "at": "datetimeoffset", "ok": "boolean", "x": "double"}
    sink = db.sink("upsert", keys=list(types), deleteMissing=True, autoCreate=True, columnTypes=types)
    first = {"n": 1, "day": "2026-01-31", "at": "2026-01-31T10:00:00.5+01:00", "ok": True, "x": Decimal("1E-7"), "v": 1}
    feed.ok([first, first | {"ok": False, "v": 2}], sink)
    feed.ok([first | {"n": "1.00", "at": "2026-01-31T09:00:00.500Z", "ok": 1, "v": 3}], sink)
    assert [row["v"] for row in db.reflected()] == [3]
    feed.ok([first | {"n": 2, "v": 4}], sink)
    assert [row["v"] for row in db.reflected()] == [4]


@on_one_database
def test_rows_are_still_known_after_their_key_has_widened(feed, db):
    sink = db.sink("upsert", keys="id", deleteMissing=True, autoCreate=True)
    feed.ok(items(1, 2), sink)
    feed.ok(items(1, "a"), sink)
    assert sorted(row["id"] for row in db.reflected()) == ["1", "a"]


def test_more_rows_go_than_one_page_of_ids_holds(feed, db, sink, monkeypatch):
    monkeypatch.setattr(claims, "_PAGE", 50)
    feed.ok(items(*range(120)), sink)
    assert feed.ok(items(7), sink, allow="TooManyDeletes")["outputs"][0]["rowsRemoved"] == 119
    assert ids_in(db) == [7]


@on_one_database
@pytest.mark.parametrize("columns", [None, "id"])
def test_an_empty_read_deletes_only_with_min_rows_0(feed, db, sink, columns):
    feed.ok(items(1, 2), sink, columns=columns)
    assert '"minRows": 0' in feed.fails([], sink, columns=columns)
    assert ids_in(db) == [1, 2]
    feed.ok([], sink, minRows=0, columns=columns)
    assert ids_in(db) == []


@on_one_database
def test_with_incremental_only_a_full_read_deletes(feed, db, sink):
    def load(*ids, **options):
        records = [{"id": one, "at": one} for one in ids]
        feed.ok(records, sink, incremental={"cursorField": "at", "parameter": "since"}, **options)
        return ids_in(db)

    assert load(1, 2) == [1, 2]
    assert load(3, 4) == load() == [1, 2, 3, 4]
    assert load(1, 4, reset=True) == [1, 4]


@on_one_database
@pytest.mark.parametrize("mode", [True, "all"])
def test_l13_only_a_skipped_parents_children_are_spared(direct, api, db, mode):
    db.run("CREATE TABLE {T} (id int, parent_id int, parent_name varchar(9))")
    parents = [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]
    children = {"/1": items(10, 11), "/2": items(20)}
    server = api(lambda request: {"items": parents, "next": None} if request.path == "/" else children[request.path])
    each = {"url": "/{id}", "skipStatuses": 404, "pagination": "none", "parentFields": "id,name"}
    request = {"url": server.url, "forEach": each, "sink": db.sink("upsert", keys="id", deleteMissing=mode)}
    direct.ok(OP, request)
    children, parents[1]["name"] = {"/1": items(10), "/2": Response(404)}, "renamed"
    direct.ok(OP, request)
    assert ids_in(db) == [10, 20]
    children["/2"] = []
    direct.ok(OP, request)
    assert ids_in(db) == [10]


@on_one_database
def test_l13_a_skipped_child_is_red_if_rows_would_go_and_nothing_shows_whose_they_are(direct, api, db, sink):
    children = {"/1": items(10), "/2": items(20), "/3": Response(404)}
    server = api(lambda sent: {"items": items(1, 2, 3), "next": None} if sent.path == "/" else children[sent.path])
    request = {"url": server.url, "forEach": {"url": "/{id}", "skipStatuses": 404, "pagination": "none"}, "sink": sink}
    direct.ok(OP, request), direct.ok(OP, request)
    children["/2"] = Response(404)
    assert "parentFields" in direct.fails(OP, request, 422)
    request["forEach"] |= {"parentFields": "id"}
    request["sink"] |= {"autoCreate": True, "deleteMissing": "all"}
    assert "no child is skipped" in direct.fails(OP, request, 422)  # the rows that are there have no parent's id yet
    children["/2"], children["/3"] = items(20), []
    direct.ok(OP, request)
    children["/2"] = Response(404)
    direct.ok(OP, request)
    assert ids_in(db) == [10, 20]


@on_one_database
@pytest.mark.parametrize(
    ("page", "options"),
    [
        ({"items": items(1), "next": None, "total": 2}, {"allow": "TotalMismatch"}),
        ({"items": items(1), "next": None, "total": 2}, {"checkTotal": False}),
        (
            {"items": items(1), "next": None, "errors": [{"message": "a shard is down"}]},
            {"allow": "SourceReportedError"},
        ),
        ({"items": items(1), "has_more": True}, {"pagination": "none", "checkTotal": False}),
        ({"items": items(1)}, {}),
    ],
    ids=["an allowed total", "an unchecked total", "an allowed error", "one page of more", "an unproved end"],
)
def test_l13_an_allowed_loss_or_an_unproved_end_is_red_if_rows_would_go(feed, db, sink, page, options):
    feed.ok(items(1, 2), sink)
    assert feed.fails(page, sink, **{"pagination": None} | options).startswith("DeletesUnproved")
    assert ids_in(db) == [1, 2]
    feed.ok({"items": items(1), "next": None, "total": 1}, sink, **{"pagination": None} | options)
    assert ids_in(db) == [1]


@on_one_database
def test_children_stay_where_the_array_is_absent(feed, db):
    db.run("CREATE TABLE {T} (id int, tags varchar(9))")
    sink = db.sink("upsert", keys="id,tags", unrollBy="tags", deleteMissing=True)
    feed.ok([{"id": number, "tags": ["a"]} for number in (1, 2, 3)], sink)
    later = [{"id": 1, "tags": ["a"]}, {"id": 2}]
    assert "parentKeys" in feed.fails(later, sink) and ids_in(db) == [1, 2, 3]
    feed.ok(later, sink | {"parentKeys": "id"})
    assert ids_in(db) == [1, 2]
    feed.ok([{"id": 1, "tags": []}], sink | {"parentKeys": "id"})
    assert ids_in(db) == []


@on_one_database
def test_a_graph_collection(direct, directory, db):
    request = {"select": "id,mail", "sink": db.sink("upsert", keys="id", deleteMissing=True, autoCreate=True)}
    direct.ok("ExportGraph", request)
    directory.users.remove(make_user(3))
    assert direct.ok("ExportGraph", request)["outputs"][0]["rowsRemoved"] == 1
    assert {row["id"] for row in db.reflected()} == {user["id"] for user in directory.users}


@on_one_database
@pytest.mark.parametrize("bound", [{"fiscal_year": 2026}, {"payment_days": 30}])
def test_l15_what_only_seems_a_bound_is_accepted_with_a_condition_or_allow(feed, db, bound):
    db.run("CREATE TABLE {T} (id int, kind int)")
    sink = db.sink("upsert", keys="id", deleteMissing=True)
    rows = [{"id": one, "kind": 1} for one in (1, 2, 3)]
    assert "BoundedByTime" in feed.fails(rows, sink, 400, params=bound)
    feed.ok(rows, sink, params=bound, allow="BoundedByTime")
    feed.ok(rows[:2], sink, params=bound, allow="BoundedByTime")
    assert ids_in(db) == [1, 2]
    feed.ok(rows[:1], sink | {"replaceWhere": {"kind": 1}}, params=bound)
    assert ids_in(db) == [1]


@on_one_database
def test_rows_from_a_run_in_between_that_lacked_it_are_not_left_in_silence(feed, db, sink):
    feed.ok(items(1, 2), sink)
    feed.ok(items(1, 2), sink | {"deleteMissing": False})
    feed.ok(items(1), sink)
    feed.ok(items(1, 3), sink | {"deleteMissing": False})
    assert feed.fails(items(1), sink, 409).startswith("RowsUnclaimed") and ids_in(db) == [1, 3]


@on_one_database
def test_an_array_that_no_record_has_any_more_is_red(feed, db):
    sink = db.sink("upsert", keys="id,tags", parentKeys="id", unrollBy="tags", deleteMissing="all", autoCreate=True)
    feed.ok([{"id": 1, "tags": ["a"]}], sink)
    assert "correct unrollBy" in feed.fails([{"id": 1, "labels": ["b"]}], sink)
    assert db.rows() == [(1, "a")]


@on_one_database
def test_a_deltas_full_read_that_lacks_most_rows_is_red(direct, world, graph, db):
    users = UserChanges(page_size=500)
    world.graph.routes += users.routes()
    for number in range(150):
        users.put(str(number), displayName="A")
    request = {"select": "displayName", "incremental": True, "sink": db.sink("upsert", keys="id", autoCreate=True)}
    direct.ok("ExportGraph", request)
    for number in range(1, 150):
        users.remove(str(number))
    assert "149 of 150" in direct.fails("ExportGraph", request | {"reset": True}, 422)
    assert direct.ok("ExportGraph", request)["outputs"][0]["rowsRemoved"] == 149  # each is a removal that Graph reports


@on_one_database
def test_a_forgotten_load_keeps_no_row_alive(app, feed, db, sink):
    feed.ok(items(1, 2), sink, path="/north", loadName="north")
    feed.ok(items(2, 3), sink, path="/south", loadName="south")
    assert requests.delete(f"{app.url}/api/Loads/north").ok
    feed.ok(items(3), sink, path="/south", loadName="south")
    assert ids_in(db) == [1, 3]


@on_one_database
def test_a_live_row_that_page_numbers_skipped_is_not_deleted(direct, api, db):
    ids, is_busy = [1, 2, 3, 4, 5], []

    def page(request):
        offset = 2 * max(int(request.query.get("page", 1)) - 1, 0)
        items = [{"id": one} for one in ids[offset : offset + 2]]
        if is_busy and 1 in ids:
            ids.remove(1)  # just after the first page
        return {"items": items}

    request = {
        "url": api(page).url + "/x?limit=2&page=1",
        "pagination": {"type": "page", "parameter": "page", "start": 1},
        "sink": upsert_sink(db, deleteMissing=True),
    }
    direct.ok("ExportApi", request)
    assert words(db) == list("12345")
    is_busy.append(True)
    reply = direct.post("ExportApi", request)
    assert reply.status_code == 200 and words(db) == list("12345")
    direct.ok("ExportApi", request)
    assert words(db) == list("2345")


@on_one_database
def test_a_row_that_another_tenant_upserted_stays(feed, db):
    own = {"sink": upsert_sink(db, deleteMissing=True), "headers": {"X-Tenant": "a"}}
    feed.ok([{"id": 1, "v": "a"}, {"id": 2, "v": "b"}], **own)
    feed.ok([{"id": 2, "v": "b"}], upsert_sink(db), headers={"X-Tenant": "b"})
    feed.ok([{"id": 1, "v": "a"}], **own)
    assert words(db) == ["1a", "2b"]


@on_postgres
def test_a_row_that_another_load_upserted_in_another_spelling_stays(feed, db):
    db.run("CREATE TABLE {T} (id numeric)")
    feed.ok([{"id": 1}, {"id": 2}], upsert_sink(db, deleteMissing=True))
    feed.ok([{"id": Decimal("2.0")}], upsert_sink(db), path="/other")
    feed.ok([{"id": 1}], upsert_sink(db, deleteMissing=True))
    assert len(db.rows()) == 2
