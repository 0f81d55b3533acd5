"""SharePoint through Graph: sites, libraries, folders and downloads."""

import base64
import functools
import mimetypes
import operator
import secrets
import threading
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from sandbox.graph import Claims, GraphError, Route, collection, position
from sandbox.server import Request, Response, json_response
from sandbox.tokens import IDENTITY_CLIENT_ID

HOST = "contoso.sharepoint.com"


def quick_xor(data: bytes, length: int | None = None) -> str:
    """Straight from the definition, and so independent of the app's."""
    ring = 0
    for index in range(min(160, len(data))):
        spread = functools.reduce(operator.xor, data[index::160]) << (11 * index % 160)
        ring ^= spread % 2**160 ^ spread >> 160
    return base64.b64encode((ring ^ (len(data) if length is None else length) << 96).to_bytes(20, "little")).decode()


@dataclass(eq=False)
class Node:
    name: str
    parent: "Node | None" = None
    data: bytes | None = None  # None for a folder
    id: str = field(default_factory=lambda: f"01{secrets.token_hex(16).upper()}")
    version: int = 1
    children: dict[str, "Node"] = field(default_factory=dict)  # by lower-case name
    facets: dict[str, Any] = field(default_factory=dict)  # replace what is listed; None removes
    sends: Callable[[], Response] | None = None  # a download that differs from what is listed

    @functools.cache  # noqa: B019
    def hash(self, version: int) -> str:
        return quick_xor(self.data or b"")


@dataclass
class Library:
    site: str
    url_name: str
    name: str
    id: str = field(default_factory=lambda: f"b!{secrets.token_urlsafe(24)}")
    root: Node = field(default_factory=lambda: Node("root"))
    nodes: dict[str, Node] = field(default_factory=dict)

    def find(self, path: str, node: Node | None = None) -> Node | None:
        node = node or self.root
        for name in filter(None, path.lower().split("/")):
            if (node := node.children.get(name)) is None:
                return None
        return node

    def put(self, path: str, data: bytes | None = None, **facets: Any) -> Node:
        node = self.root
        for name in filter(None, path.split("/")):
            node = node.children.setdefault(name.lower(), Node(name, node))
            self.nodes[node.id] = node
        node.data, node.version, node.facets = data, node.version + 1, facets
        return node

    def remove(self, path: str) -> Node:
        node = self.find(path)
        assert node and node.parent
        del node.parent.children[node.name.lower()]
        return node

    def move(self, path: str, to: str) -> None:
        node = self.remove(path)
        folder, _, node.name = to.rpartition("/")
        node.parent = self.put(folder)
        node.parent.children[node.name.lower()] = node

    def holds(self, node: Node) -> bool:
        return node is self.root or bool(
            node.parent and node.parent.children.get(node.name.lower()) is node and self.holds(node.parent)
        )


def _not_found() -> GraphError:
    return GraphError(404, "itemNotFound", "The resource could not be found.")


@dataclass
class SharePoint:
    download_url: str = ""
    libraries: list[Library] = field(default_factory=list)
    grants: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # by site collection
    longest_page: int = 1000
    serves_ranges: bool = True
    refuses_token_on_download: bool = True
    units: int = 0  # resource units spent
    links: dict[str, Node] = field(default_factory=dict)  # by tempauth
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def add_library(
        self, site: str, url_name: str = "Shared Documents", name: str = "Documents", *, granted: bool = True
    ) -> Library:
        """`site` is a host and path."""
        self.libraries.append(Library(site, url_name, name))
        if granted:
            self.grants[_collection(site)] = [
                {"roles": ["read"], "grantedToIdentities": [{"application": {"id": IDENTITY_CLIENT_ID}}]}
            ]
        return self.libraries[-1]

    def routes(self) -> list[Route]:
        item = r"GET /drives/([^/]+)/(?:root|items/([^/:]+))"
        return [
            (r"GET /sites/([^/:,]+)(?::(/[^:]*):?)?", self._site),
            (r"GET /sites/([^/]+)/drives", self._drives),
            (rf"{item}(?::/([^:]*):?)?", self._item),
            (rf"{item}/children", self._children),
            (rf"{item}/content", self._content),
            (r"GET /shares/.*", lambda *_: GraphError(403, "accessDenied").response),
        ]

    def _allow(self, claims: Claims, site: str, units: int) -> None:
        with self._lock:
            self.units += units
        roles = claims.get("roles", ())
        apps = {
            who["application"]["id"]
            for grant in self.grants.get(_collection(site), [])
            for who in grant["grantedToIdentities"]
        }
        if not {"Sites.Read.All", "Sites.FullControl.All"} & set(roles) and not (
            "Sites.Selected" in roles and claims["appid"] in apps
        ):
            raise GraphError(403, "accessDenied", "Access denied") if roles else GraphError(401, "generalException")

    def _site(self, _: Request, claims: Claims, host: str, path: str | None) -> Response:
        wanted = f"{host}{path or ''}".lower()
        if not any(wanted in (library.site.lower(), _collection(library.site)) for library in self.libraries):
            raise GraphError(404, "itemNotFound", "Requested site could not be found")
        self._allow(claims, wanted, 1)
        return json_response({"id": site_id(wanted)})

    def _drives(self, request: Request, claims: Claims, wanted: str) -> Response:
        libraries = [library for library in self.libraries if site_id(library.site) == wanted]
        if libraries:
            self._allow(claims, libraries[0].site, 2)
        return collection(
            request,
            [
                {"id": one.id, "name": one.name, "webUrl": f"https://{quote(f'{one.site}/{one.url_name}')}"}
                for one in libraries
            ],
            None,
        )

    def _node(self, claims: Claims, drive_id: str, item_id: str | None, units: int) -> tuple[Library, Node]:
        library = next((library for library in self.libraries if library.id == drive_id), None)
        node = library and (library.root if item_id in (None, library.root.id) else library.nodes.get(item_id or ""))
        if not library or not node or not library.holds(node):
            raise _not_found()
        self._allow(claims, library.site, units)
        return library, node

    def _item(self, request: Request, claims: Claims, drive_id: str, item_id: str | None, path: str | None) -> Response:
        library, start = self._node(claims, drive_id, item_id, 1)
        if (node := library.find(path or "", start)) is None:
            raise _not_found()
        return json_response(_entry(request, library, node))

    def _children(self, request: Request, claims: Claims, drive_id: str, item_id: str | None) -> Response:
        library, folder = self._node(claims, drive_id, item_id, 2)
        start = position(request)
        end = start + min(int(request.query.get("$top", 200)), self.longest_page)
        names = sorted(folder.children)
        return collection(
            request,
            [_entry(request, library, folder.children[name]) for name in names[start:end]],
            end if end < len(names) else None,
        )

    def _content(self, _: Request, claims: Claims, drive_id: str, item_id: str | None) -> Response:
        self.links[token := f"v1.{secrets.token_hex(16)}"] = self._node(claims, drive_id, item_id, 1)[1]
        return Response(
            302,
            headers={"Location": f"{self.download_url}/_layouts/15/download.aspx?UniqueId={item_id}&tempauth={token}"},
        )

    def download(self, request: Request) -> Response:
        """The tenant's own host. A link works once, so that only a fresh one will do."""
        node = self.links.pop(request.query.get("tempauth", ""), None)
        if node is None or (self.refuses_token_on_download and "authorization" in request.headers):
            return Response(401)
        if "malware" in node.facets:
            return Response(403, headers={"X-Virus-Infected": "true"})
        if node.sends:
            return node.sends()
        data, headers = (
            node.data or b"",
            {"ETag": f'"{node.id},{node.version}"', "Content-Type": "application/octet-stream"},
        )
        if (
            "range" in request.headers
            and self.serves_ranges
            and request.headers.get("if-range", headers["ETag"]) == headers["ETag"]
        ):
            start = int(request.headers["range"].removeprefix("bytes=").partition("-")[0])
            return Response(
                206, data[start:], headers | {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
            )
        return Response(200, data, headers)


def _collection(site: str) -> str:
    parts = site.lower().split("/")
    return "/".join(parts[:3] if parts[1:2] in (["sites"], ["teams"], ["personal"]) else parts[:1])


def site_id(site: str) -> str:
    return ",".join(
        [
            site.partition("/")[0],
            *(str(uuid.uuid5(uuid.NAMESPACE_URL, part)) for part in (_collection(site), site.lower())),
        ]
    )


def _entry(request: Request, library: Library, node: Node) -> dict[str, Any]:
    person = {"user": {"displayName": "Test User 0", "email": "user0@example.com"}}
    times = dict.fromkeys(("createdDateTime", "lastModifiedDateTime"), "2026-01-01T00:00:00Z")
    entry: dict[str, Any] = times | {
        "id": node.id,
        "name": node.name,
        "size": len(node.data or b""),
        "eTag": f'"{{{node.id}}},{node.version}"',
        "cTag": f'"c:{{{node.id}}},{node.version}"',
        "webUrl": f"https://{library.site}/_layouts/15/Doc.aspx?sourcedoc={node.id}",
        "createdBy": person,
        "lastModifiedBy": person,
        "fileSystemInfo": times,
        "parentReference": {"driveId": library.id, "driveType": "documentLibrary"}
        | ({"id": node.parent.id} if node.parent else {}),
    }
    if node.data is None:
        entry |= {"folder": {"childCount": len(node.children)}} | ({} if node.parent else {"root": {}})
    else:
        hashes = {"hashes": {"quickXorHash": node.hash(node.version)}} if node.data else {}
        entry["file"] = {"mimeType": mimetypes.guess_type(node.name)[0] or "application/octet-stream"} | hashes
    wanted: Iterable[str] = request.query["$select"].split(",") if "$select" in request.query else entry | node.facets
    return {name: value for name, value in (entry | node.facets).items() if value is not None and name in wanted}
