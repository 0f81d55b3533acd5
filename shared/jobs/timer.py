"""The timer's tick: queue the schedules that are due, and look after the jobs."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from shared.core import state
from shared.core.errors import Failure
from shared.core.hashes import short_hash
from shared.core.reply import Reply, log, succeeded
from shared.core.run import Run, now
from shared.core.times import iso
from shared.jobs import record, sweeper
from shared.jobs.schedules import BadEntry, Entry, load_entries
from shared.jobs.submit import submit

TICK = timedelta(minutes=1)
_STEP_SECONDS = 120


def tick(at: datetime | None = None) -> None:
    at = at or now()

    def start_due(_: Run) -> None:
        for entry in load_entries():
            if isinstance(entry, BadEntry):
                log.error("The schedule '%s' is disabled: %s", entry.name, entry.problem)
            elif entry.enabled:
                _step(f"the schedule '{entry.name}'", partial(_advance, entry=entry, at=at))

    _step("the schedules", start_due)
    _step("lost jobs", partial(sweeper.recover, at=at))
    if at.minute == 0:
        _step("expired jobs", partial(sweeper.expire, at=at))


def _step(what: str, work: Callable[[Run], None]) -> None:
    """One step's failure leaves the others alone, and the next tick tries again."""
    run = Run(deadline=time.monotonic() + _STEP_SECONDS)
    try:
        work(run)
    except Failure as failure:
        log.error("The timer could not handle %s: %s", what, run.redact(failure.message))


def _state_path(entry: Entry) -> str:
    return f"schedules/{short_hash(entry.name.casefold(), 32)}.json"


def _advance(run: Run, entry: Entry, at: datetime) -> None:
    lease = state.Lease(run, state.host_container(state.STATE), _state_path(entry))
    if not lease.acquire():
        return  # another instance has this tick
    with lease.held() as saved:
        rule = [entry.schedule, entry.time_zone]
        if saved.get("rule") != rule:  # a new or changed entry has missed nothing
            through = max(at - TICK, datetime.fromisoformat(saved["through"])) if saved else at - TICK
            lease.save(saved := saved | {"rule": rule, "through": iso(through)})
        if saved.get("queued", True):
            due = entry.latest_due(datetime.fromisoformat(saved["through"]), at)
            if due is None or ((last := _last_job(run, saved)) and not last.has_ended):
                return
            operation, request, _ = entry.occurrence(due)
            # Claimed before it is queued, so that a crash in between neither loses nor doubles it.
            lease.save(
                saved := saved
                | {"through": iso(due), "last": iso(due), "job": record.job_id_of(operation, request), "queued": False}
            )
        submit(run, saved["job"], *entry.occurrence(datetime.fromisoformat(saved["last"])), only_if_new=True)
        lease.save(saved | {"queued": True})


def _last_job(run: Run, saved: dict[str, Any]) -> record.Job | None:
    return record.read_job(run, saved["job"]) if "job" in saved else None


def overview(run: Run) -> Reply:
    return succeeded(run, {"schedules": [_describe(run, entry) for entry in load_entries()]})


def _describe(run: Run, entry: Entry | BadEntry) -> dict[str, Any]:
    if isinstance(entry, BadEntry):
        run.warn(f"The schedule '{entry.name}' is disabled: {entry.problem}")
        return {"name": entry.name, "enabled": False, "error": entry.problem, "nextRun": None, "lastRun": None}
    saved = state.read(run, state.host_container(state.STATE), _state_path(entry))
    last = None
    if "job" in saved:
        job = _last_job(run, saved)
        error = job.answer().body.get("error") if job else None
        outcome = job.state if job else "expired" if saved["queued"] else "queued"
        last = {"runTime": saved["last"], "state": outcome, "progress": job.progress if job else {}, "error": error}
    following = entry.next_after(now()) if entry.enabled else None
    about = entry.model_dump(by_alias=True, exclude={"request"})
    return about | {"nextRun": iso(following) if following else None, "lastRun": last}
