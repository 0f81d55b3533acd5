"""A call from any trigger: its body in, its reply out, before the deadline."""

import dataclasses
import math
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

import orjson

from shared import operations
from shared.core import settings
from shared.core.errors import Failure, bad_request
from shared.core.model import fold, load_body, validate
from shared.core.reply import Reply, failed, log
from shared.core.run import Run, too_late
from shared.operations.execute import execute


def call(name: str, body: bytes, run: Run, *, timed: bool = True) -> Reply:
    started = time.monotonic()
    given: dict[str, Any] = {}

    def work() -> Reply:
        given.update(load_body(body))
        operation = operations.load(name)
        request = validate(operation.model, given)
        if request.async_:
            raise bad_request("async is not available. Leave it out.")
        run.run_id, run.run_time = request.run_id, request.run_time or run.run_time
        return execute(operation, request, run)

    reply = answer(run, work, timed=timed)
    outcome = reply.body.get("error", {}).get("code", "ok")
    line = {"operation": name, "runId": run.run_id, "outcome": outcome, "seconds": round(time.monotonic() - started, 3)}
    log.info(orjson.dumps(line | run.progress).decode())
    return softened(reply) if _wants_200(given) else reply


def answer(run: Run, work: Callable[[], Reply], *, timed: bool = True) -> Reply:
    """Do the work on another thread, so that the caller is answered even if a library blocks."""
    replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()

    def guarded() -> None:
        try:
            replies.put(work())
        except BaseException as error:
            replies.put(failed(run, error))

    try:
        seconds = settings.response_deadline() if timed else math.inf
        # The work gives up a little early, which leaves it time to say where it was.
        margin = min(5, seconds / 10)
        run.deadline = time.monotonic() + seconds - margin
        threading.Thread(target=guarded, daemon=True).start()
        return replies.get(timeout=seconds - margin / 4 if timed else None)
    except queue.Empty:
        return failed(run, too_late())
    except Failure as failure:
        return failed(run, failure)
    finally:
        run.stop(too_late())


def softened(reply: Reply) -> Reply:
    return dataclasses.replace(reply, status=200) if reply.status >= 400 else reply


def _wants_200(given: dict[str, Any]) -> bool:
    """Read from the raw request, since it also applies when the rest is invalid."""
    values = [str(value).strip().lower() for key, value in given.items() if fold(key) == "failonerror"]
    return bool(values) and values[0] in ("false", "0", "no", "n", "f", "off")
