"""Access tokens that the simulators issue and check. Azurite's OAuth mode accepts them too."""

import secrets
import time
from dataclasses import dataclass, field
from typing import Any

import jwt

from sandbox.server import Request, Response, json_response

TENANT = "11111111-1111-4111-8111-111111111111"
IDENTITY_CLIENT_ID = "22222222-2222-4222-8222-222222222222"
IDENTITY_PRINCIPAL_ID = "33333333-3333-4333-8333-333333333333"


@dataclass
class Tokens:
    lifetime: int = 3599
    issued: list[str] = field(default_factory=list)
    _key: str = field(default_factory=secrets.token_hex)

    def issue(self, audience: str, tenant: str, client_id: str, **claims: Any) -> str:
        now = int(time.time())
        standard = {"aud": audience, "iss": f"https://sts.windows.net/{tenant}/", "iat": now - 5, "nbf": now - 5}
        ours = {"exp": now + self.lifetime, "tid": tenant, "appid": client_id, "uti": secrets.token_hex(8)}
        token = jwt.encode(standard | ours | {name: value for name, value in claims.items() if value}, self._key)
        self.issued.append(token)
        return token

    def claims(self, token: str, audience: str) -> dict[str, Any] | None:
        try:
            return jwt.decode(token.removeprefix("Bearer "), self._key, ["HS256"], audience=[audience, f"{audience}/"])
        except jwt.InvalidTokenError:
            return None

    def revoke_all(self) -> None:
        self._key = secrets.token_hex()


@dataclass
class ManagedIdentity:
    """The token endpoint that Azure Functions gives an app."""

    tokens: Tokens
    roles: list[str] = field(default_factory=list)
    header: str = field(default_factory=secrets.token_hex)

    def __call__(self, request: Request) -> Response:
        if request.headers.get("x-identity-header") != self.header:
            return json_response({"statusCode": 401, "message": "The identity header is missing or wrong."}, 401)
        if request.query.get("api-version") != "2019-08-01" or "resource" not in request.query:
            return json_response({"statusCode": 400, "message": "api-version and resource are required."}, 400)
        if request.query.get("client_id", IDENTITY_CLIENT_ID) != IDENTITY_CLIENT_ID:
            return json_response({"statusCode": 400, "message": "Unable to load the proper Managed Identity."}, 400)
        resource = request.query["resource"]
        principal = dict.fromkeys(("oid", "sub"), IDENTITY_PRINCIPAL_ID)
        token = self.tokens.issue(resource, TENANT, IDENTITY_CLIENT_ID, roles=self.roles, **principal)
        expires_on = str(int(time.time()) + self.tokens.lifetime)
        return json_response(
            {"access_token": token, "expires_on": expires_on, "resource": resource, "token_type": "Bearer"}
        )
