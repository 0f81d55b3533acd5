"""The changes that Factotum makes to a process that it owns. No import makes them, and neither does the Python API."""

import contextlib
import ctypes
import functools
import gc
import importlib
import logging
import os
import sys

# At their usual levels these loggers write URLs, which may be signed.
QUIET_LOGGERS = ("azure.core", "azure.identity", "azure.storage", "azure.keyvault", "httpcore", "msal", "urllib3")
# Records are made by the thousand and hold no cycles. At its default of 700, the collector scans them needlessly.
GC_THRESHOLD = 20_000
_M_ARENA_MAX = -8


@functools.cache
def prepare_process() -> None:
    """Quiet the libraries' logs and tune memory use. Only the first call does anything."""
    for name in QUIET_LOGGERS:
        logging.getLogger(name).setLevel(logging.ERROR)
    gc.set_threshold(GC_THRESHOLD)
    # pydantic would search every installed package for plugins, which would see each request.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # So that Arrow reuses the memory that parsing has freed, rather than taking more.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):  # only glibc has this
            # Each thread's own arena would keep up to 64 MB that it has freed.
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


@functools.cache
def preload(module: str) -> None:
    """Import a module with the garbage collector paused, since what an import makes lasts as long as the process."""
    gc.disable()
    try:
        with contextlib.suppress(Exception):  # the import that needs the module fails again, and says why
            importlib.import_module(module)
    finally:
        gc.freeze()
        gc.unfreeze()  # without a scan, this has moved every object to the oldest generation
        gc.enable()
