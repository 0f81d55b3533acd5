"""Where output goes, as a request names it."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from shared.core.errors import bad_request
from shared.core.location import BlobLocation, clean_path
from shared.core.model import one_or_many
from shared.core.run import Run

_PLACEHOLDER = re.compile(r"\{([^{}/]*)\}")
_TIME_FORMATS = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "timestamp": "%Y%m%dT%H%M%SZ"}
_SPELLINGS = {name.lower(): name for name in (*_TIME_FORMATS, "runId") if name != "MM"} | {"MM": "MM"}


def _spelled(name: str) -> str | None:
    # In ADF {mm} is the minute, so only that one must match in case.
    return _SPELLINGS.get(name) or _SPELLINGS.get(name.lower())


class BlobDestination(BlobLocation):
    """A blob location whose path may hold placeholders."""

    @model_validator(mode="after")
    def _check_placeholders(self) -> Self:
        for name in _PLACEHOLDER.findall(self.path):
            if not _spelled(name):
                raise ValueError(
                    f"{{{name}}} is not a placeholder. Use {{yyyy}}, {{MM}}, {{dd}}, {{HH}}, {{timestamp}} or {{runId}}"
                )
        return self

    @property
    def placeholders(self) -> set[str | None]:
        return {_spelled(name) for name in _PLACEHOLDER.findall(self.path)}

    def resolve(self, run: Run) -> str:
        def fill(match: re.Match[str]) -> str:
            if (name := _spelled(match[1])) in _TIME_FORMATS:
                return run.run_time.strftime(_TIME_FORMATS[name])
            if not run.run_id or re.search(r"[/\\]", run.run_id):
                raise bad_request("The sink's path holds {runId}, so the request needs a runId, with no slash in it.")
            return run.run_id

        try:
            path = clean_path(_PLACEHOLDER.sub(fill, self.path))
        except ValueError as error:
            raise bad_request(f"sink: {error}.") from None
        if any(segment.endswith(".") for segment in path.split("/")) or "//" in path:
            raise bad_request(f"Blob Storage may alter the path '{path}'. Remove the final dot or the doubled slash.")
        return path


class BlobTarget(BlobDestination):
    @classmethod
    def prepare(cls, given: dict[str, Any]) -> dict[str, Any]:
        given = super().prepare(given)
        if "url" in given and "fileName" not in given:
            given["folderPath"], _, given["fileName"] = given["folderPath"].rpartition("/")
        return given

    @model_validator(mode="after")
    def _check_format(self) -> Self:
        if self.format not in ("jsonl", "txt"):
            raise ValueError("fileName must end in .jsonl or .txt")
        return self

    @property
    def format(self) -> str:
        return self.file_name.rpartition(".")[2].lower()


BlobTargets = Annotated[tuple[BlobTarget, ...], BeforeValidator(one_or_many), Field(max_length=10)]
