"""Drops and hashes the fields of a table's block, and leaves every other column with its type."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from factotum.core.records import ColumnRecords
from factotum.core.text.paths import FieldPath
from factotum.table import native
from factotum.table.block import ColumnBlock
from factotum.table.protection import Protection, Treatment


def protect_block(block: ColumnRecords, protection: Protection) -> ColumnBlock:
    assert isinstance(block, ColumnBlock)
    columns = _protect_members(block.columns, (), protection)
    types = {name: found for name, found in block.types.items() if protection.treatment_of((name,)) is Treatment.KEEP}
    protection.count_sightings(len(block))
    return replace(block, columns=columns, types=types)


def _protect_members(members: dict[str, Any], keys: FieldPath, protection: Protection) -> dict[str, Any]:
    kept = (name for name in members if protection.treatment_of((*keys, name)) is not Treatment.DROP)
    protected = {name: _protect(members[name], (*keys, name), protection) for name in kept}
    return {name: values for name, values in protected.items() if values is not None}


def _protect(values: Any, keys: FieldPath, protection: Protection) -> Any:
    """Return a column with its fields treated, or None for a struct that has lost all its members."""
    if isinstance(values, list):
        return protection.protect(values, keys)
    if native.has_maps(values.type):  # a map's keys are fields, which its type does not show
        plain = native.to_list(values)
        return values if (protected := protection.protect(plain, keys)) == plain else protected
    if pa.types.is_struct(values.type):
        before = dict(zip(values.type.names, values.flatten(), strict=True))
        members = _protect_members(before, keys, protection)
        if all(members.get(name) is member for name, member in before.items()):
            return values
        return (
            pa.StructArray.from_arrays(list(members.values()), list(members), mask=values.is_null())
            if members
            else None
        )
    if native.is_list(values.type):
        lists = pa.concat_arrays([values]).cast(pa.list_(values.type.value_field))
        elements = _protect(unchanged := lists.values, keys, protection)
        if elements is unchanged or elements is None:
            return values if elements is unchanged else None
        return pa.ListArray.from_arrays(lists.offsets, elements, mask=lists.is_null())
    if protection.treatment_of(keys) is not Treatment.HASH:
        return values
    return pa.array(list(map(protection.hash_value, native.to_list(values))), pa.string())
