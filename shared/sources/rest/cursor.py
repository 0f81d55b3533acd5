"""Reading only the records whose cursor field has moved on since the last run."""

import hashlib
import math
import re
from collections.abc import Generator, Iterable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, Field

from shared.core import exact
from shared.core.errors import Failure, bad_request
from shared.core.model import Model, any_case
from shared.core.run import Run
from shared.sources.rest.client import Call
from shared.sources.rest.pagination import Place
from shared.sources.rest.paths import PathText, parse_path
from shared.sources.rest.plan import Slot

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d(?::\d\d([.,]\d+)?)?(Z|[+-][\d:]+)?)?")
_SPAN = re.compile(r"(?i)\s*(\d{1,9})\s*(s|sec|seconds?|m|min|minutes?|h|hours?|d|days?)?\s*")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def _checked_span(text: str) -> str:
    if not _SPAN.fullmatch(text):
        raise ValueError("give a span such as 15m, 2h or 3d, or a plain number for a numeric cursor")
    return text


class CursorSetting(Model):
    hints: ClassVar = {"field": "cursorField", "cursor": "cursorField", "param": "parameter", "start": "initialValue"}

    cursor_field: PathText
    """The record's field that grows: a number, or an ISO 8601 date or time."""
    parameter: str = Field(max_length=200)
    """The name to send it under."""
    in_: Annotated[Place, any_case(Place)] = Field("query", alias="in")
    """Send it in the `query`, a `header` or the `body`."""
    template: str = Field("{cursor}", pattern=r"\{cursor\}")
    """The parameter's text, as in `modified gt {cursor}`."""
    look_back: Annotated[str, AfterValidator(_checked_span)] | None = None
    """Read this far back again, for late changes: `15m`, `2h`, `3d`, or a number for a numeric cursor."""
    initial_value: str | None = None
    """What to send on the first run. Default: nothing."""

    def send(self, call: Call, value: Any) -> Call:
        filled = value if self.template == "{cursor}" else self.template.replace("{cursor}", exact.as_text(value))
        return Slot(self.in_, self.parameter).put(call, filled)


def _position(value: Any) -> Decimal:
    """A number as it is, and a time in seconds. Raises ValueError."""
    if type(value) in (int, Decimal) or (isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d+)?", value)):
        return Decimal(value)
    if not isinstance(value, str) or not _TIME.fullmatch(value):
        raise ValueError
    moment = datetime.fromisoformat(value)
    return Decimal((moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)) / 1_000_000


def _spelled_like(example: Any, position: int) -> Any:
    if not (form := _TIME.fullmatch(str(example))):
        return str(position) if isinstance(example, str) else position
    moment = (_EPOCH + timedelta(seconds=position)).replace(tzinfo=None)
    if not form[1]:
        return moment.date().isoformat()
    fraction = "." + "0" * (len(form[2]) - 1) if form[2] else ""
    return moment.isoformat(form[1]) + fraction + {None: "", "Z": "Z"}.get(form[3], "+00:00")


class Window:
    """Asks from one step before the newest value seen, since an API may mean "after" or "from".

    Rows that tie at the boundary so always come again, and those already delivered are known by their hashes.
    """

    def __init__(self, run: Run, setting: CursorSetting, saved: dict[str, Any] | None) -> None:
        self._run, self._setting, self._saved = run, setting, saved
        self._example: Any = saved["example"] if saved else None
        self._newest: Decimal | None = None
        self._recent: dict[str, Decimal] = {}
        self._start = saved["boundary"] - self._look_back() if saved else None

    def _look_back(self) -> int:
        if not (span := _SPAN.fullmatch(self._setting.look_back or "")):
            return 0
        if bool(span[2]) != bool(_TIME.fullmatch(str(self._example))):
            raise bad_request(
                "lookBack needs a unit, as in 2h, for a time cursor, and a plain number for a numeric one."
            )
        return int(span[1]) * _SECONDS[(span[2] or "s")[0].lower()]

    @property
    def sent(self) -> Any:
        return self._setting.initial_value if self._start is None else _spelled_like(self._example, self._start)

    def first_call(self, call: Call) -> Call:
        return call if self.sent is None else self._setting.send(call, self.sent)

    def fresh(self, batches: Iterable[list[Any]]) -> Generator[list[Any], None, None]:
        path = parse_path(self._setting.cursor_field)
        delivered = set(self._saved["recent"]) if self._saved and not self._setting.look_back else set()
        prune_at = 10_000
        for batch in batches:
            new = []
            for record in batch:
                position = self._note(path.get(record))
                digest = hashlib.sha256(exact.encode_sorted(record)).hexdigest()[:24]
                self._recent[digest] = position
                if self._start is None or (position >= self._start and digest not in delivered):
                    new.append(record)
            if len(self._recent) > prune_at:
                self._prune()
                prune_at = max(prune_at, 2 * len(self._recent))
            yield new

    def rank(self, row: dict[str, Any]) -> float:
        try:
            return float(_position(parse_path(self._setting.cursor_field).get(row)))
        except ValueError:  # a child row has no cursor
            return 0

    def _note(self, value: Any) -> Decimal:
        try:
            position = _position(value)
        except (ValueError, OverflowError):
            message = f"A record's {self._setting.cursor_field} is missing, or is neither a number nor an ISO 8601 time. Check cursorField."
            raise Failure(422, "BadCursor", message) from None
        if self._newest is None or position > self._newest:
            self._newest, self._example = position, value if isinstance(value, str) else 0
        return position

    def _prune(self) -> int:
        assert self._newest is not None
        form = _TIME.fullmatch(str(self._example))
        step = _SECONDS["d"] if form and not form[1] else 1
        # A row that changed during the read may have been missed, although a later one was seen.
        # A time with no zone may be up to 12 hours behind ours.
        behind = 0 if form and form[3] else 12 * _SECONDS["h"]
        newest = min(self._newest, Decimal(self._run.read_at.timestamp() - behind)) if form else self._newest
        boundary = max((math.floor(newest / step) - 1) * step, self._saved["boundary"] if self._saved else -math.inf)
        self._recent = {digest: position for digest, position in self._recent.items() if position >= boundary}
        return int(boundary)

    def cursor(self) -> dict[str, Any] | None:
        if self._newest is None:
            return self._saved
        self._look_back()
        return {"boundary": self._prune(), "example": self._example, "recent": list(self._recent)}
