"""Running a job under its lease, whether a caller waits for it or a queue message brought it."""

import contextlib
import dataclasses
import re
import threading
import time
from datetime import datetime

from shared import operations
from shared.core import state
from shared.core.body import load_body
from shared.core.errors import Failure
from shared.core.model import Request, validate
from shared.core.reply import Reply, failed, log_run
from shared.core.run import Run, too_late
from shared.core.state import Lease
from shared.jobs import record
from shared.jobs.record import Job
from shared.operations import Operation
from shared.operations.execute import execute

MAX_ATTEMPTS = 5
LONGEST_JOB_SECONDS = 12 * 3600 - 300  # just inside functionTimeout in host.json
_PROGRESS_SECONDS = 1.5
_POLL_SECONDS = 0.4


def cancelled() -> Failure:
    return Failure(409, "Cancelled", "The job was cancelled. Send the request again to start it afresh.")


def run_or_join(operation: Operation, request: Request, run: Run) -> Reply:
    """A plain call with a runId."""
    job_id = record.job_id_of(operation.name, request)
    job = record.read_job(run, job_id)
    wanted_round = job.round + job.has_ended if job else 1

    def outcome(job: Job | None) -> Reply | None:
        is_ours = job and job.has_ended and (job.round >= wanted_round or job.replays)
        return job.answer(replayed=job.round < wanted_round) if job and is_ours else None

    lease = record.lease_on(run, job_id)
    while not (reply := outcome(job)):
        # A queued job is left to the workers, which have no deadline.
        if not (job and job.request) and lease.acquire():
            with lease.held() as saved:
                job = Job.of(saved)
                if not outcome(job) and not (job and job.request):
                    state.create(run, record.container(), record.pending_path(job_id))
                    unfinished = job if job and not job.has_ended else None
                    return _work(
                        lease, unfinished or Job.after(job, job_id, operation.name, request), operation, request
                    )
        else:
            run.sleep(_POLL_SECONDS)
            job = record.read_job(run, job_id)
    return reply


def run_queued(job_id: str) -> None:
    """The queue trigger. An error here makes the host deliver the message again."""
    if not re.fullmatch(record.ID, job_id):
        raise ValueError("The message is not a job id")
    started = time.monotonic()
    run = Run(deadline=started + LONGEST_JOB_SECONDS)
    try:
        lease = record.lease_on(run, job_id)
        # Long enough for a dead worker's lease to lapse. If a live one dies later, the sweeper sends a new message.
        if not lease.acquire(wait=state.LEASE_SECONDS + 1):
            return
        with lease.held() as saved:
            if (job := Job.of(saved)) and job.request:
                run.run_id = job.run_id
                log_run(job.operation, run, _take_up(lease, job), started)
    finally:
        run.stop(too_late())


def _take_up(lease: Lease, job: Job) -> Reply:
    try:
        if job.attempts >= MAX_ATTEMPTS:
            message = f"The job's worker died {job.attempts} times, perhaps for lack of memory. See the app's log, or split the work."
            raise Failure(500, "JobKeptDying", message)
        operation = operations.load(job.operation)
        request = validate(operation.model, load_body((job.request or "").encode()))
    except Exception as error:
        record.end(lease, job, reply := failed(lease.run, error))
        return reply
    return _work(lease, job, operation, request)


def _work(lease: Lease, job: Job, operation: Operation, request: Request) -> Reply:
    run = lease.run
    run.job_id, run.run_id, run.run_time = job.id, job.run_id, datetime.fromisoformat(job.run_time)
    job = job.moved_to("running", attempts=job.attempts + 1)
    record.save(lease, job)
    watcher = _Watcher(lease, job)
    run.guards.append(watcher.check_for_cancel)
    threading.Thread(target=watcher.report, daemon=True).start()
    reply = execute(operation, request, run)
    watcher.stop()
    if job.request and reply.status == 504:
        reply = failed(
            run,
            Failure(504, "DeadlineExceeded", "The job needed more than the 12 hours that it may take. Split the work."),
        )
    try:
        record.end(lease, dataclasses.replace(job, progress=dict(run.progress)), reply)
    except Failure as failure:
        # A waiting caller has the outcome all the same. A poller needs the record, so the job must run again.
        if job.request and failure.code != "LeaseLost":
            raise
    return reply


class _Watcher:
    """Saves a running job's progress, and stops it if it is cancelled."""

    def __init__(self, lease: Lease, job: Job) -> None:
        self._lease, self._job = lease, job
        self._stopped, self._saving = threading.Event(), threading.Lock()
        self._checked = 0.0

    def check_for_cancel(self) -> None:
        if time.monotonic() - self._checked > _POLL_SECONDS:
            self._checked = time.monotonic()
            if record.container().properties(self._lease.run, self._job.cancel_path):
                self._lease.run.stop(cancelled())

    def report(self) -> None:
        while not self._stopped.wait(_PROGRESS_SECONDS):
            with contextlib.suppress(Failure), self._saving:
                progress = dict(self._lease.run.progress)
                if not self._stopped.is_set() and progress != self._job.progress:
                    self._job = dataclasses.replace(self._job, progress=progress)
                    record.save(self._lease, self._job, state.brief_run(2))
            with contextlib.suppress(Failure):
                self.check_for_cancel()

    def stop(self) -> None:
        with self._saving:  # so that late progress cannot overwrite the outcome
            self._stopped.set()
