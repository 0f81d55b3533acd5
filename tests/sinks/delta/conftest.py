import uuid

import pytest

import factotum
from tests.delta_support import clickhouse as clickhouse
from tests.table_support import Feed


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "table.delta"


@pytest.fixture
def load(serve, folder):
    """A function that loads records into the table in `folder`, by default with an upsert by `id`, and returns the output."""
    feed = Feed(None, serve)

    def load(records, behavior="upsert", request=None, **settings):
        sink = {"folderPath": folder, "writeBehavior": behavior} | ({"keys": "id"} if behavior == "upsert" else {})
        options = ({"runId": uuid.uuid4().hex} if behavior == "append" else {}) | (request or {})
        reply = factotum.run("ExportApi", feed.request(records, sink | settings, **options))
        return reply["outputs"][0] if reply.get("outputs") else reply

    def refused(*arguments, **settings):
        with pytest.raises(factotum.Error) as raised:
            load(*arguments, **settings)
        return f"{raised.value.code}: {raised.value}"

    load.refused, load.server = refused, feed.server
    return load
