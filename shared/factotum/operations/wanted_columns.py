"""Says which columns of a table a request uses, so that a reader need not decode the others."""

from collections.abc import Callable, Iterable

from factotum.contracts.format import Form
from factotum.core.text.paths import names_in
from factotum.operations.export_request import ExportRequest
from factotum.sinks.table_target import TableWriteSettings


def wanted_columns(request: ExportRequest, also: Iterable[str] = ()) -> Callable[[str], bool]:
    """Return the test of a column's name. `also` has the names or paths that the source itself reads, such as a cursor.

    A column is wanted unless every sink gets a table whose `columns` leave it out. If in doubt, it is wanted.
    """
    # A JSON sink ignores the request's `columns` only beside a table sink. A dry run shows every column.
    takes_all = request.dry_run or (request.has_raw_copy and Form.TABLE in request.forms)
    if takes_all or not request.picked or not all(shape.columns for shape in request.for_sinks(request.sink)):
        return lambda _: True
    tables = [target for target in request.sink if isinstance(target, TableWriteSettings)]
    tested = [name for table in tables for name in table.delete_where or ()]
    paths = [*(choice.source for choice in request.picked), *request.unrolled, *tested, *also]
    names = {_comparable(name) for path in paths for name in (path, "_".join(names_in(path)))}
    # The name a_b_c may be a member of the column a, or of the column a_b.
    holders = {name[:index] for name in names for index, character in enumerate(name) if character == "_"}
    wanted = names | holders
    return lambda name: _comparable(name) in wanted


def _comparable(name: str) -> str:
    return name.replace(".", "_").casefold()
