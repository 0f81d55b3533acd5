"""Finds the rows that add up other rows.

A total is left out only for what the workbook or the request says. Its amounts can only turn a run red.
"""

import json
import math
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence

from factotum.contracts.layout import Row, SumRow, is_filled
from factotum.contracts.reader import ReadOptions
from factotum.formats.readers.cell_patterns import comparable, compile_globs, has_values, is_label
from factotum.table.values.conversions import number_readings

_WORD = r"((grand |sub-?)?total(s|e|t| général)?|(zwischen)?sum(me|ma)?|gesamt(summe|ergebnis)?|totaal)"
_ONLY_THE_WORD = re.compile(rf"(?i){_WORD}:?")
_HAS_THE_WORD = re.compile(rf"(?i)\b{_WORD}\b")
_PART_OF_THE_WORD = re.compile("tota|sum|gesamt")  # a much faster test, which most rows fail
_MAX_LABELS = 30
_MAX_WAITING_ROWS = 1000
_MAX_GROUPS = 100  # how many subtotals back the rows of a total may start


def total_label(row: Row) -> str | None:
    """Return a row's first cell that has a word such as Total."""
    texts = [cell for cell in row.cells if type(cell) is str]
    return next(filter(_HAS_THE_WORD.search, texts), None) if _PART_OF_THE_WORD.search("".join(texts).lower()) else None


def _amounts(row: Row) -> Iterator[tuple[tuple[int, str], float]]:
    """Yield each number of a row under each decimal separator, after its column and that separator."""
    for index, cell in enumerate(row.cells):
        readings = dict.fromkeys(".,", cell) if type(cell) in (int, float) else number_readings(cell)
        yield from (((index, separator), float(number)) for separator, number in readings.items())


def _amounts_of_total(row: Row) -> Iterator[tuple[tuple[int, str], float]]:
    """Yield the amounts to the right of any label. A number to its left is an id or a year."""
    start = row.cells.index(label) if (label := total_label(row)) else 0
    return (amount for amount in _amounts(row) if amount[0][0] >= start)


class _Sums:
    """The sum of each column over the data rows so far. Rows are added up only when needed, as few files have totals."""

    def __init__(self, rows: Sequence[Row] = ()) -> None:
        self._waiting, self._count = list(rows), 0
        self._sums: dict[tuple[int, str], float] = defaultdict(float)
        self._signed: set[tuple[int, str]] = set()
        self._at_totals: deque[dict[tuple[int, str], float]] = deque(maxlen=_MAX_GROUPS)

    def add(self, row: Row) -> None:
        self._waiting.append(row)
        if len(self._waiting) > _MAX_WAITING_ROWS:
            self._catch_up()

    def _catch_up(self) -> None:
        for row in self._waiting:
            for key, amount in _amounts(row):
                self._sums[key] += amount
                if amount < 0:
                    self._signed.add(key)
        self._count, self._waiting = self._count + len(self._waiting), []

    def end_group(self) -> None:
        """Note that a total comes here, so that the next total may start after it."""
        self._catch_up()
        self._at_totals.append(dict(self._sums))

    def equal(self, row: Row) -> bool:
        """Say whether a row has the sum of the rows above it, from the first row or from an earlier total."""
        self._catch_up()
        starts, matches = [{}, *self._at_totals], defaultdict[int, bool](bool)
        for key, amount in _amounts_of_total(row) if self._count > 1 else _amounts(row):
            sums = (self._sums[key] - start.get(key, 0) for start in starts)
            matches[key[0]] |= bool(amount) and any(math.isclose(amount, one, abs_tol=0.004) for one in sums)
        # Two rows may share a number by chance, so the total of one row must repeat all its numbers.
        return any(matches.values()) and (self._count > 1 or all(matches.values()))

    def could_grow_to(self, row: Row) -> bool:
        """Say whether each number of a row could be the sum of these rows and more."""
        self._catch_up()
        fits = defaultdict[int, bool](bool)
        for key, amount in _amounts_of_total(row):
            fits[key[0]] |= key in self._signed or amount >= self._sums[key]
        return bool(fits) and all(fits.values())


class Totals:
    """Tells a table's totals from its data, and collects those that `dropTotals` does not cover."""

    def __init__(self, options: ReadOptions, sample: Sequence[Row], sum_rows: Mapping[int, SumRow]) -> None:
        given = options.drop_totals
        self._drops, self._labels = bool(given), given if isinstance(given, tuple) else ()
        self._pattern = compile_globs(self._labels) if self._labels else None
        self._checks = given is not False and options.skip_footer_count != 0
        self._sample, self._sum_rows = sample, sum_rows if self._checks or given else {}
        self._sums = _Sums()
        self._refused: dict[str | bool, int] = {}  # the first row with each label, or True if marked, or else False
        # Most files have no totals. So only their first and last rows are looked at, unless those show one.
        self.needs_every_row = self._drops or bool(self._sum_rows) or (self._checks and self._has_a_subtotal(sample))

    @staticmethod
    def _has_a_subtotal(rows: Sequence[Row]) -> bool:
        sums = _Sums()
        for row in rows:
            if total_label(row) and sums.equal(row):
                return True
            sums.add(row)
        return False

    def is_known(self, row: Row) -> bool:
        """Say whether the workbook marks a row as a total, or the request gives its label."""
        if (marked := self._sum_rows.get(row.number)) and not marked.typed:
            return True
        texts = (cell for cell in row.cells if type(cell) is str)
        return self._pattern is not None and any(map(self._pattern.fullmatch, map(comparable, texts)))

    def is_total(self, row: Row, *, is_near_end: bool, is_last: bool) -> bool:
        """Say whether a row is a total. Rows must come in order. `is_last` means that no later row has values."""
        if not (self.needs_every_row or is_near_end):
            return False
        if self.is_known(row):
            if not self._drops:
                self._refuse(True, row)
        elif self._checks and (row.number in self._sum_rows or self._looks_like_one(row, is_near_end, is_last)):
            self._refuse(total_label(row) or self._own_label(row) or False, row)
        else:
            self._sums.add(row)
            return False
        self._sums.end_group()
        return True

    def _own_label(self, row: Row) -> str | None:
        """Return a text of a row that the first rows of data lack, so that advising it as a label takes no data."""
        data = [other for other in self._sample if other.number not in self._sum_rows]
        labels = filter(is_label, row.cells)
        return next((label for label in labels if not any(label in other.cells for other in data)), None)

    def _refuse(self, label: str | bool, row: Row) -> None:
        if len(self._refused) < _MAX_LABELS:
            self._refused.setdefault(label, row.number)

    def _looks_like_one(self, row: Row, is_near_end: bool, is_last: bool) -> bool:
        if is_near_end and has_values(row) and _ONLY_THE_WORD.fullmatch(str(row.cells[row.filled[0]]).strip()):
            return True
        if not (total_label(row) or (is_last and self._lacks_a_label(row))):
            return False
        if self.needs_every_row:
            return self._sums.equal(row)
        above = _Sums([other for other in self._sample if other.number < row.number])
        return above.equal(row) if row in self._sample else is_last and above.could_grow_to(row)

    def _lacks_a_label(self, row: Row) -> bool:
        """Say whether a row has only numbers, and starts with blanks in a column that the first rows all fill."""
        if (
            is_filled(row.cell(0))
            or not row.filled
            or len({index for (index, _), _ in _amounts(row)}) < len(row.filled)
        ):
            return False
        above = [other for other in self._sample if other.number < row.number and not total_label(other)]
        blanks = range(row.filled[0] if len(above) > 1 else 0)
        return any(all(is_filled(other.cell(index)) for other in above) for index in blanks)

    def problems(self) -> Iterator[str]:
        """Yield what to say about the totals that the settings do not cover."""
        if unlabelled := self._refused.pop(False, None):
            yield (
                f"Row {unlabelled} could be a total, and has no label. "
                'Set "skipFooterCount" to the number of such rows at the end, or to 0 to keep it.'
            )
        if self._refused:
            labels = [" ".join(label.split())[:100] for label in self._refused if isinstance(label, str)]
            setting = json.dumps([*self._labels, *labels] or True, ensure_ascii=False)
            yield (
                f"Row {min(self._refused.values())} {'could be' if labels else 'is'} a total, which would double the sums. "
                f'Set "dropTotals": {setting} to leave out the totals. '
                + ('If it is data, set "skipFooterCount": 0.' if self._drops else "To keep them, set it to false.")
            )
