"""Lists every kind of place. To add one, write its folder in `places/`, and add a line to `PLACES`."""

import functools
import operator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

from pydantic import Discriminator, Field, Tag
from pydantic.json_schema import SkipJsonSchema

from factotum.clients.graph.identity import GraphIdentity
from factotum.clients.storage.location import BlobLocation
from factotum.contracts.place import FolderTarget, Location
from factotum.core.request import habits
from factotum.core.request.fields import Flag, UrlOrLocalPath
from factotum.core.request.model import Model
from factotum.core.request.spelling import normalized_name
from factotum.places.blobs.location import BlobFolder, BlobSource
from factotum.places.blobs.target import ShapedBlobTarget
from factotum.places.local.target import LocalLocation, LocalTarget
from factotum.places.sharepoint.location import SharePointFolder, SharePointLocation, SharePointTarget


class PlaceKind(NamedTuple):
    """The request models of one kind of place. Each may have `is_named_by`, which tests the keys that a request gives."""

    source: Any  # a `Location`
    folder: Any  # a `FolderTarget`
    file: Any  # a `Target`


BLOBS = PlaceKind(BlobSource, BlobFolder, ShapedBlobTarget)  # for whatever names no other place
LOCAL = PlaceKind(LocalLocation, LocalLocation, LocalTarget)
PLACES = (LOCAL, PlaceKind(SharePointLocation, SharePointFolder, SharePointTarget), BLOBS)
_ADDRESS_KEYS = {"url": "url", "siteurl": "siteUrl"}


def model_for(given: Any, role: str) -> Any:
    """Return the model in one of the roles of `PlaceKind` that some keys of a request name."""
    given = given if isinstance(given, dict) else {}
    address = {_ADDRESS_KEYS.get(normalized_name(key), key): value for key, value in given.items() if value}
    models = (getattr(kind, role) for kind in PLACES)
    named = (model for model in models if hasattr(model, "is_named_by") and model.is_named_by(address))
    return next(named, getattr(BLOBS, role))


class SourceFields(GraphIdentity):
    """The fields of a request that name a folder or a file to read, in any place."""

    synonyms: ClassVar = BlobLocation.synonyms | {"site": "siteUrl", "library": "folderPath"}
    key_advice: ClassVar[habits.AdviceByKeys] = {"library": habits.for_library}

    url: UrlOrLocalPath | None = None
    """A folder or a file: its https, abfss or wasbs URL in storage, or its SharePoint URL."""
    storage_account: str = ""
    """Or the account's name, or `onelake`."""
    container: str = ""
    """The container, or the Fabric workspace."""
    site_url: str | None = Field(None, max_length=2000)
    """Or a SharePoint site's URL."""
    folder_path: str = ""
    """The folder inside the container, or the library and folder inside the site."""
    file_name: str = ""
    """One file in that folder."""
    check_total: Flag = True
    """Fail when a SharePoint folder shows fewer items than it counts."""

    def place(self) -> Location:
        """Return the location to read. Raises ValueError."""
        fields = {name: field for name, field in SourceFields.model_fields.items() if name in self.model_fields_set}
        given = {str(field.alias): getattr(self, name) for name, field in fields.items()}
        given |= self.model_dump(by_alias=True, exclude_defaults=True, include={"client_secret", "client_certificate"})
        model = model_for(given, "source")
        # These tune a listing, and only some places have them.
        tuning = {"checkTotal": self.check_total, "concurrency": getattr(self, "concurrency", None)}
        given = {
            key: value for key, value in (given | tuning).items() if key not in tuning or key in model.wire_names()
        }
        location: Location = model.model_validate(given)
        return location


if TYPE_CHECKING:
    AnyFolder = FolderTarget
else:
    _tagged = [
        Annotated[SkipJsonSchema[kind.folder] if kind is LOCAL else kind.folder, Tag(kind.folder.__name__)]
        for kind in PLACES
    ]
    AnyFolder = Annotated[
        functools.reduce(operator.or_, _tagged),
        Discriminator(lambda given: (type(given) if isinstance(given, Model) else model_for(given, "folder")).__name__),
    ]
