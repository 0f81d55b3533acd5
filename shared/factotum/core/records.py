"""Records that are still in the form in which they arrived, so that a table can take them without dicts between."""

import abc
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import msgspec

from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.text import exact
from factotum.core.text.paths import MISSING, JsonLocation, value_at


class PackedRecords(Sequence[Any], abc.ABC):
    """A sequence of records that are decoded only when they are looked at. Never change a record that it gives."""

    @abc.abstractmethod
    def take(self, indexes: Iterable[int]) -> Self:
        """Return some of the records, still packed."""

    @abc.abstractmethod
    def _decode(self) -> list[Any]: ...

    @functools.cached_property
    def decoded(self) -> list[Any]:
        """Every record, as JSON's plain values."""
        return self._decode()

    def __getitem__(self, at: int | slice) -> Any:
        indexes = range(len(self))[at]
        if isinstance(indexes, range):
            return self.take(indexes)
        return self.decoded[indexes] if "decoded" in vars(self) else self.take([indexes]).decoded[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.decoded)

    def values_at(self, keys: JsonLocation) -> list[Any]:
        """Return each record's value at some keys, or MISSING."""
        return values_at(self.decoded, keys)


class JsonRecords(PackedRecords):
    """Records, each as its own bytes of valid JSON."""

    def __init__(self, texts: list[msgspec.Raw]) -> None:
        self.texts = texts
        self._values: dict[JsonLocation, list[Any]] = {}

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, indexes: Iterable[int]) -> Self:
        return type(self)(list(map(self.texts.__getitem__, indexes)))

    @functools.cached_property
    def array(self) -> bytes:
        """The records as one JSON array."""
        return msgspec.json.encode(self.texts)

    def _decode(self) -> list[Any]:
        try:
            return list(exact.decode_checked(self.array))
        except (ValueError, ArithmeticError) as error:  # valid JSON, but a number is too long for Python
            message = f'A record cannot be read ({error}). Save the data with "format": "binary".'
            raise Failure(Code.NUMBER_OUT_OF_RANGE, message) from None

    def values_at(self, keys: JsonLocation) -> list[Any]:
        if keys not in self._values:
            self._values[keys] = self._decode_only(keys)
        return self._values[keys]

    def _decode_only(self, keys: JsonLocation) -> list[Any]:
        """Decode one field of each record, and skip the other fields."""
        if "decoded" in vars(self) or not isinstance(keys[0], str):
            return super().values_at(keys)
        try:
            values = [record.value for record in _decoder_of_field(keys[0]).decode(self.array)]
        except (ValueError, ArithmeticError, RecursionError):  # as for a record that is not an object
            return super().values_at(keys)
        return values_at(values, keys[1:]) if keys[1:] else values


@functools.lru_cache(maxsize=64)
def _decoder_of_field(name: str) -> msgspec.json.Decoder[Any]:
    record: Any = msgspec.defstruct("Record", [("value", Any, MISSING)], rename={"value": name}, gc=False)
    return exact.decoder(list[record])


def values_at(records: Sequence[Any], keys: JsonLocation) -> list[Any]:
    """Return each record's value at some keys, or MISSING."""
    if isinstance(records, PackedRecords):
        return records.values_at(keys)
    if len(keys) == 1 and isinstance(name := keys[0], str):
        return [record.get(name, MISSING) if type(record) is dict else MISSING for record in records]
    return [value_at(record, keys) for record in records]


def take(records: Sequence[Any], indexes: Iterable[int]) -> Sequence[Any]:
    """Return some records of a sequence. Packed records stay packed."""
    return records.take(indexes) if isinstance(records, PackedRecords) else [records[index] for index in indexes]


def as_list(records: Sequence[Any]) -> list[Any]:
    """Return records as plain values, without copying a list."""
    return records if isinstance(records, list) else list(records)
