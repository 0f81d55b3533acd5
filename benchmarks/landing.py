"""A vendor's CSV, filtered, pseudonymised and typed into Parquet, with rejects and an archive, beside a DuckDB script."""

import argparse
import itertools
import statistics
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from azure.storage.blob import ContainerClient

from benchmarks.files import HEADER, TYPES, lines
from benchmarks.harness import out, sandbox
from benchmarks.scripts import connect
from benchmarks.wide import way_in

KEY = "a-key-of-enough-characters"
SETTINGS = {
    "incremental": True,
    "columnTypes": TYPES,
    "where": {"status": ["open", "paid"]},
    "dropColumns": ["note"],
    "hashColumns": ["customer_name"],
    "hashKey": {"secretName": "pseudonyms"},
}
WAYS = ("http", "python", "command")


def script(container: ContainerClient, folder: str) -> int:
    """Do the same with a salted hash, and with no record of what was loaded."""
    with tempfile.TemporaryDirectory() as scratch:
        source, target = container.get_blob_client(f"{folder}/in/a.csv"), Path(scratch, "out.parquet")
        Path(scratch, "a.csv").write_bytes(source.download_blob().readall())
        rows = f"read_csv('{scratch}/a.csv', store_rejects = true, types = {{'id': 'bigint'}})"
        shaped = f"SELECT * EXCLUDE note REPLACE sha256('{KEY}' || customer_name) AS customer_name FROM {rows}"
        (count,) = connect().execute(f"COPY ({shaped} WHERE status IN ('open', 'paid')) TO '{target}'").fetchone()
        container.upload_blob(f"{folder}/out.parquet", target.read_bytes())
        container.get_blob_client(f"{folder}/done/a.csv").start_copy_from_url(source.url)
        source.delete_blob()
        return int(count)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 500_000])
    options = parser.parse_args()
    with sandbox() as world:
        container = world.azurite.client().get_container_client("out")
        world.vault.set("pseudonyms", KEY, tags={"hash-key": "true"})

        def time_drops(label: str, content: bytes, load: Callable[[str], int]) -> None:
            seconds = []
            for folder in (uuid.uuid4().hex for _ in range(4)):
                container.upload_blob(f"{folder}/in/a.csv", content)
                started, rows = time.perf_counter(), load(folder)
                seconds.append(time.perf_counter() - started)
            print(f"{label:10} {rows:9,} rows {statistics.median(seconds[1:]):6.2f} s", flush=True)  # once warm

        for count in options.rows:
            good = list(itertools.islice(lines(), count))
            content = "".join([HEADER, *good, "N/A,x,open,1,true,,,1,y,z,1,1\r\n"]).encode()
            time_drops("script", content, lambda folder: script(container, folder))
            for way in WAYS:
                with way_in(way) as call:

                    def load(folder: str) -> int:
                        places = {"sink": out(f"{folder}/{{runId}}.parquet"), "afterLoad": {"moveTo": f"{folder}/done"}}
                        names = {"loadName": folder, "runId": "1", "rejects": {"sink": out(f"{folder}/{{runId}}.csv")}}
                        reply = call(
                            "ExportFiles", out("") | {"folderPath": f"{folder}/in"} | SETTINGS | places | names
                        )
                        return int(reply["outputs"][0]["rows"])

                    time_drops(way, content, load)


if __name__ == "__main__":
    main()
