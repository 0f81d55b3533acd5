"""`forEach`: a paged request for each parent record."""

import re
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import quote

from pydantic import BeforeValidator, Field, model_validator

from shared.core import exact
from shared.core.errors import Failure, Refusal
from shared.core.model import Model, Whole, comma_separated
from shared.core.parallel import in_order
from shared.sources.rest.client import Api
from shared.sources.rest.pager import Pager
from shared.sources.rest.paths import MISSING, PathText, parse_path

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class ParentField(Model):
    source: PathText
    name: str | None = None

    @property
    def title(self) -> str:
        return self.name or "parent_" + re.sub(r"\W+", "_", self.source).strip("_")


def _parent_fields(value: Any) -> Any:
    return [{"source": entry} if isinstance(entry, str) else entry for entry in comma_separated(value)]


class Children(Model):
    hints: ClassVar = {
        "includeFromParent": "parentFields",
        "skip": "skipStatuses",
        "ignoreStatuses": "skipStatuses",
        "batchCount": "concurrency",
    }

    parent_fields: Annotated[tuple[ParentField, ...], BeforeValidator(_parent_fields)] = ()
    """The parent's fields to put on each row. `id` becomes `parent_id`, and `{"source", "name"}` picks a name."""
    skip_statuses: Annotated[tuple[Annotated[Whole, Field(ge=400, le=499)], ...], BeforeValidator(comma_separated)] = ()
    """Statuses, such as 404, for which a child is counted and skipped rather than failing the run."""
    concurrency: Whole = Field(4, ge=1, le=16)
    """How many parents to read for at once."""
    for_each: Any = None

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [field.title for level in self.levels() for field in level.parent_fields]
        if len(set(names)) < len(names):
            raise ValueError('two parentFields have the same name. Give one as {"source": "id", "name": "groupId"}')
        if len(self.levels()) > 3:
            raise ValueError("forEach nests three levels deep at most")
        if {408, 429} & set(self.skip_statuses):
            raise ValueError("408 and 429 are retried, so they cannot be skipped")
        return self

    def levels(self) -> list["Children"]:
        return [self, *(self.for_each.levels() if self.for_each else [])]

    @abstractmethod
    def child_pager(self, api: Api, top: Pager, parent: Any) -> Pager: ...


def parent_value(parent: Any, name: str) -> str:
    try:
        value = parse_path(name).get(parent)
    except ValueError:
        value = MISSING
    # A URL would lose these, and the request would go to the parent's own collection.
    if value is MISSING or value is None or isinstance(value, dict | list) or value in ("", ".", ".."):
        raise Failure(
            422,
            "ParentValueMissing",
            f"A parent record has no usable value for {{{name}}}. Check the name, and select that field.",
        )
    return exact.as_text(value)


def fill(template: str, parent: Any, *, encode: bool, leave: Iterable[str] = ()) -> str:
    def value(match: re.Match[str]) -> str:
        if match[0] in leave:
            return match[0]
        text = parent_value(parent, match[1])
        if template.count("'", 0, match.start()) % 2:  # inside an OData or SQL string
            text = text.replace("'", "''")
        return quote(text, safe="") if encode else text

    return PLACEHOLDER.sub(value, template)


def descend(
    top: Pager, rule: Children | None, batches: Generator[list[Any], None, None]
) -> Generator[list[Any], None, None]:
    """The rows of the deepest level, in their parents' order."""
    inherited: list[str] = []
    for level in rule.levels() if rule else ():
        read = _reader(top, level, list(inherited))
        batches = in_order(top.api.run, map(read, (parent for batch in batches for parent in batch)), level.concurrency)
        inherited += [field.title for field in level.parent_fields]
    return batches


def _reader(top: Pager, level: Children, inherited: list[str]) -> Callable[[Any], Iterator[list[Any]]]:
    run = top.api.run

    def read(parent: Any) -> Iterator[list[Any]]:
        carried = {name: parent[name] for name in inherited}
        for field in level.parent_fields:
            if (value := parse_path(field.source).get(parent)) is MISSING:
                run.warn(f"Some parents have no {field.source}, so {field.title} is null there.")
            carried[field.title] = None if value is MISSING else value
        pager = level.child_pager(top.api, top, parent)
        run.count("childRequests")
        try:
            for batch in pager.batches():
                yield [_with(carried, record) for record in batch] if carried else batch
        except Refusal as refusal:
            # After its first page, skipping a child would leave it half read.
            if (
                refusal.their_status not in level.skip_statuses
                or pager.tally.pages
                or not refusal.code.startswith(("Source", "Graph"))
            ):
                raise
            run.count("childrenSkipped")
            run.warn(f"Some children answered {refusal.their_status} and were skipped. childrenSkipped counts them.")

    return read


def _with(carried: dict[str, Any], record: Any) -> dict[str, Any]:
    fields = record if isinstance(record, dict) else {"value": record}
    if clash := carried.keys() & fields.keys():
        raise Failure(422, "ColumnClash", f"A child has its own {min(clash)}. Give that parent field another name.")
    return carried | fields
