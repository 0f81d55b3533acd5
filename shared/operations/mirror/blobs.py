"""The blobs of a copy: their names, and what their metadata says of where they came from."""

import re
from typing import NamedTuple, Self
from urllib.parse import quote

from shared.core.hashes import short_hash
from shared.core.run import Run
from shared.core.storage import Container
from shared.sources.blobs.pages import Lister
from shared.sources.blobs.stat import stat
from shared.sources.blobs.walk import walk
from shared.sources.listing.filters import Filters, Scope
from shared.sources.listing.items import Item

_ALTERED = re.compile("[\\\\\x00-\x1f\x7f-\x9f\ue000-\uf8ff\ufdd0-\ufdef\ufff0-\uffff]|[. ]$")


def blob_path(relative: str) -> str:
    """Characters that Blob Storage would alter or refuse are percent-encoded. A hash keeps the name its own."""

    def safe(name: str) -> str:
        if not _ALTERED.search(name):
            return name
        escaped = _ALTERED.sub(lambda match: "%2E" if match[0] == "." else quote(match[0], safe=""), name)
        stem, dot, extension = escaped.rpartition(".")
        return f"{stem}~{short_hash(name, 8)}.{extension}" if dot else f"{escaped}~{short_hash(name, 8)}"

    return "/".join(map(safe, relative.split("/")))


class Origin(NamedTuple):
    source: str  # the library and folder, hashed
    item: str
    tag: str
    modified: str
    round: str  # of delivery; see rounds.py

    def metadata(self) -> dict[str, str]:
        return {f"factotum_{name}": value for name, value in self._asdict().items()}

    @classmethod
    def of(cls, metadata: dict[str, str]) -> Self | None:
        values = [metadata.get(f"factotum_{name}") for name in cls._fields]
        return None if None in values else cls._make(values)


class Stored(NamedTuple):
    size: int
    etag: str | None
    origin: Origin | None  # None for a blob that we did not write

    def as_item(self, path: str) -> Item:
        return Item(path, self.size, self.origin.modified if self.origin else None)


def inventory(run: Run, container: Container, prefix: str) -> dict[str, Stored]:
    lister = Lister(run, container, detailed=True)
    folder = stat(lister, prefix.removesuffix("/"))
    return {
        blob.path: Stored(blob.size or 0, f'"{blob.extra["etag"]}"', Origin.of(blob.extra["metadata"]))
        for batch in (walk(lister, Scope(Filters(), prefix)) if folder and folder.size is None else ())
        for blob in batch
        if blob.extra
    }
