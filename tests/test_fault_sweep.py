"""Fails each outbound request of each operation in turn, in each way. FAULT_SWEEP=all runs every case."""

import contextlib
import gzip
import json
import logging
import sqlite3
import uuid
from datetime import UTC, datetime
from urllib.parse import quote, urlencode

import pyarrow as pa
import pytest
from azure.core.exceptions import HttpResponseError
from azure.storage.blob import BlobLeaseClient
from deltalake import write_deltalake

from factotum.clients import credentials
from factotum.clients.secrets import lookup
from sandbox.entra import Registration
from sandbox.proxy import Proxy
from sandbox.sharepoint import HOST
from sandbox.site_list import person
from sandbox.vendors.cost_details import SIGNATURE, CostDetails
from sandbox.vendors.events import Event
from tests.delta_support import TableCopy, comparable
from tests.faults import faults_after_a_clean_run, for_each_way
from tests.sign_in_support import start_sign_ins
from tests.sources.rest.paging.styles import STYLES
from tests.support import Lake, paths, unescaped

MARKER = "s3cret+mark/er="
SIGN_INS = ["oauth2RefreshToken", "jwtBearer", "login"]
FOLDER = f"https://{HOST}/sites/Finance/Dokumente"


def echoing(request):
    """Repeats the key that it was sent, in the next link and in a link in each record."""
    page, echo = STYLES["django"](request), "k=" + quote(quote(request.query["k"], safe=""), safe="")
    rows = [row | {"self": f"https://api.example.com/{row['id']}?{echo}"} for row in page["results"]]
    return page | {"results": rows, "next": page["next"] and f"{page['next']}&{urlencode({'k': request.query['k']})}"}


class Scene:
    """One operation in the sandbox, signed in by token everywhere, with an earlier output in place."""

    def __init__(self, operation, app, world, azurite, serve, api, secret, directory, sharepoint, library, database):
        self.operation, self.app, self.world, self.library, self.database = operation, app, world, library, database
        self.service = azurite.client()
        self.lake = Lake(self.service.create_container(f"c{uuid.uuid4().hex}"))
        self.lake.put("in/a", "in/d/b")
        self.tables = [
            TableCopy(self.lake, name, database.parent) for name in ("merged", "log") if "Delta" in operation
        ]
        self.storage, source = serve(Proxy(azurite.blob_url), tls=True), api(echoing)
        self.sign_ins, signed_in, ways = start_sign_ins(serve, secret, MARKER, has_grace=True)
        self.costs = CostDetails([Event(1, datetime(2026, 1, 1, tzinfo=UTC))])
        reports, report_files = serve(self.sign_ins.in_front_of(self.costs)), serve(self.costs.download)
        self.costs.files_url = report_files.url
        self.servers = [
            reports,
            report_files,
            signed_in,
            self.storage,
            world.identity_server,
            world.vault_server,
            world.entra_server,
            world.graph_server,
            sharepoint.downloads,
            source,
        ]
        if self.tables:  # ExportApi sweeps the other servers
            self.servers = [self.storage]
        directory.users[4:] = []
        tasks = sharepoint.add_list(library.site, "Tasks")
        tasks.add_column("Owner", personOrGroup={})
        for number in range(3):
            tasks.add(Owner=person(number + 1))
        registration = world.entra.register(Registration(["User.Read.All"], f"{MARKER}-1")) | {
            "clientSecret": secret(f"{MARKER}-1")
        }
        to_file = {"sink": self.lake.file("out/rows.csv", firstRowAsHeader=False)}
        names = {"itemFields": "path", "sink": self.lake.file("out/list.txt")}
        self.request = {
            "GetMetadata": self.lake.at("in") | names,
            "ExportApi": {
                "url": f"{source.url}/items",
                "params": {"k": secret(f"{MARKER}-2")},
                "sink": [to_file["sink"], {"connection": "dw", "table": "t", "writeBehavior": "append"}],
            },
            "ExportApi to Delta": {
                "url": f"{source.url}/items",
                "params": {"k": secret(f"{MARKER}-2")},
                "sink": [
                    self.lake.at("merged", format="delta", writeBehavior="upsert", keys="n"),
                    self.lake.at("log", format="delta", writeBehavior="append"),
                ],
            },
            **{
                f"ExportApi by {way}": {"url": f"{signed_in.url}/items", "auth": ways[way]} | to_file
                for way in SIGN_INS
            },
            "ExportApi with poll": to_file
            | {"url": reports.url, "auth": ways["jwtBearer"], "method": "POST", "responseFormat": "csv"}
            | {"body": {"timePeriod": {"start": "2026-01-01", "end": "2026-01-31"}}}
            | {"poll": {"resultUrl": "{manifest.blobs[*].blobLink}", "intervalSeconds": 0.05}},
            "ExportGraph": registration | to_file,
            "ExportFiles": self.lake.at("in", format="csv", firstRowAsHeader=False) | to_file,
            "ExportFiles from SharePoint": {"url": FOLDER, "format": "csv", "firstRowAsHeader": False} | to_file,
            "ExportSharePointList": {"url": f"https://{HOST}/sites/Finance/Lists/Tasks"} | to_file,
            "CrawlSharePoint": {"url": FOLDER} | names,
            "CopySharePoint": {"url": FOLDER, "sink": self.lake.at("out"), "deleteMissing": True},
            "CopyFiles": self.lake.at("src", unpack=True, deleteMissing=True, sink=self.lake.at("out")),
            "CopyFiles to SharePoint": self.lake.at(
                "src", unpack=True, deleteMissing=True, sink={"url": f"{FOLDER}/out"}
            ),
            "ExportFiles to SharePoint": self.lake.at("in", format="csv", firstRowAsHeader=False)
            | {"sink": {"url": f"{FOLDER}/out/rows.csv"}},
        }[operation]

    def reset(self):
        if self.operation == "CopySharePoint":
            for path in ("a", "gone"):
                self.library.put(path, b"old")
            self.library.put("d/b", b"old")
            self.app.ok(self.operation, self.request)
            self.library.remove("gone")
        elif self.operation.startswith("CopyFiles"):
            self.lake.put("src/a", "src/gone", data=b"old"), self.lake.put("src/d/b.gz", data=gzip.compress(b"old"))
            self.app.ok("CopyFiles", self.request)
            self.lake.put("src/a", data=b"new"), self.lake.put("src/d/b.gz", data=gzip.compress(b"new"))
            self.lake.client.delete_blob("src/gone")
        else:
            self.library.put("out/rows.csv", b"old") if self.operation.endswith("to SharePoint") else None
            self.lake.put("out/rows.csv", "out/list.txt", data=b"old")
        self.library.put("a", b"new"), self.library.put("d/b", b"new")
        self.sql("CREATE TABLE IF NOT EXISTS t (n int)"), self.sql("DELETE FROM t")
        for table in self.tables:
            table.drop()
            with table.changing() as folder:
                write_deltalake(folder, pa.table({"n": [-1, 1]}))
        # Only an append runs as a job: the others would sweep the same job requests again.
        self.run_id = {"runId": uuid.uuid4().hex} if self.operation in ("ExportApi", "ExportApi to Delta") else {}
        for cache in (credentials._slot, credentials._credential):  # as in a new process, so that sign-in is swept too
            cache.cache_clear()
        lookup._cache.clear()
        self.sign_ins.live.clear()
        self.costs.submissions = 0
        for server in self.servers:
            server.requests.clear()

    def sql(self, statement):
        with contextlib.closing(sqlite3.connect(self.database)) as connection, connection:
            return connection.execute(statement).fetchall()

    def call(self):
        return self.app.post(self.operation.split()[0], self.request | self.run_id)

    def outputs(self):
        blobs = {
            name: sorted(self.lake.read(name).splitlines()) for name in self.lake.names() if name.startswith("out/")
        }
        tables = {table.name: comparable(table.rows()) for table in self.tables}
        return blobs | self.library.files("out") | tables | {"table": self.sql("SELECT n FROM t")}

    def own_blobs(self):
        """Those that the last call wrote in the host storage."""
        paths = {
            request.path
            for request in self.storage.requests
            if request.method == "PUT" and "/factotum-" in request.path
        }
        return [self.service.get_blob_client(*path.split("/", 3)[2:]) for path in paths if path.count("/") > 2]

    def let_leases_lapse(self):
        for blob in self.own_blobs():
            with contextlib.suppress(HttpResponseError):
                BlobLeaseClient(blob).break_lease(0)

    def leaks(self, *texts):
        stored = [str(blob.metadata) for blob in self.lake.client.list_blobs(include=["metadata"])]
        stored += [blob.download_blob().readall().decode("latin-1") for blob in self.own_blobs() if blob.exists()]
        stored.append(str(self.outputs()))
        stored += [self.lake.read(name).decode() for name in self.lake.names() if name.endswith(".json")]
        stored += [gzip.decompress(self.lake.read(name)).decode() for name in self.lake.names() if ".json.gz" in name]
        with contextlib.suppress(sqlite3.OperationalError):
            stored.append(str(self.sql("SELECT * FROM factotum_ledger")))
        links = [
            request.query["tempauth"]
            for server in self.servers
            for request in server.requests
            if "tempauth" in request.query
        ]
        tokens = [token.rpartition(".")[2] for token in self.world.tokens.issued[-50:]]
        everything = unescaped(" ".join([*texts, *stored]))
        return [
            value
            for value in (MARKER, SIGNATURE, self.world.identity.header, *links, *tokens, *self.sign_ins.issued)
            if value in everything
        ]


@pytest.fixture(
    params=[
        "GetMetadata",
        "ExportApi",
        "ExportApi to Delta",
        *(f"ExportApi by {way}" for way in SIGN_INS),
        "ExportApi with poll",
        "ExportGraph",
        "ExportFiles",
        "ExportFiles from SharePoint",
        "ExportSharePointList",
        "CrawlSharePoint",
        "CopySharePoint",
        "CopyFiles",
        "CopyFiles to SharePoint",
        "ExportFiles to SharePoint",
    ]
)
def scene(
    request,
    app,
    world,
    oauth_azurite,
    serve,
    api,
    secret,
    directory,
    sharepoint,
    writable_library,
    tmp_path,
    monkeypatch,
):
    scene = Scene(
        request.param,
        app,
        world,
        oauth_azurite,
        serve,
        api,
        secret,
        directory,
        sharepoint,
        writable_library,
        tmp_path / "dw",
    )
    for setting in ("STORAGE_CONNECTION_LAKE1", "AzureWebJobsStorage"):
        monkeypatch.setenv(setting, f"BlobEndpoint={scene.storage.url}/lake1")
    monkeypatch.setenv("SQL_CONNECTION_DW", f"sqlite:///{scene.database}")
    yield scene
    for server in scene.servers:
        server.faults.clear()


@pytest.mark.slow
@for_each_way
def test_every_fault_ends_in_the_clean_result_or_leaves_the_old_one(scene, ways, caplog):
    caplog.set_level(logging.DEBUG)
    for _ in range(2):  # the first also creates containers and meets the vault's challenge
        scene.reset()
        old = scene.outputs()
        clean_reply = scene.call().json()
    faults = faults_after_a_clean_run(scene.servers, ways)
    tally = {"requests": sum(len(server.requests) for server in scene.servers), "green": 0, "red": 0}
    clean = scene.outputs()
    assert clean_reply["ok"] and clean != old
    for fault in faults:
        scene.reset()
        caplog.clear()
        with fault.injected():
            response = scene.call()
        case = (*fault.described(), response.text)
        after = scene.outputs()
        assert scene.costs.submissions <= 1, case
        tally["green" if response.ok else "red"] += 1
        if response.ok:
            assert after == clean, case
        else:
            assert response.status_code != 500, case
            # An output may be new only if it is whole, and if the reply says so or cannot know.
            assert all(after.get(name) in (old.get(name), clean.get(name)) for name in old), case
            is_explained = response.json().get("published") or scene.operation.startswith("Copy")
            assert after == old or is_explained or fault.may_hide_a_write, case
        scene.let_leases_lapse()
        repeat = scene.call()
        assert repeat.ok and scene.outputs() == clean, (*case, repeat.text)
        if "childItems" in clean_reply:
            given = [paths(reply) for reply in (response.json(), repeat.json()) if "childItems" in reply]
            assert paths(clean_reply) in given or fault.may_hide_a_write, case
        assert scene.leaks(response.text, repeat.text, caplog.text) == [], case
    print(scene.operation, json.dumps(tally))
