"""Turns the command line of `factotum run` into a request."""

import argparse
import contextlib
import functools
import os
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pydantic.alias_generators import to_camel

from factotum.clients.addresses import is_private_host
from factotum.clients.secrets.lookup import ALWAYS_SECRET
from factotum.core import settings
from factotum.core.errors import Failure, bad_request
from factotum.core.request.body import MAX_REQUEST_BYTES, load_body
from factotum.core.request.fields import LocalPath, parse_json_text
from factotum.core.request.mistakes import without_markdown
from factotum.core.request.spelling import merge_requests, normalized_name
from factotum.operations import READ_PLACES, SOURCE_KEYS, Operation
from factotum.sinks.file_target import CSV_KEYS

# The settings of the output file. An operation that reads CSV has keys of the same names for its source.
FILE_KEYS = (*map(to_camel, sorted(CSV_KEYS)), "encodingName", "compressionCodec")
_CAPITAL = re.compile("[A-Z]")
_NEEDS_NO_VALUE = ("incremental",)  # like the flags that are true or false
_CREDENTIAL_HEADER = re.compile("(?i)token|key|secret|auth|session|passw|signature")  # in a header's name
_SCHEME_AND_TOKEN = re.compile(r"(?i)((?:bearer|basic|token) +)?(.*)", re.DOTALL)


class Command(NamedTuple):
    """The arguments that follow the operation's name."""

    in_file: dict[str, Any]
    flags: dict[str, Any]  # by the request's keys
    header_lines: list[str]
    out: str | None

    def request(self) -> dict[str, Any]:
        """Build the request. A flag replaces the same key in the file."""
        request = merge_requests(self.in_file, self.flags)
        return _with_headers(request, self.header_lines) if self.header_lines else request


def parse(operation: Operation, words: list[str], saved: dict[str, Any] | None = None) -> Command:
    """Parse the arguments. A `saved` request takes the place of a request's file."""
    if not all(word == word.encode(errors="replace").decode() for word in words):
        raise bad_request("The command line has bytes that are not text in this terminal's encoding. Type it again.")
    parser = _build_parser(operation)
    keys = (*operation.model.wire_names(), *FILE_KEYS, "in", "out", "header")
    known = {normalized_name(key): _as_flag(key) for key in keys}
    flags, unknown = parser.parse_known_args([_normalize_flag(word, known) for word in words])
    given = vars(flags)
    file, out, headers = given.pop("file", None), given.pop("out", None), given.pop("header", [])
    # The request's own checks say what an unknown flag may have meant.
    if unknown_flags := [word[2:].partition("=")[0] for word in unknown if word.startswith("--")]:
        given |= dict.fromkeys(unknown_flags, "")
        file = file if file and Path(file).exists() else None  # the "file" may be an unknown flag's value
    elif unknown:
        raise bad_request("There is an extra argument. Put a value with spaces in quotes, and give one request file.")
    local = given.pop("in", None)
    if file and not local and operation.name in READ_PLACES and _is_data(file):
        file, local = None, file
    if file and out and Path(file).resolve() == Path(out).resolve():
        raise bad_request("--out names the request's own file. Give another.")
    if "url" in given and operation.name == "ExportApi":
        _allow_if_private(given["url"])
    if file and saved:
        raise bad_request("A saved entry has its request already. Leave out the file, or name an operation.")
    in_file = _read_request(operation, file) if file else saved or {}
    if local:  # in place of the file's own source
        in_file = {key: value for key, value in in_file.items() if normalized_name(key) not in SOURCE_KEYS}
        if "url" in given:
            raise bad_request("There are two sources, a local path and --url. Give one.")
        given["url"] = LocalPath(local)
    return Command(in_file, given, headers, out)


def _is_data(argument: str) -> bool:
    """Say whether an argument names files to read. A request ends in .json or .txt, or is a file with no extension."""
    path = Path(argument)
    is_request = path.suffix.lower() in (".json", ".txt") or argument == "-" or (path.exists() and not path.suffix)
    return path.is_dir() or not is_request


def _as_flag(key: str) -> str:
    return "--" + _CAPITAL.sub(lambda capital: f"-{capital[0].lower()}", key)


def _normalize_flag(word: str, known: dict[str, str]) -> str:
    """Normalize a flag's spelling, so that --folderPath and --FOLDER_PATH become --folder-path."""
    name, equals, value = word.partition("=")
    return known.get(normalized_name(name), name) + equals + value if word.startswith("--") else word


def _build_parser(operation: Operation) -> argparse.ArgumentParser:
    """Build a parser with a flag for each field of the operation's request."""
    parser = argparse.ArgumentParser(
        prog=f"factotum run {operation.name}",
        usage="%(prog)s [request.json] [--key value ...] [--out file]",
        description=f"{operation.summary} Each flag is a key of the request. Give a list or an object as JSON.",
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    or_source = ", or a local file or folder to read" if operation.name in READ_PLACES else ""
    parser.add_argument("file", nargs="?", help=f"the request as JSON, or - for standard input{or_source}")
    add_flag = functools.partial(parser.add_argument, metavar="…", action=_StoreOnce)
    if or_source:
        add_flag("--in", metavar="PATH", help="read this local file or folder. A .json or .txt file needs this flag")
    add_flag(
        "--out",
        metavar="FILE",
        help="write this local file, in the format of its extension, or with .delta this Delta table. For CopyFiles, a folder",
    )
    if "headers" in operation.model.model_fields:
        parser.add_argument("-H", "--header", action="append", help='as for curl: "Name: value". It may be repeated')
    operation.model.model_rebuild()
    meanings = operation.model.meanings()
    for field in operation.model.model_fields.values():
        key, meaning = str(field.alias), without_markdown(meanings[str(field.alias)]).replace("%", "%%")
        is_switch = isinstance(field.default, bool) or field.annotation == bool | None or key in _NEEDS_NO_VALUE
        switch_options: dict[str, Any] = {"nargs": "?", "const": True} if is_switch else {}
        add_flag(_as_flag(key), dest=key, help=meaning, **switch_options)
    for key in FILE_KEYS:
        if key not in operation.model.wire_names():
            add_flag(_as_flag(key), dest=key, help="For a CSV file as --out.")
    return parser


class _StoreOnce(argparse.Action):
    """An action that refuses a repeated flag. By default, argparse would silently keep the last value."""

    def __call__(self, parser: argparse.ArgumentParser, flags: argparse.Namespace, value: Any, *_: Any) -> None:
        if hasattr(flags, self.dest):
            parser.error(f"{self.option_strings[0]} is given twice. Give several values as one JSON list or object")
        setattr(flags, self.dest, value)


def _read_request(operation: Operation, file: str) -> dict[str, Any]:
    with contextlib.nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as source:
        data = source.read(MAX_REQUEST_BYTES + 1)
    try:
        return load_body(data)
    except Failure as failure:
        failure.message += f" If it is data to read, give it as --in {file}" if operation.name in READ_PLACES else ""
        raise


def _host_of(url: Any) -> str:
    """Return a URL's host, with its port if it has one. Return "" for an invalid URL, which validation will refuse."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(str(url).strip())
        return f"{parts.hostname or ''}:{parts.port}" if parts.port else parts.hostname or ""
    return ""


def _allow_if_private(url: str) -> None:
    """Allow a private host that the user typed, since the user could also reach it with curl.

    This does not allow any other host that a response links to.
    """
    if (host := _host_of(url)) and is_private_host(urlsplit(url.strip()).hostname or ""):
        os.environ["ALLOWED_PRIVATE_HOSTS"] = ",".join([*settings.listed("ALLOWED_PRIVATE_HOSTS"), host])


def _with_headers(request: dict[str, Any], lines: list[str]) -> dict[str, Any]:
    """Add the --header flags to a request. A header that looks like a credential becomes a secret."""
    keys = {normalized_name(key): key for key in request}
    key, host = keys.get("headers", "headers"), _host_of(request.get(keys.get("url", "")))
    try:
        headers = dict(parse_json_text(request.get(key) or {}))
    except (ValueError, TypeError):
        return request  # validation will say what is wrong with the headers
    for number, (name, value) in enumerate(_parse_headers(lines).items(), 1):
        is_credential = name in ALWAYS_SECRET or _CREDENTIAL_HEADER.search(name)
        headers = {other: old for other, old in headers.items() if other.lower() != name}
        headers[name] = _as_secret(f"header-{number}", value, host) if is_credential else value
    return request | {key: headers}


def _parse_headers(lines: list[str]) -> dict[str, str]:
    """Parse header lines into values by lower-case name. A repeated header becomes one list, as in HTTP."""
    headers: dict[str, str] = {}
    for line in lines:
        name, colon, value = (part.strip() for part in line.partition(":"))
        if not colon or not value:
            raise bad_request('Give each --header as "Name: value", in quotes.')
        name = name.lower()
        headers[name] = ("; " if name == "cookie" else ", ").join(filter(None, [headers.get(name), value]))
    return headers


def _as_secret(name: str, value: str, host: str) -> dict[str, str]:
    """Store a header's value as a secret, so that it goes only to the URL's host and is masked if the API echoes it."""
    parts = _SCHEME_AND_TOKEN.fullmatch(value)
    assert parts
    setting = settings.named("SECRET", name)
    os.environ.update({setting: parts[2], f"{setting}__HOSTS": host})
    return {"secretName": name, "prefix": parts[1] or ""}
