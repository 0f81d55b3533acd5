"""Peak memory on shapes of data that are hard to keep in bounded batches, and on an instance that is full."""

import argparse
import functools
import json
import os
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from benchmarks import instance
from benchmarks.export import ours
from benchmarks.harness import measure, out, sandbox, simulator
from sandbox.lister import connection_string
from sandbox.postgres import start_postgres
from sandbox.server import Request, Response, Server, json_response
from sandbox.world import World

FIELDS = [f"field_{n}" for n in range(2000)]


@dataclass(frozen=True)
class Case:
    record: Callable[[int], Any]
    records: int
    page_size: int | None  # None for one page, however many there are
    options: dict[str, Any] = field(default_factory=dict)


def two_arrays(n: int) -> dict[str, Any]:
    return {"id": n} | {name: [{"id": at, "label": f"{name} number {at:06}"} for at in range(5000)] for name in "ab"}


CASES = {
    "wide": Case(lambda n: {"id": n} | dict.fromkeys(FIELDS, n), 10_000, 100),
    "long": Case(lambda n: {"id": n, "text": random.Random(n).randbytes(25_000).hex()}, 5000, 100),
    "unrolled": Case(two_arrays, 1, 1, {"unrollBy": "a"}),
    "record": Case(lambda n: {"id": n, "points": [{"x": at, "y": 0.5} for at in range(650_000)]}, 6, 3),
    "sparse": Case(lambda n: {"id": n, FIELDS[n % len(FIELDS)]: n}, 20_000, None),
    "children": Case(lambda n: {"id": n}, 20_000, 1000, {"forEach": {"url": "/child/{id}", "pagination": "none"}}),
}


def service(name: str, scale: int) -> Server:
    case = CASES[name]
    total = case.records * scale

    def handle(request: Request) -> Response:
        if request.path.startswith("/child/"):
            return json_response([dict.fromkeys(FIELDS[:20], request.path)])
        start = int(request.query.get("offset", 0))
        end = min(total, start + (case.page_size or total))
        page = {
            "next": f"/?offset={end}" if end < total else None,
            "results": list(map(case.record, range(start, end))),
        }
        return Response(200, json.dumps(page).encode(), {"Content-Type": "application/json"})

    return Server(handle)


# The kinds of the calls, and of the jobs, that run at once.
INSTANCES = {
    "large-children": (["children"], []),
    "new-file": (["file"], []),
    "workbook": (["workbook"], []),
    "four-workbooks": ([], ["workbook"] * 4),
    "instance": (["workbook", "children", "children", "file"], ["workbook", "workbook", "children", "file"]),
}


def measure_instance(world: World, name: str) -> None:
    calls, jobs = INSTANCES[name]
    rows = {"workbook": instance.SHEET_ROWS, "children": instance.PARENTS * instance.CHILD_ROWS, "file": 1}
    with simulator(instance.children_api) as api, simulator(instance.folder_of_files) as files:
        os.environ["STORAGE_CONNECTION_SIM"] = connection_string(files)
        makers = {
            "workbook": functools.partial(instance.read_workbook, world),
            "children": functools.partial(instance.read_children, api),
            "file": functools.partial(instance.read_new_file, world),
        }
        works = [makers[kind](f"{name}-{number}") for number, kind in enumerate(calls + jobs)]
        expected = sum(rows[kind] for kind in calls + jobs)
        measure(name, expected, instance.together, works[: len(calls)], works[len(calls) :])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=[*CASES, *INSTANCES], help=", ".join([*CASES, *INSTANCES]))
    parser.add_argument("--sinks", default="csv,parquet", help="formats, or table, with commas")
    parser.add_argument("--scale", type=int, default=1, help="how many times as many records")
    options = parser.parse_args()
    with sandbox() as world, start_postgres() as database:
        os.environ |= {"SQL_CONNECTION_DW": database, "TEMP_DISK_MB": "5000"}
        for name in options.cases:
            if name in INSTANCES:
                measure_instance(world, name)
                continue
            case, table = (
                CASES[name],
                {"connection": "dw", "table": name, "writeBehavior": "replace", "autoCreate": True},
            )
            with simulator(service, name, options.scale) as url:
                for kind in options.sinks.split(","):
                    sink = table if kind == "table" else out(f"{name}.{kind}")
                    request = {"url": url, "collectionReference": "results", "sink": sink} | case.options
                    measure(f"{name} to {kind}", case.records * options.scale, ours, request, "rowsRead")


if __name__ == "__main__":
    main()
