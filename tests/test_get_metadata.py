import base64
import hashlib
import time
from datetime import datetime, timedelta

import pytest

from sandbox.demo import FOUR_FILES
from tests.support import paths

OP = "GetMetadata"
TREE = ["a.csv", "b.TXT", "2025/01/x.csv", "2025/01/tmp/t.csv", "2025/y.csv", "2026/01/z.CSV", "tmp/u.csv", "r[1].csv"]


def test_a_pipeline_for_the_original_function_works_on_its_tree(app, lake):
    lake.put(*FOUR_FILES, "Path/To/Root2/Other", data=b"")
    reply = app.ok(OP, lake.at("Path/To/Root"))
    assert [tuple(item.values())[:4] for item in reply["childItems"]] == [
        ("FileB", "Path/To/Root/Dir1", "File", 0),
        ("FileD", "Path/To/Root/Dir2/Dir3", "File", 0),
        ("FileC", "Path/To/Root/Dir2", "File", 0),
        ("FileA", "Path/To/Root", "File", 0),
    ]
    assert list(reply["childItems"][0]) == ["name", "folderName", "type", "size", "lastModified"]
    assert (reply["exists"], reply["count"], reply["totalSize"], reply["warnings"]) == (True, 4, 0, [])


@pytest.mark.parametrize("folder", ["sales/m=1", "sales/m=1/", "/sales/m=1", "sales\\m=1"])
def test_a_folder_never_matches_its_longer_siblings(app, lake, folder):
    lake.put("sales/m=1/a.csv", "sales/m=10/b.csv", "sales/m=1.bak")
    assert paths(app.ok(OP, lake.at(folder))) == ["sales/m=1/a.csv"]


def test_markers_are_never_files_and_empty_files_always_are(app, lake):
    lake.put("in/2025", data=b"", metadata={"hdi_isfolder": "true"})
    lake.put("in/empty", data=b"", metadata={"Hdi_IsFolder": "True"})
    lake.put("in/2025/a.csv", "in/_SUCCESS", "in/slash/", data=b"")
    assert paths(app.ok(OP, lake.at("in"))) == ["in/2025/a.csv", "in/_SUCCESS"]
    level = app.ok(OP, lake.at("in", recursive=False))["childItems"]
    assert [(item["name"], item["type"]) for item in level] == [
        ("2025", "Folder"), ("_SUCCESS", "File"), ("empty", "Folder"), ("slash", "Folder"),
    ]  # fmt: skip


def test_empty_missing_and_no_container_are_different_answers(app, lake):
    assert app.ok(OP, lake.at())["childItems"] == []
    lake.put("empty", data=b"", metadata={"hdi_isfolder": "true"})
    assert app.ok(OP, lake.at("empty"))["childItems"] == []
    assert "'inn' is not in" in app.fails(OP, lake.at("inn"), 404)
    assert "does not exist" in app.fails(OP, lake.at(container="absent"), 404)
    for request in (lake.at("inn"), lake.at(container="absent")):
        reply = app.ok(OP, request | {"fieldList": ["exists", "childItems"]})
        assert (reply["exists"], reply["childItems"]) == (False, [])


@pytest.mark.parametrize(
    "url",
    [
        "https://lake1.blob.core.windows.net/{}/in%20put",
        "https://LAKE1.dfs.core.windows.net/{}/in put/",
        "abfss://{}@lake1.dfs.core.windows.net/in put",
        " wasbs://{}@lake1.blob.core.windows.net/in%20put ",
    ],
)
def test_a_url_replaces_the_three_fields(app, lake, url):
    lake.put("in put/a.csv", "in/b.csv")
    assert paths(app.ok(OP, {"url": url.format(lake.client.container_name)})) == ["in put/a.csv"]


def test_onelake_urls_name_the_workspace_as_container(app, world, lake, monkeypatch):
    monkeypatch.setenv("STORAGE_CONNECTION_ONELAKE", world.azurite.connection)
    lake.put("sales.Lakehouse/Files/a.csv")
    workspace = lake.client.container_name
    for url in (
        f"abfss://{workspace}@onelake.dfs.fabric.microsoft.com",
        f"https://onelake.blob.fabric.microsoft.com/{workspace}",
    ):
        assert paths(app.ok(OP, {"url": f"{url}/sales.Lakehouse/Files"})) == ["sales.Lakehouse/Files/a.csv"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"wildcardFileName": "?.csv", "maxDepth": 2}, ["2025/y.csv", "a.csv", "tmp/u.csv"]),
        ({"wildcardFileName": "*.CSV", "caseSensitive": True}, ["2026/01/z.CSV"]),
        ({"wildcardFileName": "{a,b}.*"}, ["a.csv", "b.TXT"]),
        ({"wildcardFileName": '["a.*", "*.txt"]'}, ["a.csv", "b.TXT"]),
        ({"wildcardFileName": "r[1].csv"}, ["r[1].csv"]),
        ({"wildcardFileName": "[ab].*"}, ["a.csv", "b.TXT"]),
        ({"wildcardFileName": "*.txt", "recursive": False}, ["b.TXT"]),
        ({"wildcardFolderPath": "202?/01"}, ["2025/01/tmp/t.csv", "2025/01/x.csv", "2026/01/z.CSV"]),
        ({"wildcardFolderPath": "2025", "recursive": False}, ["2025/01", "2025/y.csv"]),
        ({"wildcardFolderPath": "**/TMP"}, ["2025/01/tmp/t.csv", "tmp/u.csv"]),
        ({"exclude": ["tmp", "*.txt", "2026/**", "r*"]}, ["2025/01/x.csv", "2025/y.csv", "a.csv"]),
        ({"exclude": "/tmp/", "wildcardFileName": "[tu].csv"}, ["2025/01/tmp/t.csv"]),
        ({"includeFolders": True, "maxDepth": 1}, ["2025", "2026", "a.csv", "b.TXT", "r[1].csv", "tmp"]),
        ({"orderBy": "size", "top": 1, "recursive": False}, ["a.csv"]),
        ({"orderBy": "name DESC", "top": "2"}, ["2026/01/z.CSV", "2025/y.csv"]),
    ],
)
def test_filters(app, lake, options, expected):
    lake.put(*(f"root/{name}" for name in TREE))
    assert paths(app.ok(OP, lake.at("root", **options))) == [f"root/{name}" for name in expected]


def test_times_are_not_rounded_and_the_newest_file_is_one_call(app, lake):
    lake.put("z-old")
    time.sleep(1.1)
    lake.put("new")
    (newest,) = app.ok(OP, lake.at(orderBy="lastModified desc", top=1))["childItems"]
    assert newest["name"] == "new"
    at = newest["lastModified"]
    just_after = at.replace("Z", ".0000001Z")
    in_india = (datetime.fromisoformat(at) + timedelta(hours=5.5)).strftime("%Y-%m-%d %H:%M:%S+05:30")
    assert paths(app.ok(OP, lake.at(modifiedDatetimeStart=at))) == ["new"]
    assert paths(app.ok(OP, lake.at(modifiedDatetimeStart=in_india))) == ["new"]
    assert paths(app.ok(OP, lake.at(modifiedDatetimeStart=just_after))) == []
    assert paths(app.ok(OP, lake.at(modifiedDatetimeEnd=at))) == ["z-old"]
    assert paths(app.ok(OP, lake.at(modifiedDatetimeEnd=just_after))) == ["new", "z-old"]


def test_a_file_has_the_same_fields_listed_or_named(app, lake):
    lake.put("d./f.csv", "d./f.csv.bak", data=b"abc", metadata={"Name": "n"})
    fields = "path,relativePath,created,contentMD5,contentType,etag,accessTier,METADATA"
    listed = app.ok(OP, lake.at("d.", itemFields=fields))["childItems"][0]
    md5 = base64.b64encode(hashlib.md5(b"abc").digest()).decode()
    assert (listed["path"], listed["relativePath"], listed["contentMD5"]) == ("d./f.csv", "f.csv", md5)
    assert (listed["metadata"], listed["accessTier"]) == ({"Name": "n"}, "Hot")
    assert app.ok(OP, lake.at("d./f.csv", itemFields=fields))["childItems"] == [listed]
    facts = app.ok(OP, lake.at("d.", fileName="f.csv", fieldList="itemName,itemType,size,contentMD5,lastModified"))
    assert (facts["itemName"], facts["itemType"], facts["size"], facts["contentMD5"]) == ("f.csv", "File", 3, md5)
    assert facts["lastModified"].endswith("Z") and "childItems" not in facts
    folder = app.ok(OP, lake.at("d.", fieldList=["itemName", "itemType", "lastModified"]))
    assert (folder["itemName"], folder["itemType"], folder["lastModified"]) == ("d.", "Folder", None)


def test_a_reply_past_the_limit_is_refused_and_both_ways_out_deliver_everything(app, lake, monkeypatch):
    monkeypatch.setenv("MAX_REPLY_BYTES", "2000")
    names = sorted(f"in/d{n % 3}/file{n:02}.csv" for n in range(40))
    lake.put(*names)
    message = app.fails(OP, lake.at("in"), 413)
    assert "sink" in message and "pageSize" in message
    token, seen = "", []
    while token or not seen:
        response = app.post(OP, lake.at("in", pageSize=30, continuationToken=token))
        assert len(response.content) <= 2000
        token, seen = response.json()["continuationToken"], seen + paths(response.json())
    assert seen == names
    reply = app.ok(OP, lake.at("in", sink=[lake.file("all.jsonl"), lake.file("all.txt")]))
    assert (reply["count"], reply["totalSize"], len(reply["outputs"])) == (40, 40, 2)
    assert sorted(paths({"childItems": lake.lines("all.jsonl")})) == names
    assert sorted(lake.read("all.txt").decode().splitlines()) == [name.removeprefix("in/") for name in names]


def test_pages_follow_the_order_and_stop_at_top(app, lake):
    for size in range(5):
        lake.put(f"f{size}", data=b"x" * size)
    request = lake.at(orderBy="size desc", top=3, pageSize=2)
    first = app.ok(OP, request)
    second = app.ok(OP, request | {"continuationToken": first["continuationToken"]})
    assert (paths(first), paths(second), second["continuationToken"]) == (["f4", "f3"], ["f2"], "")
    assert "another listing" in app.fails(
        OP, request | {"top": 4, "continuationToken": first["continuationToken"]}, 400
    )
    assert "damaged" in app.fails(OP, request | {"continuationToken": "abc"}, 400)


def test_a_list_kept_in_the_listed_folder_is_the_same_on_a_repeat(app, lake):
    lake.put("a.csv")
    request = lake.at(runTime="2026-02-03T04:05:06.1234567Z", sink=lake.file("{yyyy}/{MM}{dd}{HH}-{timestamp}.txt"))
    assert app.ok(OP, request | {"dryRun": True})["count"] == 1
    assert lake.names() == ["a.csv"]
    assert app.ok(OP, request) == app.ok(OP, request)
    assert lake.read("2026/020304-20260203T040506Z.txt") == b"a.csv\n"
