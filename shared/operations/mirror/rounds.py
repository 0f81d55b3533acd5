"""Which blobs a copy must list: all delivered since its last success, and all that this run id listed before.

Each blob is stamped with the round in which it was delivered, and a successful run ends the round. Copies with
different globs may share a source and sink, so each set of globs has its own last success.
"""

from dataclasses import dataclass
from typing import Any, Self

from shared.core.hashes import short_hash
from shared.core.run import Run
from shared.sources.listing.filters import Filters

REMEMBERED = 1000
_GLOBS = set(Filters.model_fields) - {"modified_datetime_start", "modified_datetime_end"}


@dataclass(frozen=True)
class Rounds:
    current: int
    since: int  # the first round to list
    globs: str
    first_unlisted: dict[str, int]  # by globs
    first_of_run: dict[str, int]  # by hashed run id and globs, the oldest first

    @classmethod
    def begin(cls, state: dict[str, Any], run: Run, filters: Filters) -> Self:
        current, unlisted, runs = state.get("round", 0), state.get("globs", {}), state.get("runs", {})
        globs = filters.fingerprint(include=_GLOBS)
        since = unlisted[globs] = unlisted.pop(globs, current)
        if run.run_id:
            since = runs.setdefault(short_hash(f"{globs} {run.run_id}"), since)
        return cls(current, since, globs, *(dict(list(known.items())[-REMEMBERED:]) for known in (unlisted, runs)))

    def state(self, next_round: int | None = None) -> dict[str, Any]:
        """With `next_round`, after a success."""
        unlisted = self.first_unlisted | ({} if next_round is None else {self.globs: next_round})
        return {"round": next_round or self.current, "globs": unlisted, "runs": self.first_of_run}
