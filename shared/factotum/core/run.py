"""One run of an operation, in parts. A function takes only the part that it needs."""

import uuid
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any

from factotum.core.codes import Code
from factotum.core.deadline import Deadline
from factotum.core.journal import Journal
from factotum.core.memory import RunMemory
from factotum.core.report import RunReport
from factotum.core.secrets import RunSecrets
from factotum.core.text.times import now

_MOMENT = 0.001  # seconds. A job pauses only for a wait that is longer than zero


@dataclass
class RunIdentity:
    """The names and the time of a run, which also fill its placeholders."""

    run_id: str | None = None
    run_time: datetime = field(default_factory=now)
    zone: tzinfo = UTC  # of placeholders
    job_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    released_job_ids: Sequence[str] = ()  # the ids that earlier releases gave this job in a ledger or in saved state


@dataclass
class ReadAttempt:
    """The current attempt to read the source, and what is kept from earlier attempts."""

    began_at: datetime = field(default_factory=now)  # orders runs that overlap on one target
    name: str = ""  # tells this read from the job's others, in the journal
    keeps_read_time: bool = False  # set if starting over would read the same snapshot
    restarts: Counter[Code] = field(default_factory=Counter)  # by the code of what caused them
    remembered: dict[Any, Any] = field(default_factory=dict)  # what a source has learned; kept after a restart


@dataclass
class RunControl:
    """The part of a run that a client needs to send requests: when to stop or pause, and which secrets to hide."""

    deadline: Deadline = field(default_factory=Deadline)
    secrets: RunSecrets = field(default_factory=RunSecrets)
    journal: Journal | None = None  # only in a queued job
    publish_checks: list[Callable[[], None]] = field(default_factory=list)  # each raises if we may no longer publish
    memory: RunMemory = field(init=False)

    def __post_init__(self) -> None:
        run = weakref.proxy(self)  # a cycle would keep all that the run remembers until the next collection
        self.memory = RunMemory(lambda: run.wait(_MOMENT, "Other runs hold the memory that this job needs."))

    def confirm(self) -> None:
        """Raise unless the run may still publish. Call this just before publishing."""
        for check in self.publish_checks:
            check()
        self.deadline.check()

    def wait(self, seconds: float, reason: str) -> None:
        """Wait for something outside the app. If the wait is long, a job pauses and frees its worker."""
        self.may_pause(seconds, reason)
        self.deadline.sleep(seconds)

    def may_pause(self, wait: float = 0, reason: str = "") -> None:
        """Raise Pause if this is a job whose worker should stop here."""
        if self.journal:
            self.journal.pause_if_due(wait, reason)


@dataclass
class Run(RunControl):
    """One run of an operation, which all its threads share."""

    identity: RunIdentity = field(default_factory=RunIdentity)
    attempt: ReadAttempt = field(default_factory=ReadAttempt)
    report: RunReport = field(default_factory=RunReport)

    def begin_reading(self, basis: str = "") -> None:
        """Set the time at which the read begins.

        If an earlier worker began the read on the same `basis`, such as a load's state, its time is kept.
        """
        attempt = self.attempt
        attempt.name = f"{attempt.restarts.total()} {basis}"
        if not attempt.keeps_read_time:
            attempt.began_at = now()
        if self.journal:
            first_began = self.journal.read_note(f"began {attempt.name}") or attempt.began_at.isoformat()
            self.journal.note(f"began {attempt.name}", first_began)
            attempt.began_at = datetime.fromisoformat(first_began)
