"""Defines the `poll` setting, and reads the answers that an API gives about a job."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import AfterValidator, Field

from factotum.clients import http
from factotum.clients.api import status_link
from factotum.core.errors import Failure
from factotum.core.request.fields import Names
from factotum.core.request.model import Model
from factotum.core.retry import retry_after
from factotum.core.run import Run
from factotum.core.secrets import RunSecrets
from factotum.core.text import exact, urls
from factotum.core.text.paths import PathText, parse_path
from factotum.core.text.words import normalized
from factotum.sources.rest.children import PLACEHOLDER, fill
from factotum.sources.rest.decoding import Decoder
from factotum.sources.rest.document import download, parse

_LONGEST = 256 * 1024
_DEEPEST = 4
_ONE_WORD = re.compile(rb'"?([A-Za-z_ ]{2,30})"?')


def _validate_template(template: str) -> str:
    for name in PLACEHOLDER.findall(template):
        parse_path(name)
    if set("{}") & set(PLACEHOLDER.sub("", template)):
        raise ValueError("braces must hold a field of the API's answer, as in /jobs/{id}")
    return template


Template = Annotated[str, Field(max_length=8000), AfterValidator(_validate_template)]


class Poll(Model):
    synonyms: ClassVar = {
        "statusUrl": "url",
        "downloadUrl": "resultUrl",
        "resultPath": "resultUrl",
        "done": "doneValues",
    }
    verbatim: ClassVar = frozenset({"body"})

    url: Template | None = None
    """Where to ask, with `{field}` for a value in the submission's answer. Default: that answer's `Location`."""
    body: Any = None
    """To ask by POST: what to send, with `{field}` in the same way."""
    status_path: PathText | None = None
    """Where the status is in that page. Default: a member such as `status`, `state` or `done`."""
    done_values: Names = ()
    """The statuses that mean done, in any letter case. Default: the usual words."""
    failed_values: Names = ()
    """More statuses that mean failed, besides the usual words."""
    result_url: Template | None = None
    """Where the result is, with `{field}` from the last status or the submission. A lone `{field}` is a link, and `{files[*].url}` gives several results. Default: a usual name such as `downloadUrl`, or else the status page itself."""
    interval_seconds: float = Field(15, ge=0.05, le=3600)
    """The longest wait between status requests, unless the API asks for another wait. Waits double up to this limit."""


class JobField(NamedTuple):
    """One member of a job's answer, at any depth."""

    path: str  # as `poll` takes it, with [*] for a list
    name: str  # in lower case, and with no punctuation
    value: Any

    @property
    def is_in_a_list(self) -> bool:
        return "[*]" in self.path


@dataclass(frozen=True)
class JobAnswer:
    """What an API says about a job, in answer to the submission or to a status request."""

    status: int
    url: str
    body: Any  # None if the answer is not a small document
    link: str | None  # from the answer's headers
    wait: float | None
    is_empty: bool = False

    def fields(self) -> list[JobField]:
        return list(_fields_in(self.body, "", _DEEPEST))

    def shown(self, secrets: RunSecrets) -> str:
        """Return the body for a message, without secrets."""
        return secrets.quote(secrets.redact(urls.without_queries(exact.encode(self.body)).decode())[:500])


def _fields_in(value: Any, path: str, depth: int) -> Iterator[JobField]:
    if isinstance(value, list) and depth:
        for element in value:
            yield from _fields_in(element, f"{path}[*]", depth - 1)
    elif isinstance(value, dict) and depth:
        for name, inner in value.items():
            yield (found := JobField(f"{path}.{name}".removeprefix("."), normalized(name), inner))
            yield from _fields_in(inner, found.path, depth - 1)


def read_answer(run: Run, decoder: Decoder, response: http.Response, url: str, *, may_be_the_result: bool) -> JobAnswer:
    """Read the start of a response as an answer about a job. A large result is not downloaded."""
    link, start = status_link(response.headers), response.head(_LONGEST + 1)
    text = start.strip(b"\xef\xbb\xbf \r\n") if len(start) <= _LONGEST else b""
    body = None
    if not may_be_the_result and (word := _ONE_WORD.fullmatch(text)):
        body = {"status": run.secrets.masks.masked(word[1].decode())}
    elif text.startswith(b"{" if may_be_the_result else (b"{", b"[", b"<")):
        whole = http.Response(200, {"content-type": response.headers.get("content-type", "")}, [start], run.deadline)
        with contextlib.suppress(Failure):  # such as JSON Lines
            body = parse(download(run, decoder, whole, url).content, lambda _: None)
    wait = retry_after(response.headers)
    return JobAnswer(response.status, url, body, link and http.follow(url, link), wait, is_empty=not start)


class UnclearJob(Exception):
    """An answer that cannot be followed. The text is the rest of a sentence that starts with "The job"."""


class MissingValue(UnclearJob):
    """An answer that lacks a link or an id altogether."""


def value_in(answers: list[JobAnswer], name: str) -> Any:
    """Return a value from the first answer that has it. A path through a list gives one value for each element."""
    path = parse_path(name)
    for answer in answers:
        found = [match.value for match in path.matches(answer.body) if match.value not in (None, "")]
        if path.is_singular and found:
            return found[0]
        if "[*]" in name and (lists := list(parse_path(name.rpartition("[*]")[0] or "$").matches(answer.body))):
            if len(found) < sum(len(item.value) for item in lists if isinstance(item.value, list)):
                raise UnclearJob(f"has a part with no {{{name}}}")
            return found
        if found:
            return found
    raise MissingValue(f"has no value for {{{name}}}. Check poll")


def resolve_links(found: Any, answer: JobAnswer) -> list[str]:
    """Turn a link, or a list of links, into whole URLs."""
    links = as_list(found)
    if not all(isinstance(link, str) for link in links):
        raise UnclearJob("has something other than links where poll expects them")
    return [http.follow(answer.url, link) for link in links]


def build_links(template: str, answers: list[JobAnswer], base_url: str) -> list[str]:
    """Fill a URL template from the answers. A template that names a list gives one URL for each element."""
    names = list(dict.fromkeys(PLACEHOLDER.findall(template)))
    choices = [as_list(value_in(answers, name)) for name in names]
    if sum(len(values) > 1 for values in choices) > 1:
        raise UnclearJob("has several lists for one address in poll. Name only one")
    combinations = (dict(zip(names, values, strict=True)) for values in itertools.product(*choices))
    return [http.follow(base_url, fill(template, item.__getitem__, encode=True)) for item in combinations]


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
