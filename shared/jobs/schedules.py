"""The entries of schedules.json, and when each is due."""

import functools
import re
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field
from tzlocal.windows_tz import win_tz

from shared import operations
from shared.core import settings
from shared.core.body import load_json
from shared.core.errors import Failure, bad_request, bad_setting
from shared.core.model import Flag, Model, Request, fold, unpacked, validate
from shared.core.times import iso
from shared.jobs.submit import check_storable


@functools.cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()} | {
        name.lower(): zone for name, zone in win_tz.items()
    }


def _zone(name: str) -> str:
    if zone := _zones().get(name.strip().lower()):
        return zone
    raise ValueError(f"'{name}' is not a time zone. Use a name such as Europe/London or GMT Standard Time")


def _cron(text: str) -> str:
    try:
        next(CronSim(text := " ".join(text.split()), datetime.now(UTC)))
    except (CronSimError, StopIteration, ValueError) as error:
        raise ValueError(
            f"'{text}' is not a schedule ({error}). Give five cron fields, or six with seconds first"
        ) from None
    return text


class Entry(Model):
    hints: ClassVar = {"cron": "schedule", "tz": "timeZone", "body": "request"}
    verbatim: ClassVar = frozenset({"request"})

    name: Annotated[str, AfterValidator(str.strip)] = Field(min_length=1, max_length=100)
    """Unique. It is part of each run's `runId`."""
    schedule: Annotated[str, AfterValidator(_cron)]
    """Five cron fields, or six with seconds first."""
    time_zone: Annotated[str, AfterValidator(_zone)] = "UTC"
    """An IANA name, or a Windows name as ADF uses."""
    operation: str
    """Any operation."""
    request: Annotated[dict[str, Any], BeforeValidator(unpacked)]
    """Its request, without `runId` and `runTime`."""
    enabled: Flag = True
    """When false, the entry is shown but never runs."""

    def occurrence(self, at: datetime) -> tuple[str, Request, dict[str, Any]]:
        """The operation's name, and its request both checked and as given."""
        if {"runid", "runtime"} & set(map(fold, self.request)):
            raise bad_request("request: each occurrence gets its own runId and runTime. Leave them out.")
        name = re.sub(r"[/\\]", "-", self.name)
        given = self.request | {"runId": f"{name}-{at:%Y%m%dT%H%M%SZ}", "runTime": iso(at)}
        operation = operations.load(self.operation)
        check_storable(request := validate(operation.model, given))
        return operation.name, request, given

    def next_after(self, moment: datetime) -> datetime | None:
        # cronsim tells a fixed time from an interval by its first two fields, so seconds would confuse it.
        minutes = CronSim(
            " ".join(self.schedule.split()[-5:]), (moment - timedelta(minutes=1)).astimezone(ZoneInfo(self.time_zone))
        )
        seconds = sorted(CronSim(self.schedule, moment).seconds)
        times = (minute.astimezone(UTC) + timedelta(seconds=second) for minute in minutes for second in seconds)
        # In the hour that a clock change repeats, a local time can lie in the past.
        return next((time for time in times if time > moment), None)

    def latest_due(self, after: datetime, until: datetime) -> datetime | None:
        # Searching forwards from ever earlier starts keeps one reading of clock changes, and is quick after an outage.
        span = timedelta(minutes=1)
        while True:
            start, latest = max(after, until - span), None
            while (following := self.next_after(latest or start)) and following <= until:
                latest = following
            if latest or start == after:
                return latest
            span *= 4


@dataclass(frozen=True)
class BadEntry:
    name: str
    problem: str


def load_entries() -> list[Entry | BadEntry]:
    named = settings.get("SCHEDULES_FILE")
    path = Path(named or "schedules.json")
    if not named and not path.exists():
        return []
    try:
        listed = load_json(path.read_bytes())
    except (OSError, ValueError, Failure) as error:
        raise bad_setting(
            f"{path.name} cannot be read: {error}. Save it as JSON in UTF-8, or correct SCHEDULES_FILE."
        ) from None
    if isinstance(listed, dict):
        listed = next((value for key, value in listed.items() if fold(key) == "schedules"), listed)
    if isinstance(listed, dict) and all(isinstance(value, dict) for value in listed.values()):
        listed = [{"name": name} | value for name, value in listed.items()]
    if not isinstance(listed, list):
        raise bad_setting(f"{path.name} must hold a list of entries. See schedules.example.json.")
    entries = [_entry(number, given) for number, given in enumerate(listed, 1)]
    uses = Counter(entry.name.casefold() for entry in entries)
    return [
        entry if uses[entry.name.casefold()] == 1 else BadEntry(entry.name, "Two entries have this name. Rename one.")
        for entry in entries
    ]


def _entry(number: int, given: Any) -> Entry | BadEntry:
    try:
        entry = validate(Entry, given)
        entry.occurrence(datetime.now(UTC))
    except Failure as failure:
        names = (
            [str(value) for key, value in given.items() if fold(key) == "name" and value]
            if isinstance(given, dict)
            else []
        )
        return BadEntry(next(iter(names), f"entry {number}"), failure.message)
    return entry
