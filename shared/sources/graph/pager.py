"""Graph's paging, and its records without their annotations."""

import hashlib
import re
from collections.abc import Generator
from typing import Any

from shared.core import exact
from shared.core.errors import Failure, Refusal, Restart
from shared.sources.graph.client import check_link
from shared.sources.graph.query import Route
from shared.sources.rest.client import Api, Call
from shared.sources.rest.document import Download
from shared.sources.rest.pager import Pager
from shared.sources.rest.plan import Page, Plan
from shared.sources.rest.records import records_path
from shared.sources.rest.signals import Leaf, Signals, whole

TYPE = "@odata.type"
_RESTARTS = 2


class GraphPager(Pager):
    def __init__(self, api: Api, route: Route, *, check_total: bool = True, calls: list[Call] | None = None) -> None:
        first, *self._other_calls = calls or route.calls()
        super().__init__(api, first, [Plan("nextLink")], None, check_total=check_total)
        self.route = route
        self.tally.allows_extra = True  # Intune's routes count only the first page
        self.last_page: Page | None = None

    def download(self, call: Call, what: str) -> Download:
        check_link(self.api, call.url)
        try:
            return super().download(call, what)
        except Refusal as refusal:
            if self.last_page is None and refusal.their_code == "Request_UnsupportedQuery" and self._other_calls:
                self.call = self._other_calls.pop(0)
                return self.download(self.call, what)
            if self.last_page is None or "PageToken" not in refusal.their_code:
                raise
            if "NotFound" in refusal.their_code and (fetched := self._by_fresh_link(self.last_page, what)):
                return fetched
            message = f"Graph's page token expired in {_RESTARTS + 1} reads in a row. Narrow the export with filter. {refusal.message}"
            raise Restart(Failure(502, "PageTokenExpired", message), _RESTARTS) from None

    def _by_fresh_link(self, last: Page, what: str) -> Download | None:
        """The link in a retried response can be dead. Asking for that page again gives a live one."""
        again = super().download(last.call if self.tally.pages > 1 else self.call, what)
        body = exact.decode(again.content) if isinstance(again.content, bytes) else {}
        if body.get("value") != last.array or "@odata.nextLink" not in body:
            return None
        check_link(self.api, body["@odata.nextLink"])
        try:
            return super().download(self.call.to(body["@odata.nextLink"]), what)
        except Refusal as refusal:
            if "PageToken" not in refusal.their_code:
                raise
            return None

    def locate(self, page: Page, what: str) -> list[Any]:
        body = page.body if isinstance(page.body, dict) else {}
        link = body.get("@odata.nextLink")
        total = whole(body.get("@odata.count")) if self.last_page is None else None
        if self.records is None:
            is_entity = "id" in body or str(body.get("@odata.context")).endswith("/$entity")
            self.records = records_path("$" if is_entity and not link else "$.value")
        page.signals = Signals(link=Leaf(("@odata.nextLink",), link) if link else None, total=total)
        array = super().locate(page, what)
        self.last_page = page
        return array

    def digest(self, page: Page) -> bytes:
        # With a narrow $select, different pages can have the same content.
        return hashlib.sha256(super().digest(page) + str(page.signals.link).encode()).digest()[:16]

    def batches(self) -> Generator[list[Any], None, None]:
        run, unseen = self.api.run, {name.lower(): name for name in self.route.select if "/" not in name}
        expanded = re.findall(r"\w+", re.sub(r"\(.*\)", "", self.route.options.get("$expand", "")).lower())
        own_type = (
            f"#microsoft.graph.{self.route.path.lower().removesuffix('/delta').rpartition('/')[2].removesuffix('s')}"
        )
        for batch in super().batches():
            for key in (
                {key for record in batch if isinstance(record, dict) for key in record} if unseen or expanded else ()
            ):
                unseen.pop(key.lower().removesuffix("@delta"), None)
                if key.lower() in expanded and any(isinstance(record.get(key), list) for record in batch):
                    run.warn(
                        f"Graph cuts expanded collections short, often at 20, so {key} may be incomplete. Read it with forEach."
                    )
            text = exact.encode(batch)
            yield (
                [without_annotations(record, own_type) for record in batch]
                if b'"@' in text or b"@odata." in text
                else batch
            )
        if unseen and self.tally.rows and "token=" not in self.call.url:  # changes need not mention a field
            run.warn(
                f"No row carries the selected {', '.join(unseen.values())}. Check the spelling, and the permission that it needs."
            )


def without_annotations(value: Any, own_type: str | None = None) -> Any:
    """Keeps the type of a row or list element, unless it is `own_type`. A signed download URL is an annotation too."""
    if isinstance(value, list):
        return [without_annotations(element, "") for element in value]
    if not isinstance(value, dict):
        return value
    keeps_type = own_type is not None and str(value.get(TYPE)).lower() != own_type
    return {
        key: without_annotations(inner)
        for key, inner in value.items()
        if not ("@odata." in key or key.startswith("@")) or (key == TYPE and keeps_type) or key == "@removed"
    }
