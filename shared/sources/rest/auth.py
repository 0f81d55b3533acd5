"""How a request to a caller's API is signed."""

import base64
import hashlib
import json
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import quote_plus, urlencode

from pydantic import BeforeValidator, model_validator

from shared.core import credentials, http, settings, urls
from shared.core.addresses import Origin, is_listed
from shared.core.errors import Failure, Transient
from shared.core.model import Model, any_case, unpacked
from shared.core.retry import is_transient, retry_after
from shared.core.run import Run
from shared.core.secrets import Secret, SecretOnly, read_secret
from shared.sources.rest.client import Signature, Signer

AuthType = Literal["basic", "bearer", "oauth2ClientCredential", "managedIdentity"]
TextOrSecret = Annotated[Secret | str, BeforeValidator(unpacked)]
_TYPE_SPELLINGS = {
    "oauth2": "oauth2ClientCredential",
    "oauth2ClientCredentials": "oauth2ClientCredential",
    "managedServiceIdentity": "managedIdentity",
}
_NEEDS = {
    "basic": ({"user_name"}, {"password"}),
    "bearer": ({"token"}, set()),
    "oauth2ClientCredential": ({"token_endpoint", "client_id", "client_secret"}, {"scope", "resource", "audience"}),
    "managedIdentity": (set(), {"resource"}),
}


class Auth(Model):
    hints: ClassVar = {
        "authenticationType": "type",
        "tokenUrl": "tokenEndpoint",
        "aadResourceId": "resource",
        "user": "userName",
    }

    type: Annotated[AuthType, any_case(AuthType, **_TYPE_SPELLINGS)]
    """`basic`, `bearer`, `oauth2ClientCredential` or `managedIdentity`."""
    user_name: TextOrSecret | None = None
    """For basic: text or a secret."""
    password: SecretOnly | None = None
    """For basic: a secret."""
    token: SecretOnly | None = None
    """For bearer: a secret."""
    token_endpoint: http.WebUrl | None = None
    """For OAuth 2."""
    client_id: TextOrSecret | None = None
    """For OAuth 2: text or a secret."""
    client_secret: SecretOnly | None = None
    """For OAuth 2: a secret."""
    scope: str | None = None
    """For OAuth 2."""
    audience: str | None = None
    """For OAuth 2 servers that want one."""
    resource: str | None = None
    """For OAuth 2 servers that want one. For a managed identity, it must agree with the setting."""

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        required, optional = _NEEDS[self.type]
        self.check_keys(f"type {self.type}", required, optional | {"type"})
        return self


def signer(
    run: Run, home: Origin, auth: Auth | None, headers: Mapping[str, Secret], params: Mapping[str, Secret]
) -> Signer:
    def sign(rejected: Signature | None) -> Signature:
        def read(secret: Secret) -> str:
            # A pasted secret often ends in a line break, which no header can carry.
            return read_secret(run, secret, home, fresh=rejected is not None).strip()

        signed = {name: read(secret) for name, secret in headers.items()}
        if auth:
            signed["Authorization"] = _authorization(run, home, auth, rejected)
        return Signature(signed, {name: read(secret) for name, secret in params.items()})

    return sign


def rejected_token(rejected: Signature | None) -> str | None:
    return rejected.headers["Authorization"].removeprefix("Bearer ") if rejected else None


def _text(run: Run, value: Secret | str | None, fresh: bool, *hosts: Origin) -> str:
    return read_secret(run, value, *hosts, fresh=fresh).rstrip("\r\n") if isinstance(value, Secret) else value or ""


def _basic(run: Run, user: str, password: str) -> str:
    return "Basic " + run.hide(base64.b64encode(f"{user}:{password}".encode()).decode())


def _authorization(run: Run, home: Origin, auth: Auth, rejected: Signature | None) -> str:
    fresh = rejected is not None
    if auth.type == "basic":
        return _basic(run, _text(run, auth.user_name, fresh, home), _text(run, auth.password, fresh, home))
    if auth.type == "bearer":
        token = _text(run, auth.token, fresh, home).strip().removeprefix("Bearer ")
    elif auth.type == "managedIdentity":
        token = credentials.app_token(f"{_audience(home, auth.resource)}/.default", rejected_token(rejected))
    else:
        token = _oauth_token(run, home, auth, rejected_token(rejected), fresh)
    return f"Bearer {run.hide(token)}"


def _audience(home: Origin, asked: str | None) -> str:
    wanted = (asked or "").removesuffix("/.default").rstrip("/")
    for pair in settings.listed("MANAGED_IDENTITY_AUDIENCES"):
        host, _, audience = pair.partition("=")
        audience = audience.removesuffix("/.default").rstrip("/")
        if audience and is_listed(home, [host]) and wanted in ("", audience):
            return audience
    raise Failure(
        403,
        "AudienceNotAllowed",
        f"The app's identity may not be used for {home.host}. To allow it, add "
        f"{home.host}={wanted or '<audience>'} to the setting MANAGED_IDENTITY_AUDIENCES.",
    )


def _oauth_token(run: Run, home: Origin, auth: Auth, rejected: str | None, fresh: bool) -> str:
    endpoint = auth.token_endpoint or ""
    client_id, secret = (
        _text(run, value, fresh, http.origin(endpoint), home) for value in (auth.client_id, auth.client_secret)
    )
    wishes = {"scope": auth.scope, "resource": auth.resource, "audience": auth.audience}
    form = {"grant_type": "client_credentials"} | {name: value for name, value in wishes.items() if value}

    def fetch() -> tuple[str, float]:
        in_body = {"client_id": client_id, "client_secret": secret}
        in_header = {"Authorization": _basic(run, quote_plus(client_id), quote_plus(secret))}
        for more_form, headers in ((in_body, {}), ({}, in_header)):  # servers take one way or the other
            headers = headers | {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
            with http.send(run, "POST", endpoint, headers, urlencode(form | more_form).encode()) as response:
                body = response.head()
            if is_transient(response.status):
                raise Transient(f"HTTP {response.status} from the token endpoint", retry_after(response.headers))
            if response.status not in (400, 401):
                break
        try:
            answer: Any = json.loads(body)
            return str(answer["access_token"]), float(answer.get("expires_in") or 3600)
        except (ValueError, KeyError, TypeError):
            # A success in an unknown shape may hold a token, so only an error's text is shown.
            said = run.redact(body.decode(errors="replace"))[:300] if response.status >= 400 else "no access_token"
            message = f"{urls.shown(endpoint)} gave no token (HTTP {response.status}: {said}). Check clientId, clientSecret and scope."
            raise Failure(403, "TokenRefused", message) from None

    key = hashlib.sha256(repr((endpoint, client_id, secret, form)).encode()).digest()
    try:
        return credentials.cached_token(key, fetch, rejected)
    except Failure as failure:
        if failure.code != "TokenRefused" or fresh:
            raise
    return _oauth_token(run, home, auth, rejected, fresh=True)  # the secret may have been rotated
