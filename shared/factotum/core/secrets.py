"""Keeps the secrets that a run uses out of its messages and its data."""

import re
import threading
from dataclasses import dataclass, field

from factotum.core.masks import SHOWN_AS, Masks
from factotum.core.spellings import commonly_escaped

# A query parameter that grants access, and its value, even inside another URL.
SIGNED_QUERY = re.compile(r"(?i)\b(sig|tempauth|access_token|x-amz-signature)(=|%3D)[^&\s\"']+")


@dataclass
class RunSecrets:
    """The secrets that one run has read so far."""

    masks: Masks = field(default_factory=Masks)
    hosts: dict[str, list[str]] = field(default_factory=dict)  # where each secret in use may be sent
    hides_data: bool = False  # the request drops or hashes fields, so no message may quote the source's data
    _secrets: set[str] = field(default_factory=set)
    _link_parts: set[str] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def hide(self, secret: str) -> str:
        """Keep a secret out of messages, and return it. A secret that an API could echo in data also needs `masks`."""
        if secret and secret not in self._secrets:
            with self._lock:
                self._secrets = self._secrets | commonly_escaped(secret)
        return secret

    def keep_out_of_messages(self, *texts: str) -> None:
        """Hide the parts of a signed link in messages. Unlike a secret, a link may be sent to the host that it names."""
        with self._lock:
            self._link_parts = self._link_parts | set(texts)

    def quote(self, data: str) -> str:
        """Return some of the source's data for a message, or *** if it may hold a field that must not be shown."""
        return SHOWN_AS if self.hides_data else data

    def reveals(self, text: str) -> bool:
        """Return whether a text holds a secret or a mask."""
        return self.masks.word in self.masks.masked(text) or any(secret in text for secret in self._secrets)

    def redact(self, text: str) -> str:
        """Replace the secrets, masks and signatures in a text by ***."""
        text = self.masks.shown(self.masks.masked(text.encode(errors="backslashreplace").decode()))
        for secret in sorted(self._secrets | self._link_parts, key=len, reverse=True):
            text = text.replace(secret, SHOWN_AS)
        return SIGNED_QUERY.sub(r"\1\2***", text)
