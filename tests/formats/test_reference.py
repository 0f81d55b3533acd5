"""What column batches write equals what plain Python makes of the same records, digit for digit."""

import json
from decimal import Decimal
from unittest import mock

from hypothesis import example, given
from hypothesis import strategies as st

from tests.formats.calls import write
from tests.formats.readers import read_csv
from tests.support import examples
from tests.table_support import parquet

SCALARS = [
    st.booleans(),
    st.integers(-9, 9),
    st.integers(-(2**65), 2**65),
    st.decimals(-1000, 1000, places=3) | st.sampled_from(list(map(Decimal, ["1.5", "1.50", "-0.0", "1E-7", "1E-40"]))),
    st.text('a1.é😀,"\n ', max_size=4) | st.sampled_from(["1.5", "null", "true"]),
]
KEYS = st.sampled_from("abc")
VALUES = st.recursive(
    st.one_of(st.none(), *SCALARS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, min_size=1),
    max_leaves=4,
)
# A page of one kind and then a page of another is what a schema taken from the first batch would get wrong.
PAGES = st.lists(
    st.sampled_from([VALUES, VALUES, *SCALARS]).flatmap(
        lambda values: st.tuples(st.lists(st.dictionaries(KEYS, values), min_size=1, max_size=3), st.booleans())
    ),
    min_size=2,
    max_size=4,
)
ROWS_OF_A_BATCH = 10


def as_json(value):
    if isinstance(value, dict):
        return "{" + ",".join(f'"{key}":{as_json(inner)}' for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_json, value)) + "]"
    return format(value, "f") if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)


def as_text(value):
    return value if value is None or isinstance(value, str) else as_json(value)


def leaves(record, prefix=""):
    for key, value in record.items():
        yield from leaves(value, f"{prefix}{key}_") if isinstance(value, dict) else [(prefix + key, value)]


def reference(records):
    """The values of each column. A null where other records have an object is no column of its own."""
    rows = [dict(leaves(record)) for record in records]
    names = {name for row in rows for name in row}
    columns = {name: [row.get(name) for row in rows] for name in names}
    return {
        name: values
        for name, values in columns.items()
        if any(value is not None for value in values) or not any(other.startswith(f"{name}_") for other in names)
    }


def in_parquet(name, columns):
    """A field that is an object in some records is text in the others."""
    values = columns[name]
    is_also_an_object = any(other.startswith(f"{name}_") for other in columns)
    given = [] if is_also_an_object else [value for value in values if value is not None]
    if {type(value) for value in given} == {bool}:
        return values
    if given and {type(value) for value in given} <= {int, Decimal}:
        parts = [as_text(value).lstrip("-0").partition(".") for value in given]
        if max(len(whole) for whole, _, _ in parts) + max(len(places) for _, _, places in parts) <= 38:
            return values
    return list(map(as_text, values))


@examples(60)
@given(PAGES, st.booleans())
@example([([{"a": 1, "b": {"a": 1}}], True), ([{"a": Decimal("1.50"), "b": {"c": "1.5"}, "c": True}], True)], True)
def test_any_records_come_out_as_plain_python_has_them(drawn, packed):
    pages, records = [], []
    for some, is_long in drawn:
        repeated = some * (ROWS_OF_A_BATCH // len(some) + 1 if is_long else 1)
        pages.append([{"id": len(records) + index} | record for index, record in enumerate(repeated)])
        records += pages[-1]
    with mock.patch.multiple("factotum.table.collect", _FEW_ROWS=ROWS_OF_A_BATCH, _JSON_BATCH_BYTES=100):
        as_csv, as_parquet, raw = (
            write(name, *pages, packed=packed) for name in ("out.csv", "out.parquet", "raw.jsonl")
        )
        flat = write("flat.json", *pages, packed=packed, columnTypes={"id": "int64"})

    expected, rows = reference(records), read_csv(as_csv)
    assert raw.decode() == "".join(f"{as_json(record)}\n" for record in records)
    assert {name: [row[name] for row in rows] for name in rows[0]} == {
        name: list(map(as_text, values)) for name, values in expected.items()
    }
    assert flat.decode() == as_json(
        [{name: expected[name][index] for name in rows[0]} for index in range(len(records))]
    )
    assert parquet(as_parquet).to_pydict() == {name: in_parquet(name, expected) for name in expected}
