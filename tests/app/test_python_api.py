"""`factotum.run`: its replies and errors, its credential, and what it leaves in the caller's process."""

import _thread
import collections
import decimal
import enum
import json
import logging
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path, PureWindowsPath
from unittest import mock
from zoneinfo import ZoneInfo

import jwt
import pytest
from azure.core.credentials import AccessToken
from azure.storage.blob import generate_container_sas

import factotum
from factotum.app.startup import QUIET_LOGGERS
from factotum.clients import credentials
from factotum.clients.storage import state
from factotum.core import caller, settings
from factotum.core.errors import Failure
from sandbox.entra import Registration
from sandbox.proxy import Proxy
from sandbox.server import Response, json_response
from sandbox.tokens import TENANT
from tests.support import ROOT, Lake, eventually, paths, unescaped

ROWS = [{"id": 1}, {"id": 2}]


def error_of(operation, request, **options):
    with pytest.raises(factotum.Error) as raised:
        factotum.run(operation, request, **options)
    return raised.value


def export_request(server, lake, **more):
    return {"url": server.url, "pagination": "none", "sink": lake.file("out.jsonl")} | more


def test_the_public_names():
    script = "import sys, factotum; print(*[n for n in vars(factotum) if n[0] != '_'], *sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "shared", text=True).split()
    assert words[: words.index("sys")] == ["core", "Error", "run", "read"]  # importing the version sets `core`
    assert {"pydantic", "azure", "httpx", "factotum.app"}.isdisjoint(words)
    assert factotum.__all__ == ["Error", "__version__", "read", "run"]
    assert f'version = "{factotum.__version__}"' in (ROOT / "pyproject.toml").read_text()
    assert (Path(factotum.__file__).parent / "py.typed").exists()


def test_the_reply_is_the_one_that_the_app_sends(app, lake, api):
    lake.put("in/a")
    assert factotum.run("GetMetadata", lake.at("in")) == app.ok("GetMetadata", lake.at("in"))
    request = export_request(api(b'[{"big": 123456789012345678901234567890, "price": 1.5}]'), lake, dryRun=True)
    assert factotum.run("ExportApi", request)["sampleRows"] == app.ok("ExportApi", request)["sampleRows"]


def test_a_failure_is_an_error_that_can_be_pickled(app, lake, caplog):
    error = error_of("GetMetadata", lake.at("missing"))
    assert caplog.records == []
    for copy in (error, pickle.loads(pickle.dumps(error))):
        assert (copy.code, copy.status, str(copy)) == ("PathNotFound", 404, f"PathNotFound: {copy.message}")
        assert copy.reply == app.post("GetMetadata", lake.at("missing")).json()
    assert "Use one of: GetMetadata" in error_of("Export", {}).message


def test_fail_on_error_false_returns_the_failed_reply(lake):
    reply = factotum.run("GetMetadata", lake.at("missing", failOnError=False))
    assert (reply["ok"], reply["error"]["code"]) == (False, "PathNotFound")


def test_async_runs_at_once_and_a_run_id_is_recorded(lake, api, jobs):
    assert factotum.run("ExportApi", export_request(api(ROWS), lake, runId="r") | {"async": True})["rowsRead"] == 2
    assert len(list(jobs.list_blobs("runs/"))) > 0


class Region(enum.Enum):
    NORTH = "north"


def test_python_values_are_sent_as_json_would_send_them(lake, api):
    body = {
        "exact": Decimal("0.10000000000000000000000000000001"),
        "small": 1e-7,
        "day": date(2026, 1, 31),
        "at": datetime(2026, 1, 31, 9, 30, tzinfo=UTC),
        "others": (Region.NORTH, uuid.UUID(int=1), range(2), None, True),
        7: collections.OrderedDict(b=1, a=2),
    }
    server, run_time = api(ROWS), datetime(2026, 1, 31, 23, 30, tzinfo=timezone(timedelta(hours=-1)))
    sink = lake.file(Path("{runTime:yyyy-MM-dd-HH}.jsonl"), folderPath=PureWindowsPath("in", "new"))
    options = {"method": "POST", "body": body, "runTime": run_time, "timeZone": ZoneInfo("Asia/Tokyo"), "sink": sink}
    factotum.run("ExportApi", export_request(server, lake, **options))
    assert server.requests[0].body.decode() == (
        '{"exact":0.10000000000000000000000000000001,"small":0.0000001,"day":"2026-01-31","at":"2026-01-31T09:30:00+00:00",'
        '"others":["north","00000000-0000-0000-0000-000000000001",[0,1],null,true],"7":{"b":1,"a":2}}'
    )
    assert lake.names() == ["in/new/2026-02-01-09.jsonl"]


def endless():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("request_", "code", "said"),
    [
        ({"top": float("nan")}, "BadRequest", "top: nan is not a JSON number"),
        ({"exclude": {"a", "b"}}, "BadRequest", "exclude: a value of type set cannot go in a request"),
        ({"sink": [{"fileName": b"a"}]}, "BadRequest", "sink.0.fileName: a value of type bytes"),
        ({"params": {1: "a", "1": "b"}}, "BadRequest", "params has two keys that are the same"),
        ({"folderPath": "\udce9"}, "BadRequest", "not valid Unicode"),
        ({"exclude": endless()}, "TooDeep", "32 levels"),
        ({"folderPath": "x" * 2**20}, "RequestTooLarge", "1 MiB"),
        ([], "BadRequest", "one JSON object"),
        ({"folderPath": "@pipeline().parameters.day"}, "BadRequest", "not evaluated. Give the value itself."),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_value_that_json_cannot_hold_is_refused(request_, code, said):
    error = error_of("GetMetadata", request_)
    assert (error.code, said in error.message) == (code, True), error


def test_a_path_as_the_sink_is_a_local_file(api, tmp_path, monkeypatch):
    monkeypatch.delenv("AzureWebJobsStorage")
    request = {"url": api(ROWS).url, "pagination": "none", "runId": "r"}
    factotum.run("ExportApi", request | {"sink": tmp_path / "out.csv"})
    assert (tmp_path / "out.csv").read_text().split() == ["id", "1", "2"]
    assert error_of("ExportApi", request | {"sink": str(tmp_path / "text.csv")}).code == "BadRequest"


def test_the_callers_decimal_context_is_not_used(lake, api):
    sink = lake.file("out.csv", columnTypes={"at": {"type": "datetime", "format": "epochms"}})
    with decimal.localcontext(prec=2):
        factotum.run("ExportApi", export_request(api([{"at": 1769851800123}]), lake, sink=sink))
    assert b"09:30:00.123" in lake.read("out.csv")


def test_adfs_limits_apply_only_if_they_are_set(simulated, monkeypatch):
    server = simulated(f"{'n' * 1000}{n}" for n in range(4000))
    request = {"storageAccount": "sim", "container": "big"}
    monkeypatch.setattr(settings, "RESPONSE_DEADLINE_SECONDS", settings.Number("RESPONSE_DEADLINE_SECONDS", 0.001))
    assert factotum.run("GetMetadata", request)["count"] == 4000
    monkeypatch.setenv("MAX_REPLY_BYTES", "100000")
    assert error_of("GetMetadata", request).code == "ReplyTooLarge"
    monkeypatch.setenv("RESPONSE_DEADLINE_SECONDS", "0.1")
    server.latency = 0.3
    error = error_of("GetMetadata", request)
    assert (error.code, error.message.rpartition(". ")[2]) == (
        "DeadlineExceeded",
        "Raise RESPONSE_DEADLINE_SECONDS, or remove that setting to have no deadline.",
    )


def test_advice_to_change_a_setting_is_python_that_works(lake, api, monkeypatch):
    monkeypatch.setenv("ALLOWED_PRIVATE_HOSTS", "")
    request = export_request(api(ROWS), lake)
    exec(error_of("ExportApi", request).message.partition("run: ")[2], {"os": os})
    assert factotum.run("ExportApi", request)["rowsRead"] == 2


class Credential:
    """A caller's TokenCredential, whose tokens name the caller."""

    def __init__(self, world, name):
        self.world, self.name, self.scopes = world, name, []

    def get_token(self, scope):
        self.scopes.append(scope)
        token = self.world.tokens.issue(scope.removesuffix("/.default"), TENANT, self.name, roles=["User.Read.All"])
        return AccessToken(token, int(time.time()) + 3600)


def callers_of(requests):
    """Return the names in the bearer tokens of these requests."""
    tokens = [
        one.headers["authorization"].removeprefix("Bearer ") for one in requests if "authorization" in one.headers
    ]
    return {jwt.decode(token, options={"verify_signature": False})["appid"] for token in tokens}


@pytest.fixture
def by_token(world, oauth_azurite, serve, monkeypatch):
    """A proxy before a storage account that takes bearer tokens. The process's own identity must stay unused."""
    proxy = serve(Proxy(oauth_azurite.blob_url), tls=True)
    for setting in ("STORAGE_CONNECTION_LAKE1", "AzureWebJobsStorage"):
        monkeypatch.setenv(setting, f"BlobEndpoint={proxy.url}/lake1")
    proxy.new_lake = lambda: Lake(oauth_azurite.client().create_container(f"c{uuid.uuid4().hex}"))
    world.identity_server.requests.clear()
    yield proxy
    assert not world.identity_server.requests


@pytest.mark.slow
def test_two_calls_at_once_share_no_token_and_no_secret(world, by_token, api, secret):
    reference, lakes = secret("the-api-key"), {name: by_token.new_lake() for name in ("ann", "bob")}
    both_are_reading = threading.Barrier(2, timeout=20)
    rows = [{"id": n, "text": "x" * 50_000} for n in range(90)]  # over one block, so that the upload threads sign in
    server = api(lambda _: [both_are_reading.wait(), rows][1])
    world.vault_server.requests.clear()

    def run(name):
        request = export_request(server, lakes[name], headers={"X-Key": reference})
        return factotum.run("ExportApi", request, credential=Credential(world, name))["rowsRead"]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, lakes)) == [90, 90]
    for name, lake in lakes.items():
        sent = [one for one in by_token.requests if lake.client.container_name in one.path]
        assert callers_of(sent) == {name} and any(one.query.get("comp") == "block" for one in sent)
    assert callers_of(world.vault_server.requests) == {"ann", "bob"}


def test_a_secret_that_another_identity_has_read_is_read_again(app, world, lake, api, secret):
    reference = secret("the-api-key")
    request = export_request(api(ROWS), lake, headers={"X-Key": reference})
    app.ok("ExportApi", request)
    factotum.run("ExportApi", request, credential=Credential(world, "ann"))
    world.vault.forbidden.add(reference["secretName"])
    assert error_of("ExportApi", request, credential=Credential(world, "bob")).code == "SecretForbidden"
    app.ok("ExportApi", request)  # from the app's own cache


def test_the_credential_serves_for_graph_a_listing_and_saved_state(world, by_token, directory, graph):
    lake, credential = by_token.new_lake(), Credential(world, "ann")
    factotum.run("ExportGraph", {"runId": uuid.uuid4().hex, "sink": lake.file("a/users.csv")}, credential=credential)
    assert paths(factotum.run("GetMetadata", lake.at(), credential=credential)) == ["a/users.csv"]
    assert any("/factotum-jobs/" in one.path for one in by_token.requests)
    assert callers_of(graph.requests) == callers_of(by_token.requests) == {"ann"}


def test_the_credential_serves_for_azure_sql(world, by_token, api, monkeypatch):
    import mssql_python

    given = []

    def refuse(*_, attrs_before, **__):
        given.extend(attrs_before.values())
        raise ValueError("no server here")

    monkeypatch.setattr(mssql_python, "connect", refuse)
    monkeypatch.setattr("ctypes.CDLL", lambda _: None)  # the driver's system libraries are not needed
    monkeypatch.setenv("SQL_CONNECTION_DW", "mssql://127.0.0.1/dw")
    request = {"url": api(ROWS).url, "sink": {"connection": "dw", "table": "T", "writeBehavior": "replace"}}
    assert "no server here" in error_of("ExportApi", request, credential=Credential(world, "ann")).message
    assert world.tokens.claims(given[0][4:].decode("utf-16-le"), "https://database.windows.net")["appid"] == "ann"


def test_a_rejected_token_is_asked_for_again(world, by_token):
    lake, credential = by_token.new_lake(), Credential(world, "ann")
    by_token.fail(lambda _: True, Response(401), times=1)
    factotum.run("GetMetadata", lake.at(), credential=credential)
    assert credential.scopes == ["https://storage.azure.com/.default"] * 2


def test_a_credential_that_fails_is_not_replaced_by_the_default(by_token):
    error = error_of("GetMetadata", by_token.new_lake().at(), credential="a token")
    assert error.code == "SignInFailed" and "credential.get_token(scope)" in error.message
    assert not by_token.requests


def test_a_token_is_text_and_may_end_in_a_newline():
    def token_from(value):
        credential = mock.Mock(get_token=lambda _: AccessToken(value, int(time.time()) + 3600))
        with caller.PythonCall(credential).active():
            return credentials.app_token("api://a/.default")

    assert token_from("abc\n") == "abc"
    with pytest.raises(Failure, match="whose token is a str") as raised:
        token_from(b"abc")
    assert raised.value.code == "SignInFailed" and "abc" not in raised.value.message


def test_threads_and_pools_work_for_the_call_that_started_them(world):
    call, seen = caller.PythonCall(Credential(world, "ann")), []
    with call.active():
        caller.start_thread(lambda: seen.append(credentials.app_token("api://a/.default")))
        seen.append(caller.thread_pool(1).submit(credentials.app_token, "api://a/.default").result())
    assert [world.tokens.claims(token, "api://a")["appid"] for token in seen] == ["ann", "ann"]
    assert caller.python_call() is None and call.caches == {}


def test_no_signed_url_cookie_or_secret_reaches_the_callers_log(
    world, lake, api, secret, directory, monkeypatch, caplog
):
    expiry, container = datetime.now(UTC) + timedelta(hours=1), lake.client.container_name
    sas = generate_container_sas("lake1", container, world.azurite.key, permission="rwl", expiry=expiry)
    monkeypatch.setenv("STORAGE_CONNECTION_LAKE1", f"{world.azurite.keyless_connection};SharedAccessSignature={sas}")
    download = api(json_response(ROWS, headers={"Set-Cookie": "sid=hidden-cookie"}))
    server = api(Response(302, headers={"Location": f"{download.url}/?sig=hidden-signature"}))
    registration = world.entra.register(Registration(["User.Read.All"], "hidden-client-secret"))
    for name in ("", *QUIET_LOGGERS):  # other tests have prepared this process
        caplog.set_level(logging.DEBUG, name)
    factotum.run("ExportApi", export_request(server, lake, params={"key": secret("hidden-key")}))
    graph_request = {"clientSecret": secret("hidden-client-secret", hosts=None), "sink": lake.file("users.csv")}
    factotum.run("ExportGraph", registration | graph_request)
    logged = unescaped(caplog.text)
    secrets = ["hidden-", unescaped(sas.partition("sig=")[2]).split()[0], *world.tokens.issued[-4:]]
    assert '"operation":"ExportGraph"' in logged and [one for one in secrets if one in logged] == []
    lake.names()
    assert caplog.records[-1].name.startswith(("azure.", "urllib3."))  # the caller's own requests are still logged


WATCH_THE_PROCESS = """
import gc, json, logging, os, signal, sys, threading, warnings

def process():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    loggers = [one for one in loggers if isinstance(one, logging.Logger)]
    return {
        "gc": (gc.isenabled(), gc.get_threshold()),
        "loggers": {one.name: (one.level, list(one.filters)) for one in loggers if one.level or one.filters},
        "handlers": list(logging.root.handlers),
        "environment": dict(os.environ),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "warnings": list(warnings.filters),
        "threads": threading.enumerate(),
        "path": list(sys.path),
    }

# Importing these libraries sets a logger's level or adds a warnings filter, whoever imports them.
import sqlalchemy, requests, pyarrow

before = process()
import factotum
for operation, request in json.load(sys.stdin):
    factotum.run(operation, request)
    changed = {part: value for part, value in process().items() if value != before[part]}
    assert not changed, (operation, changed)
"""


@pytest.mark.slow
def test_a_call_changes_nothing_in_the_process(lake, api, secret, jobs, tmp_path, monkeypatch):
    monkeypatch.setenv("SQL_CONNECTION_DW", f"sqlite:///{tmp_path / 'dw.sqlite'}")
    sinks = [lake.file("a.parquet"), {"connection": "dw", "table": "T", "writeBehavior": "replace", "autoCreate": True}]
    export = export_request(api(ROWS), lake, runId="r", sink=sinks, headers={"X-Key": secret("the-api-key")})
    calls = [("ExportApi", export), ("GetMetadata", lake.at()), ("ExportFiles", lake.at(sink=lake.file("b.xlsx")))]
    environment = {name: value for name, value in os.environ.items() if name != "ARROW_DEFAULT_MEMORY_POOL"}
    done = subprocess.run(
        [sys.executable, "-c", WATCH_THE_PROCESS],
        input=json.dumps(calls),
        env=environment,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.fixture
def started_threads(monkeypatch):
    """The threads that work for a Python call."""
    threads, enter = [], caller._current

    class Recording:
        get, reset = staticmethod(enter.get), staticmethod(enter.reset)

        def set(self, call):
            if call and threading.current_thread() is not threading.main_thread():
                threads.append(threading.current_thread())
            return enter.set(call)

    monkeypatch.setattr(caller, "_current", Recording())
    return threads


@pytest.fixture
def hears_ctrl_c():
    """A process that a shell starts in the background ignores Ctrl+C, and then `interrupt_main` does nothing."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.usefixtures("hears_ctrl_c")
def test_ctrl_c_ends_the_work_before_the_caller_sees_it(lake, api, jobs, started_threads):
    def endless_pages(request):
        page = int(request.query.get("after", 0))
        if page == 3:
            _thread.interrupt_main()
        return {"items": [{"id": page}], "next": f"?after={page + 1}"}

    lake.put("out.jsonl", data=b"old")
    request = {"url": api(endless_pages).url, "runId": "r", "sink": lake.file("out.jsonl")}
    with pytest.raises(KeyboardInterrupt):
        factotum.run("ExportApi", request)
    assert started_threads and [thread for thread in started_threads if thread.is_alive()] == []
    assert lake.read("out.jsonl") == b"old"
    (record,) = jobs.list_blobs("records/")
    assert record.lease.status == "unlocked" and b"Cancelled" in jobs.download_blob(record.name).readall()


@pytest.mark.usefixtures("hears_ctrl_c")
def test_a_thread_that_ctrl_c_leaves_on_a_silent_connection_sends_nothing_more(
    lake, api, storage, started_threads, monkeypatch
):
    monkeypatch.setattr(caller, "_SECONDS_TO_END", 0.05)
    may_answer = threading.Event()
    server = api(lambda _: [_thread.interrupt_main(), may_answer.wait(20), ROWS][2])
    with pytest.raises(KeyboardInterrupt):
        factotum.run("ExportApi", export_request(server, lake))
    sent = len(storage.requests)
    may_answer.set()
    eventually(lambda: not any(thread.is_alive() for thread in started_threads))
    assert (len(storage.requests), len(server.requests), lake.names()) == (sent, 1, [])


def test_housekeeping_also_stops_when_the_call_has_returned():
    with caller.PythonCall(has_returned=True).active(), pytest.raises(Failure, match="The call has ended"):
        state.housekeeping_run().deadline.check()


def test_every_thread_is_started_for_its_caller():
    """A thread that is started in any other way would sign in as the process."""
    starts_a_thread = re.compile(r"\b(Thread|Timer|ThreadPoolExecutor)\(")
    sources = (ROOT / "shared").rglob("*.py")
    assert [path.name for path in sources if starts_a_thread.search(path.read_text("utf-8"))] == ["caller.py"]


def test_pages_that_are_downloaded_ahead_use_the_credential(world, by_token, api, monkeypatch):
    monkeypatch.setenv("MANAGED_IDENTITY_AUDIENCES", "127.0.0.1=api://orders")
    rows = [{"id": n} for n in range(20)]
    server = api(lambda request: {"total": 20, "items": rows[int(request.query.get("skip", 0)) :][:2]})
    options = {"pagination": {"type": "offset", "parameter": "skip"}, "concurrency": 4, "auth": {"type": "msi"}}
    request = export_request(server, by_token.new_lake(), **options)
    assert factotum.run("ExportApi", request, credential=Credential(world, "ann"))["rowsRead"] == 20
    assert callers_of(server.requests) == {"ann"}
