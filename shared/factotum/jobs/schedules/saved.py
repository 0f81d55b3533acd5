"""`POST /api/RunSaved` turns the name of an entry into its request."""

from typing import Any, ClassVar

from pydantic import Field

from factotum.core.request.fields import Flag, Time
from factotum.core.request.model import Model, validate
from factotum.core.request.spelling import normalized_name
from factotum.jobs.schedules.entries import Schedule, find_entry


class SavedCall(Model):
    """Names an entry of schedules.json, and one run of it."""

    synonyms: ClassVar = {"schedule": "name", "loadName": "name", "entry": "name", "pipelineRunId": "runId"}
    key_advice: ClassVar = {
        "request operation sink url params parameters variables reset allow": (
            "The entry runs as it is saved. Edit it in schedules.json, or send the whole request to its operation."
        )
    }

    name: str = Field(max_length=100)
    """The entry's name, in any letter case."""
    run_id: str | None = Field(None, max_length=200)
    """Names the run, so that a repeat is the same job. Pass the pipeline's run id."""
    run_time: Time | None = None
    """The time that [placeholders](placeholders.md) use. Default: when the job was first sent."""
    async_: Flag = Field(False, alias="async")
    """Answer 202 and run as a job. Default: as the entry says."""
    dry_run: Flag = False
    """Write nothing, and say what would happen. This also works for an entry that is disabled."""
    fail_on_error: Flag = True
    """When false, a failure is sent with status 200."""


def resolve(given: dict[str, Any]) -> tuple[Schedule, dict[str, Any]]:
    """Return the entry that a call names, and the request that the call stands for."""
    call = validate(SavedCall, given)
    entry = find_entry(call.name, may_be_disabled=call.dry_run)
    of_run = {key: value for key, value in given.items() if normalized_name(key) != "name" and value not in (None, "")}
    return entry, entry.request_with(of_run)
