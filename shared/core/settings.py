"""App settings, read when needed so that a wrong one fails only the feature that uses it."""

import math
import os
import re

from shared.core.errors import bad_setting


def get(name: str) -> str | None:
    # Windows upper-cases the names of environment variables.
    value = (os.environ.get(name) or os.environ.get(name.upper()) or "").strip()
    if value.lower().startswith("@microsoft.keyvault("):
        raise bad_setting(
            f"The setting {name} is a Key Vault reference that Azure did not resolve. Check the secret's name, "
            "give the app's identity the Key Vault Secrets User role, and set keyVaultReferenceIdentity "
            "if that identity is user-assigned."
        )
    return value or None


def named(prefix: str, name: str) -> str:
    """The setting that belongs to a name: `orders-key` under SECRET is SECRET_ORDERS_KEY."""
    return f"{prefix}_{re.sub('[^A-Za-z0-9]', '_', name).upper()}"


def listed(name: str) -> list[str]:
    return split(get(name) or "")


def split(text: str) -> list[str]:
    return [part for part in re.split(r"[,;\s]+", text) if part]


def number(name: str, default: float) -> float:
    text = get(name)
    if text is None:
        return default
    if not re.fullmatch(r"\d+(\.\d+)?", text) or not 0 < float(text) < math.inf:
        raise bad_setting(f"The setting {name} must be a positive number, such as {default:.0f}.")
    return float(text)


def response_deadline() -> float:
    return number("RESPONSE_DEADLINE_SECONDS", 200)


def reply_limit() -> int:
    """ADF takes 4 MB, and adds fields of its own."""
    return int(number("MAX_REPLY_BYTES", 3_900_000))
