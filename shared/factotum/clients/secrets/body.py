"""A request body in which secrets stand for values."""

import contextlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from factotum.clients.secrets.lookup import Secret, names_a_secret
from factotum.core.hashes import short_hash
from factotum.core.request import templates
from factotum.core.request.model import validate
from factotum.core.request.spelling import normalized_name
from factotum.core.text import exact, urls

FORM = "application/x-www-form-urlencoded"
_STAND_IN = re.compile(rb"factotumsecret[0-9a-f]{16}")  # letters and digits, which no escaping alters
_SECRET_IN_TEXT = re.compile(r'(?i)\{[^{}]*"secret_?name"[^{}]*\}')
_KEYS_OF_A_SECRET = frozenset(map(normalized_name, Secret.wire_names()))
_FORM_FIELD = re.compile(r"(?:^|&)([^&=\s]+)=\Z")  # the name before a value


@dataclass
class SecretBody:
    """A body in which each secret is replaced by a stand-in, until the moment that the body is sent."""

    value: Any = None
    _secrets: dict[str, tuple[Secret, str]] = field(default_factory=dict)  # by stand-in, each with its member's name

    @classmethod
    def of(cls, given: Any) -> Self:
        """Find the secrets in a body, which may be a JSON value or any text."""
        body = cls()
        body.value = body._replace_in_text(given) if isinstance(given, str) else body._replace_in_value(given, "")
        return body

    def add_secrets_of(self, others: Iterable[Any]) -> Self:
        """Add the secrets of other bodies, because the signer must know the secrets of every body that a run sends."""
        for other in others:
            self._secrets |= self.of(other)._secrets
        return self

    def _add_stand_in(self, given: dict[str, Any], name: str, form_field: str = "") -> str:
        """Remember a secret, and return the stand-in for it."""
        stand_in = f"factotumsecret{short_hash(repr((given, name)), 16)}"
        self._secrets[stand_in] = validate(Secret, given), name or form_field
        return stand_in

    def _replace_in_value(self, value: Any, name: str) -> Any:
        """Replace the secrets at any depth of a JSON value."""
        if _is_a_secret(value):
            return self._add_stand_in(value, name)
        if isinstance(value, dict):
            return {key: self._replace_in_value(member, key) for key, member in value.items()}
        return [self._replace_in_value(element, name) for element in value] if isinstance(value, list) else value

    def _replace_in_text(self, text: str) -> str:
        """Replace the secrets in text. In text that is not JSON, such as XML, a secret is typed where its value goes."""
        if not _SECRET_IN_TEXT.search(text):
            return text
        with contextlib.suppress(exact.DecodeError, RecursionError):
            inside = self._replace_in_value(exact.decode(text), "")
            return exact.as_text(inside) if self._secrets else text

        def replace(match: re.Match[str]) -> str:
            with contextlib.suppress(exact.DecodeError):
                if _is_a_secret(given := exact.decode(match[0])):
                    named = _FORM_FIELD.search(text, 0, match.start())
                    return self._add_stand_in(given, "", named[1] if named else "")
            return match[0]

        return _SECRET_IN_TEXT.sub(replace, text)

    def values(self, read: Callable[[Secret, str], str]) -> dict[str, str]:
        """Return each stand-in's value. `read` takes a secret and the name that it is sent under."""
        return {stand_in: read(secret, name) for stand_in, (secret, name) in self._secrets.items()}


def encode_body(body: Any, content_type: str) -> bytes:
    """Encode a body as a form, if the content type says so, and otherwise as text or JSON."""
    is_form = isinstance(body, dict) and content_type.startswith(FORM)
    return (urls.with_params("", body)[1:] if is_form else exact.as_text(body)).encode()


def _is_a_secret(value: Any) -> bool:
    """Return whether a value has only the keys of a secret. An object with other keys too is the API's own data."""
    return names_a_secret(value) and set(map(normalized_name, value)) <= _KEYS_OF_A_SECRET


def with_secrets(body: bytes, content_type: str, values: Mapping[str, str]) -> bytes:
    """Replace each stand-in by its secret, escaped for the kind of body."""

    def escape_secret(match: re.Match[bytes]) -> bytes:
        if (value := values.get(match[0].decode())) is None:
            return match[0]
        before = body[: match.start()].decode()
        return templates.escape_for(body.decode(), content_type)(value, before).encode()

    return _STAND_IN.sub(escape_secret, body) if values else body
