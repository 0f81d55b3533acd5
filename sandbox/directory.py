"""Graph's users, groups and reports."""

import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sandbox.graph import Claims, GraphError, Route, collection, position, require
from sandbox.server import Request, Response, json_response

Entity = dict[str, Any]
DEFAULT_FIELDS = "businessPhones displayName givenName jobTitle mail mobilePhone officeLocation preferredLanguage surname userPrincipalName id".split()  # noqa: SIM905
_NOT_IN_LISTS = {"aboutme", "birthday", "hiredate", "interests", "mysite", "pastprojects", "preferredname", "responsibilities", "schools", "skills", "mailboxsettings"}  # fmt: skip
_ADVANCED_ONLY = re.compile(r"(?i)\b(ne|not)\b|endswith|officeLocation")
READ_USERS = ("User.Read.All", "Directory.Read.All")


def make_user(n: int) -> Entity:
    return {
        "id": str(uuid.UUID(int=(n + 1) * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128)),
        "businessPhones": [f"+1 555 01{n % 100:02}"] * (n % 2),
        "displayName": f"Test User {n}",
        "givenName": "Test",
        "surname": f"User {n}",
        "jobTitle": ["Analyst", "Engineer, Data", None][n % 3],
        "mail": f"user{n}@example.com",
        "mobilePhone": None,
        "officeLocation": f"Floor {n % 4}",
        "preferredLanguage": "en-US",
        "userPrincipalName": f"user{n}@example.com",
        "accountEnabled": n % 10 != 1,
        "department": ["Finance", "R&D"][n % 2],
        "userType": "Guest" if n % 7 == 6 else "Member",
        "signInActivity": {"lastSignInDateTime": "2026-01-01T00:00:00Z"},
    }


def _condition(text: str) -> Callable[[Entity], bool]:
    tests = []
    for clause in re.split(r" and (?=(?:[^']*'[^']*')*[^']*$)", text):
        compared = re.fullmatch(r"(\w+) (eq|ne) ('(?:[^']|'')*'|true|false)", clause)
        called = re.fullmatch(r"(?i)(startswith|endswith)\((\w+), ?('(?:[^']|'')*')\)", clause)
        if not (match := compared or called):
            raise GraphError(400, "BadRequest", "Invalid filter clause")
        name, operator = (match[1], f"__{match[2]}__") if compared else (match[2], match[1].lower())
        tests.append((name, operator, match[3].removeprefix("'").removesuffix("'").replace("''", "'").lower()))
    return lambda entity: all(
        getattr(str(entity.get(name)).lower(), operator)(value) for name, operator, value in tests
    )


def selected(entity: Entity, select: str | None) -> Entity:
    """Graph answers in its own order and spelling, and passes over names that it does not know."""
    if not select:
        return {name: entity[name] for name in DEFAULT_FIELDS if name in entity}
    wanted = select.lower().split(",")
    return {name: value for name, value in entity.items() if name.lower() in wanted}


@dataclass
class Directory:
    users: list[Entity] = field(default_factory=list)
    groups: list[Entity] = field(default_factory=list)
    members: dict[str, list[Entity]] = field(default_factory=dict)  # by group id
    managers: dict[str, Entity] = field(default_factory=dict)
    report_url: str = ""
    # Switches for behaviour that is reported rather than documented.
    drops_sign_ins: bool = True
    longest_page: int = 999

    def routes(self) -> list[Route]:
        return [
            ("GET /users", lambda request, claims: self._list(request, claims, self.users, READ_USERS)),
            ("GET /groups", lambda request, claims: self._list(request, claims, self.groups, ("Group.Read.All",))),
            ("GET /groups/([^/]+)/members", self._members),
            (
                "GET /users/([^/]+)/memberOf",
                lambda request, claims, id_: self._list(request, claims, self._groups_of(id_), READ_USERS, typed=True),
            ),
            ("GET /users/([^/]+)", self._user),
            (r"GET /reports/getOffice365ActiveUserDetail\(period='D(?:7|30|90|180)'\)", self._report),
        ]

    def _groups_of(self, user_id: str) -> list[Entity]:
        return [
            group
            for group in self.groups
            if any(member["id"] == user_id for member in self.members.get(group["id"], []))
        ]

    def _members(self, request: Request, claims: Claims, group_id: str) -> Response:
        if group_id not in self.members:
            raise GraphError(404, "Request_ResourceNotFound", f"Resource '{group_id}' does not exist.")
        return self._list(
            request, claims, self.members[group_id], ("Group.Read.All", "GroupMember.Read.All"), typed=True
        )

    def _user(self, request: Request, claims: Claims, key: str) -> Response:
        require(claims, *READ_USERS)
        user = next((user for user in self.users if key in (user["id"], user.get("userPrincipalName"))), None)
        if user is None:
            raise GraphError(404, "Request_ResourceNotFound", f"Resource '{key}' does not exist.")
        return json_response(
            {"@odata.context": f"{request.origin}/v1.0/$metadata#users/$entity"}
            | selected(user, request.query.get("$select"))
        )

    def _report(self, _: Request, claims: Claims) -> Response:
        require(claims, "Reports.Read.All")
        return Response(302, headers={"Location": self.report_url})

    def _list(
        self, request: Request, claims: Claims, entities: list[Entity], roles: tuple[str, ...], typed: bool = False
    ) -> Response:
        require(claims, *roles)
        query = request.query
        fields, top = set(query.get("$select", "").lower().split(",")), int(query.get("$top", 100))
        advanced = self._check(request, fields, top)
        if "signinactivity" in fields:
            require(claims, "AuditLog.Read.All")
        if "$filter" in query:
            entities = list(filter(_condition(query["$filter"]), entities))
        if "$search" in query:
            name, _, text = query["$search"].strip('"').partition(":")
            entities = [entity for entity in entities if text.lower() in str(entity.get(name)).lower()]
        if "$orderby" in query:
            name, _, direction = query["$orderby"].partition(" ")
            entities = sorted(entities, key=lambda entity: entity[name], reverse=direction == "desc")
        start = position(request)
        end = start + min(
            top, self.longest_page, 100 if "$expand" in query else 500 if "signinactivity" in fields else top
        )
        rows = [self._row(entity, query, typed) for entity in entities[start:end]]
        if "signinactivity" in fields and self.drops_sign_ins and (top > 120 or "$count" in query):
            rows = [{name: row[name] for name in row if name != "signInActivity"} for row in rows]
        count = {"count": len(entities)} if advanced and "$skiptoken" not in query else {}
        return collection(request, rows, end if end < len(entities) else None, **count)

    def _check(self, request: Request, fields: set[str], top: int) -> bool:
        """Gives whether the request is in advanced-query mode."""
        query = request.query
        eventual = request.headers.get("consistencylevel") == "eventual"
        advanced = eventual and query.get("$count") == "true"
        needs_it = _ADVANCED_ONLY.search(re.sub("'[^']*'", "", query.get("$filter", ""))) or {
            "$filter",
            "$orderby",
        } <= set(query)
        if not 1 <= top <= 999 or "$skip" in query:
            raise GraphError(
                400, "Request_UnsupportedQuery", "Invalid page size. It must be between 1 and 999, with no $skip."
            )
        if (needs_it and not advanced) or ("$search" in query and not eventual) or (advanced and "$expand" in query):
            raise GraphError(400, "Request_UnsupportedQuery", "The request uses a query that is not supported.")
        if not re.fullmatch(r'"\w+:.+"', query.get("$search", '"a:b"')):
            raise GraphError(400, "BadRequest", "The search clause must be quoted, as 'property:value'.")
        if fields & _NOT_IN_LISTS:
            raise GraphError(501, "NotImplemented", "This operation target is not yet supported.")
        return advanced

    def _row(self, entity: Entity, query: dict[str, str], typed: bool = False) -> Entity:
        row = (
            {"@odata.type": f"#microsoft.graph.{'user' if 'userPrincipalName' in entity else 'group'}"} if typed else {}
        )
        more: Entity = {}
        if (expand := query.get("$expand", "")).startswith("manager") and entity["id"] in self.managers:
            inner = re.search(r"\$select=([\w,]+)", expand)
            more["manager"] = self._row(self.managers[entity["id"]], {"$select": inner[1]} if inner else {}, typed=True)
        elif expand == "memberOf":
            more["memberOf"] = [self._row(group, {}, typed=True) for group in self._groups_of(entity["id"])[:20]]
        return row | selected(entity, query.get("$select")) | more
