"""Explains what is wrong with a request, in words for the person who wrote it."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails, InitErrorDetails

from factotum.core.request.habits import NO_CODEC, not_supported

_MOST_SHOWN = 25
_MARKDOWN_LINK = re.compile(r"\[([^\]]*)\]\([^)]*\)")
_SECRET_NOT_TAKEN = "a secret cannot go here. Secrets go in headers, params, body and auth"
_FORMATS = (("format",), ("responseFormat",))
# By the start of the name of pydantic's error.
_ADVICE_BY_ERROR_TYPE = {
    "bool_": "give true or false",
    "int_": "give a whole number",
    "float_": "give a number",
    "finite_number": "give a number",
    "string_type": "give text, in double quotes",
    "dict_type": "give an object, in braces",
    "model_": "give an object, in braces",
    "tuple_type": "give a list, in square brackets",
    "literal_error": "use {expected}",
    "greater_than_equal": "give {ge} or more",
    "less_than_equal": "give {le} or less",
    "string_too_long": "give at most {max_length} characters",
    "string_too_short": "this cannot be blank",
    "too_long": "give at most {max_length} of these",
    "too_short": "give at least {min_length} of these",
    "missing": "this key is required",
}


class Mistake(NamedTuple):
    """One thing that is wrong with a request, and where it is."""

    text: str
    where: tuple[str | int, ...] = ()  # the keys that lead to the wrong value


def mistakes_in(error: ValidationError, type_names: Collection[str]) -> list[Mistake]:
    """Convert pydantic's errors to mistakes.

    For a value that can have several types, pydantic puts each type's name among the keys. This drops `type_names`.
    """

    def keys(problem: ErrorDetails) -> tuple[str | int, ...]:
        return tuple(part for part in problem["loc"] if part not in type_names and "[" not in str(part))

    union_errors: dict[tuple[str | int, ...], ErrorDetails] = {}
    found = []
    for problem in error.errors():
        is_union_member = keys(problem) != problem["loc"] and problem["type"] != "value_error"
        if is_union_member:
            union_errors[keys(problem)] = problem
        elif problem["loc"][-1:] == ("compressionCodec",) and str(problem["input"]).lower() == "snappy":
            found.append(Mistake(NO_CODEC, keys(problem)[:-1]))
        else:
            found.append(Mistake(_describe(problem), keys(problem)))
    # If a value is wrong as the type that was meant, its errors as the other types add nothing.
    explained = {mistake.where[:length] for mistake in found for length in range(len(mistake.where) + 1)}
    unexplained = [where for where in union_errors if where not in explained]
    return found + [Mistake(_describe(union_errors[where]), where) for where in unexplained]


def _describe(problem: ErrorDetails) -> str:
    if problem["type"] == "string_type" and isinstance(problem["input"], dict) and "secretName" in problem["input"]:
        return _SECRET_NOT_TAKEN
    if problem["type"] == "literal_error" and problem["loc"][-1:] in _FORMATS and not_supported(problem["input"]):
        return not_supported(problem["input"])
    for start, words in _ADVICE_BY_ERROR_TYPE.items():
        if problem["type"].startswith(start):
            return words.format_map(problem.get("ctx", {}))
    return str(problem["ctx"]["error"]) if problem["type"] == "value_error" else problem["msg"]


def as_error(mistakes: Iterable[Mistake]) -> ValidationError:
    """Combine mistakes into a ValidationError, which is how a validator raises several at once."""
    lines = [
        InitErrorDetails(type="value_error", loc=where, input=None, ctx={"error": ValueError(text)})
        for text, where in mistakes
    ]
    return ValidationError.from_exception_data("request", lines)


def without_markdown(description: str) -> str:
    return _MARKDOWN_LINK.sub(r"\1", description).replace("`", "")


def as_sentence(text: str) -> str:
    """Add a full stop to a text that has none."""
    return text if text.endswith((".", "?")) else f"{text}."


def message_for(mistakes: Iterable[Mistake]) -> str:
    """Write the message for some mistakes. Several mistakes become a numbered list."""
    lines = list(dict.fromkeys(_format_mistake(mistake) for mistake in mistakes))
    if len(lines) == 1:
        return lines[0]
    numbered = [f"{number}. {line}" for number, line in enumerate(lines[:_MOST_SHOWN], 1)]
    rest = [f"And {len(lines) - _MOST_SHOWN} more."] if len(lines) > _MOST_SHOWN else []
    return "\n".join([f"There are {len(lines)} things to change.", *numbered, *rest])


def _format_mistake(mistake: Mistake) -> str:
    where = ".".join(str(part)[:100] for part in mistake.where)
    return as_sentence(f"{where}: {mistake.text}" if where else mistake.text)
