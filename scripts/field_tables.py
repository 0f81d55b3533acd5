"""Rewrites the tables in docs/ from the request models and the error codes. Run it with the development Python."""

import importlib
import json
import re
import sys
from pathlib import Path

from factotum.core.request.model import Model

ROOT = Path(__file__).resolve().parent.parent
# <!-- fields: module.Model, less module.Base --> names a model, and the bases whose fields another table lists.
_TABLE = re.compile(r"(<!-- fields: (.*?) -->\n)(?:\|.*\n)*")
_CODES = re.compile(r"(<!-- codes: (all|allow) -->\n)(?:\|.*\n)*")


def _model(name: str) -> type[Model]:
    module, _, attribute = name.rpartition(".")
    model: type[Model] = getattr(importlib.import_module(f"factotum.{module}"), attribute)
    return model


def _table(match: re.Match[str]) -> str:
    model, *bases = map(_model, match[2].split(", less "))
    rows = ["| Field | Default | Meaning |", "|---|---|---|"]
    for field, (key, meaning) in zip(model.model_fields.values(), model.meanings().items(), strict=True):
        if meaning and not any(base.meanings().get(key) for base in bases):
            shown = isinstance(field.default, bool | int | str) and field.default != ""
            default = "required" if field.is_required() else f"`{json.dumps(field.default)}`" if shown else ""
            rows.append(f"| `{key}` | {default} | {' '.join(meaning.split())} |")
    return match[1] + "\n".join(rows) + "\n"


def _codes(match: re.Match[str]) -> str:
    catalogue = sorted(importlib.import_module("factotum.core.codes").Code)
    if match[2] == "allow":
        rows = ["| Code | You accept that |", "|---|---|"]
        rows += [f"| `{code}` | {code.when_allowed} |" for code in catalogue if code.when_allowed]
    else:
        rows = ["| Code | Status | `allow` | Meaning |", "|---|---|---|---|"]
        for code in catalogue:
            statuses = " or ".join(map(str, code.statuses))
            rows.append(f"| `{code}` | {statuses} | {'yes' if code.when_allowed else ''} | {code.meaning} |")
    return match[1] + "\n".join(rows) + "\n"


def refreshed(text: str) -> str:
    return _CODES.sub(_codes, _TABLE.sub(_table, text))


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT / "shared"))
    for page in (ROOT / "docs").glob("*.md"):
        page.write_text(refreshed(page.read_text("utf-8")), "utf-8", newline="\n")
