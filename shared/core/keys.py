"""The keys of one object of a request: which were meant, and what to say of the rest."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from shared.core.mistakes import Mistake

_WORD_SEPARATOR = re.compile(r"[\s_-]")
_FINAL_NUMBER = re.compile(r"\d+$")  # as in sink2
_CLOSE_IN_SPELLING = 0.8
_MOST_UNKNOWN = 50
# ADF keeps an activity's and a dataset's settings under these.
_ADF_GROUPS = ("source", "typeproperties", "storesettings", "formatsettings", "location", "upsertsettings")


def normalized_name(name: str) -> str:
    return _WORD_SEPARATOR.sub("", name).lower()


def overlaid(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    """However their keys are spelt."""
    overridden = set(map(normalized_name, above))
    return {key: value for key, value in below.items() if normalized_name(key) not in overridden} | above


@dataclass
class Keys:
    """Sorts out what was given. A key that was plainly meant for another is kept, so that its value is checked too."""

    known: Iterable[str]
    synonyms: Mapping[str, str]  # what other tools call the known keys
    habits: Mapping[str, str]  # advice, by the space-separated keys that call for it
    values: dict[str, Any] = field(default_factory=dict)
    mistakes: list[Mistake] = field(default_factory=list)
    _unknown: dict[str, list[str]] = field(default_factory=dict)  # by the advice for them

    def sort_out(self, given: Mapping[str, Any]) -> None:
        self._take(given)
        for advice, names in self._unknown.items():
            quoted = ", ".join(f"'{name[:100]}'" for name in names)
            self.mistakes.append(Mistake(f"unknown {'keys' if names[1:] else 'key'} {quoted}. {advice}"))

    def _take(self, given: Mapping[str, Any]) -> None:
        spelt = {normalized_name(key): key for key in self.known}
        unknown = {}
        for typed, value in given.items():
            if key := spelt.get(normalized_name(typed)):
                self._keep(key, value)
            else:
                unknown[typed] = value
        for typed in list(unknown)[:_MOST_UNKNOWN]:
            self._explain(typed, unknown[typed], spelt)

    def _keep(self, key: str, value: Any) -> None:
        earlier = self.values.get(key)
        if earlier in (None, ""):
            self.values[key] = earlier if value is None else value
        elif value not in (None, "", earlier):
            self.mistakes.append(Mistake(f"{key} is given twice, in different spellings"))

    def _explain(self, typed: str, value: Any, spelt: dict[str, str]) -> None:
        name = normalized_name(typed[:100])
        synonyms = {normalized_name(other): key for other, key in self.synonyms.items() if key in spelt.values()}
        if name in _ADF_GROUPS and isinstance(value, dict):
            self._note(typed, "Give the keys inside it directly, one level up.")
            self._take(value)
        elif name not in synonyms and (advice := self._habit(name)):
            self._note(typed, advice)
        elif meant := synonyms.get(name) or _nearest(name, spelt):
            is_taken = meant in self.values and name in synonyms
            self._note(
                typed, f"Did you mean '{meant}'?" + (" That is given too, so make one of the two." if is_taken else "")
            )
            self.values.setdefault(meant, value)
        else:
            self._note(typed, f"Use: {', '.join(spelt.values())}.")

    def _habit(self, name: str) -> str | None:
        as_numbered = _FINAL_NUMBER.sub("2", name)
        return next(
            (advice for keys, advice in self.habits.items() if as_numbered in map(normalized_name, keys.split())), None
        )

    def _note(self, typed: str, advice: str) -> None:
        self._unknown.setdefault(advice, []).append(typed)


def _nearest(name: str, spelt: dict[str, str]) -> str | None:
    close = difflib.get_close_matches(name, spelt, n=1, cutoff=_CLOSE_IN_SPELLING)
    swapped = [known for known in spelt if sorted(known) == sorted(name)]  # a slip that counts for much in a short key
    return next((spelt[known] for known in close + swapped), None)
