"""Says when the threads of a run must stop: at its deadline, when it is cancelled, or when it starts over."""

import math
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field

from factotum.core import settings
from factotum.core.caller import python_call, start_thread
from factotum.core.codes import Code
from factotum.core.errors import Failure

_JOIN_SECONDS = 0.1


def deadline_exceeded(detail: str = "") -> Failure:
    if python_call():
        fix = "Raise RESPONSE_DEADLINE_SECONDS, or remove that setting to have no deadline."
    else:
        fix = 'Send "async": true from a Web activity, which waits for the result.'
    sentences = ["The work could not finish before the response deadline.", detail, fix]
    return Failure(Code.DEADLINE_EXCEEDED, " ".join(filter(None, sentences)))


@dataclass
class Deadline:
    """The time that a run has left. All threads of the run hold this object, and stop when `check` raises."""

    at: float = math.inf  # on the monotonic clock
    is_starting_over: bool = False
    _threads: "weakref.WeakSet[threading.Thread]" = field(default_factory=weakref.WeakSet)
    _stopped: threading.Event = field(default_factory=threading.Event)
    _reason: Failure | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def remaining(self) -> float:
        """Return the seconds until the deadline."""
        return self.at - time.monotonic()

    def stop(self, reason: Failure) -> None:
        """Make every later `check` raise. The first reason is kept."""
        self._reason = self._reason or reason
        self._stopped.set()

    def check(self) -> None:
        """Raise if the run was stopped, is past its deadline, or is starting over."""
        if self._reason:
            raise Failure(self._reason.code, self._reason.message, status=self._reason.status)
        if self.remaining() <= 0:
            raise deadline_exceeded()
        if self.is_starting_over:
            raise Failure(Code.CANCELLED, "The run is starting over.")
        if (call := python_call()) and call.has_returned:  # this also ends housekeeping, which has a run of its own
            raise Failure(Code.CANCELLED, "The call has ended.")

    def sleep(self, seconds: float) -> None:
        """Sleep, but wake up and raise if the run is stopped."""
        self._stopped.wait(max(0, min(seconds, self.remaining())))
        self.check()

    def timeout(self) -> float:
        """Return the seconds to wait on a silent connection. Raises if the run has stopped."""
        self.check()
        return max(0.01, min(settings.HTTP_TIMEOUT_SECONDS.read(), self.remaining()))

    def start_thread(self, work: Callable[[], None]) -> None:
        """Start a thread that `end_threads` will wait for."""
        with self._lock:
            self._threads.add(start_thread(work))

    def end_threads(self) -> None:
        """Stop and join the threads of one attempt, so that they cannot count or publish during the next attempt."""
        self.is_starting_over = True
        self._stopped.set()
        while self.remaining() > 0 and not self._reason and (thread := self._any_live_thread()):
            thread.join(_JOIN_SECONDS)
        self.is_starting_over = False
        self._stopped.clear()
        self.check()

    def join_threads(self, seconds: float) -> None:
        """Wait for the run's threads to end, for some seconds at most."""
        give_up = time.monotonic() + seconds
        while time.monotonic() < give_up and (thread := self._any_live_thread()):
            thread.join(_JOIN_SECONDS)

    def _any_live_thread(self) -> threading.Thread | None:
        with self._lock:
            return next((thread for thread in self._threads if thread.is_alive()), None)
