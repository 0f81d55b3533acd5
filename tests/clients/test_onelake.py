"""OneLake's addresses. Azurite takes only a container's name, so a server in front turns a workspace's name into one."""

import dataclasses
import uuid
from urllib.parse import quote

import pytest

from sandbox.data_lake import DataLake
from sandbox.server import Response
from tests.support import Lake, paths

pytestmark = pytest.mark.slow
HTTPS = "https://onelake.blob.fabric.microsoft.com/{}/sales.Lakehouse"
ABFSS = "abfss://{}@onelake.dfs.fabric.microsoft.com/sales.Lakehouse"


@pytest.fixture
def workspace(oauth_azurite, serve, monkeypatch):
    """Makes a workspace, which answers only to its name with every odd character escaped."""

    def make(name):
        lake = Lake(oauth_azurite.client().create_container(f"c{uuid.uuid4().hex}"))
        data_lake, escaped = DataLake(oauth_azurite), f"/{quote(name)}"

        def in_azurite(text):
            text = text.replace(escaped, f"/{lake.client.container_name}", 1)
            return text.replace(server.url, oauth_azurite.blob_url)

        def answer(request):
            if not request.target.startswith(f"/lake1{escaped}"):
                return Response(404, headers={"x-ms-error-code": "WorkspaceNotFound"})
            headers = {key: in_azurite(value) for key, value in request.headers.items() if key != "host"}
            return data_lake(dataclasses.replace(request, target=in_azurite(request.target), headers=headers))

        server = serve(answer, tls=True)
        monkeypatch.setenv("STORAGE_CONNECTION_ONELAKE", f"BlobEndpoint={server.url}/lake1")
        return lake, server, data_lake

    return make


@pytest.mark.parametrize(
    ("name", "url"),
    [("R&D", HTTPS.format("R&D")), ("Sales [Test]", ABFSS.format("Sales [Test]")), ("#é+", ABFSS.format("%23%C3%A9+"))],
)
def test_an_odd_workspace_is_listed_read_written_and_moved_in(app, workspace, name, url):
    lake, _, data_lake = workspace(name)
    place = {"storageAccount": "onelake", "container": name, "folderPath": "sales.Lakehouse/Files/in"}
    load = {"url": f"{url}/Files/in", "incremental": True, "afterLoad": {"moveTo": "sales.Lakehouse/Files/done"}}
    load["sink"] = {"url": f"{url}/Tables/dbo/orders", "writeBehavior": "upsert", "keys": "id"}
    for day, rows in (("mon", b"id,n\n1,a\n2,b\n"), ("tue", b"id,n\n2,c\n")):
        lake.put(f"sales.Lakehouse/Files/in/{day}.csv", data=rows)
        assert paths(app.ok("GetMetadata", place)) == [f"sales.Lakehouse/Files/in/{day}.csv"]
        app.ok("ExportFiles", load)
    assert lake.read("sales.Lakehouse/Files/done/tue.csv") == b"id,n\n2,c\n"

    # A file that Spark wrote refuses blocks, so it is replaced by a rename at the DFS endpoint.
    lake.put(out := "sales.Lakehouse/Files/out.jsonl")
    data_lake.dfs_files[f"{lake.client.container_name}/{out}"] = bytearray()
    data_lake.refuses_put_blob = True
    app.ok("ExportFiles", {"url": f"{url}/Tables/dbo/orders", "sink": {"url": f"{url}/Files/out.jsonl"}})
    assert sorted(lake.lines(out), key=str) == [{"id": "1", "n": "a"}, {"id": "2", "n": "c"}]


def test_a_refusal_names_the_role_and_the_tenant_setting(app, files, workspace):
    _, server, _ = workspace("R&D")
    assert "no workspace 'RD'" in app.fails("GetMetadata", {"url": HTTPS.format("RD")}, 404)
    server.handler = lambda _: Response(403, headers={"x-ms-error-code": "Forbidden"})
    sink = {"url": HTTPS.format("R&D") + "/Tables/orders", "writeBehavior": "replace"}
    message = files.fails({"a.csv": "id\n1\n"}, 403, sink)
    assert "Contributor role" in message and "OneLake with apps external to Fabric" in message


@pytest.mark.parametrize("name", ["..", "a%2Fb", "a?b", "a\\b"])
def test_a_name_that_a_url_could_misread_is_refused(app, workspace, name):
    workspace("R&D")
    assert "give its id" in app.fails("GetMetadata", {"storageAccount": "onelake", "container": name}, 400)
