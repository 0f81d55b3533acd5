"""What a skilled engineer would write in ten lines: fetch, convert with DuckDB, upload.

These scripts prove nothing, and read decimals as floats, so they are close to the limit.
"""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx
import msgspec

FLAT = "* EXCLUDE customer, unnest(customer, recursive := true, keep_parent_names := true)"
Fetch = Callable[[Any, str, Path], str]  # saves the input in a folder, and returns the SELECT that reads it
_THREADS = 8  # as many as Factotum has by default


class Envelope(msgspec.Struct):
    results: list[msgspec.Raw] = []
    next: str | None = None
    total: int = 0
    value: list[msgspec.Raw] = []
    next_link: str | None = msgspec.field(name="@odata.nextLink", default=None)


def connect() -> Any:
    import duckdb

    return duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})


def _get(client: httpx.Client, url: str) -> Envelope:
    return msgspec.json.decode(client.get(url).content, type=Envelope)


def _linked(client: httpx.Client, url: str | None) -> Iterator[Envelope]:
    while url:
        yield (page := _get(client, url))
        url = page.next or page.next_link


def _save(pages: Iterable[Envelope], folder: Path) -> str:
    with (folder / "rows.jsonl").open("wb") as file:
        file.writelines(b"\n".join(page.results or page.value) + b"\n" for page in pages)
    return f"FROM '{folder}/rows.jsonl'"


def fetch_pages(_: Any, url: str, folder: Path) -> str:
    with httpx.Client() as client:
        return f"SELECT {FLAT} {_save(_linked(client, url), folder)}"


def fetch_numbered(_: Any, url: str, folder: Path) -> str:
    """Fetch pages on several threads. The URL ends in the name of the parameter, which is offset or page."""
    with httpx.Client() as client, ThreadPoolExecutor(_THREADS) as pool:
        first = _get(client, url)
        size = len(first.results)
        later = (
            f"{url}?offset={at}" if url.endswith("offset") else f"{url}?page={at // size + 1}"
            for at in range(size, first.total, size)
        )
        return _save([first, *pool.map(lambda link: _get(client, link), later)], folder)


def fetch_users(_: Any, endpoint: str, folder: Path) -> str:
    from azure.identity import ManagedIdentityCredential

    token = ManagedIdentityCredential().get_token(f"{endpoint}/.default").token
    with httpx.Client(headers={"Authorization": f"Bearer {token}"}) as client:
        return _save(_linked(client, f"{endpoint}/v1.0/users?$top=999"), folder)


def fetch_csv(_: Any, url: str, folder: Path) -> str:
    (folder / "rows.csv").write_bytes(httpx.get(url).content)
    return f"FROM read_csv('{folder}/rows.csv', all_varchar = true)"


def fetch_blob(container: Any, name: str, folder: Path) -> str:
    with (folder / name).open("wb") as file:
        container.download_blob(name, max_concurrency=4).readinto(file)
    if name.endswith(".csv"):
        return f"FROM read_csv('{folder}/{name}', all_varchar = true)"
    return f"SELECT {FLAT if name.endswith('.jsonl') else '*'} FROM '{folder}/{name}'"


def to_blob(fetch: Fetch, source: str, file_format: str = "parquet") -> Callable[[], int]:
    import azure.identity  # noqa: F401
    from azure.storage.blob import ContainerClient

    container, duck = ContainerClient.from_connection_string(os.environ["STORAGE_CONNECTION_LAKE1"], "out"), connect()

    def work() -> int:
        with tempfile.TemporaryDirectory() as folder:
            query, path = fetch(container, source, Path(folder)), Path(folder, f"script.{file_format}")
            (rows,) = duck.execute(f"COPY ({query}) TO '{path}'").fetchone()
            container.upload_blob(path.name, path.read_bytes(), overwrite=True)
        return int(rows)

    return work


def to_new_table(url: str, database: str) -> Callable[[], int]:
    import psycopg

    duck = connect()

    def work() -> int:
        with tempfile.TemporaryDirectory() as folder, psycopg.connect(database.replace("+psycopg", "")) as connection:
            query = fetch_pages(None, url, Path(folder))
            (rows,) = duck.execute(f"COPY ({query}) TO '{folder}/rows.csv'").fetchone()
            types = (str(kind).replace("DOUBLE", "float") for kind in duck.sql(query).types)
            columns = (f"c{number} {kind}" for number, kind in enumerate(types))
            connection.execute(f"DROP TABLE IF EXISTS script; CREATE TABLE script ({', '.join(columns)})".encode())
            with connection.cursor().copy("COPY script FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(Path(folder, "rows.csv").read_bytes())
        return int(rows)

    return work
