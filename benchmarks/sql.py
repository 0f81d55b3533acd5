"""A paged REST API into SQL: a new table, and then each way to load a large table, beside scripts and dlt."""

import argparse
import importlib
import itertools
import json
import os
import tempfile
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from benchmarks.export import PAGE, dlt_export, service
from benchmarks.harness import factotum, measure, sandbox, simulator
from benchmarks.scripts import to_new_table
from sandbox.postgres import start_postgres
from sandbox.server import Request, Response, Server

WIDE_COLUMNS = 1000
UPSERT = {"writeBehavior": "upsert", "keys": "id"}
INSERT = "INSERT INTO {table} (id, shop, status, note) SELECT * FROM staged"
MERGE = (
    "MERGE INTO {table} t USING staged s ON t.id = s.id "
    "WHEN MATCHED THEN UPDATE SET shop = s.shop, status = s.status, note = s.note "
    "WHEN NOT MATCHED THEN INSERT (id, shop, status, note) VALUES (s.id, s.shop, s.status, s.note)"
)


def order(n: int) -> dict[str, Any]:
    return {"id": n, "shop": n % 10, "status": "void" if n % 10 == 0 else "paid", "note": f"Order {n}"}


def partial_order(n: int) -> dict[str, Any]:
    return {name: value for name, value in order(n).items() if name != ("note", "status")[n % 2]}


def first_shops(n: int) -> dict[str, Any]:
    return order(n) | {"shop": n % 5}


def order_with_lines(n: int) -> dict[str, Any]:
    return order(n) | {"line": [2]}


def unrolled(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [record | {"line": line} for record in records for line in record["line"]]


@dataclass(frozen=True)
class Case:
    sink: dict[str, Any]
    record: Callable[[int], dict[str, Any]] = order
    loads: int = 1  # each later one lacks a tenth of the records before it, and has as many new ones


CASES = {
    "replace": Case({"writeBehavior": "replace"}),
    "append": Case({"writeBehavior": "append"}),
    "upsert": Case(UPSERT),
    "partialRecords": Case(UPSERT | {"partialRecords": True}, partial_order),
    "parentKeys": Case(UPSERT | {"keys": "id,line", "parentKeys": "id", "unrollBy": "line"}, order_with_lines),
    "deleteMissing": Case(UPSERT | {"deleteMissing": True}, loads=2),
    "deleteAll": Case(UPSERT | {"deleteMissing": "all"}),
    "replaceWhere": Case({"writeBehavior": "replace", "replaceWhere": {"shop": {"from": 0, "to": 5}}}, first_shops),
    "deleteWhere": Case(UPSERT | {"deleteWhere": {"status": "void"}}),
}
SCRIPTS = {
    "replace": ["DELETE FROM {table}", INSERT],
    "upsert": [MERGE],
    "parentKeys": [
        "DELETE FROM {table} t USING staged s WHERE t.id = s.id",
        "INSERT INTO {table} (id, shop, status, note, line) SELECT * FROM staged",
    ],
    "deleteAll": ["DELETE FROM {table} t WHERE NOT EXISTS (SELECT FROM staged s WHERE s.id = t.id)", MERGE],
    "replaceWhere": ["DELETE FROM {table} WHERE shop >= 0 AND shop < 5", INSERT],
}


def ours(request: dict[str, Any]) -> Callable[[], int]:
    """Import the sink and its drivers before the clock starts, as the script and dlt do with theirs."""
    for module in ("factotum.sinks.sql.sink", "factotum.table.collect", "psycopg"):
        importlib.import_module(module)
    return factotum("ExportApi", request, "rowsRead")


def script(case: str, url: str, database: str, table: str) -> Callable[[], int]:
    """Load PostgreSQL as a hand-tuned script would: one COPY and a statement or two, with no checks."""
    import httpx
    import psycopg

    def work() -> int:
        count, link = 0, url
        with httpx.Client() as client, psycopg.connect(database.replace("+psycopg", "")) as connection:
            line = ", line bigint" if case == "parentKeys" else ""
            connection.execute(
                f"CREATE TEMPORARY TABLE staged (id bigint, shop bigint, status text, note text{line})".encode()
            )
            with connection.cursor().copy("COPY staged FROM STDIN") as copy:
                while link:
                    page = client.get(link).json()
                    for row in unrolled(page["results"]) if line else page["results"]:
                        copy.write_row(tuple(row.values()))
                    count, link = count + len(page["results"]), page["next"]
            for statement in ("ANALYZE staged", *SCRIPTS[case]):
                connection.execute(statement.format(table=table).encode())
        return count

    return work


def orders(case: str, rows: int) -> Server:
    """Serve a case's records, of which the table has about half. The request stays the same from load to load."""
    first = rows // 2

    def handle(request: Request) -> Response:
        nonlocal first
        start = int(request.query.get("offset", 0))
        end = min(rows, start + PAGE)
        results = [CASES[case].record(first + n) for n in range(start, end)]
        first += rows // 10 if end == rows else 0
        page = {"next": f"{request.origin}/orders?offset={end}" if end < rows else None, "results": results}
        return Response(200, json.dumps(page).encode(), {"Content-Type": "application/json"})

    return Server(handle)


def execute(database: str, *statements: str) -> None:
    with sa.create_engine(database, poolclass=sa.NullPool).begin() as connection:
        for statement in statements:
            connection.execute(sa.text(statement))


def large_table(database: str, rows: int, *, is_indexed: bool) -> str:
    """Make a table that has so many rows already, and give its name."""
    table = f"orders_{uuid.uuid4().hex}"
    execute(
        database,
        f"CREATE TABLE {table} (id bigint, line bigint, shop bigint, status text, note text)",
        f"WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {rows}) "
        f"INSERT INTO {table} SELECT n, 1, n % 10, 'open', 'Old' FROM numbers",
        *([f"CREATE INDEX {table}_keys ON {table} (id, line)"] if is_indexed else []),
    )
    return table


def time_case(kind: str, database: str, name: str, rows: int, *, is_indexed: bool) -> None:
    os.environ["SQL_CONNECTION_DW"] = database
    sink = {"connection": "dw", "table": large_table(database, rows, is_indexed=is_indexed)} | CASES[name].sink
    with simulator(orders, name, rows) as url:
        for number in range(1, CASES[name].loads + 1):
            execute(database, "ANALYZE")  # every table, so factotum_delivered too
            label = f"{kind} {name} {rows:,}" + (f", load {number}" if number > 1 else "")
            request = {"url": f"{url}/orders", "runId": uuid.uuid4().hex, "sink": sink}
            result = measure(label, rows, ours, request)
    execute(database, f"DROP TABLE {sink['table']}")
    if kind == "PostgreSQL" and name in SCRIPTS:
        table = large_table(database, rows, is_indexed=is_indexed)
        execute(database, "ANALYZE")
        with simulator(orders, name, rows) as url:
            measure("  a script", rows, script, name, f"{url}/orders", database, table, beside=result)
        execute(database, f"DROP TABLE {table}")


def time_new_table(database: str, rows: int, *, with_dlt: bool) -> None:
    os.environ["SQL_CONNECTION_DW"] = database
    with simulator(service, rows, PAGE, 0) as url:
        sink = {"connection": "dw", "table": "orders", "writeBehavior": "replace", "autoCreate": True}
        result = measure("Factotum", rows, ours, {"url": f"{url}/linked", "sink": sink})
        measure("script", rows, to_new_table, f"{url}/linked", database, beside=result)
        if with_dlt:
            with_password = database.replace("@", ":unused@")  # dlt insists on one
            measure("dlt", rows, dlt_export, f"{url}/linked", "", "auto", with_password, beside=result)


def wide_records(rows: int) -> Server:
    def record(n: int) -> dict[str, Any]:
        return {f"f{index}": (n * index, f"Text {n}", n + 0.5)[index % 3] for index in range(WIDE_COLUMNS)}

    body = json.dumps(list(map(record, range(rows)))).encode()
    return Server(lambda _: Response(200, body, {"Content-Type": "application/json"}))


def time_wide_table(kind: str, database: str, rows: int) -> None:
    os.environ["SQL_CONNECTION_DW"] = database
    sink = {"connection": "dw", "table": "wide", "writeBehavior": "replace", "autoCreate": True}
    with simulator(wide_records, rows) as url:
        label = f"{kind} {WIDE_COLUMNS:,} columns {rows:,}"
        measure(label, rows, ours, {"url": f"{url}/wide", "pagination": "none", "sink": sink})


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=["new", "wide", *CASES], help=f"of: new, wide, {', '.join(CASES)}")
    parser.add_argument(
        "--rows", type=int, default=200_000, help="wide has a hundredth, and the cases after it also run with a tenth"
    )
    parser.add_argument("--alone", action="store_true", help="leave dlt out")
    parser.add_argument("--no-index", action="store_true", help="give the large table no index on its keys")
    options = parser.parse_args()
    with sandbox(), start_postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        if "new" in options.cases:
            time_new_table(postgres, options.rows, with_dlt=not options.alone)
        databases = {"PostgreSQL": postgres, "SQLite": f"sqlite:///{folder}/dw.sqlite"}
        if "wide" in options.cases:  # such a row is too large for PostgreSQL
            time_wide_table("SQLite", databases["SQLite"], options.rows // 100)
        names = [name for name in options.cases if name not in ("new", "wide")]
        for (kind, database), name, rows in itertools.product(
            databases.items(), names, (options.rows // 10, options.rows)
        ):
            time_case(kind, database, name, rows, is_indexed=not options.no_index)


if __name__ == "__main__":
    main()
