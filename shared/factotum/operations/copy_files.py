"""Copy or move what is new or changed between Blob Storage, SharePoint and a local folder, and unpack archives."""

import dataclasses
from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from factotum.clients.storage.location import clean_path
from factotum.contracts.place import Place
from factotum.core.advice import NOT_FOUND_IS_EMPTY, Added, suggest, suggest_as
from factotum.core.codes import Code
from factotum.core.errors import Failure, bad_request
from factotum.core.listing.filters import Scope
from factotum.core.listing.items import as_prefix
from factotum.core.request import habits
from factotum.core.request.fields import Flag, WholeNumber, parse_json_text
from factotum.core.request.model import rule
from factotum.core.request.placeholders import time_name
from factotum.core.request.spelling import normalized_name
from factotum.core.request.templates import BRACES
from factotum.core.run import Run
from factotum.flows.copy.removal import Removal
from factotum.flows.copy.steps import Copy
from factotum.operations.copy_request import CopyRequest, single_sink
from factotum.registry.places import AnyFolder, SourceFields
from factotum.sinks.placeholders import PathTemplate

_AFTER_COPY = '"afterCopy": "delete", or "afterCopy": {"moveTo": "archive/{yyyy}/{MM}"}'
_FOR_A_MOVE = f"For a move, give {_AFTER_COPY}"


class AfterCopy(PathTemplate):
    """Where a move puts each source file."""

    example: ClassVar = f"Give {_AFTER_COPY}"

    move_to: str
    """A folder in the source's container or library, from its top. It takes [placeholders](placeholders.md)."""

    @property
    def path(self) -> str:
        return clean_path(self.move_to)

    def prefix_in(self, source: Place) -> str:
        return as_prefix(source.to_path("/" * self.move_to.startswith("/") + self.resolve(source.run)))


def _delete_or_folder(value: Any) -> Any:
    """Validate `afterCopy` as one kind or the other, so that a mistake is reported once."""
    return "delete" if str(value).strip().lower() == "delete" else AfterCopy.model_validate(value)


class CopyFilesRequest(CopyRequest, SourceFields):
    synonyms: ClassVar = {"unzip": "unpack", "decompress": "unpack", "extract": "unpack", "afterLoad": "afterCopy"}
    key_advice: ClassVar = habits.FOR_A_COPY | {
        "move deleteSource deleteFilesAfterCompletion moveTo": habits.by_value(
            _FOR_A_MOVE,
            true=suggest_as(_FOR_A_MOVE, afterCopy="delete", accepts="Each source file is deleted once it is copied"),
        ),
        "compression compressionCodec compressionProperties": "To unpack zip, gzip and tar files, give "
        + suggest(unpack=True),
    }

    sink: Annotated[AnyFolder, BeforeValidator(single_sink)]
    """The folder to copy into, in storage or in SharePoint."""
    after_copy: Annotated[AfterCopy | Literal["delete"], BeforeValidator(_delete_or_folder)] | None = None
    """Makes it [a move](#moving): `"delete"`, or `{"moveTo": folder}` to archive each source file."""
    unpack: Flag = False
    """Copy the [members](#unpacking) of each zip, gzip and tar file, in place of the file."""
    preserve_zip_file_name_as_folder: Flag = True
    """Unpack each zip or tar into a folder that is named after it."""
    concurrency: WholeNumber = Field(16, ge=1, le=32)
    """How many files to copy at once."""
    not_found_is_empty: Flag = False
    """Take a missing folder or file as an empty folder."""

    @classmethod
    def ungrouped(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Take the source's keys from a `source` object too, since a sink's keys are in one."""
        key = next((key for key in given if normalized_name(key) == "source"), "")
        if not isinstance(source := parse_json_text(given.get(key)), dict) or source.keys() & given.keys():
            return given
        if set(map(normalized_name, source)) - set(map(normalized_name, cls.wire_names())):
            return given  # so that the fix for its unknown key finds that key
        return source | {other: value for other, value in given.items() if other != key}

    @rule
    def _check_copy(self) -> Iterator[str]:
        self.place()
        paths = [self.url, self.folder_path, self.file_name, *self.wildcard_folder_path, *self.wildcard_file_name]
        if name := next(filter(time_name, BRACES.findall(" ".join(filter(None, paths)))), None):
            yield f"{{{name}}} is not filled in the source or its filters. Let the pipeline or the shell put the date there"
        if self.after_copy and self.delete_missing:
            yield "deleteMissing would delete the copies of the files that afterCopy has moved. Leave out one of them"
        if self.after_copy == "delete" and Code.FILE_ALTERED in self.allow:
            yield 'an altered copy may have lost content, so its source cannot be deleted. Give afterCopy a "moveTo" folder'


def run(request: CopyFilesRequest, run: Run) -> dict[str, Any]:
    sink, source = request.sink.open_folder(run), request.place().open(run, for_copy=True)
    sink.check_writable()
    if request.after_copy:
        source.check_writable()
    removal = Removal(source) if request.after_copy else None
    copy = dataclasses.replace(request.make_copy(run, source, sink, request.concurrency), removal=removal)
    if removal or request.unpack:  # a delta cannot show what is left to move, or which members are missing
        copy = dataclasses.replace(copy, reconcile_every=timedelta())
    if _is_gone(request, source, removal):
        return dataclasses.replace(copy, is_source_gone=True).copy()
    _check_is_folder(source, sink)
    if request.unpack:
        from factotum.formats.archives import ArchiveReader  # it imports Arrow, which a plain copy does not need

        copy = dataclasses.replace(copy, archives=ArchiveReader(run, request.preserve_zip_file_name_as_folder))
    leave_out = _check_overlap(request, copy)
    if removal and isinstance(after := request.after_copy, AfterCopy):
        archive = after.prefix_in(source)
        removal.archive_in(archive, _check_archive(source, sink, source.fold(archive), after.changing_levels))
    leave_out += tuple(removal.archives) if removal else ()
    return dataclasses.replace(copy, leave_out=leave_out).copy()


def _is_gone(request: CopyFilesRequest, source: Place, removal: Removal | None) -> bool:
    """Say whether the source is missing, and may be. Raise if it is missing and may not be."""
    try:
        return not source.start
    except Failure as failure:
        # Where folders stay when they are empty, a missing one says nothing about its files, and nor does a missing file.
        is_empty_folder = source.drops_empty_folders and source.root_if_missing == as_prefix(source.path)
        if failure.code is not Code.PATH_NOT_FOUND or (request.delete_missing and not is_empty_folder):
            raise
        if not (removal and removal.stand_in_for_missing_source()):
            if not request.not_found_is_empty:
                failure.message += " Only if it can have no files, add " + NOT_FOUND_IS_EMPTY + "."
                raise
            source.root = source.root_if_missing
            if not is_empty_folder:
                source.identity = source.folder_id = "missing"
    source.run.report.warn(f"{source.label} does not exist now, so there was nothing to copy.")
    return True


def _fixed_part(prefix: str, changing_levels: int) -> str:
    """Return the folders of a prefix that are the same in every run."""
    folders = prefix.split("/")[:-1]
    return "".join(f"{folder}/" for folder in folders[: max(0, len(folders) - changing_levels)])


def _is_beside(source: Place, sink: Place) -> bool:
    return source.service == sink.service and source.store == sink.store


def _check_is_folder(source: Place, sink: Place) -> None:
    """Raise if the sink of one file ends in that file's name, as when it is meant for the copy itself."""
    if source.is_lone_file and sink.root.endswith(f"/{(name := source.start.path.rpartition('/')[2])}/"):
        raise bad_request(f"A copy's sink is a folder, and the file keeps its name. Leave {name} out of the sink.")


def _check_overlap(request: CopyFilesRequest, copy: Copy) -> tuple[str, ...]:
    """Raise if a copy could land on its source, or a move could take its own copies. Return what to leave out."""
    source, sink = copy.source, copy.sink
    if not _is_beside(source, sink):
        return ()
    root, target = source.fold(source.root), sink.fold(sink.root)
    fixed = _fixed_part(target, request.sink.changing_levels)
    is_one_archive = source.is_lone_file and copy.archives and copy.archives.folder_for(source.start.path) is not None
    if is_one_archive and request.preserve_zip_file_name_as_folder and root == target:
        return ()  # no member can have the archive's own path
    if root.startswith(target):
        raise bad_request(
            "The sink's folder is the source's, or holds it, so a copy could land on a source file. Give the sink another folder."
        )
    if source.is_lone_file or not target.startswith(root) or not Scope(request, source.root).enters(sink.root):
        return ()
    if request.after_copy or fixed == root:
        name = sink.root[len(root) :].partition("/")[0]
        fix = (
            "or add "
            + suggest_as(f'"exclude": "{name}"', exclude=Added([name]), accepts=f"The files in {name} are left out")
            if fixed != root
            else "which starts with a name that has no placeholder"
        )
        raise bad_request(
            "The sink's folder is inside the source, so later runs would take its files too. Give the sink another folder, "
            + fix
            + "."
        )
    return (fixed,)


def _check_archive(source: Place, sink: Place, archive: str, changing_levels: int) -> str:
    """Raise if the folder of `moveTo` is the sink's, or may hold the source in some run. Return what to leave out."""
    fixed = _fixed_part(archive, changing_levels)
    if source.fold(source.root).startswith(fixed):
        raise bad_request(
            f"afterCopy: moveTo must start with a folder of its own, which does not hold the source and has no placeholder, such as '{source.root}done/{{yyyy}}'."
        )
    if _is_beside(source, sink) and sink.fold(sink.root) == archive:
        raise bad_request(
            "afterCopy: moveTo is the sink's folder, so each file would be there twice. Give it another folder."
        )
    return fixed
