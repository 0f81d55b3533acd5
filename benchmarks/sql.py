"""A paged REST API into PostgreSQL, beside dlt with its defaults."""

import argparse
import os

from benchmarks.export import PAGE, dlt_export, ours, service
from benchmarks.harness import measure, sandbox, simulator
from sandbox.postgres import start_postgres


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--alone", action="store_true", help="leave dlt out")
    options = parser.parse_args()
    with sandbox(), start_postgres() as database, simulator(service, options.rows, PAGE, 0) as url:
        os.environ["SQL_CONNECTION_DW"] = database
        sink = {"connection": "dw", "table": "orders", "writeBehavior": "replace", "autoCreate": True}
        result = measure("Factotum", options.rows, ours, {"url": f"{url}/linked", "sink": sink}, "rowsRead")
        if not options.alone:
            with_password = database.replace("@", ":unused@")  # dlt insists on one
            measure("dlt", options.rows, dlt_export, f"{url}/linked", "", "auto", with_password, beside=result)


if __name__ == "__main__":
    main()
