"""Refuses a Delta table that uses a feature which the app would break, or misread."""

from collections.abc import Iterator

import orjson

from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.formats.delta.log import DeltaLog
from factotum.formats.delta.snapshot import Snapshot

# A protocol may list these without using them. If it does use them, a property or a column says so.
_IDLE_UNLESS_USED = {"appendOnly", "invariants", "checkConstraints", "changeDataFeed", "generatedColumns"}
_IDLE_UNLESS_USED |= {"columnMapping", "identityColumns", "allowColumnDefaults"}
_HARMLESS = {"timestampNtz", "vacuumProtocolCheck"}
_IN_COLUMNS = {
    "delta.invariants": "constraints",
    "delta.generationExpression": "generated columns",
    "delta.identity.start": "identity columns",
    "CURRENT_DEFAULT": "column defaults",
}
_NAMES = {"deletionVectors": "deletion vectors", "rowTracking": "row tracking", "clustering": "liquid clustering"}
_NEWEST_READER, _NEWEST_WRITER = 3, 7


def _is_on(snapshot: Snapshot, name: str) -> bool:
    return snapshot.metadata.configuration.get(name, "").lower() not in ("", "false", "none")


def _unknown_to_readers(snapshot: Snapshot) -> Iterator[str]:
    if snapshot.protocol.min_reader_version > _NEWEST_READER:
        yield f"reader version {snapshot.protocol.min_reader_version}"
    if _is_on(snapshot, "delta.columnMapping.mode"):
        yield "column mapping"
    yield from _unknown(snapshot.protocol.reader_features)


def _unknown(features: list[str] | None) -> list[str]:
    return [_NAMES.get(name, name) for name in features or () if name not in _IDLE_UNLESS_USED | _HARMLESS]


def refuse_unreadable(snapshot: Snapshot, log: DeltaLog) -> None:
    """Raise if the table's files alone would give wrong rows. Deletion vectors do no harm until a file has one."""
    used, vectors = list(_unknown_to_readers(snapshot)), _NAMES["deletionVectors"]
    if unknown := [name for name in used if name != vectors]:
        message = f"The Delta table {snapshot.label} uses {' and '.join(unknown)}, which the app cannot read. Have Spark copy it to a table without that, or to Parquet files, and read the copy."
        raise Failure(Code.DELTA_TABLE, message)
    if used and log.action_values("add", "deletionVector"):
        message = f"The Delta table {snapshot.label} has deletion vectors, so its files still hold deleted rows. In Spark, run ALTER TABLE <name> SET TBLPROPERTIES ('delta.enableDeletionVectors' = false), and then REORG TABLE <name> APPLY (PURGE)."
        raise Failure(Code.DELTA_TABLE, message)


def refuse_unwritable(snapshot: Snapshot, *, only_adds: bool) -> None:
    """Raise if a load could harm the table. `only_adds` is true for a load that never deletes or changes a row."""
    used = [*_unknown_to_readers(snapshot), *_unknown(snapshot.protocol.writer_features)]
    used += [name for key, name in _IN_COLUMNS.items() if f'"{key}":'.encode() in orjson.dumps(snapshot.fields)]
    checks = {
        f"writer version {snapshot.protocol.min_writer_version}": snapshot.protocol.min_writer_version > _NEWEST_WRITER,
        "constraints": any(key.startswith("delta.constraints.") for key in snapshot.metadata.configuration),
        "a change data feed": _is_on(snapshot, "delta.enableChangeDataFeed"),
        "delta.appendOnly": _is_on(snapshot, "delta.appendOnly") and not only_adds,
    }
    if used := list(dict.fromkeys([*used, *(name for name, is_used in checks.items() if is_used)])):
        message = f"The Delta table {snapshot.label} uses {' and '.join(used)}, which the app cannot write safely. Nothing was changed. Load a new folder, where the app creates the table, and merge from there with Spark."
        raise Failure(Code.DELTA_TABLE, message)
