"""Filters records, and drops or hashes their fields, before any sink, sample or reject sees them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import BeforeValidator, Field

from factotum.clients.secrets.lookup import SecretOnly, read_hash_key
from factotum.contracts.source import SourceInfo
from factotum.core.advice import allowing
from factotum.core.codes import Code
from factotum.core.errors import Failure, as_bad_request, bad_request
from factotum.core.records import ColumnRecords
from factotum.core.request.fields import comma_separated
from factotum.core.request.model import Model, rule
from factotum.core.request.placeholders import Placeholders
from factotum.core.request.spelling import normalized_name
from factotum.core.run import Run
from factotum.core.text.exact import Json
from factotum.core.text.paths import FieldPath
from factotum.flows.named_fields import NamedFields
from factotum.table.conditions import Condition, parse_condition
from factotum.table.filtering import RecordFilter
from factotum.table.names import names_field
from factotum.table.parts import PARENTS, BatchRole, SourcePart
from factotum.table.protection import Protection, Treatment, keyed_hash
from factotum.table.shape import SinkShape

_FieldNames = Annotated[tuple[str, ...], BeforeValidator(comma_separated), Field(max_length=1000)]


class ShapingSettings(Model):
    """The settings that change the records themselves, and so hold for every sink."""

    synonyms: ClassVar = {"excludeColumns": "dropColumns", "removeColumns": "dropColumns"}

    where: Condition = None
    """Keep only the records that meet this [condition](shaping.md#keeping-some-rows)."""
    drop_columns: _FieldNames = ()
    """Fields to [keep out](shaping.md#personal-data) of every sink: names, paths, or globs such as `*email*`."""
    hash_columns: _FieldNames = ()
    """Fields to replace by a keyed hash, named in the same way."""
    hash_key: SecretOnly | None = None
    """The secret for `hashColumns`, which its owner has tagged `hash-key`."""

    @classmethod
    def is_blank(cls, key: str, value: Any) -> bool:
        """Say whether a value counts as not given. A blank `where` does not, since every record would then be kept."""
        return normalized_name(key) != "where" and super().is_blank(key, value)

    @rule
    def _check_hash_key(self) -> Iterator[str]:
        if bool(self.hash_columns) != bool(self.hash_key):
            yield 'hashColumns and hashKey go together, as in "hashColumns": ["email"], "hashKey": {"secretName": "pseudonyms"}'

    @property
    def protected_names(self) -> tuple[str, ...]:
        return (*self.drop_columns, *self.hash_columns)

    def drops(self, field: str) -> bool:
        return any(names_field(name, (field,)) for name in self.drop_columns)

    def protection(
        self, shapes: Sequence[SinkShape], hash_text: Callable[[str], str] = str, own: FieldPath = ()
    ) -> Protection:
        """Return what drops and hashes the fields. To hash a column is to hash every field that fills it."""
        hashed = {
            name: {field for shape in shapes for field in shape.spellings(name) | shape.sources_of(name)}
            for name in self.hash_columns
        }
        dropped = {name: shapes[0].spellings(name) for name in self.drop_columns}
        return Protection({Treatment.DROP: dropped, Treatment.HASH: hashed}, hash_text, own)


class Shaped(NamedTuple):
    kept: Sequence[Any]
    filtered: Sequence[Any]


class Shaper:
    """Applies a request's `ShapingSettings` to one read. With none of them, it changes nothing."""

    def __init__(self, run: Run, settings: ShapingSettings, shapes: Sequence[SinkShape], source: SourceInfo) -> None:
        """`shapes` has the request's own shape, and then that of each sink."""
        self._report, self._settings, self._rows_filtered = run.report, settings, 0
        self.named_fields = NamedFields(run, source)
        changes = source.changes
        if settings.where and changes and not changes.are_whole_rows:
            raise bad_request(
                "This source sends only the fields that change, so where cannot test a change. Leave where out, and filter in a view."
            )
        with as_bad_request("where:"):
            terms = parse_condition(settings.where or {}, Placeholders.of(run.identity))
        self._filter = RecordFilter(terms, shapes[0], changes.removal_field if changes else None)
        key, masks = read_hash_key(run, settings.hash_key) if settings.hash_key else b"", run.secrets.masks

        def hash_text(text: str) -> str:  # a value may be a secret too, such as the user's name, and have been masked
            return keyed_hash(key, masks.restored(text) if masks.were_made else text)

        own = (changes.removal_field,) if changes else ()
        self._protection = settings.protection(shapes, hash_text, own)
        self._key_mark = keyed_hash(key, "the mark of a hashKey")[:16]
        run.secrets.hides_data = bool(settings.protected_names)

    @property
    def reply_fields(self) -> Json:
        return {"rowsFiltered": self._rows_filtered} if self._settings.where else {}

    def hash_mark(self, keys: FieldPath) -> str:
        """Return a text that identifies the key with which a field is hashed, or "" if the field is not hashed."""
        return self._key_mark if keys and self._protection.treatment_of(keys) is Treatment.HASH else ""

    def apply(self, records: Sequence[Any], part: SourcePart) -> Shaped:
        """Filter and protect a batch. `where` tests the values as they came."""
        settings, count = self._settings, len(records)
        filtered: Sequence[Any] = ()
        if settings.where and part.role not in PARENTS:
            records, filtered = self._filter.split(records, part)
            self._rows_filtered += len(filtered) if part.role is BatchRole.ROWS else 0
            self.named_fields.note(settings.where, self._filter.sightings, count, part.path)
            self._filter.sightings.clear()
        kept = self._protected(records)
        if part.role not in PARENTS:  # a parent has only some of the fields
            self.named_fields.note(settings.protected_names, self._protection.sightings, len(kept), part.path)
        shaped = Shaped(kept, self._protected(filtered))
        self._protection.sightings.clear()
        return shaped

    def _protected(self, records: Sequence[Any]) -> Sequence[Any]:
        if not self._settings.protected_names:
            return records
        if not isinstance(records, ColumnRecords):
            return self._protection.apply(records)
        from factotum.table.protected_blocks import protect_block  # loads Arrow

        self._refuse_repeated_heading(records.names)
        return protect_block(records, self._protection)

    def _refuse_repeated_heading(self, names: Sequence[str]) -> None:
        """Raise if a protected heading may have come twice, since a reader numbers the second one."""
        kept = {name for name in names if self._protection.treatment_of((name,)) is Treatment.KEEP}
        for name in kept:
            heading, _, number = name.rpartition("_")
            if number.isdecimal() and heading in names and heading not in kept:
                message = (
                    f"{name} may be the heading {heading} again, and would be written as it is. Name it too in dropColumns or hashColumns. If it is another field, add "
                    + allowing(Code.FIELD_REPEATED)
                    + "."
                )
                self._report.fail_unless_allowed(Failure(Code.FIELD_REPEATED, message))
