"""What one run of an operation shares among its threads: the deadline, warnings, progress and secrets."""

import json
import math
import re
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, quote_plus

from shared.core import settings
from shared.core.errors import Failure

MAX_WARNINGS = 100
_SIGNED_QUERY = re.compile(r"(?i)\b(sig|tempauth|access_token|x-amz-signature)(=|%3D)[^&\s\"']+")


def now() -> datetime:
    return datetime.now(UTC)


def too_late(detail: str = "") -> Failure:
    return Failure(
        504,
        "DeadlineExceeded",
        f"The work could not finish before the response deadline. {detail}{' ' if detail else ''}"
        'Send "async": true from a Web activity, which waits for the result.',
    )


@dataclass
class Run:
    deadline: float = math.inf  # on the monotonic clock
    run_id: str | None = None
    run_time: datetime = field(default_factory=now)
    job_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    read_at: datetime = field(default_factory=now)  # orders runs that overlap on one target
    warnings: list[str] = field(default_factory=list)
    progress: dict[str, int] = field(default_factory=dict)
    published: list[dict[str, Any]] = field(default_factory=list)
    guards: list[Callable[[], None]] = field(default_factory=list)  # each raises if we may no longer publish
    _secrets: set[str] = field(default_factory=set)
    _stopped: threading.Event = field(default_factory=threading.Event)
    _reason: Failure | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def remaining(self) -> float:
        return self.deadline - time.monotonic()

    def stop(self, reason: Failure) -> None:
        self._reason = self._reason or reason
        self._stopped.set()

    def check(self) -> None:
        if self._reason:
            raise Failure(self._reason.status, self._reason.code, self._reason.message)
        if self.remaining() <= 0:
            raise too_late()

    def confirm(self) -> None:
        """The last check before something is published."""
        for guard in self.guards:
            guard()
        self.check()

    def sleep(self, seconds: float) -> None:
        self._stopped.wait(max(0, min(seconds, self.remaining())))
        self.check()

    def timeout(self) -> float:
        """How long to wait on a silent connection."""
        self.check()
        return max(0.01, min(settings.number("HTTP_TIMEOUT_SECONDS", 60), self.remaining()))

    def count(self, name: str, amount: int = 1) -> None:
        with self._lock:
            self.progress[name] = self.progress.get(name, 0) + amount

    def note_published(self, output: dict[str, Any]) -> None:
        if output not in self.published:  # a restart may publish it again
            self.published.append(output)

    def warn(self, message: str) -> None:
        with self._lock:
            if len(self.warnings) < MAX_WARNINGS and message not in self.warnings:
                self.warnings.append(message)
                if len(self.warnings) == MAX_WARNINGS:
                    self.warnings.append("Further warnings are left out.")

    def hide(self, secret: str) -> str:
        """Remember a secret, in each spelling that a server might echo."""
        if secret and secret not in self._secrets:
            escaped = json.dumps(secret)[1:-1]
            spellings = {quote(secret), quote(secret, safe=""), quote_plus(secret), escaped.replace("/", "\\/")}
            with self._lock:
                self._secrets = self._secrets | spellings | {secret, escaped}
        return secret

    def reveals(self, text: str) -> bool:
        return any(secret in text for secret in self._secrets)

    def redact(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return _SIGNED_QUERY.sub(r"\1\2***", text)
