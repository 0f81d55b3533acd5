"""Compares the names that a request gives with the paths of fields."""

import fnmatch
import functools
import re

from factotum.core.text.paths import FieldPath, names_in
from factotum.core.text.words import snake_case


def comparable(name: str) -> str:
    """Normalise a column's name, so that letter case does not count and a dot equals an underscore."""
    return name.replace(".", "_").casefold()


def typed_spellings(name: str) -> set[str]:
    """Return the normalised forms of a name that may be a path, such as `$.a.b`."""
    return {comparable(name), comparable("_".join(names_in(name.replace("[*]", ""))))}


@functools.lru_cache(maxsize=32_768)
def spellings_of(keys: FieldPath) -> frozenset[str]:
    """Return the normalised names by which a request may mean a field: as it is flattened, or in snake case."""
    flat = "_".join(keys)
    return frozenset({comparable(flat), snake_case(flat)})


def may_hold(keys: FieldPath, names: set[str]) -> bool:
    """Say whether a field has one of some normalised names, or may have a member that does."""
    return any(f"{name}_".startswith(f"{spelling}_") for spelling in spellings_of(keys) for name in names)


def names_field(name: str, keys: FieldPath) -> bool:
    """Say whether a name, a path or a glob means a field."""
    return any(map(_pattern_of(name).fullmatch, spellings_of(keys)))


@functools.lru_cache(maxsize=4096)
def _pattern_of(name: str) -> re.Pattern[str]:
    # Only * is special, since headings have brackets and question marks.
    globs = (spelling.replace("[", "[[]").replace("?", "[?]") for spelling in typed_spellings(name))
    return re.compile("|".join(map(fnmatch.translate, globs)))
