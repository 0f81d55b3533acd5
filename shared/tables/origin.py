"""What sinks need to know about where their records come from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Origin:
    source: str = ""  # a hash that tells sources apart
    once_key: str = ""  # names this delivery: the job, or one step of an incremental load
    is_incremental: bool = False
    is_delta: bool = False
    is_full_read: Callable[[], bool] = lambda: True  # known once the records have been read
    is_new_load: bool = False  # incremental, with no saved state and no reset
    rank: Callable[[dict[str, Any]], float] = lambda _: 0  # of two rows with the same keys, the higher is newer
    objects: frozenset[str] = frozenset()  # fields that are objects, even when every row has null
