"""A file that is there throughout a crawl is listed once, whatever happens around it. Pages have two items."""

from datetime import UTC, datetime, timedelta

import pytest

from sandbox.sharepoint import HOST

URL = f"https://{HOST}/sites/Finance/Shared Documents"


@pytest.fixture(params=["delta answers", "delta is refused"])
def crawl(request, app, library):
    library.delta.is_refused = request.param == "delta is refused"
    return lambda: app.ok("CrawlSharePoint", {"url": URL, "concurrency": 1, "itemFields": "path"})


@pytest.fixture
def once_before(graph, library):
    """Makes a change just before a folder's first or second page is served."""
    pending = []

    def add(folder, page, change):
        route = f"{(library.find(folder) if folder else library.root).id}/children"
        pending.append(change)

        def is_due(request):
            if change in pending and route in request.path and ("$skiptoken" in request.query) == (page == 2):
                pending.remove(change)
                change()

        graph.fail(is_due, None)

    yield add
    assert not pending


def fill(library, *names):
    for name in names:
        library.put(name, b"x")


def paths(reply):
    return [item["path"] for item in reply["childItems"]]


def test_a_move_into_the_top_folder_while_it_is_listed(crawl, library, once_before):
    fill(library, "b", "c", "inbox/new/a", "inbox/new/k")
    once_before("", 2, lambda: library.move("inbox/new/a", "a"))
    assert paths(crawl()) == ["a", "b", "c", "inbox/new/k"]


def test_a_file_that_moves_onto_a_listed_name(crawl, library, once_before):
    fill(library, "report", "staging/next/report")
    once_before("staging", 1, lambda: [library.move("report", "old"), library.move("staging/next/report", "report")])
    assert paths(crawl()) == ["old", "report"]


def test_a_folder_that_moves_onto_a_listed_name(crawl, library, once_before):
    def rotate():
        library.move("current", "previous"), library.move("staging/next", "current"), library.put("staging/next")

    fill(library, "current/jan", "staging/next/feb")
    once_before("staging", 1, rotate)
    assert paths(crawl()) == ["current/feb", "previous/jan"]


def test_a_file_that_is_saved_by_replacing_it_does_not_restart_the_crawl(crawl, library, once_before):
    def save():
        library.remove("report")
        library.put("report", b"new", createdDateTime=(datetime.now(UTC) + timedelta(seconds=1)).isoformat())

    fill(library, "report", "z/a")
    once_before("z", 1, save)
    reply = crawl()
    assert (paths(reply), reply["warnings"]) == (["report", "z/a"], [])


def test_a_rename_and_an_addition_between_pages(crawl, library, once_before):
    fill(library, *"bcde")
    once_before("", 2, lambda: [library.move("d", "a"), fill(library, "z")])
    assert paths(crawl()) == list("abcez")


def test_a_deletion_and_an_addition_between_pages(crawl, library, once_before):
    fill(library, *(f"in/{name}" for name in "bcde"))
    once_before("in", 2, lambda: [library.remove("in/b"), fill(library, "in/z")])
    assert {"in/c", "in/d", "in/e"} <= set(paths(crawl()))


def test_a_deletion_during_the_second_listing(crawl, library, once_before):
    fill(library, "a/1", "a/2", "b/y/3", "b/y/4")
    once_before("b", 1, lambda: library.move("b/y/3", "a/3"))
    once_before("a", 2, lambda: library.remove("a/1"))
    assert paths(crawl()) == ["a/2", "a/3", "b/y/4"]


@pytest.mark.parametrize(("source", "target"), [("in/a/f", "in/b/f"), ("in/b/f", "in/a/f")])
def test_a_file_that_moves_during_the_crawl_is_listed_once(app, library, graph, source, target):
    library.put("in/a"), library.put(source, b"x")
    second = library.put("in/b")

    def move_first(request, handler):
        library.move(source, target)
        return handler(request)

    graph.fail(lambda request: request.path.endswith(f"{second.id}/children"), move_first, times=1)
    request = {"url": f"https://{HOST}/sites/Finance/Shared Documents/in", "concurrency": 1}
    assert paths(app.ok("CrawlSharePoint", request | {"itemFields": "path"})) == [target]


@pytest.mark.slow
@pytest.mark.parametrize("history", ["first copy", "delta is refused", "a is listed", "a is passed over"])
def test_a_file_that_moves_during_a_copy_is_copied(app, lake, library, once_before, history):
    request = {"url": URL, "concurrency": 1, "sink": lake.at("out"), "deleteMissing": True}
    library.delta.is_refused = history == "delta is refused"
    fill(library, "a/1", "b/y/2")
    if history.startswith("a is"):
        app.ok("CopySharePoint", request)
    fill(library, "b/3", "b/y/new", *(["a/1"] if history == "a is listed" else []))
    once_before("b", 1, lambda: library.move("b/y/new", "a/new"))
    for _ in range(2):
        reply = app.ok("CopySharePoint", request)
        assert lake.names() == ["out/a/1", "out/a/new", "out/b/3", "out/b/y/2"]
        assert reply["filesCopied"] + reply["filesSkipped"] == 4


@pytest.mark.slow
def test_a_file_that_moves_just_before_its_download_is_copied(app, lake, library, sharepoint):
    fill(library, "a/1")

    def move_first(request, handler):
        library.move("a/1", "1")  # to the one folder that is certainly listed already
        return handler(request)

    sharepoint.downloads.fail(lambda _: True, move_first, times=1)
    app.ok("CopySharePoint", {"url": URL, "sink": lake.at("out")})
    assert [lake.read(name) for name in lake.names()] == [b"x"]
