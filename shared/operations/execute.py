"""One run of an operation, from a valid request to its reply."""

from collections import Counter
from typing import Any

from shared.core.errors import Restart
from shared.core.model import Request
from shared.core.reply import Reply, failed, succeeded
from shared.core.run import Run, now
from shared.operations import Operation


def execute(operation: Operation, request: Request, run: Run) -> Reply:
    try:
        return succeeded(run, _with_restarts(operation, request, run))
    except Exception as error:
        return failed(run, error)


def _with_restarts(operation: Operation, request: Request, run: Run) -> dict[str, Any]:
    restarts: Counter[str] = Counter()
    notes: list[str] = []
    while True:
        run.read_at = now()
        try:
            run.confirm()
            return operation.run(request, run)
        except Restart as restart:
            restarts[restart.failure.code] += 1
            if restarts[restart.failure.code] > restart.limit:
                raise restart.failure from None
            notes.append(f"The read started over ({restart.failure.code}).")
            run.warnings[:] = notes
            run.progress.clear()
