"""Graph's users/delta, with its duplicates, partial entries and expiring links."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from sandbox.directory import READ_USERS, Entity, selected
from sandbox.graph import Claims, GraphError, Route, collection, position, require
from sandbox.server import Request, Response


@dataclass
class UserChanges:
    page_size: int = 3
    minimal: bool = True  # send only the properties that changed, which is all that the docs promise
    expiry: GraphError = field(
        default_factory=lambda: GraphError(
            400, "Request_UnsupportedQuery", "DeltaLink older than 30 days is not supported."
        )
    )
    users: dict[str, Entity] = field(default_factory=dict)
    _log: list[Entity] = field(default_factory=list)
    _links: list[tuple[int, str | None]] = field(default_factory=list)  # a place in the log, and the $select
    _expired: int = 0

    def put(self, user_id: str, **properties: Any) -> None:
        self.users[user_id] = self.users.get(user_id, {"id": user_id}) | properties
        self._log.append({"id": user_id} | properties if self.minimal else self.users[user_id])

    def remove(self, user_id: str) -> None:
        self.users.pop(user_id, None)
        self._log.append({"id": user_id, "@removed": {"reason": "changed"}})

    def expire_links(self) -> None:
        self._expired = len(self._links)

    def routes(self) -> list[Route]:
        return [("GET /users/delta", self._delta)]

    def _delta(self, request: Request, claims: Claims) -> Response:
        require(claims, *READ_USERS)
        query = request.query
        if {"$top", "$expand", "$orderby"} & set(query):
            raise GraphError(400, "Request_UnsupportedQuery", "This option is not supported for change tracking.")
        if "$deltatoken" in query:
            if int(query["$deltatoken"]) < self._expired:
                raise self.expiry
            since, select = self._links[int(query["$deltatoken"])]
            entries = self._log[since:]
        else:  # even the first round has duplicates, and users that are gone
            select = query.get("$select")
            entries = [entry for entry in self._log if "@removed" in entry and entry["id"] not in self.users][:1]
            entries += [*self.users.values(), *list(self.users.values())[:1]]
        start, end = position(request), position(request) + self.page_size
        wanted = select and f"{select},id,@removed" + ",manager@delta" * ("manager" in select)
        rows = [entry if "@removed" in entry else selected(entry, wanted) for entry in entries[start:end]]
        if end < len(entries):
            return collection(request, rows, end)
        self._links.append((len(self._log), select))
        return collection(
            request, rows, None, deltaLink=f"{request.origin}{quote(request.path)}?$deltatoken={len(self._links) - 1}"
        )
