"""The app's own records in its host storage: versioned JSON blobs, changed only under a lease."""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import orjson

from shared.core import settings, storage
from shared.core.errors import Failure, Refusal, bad_setting
from shared.core.run import Run
from shared.core.storage import Container

T = TypeVar("T")
SETTING = "AzureWebJobsStorage"
JOBS, STATE = "factotum-jobs", "factotum-state"
FORMAT_VERSION = 1
LEASE_SECONDS = 15
_RENEW_SECONDS = 3
_JUST_RENEWED = 0.5
_POLL_SECONDS = 0.3


def host_connection() -> str:
    if connection := settings.get(SETTING):
        return connection
    account = settings.get(f"{SETTING}__accountName")
    blob, queue = (
        settings.get(f"{SETTING}__{kind}ServiceUri")
        or (account and f"https://{account}.{kind}.{storage.endpoint_suffix()}")
        for kind in ("blob", "queue")
    )
    if not blob:
        raise bad_setting(f"This needs somewhere to keep its state. Set {SETTING}, or {SETTING}__accountName.")
    return f"BlobEndpoint={blob}" + (f";QueueEndpoint={queue}" if queue else "")


def host_container(name: str) -> Container:
    return Container(
        "the host storage", storage.service(SETTING, host_connection()).get_container_client(name), SETTING
    )


@contextlib.contextmanager
def unless(*statuses: int) -> Iterator[None]:
    """Pass over these answers from storage."""
    try:
        yield
    except Refusal as refusal:
        if refusal.their_status not in statuses:
            raise


def brief_run(seconds: float = 10) -> Run:
    """For housekeeping that must happen even after a run has been stopped."""
    return Run(deadline=time.monotonic() + seconds)


def read_bytes(run: Run, container: Container, path: str) -> bytes | None:
    blob = container.client.get_blob_client(path)
    with unless(404):
        return container.call(run, lambda **options: bytes(blob.download_blob(**options).readall()))
    return None


def read(run: Run, container: Container, path: str) -> dict[str, Any]:
    """Empty if there is no such record."""
    value: dict[str, Any] = orjson.loads(read_bytes(run, container, path) or b"{}")
    if value.pop("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise Failure(
            500, "NewerState", f"{container.label}/{path} was written by a newer release. Deploy that release again."
        )
    return value


def create(run: Run, container: Container, path: str, data: bytes = b"") -> None:
    """Make a blob, and its container, unless it is there."""
    upload = container.client.get_blob_client(path).upload_blob
    with unless(404):
        with unless(409, 412):
            container.call(run, upload, data)
        return
    with unless(409):
        container.call(run, container.client.create_container)
    with unless(409, 412):
        container.call(run, upload, data)


def delete(run: Run, container: Container, path: str, **options: Any) -> None:
    with unless(404):
        container.call(run, container.client.delete_blob, path, **options)


def lease_lost() -> Failure:
    return Failure(409, "LeaseLost", "This worker lost its lease, so another may be doing the work. Repeat the call.")


class Lease:
    """The sole right to change one record. Losing it stops the run."""

    def __init__(self, run: Run, container: Container, path: str) -> None:
        from azure.storage.blob import BlobLeaseClient

        self.run, self.container, self.path = run, container, path
        self._blob = container.client.get_blob_client(path)
        self._id = str(uuid.uuid4())  # ours from the start, so that asking twice does no harm
        self._client = BlobLeaseClient(self._blob, self._id)
        self._renewed = 0.0
        self._released = threading.Event()

    def acquire(self, wait: float = 0) -> bool:
        give_up = time.monotonic() + wait
        while True:
            try:
                self._renewed = time.monotonic()
                self.container.call(self.run, self._client.acquire, LEASE_SECONDS)
                return True
            except Refusal as refusal:
                if refusal.their_status == 404:
                    create(self.run, self.container, self.path)
                    continue
                if refusal.their_status != 409:
                    raise
            if time.monotonic() >= give_up:
                return False
            self.run.sleep(_POLL_SECONDS)

    @contextlib.contextmanager
    def held(self) -> Iterator[dict[str, Any]]:
        """Keeps an acquired lease alive, and gives the record."""
        threading.Thread(target=self._keep_alive, daemon=True).start()
        self.run.guards.append(self.confirm)
        try:
            yield read(self.run, self.container, self.path)
        finally:
            self.run.guards.remove(self.confirm)
            self._released.set()
            with contextlib.suppress(Failure):  # it lapses by itself
                self.container.call(brief_run(2), self._client.release)

    def _keep_alive(self) -> None:
        while not self._released.wait(_RENEW_SECONDS):
            try:
                self._renew(brief_run(LEASE_SECONDS))
            except Failure as failure:
                # An outage is no proof of loss, and nothing is published without a renewal.
                if failure.code == "LeaseLost" and not self._released.is_set():
                    return self.run.stop(failure)
        return None

    def confirm(self) -> None:
        if time.monotonic() - self._renewed > _JUST_RENEWED:
            self._renew(self.run)

    def _renew(self, run: Run) -> None:
        asked = time.monotonic()
        self._as_holder(run, self._client.renew)
        self._renewed = asked

    def _as_holder(self, run: Run, method: Callable[..., T], *args: Any, **options: Any) -> T:
        try:
            return self.container.call(run, method, *args, **options)
        except Refusal as refusal:
            if refusal.their_status in (404, 409, 412):
                raise lease_lost() from None
            raise

    def save(self, value: dict[str, Any], run: Run | None = None) -> None:
        data = orjson.dumps({"version": FORMAT_VERSION} | value)
        self._as_holder(run or self.run, self._blob.upload_blob, data, overwrite=True, lease=self._id)


@contextlib.contextmanager
def locked_state(run: Run, path: str) -> Iterator[tuple[Lease, dict[str, Any]]]:
    """Saved state, once any other run on it has ended."""
    lease = Lease(run, host_container(STATE), path)
    lease.acquire(wait=float("inf"))
    with lease.held() as value:
        yield lease, value
