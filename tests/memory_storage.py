"""The app's host storage in memory, in place of the SDK's clients, for tests of rules that need many runs.

A run makes about 25 requests to the host storage, and on Azurite those are most of its cost. Tests of leases, faults,
workers and stored formats use Azurite. tests/jobs/test_memory_storage.py checks that both give the same answers.
"""

import base64
import contextlib
import dataclasses
import threading
import time
import uuid
from datetime import UTC, datetime
from functools import partial
from types import SimpleNamespace

import azure.storage.blob
import pytest
from azure.core.exceptions import HttpResponseError

from factotum.clients.storage import state
from factotum.jobs import queue, record


def refusal(status, code):
    error = HttpResponseError(code)
    error.response = SimpleNamespace(status_code=status, headers={"x-ms-error-code": code})
    error.status_code, error.error_code = status, code
    return error


class _Listing(list):
    """All the blobs are on one page."""

    def by_page(self, _marker=None):
        return _Pages(self)


class _Pages:
    continuation_token = None

    def __init__(self, blobs):
        self._pages = iter([blobs])

    def __iter__(self):
        return self

    def __next__(self):
        return next(self._pages)


class MemoryContainer:
    """Stands in for a ContainerClient. A lease lasts until it is released."""

    credential = None

    def __init__(self, name):
        self.container_name, self.blobs, self.leases, self.lock = name, {}, {}, threading.RLock()
        self.refuses = lambda name, data: False  # asked before each upload

    def get_blob_client(self, name):
        methods = ("upload_blob", "download_blob", "delete_blob", "get_blob_properties")
        return SimpleNamespace(memory=self, name=name, **{one: partial(getattr(self, one), name) for one in methods})

    def get_blob_properties(self, name, **_):
        if not (blob := self.blobs.get(name)):
            raise refusal(404, "BlobNotFound")
        return blob

    def download_blob(self, name, offset=0, length=None, **_):
        data = self.get_blob_properties(name).data[offset:][:length]
        return SimpleNamespace(readall=lambda: data)

    def upload_blob(self, name, data, *, overwrite=False, lease=None, metadata=None, **_):
        data = data.encode() if isinstance(data, str) else data
        with self.lock:
            if self.refuses(name, data):
                raise refusal(400, "")
            if name in self.blobs and not overwrite:
                raise refusal(409, "BlobAlreadyExists")
            self._check_lease(name, lease)
            facts = {"size": len(data), "last_modified": datetime.now(UTC), "etag": uuid.uuid4().hex}
            self.blobs[name] = SimpleNamespace(name=name, data=data, metadata=metadata or {}, **facts)

    def delete_blob(self, name, *, etag=None, **_):
        with self.lock:
            if etag not in (None, self.get_blob_properties(name).etag):
                raise refusal(412, "ConditionNotMet")
            self._check_lease(name, None)
            del self.blobs[name]

    def _check_lease(self, name, lease_id):
        if self.leases.get(name) != lease_id:
            raise refusal(412, "LeaseIdMismatchWithBlobOperation")

    def list_blobs(self, name_starts_with="", **_):
        with self.lock:
            return _Listing(self.blobs[name] for name in sorted(self.blobs) if name.startswith(name_starts_with))

    def walk_blobs(self, prefix, **_):
        rests = (blob.name.removeprefix(prefix).partition("/") for blob in self.list_blobs(prefix))
        return [SimpleNamespace(name=name) for name in dict.fromkeys(prefix + top + slash for top, slash, _ in rests)]

    def clear(self, prefix=""):
        for blob in self.list_blobs(prefix):
            self.delete_blob(blob.name)


class _Lease:
    def __init__(self, blob, lease_id):
        self._container, self._name, self._id = blob.memory, blob.name, lease_id

    def acquire(self, _seconds, **_):
        with self._container.lock:
            self._container.get_blob_properties(self._name)
            if self._container.leases.setdefault(self._name, self._id) != self._id:
                raise refusal(409, "LeaseAlreadyPresent")

    def renew(self, **_):
        if self._container.leases.get(self._name) != self._id:
            raise refusal(409, "LeaseIdMismatchWithLeaseOperation")

    def release(self, **_):
        with self._container.lock:
            self.renew()
            del self._container.leases[self._name]


class MemoryQueue:
    """Stands in for a QueueClient that only one thread reads."""

    def __init__(self):
        self._messages = []

    def create_queue(self, **_):
        """The queue always exists."""

    def send_message(self, text, *, visibility_timeout=None, **_):
        due = time.monotonic() + (visibility_timeout or 0)
        self._messages.append(SimpleNamespace(content=base64.b64encode(text.encode()).decode(), due=due))

    def peek_messages(self):
        return [message for message in self._messages if message.due <= time.monotonic()]

    receive_messages = peek_messages

    def delete_message(self, message):
        self._messages.remove(message)

    def clear_messages(self):
        self._messages.clear()

    def get_queue_properties(self, **_):
        return SimpleNamespace(approximate_message_count=len(self._messages))


@dataclasses.dataclass
class MemoryStorage:
    jobs: MemoryContainer
    state: MemoryContainer

    @contextlib.contextmanager
    def refusing_progress(self):
        """Refuse the write that moves an incremental load on, as if the run had died just before it."""
        self.state.refuses = lambda name, data: (
            name.startswith("incremental/") and b'"step"' in data and b'"publishing"' not in data
        )
        try:
            yield
        finally:
            self.state.refuses = lambda name, data: False


@pytest.fixture
def memory_storage(world, monkeypatch):
    """Give the app in this process an empty host storage in memory."""
    clients = {name: MemoryContainer(name) for name in (state.JOBS, state.STATE)}
    containers = {name: state.host_container(name) for name in clients}
    for name, container in containers.items():
        vars(container)["client"] = clients[name]
    messages, real_lease = MemoryQueue(), azure.storage.blob.BlobLeaseClient

    def make_lease(blob, lease_id=None):
        return (_Lease if hasattr(blob, "memory") else real_lease)(blob, lease_id)

    monkeypatch.setattr("factotum.clients.storage.state.host_container", containers.__getitem__)
    monkeypatch.setattr(azure.storage.blob, "BlobLeaseClient", make_lease)
    monkeypatch.setattr(queue, "_connect", lambda *_: messages)
    monkeypatch.setattr(record, "_app_keys", {})  # Azurite has another key
    return MemoryStorage(*clients.values())


in_memory = pytest.mark.usefixtures("memory_storage")


@pytest.fixture
def jobs(request, world):
    """The container of jobs: in memory if the test uses `memory_storage`, and otherwise on Azurite."""
    if "memory_storage" in request.fixturenames:
        return request.getfixturevalue("memory_storage").jobs
    return request.getfixturevalue("jobs")
