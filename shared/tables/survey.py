"""The fields that records have, and what each holds, learnt from all of them."""

from dataclasses import dataclass, field
from decimal import Context, Decimal, Rounded, localcontext
from itertools import chain
from typing import Any, Literal

from shared.core.errors import Failure

MAX_FIELDS = 20_000
MAX_PRECISION = 38  # of Parquet's decimal128 and of SQL Server
Kind = Literal["text", "boolean", "integer", "decimal"]
NULL = type(None)


@dataclass
class Field:
    types: set[type] = field(default_factory=set)
    members: dict[str, "Field"] = field(default_factory=dict)
    whole_digits: int = 0
    scale: int = 0
    fits_64_bits: bool = True

    @property
    def is_leaf(self) -> bool:
        """Whether it holds anything that its members' columns do not."""
        return not self.members or bool(self.types - {dict, NULL})

    @property
    def kind(self) -> Kind:
        """The narrowest type that loses nothing."""
        types = self.types - {NULL}
        if types == {bool}:
            return "boolean"
        if types == {int} and self.fits_64_bits:
            return "integer"
        if types and types <= {int, Decimal} and self.whole_digits + self.scale <= MAX_PRECISION:
            return "decimal"
        return "text"

    def measure(self, values: list[Any], types: set[type]) -> None:
        if int in types:
            integers = values if len(types) == 1 else [value for value in values if type(value) is int]
            low, high = min(integers), max(integers)
            self.fits_64_bits &= low >= -(2**63) and high < 2**63
            self.whole_digits = max(self.whole_digits, Decimal(max(high, -low)).adjusted() + 1)
        if Decimal in types:
            decimals = values if len(types) == 1 else [value for value in values if type(value) is Decimal]
            self.whole_digits = max(self.whole_digits, max(decimals).adjusted() + 1, min(decimals).adjusted() + 1)
            # An exact sum has as many places as its finest term, and adding is far quicker than inspecting each.
            with localcontext(Context(prec=2 * MAX_PRECISION, traps=[])) as context:
                exponent = sum(decimals, Decimal(0)).as_tuple().exponent
            is_exact = isinstance(exponent, int) and not context.flags[Rounded]
            self.scale = max(self.scale, -int(exponent) if is_exact else MAX_PRECISION + 1)


def field_of(value: Any) -> Field:
    constant = Field({type(value)})
    constant.measure([value], constant.types)
    return constant


@dataclass
class Survey:
    measures: bool  # size up numbers too, which only typed outputs need
    root: Field = field(default_factory=Field)
    rows: int = 0
    _fields: int = 0

    def add(self, records: list[dict[str, Any]]) -> None:
        self.rows += len(records)
        self._add(self.root, records)

    def _add(self, parent: Field, objects: list[dict[str, Any]]) -> None:
        # A column at a time, so that the work on each value happens in C.
        keys = dict.fromkeys(chain.from_iterable(objects))
        self._fields += len(keys.keys() - parent.members.keys())
        if self._fields > MAX_FIELDS:
            message = (
                f"The records have over {MAX_FIELDS:,} different fields, as when keys are ids. Write .jsonl instead."
            )
            raise Failure(413, "TooManyColumns", message)
        for key in keys:
            member = parent.members.get(key) or parent.members.setdefault(key, Field())
            values: list[Any] = [one.get(key) for one in objects]
            types = set(map(type, values))
            member.types |= types
            if self.measures:
                member.measure(values, types)
            if dict in types:
                self._add(member, values if len(types) == 1 else [value for value in values if type(value) is dict])
