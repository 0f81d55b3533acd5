import dataclasses
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.graph import position
from sandbox.server import Response
from sandbox.sharepoint import HOST, quick_xor
from shared.sources.sharepoint.quickxor import QuickXor
from tests.support import paths

OP = "CopySharePoint"


@pytest.fixture
def copy(app, lake, library):
    def request(**options):
        return {"url": f"https://{HOST}/sites/Finance/Shared Documents/in", "sink": lake.at("out")} | options

    def copy(**options):
        return app.ok(OP, request(**options))

    copy.fails = lambda status, **options: app.fails(OP, request(**options), status)
    library.put("in")
    return copy


@given(st.lists(st.binary(max_size=700), max_size=4))
def test_quickxor_matches_its_definition(chunks):
    digest = QuickXor()
    for chunk in chunks:
        digest.update(chunk)
    assert digest.digest() == quick_xor(b"".join(chunks))
    assert (quick_xor(b"hello world"), quick_xor(b"")) == ("aCgDG9jwBhDc4Q1yawMZAAAAAAA=", "A" * 27 + "=")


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
    copy.fails(504, concurrency=1)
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


@pytest.mark.parametrize("serves_ranges", [True, False])
def test_a_cut_download_resumes_or_starts_over(copy, library, sharepoint, lake, serves_ranges):
    data = random.Random(1).randbytes(6_000_000)
    library.put("in/big.bin", data)
    sharepoint.serves_ranges = serves_ranges
    sharepoint.downloads.fail(lambda _: True, Response(401), times=1)
    sharepoint.downloads.fail(
        lambda _: True, lambda request, handler: dataclasses.replace(handler(request), cut_at=5_000_000), times=1
    )
    copy()
    assert lake.read("out/big.bin") == data
    assert sharepoint.downloads.requests[-1].headers["range"] == "bytes=5000000-"


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("cut.bin", Response(200, b"x" * 900, cut_at=700)),
        ("cut.docx", Response(200, b"x" * 900, cut_at=700)),
        ("flipped.bin", Response(200, b"y" + b"x" * 899)),
        ("sign-in.pdf", Response(200, b"<html>" * 200, {"Content-Type": "text/html"})),
        ("stub.docx", Response(200, b"blocked")),
    ],
)
def test_a_damaged_download_is_never_published(copy, library, lake, name, sent):
    library.put(f"in/{name}", b"x" * 900).sends = lambda: sent
    library.put("in/fine", b"x")
    assert name in copy.fails(502)
    assert lake.names() == ["out/fine"]


def test_an_office_file_that_sharepoint_rewrites_is_copied_once(copy, library, lake):
    library.put("in/plan.doc", b"x" * 900).sends = lambda: Response(200, b"y" * 700)
    answers = iter([b"y" + b"x" * 899, b"x" * 900])
    library.put("in/damaged-once.docx", b"x" * 900).sends = lambda: Response(200, next(answers))
    (note,) = copy()["warnings"]
    assert "rewrote 'in/plan.doc'" in note
    assert (lake.read("out/plan.doc"), lake.read("out/damaged-once.docx")) == (b"y" * 700, b"x" * 900)
    assert copy()["filesSkipped"] == 2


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
    copy.fails(502, deleteMissing=True)
    graph.faults.clear()
    assert copy(deleteMissing=True, wildcardFileName="*.txt")["filesDeleted"] == 0
    assert lake.names() == before
    assert copy(deleteMissing=True, modifiedDatetimeStart="2030-01-01")["filesDeleted"] == 2
    copy(deleteMissing=True)
    assert lake.names() == ["out/d/moved.pdf", "out/kept.pdf", "out/kept.txt", "out/theirs.pdf", "out/z.pdf"]


def test_copies_with_different_globs_keep_their_own_lists(copy, library):
    library.put("in/a.pdf", b"x"), library.put("in/b.csv", b"x"), library.put("in/bad.pdf", b"x", malware={})
    copy.fails(502, wildcardFileName="*.pdf")
    assert paths(copy(wildcardFileName="*.csv")) == ["out/b.csv"]
    library.remove("in/bad.pdf")
    assert paths(copy(wildcardFileName="*.pdf")) == ["out/a.pdf"]
