"""Reads a route's rows for an export. It fetches what Graph leaves out, and fails on what Graph hides."""

from collections.abc import Generator, Iterator
from typing import Any

from factotum.clients.api import Api
from factotum.contracts.reader import LayoutDetector
from factotum.core.errors import Refusal
from factotum.core.text import urls
from factotum.sources.graph.expanded import Expander, has_inner_links, needs_ids
from factotum.sources.graph.hidden_fields import SelectedFields, refuse_hidden_objects, refuse_hidden_sites
from factotum.sources.graph.pager import TYPE, GraphPager
from factotum.sources.graph.query import Route

_SERVICE_PRINCIPAL = "microsoft.graph.servicePrincipal"


class WholePager(GraphPager):
    """A pager that also fetches what Graph leaves out of a list, and fails on what Graph hides."""

    def __init__(self, api: Api, route: Route, detector: LayoutDetector, *, check_total: bool = True) -> None:
        self._requested_route = route
        sent = route.selecting("id") if needs_ids(route) else route
        self._drops_ids = sent != route
        # With no query, beta gives every member different fields, so beta is asked only for the service principals.
        is_plain_list = not route.resource.cast and route.options.keys() <= {"$top", "$count"}
        self._adds_service_principals = route.resource.lacks_service_principals and is_plain_list
        sent = sent if self._adds_service_principals else sent.with_service_principals()
        super().__init__(api, sent, check_total=check_total, detector=detector)

    def packed_batches(self) -> Generator[list[Any], None, None]:
        fields, has_rows = SelectedFields(self._requested_route), False
        for batch in self._listed_batches():
            has_rows = True
            if not all(isinstance(row, dict) for row in batch):
                yield self.without_annotations(batch)
                continue
            for rows in self._with_expansions(batch):
                refuse_hidden_objects(self.api, self._requested_route, rows)
                fields.note(rows)
                yield self.without_annotations(list(map(_without_id, rows)) if self._drops_ids else rows)
        fields.check(self.api.run)
        if not has_rows:
            refuse_hidden_sites(self.api, self.route)

    def _listed_batches(self) -> Iterator[list[Any]]:
        if not self._adds_service_principals:
            yield from self.as_sent()
            return
        for batch in self.as_sent():
            if others := [row for row in batch if row.get(TYPE) != f"#{_SERVICE_PRINCIPAL}"]:
                yield others
        yield from filter(None, self._service_principals())

    def _service_principals(self) -> Iterator[list[Any]]:
        cast = GraphPager(self.api, Route(f"{self.route.path}/{_SERVICE_PRINCIPAL}", {}).with_service_principals())
        try:
            for batch in cast.as_sent():
                yield [{TYPE: f"#{_SERVICE_PRINCIPAL}"} | row for row in batch]
        except Refusal as refusal:
            if cast.pages_read or refusal.service_status not in (400, 404):
                raise
            # Graph's docs give a cast only in advanced mode, which reads an index that lags.
            for batch in GraphPager(self.api, self.route.with_service_principals()).as_sent():
                yield [row for row in batch if row.get(TYPE) == f"#{_SERVICE_PRINCIPAL}"]

    def _with_expansions(self, rows: list[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
        if not self.route.expansions and not has_inner_links(rows):
            return iter([rows])
        assert self.last_page
        expander = Expander(self.api, self.route, is_one_object=self.last_page.is_one_record)
        if self.route.expansions and "$expand" not in urls.query_of(self.first_call.url):
            rows = expander.expanded_singly(rows)
        return expander.with_whole_lists(rows)


def _without_id(row: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if key != "id"}
