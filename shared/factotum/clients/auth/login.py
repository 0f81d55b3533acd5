"""Signs in with one request, whose response holds a token or sets a cookie."""

import contextlib
import json
import re
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from factotum.clients import http
from factotum.clients.auth.setting import Auth, SignInSecrets
from factotum.clients.secrets.body import SecretBody, encode_body, with_secrets
from factotum.clients.secrets.lookup import Secret
from factotum.core.codes import Code
from factotum.core.errors import Failure, Transient
from factotum.core.masks import SHORTEST
from factotum.core.request.spelling import normalized_name
from factotum.core.retry import is_transient, retry_after
from factotum.core.text import exact, urls

_USUAL_NAMES = ("accesstoken", "token", "authtoken", "jwt", "sessiontoken", "sessionid", "idtoken")
_TOKEN_SHAPE = re.compile(r"\S{20,}")  # tells a token from the "granted" or "admin" that `access` may also hold
_USUAL_WRAPPERS = ("data", "result", "response")
_COOKIE = re.compile(r"\s*([^=;\s]+)=([^;]*)")
_REFUSAL_IN_BODY = re.compile(
    r"""(?ix) "(success|ok|authenticated)"\s*:\s*false | "errors?"\s*:\s*(\[\s*)?("[^"]|\{\s*")
    | "(status|result)"\s*:\s*"(error|fail|wrong|invalid|denied) | type=.?password"""
)
# In the redirect that follows a refusal.
_REFUSAL_IN_LOCATION = re.compile(r"(?i)error|fail|invalid|denied|/(log|sign)[-_]?[io]n/?(\?|$)")


class Login:
    """A login session. It lasts for one run, because no API says how long its sessions last."""

    def __init__(self, auth: Auth) -> None:
        self._auth, self._url = auth, auth.url or ""
        self._lock = threading.Lock()
        self._headers: dict[str, str] = {}

    def headers(self, secrets: SignInSecrets, rejected: dict[str, str] | None) -> dict[str, str]:
        """Return the session's headers, and sign in if needed.

        Threads with the same `rejected` session sign in only once.
        """
        secrets = secrets.for_sign_in(self._auth.type, self._url)
        with self._lock:
            if not self._headers or (rejected is not None and self._headers.items() <= rejected.items()):
                # Read past the cache, because a second try with an old password could lock the account.
                self._headers = self._sign_in(replace(secrets, fresh=True))
            return self._headers

    def _sign_in(self, secrets: SignInSecrets) -> dict[str, str]:
        """Send the login, and return the headers that carry its token and cookies."""
        headers, body = self._build_request(secrets)
        with http.send(secrets.run.deadline, self._auth.method, self._url, headers, body) as response:
            text = response.head().decode(errors="replace")
        if is_transient(response.status):
            reason = f"HTTP {response.status} from the login"
            raise Transient(reason, retry_after(response.headers), status=response.status)
        if response.status >= 400:
            detail = secrets.run.secrets.redact(text)[:300]
            raise self._refusal(f"HTTP {response.status}: {detail}", "Check its credentials")
        answer: Any = None
        with contextlib.suppress(ValueError, RecursionError):
            answer = json.loads(text.lstrip("\ufeff"))
        for refresh_token in _tokens_named(answer, ("refresh", "refreshtoken"), _TOKEN_SHAPE):
            secrets.guarded(refresh_token)
        token, cookies = self._find_token(response, answer), _find_cookies(response)
        is_token_needed = self._auth.token_path or self._auth.token_header or "header" in self._auth.model_fields_set
        is_refused = _REFUSAL_IN_BODY.search(text) or _REFUSAL_IN_LOCATION.search(response.headers.get("location", ""))
        # A success may hold a token under another name, so its text is never shown.
        if not token and (is_token_needed or not cookies or is_refused):
            raise self._refusal(f"HTTP {response.status}", "Check its credentials, and tokenPath or tokenHeader")
        for value in cookies.values():
            if len(value) >= SHORTEST:  # a shorter cookie is a setting, such as a language
                secrets.guarded(value)
        signed = {"Cookie": "; ".join(map("=".join, cookies.items()))} if cookies else {}
        if token:
            signed[self._auth.header] = self._add_prefix(secrets.guarded(token.removeprefix("Bearer ")))
        return signed

    def _build_request(self, secrets: SignInSecrets) -> tuple[dict[str, str], bytes | None]:
        auth = self._auth
        given = {
            name.lower(): secrets.text(value, name).strip() if isinstance(value, Secret) else exact.as_text(value)
            for name, value in auth.headers.items()
        }
        headers = {"accept": "application/json"} | given
        if auth.user_name:
            headers["authorization"] = secrets.basic_of(auth.user_name, auth.password)
        if auth.body is None:
            return headers, None
        body, content_type = SecretBody.of(auth.body), headers.setdefault("content-type", "application/json")
        return headers, with_secrets(encode_body(body.value, content_type), content_type, body.values(secrets.text))

    def _find_token(self, response: http.Response, answer: Any) -> str:
        """Return the token in the login's response, or "" if there is none."""
        if self._auth.token_header:
            return response.headers.get(self._auth.token_header.lower(), "").strip()
        found = _value_at_path(answer, self._auth.token_path) if self._auth.token_path else _find_usual_token(answer)
        return str(found).strip() if type(found) in (str, int) else ""

    def _add_prefix(self, token: str) -> str:
        usual = "Bearer " if self._auth.header.lower() == "authorization" else ""
        return (usual if self._auth.prefix is None else self._auth.prefix) + token

    def _refusal(self, cause: str, fix: str) -> Failure:
        message = f"The login at {urls.for_message(self._url)} gave no token or cookie ({cause}). {fix}."
        return Failure(Code.TOKEN_REFUSED, message)


def _value_at_path(answer: Any, path: str) -> Any:
    """Return the value at a dotted path, in which a number may index a list."""
    for name in re.findall(r"[^.\[\]']+", path.removeprefix("$")):
        if isinstance(answer, list):
            answer = {str(index): element for index, element in enumerate(answer)}
        answer = answer.get(name) if isinstance(answer, dict) else None
    return answer


def _find_usual_token(answer: Any) -> Any:
    """Find a token under a usual name, also inside a usual wrapper such as `data`."""
    return next(_tokens_named(answer, _USUAL_NAMES), None) or next(
        _tokens_named(answer, ("access",), _TOKEN_SHAPE), None
    )


def _tokens_named(answer: Any, names: tuple[str, ...], shape: re.Pattern[str] | None = None) -> Iterator[str]:
    """Yield the texts under these names, and then those inside the usual wrappers."""
    members = {normalized_name(name): value for name, value in answer.items()} if isinstance(answer, dict) else {}
    for value in map(members.get, names):
        if value and isinstance(value, str) and (not shape or shape.fullmatch(value)):
            yield value
    for wrapped in filter(None, map(members.get, _USUAL_WRAPPERS)):
        yield from _tokens_named(wrapped, names, shape)


def _find_cookies(response: http.Response) -> dict[str, str]:
    """Return the cookies that a response sets, without those that it clears."""
    latest = {pair[1]: pair[2] for pair in map(_COOKIE.match, response.each_header("set-cookie")) if pair}
    return {name: value for name, value in latest.items() if value.strip('" ')}
