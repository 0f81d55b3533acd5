"""The settings of a file that a sink writes, in a blob or on the local disk."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from factotum.contracts.format import Form, Format
from factotum.contracts.reader import Delimiter, check_csv_characters
from factotum.contracts.sink import PublishTurn, SinkTraits
from factotum.core.advice import Derived, suggest_as
from factotum.core.request import habits
from factotum.core.request.fields import Flag, any_case, parse_json_text
from factotum.core.request.model import Model, rule
from factotum.core.request.spelling import merge_requests, normalized_name
from factotum.formats.registry import FORMATS, OTHER_NAMES, load_writer, writer_by_extension

if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[tuple(FORMATS)]
Codec = Literal["gzip", "none"]
CSV_KEYS = {"column_delimiter", "quote_char", "escape_char", "null_value", "first_row_as_header"}


class FileTarget(Model):
    """Says which format a file has, and how the file is written."""

    synonyms: ClassVar = {"delimiter": "columnDelimiter", "separator": "columnDelimiter", "header": "firstRowAsHeader"}
    key_advice: ClassVar[habits.AdviceByKeys] = {
        "type": habits.for_type_of_file,
        "copyBehavior fileExtension": habits.for_type(
            habits.LEAVE_OUT + " The extension of fileName gives the format."
        ),
        "quoteAllText": habits.LEAVE_OUT + " A value is quoted if it needs to be.",
    }
    keeps_empty: ClassVar = frozenset({"quoteChar", "escapeChar", "nullValue"})

    if TYPE_CHECKING:
        file_name: str  # a subclass defines this field

    format: Annotated[FormatName, any_case(FormatName, **OTHER_NAMES)] | None = None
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
    encoding_name: Annotated[Literal["UTF-8"], any_case(Literal["UTF-8"])] = "UTF-8"
    """For CSV, which is always UTF-8."""
    compression_codec: Annotated[Codec, any_case(Codec)] | None = None
    """For CSV. It must agree with the extension."""
    dataset_settings: dict[str, Any] | None = None
    """The CSV settings in one object, as an earlier reply gave them."""

    @classmethod
    def ungrouped(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Merge `datasetSettings` into the sink's own settings. The sink's own settings win, unless they are blank."""
        blank = {key: value for key, value in given.items() if cls.is_blank(key, value)}
        own = {key: value for key, value in given.items() if key not in blank}
        group_key = next((key for key in own if normalized_name(key) == "datasetsettings"), None)
        grouped = parse_json_text(own.pop(group_key)) if group_key else None
        return merge_requests(blank, merge_requests(grouped, own)) if isinstance(grouped, dict) else given

    @staticmethod
    def with_default_delimiter(given: dict[str, Any]) -> dict[str, Any]:
        """Make a tab the default delimiter of a `.tsv` file."""
        is_tsv = re.search(r"(?i)\.tsv(\.gz)?$", str(given.get("fileName")))
        return ({"columnDelimiter": "\t"} if is_tsv else {}) | given

    @rule
    def _check_format(self) -> Iterator[str]:
        if not self.file_name or not (self.format or writer_by_extension(self.file_name)):
            *others, last = (f".{name}" for name in FORMATS if name != "binary")
            endings = f'fileName must end in {", ".join(others)} or {last}, or the sink must give "format"'
            yield habits.not_supported(PurePosixPath(self.file_name).suffix[1:]) or endings
            return
        if self.gzipped and self.file_format.is_compressed:
            yield f"a .{self.file_format.name} file is compressed already. Leave out .gz"
        if self.file_format.name != "csv" and CSV_KEYS & self.model_fields_set:
            yield "the delimiter, quote, escape, null and header settings are for CSV only"
        if self.compression_codec and (self.compression_codec == "gzip") != self.gzipped:
            text = "a file is gzipped if its name ends in .gz, and compressionCodec must agree"
            if self.file_format.is_compressed:
                yield habits.NO_CODEC
            elif self.file_name.lower().endswith(".gz") or "url" in self.model_fields_set:
                yield text
            else:
                yield suggest_as(text, fileName=Derived(f"{self.file_name}.gz"))

    @rule
    def _check_marks(self) -> Iterator[str]:
        yield from check_csv_characters(self.column_delimiter, self.quote_char, self.escape)
        if set(self.null_value) & set(f"{self.column_delimiter}{self.quote_char}\r\n"):
            yield "nullValue cannot hold the delimiter, the quote or a line break"

    @property
    def file_format(self) -> type[Format]:
        """Return the format that the request names, or else the format of the file's extension."""
        found = load_writer(self.format) if self.format else writer_by_extension(self.file_name)
        assert found
        return found

    @property
    def traits(self) -> SinkTraits:
        writer = self.file_format
        return SinkTraits(writer.form, PublishTurn.LATE, needs_types=writer.has_types, file_name=self.file_name)

    @property
    def gzipped(self) -> bool:
        """Say whether the sink must gzip what the format writes."""
        return self.file_name.lower().endswith(".gz") and self.file_format.form is not Form.BYTES

    def for_raw_csv(self) -> Self | None:
        """Return a copy that stores bytes unchanged, if the target asks for plain CSV with no settings of its own."""
        is_plain = self.file_format.name == "csv" and not self.gzipped and not CSV_KEYS & self.model_fields_set
        return self.model_copy(update={"format": "binary"}) if is_plain else None

    @property
    def escape(self) -> str:
        """Return the escape character, which by default is the quote."""
        return self.quote_char if self.escape_char is None else self.escape_char
