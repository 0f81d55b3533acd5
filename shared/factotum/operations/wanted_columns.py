"""Says which columns of a table a request uses, so that a reader need not decode the others."""

from collections.abc import Callable, Iterable

from factotum.contracts.format import Form
from factotum.operations.export_request import ExportRequest
from factotum.sinks.tables.settings import TableWriteSettings
from factotum.table.names import may_hold, typed_spellings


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
    tested += [spelling for name in request.where or () for spelling in request.shapes[0].spellings(name)]
    paths = [*(choice.source for choice in request.picked), *request.unrolled, *tested, *also]
    names = {spelling for path in paths for spelling in typed_spellings(path)}
    return lambda name: may_hold((name,), names)
