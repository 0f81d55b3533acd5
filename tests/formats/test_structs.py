"""Records that are decoded straight into known fields give the table that plain values give."""

import contextlib
from random import Random

import msgspec
import pytest

from factotum.core.errors import Failure
from factotum.core.records import JsonRecords
from factotum.core.run import Run
from factotum.table import collect
from factotum.table.cells import ABSENT
from factotum.table.pivot import Pivot
from factotum.table.shape import SinkShape

KINDS = [
    ["1", "-7", "9007199254740993"],
    ["1.50", "-0.25", "3", "0.0000001", "120.000"],
    ['"a"', '""', '"1.5"', '"null"', '"\\u00e9\\n\\""'],
    ["true", "false"],
    ["[]", '[1.0, {"a": null}]'],
]
ODD = [
    "null",
    "-0",
    "-0.0",
    "1E3",
    "2.5e-3",
    str(2**64),
    "0." + "1" * 40,
    '"absent"',
    "{}",
    "[]",
    "true",
    '"x"',
    "1.10",
]


def shape_of(random, depth=0):
    names = random.sample(["a", "b", "c", "A", "f0", "é", "a b"], random.randint(1, 4))
    return {
        name: shape_of(random, depth + 1) if depth < 2 and random.random() < 0.3 else random.choice(KINDS)
        for name in names
    }


def text_of(shape, random, oddness):
    if random.random() < oddness:
        return random.choice([*ODD, *["null"] * 12, '{"new": 1}', '{"q\\"": 1}'])
    if isinstance(shape, list):
        return random.choice(shape)
    members = [
        f'"{name}": {text_of(inner, random, oddness)}' for name, inner in shape.items() if random.random() > oddness
    ]
    return "{" + ", ".join(sorted(members) if random.random() < 0.1 else members) + "}"


def table_of(batches):
    """Each column's name and type, its text, and its values with absence apart from null."""
    with contextlib.closing(collect.Collector(Run(), typed=True)) as collector:
        for batch in batches:
            collector.add(batch)
        table = collector.table(SinkShape())
        sent = [
            [value for batch in table.batches() for value in batch.cells(column).values(ABSENT)]
            for column in table.columns
        ]
        return table.reader().read_all(), table.text_reader().read_all(), sent


@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 600), marks=pytest.mark.slow)])
def test_packed_records_give_the_table_of_plain_records(monkeypatch, seeds):
    monkeypatch.setattr(collect, "_JSON_BATCH_BYTES", 1)
    monkeypatch.setattr(collect, "_FEW_ROWS", 1)
    fitted, pivot_json = [], Pivot.pivot_json
    monkeypatch.setattr(Pivot, "pivot_json", lambda *args: fitted.append(pivot_json(*args)) or fitted[-1])
    for random in map(Random, seeds):
        shape, oddness = shape_of(random), random.choice([0, 0.02, 0.1])
        texts = [[text_of(shape, random, oddness).encode() for _ in range(random.randint(1, 6))] for _ in range(8)]
        batches = [JsonRecords(list(map(msgspec.Raw, some))) for some in texts]
        assert table_of(batches) == table_of([batch.decoded for batch in batches]), texts
    assert len(list(filter(None, fitted))) > len(fitted) / 2


def test_a_field_that_nests_too_deep_is_refused_after_the_fields_are_known(monkeypatch):
    monkeypatch.setattr(collect, "_JSON_BATCH_BYTES", 1)
    batches = [JsonRecords([msgspec.Raw(b'{"a": %b}' % text)]) for text in (b"[]", b"[" * 70 + b"]" * 70)]
    with pytest.raises(Failure, match="64 levels"):
        table_of(batches)
