"""The ways of paging that a first page suggests. Each guess is tried, and kept only if it brings a new page."""

import re
from collections.abc import Iterator
from typing import Any

from shared.core import exact, urls
from shared.sources.rest.client import Call
from shared.sources.rest.paths import spell
from shared.sources.rest.plan import Method, Page, Plan, Slot, body_of, body_probe, header_probe, record_probe
from shared.sources.rest.signals import OFFSET, PAGE, Leaf, simple, whole

# Parameter names that do not follow from the field's own.
_CURSOR_PARAMETERS = {
    "nextcursor": ["cursor", "start_cursor"],
    "nexttoken": ["{own}", "pagination_token"],
    "endcursor": ["after"],
    "aftercursor": ["page[after]", "cursor"],
    "next": ["cursor", "after", "page", "offset", "start"],
    "lastevaluatedkey": ["ExclusiveStartKey"],
}
_LAST_ID_PARAMETERS = ("starting_after", "after", "after_id", "startingAfter")


def request_numbers(call: Call) -> Iterator[tuple[Slot, int]]:
    """The whole numbers that a request sends, such as its offset and limit."""
    places: list[tuple[Slot, Any]] = [(Slot("query", name), value) for name, value in urls.query_of(call.url).items()]
    for name, value in (body_of(call) or {}).items():
        members = {f"{name}.{key}": inner for key, inner in value.items()} if isinstance(value, dict) else {name: value}
        places += [(Slot("body", key), inner) for key, inner in members.items()]
    for slot, value in places:
        if (number := whole(value)) is not None:
            yield slot, number


def plain_name(slot: Slot) -> str:
    return simple(slot.name.rpartition(".")[2])


def counters_in(call: Call) -> Iterator[tuple[Method, Slot, int]]:
    for slot, number in request_numbers(call):
        if OFFSET.fullmatch(plain_name(slot)) or (plain_name(slot) in ("start", "from") and number == 0):
            yield "offset", slot, number
        elif PAGE.fullmatch(plain_name(slot)):
            yield "page", slot, number


def _slots(call: Call, names: list[str]) -> list[Slot]:
    body = body_of(call) if call.method == "POST" else None
    nest = "variables." if body and "query" in body and "variables" in body else ""  # GraphQL
    in_body = [Slot("body", nest + name) for name in names] if body is not None else []
    return list(dict.fromkeys(in_body + [Slot("query", name) for name in names]))


def _cursor_plans(call: Call, cursor: Leaf) -> list[Plan]:
    own = cursor.bare
    short = re.sub(r"(?i)^[_-]*(next[_-]?)?", "", own)
    names = [own if name == "{own}" else name for name in _CURSOR_PARAMETERS.get(simple(own), [])]
    names += [short[:1].lower() + short[1:], short, own]
    if cursor.in_header:
        names = [name.replace("-", "_") for name in names] + [re.sub("-(.)", lambda match: match[1].upper(), short)]
    slots = _slots(call, [name for name in [*names, "cursor"] if name])
    if cursor.in_header:
        slots.insert(0 if "continuation" in own else len(slots), Slot("header", cursor.keys[0]))
    probe = header_probe(cursor.keys[0]) if cursor.in_header else body_probe(spell(cursor.keys))
    return [Plan("cursor", carries=((probe, slot),), guessed=True) for slot in slots]


def _counter_plans(call: Call, method: Method, names: list[str], starts: list[int]) -> list[Plan]:
    return [Plan(method, counter=slot, start=start, guessed=True) for slot in _slots(call, names) for start in starts]


def detect(page: Page) -> list[Plan]:
    signals, call = page.signals, page.call
    if signals.link:
        return [Plan("nextLink")]
    plans = _cursor_plans(call, signals.cursor) if signals.cursor else []
    has_more = signals.has_more
    if signals.has_empty_pointer and not has_more:
        return plans
    sent = next((number for method, _, number in counters_in(call) if method == "offset"), None)
    if signals.offset and signals.offset.value not in ((0, 1) if sent is None else (sent,)):
        return plans + _cursor_plans(call, signals.offset)  # it is the next page's offset, not an echo
    plans += [Plan(method, counter=slot, start=start, guessed=True) for method, slot, start in counters_in(call)]
    if signals.offset:
        plans += _counter_plans(call, "offset", [signals.offset.bare, "offset"], [signals.offset.value])
    if signals.page:
        plans += _counter_plans(call, "page", ["page", signals.page.bare], [signals.page.value])
    elif signals.pages is not None:
        plans += _counter_plans(call, "page", ["page"], [0, 1])
    if has_more and not plans:
        if isinstance(page.last, dict) and "id" in page.last:
            slots = _slots(call, list(_LAST_ID_PARAMETERS))
            plans += [Plan("cursor", carries=((record_probe("id"), slot),), guessed=True) for slot in slots]
        plans += _counter_plans(call, "page", ["page"], [0, 1]) + _counter_plans(call, "offset", ["offset"], [0])
    return plans


def is_repeat(first: Page, second: Page) -> bool:
    """Whether the server ignored our guess. A field that tells rows apart shows it, even if others have changed."""
    if not first.length or not second.length or first.digest == second.digest:
        return bool(second.length) and bool(first.length)
    sample = first.array[0] if isinstance(first.array[0], dict) else {}
    for name in ["id"] if "id" in sample else [name for name, value in sample.items() if isinstance(value, str | int)]:
        before, after = (
            {exact.as_text(row.get(name)) for row in page.array if isinstance(row, dict)} for page in (first, second)
        )
        is_key = name == "id" or (len(before) == len(first.array) > 2 and not re.search("(?i)index|pos|row|rank", name))
        if is_key and len(before & after) * 2 > max(len(before), len(after)):
            return True
    return False
