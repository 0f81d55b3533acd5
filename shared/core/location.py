"""A place in Blob Storage, as a request names it."""

import re
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import unquote

from pydantic import AfterValidator, Field, model_validator

from shared.core import storage
from shared.core.model import Model

MAX_PATH = 1024
_URL = re.compile(r"(https|abfss?|wasbs?)://(?:([^/@]+)@)?([a-z0-9-]+)\.(?:blob|dfs)\.([a-z0-9.]+)(/.*)?", re.I | re.S)


def clean_path(path: str) -> str:
    """A path as Blob Storage spells it, with no slash at either end."""
    if re.match(r"(?i)(https?|abfss?|wasbs?)://", path):
        raise ValueError("this is a URL. Give it as url, or give only the path inside the container")
    path = path.replace("\\", "/").strip("/")
    if {".", ".."} & set(path.split("/")):
        raise ValueError("a path cannot hold '.' or '..' as a folder. Give it from the root")
    if re.search(r"[\x00-\x1f\x7f]", path):
        raise ValueError("a path cannot hold a tab, line break or other control character. Use / between folders")
    if len(path) > MAX_PATH:
        raise ValueError(f"a path has {MAX_PATH} characters at most")
    return path


Path = Annotated[str, AfterValidator(clean_path)]


def join(*parts: str | None) -> str:
    return "/".join(part for part in parts if part)


def _from_url(url: str) -> dict[str, str]:
    if "?" in url:
        raise ValueError("url cannot carry a query or SAS, since the app signs in itself. Write a ? in a name as %3F")
    match = _URL.fullmatch(url.strip())
    if match:
        scheme, container, account, suffix, path = match.groups(default="")
        expected = "fabric.microsoft.com" if storage.is_onelake(account.lower()) else storage.endpoint_suffix()
        if suffix.lower() == expected and bool(container) != (scheme.lower() == "https"):
            if not container:
                container, _, path = path.lstrip("/").partition("/")
            return {"storageAccount": account, "container": unquote(container), "folderPath": unquote(path)}
    suffix = storage.endpoint_suffix()
    raise ValueError(
        f"url must look like https://account.blob.{suffix}/container/path or abfss://container@account.dfs.{suffix}/path"
    )


class BlobLocation(Model):
    hints: ClassVar = {
        "account": "storageAccount",
        "accountName": "storageAccount",
        "fileSystem": "container",
        "prefix": "folderPath",
        "path": "folderPath",
        "folder": "folderPath",
        "directory": "folderPath",
        "blobName": "fileName",
    }

    storage_account: Annotated[str, AfterValidator(lambda name: name.strip().lower())] = ""
    """The account's name, or `onelake`."""
    container: Annotated[str, AfterValidator(str.strip)] = ""
    """The container, or the Fabric workspace."""
    folder_path: Path = ""
    """The folder inside the container. Default: its root."""
    file_name: Path = ""
    """A file in that folder."""
    url: str | None = Field(None, exclude=True)
    """An https, abfss or wasbs URL, in place of the account, container and folder."""

    @classmethod
    def prepare(cls, given: dict[str, Any]) -> dict[str, Any]:
        if "url" not in given:
            return given
        if clash := [key for key in ("storageAccount", "container", "folderPath") if key in given]:
            raise ValueError(f"give url or {clash[0]}, not both")
        return given | _from_url(str(given["url"]))

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for key, value in (("storageAccount", self.storage_account), ("container", self.container)):
            if not value:
                raise ValueError(f"{key} is required, unless url names it")
        if storage.is_onelake(self.storage_account):
            if not re.fullmatch(r"\w[\w .-]{0,255}", self.container):
                raise ValueError("container must be the name or id of a Fabric workspace")
        elif not re.fullmatch(r"[a-z0-9]{3,24}", self.storage_account):
            raise ValueError("storageAccount must be the bare name: 3 to 24 letters and digits. Give a URL as url")
        elif not re.fullmatch(r"(?=.{3,63}$)[a-z0-9]+(-[a-z0-9]+)*|\$(web|logs|blobchangefeed)", self.container):
            raise ValueError("container must be 3 to 63 lowercase letters, digits and single hyphens, with no folder")
        return self

    @property
    def path(self) -> str:
        return join(self.folder_path, self.file_name)
