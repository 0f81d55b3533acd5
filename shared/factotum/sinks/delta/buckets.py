"""Sorts rows into buckets in scratch space, so that memory holds only one bucket at a time."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from factotum.table.spool import Spool


class Buckets:
    """Tables that are added under a key, and read back by that key."""

    def __init__(self) -> None:
        self._spool = Spool()
        self.positions: dict[Hashable, list[int]] = defaultdict(list)

    def add(self, key: Hashable, rows: pa.Table) -> None:
        stream = pa.BufferOutputStream()
        with pa.ipc.new_stream(stream, rows.schema) as writer:
            writer.write_table(rows.combine_chunks())
        self.positions[key].append(self._spool.write(stream.getvalue()))

    def add_each(self, keys: pa.Array, rows: pa.Table) -> None:
        """Add each row under its own key. The rows of one key keep their order."""
        order = pc.sort_indices(keys)
        runs, rows, start = pc.run_end_encode(keys.take(order)), rows.take(order), 0
        for key, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            self.add(key, rows.slice(start, end - start))
            start = end

    def read(self, key: Hashable) -> Iterator[pa.Table]:
        return (pa.ipc.open_stream(self._spool.frame_at(at)).read_all() for at in self.positions.get(key, ()))

    def close(self) -> None:
        self._spool.close()
