"""A column's type and format are decided once, and Arrow's casts give what the rules for one value give."""

import itertools
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from factotum.core.run import Run
from factotum.core.text.date_formats import format_time
from factotum.table import casts, collect
from factotum.table.block import ColumnBlock
from factotum.table.cells import Cells
from factotum.table.collect import Collector
from factotum.table.native import arrow_type
from factotum.table.parts import SourcePart
from factotum.table.shape import SinkShape
from factotum.table.values.conversions import converter_to
from factotum.table.values.types import parse_type
from tests.formats.calls import refusal

WHOLES = ["0", "1", "00", "01", "99", "109", str(2**31 - 1), str(2**31), "9" * 15, "9" * 17, "9" * 19, "9" * 40, "0x1"]
NUMBERS = list(map("".join, itertools.product(["", "-"], WHOLES, ["", ".0", ".05", ".500", ".005", "e1"])))
CLOCKS = itertools.product("T ", ["00:00:00", "23:59:00", "24:00:00"], ["", ".0", ".120", ".1230000", ".1234567"])
TIMES = map("".join, itertools.product(map("".join, CLOCKS), ["", "Z", "-00", "+0530", "-01:30"]))
DAYS = list(map("".join, itertools.product(["2024-02-29", "2026-02-29", "9999-12-31"], ["", *TIMES])))


def assert_same_as_singly(texts, data_type):
    for text in texts:
        cells = Cells.of([text, None])
        try:
            expected = Cells.of([converter_to(data_type)(text), None])
        except ValueError:
            for convert in (casts.to_cells, casts.to_array):
                with pytest.raises(casts.BadValue):
                    convert(cells, data_type)
        else:
            assert casts.to_cells(cells, data_type).values() == expected.values(), text
            assert casts.to_array(cells, data_type).equals(expected.texts().cast(arrow_type(data_type))), text


@pytest.mark.parametrize("name", ["int32", "int64", "decimal(4,2)", "decimal(2,2)", "double", "boolean", "string(3)"])
def test_numbers_cast_at_once_equal_numbers_converted_singly(name):
    assert_same_as_singly([*NUMBERS, "true", "fAlse", "yes", "", " ", "0.30000000000000004"], parse_type(name))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["date", "datetime(0)", "datetime(2)", "datetime(6)", "datetimeoffset(6)"])
def test_times_cast_at_once_equal_times_converted_singly(name):
    assert_same_as_singly([*DAYS, "", "0001-01-01", "0000-01-01"], parse_type(name))


@pytest.mark.parametrize("kind", ["date", "datetimeoffset(6)"])
@pytest.mark.parametrize(
    "spelling",
    ["dd/MM/yyyy", "d MMM yy", "dddd, MMMM d, yyyy", "M/d/yyyy h:mm tt", "yyyyMMdd HHmmss.fff zzz", "epoch", "epochMs"],
)
def test_formatted_dates_cast_at_once_equal_dates_converted_singly(spelling, kind):
    moments = ["1969-12-31T00:00:00Z", "2049-01-02T12:30:00.12-01:30", "1950-11-30T23:05:09Z", "2024-02-29T00:00:00Z"]
    texts = [format_time(datetime.fromisoformat(moment), spelling) for moment in moments]
    odd = [texts[-1].replace("29", "30"), f" {texts[0]}", f"{texts[0]}\n1", "soon", "", "9" * 15]
    assert_same_as_singly([*texts, *odd], replace(parse_type(kind), format=spelling))


def table_of(batches, declared=None):
    """A table with the column `v`, from one CSV file that was read in these batches."""
    collector = Collector(Run(), typed=True)
    for texts in batches:
        block = ColumnBlock(len(texts), {"v": pa.array(texts, pa.string())})
        collector.add(block, SourcePart("'a.csv'", "a.csv", has_locale_text=True))
    return collector.table(SinkShape(column_types={"v": parse_type(declared)} if declared else {}))


def values_of(batches, declared):
    return table_of(batches, declared).reader().read_all()["v"].to_pylist()


@pytest.mark.parametrize("kept_bytes", [0, 5000, 10**6])
def test_a_month_of_dates_in_order_loads_however_it_is_batched(monkeypatch, kept_bytes):
    monkeypatch.setattr(collect, "_KEPT_BYTES", kept_bytes)
    days = [date(2026, 1, 1) + timedelta(n) for n in range(31)]
    assert values_of([[f"{day:%d/%m/%Y}"] for day in days], "date") == days


def test_a_later_batch_settles_the_decimal_separator():
    assert values_of([["1.234"], ["10,55"]], "decimal(9,3)") == [1234, Decimal("10.55")]
    assert values_of([["1.234"], ["0.5"]], "decimal(9,3)") == [Decimal("1.234"), Decimal("0.5")]
    assert refusal(values_of, [["1.234", "0.5"], ["10,55"]], "decimal(9,3)").startswith("UnclearValue: Row 1 ")


def test_batches_in_two_date_formats_are_red_at_the_row_that_differs():
    message = refusal(values_of, [["13/01/2026"], ["02/01/2026", "01/13/2026"]], "date")
    assert message.startswith("ValueDoesNotFit: Row 3 (data row 3 of 'a.csv')") and "d/M/yyyy" in message
