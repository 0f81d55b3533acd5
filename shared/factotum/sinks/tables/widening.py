"""Says which type a new column gets, and when a column that the app created may grow."""

from factotum.table.columns import Column
from factotum.table.table import Table
from factotum.table.values.types import EXACT_NUMBERS, INTEGERS, DataType, Kind

CREATED = "created"  # the ledger's entry for the columns that the app created
_ROOM_FOR_PLACES = 10


def first_type(source: Column) -> DataType:
    return source.data_type(_ROOM_FOR_PLACES)


def wider_type(current: DataType, data: Table, source: Column) -> DataType | None:
    """Return the type that a column needs for a field's values, if it needs another and would lose nothing by it."""
    if source.declared and source.declared.name == current.name:  # saves a pass over the rows for each such column
        return None
    if not (found := data.find_misfit(source, current, _ROOM_FOR_PLACES)):
        return None
    wider = source.declared or found.wider
    return wider if _loses_nothing(current, wider) else None


def _loses_nothing(current: DataType, wider: DataType) -> bool:
    """Say whether every stored value survives the change.

    A decimal never becomes text, which would show zeros that were never sent.
    """
    if wider.kind is Kind.STRING:
        is_longer = current.kind is Kind.STRING and 0 < (current.length or 0) < (wider.length or 2**31)
        return is_longer or current.kind in (Kind.BOOLEAN, *INTEGERS)
    if current.kind not in EXACT_NUMBERS or wider.kind not in EXACT_NUMBERS:
        return False
    if wider.kind in INTEGERS:
        return (current.kind, wider.kind) == (Kind.INT32, Kind.INT64)
    return wider.scale >= current.scale  # the table refuses if a stored number has too many whole digits
