"""Handles `--out`, which replaces a request's sink by a local file."""

import json
import os
import shlex
import shutil
import tempfile
from typing import Any

from factotum.contracts.reader import ReadOptions
from factotum.core import settings
from factotum.core.errors import as_bad_request, bad_request
from factotum.core.request.fields import LocalPath, one_or_many, parse_json_text
from factotum.core.request.model import validate
from factotum.core.request.spelling import merge_requests, normalized_name
from factotum.formats.registry import writer_by_extension
from factotum.local.flags import FILE_KEYS, Command
from factotum.operations import Operation
from factotum.places.local.target import LocalTarget
from factotum.registry.sinks import TARGETS
from factotum.sinks.delta.target import local_table
from factotum.sinks.file_target import CSV_KEYS, FileTarget
from factotum.table.shape import OwnShape


def with_out(operation: Operation, command: Command, path: str) -> dict[str, Any]:
    """Build the request with a local file as its sink. The replaced sink's columns and file settings still apply."""
    if operation.name == "CopySharePoint":
        raise bad_request("CopySharePoint goes to a blob folder, so it takes no --out. CopyFiles takes a local folder.")
    others = {key: value for key, value in command.request().items() if normalized_name(key) != "sink"}
    _use_the_whole_disk()
    if operation.name == "CopyFiles":
        if {"sink", "aftercopy"} <= {normalized_name(key) for key, value in command.request().items() if value}:
            message = "With --out in place of the sink, afterCopy would take the real source's files. To try the request, use --dry-run. To move the files here, leave out its sink."
            raise bad_request(message)
        return others | {"sink": {"url": LocalPath(path)}}
    with as_bad_request("sink:"):
        typed = _only_sink(command.flags)
        in_file = {} if _names_destination(typed) else _only_sink(command.in_file)
    if table := local_table(path, merge_requests(in_file, typed)):
        if any(
            normalized_name(key) == "incremental" and value not in (None, False, "false")
            for key, value in others.items()
        ):
            raise bad_request(
                "incremental cannot go with --out, since a trial would move the real load on. Leave it out."
            )
        return others | {"sink": table}
    kept = merge_requests(_settings_for_file(in_file, path), _settings_for_file(typed, path))
    csv_flags = {key: value for key, value in command.flags.items() if key in FILE_KEYS}
    reads_csv = issubclass(operation.model, ReadOptions)
    file_flags = {} if reads_csv else csv_flags
    target = validate(LocalTarget, merge_requests(kept, file_flags) | {"fileName": path})
    if reads_csv and target.file_format.name == "csv":
        _refuse_ambiguous_flags(csv_flags, typed, target)
    consumed = set(map(normalized_name, file_flags))
    return {key: value for key, value in others.items() if normalized_name(key) not in consumed} | {"sink": target}


def _only_sink(request: dict[str, Any]) -> dict[str, Any]:
    """Return the one sink of a request, or an empty dict if it has no sink."""
    given = [value for key, value in request.items() if normalized_name(key) == "sink" and value]
    sinks = [parse_json_text(sink) for value in given for sink in one_or_many(value)]
    if len(sinks) > 1:
        problem = f"--out takes the place of one sink, and the request has {len(sinks)}."
        raise bad_request(f"{problem} Remove all but one sink.")
    if sinks and not isinstance(sinks[0], dict):
        raise ValueError('with --out, give only its settings, such as {"columnDelimiter": ";"}')
    return FileTarget.ungrouped(sinks[0]) if sinks else {}


def _names_destination(sink: dict[str, Any]) -> bool:
    """Return whether a sink names a blob or a table."""
    return not {"url", "filename", "table"}.isdisjoint(map(normalized_name, sink))


def _settings_for_file(sink: dict[str, Any], path: str) -> dict[str, Any]:
    """Return a sink's settings, without those that apply only to the blob or table that it names."""
    if not _names_destination(sink):
        return sink
    applicable, file_format = set(OwnShape.model_fields), writer_by_extension(path)
    if file_format is None:
        applicable |= {"format", *CSV_KEYS}
    elif file_format.name == "csv":
        applicable |= CSV_KEYS
    known = {normalized_name(key) for target in TARGETS for key in target.wire_names()}
    left_out = known - set(map(normalized_name, applicable))  # an unknown key stays, and is refused
    return {key: value for key, value in sink.items() if normalized_name(key) not in left_out}


def _refuse_ambiguous_flags(csv_flags: dict[str, Any], typed: dict[str, Any], target: LocalTarget) -> None:
    """Refuse a CSV flag that could be for the source or for the file, unless `--sink` gives the file's value."""
    given_for_file = set(map(normalized_name, typed))
    if not (unclear := {key: value for key, value in csv_flags.items() if normalized_name(key) not in given_for_file}):
        return
    current = target.model_dump(by_alias=True, include=set(FileTarget.model_fields))
    current |= {"escapeChar": target.escape, "compressionCodec": "gzip" if target.gzipped else "none"}
    for_source = _sink_option(typed | {key: current[key] for key in unclear})
    if "encodingName" in unclear:
        for_file = "The file is always UTF-8."
    else:
        for_file = f"For the file, give instead: {_sink_option(typed | unclear)}."
    raise bad_request(
        f"{', '.join(unclear)} could be for the source or for {target.file_name}. {for_file} "
        f"For the source alone, keep it and add: {for_source}"
    )


def _sink_option(sink: dict[str, Any]) -> str:
    return shlex.join(["--sink", json.dumps(sink, default=str)])


def _use_the_whole_disk() -> None:
    """Raise the limit on temporary files to the free disk space. The default limit is for an instance in Azure."""
    free_megabytes = shutil.disk_usage(tempfile.gettempdir()).free // 1_000_000
    os.environ.setdefault(settings.TEMP_DISK_MB.name, str(max(free_megabytes, 1)))
