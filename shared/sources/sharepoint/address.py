"""A SharePoint folder's address, as people paste it."""

import re
from dataclasses import dataclass
from typing import ClassVar, Self
from urllib.parse import unquote

from pydantic import Field, model_validator

from shared.core.location import clean_path
from shared.core.model import Flag, Whole
from shared.sources.graph.identity import GraphIdentity

PASTE_INSTEAD = "Open the folder in a browser and paste the address bar's URL, or give siteUrl and folderPath."
_URL = re.compile(r"(?is)https://([a-z0-9-]+(?:\.[a-z0-9-]+)+)(/[^?]*)?(?:\?(.*))?")
_COLLECTIONS = ("sites", "teams", "personal")


@dataclass(frozen=True)
class Address:
    host: str
    readings: tuple[str, ...] = ()  # server-relative paths, the likeliest first; none for an opaque link
    link: str = ""

    @classmethod
    def parse(cls, url: str, folder: str | None = None) -> Self:
        match = _URL.fullmatch(url := url.strip())
        if not match:
            raise ValueError(
                "give a URL such as https://contoso.sharepoint.com/sites/Finance/Shared Documents/Receipts"
            )
        host, path, query = match[1].lower(), match[2] or "", match[3] or ""
        if re.match(r"/:[a-z]:/(?!r/)", path) and folder is None:
            return cls(host, link=url)
        path = re.sub(r"^/:[a-z]:/r/", "/", path)
        if named := re.search(r"(?i)(?:^|&)(?:id|RootFolder)=((?:%2F|/)[^&#]*)", query):
            path = named[1]
        elif re.search(r"(?i)/_layouts/", path) and not re.search(
            r"(?i)^/personal/[^/]+/_layouts/15/onedrive\.aspx$", path
        ):
            raise ValueError(f"this link does not name a folder. {PASTE_INSTEAD}")
        path = re.sub(r"(?i)/_layouts/15/onedrive\.aspx$", "/Documents", path)
        path = re.sub(
            r"(?i)/(Forms|SitePages)/[^/]+\.aspx(#.*)?$" if folder else r"(?i)/Forms/[^/]+\.aspx(#.*)?$", "", path
        )
        # A name may itself hold %20, so a path is tried both decoded and as typed.
        readings = (
            [unquote(path), path]
            if folder is None
            else [_below(unquote(path), one) for one in (folder, unquote(folder))]
        )
        return cls(host, tuple(dict.fromkeys(map(clean_path, readings))))


def _below(site: str, folder: str) -> str:
    site, folder = site.strip("/"), folder.replace("\\", "/").strip("/")
    collection = "/".join(site.split("/")[: collection_depth(site.split("/"))])
    is_server_relative = f"{folder}/".lower().startswith((f"{site}/".lower(), f"{collection}/".lower()))
    return folder if is_server_relative else f"{site}/{folder}"


def collection_depth(segments: list[str]) -> int:
    """How many leading segments name the site collection."""
    return 2 if len(segments) > 1 and segments[0].lower() in _COLLECTIONS else 0


class SharePointSource(GraphIdentity):
    hints: ClassVar = {
        "site": "siteUrl",
        "library": "folderPath",
        "path": "folderPath",
        "folder": "folderPath",
        "parallelCopies": "concurrency",
    }

    url: str | None = Field(None, max_length=8000)
    """The folder's URL, the address bar's, or a `/:f:/r/` link."""
    site_url: str | None = Field(None, max_length=2000)
    """Or the site's URL, with `folderPath`."""
    folder_path: str | None = None
    """The library and folder, counted from the site or from the server."""
    concurrency: Whole = Field(16, ge=1, le=32)
    """How many folders to list at once, and how many files to copy at once."""
    check_total: Flag = True
    """Fail when a folder shows fewer items than SharePoint counts in it."""

    @model_validator(mode="after")
    def _check_address(self) -> Self:
        if bool(self.url) == bool(self.site_url) or (self.url and self.folder_path):
            raise ValueError("give either url, or siteUrl with folderPath")
        self.address()
        return self

    def address(self) -> Address:
        return Address.parse(self.url or self.site_url or "", self.folder_path)
