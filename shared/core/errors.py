"""Errors, classed by what happens next: tell the caller, try the request again, or start the read over."""

from typing import Any


class Failure(Exception):
    """Ends the run. The message names the cause and the fix; `details` join the reply."""

    def __init__(self, status: int, code: str, message: str, **details: Any) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.details = details


class Refusal(Failure):
    """A failure that another service answered with, for callers that expect some of those answers."""

    def __init__(self, status: int, code: str, message: str, *, their_status: int, their_code: str = "") -> None:
        super().__init__(status, code, message)
        self.their_status = their_status
        self.their_code = their_code


class Transient(Exception):
    """The same request may work later, after `wait` seconds if the service named a time."""

    def __init__(self, reason: str, wait: float | None = None) -> None:
        super().__init__(reason)
        self.wait = wait


class Restart(Exception):
    """What was read so far is unusable. After `limit` fresh starts the run ends in `failure`."""

    def __init__(self, failure: Failure, limit: int) -> None:
        super().__init__(failure.message)
        self.failure = failure
        self.limit = limit


def bad_request(message: str) -> Failure:
    return Failure(400, "BadRequest", message)


def bad_setting(message: str) -> Failure:
    return Failure(500, "BadSetting", message)
