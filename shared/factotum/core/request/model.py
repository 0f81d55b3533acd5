"""The base of every request model. It accepts what ADF really sends, and explains what is wrong with the rest."""

import functools
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema

from factotum.core.advice import Advice, Fix, about
from factotum.core.codes import Code
from factotum.core.errors import Failure
from factotum.core.request.body import refuse_expression
from factotum.core.request.fields import parse_json_text
from factotum.core.request.habits import AdviceByKeys
from factotum.core.request.meanings import meaning_of
from factotum.core.request.mending import refusal
from factotum.core.request.mistakes import Mistake, as_error, as_sentence, message_for, mistakes_in, without_markdown
from factotum.core.request.spelling import normalized_name
from factotum.core.request.unknown_keys import RequestKeys, with_strays_moved

M = TypeVar("M", bound="Model")
RuleMethod = TypeVar("RuleMethod", bound=Callable[[Any], Iterable[str] | None])
_TYPE_NAMES = {"str", "int", "bool"}  # each model adds its own name


def rule(check: RuleMethod) -> RuleMethod:
    """Mark a method as a check across a model's fields. The method yields each mistake, or raises ValueError.

    Rules run only when every field of the model is valid. They all run, so a rule must not assume that another passed.
    """
    vars(check)["is_rule"] = True
    return check


class Model(BaseModel):
    """An object in a request. One error names all its wrong keys and values, or else all the rules that it breaks."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        defer_build=True,
    )
    # A subclass adds to the dicts and sets of its bases.
    synonyms: ClassVar[dict[str, str]] = {}  # our key, by the name that another tool gives it
    key_advice: ClassVar[AdviceByKeys] = {}  # for the keys of other tools
    example: ClassVar[str] = ""  # shown when a required key is missing
    verbatim: ClassVar[frozenset[str]] = frozenset()  # keys that hold the user's own data
    keeps_empty: ClassVar[frozenset[str]] = frozenset()  # keys for which "" is a value
    filled_by_prepare: ClassVar[frozenset[str]] = frozenset()  # keys whose errors are not shown if `prepare` fails

    @functools.cached_property
    def as_given(self) -> dict[str, Any]:
        """The JSON that `validate` built this model from, which an error's fixes are patches of."""
        return {}

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        _TYPE_NAMES.add(cls.__name__)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        """Add each field's meaning to the model's JSON schema."""
        described = handler(schema)
        properties = handler.resolve_ref_schema(described)["properties"]
        for key, meaning in cls.meanings().items():
            if meaning and key in properties:
                properties[key]["description"] = meaning
        return described

    @model_validator(mode="wrap")
    @classmethod
    def _validate(cls, given: Any, validate_fields: Callable[[Any], Self]) -> Self:
        """Check the keys, then the values, and then the rules."""
        given = parse_json_text(given)
        if cls.example and not isinstance(given, dict | Model):
            raise ValueError(f"give an object. {cls.example}")
        if not isinstance(given, dict):
            return validate_fields(given)
        keys = RequestKeys(
            cls.wire_names(), cls._inherited_dict("synonyms"), cls._inherited_dict("key_advice"), cls.advice_of_sinks
        )
        keys.match(cls.ungrouped(given))
        values, value_mistakes, reported = cls._prepare_values(keys.values)
        mistakes = keys.mistakes + value_mistakes
        try:
            model = validate_fields(values)
        except ValidationError as error:
            for mistake in mistakes_in(error, _TYPE_NAMES):
                if reported.isdisjoint(mistake.where[:1]):
                    mistakes.append(cls._describe_if_missing(mistake, values, mistakes))
            raise as_error(mistakes) from None
        if not value_mistakes:
            mistakes += map(Mistake, model._check_rules())
        if mistakes:
            raise as_error(mistakes)
        return model

    @classmethod
    def _prepare_values(cls, given: dict[str, Any]) -> tuple[dict[str, Any], list[Mistake], set[str]]:
        """Drop blank values and expand shorthands. Return the values, the mistakes, and the keys they cover."""
        mistakes, reported, verbatim = [], set(), cls._inherited_set("verbatim")
        for key in (key for key in given if key not in verbatim):
            try:
                for part in given[key] if isinstance(given[key], list) else [given[key]]:
                    refuse_expression(key, part)
            except ValueError as error:
                mistakes.append(Mistake(str(error) + about(key)))
                reported.add(key)
        values = {key: value for key, value in given.items() if not cls.is_blank(key, value)}
        try:
            return cls.prepare(values), mistakes, reported
        except ValueError as error:
            return values, [*mistakes, Mistake(str(error))], reported | cls._inherited_set("filled_by_prepare")

    @classmethod
    def _describe_if_missing(cls, mistake: Mistake, values: dict[str, Any], earlier: list[Mistake]) -> Mistake:
        """Add a field's description and the model's example to the mistake that the field is missing."""
        if len(mistake.where) != 1 or mistake.where[0] in values:
            return mistake
        meaning = cls.meanings()[str(mistake.where[0])]
        example = "" if any(cls.example in other.text for other in earlier) else cls.example
        sentences = [as_sentence(mistake.text), without_markdown(meaning), example]
        return mistake._replace(text=" ".join(filter(None, sentences)))

    def _check_rules(self) -> Iterator[str]:
        for check in _rules_of(type(self)):
            try:
                yield from check(self) or ()
            except ValidationError as error:
                yield from (message_for([mistake]) for mistake in mistakes_in(error, _TYPE_NAMES))
            except ValueError as error:
                yield str(error)
            except Failure as failure:
                if failure.code != Code.BAD_REQUEST:
                    raise
                yield failure.message

    @classmethod
    def wire_names(cls) -> list[str]:
        """Return the fields' names as a request spells them."""
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def meanings(cls) -> dict[str, str]:
        """Return each field's docstring, by the name that a request gives the field. This reads source files."""
        return {field.alias or name: meaning_of(cls, name) for name, field in cls.model_fields.items()}

    @classmethod
    def is_blank(cls, key: str, value: Any) -> bool:
        """Return whether a value means "not set". A pipeline sends a blank parameter as null or as empty text."""
        if value == "":
            return normalized_name(key) not in map(normalized_name, cls._inherited_set("keeps_empty"))
        return value is None

    @classmethod
    def ungrouped(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Move keys out of an object that groups them. A subclass may override this."""
        return given

    @classmethod
    def prepare(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Expand shorthands before the fields are validated. A subclass may override this, and raise ValueError."""
        return given

    @classmethod
    def advice_of_sinks(cls, name: str) -> str:
        """Return the advice for an unknown key that one of the model's sinks knows, or "". A subclass may override this."""
        return ""

    @classmethod
    def reads_csv(cls, given: dict[str, Any]) -> bool:
        """Say whether a request's source is likely to need settings such as a delimiter. A subclass may override this."""
        return False

    @classmethod
    def knows(cls, name: str) -> bool:
        """Say whether a normalized name is one of the model's keys, or another tool's name for one."""
        return name in map(normalized_name, [*cls.wire_names(), *cls._inherited_dict("synonyms")])

    def check_keys_for(self, kind: str, required: set[str], optional: set[str]) -> Iterator[str]:
        """Yield a mistake for the fields that this `kind` of object lacks, and another for those that it cannot have."""
        fields = type(self).model_fields
        for verb, names in (
            ("needs", required - self.model_fields_set),
            ("does not take", self.model_fields_set - required - optional),
        ):
            if names:
                keys = [str(fields[name].alias) for name in sorted(names)]
                fixes = [] if verb == "needs" else [Fix(dict.fromkeys(keys))]
                yield Advice(f"{kind} {verb} {', '.join(keys)}", *fixes, fields=tuple((key,) for key in keys))

    @classmethod
    def _inherited_set(cls, name: str) -> set[str]:
        return {key for base in cls.__mro__ for key in vars(base).get(name, ())}

    @classmethod
    def _inherited_dict(cls, name: str) -> dict[str, Any]:
        return {key: text for base in reversed(cls.__mro__) for key, text in vars(base).get(name, {}).items()}


@functools.cache
def _rules_of(model: type[Model]) -> list[Callable[[Any], Iterable[str] | None]]:
    """Return the rules of a model and of all its bases, even if two rules have the same name."""
    members = [member for base in reversed(model.__mro__) for member in vars(base).values()]
    return [member for member in members if isinstance(member, FunctionType) and hasattr(member, "is_rule")]


def validate(model: type[M], given: Any) -> M:
    """Build a model from parsed JSON, or raise a BadRequest that lists the mistakes."""

    def mistakes_of(error: ValidationError) -> list[Mistake]:
        return with_strays_moved(mistakes_in(error, _TYPE_NAMES), model.wire_names())

    def find_mistakes(request: Any) -> list[Mistake]:
        try:
            model.model_validate(request)
        except ValidationError as error:
            return mistakes_of(error)
        return []

    try:
        valid = model.model_validate(given)
    except ValidationError as error:
        raise refusal(given, mistakes_of(error), find_mistakes, model.reads_csv) from None
    vars(valid)["as_given"] = given
    return valid
