"""Which blobs a copy must list: all delivered since the last success, and all that this run id listed before.

Each blob is stamped with the round in which it was delivered, and a successful run ends the round.
"""

from dataclasses import dataclass
from typing import Any, Self

from shared.core.run import Run
from shared.operations.mirror.blobs import short_hash

REMEMBERED_RUNS = 1000


@dataclass(frozen=True)
class Rounds:
    current: int
    first_of_run: dict[str, int]  # by hashed run id, the oldest first

    @classmethod
    def begin(cls, state: dict[str, Any], run: Run) -> Self:
        current = state.get("round", 0)
        runs = state.get("runs", {})
        if run.run_id:
            runs.setdefault(short_hash(run.run_id), current)
        return cls(current, dict(list(runs.items())[-REMEMBERED_RUNS:]))

    def since(self, run: Run) -> int:
        return self.first_of_run[short_hash(run.run_id)] if run.run_id else self.current

    def state(self, next_round: int | None = None) -> dict[str, Any]:
        return {"round": self.current if next_round is None else next_round, "runs": self.first_of_run}
