"""Reads the entries of schedules.json, and gives each entry the file's defaults and its variables."""

import contextlib
import difflib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from factotum import operations
from factotum.core import settings
from factotum.core.codes import Code
from factotum.core.errors import Failure, bad_request, bad_setting
from factotum.core.request import examples
from factotum.core.request.base import Request
from factotum.core.request.body import load_json
from factotum.core.request.fields import Flag, parse_json_text
from factotum.core.request.model import Model, rule, validate
from factotum.core.request.spelling import merge_requests, normalized_name
from factotum.core.text import exact
from factotum.core.text.times import ZoneName, iso
from factotum.jobs.schedules.timetable import Timetable, validate_cron
from factotum.jobs.submit import check_storable

# The keys inside these fields belong to the API or the data, where `_id` is not the same as `id`.
_FIELDS_WITH_EXACT_KEYS = ("params", "body", "values", "additionalcolumns", "columntypes", "columns")
_VARIABLE = re.compile(r"\$\$\{|\$\{\s*(?P<name>[\w.-]+)\s*\}")  # or the escape for one
_MAX_NAMED = 30


class Occurrence(NamedTuple):
    """The request that a schedule sends at one time."""

    operation: str
    request: Request
    given: dict[str, Any]  # the request before validation


class Schedule(Model):
    """One entry: a saved request, and when it is due."""

    synonyms: ClassVar = {"cron": "schedule", "tz": "timeZone", "body": "request", "parameters": "request"}
    key_advice: ClassVar = {
        "recurrence frequency interval startTime trigger type pipeline url source sink destination sql": f"An entry is {examples.SCHEDULE}"
    }
    example: ClassVar = f"An entry is {examples.SCHEDULE}"
    verbatim: ClassVar = frozenset({"request"})

    name: Annotated[str, AfterValidator(str.strip)] = Field(min_length=1, max_length=100)
    """A unique name. It is part of each scheduled run's `runId`."""
    schedule: Annotated[str, AfterValidator(validate_cron)] | None = None
    """Five cron fields, or six with seconds first, as in Azure's timers. Without it, the entry runs only when it is called."""
    time_zone: ZoneName = "UTC"
    """The zone of `schedule`: an IANA name, or a Windows name as ADF uses."""
    local_placeholders: Flag = False
    """Fill the request's placeholders with times in `timeZone`, not in UTC."""
    operation: str
    """The name of any operation."""
    request: Annotated[dict[str, Any], BeforeValidator(parse_json_text)]
    """The operation's request, without `runId` and `runTime`."""
    enabled: Flag = True
    """When false, the entry is shown but never runs."""

    @rule
    def _check_request(self) -> Iterator[str]:
        if {"runid", "runtime"} & set(map(normalized_name, self.request)):
            yield "request: each occurrence gets its own runId and runTime. Leave them out"
        else:
            given = self._complete_request(datetime.now(UTC))
            check_storable(validate(operations.load(self.operation).model, given))

    def _complete_request(self, at: datetime) -> dict[str, Any]:
        name = self.name.replace("/", "-").replace("\\", "-")
        return self.request_with({"runId": f"{name}-{at:%Y%m%dT%H%M%SZ}", "runTime": iso(at)})

    def request_with(self, of_run: dict[str, Any]) -> dict[str, Any]:
        """Return the request with the keys of one run, which win over its own."""
        return merge_requests(self.request, of_run | ({"timeZone": self.time_zone} if self.local_placeholders else {}))

    def occurrence(self, at: datetime) -> Occurrence:
        """Make the request for the time `at`, with its own runId and runTime."""
        given = self._complete_request(at)
        operation = operations.load(self.operation)
        return Occurrence(operation.name, validate(operation.model, given), given)

    @property
    def timetable(self) -> Timetable:
        """The times of the occurrences. For a backfill, an entry with no schedule has one at the start of each day."""
        if self.schedule:
            return Timetable(self.schedule, self.time_zone)
        # In the zone of the placeholders, so that they name the day that was asked for.
        return Timetable("0 0 * * *", self.occurrence(datetime.now(UTC)).request.time_zone or "UTC")


@dataclass(frozen=True)
class BadSchedule:
    """An entry that cannot run. It is reported, and the other entries still run."""

    name: str
    problem: str


def load_entries() -> list[Schedule | BadSchedule]:
    """Read and validate the entries of schedules.json. Raise only if the file as a whole is unusable."""
    path = Path(settings.SCHEDULES_FILE.read())
    if not settings.get(settings.SCHEDULES_FILE.name) and not path.exists():
        return []
    try:
        listed = load_json(path.read_bytes())
    except (OSError, ValueError, Failure) as error:
        message = f"{path.name} cannot be read: {error}. Save it as JSON in UTF-8, or correct SCHEDULES_FILE."
        raise bad_setting(message) from None
    defaults = {}
    if isinstance(listed, dict):
        defaults = _pop_defaults(listed, path.name)
        listed = next((value for key, value in listed.items() if normalized_name(key) == "schedules"), listed)
    if isinstance(listed, dict) and all(isinstance(value, dict) for value in listed.values()):
        listed = [{"name": name} | value for name, value in listed.items()]
    if not isinstance(listed, list):
        raise bad_setting(f"{path.name} must hold a list of entries. See schedules.example.json.")
    entries = [_parse_entry(number, _merge_defaults(defaults, given)) for number, given in enumerate(listed, 1)]
    uses = Counter(entry.name.casefold() for entry in entries)
    repeated = "Two entries have this name. Rename one."
    return [entry if uses[entry.name.casefold()] == 1 else BadSchedule(entry.name, repeated) for entry in entries]


def find_entry(name: str, *, may_be_disabled: bool = False) -> Schedule:
    """Find the entry with this name. Raise unless it can run."""
    entries = load_entries()
    entry = next((entry for entry in entries if entry.name.casefold() == name.strip().casefold()), None)
    if entry is None:
        names = [entry.name for entry in entries]
        known = ", ".join(difflib.get_close_matches(name[:100], names, _MAX_NAMED, cutoff=0)) or "none"
        raise Failure(Code.SCHEDULE_NOT_FOUND, f"schedules.json has no entry '{name[:100]}'. It has: {known}.")
    if isinstance(entry, BadSchedule):
        raise bad_request(f"The entry '{entry.name}' cannot run: {entry.problem}")
    if not (entry.enabled or may_be_disabled):
        raise bad_request(f"The entry '{entry.name}' is disabled. Set \"enabled\": true in it, and deploy.")
    return entry


def _with_variables(value: Any) -> Any:
    """Fill each ${NAME} in a value's texts from the setting VAR_<NAME>. A variable's own text is not filled again."""

    def fill(match: re.Match[str]) -> str:
        if not match["name"]:
            return "${"
        if (setting := settings.named("VAR", match["name"])) not in os.environ:
            command = settings.command_to_set(setting, "<value>")
            raise bad_setting(
                f"{match[0]} needs the setting {setting}. Run: {command}. For those characters themselves, write ${match[0]}."
            )
        return settings.get(setting) or ""

    if isinstance(value, str) and "${" in value and (parsed := _parse_if_json(value)) is not value:
        return exact.encode(_with_variables(parsed)).decode()  # so that a variable's quotes are escaped
    if isinstance(value, dict):
        return {key: _with_variables(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_with_variables, value))
    return _VARIABLE.sub(fill, value) if isinstance(value, str) else value


def _parse_entry(number: int, given: Any) -> Schedule | BadSchedule:
    try:
        return validate(Schedule, given := _with_variables(given))
    except Failure as failure:
        fields = given.items() if isinstance(given, dict) else ()
        names = (str(value) for key, value in fields if normalized_name(key) == "name" and value)
        return BadSchedule(next(names, f"entry {number}"), failure.message)


def _pop_defaults(contents: dict[str, Any], file_name: str) -> dict[str, Any]:
    """Remove the defaults from the file's contents, and return them."""
    keys = {normalized_name(key): key for key in contents}
    defaults = contents.pop(keys.pop("defaults", ""), {})
    if not isinstance(defaults, dict):
        raise bad_setting(f'defaults in {file_name} must be an object, such as {{"timeZone": "Europe/London"}}.')
    if "schedules" in keys and (near := difflib.get_close_matches("defaults", keys, cutoff=0.75)):
        raise bad_setting(f"{file_name} has the key '{keys[near[0]]}'. Did you mean defaults?")
    return defaults


def _merge_defaults(default: Any, given: Any, normalize: Callable[[str], str] = normalized_name) -> Any:
    """Merge a default object into a given object key by key, or into each object of a list. Other given values win."""
    default = _parse_if_json(default)
    if not isinstance(default, dict):
        return given
    given = _parse_if_json(given)
    if isinstance(given, list):
        return [_merge_defaults(default, item, normalize) for item in given]
    if not isinstance(given, dict):
        return given
    unused, merged = {normalize(key): key for key in default}, {}
    for key, value in given.items():
        inner_default = default.get(unused.pop(normalize(key), None))
        inner_normalize = str if normalize(key) in _FIELDS_WITH_EXACT_KEYS else normalize
        merged[key] = _merge_defaults(inner_default, value, inner_normalize)
    return {key: default[key] for key in unused.values()} | merged


def _parse_if_json(value: Any) -> Any:
    """Parse an object that is given as JSON text. Leave any other value for the request's own checks."""
    with contextlib.suppress(ValueError, Failure):
        return parse_json_text(value)
    return value
