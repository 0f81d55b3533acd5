"""What a dry run shows: sample rows, their columns, a table to hold them and a Copy mapping."""

import re
from typing import Any

import orjson

from shared.core import exact, settings
from shared.core.run import Run
from shared.tables.columns import Column, Table, texts_of, values_of
from shared.tables.survey import MAX_PRECISION

SAMPLE_ROWS = 10
_TEXT_SIZES = (50, 100, 255, 500, 1000, 2000, 4000)
_ADF_TYPES = {"text": "String", "boolean": "Boolean", "integer": "Int64", "decimal": "Decimal"}


def preview(run: Run, table: Table, table_name: str) -> dict[str, Any]:
    rows = [row for batch in table.batches() for row in batch]
    columns = list(zip(table.columns, values_of(table.columns, rows), strict=True))
    types = {column.name: _sql_type(column, values) for column, values in columns}
    lines = ",\n".join(f"    {_quoted(name)} {sql_type} NULL" for name, sql_type in types.items())
    sample, room = [], settings.reply_limit() // 4
    for index in range(min(SAMPLE_ROWS, len(rows))):
        row = exact.encode({column.name: _redacted(run, values[index]) for column, values in columns})
        if (room := room - len(row)) > 0:
            sample.append(orjson.Fragment(row))
    run.warn(
        f"Nothing was written. Columns and types come from a sample of {len(rows)} rows, and later rows may differ."
    )
    mappings = [
        {"source": {"name": c.name, "type": _ADF_TYPES[c.field.kind]}, "sink": {"name": c.name}} for c in table.columns
    ]
    return {
        "sampleRows": sample,
        "columns": [
            {"name": c.name, "source": c.source, "type": c.field.kind, "sqlType": types[c.name]} for c in table.columns
        ],
        "createTable": f"CREATE TABLE {'.'.join(map(_quoted, re.sub(r'[][]', '', table_name).split('.')))} (\n{lines}\n);"
        if types
        else None,
        "translator": {"type": "TabularTranslator", "typeConversion": True, "mappings": mappings},
    }


def _redacted(run: Run, value: Any) -> Any:
    text = exact.as_text(value)
    return value if run.redact(text) == text else run.redact(text)


def _quoted(name: str) -> str:
    return f'"{name.replace(chr(34), chr(34) * 2)}"' if "]" in name else f"[{name}]"


def _sql_type(column: Column, values: list[Any]) -> str:
    if column.field.kind == "decimal":
        return f"decimal({MAX_PRECISION}, {column.field.scale})"
    if column.field.kind != "text":
        return "bit" if column.field.kind == "boolean" else "bigint"
    longest = max((len(text) for text in texts_of(values, column.field) if text), default=_TEXT_SIZES[-1] // 2)
    # Twice the longest seen, since this is only a sample.
    return f"nvarchar({next((size for size in _TEXT_SIZES if size >= 2 * longest), 'max')})"
