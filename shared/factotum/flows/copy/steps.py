"""The steps of a copy are: lock its state, copy, check, prune, list the blobs, and save the state last."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Self

import orjson

from factotum.clients.storage import state
from factotum.contracts.file_tree import FileTree
from factotum.core import settings
from factotum.core.codes import Code
from factotum.core.errors import Failure, Outage
from factotum.core.hashes import identity, short_hash
from factotum.core.listing.filters import Filters, Scope
from factotum.core.listing.items import DEFAULT_FIELDS, Item, render
from factotum.core.run import Run
from factotum.core.text.exact import Json
from factotum.flows.copy.blobs import CopyDestination, CopyOwner
from factotum.flows.copy.changes import ChangeTracker, Pruner
from factotum.flows.copy.copier import Copier
from factotum.flows.copy.inventory import open_inventory
from factotum.flows.manifests import Manifests, write_manifests
from factotum.upgrade.hashes import identity_in_0_1

_SHARE_OF_REPLY = 0.9  # for childItems
_BATCH_SIZE = 5000
_MAX_NAMED, _MAX_IN_MESSAGE = 100, 5
_MAX_REMEMBERED = 1000
_GLOBS = set(Filters.wire_names()) - {"modifiedDatetimeStart", "modifiedDatetimeEnd"}


@dataclass(frozen=True)
class Generations:
    """A copy's saved state, as one run sees it. Generations decide which blobs the reply lists.

    The reply lists every blob that was delivered since the last success, and every blob that this runId listed before.

    Each blob is stamped with the generation in which it was delivered, and a successful run ends the generation. Copies
    with different globs may share a source and sink, so each set of globs has its own last success.

    Saved state and blob metadata call a generation a "round".
    """

    current: int
    first_to_list: int
    globs: str  # the hash of this run's globs
    first_unlisted: dict[str, int]  # by globs, the least recently used first
    first_of_run: dict[str, int]  # by hashed run id and globs, the oldest first
    unfinished: list[str]  # the globs whose last run did not succeed

    @classmethod
    def begin(cls, saved: dict[str, Any], run: Run, filters: Filters) -> Self:
        """Return the state at the start of a run."""
        current = saved.get("round", 0)
        first_unlisted = saved.get("globs", {})
        first_of_run = saved.get("runs", {})
        globs = identity_in_0_1(filters, only=_GLOBS)
        unfinished = [other for other in saved.get("unfinished", []) if other in first_unlisted and other != globs]
        # New globs may be the corrected globs of a failed run, so they list what that run delivered too.
        first_unfinished = min((first_unlisted[other] for other in unfinished), default=current)
        first_to_list = first_unlisted.pop(globs, first_unfinished)
        first_unlisted[globs] = first_to_list  # the last entry is the last to be forgotten
        if run.identity.run_id:
            first_to_list = first_of_run.setdefault(short_hash(f"{globs} {run.identity.run_id}"), first_to_list)
        unfinished.append(globs)
        return cls(current, first_to_list, globs, _keep_newest(first_unlisted), _keep_newest(first_of_run), unfinished)

    def after_success(self, newest_stamp: int) -> Self:
        """Return the state after a success, whose generation is later than the generation of every blob."""
        following = max(self.current, newest_stamp) + 1
        first_unlisted = self.first_unlisted | {self.globs: following}
        return replace(self, current=following, first_unlisted=first_unlisted, unfinished=self.unfinished[:-1])

    def as_stored(self) -> dict[str, Any]:
        return {
            "round": self.current,
            "globs": self.first_unlisted,
            "runs": self.first_of_run,
            "unfinished": self.unfinished,
        }


def _keep_newest(entries: dict[str, int]) -> dict[str, int]:
    return dict(list(entries.items())[-_MAX_REMEMBERED:])


@dataclass(frozen=True)
class Copy:
    """One run of a copy. It delivers every wanted file that is new or changed, or fails and deletes nothing."""

    run: Run
    tree: FileTree
    destination: CopyDestination
    filters: Filters
    concurrency: int
    delete_missing: bool
    list_all: bool
    dry_run: bool
    reconcile_every: timedelta

    def copy(self) -> Json:
        """Run the copy, and return the reply."""
        if self.dry_run:
            return self._copy_as_dry_run()
        with state.locked_state(self.run, f"{self._state_name()}.json") as (lease, saved):
            self.run.begin_reading(str(saved.get("round")))  # another run may have written while we waited
            with state.reporting_damage(state.STATE, f"{self._state_name()}.json"):
                generations = Generations.begin(saved, self.run, self.filters)
            lease.save(generations.as_stored())
            with self._open_tracker(generations) as tracker:
                reply, _ = self._synchronize(tracker, generations)
                newest = max((int(blob.provenance.generation) for blob in tracker.copier.own_blobs()), default=0)
                self.run.confirm()
                tracker.save()
            lease.save(generations.after_success(newest).as_stored())
            return reply

    def _copy_as_dry_run(self) -> Json:
        saved = state.read(self.run, state.host_container(state.STATE), f"{self._state_name()}.json")
        generations = Generations.begin(saved, self.run, self.filters)
        with self._open_tracker(generations) as tracker:
            reply, deleted = self._synchronize(tracker, generations)
        copied = sorted(tracker.copier.would_copy)
        if max(len(copied), len(deleted)) > _MAX_NAMED:
            message = (
                f"The plan names the first {_MAX_NAMED} of each kind. filesCopied and filesDeleted count them all."
            )
            self.run.report.warn(message)
        return reply | {"dryRun": True, "plan": {"copy": copied[:_MAX_NAMED], "delete": deleted[:_MAX_NAMED]}}

    def _state_name(self) -> str:
        folder = f"{self.destination.container.label}/{self.destination.prefix}"
        return "copies/" + short_hash(f"{self.tree.identity} {folder}", 32)

    @contextlib.contextmanager
    def _open_tracker(self, generations: Generations) -> Iterator[ChangeTracker]:
        # A run that deletes nothing has its own state, or a run that does delete would miss those changes.
        name = short_hash(f"{identity(self.filters, only=set(Filters.wire_names()))} {self.delete_missing}")
        owner = CopyOwner(self.tree.identity, self.tree.folder_id, self.destination.prefix)
        with open_inventory(self.destination.list_blobs(), owner) as inventory:
            copier = Copier(self.run, self.tree, self.destination, owner, generations.current, inventory, self.dry_run)
            scope, state_path = Scope(self.filters, self.tree.root), f"{self._state_name()}-{name}.json"
            yield ChangeTracker(copier, scope, state_path, self.reconcile_every, self.delete_missing)

    def _synchronize(self, tracker: ChangeTracker, generations: Generations) -> tuple[Json, list[str]]:
        """Copy the new and changed files, and delete the blobs of missing files. Return the reply and those blobs."""
        copier, scope = tracker.copier, tracker.scope
        tracker.before_listing()
        copier.copy_all(self.tree.batches(scope), self.concurrency)
        tracker.after_listing()
        progress, coverage = self.run.report.progress, self.tree.coverage()
        counts = {
            "filesCopied": progress.files_copied.value,
            "filesSkipped": progress.files_skipped.value,
            "filesFailed": progress.files_failed.value,
        } | coverage.counts()
        if coverage.shortfall and not self.dry_run:
            tracker.forget()
        _check_complete(copier.failures, coverage.shortfall, counts, self.tree.service)
        deleted: list[str] = []
        if self.delete_missing and not self.tree.is_lone_file:
            deleted = Pruner(copier, scope, tracker.skipped).prune(coverage.short_folders, self.concurrency)
        listed = _list_delivered_blobs(copier, scope, 0 if self.list_all else generations.first_to_list)
        reply = counts | {"filesDeleted": len(deleted), "crawl": tracker.describe()}
        return reply | self._make_child_items(listed), deleted

    def _make_child_items(self, batches: Iterator[list[Item]]) -> Json:
        """List the blobs in the reply, or in a manifest if they do not fit."""
        items: list[Item] = []
        bytes_left = settings.reply_limit() * _SHARE_OF_REPLY
        for batch in batches:
            items += batch
            bytes_left -= len(orjson.dumps(render(batch, DEFAULT_FIELDS, "")))
            if bytes_left < 0:
                return self._write_manifest(itertools.chain([items], batches))
        return {"count": len(items), "childItems": render(items, DEFAULT_FIELDS, "")}

    def _write_manifest(self, batches: Iterator[list[Item]]) -> Json:
        target = self.destination.manifest_target(f"{self.tree.identity}-{self.run.identity.job_id}.jsonl")
        written = write_manifests(self.run, Manifests([target], DEFAULT_FIELDS, self.dry_run), batches, "")
        self.run.report.warn("The list of blobs is too big for ADF, so it is in the blob that childItemsBlob names.")
        # No childItems at all, so that a ForEach fails instead of seeing an empty list. A dry run writes no manifest.
        return {"count": written["count"], "childItemsBlob": next(iter(written["outputs"]), None)}


def _list_delivered_blobs(copier: Copier, scope: Scope, first_generation: int) -> Iterator[list[Item]]:
    """Yield the wanted blobs that were delivered in `first_generation` or later, in batches."""
    items = (
        Item(blob.path, blob.stored.size, blob.provenance.modified)
        for blob in copier.own_blobs()
        if int(blob.provenance.generation) >= first_generation and copier.matches(scope, blob)
    )
    while batch := list(itertools.islice(items, _BATCH_SIZE)):
        yield batch


def _check_complete(failures: dict[str, Failure], shortfall: Failure | None, counts: Json, service: str) -> None:
    """Raise if any file failed or any folder was short. One error reports both."""
    problems = [_summarise_failures(failures, service)] if failures else []
    if shortfall:
        problems.append(shortfall)
    if not problems:
        return
    message = " ".join(problem.message for problem in problems)
    details = {name: value for problem in problems for name, value in problem.details.items()} | counts
    is_temporary = not shortfall and all(failure.code == Code.KEPT_FAILING for failure in failures.values())
    raise (Outage if is_temporary else Failure)(problems[0].code, message, status=problems[0].status, **details)


def _summarise_failures(failures: dict[str, Failure], service: str) -> Failure:
    listed = [
        {"path": path, "code": failures[path].code, "reason": failures[path].message}
        for path in sorted(failures)[:_MAX_NAMED]
    ]
    summary = f"{len(failures)} of the files could not be copied."
    named = " ".join(f"'{failure['path']}': {failure['reason']}" for failure in listed[:_MAX_IN_MESSAGE])
    allow_altered = f'To copy files that {service} alters as it sends them, add "allow": ["FileAltered"].'
    codes = {failure.code for failure in failures.values()}
    if codes == {Code.FILE_ALTERED}:  # repeating the call would not help
        return Failure(Code.FILE_ALTERED, f"{summary} {named} {allow_altered}", failures=listed)
    advice = f" {allow_altered}" if Code.FILE_ALTERED in codes else ""
    message = f"{summary} Repeat the call to try only those files again. {named}{advice}"
    return Failure(Code.FILES_FAILED, message, failures=listed)
