"""The model of ExportApi's `auth`, and the reader of the secrets that a sign-in uses."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from factotum.clients import http
from factotum.clients.addresses import Origin
from factotum.clients.secrets.body import SecretBody
from factotum.clients.secrets.lookup import Secret, SecretOnly, StoredSecret, Values, mask_in_responses, read_secret
from factotum.clients.secrets.rules import sign_in_name
from factotum.core.advice import suggest
from factotum.core.request import examples
from factotum.core.request.fields import any_case, matching, parse_json_text
from factotum.core.request.model import Model, rule
from factotum.core.request.spelling import normalized_name
from factotum.core.run import RunControl

AuthType = Literal[
    "basic", "bearer", "oauth2ClientCredential", "oauth2RefreshToken", "jwtBearer", "login", "managedIdentity"
]
TextOrSecret = Annotated[Secret | str, BeforeValidator(parse_json_text)]
LoginMethod = Literal["POST", "GET"]
_TYPE_SPELLINGS = {
    "oauth2": "oauth2ClientCredential",
    "oauth2ClientCredentials": "oauth2ClientCredential",
    "refreshToken": "oauth2RefreshToken",
    "managedServiceIdentity": "managedIdentity",
    "msi": "managedIdentity",
}
_TOKEN_OPTIONS = {"scope", "resource", "audience"}
# The required and the optional fields of each type.
_FIELDS_BY_TYPE = {
    "basic": ({"user_name"}, {"password"}),
    "bearer": ({"token"}, set()),
    "oauth2ClientCredential": ({"token_endpoint", "client_id", "client_secret"}, _TOKEN_OPTIONS),
    "oauth2RefreshToken": ({"token_endpoint", "refresh_token"}, {"client_id", "client_secret", *_TOKEN_OPTIONS}),
    "jwtBearer": ({"private_key"}, {"token_endpoint", "client_id", "subject", "scope", "audience"}),
    "login": (
        {"url"},
        {"method", "headers", "body", "user_name", "password", "token_path", "token_header", "header", "prefix"},
    ),
    "managedIdentity": (set(), {"resource"}),
}
_EXAMPLES = {"basic": examples.BASIC, "bearer": examples.BEARER, "oauth2ClientCredential": examples.OAUTH}
API_KEY_ADVICE = f"An API key is {examples.API_KEY}, or {examples.API_KEY_IN_QUERY}, or {examples.BEARER}"
_NOT_AUTH = {
    "apikey": f"an API key needs no auth. {API_KEY_ADVICE}",
    "header": f"a header needs no auth. {API_KEY_ADVICE}",
    "anonymous": "leave out auth to send no credentials. Headers are still sent",
    "none": "leave out auth to send no credentials. Headers are still sent",
    "aadserviceprincipal": f"a service principal is {examples.OAUTH}",
    "serviceprincipal": f"a service principal is {examples.OAUTH}",
}


def _refuse_what_is_not_auth(given: Any) -> Any:
    """Explain a type that needs no `auth`, before its other keys add more mistakes to the message."""
    if isinstance(auth := parse_json_text(given), dict):
        kinds = [value for key, value in auth.items() if normalized_name(key) in ("type", "authenticationtype")]
    else:
        kinds = [auth]
    for kind in kinds:
        if advice := _NOT_AUTH.get(normalized_name(str(kind))):
            raise ValueError(advice)
    return given


class Auth(Model):
    """How to sign in to an API."""

    synonyms: ClassVar = {
        "authenticationType": "type",
        "tokenUrl": "tokenEndpoint",
        "aadResourceId": "resource",
        "user": "userName",
        "issuer": "clientId",
        "key": "privateKey",
        "loginUrl": "url",
        "accessToken": "token",
        "bearerToken": "token",
        "servicePrincipalId": "clientId",
        "servicePrincipalKey": "clientSecret",
    }
    key_advice: ClassVar = {"apiKey headerName": API_KEY_ADVICE}
    example: ClassVar = f"For example: {examples.BEARER}"
    verbatim: ClassVar = frozenset({"headers", "body"})
    keeps_empty: ClassVar = frozenset({"prefix"})

    type: Annotated[AuthType, any_case(AuthType, **_TYPE_SPELLINGS)]
    """`basic`, `bearer`, `oauth2ClientCredential`, `oauth2RefreshToken`, `jwtBearer`, `login` or `managedIdentity`."""
    user_name: TextOrSecret | None = None
    """For basic, or for a login that uses basic: text or a secret."""
    password: SecretOnly | None = None
    """The password for `userName`: a secret."""
    token: SecretOnly | None = None
    """For bearer: a secret."""
    token_endpoint: http.WebUrl | None = None
    """For OAuth 2 and jwtBearer. A Google key includes it."""
    client_id: TextOrSecret | None = None
    """For OAuth 2: text or a secret. For jwtBearer: the issuer, which a Google key includes."""
    client_secret: SecretOnly | None = None
    """For OAuth 2: a secret."""
    refresh_token: SecretOnly | None = None
    """For oauth2RefreshToken: a secret."""
    private_key: SecretOnly | None = None
    """For jwtBearer: a secret that holds an RSA key as PEM, or a Google service account's JSON."""
    subject: str | None = None
    """For jwtBearer: the user to act as."""
    scope: str | None = None
    """For OAuth 2 and jwtBearer."""
    audience: str | None = None
    """For OAuth 2 servers that want an audience. For jwtBearer the default is `tokenEndpoint`."""
    resource: str | None = None
    """For OAuth 2 servers that want a resource. For managedIdentity, it must match `MANAGED_IDENTITY_AUDIENCES`."""
    url: http.WebUrl | None = None
    """For login: where to sign in."""
    method: Annotated[LoginMethod, any_case(LoginMethod)] = "POST"
    """For login: the HTTP method."""
    headers: Values = Field(default_factory=dict)
    """For login: the headers to send. A value may be a secret."""
    body: Any = None
    """For login: the body to send. Like the request's own `body`, it may hold secrets."""
    token_path: str | None = Field(None, max_length=200)
    """For login: the dotted path to the token in the response. Default: a usual name such as `token`, or else the cookies."""
    token_header: str | None = Field(None, max_length=100)
    """For login: the response header that holds the token, in place of `tokenPath`."""
    header: Annotated[str, matching(r"[\w.-]{1,100}", "give a header's name, such as X-Auth-Token")] = "Authorization"
    """For login: the header to send the token in."""
    prefix: Annotated[str, matching("[ -~]{0,100}", "give at most 100 printable ASCII characters")] | None = None
    """For login: the text to send before the token. Default: `Bearer ` in `Authorization`, and otherwise none."""

    @rule
    def _check_fields(self) -> Iterator[str]:
        required, optional = _FIELDS_BY_TYPE[self.type]
        for problem in self.check_keys_for(f"type {self.type}", required, optional | {"type"}):
            yield f"{problem}, as in {_EXAMPLES[self.type]}" if self.type in _EXAMPLES else problem
        if self.body is not None and self.method != "POST":
            yield "a body needs " + suggest(method="POST")
        if self.token_path and self.token_header:
            yield "give tokenPath or tokenHeader, not both"
        if "host" in map(str.lower, self.headers):  # it could lead a secret to another site at the same address
            yield "the Host header is set by the app. Leave it out"
        if self.client_secret and not self.client_id:
            yield "clientSecret needs clientId"
        SecretBody.of(self.body)

    @property
    def token_options(self) -> dict[str, str]:
        """The form fields that say what a token is for."""
        given = {"scope": self.scope, "resource": self.resource, "audience": self.audience}
        return {name: value for name, value in given.items() if value}


AuthSetting = Annotated[Auth, BeforeValidator(_refuse_what_is_not_auth)]


@dataclass(frozen=True)
class SignInSecrets:
    """Reads secrets that must be allowed at all the `hosts`. If `fresh` is set, it reads past the cache."""

    run: RunControl
    hosts: tuple[Origin, ...]
    fresh: bool
    sign_in: str = ""  # empty for the secrets in a request's own params, headers and body

    def for_sign_in(self, auth_type: str, address: str = "") -> "SignInSecrets":
        """Return a reader for one type of `auth`. `address` is its token endpoint or login URL, if it has one."""
        hosts = (http.origin(address), *self.hosts) if address else self.hosts
        return replace(self, hosts=hosts, sign_in=sign_in_name(auth_type, address))

    def checked(self, secret: Secret) -> StoredSecret:
        """Read a secret, and fail if its owner does not allow this use."""
        return read_secret(self.run, secret, *self.hosts, sign_in=self.sign_in, fresh=self.fresh)

    def text(self, value: Secret | str | None, sent_as: str = "") -> str:
        """Return the text to send for a value. A secret is masked from now on. `sent_as` is its parameter's name."""
        if not isinstance(value, Secret):
            return value or ""
        mask_in_responses(self.run.secrets, stored := self.checked(value), sent_as)
        return stored.text.rstrip("\r\n")

    def guarded(self, token: str) -> str:
        """Keep a token out of data and messages, and return it."""
        self.run.secrets.masks.guard(token)
        return self.run.secrets.hide(token)

    def basic(self, user: str, password: str) -> str:
        """Return the value of a Basic Authorization header."""
        return "Basic " + self.guarded(base64.b64encode(f"{user}:{password}".encode()).decode())

    def basic_of(self, user_name: Secret | str | None, password: Secret | None) -> str:
        """Return the value of a Basic Authorization header, for values that may be secrets."""
        return self.basic(self.text(user_name), self.text(password))
