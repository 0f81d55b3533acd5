"""Connecting to a database that settings name, and what its errors mean."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError, NoSuchModuleError

from shared.core import credentials, settings
from shared.core.errors import Failure, Transient, bad_request, bad_setting
from shared.core.model import fold
from shared.core.retry import retrying
from shared.core.run import Run

T = TypeVar("T")
_ACCESS_TOKEN_ATTRIBUTE = 1256  # SQL_COPT_SS_ACCESS_TOKEN
_RESUME_SECONDS = 15  # a paused serverless database takes about a minute to resume
_PAUSED = re.compile(r"(?i)\b(40613|40197|40501|49918)\b|not currently available")
_PASSING = re.compile(
    r"(?i)deadlock|database is locked|timeout|timed out|connection (failed|refused|is)|unable to establish|link failure|starting up|tcp provider"
)
_DENIED = re.compile(
    r"(?i)permission (was )?denied|login failed|authentication failed|readonly database|not allowed to access|do not have permission"
)
_PORTAL_KEYS = {
    "server": "host", "datasource": "host", "initialcatalog": "database", "database": "database",
    "userid": "username", "uid": "username", "password": "password", "pwd": "password",
}  # fmt: skip


def parse_connection(text: str) -> sa.URL:
    """A SQLAlchemy URL, or the ADO.NET or ODBC string that the Azure portal shows. Raises ValueError."""
    if re.match(r"[\w+]+://", text):
        url = sa.make_url(text)
        return url.set(
            drivername={"mssql": "mssql+mssqlpython", "postgres": "postgresql"}.get(url.drivername, url.drivername)
        )
    pairs = re.findall(r"""\s*([^=;]+?)\s*=\s*(\{(?:[^}]|\}\})*\}|"(?:[^"]|"")*"|'(?:[^']|'')*'|[^;]*)""", text)
    given = {
        fold(key): value[1:-1].replace(value[-1] * 2, value[-1]) if value[:1] in ("{", '"', "'") else value.strip()
        for key, value in pairs
    }
    parts = {name: given[key] for key, name in _PORTAL_KEYS.items() if given.get(key)}
    if "host" not in parts or "database" not in parts or parts.get("password", "").startswith("your_password"):
        raise ValueError
    host, _, port = parts["host"].removeprefix("tcp:").partition(",")
    query = {"Encrypt": "no" if given.get("encrypt", "").lower() in ("false", "no") else "yes"}
    if given.get("trustservercertificate", "").lower() in ("true", "yes"):
        query["TrustServerCertificate"] = "yes"
    user = parts.get("username") if "password" in parts else None  # with no password, the app signs in as itself
    if user and (method := fold(given.get("authentication", ""))).startswith("activedirectory"):
        raise ValueError(method)
    return sa.URL.create(
        "mssql+mssqlpython", user, parts.get("password"), host, int(port) if port else None, parts["database"], query
    )


@dataclass(frozen=True)
class Database:
    run: Run
    setting: str
    engine: sa.Engine

    def transaction(self, work: Callable[[sa.Connection], T]) -> T:
        """Commits if `work` returns. It is repeated after a passing fault, even one during the commit."""

        def attempt() -> T:
            try:
                with self.engine.begin() as connection:
                    self._limit_waits(connection)
                    return work(connection)
            except RuntimeError as error:  # mssql-python loads its native libraries on connecting
                raise bad_setting(
                    f"The SQL driver cannot start ({error}). On Debian it needs the package libltdl7."
                ) from None
            except DBAPIError as error:
                self.run.check()
                raise self._problem(error) from None

        return retrying(self.run, f"The database in {self.setting}", attempt)

    def _limit_waits(self, connection: sa.Connection) -> None:
        milliseconds = max(1, int(min(self.run.remaining(), 86_400) * 1000))
        statements = {
            "postgresql": [f"SET LOCAL statement_timeout = {milliseconds}"],
            "mssql": [f"SET LOCK_TIMEOUT {milliseconds}", "SET XACT_ABORT ON"],
            # Python's driver would begin only at the first change of rows, leaving DDL outside.
            "sqlite": [f"PRAGMA busy_timeout = {min(milliseconds, 30_000)}", "BEGIN IMMEDIATE"],
        }
        for statement in statements.get(connection.dialect.name, ()):
            connection.exec_driver_sql(statement)

    def _problem(self, error: DBAPIError) -> Exception:
        said = " ".join(str(error.orig).split())[:500]
        # Two first runs can race to create our own tables and rows.
        is_race = "factotum_" in str(error.statement)[:60] and (isinstance(error, IntegrityError) or "already" in said)
        is_race &= "factotum_staging" not in str(error.statement)
        return (
            Transient(said)
            if is_race or error.connection_invalidated
            else classify(self.setting, said, error.statement is None)
        )


def classify(setting: str, said: str, while_connecting: bool) -> Exception:
    if _PAUSED.search(said):
        return Transient(f"a database that is paused or busy ({said})", _RESUME_SECONDS)
    if _DENIED.search(said):
        fix = "Create a user for the app's identity, and grant it SELECT, INSERT, UPDATE and DELETE on the schema, as docs/sql.md shows."
        return Failure(403, "SqlAccessDenied", f"The database in {setting} refused the app. {fix} It said: {said}")
    if _PASSING.search(said):
        return Transient(said)
    if while_connecting:
        return Failure(
            502, "SqlUnreachable", f"The database in {setting} cannot be used. Check that setting. It said: {said}"
        )
    return Failure(
        422,
        "SqlRefused",
        f"The database refused the load, and the old rows are intact. Fix the data or the table. It said: {said}",
    )


def open_database(run: Run, name: str) -> Database:
    setting = settings.named("SQL_CONNECTION", name)
    if not (text := settings.get(setting)):
        raise bad_request(f"There is no connection '{name}'. Set {setting} to the database's connection string.")
    try:
        url = parse_connection(text)
        run.hide(url.password or "")
        timeouts = {"postgresql": {"connect_timeout": 15}}
        engine = sa.create_engine(
            url, poolclass=sa.NullPool, hide_parameters=True, connect_args=timeouts.get(url.get_backend_name(), {})
        )
    except (ImportError, OSError, NoSuchModuleError) as error:
        raise bad_setting(
            f"The driver for {setting} cannot be loaded ({error}). Add it to pyproject.toml and run scripts/lock.py."
        ) from None
    except (ValueError, ArgumentError):
        example = "Server=tcp:<server>.database.windows.net,1433;Initial Catalog=<database>"
        raise bad_setting(
            f"The setting {setting} must be a SQLAlchemy URL, or like {example}, with a SQL login's real password or none."
        ) from None
    if url.get_backend_name() == "mssql" and not url.username:
        sa.event.listen(
            engine,
            "do_connect",
            lambda _dialect, _record, _args, options: options.update(_token_login(run, url.host or "")),
        )
    return Database(run, setting, engine)


def _token_login(run: Run, host: str) -> dict[str, Any]:
    cloud = re.search(r"database\.(usgovcloudapi\.net|chinacloudapi\.cn)$", host)
    token = run.hide(credentials.app_token(f"https://{cloud[0] if cloud else 'database.windows.net'}/.default")).encode(
        "utf-16-le"
    )
    return {"attrs_before": {_ACCESS_TOKEN_ATTRIBUTE: struct.pack("<I", len(token)) + token}}
