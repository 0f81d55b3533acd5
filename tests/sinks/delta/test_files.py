"""What a load writes into a Delta table: types that grow, partitions and statistics."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.delta_support import commits, comparable, read_delta

pytestmark = pytest.mark.slow


def test_10_and_then_10_55_widens_in_one_commit(load, folder):
    load([{"id": 1, "n": 10, "flag": True}])
    assert load([{"id": 2, "n": Decimal("10.55"), "flag": "maybe"}], "append")["columnsWidened"] == ["n", "flag"]
    expected = [{"id": 1, "n": 10, "flag": "true"}, {"id": 2, "n": Decimal("10.55"), "flag": "maybe"}]
    assert comparable(read_delta(folder)) == comparable(expected)
    assert len(commits(folder)) == 2


@pytest.mark.parametrize("wider", [Decimal("1.5"), "x"])
@pytest.mark.parametrize("keys", ["id", "id,land"])
def test_a_widened_key_still_finds_its_rows(load, folder, keys, wider):
    load([{"id": n, "land": "a", "note": "old"} for n in (0, 9, 10)], keys=keys)
    new = [{"id": n, "land": "a", "note": "new"} for n in (0, 10, wider)]
    load(new, keys=keys)
    assert comparable(read_delta(folder)) == comparable([*new, {"id": 9, "land": "a", "note": "old"}])


def test_a_widening_that_a_stored_value_would_not_survive_is_red(load, folder):
    load(old := [{"id": 1, "n": Decimal("1234567890123456789012345678.5")}])
    assert load.refused([{"id": 2, "n": Decimal("0.123456789012")}]).startswith("ValueDoesNotFit")
    assert read_delta(folder) == old and len(list(folder.glob("*.parquet"))) == 1


def test_a_partition_column_widens_only_to_text(load, folder):
    load([{"id": 1, "part": 7}, {"id": 2, "part": None}], partitionBy="part")
    assert "columnTypes" in load.refused([{"id": 3, "part": Decimal("7.5")}])
    load([{"id": 3, "part": Decimal("7.5")}], columnTypes={"part": "string"})
    load([{"id": 4, "part": "7"}], "replace", replaceWhere={"part": "7"})
    expected = [{"id": 2, "part": None}, {"id": 3, "part": "7.5"}, {"id": 4, "part": "7"}]
    assert comparable(read_delta(folder)) == comparable(expected)


TEXTS = [
    "a/b",
    "a=b",
    "50%",
    "%2F",
    "a b",
    " a",
    "a+b",
    "a.",
    "..",
    "A",
    "a",
    "é😀",
    "a\\b",
    "a:b#?",
    "a\nb",
    "null",
    None,
]
LONG = ["__HIVE_DEFAULT_PARTITION__", "x" * 300, "x" * 300 + "y", "語" * 100]


@pytest.mark.parametrize(
    ("name", "kind", "values"),
    [
        ("part", "string", TEXTS + LONG),
        ("_é%.x/:", "string", ["a", None]),
        ("Part", "date", [date(1, 1, 1), date(2026, 1, 31), None]),
        ("part", "boolean", [True, False, None]),
        ("part", "int64", [-1, 2**63 - 1, None]),
    ],
)
def test_any_partition_is_read_back_and_replaced(load, folder, name, kind, values):
    for note in ("old", "new"):
        rows = [{"id": n, name: value, "note": note} for n, value in enumerate(values)]
        sent = [row | {name: str(row[name])} if isinstance(row[name], date) else row for row in rows]
        load(sent, partitionBy=[name], columnTypes={name: kind})
        assert comparable(read_delta(folder)) == comparable(rows)
    first, second = commits(folder)
    assert {add["path"] for add in first["add"]} == {remove["path"] for remove in second["remove"]}


def test_an_empty_text_is_no_partition(load):
    assert "cannot tell from null" in load.refused([{"id": 1, "part": ""}], partitionBy="part")


def test_a_name_that_needs_column_mapping_advises_column_names(load, folder):
    assert '"columnNames": "snake_case"' in load.refused([{"id": 1, "Created By": "Ann"}])
    load([{"id": 1, "Created By": "Ann"}], request={"columnNames": "snake_case"})
    assert read_delta(folder) == [{"id": 1, "created_by": "Ann"}]


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (
            "string",
            ["!", "x" * 32, "x" * 33, "x" * 31 + "😀z", "x" * 32 + "\U0010ffffz", "y" * 5000, "\uffff", "😀" * 40],
        ),
        ("int64", [-(2**63), 2**53 + 1, 2**63 - 1]),
        ("decimal(38,10)", ["0", "0.0000000001", "-0.0000001", "1234567890123456789012345678.0123456789"]),
        ("decimal(9,2)", ["-0.01", "1234567.89"]),
        ("date", ["0001-01-01", "9999-12-31"]),
        ("datetimeoffset", ["1969-12-31T23:59:59.999999Z", "2026-01-31T10:00:00.000001Z", "2026-01-31T11:00:00Z"]),
    ],
)
def test_statistics_never_hide_a_row(load, folder, clickhouse, kind, values):
    """Each value is alone in its file, so it is both of the file's bounds."""
    types = {"columnTypes": {"v": kind}}
    load(
        [{"part": n, "v": v, "note": "old"} for n, v in enumerate([*values, None])],
        "append",
        partitionBy="part",
        **types,
    )
    cast = {"string": "varchar", "int64": "bigint", "datetimeoffset": "timestamp(6)"}.get(kind, kind)
    for n, value in enumerate([*values, None]):
        condition = "v is null" if value is None else f"v = cast('{value}' as {cast})"
        assert [row["part"] for row in read_delta(folder, condition)] == [n], condition
        if clickhouse and kind not in ("date", "datetimeoffset"):  # its times have a narrower range
            assert [row["part"] for row in clickhouse(folder, condition)] == [n], condition
    for n, value in enumerate(values):
        assert (
            load([{"part": n, "v": value, "note": "new"}], "replace", replaceWhere={"v": [value]}, **types)[
                "rowsRemoved"
            ]
            == 1
        )
    load([{"v": value, "note": "newer"} for value in values], keys="v", **types)
    assert sorted(row["note"] for row in read_delta(folder)) == ["newer"] * len(values) + ["old"]


def test_a_time_with_no_zone_is_utc_and_keeps_the_oldest_protocol(load, folder):
    load([{"id": 1, "at": "2026-01-31T09:30:00"}], columnTypes={"at": "datetime"})
    assert read_delta(folder) == [{"id": 1, "at": datetime(2026, 1, 31, 9, 30, tzinfo=UTC)}]
    assert '"minReaderVersion":1,"minWriterVersion":2' in next(folder.glob("_delta_log/*.json")).read_text()


def test_an_upsert_rewrites_only_the_files_that_hold_its_keys(load, folder):
    for ids in ((1, 9), (4, 5), (20, 21)):
        load([{"id": n, "note": "old"} for n in ids], "append")
    _, holding, beyond = (commit["add"][0]["path"] for commit in commits(folder))
    hidden = (folder / beyond).rename(folder / "hidden")  # its statistics rule it out, so it is not even opened
    load([{"id": 5, "note": "new"}])
    hidden.rename(folder / beyond)
    assert [remove["path"] for remove in commits(folder)[-1]["remove"]] == [holding]
    assert [row["id"] for row in read_delta(folder, "note = 'new'")] == [5]
    assert len(read_delta(folder)) == 6


@pytest.mark.parametrize("keys", ["id", "land,id"])
def test_a_merge_of_many_buckets_files_and_row_groups(load, folder, monkeypatch, keys):
    for name in ("staging._BUCKET_BYTES", "writer._ROW_GROUP_BYTES", "rows._SCAN_BYTES", "writer._FILE_BYTES"):
        monkeypatch.setattr(f"factotum.sinks.delta.{name}", 20_000)
    rng, expected = random.Random(1), {}
    request = {"incremental": {"cursorField": "at", "parameter": "since"}}
    for night in range(2):
        records = [
            {"id": (n := rng.randrange(20_000)), "land": "ab"[n % 2], "at": night * 10**6 + at}
            | {name: rng.choice([None, f"{at:0100}"]) for name in "xy" if rng.random() < 0.5}
            for at in range(15_000)
        ]
        for record in records:
            expected[record["id"]] = expected.get(record["id"], dict.fromkeys("xy")) | record
        rng.shuffle(records)
        load(records, request=request, keys=keys, partialRecords=True)
    assert len(commits(folder)[0]["add"]) > 1
    assert sorted(read_delta(folder), key=lambda row: row["id"]) == [expected[n] for n in sorted(expected)]
