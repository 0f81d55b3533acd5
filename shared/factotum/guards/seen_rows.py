"""Remembers which rows a read has seen, in little memory."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from factotum.core.text import exact

_BUCKETS = 2**14
_KEY_BYTES, _DIGEST_BYTES = 8, 4


class SeenRows:
    """A digest of each row by its key, in 12 bytes a row. A dict would take ten times as much.

    Most lists come in the order of their keys. While each batch lies outside the range of the keys before it, none of
    its rows can be a repeat, so the batch is only stored.
    """

    def __init__(self) -> None:
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._stored: list[tuple[bytes, Sequence[int]]] = []  # the keys as JSON, and the digests
        self._range: list[Any] = []  # the lowest key and the highest

    def earlier_digests(self, keys: list[Any], digests: list[int]) -> dict[int, int]:
        """Remember the rows. Return the index and the earlier digest of each row whose key has come before."""
        if not self._buckets and self._extends_range(keys):
            self._stored.append((exact.lines_to_compare([keys]), array("I", digests)))
            return {}
        self._index_stored()
        return self._index(keys, digests)

    def _extends_range(self, keys: list[Any]) -> bool:
        """Tell whether some keys are all different numbers, outside the range so far. If so, widen the range."""
        if set(map(type, keys)) != {int} or len(set(keys)) < len(keys):
            return False
        low, high = min(keys), max(keys)
        if self._range and low <= self._range[1] and high >= self._range[0]:
            return False
        self._range = [min(low, *self._range, high), max(low, *self._range, high)]
        return True

    def _index_stored(self) -> None:
        while self._stored:
            keys, digests = self._stored.pop()
            self._index(exact.decode(keys), digests)

    def _index(self, keys: list[Any], digests: Sequence[int]) -> dict[int, int]:
        earlier = {}
        for index, (key_hash, digest) in enumerate(zip(map(hash, map(str, keys)), digests, strict=True)):
            bucket, key_bytes = self._buckets[key_hash % _BUCKETS], key_hash.to_bytes(_KEY_BYTES, signed=True)
            if (at := bucket.find(key_bytes)) < 0:
                bucket += key_bytes + digest.to_bytes(_DIGEST_BYTES)
            else:
                earlier[index] = int.from_bytes(bucket[at + _KEY_BYTES : at + _KEY_BYTES + _DIGEST_BYTES])
        return earlier

    def has_keys_of(self, other: "SeenRows") -> bool:
        """Tell whether every key that `other` has seen was seen here too."""
        if [keys for keys, _ in self._stored] == [keys for keys, _ in other._stored] != []:
            return True
        self._index_stored()
        other._index_stored()
        return all(
            bucket[at : at + _KEY_BYTES] in self._buckets[number]
            for number, bucket in other._buckets.items()
            for at in range(0, len(bucket), _KEY_BYTES + _DIGEST_BYTES)
        )
