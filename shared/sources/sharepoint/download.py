"""One file's bytes: resumed when cut, and checked against its listing."""

import re
from dataclasses import dataclass, field
from typing import Protocol

from shared.core.errors import Failure, Transient
from shared.core.http import Response
from shared.core.retry import retrying
from shared.sources.graph.client import graph_call, malware
from shared.sources.listing.items import Item
from shared.sources.sharepoint.crawl import as_item
from shared.sources.sharepoint.drive import Drive
from shared.sources.sharepoint.quickxor import QuickXor

_DOWNLOADS = 3
# SharePoint adds its own properties, labels or protection to these on the way out.
_REWRITTEN = re.compile(
    r"(?i)\.(do[ct][xm]?|xl[st][xmb]?|p(pt|ps|ot)[xm]?|vs[dt][xm]?|pub|od[tsp]|pdf|heic|html?|aspx|mht|msg|eml|tiff?)$"
)


class Output(Protocol):
    def write(self, data: bytes) -> object: ...
    def restart(self) -> None: ...


@dataclass
class _Transfer:
    output: Output
    hash: QuickXor = field(default_factory=QuickXor)
    etag: str | None = None
    has_known_end: bool = False
    is_web_page: bool = False

    def range_headers(self, is_checkable: bool) -> dict[str, str]:
        """Resume only if a change of version in between would be noticed."""
        if not self.hash.length or not (self.etag or is_checkable):
            return {}
        return {"Range": f"bytes={self.hash.length}-"} | ({"If-Range": self.etag} if self.etag else {})

    def take(self, response: Response, _: str) -> None:
        resumed = response.headers.get("content-range", "").startswith(f"bytes {self.hash.length}-")
        if not (response.status == 206 and resumed):
            self.output.restart()
            self.hash, self.etag = QuickXor(), response.headers.get("etag")
            if response.status == 206:
                raise Transient("a different range than was asked for")
        self.has_known_end = "content-length" in response.headers or "transfer-encoding" in response.headers
        self.is_web_page = "text/html" in response.headers.get("content-type", "")
        for chunk in response.chunks():
            self.hash.update(chunk)
            self.output.write(chunk)


def _transfer(drive: Drive, item: Item, output: Output) -> _Transfer:
    assert item.extra
    transfer, what, furthest = _Transfer(output), f"Downloading '{item.path}'", 0
    call = graph_call(f"/v1.0{drive.route(item.extra['id'])}/content").with_headers(
        {"Accept": "*/*", "Accept-Encoding": "identity"}
    )
    is_checkable = bool(item.extra["quickXorHash"]) and not _REWRITTEN.search(item.path)
    while True:
        try:
            # Each try goes through Graph again, for a fresh link.
            retrying(
                drive.api.run,
                what,
                lambda: drive.api.fetch_once(
                    call.with_headers(transfer.range_headers(is_checkable)), what, transfer.take
                ),
            )
            return transfer
        except Failure as failure:
            if failure.code != "KeptFailing" or transfer.hash.length <= furthest:
                raise
            furthest = transfer.hash.length  # a long download may be cut any number of times, while it advances


def download(drive: Drive, item: Item, output: Output) -> Item:
    """Write the file to `output`, and give the version that was written."""
    run, earlier = drive.api.run, None
    for _ in range(_DOWNLOADS):
        assert item.extra and item.size is not None
        if item.extra["malware"]:
            raise malware()
        transfer = _transfer(drive, item, output)
        size, digest = transfer.hash.length, transfer.hash.digest()
        if digest == item.extra["quickXorHash"] or (size == item.size and not item.extra["quickXorHash"]):
            return item
        # Damage differs from one download to the next, and a rewrite does not. A few bytes are neither.
        is_stable = earlier is not None and size == earlier[0] and (digest == earlier[1] or size != item.size)
        is_stand_in = transfer.is_web_page and not re.search(r"(?i)\.(html?|aspx)$", item.path)  # a sign-in page
        if (
            is_stable
            and transfer.has_known_end
            and not is_stand_in
            and _REWRITTEN.search(item.path)
            and size * 2 >= item.size
        ):
            run.warn(
                f"SharePoint rewrote '{item.path}' on download ({size} bytes, listed as {item.size}). It was copied as sent."
            )
            return item
        fresh = as_item(item.path, entry) if (entry := drive.item(item.extra["id"])) else item
        earlier = (size, digest) if fresh.extra and fresh.extra["cTag"] == item.extra["cTag"] else None
        item = fresh
    raise Failure(
        502,
        "DamagedDownload",
        f"It arrived {_DOWNLOADS} times with another size or hash than SharePoint lists ({size} bytes, listed as {item.size}).",
    )
