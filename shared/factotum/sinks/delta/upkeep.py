"""Keeps a Delta table healthy with no Spark: joins small files, writes checkpoints, and deletes old files of the app's own."""

import re
from collections import defaultdict
from datetime import timedelta
from urllib.parse import unquote

from factotum.core.parallel import for_each
from factotum.core.text.times import now
from factotum.formats.delta.log import DeltaLog
from factotum.formats.delta.snapshot import DataFile
from factotum.sinks.delta.ledger import LEDGERS, DeltaLedger
from factotum.sinks.delta.rows import TableFiles
from factotum.sinks.delta.schema import DeltaSchema
from factotum.sinks.delta.settings import DeltaSettings
from factotum.sinks.delta.writer import OWN_FILE, FileWriter, commit_info, file_actions

_CHECKPOINT_INTERVAL = 10  # as in Spark
_FILES_TO_JOIN = 10
# Files are joined with others of their class, so a row is rewritten a few times, and not on every tenth load.
_SIZE_CLASSES = (1024 * 1024, 16 * 1024 * 1024)
_MOST_FILES, _MOST_BYTES = 500, 192 * 1024 * 1024  # joined after one load
_CLEANED = "_factotum/cleaned"
_LEAST_AGE = timedelta(days=7)  # Delta's default retention. A younger file may belong to a run that has yet to commit
# deltalake takes any other spelling for the default, and its checkpoint would forget removed files too early.
_RETENTION = re.compile(r"interval (\d{1,6}) (second|minute|hour|day|week)s?")
_DELETES_AT_ONCE = 8


def keep_healthy(log: DeltaLog, target: DeltaSettings) -> None:
    """Do what is due after a load. The checkpoint comes first, since every later run needs it."""
    assert log.snapshot
    given = log.snapshot.metadata.configuration.get("delta.deletedFileRetentionDuration", "interval 1 week")
    retention = _RETENTION.fullmatch(given)
    is_due = log.version - max(0, log.checkpoint_version) >= _CHECKPOINT_INTERVAL
    if retention and is_due:
        log.write_checkpoint()
    _compact(log, target)
    if retention and is_due and log.folder.read(_CLEANED) != (today := now().date().isoformat().encode()):
        _delete_old_files(log, max(_LEAST_AGE, timedelta(**{f"{retention[2]}s": int(retention[1])})))
        log.folder.put(_CLEANED, today, overwrite=True)


def _files_to_join(files: list[DataFile]) -> list[list[DataFile]]:
    alike = defaultdict(list)
    for file in files:
        if OWN_FILE.fullmatch(file.path) and (
            limit := next((size for size in _SIZE_CLASSES if file.size < size), None)
        ):
            alike[limit, *file.partition.values()].append(file)
    groups, count, size = [], 0, 0
    for group in (group for group in alike.values() if len(group) >= _FILES_TO_JOIN):
        if count < _MOST_FILES and size < _MOST_BYTES:
            groups.append(group[: min(_MOST_FILES, _MOST_BYTES // max(file.size for file in group))])
            count, size = count + len(groups[-1]), size + sum(file.size for file in groups[-1])
    return groups


def _compact(log: DeltaLog, target: DeltaSettings) -> None:
    """Join the app's small files, in a commit that changes no data. If another writer commits first, give way."""
    assert log.snapshot
    if not (groups := _files_to_join(log.snapshot.files)):
        return
    writer, schema = FileWriter(log.folder), DeltaSchema(log.snapshot, target, DeltaLedger(log))
    reader, added = TableFiles(writer, schema, []), []
    for group in groups:
        added += writer.write_partition(
            schema, group[0].partition, reader.select(dict.fromkeys(group, True), schema.columns)
        )
    actions = file_actions((file for group in groups for file in group), added, changes_data=False)
    if not log.commit([commit_info("OPTIMIZE", log.version, only_adds=False), *actions]):
        writer.delete_unused(log.folder)


def _delete_old_files(log: DeltaLog, age: timedelta) -> None:
    """Delete the app's files that no version within the table's retention has."""
    ledger = DeltaLedger(log)
    in_log = {unquote(str(url)) for action in ("add", "remove") for url in log.action_values(action, "path")}
    needed, today = in_log | ledger.files | {ledger.path}, now()
    own = ((path, at) for path, at in log.folder.files() if OWN_FILE.fullmatch(path) or path.startswith(LEDGERS))
    old = (path for path, at in own if today - at > age and path not in needed)
    for_each(log.folder.run.deadline, old, log.folder.delete, _DELETES_AT_ONCE)
