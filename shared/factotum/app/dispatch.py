"""Handles one call from any trigger: takes its body, and returns its reply before the deadline."""

import contextlib
import math
import queue
import time
from collections.abc import Callable
from typing import Any

from factotum import operations
from factotum.app.startup import prepare_process
from factotum.core import settings
from factotum.core.caller import start_thread
from factotum.core.codes import Code
from factotum.core.deadline import deadline_exceeded
from factotum.core.errors import Failure
from factotum.core.reply import Reply, failure_reply, log_run, log_tracebacks, with_status_200
from factotum.core.request.body import load_body
from factotum.core.request.model import validate
from factotum.core.request.spelling import normalized_name
from factotum.core.run import Run
from factotum.operations.execute import execute

_POLL_SECONDS = 0.2  # on Windows and in a notebook, Ctrl+C does not interrupt a wait


def call(name: str, body: bytes | dict[str, Any], run: Run, **options: Any) -> Reply:
    """Handle a call in a process that Factotum owns: the app or the command line. `options` are those of `handle`."""
    prepare_process()
    return handle(name, lambda: body if isinstance(body, dict) else load_body(body), run, **options)


def handle(
    name: str,
    read_body: Callable[[], dict[str, Any]],
    run: Run,
    *,
    called_url: str | None = None,
    timed: bool = True,
    is_recorded: bool = True,
    entry: str | None = None,
) -> Reply:
    """Validate a request, then queue it or run it. Without a `called_url` to poll, an async request runs at once.

    `entry` names the entry of schedules.json that the request came from.
    """
    started = time.monotonic()
    given: dict[str, Any] = {}

    def work() -> Reply:
        nonlocal name, given, entry
        given = read_body()
        if name.strip().lower() == operations.RUN_SAVED.lower():
            from factotum.jobs.schedules import saved

            found, given = saved.resolve(given)
            name, entry = found.operation, found.name
        operation = operations.load(name)
        request = validate(operation.model, given)
        run.identity.run_id, run.identity.run_time = request.run_id, request.run_time or run.identity.run_time
        if request.async_ and called_url:
            from factotum.jobs import status, submit

            job = submit.submit(run, submit.JobRequest.of(run, operation.name, request, given, entry=entry))
            if job.replays:
                return job.answer(replayed=True)
            return status.make_accepted_reply(run, job, called_url, request.fail_on_error)
        if is_recorded and not request.dry_run and (request.run_id or (entry and _has_host_storage())):
            from factotum.jobs.runner import run_or_join

            return run_or_join(operation, request, run, entry)
        return execute(operation, request, run)

    reply = answer(run, work, timed=timed)
    log_run(name, run, reply, started, entry)
    return with_status_200(reply) if _wants_200(given) else reply


def answer(run: Run, work: Callable[[], Reply], *, timed: bool = True) -> Reply:
    """Do the work on another thread, so that the caller gets a reply even if a library blocks. Then stop the run."""
    replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()

    def work_and_reply() -> None:
        try:
            replies.put(work())
        except BaseException as error:
            replies.put(failure_reply(run, error))

    try:
        seconds = settings.RESPONSE_DEADLINE_SECONDS.read() if timed else math.inf
        # The work gives up a little early, which leaves it time to say where it was.
        margin = min(5, seconds / 10)
        run.deadline.at = time.monotonic() + seconds - margin
        start_thread(work_and_reply)
        while (remaining := run.deadline.remaining() + margin * 3 / 4) > 0:
            with contextlib.suppress(queue.Empty):
                return replies.get(timeout=min(remaining, _POLL_SECONDS))
        return failure_reply(run, deadline_exceeded())
    except Failure as failure:
        return failure_reply(run, failure)
    except KeyboardInterrupt:
        message = "The call was interrupted. Send the request again to start it from the beginning."
        run.deadline.stop(Failure(Code.CANCELLED, message))
        raise
    finally:
        run.deadline.stop(deadline_exceeded())
        log_tracebacks(run.report)


def _has_host_storage() -> bool:
    from factotum.clients.storage import state

    return state.has_host_storage()


def _wants_200(given: dict[str, Any]) -> bool:
    """Return whether `failOnError` is false. This reads the raw request, because it also applies to invalid requests."""
    values = [str(value).strip().lower() for key, value in given.items() if normalized_name(key) == "failonerror"]
    return bool(values) and values[0] in ("false", "0", "no", "n", "f", "off")
