"""The heaviest runs of one instance, alone and eight at once, with the memory budget of a deployed app."""

import base64
import functools
import json
import os
import tempfile
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.harness import out
from sandbox.lister import Lister
from sandbox.server import Request, Response, Server, json_response
from sandbox.world import World

SHEET_ROWS, SHEET_COLUMNS = 700_000, 12
PARENTS, CHILD_ROWS = 32, 22_000
OLD_FILES = 500_000
_MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
Work = tuple[str, dict[str, Any]]  # an operation and its request


def workbook() -> Path:
    """Write a workbook of about 58 MB, unless an earlier run has left it in the temporary folder."""
    path = Path(tempfile.gettempdir(), f"factotum-benchmark-{SHEET_ROWS}.xlsx")
    if path.exists():
        return path
    link = '<Relationships><Relationship Id="a" Type="' + _RELATIONS + '/{}" Target="{}"/></Relationships>'
    with zipfile.ZipFile(draft := path.with_suffix(".part"), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("_rels/.rels", link.format("officeDocument", "xl/workbook.xml"))
        book.writestr("xl/_rels/workbook.xml.rels", link.format("worksheet", "worksheets/sheet1.xml"))
        sheets = '<sheets><sheet name="Data" sheetId="1" r:id="a"/></sheets>'
        book.writestr("xl/workbook.xml", f'<workbook {_MAIN} xmlns:r="{_RELATIONS}">{sheets}</workbook>')
        with book.open("xl/worksheets/sheet1.xml", "w") as sheet:
            text, number = '<c r="%c%d" t="inlineStr"><is><t>name %x</t></is></c>', '<c r="%c%d"><v>%d</v></c>'
            sheet.write(f"<worksheet {_MAIN}><sheetData>".encode())
            for row in range(1, SHEET_ROWS + 2):
                cells = [
                    (number if row > 1 and column % 4 else text) % (65 + column, row, row * (column + 7) ** 3 % 99_991)
                    for column in range(SHEET_COLUMNS)
                ]
                sheet.write(f'<row r="{row}">{"".join(cells)}</row>'.encode())
            sheet.write(b"</sheetData></worksheet>")
    return draft.replace(path)


def children_api() -> Server:
    """Serve parents whose children are each one page of about 5 MB."""
    rows = [{"id": n} | {f"field_{at}": f"value {n + at}" for at in range(9)} for n in range(CHILD_ROWS)]
    child = Response(200, json.dumps(rows).encode(), {"Content-Type": "application/json"})
    parents = json_response([{"id": n} for n in range(PARENTS)])
    return Server(lambda request: child if request.path.startswith("/child/") else parents)


def _file_name(number: int) -> str:
    return f"landing/{number // 1000:03}/orders-{number:08}.csv"


def folder_of_files() -> Server:
    """Serve a container of many small files. Every file has the same content."""
    lister, content = Lister(map(_file_name, range(OLD_FILES + 1))), b"id,name\n1,one\n"
    headers = {"ETag": '"0x1"', "Content-Range": f"bytes 0-{len(content) - 1}/{len(content)}"}

    def handle(request: Request) -> Response:
        if request.method == "GET" and request.path.endswith(".csv"):
            return Response(206, content, headers | {"x-ms-blob-type": "BlockBlob"})
        return lister(request)

    return Server(handle)


def read_workbook(world: World, name: str) -> Work:
    blob = world.azurite.client().get_blob_client("out", "book.xlsx")
    if not blob.exists():
        blob.upload_blob(workbook().read_bytes())
    return "ExportFiles", out("book.xlsx") | {"sink": out(f"{name}.parquet")}


def read_children(url: str, name: str) -> Work:
    for_each = {"url": "/child/{id}", "pagination": "none", "concurrency": 16}
    return "ExportApi", {"url": url, "pagination": "none", "forEach": for_each, "sink": out(f"{name}.parquet")}


def read_new_file(world: World, name: str) -> Work:
    """Make a load that has had all the files but the last. It reads one file, and the rest go straight in its state."""
    from factotum import run

    request = {"storageAccount": "sim", "container": "big", "incremental": True, "loadName": name}
    request |= {"sink": out(name + "/{timestamp}.parquet")}
    load_id = run("ExportFiles", request | {"folderPath": "landing/000", "wildcardFileName": "*00000.csv"})["loadId"]
    blob = world.azurite.client().get_blob_client("factotum-state", f"incremental/{load_id}.json")
    saved = json.loads(blob.download_blob().readall())
    saved["cursor"] |= dict.fromkeys(map(_file_name, range(OLD_FILES)), saved["cursor"][_file_name(0)])
    blob.upload_blob(json.dumps(saved), overwrite=True, metadata=blob.get_blob_properties().metadata)
    return "ExportFiles", request | {"folderPath": "landing", "recursive": True}


def together(calls: list[Work], jobs: list[Work]) -> Callable[[], int]:
    """Run calls and queued jobs at once in this process, and count the rows that they read."""
    from factotum.app import dispatch
    from factotum.core.run import Run
    from factotum.jobs import queue, record, worker

    os.environ.setdefault("MEMORY_MB", "2048")

    def call(operation: str, request: dict[str, Any]) -> int:
        reply = dispatch.call(operation, request, Run(), timed=False)
        assert reply.status == 200, reply.body
        return int(reply.body["rowsRead"])

    def work_off() -> int:
        """Act as one of the host's queue workers, until a job has ended."""
        while True:
            if not (message := queue.client().receive_message(visibility_timeout=3600)):
                Run().deadline.sleep(1)
                continue
            worker.run_queued(job_id := base64.b64decode(message.content).decode())
            queue.client().delete_message(message)
            if (job := record.read_job(Run(), job_id)) and job.has_ended:
                assert job.answer().status == 200, job.answer().body
                return int(job.answer().body["rowsRead"])

    def work() -> int:
        for operation, request in jobs:
            dispatch.call(operation, request | {"async": True}, Run(), called_url="http://127.0.0.1/api/" + operation)
        runs = [functools.partial(call, *one) for one in calls] + [work_off] * len(jobs)
        with ThreadPoolExecutor(len(runs)) as pool:
            return sum(pool.map(lambda one: one(), runs))

    return work
