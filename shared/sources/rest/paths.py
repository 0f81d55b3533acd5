"""Paths into JSON: JSONPath, or plain dotted names, where a dot may be part of a key as in @odata.nextLink."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator

MISSING: Any = object()


def spell(keys: Sequence[str]) -> str:
    escaped = (key.replace("\\", "\\\\").replace("'", "\\'") for key in keys)
    return "$" + "".join(f".{key}" if re.fullmatch(r"[A-Za-z_]\w*", key) else f"['{key}']" for key in escaped)


def _dotted(value: Any, rest: str) -> Any:
    if not isinstance(value, dict):
        return MISSING
    if rest in value:
        return value[rest]
    for dot in re.finditer(r"\.", rest):
        if (
            rest[: dot.start()] in value
            and (found := _dotted(value[rest[: dot.start()]], rest[dot.end() :])) is not MISSING
        ):
            return found
    return MISSING


@dataclass(frozen=True)
class JsonPath:
    text: str
    _query: Any = None  # None for dotted names

    @property
    def is_singular(self) -> bool:
        return self._query is None or bool(self._query.singular_query())

    def all(self, document: Any) -> list[Any]:
        if self._query is not None:
            # The library would parse text as JSON.
            return [] if isinstance(document, str) else list(self._query.findall(document))
        found = document if self.text == "$" else _dotted(document, self.text.removeprefix("$."))
        return [] if found is MISSING else [found]

    def get(self, document: Any) -> Any:
        return next(iter(self.all(document)), MISSING)


@functools.lru_cache(maxsize=256)
def parse_path(text: str) -> JsonPath:
    text = text.strip()
    if not text or len(text) > 500:
        raise ValueError("a JSONPath has 1 to 500 characters")
    if not re.search(r"[\[\]*]|\.\.", text):
        return JsonPath(text)
    import jsonpath

    rooted = text if text.startswith("$") else f"$.{text}"
    try:
        query = jsonpath.compile(re.sub(r"(?<!\.)\.\[", "[", rooted))
    except Exception:  # the library lets errors of several kinds through
        query = None
    if not isinstance(query, jsonpath.JSONPath):
        raise ValueError(f"'{text}' is not a JSONPath. Write it like $.data.items or $['odd key']")
    return JsonPath(text, query)


PathText = Annotated[str, AfterValidator(lambda text: parse_path(text).text)]
