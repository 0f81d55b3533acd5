"""Starts Microsoft's storage emulator."""

import base64
import contextlib
import os
import re
import secrets
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from azure.storage.blob import BlobServiceClient

from sandbox.processes import running
from sandbox.tls import Tls

ENTRY_POINT = Path(__file__).parent / "node_modules/azurite/dist/src/azurite.js"
ACCOUNT = "lake1"
# Azurite collects garbage every ten minutes, and with many blobs then answers nothing for over a minute. Make that hourly.
_START = """
const entry = process.argv[1];
require(require("path").join(entry, "../blob/utils/constants.js")).DEFAULT_GC_INTERVAL_MS = 60 * 60 * 1000;
require(entry);
""".replace("\n", " ")


@dataclass(frozen=True)
class Azurite:
    blob_url: str
    queue_url: str
    key: str

    @property
    def connection(self) -> str:
        return f"AccountName={ACCOUNT};AccountKey={self.key};{self.keyless_connection}"

    @property
    def keyless_connection(self) -> str:
        return f"BlobEndpoint={self.blob_url}/{ACCOUNT};QueueEndpoint={self.queue_url}/{ACCOUNT}"

    def client(self) -> BlobServiceClient:
        return BlobServiceClient.from_connection_string(self.connection)


@contextlib.contextmanager
def start_azurite(oauth: Tls | None = None, *, in_memory: bool = True) -> Iterator[Azurite]:
    """With `oauth` it serves https and takes bearer tokens as well as the key."""
    key = base64.b64encode(secrets.token_bytes(32)).decode()
    command = [
        "node",
        "--eval",
        _START,
        str(ENTRY_POINT),
        "--disableTelemetry",
        "--silent",
        "--skipApiVersionCheck",
        "--disableProductStyleUrl",
    ]
    command += ["--inMemoryPersistence"] if in_memory else []
    command += ["--oauth", "basic", "--cert", str(oauth.certificate), "--key", str(oauth.key)] if oauth else []
    for service in ("blob", "queue", "table"):
        command += [f"--{service}Host", "127.0.0.1", f"--{service}Port", "0"]
    environment = os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{key}"}
    with (
        tempfile.TemporaryDirectory() as folder,
        running(command, env=environment, cwd=folder, stderr=subprocess.STDOUT) as process,
    ):
        assert process.stdout
        urls: dict[str, str] = {}
        output = ""
        for line in process.stdout:
            output += line
            if match := re.search(r"Azurite (\w+) service is successfully listening at (\S+)", line):
                urls[match[1]] = match[2]
            if "Table" in urls:
                break
        else:
            raise RuntimeError(f"Azurite did not start:\n{output}")
        threading.Thread(target=process.stdout.read, daemon=True).start()
        yield Azurite(urls["Blob"], urls["Queue"], key)
