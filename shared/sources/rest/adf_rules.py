"""ADF's `paginationRules`, translated to a plan."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from shared.core import exact, urls
from shared.sources.rest.client import Call
from shared.sources.rest.pagination import equals
from shared.sources.rest.paths import MISSING
from shared.sources.rest.plan import Plan, Probe, Slot, Stop, body_probe, header_probe, is_absent
from shared.sources.rest.signals import OFFSET, PAGE, simple, whole

_MEMBER = re.compile(r"""(?i)(AbsoluteUrl|QueryParameters|Headers)(?:\.(.+)|\.?\[['"](.+)['"]\])""")
_RANGE = re.compile(r"(?i)RANGE:\s*(-?\d{1,18})\s*:\s*(-?\d{1,18})?\s*:\s*(-?\d{1,18})")


def translate(rules: Mapping[str, Any], call: Call) -> Plan:
    """Raises ValueError."""
    plan = Plan("auto")
    for key, given in rules.items():
        key, value = key.strip(), exact.as_text(given).strip()
        member = _MEMBER.fullmatch(key)
        if key.lower() == "supportrfc5988":
            continue  # the Link header is among the things that detection reads
        if key.lower() == "maxrequestnumber":
            if not whole(value):
                raise ValueError("MaxRequestNumber must be a positive whole number")
            plan = dataclasses.replace(plan, max_requests=int(value))
        elif key.lower().startswith("endcondition:"):
            plan = dataclasses.replace(plan, stops=(*plan.stops, _stop(_probe(key.partition(":")[2]), value)))
        elif key.lower() == "absoluteurl":
            plan = _paged(plan, method="nextLink", link=_probe(value))
        elif member and value.upper().startswith("RANGE"):
            plan = _ranged(plan, _slot(member, call), value, call)
        elif member:
            plan = _paged(plan, method="cursor", carries=(*plan.carries, (_probe(value), _slot(member, call))))
        else:
            raise ValueError(
                f"'{key[:100]}' is not a rule. ADF has AbsoluteUrl, QueryParameters.x, Headers.x, EndCondition:…, MaxRequestNumber and SupportRFC5988"
            )
    return plan


def _paged(plan: Plan, **how: Any) -> Plan:
    if plan.method != "auto" and not plan.method == how["method"] == "cursor":
        raise ValueError("these rules page in two ways at once. Keep one")
    return dataclasses.replace(plan, **how)


def _probe(text: str) -> Probe:
    member = _MEMBER.fullmatch(text.strip())
    return header_probe(member[2] or member[3]) if member and member[1].lower() == "headers" else body_probe(text)


def _slot(member: re.Match[str], call: Call) -> Slot:
    kind, name = member[1].lower(), member[2] or member[3]
    if name.startswith("{") or kind == "absoluteurl":
        slot = Slot("placeholder", name.strip("{}"))
        if not slot.is_in(call):
            raise ValueError(f"{{{slot.name}}} is not in the url, params, headers or body")
        return slot
    return Slot("header" if kind == "headers" else "query", name)


def _ranged(plan: Plan, slot: Slot, text: str, call: Call) -> Plan:
    match = _RANGE.fullmatch(text)
    if not match or int(match[3]) == 0 or (match[2] and (int(match[2]) - int(match[1])) * int(match[3]) < 0):
        raise ValueError(
            f"'{text[:100]}' must read RANGE:start:end:step, with a step that leads to the end, which may be blank"
        )
    start, step = int(match[1]), int(match[3])
    holders = [name for name, value in urls.query_of(call.url).items() if value == f"{{{slot.name}}}"]
    name = simple(holders[0] if holders else slot.name)
    # An offset advances by the rows received, since a server may send fewer than the step assumes.
    method = (
        "offset" if step > 0 and (OFFSET.fullmatch(name) or (name in ("start", "from") and start <= 1)) else "range"
    )
    if step == 1 and PAGE.fullmatch(name):
        method = "page"
    return _paged(plan, method=method, counter=slot, start=start, step=step, end=int(match[2]) if match[2] else None)


def _stop(probe: Probe, condition: str) -> Stop:
    word, _, constant = condition.partition(":")
    match word.strip().lower():
        case "empty":
            return Stop(lambda page: (found := probe(page)) is not False and is_absent(found), on_absence=True)
        case "nonexist":
            return Stop(lambda page: probe(page) is MISSING, on_absence=True)
        case "exist":
            return Stop(lambda page: probe(page) is not MISSING)
        case "const":
            return equals(probe, constant)
    raise ValueError(f"'{condition[:100]}' is not an end condition. Use Empty, NonExist, Exist or Const:<value>")
