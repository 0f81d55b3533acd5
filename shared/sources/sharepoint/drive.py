"""A document library, and how an address leads to a folder in one."""

import base64
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from shared.core import exact
from shared.core.errors import Failure, Refusal, Transient
from shared.core.http import Response
from shared.core.location import join
from shared.sources.graph.client import check_link, graph_call
from shared.sources.rest.client import Api
from shared.sources.sharepoint.address import PASTE_INSTEAD, Address, collection_depth

Entry = dict[str, Any]  # a driveItem, as Graph sends it
FIELDS = "id,name,size,webUrl,eTag,cTag,file,folder,package,remoteItem,malware,root,deleted,parentReference,createdBy,createdDateTime,lastModifiedBy,lastModifiedDateTime"
_MAX_PAGES = 100_000


def _object(response: Response, _: str) -> Entry:
    try:
        body = exact.decode(response.read())
    except exact.DecodeError:
        body = None
    if not isinstance(body, dict) or not ("id" in body or isinstance(body.get("value"), list)):
        raise Transient("an answer that is neither an item nor a list")
    return body


def get(api: Api, path: str, what: str) -> Entry | None:
    try:
        return api.fetch(graph_call(f"/v1.0{path}"), what, _object)
    except Refusal as refusal:
        if refusal.their_status == 404:
            return None
        raise


def get_all(api: Api, path: str, what: str) -> list[Entry]:
    call, entries, links = graph_call(f"/v1.0{path}"), [], set[str]()
    while True:
        page = api.fetch(call, what, _object)
        entries += page["value"]
        if not (link := page.get("@odata.nextLink")):
            return entries
        if link in links or len(links) > _MAX_PAGES:
            raise Failure(502, "PagingLoop", f"{what} is going in circles. Repeat the call.")
        check_link(api, link)
        links.add(link)
        call = call.to(link)


def _id(text: str) -> str:
    return quote(text, safe="!,")


@dataclass(frozen=True)
class Drive:
    api: Api
    id: str

    def route(self, item_id: str) -> str:
        return f"/drives/{_id(self.id)}/items/{_id(item_id)}"

    def item(self, item_id: str) -> Entry | None:
        entry = get(self.api, f"{self.route(item_id)}?$select={FIELDS}", "Reading a SharePoint item")
        return None if entry is None or "deleted" in entry else entry

    def at(self, path: str) -> Entry | None:
        below = f":/{quote(path)}" if path else ""
        return get(self.api, f"/drives/{_id(self.id)}/root{below}?$select={FIELDS}", f"Opening '{path}' in SharePoint")

    def children(self, folder_id: str, path: str) -> list[Entry]:
        return get_all(
            self.api, f"{self.route(folder_id)}/children?$top=999&$select={FIELDS}", f"Listing '/{path}' in SharePoint"
        )

    def path_of(self, entry: Entry) -> str:
        """Built from names, since Graph's own paths are sometimes encoded and sometimes not."""
        if "root" in entry or not (parent_id := entry.get("parentReference", {}).get("id")):
            return ""
        parent = self.item(parent_id)
        if parent is None:
            raise Failure(
                502, "SourceChanged", f"The folder of '{entry['name']}' vanished while it was read. Repeat the call."
            )
        return join(self.path_of(parent), entry["name"])


@dataclass(frozen=True)
class Start:
    """The folder, or lone file, that an address names."""

    drive: Drive
    entry: Entry
    path: str  # from the library's root, in SharePoint's own letter case


def locate(api: Api, address: Address) -> Start:
    drive, entry, typed = _shared(api, address.link) if address.link else _by_path(api, address)
    return Start(drive, entry, drive.path_of(entry) if typed != "" else "")


def _shared(api: Api, link: str) -> tuple[Drive, Entry, None]:
    token = base64.urlsafe_b64encode(link.encode()).decode().rstrip("=")
    try:
        entry = get(api, f"/shares/u!{token}/driveItem?$select={FIELDS}", "Opening the sharing link")
    except Refusal:
        entry = None
    if entry is None:
        raise Failure(
            400, "OpaqueLink", f"This sharing link hides its path, and the app may not resolve it. {PASTE_INSTEAD}"
        )
    return Drive(api, entry["parentReference"]["driveId"]), entry, None


def _by_path(api: Api, address: Address) -> tuple[Drive, Entry, str]:
    problems = []
    for reading in address.readings:
        try:
            drive, path = _library(api, address.host, reading.split("/") if reading else [])
            if entry := drive.at(path):
                return drive, entry, path
            problems.append(
                Failure(
                    404,
                    "PathNotFound",
                    f"The library has no '{path}'. Check the URL, or that the folder was not renamed.",
                )
            )
        except Failure as failure:
            if failure.status != 404 and not (problems and failure.status in (400, 403)):
                raise
            problems.append(failure)
    raise min(problems, key=lambda problem: problem.code != "PathNotFound")


def _site(api: Api, host: str, segments: list[str]) -> Entry | None:
    path = "/".join(segments)
    return get(api, f"/sites/{host}{f':/{quote(path)}' if path else ''}?$select=id", f"Opening the site {host}/{path}")


def _library(api: Api, host: str, segments: list[str]) -> tuple[Drive, str]:
    depth = collection_depth(segments)
    site = _site(api, host, segments[:depth])
    if site is None:
        raise Failure(404, "SiteNotFound", f"There is no site at {host}/{'/'.join(segments[:depth])}. Check the URL.")
    while True:
        drives = get_all(api, f"/sites/{_id(site['id'])}/drives?$select=id,name,webUrl", "Listing the site's libraries")
        by_url = {unquote(urlsplit(drive["webUrl"]).path).rstrip("/").rpartition("/")[2]: drive for drive in drives}
        name = segments[depth].casefold() if depth < len(segments) else None
        found = [drive for url_name, drive in by_url.items() if url_name.casefold() == name]
        if name and not found and (subsite := _site(api, host, segments[: depth + 1])):
            site, depth = subsite, depth + 1
            continue
        if found := found or [drive for drive in drives if drive.get("name", "").casefold() == name]:
            return Drive(api, found[0]["id"]), "/".join(segments[depth + 1 :])
        if not drives:
            raise Failure(
                403,
                "GraphDenied",
                "The site shows no libraries. Grant the identity Sites.Selected, with a read grant on this site.",
            )
        known = ", ".join(
            f"'{url_name}'" + (f" (shown as '{drive['name']}')" if drive.get("name", url_name) != url_name else "")
            for url_name, drive in by_url.items()
        )
        if name is None:
            raise Failure(400, "BadRequest", f"This is a site. Add one of its libraries: {known}.")
        raise Failure(404, "LibraryNotFound", f"The site has no library '{segments[depth]}'. It has: {known}.")
