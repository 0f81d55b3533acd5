"""where, dropColumns, hashColumns and columnNames."""

import hmac
import json
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from factotum.core.text.words import snake_case
from sandbox.server import Response
from tests.file_support import xlsx
from tests.formats.calls import convert, refusal, write
from tests.formats.test_native_types import file_of
from tests.table_support import Feed, InProcessApp, on_one_database, on_sqlite_and_postgres, parquet, upsert_sink

KEY = "a-key-of-enough-characters"
PEOPLE = [
    {"id": 1, "Email": "ann@x.example", "home": {"city": "Oslo", "phone": "555"}, "kids": [{"email": "bo@x.example"}]},
    {"id": 2, "Email": "", "home": None, "kids": []},
]


def hashed(text):
    return hmac.new(KEY.encode(), text.encode(), "sha256").hexdigest()


@pytest.fixture
def feed(world, serve):
    return Feed(InProcessApp(""), serve)


@pytest.fixture
def hash_key(secret):
    return secret(KEY, hosts=None, tags={"hash-key": "true"})


@pytest.fixture
def rows(feed, lake):
    def run(records, **options):
        feed.reply = feed.ok(records, lake.file("out.jsonl"), minRows=0, **options)
        return lake.lines("out.jsonl")

    return run


def test_a_dropped_field_reaches_no_sink_and_no_sample(feed, lake):
    sinks, drop = [lake.file("raw.jsonl"), lake.file("flat.csv")], ["*email", "$.home.phone"]
    feed.ok(PEOPLE, sinks, dropColumns=drop)
    assert lake.lines("raw.jsonl") == [
        {"id": 1, "home": {"city": "Oslo"}, "kids": [{}]},
        {"id": 2, "home": None, "kids": []},
    ]
    assert lake.read("flat.csv") == b"id,home_city,kids\r\n1,Oslo,[{}]\r\n2,,[]\r\n"
    assert "x.example" not in json.dumps(feed.ok(PEOPLE, sinks, dropColumns=drop, dryRun=True))


def test_a_hash_is_keyed_and_leaves_blanks_alone(rows, hash_key):
    first, second = rows(
        PEOPLE, hashColumns=["email", "home", "kids[*].email"], dropColumns="home_phone", hashKey=hash_key
    )
    assert first == {
        "id": 1,
        "Email": hashed("ann@x.example"),
        "home": {"city": hashed("Oslo")},
        "kids": [{"email": hashed("bo@x.example")}],
    }
    assert second == PEOPLE[1]


def test_a_value_has_one_hash_in_every_format(files, hash_key):
    sources = {
        "a.csv": "id,day,price\n7,2026-01-31,12.50\n",
        "b.jsonl": '{"id": 7, "day": "2026-01-31", "price": 12.50}',
        "c.parquet": file_of({"id": [7.0], "day": [date(2026, 1, 31)], "price": [12.5]}),
        "d.xlsx": xlsx([["id", "day", "price"], [7, date(2026, 1, 31), 12.5]]),
    }
    expected = {"id": hashed("7"), "day": hashed("2026-01-31"), "price": hashed("12.5")}
    assert parquet(files.ok(sources, "out.parquet", hashColumns="*", hashKey=hash_key)).to_pylist() == [expected] * 4


def test_nested_parquet_is_treated_and_keeps_its_other_types(files, hash_key):
    columns = {
        "people": [[{"name": "Ann", "born": date(1990, 1, 31), "pin": 1}, None], None],
        "only": [{"pin": 1}, None],
        "tags": pa.array([[("pin", "1"), ("k", "v")], []], pa.map_(pa.string(), pa.string())),
        "ratio": [float("inf"), 0.5],
    }
    table = parquet(
        files.ok(
            {"a.parquet": file_of(columns)},
            "out.parquet",
            dropColumns="*pin",
            hashColumns="people.name",
            hashKey=hash_key,
        )
    )
    people = [{"name": hashed("Ann"), "born": date(1990, 1, 31)}, None]
    assert table.to_pylist() == [
        {"people": people, "tags_k": "v", "ratio": float("inf")},
        {"people": None, "tags_k": None, "ratio": 0.5},
    ]


def test_the_fields_of_a_parent_are_hashed_and_its_url_is_in_no_message(export, api, hash_key):
    children = {"/child/ann": [{"n": 1}]}
    server = api(lambda request: children.get(request.path, b"<html>") if "child" in request.path else [{"id": "ann"}])
    for_each = {"url": "/child/{id}", "parentFields": "id", "pagination": "none"}
    settings = {"forEach": for_each, "pagination": "none", "hashColumns": "parent_id", "hashKey": hash_key}
    assert export.rows(server, **settings) == [{"parent_id": hashed("ann"), "n": 1}]
    children["/child/ann"] = {"error": {"message": "no"}}
    assert "ann" not in export.fails(server, 422, **settings)


@pytest.mark.parametrize("setting", [{"dropColumns": "e-mail"}, {"where": {"e-mail": None}}], ids=["drop", "where"])
def test_a_name_that_has_never_matched_is_red(feed, lake, rows, setting):
    assert feed.fails(PEOPLE, lake.file("out.jsonl"), **setting).startswith(
        "UnknownField: No record has had a field that matches e-mail"
    )
    assert feed.fails(PEOPLE, lake.file("out.jsonl"), dryRun=True, **setting).startswith("UnknownField")
    assert lake.names() == [] and rows([], **setting) == []
    assert rows(PEOPLE, allow=["UnknownField"], **setting) == PEOPLE
    rows([{"id": 3, "e-mail": None}], **setting)
    assert rows(PEOPLE, **setting) == PEOPLE


@pytest.mark.slow
@pytest.mark.parametrize("setting", [{"dropColumns": "mail"}, {"where": {"mail": "a"}}], ids=["drop", "where"])
def test_a_renamed_field_is_red(feed, lake, rows, setting):
    rows([{"id": 1, "mail": "a"}, {"id": 2, "mail": None}], **setting)
    before, renamed = lake.read("out.jsonl"), [{"id": 1, "e_mail": "a"}]
    assert feed.fails(renamed, lake.file("out.jsonl"), minRows=0, **setting).startswith("FieldMissing: Every earlier")
    assert lake.read("out.jsonl") == before
    assert rows(renamed, **json.loads(json.dumps(setting).replace("mail", "e_mail"))) == [
        {"id": 1} if "dropColumns" in setting else renamed[0]
    ]
    rows([{"id": 1}], allow=["FieldMissing"], **setting)
    assert rows([{"id": 1}], **setting) == ([{"id": 1}] if "dropColumns" in setting else [])


@pytest.mark.slow
def test_a_heading_that_one_file_renames_is_red(files):
    files.rows({"a.csv": "id,mail\n1,a\n"}, dropColumns="mail")
    assert "no record in 'in/b.csv' has one" in files.fails({"b.csv": "id,e-mail\n2,b\n"}, dropColumns="mail")
    assert files.rows({"b.csv": "id,e-mail\n2,b\n"}, dropColumns="*mail") == [{"id": "2"}]


def test_a_hash_key_is_tagged_by_its_owner_and_never_sent(feed, lake, secret, world, rows):
    key, sink = secret(KEY), lake.file("out.jsonl")
    assert '"hash-key=true"' in feed.fails(PEOPLE, sink, 403, hashColumns="id", hashKey=key)
    world.vault.set_tags(key["secretName"], {"hash-key": "true", "allowed-hosts": "127.0.0.1"})
    assert rows(PEOPLE, hashColumns="id", hashKey=key)[0]["id"] == hashed("1")
    assert "never sent" in feed.fails(PEOPLE, sink, 403, headers={"X-Key": key})
    assert "16 or more" in feed.fails(
        PEOPLE, sink, 403, hashColumns="id", hashKey=secret("short", tags={"hash-key": "true"})
    )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"hashColumns": "id"}, "go together"),
        ({"where": ""}, "give an object of columns"),
        ({"where": {"kids": 1}}, "where tests whole records"),
        ({"where": {"kids.email": "a"}}, "where tests whole records"),
        ({"dropColumns": "i*", "incremental": {"cursorField": "id", "parameter": "since"}}, "show the cursor"),
    ],
)
def test_what_could_mislead_is_refused(feed, lake, settings, words):
    assert words in feed.fails(PEOPLE, lake.file("{runId}.jsonl"), 400, runId="1", **settings)


def test_a_sink_that_takes_bytes_cannot_be_shaped(feed, lake):
    assert "dropColumns" in feed.fails(PEOPLE, lake.file("a.json", format="binary"), 400, dropColumns="email")


ORDERS = [
    {
        "id": 1,
        "Order Status": "open",
        "total": Decimal("9.50"),
        "day": "2026-01-01",
        "to": {"land": "NO"},
        "paid": True,
    },
    {"id": 2, "Order Status": "paid", "total": 10, "day": "2026-01-02T00:00:00Z", "to": None, "paid": False},
    {"id": 3, "Order Status": None, "total": "100"},
]


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ({"order status": ["open", "paid"]}, [1, 2]),
        ({"order_status": None}, [3]),
        ({"total": {"from": 10}}, [2, 3]),
        ({"total": 9.5, "paid": True}, [1]),
        ({"day": {"from": "2026-01-01", "to": "{runTime:yyyy-MM-dd}"}}, [1]),
        ({"to.land": "NO"}, [1]),
        ({"to_land": None}, [2, 3]),
        ({"id": "2"}, [2]),
    ],
)
def test_where_keeps_the_matching_records(rows, feed, where, ids):
    assert [row["id"] for row in rows(ORDERS, where=where, runTime="2026-01-02T09:00:00Z")] == ids
    assert (feed.reply["rowsRead"], feed.reply["rowsFiltered"]) == (3, 3 - len(ids))


def test_where_reads_a_file_s_values_by_their_declared_types(files):
    source = {"a.csv": "Tag;Betrag;Art\n31.01.2026;1.234;a\n01.02.2026;1.234;a\n02.02.2026;999;a\nSumme;x;b\n"}
    settings = {
        "where": {"day": {"from": "2026-02-01"}, "Betrag": {"from": 1000}, "Art": "a"},
        "columns": [{"source": "Tag", "name": "day"}, "Betrag"],
        "columnTypes": {"day": {"type": "date", "format": "dd.MM.yyyy"}, "Betrag": "int64"},
    }
    assert "decimalSeparator" in files.fails(source, **settings)
    assert files.rows(source, decimalSeparator=",", **settings) == [{"day": "2026-02-01", "Betrag": 1234}]


def test_where_does_what_a_filter_in_collection_reference_cannot(files):
    source = {"a.csv": "id,name\n1,Ann\n2,Bo\n"}
    assert '"where"' in files.fails(source, 400, collectionReference="$[?(@.id == '1')]")
    assert files.rows(source, where={"id": "1"}) == [{"id": "1", "name": "Ann"}]


@on_one_database
def test_a_row_that_stops_matching_goes_only_under_delete_missing(feed, db):
    sink, where = upsert_sink(db, deleteMissing=True), {"state": "open"}
    feed.ok([{"id": 1, "state": "open"}, {"id": 2, "state": "open"}], sink, where=where, loadName="open")
    later = [{"id": 1, "state": "open"}, {"id": 2, "state": "paid"}]
    feed.ok(later, sink, where=where, loadName="open")
    assert db.rows("id") == [(1,)]
    assert feed.fails(later, sink, 409, where={"state": "paid"}, loadName="open").startswith("LoadDiffers")


@on_one_database
def test_an_incremental_upsert_with_where_needs_consent(feed, db):
    settings = {"where": {"land": "NO"}, "incremental": {"cursorField": "id", "parameter": "since"}}
    records = [{"id": 1, "land": "NO"}, {"id": 2, "land": "SE"}]
    assert '"allow": ["StaleRows"]' in feed.fails(records, upsert_sink(db), 400, **settings)
    assert feed.ok(records, upsert_sink(db), allow=["StaleRows"], **settings)["rowsFiltered"] == 1
    assert db.rows("id") == [(1,)]


OPEN = {"where": {"state": "open"}, "incremental": {"cursorField": "at", "parameter": "since"}}


def ticket(number, state, at, **more):
    return {"id": number, "state": state, "at": at} | more


def ids_in(db, *names):
    return sorted(tuple(row[name] for name in names or ["id"]) for row in db.reflected())


@on_sqlite_and_postgres
@pytest.mark.parametrize("mode", [True, "all"])
def test_an_incremental_run_removes_a_row_that_stops_matching(feed, db, mode):
    sink = upsert_sink(db, deleteMissing=mode)
    feed.ok([ticket(n, "open", 1) for n in (1, 2, 3, 4)], sink, **OPEN)
    only_filtered = [ticket(1, "paid", 2), ticket("no id", "paid", 2), ticket(None, "paid", 2), ticket(9, "paid", 2)]
    (output,) = feed.ok(only_filtered, sink, **OPEN)["outputs"]
    assert (output["rows"], output["rowsFiltered"], output["rowsRemoved"]) == (0, 4, 1)
    versions = [ticket(2, "paid", 4), ticket(2, "open", 3), ticket(3, "open", 4), ticket(3, "paid", 3)]
    feed.ok([*versions, ticket(1, "open", 4)], sink, **OPEN)
    assert ids_in(db) == [(1,), (3,), (4,)]
    feed.ok([ticket(1, "paid", 5), ticket(3, "paid", 5), ticket(4, "paid", 5)], sink, **OPEN)
    assert ids_in(db) == []


@pytest.mark.slow
@on_one_database
def test_a_renamed_field_deletes_no_row(feed, db):
    sink = upsert_sink(db, deleteMissing=True)
    feed.ok([ticket(1, "open", 1)], sink, **OPEN)
    assert feed.fails([{"id": 1, "status": "open", "at": 2}], sink, **OPEN).startswith("FieldMissing")
    assert ids_in(db) == [(1,)]


@on_one_database
def test_only_the_load_that_delivered_a_row_removes_it(feed, db):
    sink = upsert_sink(db, deleteMissing=True)
    paid = OPEN | {"where": {"state": "paid"}, "loadName": "paid"}
    for records in ([ticket(1, "open", 1), ticket(2, "paid", 1)], [ticket(1, "paid", 2), ticket(2, "paid", 2)]):
        feed.ok(records, sink, **paid)
        feed.ok(records, sink, **OPEN, loadName="open")
    assert ids_in(db, "id", "state") == [(1, "paid"), (2, "paid")]
    feed.ok([ticket(1, "void", 3)], sink, **paid)
    assert ids_in(db) == [(2,)]


@on_sqlite_and_postgres
def test_a_parent_that_stops_matching_takes_all_its_children(feed, db):
    sink = upsert_sink(db, keys=["id", "lines_no"], parentKeys="id", unrollBy="lines", deleteMissing=True)
    lines = [{"no": 1}, {"no": 2}, {"no": 3}]
    feed.ok([ticket(1, "open", 1, lines=lines), ticket(2, "open", 1, lines=lines[:1])], sink, **OPEN)
    (output,) = feed.ok([ticket(1, "paid", 2, lines=lines[:2])], sink, **OPEN)["outputs"]
    assert (output["rowsFiltered"], output["rowsRemoved"], ids_in(db, "id", "lines_no")) == (2, 3, [(2, 1)])


@on_one_database
def test_a_later_file_that_stops_matching_wins_in_a_full_read(files, db, hash_key):
    days = {"1.csv": "Id,State\na,open\nb,open\n", "2.csv": "Id,State\na,paid\n"}
    settings = {"where": {"state": "open"}, "orderBy": "name", "hashColumns": "id", "hashKey": hash_key}
    files.ok(days, upsert_sink(db, deleteMissing=True), columnNames="snake_case", **settings)
    assert ids_in(db) == [(hashed("b"),)]


@on_one_database
def test_an_output_accounts_for_every_row(feed, db, lake):
    records = [
        ticket(1, "open", 1),
        ticket(1, "open", 1),
        ticket(2, "paid", 1),
        ticket(3, "open", 0),
        ticket(4, "open", "x"),
    ]
    sink = upsert_sink(db, deleteWhere={"at": 0}, columnTypes={"at": "int64"})
    reply = feed.ok(records, sink, where={"state": "open"}, rejects={"sink": lake.file("{timestamp}.csv")})
    counts = {"rows": 3, "rowsRepeated": 1, "removalsRead": 1, "rowsFiltered": 1, "rowsRejected": 1}
    assert reply["outputs"][0].items() >= counts.items() and ids_in(db) == [(1,)]


@pytest.mark.parametrize(
    ("name", "snake"),
    [("Order ID", "order_id"), ("userIDs", "user_ids"), ("HTTPStatus", "http_status"), ("Größe (cm²)", "größe_cm²"), ("_key", "_key"), ("#", "_"), ("address1Line", "address1_line"), ("नाम", "नाम")],
)  # fmt: skip
def test_snake_case(name, snake):
    assert snake_case(name) == snake == snake_case(snake)


def test_snake_case_renames_all_but_the_names_that_are_given():
    records = [{"orderId": 1, "shipTo": {"Post Code": "007"}}]
    assert write("out.csv", records, columnNames="snake_case") == b"order_id,ship_to_post_code\r\n1,007\r\n"
    columns = ["ship_to_post_code", "orderId", {"source": "orderId", "name": "OwnName"}]
    picked = write(
        "out.csv", records, columnNames="snake_case", columns=columns, columnTypes={"order_id": "decimal(5,1)"}
    )
    assert picked == b"ship_to_post_code,order_id,OwnName\r\n007,1,1\r\n"


def test_several_headings_fill_one_column():
    files = {"a.csv": "id,Amount\n1,1.50\n", "b.csv": "id,Betrag\n2,2\n"}
    columns = ["id", *({"source": source, "name": "amount"} for source in ("Amount", "Betrag", "Montant"))]
    table = parquet(convert(files, "out.parquet", columns=columns, columnTypes={"amount": "decimal(5,2)"}))
    assert table.to_pydict() == {"id": ["1", "2"], "amount": [Decimal("1.5"), 2]}
    both = {"a.csv": "id,Amount,Betrag\n1,1,2\n"}
    assert refusal(convert, both, "out.csv", columns=columns).startswith(
        "ColumnClash: A record has both Amount and Betrag"
    )


def test_spellings_that_meet_in_snake_case_are_one_column_of_one_type():
    table = parquet(write("out.parquet", [{"userId": 1}, {"user_id": Decimal("2.5")}], columnNames="snake_case"))
    assert table.to_pydict() == {"user_id": [1, Decimal("2.5")]}


@on_one_database
def test_snake_case_fills_an_existing_table(feed, db):
    db.run("CREATE TABLE {T} (order_id int, ship_to text)")
    feed.ok([{"OrderID": 1, "shipTo": {"a": 1}}], db.sink("upsert", keys="order_id"), columnNames="snake_case")
    assert db.rows() == [(1, '{"a":1}')]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("headings", "name", "shape"),
    [
        (("id,Email", "Nr,E-Post"), "email", {"columns": ["id", {"source": "Nr", "name": "id"}, "Email", {"source": "E-Post", "name": "email"}]}),
        (("Order ID,Email Address", "orderId,EmailAddress"), "Email Address", {"columnNames": "snake_case"}),
    ],
    ids=["columns", "snake_case"],
)  # fmt: skip
def test_a_name_means_every_heading_that_fills_its_column(files, hash_key, headings, name, shape):
    source = {"a.csv": f"{headings[0]}\n1,ann\n", "b.csv": f"{headings[1]}\n2,bo\n"}
    rows = files.rows(source, hashColumns=[name], hashKey=hash_key, where={name: ["ann", "bo"]}, **shape)
    assert [list(row.values()) for row in rows] == [["1", hashed("ann")], ["2", hashed("bo")]]


@pytest.mark.slow
def test_a_protected_heading_that_comes_twice_is_red(files):
    source = {"a.csv": "id,email,email\n1,a,b\n"}
    assert files.fails(source, dropColumns="email").startswith("FieldRepeated: email_2 may be")
    assert files.rows(source, dropColumns="email,email_2") == [{"id": "1"}]


@pytest.mark.slow
def test_no_message_quotes_a_source_that_has_protected_fields(files, export, api):
    source = {"a.csv": "id,name\n1,Ann\n", "b.csv": "x,Bo Smith\ny,Cy\n"}
    assert "Bo Smith" not in files.fails(source, dropColumns="name")
    for status, ours, body in ((200, 422, {"errors": [{"email": "ann@x"}]}), (400, 502, {"error": "ann@x is taken"})):
        server = api(lambda _, status=status, body=body: Response(status, json.dumps(body).encode()))
        assert "ann@x" in export.fails(server, ours) and "ann@x" not in export.fails(server, ours, dropColumns="email")


@pytest.mark.slow
@on_one_database
def test_keys_that_are_hashed_in_another_way_are_red(feed, db, secret, hash_key):
    records, sink = [{"id": "ann"}], upsert_sink(db)
    other_key = secret(KEY + "2", hosts=None, tags={"hash-key": "true"})
    feed.ok(records, sink)
    assert "The key id is not hashed as in" in feed.fails(records, sink, 409, hashColumns="id", hashKey=hash_key)
    db.run("DELETE FROM {T}")
    for _ in range(2):
        feed.ok(records, sink, hashColumns="id", hashKey=hash_key)
    assert feed.fails(records, sink, 409, hashColumns="id", hashKey=other_key).startswith("TableBehind")
    assert feed.fails(records, sink, 409).startswith("TableBehind")
    assert ids_in(db) == [(hashed("ann"),)]


@on_one_database
def test_files_that_correct_each_other_need_consent_for_where(files, db):
    assert "StaleRows" in files.fails({"1.csv": "id\n1\n"}, 400, upsert_sink(db), where={"id": 1}, orderBy="name")
