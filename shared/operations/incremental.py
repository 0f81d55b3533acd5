"""An export that carries on from saved state, which moves only after publishing."""

import dataclasses
from collections.abc import Callable
from typing import Any

from shared.core import state
from shared.core.model import Request
from shared.core.run import Run, now
from shared.operations.export import ExportRequest, Feed, earlier_append, export

_REMEMBERED_JOBS = 50
# Changing these does not make it another load.
_INCIDENTAL: Any = dict.fromkeys(
    [
        *Request.model_fields,
        "reset",
        "additional_columns",
        "min_rows",
        "requests_per_second",
        "concurrency",
        "check_total",
        "client_secret",
        "client_certificate",
    ],
    True,
) | {"incremental": {"look_back", "initial_value"}, "sink": {"__all__": {"auto_create"}}}


def export_changes(
    request: ExportRequest, run: Run, open_feed: Callable[[dict[str, Any] | None], Feed]
) -> dict[str, Any]:
    """`open_feed` takes the saved cursor, or None to read everything."""
    key = request.fingerprint(exclude=_INCIDENTAL)
    path = f"incremental/{key}.json"
    if request.dry_run:
        saved = state.read(run, state.host_container(state.STATE), path)
        return export(request, run, open_feed(None if request.reset else saved.get("cursor")))
    with state.locked_state(run, path) as (lease, saved):
        run.read_at = now()  # another run may have written while we waited

        def step() -> str:
            return f"{key}-{saved.get('step', 0)}"

        def advance(memo: dict[str, Any]) -> None:
            jobs = [*saved.get("jobs", {}).items(), (memo["job"], memo["reply"])][-_REMEMBERED_JOBS:]
            saved.update(step=saved.get("step", 0) + 1, cursor=memo["cursor"], jobs=dict(jobs))
            lease.save(saved)

        # An append commits its cursor with its rows, so a crash just after it is caught up here.
        while memo := earlier_append(request, run, step()):
            advance(memo)
        if reply := saved.get("jobs", {}).get(run.job_id):
            return dict(reply, replayed=True)
        feed = open_feed(None if request.reset else saved.get("cursor"))
        feed = dataclasses.replace(
            feed,
            origin=dataclasses.replace(
                feed.origin, once_key=step(), is_incremental=True, is_new_load=not saved and not request.reset
            ),
        )
        reply = export(request, run, feed)
        advance({"job": run.job_id, "cursor": feed.cursor(), "reply": reply})
        return reply
