import dataclasses
import random

import pytest

from sandbox.graph import position
from sandbox.library import quick_xor
from sandbox.server import Response
from sandbox.sharepoint import HOST
from tests.sources.sharepoint.samples import FILLING, PDF, heic_file
from tests.support import paths

pytestmark = pytest.mark.many_runs
OP = "CopySharePoint"


@pytest.fixture
def copy(app, lake, library, short_waits):
    def request(**options):
        return {"url": f"https://{HOST}/sites/Finance/Shared Documents/in", "sink": lake.at("out")} | options

    def copy(**options):
        return app.ok(OP, request(**options))

    copy.fails = lambda status, **options: app.fails(OP, request(**options), status)
    copy.reply = lambda **options: app.post(OP, request(**options)).json()
    library.put("in")
    return copy


def test_odd_names_arrive_with_their_bytes_and_types(copy, library, lake):
    names = [f"R&D #2/{name}" for name in ("Inv #7.pdf", "50%.csv", "a%20b.txt", "a b.txt", "Q1'25.xlsx", "ü😀")]
    for name in names:
        library.put(f"in/{name}", name.encode())
    library.put("in/empty", b"")
    assert paths(copy()) == sorted(f"out/{name}" for name in [*names, "empty"])
    assert all(lake.read(f"out/{name}") == name.encode() for name in names)
    assert (
        lake.client.get_blob_client(f"out/{names[0]}").get_blob_properties().content_settings.content_type
        == "application/pdf"
    )


def test_only_what_is_new_or_changed_is_downloaded(copy, library, sharepoint, lake):
    for name in "abc":
        library.put(f"in/{name}", b"one")
    copy()
    sharepoint.downloads.requests.clear()
    again = copy()
    assert (again["filesCopied"], again["filesSkipped"], again["childItems"], len(sharepoint.downloads.requests)) == (
        0,
        3,
        [],
        0,
    )
    library.put("in/a", b"two")  # the same size and date
    library.remove("in/b"), library.put("in/b", b"new")  # another item under the same name
    assert paths(copy()) == ["out/a", "out/b"]
    assert (lake.read("out/a"), lake.read("out/b")) == (b"two", b"new")


def test_the_list_covers_failed_attempts_and_repeats_of_a_run(copy, library, lake):
    library.put("in/good", b"x")
    library.put("in/bad.exe", b"x", malware={})
    message = copy.fails(502, runId="first")
    assert "in/bad.exe" in message and "malware" in message and lake.names() == ["out/good"]
    library.put("in/bad.exe", b"clean")
    assert paths(copy(runId="second")) == ["out/bad.exe", "out/good"]
    assert paths(copy(runId="third")) == []
    assert paths(copy(runId="second")) == paths(copy(listAll=True)) == ["out/bad.exe", "out/good"]


def test_a_run_that_hits_the_deadline_continues_when_repeated(copy, library, sharepoint, lake, monkeypatch):
    for n in range(8):
        library.put(f"in/{n}", b"x")
    sharepoint.downloads.fail(
        lambda _: len(sharepoint.downloads.requests) > 3, Response(429, headers={"Retry-After": "900"})
    )
    assert "deadline" in copy.fails(504, concurrency=1)
    done = len(lake.names())
    sharepoint.downloads.faults.clear()
    reply = copy()
    assert done > 0 and reply["filesSkipped"] >= done and reply["count"] == len(lake.names()) == 8


def test_a_list_too_big_for_adf_goes_to_a_blob(copy, library, lake, monkeypatch):
    monkeypatch.setenv("MAX_REPLY_BYTES", "1000")
    for n in range(20):
        library.put(f"in/{n}", b"x")
    reply = copy()
    assert "childItems" not in reply
    assert len(lake.lines("{folderPath}/{fileName}".format_map(reply["childItemsBlob"]))) == 20


def test_names_that_storage_would_alter_are_mapped_and_never_shared(copy, library, lake):
    names = ["v1./a.pdf", "v1/a.pdf", "v1%2E/a.pdf", "a\\b.pdf", "a/b.pdf"]
    for name in names:
        library.put(f"in/{name}", name.encode())
    assert len(copy()["warnings"]) == 2
    assert sorted(lake.read(blob).decode() for blob in lake.names()) == sorted(names)
    assert copy()["filesSkipped"] == 5
    library.put("elsewhere/a/b.pdf", b"other")
    assert "its own sink folder" in copy.fails(502, url=f"https://{HOST}/sites/Finance/Dokumente/elsewhere")


def test_delete_missing_removes_only_what_we_wrote_and_is_gone(copy, library, lake, graph):
    for name in ("gone.pdf", "moved.pdf", "left.pdf", "kept.pdf", "kept.txt", "z.pdf"):
        library.put(f"in/{name}", b"x")
    copy()
    lake.put("out/theirs.pdf")
    (
        library.remove("in/gone.pdf"),
        library.move("in/moved.pdf", "in/d/moved.pdf"),
        library.move("in/left.pdf", "away/left.pdf"),
    )
    assert copy()["filesDeleted"] == 0
    before = lake.names()
    plan = copy(deleteMissing=True, dryRun=True)["plan"]
    assert plan == {"copy": [], "delete": ["out/gone.pdf", "out/left.pdf", "out/moved.pdf"]}
    graph.fail(position, Response(503))
    assert "failed 3 times" in copy.fails(502, deleteMissing=True)
    graph.faults.clear()
    assert copy(deleteMissing=True, wildcardFileName="*.txt")["filesDeleted"] == 0
    assert lake.names() == before
    assert copy(deleteMissing=True, modifiedDatetimeStart="2030-01-01")["filesDeleted"] == 2
    copy(deleteMissing=True)
    assert lake.names() == ["out/d/moved.pdf", "out/kept.pdf", "out/kept.txt", "out/theirs.pdf", "out/z.pdf"]


def test_copies_with_different_globs_keep_their_own_lists(copy, library):
    library.put("in/a.pdf", b"x"), library.put("in/b.csv", b"x"), library.put("in/bad.pdf", b"x", malware={})
    assert "malware" in copy.fails(502, wildcardFileName="*.pdf")
    assert paths(copy(wildcardFileName="*.csv")) == ["out/b.csv"]
    library.remove("in/bad.pdf")
    assert paths(copy(wildcardFileName="*.pdf")) == ["out/a.pdf"]


# A file that is listed, and then not found.


def on_first_download(graph, change):
    graph.fail(
        lambda request: request.path.endswith("/content"), lambda request, handler: (change(), handler(request))[1], 1
    )


def test_a_new_file_that_is_not_found_for_a_moment_is_copied(copy, library, lake):
    library.put("in/new.csv", b"x").lag = 2
    reply = copy()
    assert (paths(reply), reply["warnings"], lake.read("out/new.csv")) == (["out/new.csv"], [], b"x")


def test_a_file_that_is_never_found_is_red_while_it_is_listed(copy, library, lake):
    library.put("in/new.csv", b"x").lag = 1000
    library.put("in/fine", b"x")
    message = copy.fails(502)
    assert "in/new.csv" in message and "still lists" in message and lake.names() == ["out/fine"]


def test_a_file_is_not_taken_for_deleted_because_its_folder_is_not_found_either(copy, library, graph):
    file = library.put("in/d/new.csv", b"x")

    def lag():
        file.lag = file.parent.lag = 1000

    on_first_download(graph, lag)
    assert "still lists" in copy.fails(502)


def test_a_file_is_not_taken_for_deleted_while_its_folder_still_counts_it(copy, library, graph):
    file = library.put("in/a.csv", b"x")
    on_first_download(graph, lambda: setattr(file, "is_hidden", True))
    assert "in/a.csv" in copy.fails(502)


@pytest.mark.parametrize("deleted", ["in/d/a.csv", "in/d"])
def test_a_file_deleted_during_the_run_is_no_failure_and_is_pruned(copy, library, lake, graph, deleted):
    library.put("in/d/a.csv", b"one")
    copy()
    library.put("in/d/a.csv", b"two")
    on_first_download(graph, lambda: library.remove(deleted))
    reply = copy(deleteMissing=True)
    assert "deleted" in reply["warnings"][0] and (reply["filesDeleted"], lake.names()) == (1, [])


def test_a_file_replaced_during_the_run_is_copied(copy, library, lake, graph):
    library.put("in/a.csv", b"one")
    on_first_download(graph, lambda: (library.remove("in/a.csv"), library.put("in/a.csv", b"other")))
    # The download, or the crawl's last look at the delta, may be the first to meet the new file.
    assert copy()["warnings"] in ([], ["The read started over (ItemsMoved)."])
    assert (lake.read("out/a.csv"), copy()["filesSkipped"]) == (b"other", 1)


# What counts as a change.


@pytest.mark.parametrize(("data", "facets"), [(b"longer", {}), (b"two", {}), (b"longer", {"file": {}})])
def test_a_change_under_the_same_ctag_is_copied(copy, library, lake, data, facets):
    library.put("in/a", b"one", cTag="same", **facets)
    copy()
    library.put("in/a", data, cTag="same", **facets)
    assert (paths(copy()), lake.read("out/a"), copy()["filesSkipped"]) == (["out/a"], data, 1)


def test_a_change_that_the_hash_cannot_see_is_copied(copy, library, lake):
    first, second = b"a" * 160, b"b" * 160
    assert quick_xor(first + second) == quick_xor(second + first)
    library.put("in/rows", first + second)
    copy()
    library.put("in/rows", second + first)
    assert (paths(copy()), lake.read("out/rows")) == (["out/rows"], second + first)


def test_a_renamed_file_is_copied_once_under_its_new_name(copy, library, lake):
    library.put("in/a", b"x")
    copy()
    library.move("in/a", "in/b")
    assert paths(copy(deleteMissing=True)) == lake.names() == ["out/b"]
    assert copy()["filesSkipped"] == 1


def test_a_blob_that_records_no_hash_is_copied_again_only_if_its_size_or_date_differs(copy, library, lake):
    for name in ("same", "grown", "edited"):
        library.put(f"in/{name}", b"one", cTag="same")
    copy()
    for blob in lake.client.list_blobs(include=["metadata"]):
        older = {key: value for key, value in blob.metadata.items() if key not in ("factotum_size", "factotum_hash")}
        lake.client.get_blob_client(blob.name).set_blob_metadata(older)
    library.put("in/grown", b"longer", cTag="same")
    library.put("in/edited", b"two", cTag="same", lastModifiedDateTime="2026-02-02T00:00:00Z")
    assert paths(copy()) == ["out/edited", "out/grown"]


# Files that arrive with other bytes than are listed. test_download.py has the rules for each download.


def test_a_download_that_starts_over_leaves_none_of_its_first_bytes_in_the_blob(copy, library, sharepoint, lake):
    data = random.Random(1).randbytes(6_000_000)
    library.put("in/big.bin", data)
    sharepoint.serves_ranges = False
    sharepoint.downloads.fail(
        lambda _: True, lambda request, handler: dataclasses.replace(handler(request), cut_at=5_000_000), times=1
    )
    copy()
    assert lake.read("out/big.bin") == data


def test_a_damaged_download_is_never_published_and_stops_no_other_file(copy, library, lake):
    library.put("in/old.pdf", b"x" * 60)
    copy()
    library.put("in/old.pdf", b"y" * 60).sends = lambda: Response(200, b"<html>Sorry</html>")
    library.put("in/new.bin", b"x" * 900).sends = lambda: Response(200, b"y" + b"x" * 899)
    library.put("in/fine", b"x")
    message = copy.fails(502, allow="FileAltered")
    assert "old.pdf" in message and "new.bin" in message
    assert (lake.names(), lake.read("out/old.pdf")) == (["out/fine", "out/old.pdf"], b"x" * 60)


def test_a_rewritten_file_is_copied_once(copy, library, lake):
    library.put("in/a.pdf", b"x" * (len(PDF) + 100)).served = PDF
    (note,) = copy()["warnings"]
    assert "rewrote 'in/a.pdf'" in note and lake.read("out/a.pdf") == PDF
    assert copy()["filesSkipped"] == 1


@pytest.mark.parametrize("hash_matches", [True, False])
def test_a_live_photo_is_red_until_it_is_allowed_and_is_then_copied_once(copy, library, sharepoint, lake, hash_matches):
    still = heic_file(FILLING)
    library.put_live_photo("in/IMG_1.HEIC", still, hash_matches=hash_matches)
    library.put("in/fine", b"x")
    error = copy.reply()["error"]
    assert error["code"] == "FileAltered" and '"allow": ["FileAltered"]' in error["message"]
    assert "IMG_1.HEIC" in error["message"] and lake.names() == ["out/fine"]
    assert "Allowed FileAltered" in copy(allow="FileAltered")["warnings"][0]
    assert lake.read("out/IMG_1.HEIC") == still
    sharepoint.downloads.requests.clear()
    assert (copy(allow="FileAltered")["filesSkipped"], len(sharepoint.downloads.requests)) == (2, 0)


def test_the_code_to_allow_is_named_among_other_failures(copy, library):
    for n in range(6):
        library.put(f"in/{n}.exe", b"x", malware={})
    library.put_live_photo("in/z.heic", heic_file(b"x"))
    reply = copy.reply()
    assert reply["error"]["code"] == "FilesFailed" and "FileAltered" in reply["error"]["message"]
    assert [failure["code"] for failure in reply["failures"]] == ["Malware"] * 6 + ["FileAltered"]


# Folders that count items which the app cannot see.


def test_short_folders_are_named_once_everything_else_is_copied(copy, library, lake):
    seen = ["a/below/x", "a/x", "b/x", "whole/x"]
    for path in seen:
        library.put(f"in/{path}", b"x")
    for path in ("a/draft", "b/draft"):
        library.put(f"in/{path}", b"x").is_hidden = True
    reply = copy.reply()
    assert (reply["error"]["code"], reply["filesCopied"], reply["foldersShort"]) == ("ItemsHidden", 4, 2)
    assert "'/in/a'" in reply["error"]["message"] and "'/in/b'" in reply["error"]["message"]
    reply = copy(checkTotal=False)
    assert paths(reply) == lake.names() == [f"out/{path}" for path in seen]
    assert reply["foldersShort"] == 2 and "'/in/a'" in reply["warnings"][0] and "'/in/b'" in reply["warnings"][0]
    library.put("in/bad.exe", b"x", malware={})
    message = copy.fails(502)
    assert "bad.exe" in message and "'/in/b'" in message


def test_what_a_short_folder_may_hide_is_never_pruned(copy, library, lake):
    for path in ("hidden", "moved", "private/x", "whole./gone", "whole./kept"):
        library.put(f"in/{path}", b"x")
    copy()
    before = lake.names()
    library.find("in/hidden").is_hidden = library.find("in/private").is_hidden = True
    library.remove("in/whole./gone"), library.move("in/moved", "away/moved")
    assert "checkTotal" in copy.fails(422, deleteMissing=True)
    assert lake.names() == before
    copy(deleteMissing=True, checkTotal=False)
    assert [name.rpartition("/")[2] for name in lake.names()] == ["hidden", "x", "kept"]


@pytest.mark.parametrize(
    ("filters", "to"),
    [
        ({"exclude": "Archive"}, "in/Archive/a.csv"),
        ({"recursive": False}, "in/Done/a.csv"),
        ({"wildcardFileName": "*.csv"}, "in/a.bak"),
    ],
)
def test_a_file_that_moves_out_of_the_filters_is_deleted(copy, library, lake, filters, to):
    library.put("in/a.csv", b"a")
    copy(**filters)
    library.move("in/a.csv", to)
    assert (copy(deleteMissing=True, **filters)["filesDeleted"], lake.names()) == (1, [])


def test_the_old_version_is_not_taken_for_a_rewrite(copy, library):
    old = b"%PDF-1.7 first version %%EOF"
    library.put("in/a.pdf", old)
    copy()
    library.put("in/a.pdf", b"%PDF-1.7 the second version %%EOF").sends = lambda: Response(200, old)
    assert "another size or hash" in copy.fails(502)


def test_a_copy_too_large_for_the_disk_is_told_how_to_split(copy, library, lake, monkeypatch):
    library.put("in/a", b"old")
    copy()
    library.put("in/a", b"new")
    monkeypatch.setenv("TEMP_DISK_MB", "0.001")
    message = copy.fails(413)
    assert "subfolders one by one" in message and ".jsonl" not in message
    assert lake.read("out/a") == b"old"
