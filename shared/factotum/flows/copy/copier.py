"""The copier copies the files that are new or changed, several at once."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import quote

from factotum.clients.storage.blob_writer import BLOCK_SIZE, MAX_BLOCKS, BlobWriter
from factotum.clients.storage.location import MAX_PATH
from factotum.contracts.file_tree import FileTree
from factotum.core.codes import Code
from factotum.core.errors import Failure, Transient
from factotum.core.listing.filters import Scope
from factotum.core.listing.items import Item
from factotum.core.memory import Use
from factotum.core.parallel import for_each, produce_ahead
from factotum.core.retry import retrying
from factotum.core.run import Run
from factotum.flows.copy.blobs import CopiedBlob, CopyDestination, CopyOwner, Provenance, to_blob_path, to_source_path
from factotum.flows.copy.inventory import Inventory, OwnBlob

_LISTED_AHEAD = 40_000  # files, of about 1.5 KB each

# These would fail every other file too.
_FATAL_CODES = (
    Code.DEADLINE_EXCEEDED,
    Code.CANCELLED,
    Code.LEASE_LOST,
    Code.BAD_SETTING,
    Code.SIGN_IN_FAILED,
    Code.STORAGE_ACCESS_DENIED,
    Code.CONTAINER_NOT_FOUND,
)
_UPLOADS = 2  # of one file's blocks at once
_MEMORY_USE = Use("This copy", "Copy fewer folders in one request")


def _block_size(item: Item) -> int:
    """Return a block size that is enough for a file of twice the listed size."""
    return max(BLOCK_SIZE, 2 * (item.size or 0) // MAX_BLOCKS)


@dataclass
class Copier:
    """Copies a tree's files to their blobs, and records the result for each file. One bad file does not stop the others."""

    run: Run
    tree: FileTree
    destination: CopyDestination
    owner: CopyOwner
    generation: int
    inventory: Inventory  # updated as files are copied
    dry_run: bool
    would_copy: list[str] = field(default_factory=list)  # in a dry run
    failures: dict[str, Failure] = field(default_factory=dict)  # by source path
    _not_found: dict[str, Item] = field(default_factory=dict)  # by source path

    def path_for(self, path_in_tree: str) -> str:
        """Return the path of the blob for a path in the tree."""
        return self.destination.prefix + to_blob_path(self._relative(path_in_tree))

    def _relative(self, path_in_tree: str) -> str:
        return path_in_tree[len(self.tree.root) :]

    def own_blobs(self) -> Iterator[OwnBlob]:
        """Yield the blobs that this copy wrote, in this run or an earlier run."""
        return self.inventory.own_blobs(self.tree.identity)

    def matches(self, scope: Scope, blob: OwnBlob) -> bool:
        """Say whether this run's filters cover a blob."""
        relative = blob.path[len(self.destination.prefix) :]
        return blob.is_listed or scope.wants_path(self.tree.root + to_source_path(relative))

    def copy_all(self, batches: Iterable[list[Item]], concurrency: int) -> None:
        """Copy each listed file that is new or changed. Files that fail are noted in `failures`."""
        needed = (item for batch in batches for item in batch if self._is_needed(item))
        # The listing runs ahead, because items are more likely to move during a long listing.
        for_each(self.run.deadline, produce_ahead(self.run.deadline, needed, _LISTED_AHEAD), self._copy, concurrency)
        try:
            retrying(self.run, "Fetching it", partial(self._retry_not_found, concurrency))
        except Failure as failure:
            if failure.code != Code.KEPT_FAILING:
                raise
            for item in self._not_found.values():
                self._fail(item, Code.FILE_NOT_READY, failure.message)

    def _retry_not_found(self, concurrency: int) -> None:
        """Try the files that were not found again. Raise Transient if any is still not found."""
        missing = list(self._not_found.values())
        found = self.tree.find_again(missing)
        self._not_found.clear()
        for old, new in zip(missing, found, strict=True):
            if new:
                self.inventory.note_listed(self.path_for(old.path), self.tree.facts(new).id, had_blob=False)
            else:
                self.inventory.forget_listed(self.path_for(old.path))
                self.run.report.warn(f"'{old.path}' was deleted before it could be copied.")
        for_each(self.run.deadline, filter(None, found), self._copy, concurrency)
        if self._not_found:
            message = f"HTTP 404, although {self.tree.service} still lists or counts it, as happens with new files"
            raise Transient(message)

    def _is_needed(self, item: Item) -> bool:
        """Note a listed file, and say whether to copy it. A file that cannot have a blob is noted as failed."""
        path, file_id = self.path_for(item.path), self.tree.facts(item).id
        if path != self.destination.prefix + self._relative(item.path):
            self.run.report.warn(f"Blob Storage would alter the name '{item.path}', so its blob is '{path}'.")
        stored, other_id = self.inventory.get(path), self.inventory.get_listed_id(path)
        old = stored.provenance if stored else None
        self.inventory.note_listed(path, other_id or file_id, had_blob=old is not None)
        if other_id not in (None, file_id):
            self._fail(item, Code.NAME_TAKEN, f"Another file has the same blob name, {path}. Rename one.")
        elif old and old.source != self.tree.identity and old.file_id != file_id:
            service = self.tree.service
            reason = f"{path} holds a file from another {service} folder. Give each source its own sink folder."
            self._fail(item, Code.NAME_TAKEN, reason)
        elif len(path) > MAX_PATH:
            reason = f"Its blob name would be over {MAX_PATH} characters. Shorten the sink's folderPath."
            self._fail(item, Code.NAME_TOO_LONG, reason)
        elif stored and stored.holds(self._make_provenance(item)):
            self.run.report.progress.files_skipped.add()
        else:
            return True
        return False

    def _make_provenance(self, item: Item) -> Provenance:
        facts = self.tree.facts(item)
        return Provenance(
            source=self.tree.identity,
            file_id=facts.id,
            tag=quote(facts.tag, safe="{},:"),
            modified=item.modified or "",
            generation=str(self.generation),
            size=str(item.size),
            hash=facts.hash,
        )

    def _fail(self, item: Item, code: Code, reason: str) -> None:
        self.failures[item.path] = Failure(code, self.run.secrets.redact(reason))
        self.run.report.progress.files_failed.add()

    def _copy(self, item: Item) -> None:
        self.run.may_pause()
        path = self.path_for(item.path)
        with self.run.memory.holding(_MEMORY_USE, min(item.size or 0, (_UPLOADS + 2) * _block_size(item))):
            try:
                stored = self._deliver(item, path)
            except Failure as failure:
                if failure.code in _FATAL_CODES:
                    raise
                self._fail(item, failure.code, failure.message)
                return
        if stored is None:
            self._not_found[item.path] = item
            return
        self.inventory.put(path, stored)
        self.run.report.progress.files_copied.add()
        if self.dry_run:
            self.would_copy.append(path)
        elif self.run.journal:
            self.run.journal.note_progress()

    def _deliver(self, item: Item, path: str) -> CopiedBlob | None:
        """Download a file into its blob, and publish the blob. Return None if the file was not found."""
        if self.dry_run:
            return CopiedBlob(item.size or 0, None, self._make_provenance(item))
        old = self.inventory.get(path)
        old_hash = old.provenance.hash if old and old.provenance else ""
        content_type = self.tree.facts(item).content_type or "application/octet-stream"
        block_size = _block_size(item)
        blob = BlobWriter(self.run, self.destination.container, path, content_type, uploads=_UPLOADS, block_size=block_size)
        with contextlib.closing(blob):
            written = self.tree.download(item, blob, old_hash)
            if written is None:
                return None
            provenance = self._make_provenance(written)
            blob.publish_over(old.etag if old else None, provenance.metadata() | self.owner.metadata(path))
            return CopiedBlob(blob.size, None, provenance)
