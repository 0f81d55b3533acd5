"""Reads the Delta tables that the app has written, with no help from the app."""

from decimal import Decimal

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder


def read_delta(folder):
    """Return the rows of a local table as deltalake reads them, or None if there is no table."""
    if not list(folder.glob("_delta_log/*.json")):
        return None
    return pa.table(QueryBuilder().register("t", DeltaTable(folder)).execute("select * from t").read_all()).to_pylist()


def comparable(rows):
    """Return rows in one order and one spelling. SQLite keeps a decimal as it was sent, and Delta pads it."""

    def text(value):
        return f"{value.normalize():f}" if isinstance(value, Decimal) else None if value is None else str(value)

    return rows and sorted(
        ({name: text(value) for name, value in row.items()} for row in rows), key=lambda row: repr(sorted(row.items()))
    )
