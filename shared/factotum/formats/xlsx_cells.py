"""Renders a table's rows as the XML of a sheet, a column at a time. Text never becomes a formula or a number."""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from xlsxwriter.utility import xl_col_to_name

from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.table.cells import Cells, CellType, may_contain
from factotum.table.table import Table
from factotum.table.values.types import Kind

MAX_CHARACTERS = 32_767
_EXCEL_DIGITS = 15
_MAX_PLACES = 30
# A cell's style is its index here. The General format would show long numbers with an exponent.
NUMBER_FORMATS = (
    "General",
    *(f"0.{'0' * places}".rstrip(".") for places in range(_MAX_PLACES + 1)),
    "yyyy-mm-dd",
    "yyyy-mm-dd hh:mm:ss",
)
_WHOLE_STYLE, _DATE_STYLE, _TIME_STYLE = map(NUMBER_FORMATS.index, ("0", "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"))
_FIRST_CORRECT_DAY = "1900-03-01"  # Excel takes 1900 for a leap year
_EXACT_DATE = r"^\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d(\.\d{1,3})?)?)?$"  # Excel keeps milliseconds
_DAYS_BEFORE_1970, _MILLISECONDS_A_DAY = 25_569, 86_400_000
_NOT_IN_XML = "\x01-\x08\x0b-\x1f\ufffe\uffff"  # and zero. A carriage return would come back as a line feed
_MAY_NEED_ESCAPES = rf"[\x00{_NOT_IN_XML}]|_x[0-9A-Fa-f]{{4}}_"
_NEEDS_ESCAPE = re.compile(rf"[\x00{_NOT_IN_XML}]|_(?=x[0-9A-Fa-f]{{4}}[_\x00{_NOT_IN_XML}])")
_CELLS_AT_ONCE = 250_000
_MOST_MARKUP_BYTES = 80  # of one cell
_MOST_BYTES_PER_BYTE = len("_x0000_")


def past_excel_limit(problem: str) -> Failure:
    return Failure(Code.PAST_EXCEL_LIMIT, f"Excel cannot hold this: {problem}. Write .csv or .parquet instead.")


def render_rows(table: Table) -> Iterator[bytes]:
    """Yield the `<row>` elements of a table's header and rows, in pieces of bounded size."""
    names = [column.name for column in table.columns]
    yield _render(names, [(Cells.of([name]), False) for name in names], 0, 1)
    are_dates = [column.data_type().kind in (Kind.DATE, Kind.DATETIME) for column in table.columns]
    step = max(1, _CELLS_AT_ONCE // max(1, len(names)))
    first_row = 1  # not the batch's own, since some rows may have been rejected
    for batch in table.batches() if names else ():
        columns = list(map(batch.cells, table.columns))
        for start in range(0, batch.rows, step):
            parts = [Cells(cells.holds, cells.array.slice(start, step)) for cells in columns]
            count = min(step, batch.rows - start)
            yield _render(names, list(zip(parts, are_dates, strict=True)), first_row + start, count)
        first_row += batch.rows


def is_longer_than(table: Table, size: int) -> bool:
    """Say whether a table's XML has more bytes than `size`. Only a table that could have so many is rendered."""
    values = sum(batch.cells(column).array.nbytes for batch in table.batches() for column in table.columns)
    values += sum(len(column.name.encode()) for column in table.columns)
    most = _MOST_MARKUP_BYTES * (table.rows + 1) * (len(table.columns) + 1) + _MOST_BYTES_PER_BYTE * values
    return most > size and sum(map(len, render_rows(table))) > size


def _render(names: Sequence[str], columns: Sequence[tuple[Cells, bool]], first_row: int, count: int) -> bytes:
    """Render some rows. Each column says whether it has dates. The header is row 0."""
    numbers = pa.array(range(first_row + 1, first_row + 1 + count), pa.int32()).cast(pa.string())
    rendered = []
    for index, (cells, has_dates) in enumerate(columns):
        if not cells.are_all_null:
            _check_lengths(texts := cells.texts(), names[index], first_row)
            rendered.append(_join(f'<c r="{xl_col_to_name(index)}', numbers, _render_values(cells, texts, has_dates)))
    rows = pc.binary_join_element_wise('<row r="', numbers, '">', *rendered, "</row>", "", null_handling="replace")
    return bytes(rows.buffers()[2][: pc.sum(pc.binary_length(rows)).as_py()])


def _check_lengths(texts: pa.Array, name: str, first_row: int) -> None:
    if pc.max(pc.binary_length(texts)).as_py() > MAX_CHARACTERS:
        for row, text in enumerate(texts.to_pylist(), first_row):
            if text and len(text.encode("utf-16-le")) > 2 * MAX_CHARACTERS:
                raise past_excel_limit(f"row {row} has more than {MAX_CHARACTERS:,} characters in {name[:100]}")


def _render_values(cells: Cells, texts: pa.Array, has_dates: bool) -> pa.Array:
    """Render each cell from the end of its reference. What Excel would alter as a number or a date is written as text."""
    if cells.holds is CellType.BOOLEANS:
        return _booleans(texts)
    if cells.holds in (CellType.INTEGERS, CellType.NUMBERS):
        typed = _numbers(texts)
    elif cells.holds is CellType.ANYTHING:  # as JSON, so text has quotes
        numbers = _only(texts, pc.match_substring_regex(cells.array, r"^-?\d"))
        typed = pc.coalesce(_numbers(numbers), _booleans(cells.array))
    elif has_dates:
        typed = _dates(texts)
    else:
        return _texts(texts)
    return typed if typed.null_count == texts.null_count else pc.coalesce(typed, _texts(texts))


def _booleans(texts: pa.Array) -> pa.Array:
    digits = pc.index_in(texts, pa.array(["false", "true"])).cast(pa.string())
    return _join('" t="b"><v>', digits, "</v></c>")


def _numbers(texts: pa.Array) -> pa.Array:
    """Render the numbers that Excel holds exactly, with a format that shows every digit. The others are null."""
    point, lengths = pc.find_substring(texts, "."), pc.binary_length(texts)
    places = pc.if_else(pc.less(point, 0), 0, pc.subtract(pc.subtract(lengths, point), 1))
    if (pc.max(lengths).as_py() or 0) > _EXCEL_DIGITS:
        digits = pc.binary_length(pc.replace_substring(pc.ascii_ltrim(texts, "-0."), ".", ""))
        texts = _only(texts, pc.and_(pc.less_equal(digits, _EXCEL_DIGITS), pc.less_equal(places, _MAX_PLACES)))
    return _styled(pc.add(places, _WHOLE_STYLE), texts)


def _dates(texts: pa.Array) -> pa.Array:
    """Render the ISO 8601 dates and times that Excel holds exactly. The others are null."""
    texts = _only(
        texts, pc.and_(pc.match_substring_regex(texts, _EXACT_DATE), pc.greater_equal(texts, _FIRST_CORRECT_DAY))
    )
    milliseconds = pc.add(texts.cast(pa.timestamp("ms")).cast(pa.int64()), _DAYS_BEFORE_1970 * _MILLISECONDS_A_DAY)
    days = pc.divide(milliseconds.cast(pa.float64()), _MILLISECONDS_A_DAY)
    return _styled(pc.if_else(pc.match_substring(texts, "T"), _TIME_STYLE, _DATE_STYLE), days.cast(pa.string()))


def _styled(styles: pa.Array, numbers: pa.Array) -> pa.Array:
    return _join('" s="', styles.cast(pa.string()), '"><v>', numbers, "</v></c>")


def _texts(texts: pa.Array) -> pa.Array:
    if _any_match(texts, _MAY_NEED_ESCAPES):
        texts = pa.array([text and _NEEDS_ESCAPE.sub(_escape, text) for text in texts.to_pylist()], pa.string())
    if may_contain(texts, "&<>"):
        for character, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")):
            texts = pc.replace_substring(texts, character, entity)
    has_outer_space = not pc.ascii_trim_whitespace(texts).equals(texts)
    start = '<t xml:space="preserve">' if has_outer_space else "<t>"
    return _join(f'" t="inlineStr"><is>{start}', texts, "</t></is></c>")


def _escape(character: re.Match[str]) -> str:
    return f"_x{ord(character[0]):04X}_"


def _any_match(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def _only(texts: pa.Array, wanted: pa.Array) -> pa.Array:
    """Make the texts that are not wanted null."""
    return pc.if_else(wanted, texts, None)


def _join(*parts: pa.Array | str) -> pa.Array:
    """Join parts for each row. A row is null if any of its parts is null."""
    return pc.binary_join_element_wise(*parts, "")
