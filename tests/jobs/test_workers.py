"""Real workers, which are killed, share a disk, or share a backfill."""

import hashlib
import json
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from azure.storage.blob import BlobLeaseClient

from factotum.clients.storage import overflow
from factotum.jobs import timer
from sandbox.server import Response
from tests.support import IS_THOROUGH, eventually, poll

PAGES, KILLS, DAYS = (1000, 10, 31) if IS_THOROUGH else (100, 3, 9)


def part_names(job):
    return list(job.container.list_blob_names(name_starts_with="parts/"))


def has_saved_since(job, nanoseconds):
    """Say whether a part was written after that time, or so long has passed that nothing can have been unsaved."""
    newest = int(part_names(job)[-1].rpartition("/")[2].partition("-")[0])
    return newest > nanoseconds or time.time_ns() - nanoseconds > 3e9


@pytest.mark.slow
def test_a_long_job_that_is_killed_again_and_again_equals_a_clean_run(queued, spawn, export, api, lake, monkeypatch):
    monkeypatch.setenv("CHECKPOINT_SECONDS", "0.2")
    stop_at, reached = [PAGES + 1], threading.Event()

    def handle(request):
        page = int(request.query.get("p", 1))
        if page >= stop_at[0]:
            reached.set()
            return Response(503, headers={"Retry-After": "20"})
        rows = [{"id": page * 3 + n, "price": page / 8} for n in range(3)]
        return {"results": rows, "count": 3 * PAGES, "next": f"/items?p={page + 1}" if page < PAGES else None}

    server = api(handle)
    clean = export.file(server, "clean.csv")
    server.requests.clear()
    job = queued(export.request(server, "out.csv"))
    for kill in range(1, KILLS + 1):
        stop_at[0], parts = kill * PAGES // (KILLS + 1), len(part_names(job))
        reached.clear()
        _, process = spawn()
        assert reached.wait(60), job.status().text
        stalled_at = time.time_ns()
        eventually(lambda parts=parts: len(part_names(job)) > parts)
        eventually(lambda stalled_at=stalled_at: has_saved_since(job, stalled_at))
        # The record notes the progress a little later. Without that, five deaths would end the job.
        eventually(lambda: json.loads(job.stored("records/")[0])["attempts"] == 0)
        process.kill(), process.wait()
        BlobLeaseClient(job.container.get_blob_client(f"records/{job.id}.json")).break_lease(0)
        timer.tick()
    stop_at[0] = PAGES + 1
    spawn()
    assert poll(job.location).json()["rowsRead"] == 3 * PAGES and lake.read("out.csv") == clean
    # Besides the request that was cut off, a worker asks again for the page before it.
    assert len(server.requests) <= PAGES + 3 * KILLS
    eventually(lambda: list(job.container.list_blobs("parts/")) == [])  # they go just after the end is recorded


def noise(number):
    return hashlib.shake_128(str(number).encode()).hexdigest(5000)


@pytest.mark.slow
def test_j2_four_exports_of_ten_times_the_disk_all_finish(queued, host_storage, worker, export, api, lake, monkeypatch):
    def handle(request):
        page = int(request.query.get("p", 0))
        rows = [{"id": number, "text": noise(number)} for number in range(page * 50, page * 50 + 50)]
        return {"results": rows, "next": f"/items?p={page + 1}" if page < 3 else None}

    server = api(handle)
    monkeypatch.setenv("TEMP_DISK_MB", "0.1")  # each export has 1 MB that cannot be compressed
    monkeypatch.setattr("factotum.table.collect._KEPT_BYTES", 0)
    monkeypatch.setattr(overflow, "SEGMENT", 200_000)
    started = [queued(export.request(server, f"{n}.csv")) for n in range(4)]
    assert [poll(job.location).status_code for job in started] == [200] * 4
    expected = "".join(["id,text\r\n", *(f"{number},{noise(number)}\r\n" for number in range(200))]).encode()
    assert all(lake.read(f"{n}.csv") == expected for n in range(4))
    assert len({sent.path for sent in list(host_storage.requests) if "/overflow/" in sent.path}) >= 4
    eventually(lambda: not list(started[0].container.list_blobs("overflow/")))


@pytest.mark.slow
def test_a_backfill_on_three_workers_writes_each_day_once(app, spawn, schedule, api, lake):
    running, most, lock = Counter(), Counter(), threading.Lock()

    def handle(request):
        with lock:
            running["now"] += 1
            most["now"] = max(most["now"], running["now"])
        threading.Event().wait(0.2)
        with lock:
            running["now"] -= 1
        return [{"day": request.query["day"]}]

    server, name = api(handle), uuid.uuid4().hex
    request = {"url": server.url, "params": {"day": "{runTime:yyyy-MM-dd}"}, "pagination": "none"}
    schedule("0 2 * * *", name=name, operation="ExportApi", request=request | {"sink": lake.file("{MM}-{dd}.jsonl")})
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: spawn(), range(3)))
    range_ = {"from": "2026-01-01", "to": f"2026-01-{DAYS:02}", "concurrency": 3}
    listed = requests.post(f"{app.url}/api/Schedules/{name}/run", json.dumps(range_)).json()["jobs"]
    assert [poll(job["statusUrl"]).status_code for job in listed] == [200] * DAYS
    days = [f"2026-01-{day:02}" for day in range(1, DAYS + 1)]
    assert sorted(one.query["day"] for one in server.requests) == days and most["now"] <= 3
    assert [lake.lines(blob) for blob in lake.names()] == [[{"day": day}] for day in days]
