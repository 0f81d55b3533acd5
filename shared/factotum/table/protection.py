"""Drops and hashes the fields that `dropColumns` and `hashColumns` name, at any depth of a record."""

import enum
import hmac
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from factotum.core.text import exact
from factotum.core.text.paths import FieldPath
from factotum.table.names import names_field

_FRACTION_WITH_ZEROS = re.compile(r"-?(0|[1-9]\d*)\.\d*0")


class Treatment(enum.Enum):
    KEEP = enum.auto()
    DROP = enum.auto()
    HASH = enum.auto()


# For each treatment and each name that the request gives, the names, paths or globs of the fields that it means.
TreatedNames = Mapping[Treatment, Mapping[str, Collection[str]]]


def keyed_hash(key: bytes, text: str) -> str:
    """Return the HMAC-SHA256 of a value's text. 12.50 and 12.5 have the same hash, whatever type they came in."""
    plain = text.rstrip("0").rstrip(".") if _FRACTION_WITH_ZEROS.fullmatch(text) else text
    return hmac.digest(key, plain.encode(), "sha256").hex()


class Protection:
    """Treats each field as the request says."""

    def __init__(self, names: TreatedNames, hash_text: Callable[[str], str], own: FieldPath = ()) -> None:
        """`own` is the path of a field that the app has added and needs, which no glob touches."""
        self._names, self._hash_text = names, hash_text
        self._treatments: dict[FieldPath, tuple[Treatment, list[str]]] = {own: (Treatment.KEEP, [])}
        self._matched: set[str] = set()
        self.sightings: Counter[str] = Counter()  # for each name, how many records had a field that it means

    def treatment_of(self, keys: FieldPath) -> Treatment:
        """Return what to do with a field. Whatever is inside a hashed field is hashed, unless it is dropped."""
        if keys not in self._treatments:
            found = {
                how: [name for name, fields in names.items() if any(names_field(field, keys) for field in fields)]
                for how, names in self._names.items()
            }
            inherited = self.treatment_of(keys[:-1]) if keys[1:] else Treatment.KEEP
            treatment = next((how for how, names in found.items() if names), inherited)
            self._treatments[keys] = treatment, [*found[Treatment.DROP], *found[Treatment.HASH]]
        treatment, names = self._treatments[keys]
        if names:
            self._matched.update(names)
        return treatment

    def count_sightings(self, records: int) -> None:
        """Note that this many records had the fields that were treated since the last call."""
        while self._matched:
            self.sightings[self._matched.pop()] += records

    def apply(self, records: Sequence[Any]) -> Sequence[Any]:
        """Return records without their dropped fields, and with their hashed fields hashed."""
        protected = []
        for record in records:
            is_object = isinstance(record, dict)
            protected.append(
                self.protect(record, ()) if is_object else self.protect({"value": record}, ()).get("value")
            )
            self.count_sightings(1)
        return protected

    def protect(self, value: Any, keys: FieldPath) -> Any:
        """Return the value of the field at `keys`, with its members treated too."""
        if isinstance(value, dict):
            members = ((name, (*keys, name)) for name in value)
            return {
                name: self.protect(value[name], path)
                for name, path in members
                if self.treatment_of(path) is not Treatment.DROP
            }
        if isinstance(value, list):
            return [self.protect(element, keys) for element in value]
        return self.hash_value(value) if self.treatment_of(keys) is Treatment.HASH else value

    def hash_value(self, value: Any) -> str | None:
        """Return a plain value's hash. A blank stays, or all the rows that lack a value would join each other."""
        return value if value is None or value == "" else self._hash_text(exact.as_text(value))
