"""What is wrong with this installation, and the command that fixes it."""

import dataclasses
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from shared import operations
from shared.core import credentials, settings, state, storage
from shared.core.errors import Failure, Refusal
from shared.core.reply import Reply, failed, succeeded
from shared.core.retry import retrying
from shared.core.run import Run

_SECONDS = 25
_NUMBERS = ("RESPONSE_DEADLINE_SECONDS", "MAX_REPLY_BYTES", "RETRY_ATTEMPTS", "HTTP_TIMEOUT_SECONDS", "MAX_RESPONSE_MB", "TEMP_DISK_MB", "JOB_RETENTION_DAYS")  # fmt: skip


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "unused", "problem"]
    detail: str
    fix: str | None = None


def report(run: Run) -> Reply:
    checks: dict[str, Callable[[Run], list[Finding]]] = {
        "settings": _settings,
        "operations": _operations,
        "host storage": _host_storage,
        "Key Vault": _vault,
        "Graph": _graph,
        "SQL driver": _sql_driver,
        "schedules": _schedules,
    } | {name: partial(_database, setting=name) for name in os.environ if name.startswith("SQL_CONNECTION_")}
    with ThreadPoolExecutor(len(checks)) as pool:
        findings = [finding for found in pool.map(_guarded, checks, checks.values()) for finding in found]
    body = {"checks": [dataclasses.asdict(finding) for finding in findings]}
    if problems := dict.fromkeys(finding.check for finding in findings if finding.status == "problem"):
        return failed(
            run,
            Failure(
                500,
                "Unhealthy",
                f"There are problems with: {', '.join(problems)}. Each of checks gives its fix.",
                **body,
            ),
        )
    return succeeded(run, body)


def _guarded(name: str, check: Callable[[Run], list[Finding]]) -> list[Finding]:
    run = state.brief_run(_SECONDS)
    try:
        findings = check(run)
    except Exception as error:
        findings = [_problem(name, run, error, "azd deploy")]
    return [dataclasses.replace(finding, detail=run.redact(finding.detail)) for finding in findings]


def _problem(check: str, run: Run, error: Exception, fix: str) -> Finding:
    message = failed(run, error).body["error"]["message"]
    if isinstance(error, Failure) and error.status == 504:
        message = f"There was no good answer within {_SECONDS} s. Check its address, firewall and DNS."
    return Finding(check, "problem", message, fix)


def _set(setting: str, value: str) -> str:
    app, group = (
        os.environ.get("WEBSITE_SITE_NAME", "<app>"),
        os.environ.get("WEBSITE_RESOURCE_GROUP", "<resource group>"),
    )
    return f'az functionapp config appsettings set --name {app} --resource-group {group} --settings "{setting}={value}"'


def _grant(role: str, scope: str) -> str:
    return f'az role assignment create --assignee {os.environ.get("AZURE_CLIENT_ID", "<principal id>")} --role "{role}" --scope {scope}'


def _settings(run: Run) -> list[Finding]:
    findings = []
    for name in os.environ:
        try:
            value = settings.get(name)
            if name in _NUMBERS:
                settings.number(name, 100)
            elif value and name.startswith("STORAGE_CONNECTION_"):
                storage.service(name, value)
        except Failure as failure:
            findings.append(_problem("settings", run, failure, _set(name, "<value>")))
    return findings or [Finding("settings", "ok", "All are well formed.")]


def _operations(_: Run) -> list[Finding]:
    return [
        Finding("operations", "ok", f"Loaded {', '.join(operations.load(name).name for name in operations.MODULES)}.")
    ]


def _host_storage(run: Run) -> list[Finding]:
    from shared.jobs import queue

    role = "Storage Blob Data Owner"
    try:
        with state.locked_state(run, "health.json") as (lease, _):
            lease.save({})
        role = queue.account().role
        with state.unless(404):  # the first job creates it
            queue.account().call(run, queue.client().get_queue_properties)
    except Failure as failure:
        account = os.environ.get(f"{state.SETTING}__accountName")
        scope = f"$(az storage account show --name {account} --query id -o tsv)"
        fix = (
            _grant(role, scope)
            if failure.status == 403 and account
            else _set(f"{state.SETTING}__accountName", "<account>")
        )
        return [_problem("host storage", run, failure, fix)]
    return [Finding("host storage", "ok", "Blobs can be written, and the queue answers.")]


def _vault(run: Run) -> list[Finding]:
    from shared.core import vault

    set_url = _set("KEY_VAULT_URL", "https://<vault>.vault.azure.net")
    if not os.environ.get("KEY_VAULT_URL"):
        return [
            Finding(
                "Key Vault",
                "unused",
                "KEY_VAULT_URL is not set, so only SECRET_<NAME> settings can be secrets.",
                set_url,
            )
        ]
    try:
        with state.unless(404):  # "not found" shows that we may read, without reading anything
            vault.fetch(run, "factotum-health-probe", None, needs_tag=False)
    except Failure as failure:
        is_denied = isinstance(failure, Refusal) and failure.code == "SecretForbidden"
        fix = (
            _grant("Key Vault Secrets User", f"$(az keyvault show --name {vault.vault_name()} --query id -o tsv)")
            if is_denied
            else set_url
        )
        return [_problem("Key Vault", run, failure, fix)]
    return [Finding("Key Vault", "ok", "Secrets can be read.")]


def _graph(run: Run) -> list[Finding]:
    import jwt

    from shared.sources.graph.identity import graph_endpoint

    try:
        token = retrying(run, "Signing in to Graph", lambda: credentials.app_token(f"{graph_endpoint()}/.default"))
    except Failure as failure:
        return [
            _problem(
                "Graph",
                run,
                failure,
                _set("AZURE_CLIENT_ID", "<the identity's client id>")
                if "WEBSITE_SITE_NAME" in os.environ
                else "az login",
            )
        ]
    claims: dict[str, Any] = jwt.decode(token, options={"verify_signature": False})
    roles, grant = claims.get("roles", []), f"python3 scripts/grant_access.py {claims.get('oid', '<principal id>')}"
    findings = [Finding("Graph", "ok", f"The token's roles: {', '.join(roles) or 'none'}.")]
    for use, enough, option in (
        ("Exporting users", ("User.Read", "Directory.Read"), "--permission User.Read.All"),
        ("Reading SharePoint", ("Sites.", "Files.Read"), "--site <site URL>"),
    ):
        if not any(role.startswith(enough) for role in roles):
            findings.append(
                Finding(
                    "Graph", "unused", f"{use} needs a permission that the app's identity lacks.", f"{grant} {option}"
                )
            )
    return findings


def _sql_driver(_: Run) -> list[Finding]:
    import mssql_python

    return [Finding("SQL driver", "ok", f"mssql-python {mssql_python.__version__} is installed.")]


def _database(run: Run, setting: str) -> list[Finding]:
    from shared.sinks.sql.database import open_database

    try:
        open_database(run, setting.removeprefix("SQL_CONNECTION_")).transaction(
            lambda connection: connection.exec_driver_sql("SELECT 1").all()
        )
    except Failure as failure:
        create_user = 'sqlcmd -G -S <server> -d <database> -Q "CREATE USER [<identity name>] FROM EXTERNAL PROVIDER"'
        return [
            _problem(
                setting, run, failure, create_user if failure.status == 403 else _set(setting, "<connection string>")
            )
        ]
    return [Finding(setting, "ok", "The database answers.")]


def _schedules(run: Run) -> list[Finding]:
    from shared.jobs.schedules import BadEntry, load_entries

    fix = "Correct schedules.json, then run: azd deploy"
    try:
        entries = load_entries()
    except Failure as failure:
        return [_problem("schedules", run, failure, fix)]
    bad = [
        Finding("schedules", "problem", f"{entry.name}: {entry.problem}", fix)
        for entry in entries
        if isinstance(entry, BadEntry)
    ]
    return bad or [Finding("schedules", "ok" if entries else "unused", f"Entries: {len(entries)}.")]
