"""The one retry policy, bounded by the run's deadline."""

import contextlib
import email.utils
import random
import time
from collections.abc import Callable, Mapping
from datetime import UTC
from typing import TypeVar

import tenacity

from shared.core import settings
from shared.core.errors import Failure, Transient
from shared.core.run import Run, too_late

T = TypeVar("T")
LONGEST_WAIT = 3600
_EPOCH_SECONDS = 1e9  # a wait this long is a point in time


def is_transient(status: int) -> bool:
    return status in (408, 429) or (status >= 500 and status not in (501, 505))


def retrying(run: Run, what: str, attempt: Callable[[], T]) -> T:
    """Call `attempt` until it stops raising Transient. `what` names the request in errors."""

    def last_error(state: tenacity.RetryCallState) -> Transient:
        error = state.outcome.exception() if state.outcome else None
        assert isinstance(error, Transient)
        return error

    def wait(state: tenacity.RetryCallState) -> float:
        backoff = min(30.0, 0.25 * 2.0 ** (state.attempt_number - 1)) * random.uniform(0.8, 1.2)
        asked = last_error(state).wait
        return backoff if asked is None else max(asked, backoff / 4)

    def give_up(state: tenacity.RetryCallState) -> T:
        raise Failure(
            502,
            "KeptFailing",
            f"{what} failed {state.attempt_number} times, last with: {last_error(state)}. "
            "Check that service, then repeat the call.",
        )

    def refuse_hopeless_wait(state: tenacity.RetryCallState) -> None:
        if state.upcoming_sleep >= run.remaining():
            raise too_late(f"{what} needed another try in {state.upcoming_sleep:.0f} s after: {last_error(state)}.")
        if state.upcoming_sleep > LONGEST_WAIT:
            raise Failure(502, "Throttled", f"{what} was told to wait {state.upcoming_sleep:.0f} s. Repeat it then.")

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Transient),
        stop=tenacity.stop_after_attempt(int(settings.number("RETRY_ATTEMPTS", 7))),
        wait=wait,
        before_sleep=refuse_hopeless_wait,
        sleep=run.sleep,
        retry_error_callback=give_up,
    )(attempt)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The wait that a response asks for: seconds, a fraction, milliseconds, an epoch time or an HTTP date."""
    for name, unit in (("retry-after", 1), ("retry-after-ms", 0.001), ("x-ms-retry-after-ms", 0.001)):
        if (wait := seconds_until(headers.get(name, ""), headers)) is not None:
            return wait * unit
    if headers.get("x-ratelimit-remaining") == "0":
        return seconds_until(headers.get("x-ratelimit-reset", ""), headers)
    return None


def seconds_until(text: str, headers: Mapping[str, str]) -> float | None:
    if text.strip().replace(".", "", 1).isdecimal():
        if float(text) < _EPOCH_SECONDS:
            return float(text)
        moment: float | None = float(text)
    else:
        moment = _http_date(text)
    # Measured on the server's own clock where it gives one.
    return None if moment is None else max(0.0, moment - (_http_date(headers.get("date", "")) or time.time()))


def _http_date(text: str) -> float | None:
    with contextlib.suppress(ValueError):
        moment = email.utils.parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
