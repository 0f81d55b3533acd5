"""`--out`: a local file in place of a request's sink."""

import json
import os
import shutil
import tempfile
from typing import Any

from shared.core import settings
from shared.core.errors import bad_request
from shared.core.fields import one_or_many, unpacked
from shared.core.keys import normalized_name
from shared.core.model import validate
from shared.data.reading import ReadOptions
from shared.data.shape import OwnShape
from shared.formats.registry import format_for
from shared.operations import Operation
from shared.sinks.file_target import CSV_KEYS, FileTarget
from shared.sinks.local.target import LocalTarget
from shared.sinks.registry import TARGETS


def with_out(operation: Operation, request: dict[str, Any], path: str) -> dict[str, Any]:
    """The sink's columns and file settings still apply."""
    if operation.name == "CopySharePoint":
        raise bad_request("A copy goes to a blob folder, so it takes no --out. CrawlSharePoint lists the files.")
    rest = {key: value for key, value in request.items() if normalized_name(key) != "sink"}
    try:
        sinks = [unpacked(one) for key in request if key not in rest for one in one_or_many(request[key] or [])]
        kept = _settings_of(sinks[0], path) if sinks else {}
    except ValueError as error:
        raise bad_request(f"sink: {error}.") from None
    if len(sinks) > 1:
        raise bad_request(f"--out takes the place of one sink, and the request has {len(sinks)}. Leave one in it.")
    if not sinks and issubclass(operation.model, ReadOptions):
        _refuse_unclear_csv_settings(rest, path)
    _use_the_whole_disk()
    return rest | {"sink": validate(LocalTarget, kept | {"fileName": path})}


def _refuse_unclear_csv_settings(request: dict[str, Any], path: str) -> None:
    """The settings for reading CSV have the same names as those for writing it."""
    csv_keys = set(map(normalized_name, CSV_KEYS))
    given = {key: value for key, value in request.items() if normalized_name(key) in csv_keys}
    if given and (file_format := format_for(path)) and file_format.name == "csv":
        raise bad_request(
            f"{', '.join(given)} could be for the source or for {path}. For the file, give instead: "
            f"--sink '{json.dumps(given, default=str)}'. For the source alone, keep it and add: --sink '{{}}'"
        )


def _settings_of(sink: Any, path: str) -> dict[str, Any]:
    if not isinstance(sink, dict):
        raise ValueError('with --out, give only its settings, such as {"columnDelimiter": ";"}')
    given, file_format = FileTarget.ungrouped(sink), format_for(path)
    has_a_place = not {"url", "filename", "table"}.isdisjoint(map(normalized_name, given))
    if not has_a_place:
        return given
    fitting = set(OwnShape.model_fields)
    if file_format is None:
        fitting |= {"format", *CSV_KEYS}
    elif file_format.name == "csv":
        fitting |= CSV_KEYS
    known = {normalized_name(key) for target in TARGETS for key in target.wire_names()}
    left_out = known - set(map(normalized_name, fitting))  # an unknown key stays, and is refused
    return {key: value for key, value in given.items() if normalized_name(key) not in left_out}


def _use_the_whole_disk() -> None:
    """The default is for an instance in Azure, and past it rows would go to storage."""
    free_megabytes = shutil.disk_usage(tempfile.gettempdir()).free // 1_000_000
    os.environ.setdefault(settings.TEMP_DISK_MB.name, str(max(free_megabytes, 1)))
