"""The memory that the runs of one instance share.

Each run may use a little memory without asking. Work that needs more says how much, and waits its turn.
"""

import contextlib
import functools
import gc
import itertools
import math
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from factotum.core import settings
from factotum.core.caller import python_call
from factotum.core.codes import Code
from factotum.core.errors import Failure, Restart

MB = 1_000_000
_APP_BYTES = 220 * MB  # Python, with every library loaded
_RUNS = 8  # four calls and four jobs
_OWN_BYTES = 48 * MB  # what a run may use without asking
_LEAST_SHARED_BYTES = 400 * MB  # so that no setting refuses an ordinary export
_STREAMING_BYTES = 200 * MB  # the batches and buffers between a source and its sinks
_PARSED_STEP_BYTES = 160 * MB  # parsing asks for whole steps, so that a run seldom has to ask twice
_PARSED_AT_ONCE = 3  # the pages or long records that may be on their way to a sink
_BYTES_PER_JSON_VALUE = 100
_SAMPLE_STRIDE = 61
_POLL_SECONDS = 0.1

_changed = threading.Condition()
_tickets = itertools.count()
_runs: "weakref.WeakSet[RunMemory]" = weakref.WeakSet()  # those that have asked for shared memory


def shared_bytes() -> float:
    """Return the memory that runs can ask for. Outside the app in Azure, there is no limit unless one is set."""
    if not settings.MEMORY_MB.is_set and (python_call() or not settings.is_in_azure()):
        return math.inf
    return max(_LEAST_SHARED_BYTES, settings.MEMORY_MB.read() * MB - _APP_BYTES - _RUNS * _OWN_BYTES)


def memory_busy() -> Failure:
    """Build the error for a call that was still waiting for memory at its deadline."""
    fix = "Raise RESPONSE_DEADLINE_SECONDS" if python_call() else 'Send "async": true from a Web activity, which waits'
    message = f"Other runs held the memory that this call needs until its deadline. {fix}, or repeat the call later."
    return Failure(Code.MEMORY_BUSY, message)


@dataclass(frozen=True)
class Use:
    """Something that takes memory, in the words of the error for when it could never fit."""

    what: str
    fix: str


@dataclass(frozen=True, eq=False)
class _Claim:
    use: Use
    size: int
    is_kept: bool


_UNPARSED = Use("Reading so many pages at once", "Lower concurrency")
_STREAMING = Use("This export", "Split it into several requests")


class RunMemory:
    """The memory of one attempt at a run, which all its threads share. `wait` is called while waiting, and may raise."""

    def __init__(self, wait: Callable[[], None], ticket: float = math.inf) -> None:
        self._wait, self._ticket = wait, ticket  # the lowest ticket asked first
        self._kept: dict[Use, int] = {}  # until the attempt ends
        self._held: dict[_Claim, int] = {}  # until a block ends
        self._waiting: set[_Claim] = set()
        self._unparsed = 0
        self._is_closed = self._ran_out_of_time = False

    @property
    def is_waiting(self) -> bool:
        """Whether the run waits for memory, or did so until its deadline."""
        return bool(self._waiting) or self._ran_out_of_time

    def shared(self) -> int:
        """Return how much of the shared memory the run has."""
        with _changed:
            return 0 if self._is_closed else max(0, sum(self._kept.values()) + sum(self._held.values()) - _OWN_BYTES)

    def keep(self, use: Use, size: int) -> None:
        """Wait until `size` bytes are free for a use, and keep them until the attempt ends. The largest size counts."""
        if size > self._kept.get(use, 0):
            self._take(_Claim(use, size, is_kept=True))

    def keep_for_streaming(self, more: int = 0) -> None:
        """Keep the memory of a read that has turned out to be long."""
        self.keep(_STREAMING, _STREAMING_BYTES + more)

    def keep_for_json(self, text: bytes) -> None:
        """Keep the memory to stream pages or records like this JSON. Call this before parsing."""
        sample = text[::_SAMPLE_STRIDE]
        values = _SAMPLE_STRIDE * sum(map(sample.count, b",[{"))
        needed = _PARSED_AT_ONCE * (2 * len(text) + _BYTES_PER_JSON_VALUE * values)
        if needed > _OWN_BYTES:
            steps = math.ceil((needed - _STREAMING_BYTES / 2) / _PARSED_STEP_BYTES)
            most = shared_bytes() - 2 * _STREAMING_BYTES  # an estimate must not refuse a run, so at worst it runs alone
            self.keep_for_streaming(int(max(0, min(steps * _PARSED_STEP_BYTES, most))))

    @contextlib.contextmanager
    def waiting_to_parse(self, length: int) -> Iterator[None]:
        """Count a page that has been downloaded, for as long as the block waits with it."""
        with _changed:
            self._unparsed += length
        try:
            self.keep(_UNPARSED, self._unparsed)
            yield
        finally:
            with _changed:
                self._unparsed -= length

    @contextlib.contextmanager
    def holding(self, use: Use, size: int) -> Iterator[Callable[[int], None]]:
        """Wait until `size` bytes are free, and hold them in the block. Yield a function that lowers the size.

        Several threads of a run take turns in such blocks, so one block must never wait for another to begin.
        """
        self._take(claim := _Claim(use, size, is_kept=False))
        try:
            yield functools.partial(self._lower, claim)
        finally:
            self._lower(claim, 0)

    def _take(self, claim: _Claim) -> None:
        try:
            while not self._try_to_take(claim):
                self._wait()
        except Failure as failure:
            self._ran_out_of_time |= failure.code is Code.DEADLINE_EXCEEDED
            raise
        finally:
            with _changed:
                self._waiting.discard(claim)

    def _try_to_take(self, claim: _Claim) -> bool:
        """Take the memory if it is this run's turn. Otherwise wait a moment, and return False."""
        with _changed:
            if not self._is_closed and self._needed_with(claim) > self.shared():
                if (alone := self._kept_with(claim) - _OWN_BYTES) > shared_bytes():
                    raise _never_fits(claim.use, alone)
                self._ticket = min(self._ticket, next(_tickets))
                _runs.add(self)
                if not (self._fits(claim) and self._may_pass_earlier_runs(claim)):
                    self._waiting.add(claim)
                    self._give_way_in_deadlock()
                    _changed.wait(_POLL_SECONDS)
                    return False
            if claim.is_kept:
                self._kept[claim.use] = max(claim.size, self._kept.get(claim.use, 0))
            else:
                self._held[claim] = claim.size
            return True

    def _kept_with(self, claim: _Claim) -> int:
        """Return the bytes of a claim and of all that the run keeps."""
        replaced = self._kept.get(claim.use, 0) if claim.is_kept else 0
        return sum(self._kept.values()) + max(0, claim.size - replaced)

    def _needed_with(self, claim: _Claim) -> float:
        """Return how much of the shared memory the run would have with a claim."""
        needed = self._kept_with(claim) + sum(self._held.values()) - _OWN_BYTES
        # A sink that waited for its own source's block to end would wait for ever. So it waits only for other runs.
        return min(needed, shared_bytes()) if claim.is_kept else needed

    def _fits(self, claim: _Claim) -> bool:
        return self._needed_with(claim) + sum(run.shared() for run in _runs if run is not self) <= shared_bytes()

    def _may_pass_earlier_runs(self, claim: _Claim) -> bool:
        """Say whether every earlier run that waits would still have room, once the runs before it have ended.

        A run that already has shared memory need not queue again, because only its end frees that memory.
        """

        def has_room(waiter: RunMemory) -> bool:
            later = sum(run.shared() for run in _runs if run._ticket > waiter._ticket) + self._needed_with(claim)
            return all(waiter._needed_with(wanted) + later <= shared_bytes() for wanted in waiter._waiting)

        return bool(self.shared()) or all(has_room(run) for run in _runs if run._ticket < self._ticket)

    def _is_stuck(self) -> bool:
        """Say whether the run can free no memory until it gets more."""
        unmet = [claim for claim in self._waiting if not self._fits(claim)]
        return any(claim.is_kept or not self._held for claim in unmet)

    def _give_way_in_deadlock(self) -> None:
        """Start this run over if every run that has memory waits for more, and this run is the latest of them."""
        holders = sorted((run for run in _runs if run.shared()), key=lambda run: run._ticket)
        if holders[-1:] == [self] and all(run._is_stuck() for run in holders):
            message = "Other runs kept needing the memory that this run had. Repeat it later, or raise MEMORY_MB on a larger plan."
            raise Restart(Failure(Code.MEMORY_BUSY, message, status=503), limit=_RUNS)

    def _lower(self, claim: _Claim, size: int) -> None:
        if self._held[claim] - size > _OWN_BYTES:
            _return_to_system()
        with _changed:
            if size:
                self._held[claim] = min(size, self._held[claim])
            else:
                del self._held[claim]
            _changed.notify_all()

    def close(self) -> None:
        """Give back everything. Call this once the attempt's threads have ended."""
        if self.shared():
            _return_to_system()
        with _changed:
            self._is_closed = True
            _runs.discard(self)
            _changed.notify_all()

    def for_next_attempt(self) -> "RunMemory":
        """Give back everything, and return the memory of the next attempt, which keeps its place in the queue."""
        self.close()
        return RunMemory(self._wait, self._ticket)


def _never_fits(use: Use, needed: int) -> Failure:
    setting = math.ceil((needed + _APP_BYTES + _RUNS * _OWN_BYTES) / MB)
    return Failure(
        Code.NOT_ENOUGH_MEMORY,
        f"{use.what} needs about {(needed + _OWN_BYTES) // MB:,} MB of memory, and a run can have {(shared_bytes() + _OWN_BYTES) // MB:,.0f}. "
        f"{use.fix}, or use a plan with over {setting:,} MB and set MEMORY_MB to its size.",
    )


def _return_to_system() -> None:
    """Hand freed memory back. glibc would keep it for the thread that used it, and the next run has other threads."""
    if shared_bytes() == math.inf:
        return
    gc.collect()
    if sys.platform == "linux":
        import ctypes

        with contextlib.suppress(AttributeError):  # only glibc has this
            ctypes.CDLL(None).malloc_trim(0)
