"""Keeps the ids that each delta has delivered to a Delta table, since it may remove only those."""

from datetime import datetime

import pyarrow as pa
import zstandard

from factotum.sinks.tables.stored import Ledger, without
from factotum.table.cells import to_ipc

NO_IDS = pa.array([], pa.binary())


class DeliveredKeys:
    """The sets of ids in one table's ledger, by their owner."""

    def __init__(self, ledger: Ledger, read_at: datetime) -> None:
        self._ledger, self._read_at = ledger, read_at

    def of(self, owner: str) -> pa.Array:
        data = self._ledger.read_bytes(f"delivered-{owner}")
        return pa.ipc.open_stream(zstandard.decompress(data)).read_next_batch().column(0) if data else NO_IDS

    def change(self, owner: str, *, added: pa.Array, removed: pa.Array = NO_IDS) -> None:
        before = self.of(owner)
        kept = without(before, removed)
        if len(new := without(added.unique(), kept)) or len(kept) < len(before):
            data = zstandard.compress(to_ipc([pa.concat_arrays([kept, new])]))
            self._ledger.write_bytes(f"delivered-{owner}", self._read_at, data)
