"""`windows` and `values` give every record once, in order."""

import itertools
import threading
import time
import uuid
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from sandbox.server import Response, json_response
from tests.graph_support import IncrementalReader, LocalExporter, ids

pytestmark = pytest.mark.many_runs
START = datetime(2026, 1, 1, tzinfo=UTC)
RANGE = {"from": "{windowStart}", "before": "{windowEnd}"}
THREE_DAYS = {"start": "2026-01-01", "end": "2026-01-04", "step": "1d"}


@pytest.fixture
def export(world, tmp_path):
    return LocalExporter("ExportApi", tmp_path)


@pytest.fixture
def events(serve):
    """One every two hours, five to a page. `before` leaves out its time, and `to` includes it."""
    rows = [{"id": n, "at": f"{START + timedelta(hours=2 * n):%Y-%m-%dT%H:%M:%SZ}"} for n in range(120)]

    def answer(request):
        query = request.query
        found = [row for row in rows if query.get("from", "") <= row["at"] < query.get("before", "9")]
        found = [row for row in found if row["at"] <= query.get("to", "9")]
        page = int(query.get("page", 1))
        return json_response({"items": found[page * 5 - 5 : page * 5], "page": page, "total": len(found)})

    server = serve(answer)
    server.rows = rows
    return server


def spans(server):
    return sorted({(request.query["from"], request.query["before"]) for request in server.requests})


def test_windows_are_paged_and_come_in_order_however_slow_the_first(events, export):
    events.fail(lambda r: r.query["from"].startswith("2026-01-01"), lambda r, handle: time.sleep(0.1) or handle(r))
    windows = THREE_DAYS | {"end": "2026-01-07T05:00:00Z"}
    assert ids(export.rows(url=events.url, params=RANGE, windows=windows)) == list(range(75))
    assert export.reply["paging"]["reads"] == 7


def test_no_more_than_four_are_read_at_once(events, export):
    lock, open_now, most, two_are_open = threading.Lock(), [], [], threading.Event()

    def watch(request, handle):
        with lock:
            open_now.append(request.query["from"])
            most.append(len(set(open_now)))
        if max(most) > 1:
            two_are_open.set()
        two_are_open.wait(10)
        time.sleep(0.03)  # gives a fifth read the time to start
        with lock:
            open_now.remove(request.query["from"])
        return handle(request)

    events.faults.append(watch)
    export.rows(url=events.url, params=RANGE, windows=THREE_DAYS | {"step": "6h"})
    assert 2 <= max(most) <= 4


@pytest.mark.parametrize(
    ("windows", "zone", "edges"),
    [
        ({"start": "2025-12-31", "end": "2026-03-31", "step": "1M"}, "UTC", ["12-31T00", "01-31T00", "02-28T00", "03-31T00"]),
        ({"start": "2026-03-28", "end": "2026-03-30", "step": "1d"}, "Europe/Berlin", ["03-27T23", "03-28T23", "03-29T22"]),
        ({"start": "{runTime-2d:yyyy-MM-dd}", "step": "1d"}, "UTC", ["01-03T00", "01-04T00", "01-05T00"]),
    ],
)  # fmt: skip
def test_edges_follow_the_calendar(events, export, windows, zone, edges):
    export.rows(url=events.url, params=RANGE, windows=windows, timeZone=zone, runTime="2026-01-05T09:00:00Z", minRows=0)
    assert [(start[5:13], end[5:13]) for start, end in spans(events)] == list(itertools.pairwise(edges))


def test_an_api_that_includes_the_end_or_ignores_the_dates_is_red(events, export):
    for params in ({"from": "{windowStart}", "to": "{windowEnd}"}, {"unknown": "{windowStart}"}):
        assert "earlier window too" in export.fails(422, url=events.url, params=params, windows=THREE_DAYS)
    params = {"from": "{windowStart}", "to": "{windowEnd-1s}"}
    assert ids(export.rows(url=events.url, params=params, windows=THREE_DAYS)) == list(range(36))


def test_one_failed_window_fails_the_run(events, export):
    events.fail(lambda request: request.query["from"].startswith("2026-01-03"), Response(400))
    assert "the window from 2026-01-03" in export.fails(502, url=events.url, params=RANGE, windows=THREE_DAYS)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"windows": THREE_DAYS}, "needs {windowStart}"),
        ({"windows": THREE_DAYS | {"step": "1s"}, "params": RANGE}, "over 10,000"),
        ({"windows": THREE_DAYS | {"end": "2025-01-01"}, "params": RANGE}, "before its end"),
        ({"windows": THREE_DAYS | {"step": "6h"}, "params": {"from": "{windowStart:yyyy-MM-dd}"}}, "cannot tell"),
        ({"values": {"region": ["eu"]}}, "is not in the url"),
        ({"values": {"region": ["eu", "eu"]}, "params": {"r": "{region}"}}, "twice"),
        ({"values": {"region": []}, "params": {"r": "{region}"}}, "values.region"),
        ({"values": {"region": ["eu"]}, "params": {"r": "{region}", "s": "{regoin}"}}, "not a placeholder"),
    ],
)
def test_a_request_that_would_miss_or_double_rows_is_refused(events, export, options, said):
    assert said in export.fails(400, url=events.url, **options)
    assert not events.requests


def test_values_and_the_window_go_on_the_rows(api, export):
    server = api(lambda request: {"items": [{"path": request.path}], "next": None})
    text = export.file(
        "out.csv",
        url=server.url + "/{region}/{size}/{windowStart:dd}",
        values={"region": ["eu", "us"], "size": [1]},
        windows=THREE_DAYS | {"end": "2026-01-03"},
        additionalColumns={"day": "{windowStart:yyyy-MM-dd}"},
    )
    assert text.decode().replace('"', "").split() == [
        "region,size,path,day",
        "eu,1,/eu/1/01,2026-01-01",
        "us,1,/us/1/01,2026-01-01",
        "eu,1,/eu/1/02,2026-01-02",
        "us,1,/us/1/02,2026-01-02",
    ]


@pytest.fixture
def load(app, lake):
    """Runs an incremental load through the app, with its saved state."""

    def run(server, **options):
        request = {"url": server.url, "sink": lake.file("{runId}.jsonl"), "runId": (name := uuid.uuid4().hex)}
        reply = app.post("ExportApi", request | options).json()
        return lake.lines(f"{name}.jsonl") if reply["ok"] else reply["error"]["code"]

    return run


@pytest.fixture
def read(world):
    """Runs an incremental read of the source alone."""
    reader = IncrementalReader("ExportApi")
    return lambda server, **options: reader.read(url=server.url, **options)


def test_incremental_windows_carry_on_from_the_last_one_finished(events, load):
    def run(run_time, **more):
        windows = {"start": "{runTime-2d:yyyy-MM-dd}", "step": "1d"}
        return load(events, params=RANGE, windows=windows, incremental=True, runTime=run_time, **more)

    assert ids(run("2026-01-03T09:00:00Z")) == list(range(24))
    assert run("2026-01-03T23:00:00Z") == []
    broken_days = ["2026-01-04"]
    events.fail(lambda request: request.query["from"][:10] in broken_days, Response(400), times=9)
    assert run("2026-01-05T01:00:00Z") == "SourceRefused"
    broken_days.clear()
    assert ids(run("2026-01-09T01:00:00Z")) == list(range(24, 96))
    assert ids(run("2026-01-09T01:00:00Z", reset=True)) == list(range(72, 96))


def test_a_window_that_is_not_over_is_left_for_a_later_run(events, read):
    today = datetime.now(UTC).date()
    windows = {"start": str(today - timedelta(days=2)), "end": str(today + timedelta(days=5)), "step": "1d"}
    read(events, params=RANGE, windows=windows, incremental=True)
    assert len(spans(events)) >= 2
    assert spans(events)[-1][1] <= datetime.now(UTC).isoformat()


def test_each_value_has_its_own_watermark(api, load):
    rows = {"eu": [1, 50], "us": [1, 2], "asia": [1]}

    def answer(request):
        versions = [n for n in rows[request.query["r"]] if n > int(request.query.get("since", 0))]
        return {"items": [{"version": n} for n in versions], "next": None}

    def run(*regions):
        cursor = {"cursorField": "version", "parameter": "since"}
        found = load(server, params={"r": "{region}"}, values={"region": regions}, incremental=cursor)
        return [(row["region"], row["version"]) for row in found]

    server = api(answer)
    assert run("eu", "us") == [("eu", 1), ("eu", 50), ("us", 1), ("us", 2)]
    rows["us"].append(3)
    assert run("asia", "eu", "us") == [("asia", 1), ("us", 3)]


def test_in_an_upsert_the_later_window_wins(app, api, empty_database):
    server = api(lambda request: {"items": [{"id": 1, "seen": request.query["from"]}], "next": None})
    db = empty_database("sqlite")
    sink = db.sink("upsert", keys="id", autoCreate=True)
    app.ok("ExportApi", {"url": server.url, "params": RANGE, "windows": THREE_DAYS, "sink": sink})
    assert db.rows() == [(1, "2026-01-03T00:00:00Z")]


def test_a_start_that_moves_is_fixed_by_the_first_run(events, read):
    windows = {"start": "{runTime:yyyy-MM-dd}", "step": "1d"}
    nights = [
        read(events, params=RANGE, windows=windows, incremental=True, runTime=f"2026-01-0{day}T01:00:00Z")
        for day in (1, 2)
    ]
    assert list(map(ids, nights)) == [[], list(range(12))]


def test_an_overlap_with_the_run_before_is_red_and_so_is_another_zone(events, load):
    request = {"params": {"from": "{windowStart}", "to": "{windowEnd}"}, "windows": THREE_DAYS, "incremental": True}
    first = request | {"windows": THREE_DAYS | {"end": "2026-01-02"}}
    assert ids(load(events, **first)) == list(range(13))
    second = request | {"windows": THREE_DAYS | {"end": "2026-01-03"}}
    assert load(events, **second) == "WindowsOverlap"
    assert load(events, **second, timeZone="Asia/Tokyo") == "LoadDiffers"


def test_a_reset_of_one_value_leaves_the_others_where_they_are(events, load):
    request = {"params": RANGE | {"shop": "{shop}"}, "windows": THREE_DAYS, "incremental": True}
    assert len(load(events, **request, values={"shop": ["eu", "us"]})) == 72
    assert len(load(events, **request, values={"shop": ["eu"]}, reset=True)) == 36
    assert load(events, **request, values={"shop": ["eu", "us"]}) == []


@pytest.mark.parametrize("step", ["15m", "1h"])
def test_local_windows_pass_the_hour_that_comes_twice(api, read, step):
    times = [datetime(2025, 10, 25, 22, tzinfo=UTC) + timedelta(minutes=20 * n) for n in range(18)]
    rows = [{"id": n, "at": f"{at.astimezone(ZoneInfo('Europe/Berlin')):%d %H:%M}"} for n, at in enumerate(times)]
    happened = []
    server = api(
        lambda r: {"items": [one for one in happened if r.query["a"] <= one["at"] < r.query["b"]], "next": None}
    )
    request = {"params": {"a": "{windowStart:dd HH:mm}", "b": "{windowEnd:dd HH:mm}"}, "timeZone": "Europe/Berlin"}
    found = []
    for count in (8, 11, 18):
        happened[:], now = rows[:count], times[count - 1] + timedelta(minutes=20)
        windows = {"start": "2025-10-26", "step": step}
        found += read(server, **request, windows=windows, incremental=True, runTime=now.isoformat())
    assert sorted(ids(found)) == list(range(18))
