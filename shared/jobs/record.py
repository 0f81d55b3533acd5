"""A job's record. Only the holder of the record's lease changes it."""

import contextlib
import dataclasses
import json
import uuid
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, Self

import orjson

from shared.core import settings, state
from shared.core.errors import Failure
from shared.core.hashes import short_hash
from shared.core.model import Request
from shared.core.reply import Reply
from shared.core.run import Run, now
from shared.core.state import Lease
from shared.core.storage import Container

ID = "[0-9a-f]{32}"


def retention() -> timedelta:
    return timedelta(days=settings.number("JOB_RETENTION_DAYS", 7))


def job_id_of(operation: str, request: Request) -> str:
    if not request.run_id:
        return uuid.uuid4().hex
    fields = request.fingerprint(exclude={"async_", "fail_on_error"})
    return short_hash(f"{operation} {fields}", 32)


@dataclass(frozen=True)
class Job:
    id: str
    operation: str
    run_id: str | None
    run_time: str  # kept across rounds, so that path placeholders keep their values
    once: bool  # a success is replayed, never repeated
    round: int = 1  # a repeat after the end starts the next round
    state: Literal["queued", "running", "succeeded", "failed"] = "queued"
    since: str = field(default_factory=lambda: now().isoformat())
    attempts: int = 0
    request: str | None = None  # only while a queue worker may need it
    progress: dict[str, int] = field(default_factory=dict)
    status: int | None = None
    reply: str | None = None

    @classmethod
    def of(cls, saved: dict[str, Any]) -> Self | None:
        job = cls(**saved) if saved else None
        return None if job and job.has_ended and job.age() > retention() else job

    @classmethod
    def after(cls, earlier: "Job | None", job_id: str, operation: str, request: Request) -> Self:
        run_time = earlier.run_time if earlier else (request.run_time or now()).isoformat()
        return cls(job_id, operation, request.run_id, run_time, request.runs_once, earlier.round + 1 if earlier else 1)

    @property
    def has_ended(self) -> bool:
        return self.state in ("succeeded", "failed")

    @property
    def replays(self) -> bool:
        return self.once and self.state == "succeeded"

    def age(self, at: datetime | None = None) -> timedelta:
        return (at or now()) - datetime.fromisoformat(self.since)

    def moved_to(self, new_state: Literal["queued", "running", "succeeded", "failed"], **changes: Any) -> Self:
        return dataclasses.replace(self, state=new_state, since=now().isoformat(), **changes)

    def answer(self, *, replayed: bool = False) -> Reply:
        def whole(digits: str) -> Any:
            return int(digits) if len(digits) < 19 else orjson.Fragment(digits)

        body = json.loads(self.reply or "{}", parse_float=orjson.Fragment, parse_int=whole)
        return Reply(self.status or 500, body | ({"replayed": True} if replayed else {}))

    @property
    def cancel_path(self) -> str:
        return f"cancel/{self.id}-{self.round}"


def container() -> Container:
    return state.host_container(state.JOBS)


def record_path(job_id: str) -> str:
    return f"records/{job_id}.json"


def pending_path(job_id: str) -> str:
    """Marks a job that has not ended, so that the sweeper need not read every record."""
    return f"pending/{job_id}"


def read_job(run: Run, job_id: str) -> Job | None:
    return Job.of(state.read(run, container(), record_path(job_id)))


def lease_on(run: Run, job_id: str) -> Lease:
    return Lease(run, container(), record_path(job_id))


def save(lease: Lease, job: Job, run: Run | None = None) -> None:
    lease.save(dataclasses.asdict(job), run)


def end(lease: Lease, job: Job, reply: Reply) -> None:
    run = state.brief_run()
    outcome = {"status": reply.status, "reply": reply.encode().decode(), "request": None}
    save(lease, job.moved_to("succeeded" if reply.status == 200 else "failed", **outcome), run)
    with contextlib.suppress(Failure):  # the sweeper removes one that is left
        state.delete(run, container(), pending_path(job.id))
