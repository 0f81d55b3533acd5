"""Matches a request's keys to a model's, and gives advice for the keys that the model does not know."""

import difflib
import functools
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from factotum.core.advice import Advice, Fix, Moved, about
from factotum.core.request.habits import (
    LEAVE_OUT,
    AdviceByKeys,
    GivenKey,
    KeyAdvice,
    not_supported,
    one_level_up,
)
from factotum.core.request.mistakes import Mistake
from factotum.core.request.spelling import normalized_name

_FINAL_NUMBER = re.compile(r"\d+$")  # as in sink2
_OF_SINK = re.compile(r"(?i:sink|dest|destination|target|output)(?:[_-]|(?=[A-Z]))(.{3,})")  # as in sinkContainer
_CLOSE_IN_SPELLING = 0.8
_MOST_UNKNOWN = 50
_MOST_LISTED = 8
# ADF keeps an activity's and a dataset's settings under these, and people a sink's.
_GROUPS = re.compile(r"source|dataset|(type)?properties|(store|format|upsert)settings|location|sql|blob")
# These tune or describe ADF's own work, and change no row.
_ONLY_FOR_ADF = re.compile(
    r"enablestaging|stagingsettings|parallelcopies|dataintegrationunits|maxconcurrentconnections|writebatchsize"
    r"|partition(option|settings)|usetempdb|interimschemaname|sqlwriterusetablelock|disablemetricscollection"
    r"|validatedataconsistency|blocksizeinmb|dependson|userproperties|annotations|description"
)
_ALSO_IN_A_SINK = ("url", "siteUrl", "storageAccount", "container", "folderPath", "fileName", "connection", "table")
_COMMON_KEYS = (
    *("url", "route", "connection", "table", "query", "storageAccount", "container", "siteUrl", "folderPath"),
    *("fileName", "sink", "writeBehavior", "keys", "type", "token", "cursorField", "parameter", "path", "auth"),
    *("wildcardFileName", "select", "filter", "params", "columns", "incremental"),
)


@dataclass
class RequestKeys:
    """Matches the given keys to a model's keys, and explains those that it does not know.

    A key that was clearly meant as a known key keeps its value, so that the value is checked too.
    """

    known: Collection[str]
    synonyms: Mapping[str, str]  # what other tools call the known keys
    key_advice: AdviceByKeys
    advice_of_sinks: Callable[[str], str]
    values: dict[str, Any] = field(default_factory=dict)
    mistakes: list[Mistake] = field(default_factory=list)
    _unknown: dict[str, list[str]] = field(default_factory=dict)  # the unknown keys, by their advice
    _fixes: dict[str, Fix] = field(default_factory=dict)  # one for all the keys that have the same advice
    _in_groups: list[Mistake] = field(default_factory=list)  # these have no fix until their group is lifted

    @functools.cached_property
    def _known_by_name(self) -> dict[str, str]:
        return {normalized_name(key): key for key in self.known}

    @functools.cached_property
    def _known_by_synonym(self) -> dict[str, str]:
        return {normalized_name(other): key for other, key in self.synonyms.items() if key in self.known}

    def match(self, given: Mapping[str, Any]) -> None:
        """Fill `values` and `mistakes` from the given object."""
        self._match_keys(given)
        for advice, names in self._unknown.items():
            quoted = ", ".join(f"'{name[:100]}'" for name in names)
            text = f"unknown {'keys' if names[1:] else 'key'} {quoted}. {advice}"
            fields = tuple((name[:100],) for name in names)
            fixes = [self._fixes[advice]] if advice in self._fixes else []
            self.mistakes.append(Mistake(Advice(text, *fixes, fields=fields)))
        self.mistakes += self._in_groups

    def _match_keys(self, given: Mapping[str, Any]) -> None:
        """Keep the values of the known keys, and then explain the unknown keys."""
        unknown = {}
        for typed, value in given.items():
            if key := self._known_by_name.get(normalized_name(typed)):
                self._keep(key, value)
            else:
                unknown[typed] = value
        for typed in list(unknown)[:_MOST_UNKNOWN]:
            self._explain(GivenKey(typed, given))

    def _keep(self, key: str, value: Any) -> None:
        """Keep a value. Two spellings of one key are a mistake, unless one is blank or both agree."""
        earlier = self.values.get(key)
        if earlier in (None, ""):
            self.values[key] = earlier if value is None else value
        elif value not in (None, "", earlier):
            self.mistakes.append(Mistake(f"{key} is given twice, in different spellings" + about(key)))

    def _explain(self, key: GivenKey) -> None:
        """Choose the advice for an unknown key, from the most certain reading of the key to the least."""
        name = normalized_name(key.typed[:100])
        synonym_of = self._known_by_synonym.get(name)
        is_group = _GROUPS.fullmatch(name) and isinstance(key.value, dict)
        advice = self._advice_for(name)
        if callable(advice):
            advice = advice(key)
        elif synonym_of or is_group:
            advice = ""  # fixed advice is only for a key that means nothing here
        if advice:
            self._add_unknown(key.typed, advice)
            if any(fix.settings.get("sink") == Moved((key.typed,)) for fix in Advice(advice).fixes):
                self.values.setdefault("sink", key.value)
        elif is_group:
            self._lift_group(key)
        elif synonym_of:
            self._take_as(key, synonym_of, is_taken=synonym_of in self.values)
        elif said := self._advice_by_name(key, name):
            self._add_unknown(key.typed, said)
        elif meant := self._probable_key(name):
            self._take_as(key, meant)
        else:
            self._add_unknown(key.typed, self._list_keys())

    def _lift_group(self, key: GivenKey) -> None:
        """Advise lifting the keys out of a group, and check those keys as if they had been lifted."""
        self._add_unknown(key.typed, one_level_up(key, keeps_type="type" in self.known))
        group = RequestKeys(self.known, self.synonyms, self.key_advice, self.advice_of_sinks, self.values)
        group.match(key.value)
        self._in_groups += [Mistake(Advice(mistake.text).words) for mistake in group.mistakes]

    def _take_as(self, key: GivenKey, meant: str, is_taken: bool = False) -> None:
        """Advise renaming a key, and keep its value under the name that was meant."""
        also = " That is given too, so make one of the two." if is_taken else ""
        self._add_unknown(key.typed, Advice(f"Did you mean '{meant}'?{also}", Fix({meant: Moved((key.typed,))})))
        self.values.setdefault(meant, key.value)

    def _advice_by_name(self, key: GivenKey, name: str) -> str:
        """Return the advice for a key that only ADF needs, asks for what the app lacks, or is a sink's. Else ""."""
        if said := LEAVE_OUT if _ONLY_FOR_ADF.fullmatch(name) else not_supported(name):
            return LEAVE_OUT if key.is_off else said
        if "sink" in self.known and (of_sink := _OF_SINK.fullmatch(key.typed[:100])):
            inner = of_sink[1][0].lower() + of_sink[1][1:]
            return Advice("That goes in the sink.", Fix({"sink": {inner: Moved((key.typed,))}}))
        return self.advice_of_sinks(name)

    def _probable_key(self, name: str) -> str | None:
        """Return the known key that a name gives after the word "source", or is probably a typing error for."""
        known = self._known_by_name
        if meant := (known | self._known_by_synonym).get(name.removeprefix("source")):
            return meant
        close = difflib.get_close_matches(name, known, n=1, cutoff=_CLOSE_IN_SPELLING)
        # difflib misses swapped letters in a short key.
        swapped = [other for other in known if sorted(other) == sorted(name)]
        return next((known[other] for other in close + swapped), None)

    def _advice_for(self, name: str) -> KeyAdvice:
        """Return the advice for a key that another tool uses, or "". A subclass's advice comes before its bases'."""
        as_numbered = _FINAL_NUMBER.sub("2", name)
        entries = reversed(list(self.key_advice.items()))
        return next((advice for keys, advice in entries if as_numbered in map(normalized_name, keys.split())), "")

    def _list_keys(self) -> str:
        """Name the known keys if they are few, and else the common ones."""
        if len(self.known) <= _MOST_LISTED:
            return f"Use: {', '.join(self.known)}."
        common = [key for key in _COMMON_KEYS if key in self.known][:_MOST_LISTED] or list(self.known)[:_MOST_LISTED]
        return f"Common keys are {', '.join(common)}. For the rest, see /api/openapi.json or `factotum run <Operation> --help`."

    def _add_unknown(self, typed: str, advice: str) -> None:
        """Note a key's advice. The advice's fix also removes the key, and joins the fixes of keys with the same advice."""
        words = Advice(advice).words
        self._unknown.setdefault(words, []).append(typed)
        for fix in Advice(advice).fixes:
            earlier = self._fixes.get(words, Fix({})).settings
            own = {"sink": {typed: Moved((typed,))}} if fix.settings == {"sink": {}} else fix.settings
            if all(isinstance(settings.get("sink"), dict) for settings in (earlier, own)):
                own = {"sink": earlier["sink"] | own["sink"]}
            elif earlier.keys() & own.keys() or typed in earlier | own:
                continue  # two keys for one setting: the second must stay, and be refused
            self._fixes[words] = fix._replace(settings=earlier | own | {typed: None})


def with_strays_moved(mistakes: list[Mistake], own_keys: Collection[str]) -> list[Mistake]:
    """Give a fix to each unknown key of a sink that is one of the request's `own_keys`."""
    known = {normalized_name(key): key for key in own_keys if key not in _ALSO_IN_A_SINK}
    found = []
    for mistake in mistakes:
        advice = Advice(mistake.text).inside(mistake.where)
        is_unplaced = mistake.where[:1] == ("sink",) and not advice.fixes
        strays = {known.get(normalized_name(str(keys[-1])), ""): keys for keys in advice.fields if is_unplaced}
        if strays.pop("", None) or not strays:  # the mistake is about other keys too
            found.append(mistake)
        if strays:
            text = f"give {', '.join(strays)} at the top of the request, and not in the sink"
            fix = Fix({key: Moved(keys) for key, keys in strays.items()})
            found.append(Mistake(Advice(text, fix, fields=tuple(strays.values()))))
    return found
