"""What a long read holds in memory."""

import gc
import weakref

import pytest

from factotum.clients.storage.listing import parse_page
from factotum.contracts.page import Page
from factotum.sources.files.selection import Selection

pytestmark = pytest.mark.slow


def test_large_children_are_parsed_in_turn_and_freed_without_a_collection(app, lake, api, monkeypatch):
    page_refs, urls, alive_counts = [], [], []
    initialize = Page.__init__

    def initialize_and_record(page, *args):
        initialize(page, *args)
        urls.append(page.url)
        # Not gc.get_objects(), which breaks a tuple that another thread is building.
        page_refs.append(weakref.ref(page))
        alive_counts.append(sum(ref() is not None for ref in page_refs))

    def answer(request):
        return [{"text": "x" * 5_000_000}] if "child" in request.path else [{"id": n} for n in range(24)]

    for_each = {"url": "/child/{id}", "pagination": "none", "concurrency": 16}
    request = {"url": api(answer).url, "pagination": "none", "forEach": for_each, "sink": lake.file("out.jsonl.gz")}
    monkeypatch.setattr(Page, "__init__", initialize_and_record)
    gc.disable()
    try:
        assert app.ok("ExportApi", request)["rowsRead"] == 24
    finally:
        gc.enable()
    child_urls = urls[1:]  # the first page lists the parents
    assert [url.rpartition("/")[2] for url in child_urls] == [str(n) for n in range(24)]
    assert max(alive_counts) < 12  # of 24


def test_an_incremental_load_holds_only_the_files_that_may_be_due(files, monkeypatch):
    request = files.request(dict.fromkeys(["a.csv", "b.csv"], "id\n1\n"), "{timestamp}.jsonl", {"incremental": True})
    files.app.ok("ExportFiles", request)
    files.put({"c.csv": "id\n2\n"})
    held, list_files = [], Selection._list_files
    monkeypatch.setattr(Selection, "_list_files", lambda source: held.extend(list_files(source)) or held)
    reply = files.app.ok("ExportFiles", request | {"runTime": "2030-01-01T00:00:00Z"})
    assert [file.key for file in held] == ["in/c.csv"] and (reply["filesRead"], reply["filesSkipped"]) == (1, 2)


@pytest.mark.parametrize("metadata", ["<Metadata />", "<Metadata><factotum_write>1</factotum_write></Metadata>"])
def test_the_scan_for_etags_agrees_with_the_full_parse(metadata):
    blob = (
        "<Blob><Name>a.csv</Name><Properties><Last-Modified>Thu, 01 Jan 2026 00:00:00 GMT</Last-Modified>"
        f"<Etag>0x1F</Etag><Content-Length>5</Content-Length></Properties>{metadata}</Blob>"
    )
    body = f"<EnumerationResults><Blobs>{blob * 2}</Blobs><NextMarker /></EnumerationResults>".encode()
    quick, full = parse_page(body, detailed=False, with_etags=True), parse_page(body, detailed=True)
    for one, other in zip(quick.blobs, full.blobs, strict=True):
        assert (one.extra["etag"], one.extra.get("metadata", {})) == ("0x1F", other.extra["metadata"])
