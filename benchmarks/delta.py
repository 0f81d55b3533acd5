"""Delta tables: upserts beside deltalake's merge, an API beside dlt, and a table's thousandth load."""

import argparse
import functools
import importlib
import io
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.export import PAGE, service
from benchmarks.harness import factotum, measure, out, sandbox, simulator
from sandbox.world import World

KEYS = {"text": ["code"], "compound": ["shop", "number"]}


def table(name: str, **settings: Any) -> dict[str, Any]:
    return out("") | {"folderPath": name, "format": "delta"} | settings


def orders(ids: pa.Array, version: int) -> pa.Table:
    """Return eight columns, about 60 bytes a row in Parquet. The text key has no order, so statistics rule no file out."""

    def scattered(factor: int, modulus: int) -> pa.Array:
        product = pc.multiply(pc.add(ids, version * (factor != 2_654_435_761)), factor)
        return pc.subtract(product, pc.multiply(pc.divide(product, modulus), modulus))

    def text(prefix: str, numbers: pa.Array) -> pa.Array:
        return pc.binary_join_element_wise(prefix, numbers.cast(pa.string()), "-")

    number = pc.divide(ids, 50)
    columns = {
        "code": text("ORD", scattered(2_654_435_761, 2**40)),
        "shop": pc.subtract(ids, pc.multiply(number, 50)),
        "number": number,
    }
    columns |= {"status": text("status", scattered(7, 5)), "customer": text("Customer", scattered(99_991_777, 10**9))}
    columns |= {
        "total": pc.divide(scattered(7919, 10**7).cast(pa.float64()), 100),
        "weight": scattered(1_000_003_331, 10**12),
    }
    return pa.table(
        columns | {"created": pc.multiply(scattered(104_729, 10**9), 10**6).cast(pa.timestamp("us", "UTC"))}
    )


def upload(world: World, name: str, rows: pa.Table) -> None:
    pq.write_table(rows, content := io.BytesIO(), row_group_size=250_000)
    world.azurite.client().get_blob_client("out", name).upload_blob(content.getvalue(), overwrite=True)


def ours(operation: str, request: dict[str, Any]) -> Callable[[], int]:
    """Import the sink before the clock starts, as the peers do with theirs."""
    importlib.import_module("factotum.sinks.delta.sink")
    return factotum(operation, request, "rowsRead")


def merge(name: str, keys: list[str]) -> Callable[[], int]:
    from azure.storage.blob import ContainerClient
    from deltalake import DeltaTable

    connection = os.environ["STORAGE_CONNECTION_LAKE1"]
    parts = dict(part.split("=", 1) for part in connection.split(";") if part)
    options = {
        "account_name": parts["AccountName"],
        "account_key": parts["AccountKey"],
        "endpoint": parts["BlobEndpoint"],
        "allow_http": "true",
    }

    def work() -> int:
        content = ContainerClient.from_connection_string(connection, "out").download_blob("changes.parquet").readall()
        changes, same_keys = pq.read_table(io.BytesIO(content)), " and ".join(f"t.{key} = s.{key}" for key in keys)
        merging = DeltaTable(f"az://out/{name}", storage_options=options).merge(
            changes, same_keys, source_alias="s", target_alias="t"
        )
        return int(merging.when_matched_update_all().when_not_matched_insert_all().execute()["num_source_rows"])

    return work


def upserts(world: World, rows: int, sizes: list[int]) -> None:
    upload(world, "all.parquet", orders(pa.arange(0, rows), 0))
    for size in sizes:
        step = rows // size  # every so-manyth row, and a hundredth more that are new
        upload(world, "changes.parquet", orders(pa.arange(size * step // 100, rows + size * step // 100, step), 1))
        for kind, keys in KEYS.items():
            names = [f"{who}-{kind}-{size}" for who in ("ours", "theirs")]
            for name in names:
                ours("ExportFiles", out("all.parquet") | {"sink": table(name, writeBehavior="replace")})()
            request = out("changes.parquet") | {"sink": table(names[0], writeBehavior="upsert", keys=keys)}
            result = measure(f"{size:,} by a {kind} key: Factotum", size, ours, "ExportFiles", request)
            measure(f"{size:,} by a {kind} key: deltalake", size, merge, names[1], keys, beside=result)


def dlt_upsert(url: str, folder: str) -> Callable[[], int]:
    import dlt
    from dlt.sources.rest_api import rest_api_source

    def work() -> int:
        resource = {"name": "rows", "endpoint": url, "primary_key": "id", "table_format": "delta"}
        merging = {"write_disposition": {"disposition": "merge", "strategy": "upsert"}}
        pipeline = dlt.pipeline("delta", f"{folder}/work", destination=dlt.destinations.filesystem(f"{folder}/out"))
        pipeline.run(rest_api_source({"client": {"base_url": url}, "resources": [resource | merging]}))
        return int(pipeline.last_trace.last_normalize_info.row_counts["rows"])

    return work


def from_an_api(rows: int) -> None:
    with simulator(service, rows, PAGE, 0) as url, tempfile.TemporaryDirectory() as folder:
        request = {"url": f"{url}/linked", "sink": table("api", writeBehavior="upsert", keys="id")}
        for state in ("a new table", "a full table"):
            result = measure(f"API into {state}: Factotum", rows, ours, "ExportApi", request)
            measure(f"API into {state}: dlt on local disk", rows, dlt_upsert, f"{url}/linked", folder, beside=result)


def load_in_storage(world: World, rows: pa.Table, run_id: str, settings: dict[str, Any]) -> Callable[[], object]:
    upload(world, "few.parquet", rows)
    sink = table(settings["writeBehavior"], **settings)
    return ours("ExportFiles", out("few.parquet") | {"runId": run_id, "sink": sink})


def load_on_disk(folder: Path, rows: pa.Table, run_id: str, settings: dict[str, Any]) -> Callable[[], object]:
    """Leave Azurite out. It slows with each blob that it holds, which hides the app's own growth."""
    from factotum import run

    pq.write_table(rows, source := folder / "few.parquet")
    sink = {"folderPath": folder / settings["writeBehavior"], "format": "delta"} | settings
    return functools.partial(run, "ExportFiles", {"url": source, "runId": run_id, "sink": sink})


def many_loads(prepare: Callable[[pa.Table, str, dict[str, Any]], Callable[[], object]], loads: int) -> None:
    """Time every load, upkeep included, and print the mean of the ten up to each power of ten."""
    for behavior, keys in (("upsert", "code"), ("append", None)):
        seconds = []
        for load in range(1, loads + 1):
            rows = orders(pa.arange(80 * load, 80 * load + 100), load)
            work = prepare(rows, str(load), {"writeBehavior": behavior, "keys": keys})
            started = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - started)
            if load in (11, 100, 1000, 10_000):  # the first load also creates the table
                print(
                    f"{behavior}, the ten loads up to number {load:,}: {statistics.mean(seconds[-10:]):.3f} s each",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=["upserts", "api", "loads", "local-loads"])
    parser.add_argument("--rows", type=int, default=5_000_000, help="in the table")
    parser.add_argument("--changes", type=int, nargs="+", default=[10_000, 1_000_000])
    parser.add_argument("--api-rows", type=int, default=200_000)
    parser.add_argument("--loads", type=int, default=1000)
    options = parser.parse_args()
    with sandbox() as world:
        if "upserts" in options.cases:
            upserts(world, options.rows, options.changes)
        if "api" in options.cases:
            from_an_api(options.api_rows)
        if "loads" in options.cases:
            print("Loads in Azurite", flush=True)
            many_loads(functools.partial(load_in_storage, world), options.loads)
        if "local-loads" in options.cases:
            print("Loads on local disk", flush=True)
            with tempfile.TemporaryDirectory() as folder:
                many_loads(functools.partial(load_on_disk, Path(folder)), options.loads)


if __name__ == "__main__":
    main()
