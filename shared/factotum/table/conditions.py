"""Parses the conditions in `where`, `replaceWhere` and `deleteWhere`, and compares values with them by their type."""

import contextlib
import enum
import functools
import re
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator

from factotum.core.request.body import refuse_expression
from factotum.core.request.fields import parse_json_text
from factotum.core.request.placeholders import Placeholders
from factotum.core.request.templates import fill_text
from factotum.core.text import exact
from factotum.core.text.times import now
from factotum.table.values import conversions
from factotum.table.values.types import DATES_AND_TIMES, DataType, Kind


class Ordering(enum.Enum):
    """The way in which a column's values are compared."""

    TEXT = enum.auto()  # letter by letter, whatever a database's collation
    NUMBER = enum.auto()
    TIME = enum.auto()  # a date is its midnight, and a time with no zone is in UTC
    FLAG = enum.auto()
    GUID = enum.auto()

    @classmethod
    def of(cls, data_type: DataType) -> "Ordering":
        if data_type.kind in DATES_AND_TIMES:
            return cls.TIME
        return {Kind.STRING: cls.TEXT, Kind.BOOLEAN: cls.FLAG}.get(data_type.kind, cls.NUMBER)

    @classmethod
    def of_values(cls, values: tuple[Any, ...]) -> "Ordering":
        """Return the ordering that a condition's own values ask for, where the column has no type."""
        types = {type(value) for value in values if value is not None}
        return cls.FLAG if types == {bool} else cls.NUMBER if types and types <= {int, Decimal} else cls.TEXT

    @property
    def kind(self) -> Kind | None:
        """The kind of type that a value in a local style is read as, if there is such a style."""
        return {Ordering.NUMBER: Kind.DECIMAL, Ordering.TIME: Kind.DATETIME}.get(self)

    def sort_key(self, value: Any) -> Any:
        """Return what Python can compare in place of a value, or None for a null. Raises ValueError."""
        if value is None or (self is not Ordering.TEXT and conversions.is_blank(value)):
            return None
        if self is Ordering.TIME:
            moment = conversions.moment(value)
            return moment.in_column(has_zone=False), moment.fraction
        if self is Ordering.GUID:
            return conversions.guid(str(value))
        if self is Ordering.TEXT:
            return exact.as_text(value)
        return conversions.flag(value) if self is Ordering.FLAG else conversions.number(value)


_EXAMPLE = '{"status": ["open", "paid"], "day": {"from": "2026-01-01", "to": "2026-01-02"}}'
_MAX_VALUES = 10_000
_YEAR_NOT_FIRST = re.compile(r"\d\d?[-/. ]\w+[-/. ]\d")


@dataclass(frozen=True)
class Term:
    """What one column must hold: one of some values, or a value in a range.

    A range includes its start but not its end.
    """

    column: str
    values: tuple[Any, ...] = ()
    start: Any = None
    end: Any = None
    ordering: Ordering = Ordering.TEXT  # the column's ordering, once that is known

    @functools.cached_property
    def _keys(self) -> frozenset[Any]:
        return frozenset(map(self.ordering.sort_key, self.values))

    @functools.cached_property
    def _range(self) -> tuple[Any, Any]:
        return self.ordering.sort_key(self.start), self.ordering.sort_key(self.end)

    def for_column(self, ordering: Ordering) -> "Term":
        """Return the term with a column's ordering.

        Raises ValueError if the term does not suit the column, or if no value could meet the term.
        """
        if ordering is Ordering.TEXT and not self.values:
            ordering = self._ordering_of_range()
        typed = replace(self, ordering=ordering)
        if typed._keys:
            return typed
        if ordering in (Ordering.FLAG, Ordering.GUID):
            raise ValueError("is a range, and the column has no order")
        if None not in typed._range and typed._range[0] >= typed._range[1]:
            raise ValueError("is a range whose end is not after its start. The end is not included")
        return typed

    def _ordering_of_range(self) -> Ordering:
        """Return the ordering of a range on a text column. Ends that are numbers or times compare as such."""
        ends = [end for end in (self.start, self.end) if end is not None]
        for ordering in (Ordering.NUMBER, Ordering.TIME):
            with contextlib.suppress(ValueError):
                if all(ordering.sort_key(end) is not None for end in ends):
                    return ordering
        if any(_YEAR_NOT_FIRST.match(str(end)) for end in ends):
            raise ValueError(
                "is a date that would not sort as text. Write it as 2026-01-31, and give the column's format in columnTypes"
            )
        return Ordering.TEXT

    def matches(self, value: Any) -> bool:
        """Say whether a value meets the term. Raises ValueError if the value is not of the column's type."""
        return self._contains(self.ordering.sort_key(value))

    def _contains(self, key: Any) -> bool:
        """Say whether a sort key is among the term's values, or in its range."""
        if self.values:
            return key in self._keys
        start, end = self._range
        return key is not None and (start is None or start <= key) and (end is None or key < end)

    def excludes(self, other: "Term") -> bool:
        """Say whether no row can meet both terms. Any range must have both ends."""
        if (self.column.casefold(), self.ordering) != (other.column.casefold(), other.ordering):
            return False
        if self.values or other.values:
            with_values, second = (self, other) if self.values else (other, self)
            return not any(map(second._contains, with_values._keys))
        return bool(self._range[1] <= other._range[0] or other._range[1] <= self._range[0])


def parse_condition(given: dict[str, Any], placeholders: Placeholders) -> list[Term]:
    """Return a condition's terms, with their placeholders filled in. Raises ValueError."""
    if len({column.casefold() for column in given}) < len(given):
        raise ValueError("a column is named twice")
    return [_parse_term(column, parse_json_text(wanted), placeholders) for column, wanted in given.items()]


def _parse_term(column: str, wanted: Any, placeholders: Placeholders) -> Term:
    """Parse one column's value, list of values or range."""

    def value_of(given: Any) -> Any:
        """Check one value, and fill in its placeholders."""
        refuse_expression(column, given)
        if isinstance(given, dict | list) or (isinstance(given, str) and not given.strip()):
            raise ValueError(f"{column} has an empty or nested value. Give plain values, as in {_EXAMPLE}")
        return fill_text(given, placeholders.value, lambda text, _: text) if isinstance(given, str) else given

    if isinstance(wanted, dict):
        refuse_expression(column, wanted)
        ends = {name.strip().lower(): value_of(end) for name, end in wanted.items()}
        if not ends or not ends.keys() <= {"from", "to"} or None in ends.values():
            raise ValueError(f'a range for {column} takes "from" and "to", each with a value, as in {_EXAMPLE}')
        return Term(column, start=ends.get("from"), end=ends.get("to"))
    values = wanted if isinstance(wanted, list) else [wanted]
    if not 0 < len(values) <= _MAX_VALUES:
        raise ValueError(f"{column} needs from 1 to {_MAX_VALUES:,} values")
    return Term(column, tuple(map(value_of, values)))


def _validate(given: Any, *, needs_both_ends: bool = True) -> dict[str, Any]:
    if not (given := parse_json_text(given)) or not isinstance(given, dict):
        raise ValueError(f"give an object of columns, such as {_EXAMPLE}, or leave it out")
    for term in parse_condition(given, Placeholders(now(), run_id="run")):
        if needs_both_ends and not term.values and None in (term.start, term.end):
            raise ValueError(f'the range for {term.column} needs both "from" and "to"')
    return given


Condition = Annotated[dict[str, Any] | None, BeforeValidator(lambda given: _validate(given, needs_both_ends=False))]
ClosedCondition = Annotated[dict[str, Any] | None, BeforeValidator(_validate)]
