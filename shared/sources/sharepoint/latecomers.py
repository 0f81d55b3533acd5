"""Items that arrive in a folder after it was listed. One that moved from a folder not yet listed would be missed."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field

from shared.clients.location import join
from shared.data.files import MustCrawl
from shared.sources.sharepoint.drive import Drive, Entry
from shared.sources.sharepoint.drive_log import changes_since, link_for_now


@dataclass
class Latecomers:
    """Asks the library's delta what has come during a crawl."""

    drive: Drive
    _is_watching: bool = False
    _link: str = ""
    _paths: dict[str, str] = field(default_factory=dict)  # of the listed folders, by id
    _places: set[int] = field(default_factory=set)  # hashes of a folder's id with a name in it

    def watch(self) -> None:
        self._is_watching = True
        with contextlib.suppress(MustCrawl):
            self._link = link_for_now(self.drive)

    def note_listing(self, folder_id: str, path: str, children: list[Entry]) -> None:
        self._paths[folder_id] = path
        self._places.update([hash((folder_id, child["name"].casefold())) for child in children])

    def is_new_place(self, folder_id: str, name: str) -> bool:
        return hash((folder_id, name.casefold())) not in self._places

    def folders_to_list_again(self, is_wanted: Callable[[str, str], bool]) -> dict[str, str]:
        """Their paths by id, which are all of them if delta cannot tell. `is_wanted` takes an item's id and path."""
        if not self._is_watching:
            return {}
        if (changes := self._changes()) is None:
            return dict(self._paths)
        folders = {}
        for item in changes:
            folder_id, name = item["parent"], item["name"]
            path = self._paths.get(folder_id)
            if path is not None and self.is_new_place(folder_id, name) and is_wanted(item["id"], join(path, name)):
                folders[folder_id] = path
        return folders

    def _changes(self) -> list[Entry] | None:
        if not self._link:
            return None
        try:
            changes, _ = changes_since(self.drive, self._link, _place_of)
        except MustCrawl:
            return None
        return list(filter(None, changes))


def _place_of(entry: Entry) -> Entry:
    if entry.get("deleted") is not None or "name" not in entry:
        return {}
    return {"id": entry["id"], "name": entry["name"], "parent": entry.get("parentReference", {}).get("id")}
