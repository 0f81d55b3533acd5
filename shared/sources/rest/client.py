"""Requests to one API: signing, redirects, pacing and retries."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from shared.core import http, urls
from shared.core.addresses import Origin
from shared.core.errors import Failure, Refusal, Transient
from shared.core.pacing import Gate
from shared.core.retry import is_transient, retry_after, retrying
from shared.core.run import Run

T = TypeVar("T")
MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_HARMLESS_HEADERS = ("accept", "accept-encoding", "if-range", "range", "user-agent")


@dataclass(frozen=True)
class Call:
    url: str
    method: str = "GET"
    headers: tuple[tuple[str, str], ...] = ()
    body: bytes | None = None

    def header(self, name: str) -> str | None:
        return next((value for key, value in self.headers if key.lower() == name.lower()), None)

    def with_headers(self, headers: Mapping[str, str]) -> "Call":
        replaced = {name.lower() for name in headers}
        kept = [pair for pair in self.headers if pair[0].lower() not in replaced]
        return dataclasses.replace(self, headers=(*kept, *headers.items()))

    def to(self, url: str) -> "Call":
        return dataclasses.replace(self, url=url)


@dataclass(frozen=True)
class Signature:
    """The credentials of one request."""

    headers: dict[str, str] = field(default_factory=dict, repr=False)
    params: dict[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Rejection:
    what: str
    url: str
    status: int
    headers: Mapping[str, str]
    text: str  # the start of the body, redacted


Signer = Callable[[Signature | None], Signature]  # takes the signature that was just refused, if any


def explain(rejection: Rejection) -> Failure:
    status = rejection.status
    ours, code, fix = {
        401: (403, "SourceDenied", "Check the credentials."),
        403: (403, "SourceDenied", "Check what the credentials are allowed to read."),
        404: (404, "SourceNotFound", "Check the URL."),
    }.get(status, (502, "SourceRefused", "Check the URL, method, params and body."))
    said = " ".join(rejection.text.split())[:500]
    return Refusal(
        ours, code, f"{rejection.what} got HTTP {status}. {fix} The server said: {said}", their_status=status
    )


@dataclass(frozen=True)
class Api:
    run: Run
    home: Origin  # the only origin that sees credentials
    sign: Signer
    gate: Gate = field(default_factory=Gate)
    explain: Callable[[Rejection], Exception] = explain
    trusted: bool = False  # `home` comes from settings, so it may be private

    def fetch(self, call: Call, what: str, consume: Callable[[http.Response, str], T]) -> T:
        """Pass a successful response and its URL to `consume`, which may raise Transient to ask for it again."""
        return retrying(self.run, what, lambda: self.fetch_once(call, what, consume))

    def fetch_once(self, call: Call, what: str, consume: Callable[[http.Response, str], T]) -> T:
        rejected: Signature | None = None
        renewed = False
        for _ in range(MAX_REDIRECTS + 2):
            at_home = http.origin(call.url) == self.home
            self.gate.wait(self.run)
            # Signed after any wait, during which a token may have expired.
            signature = self.sign(rejected) if at_home else None
            signed, rejected = _signed(call, signature) if signature else self._stripped(call), None
            with http.send(
                self.run, signed.method, signed.url, dict(signed.headers), signed.body, trusted=self.trusted and at_home
            ) as response:
                self.gate.heed(response.headers)
                if response.status in (200, 201, 203, 204, 206):
                    return consume(response, call.url)
                text = self.run.redact(response.head().decode(errors="replace"))
            if response.status in _REDIRECTS and "location" in response.headers:
                call = self._redirected(call, response)
            elif response.status == 401 and signature and not renewed:
                rejected, renewed = signature, True
            else:
                raise self._problem(Rejection(what, call.url, response.status, response.headers, text))
        raise Failure(502, "TooManyRedirects", f"{what} was redirected more than {MAX_REDIRECTS} times. Check the URL.")

    def _stripped(self, call: Call) -> Call:
        if call.body or self.run.reveals(call.url):
            host = http.origin(call.url).host
            raise Failure(
                403,
                "CrossOrigin",
                f"The API pointed to {host}, which would get a credential or the body. If you trust it, give it as url.",
            )
        return dataclasses.replace(
            call, headers=tuple(pair for pair in call.headers if pair[0].lower() in _HARMLESS_HEADERS)
        )

    def _redirected(self, call: Call, response: http.Response) -> Call:
        call = call.to(http.follow(call.url, response.headers["location"]))
        if response.status == 303 or (response.status < 303 and http.origin(call.url) != self.home):
            return dataclasses.replace(call, method="GET", body=None)
        return call

    def _problem(self, rejection: Rejection) -> Exception:
        wait = retry_after(rejection.headers)
        if not is_transient(rejection.status) and not (rejection.status == 403 and wait is not None):
            return self.explain(rejection)
        if wait is not None or rejection.status == 429:
            self.gate.pause(0.25 if wait is None else wait)
        request_id = rejection.headers.get("request-id")
        return Transient(f"HTTP {rejection.status}" + (f" (request id {request_id})" if request_id else ""), wait)


def _signed(call: Call, signature: Signature) -> Call:
    present = urls.query_of(call.url) if signature.params else {}
    missing = {name: value for name, value in signature.params.items() if present.get(name) != value}
    return call.with_headers(signature.headers).to(urls.with_params(call.url, missing))
