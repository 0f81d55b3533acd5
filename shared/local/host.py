"""A development host for machines without Core Tools. It drives what function_app.py registers, without keys."""

import functools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from typing import Any, cast
from urllib.parse import parse_qsl, unquote, urlsplit

import azure.functions as func

from shared.core.body import MAX_REQUEST_BYTES


@dataclass(frozen=True)
class Function:
    name: str
    trigger: dict[str, Any]
    call: Callable[..., Any]


@functools.cache
def registered() -> list[Function]:
    from function_app import app

    return [
        Function(
            function.get_function_name() or "", json.loads(function.get_raw_bindings()[0]), function.get_user_function()
        )
        for function in app.get_functions()
    ]


def of_type(trigger_type: str) -> list[Function]:
    return [function for function in registered() if function.trigger["type"] == trigger_type]


def _problem(status: int, code: str, message: str) -> func.HttpResponse:
    body = {"ok": False, "error": {"code": code, "message": message}, "warnings": []}
    return func.HttpResponse(json.dumps(body), status_code=status, mimetype="application/json")


def _route(method: str, url: str, headers: dict[str, str], body: bytes) -> func.HttpResponse:
    parts = urlsplit(url)
    # There are no keys here, so a web page must not be able to call in.
    if parts.hostname not in ("127.0.0.1", "localhost") or "origin" in headers:
        return _problem(403, "Forbidden", "The development host serves only local programs, not browsers.")
    for function in of_type("timerTrigger"):
        if (method, parts.path) == ("POST", f"/admin/functions/{function.name}"):  # fires it now, as in Core Tools
            function.call(SimpleNamespace(past_due=False))
            return func.HttpResponse(status_code=202)
    for function in of_type("httpTrigger"):
        pattern = re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", re.escape(f"/api/{function.trigger['route']}"))
        if match := re.fullmatch(f"{pattern}/?", parts.path, re.IGNORECASE):
            if method not in function.trigger["methods"]:
                response = _problem(405, "MethodNotAllowed", f"Use {' or '.join(function.trigger['methods'])}.")
                response.headers["Allow"] = ", ".join(function.trigger["methods"])
                return response
            values = {name: unquote(value) for name, value in match.groupdict().items()}
            query = dict(parse_qsl(parts.query))
            request = func.HttpRequest(method, url, headers=headers, params=query, route_params=values, body=body)
            return cast("func.HttpResponse", function.call(request))
    routes = ", ".join(f"/api/{function.trigger['route']}" for function in of_type("httpTrigger"))
    return _problem(404, "NoSuchRoute", f"The routes are {routes}.")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _body(self) -> bytes:
        """Reads it all, but keeps only enough for the app to see that it is too long."""
        body = b""
        chunked = "chunked" in self.headers.get("Transfer-Encoding", "")
        while True:
            size = left = (
                int(self.rfile.readline().split(b";")[0], 16) if chunked else int(self.headers.get("Content-Length", 0))
            )
            while left > 0 and (part := self.rfile.read(min(left, MAX_REQUEST_BYTES))):
                body, left = (body + part)[: MAX_REQUEST_BYTES + 1], left - len(part)
            if chunked:
                self.rfile.readline()
            if not chunked or size == 0:
                return body

    def _serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = _route(self.command, f"http://{headers.get('host', 'localhost')}{self.path}", headers, self._body())
        self.send_response(response.status_code)
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.send_header("Content-Type", f"{response.mimetype}; charset=utf-8")
        self.send_header("Content-Length", str(len(response.get_body())))
        self.end_headers()
        self.wfile.write(response.get_body())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def log_message(self, *_: Any) -> None:
        """The app logs each run itself, and URLs may hold a job's token."""


class Host(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, port: int) -> None:
        registered()
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
