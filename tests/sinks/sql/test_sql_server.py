"""The real mssql-python driver against the TDS stand-in, and at the end what only a real server can show."""

import functools
import json
import os
import re
import sys
import uuid
from decimal import Decimal

import pytest
import requests
from sqlalchemy.dialects import mssql

from factotum.core.text import exact
from factotum.sinks.sql import claims, schema
from factotum.sinks.sql.deletes import removals
from factotum.sinks.sql.dialects.registry import dialect_named
from factotum.table.casts import BadValue
from factotum.table.cells import Cells
from sandbox.delta import GroupChanges
from sandbox.tds import COMMIT, LOGIN, PASSWORD, USER, SqlError, SqlServer
from sandbox.tls import make_tls
from tests.app.test_app import factotum
from tests.support import DATABASES
from tests.table_support import order

pytestmark = pytest.mark.slow

OP = "ExportApi"
SINK = {"connection": "dw", "table": "Staging.Items"}
BEHAVIORS = {"replace": {"writeBehavior": "replace"}, "upsert": {"writeBehavior": "upsert", "keys": "id"}}
LONG_TEXT = 'Łódź 😀 "quoted" \\ \n' * 1000
GUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
# A column's type, a value, what is sent for it, and the type that OPENJSON reads it as.
EXACT = [
    ("bigint", 2**63 - 1, 2**63 - 1, "bigint"),
    ("tinyint", 255, 255, "bigint"),
    ("decimal(38, 10)", Decimal(f"{'9' * 28}.0123456789"), f"{'9' * 28}.0123456789", "decimal(38, 10)"),
    ("decimal(38, 10)", Decimal("1E-10"), "0.0000000001", "decimal(38, 10)"),
    ("decimal(9, 2)", Decimal(f"100.{'0' * 40}"), "100", "decimal(38, 2)"),
    ("money", Decimal("-922337203685477.5808"), "-922337203685477.5808", "decimal(19, 4)"),
    ("float", Decimal("0.30000000000000004"), 0.30000000000000004, "float"),
    ("real", Decimal("0.1"), 0.1, "float"),
    ("bit", True, True, "bit"),
    ("nvarchar(max)", LONG_TEXT, LONG_TEXT, "nvarchar(max)"),
    ("nvarchar(5)", "", "", "nvarchar(max)"),
    ("varchar(5)", "007 €", "007 €", "nvarchar(max)"),
    ("ntext", "Łódź", "Łódź", "nvarchar(max)"),
    ("xml", '<?xml version="1.0" encoding="utf-8"?><a>Łódź</a>', "<a>Łódź</a>", "nvarchar(max)"),
    ("uniqueidentifier", GUID.upper(), GUID, "uniqueidentifier"),
    ("date", "0001-02-03", "0001-02-03", "date"),
    ("time(3)", "23:59:59.999", "23:59:59.999", "time(7)"),
    ("datetime", "2026-01-02 03:04:05.123", "2026-01-02T03:04:05.123", "datetime2(7)"),
    ("smalldatetime", "2079-06-06T23:59Z", "2079-06-06T23:59:00", "datetime2(7)"),
    ("datetime2", "2026-01-02T01:00:00.1234567+01:00", "2026-01-02T00:00:00.1234567", "datetime2(7)"),
    ("datetimeoffset", "2026-01-02T00:00:00.1234567+05:45", "2026-01-02T00:00:00.1234567+05:45", "datetimeoffset(7)"),
    ("varbinary(9)", None, None, "varbinary(max)"),
]
EXACT_COLUMNS = "id int, " + ", ".join(f"f{index} {kind}" for index, (kind, *_) in enumerate(EXACT))
EXACT_RECORD = {"id": 1} | {f"f{index}": value for index, (_, value, *_) in enumerate(EXACT)}
ODD_NAMES = ["odd name; --", "a]b", "what?", "100%", "a%%b", "%(rows)s", ":x", "it's", '"$.q"', "row_no", "Łódź"]
ODD_NAMES += ["__[POSTCOMPILE_x]", "__[SCHEMA_x]", "%(_1)s"]
TEMPORAL_COLUMNS = (
    "id int PRIMARY KEY, ValidFrom datetime2 GENERATED ALWAYS AS ROW START NOT NULL, "
    "ValidTo datetime2 GENERATED ALWAYS AS ROW END HIDDEN NOT NULL, PERIOD FOR SYSTEM_TIME (ValidFrom, ValidTo)"
)
NOT_OPENED = SqlError(4060, "Cannot open database.", 11, then=SqlError(18456, "Login failed.", 14))
MASK = "MASKED WITH (FUNCTION = 'default()')"
REPEATED_KEYS = r"HAVING count"  # the stand-in keeps no rows, so it must be told that keys repeat
each_behavior = pytest.mark.parametrize("behavior", BEHAVIORS)


@pytest.fixture
def server(world, monkeypatch):
    with SqlServer(world.tls, world.tokens) as server:
        monkeypatch.setenv("SQL_CONNECTION_DW", server.connection_string)
        yield server


@pytest.fixture
def load(direct, api, server):
    """Gives the reply, having made a table with these columns."""

    def load(columns, records, behavior="replace", /, **sink):
        if columns:
            server.catalog.create(f"CREATE TABLE Staging.Items ({columns})")
        request = {"url": api(exact.encode(records)).url, "pagination": "none"}
        return direct.post(OP, request | {"sink": SINK | BEHAVIORS[behavior] | sink}).json()

    return load


def inserts(server):
    return [statement for statement in server.committed if "OPENJSON" in statement.text]


def rows_sent(server):
    """Without the number that orders them."""
    return [row[1:] for statement in inserts(server) for row in json.loads(*statement.arguments)]


def parses(statement):
    """Say whether a statement is valid T-SQL. Statements that differ only in the numbers of names are parsed once."""
    return _parses(re.sub(r"(staging_|\[ix_)[\w]+", r"\1n", statement))


@functools.cache
def _linter():
    import sqlfluff.core  # slow to import, and few tests need it

    return sqlfluff.core.Linter(config=sqlfluff.core.FluffConfig(overrides={"dialect": "tsql", "templater": "raw"}))


@functools.cache
def _parses(statement):
    # sqlfluff knows neither the escape for a bracket, nor that the catalogue has columns named definition.
    parsed = _linter().parse_string(statement.replace("]]", "_").replace(".definition", ".[definition]"))
    return not parsed.violations


def test_the_app_signs_in_with_its_token_or_a_sql_login(load, server, world, monkeypatch):
    assert load("id int", [{"id": 1}])["ok"]
    assert {login.token in world.tokens.issued for login in server.logins} == {True}
    server.logins.clear()
    monkeypatch.setenv("SQL_CONNECTION_DW", f"{server.connection_string};User ID={USER};Password={{{PASSWORD}}}")
    assert load("id int", [{"id": 1}])["ok"]
    assert {(login.user, login.token) for login in server.logins} == {(USER, None)}
    monkeypatch.setenv("SQL_CONNECTION_DW", f"{server.connection_string};User ID={USER};Password=wrong")
    server.logins.clear()
    assert (load("id int", [{"id": 1}])["error"]["code"], len(server.logins)) == ("SqlAccessDenied", 1)


def test_no_token_goes_to_a_server_whose_certificate_is_not_trusted(load, world, tmp_path, monkeypatch):
    with SqlServer(make_tls(tmp_path), world.tokens) as stranger:
        monkeypatch.setenv("SQL_CONNECTION_DW", stranger.connection_string)
        assert "certificate" in load(None, [{"id": 1}])["error"]["message"]
    assert stranger.logins == []


@each_behavior
def test_nulls_cost_no_more_requests_or_bytes_than_values(load, server, behavior):
    def cost(value, count=900):
        requests, size = server.requests, server.bytes
        records = [{"id": n, "a": value, "b": value, "c": value} for n in range(count)]
        assert load("id int, a int, b int, c int", records, behavior)["ok"]
        return server.requests - requests, server.bytes - size

    cost(1, count=1)  # creates the ledger
    (requests_for_values, bytes_for_values), (requests_for_nulls, bytes_for_nulls) = cost(10_000), cost(None)
    assert requests_for_nulls == requests_for_values
    assert bytes_for_nulls <= bytes_for_values
    assert [len(statement.arguments) for statement in inserts(server)] == [1, 1, 1]


@each_behavior
def test_every_value_is_sent_exactly_and_read_as_a_type_that_holds_it(load, server, behavior):
    assert load(EXACT_COLUMNS, [EXACT_RECORD, {"id": 2}], behavior)["ok"]
    full, empty = (row[1 : len(EXACT) + 1] for row in rows_sent(server))
    assert (full, empty) == ([sent for _, _, sent, _ in EXACT], [None] * len(EXACT))
    read_as = re.findall(r"v\d+ (\w+(?:\([^)]*\))?) '", inserts(server)[0].text)
    assert read_as[1 : len(EXACT) + 1] == [kind for *_, kind in EXACT]


def test_rows_keep_their_order_and_those_without_a_field_get_its_default(load, server):
    records = [{"id": 3, "kind": "a"}, {"id": 1, "kind": None}, {"id": 2}, {}]
    assert load("row int IDENTITY, id int DEFAULT 0, kind varchar(9) DEFAULT 'plain'", records)["ok"]
    assert [row[:3] for row in rows_sent(server)] == [[3, "a", 1], [1, None, 2], [2, None, 3], [None, None, 4]]
    texts = [statement.text for statement in server.committed]
    assert [text.split(" WHERE")[0].partition("SET ")[2] for text in texts if text.startswith("UPDATE [#")] == [
        "c0=(0)",
        "c1=('plain')",
    ]
    assert ["ORDER BY" in text for text in texts if text.startswith("INSERT INTO [Staging].[Items]")] == [True]


@each_behavior
def test_odd_names_reach_the_server_as_they_are(load, server, behavior):
    record = {"id": 1} | dict.fromkeys(ODD_NAMES, "x")
    assert load(None, [record], behavior, autoCreate=True)["ok"]
    assert [column["name"] for column in server.catalog.tables["Staging", "Items"]] == list(record)
    filling = [one.text for one in server.committed if one.text.startswith("INSERT INTO [Staging].[Items]")]
    assert [name for name in ODD_NAMES if f"[{name.replace(']', ']]')}]" not in filling[0]] == []


def test_temporary_text_never_takes_the_collation_of_tempdb(load, server):
    columns = "id varchar(9) COLLATE Latin1_General_BIN2, doc xml"
    assert load(columns, [{"id": "a", "doc": "<a/>", "new": "b"}], "upsert", autoCreate=True)["ok"]
    create = "".join(one.text for one in server.committed if re.match(r"\s*CREATE TABLE \[?#", one.text))
    collations = re.findall(r"VARCHAR\(\w+\)(?: COLLATE (\w+))?", create)
    assert set(collations) == {"Latin1_General_BIN2", "DATABASE_DEFAULT"}
    assert "XML COLLATE" not in create


def test_every_statement_parses(direct, load, server, world, graph, monkeypatch):
    monkeypatch.setattr(removals, "has_rows", lambda *_: True)  # the stand-in keeps no rows, not even the ledger's
    assert load(None, [{"id": "a", "odd] name; --": "é", "n": Decimal("1.5"), "b": True}], autoCreate=True)["ok"]
    columns = "row int IDENTITY, id int, doc xml, kind varchar(9) DEFAULT 'plain'"
    assert load(columns, [{"id": 1, "doc": "<a/>", "kind": "k", "new": 1}, {"id": 2}], "upsert", autoCreate=True)["ok"]
    groups = GroupChanges()
    groups.put("g", displayName="G")
    groups.join("g", "a")
    world.graph.routes += groups.routes()
    sink = SINK | {"table": "Staging.Members", "writeBehavior": "upsert", "keys": "id,member_id", "autoCreate": True}
    for _ in ("everything", "changes"):
        request = {"route": "/groups", "select": "displayName,members", "incremental": True, "sink": sink}
        direct.ok("ExportGraph", request | {"allow": "TableBehind"})
        groups.leave("g", "a")
    texts = {statement.text for statement in server.statements}
    assert any("NVARCHAR(max)" in text and "NUMERIC(38, " in text for text in texts)
    assert [text for text in texts if not parses(text)] == []
    assert not parses("INSERT INTO t (a) SELECT FROM WHERE")


@pytest.mark.parametrize(
    ("kind", "value", "said"),
    [
        ("datetime2(0)", "2026-12-31T23:59:59.9Z", "precise"),
        ("datetimeoffset(3)", "2026-12-31T23:59:59.9999Z", "precise"),
        ("time(0)", "23:59:59.9", "precise"),
        ("datetime", "2026-01-01T00:00:00.001", "0, 3 or 7"),
    ],
)
def test_t9_a_value_that_the_server_would_change_is_red(load, server, kind, value, said):
    error = load(f"v {kind}", [{"v": value}])["error"]
    assert (error["code"], said in error["message"], inserts(server)) == ("ValueDoesNotFit", True, [])


@pytest.mark.parametrize(
    ("column_type", "value", "said"),
    [
        (mssql.DATETIME(), "2026-01-01T00:00:00.1233", "precise"),
        (mssql.DATETIME(), "1753-01-01T00:30:00+01:00", "1753"),
        (mssql.SMALLDATETIME(), "2079-06-07T00:00:00", "2079-06-06"),
        (mssql.SMALLDATETIME(), "2026-01-01T00:00:30", "precise"),
        (mssql.DATETIMEOFFSET(), "2026-01-01T00:00:00+15:00", "14 hours"),
        (mssql.MONEY(), Decimal("922337203685477.5808"), "922337203685477.5807"),
        (mssql.SMALLMONEY(), Decimal("214748.3648"), "214748.3647"),
        (mssql.MONEY(), Decimal("0.00001"), "4 decimal places"),
        (mssql.FLOAT(), Decimal("5E-324"), "zero"),
        (mssql.VARCHAR(9), "Łódź", "nvarchar"),
        (mssql.NVARCHAR(1), "😀", "length 2"),
        (mssql.TINYINT(), 256, "255"),
    ],
)
def test_the_limits_of_each_type(column_type, value, said):
    with pytest.raises(BadValue, match=said):
        dialect_named("mssql").cast_for(column_type)(Cells.of([value]))


def test_t9_period_columns_are_left_alone(load, server):
    assert load(TEMPORAL_COLUMNS, [{"id": 1, "ValidFrom": "2026-01-01T00:00:00Z"}])["ok"]
    assert rows_sent(server) == [[1]]


@pytest.mark.parametrize(
    ("when", "error", "code", "said"),
    [
        ("OPENJSON", SqlError(2627, "The duplicate key value is (40613).", 14), "SqlRefused", "40613"),
        ("OPENJSON", SqlError(547, "It conflicted with a constraint on column 'timeout'."), "SqlRefused", "timeout"),
        ("OPENJSON", SqlError(50000, "A trigger says no.", after_counts=2), "SqlRefused", "trigger says no"),
        ("OPENJSON", SqlError(229, "Die Berechtigung wurde verweigert.", 14), "SqlAccessDenied", "grant"),
        (LOGIN, SqlError(40615, "Client is not allowed to access the server.", 14), "SqlUnreachable", "firewall"),
    ],
)
def test_t8_an_error_that_will_not_pass_is_red_at_once(load, server, when, error, code, said):
    server.fail(when, error, times=1)
    failure = load("id int", [{"id": 1}])["error"]
    assert (failure["code"], said in failure["message"], inserts(server)) == (code, True, [])


@pytest.mark.parametrize(
    ("when", "error"),
    [
        ("OPENJSON", SqlError(1205, "Die Transaktion wurde als Opfer ausgewählt.", 13)),
        ("OPENJSON", SqlError(40197, "The service has encountered an error.", 20)),
        (LOGIN, SqlError(40613, "Die Datenbank ist zurzeit nicht verfügbar.", 17)),
        (LOGIN, NOT_OPENED),
        *(
            pytest.param(LOGIN, SqlError(number, "Try again."), marks=pytest.mark.slow)
            for number in (4060, 4221, 40143, 40540, 42108, 42109)
        ),
        ("test max support", SqlError(40197, "The service has encountered an error.", 20)),
        (COMMIT, SqlError(40501, "The service is busy.", 20)),
        (r"CREATE TABLE \S*factotum_ledger", SqlError(2714, "Das Objekt ist bereits vorhanden.")),
        (r"INSERT INTO \S*factotum_ledger", SqlError(2627, "Doppelter Schlüssel.", 14)),
    ],
)
def test_a_passing_error_is_tried_again(load, server, monkeypatch, when, error):
    monkeypatch.setattr("factotum.clients.sql.errors._RESUME_SECONDS", 0)
    server.fail(when, error, times=1)
    assert load("id int", [{"id": 1}])["ok"]
    assert (server.errors, rows_sent(server)) == ([error.number], [[1]])


def test_a_wrong_database_name_is_tried_again_and_then_named(load, server, monkeypatch):
    monkeypatch.setenv("SQL_CONNECTION_DW", f"{server.connection_string}x")
    error = load("id int", [{"id": 1}])["error"]
    assert (error["code"], len(server.logins)) == ("SqlAccessDenied", 3)
    assert "Check the database's name" in error["message"] and "Create a user" in error["message"]


def test_a_password_that_has_worked_in_this_run_is_tried_again(direct, api, server, monkeypatch):
    monkeypatch.setenv("SQL_CONNECTION_DW", f"{server.connection_string};User ID={USER};Password={{{PASSWORD}}}")
    source = api(lambda _: server.fail(LOGIN, NOT_OPENED, times=1) or [{"id": 1}])
    direct.ok(OP, {"url": source.url, "pagination": "none", "sink": SINK | BEHAVIORS["replace"] | {"autoCreate": True}})
    assert (server.errors, rows_sent(server)) == ([4060], [[1]])


def sent(server, start):
    return [one.text for one in server.committed if one.text.startswith(start)]


@pytest.fixture(params=["sent", pytest.param("parsed", marks=pytest.mark.slow)])
def unparsed(request):
    """Check that each word was sent, and list the statements with these words that are not valid T-SQL.

    The parser takes seconds, so only the slow case uses it.
    """

    def unparsed(server, *words):
        texts = {one.text for one in server.statements}
        assert [word for word in words if not any(word in text for text in texts)] == []
        to_parse = texts if request.param == "parsed" else ()
        return [text for text in to_parse if any(word in text for word in words) and not parses(text)]

    return unparsed


def refusal(reply, server):
    assert inserts(server) == []
    return "{code}: {message}".format(**reply["error"])


def test_a_masked_column_is_set_under_a_condition_and_never_read(load, server, unparsed):
    columns = f"id int {MASK}, pay int {MASK}, note int"
    assert load(columns, [{"id": 1, "pay": 5}, {"id": 2, "note": 1}], "upsert", partialRecords=True)["ok"]
    of_pay, of_note = sent(server, "UPDATE [Staging].[Items]")
    assert re.search(r"SET pay=\[#\w+\]\.c1 FROM .* WHERE .*absent, 2, 1\) <= '0'", of_pay)
    assert (of_pay.count("pay"), "pay" in of_note, unparsed(server, "UPDATE [Staging].[Items]")) == (1, False, [])


def test_a_masked_column_is_not_widened(load, server):
    assert load(None, [{"flag": True}], autoCreate=True)["ok"]
    memo = next(one for statement in server.committed for one in statement.arguments if '"columns"' in str(one))
    server.catalog.answers[r"(?s)^SELECT \S+\.memo.*'created'"] = [{"memo": memo}]
    assert load(f"flag bit {MASK}", [{"flag": "maybe"}], autoCreate=True)["error"]["code"] == "ValueDoesNotFit"
    assert load("flag bit", [{"flag": "maybe"}], autoCreate=True)["outputs"][0]["columnsWidened"] == ["flag"]


def test_masked_keys_are_not_copied_from_the_table(direct, server, world, graph):
    groups = GroupChanges()
    groups.put("g", displayName="G")
    groups.join("g", "a")
    world.graph.routes += groups.routes()
    server.catalog.create(f"CREATE TABLE Staging.Items (id nvarchar(9), member_id nvarchar(9) {MASK})")
    sink = SINK | {"writeBehavior": "upsert", "keys": "id,member_id"}
    request = {"route": "/groups", "select": "members", "incremental": True, "reset": True, "sink": sink}
    assert "GRANT UNMASK" in direct.fails("ExportGraph", request, 403)
    server.catalog.may_unmask = True
    direct.ok("ExportGraph", request)


@each_behavior
def test_rows_that_a_filter_hides_are_red_until_it_passes_them(load, server, behavior, unparsed):
    server.catalog.answers |= {"sys.security_predicates": [{"stored_rows": 3}], "count_big": [{"seen": 2}]}
    assert refusal(load("id int", [{"id": 1}], behavior), server).startswith("RowsHidden: ")
    assert unparsed(server, "sys.security_predicates", "TABLOCK") == []
    server.catalog.answers["count_big"] = [{"seen": 3}]
    assert load("id int", [{"id": 1}], behavior)["ok"]


def test_an_append_needs_to_see_no_rows(direct, api, server):
    server.catalog.answers |= {"sys.security_predicates": [{"stored_rows": 3}], "count_big": [{"seen": 2}]}
    sink = SINK | {"writeBehavior": "append", "autoCreate": True}
    direct.ok(OP, {"url": api([{"id": 1}]).url, "runId": uuid.uuid4().hex, "sink": sink})
    assert rows_sent(server) == [[1]]


def test_a_row_that_ignore_dup_key_drops_is_red(load, server):
    server.row_counts[r"INSERT INTO \[Staging\].\[Items\]"] = 1
    assert "stored 1 rows for the 2" in refusal(load("id int", [{"id": 1}, {"id": 1}]), server)


def test_a_table_with_an_instead_of_trigger_is_counted(load, server):
    server.catalog.instead_triggers = 1
    server.catalog.answers[r"SELECT count\(\*\) .*\s+FROM \[#"] = [{"staged": 2}]
    server.row_counts[r"INSERT INTO \[Staging\].\[Items\]"] = 2  # as the server says, whatever the trigger does
    assert "gained 0 rows for the 2" in refusal(load("id int", [{"id": 1}, {"id": 2}]), server)


def test_a_trigger_that_selects_does_not_hide_the_row_count(load, server):
    server.trigger_selects = True
    assert load("id int", [{"id": 1}, {"id": 2}])["ok"]


def test_a_cascade_is_red_if_it_has_rows_to_reach(load, server, unparsed):
    names = {"key_name": "fk", "child_id": 7, "child_schema": "crm", "child_name": "Notes", "deletes": 1}
    server.catalog.answers |= {
        "sys.foreign_key_columns AS p": [names | {"child_column": "item", "parent_column": "id", "is_readable": 1}],
        r"FROM \[crm\]": [{"reached": 4}],
        r"count\(\*\).*\s+FROM \[Staging\].\[Items\]": [{"deleted": 1}],
    }
    assert "delete 4 of the rows in crm.Notes" in refusal(load("id int", [{"id": 1}]), server)
    assert unparsed(server, "[crm]", "sys.foreign_key_columns AS p", "TableHasForeignRef") == []
    server.catalog.answers[r"FROM \[crm\]"] = [{"reached": 0}]
    assert load("id int", [{"id": 1}])["ok"]
    server.catalog.answers["TableHasForeignRef"] = [{"has_unseen_reference": 1}]
    assert "GRANT VIEW DEFINITION" in load("id int", [{"id": 1}])["error"]["message"]


def test_versions_are_merged_in_statements_that_parse_and_keys_are_indexed(load, server, unparsed):
    server.catalog.answers[REPEATED_KEYS] = [{"repeats": 1}]
    server.row_counts["first_value"] = 1
    columns, keys = "id int, long nvarchar(max), wide nvarchar(900), a int", "id,long,wide"
    records = [{"id": 1, "long": "l", "wide": "w"}, {"id": 2, "long": "l", "wide": "w", "a": 1}]
    assert load(columns, records, "upsert", keys=keys, partialRecords=True)["ok"]
    assert [text.partition("] (")[2] for text in sent(server, "CREATE INDEX")] == ["c0)", "row_no)"]
    assert unparsed(server, "first_value", "row_number", "CREATE INDEX", "DELETE FROM [#") == []


@pytest.fixture
def few_columns(monkeypatch):
    """Lowers the server's limit on columns from 1,024 to 24."""
    dialect = type(dialect_named("mssql"))
    monkeypatch.setattr(dialect, "most_columns", dialect.most_columns - 1000)


def test_a_temporary_table_has_the_same_limit_on_columns(load, server, few_columns):
    record = {"id": 1} | {f"f{n}": 1 for n in range(19)}
    columns = ", ".join(f"{name} int" for name in record)
    assert "Leave out 3 " in refusal(load(columns, [record], "upsert"), server)
    assert load(columns, [record], "upsert", columns=list(record)[:-3])["ok"]


def test_auto_create_leaves_room_for_the_temporary_table(load, server, few_columns):
    record = {"id": 1} | {f"f{n}": True for n in range(24)}
    assert "room for 17 such" in refusal(load(None, [record], "upsert", autoCreate=True), server)
    assert load(None, [record], "upsert", autoCreate=True, columns=list(record)[:17])["ok"]


def test_auto_create_makes_no_table_whose_rows_could_be_too_long(load, server):
    record = {"id": 1} | {f"f{n}": "x" for n in range(400)}
    said = refusal(load(None, [record], "upsert", autoCreate=True), server)
    assert said.startswith("TooManyColumns: This database has room for 300 such columns")
    assert server.catalog.tables == {}
    assert load(None, [record], "upsert", autoCreate=True, columns=list(record)[:300])["ok"]


@pytest.mark.parametrize(
    ("fact", "value", "said"),
    [("edition", 6, "Synapse"), ("edition", 11, "Fabric Warehouse"), ("compatibility_level", 120, "ALTER DATABASE")],
)
def test_a_server_that_cannot_take_the_load_is_refused_first(load, server, fact, value, said):
    setattr(server.catalog, fact, value)
    assert said in load("id int", [{"id": 1}])["error"]["message"]
    assert len(server.statements) == 1


def test_an_option_that_the_driver_does_not_know_is_a_bad_setting(load, server, monkeypatch):
    monkeypatch.setenv("SQL_CONNECTION_DW", f"mssql://localhost:{server.server_address[1]}/dw?colour=red")
    error = load("id int", [{"id": 1}])["error"]
    assert (error["code"], "colour" in error["message"]) == ("BadSetting", True)


@pytest.mark.skipif(sys.platform != "linux", reason="only there does the driver use the system's libltdl")
def test_a_library_that_will_not_load_is_named(api, server, tmp_path):
    (tmp_path / "libltdl.so.7").touch()
    request = json.dumps({"url": api([{"id": 1}]).url, "sink": SINK | BEHAVIORS["replace"]}).encode()
    done = factotum("run", OP, "-", input=request, env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)})
    assert "libltdl7" in json.loads(done.stdout)["error"]["message"]


@pytest.mark.skipif("mssql" not in DATABASES, reason="TEST_SQL_SERVER names no server")
@each_behavior
class TestOnARealServer:
    @pytest.fixture
    def db(self, empty_database):
        return empty_database("mssql")

    @pytest.fixture
    def load(self, direct, api, db, behavior):
        def load(records, **sink):
            sink = db.sink(behavior, **sink) | BEHAVIORS[behavior]
            return direct.ok(OP, {"url": api(exact.encode(records)).url, "pagination": "none", "sink": sink})

        return load

    def test_every_value_arrives(self, load, db):
        db.run(f"CREATE TABLE {{T}} ({EXACT_COLUMNS})")
        load([EXACT_RECORD])
        for index, (kind, _, sent, _) in enumerate(EXACT):
            kind = "nvarchar(max)" if kind in ("xml", "ntext") else kind
            literal = str(sent).replace("'", "''").replace(":", r"\:")
            test = "IS NULL" if sent is None else f"= CAST(N'{literal}' AS {kind})"
            assert db.run(f"SELECT id FROM {{T}} WHERE CAST(f{index} AS {kind}) {test}") == [(1,)], kind

    def test_odd_names_and_a_new_text_key(self, load, db):
        load([{"id": "a"} | dict.fromkeys(ODD_NAMES, "x")], autoCreate=True)
        assert db.rows() == [("a", *["x"] * len(ODD_NAMES))]

    def test_a_temporal_table(self, load, db):
        db.run(f"CREATE TABLE {{T}} ({TEMPORAL_COLUMNS})")
        load([{"id": 1}])
        assert db.rows("id") == [(1,)]


def test_health_gives_the_firewall_its_own_fix(app, server):
    def finding():
        checks = requests.get(f"{app.url}/api/Health").json()["checks"]
        return next(check for check in checks if check["check"] == "SQL_CONNECTION_DW")

    server.fail(LOGIN, SqlError(40615, "Client is not allowed to access the server.", 14), times=1)
    server.fail(LOGIN, SqlError(18456, "Login failed.", 14), times=3)
    assert "firewall-rule create" in finding()["fix"]
    assert "CREATE USER" in finding()["fix"]
    assert finding()["status"] == "ok"


def test_every_statement_for_related_tables_parses(feed, world, monkeypatch):
    types = {"id": "string", "day": "date", "at": "datetimeoffset(3)", "total": "decimal(9,2)", "rate": "double"}
    table = {"connection": "dw", "writeBehavior": "upsert", "autoCreate": True, "deleteMissing": True}
    sinks = [
        table | {"table": "Orders", "keys": "id", "columns": list(types), "columnTypes": types},
        table
        | {
            "table": "Lines",
            "keys": "id,lines_sku",
            "parentKeys": "id",
            "unrollBy": "lines",
            "columns": "id,lines_sku",
        },
    ]
    record = order(1, "AB", day="2026-01-31", at="2026-01-31T09:30:00.5+01:00", total="10.55", rate="0.1")
    within = {"day": {"from": "2026-01-01", "to": "2026-02-01"}, "id": ["1", None]}
    conditional = sinks[0] | {"deleteMissing": "all", "replaceWhere": within, "deleteWhere": {"id": "9"}}
    for module in (claims, schema.statements):  # the stand-in keeps no rows, so none would be found to delete
        monkeypatch.setattr(module, "has_rows", lambda *_: True)
    with SqlServer(world.tls, world.tokens) as server:
        monkeypatch.setenv("SQL_CONNECTION_DW", server.connection_string)
        server.catalog.answers[REPEATED_KEYS] = [{"repeats": 1}]
        for _ in ("creates the tables", "finds them"):
            feed.ok([record, order(2)], sinks)
        feed.ok([record], conditional)
    texts = {statement.text for statement in server.statements}
    for expected in (
        "DATETIMEOFFSET(3)",
        "NUMERIC(9, 2)",
        "CREATE INDEX",
        "DELETE FROM [Lines]",
        "DELETE FROM [Orders]",
    ):
        assert any(expected in text for text in texts), expected
    assert [text for text in texts if not parses(text)] == []
