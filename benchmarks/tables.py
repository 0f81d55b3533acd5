"""JSON, CSV and Parquet to Parquet, each beside a short DuckDB script that proves nothing and reads decimals as floats."""

import argparse
import functools
import json
import os
import random
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.export import PAGE, record, service
from benchmarks.harness import factotum, measure, out, sandbox, simulator, warm
from sandbox.server import Request, Response, Server

FILES = {"jsonl": "rows.jsonl", "csv-http": "rows.csv", "csv": "rows.csv", "parquet": "rows.parquet"}
FLAT = "* EXCLUDE customer, unnest(customer, recursive := true, keep_parent_names := true)"
Fetch = Callable[[Any, str, Path], str]  # saves the input in a folder, and returns the SELECT that reads it


def connect() -> Any:
    import duckdb

    return duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})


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


def fetch_pages(_: Any, url: str, folder: Path) -> str:
    import httpx
    import msgspec

    envelope = msgspec.defstruct("Envelope", [("next", str | None), ("results", list[msgspec.Raw])])
    with httpx.Client() as client, (folder / "rows.jsonl").open("wb") as file:
        while url:
            page: Any = msgspec.json.decode(client.get(url).content, type=envelope)
            file.write(b"\n".join(page.results) + b"\n")
            url = page.next
    return f"SELECT {FLAT} FROM '{folder}/rows.jsonl'"


def fetch_csv(_: Any, url: str, folder: Path) -> str:
    import httpx

    (folder / "rows.csv").write_bytes(httpx.get(url).content)
    return f"FROM read_csv('{folder}/rows.csv', all_varchar = true)"


def fetch_blob(container: Any, name: str, folder: Path) -> str:
    with (folder / name).open("wb") as file:
        container.download_blob(name, max_concurrency=4).readinto(file)
    if name.endswith(".csv"):
        return f"FROM read_csv('{folder}/{name}', all_varchar = true)"
    return f"SELECT {FLAT if name.endswith('.jsonl') else '*'} FROM '{folder}/{name}'"


def script(fetch: Fetch, source: str) -> Callable[[], int]:
    from azure.storage.blob import ContainerClient

    container, duck = ContainerClient.from_connection_string(os.environ["STORAGE_CONNECTION_LAKE1"], "out"), connect()

    def work() -> int:
        with tempfile.TemporaryDirectory() as folder:
            query = fetch(container, source, Path(folder))
            (rows,) = duck.execute(f"COPY ({query}) TO '{folder}/out.parquet'").fetchone()
            container.upload_blob("script.parquet", Path(folder, "out.parquet").read_bytes(), overwrite=True)
        return int(rows)

    return work


def compare(case: str, rows: int, operation: str, request: dict[str, Any], peer: tuple[Fetch, str], runs: int) -> None:
    ours = functools.partial(factotum, operation, request | {"sink": out("ours.parquet")}, "rowsRead")
    result = measure(f"{case}: Factotum", rows, warm, ours, runs=runs)
    measure(f"{case}: script", rows, warm, script, *peer, runs=runs, beside=result)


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
