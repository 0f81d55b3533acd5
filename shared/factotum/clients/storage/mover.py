"""Moves one version of a blob within its container. A move never overwrites, and can be repeated after any failure."""

import re
from typing import TYPE_CHECKING, NamedTuple

from factotum.clients.storage import state
from factotum.clients.storage.container import Container
from factotum.core.codes import Code
from factotum.core.errors import Failure, Refusal, ignoring
from factotum.core.hashes import short_hash
from factotum.core.run import RunControl

if TYPE_CHECKING:
    from azure.storage.blob import BlobProperties

NOTE_SUFFIX = ".error.txt"
_MOVED_FROM = "factotum_moved"  # in a copy's metadata, so that a repeat of the move knows its own copy
_EXTENSION = re.compile(r"(?i)(\.\w+(\.gz)?)?$")
_POLL_SECONDS = 0.5


class BlobMove(NamedTuple):
    """A move that is still to be made. It is stored as a list, so add fields only at the end."""

    path: str
    etag: str
    to: str
    note: str = ""  # written beside the moved blob


def with_version(path: str, version: str) -> str:
    """Make a path that no other version of a file gets, such as sales.1a2b3c4d.csv."""
    return _EXTENSION.sub(lambda extension: f".{short_hash(version, 8)}{extension[0]}", path, count=1)


def move_blob(run: RunControl, container: Container, move: BlobMove) -> str | None:
    """Copy a blob, delete the original, and return the new path. Return None if that version no longer exists.

    If another blob has taken `move.to`, the new path has the version in its name.
    """
    from azure.core import MatchConditions

    to, stamp, unchanged = move.to, short_hash(f"{move.path} {move.etag}"), MatchConditions.IfNotModified
    while True:
        copy = _await_copy(run, container, to)
        if copy and copy.metadata.get(_MOVED_FROM) == stamp:
            break
        if copy:
            to = with_version(to, move.etag)
            continue
        original = container.properties(run, move.path)
        if not original or original.etag.strip('"') != move.etag:
            return None
        _start_copy(run, container, original, move.path, to, stamp)
    if copy.copy.status not in (None, "success"):
        state.delete(run, container, to, etag=copy.etag, match_condition=unchanged)
        raise Failure(Code.STORAGE_REFUSED, f"Storage did not finish its copy ({copy.copy.status_description}).")
    if move.note:
        state.create(run, container, to + NOTE_SUFFIX, move.note.encode())
    with ignoring(412):  # a newer version has arrived, and stays
        state.delete(run, container, move.path, etag=f'"{move.etag}"', match_condition=unchanged)
    return to


def _await_copy(run: RunControl, container: Container, path: str) -> "BlobProperties | None":
    """Return a blob's properties once storage has stopped copying into it, or None if there is no such blob."""
    while (blob := container.properties(run, path)) and blob.copy.status == "pending":
        run.deadline.sleep(_POLL_SECONDS)
    return blob


def _start_copy(
    run: RunControl, container: Container, original: "BlobProperties", path: str, to: str, stamp: str
) -> None:
    """Ask storage to copy one version of a blob. Do nothing if either blob has changed since it was looked at."""
    from azure.core import MatchConditions

    run.confirm()
    try:
        container.call(
            run,
            container.client.get_blob_client(to).start_copy_from_url,
            container.client.get_blob_client(path).url,
            metadata=original.metadata | {_MOVED_FROM: stamp},
            source_etag=original.etag,
            source_match_condition=MatchConditions.IfNotModified,
            match_condition=MatchConditions.IfMissing,
        )
    except Refusal:
        now = container.properties(run, path)
        if now and now.etag == original.etag and not container.properties(run, to):
            raise
