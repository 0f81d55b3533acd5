"""Defines the fields that name a load, and the hashes that identify a request with no name."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Annotated

from pydantic import AfterValidator

from factotum.contracts.sink import RequestHashes, Target, table_traits
from factotum.core.hashes import TUNING, given_fields, hash_of, identity, short_hash
from factotum.core.request.base import Request
from factotum.core.request.fields import LoadId, matching
from factotum.core.request.model import Model
from factotum.flows.loads.load import SourceIdentity
from factotum.upgrade.hashes import call_name_in_0_2

SHAPING_COLUMNS = {"dropColumns", "hashColumns", "hashKey", "columnNames"}
NAMING = {"loadName", "loadId"}
SINK_SETTINGS = {"autoCreate", "partialRecords", "parentKeys", "deleteMissing", "columnTypes", "encodingName"}
SINK_SETTINGS |= {"replaceWhere", "deleteWhere"}
# None of these decides which records there are, or where they go.
INCIDENTAL = (
    TUNING
    | NAMING
    | SINK_SETTINGS
    | {"runId", "runTime", "async", "dryRun", "failOnError", "allow", "reset", "minRows", "additionalColumns"}
    | {"checkTotal", "missingIsEmpty", "pagination", "secretVersion", "lookBack", "initialValue", "reconcileDays"}
    | {"responseFormat", "decimalSeparator", "sendFormat", "timeZone", "poll", "notFoundIsEmpty", "rowCap", "linkHosts"}
    | {"rejects"}
)
_OF_EVERY_SOURCE = {"where", "hashColumns", "hashKey"}  # with other hashes, the same rows would have other keys
GRAPH_CREDENTIALS = {"clientSecret", "clientCertificate"}  # tenantId says whose data it is
_NAME = r"(?!\.+$)[^/\\?#\x00-\x1f]{1,100}"  # it must fit in the path of a URL
_GIVE_A_NAME = "give a name such as orders-eu, of up to 100 characters and with no slash, ? or #"
_SECRET_NAME = re.compile(r'(?i)"secret_?name": "([^"]*)"')


class LoadNames(Model):
    load_name: Annotated[str, AfterValidator(lambda name: name.strip()), matching(_NAME, _GIVE_A_NAME)] | None = None
    """Names the [load](loads.md), so that its request can be edited. Letter case is ignored."""
    load_id: LoadId | None = None
    """Carry on the load that has this `loadId` in its reply or in a refusal. It confirms one edit to the source."""


def source_fields(request: Request, names: Collection[str]) -> dict[str, str]:
    """Hash each of these fields that the request gives. The names of secrets get a separate hash, as the sign-in."""
    texts = {
        name: json.dumps(value, sort_keys=True)
        for name, value in sorted(given_fields(request, only={*names, *_OF_EVERY_SOURCE}, without=INCIDENTAL).items())
    }
    secrets = [secret.lower() for text in texts.values() for secret in _SECRET_NAME.findall(text)]
    fields = {name: short_hash(_SECRET_NAME.sub("", text), 12) for name, text in texts.items()}
    return fields | ({"secrets": short_hash(repr(secrets), 12)} if secrets else {})


def claims_rows(targets: Sequence[Target]) -> bool:
    """Say whether any sink has `"deleteMissing": true`, and so remembers the rows that it delivered."""
    return any(table.claims_rows for table in table_traits(targets))


def full_read_id(records: str, targets: Sequence[Target]) -> str:
    """Return the id of an unnamed load that is not incremental.

    Its columns and its other sinks do not affect the id.
    """
    tables = [
        [*map(str.casefold, target.destination.values()), sorted(map(str.casefold, table.keys)), table.unroll_by or ""]
        for target in targets
        if (table := target.traits.table) and table.claims_rows
    ]
    return hash_of([records, sorted(tables)])


def request_hashes(
    request: Request, deciding: Collection[str], source: SourceIdentity, released_load: str
) -> RequestHashes:
    """Return a request's hashes. `deciding` has the fields that tell apart two calls with the same runId."""
    without = TUNING | {"columnTypes"}
    names = [identity(request, only=deciding, without=without), call_name_in_0_2(request, deciding, without)]
    has_run_time, unroll_by = request.run_time is not None, getattr(request, "unroll_by", None)
    return RequestHashes(
        source.id, source.part_ids, tuple(dict.fromkeys(names)), has_run_time, released_load, unroll_by
    )
