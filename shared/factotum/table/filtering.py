"""Applies `where`, which keeps the records that meet a condition."""

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from factotum.core.codes import Code
from factotum.core.errors import Failure, as_bad_request
from factotum.core.records import ColumnRecords, take, values_at
from factotum.core.text.paths import FieldPath
from factotum.table.conditions import Ordering, Term
from factotum.table.names import may_hold, spellings_of, typed_spellings
from factotum.table.parts import SourcePart
from factotum.table.shape import SinkShape
from factotum.table.values import conversions
from factotum.table.values.types import DataType

_PATHS_REMEMBERED = 10_000
_NESTED = frozenset({dict, list})


def _declared_type(name: str, spellings: set[str], shape: SinkShape) -> DataType | None:
    """Return the type that `columnTypes` gives a field, under its own name or under one from `columns`."""
    titles = [choice.title for choice in shape.columns if spellings & typed_spellings(choice.source)]
    known = spellings.union(spellings_of((name,)), *map(typed_spellings, titles))
    return next((found for column, found in shape.column_types.items() if known & spellings_of((column,))), None)


class _FieldTest:
    """Tests one field of each record. The field compares by its declared type, or else by the condition's values."""

    def __init__(self, term: Term, shape: SinkShape) -> None:
        self.name, self._separator = term.column, shape.decimal_separator
        fields = shape.sources_of(term.column) or shape.spellings(term.column)
        self._spellings = set[str]().union(*map(typed_spellings, fields))
        self._may_hold = functools.lru_cache(_PATHS_REMEMBERED)(lambda keys: may_hold(keys, self._spellings))
        declared = _declared_type(term.column, self._spellings, shape)
        self._read_date = conversions.converter_to(declared, accepts_iso=True) if declared and declared.format else None
        with as_bad_request(f"In where, the value for {term.column}"):
            self._term = term.for_column(Ordering.of(declared) if declared else Ordering.of_values(term.values))

    def values_in(self, records: Sequence[Any]) -> tuple[list[Any], int]:
        """Return each record's value, which is None if the record lacks the field, and how many records have the field."""
        if isinstance(records, ColumnRecords):
            names = [name for name in records.names if self._may_hold((name,))]
            columns = {name: values_at(records, (name,)) for name in names}
            if len(names) == 1 and self._means((names[0],)) and _NESTED.isdisjoint(map(type, columns[names[0]])):
                return columns[names[0]], len(records)
            records = [{name: values[row] for name, values in columns.items()} for row in range(len(records))]
        found = [list(self._find(record if isinstance(record, dict) else {"value": record}, ())) for record in records]
        return [next((value for value in values if value is not None), None) for values in found], sum(map(bool, found))

    def _means(self, keys: FieldPath) -> bool:
        return not self._spellings.isdisjoint(spellings_of(keys))

    def _find(self, value: Any, keys: FieldPath, *, is_in_list: bool = False) -> Iterator[Any]:
        """Yield the values that the field has at or below `keys`."""
        if keys and self._means(keys):
            if is_in_list or type(value) in _NESTED:
                message = f"where tests whole records, and {self.name} is a list, an object or inside a list. Name a field that has one value."
                raise Failure(Code.BAD_REQUEST, message)
            yield value
        elif isinstance(value, dict):
            for name in value:
                if self._may_hold((*keys, name)):
                    yield from self._find(value[name], (*keys, name), is_in_list=is_in_list)
        elif isinstance(value, list):
            for element in value:
                yield from self._find(element, keys, is_in_list=True)

    def matches(self, value: Any, part: SourcePart) -> bool:
        """Say whether a value meets the term. Raises ValueError if it cannot be compared."""
        if self._read_date and value is not None:
            value = self._read_date(value)
        elif self._term.ordering is Ordering.NUMBER and (part.has_locale_text or self._separator):
            readings = conversions.number_readings(value)
            numbers = [number for separator, number in readings.items() if self._separator in (None, separator)]
            # 1.234 may be 1234, which matters only if the two would end differently.
            if len(results := set(map(self._term.matches, numbers))) == 1:
                return results.pop()
            if readings:
                raise ValueError
        return self._term.matches(value)

    @property
    def kind(self) -> str:
        return self._term.ordering.name.lower()


class RecordFilter:
    """Keeps the records that meet every term of a condition. A delta's removals are always kept."""

    def __init__(self, terms: Sequence[Term], shape: SinkShape, removal_field: str | None = None) -> None:
        self._tests, self._removal_field = [_FieldTest(term, shape) for term in terms], removal_field
        self.sightings: Counter[str] = Counter()  # for each term's name, how many records had its field

    def split(self, records: Sequence[Any], part: SourcePart) -> tuple[Sequence[Any], Sequence[Any]]:
        """Return the records to keep, and the others.

        A value that cannot be compared is red, unless another term rules its record out.
        """
        columns = []
        for test in self._tests:
            values, count = test.values_in(records)
            columns.append(values)
            self.sightings[test.name] += count
        marks = values_at(records, (self._removal_field,)) if self._removal_field else [False] * len(records)
        # Most columns repeat a few values. `typed` tells 1 from true.
        is_kept = functools.lru_cache(None, typed=True)(lambda mark, *values: mark is True or self._meets(values, part))
        are_kept, indexes = list(map(is_kept, marks, *columns)), range(len(records))
        kept, others = itertools.compress(indexes, are_kept), itertools.compress(indexes, map(operator.not_, are_kept))
        return take(records, kept), take(records, others)

    def _meets(self, values: Sequence[Any], part: SourcePart) -> bool:
        unclear = None
        for test, value in zip(self._tests, values, strict=True):
            try:
                if not test.matches(value, part):
                    return False
            except ValueError:
                unclear = test
        if unclear:
            place = f" in {part.label}" if part.label else ""
            fix = "Give its format in columnTypes, or set decimalSeparator or nullValue. To compare text, give text in where."
            message = f"A value for {unclear.name}{place} cannot be read as one {unclear.kind}, so where cannot test it. Nothing was written. {fix}"
            raise Failure(Code.VALUE_DOES_NOT_FIT, message)
        return True
