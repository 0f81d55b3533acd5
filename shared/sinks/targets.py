"""Where output goes, as a request names it."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from shared.core.errors import bad_request
from shared.core.location import BlobLocation, clean_path
from shared.core.model import Flag, any_case, fold, one_or_many
from shared.core.run import Run
from shared.sinks.sql.target import TableTarget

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


Format = Literal["json", "jsonl", "csv", "parquet", "xlsx", "txt", "binary"]
_OTHER_NAMES = {"ndjson": "jsonl", "tsv": "csv", "delimitedText": "csv", "excel": "xlsx"}
_CSV_KEYS = {"column_delimiter", "quote_char", "escape_char", "null_value", "first_row_as_header"}
# A tab typed into an ADF parameter arrives as a backslash and a t.
Delimiter = Annotated[str, AfterValidator(lambda text: text.replace("\\t", "\t")), Field(max_length=8)]


class BlobTarget(BlobDestination):
    hints: ClassVar = {"delimiter": "columnDelimiter", "separator": "columnDelimiter", "header": "firstRowAsHeader"}
    keeps_empty: ClassVar = frozenset({"quoteChar", "escapeChar", "nullValue"})

    format: Annotated[Format, any_case(Format, **_OTHER_NAMES)] | None = None
    """Default: from the extension. `binary` saves a response unchanged."""
    column_delimiter: Delimiter = ","
    """For CSV. A `.tsv` file defaults to a tab."""
    quote_char: str = Field('"', max_length=1)
    """For CSV. Empty for none."""
    escape_char: str | None = Field(None, max_length=1)
    """For CSV. Default: the quote, doubled. ADF's own default is a backslash."""
    null_value: str = Field("", max_length=100)
    """For CSV: what a null is written as. Default: nothing, with the empty string quoted."""
    first_row_as_header: Flag = True
    """For CSV."""

    @classmethod
    def prepare(cls, given: dict[str, Any]) -> dict[str, Any]:
        given = super().prepare(given)
        if "url" in given and "fileName" not in given:
            given["folderPath"], _, given["fileName"] = given["folderPath"].rpartition("/")
        is_tsv = re.search(r"(?i)\.tsv(\.gz)?$", str(given.get("fileName")))
        return ({"columnDelimiter": "\t"} if is_tsv else {}) | given

    @model_validator(mode="after")
    def _check_format(self) -> Self:
        if not self.file_name or self.kind not in get_args(Format):
            raise ValueError(
                'fileName must end in .json, .jsonl, .csv, .parquet, .xlsx or .txt, or the sink must give "format"'
            )
        if self.gzipped and self.kind in ("parquet", "xlsx"):
            raise ValueError(f"a .{self.kind} file is compressed already. Leave out .gz")
        if self.kind != "csv" and _CSV_KEYS & self.model_fields_set:
            raise ValueError("the delimiter, quote, escape, null and header settings are for CSV only")
        marks = self.quote_char + self.escape + "\r\n"
        if set(marks) & set(self.column_delimiter) or {self.quote_char, self.escape} & set("\r\n"):
            raise ValueError(
                "columnDelimiter, quoteChar and escapeChar must differ from each other and from line breaks"
            )
        if set(self.null_value) & set(f"{self.column_delimiter}{self.quote_char}\r\n"):
            raise ValueError("nullValue cannot hold the delimiter, the quote or a line break")
        return self

    @property
    def kind(self) -> str:
        extension = self.file_name.lower().removesuffix(".gz").rpartition(".")[2]
        return self.format or _OTHER_NAMES.get(extension, extension)

    @property
    def gzipped(self) -> bool:
        return self.file_name.lower().endswith(".gz") and self.kind != "binary"

    @property
    def takes_raw_csv(self) -> bool:
        return self.kind in ("csv", "binary") and not self.gzipped and not _CSV_KEYS & self.model_fields_set

    @property
    def escape(self) -> str:
        return self.quote_char if self.escape_char is None else self.escape_char


BlobTargets = Annotated[tuple[BlobTarget, ...], BeforeValidator(one_or_many), Field(max_length=10)]


def _kind_of_sink(value: Any) -> str:
    keys = set(map(fold, value)) if isinstance(value, dict) else set()
    return (
        "Table"
        if isinstance(value, TableTarget) or keys & {"connection", "table", "tablename", "writebehavior"}
        else "Blob"
    )


Sink = Annotated[
    Annotated[BlobTarget, Tag("Blob")] | Annotated[TableTarget, Tag("Table")], Discriminator(_kind_of_sink)
]
Sinks = Annotated[tuple[Sink, ...], BeforeValidator(one_or_many), Field(max_length=10)]
