"""Keeps tokens out of the data when a caller gives a token endpoint as the `url` to read."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

from factotum.clients import http
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.request.spelling import normalized_name
from factotum.core.secrets import RunSecrets
from factotum.core.text import urls

_LONGEST_RESPONSE = 64 * 1024
_OAUTH_GRANT = re.compile(r"refresh_token|client_credentials|authorization_code|password|urn:ietf:params:oauth:.*")
# A plain `token` is not among them, since it is as often a paging token or data.
_TOKEN_NAME = re.compile(r"(?i)(access|refresh|id)[_-]?token")
_JWT = re.compile(r"eyJ[\w-]+\.[\w-]+\.[\w-]+")  # a token even under the plain name `access` or `refresh`
_ABOUT_A_TOKEN = frozenset({"tokentype", "expiresin"})
_ONE_RECORD_A_LINE = re.compile(r"(?i)ndjson|jsonl|json-?lines")
_USE_AUTH = "To sign in, give the token endpoint in auth, and the address of the data as url."


def refuse_token_request(url: str, body: bytes) -> None:
    """Refuse a POST that asks for an OAuth token. It could use up a refresh token, and the new token would be lost."""
    fields = urls.query_of(url) | _fields_of(body)
    if _OAUTH_GRANT.fullmatch(str(fields.get("grant_type", ""))):
        problem = f"The request to {urls.for_message(url)} would trade a secret for a token, which is not data."
        raise Failure(Code.SECRET_FOR_SIGN_IN, f"{problem} {_USE_AUTH}")


def guard_tokens(secrets: RunSecrets, method: str, response: http.Response) -> http.Response:
    """Mask the tokens in a token endpoint's response, as secrets are masked. Return the response to read from now on."""
    body, response = response.peek(_LONGEST_RESPONSE + 1)
    if len(body) > _LONGEST_RESPONSE or _ONE_RECORD_A_LINE.search(response.headers.get("content-type", "")):
        return response
    text = body.replace(b"\0", b"").decode("latin-1")  # UTF-16 has the zeros
    if not (_TOKEN_NAME.search(text) or "eyJ" in text):
        return response
    fields = list(_fields_outside_lists(_fields_of(body)))
    # A GET for one record may have such a field too, so its answer must also describe a token.
    if method == "POST" or not _ABOUT_A_TOKEN.isdisjoint(normalized_name(name) for name, _ in fields):
        for name, value in fields:
            if isinstance(value, str) and _is_token(name, value):
                secrets.masks.guard(value, advise=lambda: f"The response holds a new token. {_USE_AUTH}")
    return response


def _is_token(name: str, value: str) -> bool:
    return bool(_TOKEN_NAME.fullmatch(name) or (name in ("access", "refresh") and _JWT.fullmatch(value)))


def _fields_of(body: bytes) -> dict[str, Any]:
    """Return the outermost fields of a JSON object, an XML document or a form."""
    with contextlib.suppress(ValueError, RecursionError):
        return document if isinstance(document := json.loads(body), dict) else {}
    text = body.decode("utf-8-sig", errors="replace").strip()
    if text.startswith("<"):
        return _xml_fields(body.strip())
    return {} if "\n" in text else dict(parse_qsl(text))


def _xml_fields(body: bytes) -> dict[str, Any]:
    """Return the children of an XML document's root, by name."""
    from lxml import etree

    try:
        root = etree.fromstring(body, etree.XMLParser(resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError:
        return {}
    # XML does not mark its lists, so anything deeper may be a record.
    return {child.tag.rpartition("}")[2]: child.text for child in root if isinstance(child.tag, str)}


def _fields_outside_lists(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the fields at any depth that are not inside a list, since a list holds records."""
    objects = [fields]
    while objects:
        for name, value in objects.pop().items():
            yield name, value
            if isinstance(value, dict):
                objects.append(value)
