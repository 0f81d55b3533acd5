"""Defines what a source of records must do, and what it tells a flow."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.text.exact import Json
from factotum.core.text.paths import FieldPath
from factotum.table.parts import WHOLE_SOURCE, ColumnSource, SourcePart

T = TypeVar("T")
Watermark = Json


class SourceBatch(NamedTuple):
    """Some records, and the part of the source that they came from."""

    records: Sequence[Any]  # plain values, or `PackedRecords`
    part: SourcePart = WHOLE_SOURCE


@dataclass(frozen=True)
class ChangeFields:
    """The fields with which a sink applies the rows of a source that marks removals."""

    # The fields that identify a row. If there are two keys and a row lacks the second, that row applies to every row
    # with its first key: it removes them all, or sets its other fields on them.
    keys: tuple[FieldPath, ...]
    removal_field: str  # true in a row that is a removal
    are_whole_rows: bool  # if false, a change leaves out the fields that did not change
    owner: str  # a hash of the collection and its filters, which may remove only the rows that it delivered
    released_owner: str = ""  # the owner in release 0.1.0, if that was different


@dataclass(frozen=True)
class ParentFields:
    """The fields that the rows of a `forEach` get from their parents."""

    outer: tuple[str, ...]  # from the first level, and from `values`
    inner: tuple[str, ...]  # from the levels below
    identifying: tuple[str, ...]  # the outer and inner fields that a child's request is made from


@dataclass(frozen=True)
class SourceInfo:
    """What is known about a source before it is read."""

    column_source: ColumnSource = field(default_factory=ColumnSource)
    first_columns: tuple[str, ...] = ()  # fields that are columns even if no record has them
    objects: frozenset[str] = frozenset()  # fields that are objects, even when every row has null
    changes: ChangeFields | None = None
    later_changes: ChangeFields | None = None  # for a full read whose rows an incremental load could continue from
    nesting: ParentFields | None = None
    # Returns a record's version. A higher version is newer. Only a source with a cursor has this function.
    version_of: Callable[[Json], int | None] | None = None


@dataclass(frozen=True)
class RequestCounts:
    """The numbers of requests that a read has made."""

    pages_read: int
    child_requests: int | None = None  # None without forEach
    children_skipped: int | None = None


@dataclass(frozen=True)
class FilesLoaded:
    """The files that an incremental read loaded, by their `$$FILEPATH`."""

    new: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()  # their rows from earlier runs are out of date
    reset: tuple[str, ...] = ()  # read again for a reset, so any rows from earlier runs are out of date


@dataclass(frozen=True)
class ReadOutcome:
    """What is known about a source after reading it."""

    counts: RequestCounts
    paging: Json  # tells the caller how the source was read, and the evidence for its end
    is_full_read: bool = True  # false if the records are only what has changed
    watermark: Watermark | None = None  # for the next incremental read
    notes: Json = field(default_factory=dict)  # more fields for the reply
    files: FilesLoaded | None = None
    position: Json = field(default_factory=dict)  # a short form of the watermark, for the list of loads
    was_found: bool = True  # false if `notFoundIsEmpty` made the read empty, so its records may only be late
    moves: Sequence[Sequence[str]] = ()  # the fields of each `BlobMove` to make once the records are published


class SourceMissing(Failure):
    """An incremental load's source does not exist. The load saves `changes` to its watermark, although the run fails."""

    def __init__(self, message: str, changes: Watermark) -> None:
        super().__init__(Code.PATH_NOT_FOUND, message)
        self.changes = changes


class Source(Protocol):
    """One read of some records. Creating a source sends no request."""

    @property
    def info(self) -> SourceInfo:
        """Describe the source. The same request gives the same description, on any day and in any release."""

    def read(self) -> Generator[SourceBatch, None, None]:
        """Yield every record once, in batches of bounded size. End only on evidence that no record is left, or raise.

        Closing the generator stops the work. In a job, save what is read in the run's `journal`, and take from the journal
        what an earlier worker saved.
        """

    def outcome(self) -> ReadOutcome:
        """Return the outcome so far. The outcome has a watermark only after `read` has ended."""


class ByteSource(Protocol):
    """One response that is saved without being parsed."""

    def download(self, save: Callable[[str, Iterable[bytes]], T]) -> T:
        """Call `save` with the content type and all the bytes, or raise. After a broken download, call `save` again."""
