"""Finds jobs whose worker or message was lost, and deletes expired records."""

from datetime import datetime, timedelta
from typing import Any

from shared.core import state
from shared.core.errors import Failure
from shared.core.reply import failed, log
from shared.core.run import Run
from shared.jobs import record
from shared.jobs.queue import enqueue
from shared.jobs.record import Job

_MESSAGE_OVERDUE = timedelta(minutes=15)


def _blobs(run: Run, prefix: str) -> list[Any]:
    container = record.container()
    with state.unless(404):
        return container.call(run, lambda **options: list(container.client.list_blobs(prefix, **options)))
    return []


def recover(run: Run, at: datetime) -> None:
    for marker in _blobs(run, record.pending_path("")):
        try:
            _recover(run, marker.name.rpartition("/")[2], at)
        except Failure as failure:
            log.warning("Could not check %s: %s", marker.name, failure.message)


def _recover(run: Run, job_id: str, at: datetime) -> None:
    def is_waiting(job: Job | None) -> bool:
        return job is not None and job.state == "queued" and job.age(at) < _MESSAGE_OVERDUE

    lease = record.lease_on(run, job_id)
    if is_waiting(record.read_job(run, job_id)) or not lease.acquire():
        return
    with lease.held() as saved:
        job = Job.of(saved)
        if job is None or job.has_ended:
            state.delete(run, record.container(), record.pending_path(job_id))
        elif not job.request:
            record.end(
                lease, job, failed(run, Failure(500, "WorkerDied", "The worker died during this call. Repeat it."))
            )
        elif not is_waiting(job):
            enqueue(run, job_id)
            record.save(lease, job.moved_to("queued"))


def expire(run: Run, at: datetime) -> None:
    from azure.core import MatchConditions

    # A job that has not ended is saved again at least once a day.
    cutoff = at - max(record.retention(), timedelta(days=1))
    for blob in _blobs(run, "records/") + _blobs(run, "cancel/"):
        if blob.last_modified < cutoff:
            with state.unless(409, 412):  # just taken up again
                state.delete(
                    run, record.container(), blob.name, etag=blob.etag, match_condition=MatchConditions.IfNotModified
                )
