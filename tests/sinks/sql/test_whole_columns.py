"""Columns are cast and sent whole, and give the results that one value at a time would give."""

import base64
import contextlib
import hashlib
import json
import threading
from decimal import Decimal

import pytest
import sqlalchemy as sa

from factotum.sinks.sql.dialects.registry import dialect_named
from factotum.table.cells import Cells
from tests.table_support import Feed, on_one_database, on_postgres, on_sqlite_and_postgres

GUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
ODD_TEXTS = ["", None, "\\N", "NULL", "\\.", "a\n\\.\nb", "\r", "a\r\nb", '"', 'a,"b"', " a ", "\\", "\t", "Łódź 😀"]
TIMES = ["2026-01-31", "2026-01-31 09:00:00", "2026-01-31T09:00:00.50Z", "2026-01-31T09:00:00.000-03:30"]
# A key column's type, a value, and the value's text in stored ids on SQLite and on PostgreSQL.
KEYS = [
    ("bigint", "-5", "-5", "-5"),
    ("text", 'it\'s "é" 😀\n', 'it\'s "é" 😀\n', 'it\'s "é" 😀\n'),
    ("numeric(9, 2)", Decimal("100.50"), "100.5", "100.5"),
    ("numeric", Decimal("100.00"), "100", "100"),
    ("numeric", Decimal("1E-7"), "1e-07", "0.0000001"),
    ("double precision", 3, "3.0", "3.0"),
    ("boolean", "yes", "True", "True"),
    ("date", "2026-01-31", "2026-01-31", "2026-01-31"),
    ("timestamp", "2026-01-31 10:00:00.50+01:00", "2026-01-31 10:00:00.50+01:00", "2026-01-31T09:00:00.5"),
    ("time", "10:00", "10:00", "10:00:00"),
]
# A column's type, values in plain forms, and a value in an odd form.
NEIGHBOURS = [
    (sa.SmallInteger(), [1, "1", "-0"], " 1"),
    (sa.BigInteger(), [2**63 - 1, "1", Decimal("1.0")], "1e+2"),
    (sa.Numeric(9, 2), [1, Decimal("1.50"), "1.5", Decimal("1.500"), Decimal("-0.0")], "+1.500"),
    (sa.Numeric(), [1, Decimal("1.50"), "100", Decimal("1E-7")], "1e+2"),
    (sa.Double(), [1, Decimal("0.1"), "1.50", Decimal("0.30000000000000004")], "1e-3"),
    (sa.Boolean(), [True, "TRUE", 0], "yes"),
    (sa.Date(), ["2026-01-31", "2026-01-31T00:00:00Z"], "20260131"),
    (sa.DateTime(), TIMES, "20260131"),
    (sa.DateTime(timezone=True), TIMES, "20260131"),
    (sa.Uuid(), [GUID, GUID.upper()], GUID.replace("-", "")),
    (sa.JSON(), [[1, Decimal("1.50")], {"a": "é"}], 5),
]


@pytest.fixture
def feed(direct, serve):
    return Feed(direct, serve)


@on_sqlite_and_postgres
@pytest.mark.parametrize("options", [{"writeBehavior": "replace"}, {"writeBehavior": "upsert", "keys": "id"}])
def test_any_text_arrives_as_it_was_sent(feed, db, options):
    db.run("CREATE TABLE {T} (id int, v text)")
    feed.ok([{"id": n, "v": text} for n, text in enumerate(ODD_TEXTS)], db.sink("replace") | options)
    assert db.rows() == list(enumerate(ODD_TEXTS))


@pytest.mark.slow
@on_postgres
def test_a_lone_column_keeps_its_nulls_and_its_lines(feed, db):
    db.run("CREATE TABLE {T} (id serial, v text)")
    feed.ok([{"v": text} for text in ODD_TEXTS], db.sink("replace"))
    assert db.rows() == list(enumerate(ODD_TEXTS, 1))


@pytest.mark.slow
@on_sqlite_and_postgres
def test_ids_and_digests_of_keys_keep_their_stored_form(feed, db):
    names = [f"k{index}" for index in range(len(KEYS))]
    db.run(f"CREATE TABLE {{T}} ({', '.join(f'{name} {key[0]}' for name, key in zip(names, KEYS, strict=True))})")
    feed.ok(
        [{name: key[1] for name, key in zip(names, KEYS, strict=True)}],
        db.sink("upsert", keys=names, deleteMissing=True),
    )
    texts = [key[2 if db.engine.name == "sqlite" else 3] for key in KEYS]
    as_json = json.dumps(texts, separators=(",", ":"))
    start = hashlib.sha256(as_json.encode()).hexdigest()[:24]
    assert db.run(f"SELECT id FROM {db.schema}factotum_delivered") == [(f"{start}000{as_json}",)]
    [(memo,)] = db.run(f"SELECT memo FROM {db.schema}factotum_ledger WHERE entry LIKE 'keys-%'")
    joined = b"\xff".join(map(str.encode, texts))
    assert base64.b64decode(json.loads(memo)["digests"]) == hashlib.blake2b(joined, digest_size=8).digest()


@pytest.mark.parametrize("database", ["sqlite", "postgresql", "mssql"])
def test_a_value_is_sent_in_one_form_whatever_its_neighbours(database):
    """Keys and repeated rows are compared in this form, and an odd neighbour takes its batch off the fast path."""
    for column_type, plain, odd in NEIGHBOURS:
        cast = dialect_named(database).cast_for(column_type)
        for value in plain:
            alone, beside = (cast(Cells.of(values)) for values in ([value], [value, odd, None, " "]))
            assert (alone.type, repr(alone.to_pylist())) == (beside.type, repr(beside.to_pylist()[:1])), column_type


@pytest.mark.slow
@on_postgres
def test_one_instant_in_two_zones_is_one_key(feed, db):
    db.run("CREATE TABLE {T} (at timestamptz, v int)")
    times, sink = ["2026-01-31T09:00:00Z", "2026-01-31T10:00:00+01:00"], db.sink("upsert", keys="at")
    assert "Rows 1 and 2 differ" in feed.fails([{"at": at, "v": n} for n, at in enumerate(times)], sink)
    feed.ok([{"at": at, "v": 7} for at in times], sink)
    assert db.rows("v") == [(7,)]


@on_one_database
@pytest.mark.parametrize(("value", "said"), [("x", "is not a number"), (None, "is null"), (" ", "is null")])
def test_a_misfit_is_named_by_its_row_though_removals_above_it_are_not_checked(feed, db, value, said):
    db.run("CREATE TABLE {T} (id int, v int NOT NULL)")
    records = [{"id": 1, "v": value, "gone": True}, {"id": 2, "v": 5}, {"id": 3, "v": 5}, {"id": 4, "v": value}]
    message = feed.fails(records, db.sink("upsert", keys="id", deleteWhere={"gone": True}))
    assert ("Row 4 does not fit" in message, said in message) == (True, True)


@on_one_database
def test_sqlite_keeps_integers_beside_floats_and_text(feed, db):
    db.run("CREATE TABLE {T} (id numeric, anything)")
    rows = [(Decimal("0.5"), "007"), (2, None), (2**53 + 1, 7)]
    feed.ok([{"id": key, "anything": value} for key, value in rows], db.sink("upsert", keys="id"))
    assert db.rows() == rows


@contextlib.contextmanager
def calls_from_the_sink():
    """Count the calls that the SQL sink's own code makes, on threads that start during the block."""
    calls = []

    def note(frame, event, _):
        if event in ("call", "c_call") and "/sinks/sql/" in frame.f_code.co_filename.replace("\\", "/"):
            calls.append(1)

    threading.setprofile(note)
    try:
        yield calls
    finally:
        threading.setprofile(None)


@pytest.mark.slow
@on_sqlite_and_postgres
def test_python_does_no_work_for_each_cell_or_for_each_pair_of_columns(feed, db):
    def calls_for(rows, columns):
        values = [1, "text", Decimal("1.5"), True]
        records = [{f"f{index}": values[index % 4] for index in range(columns)} | {"f0": n} for n in range(rows)]
        sink = db.sink("replace", table=f"{db.schema}t{rows}_{columns}", autoCreate=True)
        feed.ok(records, sink)
        with calls_from_the_sink() as calls:
            feed.ok(records, sink)
        return len(calls)

    few = calls_for(10, 100)
    assert calls_for(200, 100) < few + 100
    assert calls_for(10, 400) < 4 * few


@on_one_database
def test_sqlite_refuses_a_bare_number_that_its_json_column_would_round(feed, db):
    db.run("CREATE TABLE {T} (v json)")
    assert "row 2" in feed.fails([{"v": 1}, {"v": 10**22 + 1}], db.sink("replace")).lower()
