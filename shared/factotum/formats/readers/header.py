"""Splits a table's first rows into its header and its body, and joins a header of several rows."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from factotum.contracts.layout import CellRange, Row, is_filled
from factotum.core.text import exact
from factotum.formats.readers.cell_patterns import BadCell, clean_heading
from factotum.formats.readers.cell_values import exact_value

_RULE = re.compile(r"[-=\s]*(---|===)[-=\s]*")


class TableStart(NamedTuple):
    """The first filled rows of a table."""

    header_rows: Sequence[Row]
    header: Row | None  # one heading a column
    below: Sequence[Row]
    first_body_row: int


def split_header(sample: Sequence[Row], height: int, merged: Sequence[CellRange] = ()) -> TableStart:
    """Split off a header of `height` rows, with any rule of dashes below it, as sqlcmd writes."""
    rows, below = sample[:height], sample[height:]
    if not rows:
        return TableStart(rows, None, below, sample[0].number)
    last = rows[-1]
    if below and len(below[0].filled) >= len(last.filled) and _RULE.fullmatch("".join(map(_text, below[0].cells))):
        last, below = below[0], below[1:]
    return TableStart(rows, _join(rows, merged) if len(rows) > 1 else rows[0], below, last.number + 1)


def _text(cell: Any) -> str:
    return "" if cell is None else "?" if isinstance(cell, BadCell) else exact.as_text(exact_value(cell))


def _join(rows: Sequence[Row], merged: Sequence[CellRange]) -> Row:
    """Join each column's headings.

    An upper heading covers the columns that it is merged across. If the header has no merged cells, it covers the
    blanks to its right that have a heading below them, up to the next heading in its row or above.
    """
    merged = [area for area in merged if any(area.top == row.number for row in rows)]
    covered = {(area.top, column - 1) for area in merged for column in area.columns[1:]}
    headings: list[Any] = []
    left: list[Any] = [None] * len(rows)
    for index in range(max(len(row.cells) for row in rows)):
        own = [cell if is_filled(cell := row.cell(index)) else None for row in rows]
        first = next((level for level, cell in enumerate(own) if cell is not None), 0)
        for level, row in enumerate(rows):
            is_a_group = level < first and any(cell is not None for cell in left[level + 1 :])
            if (row.number, index) in covered if merged else is_a_group:
                own[level] = left[level]
        bad = next((cell for cell in own if isinstance(cell, BadCell)), None)
        headings.append(bad or clean_heading(" ".join(map(_text, own))))
        left = own
    return Row(rows[0].number, headings)
