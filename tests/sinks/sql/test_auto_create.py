"""`autoCreate` widens and indexes what it made, and defaults cost no more statements."""

from decimal import Decimal

import pytest

from tests.table_support import created, inspected, on_one_database, statements


@pytest.fixture
def sink(db):
    return db.sink("upsert", keys="id", autoCreate=True)


def column(db, name):
    """As text, since SQLite keeps a decimal so."""
    return [
        None if row[name] is None else str(row[name]) for row in sorted(db.reflected(), key=lambda row: str(row["id"]))
    ]


def indexed(db):
    return sorted(index["column_names"] for index in inspected(db, "indexes"))


def test_t3_a_column_widens_when_that_loses_nothing(feed, db, sink):
    feed.ok([{"id": 1, "amount": 10, "big": 1, "code": 7, "flag": True, "same": 1}], sink)
    later = {"id": 2, "amount": Decimal("10.55"), "big": 2**63, "code": "007", "flag": "maybe", "same": "2"}
    widened = ["amount", "big", "code", "flag"]
    assert feed.ok([later], sink, dryRun=True)["tables"][0]["columnsWidened"] == widened
    assert feed.ok([later], sink)["outputs"][0]["columnsWidened"] == widened
    assert list(map(Decimal, column(db, "amount"))) == [10, Decimal("10.55")]
    assert list(map(Decimal, column(db, "big"))) == [1, 2**63]
    assert (column(db, "code"), column(db, "flag")) == (["7", "007"], ["true", "maybe"])
    assert [row["same"] for row in db.reflected()] == [1, 2]
    assert feed.ok([later], sink)["outputs"][0]["columnsWidened"] == []
    finer = Decimal(f"0.{'1' * 15}")
    feed.ok([{"id": 3, "amount": finer}], sink)
    assert list(map(Decimal, column(db, "amount"))) == [10, Decimal("10.55"), finer]


def test_t3_an_empty_string_is_null_in_a_column_that_is_not_text(feed, db, sink):
    feed.ok([{"id": 1, "day": "2026-01-31", "n": 1, "d": Decimal("1.5"), "b": True}], sink, columnTypes={"day": "date"})
    (output,) = feed.ok([{"id": 1, "day": "", "n": "", "d": "", "b": ""}], sink)["outputs"]
    assert db.reflected() == [{"id": 1, "day": None, "n": None, "d": None, "b": None}]
    assert output["columnsWidened"] == []


@pytest.mark.parametrize(("kind", "first", "later"), [(None, Decimal("1.5"), "n/a"), ("date", "2026-01-31", "soon")])
def test_a_decimal_or_a_date_never_becomes_text(feed, db, sink, kind, first, later):
    feed.ok([{"id": 1, "v": first}], sink, columnTypes={"v": kind} if kind else {})
    before = db.reflected()
    assert "Row 1 " in feed.fails([{"id": 2, "v": later}], sink)
    assert db.reflected() == before


def test_a_wider_declaration_widens(feed, db, sink):
    narrow, wide = (
        {"n": "int32", "s": "string(2)", "d": "decimal(4,2)"},
        {"n": "int64", "s": "string(9)", "d": "decimal(9,3)"},
    )
    feed.ok([{"id": 1, "n": 1, "s": "ab", "d": "99.99"}], sink, columnTypes=narrow)
    later = [{"id": 2, "n": 2**40, "s": "abc", "d": "100.001"}]
    assert "Row 1 " in feed.fails(later, sink, columnTypes=narrow)
    assert feed.ok(later, sink, columnTypes=wide)["outputs"][0]["columnsWidened"] == ["n", "s", "d"]
    assert (column(db, "n"), column(db, "s")) == (["1", str(2**40)], ["ab", "abc"])
    assert list(map(Decimal, column(db, "d"))) == [Decimal("99.99"), Decimal("100.001")]


def test_only_its_own_columns_widen_and_another_s_table_gets_no_index(feed, db, sink):
    db.run("CREATE TABLE {T} (id int, theirs bigint)")
    feed.ok([{"id": 1, "theirs": 1, "ours": 1}], sink)
    assert "theirs" in feed.fails([{"id": 1, "theirs": Decimal("1.5"), "ours": Decimal("1.5")}], sink)
    assert db.rows() == [(1, 1, 1)]
    assert "ours" in feed.fails([{"id": 1, "ours": Decimal("1.5")}], sink | {"autoCreate": False})
    feed.ok([{"id": 1, "theirs": 2, "ours": Decimal("1.5")}], sink)
    assert Decimal(db.rows("ours")[0][0]) == Decimal("1.5")
    assert inspected(db, "indexes", "items" if db.engine.name == "postgresql" else "Items") == []


@on_one_database
def test_a_column_that_someone_has_altered_is_theirs(feed, db, sink):
    feed.ok([{"id": 1, "n": 1}], sink)
    db.run(f"ALTER TABLE {created(db)} DROP COLUMN n")
    db.run(f"ALTER TABLE {created(db)} ADD n smallint")
    assert "for n " in feed.fails([{"id": 1, "n": Decimal("1.5")}], sink)


@on_one_database
def test_a_failed_load_widens_nothing(feed, db, sink):
    feed.ok([{"id": 1, "n": 1}], sink)
    before = [str(one["type"]) for one in inspected(db, "columns")]
    assert "DuplicateKeys" in feed.fails([{"id": 1, "n": Decimal("1.5")}, {"id": 1, "n": 2}], sink)
    assert [str(one["type"]) for one in inspected(db, "columns")] == before
    assert feed.ok([{"id": 1, "n": Decimal("1.5")}], sink)["outputs"][0]["columnsWidened"] == ["n"]


def test_a_key_keeps_its_index_and_its_rows_when_it_widens(feed, db, sink):
    feed.ok([{"id": 1, "v": "old"}], sink)
    assert indexed(db) == [["id"]]
    feed.ok([{"id": 1, "v": "new"}, {"id": "a", "v": "text"}], sink)
    assert (column(db, "id"), column(db, "v")) == (["1", "a"], ["new", "text"])
    assert indexed(db) == [["id"]]


@on_one_database
@pytest.mark.parametrize(("keys", "indexes"), [("id,lines_n", [["id", "lines_n"]]), ("lines_n", [["id"], ["lines_n"]])])
def test_keys_and_parent_keys_are_indexed_once(feed, db, sink, keys, indexes):
    for _ in range(2):
        feed.ok([{"id": 1, "lines": [{"n": 1}]}], sink | {"keys": keys, "parentKeys": "id", "unrollBy": "lines"})
        assert indexed(db) == indexes


@on_one_database
@pytest.mark.parametrize("behavior", ["upsert", "replace"])
def test_t7_the_statements_do_not_grow_with_the_patterns_of_absent_fields(feed, db, behavior):
    names = [f"c{n}" for n in range(14)]
    db.run(f"CREATE TABLE {{T}} (id int, {', '.join(f'{name} int DEFAULT -1' for name in names)})")
    sink = db.sink(behavior, keys="id" if behavior == "upsert" else "")

    def count(patterns):
        records = [
            {"id": row} | {name: row for bit, name in enumerate(names) if pattern >> bit & 1}
            for row, pattern in enumerate(patterns)
        ]
        with statements() as seen:
            feed.ok(records, sink)
        assert db.rows() == [(record["id"], *(record.get(name, -1) for name in names)) for record in records]
        return len(seen)

    two_patterns = [0, 2**14 - 1] * 250
    count(two_patterns)  # the first load also makes the ledger
    assert count([row * 37 % 2**14 for row in range(500)]) == count(two_patterns) < 150


@pytest.mark.slow
@on_one_database
def test_records_that_share_no_column_do_not_replace_the_table(feed, db):
    sink = db.sink("replace", autoCreate=True)
    feed.ok([{"id": 1}], sink)
    assert feed.fails([{"note": "unaudited"}], sink).startswith("NoColumnMatches")
    assert db.rows() == [(1,)]
