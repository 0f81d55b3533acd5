"""Offset and page paging with a known total, at 100 ms a request, beside a script on threads, and dlt with the matching paginator."""

import argparse
import json

from benchmarks import scripts
from benchmarks.export import dlt_export, ours, service
from benchmarks.harness import measure, out, sandbox, simulator

PAGE = 100
PAGINATORS = {
    "offset": {"type": "offset", "limit": PAGE, "total_path": "total"},
    "page": {"type": "page_number", "base_page": 1, "total_path": "total_pages"},
}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    with sandbox() as world, simulator(service, options.rows, PAGE, 0.1) as url:
        for style, paginator in PAGINATORS.items():
            result = measure(
                f"{style}: Factotum",
                options.rows,
                ours,
                {"url": f"{url}/{style}", "sink": out("rows.jsonl")},
                "rowsRead",
                runs=3,
            )
            lines = world.azurite.client().get_blob_client("out", "rows.jsonl").download_blob().readall().splitlines()
            if [json.loads(line)["id"] for line in lines] != list(range(options.rows)):
                raise SystemExit("The rows are not in the source's order.")
            if not options.alone:
                script = (scripts.to_blob, scripts.fetch_numbered, f"{url}/{style}", "jsonl")
                measure(f"{style}: script", options.rows, *script, runs=3, beside=result)
                measure(f"{style}: dlt", options.rows, dlt_export, f"{url}/{style}", "jsonl", paginator, beside=result)


if __name__ == "__main__":
    main()
