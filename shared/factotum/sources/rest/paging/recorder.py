"""Saves a read's responses in a job's journal, and plays them back to the job's next worker."""

import contextlib
import dataclasses
import hashlib
import secrets
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

from factotum.clients.api import Call
from factotum.contracts.page import Page
from factotum.core.codes import Code
from factotum.core.errors import Refusal
from factotum.core.journal import Journal
from factotum.core.run import ReadAttempt, Run
from factotum.core.secrets import RunSecrets
from factotum.core.text import exact
from factotum.core.text.paths import value_at
from factotum.sources.rest.decoding import DecodedResponse
from factotum.sources.rest.document import Download
from factotum.table.spool import Spool
from factotum.upgrade.checkpoints import service_text_in_0_2

_HELD_WHOLE = 3  # the bodies of further responses go to the journal at once, to spare memory
_counting = threading.Lock()


@dataclasses.dataclass
class ResponseCounts:
    """A summary of all the responses that a read has had so far."""

    mark: int = 0  # equal for two workers only if both have had exactly the same responses
    unsaved: int = 0
    answered: Counter[bytes] = dataclasses.field(default_factory=Counter)  # a request may be sent several times

    @classmethod
    def of(cls, attempt: ReadAttempt) -> "ResponseCounts":
        counts: ResponseCounts = attempt.remembered.setdefault((cls, attempt.name), cls())
        return counts


class ResponseRecorder:
    """A buffer that holds responses until a later worker could continue from them. Outside a job, it does nothing."""

    def __init__(self, run: Run) -> None:
        self._run, self._held = run, list[tuple[str, bytes]]()
        self._lock, self._unbroken = threading.Lock(), contextlib.ExitStack()
        self.last_was_replayed = False
        self._counts = ResponseCounts.of(run.attempt)

    def answer(self, call: Call, ask: Callable[[], Download | None]) -> Download | None:
        """Return the saved response to a request, or else get the response from `ask` and hold it."""
        if not (journal := self._run.journal):
            return ask()
        request_hash = self._request_hash(call)
        with _counting:
            is_saved = journal.has(key := f"{request_hash.hex()} {self._counts.answered[request_hash]}")
            self._counts.answered[request_hash] += 1 if is_saved else 0
        self.last_was_replayed = is_saved
        if is_saved:
            mark, _, entry = (journal.get(key) or b"").partition(b" ")
            with _counting:
                self._counts.mark += int(mark)
            return _decode_response(self._run, journal, entry)
        self._run.may_pause()
        try:
            fetched = ask()
        except Refusal as refusal:  # a refusal may end the list, or answer a probe
            self._hold(journal, request_hash, _encode_refusal(self._run.secrets, refusal))
            raise
        if fetched:
            self._hold(journal, request_hash, _encode_response(journal, fetched, inline=len(self._held) < _HELD_WHOLE))
        return fetched

    def _hold(self, journal: Journal, request_hash: bytes, entry: bytes) -> None:
        with _counting:
            key = f"{request_hash.hex()} {self._counts.answered[request_hash]}"
            self._counts.answered[request_hash] += 1
            self._counts.mark += (mark := secrets.randbits(64))
            self._counts.unsaved += 1
        with self._lock:
            self._held.append((key, b"%d %b" % (mark, entry)))
        journal.note_response()

    def release(self) -> None:
        """Save all the responses that are held."""
        self._release(len(self._held))

    def release_up_to(self, latest: Page) -> None:
        """Save the held responses except the latest page. Save two rows of that page as a landmark."""
        if len(self._held) > 1:
            rows = latest.entries.sample
            self._release(len(self._held) - 1, (self._landmark_key(latest), exact.encode([rows[0], rows[-1]])))

    def _release(self, count: int, *more: tuple[str, bytes]) -> None:
        with self._lock:
            ready, self._held = self._held[:count], self._held[count:]
        if self._run.journal and ready:
            self._run.journal.add([*ready, *more])
            with _counting:
                self._counts.unsaved -= len(ready)
        self._unbroken.close()

    def matches_landmark(self, page: Page) -> bool:
        """Tell whether a page has a row that the earlier worker saw on the same page."""
        saved = self._run.journal and self._run.journal.get(self._landmark_key(page))
        if not (saved and page.length):
            return False

        def identity(row: Any) -> Any:
            return value_at(row, page.key) if page.key else row

        return any(identity(row) in map(identity, page.entries.sample) for row in exact.decode(saved))

    def _landmark_key(self, page: Page) -> str:
        return f"landmark {self._request_hash(page.call).hex()}"

    def _request_hash(self, call: Call) -> bytes:
        return hashlib.sha256(repr((self._run.attempt.name, call)).encode()).digest()[:16]

    def save_only_whole(self) -> None:
        """Save this read whole or not at all, because the server keeps its position."""
        if self._run.journal:
            earlier = self._unbroken.pop_all()
            self._unbroken.enter_context(self._run.journal.without_pause())
            earlier.close()

    def close(self) -> None:
        self._unbroken.close()


def _encode_refusal(run_secrets: RunSecrets, refusal: Refusal) -> bytes:
    message, text = run_secrets.redact(refusal.message), run_secrets.redact(refusal.service_text)
    fields = [refusal.code, message, refusal.status, refusal.service_status, refusal.service_code]
    return exact.encode({"refusal": fields, "serviceText": text})


def _decode_refusal(details: exact.Json) -> Refusal:
    code, message, status, service_status, service_code = details["refusal"]
    text = details["serviceText"] if "serviceText" in details else service_text_in_0_2(message)
    return Refusal(
        Code(code), message, status=status, service_status=service_status, service_code=service_code, service_text=text
    )


def _encode_response(journal: Journal, fetched: Download, *, inline: bool) -> bytes:
    """Encode a response as a line of JSON, followed by the body unless the body is saved in parts."""
    content, decoded = fetched.content, fetched.decoded
    body = content if inline and isinstance(content, bytes) else None
    frames = content.frames() if not isinstance(content, bytes) else [content] if body is None else []
    details = {
        "url": fetched.url,
        "status": fetched.status,
        "headers": {name: value for name, value in fetched.headers.items() if name != "set-cookie"},
        "parts": [journal.add_part(frame) for frame in frames],
        "digests": None if isinstance(content, bytes) else [fetched.digest.hex(), fetched.start.hex()],
        "isTable": not isinstance(content, bytes | Spool),
        "followsALostAnswer": fetched.follows_a_lost_answer,
        "decoded": [decoded.format, decoded.columns, decoded.last_rows, decoded.has_locale_text],
    }
    return b"\n".join([exact.encode(details), body or b""])


def _decode_response(run: Run, journal: Journal, entry: bytes) -> Download:
    line, _, body = entry.partition(b"\n")
    details = exact.decode(line)
    if "refusal" in details:
        raise _decode_refusal(details)
    frames = (journal.get(key) or b"" for key in details["parts"])
    decoded, has_lost = DecodedResponse(iter(()), *details["decoded"]), details["followsALostAnswer"]
    played = Download(details["url"], details["status"], details["headers"], body, b"", b"", has_lost, decoded)
    if not details["digests"]:
        return dataclasses.replace(played, content=body + b"".join(frames))
    digest, start = map(bytes.fromhex, details["digests"])
    if details.get("isTable"):
        from factotum.sources.rest.table_body import TableBody  # loads Arrow

        return dataclasses.replace(played, content=TableBody.from_frames(run, frames), start=start)
    spool = Spool()
    for frame in frames:
        spool.write(frame)
    return dataclasses.replace(played, content=spool, digest=digest, start=start)
