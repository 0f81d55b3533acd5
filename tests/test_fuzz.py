"""The parsers that we wrote give a result or a clear error, whatever they are fed."""

import base64
import contextlib
import json
from pathlib import PurePosixPath

from hypothesis import given, settings
from hypothesis import strategies as st

from shared import operations
from shared.core.body import load_body
from shared.core.errors import Failure
from shared.core.model import validate
from shared.sources.listing.items import Item
from shared.sources.listing.order import Order, read_token

MANY = settings(max_examples=300)
PLACE = {"storageAccount": "lake1", "container": "raw"}


def spliced(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=8).map("".join)


def accepted(operation, request):
    """The request's model, or None after a 400 or 413."""
    try:
        return validate(operations.load(operation).model, load_body(json.dumps(request).encode()))
    except Failure as failure:
        assert failure.status in (400, 413) and failure.message
        return None


URLS = st.tuples(
    st.sampled_from(
        [
            "",
            "https://",
            "abfss://raw@lake1.dfs.core.windows.net/",
            "https://lake1.blob.core.windows.net",
            "https://a.sharepoint.com/",
            "/v1.0/",
        ]
    ),
    spliced(
        "/",
        "..",
        "%2e%2e",
        "%",
        "%2F",
        "?",
        "#",
        "@",
        ":",
        "[",
        "\\",
        "id=",
        "&",
        "sites/x",
        ":f:/r/",
        "_layouts/",
        "Forms/AllItems.aspx",
        "$filter=",
        "raw",
    ),
).map("".join)


@MANY
@given(URLS)
def test_pasted_urls_never_lead_out_of_their_place(url):
    if blob := accepted("GetMetadata", {"url": url}):
        assert blob.storage_account.isalnum() and ".." not in blob.path.split("/")
    if folder := accepted("CrawlSharePoint", {"url": url}):
        assert all(".." not in reading.split("/") for reading in folder.address().readings)
    if graph := accepted("ExportGraph", {"route": url, "dryRun": True}):
        assert graph.parsed().path.startswith(("/v1.0/", "/beta/")) and graph.parsed().calls()
    if api := accepted("ExportApi", {"url": url, "dryRun": True}):
        assert api.url.lower().startswith(("http://", "https://"))


RULE = spliced(
    "AbsoluteUrl",
    "QueryParameters",
    "Headers",
    "EndCondition:",
    ".",
    "{x}",
    "['",
    "']",
    "$",
    "[*]",
    "[?(@",
    "RANGE:",
    "1:",
    "-1",
    "Const:",
    "Empty",
)


@MANY
@given(
    st.dictionaries(
        RULE | st.sampled_from(["AbsoluteUrl", "QueryParameters.{x}", "MaxRequestNumber"]), RULE, max_size=2
    ),
    RULE,
)
def test_paging_rules_and_paths(rules, path):
    for options in ({"paginationRules": rules}, {"collectionReference": path}):
        if request := accepted("ExportApi", {"url": "https://api.example.com/?a={x}", "dryRun": True} | options):
            assert request.plans(request.first_call())


@MANY
@given(
    spliced("*", "**", "/", "?", "[", "]", "{", "}", ",", "..", "9999", "!", "-", "\\", "a"),
    st.sampled_from(["wildcardFileName", "wildcardFolderPath", "exclude"]),
)
def test_no_glob_skips_a_folder_that_holds_a_match(glob, key):
    if request := accepted("GetMetadata", PLACE | {key: glob}):
        scope = request.scope("")
        for item in scope.keep([Item(path, 1) for path in ("a", "a/a", "a/-/a", "b/a/a/9")]):
            assert all(scope.enters(f"{folder}/") for folder in PurePosixPath(item.path).parents[:-1])


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["listing", ""]),
    lambda inner: st.lists(inner, max_size=6),
    max_leaves=8,
)


@MANY
@given(
    st.text()
    | JSON.map(
        lambda value: base64.urlsafe_b64encode(
            json.dumps(["listing", *value] if isinstance(value, list) else value).encode()
        ).decode()
    )
)
def test_continuation_tokens(token):
    with contextlib.suppress(Failure):
        key, _ = read_token(token, "listing", Order("size"))
        assert (key < Order("size").key(Item("a", 1))) in (True, False)
