"""A round of Graph's delta query, boiled down to one row for each id."""

import contextlib
import re
import sqlite3
from collections.abc import Generator
from pathlib import Path
from typing import Any

from shared.core import exact
from shared.core.errors import Failure, Refusal, Restart, bad_request
from shared.core.spool import scratch_folder
from shared.sources.graph.client import graph_call
from shared.sources.graph.pager import GraphPager
from shared.sources.graph.query import Route
from shared.sources.rest.client import Api
from shared.tables.columns import REMOVED

_EXPIRED = re.compile(r"(?i)syncState|resync|DeltaLink|deltatoken")


def delta_route(route: Route) -> Route:
    if refused := {"$expand", "$search", "$orderby"} & set(route.options):
        raise bad_request(
            f"Graph's delta queries do not take {min(refused)}. Leave it out; for a manager, select manager."
        )
    options = {name: value for name, value in route.options.items() if name not in ("$top", "$count")}
    if route.select and "id" not in map(str.lower, route.select):
        options["$select"] = ",".join(["id", *route.select])
    return Route(re.sub(r"(?i)/delta(\(\))?$", "", route.path) + "/delta", options)


class Delta:
    def __init__(self, api: Api, route: Route, saved: dict[str, Any] | None) -> None:
        self._api, self._route = api, route
        self.is_full, self.expired = saved is None, False
        self.pager = self._pager(saved["deltaLink"] if saved else None)

    def _pager(self, link: str | None) -> GraphPager:
        calls = [graph_call("").to(link)] if link else None
        return GraphPager(self._api, self._route, check_total=False, calls=calls)

    def batches(self) -> Generator[list[Any], None, None]:
        # On disk, since an id may come again at any point of the round.
        with (
            scratch_folder() as (folder, disk),
            contextlib.closing(sqlite3.connect(Path(folder, "delta"), check_same_thread=False)) as store,
        ):
            store.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; CREATE TABLE rows (id TEXT PRIMARY KEY, body BLOB)"
            )
            for batch in self._changes(store):
                for record in batch:
                    disk.grow(_merge(store, record))
            rows = store.execute("SELECT body FROM rows ORDER BY rowid")
            while stored := rows.fetchmany(1000):
                records = [exact.decode(body) for (body,) in stored]
                yield [record for record in records if not (self.is_full and record[REMOVED])]

    def _changes(self, store: sqlite3.Connection) -> Generator[list[Any], None, None]:
        try:
            yield from self.pager.batches()
        except Refusal as refusal:
            if refusal.their_status != 410 and not (
                refusal.their_status in (400, 404) and _EXPIRED.search(refusal.message)
            ):
                raise
            if self.is_full:
                raise Restart(refusal, limit=1) from None
            self._api.run.warn("The delta link had expired, so everything was read again.")
            store.execute("DELETE FROM rows")
            self.is_full = self.expired = True
            self.pager = self._pager(None)
            yield from self._changes(store)

    def cursor(self) -> dict[str, Any]:
        last = self.pager.last_page
        if not last or not (link := last.body.get("@odata.deltaLink")):
            raise Failure(
                422, "PagingNotFollowed", "Graph's last page had neither a next link nor a delta link. Repeat the call."
            )
        return {"deltaLink": link}


def _merge(store: sqlite3.Connection, record: dict[str, Any]) -> int:
    """Gives the bytes written."""
    row: dict[str, Any] = {"id": record["id"]}
    if "@removed" not in record:
        earlier = store.execute("SELECT body FROM rows WHERE id = ?", [record["id"]]).fetchone()
        row = exact.decode(earlier[0]) if earlier else row
        for key, value in record.items():
            if key == "manager@delta":
                row["manager"] = {"id": next((entry["id"] for entry in value if "@removed" not in entry), None)}
            else:  # a group's members may be spread over several entries
                row[key] = row.get(key, []) + value if key.endswith("@delta") else value
    body = exact.encode(row | {REMOVED: "@removed" in record})
    store.execute(
        "INSERT INTO rows VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET body = excluded.body", [record["id"], body]
    )
    return len(body) + 100
