"""A Graph route and its query, and the best way to ask for it."""

import re
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self
from urllib.parse import quote, unquote

from pydantic import Field, model_validator

from shared.core import urls
from shared.core.model import Model, Names
from shared.sources.graph.client import graph_call
from shared.sources.graph.identity import graph_endpoint
from shared.sources.rest.client import Call

_GRAPH_HOSTS = r"https://(graph\.microsoft\.(com|us)|dod-graph\.microsoft\.us|microsoftgraph\.chinacloudapi\.cn)(?=/)"
_OPTIONS = ("select", "filter", "expand", "search", "orderby", "top", "count", "skip", "format")
_DIRECTORY = re.compile(
    r"/(users|groups|applications|serviceprincipals|devices|contacts|administrativeunits|deleteditems|(transitive)?member(s|of)|owners|directreports|ownedobjects)(/microsoft\.graph\.\w+)?$"
)
_OTHER_LARGE_PAGES = re.compile(r"/(signins|directoryaudits|children|messages|events|items|manageddevices)$")
_NEEDS_ADVANCED = re.compile(r"(?i)\b(ne|not)\b|endswith\s*\(|/\$count|\beq\s+null\b")


@dataclass(frozen=True)
class Route:
    path: str  # percent-encoded, from the version on
    options: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> Self:
        text = re.sub(r"(?i)^GET\s+", "", text.strip())
        if re.match(r"(?i)https://developer\.microsoft\.com/.*graph-explorer\?", text):
            shared = urls.query_of(text)
            if shared.get("method", "GET").upper() != "GET":
                raise ValueError("only GET routes can be exported")
            text = f"{shared.get('version', 'v1.0')}/{shared.get('request', '').lstrip('/')}"
        text = re.sub(f"(?i)^({_GRAPH_HOSTS}|{re.escape(graph_endpoint())}(?=/))", "", text)
        path, _, query = text.partition("?")
        if re.match(r"(?i)[a-z]+:/|//|(POST|PUT|PATCH|DELETE)\s", path) or {".", ".."} & set(
            re.split(r"[/\\]", unquote(path))
        ):
            raise ValueError("route must be a GET route on the Graph endpoint, such as /v1.0/users")
        version, rest = re.findall(r"(?is)^/*(?:(v1\.0|beta)(?:/|$))?(.*)", path)[0]
        if not (rest := rest.rstrip("/")) or re.match(r"(?i)me(/|$)|v\d", rest):
            raise ValueError("route must be a v1.0 or beta route that an app can call. For /me, use /users/<id>")
        path = quote(
            re.sub(r"%(?![0-9a-fA-F]{2})", "%25", f"/{version.lower() or 'v1.0'}/{rest}"), safe="/%:@$'()=,!{}"
        )
        return cls(path, dict(_options(query)))

    @property
    def is_report(self) -> bool:
        return bool(re.search(r"(?i)/reports/get\w+", self.path)) and "json" not in self.options.get("$format", "")

    @property
    def select(self) -> list[str]:
        return [name.strip() for name in self.options.get("$select", "").split(",") if name.strip() not in ("", "*")]

    def _page_size(self) -> int | None:
        if not _DIRECTORY.search(self.path.lower()):
            return 999 if _OTHER_LARGE_PAGES.search(self.path.lower()) else None
        if "$expand" in self.options:
            return 100
        # Graph takes 500 here, but has been seen to leave the field out of pages over 120.
        return 120 if "signinactivity" in str(self.options).lower() else 999

    def _needs_advanced_mode(self) -> bool:
        condition = re.sub(r"'[^']*'", "''", self.options.get("$filter", ""))
        asked = "$search" in self.options or self.options.get("$count", "").lower() == "true"
        return asked or bool(_NEEDS_ADVANCED.search(condition)) or bool(condition and "$orderby" in self.options)

    def calls(self) -> list[Call]:
        """The first request, then others to try if Graph finds it unsupported."""
        size, is_directory = self._page_size(), bool(_DIRECTORY.search(self.path.lower()))
        modes = [False]
        if is_directory and self._needs_advanced_mode():
            modes = [True]
        elif is_directory and "$expand" not in self.options and {"$filter", "$orderby"} & set(self.options):
            modes = [False, True]  # which properties need it varies, and changes
        calls = []
        for top in [{"$top": size}, {}] if size else [{}]:
            for advanced in modes:
                call = graph_call(
                    urls.with_params(self.path, self.options | top | ({"$count": "true"} if advanced else {}))
                )
                calls.append(call.with_headers({"ConsistencyLevel": "eventual"}) if advanced else call)
        return calls


def _options(query: str) -> list[tuple[str, str]]:
    # As typed into Graph Explorer a query is not encoded, so & and + may be part of a value.
    is_encoded = " " not in query
    options = []
    for pair in filter(None, re.split(r"&(?=(?:\$|%24)?[\w.@]+=|$)", query)):
        name, _, value = pair.partition("=")
        name = unquote(name)
        name = f"${name.lower().lstrip('$')}" if name.lower().lstrip("$") in _OPTIONS else name
        options.append((name, unquote(value.replace("+", " ") if is_encoded else value)))
    return options


class GraphQuery(Model):
    hints: ClassVar = {"url": "route", "path": "route", "$select": "select", "$filter": "filter", "fields": "select"}

    route: Annotated[str, Field(max_length=8000)] = "/v1.0/users"
    """A v1.0 or beta GET route, or a URL from Graph Explorer."""
    select: Names = ()
    """Fields, as a list or comma-separated. The columns follow this order."""
    filter: str | None = None
    """OData `$filter`."""
    expand: str | None = None
    """OData `$expand`, such as `manager`."""
    search: str | None = None
    """Such as `displayName:Ann`."""
    order_by: str | None = None
    """OData `$orderby`."""

    @model_validator(mode="after")
    def _check_route(self) -> Self:
        self.parsed()
        return self

    def parsed(self) -> Route:
        route = Route.parse(self.route)
        search = self.search if not self.search or '"' in self.search else f'"{self.search}"'
        fields = {
            "$select": ",".join(self.select),
            "$filter": self.filter,
            "$expand": self.expand,
            "$search": search,
            "$orderby": self.order_by,
        }
        given = {name: value for name, value in fields.items() if value}
        if twice := [name for name in given if name in route.options]:
            raise ValueError(f"the route already has {twice[0]}. Give it in one place")
        return Route(route.path, route.options | given)
