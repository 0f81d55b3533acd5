"""A copy that asks what has changed ends as one that lists everything would."""

import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.server import Response
from sandbox.sharepoint import HOST
from tests.support import examples, paths

pytestmark = pytest.mark.slow
ROOT = "Archive/2026/Q1/in"


@pytest.fixture
def copy(app, lake, library, sharepoint, graph):
    sharepoint.longest_page = 1000
    for number in range(4):  # 16 folders, so a full listing takes over twelve requests
        library.put(f"{ROOT}/a{number % 3}/b{number}/c/d/file.txt", b"x")

    def copy(**options):
        graph.requests.clear()
        request = {"url": f"https://{HOST}/sites/Finance/Shared Documents/{ROOT.lower()}", "sink": lake.at("out")}
        return app.post("CopySharePoint", request | options).json()

    return copy


def test_a_quiet_night_takes_four_requests_and_still_counts_everything(copy, library, graph):
    library.put(f"{ROOT}/a0/Notes", package={"type": "oneNote"})
    first = copy(deleteMissing=True)
    assert first["crawl"] == {"method": "full", "reason": "firstRun", "foldersPassedOver": 0}
    library.put("Elsewhere/other.txt", b"x")
    for _ in range(2):
        again = copy(deleteMissing=True)
        assert (len(graph.requests), again["crawl"]["method"], again["childItems"]) == (4, "delta", [])
        assert (again["filesSkipped"], again["itemsLeftOut"], again["warnings"]) == (4, 1, first["warnings"])
    assert copy(deleteMissing=True, listAll=True)["count"] == 4


@pytest.mark.parametrize(
    ("change", "delivered", "deleted"),
    [
        (lambda library, path: library.put(path, b"edited"), 1, 0),
        (lambda library, path: library.put(path + "2", b"new"), 1, 0),
        (lambda library, path: library.remove(path), 0, 1),
        (lambda library, path: library.move(path, f"{ROOT}/a2/b2/c/moved.txt"), 1, 1),
        (lambda library, path: library.move(path, "far/" * 9 + "away.txt"), 0, 1),
    ],
    ids=["edit", "add", "delete", "move", "move out"],
)
def test_one_changed_file_takes_at_most_twelve(copy, library, graph, change, delivered, deleted):
    copy(deleteMissing=True)
    change(library, f"{ROOT}/a1/b1/c/d/file.txt")
    reply = copy(deleteMissing=True)
    assert (reply["count"], reply["filesDeleted"], len(graph.requests) <= 12) == (delivered, deleted, True)


def test_a_long_folder_is_not_listed_for_one_file(copy, library, graph, lake):
    for number in range(2000):
        library.put(f"{ROOT}/a0/{number}.bin", b"")
    copy(wildcardFileName="*.txt")
    for data in (b"new", b"edited"):
        library.put(f"{ROOT}/a0/one.txt", data)
        reply = copy(wildcardFileName="*.txt")
        assert (paths(reply), lake.read("out/a0/one.txt"), reply["filesSkipped"]) == (["out/a0/one.txt"], data, 4)
        assert not [request for request in graph.requests if request.path.endswith("/children")]
    copy(wildcardFileName="*.txt", deleteMissing=True)
    library.remove(f"{ROOT}/a0/one.txt")
    reply = copy(wildcardFileName="*.txt", deleteMissing=True)
    assert (reply["filesDeleted"], reply["filesSkipped"], len(graph.requests)) == (1, 4, 5)


def test_a_blob_that_was_deleted_or_overwritten_comes_back(copy, lake):
    copy()
    gone, changed = lake.names()[:2]
    lake.client.delete_blob(gone), lake.put(changed, data=b"someone else's")
    reply = copy()
    assert (paths(reply), reply["crawl"]["method"], lake.read(changed)) == ([gone, changed], "delta", b"x")


def test_the_reply_says_why_everything_was_listed(copy, library):
    def reason(**options):
        library.put(f"{ROOT}/{uuid.uuid4().hex}", b"x")
        reply = copy(**options)
        assert reply["filesCopied"] == 1, reply
        return reply["crawl"]["reason"]

    copy()
    assert [reason(), reason(reconcileDays=0), reason(reconcileDays=1e-9), reason()] == [None, *["reconcile"] * 2, None]
    assert reason(modifiedDatetimeStart="2020-01-01") == "timeFilter"
    library.delta.tokens.clear()
    assert [reason(), reason()] == ["linkExpired", None]
    library.delta.is_refused = True
    assert reason() == "deltaRefused"


def test_a_change_during_the_first_crawl_is_not_lost(copy, library, graph, lake):
    def edit_afterwards(request, handler):
        response = handler(request)
        library.put(f"{ROOT}/late.txt", b"x")
        return response

    graph.fail(lambda one: one.path.endswith("/delta") and one.query.get("token") != "latest", edit_afterwards, times=1)
    copy()
    assert paths(copy()) == ["out/late.txt"]


def test_a_dry_run_or_other_settings_do_not_use_up_a_change(copy, library):
    copy(deleteMissing=True), copy(wildcardFileName="*.csv"), copy()
    library.remove(f"{ROOT}/a0"), library.put(f"{ROOT}/a1/b1/c/d/file.txt", b"edited")
    assert copy(deleteMissing=True, dryRun=True)["plan"]["copy"] == ["out/a1/b1/c/d/file.txt"]
    assert [copy(wildcardFileName="*.csv")["count"], copy()["count"]] == [0, 1]
    assert copy(deleteMissing=True)["filesDeleted"] == 2


def test_copies_that_share_a_sink_leave_each_other_alone(copy, library, lake, graph):
    library.put(f"{ROOT}/a0/x\uf022.csv", b"x")
    copy(wildcardFileName="*.txt"), copy(wildcardFileName="*\uf022.csv", deleteMissing=True)
    assert copy(wildcardFileName="*.txt")["ok"] and len(graph.requests) == 4
    copy(wildcardFileName="*.csv", sink=lake.at("out/csv"))
    assert copy(deleteMissing=True)["filesDeleted"] == 0
    library.remove(f"{ROOT}/a0/x\uf022.csv")
    assert copy(wildcardFileName="*\uf022.csv", deleteMissing=True)["filesDeleted"] == 1


def test_a_mended_filter_lists_what_the_failed_run_delivered(copy, library):
    library.put(f"{ROOT}/a.csv", b"x"), library.put(f"{ROOT}/bad.csv", b"x", malware={})
    assert [copy(wildcardFileName=glob)["ok"] for glob in ("*.csv", "*.txt")] == [False, True]
    assert paths(copy(wildcardFileName="*.csv", exclude="bad.csv")) == ["out/a.csv"]


def test_a_folder_that_is_restored_after_delta_called_it_deleted_is_listed(copy, library, graph):
    copy()
    library.put(f"{ROOT}/a1/b1/c/d/file.txt", b"edited")
    folder = library.remove(f"{ROOT}/a1")

    def restore_at_the_end(request, handler):
        response = handler(request)
        folder.parent.children["a1"] = folder
        return response

    graph.fail(lambda request: request.path.endswith("/delta"), restore_at_the_end)
    assert paths(copy()) == ["out/a1/b1/c/d/file.txt"]


def test_hidden_items_stay_red_once_they_have_been_seen(copy, library):
    copy()
    library.put(f"{ROOT}/a1/b1/c/draft", b"x").is_hidden = True
    assert [copy(reconcileDays=days)["error"]["code"] for days in (0, 7)] == ["ItemsHidden"] * 2


def test_a_renamed_source_folder_keeps_its_blobs(copy, library):
    copy()
    library.move(ROOT, "Papers"), library.remove("Papers/a0")
    reply = copy(url=f"https://{HOST}/sites/Finance/Shared Documents/Papers", deleteMissing=True)
    assert (reply["filesCopied"], reply["filesDeleted"]) == (0, 2)


def everything_in(node, path=""):
    for child in list(node.children.values()):
        yield f"{path}{child.name}", child
        yield from everything_in(child, f"{path}{child.name}/")


NUMBER = st.integers(0, 99)
KINDS = [
    "add",
    "add folder",
    "edit",
    "rename",
    "move",
    "delete",
    "lose blob",
    "dead link",
    "lag",
    "run",
    "run",
    "break",
]
STEPS = st.lists(st.tuples(st.sampled_from(KINDS), NUMBER, NUMBER), min_size=6, max_size=16)


def change(library, kind, first, second):
    """The copied folder itself stays where it is."""
    found = sorted(everything_in(library.root), key=lambda pair: pair[0])
    items = [(path, node) for path, node in found if path not in ("in", "away")]
    folders = [path for path, node in found if node.data is None]
    place = f"{folders[second % len(folders)]}/{['p', 'q', 'skip'][first % 3]}"
    if kind.startswith("add") or not items:
        if not library.find(place):
            library.put(place + "/q" * (kind == "add folder"), uuid.uuid4().bytes)
        return
    path, node = items[first % len(items)]
    place = f"{path.rpartition('/')[0]}/{['p', 'q', 'skip'][second % 3]}" if kind == "rename" else place
    if kind == "edit" and node.data:
        library.put(path, uuid.uuid4().bytes)
    elif kind == "delete":
        library.remove(path)
    elif kind == "lag":
        library.delta.lagging.add(node)
    elif kind in ("rename", "move") and not library.find(place) and not place.startswith(f"{path}/"):
        library.move(path, place)


@examples(75)
@given(STEPS)
def test_any_sequence_of_changes_and_runs_leaves_the_lake_equal_to_the_library(app, lake, sharepoint, graph, steps):
    library = sharepoint.add_library(f"{HOST}/sites/{(site := uuid.uuid4().hex)}")
    for path in ("in/p/p", "in/p/q/p", "in/q/p", "in/skip/p", "away/p/q"):
        library.put(path, path.encode())
    request = {"url": f"https://{HOST}/sites/{site}/Documents/in", "sink": lake.at(site), "exclude": "skip"}

    def run():
        reply = app.post("CopySharePoint", request | {"deleteMissing": True}).json()
        graph.faults.clear()
        if reply["ok"] and not library.delta.lagging:
            files = {path: node.data for path, node in everything_in(library.find("in")) if node.data}
            wanted = {f"{site}/{path}": data for path, data in files.items() if "skip" not in path}
            assert {name: lake.read(name) for name in lake.client.list_blob_names(name_starts_with=site)} == wanted
            assert reply["filesCopied"] + reply["filesSkipped"] == len(wanted)
        return reply["ok"]

    assert run()
    for kind, first, second in steps:
        if kind == "break":
            graph.requests.clear()
            graph.fail(lambda _, first=first: len(graph.requests) > 4 + first % 6, Response(400))
        if kind in ("run", "break"):
            assert run() or kind == "break"
        elif kind == "dead link":
            library.delta.tokens.clear()
        elif kind == "lose blob":
            for name in list(lake.client.list_blob_names(name_starts_with=site))[first % 4 :][:1]:
                lake.client.delete_blob(name)
        else:
            change(library, kind, first, second)
    library.delta.lagging.clear()
    assert run()
