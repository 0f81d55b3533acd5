"""The `pagination` setting."""

import dataclasses
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from shared.core import exact
from shared.core.model import Model, Whole, any_case, unpacked
from shared.sources.rest.client import Call
from shared.sources.rest.paths import PathText
from shared.sources.rest.plan import Plan, Probe, Slot, Stop, body_probe, header_probe, record_probe
from shared.sources.rest.signals import whole

Kind = Literal["auto", "none", "nextLink", "cursor", "offset", "page"]
Place = Literal["query", "header", "body"]
_TAKES = {
    "auto": set(),
    "none": set(),
    "nextLink": {"path", "header"},
    "cursor": {"path", "header", "record_path", "parameter", "in_"},
    "offset": {"parameter", "in_", "start"},
    "page": {"parameter", "in_", "start"},
}


def equals(probe: Probe, expected: Any) -> Stop:
    """Compared as text, since ADF sends true as "True"."""
    wanted = exact.as_text(expected).strip().lower()
    return Stop(lambda page: isinstance(found := probe(page), str | int) and exact.as_text(found).lower() == wanted)


class Pagination(Model):
    hints: ClassVar = {
        "method": "type",
        "param": "parameter",
        "cursorPath": "path",
        "nextLinkPath": "path",
        "location": "in",
        "stopFlag": "stopPath",
    }

    type: Annotated[Kind, any_case(Kind, link="nextLink")] = "auto"
    """`auto`, `none`, `nextLink`, `cursor`, `offset` or `page`."""
    path: PathText | None = None
    """Where the link or cursor is in the body. Default for a link: its usual homes."""
    header: str | None = None
    """Or the response header that holds it."""
    record_path: PathText | None = None
    """Or the field of the page's last record that is the cursor."""
    parameter: str | None = Field(None, max_length=200)
    """The name to send the cursor, offset or page number under. Dots nest it in a body."""
    in_: Annotated[Place, any_case(Place)] = Field("query", alias="in")
    """Send it in the `query`, a `header` or the `body`."""
    start: Whole | None = Field(None, ge=0)
    """The first offset or page number. Default: as in the request, or else the API's own first."""
    stop_path: PathText | None = None
    """A flag in the body that marks the last page."""
    stop_value: bool | int | str = True
    """Its value on the last page."""
    total_path: PathText | None = None
    """Where the total is, if its name is unusual."""

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        always = {"type", "stop_path", "stop_value", "total_path"}
        self.check_keys(
            f"type {self.type}", {"parameter"} if self.type == "cursor" else set(), _TAKES[self.type] | always
        )
        sources = sum(source is not None for source in (self.path, self.header, self.record_path))
        if sources > 1 or (self.type == "cursor" and not sources):
            raise ValueError("give exactly one of path, header and recordPath")
        return self

    def rules(self, plan: Plan) -> Plan:
        stops = (equals(body_probe(self.stop_path), self.stop_value),) if self.stop_path else ()
        return dataclasses.replace(plan, stops=stops, total=body_probe(self.total_path) if self.total_path else None)

    def plans(self, call: Call) -> list[Plan]:
        """The plans to try in turn. One of method `auto` stands for those that the first page suggests."""
        probe = body_probe(self.path) if self.path else None
        if self.header and self.header.lower() != "link":
            probe = header_probe(self.header)
        slot = Slot(self.in_, self.parameter or self.type)
        if self.type == "cursor":
            plans = [Plan("cursor", carries=((probe or record_probe(self.record_path or "id"), slot),))]
        elif self.type in ("offset", "page"):
            start = whole(slot.get(call)) if self.start is None else self.start
            if start is None and self.type == "page":  # pages may count from 0 or from 1
                plans = [Plan("page", counter=slot, start=first, guessed=True) for first in (0, 1)]
            else:
                plans = [Plan(self.type, counter=slot, start=start or 0)]
        else:
            plans = [Plan(self.type, link=probe)]
        return [self.rules(plan) for plan in plans]


def _from_word(value: Any) -> Any:
    value = unpacked(value)
    return {"type": value} if isinstance(value, str) else value


PaginationSetting = Annotated[Pagination, BeforeValidator(_from_word)]
