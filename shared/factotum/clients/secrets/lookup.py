"""Reads secrets by name, under the rules that their owner has set."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar
from urllib.parse import parse_qsl

from pydantic import AfterValidator, BeforeValidator, TypeAdapter

from factotum.clients.addresses import Origin, is_listed
from factotum.clients.secrets.rules import HASH_KEY, HOSTS, MASKED, SIGN_IN_ONLY, TAGS, SecretRules, Tag
from factotum.core import settings
from factotum.core.caller import own_cache
from factotum.core.codes import Code
from factotum.core.errors import Failure, bad_setting
from factotum.core.request import examples
from factotum.core.request.fields import matching, parse_json_text
from factotum.core.request.model import Model
from factotum.core.request.spelling import normalized_name
from factotum.core.run import RunControl
from factotum.core.secrets import RunSecrets

if TYPE_CHECKING:
    from factotum.clients.secrets.vault import Version

CACHE_SECONDS = 300
_SHORTEST_HASH_KEY = 16
ALWAYS_SECRET = ("authorization", "proxy-authorization", "cookie")  # among headers
_VAULT_SECRET_NAME = re.compile(r"[A-Za-z0-9-]{1,127}")
_VALID_VERSION = matching(
    "[0-9a-fA-F]{32}", "give the 32 digits and letters that end the version's URL, or leave it out"
)
# "name": "value", even in text that is not valid JSON.
_JSON_TEXT_FIELD = re.compile(r'"([\w.-]+)"\s*:\s*"([^"]*)"')
# A normalized name that ends like apikey, clientsecret or password, or is just a word such as token or sig.
_CREDENTIAL_NAME = re.compile(
    r"(api|subscription|access|app|auth|secret|private|functions)(key|token)$|secret$|passw(or)?d$|^(x?token|key|sig|signature|code|auth)$"
)


def _check_name(name: str) -> str:
    """Check a secret's name. A name that would read one of the settings for tags is refused too."""
    is_a_tags_setting = settings.named("SECRET", name).endswith(tuple(tag.suffix for tag in TAGS))
    if not _VAULT_SECRET_NAME.fullmatch(name) or is_a_tags_setting:
        raise ValueError("give the secret's name, of letters, digits and hyphens, not its value or URL")
    return name.lower()


class Secret(Model):
    """A reference to a secret, which a request gives in place of the value."""

    synonyms: ClassVar = {"name": "secretName", "secret": "secretName", "version": "secretVersion"}
    key_advice: ClassVar = {
        "type store value vault vaultName keyVault vaultUrl baseUrl": (
            f"A secret is only {examples.SECRET}. The setting KEY_VAULT_URL names the vault."
        )
    }
    example: ClassVar = f"A secret is {examples.SECRET}"

    secret_name: Annotated[str, AfterValidator(_check_name)]
    """The secret's name in Key Vault."""
    secret_version: Annotated[str, _VALID_VERSION] | None = None
    """The secret's version. Default: the newest."""
    prefix: str = ""
    """Text to send before the value, such as `Token ` in a header."""


def names_a_secret(value: Any) -> bool:
    return isinstance(value, dict) and any(normalized_name(key) == "secretname" for key in value)


def advise_using_a_secret() -> str:
    """Return the advice for a credential that was typed into a request."""
    uses_vault = settings.has_vault() or settings.is_in_azure()
    store = "in Key Vault" if uses_vault else "in the environment variable SECRET_ORDERS_KEY"
    return f"put this {store} and give it as {examples.SECRET}"


def _refuse_literal(value: Any) -> Any:
    """Refuse a typed value where only a secret is allowed."""
    if not isinstance(value := parse_json_text(value), dict):
        raise ValueError(advise_using_a_secret())
    return value


SecretOnly = Annotated[Secret, BeforeValidator(_refuse_literal)]


def _is_meant_as_secret(value: Any) -> bool:
    """Return whether an object looks like another tool's reference to a secret. It must not be sent as JSON text."""
    if not isinstance(value, dict):
        return False
    is_adf_secret = value.get("type") in ("SecureString", "AzureKeyVaultSecret")
    return is_adf_secret or any(normalized_name(key) in ("secret", "keyvault", "keyvaultsecret") for key in value)


def _parse_secrets(values: dict[str, Any]) -> dict[str, Any]:
    """Parse the values of headers or parameters that refer to secrets."""
    secrets = {name: value for name, value in values.items() if names_a_secret(value) or _is_meant_as_secret(value)}
    return values | TypeAdapter(dict[str, Secret]).validate_python(secrets) if secrets else values


Values = Annotated[dict[str, Any], BeforeValidator(parse_json_text), AfterValidator(_parse_secrets)]


def _members(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, dict):
        return value.items()
    return enumerate(value) if isinstance(value, list) else ()


def credentials_in(value: Any) -> Iterator[tuple[str, str]]:
    """Yield the names that suggest a credential, with their values, anywhere in JSON, a form or a URL's query."""
    if isinstance(value, str):
        pairs = _JSON_TEXT_FIELD.findall(value) or parse_qsl(value.rpartition("?")[2])
        value = {name: inner for name, inner in pairs if name not in ("url", "body")}
    for name, inner in _members(value):
        if isinstance(inner, str) and _CREDENTIAL_NAME.search(normalized_name(str(name))):
            if len(inner) >= 8 and "{" not in inner:  # a placeholder is no secret
                yield str(name), inner
        elif not isinstance(inner, str) or name in ("url", "result_url", "body"):
            yield from credentials_in(inner)


@dataclass(frozen=True)
class StoredSecret:
    """A secret's value, and its owner's rules for it."""

    secret: Secret
    value: str = field(repr=False)
    rules: SecretRules
    vault_tags: dict[Tag, str] | None = None  # of this version alone, or None for a value from settings

    @property
    def text(self) -> str:
        """The request's prefix, followed by the value."""
        return self.secret.prefix + self.value


_cache: dict[tuple[str, str, str | None], tuple["Version", float]] = {}  # each with the time at which it is stale


def look_up(run: RunControl, secret: Secret, *, fresh: bool = False) -> StoredSecret:
    """Read a secret and keep it out of messages. For a secret that will be sent, use `read_secret`."""
    setting = settings.named("SECRET", secret.secret_name)
    tags = {tag: text for tag in TAGS if (text := settings.get(tag.setting(secret.secret_name)))}
    if value := settings.get(setting):
        stored = StoredSecret(secret, value, SecretRules.of(tags))
    elif settings.has_vault():
        stored = _from_vault(run, secret, tags, fresh)
    else:
        raise _no_vault(secret.secret_name, setting)
    if stored.rules.is_masked:
        run.secrets.hide(stored.value)
        run.secrets.hide(stored.value.strip())
    return stored


def read_secret(
    run: RunControl,
    secret: Secret,
    *destinations: Origin,
    sign_in: str = "",
    fresh: bool = False,
    caller_chose: bool = True,
) -> StoredSecret:
    """Read a secret, and raise unless it may go to all these hosts in this `sign_in`.

    If the host comes from settings, pass `caller_chose=False`. The secret then needs no `allowed-hosts` tag.
    """
    stored = look_up(run, secret, fresh=fresh)
    if stored.rules.is_hash_key:
        message = f"The secret '{secret.secret_name}' is a hash key, so it is never sent anywhere. Use another secret."
        raise Failure(Code.SECRET_HOST_NOT_ALLOWED, message)
    hosts = stored.rules.hosts
    refused = [to for to in destinations if (hosts or caller_chose) and not is_listed(to, hosts)]
    if not refused and stored.rules.allows_sign_in(sign_in):
        run.secrets.hosts[secret.secret_name] = hosts
        return stored
    if not fresh:  # a tag may just have been set
        return read_secret(run, secret, *destinations, sign_in=sign_in, fresh=True, caller_chose=caller_chose)
    if not stored.rules.allows_sign_in(sign_in):
        raise _only_for_sign_in(stored, sign_in)
    command = _command_to_tag(stored, HOSTS, ",".join(dict.fromkeys([*hosts, *(to.host for to in refused)])))
    message = f"The secret '{secret.secret_name}' may not be sent to {refused[0].host}. To allow it, run: {command}"
    raise Failure(Code.SECRET_HOST_NOT_ALLOWED, message)


def read_hash_key(run: RunControl, secret: Secret) -> bytes:
    """Read a secret for `hashColumns`. Raise unless its owner has tagged it for that, as a keyed hash is a signature."""
    stored = look_up(run, secret)
    if not stored.rules.is_hash_key and not (stored := look_up(run, secret, fresh=True)).rules.is_hash_key:
        message = (
            f"The secret '{secret.secret_name}' is not tagged for hashing. If it has a new version, every hash would change, "
            f"so name the old one in secretVersion. To hash with this one, run: {_command_to_tag(stored, HASH_KEY, 'true')}"
        )
        raise Failure(Code.SECRET_NOT_FOR_HASHING, message)
    if len(key := stored.value.strip().encode()) < _SHORTEST_HASH_KEY:
        message = f"The secret '{secret.secret_name}' could be guessed. Give it {_SHORTEST_HASH_KEY} or more random characters."
        raise Failure(Code.SECRET_NOT_FOR_HASHING, message)
    return key


def mask_in_responses(secrets: RunSecrets, stored: StoredSecret, sent_as: str = "") -> None:
    """Mask a secret wherever an API echoes it, unless its owner says not to. `sent_as` is its parameter's name."""
    if stored.rules.is_masked:
        after = f"{sent_as}={stored.secret.prefix}" if sent_as else ""
        secrets.masks.guard(stored.value, after=after, advise=partial(_advise_unmasking, stored))


def _from_vault(run: RunControl, secret: Secret, in_settings: dict[Tag, str], fresh: bool) -> StoredSecret:
    """Read a secret from the cache or the vault, and combine its tags with those in settings."""
    from factotum.clients.secrets import vault

    cache, key = own_cache(_cache, dict), _cache_key(secret)
    version, stale_at = cache.get(key, (None, 0))
    if fresh or version is None or stale_at < time.time():
        cache.pop(key, None)
        version = vault.fetch(run, secret.secret_name, secret.secret_version)
        cache[key] = version, min(version.expires_at, time.time() + CACHE_SECONDS)
    # Settings may name the hosts or add a restriction, but only the vault can unmask its value or lift its restriction.
    tagged, own = SecretRules.of(version.tags), SecretRules.of(in_settings)
    sign_ins = own.sign_ins if tagged.sign_ins is None else tagged.sign_ins
    rules = SecretRules(own.hosts or tagged.hosts, tagged.is_masked, sign_ins, tagged.is_hash_key)
    return StoredSecret(secret, version.value, rules, version.own_tags)


def _cache_key(secret: Secret) -> tuple[str, str, str | None]:
    return settings.get("KEY_VAULT_URL") or "", secret.secret_name, secret.secret_version


def _command_to_tag(stored: StoredSecret, tag: Tag, value: str) -> str:
    """Return the command that sets a secret's tag, in the vault or in settings."""
    name, version = stored.secret.secret_name, stored.secret.secret_version
    if stored.vault_tags is None or (tag == HOSTS and settings.get(HOSTS.setting(name))):
        return settings.command_to_set(tag.setting(name), value)
    from factotum.clients.secrets.vault import vault_name

    # The command replaces all of a version's tags, so it repeats the others that the app reads.
    tags = " ".join(f'"{other.name}={text}"' for other, text in (stored.vault_tags | {tag: value}).items())
    which = f"--name {name}" + (f" --version {version}" if version else "")
    return f"az keyvault secret set-attributes --vault-name {vault_name()} {which} --tags {tags}"


def _advise_unmasking(stored: StoredSecret) -> str:
    """Return the advice on unmasking a secret, and drop it from the cache so that the next run sees the new tag."""
    if stored.vault_tags is not None:
        own_cache(_cache, dict).pop(_cache_key(stored.secret), None)
    return (
        f"If '{stored.secret.secret_name}' holds no secret, but a value such as a user name or tenant id, "
        f"run: {_command_to_tag(stored, MASKED, 'false')}"
    )


def _only_for_sign_in(stored: StoredSecret, sign_in: str) -> Failure:
    """Return the failure for a use of a secret that its `sign-in-only` tag does not allow."""
    name, allowed = stored.secret.secret_name, ", ".join(stored.rules.sign_ins or ()) or "none is named"
    if not sign_in:
        fix = "Give it in auth, and not in params, headers or body."
    else:
        where = f"the setting {SIGN_IN_ONLY.setting(name)}"
        if stored.vault_tags is not None and not settings.get(SIGN_IN_ONLY.setting(name)):
            where = f"its {SIGN_IN_ONLY.name} tag"
        fix = f"To allow this sign-in, its owner can add {sign_in} to {where}."
    return Failure(Code.SECRET_FOR_SIGN_IN, f"The secret '{name}' is only for signing in ({allowed}). {fix}")


def _no_vault(name: str, setting: str) -> Failure:
    if settings.is_in_azure():
        fix = f"name the vault: {settings.command_to_set('KEY_VAULT_URL', 'https://<vault>.vault.azure.net')}"
    else:
        give = settings.command_to_set(setting, "<its value>")
        allow = settings.command_to_set(HOSTS.setting(name), "<the host to send it to>")
        fix = f"set KEY_VAULT_URL, or run: {give}; {allow}"
    return bad_setting(f"There is no vault to read the secret '{name}' from. To fix this, {fix}")
