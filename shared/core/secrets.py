"""Secrets by name, and the hosts that each may be sent to."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar
from urllib.parse import parse_qsl

from pydantic import AfterValidator, BeforeValidator, Field

from shared.core import settings
from shared.core.addresses import Origin, is_listed
from shared.core.errors import Failure
from shared.core.model import Model, fold, unpacked
from shared.core.run import Run

CACHE_SECONDS = 300
_CREDENTIAL_NAME = re.compile(
    r"(api|subscription|access|app|auth|secret|private|functions)(key|token)$|secret$|passw(or)?d$|^(x?token|key|sig|signature|code|auth)$"
)


def _checked_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9-]{1,127}", name) or name.lower().endswith("--hosts"):
        raise ValueError("give the secret's name, of letters, digits and hyphens, not its value or URL")
    return name.lower()


class Secret(Model):
    hints: ClassVar = {"name": "secretName", "secret": "secretName", "version": "secretVersion"}

    secret_name: Annotated[str, AfterValidator(_checked_name)]
    """Its name in Key Vault."""
    secret_version: str | None = Field(None, pattern="^[0-9a-fA-F]{32}$")
    """Default: the newest."""
    prefix: str = ""
    """Text to send before it, such as `Token ` in a header."""


def names_a_secret(value: Any) -> bool:
    return isinstance(value, dict) and any(fold(key) == "secretname" for key in value)


def _not_literal(value: Any) -> Any:
    if not isinstance(value := unpacked(value), dict):
        raise ValueError('put this in Key Vault and give it as {"secretName": "its-name"}')
    return value


SecretOnly = Annotated[Secret, BeforeValidator(_not_literal)]


def credentials_in(value: Any) -> Iterator[tuple[str, str]]:
    """Names that suggest a credential, with their values, anywhere in JSON, a form or a URL's query."""
    if isinstance(value, str):
        pairs = re.findall(r'"([\w.-]+)"\s*:\s*"([^"]*)"', value) or parse_qsl(value.rpartition("?")[2])
        value = {name: inner for name, inner in pairs if name not in ("url", "body")}
    for name, inner in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        if isinstance(inner, str) and _CREDENTIAL_NAME.search(fold(str(name))):
            if len(inner) >= 8 and "{" not in inner:  # a placeholder is no secret
                yield str(name), inner
        elif not isinstance(inner, str) or name in ("url", "body"):
            yield from credentials_in(inner)


@dataclass(frozen=True)
class _Known:
    value: str = field(repr=False)
    hosts: list[str]
    stale_at: float


_cache: dict[tuple[str, str, str | None], _Known] = {}


def read_secret(run: Run, secret: Secret, *destinations: Origin, fresh: bool = False, caller_chose: bool = True) -> str:
    """The value, if it may go to all these hosts. A host that settings fix needs no tag."""
    known = _known(run, secret, fresh)
    run.hide(known.value)
    run.hide(known.value.strip())
    refused = [to for to in destinations if (known.hosts or caller_chose) and not is_listed(to, known.hosts)]
    if not refused:
        return secret.prefix + known.value
    if not fresh:  # the tag may just have been set
        return read_secret(run, secret, *destinations, fresh=True, caller_chose=caller_chose)
    hosts = ",".join(dict.fromkeys([*known.hosts, *(to.host for to in refused)]))
    setting = settings.named("SECRET", secret.secret_name)
    if settings.get(setting) or settings.get(f"{setting}__HOSTS"):
        fix = f"set {setting}__HOSTS to {hosts}"
    else:
        from shared.core.vault import vault_name

        fix = f'run: az keyvault secret set-attributes --vault-name {vault_name()} --name {secret.secret_name} --tags "allowed-hosts={hosts}"'
    raise Failure(
        403,
        "SecretHostNotAllowed",
        f"The secret '{secret.secret_name}' may not be sent to {refused[0].host}. To allow it, {fix}",
    )


def _known(run: Run, secret: Secret, fresh: bool) -> _Known:
    setting = settings.named("SECRET", secret.secret_name)
    hosts = settings.listed(f"{setting}__HOSTS")
    if value := settings.get(setting):
        return _Known(value, hosts, 0)
    from shared.core import vault

    key = (vault.url(), secret.secret_name, secret.secret_version)
    known = _cache.get(key)
    if fresh or known is None or known.stale_at < time.time():
        _cache.pop(key, None)
        value, tag, expires = vault.fetch(run, secret.secret_name, secret.secret_version, needs_tag=not hosts)
        known = _cache[key] = _Known(value, settings.split(tag), min(expires, time.time() + CACHE_SECONDS))
    return _Known(known.value, hosts or known.hosts, known.stale_at)
