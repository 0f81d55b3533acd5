"""`GET /api/Today`, the latest runs behind it, and `GET /api/Runs/{id}`."""

import base64
import dataclasses
import threading
import uuid
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import requests

from factotum.core.run import Run
from factotum.jobs import recent, record, timer
from factotum.jobs.record import Job
from sandbox.server import Response
from sandbox.sharepoint import HOST
from tests.jobs.conftest import work_off
from tests.jobs.schedules.conftest import exporting
from tests.jobs.schedules.daily import Daily
from tests.memory_storage import in_memory

pytestmark = pytest.mark.slow


@pytest.fixture
def get(app, jobs):
    def get(route):
        response = requests.get(f"{app.url}/api/{route}")
        assert response.ok, response.text
        return response.json()

    return get


@pytest.fixture
def today(get):
    return lambda: {load["name"]: load for load in get("Today")["loads"]}


@pytest.fixture
def source(api):
    """An API that has two rows, unless it is told to break."""
    server = api(lambda _: Response(404) if server.is_broken else [{"id": 1}, {"id": 2}])
    server.is_broken = False
    return server


@pytest.fixture
def call(app, source):
    """Run an entry, and any job that it queues."""

    def call(name="orders", *, fails=False, **of_run):
        source.is_broken = fails
        app.post("RunSaved", {"name": name, "runId": uuid.uuid4().hex} | of_run), work_off()
        source.is_broken = False

    return call


def states(load):
    return [run["state"] for run in load["runs"]]


@in_memory
def test_a_failure_comes_first_until_a_success_follows_it(save, source, lake, call, today, get):
    save(**dict.fromkeys(("a", "orders", "z"), exporting(source, lake, sink=lake.file("same.jsonl"))))
    call("a"), call(fails=True)
    loads = today()
    assert list(loads) == ["orders", "a", "z"] and loads["z"]["runs"] == []
    attention = loads["orders"]["attention"]
    assert attention["problem"] == "failed" and "404" in attention["message"]
    assert get(f"Runs/{attention['run']}")["reply"]["error"]["message"] == attention["message"]
    call()
    loads = today()
    assert list(loads) == ["a", "orders", "z"] and loads["orders"]["attention"] is None
    sizes = [(run["state"], run["size"], run["unit"]) for run in loads["orders"]["runs"]]
    assert sizes == [("succeeded", 2, "rows"), ("failed", 0, "rows")]


@in_memory
def test_neither_a_waiting_job_nor_a_dry_run_clears_a_failure(app, save, source, lake, call, today, get):
    save(orders=exporting(source, lake))
    call(fails=True)
    app.post("RunSaved", {"name": "orders", "async": True, "dryRun": True})
    assert states(today()["orders"]) == ["failed"] and work_off() == 1
    assert get(f"Runs/{get('Runs')['runs'][0]['id']}")["rerun"] is None  # which would write
    app.post("RunSaved", {"name": "orders", "async": True})
    load = today()["orders"]
    assert (states(load), load["attention"]["run"]) == (["queued", "failed"], load["runs"][1]["id"])
    waiting = get(f"Runs/{load['runs'][0]['id']}")
    assert (waiting["reply"], waiting["rerun"]) == (None, None)
    requests.delete(waiting["statusUrl"]), work_off()
    assert "cancelled" in today()["orders"]["attention"]["message"]


@in_memory
def test_invalid_and_disabled_entries_and_an_unreadable_file(save, source, lake, call, today, get):
    entry = exporting(source, lake)
    save(a=entry, orders=entry)
    call("a", fails=True), call(fails=True)
    file = save(a=entry | {"enabled": False}, orders=exporting(source, lake, url="${API}"))
    orders, disabled = today().values()
    assert (orders["attention"]["problem"], orders["attention"]["run"], orders["operation"]) == (
        "invalid",
        None,
        "ExportApi",
    )
    assert "VAR_API" in orders["attention"]["message"] and disabled["attention"] is None
    file.write_text("[{")
    assert "cannot be read" in get("Today")["fileProblem"] and list(today()) == ["a", "orders"]


@in_memory
def test_a_load_is_its_entry_or_its_load_name_or_its_first_sink(app, save, source, lake, writable_library, call, today):
    request = exporting(source, lake, runId="r", sink=lake.file("out/{yyyy}.jsonl"))["request"]
    lake.put("in/a.csv", data=b"id\n1\n")
    incremental = lake.at("in", incremental=True, loadName="drops", sink=lake.file("all/{runId}.csv"))
    save(orders={"operation": "ExportFiles", "request": incremental})
    call()
    app.ok("ExportFiles", incremental | {"loadName": "unrecorded", "sink": lake.file("other/{timestamp}.csv")})
    for run_id in "ab":
        app.ok("ExportApi", request | {"runId": run_id})
    app.ok("ExportApi", request | {"sink": {"url": f"https://{HOST}/sites/Finance/Shared Documents/a.xlsx"}})
    app.ok("CopyFiles", lake.at("in", sink=lake.at("copy"), runId="r"))
    app.ok("GetMetadata", lake.at("in", runId="r"))
    container, loads = lake.client.container_name, today()
    assert {name: (load["isNamed"], [run["unit"] for run in load["runs"]]) for name, load in loads.items()} == {
        "orders": (True, ["rows"]),
        "unrecorded": (True, []),
        f"ExportApi to {container}/out/{{yyyy}}.jsonl": (False, ["rows", "rows"]),
        "ExportApi to sites/Finance/Shared Documents/a.xlsx": (False, ["rows"]),
        f"CopyFiles to {container}/copy": (False, ["files"]),
        "GetMetadata": (False, ["items"]),
    }
    assert loads["orders"]["lastSuccess"] and loads["unrecorded"]["lastSuccess"]


@pytest.fixture
def daily(app, schedule, api, lake, monkeypatch):
    return Daily(app, schedule, api, lake.file("{dd}.jsonl"), monkeypatch)


@in_memory
def test_a_scheduled_entry_that_is_also_called(app, daily, today, get):
    def call(day):
        app.post("RunSaved", {"name": daily.name, "runId": f"r{day}", "runTime": f"2026-01-{day}"})
        attention = today()[daily.name]["attention"]
        return attention and get(f"Runs/{attention['run']}")["run"]["runTime"][:10]

    daily.bad_days = {2, 21}
    daily.tick(1, 2)
    assert call(20) == call(21) == "2026-01-02"  # no call makes up for an occurrence
    daily.run(dismiss=True, runTime="2026-01-02")
    assert (call(21), call(22)) == ("2026-01-21", "2026-01-21")
    daily.bad_days = set()
    assert call(21) is None
    daily.bad_days = {3}
    daily.tick(3), daily.run(dismiss=True, runTime="2026-01-03")
    assert today()[daily.name]["attention"] is None


def rerun(app, get, run):
    """Follow a run's `rerun`, and return the newest run."""
    repeat = get(f"Runs/{run['id']}")["rerun"]
    assert app.post(repeat["route"], repeat["body"]).status_code == 202 and work_off() == 1
    return get("Runs")["runs"][0]


@in_memory
@pytest.mark.parametrize("of_run", [{}, {"async": True}, {"runTime": "2026-01-02T03:04:05.1234567+02:00"}])
def test_a_rerun_is_the_same_job(app, save, source, lake, call, get, empty_database, of_run):
    db = empty_database("sqlite")
    save(orders=exporting(source, lake, sink=db.sink("append", autoCreate=True)))
    call(fails=True, runId="r", **of_run)
    (failed,) = get("Runs")["runs"]
    again = rerun(app, get, failed)
    assert (again["state"], again["jobId"], again["runTime"]) == ("succeeded", failed["jobId"], failed["runTime"])
    call(runId="r", **of_run)  # the pipeline's own retry
    assert len(db.rows()) == 2
    shown = get(f"Runs/{again['id']}")
    assert (shown["run"], shown["reply"]["rowsRead"], shown["rerun"]) == (again, 2, None)
    assert requests.get(shown["statusUrl"]).json() == shown["reply"]
    earlier = get(f"Runs/{failed['id']}")
    assert [earlier[key] for key in ("run", "reply", "statusUrl", "rerun")] == [failed, None, None, None]


@in_memory
def test_a_rerun_of_a_job_with_no_run_id_keeps_its_time(app, save, source, lake, call, get):
    save(orders=exporting(source, lake))
    call(fails=True, runId=None, **{"async": True})
    (failed,) = get("Runs")["runs"]
    again = rerun(app, get, failed)
    assert (again["state"], again["runTime"]) == ("succeeded", failed["runTime"])


@in_memory
@pytest.mark.parametrize("cron", ["0 2 * * *", None])
def test_a_rerun_of_an_occurrence_or_a_backfilled_day_is_the_same_job(app, daily, get, today, lake, cron):
    daily.edit(cron)
    daily.bad_days = {2}
    daily.run(runTime="2026-01-02")
    (failed,) = get("Runs")["runs"]
    daily.bad_days = set()
    assert rerun(app, get, failed)["jobId"] == failed["jobId"] and lake.names() == ["02.jsonl"]
    assert today()[daily.name]["attention"] is None


@in_memory
def test_a_request_that_is_not_saved_has_no_rerun_and_a_wrong_id_is_a_404(app, lake, get):
    app.ok("GetMetadata", lake.at(runId="r"))
    (run,) = get("Runs")["runs"]
    assert get(f"Runs/{run['id']}")["rerun"] is None
    for wrong in ("x", run["jobId"], f"{run['id']}1", f"{'0' * 13}-{'a' * 32}-1", "..%2Fall"):
        response = requests.get(f"{app.url}/api/Runs/{wrong}")
        assert (response.status_code, response.json()["error"]["code"]) == (404, "JobNotFound")


def packed(data):
    return {"load": base64.b64encode(zlib.compress(data)).decode()}


@pytest.mark.parametrize("metadata", [{}, {"load": "x"}, {"load": "abcd"}, packed(b"[1]"), packed(b'{"version": 2}')])
def test_damaged_recent_runs_stop_nothing_and_start_again(app, save, source, lake, jobs, call, today, get, metadata):
    save(orders=exporting(source, lake))
    call()
    (blob,) = jobs.list_blobs(recent.PREFIX)
    jobs.upload_blob(blob.name, b"", overwrite=True, metadata=metadata)
    assert blob.name in get("Today")["warnings"][0]
    app.ok("RunSaved", {"name": "orders", "runId": "r"})
    assert (states(today()["orders"]), get("Today")["warnings"]) == (["succeeded"], [])
    assert list(record.list_pending_ids(Run())) == []


def test_recent_runs_that_cannot_be_written_hold_nothing_up(app, save, source, lake, jobs, call, today):
    save(orders=exporting(source, lake))
    call()
    (blob,) = jobs.list_blobs(recent.PREFIX)
    lease = jobs.get_blob_client(blob.name).acquire_lease()
    app.ok("RunSaved", {"name": "orders", "runId": "r"})
    app.post("Schedules/orders/run", {"from": "2026-01-01", "to": "2026-01-02", "concurrency": 1})
    assert [work_off() for _ in range(3)] == [1, 1, 0]
    call(fails=True)
    shown = today()["orders"]
    assert states(shown) == ["failed"] + ["succeeded"] * 4 and shown["attention"]
    lease.release()
    timer.recover(Run(), datetime.now(UTC))
    assert (today()["orders"], list(record.list_pending_ids(Run()))) == (shown, [])


def test_runs_that_end_at_once_are_all_kept_up_to_the_limit(jobs, today):
    jobs.create_container()
    start, ready = datetime.now(UTC), threading.Barrier(8)
    times = [(start - timedelta(seconds=n)).isoformat() for n in range(24)]
    ended = [
        Job(uuid.uuid4().hex, "ExportApi", None, at, False, state="succeeded", since=at, entry="a") for at in times
    ]
    ended[1] = dataclasses.replace(ended[1], state="failed", reply='{"error": {"code": "X", "message": "Old."}}')

    def add(job):
        ready.wait()
        recent.add(Run(), job)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, ended))
    recent.add(Run(), ended[1])
    load = today()["a"]
    assert [run["id"].split("-")[1] for run in load["runs"]] == [job.id for job in ended[: recent.MAX_RUNS]]
    assert load["attention"] is None


@in_memory
def test_a_loads_runs_outlive_their_records_for_a_month(app, save, source, lake, call, today, monkeypatch):
    save(orders=exporting(source, lake))
    call(), app.ok("GetMetadata", lake.at(runId="r"))
    for days, expected in ((32, {"orders": ["succeeded"]}), (41, {"orders": []})):
        later = datetime.now(UTC) + timedelta(days=days)
        monkeypatch.setattr("factotum.jobs.today.now", lambda at=later: at)
        timer.expire(Run(), later)
        assert {name: states(load) for name, load in today().items()} == expected


def test_today_sends_no_request_for_each_schedule(save, source, lake, host_storage, today):
    names = [uuid.uuid4().hex for _ in range(6)]
    save(**dict.fromkeys(names, exporting(source, lake) | {"schedule": "* * * * *"}))
    timer.tick(), work_off()
    host_storage.requests.clear()
    assert states(today()[names[0]]) == ["succeeded"]
    assert [request.query.get("comp") for request in host_storage.requests] == ["list"] * 4


def dated(source, lake, kind="file", **entry):
    table = {"connection": "dw", "table": "Items", "writeBehavior": "append", "autoCreate": True}
    sink = table if kind == "append" else lake.file("{yyyy}-{MM}-{dd}.csv")
    request = {"url": source.url, "pagination": "none", "sink": sink}
    return {"operation": "ExportApi", "request": request} | entry


@pytest.mark.parametrize("kind", ["file", "append"])
def test_a_failed_day_needs_attention_until_that_day_is_loaded(
    save, source, lake, call, today, get, empty_database, kind
):
    empty_database("sqlite")
    save(orders=dated(source, lake, kind))
    first, second, third = (f"2026-03-0{day}T00:00:00Z" for day in (1, 2, 3))
    call(runTime=first, fails=True), call(runTime=second, fails=True), call(runTime=third)
    attention = today()["orders"]["attention"]
    assert attention["runTimes"] == [second, first]
    assert get(f"Runs/{attention['run']}")["rerun"]["body"]["runTime"] == second

    call(runTime=second)
    assert today()["orders"]["attention"]["runTimes"] == [first]
    assert get(f"Runs/{attention['run']}")["rerun"] is None  # it would load that day twice
    call(runTime=first)
    assert today()["orders"]["attention"] is None


def test_a_saved_run_is_recorded_without_a_run_id(app, save, source, lake, today):
    save(orders=dated(source, lake))
    source.is_broken = True
    app.fails("RunSaved", {"name": "orders"}, 404)
    assert today()["orders"]["attention"]["problem"] == "failed"


@pytest.mark.parametrize("is_local", [False, True])
def test_a_backfill_of_a_day_fills_in_that_day(app, save, source, lake, jobs, is_local):
    save(orders=dated(source, lake, timeZone="Europe/Berlin", localPlaceholders=is_local))
    assert app.post("Schedules/orders/run", {"from": "2026-03-10", "to": "2026-03-10"}).status_code == 202
    work_off()
    assert lake.names() == ["2026-03-10.csv"]
