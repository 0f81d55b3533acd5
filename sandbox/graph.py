"""What all of Graph's routes share: tokens, permissions, errors and page tokens."""

import base64
import dataclasses
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sandbox.server import Request, Response, json_response
from sandbox.tokens import Tokens

Claims = dict[str, Any]
Route = tuple[str, Callable[..., Response]]  # "METHOD pattern", and a function of the request, claims and groups


class GraphError(Exception):
    def __init__(self, status: int, code: str, message: str = "", headers: dict[str, str] | None = None) -> None:
        request_id = str(uuid.uuid4())
        inner = {"date": "2026-01-01T00:00:00", "request-id": request_id, "client-request-id": request_id}
        body = {"error": {"code": code, "message": message or code, "innerError": inner}}
        self.response = json_response(body, status, {"request-id": request_id} | (headers or {}))


def throttled(seconds: float | None) -> Response:
    return GraphError(
        429, "TooManyRequests", headers={} if seconds is None else {"Retry-After": f"{seconds:g}"}
    ).response


def require(claims: Claims, *any_of: str) -> None:
    if not set(any_of) & set(claims.get("roles", ())):
        raise GraphError(403, "Authorization_RequestDenied", "Insufficient privileges to complete the operation.")


def position(request: Request) -> int:
    try:
        return int(base64.b64decode(request.query.get("$skiptoken", "WCcw"), validate=True)[2:])
    except ValueError:
        raise GraphError(400, "BadRequest", "The skip token is not valid.") from None


def collection(request: Request, rows: list[Any], following: int | None, **annotations: Any) -> Response:
    body: dict[str, Any] = {"@odata.context": f"{request.origin}/v1.0/$metadata#{request.path.rpartition('/')[2]}"}
    if following is not None:
        path, _, query = request.target.partition("?")
        token = base64.b64encode(f"X'{following}".encode()).decode().replace("=", "%3d")
        kept = [pair for pair in query.split("&") if pair and "skiptoken=" not in pair]
        body["@odata.nextLink"] = f"{request.origin}{path}?{'&'.join([*kept, f'$skiptoken={token}'])}"
    return json_response(body | {f"@odata.{name}": value for name, value in annotations.items()} | {"value": rows})


@dataclass
class Graph:
    tokens: Tokens
    routes: list[Route] = field(default_factory=list)

    def __call__(self, request: Request) -> Response:
        try:
            response = self._route(request)
        except GraphError as error:
            return error.response
        return dataclasses.replace(response, headers={"request-id": str(uuid.uuid4())} | response.headers)

    def _route(self, request: Request) -> Response:
        claims = self.tokens.claims(request.headers.get("authorization", ""), request.origin)
        if claims is None:
            raise GraphError(
                401,
                "InvalidAuthenticationToken",
                "The token is missing, expired or not for Graph.",
                {"WWW-Authenticate": 'Bearer realm=""'},
            )
        line = f"{request.method} {re.sub(r'^/(v1[.]0|beta)(?=/)', '', request.path)}"
        for pattern, handle in self.routes if line != f"{request.method} {request.path}" else ():
            if match := re.fullmatch(pattern, line, re.DOTALL):
                return handle(request, claims, *match.groups())
        raise GraphError(400, "BadRequest", f"Resource not found for the segment '{request.path.rpartition('/')[2]}'.")
