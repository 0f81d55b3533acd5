"""Applies `fillDown`, and notices the merged cells that need it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from factotum.contracts.layout import CellRange, Row, is_filled
from factotum.contracts.reader import ReadContext, unclear_file
from factotum.formats.readers.cell_patterns import comparable
from factotum.formats.readers.totals import total_label
from factotum.table.columns import join_names


class FillDown:
    """Gives blank cells the value above them. It must see every row of a table in order, if it `is_needed`."""

    def __init__(self, context: ReadContext, names: Mapping[int, str], merged: Sequence[CellRange]) -> None:
        """`names` has the name of the column at each index."""
        given = context.options.fill_down
        indexes = {comparable(name): index for index, name in names.items()} if given else {}
        if missing := [name for name in given or () if comparable(name) not in indexes]:
            columns = join_names(list(names.values()))
            raise unclear_file(
                f"fillDown names {join_names(missing)}, but its columns are {columns}. Correct fillDown."
            )
        self._names = names
        self._values: dict[int, Any] = {indexes[comparable(name)]: None for name in given or ()}
        self._merges: dict[int | None, dict[int, int]] = defaultdict(dict)  # by first row: each column's last row
        for area in merged if given is None else ():
            if area.bottom != area.top and (index := area.columns[0] - 1) in names and context.is_wanted(names[index]):
                self._merges[area.top][index] = area.bottom or 0
        self._merged_until: dict[int, int] = {}
        self._unfilled: set[int] = set()
        self.is_needed = bool(self._values or self._merges)

    def fill(self, row: Row) -> None:
        """Fill the blank cells of a row of data, in place."""
        self._unfilled.update(index for index, last in self._merged_until.items() if row.number <= last)
        self._remember(row)
        for index, value in self._values.items():
            row.cells[index] = value

    def pass_total(self, row: Row) -> None:
        """Take note of a total that is left out. It may name the group below it, but its own label names none."""
        self._remember(row)
        label = total_label(row)
        self._values = {index: None if value == label else value for index, value in self._values.items()}

    def _remember(self, row: Row) -> None:
        self._values |= {index: cell for index in self._values if is_filled(cell := row.cell(index))}
        merges = self._merges.get(row.number, {})
        self._merged_until |= {index: last for index, last in merges.items() if is_filled(row.cell(index))}

    def problems(self) -> Iterator[str]:
        """Yield what to say about merged cells that would leave rows without their value."""
        if names := [self._names[index] for index in sorted(self._unfilled)]:
            yield (
                f"Cells of {join_names(names)} are merged over several rows. "
                f'Set "fillDown": {json.dumps(names, ensure_ascii=False)} to give each row the value. '
                "Leave out a column, such as an amount, whose value belongs only in the first row."
            )
