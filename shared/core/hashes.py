"""Short hashes that name stored things, and so must never change."""

import hashlib


def short_hash(text: str, length: int = 16) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]
