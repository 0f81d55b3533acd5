"""A JSON response. A large one is spooled, and its arrays are streamed from there."""

import codecs
import contextlib
import hashlib
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from shared.core import exact, http, settings
from shared.core.errors import Failure, Transient
from shared.core.spool import Spool

IN_MEMORY = 6 * 1024 * 1024


@dataclass(frozen=True)
class Download:
    url: str
    status: int
    headers: Mapping[str, str]
    content: bytes | Spool  # UTF-8
    digest: bytes = b""  # of spooled content


def download(response: http.Response, url: str) -> Download:
    chunks = _utf8(response)
    held: list[bytes] = []
    size = 0
    for chunk in chunks:
        held.append(chunk)
        if (size := size + len(chunk)) > IN_MEMORY:
            return Download(url, response.status, response.headers, *_spooled(itertools.chain(held, chunks)))
    content = b"".join(held)
    if response.status != 204:
        _check_whole(content)
    return Download(url, response.status, response.headers, content)


def _not_json(cause: str) -> Failure:
    return Failure(
        502,
        "NotJson",
        f'The response is not JSON: {cause}. Check the URL and sign-in, or save it with "format": "binary".',
    )


def _utf8(response: http.Response) -> Iterator[bytes]:
    chunks = response.chunks()
    start = b""
    while len(start) < 4 and (chunk := next(chunks, None)) is not None:
        start += chunk
    declared = re.search(r"(?i)charset=\"?([\w-]+)", response.headers.get("content-type", ""))
    try:
        texts = codecs.iterdecode(
            itertools.chain([start], chunks), declared[1] if declared else json.detect_encoding(start)
        )
        first = next(texts, "").removeprefix("\ufeff")
        if first.lstrip().startswith("<"):
            raise _not_json("it is HTML or XML, as a sign-in or error page would be")
        yield from (text.encode() for text in itertools.chain([first], texts))
    except (UnicodeError, LookupError, TypeError, AssertionError):
        raise _not_json("it is neither UTF-8 nor in the charset that its Content-Type names") from None


def _check_whole(content: bytes) -> None:
    try:
        msgspec.json.decode(content, type=msgspec.Raw)
    except RecursionError:
        raise exact.too_deep() from None
    except msgspec.DecodeError as error:
        if "truncated" in str(error) and not content.rstrip().endswith((b"}", b"]")):
            raise Transient("JSON that ends too early") from None
        raise _not_json(str(error)) from None


def _spooled(chunks: Iterable[bytes]) -> tuple[Spool, bytes]:
    limit = settings.number("MAX_RESPONSE_MB", 1000)
    spool, digest, size = Spool(), hashlib.sha256(), 0
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(spool.close)
        for chunk in chunks:
            if (size := size + len(chunk)) > limit * 1e6:
                message = f'One response is over {limit:g} MB, decompressed. Ask for pages, or save it with "format": "binary".'
                raise Failure(413, "ResponseTooLarge", message)
            digest.update(chunk)
            spool.write(chunk)
        on_failure.pop_all()
    return spool, digest.digest()


def parse(fetched: Download, outline: Callable[[Spool], Any]) -> Any:
    """The body. In a large one, each outermost array is a `LongArray`."""
    try:
        if isinstance(fetched.content, Spool):
            return outline(fetched.content)
        body = exact.decode(fetched.content) if fetched.status != 204 else None
    except RecursionError:
        raise exact.too_deep() from None
    except (ValueError, ArithmeticError, msgspec.DecodeError) as error:
        raise _not_json(str(error)) from None
    exact.check_depth(body)
    return body


class LongArray(list[Any]):
    """Holds the first elements of an array, and can stream them all."""

    length: int
    batches: Callable[[], Iterator[list[Any]]]


def length_of(array: list[Any]) -> int:
    return array.length if isinstance(array, LongArray) else len(array)


def batches_of(array: list[Any]) -> Iterator[list[Any]]:
    return array.batches() if isinstance(array, LongArray) else iter([array])
