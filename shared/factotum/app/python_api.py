"""Runs a request for `factotum.run` or `factotum.read`, without changing the caller's process."""

import contextlib
import enum
import json
import logging
import numbers
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, date, time
from decimal import Decimal
from pathlib import PurePath
from typing import TYPE_CHECKING, Any
from uuid import UUID
from zoneinfo import ZoneInfo

from factotum import operations
from factotum.app import dispatch
from factotum.core import settings
from factotum.core.caller import PythonCall, python_call
from factotum.core.errors import bad_request
from factotum.core.request.body import MAX_REQUEST_DEPTH, load_body, nested_too_deep
from factotum.core.request.fields import LocalPath
from factotum.core.request.model import validate
from factotum.core.request.spelling import normalized_name
from factotum.core.run import Run
from factotum.core.text import exact
from factotum.core.text.exact import Json

if TYPE_CHECKING:
    from azure.core.credentials import TokenCredential

# These log whole URLs or response headers, which may hold a SAS, a cookie or a secret. No client option stops that.
REVEALING_LOGGERS = (
    "azure.core.pipeline.policies.http_logging_policy",
    "httpcore.connection",
    "httpcore.http11",
    "urllib3.connection",
    "urllib3.connectionpool",
    "urllib3.util.retry",
)
# The keys that `read` refuses, each with the reason and the fix.
_NOT_FOR_READING = {
    "sink": "since the rows go to its reader. Leave it out, or use run.",
    "dryrun": "since a sample would look like all the rows. Leave it out, or use run.",
    "fieldlist": "since a listing's rows are its items. Choose their columns with itemFields, or use run.",
}
_filters_lock = threading.Lock()


def call(name: str, request: Mapping[str, Any], credential: "TokenCredential | None") -> tuple[int, dict[str, Any]]:
    """Run a request, and return the status and the JSON reply that the app would send."""
    keys = [key for key in request if _is_local_sink(key, request[key])] if isinstance(request, Mapping) else []
    if keys:  # as with --out, a local file needs no storage account
        return _handle(name, lambda: _with_local_sink(name, request, keys[0]), credential, is_recorded=False)
    return _handle(name, lambda: _load_request(name, request), credential, is_recorded=True)


def read(name: str, request: Mapping[str, Any], credential: "TokenCredential | None") -> tuple[int, Json, Any]:
    """Run a request into a reader. Return the status, the reply, and the reader if the run succeeded."""
    from factotum.sinks.reader.target import ReaderTarget

    target = ReaderTarget()
    status, reply = _handle(name, lambda: _for_reading(name, request) | {"sink": target}, credential, is_recorded=False)
    reader = target.take_reader()
    if status < 400:
        reader.reply = reply
    elif reader:  # the deadline passed just after the sink had published
        reader.close()
    return status, reply, reader


def _for_reading(name: str, request: Mapping[str, Any]) -> Json:
    """Load a request for `read`. Refuse whatever would make the reader hold less than all the rows."""
    model = operations.load(name).model
    if "min_rows" not in model.model_fields and "page_size" not in model.model_fields:
        raise bad_request("read takes an export or a listing. Use run for this operation.")
    given = {}
    for key, value in _load_request(name, request).items():
        plain_key = normalized_name(key)
        if plain_key in _NOT_FOR_READING and str(value).strip().lower() not in ("none", "", "false", "[]"):
            raise bad_request(f"read does not take {key}, {_NOT_FOR_READING[plain_key]}")
        if plain_key not in (*_NOT_FOR_READING, "failonerror"):  # a failure has no reader to return, so it raises
            given[key] = value
    return given


def _handle(
    name: str, read_body: Callable[[], Json], credential: "TokenCredential | None", *, is_recorded: bool
) -> tuple[int, Json]:
    this_call = PythonCall(credential)
    with this_call.active():
        this_call.cleanup.enter_context(_hiding_log_records(this_call))
        timed = settings.RESPONSE_DEADLINE_SECONDS.is_set
        reply = dispatch.handle(name, read_body, Run(), timed=timed, is_recorded=is_recorded)
    return reply.status, json.loads(reply.encode())


@contextlib.contextmanager
def _hiding_log_records(this_call: PythonCall) -> Iterator[None]:
    """Drop what the HTTP libraries log on this call's threads. The caller's own records pass as usual."""

    def is_from_elsewhere(_: logging.LogRecord) -> bool:
        return python_call() is not this_call

    # Each list is replaced, because changing it in place makes a thread that is logging skip a filter.
    loggers = list(map(logging.getLogger, REVEALING_LOGGERS))
    with _filters_lock:
        for logger in loggers:
            logger.filters = [*logger.filters, is_from_elsewhere]
    try:
        yield
    finally:
        with _filters_lock:
            for logger in loggers:
                logger.filters = [other for other in logger.filters if other is not is_from_elsewhere]


def _is_local_sink(key: object, value: object) -> bool:
    """Return whether an entry of the request gives a `Path` as the sink, or as its folder. JSON cannot do that."""
    if isinstance(value, Mapping) and {"storageaccount", "container"}.isdisjoint(
        normalized_name(str(name)) for name in value
    ):
        value = value.get("folderPath")
    return normalized_name(str(key)) == "sink" and isinstance(value, os.PathLike)


def _with_local_sink(name: str, request: Mapping[str, Any], sink_key: str) -> dict[str, Any]:
    """Load a request whose sink is a file, a folder or a Delta table on this machine."""
    from factotum.places.local.target import LocalTarget
    from factotum.sinks.delta.target import local_table

    others = _load_request(name, {key: value for key, value in request.items() if key != sink_key})
    sink = dict(given) if isinstance(given := request[sink_key], Mapping) else {"folderPath": given}
    path = os.fspath(sink.pop("folderPath"))
    if operations.load(name).name == "CopyFiles":
        return others | {sink_key: _load(sink) | {"url": LocalPath(path)}}
    if not (table := local_table(path, _load(sink))) and sink:
        raise bad_request(
            'A Path as folderPath is for a Delta table, so add "format": "delta". For a file, give its Path as the sink.'
        )
    return others | {sink_key: table or validate(LocalTarget, {"fileName": path})}


def _load_request(name: str, request: Mapping[str, Any]) -> dict[str, Any]:
    """Load a request. A `Path` as its only address is a source on this machine, which JSON cannot give."""
    loaded = _load(request)
    addresses = [key for key in loaded if normalized_name(key) in operations.SOURCE_KEYS and loaded[key]]
    if len(addresses) != 1 or not isinstance(path := request.get(addresses[0]), os.PathLike):
        return loaded
    if operations.load(name).name not in operations.READ_PLACES:
        raise bad_request(f"{name} cannot read a local path. Use one of: {', '.join(operations.READ_PLACES)}.")
    return {key: value for key, value in loaded.items() if key != addresses[0]} | {"url": LocalPath(os.fspath(path))}


def _load(request: object) -> dict[str, Any]:
    """Copy a request by way of JSON, so that it has the same limits and the same hash as over HTTP."""
    try:
        return load_body(exact.encode(_as_json(request, ())))
    except UnicodeError:
        raise bad_request("The request has text that is not valid Unicode. Decode it as UTF-8.") from None


def _as_json(value: Any, keys: tuple[Any, ...]) -> Any:
    """Convert a Python value to JSON's types. `keys` lead from the request to the value."""
    if len(keys) > MAX_REQUEST_DEPTH:
        raise nested_too_deep()
    if isinstance(value, enum.Enum):
        return _as_json(value.value, keys)
    if isinstance(value, Mapping):
        converted = {exact.as_text(_as_json(key, keys)): _as_json(inner, (*keys, key)) for key, inner in value.items()}
        if len(converted) < len(value):
            raise bad_request(f"{_label(keys)} has two keys that are the same as text. Remove one.")
        return converted
    if isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray | memoryview):
        return [_as_json(inner, (*keys, index)) for index, inner in enumerate(value)]
    try:
        return _as_json_scalar(value)
    except ValueError as error:
        raise bad_request(f"{_label(keys)}: {error}.") from None


def _as_json_scalar(value: Any) -> Any:
    """Convert a single Python value to text, a number, a boolean or None. Raises ValueError if JSON has no form for it."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, float | Decimal):
        if not (number := Decimal(str(value))).is_finite():
            raise ValueError(f"{value} is not a JSON number. Give a finite number, or None")
        return number
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, str | UUID | ZoneInfo) or value is UTC:
        return str(value)
    # A set is refused because its order changes between processes, and a load is known by its request.
    raise ValueError(f"a value of type {type(value).__name__} cannot go in a request. Give text, a number or a list")


def _label(keys: tuple[Any, ...]) -> str:
    return ".".join(map(str, keys)) or "The request"
