"""The HTTP client's connections, headers and URLs."""

import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from factotum.clients import http
from factotum.core.deadline import Deadline
from sandbox.server import Response


def fetch(server, method="GET", headers=None, body=None):
    with http.send(Deadline(), method, server.url, headers, body) as response:
        return response.read()


def test_a_connection_is_used_again_for_its_own_origin_only(api):
    first, second = api(b"first"), api(b"second")
    assert [fetch(server) for server in (first, second) * 2] == [b"first", b"second"] * 2
    assert [len(server._open_streams) for server in (first, second)] == [1, 1]


def test_a_connection_with_an_unread_body_is_not_used_again(api):
    server = api(lambda request: Response(200, request.body * 1_000_000))
    with http.send(Deadline(), "POST", server.url, body=b"a") as response:
        assert response.head(1) == b"a"
    assert fetch(server, "POST", body=b"b") == b"b" * 1_000_000


def test_a_connection_that_the_server_closed_is_replaced(api):
    server = api(b"ok")
    fetch(server)
    (stream,) = server._open_streams
    stream.shutdown(socket.SHUT_RDWR)
    assert fetch(server) == b"ok"


def test_a_given_header_replaces_the_standard_one(api):
    server = api(b"ok")
    fetch(server, "POST", {"user-agent": "mine"})
    (request,) = server.requests
    sent = [request.headers[name] for name in ("host", "user-agent", "content-length")]
    assert sent == [server.url.removeprefix("http://"), "mine", "0"]


@pytest.mark.slow
@given(st.from_regex(http._PLAIN_URL, fullmatch=True))
def test_a_plain_url_is_split_as_httpx_splits_it(url):
    assert http._parse(url) == http._normalize(url)


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("https://a.example:443/b?c=%2f", ("https", "a.example", None, "/b?c=%2f", False)),
        ("https://A.example/b/../c d?é#f", ("https", "a.example", None, "/c%20d?%C3%A9", False)),
        ("https://a.example:1@b.example/", ("https", "b.example", None, "/", True)),
        ("http://[::1]:81", ("http", "::1", 81, "/", False)),
    ],
)
def test_splitting_a_url(url, parts):
    assert http._parse(url) == parts
