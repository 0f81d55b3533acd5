"""The faults of a sweep: each request of a clean run, failed in each way. FAULT_SWEEP=all tries them all."""

import contextlib
import dataclasses
import itertools
import os
import random
import time

import pytest

from sandbox.server import RESET, Response, Server

IS_WHOLE = os.environ.get("FAULT_SWEEP") == "all"


def cut(request, handler):
    response = handler(request)
    return dataclasses.replace(response, cut_at=len(response.body) // 2) if response.body else RESET


WAYS = {
    "reset": lambda *_: RESET,
    "cut body": cut,
    "500": lambda *_: Response(500),
    "429": lambda *_: Response(429, headers={"Retry-After": "0"}),
    "expired token": lambda request, _: Response(401, f"expired: {request.target} {request.headers}".encode()),
    "hang": lambda *_: time.sleep(1.5) or RESET,
    "lost answer": lambda request, handler: handler(request) and RESET,
}


for_each_way = pytest.mark.parametrize("ways", [[way] for way in WAYS] if IS_WHOLE else [list(WAYS)], ids="+".join)


@dataclasses.dataclass(frozen=True)
class Fault:
    way: str
    server: Server
    number: int  # of the request, among that server's
    attempts: str  # with one try, the fault ends the run. With more, the run must recover from it

    @contextlib.contextmanager
    def injected(self):
        turns = itertools.count()
        self.server.fail(lambda _: next(turns) == self.number, WAYS[self.way])
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("RETRY_ATTEMPTS", self.attempts)
            patch.setenv("HTTP_TIMEOUT_SECONDS", "1" if self.way == "hang" else "60")
            yield
        self.server.faults.clear()

    @property
    def may_hide_a_write(self):
        return self.attempts == "1" and self.way in ("lost answer", "cut body")

    def described(self):
        sent = list(self.server.requests)[self.number : self.number + 1]
        return self.way, self.attempts, [(request.method, request.target[:90]) for request in sent]


def faults_after_a_clean_run(servers, ways):
    targets = [(server, number) for server in servers for number in range(len(server.requests))]
    faults = []
    for way in ways:
        every = [Fault(way, server, number, attempts) for server, number in targets for attempts in ("1", "3")]
        faults += every if IS_WHOLE else random.Random(way).sample(every, 1)
    return faults
