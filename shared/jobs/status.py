"""A job's status URL, which carries a token that is good for that job alone."""

import hmac
import re
import secrets
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from shared.core import state
from shared.core.errors import Failure
from shared.core.reply import Reply, failed, softened
from shared.core.run import Run
from shared.jobs import record
from shared.jobs.record import Job
from shared.jobs.runner import cancelled

RETRY_AFTER_SECONDS = 5
_KEY_PATH = "job-tokens.key"
_keys: dict[str, bytes] = {}


def _token(run: Run, job_id: str) -> str:
    """Derived from a random key, so that no job record holds it."""
    connection, container = state.host_connection(), state.host_container(state.STATE)
    while connection not in _keys:
        if key := state.read_bytes(run, container, _KEY_PATH):
            _keys[connection] = key
        else:
            state.create(run, container, _KEY_PATH, secrets.token_bytes(32))
    return hmac.new(_keys[connection], job_id.encode(), "sha256").hexdigest()


def accepted(run: Run, job: Job, called_url: str, fail_on_error: bool) -> Reply:
    called = urlsplit(called_url)
    scheme = called.scheme if called.hostname in ("127.0.0.1", "localhost") else "https"
    url = f"{scheme}://{called.netloc}/api/Jobs/{job.id}?token={_token(run, job.id)}" + "&failOnError=false" * (
        not fail_on_error
    )
    # Not "ok": true, since the work is not done.
    body: dict[str, Any] = {
        "ok": None,
        "jobId": job.id,
        "state": job.state,
        "progress": job.progress,
        "statusUrl": url,
        "warnings": [],
    }
    return Reply(202, body, {"Location": url, "Retry-After": str(RETRY_AFTER_SECONDS), "Cache-Control": "no-store"})


def handle(run: Run, method: str, job_id: str, query: Mapping[str, str], called_url: str) -> Reply:
    is_known = re.fullmatch(record.ID, job_id) and hmac.compare_digest(
        query.get("token", "").encode(), _token(run, job_id).encode()
    )
    job = record.read_job(run, job_id) if is_known else None
    if job is None:
        raise Failure(
            404,
            "JobNotFound",
            "There is no such job, its record has expired, or the token is wrong. Use the whole Location URL.",
        )
    if method == "DELETE":
        return Reply(200, {"ok": True, "jobId": job.id, "state": _cancel(run, job), "warnings": []})
    fail_on_error = query.get("failOnError") != "false"
    if not job.has_ended:
        return accepted(run, job, called_url, fail_on_error)
    return job.answer() if fail_on_error else softened(job.answer())


def _cancel(run: Run, job: Job) -> str:
    if job.has_ended:
        return job.state
    state.create(run, record.container(), job.cancel_path)
    lease = record.lease_on(run, job.id)
    if lease.acquire():
        with lease.held() as saved:
            if (current := Job.of(saved)) and current.has_ended:
                return current.state
            if current and current.round == job.round:
                record.end(lease, current, failed(run, cancelled()))
                return "cancelled"
    return "cancelling"
