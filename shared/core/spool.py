"""Compressed scratch space, within a quota that all runs in the process share."""

import contextlib
import tempfile
import threading
import weakref
from collections.abc import Iterator

import zstandard

from shared.core import settings
from shared.core.errors import Failure

_IN_MEMORY = 4 * 1024 * 1024
_lock = threading.RLock()
_claims: "weakref.WeakSet[DiskClaim]" = weakref.WeakSet()


class DiskClaim:
    """A share of the temporary disk, of which Flex Consumption has 0.8 GB."""

    size = 0

    def grow(self, size: int) -> None:
        limit = settings.number("TEMP_DISK_MB", 700)
        with _lock:
            self.size += size
            _claims.add(self)
            if sum(claim.size for claim in _claims) > limit * 1e6:
                raise Failure(
                    413,
                    "TempDiskFull",
                    f"This needs more than the {limit:g} MB of temporary disk that the app's runs share. Write .jsonl, "
                    "which needs none, split the export, or raise TEMP_DISK_MB on a larger plan.",
                )

    def close(self) -> None:
        self.size = 0


class Spool:
    """Frames of bytes, written once and then read any number of times."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._claim = DiskClaim()
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._finalizer = weakref.finalize(self, self._file.close)

    def write(self, frame: bytes) -> None:
        packed = self._compressor.compress(frame)
        self._claim.grow(len(packed) + 4)
        self._file.write(len(packed).to_bytes(4) + packed)

    def frames(self) -> Iterator[bytes]:
        position, decompressor = 0, zstandard.ZstdDecompressor()
        while True:
            self._file.seek(position)
            if not (size := int.from_bytes(self._file.read(4))):
                return
            position += size + 4
            yield decompressor.decompress(self._file.read(size))

    def close(self) -> None:
        self._finalizer()
        self._claim.close()


@contextlib.contextmanager
def scratch_folder() -> Iterator[tuple[str, DiskClaim]]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, contextlib.closing(DiskClaim()) as claim:
        yield folder, claim
