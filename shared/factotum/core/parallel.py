"""Bounded thread pools that stream their results."""

import heapq
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from factotum.core.codes import Code
from factotum.core.deadline import Deadline
from factotum.core.errors import Failure
from factotum.core.memory import RunMemory

T = TypeVar("T")
_POLL_SECONDS = 0.1
_TURN_SECONDS = 0.02
_END = object()
_AHEAD_BYTES = 4 * 1024 * 1024  # of input, among all the streams of one chain that are not being read yet
_producing = threading.local()  # `channel` is the channel that this thread fills


class _Channel(Generic[T]):
    """A queue from threads to one reader. Writers wait while the queue is full, and give up when it is closed."""

    def __init__(self, deadline: Deadline, size: int, siblings: "deque[_Channel[T]] | None" = None) -> None:
        self._deadline = deadline
        self._queue: queue.Queue[Any] = queue.Queue(size)
        self.closed = self._has_reader = False
        self._outer: _Channel[Any] | None = getattr(_producing, "channel", None)  # the channel that the reader fills
        self._siblings = (
            deque() if siblings is None else siblings
        )  # in a chain, the streams that are not being read yet
        self._ahead_bytes = 0

    def wait_for_room(self, size: int) -> None:
        """Wait until this stream is being read, or until the streams ahead have room for `size` more bytes."""
        while not self._has_reader:
            if sum(channel._ahead_bytes for channel in self._siblings.copy()) + size <= _AHEAD_BYTES:
                self._ahead_bytes += size
                break
            if self.closed:
                raise Failure(Code.CANCELLED, "The read has ended.")
            self._deadline.sleep(_TURN_SECONDS)
        if self._outer:
            self._outer.wait_for_room(size)

    def put(self, value: object) -> None:
        while not self.closed:
            try:
                return self._queue.put(value, timeout=_POLL_SECONDS)
            except queue.Full:
                if self._deadline.is_starting_over:
                    self.closed = True
        return None

    def read(self) -> Generator[T, None, None]:
        """Yield the values, and raise any error that a writer has put. The channel closes when reading ends."""
        self._has_reader = True
        try:
            while True:
                try:
                    value = self._queue.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    self._deadline.check()
                    continue
                if value is _END:
                    return
                if isinstance(value, BaseException):
                    raise value
                yield value
        finally:
            self.closed = True


@dataclass(frozen=True, order=True)
class Task(Generic[T]):
    """Work that yields results and further tasks. The lowest `rank` goes first."""

    rank: str
    work: "Callable[[], Iterable[T | Task[T]]]" = field(compare=False)


def run_tasks(deadline: Deadline, first: Task[T], workers: int) -> Generator[T, None, None]:
    """Run a task and every task that it leads to, and yield the results as they come. The first error ends the work."""
    channel: _Channel[T] = _Channel(deadline, 4)
    lock = threading.Lock()
    waiting: list[Task[T]] = []
    threads = 0

    def add(task: Task[T]) -> None:
        nonlocal threads
        with lock:
            heapq.heappush(waiting, task)
            if threads < workers:
                threads += 1
                deadline.start_thread(run_worker)

    def run_worker() -> None:
        nonlocal threads
        try:
            while not channel.closed:
                with lock:
                    if not waiting:
                        threads -= 1
                        finished = threads == 0
                        break
                    task = heapq.heappop(waiting)
                for result in task.work():
                    if channel.closed:
                        return
                    add(result) if isinstance(result, Task) else channel.put(result)
            else:
                return
            if finished:
                channel.put(_END)
        except BaseException as error:
            channel.put(error)

    add(first)
    yield from channel.read()


def for_each(deadline: Deadline, values: Iterable[T], work: Callable[[T], object], workers: int) -> None:
    """Call `work` for each value, in several threads. Values are taken as needed, and the first error ends the work."""
    waiting, lock = iter(values), threading.Lock()

    def run_worker() -> Iterator[None]:
        while True:
            with lock:
                value: Any = next(waiting, _END)
            if value is _END:
                return
            work(value)
            yield  # lets `run_tasks` stop this worker

    for _ in run_tasks(deadline, Task[None]("", lambda: [Task("", run_worker)] * workers), workers):
        pass


def produce_ahead(deadline: Deadline, values: Iterable[T], most: int = 1) -> Generator[T, None, None]:
    """Produce the next values on another thread, while the caller works on the current value."""
    yield from _start_producer(deadline, values, _Channel(deadline, most)).read()


def chain_in_parallel(deadline: Deadline, streams: Iterable[Iterable[T]], width: int) -> Generator[T, None, None]:
    """Chain streams, with up to `width` of them being produced at once."""
    started: deque[_Channel[T]] = deque()
    try:
        for stream in streams:
            started.append(_Channel(deadline, 2, started))
            _start_producer(deadline, stream, started[-1])
            if len(started) == width:
                yield from started.popleft().read()
        while started:
            yield from started.popleft().read()
    finally:
        for channel in started:
            channel.closed = True


def wait_to_parse(memory: RunMemory, size: int) -> None:
    """Wait for the turn to parse a response of `size` bytes.

    In a chain, the streams ahead parse only a few megabytes between them, and then wait until they are read. So hold
    no lock that the stream which is being read may need.
    """
    if channel := getattr(_producing, "channel", None):
        with memory.waiting_to_parse(size):
            channel.wait_for_room(size)


def _start_producer(deadline: Deadline, values: Iterable[T], channel: _Channel[T]) -> _Channel[T]:
    """Start a thread that puts these values into a channel, and return the channel."""

    def produce() -> None:
        _producing.channel = channel
        try:
            for value in values:
                channel.put(value)
                if channel.closed:
                    return
            channel.put(_END)
        except BaseException as error:
            channel.put(error)

    deadline.start_thread(produce)
    return channel
