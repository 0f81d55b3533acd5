"""Reads the changes of an OData 4 collection, by `Prefer: odata.track-changes` and the delta link."""

import contextlib
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from factotum.clients import http
from factotum.clients.api import Api, Call
from factotum.contracts.api_plan import ApiPlan
from factotum.contracts.page import EnvelopeField, Page, PagingHints
from factotum.contracts.reader import LayoutDetector
from factotum.contracts.source import SourceInfo, Watermark
from factotum.core.codes import Code
from factotum.core.errors import Failure, Refusal, bad_request
from factotum.core.text import exact, urls
from factotum.core.text.exact import Json
from factotum.core.text.words import GUID
from factotum.sources.rest.decoding import Decoder
from factotum.sources.rest.delta.changes import ChangeStore
from factotum.sources.rest.delta.odata_keys import key_in, path_in, published_key
from factotum.sources.rest.delta.rounds import DeltaRound, SinkNeeds
from factotum.sources.rest.document import Download
from factotum.sources.rest.paging.pager import Pager
from factotum.sources.rest.paging.reader import PageReader
from factotum.sources.rest.paging.styles import NextLink
from factotum.sources.rest.records_path import Located

RECORDS_PATH = "$.value"
USE_A_CURSOR = 'use a cursor on a field that grows, as in "incremental": {"cursorField": "modified", "parameter": "$filter", "template": "modified gt {cursor}"}'
_TRACK = "track-changes"
_EXPIRED_IN_DATAVERSE = re.compile(r'(?i)"code": ?"0x80044352"')
_GUID = re.compile(GUID)
_SAMPLE_PAGES = 3


def _control(value: Any, name: str) -> Any:
    """Return a piece of control information, which version 4.01 may write without `odata.`."""
    return value.get(f"@odata.{name}", value.get(f"@{name}")) if isinstance(value, dict) else None


def _not_tracked(fact: str) -> Failure:
    return Failure(Code.CHANGES_NOT_TRACKED, f"{fact} Nothing was written. To read only what is new, {USE_A_CURSOR}.")


class _ODataReader(PageReader):
    """A reader of OData's envelope, in which only the next link says whether there is more."""

    last_page: Page | None = None
    context = ""  # the first page's context URL

    def page(self, call: Call, fetched: Download, what: str) -> Page:
        if fetched.status != 204 and fetched.decoded.format != "json":
            raise _not_tracked(f"{what} is not JSON, so it has no delta link to follow.")
        self.last_page = page = super().page(call, fetched, what)
        if not self.context and (context := _control(page.body, "context")):
            self.context = f"{http.follow(page.url, context.partition('#')[0])}#{context.partition('#')[2]}"
        return page

    def locate(self, call: Call, body: Any, what: str) -> Located:
        if isinstance(body, dict) and "d" in body:
            raise _not_tracked(f"{what} is OData 2, whose delta has no standard way to show removals in JSON.")
        if body != {} and not (isinstance(body, dict) and "value" in body):
            raise _not_tracked(f"{what} is not an OData 4 collection, so it has no delta link to follow.")
        return super().locate(call, body, what)

    def hints(self, page: Page) -> PagingHints:
        link = EnvelopeField(("@odata.nextLink",), _control(page.body, "nextLink"))
        return PagingHints(link=link, more=link) if link.value else PagingHints(no_next=link)

    def digest(self, page: Page) -> int:
        # An entity that changes during the read comes again, and may be all that a page holds.
        return hash((page.digest, page.hints.link))


class _ODataChanges(ChangeStore):
    """The latest state of each entity that a round mentions."""

    def __init__(self, saved: Watermark) -> None:
        self.key: tuple[str, ...] = ()
        self.collection: list[str] = []  # its name, if the response gives that
        # These two hold for every round so far.
        self._annotations = dict.fromkeys(saved.get("annotations", ()))  # such as `status@Display.FormattedValue`
        self._keys_are_guids: bool = saved.get("keysAreGuids", True)

    def to_save(self) -> Json:
        return {"key": list(self.key), "annotations": list(self._annotations), "keysAreGuids": self._keys_are_guids}

    def _add(self, entry: Json) -> None:
        context = str(_control(entry, "context") or "")
        if context.endswith(("/$link", "/$deletedLink")):
            return
        if self.collection and (named := path_in(context)[-1:]) and named != self.collection:
            raise _not_tracked(f"The changes of {self.collection[0]} include an entry of {named[0]}.")
        is_marked = _control(entry, "removed") is not None
        is_removed = is_marked or context.endswith("/$deletedEntity")
        if is_removed and not is_marked and "id" in entry:  # in version 4.0, this `id` is not a field
            entry = entry | {"@id": entry["id"], "id": None}
        key = self._key_of(entry)
        text = exact.as_text([exact.as_text(value) for value in key.values()])
        self._keys_are_guids = self._keys_are_guids and bool(_GUID.fullmatch(str(key[self.key[0]])))
        row = key if is_removed else _merged(self._earlier(text) or key, self._fields_of(entry))
        self._put(text, row, is_removed=is_removed)

    def _key_of(self, entry: Any) -> Json:
        if isinstance(entry, dict) and all(entry.get(name) is not None for name in self.key):
            return {name: entry[name] for name in self.key}
        entity_id = str(_control(entry, "id") or "")
        if _GUID.fullmatch(entity_id) and len(self.key) == 1 and self._keys_are_guids:  # Dataverse sends the key alone
            return {self.key[0]: entity_id}
        if key := key_in(entity_id, self.key):
            return key
        message = f"An entry does not show its {' and '.join(self.key)}, so its row is not known. Check that this is the collection's key, and is in $select. Otherwise, {USE_A_CURSOR}."
        raise Failure(Code.CHANGES_NOT_TRACKED, message)

    def _fields_of(self, entry: Json) -> Json:
        """Return an entity's fields. A field that comes without its usual annotation has lost that annotation."""
        fields = {name: value for name, value in entry.items() if not name.startswith("@")}
        if own_type := _control(entry, "type"):
            fields["@odata.type"] = own_type
        self._annotations |= {name: None for name in fields if name.find("@") > 0}
        lost = (name for name in self._annotations if name not in fields and name.partition("@")[0] in fields)
        return fields | dict.fromkeys(lost)


def _merged(earlier: Any, change: Any) -> Any:
    """Apply a change, which may leave out the fields of a nested object too."""
    if not (isinstance(earlier, dict) and isinstance(change, dict)):
        return change
    return earlier | {name: _merged(earlier.get(name), value) for name, value in change.items()}


@dataclass(frozen=True)
class TrackedQuery:
    """The request whose changes are tracked, and what its caller says about the key."""

    call: Call
    hash: str
    secret_params: Collection[str]
    key: tuple[str, ...]  # empty if the caller does not say
    picks: list[set[str]]  # for each list of `columns`: its fields, in lower case
    is_sample: bool = False


class ODataSource(DeltaRound[Pager, _ODataChanges]):
    """The `Source` of an OData collection's changes."""

    service = "The service"

    def __init__(
        self,
        api: Api,
        query: TrackedQuery,
        info: SourceInfo,
        watermark: Watermark | None,
        needs: SinkNeeds,
        detector: LayoutDetector,
    ) -> None:
        self._api, self._query, self._detector = api, query, detector
        prefer = query.call.header("prefer") or ""
        if _TRACK not in prefer.lower():
            prefer = ",".join(filter(None, [f"odata.{_TRACK}", prefer]))
        self._call = query.call.with_headers({"Prefer": prefer, "Accept-Encoding": "gzip"})
        super().__init__(api.run, info, watermark, needs, query.hash)

    def _open_pager(self, link: str | None) -> Pager:
        plan = ApiPlan(records_path=RECORDS_PATH, paginator=NextLink(), records_are_declared=True, watches_rows=False)
        self._reader = _ODataReader(self._api, plan, Decoder(self._detector))
        if not link:
            return Pager(self._reader, self._call)
        own = urls.query_of(self._call.url)
        withheld = {name: own[name] for name in self._saved["withheld"] if name in own}
        return Pager(self._reader, self._call.to(urls.with_params(link, withheld)))

    def _new_store(self) -> _ODataChanges:
        self._changes = _ODataChanges(self._saved | ({"keysAreGuids": True} if self.is_full else {}))
        return self._changes

    def _merge_into(self, changes: _ODataChanges) -> None:
        try:
            with contextlib.closing(self.pager.batches()) as batches:
                for batch in batches:
                    self._settle_key(changes)
                    changes.add(batch)
                    if self._has_its_sample():
                        return
        except Refusal as refusal:
            if self.is_full and not self.pager.pages_read and refusal.service_status == 400:
                refusal.message += f" Change tracking must be on for the collection, and may rule out options such as $filter. Without tracking, {USE_A_CURSOR}."
            raise
        self._settle_key(changes)

    def _has_its_sample(self) -> bool:
        """Say whether a dry run may stop, because the service has promised a delta link."""
        page = self._reader.last_page
        is_promised = page is not None and _TRACK in page.headers.get("preference-applied", "")
        return self._query.is_sample and is_promised and self.pager.pages_read >= _SAMPLE_PAGES

    def _settle_key(self, changes: _ODataChanges) -> None:
        """Find the key once the first page is known, and check the request against that key."""
        if changes.key:
            return
        context, given = self._reader.context, self._query.key
        key = published_key(self._api, self._query.call, context) if self.is_full else tuple(self._saved["key"])
        if not (key := key or given):
            if (page := self._reader.last_page) and not page.hints.link:
                self._delta_link()  # a key would not help a service that tracks nothing
            message = 'The service\'s $metadata does not give the key of this collection, so a removal could not name its row. Give the key field, as in "pagination": {"keyPath": "id"}.'
            raise bad_request(message)
        names = ",".join(key)
        if given and set(given) != set(key):
            message = f'The service reports removals by {names}, and not by {",".join(given)}. Use "keys": "{names}", in that letter case, or the names that columns gives to those fields.'
            raise bad_request(message)
        if any(name.lower() not in picked for picked in self._query.picks for name in key):
            raise bad_request(f"A change means nothing without its key. Add {names} to each list of columns.")
        changes.key, changes.collection = key, path_in(context)[-1:]

    def _has_expired(self, refusal: Refusal) -> bool:
        return refusal.service_status == 410 or bool(_EXPIRED_IN_DATAVERSE.search(refusal.service_text))

    def _delta_link(self) -> str:
        page = self._reader.last_page
        assert page
        if link := _control(page.body, "deltaLink"):
            return http.follow(self._reader.context or page.url, str(link))
        if self.is_full:
            raise _not_tracked("The service gave no delta link, so it does not track this collection's changes.")
        if self.pager.pages_read == 1 and not page.length:  # Dataverse documents an empty answer on a quiet day
            return self.pager.original_call.url
        raise _not_tracked("The service has stopped giving a delta link. Repeat the call, in case that was a fault.")

    def _link_to_save(self) -> Json:
        """Return the delta link without the request's secret parameters, which the next run adds again."""
        if not self.pager.end:
            return {}  # a dry run has stopped early
        link, secrets, own = self._delta_link(), self._run.secrets, urls.query_of(self._call.url)
        if (place := http.origin(link)) != self._api.home:
            message = f"The delta link leads to {place.host}, which would not get the request's sign-in or headers. If you trust that host, give it in url."
            raise Failure(Code.CROSS_ORIGIN, message)
        withheld = [
            name
            for name, value in urls.query_of(link).items()
            if name in self._query.secret_params or (own.get(name) == value and secrets.reveals(value))
        ]
        link = urls.with_params(link, dict.fromkeys(withheld))
        if secrets.masks.word in secrets.masks.masked(link):
            message = f"The delta link holds a secret, so it cannot be saved. If that value is no secret, tag it masked=false in the vault. Otherwise, {USE_A_CURSOR}."
            raise Failure(Code.CHANGES_NOT_TRACKED, message)
        return {"deltaLink": link, "withheld": withheld} | self._changes.to_save()
