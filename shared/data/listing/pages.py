"""Pages of List Blobs, fetched without the SDK, whose parsing costs some twenty times the CPU."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from shared.clients import http
from shared.clients.storage import Container
from shared.core.errors import Transient
from shared.core.retry import retry_after
from shared.core.run import Run
from shared.data.listing.page_xml import Page, parse_page

_PAGE_SIZE = 5000
_DETAILED_PAGE_SIZE = 1500  # a blob takes some 2 KB with its metadata, and a walk holds dozens of pages
# The tree of one page takes some 25 MB, which the allocator keeps for each thread that ever built one.
_PARSERS = ThreadPoolExecutor(2)
API_VERSION = "2023-11-03"
EXTRA_FIELDS = frozenset({"created", "contentMD5", "contentType", "etag", "accessTier", "metadata"})


@dataclass(frozen=True)
class Lister:
    """Lists one container's blobs by prefix, retrying each page until it arrives whole."""

    run: Run
    container: Container
    detailed: bool = False  # read EXTRA_FIELDS too

    @property
    def page_size(self) -> int:
        return _DETAILED_PAGE_SIZE if self.detailed else _PAGE_SIZE

    def pages(
        self,
        prefix: str,
        *,
        one_level: bool = False,
        start: str = "",
        size: int | None = None,
        first_size: int | None = None,
    ) -> Iterator[Page]:
        marker, size = "", size or self.page_size
        while True:
            most = size if marker else first_size or size
            page = self.page(prefix, one_level=one_level, start=start, size=most, marker=marker)
            yield page
            if not page.marker:  # an empty page is not the end
                return
            marker = page.marker

    def page(self, prefix: str, *, one_level: bool, start: str, size: int, marker: str) -> Page:
        wanted = {"prefix": prefix, "delimiter": "/" if one_level else "", "startFrom": start, "marker": marker}
        query = {"restype": "container", "comp": "list", "include": "metadata", "maxresults": size}
        encoded = urlencode(query | {name: value for name, value in wanted.items() if value}, quote_via=quote)

        def attempt() -> Page:
            url, headers = self.container.listing_access(self.run)
            with http.send(
                self.run, "GET", url + encoded, headers | {"x-ms-version": API_VERSION}, trusted=True
            ) as response:
                body = response.read()
            if response.status != 200:
                code = response.headers.get("x-ms-error-code", "")
                raise self.container.problem(response.status, code, retry_after(response.headers))
            page = _PARSERS.submit(parse_page, body, detailed=self.detailed).result()
            if marker and page.marker == marker:
                raise Transient("a listing page that points to itself")
            return page

        return self.container.retrying(self.run, attempt)
