"""Where the records are in a response."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from shared.core import exact
from shared.core.errors import Failure
from shared.core.model import fold
from shared.core.run import Run
from shared.sources.rest.document import batches_of, length_of
from shared.sources.rest.paths import MISSING, JsonPath, parse_path, spell
from shared.sources.rest.signals import envelope_in

_USUAL = re.compile(
    r"values?|data|results?|items?|records|rows|entries|elements|content|hits|edges|nodes|list|objects|resources|docs|documents|features|entities|collection"
)
_NEVER = re.compile(
    r"links?|errors?|warnings?|included|includes|facets?|aggregations|meta|metadata|paging|pagination|pageable|sort|schemas|@context"
)
_BAD_STATUS = re.compile(r".*error|fail(ed|ure)?|.*denied|invalid.*|over.*limit|unauthori[sz]ed")
_IDENTITY = {"id", "key", "uuid", "guid", "slug", "@id"}
Keys = tuple[str, ...]


@dataclass(frozen=True)
class RecordsPath:
    """`head` leads to one array, and `rest` picks records out of it."""

    text: str
    head: JsonPath
    rest: JsonPath | None = None

    def locate(self, body: Any) -> Any:
        """The page's array, which for a lone object holds just that. MISSING or None if there is none."""
        if not self.head.is_singular:
            return _spread(self.head.all(body)) if self.head.all(body) else MISSING
        found = self.head.get(body)
        if isinstance(found, dict):
            return list(found.values()) if self.rest else [found]
        return found if found is None or isinstance(found, list) else MISSING

    def batches(self, run: Run, array: list[Any]) -> Iterator[list[Any]]:
        if not self.rest:
            yield from batches_of(array)
            return
        matches = 0
        for batch in batches_of(array):
            found = self.rest.all(batch)
            matches += len(found)
            # After a wildcard or filter each match is a record, even one that is an array.
            yield found if re.search(r"(\*|\?.*)\]$", self.rest.text) else _spread(found)
        if matches < length_of(array) and "?" not in self.rest.text:
            if not matches:
                raise Failure(
                    422,
                    "RecordsMissing",
                    f"A page has entries, but {self.text} matches none. Check collectionReference.",
                )
            run.warn(f"Some entries have nothing at {self.text}, and so gave no row.")


def _spread(matches: list[Any]) -> list[Any]:
    return [record for match in matches for record in (match if isinstance(match, list) else [match])]


def records_path(text: str) -> RecordsPath:
    head, rest = re.split(r"\.?(?=\[\s*[*?])|$", text, maxsplit=1)
    if rest and parse_path(head or "$").is_singular:
        return RecordsPath(text, parse_path(head or "$"), parse_path(f"${rest}"))
    return RecordsPath(text, parse_path(text))


def refuse_error(run: Run, body: Any, what: str) -> None:
    """Some APIs report a failure, or a partial result, with status 200."""
    for key, value in body.items() if isinstance(body, dict) else ():
        name = fold(key)
        if (
            (
                name in ("error", "errors", "errormessage")
                and value
                and str(value).lower() not in ("0", "ok", "false", "none")
            )
            or (name in ("ok", "success") and value is False)
            or (name == "status" and isinstance(value, str) and _BAD_STATUS.fullmatch(fold(value)))
            or (name in ("incompleteresults", "timedout") and value is True)
        ):
            said = run.redact(
                exact.as_text({key: value} | {name: body[name] for name in ("message", "error") if name in body})
            )
            raise Failure(
                422,
                "SourceReportedError",
                f"{what} came with status 200, but reports a problem: {said[:500]}. Fix that and repeat the call.",
            )


def _arrays(value: dict[str, Any], keys: Keys = ()) -> Iterator[tuple[Keys, list[Any]]]:
    for key, inner in value.items():
        if _NEVER.fullmatch(fold(key)):
            continue
        if isinstance(inner, list):
            yield (*keys, key), inner
        elif isinstance(inner, dict) and len(keys) < 4:
            yield from _arrays(inner, (*keys, key))


def _is_entity(body: Any) -> bool:
    return isinstance(body, dict) and not _IDENTITY.isdisjoint(map(str.lower, body))


def find_records(run: Run, body: Any, is_paged: bool) -> RecordsPath:
    if envelope := envelope_in(body):
        inner = "$[1]" if len(body) == 2 else f"$[0]{spell(next(iter(dict(_arrays(envelope))), ()))[1:]}"
        raise Failure(
            422,
            "UnclearRecords",
            f'The response wraps its records. Add "collectionReference": "{inner}", or "$" for the whole.',
        )
    if isinstance(body, list):
        return records_path("$")
    arrays = dict(_arrays(body)) if isinstance(body, dict) else {}
    filled = [keys for keys, array in arrays.items() if array and isinstance(array[0], dict)]
    usual = [keys for keys in arrays if _USUAL.fullmatch(fold(keys[-1]))]
    if _is_entity(body) and not is_paged:
        # One thing with lists of its own, unless it may be a list with an id.
        if not any(len(keys) == 1 for keys in usual) and not (len(filled) == 1 and len(body) <= 3):
            if filled:
                run.warn(
                    f"The response was read as one record. To read a list in it, set collectionReference, as in {spell(filled[0])}."
                )
            return records_path("$")
        raise _unclear([(), *(usual or filled)])
    candidates = [keys for keys in usual if arrays[keys] or not filled] or (filled if len(arrays) > 1 else list(arrays))
    # An empty list beside a full one says nothing about which was meant.
    rivals = [keys for keys in (usual or arrays) if not arrays[keys] and keys not in candidates]
    if len(candidates) == 1 and not rivals:
        (chosen,) = candidates
        if not is_paged and len(chosen) > 1 and _is_entity(parse_path(spell(chosen[:-1])).get(body)):
            raise _unclear([chosen[:-1], chosen])
        if others := [spell(keys) for keys in filled if keys != chosen]:
            run.warn(f"The records were read from {spell(chosen)}. Not exported: {', '.join(others[:10])}.")
        if length_of(arrays[chosen]) == 0 or usual or filled or len(body) == 1 or is_paged:
            return records_path(spell(chosen))
    if arrays:
        raise _unclear([*(candidates + rivals or arrays), ()])
    keys = ", ".join(list(body)[:20]) if isinstance(body, dict) else "none"
    message = f'The response holds no list of records (its keys: {keys}). If it is itself the one record, add "collectionReference": "$".'
    raise Failure(422, "RecordsMissing", message)


def _unclear(options: list[Keys]) -> Failure:
    choices = " or ".join(f'"{spell(keys)}"' for keys in options[:10])
    return Failure(
        422, "UnclearRecords", f'It is unclear what holds the records. Add "collectionReference" with {choices}.'
    )
