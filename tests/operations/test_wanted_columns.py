"""Columns that no sink takes are not decoded, and nothing else changes."""

import io

import pytest

from factotum.contracts.reader import ReadContext, ReadOptions
from factotum.core.errors import Failure
from factotum.core.request.model import validate
from factotum.core.run import Run
from factotum.detect.files.detector import FileDetector
from factotum.formats.readers.unpacking import Unpacker
from factotum.operations.export_files import ExportFilesRequest
from factotum.operations.wanted_columns import wanted_columns
from tests.file_support import Error, xlsx

NAMES = ["Id", "a", "a.b", "a_c", "$x", "gone", "lines"]
PLACE = {"storageAccount": "lake1", "container": "out"}
CSV, JSON = PLACE | {"fileName": "a.csv"}, PLACE | {"fileName": "a.jsonl"}
UPSERT = {"connection": "dw", "table": "t", "writeBehavior": "upsert", "keys": ["id"]}


@pytest.mark.parametrize(
    ("fields", "wanted"),
    [
        ({"sink": CSV}, NAMES),
        ({"sink": CSV, "columns": ["ID"]}, ["Id"]),
        ({"sink": CSV, "columns": [{"source": "$x", "name": "gone"}]}, ["$x"]),
        ({"sink": CSV, "columns": ["a_b"]}, ["a", "a.b"]),
        ({"sink": CSV, "columns": ["$['a']['c']"]}, ["a", "a_c"]),
        ({"sink": CSV, "columns": ["id"], "unrollBy": "lines.parts"}, ["Id", "lines"]),
        ({"sink": CSV, "columns": ["id"], "dryRun": True}, NAMES),
        ({"sink": JSON, "columns": ["id"]}, ["Id"]),
        ({"sink": [CSV, JSON], "columns": ["id"]}, NAMES),
        ({"sink": [CSV, JSON | {"columns": ["a"]}], "columns": ["id"]}, ["Id", "a"]),
        ({"sink": [JSON | {"columns": ["a"]}, PLACE | {"fileName": "b.jsonl"}]}, NAMES),
        ({"sink": [CSV | {"columns": ["id"]}, UPSERT]}, NAMES),
        ({"sink": UPSERT | {"deleteWhere": {"GONE": True}}, "columns": ["id"]}, ["Id", "gone"]),
    ],
)
def test_a_column_is_wanted_unless_every_sink_leaves_it_out(fields, wanted):
    assert list(filter(wanted_columns(validate(ExportFilesRequest, PLACE | fields)), NAMES)) == wanted


def blocks(name, data, wanted):
    context = ReadContext(Run(), ReadOptions(), FileDetector(), is_wanted=wanted.__contains__)
    return [chunk.content for chunk in Unpacker(context).read_file(name, io.BytesIO(data))]


def csv_with(line):
    return ("a,b,c,d\n" + "1,2,3,4\n" * 100 + line + "1,2,3,4\n" * 100).encode()


@pytest.mark.parametrize(
    ("name", "data", "decoded"),
    [("a.csv", csv_with(""), ["a", "c"]), ("a.xlsx", xlsx([list("abcd"), [1, Error("#DIV/0!"), 3, 4]]), ["c"])],
    ids=["csv", "xlsx"],
)
def test_the_other_columns_are_only_named(name, data, decoded):
    first, second = blocks(name, data, ["c"])
    assert (first.rows, list(first.columns), list(second.columns)) == (0, list("abcd"), decoded)


@pytest.mark.parametrize(("line", "rows"), [(",,,4\n", 201), (",,,\n", 200), ("a,b,c,d\n", 200)])
def test_a_row_is_judged_by_all_its_cells(line, rows):
    assert sum(block.rows for block in blocks("a.csv", csv_with(line), ["c"])) == rows


@pytest.mark.parametrize("line", ["1,2,3,4,5\n", '1,2,3,"4"4\n'])
def test_damage_in_another_column_is_refused(line):
    with pytest.raises(Failure, match="ow 102 "):
        blocks("a.csv", csv_with(line), ["c"])


@pytest.mark.slow
def test_messages_and_checks_know_every_column(files):
    both = {"1.csv": "a,Id,b\n1,2,3\n", "2.xlsx": xlsx([["B", "c"], [4, 5]])}
    assert files.rows(both, columns=["id"]) == [{"id": "2"}, {"id": None}]
    assert files.reply["warnings"] == ["Fields that columns leaves out: a, b, c."]
    assert "They have: a, Id, b, c." in files.fails(both, columns=["nothing"])
