"""CopyFiles beside rclone, between blobs and into SharePoint, and unpacking a large zip beside a script."""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import zipfile
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.harness import factotum, measure, sandbox
from benchmarks.sharepoint import LATENCY, rclone_remotes
from sandbox.processes import serve_app
from sandbox.server import Server
from sandbox.sharepoint import HOST, SharePoint
from sandbox.world import World


def in_lake(folder: str) -> dict[str, str]:
    return {"storageAccount": "lake1", "container": "out", "folderPath": folder}


def put_files(world: World, folder: str, count: int) -> None:
    lake, rng = world.azurite.client().get_container_client("out"), random.Random(1)
    files = {f"{folder}/team {n // 250}/person {n // 10}/receipt {n}.pdf": rng.randbytes(4096) for n in range(count)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lake.upload_blob, files, files.values()))


def rclone(arguments: list[str], environment: dict[str, str], count: int) -> Callable[[], int]:
    """The caller counts the files afterwards, so that the count is not timed."""
    return lambda: count + subprocess.run(["rclone", *arguments], env=os.environ | environment, check=True).returncode


def by_way(way: str, request: dict[str, Any], url: str) -> Callable[[], int]:
    import requests

    import factotum as api

    command = [sys.executable, "-m", "factotum.local", "run", "CopyFiles", "-"]
    ways: dict[str, Callable[[], Any]] = {
        "HTTP": lambda: requests.post(f"{url}/api/CopyFiles", json=request, timeout=600).json(),
        "the command line": lambda: json.loads(
            subprocess.run(command, input=json.dumps(request).encode(), capture_output=True, check=True).stdout
        ),
        "Python": lambda: api.run("CopyFiles", request),
    }
    return lambda: int(ways[way]()["filesCopied"])


def between_blobs(world: World, sharepoint: SharePoint, files: int) -> None:
    put_files(world, source := f"blobs{files}", files)
    request = in_lake(source) | {"sink": in_lake(f"{source}-ours")}
    with rclone_remotes(world, sharepoint) as (_, options, environment):
        for night in ("first copy", "no changes"):
            label = f"{files:,} blobs, {night}"
            ours = measure(f"Factotum, {label}", files, factotum, "CopyFiles", request, "filesCopied", "filesSkipped")
            arguments = ["copy", f"lake:out/{source}", f"lake:out/{source}-rclone", *options]
            measure(f"rclone, {label}", files, rclone, arguments, environment, files, beside=ours)
    lake = world.azurite.client().get_container_client("out")
    assert sum(1 for _ in lake.list_blob_names(name_starts_with=f"{source}-rclone/")) == files


def each_way(world: World, files: int) -> None:
    with serve_app(os.environ, stderr=subprocess.DEVNULL) as (url, _):
        for number, way in enumerate(("HTTP", "the command line", "Python")):
            request = in_lake(f"blobs{files}") | {"sink": in_lake(f"way{number}-{files}")}
            measure(f"Factotum, {files:,} blobs, by {way}", files, by_way, way, request, url)


def into_sharepoint(world: World, sharepoint: SharePoint, files: int) -> None:
    put_files(world, "receipts", files)
    library = sharepoint.libraries[0]
    request = in_lake("receipts") | {"sink": {"url": f"https://{library.site}/Shared Documents/ours"}}

    def report(graph: Server, folder: str) -> None:
        assert len(library.files(folder)) == files
        print(f"    {len(graph.requests):,} Graph requests, {sharepoint.units:,} resource units")
        graph.requests, sharepoint.units = deque(), 0

    with rclone_remotes(world, sharepoint) as (graph, options, environment):
        for night in ("first copy", "no changes"):
            label = f"{files:,} to SharePoint, {night}"
            ours = measure(f"Factotum, {label}", files, factotum, "CopyFiles", request, "filesCopied", "filesSkipped")
            report(world.graph_server, "ours")
            arguments = ["copy", "lake:out/receipts", "sp:rclone", *options]
            measure(f"rclone, {label}", files, rclone, arguments, environment, files, beside=ours)
            report(graph, "rclone")


def unzip_script(path: str) -> Callable[[], int]:
    """Downloads the zip to disk, and uploads each member from there."""
    from azure.storage.blob import ContainerClient

    lake = ContainerClient.from_connection_string(os.environ["STORAGE_CONNECTION_LAKE1"], "out")

    def work() -> int:
        with Path(path).open("w+b") as file:
            lake.download_blob("zips/large.zip", max_concurrency=4).readinto(file)
            with zipfile.ZipFile(file) as archive:
                for member in archive.infolist():
                    content = archive.open(member)
                    chunks = iter(lambda content=content: content.read(4 << 20), b"")  # type: ignore[misc]
                    lake.upload_blob(f"script/{member.filename}", chunks, max_concurrency=3)
                return len(archive.infolist())

    return work


def large_zip(world: World, megabytes: int, is_alone: bool) -> None:
    path, rng, members = world.folder / "large.zip", random.Random(1), 4
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
        for number in range(members):
            with archive.open(f"part {number}.bin", "w", force_zip64=True) as member:
                member.writelines(rng.randbytes(1_000_000) for _ in range(megabytes // members))
    with path.open("rb") as file:
        world.azurite.client().get_blob_client("out", "zips/large.zip").upload_blob(file, max_concurrency=2)
    path.unlink()
    os.environ["MAX_UNPACKED_MB"] = str(megabytes)
    request = in_lake("zips") | {"unpack": True, "sink": in_lake("unzipped")}
    ours = measure(f"Factotum, a zip of {megabytes:,} MB", members, factotum, "CopyFiles", request, "filesCopied")
    if not is_alone:
        measure("A script that unzips on disk", members, unzip_script, str(path), beside=ours)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--blobs", type=int, default=5000)
    parser.add_argument("--uploads", type=int, default=500)
    parser.add_argument("--zip-mb", type=int, default=2000)
    parser.add_argument("--zip-alone", action="store_true", help="leave out the script, which doubles the disk needed")
    parser.add_argument("--each-way", action="store_true", help="also time HTTP, the command line and Python")
    options = parser.parse_args()
    if not shutil.which("rclone"):
        raise SystemExit("Install rclone.")
    sharepoint = SharePoint(refuses_token_on_download=False)  # rclone sends its token on to an upload's URL
    site = sharepoint.grant_write(sharepoint.add_library(f"{HOST}/sites/Finance"))
    with sandbox() as world, Server(sharepoint.download, world.tls.server_context()) as uploads:
        os.environ["SHAREPOINT_WRITABLE_SITES"], sharepoint.download_url = site, uploads.url
        world.graph.routes += sharepoint.routes()
        world.graph_server.latency = uploads.latency = LATENCY
        if options.uploads:
            into_sharepoint(world, sharepoint, options.uploads)
        if options.blobs:
            between_blobs(world, sharepoint, options.blobs)
        if options.blobs and options.each_way:
            each_way(world, options.blobs)
        if options.zip_mb:
            large_zip(world, options.zip_mb, options.zip_alone)


if __name__ == "__main__":
    main()
