"""Jobs on SharePoint and on files, whose sources change or throttle between workers."""

import itertools
import time

import pytest

from sandbox.graph import throttled
from sandbox.sharepoint import HOST
from tests.formats.test_native_types import file_of
from tests.memory_storage import in_memory
from tests.operations.test_export_files_moves import ARCHIVE, BAD_AFTER_ROWS, QUARANTINE
from tests.table_support import parquet

pytestmark = in_memory
SITE = f"https://{HOST}/sites/Finance"


def drive(job, between=lambda _: None, most=8):
    while job.work():
        between(job.slices)
        assert job.slices < most, f"not ended after {job.slices} workers: {job.status().json()['progress']}"
    return job.status().json()


def wide_list(sharepoint, library, items):
    """Past 12 lookups, each item is asked for through $batch."""
    tasks = sharepoint.add_list(library.site, "T", "T")
    for n in range(13):
        tasks.add_column(f"L{n}", lookup={})
    for n in range(items):
        tasks.add(Title=f"t{n}")
    return tasks


@pytest.mark.slow
@pytest.mark.parametrize("move", [("b/y/3.csv", "a/x/3.csv"), ("b/y", "a/x/y")], ids=["file", "folder"])
@pytest.mark.parametrize("delta", ["answers", "is refused", "is refused later"])
def test_what_moves_while_the_job_sleeps_is_not_lost(queued, sharepoint, library, graph, lake, move, delta):
    library.delta.is_refused = delta == "is refused"
    for path in ["a/x/1", "a/x/2", "b/y/3", "b/y/4"]:
        library.put(f"{path}.csv", f"id\n{path[-1]}\n".encode())
    b = library.find("b").id
    graph.fail(lambda one: b in one.path and not time.sleep(0.3), throttled(7200), times=1)  # a/x is listed by then
    job = queued({"url": f"{SITE}/Dokumente", "sink": lake.file("o.jsonl")}, "ExportFiles")
    assert job.work()
    library.move(*move)
    library.delta.is_refused = delta != "answers"
    reply = drive(job)
    assert sorted(row["id"] for row in lake.lines("o.jsonl")) == list("1234"), reply["warnings"]


@pytest.mark.parametrize("wait", [60, 0.01], ids=["long wait", "short wait after the slice"])
def test_a_throttled_job_gets_through_its_batches(queued, sharepoint, library, graph, lake, monkeypatch, wait):
    wide_list(sharepoint, library, 100)
    sharepoint.longest_page, turns = 50, itertools.count(1)
    if wait < 1:  # the batches take longer than a slice
        monkeypatch.setenv("JOB_SLICE_SECONDS", "0.25")
        graph.fail(lambda one: one.method == "POST" and time.sleep(0.075), None)
    graph.fail(lambda one: one.method == "POST" and next(turns) % 5 == 0, throttled(wait))  # 10 batches are needed
    request = {"url": f"{SITE}/Lists/T", "incremental": True, "runId": "r", "sink": lake.file("{runId}.jsonl")}
    assert drive(queued(request, "ExportSharePointList"), most=20)["ok"] and len(lake.lines("r.jsonl")) == 100


def test_deleting_an_item_that_was_already_read_does_not_fail_the_job(queued, sharepoint, library, graph, lake):
    tasks, turns = wide_list(sharepoint, library, 20), itertools.count(1)
    graph.fail(lambda one: f"{tasks.id}/items" in one.path and next(turns) % 7 == 0, throttled(7200))
    job = queued({"url": f"{SITE}/Lists/T", "sink": lake.file("o.jsonl")}, "ExportSharePointList")
    reply = drive(job, tasks.remove, most=10)
    assert reply["ok"], reply["error"]


def test_a_slow_listing_and_one_live_file_still_end(queued, files, storage, monkeypatch):
    monkeypatch.setenv("JOB_SLICE_SECONDS", "0.2")
    request = files.request({"a.csv": "id\n1\n", "b.csv": "id\n2\n", "live.csv": "id\n0\n"}, "o.jsonl", {})
    storage.fail(lambda one: one.query.get("comp") == "list", lambda one, handler: time.sleep(0.25) or handler(one))
    assert drive(queued(request, "ExportFiles"), lambda n: files.put({"live.csv": f"id\n{n}\n"}))["ok"]


def test_pages_that_are_tables_keep_their_types_from_worker_to_worker(queued, api, lake, short_slices):
    pages = [
        file_of({"id": [2 * n, 2 * n + 1], "ratio": [0.5, float("inf")]}, row_group_size=1 + n % 2) for n in range(4)
    ]
    server = api(*pages)
    pagination = {"type": "page", "parameter": "page", "start": 1, "stopStatuses": [404]}
    job = queued({"url": server.url, "pagination": pagination, "sink": lake.file("out.parquet")})
    assert job.succeed()["rowsRead"] == 8 and job.slices > 1
    assert parquet(lake.read("out.parquet")).to_pydict() == {"id": list(range(8)), "ratio": [0.5, float("inf")] * 4}


@pytest.mark.slow
def test_a_bad_file_stays_set_aside_from_worker_to_worker(queued, files, lake, storage, monkeypatch):
    monkeypatch.setenv("JOB_SLICE_SECONDS", "0.1")
    files.put({f"{n}.csv": f"id,v\n{n},x\n" for n in "1245"} | {"3.zip": BAD_AFTER_ROWS})
    storage.fail(lambda one: one.method == "GET" and "/in/" in one.path and time.sleep(0.1), None)
    load = {"incremental": True, "concurrency": 1, "runId": "r", "sink": lake.file("{runId}.jsonl")}
    job = queued(lake.at("in") | load | ARCHIVE | QUARANTINE, "ExportFiles")
    assert drive(job, most=20)["filesSetAside"] == 1 and job.slices > 1
    assert [row["id"] for row in lake.lines("r.jsonl")] == list("1245")
    assert lake.names() == ["bad/3.zip", "bad/3.zip.error.txt", *(f"in/done/{n}.csv" for n in "1245"), "r.jsonl"]
