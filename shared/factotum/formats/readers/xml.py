"""The reader of XML, which converts a document to JSON.

An element becomes an object of its attributes and children, and elements that repeat become a list. Long lists wait on
disk, so that a document of any length takes little memory.
"""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from lxml import etree

from factotum.contracts.reader import MAX_RECORD_BYTES, Document, FileChunk, ReadContext, Unreadable, file_too_large
from factotum.core.text import exact
from factotum.formats.readers.streams import peek, read_chunks, read_utf8
from factotum.table.spool import Spool

MAX_DEPTH = 60
_IN_MEMORY = 1024 * 1024
_ELEMENT_BYTES = 50
_NAMES_IN_MEMORY = 25_000  # more than a table can have columns, so the children are records that are named by their ids
_MAX_SHAPES = 1000  # of parents, and of each one's children. A document has more only if ids serve as names
_MAX_MIXED_TEXT = 1024 * 1024
_ATOM = "{http://www.w3.org/2005/Atom}"
_LISTS_OF_FEEDS = {f"{_ATOM}feed": "entry", "channel": "item"}  # the lists of Atom and RSS, which may be empty
# Attributes in these namespaces describe the markup, and are not data.
_MARKUP_ATTRIBUTES = (
    "{http://www.w3.org/2001/XMLSchema-instance}",
    "{http://schemas.microsoft.com/ado/2007/08/dataservices/metadata}type",
    "{http://schemas.microsoft.com/ado/2007/08/dataservices/metadata}null",
    "{http://docs.oasis-open.org/odata/ns/metadata}type",
    "{http://docs.oasis-open.org/odata/ns/metadata}null",
    "{http://schemas.xmlsoap.org/soap/",
    "{http://www.w3.org/XML/1998/namespace}space",
    "{http://www.w3.org/XML/1998/namespace}base",
)
_USUAL_ENTRIES = frozenset({"entry", "item", "row", "record", "line"})
_ENDINGS_OF_LISTS = ("s", "es", "list", "_list", "-list", "collection", "array", "set")
_IS_HTML = "It is HTML, as a sign-in or error page would be. Check where it came from."
_HTML = re.compile(rb"(?i)<!doctype html|<html[\s>]")


def read(context: ReadContext, file: IO[bytes]) -> Iterator[FileChunk]:
    """Yield an XML file as one JSON document."""
    is_given = context.options.encoding_name is not None
    chunks = read_utf8(context, file) if is_given else read_chunks(context, file)
    if not (start := next(filter(None, (chunk.lstrip() for chunk in chunks)), b"")):
        return
    if _HTML.match(start):
        raise Unreadable(_IS_HTML)
    builder: Any = _JsonBuilder(context.list_names)
    # Entities that the document itself defines are text. Any that names a file or a URL is an error.
    options: dict[str, Any] = {"resolve_entities": "internal", "no_network": True, "load_dtd": False}
    # libxml2's own limit on a text is below a record's. The builder has the limits on size and depth instead.
    parser = etree.XMLParser(target=builder, encoding="utf-8" if is_given else None, huge_tree=True, **options)
    try:
        for chunk in itertools.chain([start], chunks):
            parser.feed(chunk)
            builder.check_progress(len(chunk))
        parser.close()
        if problem := next(iter(parser.feed_error_log.filter_from_errors()), None):
            raise _malformed(f"{context.run.secrets.quote(problem.message)}, line {problem.line}")
    except etree.XMLSyntaxError as error:
        raise _malformed(context.run.secrets.quote(error.msg)) from None
    document = Document(_json_chunks(builder.root.value()), is_xml=True, uneven_lists=builder.uneven_lists())
    yield FileChunk(document, {"format": "xml"})


def _malformed(cause: str) -> Unreadable:
    return Unreadable(
        f"It is not well-formed XML ({cause}). Repair it, or if it has another encoding than it says, set encodingName. "
        "External entities are never read."
    )


class _JsonBuilder:
    """The target whose methods lxml calls as it parses, so that lxml builds no tree.

    Most elements hold only text. So an element gets an `_Element` only once it shows an attribute or a child.
    """

    def __init__(self, list_names: frozenset[str]) -> None:
        self._list_names = list_names
        self.root = _Element("", {}, list_names)
        self._open = [self.root]
        self._leaf: str | None = None  # the tag of the open element, if that has no `_Element` yet
        self._texts: list[str] = []  # since the latest tag
        self.data = self._texts.append
        self._bytes_since_a_tag = 0
        self._shapes: dict[
            str, tuple[set[str], set[str]]
        ] = {}  # by parent, the tags that were alone, and that repeated

    def uneven_lists(self) -> dict[str, set[str]]:
        """Return for each parent the children that were alone in one place, and a list in another."""
        both = {tag: alone & repeated for tag, (alone, repeated) in self._shapes.items()}
        return {_local_name(tag): set(map(_local_name, children)) for tag, children in both.items() if children}

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        """Open an element."""
        if self._leaf:
            self._open.append(_Element(self._leaf, {}, self._list_names))
        if self._texts:
            self._open[-1].add_text(self._take_text())
        if not 1 < len(self._open) <= MAX_DEPTH:
            self._check_position(tag)
        self._leaf, self._bytes_since_a_tag = None if attributes else tag, 0
        if attributes:
            self._open.append(_Element(tag, attributes, self._list_names))

    def end(self, tag: str) -> None:
        """Close the open element, and add it to its parent."""
        text = self._take_text()
        if self._leaf:
            self._leaf = None
            self._open[-1].add(tag, _text_or_null(text), _ELEMENT_BYTES + len(text), text)
            return
        element = self._open.pop()
        if text:
            element.add_text(text)
        if (shapes := self._shapes.get(tag)) is None and len(self._shapes) < _MAX_SHAPES:
            shapes = self._shapes[tag] = set(), set()
        if shapes and len(shapes[0]) < _MAX_SHAPES:
            element.note_shapes(*shapes)
        self._open[-1].add(tag, element.value(), element.size, element.all_text)

    def close(self) -> None:
        """Do nothing. lxml requires this method."""

    def check_progress(self, size: int) -> None:
        """Note that more bytes have been parsed, and refuse a text that no record could hold."""
        self._bytes_since_a_tag += size
        if self._bytes_since_a_tag > 2 * MAX_RECORD_BYTES:  # with room for escapes, and for UTF-16
            raise file_too_large("One text is over 16 MiB, or a tag, comment or CDATA section is never closed.")

    def _take_text(self) -> str:
        text = "".join(self._texts)
        self._texts.clear()
        return text

    def _check_position(self, tag: str) -> None:
        """Refuse an element that is too deep, and a root that shows HTML."""
        if len(self._open) > MAX_DEPTH:
            raise file_too_large(f"Its elements nest more than {MAX_DEPTH} deep. Flatten the document.")
        if _local_name(tag).lower() == "html":
            raise Unreadable(_IS_HTML)


def _text_or_null(text: str) -> str | None:
    """Return an element's text. An empty element is null, as an empty field is in CSV."""
    return None if not text or (text.isspace() and "\n" in text) else text


class _Siblings:
    """The children of one element that have the same name, if they are a list or are too large for memory."""

    def __init__(self, values: list[Any], *, is_list: bool) -> None:
        self.values, self.is_list = values, is_list
        self.size = 0
        self.spool: Spool | None = None

    def add(self, value: Any, size: int) -> None:
        """Add a child's value, which takes about `size` bytes."""
        self.is_list = self.is_list or bool(self.values or self.spool)
        self.values.append(value)
        self.size += size
        if self.size > _IN_MEMORY or isinstance(value, _SpooledObject):
            self._spill()

    def _spill(self) -> None:
        """Move the values that are in memory to the spool."""
        separator, self.spool = b"," if self.spool else b"", self.spool or Spool()
        *small, last = self.values
        self.spool.write(separator + (exact.encode(small)[1:-1] + b"," if small else b""))
        for chunk in _json_chunks(last):
            self.spool.write(chunk)
        self.values, self.size = [], 0

    def value(self) -> Any:
        """Return the list or the single value, or this object itself if some values are on disk."""
        if self.spool:
            return self
        return self.values if self.is_list else self.values[0]

    def chunks(self) -> Iterator[bytes]:
        """Yield the values as JSON, and free the spool."""
        assert self.spool
        yield b"[" if self.is_list else b""
        with contextlib.closing(self.spool):
            yield from self.spool.frames()
        yield b"," + exact.encode(self.values)[1:-1] if self.values else b""
        yield b"]" if self.is_list else b""


class _SpooledObject(dict[str, Any]):
    """An object that has a member on disk."""

    more: Spool | None = None  # further members as JSON, each followed by a comma


def _json_chunks(value: Any) -> Iterator[bytes]:
    """Yield a value as JSON, including any parts that are on disk."""
    if isinstance(value, _Siblings):
        yield from value.chunks()
    elif isinstance(value, _SpooledObject):
        yield b"{"
        if value.more:
            with contextlib.closing(value.more):
                yield from value.more.frames()
        yield from _member_chunks(value)
        yield b"}"
    else:
        yield exact.encode(value)


def _member_chunks(members: dict[str, Any]) -> Iterator[bytes]:
    for index, (name, member) in enumerate(members.items()):
        yield (b"," if index else b"") + exact.encode(name) + b":"
        yield from _json_chunks(member)


class _Element:
    """An element that is being parsed, and has attributes or children."""

    def __init__(self, tag: str, attributes: dict[str, str], list_names: frozenset[str]) -> None:
        self._tag, self._attributes, self._list_names = tag, attributes, list_names
        self.size = _ELEMENT_BYTES
        self._children: dict[str, Any] = {}  # by tag, each a value or `_Siblings`
        self._has_siblings = self._has_own_text = False
        self._texts: list[str] = []  # includes the children's text, since a sentence may contain markup
        self._spilled: tuple[Spool, set[str]] | None = None  # children that are on disk, and their names

    @property
    def all_text(self) -> str:
        return "".join(self._texts)

    def add_text(self, text: str) -> None:
        """Add text. A large element stops collecting the indentation between its children."""
        if not text.isspace():
            self._has_own_text = True
        elif self.size >= _MAX_MIXED_TEXT and self._children and not self._has_own_text:
            return
        self._texts.append(text)
        self.size += len(text)

    def add(self, tag: str, value: Any, size: int, text: str) -> None:
        """Add a child that has been parsed completely, and takes about `size` bytes."""
        children = self._children
        if tag in children:
            if type(siblings := children[tag]) is not _Siblings:
                siblings = self._start_siblings(tag, [siblings], is_list=True)
            siblings.add(value, size)
        else:
            if len(children) == _NAMES_IN_MEMORY:
                self._spill_children()
            rule = _list_rule(self._tag, tag, self._list_names)
            is_list = rule is not None and rule(value)
            if is_list or size > _IN_MEMORY or type(value) is _SpooledObject:
                self._start_siblings(tag, [], is_list=is_list).add(value, size)
            else:
                children[tag] = value
        self.size += size
        # Prose keeps its children's words for as long as a record could hold them.
        if self.size < _MAX_MIXED_TEXT or (self._has_own_text and self.size < 4 * MAX_RECORD_BYTES):
            self._texts.append(text)

    def note_shapes(self, alone: set[str], repeated: set[str]) -> None:
        """Add the tag of each child to one of two sets."""
        if not self._has_siblings:
            alone.update(self._children)
            return
        for tag, child in self._children.items():
            (repeated if type(child) is _Siblings and child.is_list else alone).add(tag)

    def _start_siblings(self, tag: str, values: list[Any], *, is_list: bool) -> _Siblings:
        siblings = self._children[tag] = _Siblings(values, is_list=is_list)
        self._has_siblings = True
        return siblings

    def _spill_children(self) -> None:
        """Move the children so far to disk."""
        members = self._members()
        self._refuse_spilled_names(members)
        spool, names = self._spilled = self._spilled or (Spool(), set())
        chunks = itertools.chain(_member_chunks(members), [b","])
        while frame := peek(chunks, _IN_MEMORY)[0]:
            spool.write(frame)
        names.update(members)
        self._children.clear()

    def _refuse_spilled_names(self, members: dict[str, Any]) -> None:
        if self._spilled and (name := next((name for name in members if name in self._spilled[1]), None)):
            problem = f"An element has children with over {_NAMES_IN_MEMORY:,} names, and {name} repeats far apart."
            raise file_too_large(f"{problem} Split the document.")

    def _members(self) -> dict[str, Any]:
        """Return the children by their names."""
        values: Iterable[Any] = self._children.values()
        if self._has_siblings:
            values = [child.value() if type(child) is _Siblings else child for child in values]
        members = dict(zip(map(_local_name, self._children), values, strict=True))
        if len(members) < len(self._children):  # two namespaces have the same name
            members = {}
            for tag, value in zip(self._children, values, strict=True):
                members[_unused_name(_local_name(tag), members)] = value
        return members

    def value(self) -> Any:
        """Return the element as text, as null, or as an object."""
        members = self._members()
        is_spooled = self._spilled or (self._has_siblings and _Siblings in map(type, members.values()))
        if members and (entries := _LISTS_OF_FEEDS.get(self._tag)):
            members.setdefault(entries, [])
        if self._attributes:
            members = self._with_attributes(members)
        if not members:
            return _text_or_null(self.all_text)
        if self._has_own_text:
            members[_unused_name("value", members)] = self.all_text
        if not is_spooled:
            return members
        self._refuse_spilled_names(members)
        spooled = _SpooledObject(members)
        spooled.more = self._spilled[0] if self._spilled else None
        return spooled

    def _with_attributes(self, children: dict[str, Any]) -> dict[str, Any]:
        """Return the attributes and then the children. An attribute gets an @ if a child has its name."""
        attributes: dict[str, Any] = {}
        for key, text in self._attributes.items():
            if not key.startswith(_MARKUP_ATTRIBUTES):
                name = _local_name(key)
                attributes[_unused_name(f"@{name}" if name in children else name, attributes)] = text
        return attributes | children


@functools.lru_cache(maxsize=4096)
def _local_name(tag: str) -> str:
    """Return a tag without its namespace."""
    return tag.rpartition("}")[2]


def _unused_name(name: str, taken: dict[str, Any]) -> str:
    """Return a name, with a number added if another namespace has already taken it."""
    repeat, free = 1, name
    while free in taken:
        repeat += 1
        free = f"{name}_{repeat}"
    return free


@functools.lru_cache(maxsize=4096)
def _list_rule(parent_tag: str, tag: str, list_names: frozenset[str]) -> Callable[[Any], bool] | None:
    """Return the test of whether an element is a list even when it is alone, or None if it never is.

    So one order has the same shape as two.
    """
    name = _local_name(tag)
    if name in list_names or (parent_tag and _is_plural_of(_local_name(parent_tag), name)):
        return lambda _: True
    if parent_tag and name.lower() in _USUAL_ENTRIES:
        return lambda value: isinstance(value, dict)
    if parent_tag and name.lower() == "link":
        return lambda value: isinstance(value, dict) and "rel" in value
    return None


def _is_plural_of(parent: str, name: str) -> bool:
    """Say whether a parent's name is the plural of its child's name."""
    parent, name = parent.lower(), name.lower()
    plurals = [name + ending for ending in _ENDINGS_OF_LISTS] + [f"{name.removesuffix('y')}ies"]
    return parent in (*plurals, f"arrayof{name}", f"listof{name}")
