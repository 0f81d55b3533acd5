"""Every source to every sink, in rows a second. The times include the simulators, so this finds slow paths and no more."""

import argparse
import contextlib
import csv
import functools
import io
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from typing import Any

import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

import factotum
from benchmarks import listing
from benchmarks.harness import SPAWN, out, sandbox
from sandbox.directory import Directory, make_user
from sandbox.lister import Lister, connection_string
from sandbox.postgres import start_postgres
from sandbox.processes import serve_app
from sandbox.server import Request, Response, Server
from sandbox.sharepoint import HOST, SharePoint
from sandbox.world import World

Json = dict[str, Any]
Call = Callable[[str, Json], Json]
PAGE = 500
DATABASES = ("sqlite", "postgresql")
SINKS = ("jsonl", "csv", "parquet", "xlsx", *DATABASES)
WORDS = ("pump", "valve", "Überdruck", "泄漏", "ok", "checked, twice", "night shift")


def reading(n: int, rng: random.Random) -> Json:
    """A meter's reading: flat and wide, with a text key, mostly numbers, and some columns that are nearly empty."""
    return {
        "meter": f"M-{n:07}",
        "day": (date(2024, 1, 1) + timedelta(n % 900)).isoformat(),
        "remark": " ".join(rng.choices(WORDS, k=rng.randrange(1, 12))),
        **{f"count{i}": rng.randrange(-50, 10**i) for i in range(1, 7)},
        **{f"level{i}": round(rng.gauss(0, 100), i) for i in range(1, 7)},
        **{f"alarm{i}": rng.choice(WORDS) if rng.random() < 0.05 else None for i in range(1, 4)},
    }


def as_files(rows: list[Json]) -> dict[str, bytes]:
    text, parquet, workbook = io.StringIO(), io.BytesIO(), io.BytesIO()
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    csv.writer(text).writerows(lines)
    pq.write_table(pa.Table.from_pylist(rows), parquet)
    with xlsxwriter.Workbook(workbook) as book:
        sheet = book.add_worksheet()
        for number, line in enumerate(lines):
            sheet.write_row(number, 0, line)
    jsonl = "".join(f"{json.dumps(row)}\n" for row in rows).encode()
    return {"csv": text.getvalue().encode(), "jsonl": jsonl, "parquet": parquet.getvalue(), "xlsx": workbook.getvalue()}


def as_xml(row: Json) -> str:
    return f"<reading>{''.join(f'<{key}>{value}</{key}>' for key, value in row.items() if value is not None)}</reading>"


def api(rows: list[Json], csv_file: bytes) -> Server:
    """Serves /json and /xml in pages with a Link header, and /csv whole."""
    size = min(PAGE, len(rows) // 2 + 1)  # a lone page would be probed for more
    pages = [rows[start : start + size] for start in range(0, len(rows), size)]
    bodies = {
        "json": [json.dumps(page).encode() for page in pages],
        "xml": [f"<readings>{''.join(map(as_xml, page))}</readings>".encode() for page in pages],
        "csv": [csv_file],
    }

    def handle(request: Request) -> Response:
        kind, page = request.path[1:], int(request.query.get("at", 0))
        link = {"Link": f'<{request.origin}/{kind}?at={page + 1}>; rel="next"'} if page + 1 < len(bodies[kind]) else {}
        return Response(200, bodies[kind][page], {"Content-Type": f"text/{kind}"} | link)

    return Server(handle)


@contextlib.contextmanager
def sources(world: World, count: int) -> Iterator[dict[str, tuple[str, Json]]]:
    """Start every source with some rows, and give each one's operation and request."""
    rng, sharepoint, site = random.Random(1), SharePoint(), f"{HOST}/sites/Plant"
    rows = [reading(n, rng) for n in range(count)]
    files = as_files(rows)
    for kind, content in files.items():
        world.azurite.client().get_blob_client("out", f"in.{kind}").upload_blob(content, overwrite=True)
    sharepoint.add_library(site)
    readings = sharepoint.add_list(site, "Readings")
    for name in rows[0]:
        readings.add_column(name, "", **{"number" if name.startswith(("count", "level")) else "text": {}})
    for row in rows:
        readings.add(**{name: value for name, value in row.items() if value is not None})
    other_routes = list(world.graph.routes)
    world.graph.routes += [*Directory([make_user(n) for n in range(count)]).routes(), *sharepoint.routes()]
    with api(rows, files["csv"]) as server, Server(Lister(listing.names("dated", count))) as lister:
        os.environ["STORAGE_CONNECTION_SIM"] = connection_string(lister.url)
        yield {
            **{f"{kind} by HTTP": ("ExportApi", {"url": f"{server.url}/{kind}"}) for kind in ("json", "xml")},
            "csv by HTTP": ("ExportApi", {"url": f"{server.url}/csv", "pagination": "none"}),
            "Graph": ("ExportGraph", {}),
            "SharePoint list": ("ExportSharePointList", {"url": f"https://{site}/Lists/Readings"}),
            **{f"{kind} file": ("ExportFiles", out(f"in.{kind}")) for kind in files},
            "listing": ("GetMetadata", {"storageAccount": "sim", "container": "big"}),
        }
    world.graph.routes = other_routes


def by_command(operation: str, request: Json) -> Json:
    command = [sys.executable, "-m", "factotum.local", "run", operation, "-"]
    return dict(json.loads(subprocess.run(command, input=json.dumps(request).encode(), capture_output=True).stdout))


@contextlib.contextmanager
def way_in(name: str) -> Iterator[Call]:
    """Give a function that sends a request to Factotum, which runs in another process than the simulators."""
    if name == "http":
        with serve_app(os.environ, stderr=subprocess.DEVNULL) as (url, _), httpx.Client(timeout=None) as client:
            yield lambda operation, request: client.post(f"{url}/api/{operation}", json=request).json()
    elif name == "python":
        with ProcessPoolExecutor(1, SPAWN) as pool:
            yield lambda operation, request: pool.submit(factotum.run, operation, request).result()
    else:
        yield by_command


def rows_a_second(call: Call, count: int, source: str, operation: str, request: Json, sink: str) -> float:
    name = f"{source.replace(' ', '_').lower()}_{count}"
    table = {"connection": sink, "table": name, "writeBehavior": "replace", "autoCreate": True}
    started = time.perf_counter()
    reply = call(operation, request | {"sink": table if sink in DATABASES else out(f"{name}.{sink}")})
    if reply.get("rowsRead", reply.get("count")) != count:
        raise SystemExit(f"{source} to {sink} did not deliver {count} rows: {reply}")
    return count / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--way", choices=("http", "command", "python"), default="http")
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 30_000])
    parser.add_argument("--sinks", nargs="+", choices=SINKS, default=SINKS)
    parser.add_argument("--source", default="", help="only the sources whose name has this text")
    options = parser.parse_args()
    with sandbox() as world, start_postgres() as database:
        os.environ.update(SQL_CONNECTION_POSTGRESQL=database, SQL_CONNECTION_SQLITE=os.environ["SQL_CONNECTION_DW"])
        for count in options.rows:
            with sources(world, count) as requests, way_in(options.way) as call:
                print(f"\n{f'{count:,} rows':16}", *(f"{sink:>10}" for sink in options.sinks))
                chosen = {source: pair for source, pair in requests.items() if options.source in source}
                for number, (source, (operation, request)) in enumerate(chosen.items()):
                    speed = functools.partial(rows_a_second, call, count, source, operation, request)
                    if options.way != "command":  # not timed, since the first use of a source or a sink imports it
                        list(map(speed, options.sinks[: 1 if number else None]))
                    print(f"{source:16}", *(f"{speed(sink):10,.0f}" for sink in options.sinks), flush=True)


if __name__ == "__main__":
    main()
