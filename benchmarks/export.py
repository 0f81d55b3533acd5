"""A paged REST API to files, beside dlt with its defaults."""

import argparse
import functools
import json
import random
import tempfile
from collections.abc import Callable
from typing import Any

from benchmarks import scripts
from benchmarks.harness import factotum, measure, out, sandbox, simulator
from sandbox.server import Request, Response, Server

PAGE = 1000


def record(n: int, rng: random.Random) -> dict[str, Any]:
    address = {
        "city": rng.choice(["Oslo", "Lyon", "Kraków"]),
        "zip": f"{rng.randrange(10**5):05}",
        "lat": round(rng.uniform(40, 60), 5),
    }
    return {
        "id": n,
        "reference": f"{rng.getrandbits(96):024x}",
        "status": rng.choice(["open", "paid", "void"]),
        "total": round(rng.uniform(1, 900), 2),
        "paid": n % 2 == 0,
        "note": None if n % 3 else 'Leave at the door, ring "twice"',
        "created": f"2026-{n % 12 + 1:02}-{n % 28 + 1:02}T10:{n % 60:02}:00Z",
        "customer": {"id": rng.randrange(10**6), "name": f"Customer {rng.randrange(10**6)}", "address": address},
    }


def service(rows: int, page_size: int, latency: float) -> Server:
    """Serves /linked, /offset and /page. Apart from their ids, rows repeat after 20,000, far beyond any cache of ours."""
    rng = random.Random(1)
    tails = [json.dumps(record(n, rng)).partition(",")[2] for n in range(20_000)]

    def handle(request: Request) -> Response:
        page = int(request.query.get("page", 1))
        start = int(request.query.get("offset", (page - 1) * page_size))
        end = min(rows, start + page_size)
        envelope: dict[str, Any] = {
            "/linked": {"next": f"{request.origin}/linked?offset={end}" if end < rows else None},
            "/offset": {"offset": start},
            "/page": {"page": page, "total_pages": -(-rows // page_size)},
        }[request.path]  # type: ignore[assignment]
        results = ",".join([f'{{"id": {n},{tails[n % len(tails)]}' for n in range(start, end)])
        body = f'{json.dumps(envelope | {"total": rows})[:-1]}, "results": [{results}]}}'
        return Response(200, body.encode(), {"Content-Type": "application/json"})

    server = Server(handle)
    server.latency = latency
    return server


def dlt_export(url: str, file_format: str, paginator: Any = "auto", database: str | None = None) -> Callable[[], int]:
    import dlt
    from dlt.sources.rest_api import rest_api_source

    def work() -> int:
        base, _, path = url.rpartition("/")
        endpoint = {"path": path, "data_selector": "results", "paginator": paginator}
        source = rest_api_source(
            {"client": {"base_url": base}, "resources": [{"name": "orders", "endpoint": endpoint}]}
        )
        with tempfile.TemporaryDirectory() as folder:
            destination = (
                dlt.destinations.postgres(database) if database else dlt.destinations.filesystem(f"{folder}/out")
            )
            pipeline = dlt.pipeline("benchmark", f"{folder}/work", destination=destination)
            pipeline.run(source, loader_file_format=file_format or None)
            (metrics,) = pipeline.last_trace.last_extract_info.metrics.values()
            return int(metrics[0]["resource_metrics"]["orders"].items_count)

    return work


ours = functools.partial(factotum, "ExportApi")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("formats", nargs="*", default=["csv", "parquet"])
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--page-size", type=int, default=PAGE)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    with sandbox(), simulator(service, options.rows, options.page_size, 0) as url:
        for name in options.formats:
            request = {"url": f"{url}/linked", "sink": out(f"orders.{name}")}
            result = measure(f"{name}: Factotum", options.rows, ours, request, "rowsRead", runs=options.runs)
            if not options.alone:
                script = (scripts.to_blob, scripts.fetch_pages, f"{url}/linked", name)
                measure(f"{name}: script", options.rows, *script, runs=options.runs, beside=result)
                measure(f"{name}: dlt", options.rows, dlt_export, f"{url}/linked", name, beside=result)


if __name__ == "__main__":
    main()
