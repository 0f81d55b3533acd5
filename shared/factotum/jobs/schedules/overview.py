"""`GET /api/Schedules` shows the entries that need attention, and then each entry's next run and last outcome."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from urllib.parse import quote

from factotum.clients.storage import state
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.parallel import chain_in_parallel
from factotum.core.reply import Reply, success_reply
from factotum.core.report import RunReport
from factotum.core.request.spelling import normalized_name
from factotum.core.run import Run
from factotum.core.text.exact import Json
from factotum.core.text.times import iso, now
from factotum.jobs.schedules import store
from factotum.jobs.schedules.entries import BadSchedule, Schedule, load_entries
from factotum.jobs.schedules.store import SchedulePosition
from factotum.jobs.schedules.timetable import Gap

_OVERDUE = timedelta(minutes=15)
_CONCURRENCY = 8
_LookUp = Callable[[Schedule], tuple[SchedulePosition, store.Outcomes]]


def list_schedules(run: Run) -> Reply:
    """Answer with the problems of all schedules, and a description of each schedule."""
    schedules = describe_schedules(run)
    attention = [{"name": entry["name"]} | entry["problem"] for entry in schedules if entry["problem"]]
    return success_reply(run, {"attention": attention, "schedules": schedules})


def describe_schedules(run: Run, *, with_last_runs: bool = True) -> list[Json]:
    """Describe every entry, in the order of the file. Each last run costs a request."""
    entries = load_entries()
    has_schedules = any(isinstance(entry, Schedule) and entry.schedule for entry in entries)
    look_up = store.list_all(run) if has_schedules and state.has_host_storage() else None

    def describe(entry: Schedule | BadSchedule) -> Iterator[Json]:
        if isinstance(entry, BadSchedule):
            yield _describe_invalid(run.report, entry)
        else:
            yield _describe_valid(run, entry, look_up if entry.schedule else None, with_last_runs)

    return list(chain_in_parallel(run.deadline, map(describe, entries), _CONCURRENCY))


def _problem(kind: str, detail: str) -> Json:
    return {"problem": kind, "detail": detail}


def _describe_invalid(report: RunReport, entry: BadSchedule) -> Json:
    report.warn(f"The schedule '{entry.name}' is disabled: {entry.problem}")
    facts = {"name": entry.name, "enabled": False, "error": entry.problem, "nextRun": None, "lastRun": None}
    return facts | {"missing": [], "problem": _problem("invalid", entry.problem)}


def _describe_valid(run: Run, entry: Schedule, look_up: _LookUp | None, with_last_run: bool) -> Json:
    next_run = entry.timetable.next_after(now()) if entry.enabled and look_up else None
    facts = entry.model_dump(by_alias=True, exclude={"request"}) | {"nextRun": iso(next_run) if next_run else None}
    facts["loadName"] = next(
        (value for key, value in entry.request.items() if normalized_name(key) == "loadname"), None
    )
    if not look_up:
        return facts | {"lastRun": None, "missing": [], "problem": None}
    try:
        saved, outcomes = look_up(entry)
        gaps, due = outcomes.gaps, _find_overdue(entry, saved)
        last_run = _describe_last_run(run, saved) if with_last_run or due else None
    except Failure as failure:
        if failure.code != Code.DAMAGED_STATE:
            raise
        return facts | {"lastRun": None, "missing": [], "problem": _problem("damaged", failure.message)}
    overdue = _explain_overdue(due, last_run) if due else None
    problem = _find_problem(entry, gaps, overdue) if entry.enabled else None
    return facts | {"lastRun": last_run, "missing": [gap.as_json() for gap in gaps], "problem": problem}


def _describe_last_run(run: Run, saved: SchedulePosition) -> Json | None:
    if "job" not in saved:
        return None
    if not (job := store.read_last_job(run, saved)):
        unknown = "expired" if saved.get("queued") else "queued"
        return {"runTime": saved["last"], "state": unknown, "progress": {}, "error": None, "warnings": []}
    body = job.answer().body
    outcome = {"error": body.get("error"), "warnings": body.get("warnings", [])}
    return {"runTime": saved["last"], "state": job.state, "progress": job.progress} | outcome


def _find_problem(entry: Schedule, gaps: list[Gap], overdue: str | None) -> Json | None:
    """Say what is wrong with a schedule and how to fix it. Return None if nothing is wrong."""
    if not gaps:
        return _problem("overdue", overdue) if overdue else None
    failed = [gap for gap in gaps if gap.error]
    shown = failed[-1] if failed else gaps[-1]
    first, last = iso(shown.first), iso(shown.last)
    runs = f"run of {first}" if first == last else f"runs of {first} to {last}"
    dismissal = {"dismiss": True, "from": iso(gaps[0].first), "to": iso(max(gap.last for gap in gaps))}
    sentences = [
        f"The {runs} {'failed' if failed else 'never started'}.",
        f"In all, {len(gaps)} ranges of runs are listed under missing." if len(gaps) > 1 else None,
        f'To run what is missing, POST {{"missing": true}} to /api/Schedules/{quote(entry.name)}/run.',
        f"If you do not need those runs, POST {json.dumps(dismissal)}.",
        overdue,
        f"The last error: {shown.error}" if failed else None,
    ]
    return _problem("failed" if failed else "missed", " ".join(filter(None, sentences)))


def _find_overdue(entry: Schedule, saved: SchedulePosition) -> datetime | None:
    """Return the time of the next occurrence, if it is late."""
    rule = list(entry.timetable)
    is_current = bool(saved) and saved.get("rule", rule) == rule  # only the timer saves the rule
    due = entry.timetable.next_after(datetime.fromisoformat(saved["through"])) if is_current else None
    return due if due and now() - due >= _OVERDUE else None


def _explain_overdue(due: datetime, last_run: Json | None) -> str:
    is_blocked = last_run and last_run["state"] in ("queued", "running")
    cause = "The run before it has not ended." if is_blocked else "Check that the app's timer is running."
    return f"The run of {iso(due)} has not started. {cause}"
