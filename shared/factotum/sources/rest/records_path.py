"""Follows `collectionReference` from a response to its rows."""

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator

from factotum.contracts.api_plan import ArrayColumns
from factotum.contracts.page import Entries
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.records import as_list
from factotum.core.run import Run
from factotum.core.text import exact
from factotum.core.text.paths import JsonLocation, JsonPath, Match, PathText, parse_path
from factotum.guards.envelope import are_wrappers, each_is_keyed, holds_no_data, is_keyed_by_id
from factotum.guards.nested_lists import refuse_cut_lists
from factotum.sources.rest import streamed_rows
from factotum.sources.rest.document import LongArray, LongObject, is_shortened
from factotum.sources.rest.packed import PackedArray

KEY_COLUMN = "_key"
WHOLE_ARRAY = "$[:]"  # the body, but only if it is an array. "$" also takes an object, as one record
_ENDS_IN_SELECTOR = re.compile(r"(\*|\?.*)\]$")  # in [*] or [?…]
_NAME_BEFORE_SELECTOR = re.compile(r"""(?:([\w-]+)|['"]([^'"]+)['"]\])\.?(?=\[\s*[*?\d])""")
_START_OF_JSON = re.compile(r"\s*[\[{]")


class Located(NamedTuple):
    """The list that a path found in a response, with the keys that lead to the list."""

    array: list[Any] | None  # None if the response has no list there, or null
    keys: JsonLocation = ()
    holds_rows: bool = True  # false if rows are still to be picked out of its elements


@dataclass(frozen=True)
class RecordsPath:
    """A path in two parts. The `head` leads to a page's list, and the `rest` picks rows out of that list."""

    text: str
    head: JsonPath
    rest: JsonPath | None = None

    def locate(self, run: Run, body: Any) -> Located:
        """Find the list in a body. A lone object is a list of one, and an object under a wildcard lists its members."""
        if is_shortened(body) and not streamed_rows.can_follow(self.head, body):
            body = streamed_rows.load_whole(body)
        matches = self.head.matches(body, run.deadline)
        if not matches:
            return Located(None)
        found, keys = matches[0].value, matches[0].keys
        if self.head.is_singular and isinstance(found, list):
            return Located(
                streamed_rows.with_outlines(found) if self.rest else found, keys, holds_rows=self.rest is None
            )
        if self.text == WHOLE_ARRAY or (self.head.is_singular and not isinstance(found, dict)):
            return Located(None, keys)
        if self.head.is_singular and not self.rest:
            return Located([found], keys)
        if self.rest and is_shortened(found):
            stream = streamed_rows.RowStream(run, _rows_of, spread=True, sizes=None)
            return Located(streamed_rows.as_long_array(lambda: stream.rows(self.text, body)), keys)
        full_path = parse_path(self.text)
        if not self.head.is_singular:  # the lists are inside records, where the pager cannot page through them
            refuse_cut_lists(run.report, [body], full_path.names)
        return Located(_rows_of(full_path.matches(body, run.deadline), spread=True), keys)

    def leads_through_wrappers(self, located: Located) -> bool:
        """Tell whether a page's entries only wrap its rows, as under `$.results[*].series[*].values[*]`."""
        entries = located.array or []
        if located.holds_rows or not (self.rest and self.rest.names) or streamed_rows.lacks_elements(entries):
            return False
        return are_wrappers(entries) or (len(entries) == 1 and holds_no_data(entries[0]))

    def inside_wrappers(self, run: Run, located: Located) -> Located:
        """Return the rows inside a page's wrappers as the page's list, since the API counts and pages those rows."""
        assert self.rest
        matches = self.rest.matches(located.array, run.deadline)
        spread = not self.keeps_arrays
        lists = {match.keys if spread else match.keys[:-1] for match in matches}
        holders = (holder for keys in lists for holder in streamed_rows.holders_on(located.array, keys))
        # With one list, the guards read the fields on the whole path as the page's envelope.
        is_one_list = len(lists) == 1 and not any(map(streamed_rows.lacks_elements, holders))
        keys = (*located.keys, *lists.pop()) if is_one_list else located.keys
        if is_shortened(located.array):
            stream, path = streamed_rows.RowStream(run, _rows_of, spread, None if is_one_list else {}), self.rest.text
            return Located(streamed_rows.as_long_array(lambda: stream.rows(path, located.array)), keys)
        if not is_one_list:
            refuse_cut_lists(run.report, located.array or [], self.rest.names)
        return Located(_rows_of(matches, spread=spread), keys) if matches else Located(None)

    def with_embedded_json(self, body: Any) -> Any:
        """Parse any JSON that arrives as text on this path, as in ASP.NET's `{"d": "[…]"}`."""
        return _parse_along(body, [] if self.head.text == "$" else self.head.names)

    def with_keys_as_column(self, body: Any) -> "RecordsPath":
        """Take the path one step further if it ends at records that are keyed by id."""
        if self.rest or self.head.text == "$" or not self.head.is_singular:
            return self
        found = self.head.get(body)
        if isinstance(found, dict) and is_keyed_by_id(found):
            return records_path(f"{self.text}.*")
        return records_path(f"{self.text}[*].*") if isinstance(found, list) and each_is_keyed(found) else self

    @property
    def is_plain(self) -> bool:
        """Tell whether the path leads to one list, whose entries are the rows."""
        return self.rest is None and self.head.is_singular

    @property
    def keeps_arrays(self) -> bool:
        """Tell whether the path ends in a wildcard or a filter, so that a row that is an array stays an array."""
        return self.rest is not None and _ENDS_IN_SELECTOR.search(self.rest.text) is not None

    @property
    def list_names(self) -> frozenset[str]:
        """Return the names of the lists on the path. XML must give these as lists, even with one element."""
        return frozenset(plain or quoted for plain, quoted in _NAME_BEFORE_SELECTOR.findall(self.text))

    def leads_to_null(self, body: Any) -> bool:
        """Tell whether the list, or an object on the path to the list, is present but null."""
        for name in self.head.names:
            if not isinstance(body, dict) or name not in body:
                break
            body = body[name]
        return body is None

    def row_batches(
        self, run: Run, batches: Iterable[Sequence[Any]], sizes: Mapping[str, int]
    ) -> Iterator[Sequence[Any]]:
        """Pick the rows out of a page's batches of entries. Fail if the path finds nothing in any of the entries."""
        assert self.rest
        has_rows = has_unused_entries = False
        for entries in batches:
            if streamed_rows.holds_an_outline(entries):  # one entry, which is too large to be held
                stream, gave_rows = streamed_rows.RowStream(run, _rows_of, not self.keeps_arrays, sizes), False
                for rows in filter(None, stream.rows_of_batch(self.rest.text, entries)):
                    has_rows = gave_rows = True
                    yield rows
                has_unused_entries |= not gave_rows and self._leaves_out_entries(as_list(entries), [])
            elif self.rest.text == streamed_rows.EVERY_ELEMENT:
                yield entries
            else:
                refuse_cut_lists(run.report, entries := as_list(entries), self.rest.names, sizes)
                matches = self.rest.matches(entries, run.deadline)
                has_rows |= bool(matches)
                has_unused_entries |= self._leaves_out_entries(entries, matches)
                yield _rows_of(matches, spread=not self.keeps_arrays)
        if has_unused_entries and not has_rows:
            message = f"A page has entries, but {self.text} matches none. Check collectionReference."
            raise Failure(Code.RECORDS_MISSING, message)
        if has_unused_entries:
            run.report.warn(f"Some entries have nothing at {self.text}, and so gave no row.")

    def _leaves_out_entries(self, entries: list[Any], matches: list[Match]) -> bool:
        """Tell whether some entries gave no row, for a reason other than a filter or an empty list."""
        assert self.rest
        entries_used = {match.keys[:1] for match in matches}
        return len(entries_used) < len(entries) and "?" not in self.rest.text and not self._ends_in_list(entries)

    def _ends_in_list(self, entries: list[Any]) -> bool:
        """Tell whether the entries that gave no row only have an empty list."""
        assert self.rest
        if not self.rest.text.endswith("[*]") or self.rest.text == "$[*]":
            return False
        return len(parse_path(self.rest.text.removesuffix("[*]").removesuffix(".")).matches(entries)) >= len(entries)


def _rows_of(matches: list[Match], *, spread: bool) -> list[Any]:
    rows = []
    for match in matches:
        values = match.value if spread and isinstance(match.value, list) else [match.value]
        for value in values:
            rows.append(value if match.wildcard_key is None else _with_key(match.wildcard_key, value))
    return rows


def _with_key(key: str, value: Any) -> dict[str, Any]:
    fields = value if isinstance(value, dict) else {"value": value}
    if fields.get(KEY_COLUMN, key) != key:
        message = f"A record has its own {KEY_COLUMN}, where the name that it is listed under would go. Point collectionReference elsewhere."
        raise Failure(Code.COLUMN_CLASH, message)
    return {KEY_COLUMN: key} | fields


@functools.lru_cache(maxsize=256)
def records_path(text: str) -> RecordsPath:
    """Parse `collectionReference`, and split it at the first wildcard or filter."""
    if text == WHOLE_ARRAY:
        return RecordsPath(text, parse_path("$"))
    head, rest = streamed_rows.FIRST_SELECTOR.split(text, maxsplit=1)
    if rest and parse_path(head or "$").is_singular:
        return RecordsPath(text, parse_path(head or "$"), parse_path(f"${rest}"))
    return RecordsPath(text, parse_path(text))


def parse_if_json(value: Any) -> Any:
    """Parse a text that holds a JSON object or array. Return any other value unchanged."""
    if isinstance(value, str) and _START_OF_JSON.match(value):
        with contextlib.suppress(ValueError, ArithmeticError):
            return exact.decode_checked(value.encode())
    return value


def _parse_along(value: Any, names: list[str]) -> Any:
    value = parse_if_json(value)
    if names and isinstance(value, dict) and not isinstance(value, LongObject) and names[0] in value:
        return value | {names[0]: _parse_along(value[names[0]], names[1:])}
    return value


def entries_of(array: list[Any]) -> Entries:
    """Wrap a page's list, which may be only the start of a long array that is streamed."""
    if isinstance(array, LongArray):
        return Entries(list(array), array.length, array.batches)
    return Entries.of(array.records if isinstance(array, PackedArray) else array)


def with_column_names(entries: Entries, columns: ArrayColumns) -> Entries:
    """Turn entries that are arrays into records, and drop a repeated header row."""

    def record(row: Any) -> dict[str, Any]:
        # Spreadsheets leave out a row's empty cells at the end, so a short row is complete.
        if not isinstance(row, list) or len(row) > len(columns.names):
            message = f"A row does not fit the {len(columns.names)} column names. To keep each row as it came, end collectionReference in [*]."
            raise Failure(Code.UNCLEAR_RECORDS, message)
        return dict(zip(columns.names, row, strict=False))

    if columns.header is not None and list(entries.sample[:1]) == [list(columns.header)]:
        entries = entries.without_first()
    return entries.converted(lambda batch: list(map(record, batch)))


RecordsPathText = Annotated[PathText, AfterValidator(lambda text: records_path(text).text)]
