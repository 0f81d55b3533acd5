"""Holds 32 mixed calls on one process, and watches its memory, threads and sockets."""

import argparse
import itertools
import os
import statistics
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil
import requests

from benchmarks.export import service
from benchmarks.harness import out, sandbox
from sandbox import lister
from sandbox.directory import Directory, make_user
from sandbox.processes import serve_app
from sandbox.server import Server
from sandbox.sharepoint import HOST, SharePoint

CALLERS = 32
PERIODS = 5


def calls(api: str, caller: int) -> list[tuple[str, dict[str, Any]]]:
    folder = {"url": f"https://{HOST}/sites/Finance/Documents"}
    return [
        ("GetMetadata", {"storageAccount": "sim", "container": "big", "top": 100, "orderBy": "name"}),
        (
            "ExportApi",
            {
                "url": f"{api}/offset",
                "sink": [out(f"{caller}.csv"), out(f"{caller}.parquet")],
                "runId": f"soak-{caller}",
            },
        ),
        ("ExportGraph", {"sink": out(f"{caller}.jsonl")}),
        ("ExportFiles", out(f"{caller}.csv") | {"sink": out(f"{caller}-again.jsonl")}),
        ("ExportSharePointList", {"url": f"https://{HOST}/sites/Finance/Lists/Claims", "sink": out(f"{caller}.xlsx")}),
        ("CrawlSharePoint", folder),
        ("CopySharePoint", folder | {"sink": out("") | {"folderPath": f"copy-{caller}"}}),
    ]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=int, default=300)
    seconds = parser.parse_args().seconds
    sharepoint = SharePoint()
    library = sharepoint.add_library(f"{HOST}/sites/Finance")
    claims = sharepoint.add_list(library.site, "Claims")
    for n in range(50):
        claims.add(Title=f"Claim {n}")
    blobs = lister.Lister((f"d{n % 20}/{n}" for n in range(1000)), page_size=300)
    with (
        sandbox() as world,
        service(500, 100, 0) as api,
        Server(blobs) as storage,
        Server(sharepoint.download) as downloads,
    ):
        for n in range(8):
            library.put(f"d{n % 3}/{n}.pdf", b"x")
        for caller in range(CALLERS):  # some begin with ExportFiles, before their ExportApi has written this
            world.azurite.client().get_blob_client("out", f"{caller}.csv").upload_blob(b"id\n1\n")
        sharepoint.download_url = downloads.url
        world.graph.routes += sharepoint.routes() + Directory([make_user(n) for n in range(1200)]).routes()
        os.environ["STORAGE_CONNECTION_SIM"] = lister.connection_string(storage.url)
        with serve_app(os.environ, stderr=subprocess.DEVNULL) as (url, child), ThreadPoolExecutor(CALLERS) as pool:
            end, process = time.monotonic() + seconds, psutil.Process(child.pid)

            def keep_calling(caller: int) -> Counter[str]:
                outcomes: Counter[str] = Counter()
                for operation, request in itertools.islice(itertools.cycle(calls(api.url, caller)), caller, None):
                    if time.monotonic() > end:
                        break
                    library.put("changing.pdf", os.urandom(8)) if operation == "CopySharePoint" and not caller else None
                    response = requests.post(f"{url}/api/{operation}", json=request, timeout=230)
                    outcomes["ok" if response.ok else response.text[:300]] += 1
                return outcomes

            results = pool.map(keep_calling, range(CALLERS))
            for period in range(1, PERIODS + 1):
                samples = []
                while time.monotonic() < end - seconds * (1 - period / PERIODS):
                    samples.append(
                        (process.memory_info().rss / 1e6, process.num_threads(), len(process.net_connections()))
                    )
                    time.sleep(1)
                memory, threads, sockets = map(statistics.median, zip(*samples, strict=True))
                print(
                    f"period {period}: median {memory:.0f} MB, {threads:.0f} threads, {sockets:.0f} sockets", flush=True
                )
            outcomes = sum(results, Counter[str]())
            time.sleep(3)
            print(
                f"idle: {process.num_threads()} threads, {len(process.net_connections())} sockets; calls: {dict(outcomes)}"
            )
    if set(outcomes) != {"ok"}:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
