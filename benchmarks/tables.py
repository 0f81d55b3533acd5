"""JSON, CSV and Parquet to Parquet, each beside a short DuckDB script. Both are warm."""

import argparse
import functools
import json
import random
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.export import PAGE, record, service
from benchmarks.harness import factotum, measure, out, sandbox, simulator, warm
from benchmarks.scripts import FLAT, Fetch, connect, fetch_blob, fetch_csv, fetch_pages, to_blob
from sandbox.server import Request, Response, Server

FILES = {"jsonl": "rows.jsonl", "csv-http": "rows.csv", "csv": "rows.csv", "parquet": "rows.parquet"}


def write_inputs(folder: Path, rows: int) -> None:
    """Write the same rows as nested JSON Lines, as CSV and as Parquet."""
    rng = random.Random(1)
    (folder / "rows.jsonl").write_text("".join(f"{json.dumps(record(n, rng))}\n" for n in range(rows)))
    for name in ("rows.csv", "rows.parquet"):
        connect().execute(f"COPY (SELECT {FLAT} FROM '{folder}/rows.jsonl') TO '{folder}/{name}'")


def csv_service(path: Path) -> Server:
    body = path.read_bytes()

    def handle(_: Request) -> Response:
        return Response(200, body, {"Content-Type": "text/csv"})

    return Server(handle)


def compare(case: str, rows: int, operation: str, request: dict[str, Any], peer: tuple[Fetch, str], runs: int) -> None:
    ours = functools.partial(factotum, operation, request | {"sink": out("ours.parquet")}, "rowsRead")
    result = measure(f"{case}: Factotum", rows, warm, ours, runs=runs)
    measure(f"{case}: script", rows, warm, to_blob, *peer, runs=runs, beside=result)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=["pages", *FILES])
    parser.add_argument("--rows", type=int, default=400_000, help="of each file. The pages have half as many")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    rows, runs = options.rows, options.runs
    with sandbox() as world, tempfile.TemporaryDirectory() as folder:
        if set(options.cases) & set(FILES):
            write_inputs(Path(folder), rows)
        for case in options.cases:
            if case == "pages":
                with simulator(service, rows // 2, PAGE, 0) as url:
                    compare(
                        case, rows // 2, "ExportApi", {"url": f"{url}/linked"}, (fetch_pages, f"{url}/linked"), runs
                    )
            elif case == "csv-http":
                with simulator(csv_service, Path(folder, FILES[case])) as url:
                    compare(case, rows, "ExportApi", {"url": url, "pagination": "none"}, (fetch_csv, url), runs)
            else:
                name, container = FILES[case], world.azurite.client().get_container_client("out")
                container.upload_blob(name, Path(folder, name).read_bytes(), overwrite=True)
                compare(case, rows, "ExportFiles", out(name), (fetch_blob, name), runs)


if __name__ == "__main__":
    main()
