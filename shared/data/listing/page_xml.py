"""The XML of one answer to List Blobs."""

import contextlib
import functools
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from lxml import etree

from shared.clients.storage import is_folder_marker
from shared.core.errors import Transient
from shared.data.listing.items import Item

_OTHER_TAGS = rb"(?:<(?!ResourceType>directory)[^<]*+)*?"  # of a file, each with the text after it
# Text cannot pose as a tag, since its < is escaped. Nor can metadata, whose keys have no hyphen.
_PLAIN_FILE = re.compile(
    rb"<Blob><Name>([^<&\r]++)"  # XML changes an escape or a carriage return
    + _OTHER_TAGS
    + rb"<Last-Modified>..., (.{11}) (.{8}) GMT"
    + _OTHER_TAGS
    + rb"<Content-Length>([1-9]\d*)<"  # an empty blob may stand for a folder
)


@dataclass(frozen=True)
class Page:
    """One answer to List Blobs. Its marker is empty on the last page."""

    blobs: list[Item]  # in the service's order; directory entries and markers have no size
    prefixes: list[str]
    marker: str


def parse_page(body: bytes, *, detailed: bool) -> Page:
    with contextlib.suppress(etree.XMLSyntaxError, UnicodeError):
        if not detailed and (page := _scanned(body)):
            return page
    try:
        return _parsed(body, detailed)
    except etree.XMLSyntaxError:
        raise Transient("a listing page that is not whole XML") from None


def _scanned(body: bytes) -> Page | None:
    """Reads plain files without building a tree. Each end tag must give one blob, and no blob may be left over."""
    *entries, tail = body.split(b"</Blob>")
    blobs: list[Item] = []
    between: list[bytes] = []  # the page's head, and its subfolders
    for entry in entries:
        if plain := _PLAIN_FILE.match(entry):
            name, day, clock, size = plain.groups()
            blobs.append(Item(name.decode(), int(size), f"{_iso_day(day.decode())}T{clock.decode()}Z"))
        else:
            before, start, inside = entry.partition(b"<Blob><Name")
            between.append(before)
            blobs.append(_blob(_tree(start + inside + b"</Blob>"), detailed=False))
    rest = _parsed(b"".join([*between, tail]), detailed=False)
    return None if rest.blobs else Page(blobs, rest.prefixes, rest.marker)


def _tree(xml: bytes) -> etree._Element:
    return etree.fromstring(xml, etree.XMLParser(resolve_entities=False, collect_ids=False))


def _parsed(body: bytes, detailed: bool) -> Page:
    root = _tree(body)
    entries = root.find("Blobs")
    if root.tag != "EnumerationResults" or entries is None:
        raise Transient("an answer that is not a blob listing")
    blobs = [_blob(element, detailed) for element in entries.iterfind("Blob")]
    prefixes = [_name(element) for element in entries.iterfind("BlobPrefix")]
    return Page(blobs, prefixes, root.findtext("NextMarker") or "")


def _blob(element: etree._Element, detailed: bool) -> Item:
    path = _name(element)
    properties = {child.tag: child.text for child in element.iterfind("Properties/*")}
    metadata = {str(child.tag): child.text or "" for child in element.iterfind("Metadata/*")}
    size = int(properties.get("Content-Length") or 0)
    if (
        properties.get("ResourceType") == "directory"
        or is_folder_marker(size, metadata)
        or (not size and path.endswith("/"))
    ):
        return Item(path)
    extra: dict[str, Any] | None = None
    if detailed:
        extra = {
            "created": _time(properties.get("Creation-Time")),
            "contentMD5": properties.get("Content-MD5"),
            "contentType": properties.get("Content-Type"),
            "etag": (properties.get("Etag") or "").strip('"'),
            "accessTier": properties.get("AccessTier"),
            "metadata": metadata,
        }
    return Item(path, size, _time(properties.get("Last-Modified")), extra)


def _name(element: etree._Element) -> str:
    name = element.find("Name")
    if name is None or not name.text:
        raise Transient("a listing entry with no name")
    return unquote(name.text) if name.get("Encoded") == "true" else name.text


_MONTHS = {
    name: f"{n:02}"
    for n, name in enumerate(["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"], 1)
}


def _time(text: str | None) -> str | None:
    """'Thu, 31 Dec 2026 05:13:16 GMT', whose parts have fixed places, as ISO 8601."""
    return f"{_iso_day(text[5:16])}T{text[17:25]}Z" if text else None


@functools.lru_cache(maxsize=8192)  # some twenty years of days
def _iso_day(day: str) -> str:
    return f"{day[7:]}-{_MONTHS[day[3:6]]}-{day[:2]}"
