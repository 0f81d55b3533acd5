"""Entra's sign-in endpoints, for app registrations."""

import base64
import uuid
from dataclasses import dataclass, field
from typing import Any

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from sandbox.server import Request, Response, json_response
from sandbox.tokens import TENANT, Tokens

OTHER_TENANT = "44444444-4444-4444-8444-444444444444"


@dataclass
class Registration:
    roles: list[str]
    secret: str | None = None
    secret_expired: bool = False
    certificate: x509.Certificate | None = None
    federated_subject: str | None = None
    tenant: str = TENANT


def _error(status: int, error: str, code: int, text: str) -> Response:
    ids = {"trace_id": str(uuid.uuid4()), "correlation_id": str(uuid.uuid4())}
    description = f"AADSTS{code}: {text} Trace ID: {ids['trace_id']}"
    return json_response({"error": error, "error_description": description, "error_codes": [code]} | ids, status)


@dataclass
class Entra:
    tokens: Tokens
    apps: dict[str, Registration] = field(default_factory=dict)

    def register(self, registration: Registration) -> dict[str, Any]:
        client_id = str(uuid.uuid4())
        self.apps[client_id] = registration
        return {"tenantId": registration.tenant, "clientId": client_id}

    def __call__(self, request: Request) -> Response:
        tenant, _, rest = request.path[1:].partition("/")
        base = f"{request.origin}/{tenant}"
        if tenant not in (TENANT, OTHER_TENANT):
            return _error(400, "invalid_tenant", 90002, f"Tenant '{tenant}' not found.")
        if (request.method, rest) == ("GET", "v2.0/.well-known/openid-configuration"):
            endpoints = {
                "authorization_endpoint": f"{base}/oauth2/v2.0/authorize",
                "token_endpoint": f"{base}/oauth2/v2.0/token",
            }
            return json_response(endpoints | {"issuer": f"{base}/v2.0"})
        if (request.method, rest) != ("POST", "oauth2/v2.0/token") or request.form.get(
            "grant_type"
        ) != "client_credentials":
            return _error(400, "unsupported_grant_type", 70003, "The grant type is not supported.")
        form = request.form
        app = self.apps.get(form.get("client_id", ""))
        if not app or app.tenant != tenant:
            return _error(400, "unauthorized_client", 700016, "The application was not found in the directory.")
        if not form.get("scope", "").endswith("/.default"):
            return _error(400, "invalid_scope", 1002012, "The scope must end in /.default.")
        if refusal := self._check_credential(app, form, f"{base}/oauth2/v2.0/token"):
            return refusal
        token = self.tokens.issue(form["scope"].removesuffix("/.default"), tenant, form["client_id"], roles=app.roles)
        lifetimes = dict.fromkeys(("expires_in", "ext_expires_in"), self.tokens.lifetime)
        return json_response({"token_type": "Bearer", "access_token": token} | lifetimes)

    def _check_credential(self, app: Registration, form: dict[str, str], endpoint: str) -> Response | None:
        if "client_secret" in form:
            if form["client_secret"] != app.secret:
                return _error(401, "invalid_client", 7000215, "Invalid client secret provided.")
            return (
                _error(401, "invalid_client", 7000222, "The provided client secret keys are expired.")
                if app.secret_expired
                else None
            )
        if not (assertion := form.get("client_assertion")):
            return _error(401, "invalid_client", 7000218, "The request must hold client_assertion or client_secret.")
        if claims := self.tokens.claims(assertion, "api://AzureADTokenExchange"):
            return (
                None
                if claims["sub"] == app.federated_subject
                else _error(400, "invalid_request", 700213, "No matching federated identity record.")
            )
        header = jwt.get_unverified_header(assertion)
        name, digest = ("x5t#S256", hashes.SHA256()) if header["alg"] == "PS256" else ("x5t", hashes.SHA1())
        if not app.certificate or base64.urlsafe_b64decode(header.get(name, "") + "==") != app.certificate.fingerprint(
            digest
        ):
            return _error(401, "invalid_client", 700027, "The certificate is not registered on the application.")
        key: Any = app.certificate.public_key()
        try:
            jwt.decode(
                assertion,
                key,
                ["PS256", "RS256"],
                audience=endpoint,
                subject=form["client_id"],
            )
        except jwt.InvalidTokenError:
            return _error(401, "invalid_client", 700024, "The client assertion is not valid.")
        return None
