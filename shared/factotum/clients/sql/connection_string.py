"""Parses a connection string in the form that SQLAlchemy or the Azure portal writes."""

import re

import sqlalchemy as sa

from factotum.core.request.spelling import normalized_name

_URL_SCHEME = re.compile(r"[\w+]+://")
# A key, then a value in braces, in double or single quotes, or up to the next semicolon.
_KEY_AND_VALUE = re.compile(r"""\s*([^=;]+?)\s*=\s*(\{(?:[^}]|\}\})*\}|"(?:[^"]|"")*"|'(?:[^']|'')*'|[^;]*)""")
_DRIVERS = {"mssql": "mssql+mssqlpython", "postgres": "postgresql"}
_PORTAL_KEYS = {
    "server": "host", "datasource": "host", "initialcatalog": "database", "database": "database",
    "userid": "username", "uid": "username", "password": "password", "pwd": "password",
}  # fmt: skip


def parse_connection(text: str) -> sa.URL:
    """Parse a SQLAlchemy URL, or the ADO.NET or ODBC string that the Azure portal shows, or raise ValueError."""
    if _URL_SCHEME.match(text):
        url = sa.make_url(text)
        return url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))
    given = {normalized_name(key): _unquote(value) for key, value in _KEY_AND_VALUE.findall(text)}
    parts = {name: given[key] for key, name in _PORTAL_KEYS.items() if given.get(key)}
    if "host" not in parts or "database" not in parts or parts.get("password", "").startswith("your_password"):
        raise ValueError
    host, _, port = parts["host"].removeprefix("tcp:").partition(",")
    query = {"Encrypt": "no" if given.get("encrypt", "").lower() in ("false", "no") else "yes"}
    if given.get("trustservercertificate", "").lower() in ("true", "yes"):
        query["TrustServerCertificate"] = "yes"
    user = parts.get("username") if "password" in parts else None  # with no password, the app signs in as itself
    if user and (method := normalized_name(given.get("authentication", ""))).startswith("activedirectory"):
        raise ValueError(method)
    return sa.URL.create(
        _DRIVERS["mssql"], user, parts.get("password"), host, int(port) if port else None, parts["database"], query
    )


def _unquote(value: str) -> str:
    if not value.startswith(("{", '"', "'")):
        return value.strip()
    closing_mark = value[-1]
    return value[1:-1].replace(closing_mark * 2, closing_mark)
