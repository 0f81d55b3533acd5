"""Reads and writes JSON whose numbers keep every digit."""

import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any

import msgspec

from factotum.core.codes import Code
from factotum.core.errors import Failure

Json = dict[str, Any]

MAX_DEPTH = 64
MAX_EXPONENT = 400  # enough for any double
# A number such as 1.5E+3 where a JSON value can start.
_EXPONENT = re.compile(rb"(?:^|[:,\[\n])-?\d(?:\.\d+)?E[+-]\d")
_encoder = msgspec.json.Encoder(decimal_format="number")
_sorting_encoder = msgspec.json.Encoder(decimal_format="number", order="sorted")
DecodeError = msgspec.DecodeError


def decoder(into: Any = Any) -> msgspec.json.Decoder[Any]:
    """Make a decoder into a type. Where that type is Any, a number with a point or an exponent becomes a Decimal."""
    return msgspec.json.Decoder(into, float_hook=Decimal)


decode = decoder().decode


def decode_checked(data: bytes) -> Any:
    """Parse JSON from outside, and refuse it if it nests too deep. Raises ValueError or ArithmeticError."""
    try:
        value = decode(data)
    except RecursionError:
        raise too_deep() from None
    check_depth(value)
    return value


def encode(value: Any) -> bytes:
    """Write a value as JSON. Numbers are written in full, with no exponent."""
    return _without_exponents(_encoder.encode, value)


def lines_to_compare(values: list[Any]) -> bytes:
    """Write JSON Lines for comparing values. This is faster than `encode_lines`, but may write an exponent."""
    return _encoder.encode_lines(values)


def encode_sorted(value: Any) -> bytes:
    """Write JSON with sorted keys, for comparing records whose keys may come in any order."""
    return _sorting_encoder.encode(value)


def encode_lines(values: list[Any]) -> bytes:
    """Write values as JSON Lines. Numbers are written in full, with no exponent."""
    return _without_exponents(_encoder.encode_lines, values)


def _without_exponents(write: Callable[[Any], bytes], value: Any) -> bytes:
    """Write a value, and write it again with its numbers in full if the first result has an exponent."""
    data = write(value)
    if b"E" in data and (b"E-" in data or b"E+" in data) and _EXPONENT.search(data):
        return write(_expand_numbers(value))
    return data


def _expand_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expand_numbers(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_expand_numbers(inner) for inner in value]
    return msgspec.Raw(format_decimal(value)) if isinstance(value, Decimal) else value


def format_decimal(number: Decimal) -> str:
    """Write a number in full, with no exponent. Raises if that would take too many digits."""
    if abs(number.adjusted()) > MAX_EXPONENT and "E" in str(number):
        message = f'{number:.3E} is too long to write out. Save the response with "format": "binary".'
        raise Failure(Code.NUMBER_OUT_OF_RANGE, message)
    return format(number, "f")


def as_text(value: Any) -> str:
    """Return text unchanged, and any other value as JSON."""
    if isinstance(value, str):
        return value
    return format_decimal(value) if isinstance(value, Decimal) else encode(value).decode()


def too_deep() -> Failure:
    return Failure(Code.TOO_DEEP, f'The data nests more than {MAX_DEPTH} levels deep. Save it with "format": "binary".')


def check_depth(value: Any) -> None:
    level = [[value]]
    for _ in range(MAX_DEPTH + 1):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if type(inner) in _CONTAINERS
        ]
        if not level:
            return
    raise too_deep()


_CONTAINERS = frozenset({dict, list})


_HIGH_HALF, _LOW_HALF = rb"\\u[dD][89abAB][0-9a-fA-F]{2}", rb"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_LONE_HALF = re.compile(rb"%s(?!%s)|(?<!%s)%s" % (_HIGH_HALF, _LOW_HALF, _HIGH_HALF, _LOW_HALF))
# A surrogate pair, a lone half, or any other escape.
_ESCAPE = re.compile(rb"(%s%s)|(%s|%s)|\\." % (_HIGH_HALF, _LOW_HALF, _HIGH_HALF, _LOW_HALF))
# NaN, Infinity, or a number with a secret's mask in it.
_INVALID_WORD = rb"-?(?:NaN|Infinity|[\d.]*masked\w+\*[\d.]*)"
_INVALID_VALUE = re.compile(rb"[:,\[]\s*" + _INVALID_WORD)
# A whole string, a string or word that the chunk's end has cut, or a word to repair.
_TOKEN = re.compile(
    rb'(?P<string>"(?:[^"\\]++|\\.)*+")|(?P<cut>".*|[^\s,:\[\]{}"]++\Z)|(?P<word>%s)|[\w.+-]++' % _INVALID_WORD,
    re.DOTALL,
)


def may_need_repair(data: bytes) -> bool:
    """Return whether JSON may hold something that `repair_json` would change. This check is fast."""
    has_invalid_word = b"NaN" in data or b"Infinity" in data or b"masked" in data
    has_half = b"\\ud" in data or b"\\uD" in data
    return bool((has_invalid_word and _INVALID_VALUE.search(data)) or (has_half and _LONE_HALF.search(data)))


def repair_json(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Turn almost valid JSON into valid JSON, as a stream.

    NaN becomes null. Infinity, and a number with a mask in it, become text. Half a surrogate pair becomes U+FFFD.
    """
    rest = b""

    def repair(token: re.Match[bytes]) -> bytes:
        nonlocal rest
        if token["cut"]:
            rest = token["cut"]
            return b""
        if token["word"]:
            return b"null" if token["word"].endswith(b"NaN") else b'"%s"' % token["word"]
        return _ESCAPE.sub(_replace_lone_half, token[0]) if b"\\u" in token[0] else token[0]

    for chunk in chunks:
        data, rest = rest + chunk, b""
        yield _TOKEN.sub(repair, data)
    yield rest


def _replace_lone_half(escape: re.Match[bytes]) -> bytes:
    return rb"\ufffd" if escape[2] else escape[0]
