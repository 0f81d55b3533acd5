"""Maps the app's types to Arrow's."""

import pyarrow as pa

from factotum.table.values.types import TIMES, DataType, Kind

_PLAIN_TYPES = {
    Kind.STRING: pa.string(),
    Kind.BOOLEAN: pa.bool_(),
    Kind.INT32: pa.int32(),
    Kind.INT64: pa.int64(),
    Kind.DOUBLE: pa.float64(),
    Kind.DATE: pa.date32(),
}
_PLACES = {"ms": 3, "us": 6, "ns": 9}


def arrow_type(data_type: DataType) -> pa.DataType:
    """Return the Arrow type that holds a type's values."""
    if data_type.kind is Kind.DECIMAL:
        return pa.decimal128(data_type.precision, data_type.scale)
    if data_type.kind in TIMES:
        needed = _PLACES["us"] if data_type.places is None else data_type.places
        unit = next(unit for unit, places in _PLACES.items() if places >= needed)
        return pa.timestamp(unit, "UTC" if data_type.kind is Kind.DATETIMEOFFSET else None)
    return _PLAIN_TYPES[data_type.kind]
