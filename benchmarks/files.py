"""CSV files in Blob Storage to Parquet, beside DuckDB and dlt's filesystem source."""

import argparse
import csv
import functools
import io
import itertools
import os
import random
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import xlsxwriter

from benchmarks.export import record
from benchmarks.harness import factotum, measure, out, sandbox

HEADER = "id,reference,status,total,paid,note,created,customer_id,customer_name,city,zip,lat\r\n"
TYPES = {"id": "int64", "total": "decimal(9,2)", "paid": "boolean", "created": "datetimeoffset", "customer_id": "int32"}
ours = functools.partial(factotum, "ExportFiles")


def lines() -> Iterator[str]:
    """Apart from their ids, rows repeat after 50 MB, beyond the reach of any dictionary or compression."""
    rng, text = random.Random(1), io.StringIO()
    for n in range(400_000):
        _, *fields, customer = record(n, rng).values()
        csv.writer(text).writerow([*fields, customer["id"], customer["name"], *customer["address"].values()])
    return (f"{n},{tail}" for n, tail in enumerate(itertools.cycle(text.getvalue().splitlines(keepends=True))))


def write_files(folder: Path, count: int, size: int) -> int:
    """Gives how many rows they hold."""
    rows, source = 0, lines()
    for number in range(count):
        with (folder / f"{number:03}.csv").open("wb") as file:
            file.write(HEADER.encode())
            while file.tell() < size:
                file.write("".join(itertools.islice(source, 100)).encode())
                rows += 100
    return rows


def write_workbook(folder: Path, rows: int) -> int:
    book = xlsxwriter.Workbook(folder / "book.xlsx")
    sheet = book.add_worksheet()
    sheet.write_row(0, 0, HEADER.strip().split(","))
    for number, (row_id, reference, status, total, *others) in enumerate(
        csv.reader(itertools.islice(lines(), rows)), 1
    ):
        sheet.write_row(number, 0, [int(row_id), reference, status, float(total), *others])
    book.close()
    return rows


def duckdb_copy(source: str, target: str, types: bool) -> Callable[[], int]:
    import duckdb
    from adlfs import AzureBlobFileSystem

    def work() -> int:
        connection = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
        if source.startswith("abfs:"):
            connection.register_filesystem(
                AzureBlobFileSystem(connection_string=os.environ["STORAGE_CONNECTION_LAKE1"])
            )
        rows = f"read_csv('{source}/*.csv', union_by_name = true, all_varchar = {not types})"
        return int(connection.execute(f"COPY (FROM {rows}) TO '{target}'").fetchall()[0][0])

    return work


def dlt_load(folder: str) -> Callable[[], int]:
    import dlt
    from dlt.sources.filesystem import filesystem, read_csv

    def work() -> int:
        with tempfile.TemporaryDirectory() as scratch:
            pipeline = dlt.pipeline(
                "files", f"{scratch}/work", destination=dlt.destinations.filesystem(f"{scratch}/out")
            )
            pipeline.run(
                (filesystem(folder, file_glob="*.csv") | read_csv()).with_name("rows"), loader_file_format="parquet"
            )
            return int(pipeline.last_trace.last_normalize_info.row_counts["rows"])

    return work


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=["large", "small"], help="large, small, or workbook with no peers")
    parser.add_argument("--rows", type=int, default=100_000, help="of the workbook")
    parser.add_argument("--mb", type=int, default=1000, help="the large file's size")
    parser.add_argument("--files", type=int, default=500, help="how many small files")
    parser.add_argument("--types", action="store_true", help="declare five columns' types, and let DuckDB find its own")
    parser.add_argument("--peers", default="duckdb,dlt", help="with commas, or none")
    options = parser.parse_args()
    writers: dict[str, Callable[[Path], int]] = {
        "large": lambda folder: write_files(folder, 1, options.mb * 10**6),
        "small": lambda folder: write_files(folder, options.files, 100_000),
        "workbook": lambda folder: write_workbook(folder, options.rows),
    }
    with sandbox() as world:
        container = world.azurite.client().get_container_client("out")
        for case in options.cases:
            with tempfile.TemporaryDirectory() as folder:
                rows = writers[case](Path(folder))
                for path in Path(folder).iterdir():
                    with path.open("rb") as file:
                        container.upload_blob(f"{case}/{path.name}", file)
                request = out("") | {"folderPath": case, "sink": out("rows.parquet")}
                result = measure(
                    f"{case}: Factotum",
                    rows,
                    ours,
                    request | {"columnTypes": TYPES if options.types else {}},
                    "rowsRead",
                )
                if "duckdb" in options.peers:
                    in_storage = (f"abfs://out/{case}", "abfs://out/duck.parquet", options.types)
                    measure(f"{case}: DuckDB", rows, duckdb_copy, *in_storage, beside=result)
                    on_disk = (folder, f"{folder}/duck.parquet", options.types)
                    measure(f"{case}: DuckDB on local disk", rows, duckdb_copy, *on_disk, beside=result)
                if "dlt" in options.peers:
                    measure(f"{case}: dlt on local disk", rows, dlt_load, folder, beside=result)


if __name__ == "__main__":
    main()
