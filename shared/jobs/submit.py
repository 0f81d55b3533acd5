"""Handing a job to the queue."""

import dataclasses
from typing import Any

from shared.core import exact, state
from shared.core.errors import bad_request
from shared.core.model import Request
from shared.core.run import Run
from shared.jobs import record
from shared.jobs.queue import enqueue
from shared.jobs.record import Job

_POLL_SECONDS = 0.2


def check_storable(request: Request) -> None:
    if name := next(iter(request.literal_credentials()), None):
        raise bad_request(
            f'A job\'s request is stored, and {name} looks like a credential. Put it in Key Vault and give it as {{"secretName": "its-name"}}.'
        )


def submit(
    run: Run, job_id: str, operation: str, request: Request, given: dict[str, Any], *, only_if_new: bool = False
) -> Job:
    """The job that will answer this request: a new one, one under way, or a success to replay."""
    check_storable(request)
    lease = record.lease_on(run, job_id)
    while not lease.acquire():
        if (job := record.read_job(run, job_id)) and not job.has_ended:
            return job
        run.sleep(_POLL_SECONDS)
    with lease.held() as saved:
        job = Job.of(saved)
        if job and (only_if_new or job.replays or job.state == "queued"):
            return job
        # With the lease free, a job that says it is running has lost its worker.
        job = job if job and not job.has_ended else Job.after(job, job_id, operation, request)
        job = dataclasses.replace(job.moved_to("queued"), request=exact.encode(given).decode())
        state.create(run, record.container(), record.pending_path(job_id))
        # The message goes first, and its worker waits for our lease. So a recorded job is always queued too.
        enqueue(run, job_id)
        record.save(lease, job)
        return job
