"""The rules that a secret's owner has set, in the vault's tags or in settings. No request can change these rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from factotum.core import settings
from factotum.core.request.spelling import normalized_name


class Tag(NamedTuple):
    """A tag's name in the vault, and the end of the setting that stands for it."""

    name: str
    suffix: str

    def setting(self, secret_name: str) -> str:
        """Return the name of the setting that stands for this tag on one secret."""
        return settings.named("SECRET", secret_name) + self.suffix


HOSTS = Tag("allowed-hosts", "__HOSTS")
MASKED = Tag("masked", "__MASKED")
SIGN_IN_ONLY = Tag("sign-in-only", "__SIGN_IN_ONLY")
HASH_KEY = Tag("hash-key", "__HASH_KEY")
TAGS = (HOSTS, MASKED, SIGN_IN_ONLY, HASH_KEY)


@dataclass(frozen=True)
class SecretRules:
    """Where a secret may go, and whether it is masked."""

    hosts: list[str] = field(default_factory=list)
    is_masked: bool = True
    sign_ins: list[str] | None = None  # None if the secret is not limited to sign-ins
    is_hash_key: bool = False  # it may be used for `hashColumns`, and is never sent anywhere

    @classmethod
    def of(cls, tags: Mapping[Tag, str]) -> "SecretRules":
        """Read the tags' values. Only `false` lifts a protection, so a misspelled value keeps it."""
        sign_ins = tags.get(SIGN_IN_ONLY, "false")
        return cls(
            settings.split(tags.get(HOSTS, "")),
            not is_false(tags.get(MASKED, "")),
            None if is_false(sign_ins) else settings.split(sign_ins),
            tags.get(HASH_KEY, "").strip().lower() == "true",
        )

    def allows_sign_in(self, sign_in: str) -> bool:
        """Return whether the secret may be used in a sign-in from `sign_in_name`. "" means outside any sign-in."""
        return self.sign_ins is None or (
            bool(sign_in) and _split_sign_in(sign_in) in map(_split_sign_in, self.sign_ins)
        )


def is_false(value: str) -> bool:
    return value.strip().lower() == "false"


def sign_in_name(auth_type: str, address: str = "") -> str:
    """Name a sign-in as the `sign-in-only` tag does: `basic`, or `login@https://api.example.com/session`."""
    return f"{auth_type}@{address}" if address else auth_type


def _split_sign_in(sign_in: str) -> tuple[str, str]:
    auth_type, _, address = sign_in.partition("@")
    return auth_type.lower(), address


def known_tags(vault_tags: Mapping[str, str] | None) -> dict[Tag, str]:
    """Pick the tags that the app reads out of a version's tags, however their names are spelled."""
    by_name = {normalized_name(name): value or "" for name, value in (vault_tags or {}).items()}
    return {tag: by_name[name] for tag in TAGS if (name := normalized_name(tag.name)) in by_name}
