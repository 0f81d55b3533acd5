"""Turns an error's advice into the `fields` and `fixes` of a reply, for the request as its caller wrote it."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from factotum.core.advice import Added, Advice, Derived, Fix, Keys, Moved
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.request.fields import comma_separated, one_or_many, parse_json_text
from factotum.core.request.mistakes import Mistake, as_sentence
from factotum.core.request.spelling import normalized_name
from factotum.core.text import exact
from factotum.core.text.exact import Json

# A name that suggests a credential, with a plain value, in JSON, a query or a connection string. Or a URL's user,
# which in abfss and wasbs is only the container.
_CREDENTIAL = re.compile(
    r"(?i)(key|token|secret|passw(or)?d|pwd|auth|authorization|cookie|session|certificate|sig|signature|\bcode)"
    r'\\*"?\s*(=|:\s*[^\s{\[])|://[^/"]*:[^/"]*@|(?<!abfs|wasb)(?<!abfss|wasbs)://[^/"]*@'
)
_ADDRESS = ("url", "siteUrl")
_OF_EACH_LEVEL = ("collectionReference", "pagination", "checkTotal", "missingIsEmpty", "firstRowAsHeader")
_FOR_ANY_PAGING = ("protocol", "stoppath", "stopvalue", "stopstatuses", "totalpath", "keypath", "ignore")
# The fields that an error is about when its message names none. The first that the request or its sink has is chosen.
_FIELDS_BY_CODE = {
    Code.HOST_NOT_ALLOWED: _ADDRESS,
    Code.OPAQUE_LINK: _ADDRESS,
    Code.SITE_NOT_FOUND: _ADDRESS,
    Code.SOURCE_NOT_FOUND: _ADDRESS,
    Code.SOURCE_DENIED: ("auth",),
    Code.TOKEN_REFUSED: ("auth",),
    Code.AUDIENCE_NOT_ALLOWED: ("auth",),
    Code.CONTAINER_NOT_FOUND: ("container", *_ADDRESS),
    Code.PROTECTED_CONTAINER: ("container", *_ADDRESS),
    Code.PATH_NOT_FOUND: ("folderPath", *_ADDRESS),
    Code.SHEET_NOT_FOUND: ("sheetName", "sheetIndex"),
    Code.TABLE_NOT_FOUND: ("table", "folderPath", *_ADDRESS),
    Code.SQL_UNREACHABLE: ("connection",),
    Code.SQL_ACCESS_DENIED: ("connection",),
    Code.DUPLICATE_KEYS: ("keys",),
    Code.QUERY_NOT_ALLOWED: ("query",),
    Code.UNCLEAR_RECORDS: ("collectionReference",),
    Code.RECORDS_MISSING: ("collectionReference",),
    Code.PAGING_NOT_FOLLOWED: ("pagination", "paginationRules"),
    Code.PAGING_UNCLEAR: ("pagination", "paginationRules"),
    Code.PAGING_LOOP: ("pagination", "paginationRules"),
    Code.REPORT_UNCLEAR: ("poll",),
}


def explain_mistakes(failure: Failure, mistakes: Iterable[Mistake], given: Json, taken: list[Fix]) -> None:
    """Give a BadRequest the fields of each of its mistakes, and their fixes except those that it has `taken` already."""
    for text, where in mistakes:
        advice = Advice(text).inside(where)
        fields = advice.fields or [*map(_first_key, advice.fixes[:1])] or [where]
        _explain(failure, as_sentence(text), fields, [fix for fix in advice.fixes if fix not in taken], given)


def explain_failure(failure: Failure, given: Json) -> None:
    """Give the failure of a run the fields and fixes that its message carries."""
    advice, part = Advice(failure.message), failure.part
    fixes = [fix._replace(inside=_in_part(_first_key(fix), part, given)[:-1]) for fix in advice.fixes]
    fields = [_in_part(keys, part, given) for keys in advice.fields] or _fields_by_code(failure, given)
    failure.fields, failure.fixes = [], []
    _explain(failure, failure.message, fields or map(_first_key, fixes[:1]), fixes, given)


def _explain(failure: Failure, message: str, fields: Iterable[Keys], fixes: Iterable[Fix], given: Json) -> None:
    for keys in filter(None, fields):
        if (found := {"field": _as_written(keys, given), "message": message}) not in failure.fields:
            failure.fields.append(found)
    for fix in fixes:
        with contextlib.suppress(LookupError, ValueError):  # no patch can make this change safely
            if (patch := patch_between(given, applied(fix, given), fix.accepts)) not in failure.fixes:
                failure.fixes.append(patch)


def _first_key(fix: Fix) -> Keys:
    return (*fix.inside, next(iter(fix.settings), ""))


def _fields_by_code(failure: Failure, given: Json) -> list[Keys]:
    names, where = _FIELDS_BY_CODE.get(failure.code, ()), failure.part
    present = [name for name in names if _find(given, (*where, name)) is not None]
    return [(name,) if name == "auth" else (*where, name) for name in (present or names)[:1]]


def _in_part(keys: Keys, part: Keys, given: Json) -> Keys:
    """Lead some keys into the sink or the level of forEach that failed, if that part is where they belong."""
    sink = part if "sink" in part else ("sink",)
    if keys[0] == "sink":
        return sink + keys[1:]
    if keys[0] == "connection" and "sink" in part:
        return part + keys
    if keys[0] == "columnTypes" and _find(given, sink + keys):  # a sink's own types win
        return sink + keys
    return part + keys if "forEach" in part and keys[0] in _OF_EACH_LEVEL else keys


def _as_written(keys: Keys, given: Json) -> list[str | int]:
    """Leave out each index into a list that the request gave as a single value."""
    return [key for at, key in enumerate(keys) if isinstance(key, str) or isinstance(_find(given, keys[:at]), list)]


def _spelling(key: str, parent: Json) -> str:
    """Return a key as an object spells it."""
    alike = (typed for typed in parent if normalized_name(typed) == normalized_name(key))
    return key if key in parent else next(alike, key)


def _find(value: Any, keys: Keys) -> Any:
    """Return the value that some keys lead to, or None."""
    try:
        for key in keys:
            value = one_or_many(value)[key] if isinstance(key, int) else parse_json_text(value[_spelling(key, value)])
    except (LookupError, TypeError, ValueError):
        return None
    return value


def applied(fix: Fix, given: Json) -> Json:
    """Apply a fix to a copy of the request. Raises LookupError or ValueError if that cannot be done safely."""
    fixed: Json = _copy(given)
    _apply(fix.settings, target := _open(fixed, fix.inside), fixed, fix.inside)
    if fix.settings.get("pagination") and _find(target, ("paginationRules",)):
        raise ValueError("pagination cannot go with paginationRules")
    return fixed


def patch_between(given: Json, fixed: Json, accepts: str = "") -> Json:
    """Return the entry of `fixes` that turns one request into another. Raises ValueError if there is none."""
    settings, more = _difference(given, fixed), dict[str, Any](accepts=accepts) if accepts else {}
    key = _spelling("sink", given)
    if isinstance(given.get(key), list) and settings.get(key):
        first, *others = _changed_sinks(given[key], fixed[key])
        if others:
            _repeatable(settings[key])  # the patch holds the whole list
        else:
            more["sinkIndex"], settings[key] = first
    if not settings:
        raise ValueError("the request has these settings already")
    plain = orjson.loads(exact.encode(settings))
    if exact.decode(orjson.dumps(plain)) != settings:
        raise ValueError("a reply would round one of the numbers")
    return {"settings": plain} | more


def _copy(value: Any) -> Any:
    """Copy the lists and objects of a request, but not a sink that a Python caller has put there."""
    if isinstance(value, dict):
        return {key: _copy(inner) for key, inner in value.items()}
    return list(map(_copy, value)) if isinstance(value, list) else value


def _changed_sinks(before: list[Any], after: list[Any]) -> Iterator[tuple[int, Any]]:
    pairs = enumerate(zip(before, after, strict=True))
    return ((index, _difference(old, new)) for index, (old, new) in pairs if old != new)


def _open(value: Any, keys: Keys) -> Json:
    """Return the object that some keys lead to, after parsing any JSON text on the way."""
    for key in keys:
        if isinstance(key, int) and not isinstance(value, list):
            continue
        if isinstance(key, str):
            value = _open(value, ())
            key = _spelling(key, value)
        if isinstance(value[key], str):
            value[key] = parse_json_text(_repeatable(value[key]))
        value = value[key]
    if isinstance(value, list) and len(value) == 1:
        return _open(value, (0,))
    if not isinstance(value, dict):
        raise LookupError(keys)
    return value


def _apply(settings: Json, target: Json, root: Json, inside: Keys) -> None:
    """Change an object of the request `root`. Moved values come from the object at `inside`."""
    for name, value in settings.items():
        key = _spelling(name, target)
        if value is None:
            target.pop(key, None)
        elif isinstance(value, Moved):
            parent = _open(root, inside + value.source[:-1])
            moved = _repeatable({key: parent.pop(_spelling(str(value.source[-1]), parent))})
            if target.get(key) not in (None, "", moved[key]):
                raise ValueError(f"{key} is given too")
            target |= moved
        elif isinstance(value, Derived):
            target |= _repeatable({key: value.value})
        elif isinstance(value, Added):
            own = (one_or_many if name == "exclude" else comma_separated)(target.get(key) or [])  # a glob has commas
            target[key] = [*own, *(one for one in value if one not in own)]
        elif name == "columnTypes":
            target[key] = _with_types(parse_json_text(target.get(key) or {}), value)
        elif isinstance(value, dict):
            target[key] = _paging_to_keep(target, value) if name == "pagination" else target.get(key) or {}
            _apply(value, _open(target, (key,)), root, inside)
        else:
            target[key] = value


def _with_types(own: Any, new: Json) -> Json:
    """Add to `columnTypes`. Its keys name columns, so only their letter case may differ."""
    if not isinstance(own, dict):
        raise ValueError("the types are a list")
    spellings = {column.casefold(): column for column in own}
    return own | {spellings.get(column.casefold(), column): new[column] for column in new}


def _paging_to_keep(target: Json, new: Json) -> Json:
    """Return the part of a request's pagination that stays beside some new settings."""
    own = _find(target, ("pagination",)) or {}
    own = own if isinstance(own, dict) else {"type": own}
    return {key: own[key] for key in own if "type" not in new or normalized_name(key) in _FOR_ANY_PAGING}


def _repeatable(value: Any) -> Any:
    """Return a part of the request for a reply to repeat. Raises ValueError if it may hold a credential."""
    if _CREDENTIAL.search(value if isinstance(value, str) else exact.encode(value).decode()):
        raise ValueError("the value may hold a credential")
    return value


def _difference(before: Any, after: Any) -> Any:
    """Return the JSON Merge Patch from one value to another. Raises ValueError if it would have to set a null."""
    if after is None:
        raise ValueError("null would remove the key")
    if not isinstance(after, dict):
        return after
    before = before if isinstance(before, dict) else {}
    changed = [key for key in after if key not in before or before[key] != after[key]]
    removed = {key: None for key in before if key not in after}
    return removed | {key: _difference(before.get(key), after[key]) for key in changed}
