"""The fields of a request that describe a REST source."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from shared.core import exact, http, urls
from shared.core.model import Flag, Model, Whole, any_case, unpacked, validate
from shared.core.pacing import Gate
from shared.core.run import Run
from shared.core.secrets import Secret, credentials_in, names_a_secret
from shared.sources.rest.adf_rules import translate
from shared.sources.rest.auth import Auth, signer
from shared.sources.rest.children import PLACEHOLDER, Children, fill, parent_value
from shared.sources.rest.client import Api, Call
from shared.sources.rest.pager import Pager
from shared.sources.rest.pagination import Pagination, PaginationSetting
from shared.sources.rest.paths import PathText
from shared.sources.rest.plan import FORM, Plan
from shared.sources.rest.records import records_path

HttpMethod = Literal["GET", "POST"]
_OURS_TO_SET = ("host", "content-length", "transfer-encoding", "connection", "accept-encoding", "range")


def _with_secrets(values: dict[str, Any]) -> dict[str, Any]:
    return {name: validate(Secret, value) if names_a_secret(value) else value for name, value in values.items()}


def _checked_headers(headers: dict[str, Any]) -> dict[str, Any]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ValueError(f"'{name[:100]}' is not a header name")
        if name.lower() in _OURS_TO_SET and not (name.lower() == "range" and not str(value).startswith("bytes")):
            raise ValueError(f"{name} is set by the app. Leave it out")
        if isinstance(value, Secret):
            continue
        if name.lower() in ("authorization", "proxy-authorization", "cookie"):
            raise ValueError(
                f'a literal {name} would show in run history. Put it in Key Vault and give {{"secretName": "its-name"}}, or use auth'
            )
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", exact.as_text(value)):
            raise ValueError(f"{name} holds a line break or another control character. Remove it")
    return headers


Values = Annotated[dict[str, Any], BeforeValidator(unpacked), AfterValidator(_with_secrets)]


def _split(values: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Secret]]:
    secrets = {name: value for name, value in values.items() if isinstance(value, Secret)}
    return {name: value for name, value in values.items() if name not in secrets and value is not None}, secrets


class Reading(Model):
    """How to get the records out of a series of pages."""

    hints: ClassVar = {
        "recordsPath": "collectionReference",
        "dataSelector": "collectionReference",
        "paging": "pagination",
        "paginator": "pagination",
    }

    collection_reference: Annotated[PathText, AfterValidator(lambda text: records_path(text).text)] | None = None
    """A JSONPath to the records. Default: found from the first page."""
    pagination: PaginationSetting | None = None
    """How to page. Default: found from the first page."""
    pagination_rules: Annotated[dict[str, Any], BeforeValidator(unpacked)] = Field(default_factory=dict)
    """Or ADF's own rules, pasted unchanged."""
    check_total: Flag = True
    """Fail when the rows differ from the total that the source claims."""

    missing_is_empty: Flag = False
    """For an API that leaves out an empty list: take a page without one as empty, not as a failure."""

    def plans(self, call: Call) -> list[Plan]:
        if self.pagination and self.pagination_rules:
            raise ValueError("give pagination or paginationRules, not both")
        if self.pagination_rules:
            return [translate(self.pagination_rules, call)]
        return (self.pagination or Pagination()).plans(call)

    def pager(self, api: Api, call: Call, concurrency: int = 1) -> Pager:
        records = records_path(self.collection_reference) if self.collection_reference else None
        return Pager(
            api,
            call,
            self.plans(call),
            records,
            check_total=self.check_total,
            missing_is_empty=self.missing_is_empty,
            concurrency=concurrency,
        )


class RestSource(Reading):
    hints: ClassVar = {
        "requestMethod": "method",
        "requestBody": "body",
        "additionalHeaders": "headers",
        "query": "params",
        "authentication": "auth",
    }
    verbatim: ClassVar = frozenset({"params", "headers", "body"})

    url: http.WebUrl
    """The first page."""
    method: Annotated[HttpMethod, any_case(HttpMethod)] = "GET"
    """`GET` or `POST`."""
    params: Values = Field(default_factory=dict)
    """Query parameters. A value may be a secret, or a list to repeat the name."""
    headers: Annotated[Values, AfterValidator(_checked_headers)] = Field(default_factory=dict)
    """A value may be a secret."""
    body: Any = None
    """For POST. Text is sent as it is, and anything else as JSON."""
    auth: Auth | None = None
    """How to sign in, if a header or parameter from a secret is not enough."""
    concurrency: Whole = Field(8, ge=1, le=16)
    """How many pages to fetch at once, under offset or page paging with a known total."""
    requests_per_second: float | None = Field(None, ge=0.001, le=10_000)
    """The most requests to send in a second."""

    @model_validator(mode="after")
    def _check_call(self) -> Self:
        if self.body is not None and self.method != "POST":
            raise ValueError('a body needs "method": "POST"')
        if self.auth and "authorization" in map(str.lower, self.headers):
            raise ValueError("give auth or an Authorization header, not both")
        self.plans(self.first_call())
        return self

    def first_call(self) -> Call:
        call = Call(urls.with_params(self.url, _split(self.params)[0]), self.method, (("Accept", "application/json"),))
        if self.method == "POST":
            call = call.with_headers({"Content-Type": "application/json"})
        call = call.with_headers(
            {name: exact.as_text(value).strip() for name, value in _split(self.headers)[0].items()}
        )
        if self.body is None:
            return call
        is_form = isinstance(self.body, dict) and (call.header("content-type") or "").startswith(FORM)
        body = urls.with_params("", self.body)[1:] if is_form else exact.as_text(self.body)
        return Call(call.url, call.method, call.headers, body.encode())

    def literal_credentials(self) -> dict[str, str]:
        return dict(credentials_in(self.model_dump(include={"url", "params", "headers", "body", "for_each"})))

    def api(self, run: Run) -> Api:
        for value in self.literal_credentials().values():
            run.hide(value)
        home = http.origin(self.url)
        return Api(
            run,
            home,
            signer(run, home, self.auth, _split(self.headers)[1], _split(self.params)[1]),
            Gate(self.requests_per_second),
        )


class RestChildren(Children, Reading):
    verbatim: ClassVar = frozenset({"params"})

    url: str = Field(max_length=8000)
    """With `{field}` for a parent's value, as in `/orders/{id}/lines`. A lone `{field}` is a link to follow."""
    params: Annotated[dict[str, Any], BeforeValidator(unpacked)] = Field(default_factory=dict)
    """Query parameters, which may hold `{field}` too."""
    for_each: "RestChildren | None" = None
    """A further level."""

    @model_validator(mode="after")
    def _check_url(self) -> Self:
        if re.match(r"([^/?]*:)?//[^/?]*\{|\{[^{}]*\}[^?]*:/", self.url):
            raise ValueError("a parent's value cannot be part of the host")
        if any(map(names_a_secret, self.params.values())):
            raise ValueError("give secret params at the top of the request. Children are sent those too")
        self.plans(Call(f"{self.url}&{exact.as_text(self.params)}"))
        return self

    def child_pager(self, api: Api, top: Pager, parent: Any) -> Pager:
        paging_marks = [mark[0] for rule in self.pagination_rules for mark in PLACEHOLDER.finditer(rule)]

        def filled(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(filled, value))
            return fill(value, parent, encode=False, leave=paging_marks) if isinstance(value, str) else value

        link = PLACEHOLDER.fullmatch(self.url)
        url = parent_value(parent, link[1]) if link else fill(self.url, parent, encode=True, leave=paging_marks)
        params = {name: filled(value) for name, value in self.params.items()}
        return self.pager(api, Call(urls.with_params(http.follow(top.call.url, url), params), "GET", top.call.headers))
