"""Passes requests on to a loopback server, so that faults can be put in front of real Azurite."""

import http.client
from dataclasses import dataclass
from urllib.parse import urlsplit

from sandbox.server import Request, Response


@dataclass(frozen=True)
class Proxy:
    upstream: str

    def __call__(self, request: Request) -> Response:
        url = urlsplit(self.upstream)
        connect = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        connection = connect("127.0.0.1", url.port, timeout=60)
        try:
            connection.request(request.method, request.target, request.body or None, request.headers)
            answer = connection.getresponse()
            headers = {
                name: value
                for name, value in answer.getheaders()
                if name.lower() not in ("transfer-encoding", "connection", "keep-alive")
            }
            return Response(answer.status, answer.read(), headers)
        finally:
            connection.close()
