"""The contract of a file format's writer, and the optional abilities of a writer."""

import enum
from typing import IO, TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, runtime_checkable

from factotum.core.run import Run
from factotum.table.values.types import DataType

if TYPE_CHECKING:
    from factotum.table.table import Table


class Form(enum.Enum):
    """The kind of input that a format or a sink takes."""

    TABLE = enum.auto()  # columns, which are known only once every record has come
    RECORDS = enum.auto()  # records as they come, or a table
    PATHS = enum.auto()  # the paths of a listing's files
    BYTES = enum.auto()  # chunks of a response, unread


class StoredColumn(NamedTuple):
    """A column of a file that was written earlier."""

    name: str
    data_type: DataType | None = None  # None in a format that has no types


class Writable(Protocol):
    """A destination for bytes."""

    def write(self, data: Any, /) -> int:
        """Take some bytes, and return how many were taken."""


class TextOptions(Protocol):
    """The settings with which delimited text is written. Other formats ignore them."""

    @property
    def column_delimiter(self) -> str: ...
    @property
    def quote_char(self) -> str: ...
    @property
    def escape(self) -> str: ...
    @property
    def null_value(self) -> str: ...
    @property
    def first_row_as_header(self) -> bool: ...


class Format:
    """The writer of a file format. Each instance writes one file."""

    name: ClassVar[str]  # also its extension
    content_type: ClassVar[str]
    form: ClassVar[Form]
    has_types: ClassVar[bool] = False
    is_compressed: ClassVar[bool] = False

    def __init__(self, run: Run, file: Writable, options: TextOptions) -> None:
        self.run, self.file, self.options = run, file, options

    def finish(self) -> None:
        """Write the end of the file, if it needs one. The file is then valid, even if it has no rows."""

    @classmethod
    def holds_rows(cls, content: bytes, options: TextOptions) -> bool:
        """Say whether a small file has any rows. May raise ValueError or OSError for a file of another format.

        By default, anything but white space or an empty JSON array counts as rows.
        """
        return b"".join(content.split()) not in (b"", b"[]")


@runtime_checkable
class WritesTables(Protocol):
    """A format that can write a table."""

    def write_table(self, table: "Table") -> None:
        """Write a table a batch at a time, with every value as it was sent.

        Raises `Failure` at a value that the format would alter.
        """


@runtime_checkable
class WritesRecords(Protocol):
    """A format that can write records as they come."""

    def write_records(self, records: list[Any]) -> None:
        """Write some records, and keep none in memory. This may be called any number of times."""


@runtime_checkable
class HasColumns(Protocol):
    """A format whose files name their columns."""

    @classmethod
    def columns_in(cls, file: IO[bytes], options: TextOptions) -> list[StoredColumn]:
        """Return the columns of an earlier file, reading as little of the file as possible.

        The list is empty if the file names no columns. Raises ValueError if the file cannot be read.
        """


class StoresTypes(HasColumns, Protocol):
    """A format whose files store each column's type. Every format with `has_types` must have this ability."""

    @classmethod
    def stored_type(cls, data_type: DataType) -> DataType:
        """Return the type that `columns_in` gives for a column that was written with `data_type`."""


@runtime_checkable
class HasDatasetSettings(Protocol):
    """A format that ADF can only read with the right settings."""

    def dataset_settings(self) -> dict[str, Any]:
        """Return the settings that an ADF dataset needs to read the file back."""
