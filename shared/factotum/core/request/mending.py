"""Follows a refusal's own fixes until none is left, so that one reply gives the whole right request."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

from factotum.core.advice import Advice, Fix, Moved
from factotum.core.errors import Failure, bad_request
from factotum.core.request.habits import CSV_NAME
from factotum.core.request.mistakes import Mistake, message_for
from factotum.core.request.patches import applied, explain_mistakes, patch_between
from factotum.core.request.spelling import normalized_name
from factotum.core.text import exact
from factotum.core.text.exact import Json

_MOST_STEPS = 40
_LONGEST_SHOWN = 2000
# A message goes to the log, so it does not repeat the values that may be private.
_NOT_SHOWN = (
    "url",
    "headers",
    "params",
    "body",
    "auth",
    "query",
    "where",
    "values",
    "additionalcolumns",
    "hashkey",
    "replacewhere",
)
_OF_CSV = ("columndelimiter", "quotechar", "escapechar", "nullvalue", "firstrowasheader", "encodingname")


class _Mending(NamedTuple):
    """A request after some fixes, and the mistakes that it still has."""

    request: Json
    left: list[Mistake]
    steps: tuple[tuple[Mistake, Fix], ...] = ()

    def continued(self, find_mistakes: Callable[[Json], list[Mistake]], *, accepts_loss: bool = False) -> "_Mending":
        """Make each mistake's best fix, until none is left that can be made."""
        request, left, steps = self
        with contextlib.suppress(Failure):  # the mended request may break a rule of the app's settings
            while len(steps) < _MOST_STEPS and (step := _next_step(request, left, accepts_loss)):
                mistake, fix, request = step
                steps += ((mistake, fix),)
                left = find_mistakes(request)
        return _Mending(request, left, steps)


def refusal(
    given: Json,
    mistakes: list[Mistake],
    find_mistakes: Callable[[Json], list[Mistake]],
    reads_csv: Callable[[Json], bool],
) -> Failure:
    """Build the BadRequest for a request. Its first fix makes every change that is known and loses nothing."""
    best, others, note = _Mending(given, mistakes).continued(find_mistakes), list[tuple[Json, str]](), ""
    if keys := _read_or_written(given, best):
        names = ", ".join(keys)
        move = Advice(f"put {names} in the sink", Fix({"sink": {key: Moved((key,)) for key in keys}}))
        written = best._replace(left=[Mistake(move)]).continued(find_mistakes)
        note = f"\nAt the top, {names} would say how the source is read, and in the sink how the file is written. The second fix makes the other choice."
        if reads_csv(best.request):
            others.append((written.request, f"The source is read without {names}"))
        else:
            others.append((best.request, f"The file is written without {names}"))
            best = written
    mended, left, steps = best
    if steps and (lossy := best.continued(find_mistakes, accepts_loss=True)).steps != steps:
        others.append((lossy.request, ". ".join(fix.accepts for _, fix in lossy.steps if fix.accepts)))
    # A mistake that a fix removed on its way, such as the missing sink, needs no words.
    shown = [mistake for mistake, _ in steps] + left
    failure = bad_request(f"{message_for(shown)}{note}{_describe_change(given, mended)}")
    with contextlib.suppress(ValueError):
        failure.fixes += [patch_between(given, mended)] if steps else []
        failure.fixes += [patch_between(given, *other) for other in others]
    taken = [fix for _, fix in steps] if failure.fixes else []
    first = [mistake for mistake in mistakes if mistake in shown] or mistakes[:1]
    explain_mistakes(failure, first, given, taken)
    return failure


def _read_or_written(given: Json, mending: _Mending) -> list[str]:
    """Return the keys that a source and a file sink both have, if the request did not make clear whose they are."""
    sink = mending.request.get("sink") if mending.steps else None
    if not isinstance(sink, dict) or not (name := sink.get("fileName") or sink.get("url")):
        return []
    is_csv = CSV_NAME.search(str(sink.get("format") or name))
    # Beside a sink, a key with its right name is the source's, and so is one that came from a group such as `source`.
    loose = set() if "sink" in given else set(given)
    for _, fix in mending.steps:
        moved = {key: value.source for key, value in fix.settings.items() if isinstance(value, Moved)}
        loose |= {key for key, (typed, *inner) in moved.items() if typed in given and not inner and not fix.inside}
    shared = {"compressioncodec", *(_OF_CSV if is_csv else ())} - set(map(normalized_name, sink))
    return [key for key in mending.request if key in loose and normalized_name(key) in shared]


def _next_step(request: Json, mistakes: list[Mistake], accepts_loss: bool) -> tuple[Mistake, Fix, Json] | None:
    """Find the first mistake whose best fix can be made. Return both, and the fixed request."""
    for mistake in mistakes[:_MOST_STEPS]:
        for fix in Advice(mistake.text).inside(mistake.where).fixes[:1]:
            with contextlib.suppress(LookupError, ValueError):
                if (accepts_loss or not fix.accepts) and (fixed := applied(fix, request)) != request:
                    return mistake, fix, fixed
    return None


def _describe_change(given: Json, mended: Json) -> str:
    """Show the top-level keys that the fixes add or change, as JSON, and name those that they remove."""
    if mended is given:
        return ""
    changed = {key: value for key, value in mended.items() if given.get(key) != value}
    shown = exact.encode(_without_private(changed)).decode()[1:-1].replace('"…"', "…")
    if not changed or len(shown) > _LONGEST_SHOWN:
        return ""
    removed = ", ".join(key[:100] for key in given if key not in mended)
    return f"\nGive {shown}" + (f" in place of {removed}." if removed else ".")


def _without_private(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: "…" if normalized_name(key) in _NOT_SHOWN else _without_private(value[key]) for key in value}
    return list(map(_without_private, value)) if isinstance(value, list) else value
