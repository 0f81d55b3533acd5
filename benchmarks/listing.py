"""Listing into a .jsonl sink, beside obstore and the Azure SDK."""

import argparse
import functools
import os
import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.harness import factotum, measure, out, sandbox, simulator
from sandbox.lister import Lister, connection_string
from sandbox.server import Server

FILES_PER_FOLDER = 250


def names(shape: str, count: int) -> Iterator[str]:
    rng = random.Random(1)
    for n in range(count):
        leaf, file = divmod(n, FILES_PER_FOLDER)
        in_tree = f"a{leaf // 100:02}/b{leaf // 10 % 10}/c{leaf % 10}/part-{file:05}.parquet"
        if shape == "tree":
            yield f"root/{in_tree}"
        elif shape == "lopsided":
            yield f"root/{in_tree}" if leaf % 10 == 0 else f"root/a05/deep/er/and/deeper/still/{in_tree}"
        elif shape == "random":
            yield f"root/{rng.getrandbits(128):032x}.json"
        elif shape == "dated":
            day, slot = divmod(n, 24 * 12)
            yield f"root/events_{2020 + day // 336}-{day // 28 % 12 + 1:02}-{day % 28 + 1:02}T{slot // 12:02}-{slot % 12 * 5:02}.json"
        else:
            yield f"root/file-{n}.csv"


def service(shape: str, count: int) -> Server:
    return Server(Lister(names(shape, count), request_seconds=0.020, entry_seconds=50e-6))


def open_store(url: str) -> Any:
    from obstore.store import AzureStore

    return AzureStore(
        "big",
        account_name="sim",
        account_key="c2FuZGJveA==",
        endpoint=f"{url}/sim",
        client_options={"allow_http": True},
    )


def count_below(store: Any, prefix: str) -> int:
    return sum(len(batch) for batch in store.list(prefix, chunk_size=5000))


def obstore(url: str) -> Callable[[], int]:
    return functools.partial(count_below, open_store(url), "root")


def obstore_on_threads(url: str) -> Callable[[], int]:
    """The script of someone who knows the tree: it lists each top folder on a thread, and only counts."""
    store = open_store(url)

    def work() -> int:
        top = store.list_with_delimiter("root")
        with ThreadPoolExecutor(16) as pool:
            return len(top["objects"]) + sum(pool.map(functools.partial(count_below, store), top["common_prefixes"]))

    return work


def sdk(url: str, by_folder: bool) -> Callable[[], int]:
    from azure.storage.blob import BlobPrefix, ContainerClient

    client = ContainerClient.from_connection_string(connection_string(url), "big")

    def walk(prefix: str) -> int:
        entries: Any = client.walk_blobs(prefix)
        return sum(walk(entry.name) if isinstance(entry, BlobPrefix) else 1 for entry in entries)

    return lambda: walk("root/") if by_folder else sum(1 for _ in client.list_blobs("root/"))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("shapes", nargs="*", default=["tree"], help="tree, lopsided, random, dated or counted")
    parser.add_argument("--blobs", type=int, default=300_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--peers", default="threads,obstore,sdk", help="any of these with commas, or none")
    parser.add_argument("--format", default="jsonl", help="of the sink")
    options = parser.parse_args()
    sink = out(f"all.{options.format}")
    request = {"storageAccount": "sim", "container": "big", "folderPath": "root", "sink": sink}
    with sandbox():
        for shape in options.shapes:
            with simulator(service, shape, options.blobs) as url:
                os.environ["STORAGE_CONNECTION_SIM"] = connection_string(url)
                ours = measure(
                    f"{shape}: Factotum", options.blobs, factotum, "GetMetadata", request, "count", runs=options.runs
                )
                if "threads" in options.peers:
                    label = f"{shape}: obstore on 16 threads"
                    measure(label, options.blobs, obstore_on_threads, url, runs=options.runs, beside=ours)
                if "obstore" in options.peers:
                    measure(f"{shape}: obstore", options.blobs, obstore, url, beside=ours)
                if "sdk" in options.peers:
                    measure(f"{shape}: SDK list_blobs", options.blobs, sdk, url, False, beside=ours)
                    measure(f"{shape}: SDK walk_blobs per folder", options.blobs, sdk, url, True, beside=ours)


if __name__ == "__main__":
    main()
