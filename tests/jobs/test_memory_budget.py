"""Calls and jobs on an instance whose memory other runs hold."""

import io
import threading

import pytest
import xlsxwriter

from factotum.core import memory
from factotum.core.memory import MB, Use
from factotum.core.run import Run
from tests.file_support import xlsb, xlsx
from tests.support import eventually

pytestmark = pytest.mark.slow


def tall_book(rows):
    """A small file whose sheet has ten cells for each of these rows, all but two rows of them empty."""
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, list("abcdefghij"))
        sheet.write_row(rows - 1, 0, range(10))
    return file.getvalue()


@pytest.fixture
def other_run(monkeypatch):
    """A run that has all the shared memory."""
    monkeypatch.setenv("MEMORY_MB", "2048")
    run = Run()
    run.memory.keep(Use("Another run", "Wait"), 1492 * MB)
    yield run
    run.memory.close()


def heavy_request(files):
    return files.request({"a.xlsx": tall_book(80_000)}, "out.jsonl", {"range": "A1:J2"})


def someone_waits():
    return any(run.is_waiting for run in list(memory._runs))


def test_a_heavy_call_is_red_at_its_deadline_and_a_small_one_is_green(files, other_run, monkeypatch):
    monkeypatch.setenv("RESPONSE_DEADLINE_SECONDS", "4")
    assert files.rows({"a.xlsx": xlsx([["id"], [1]])}) == [{"id": 1}]
    message = files.fails({"a.xlsx": tall_book(80_000)}, 504)
    assert message.startswith("MemoryBusy") and '"async": true' in message


def test_a_long_read_of_any_format_waits(files, other_run, monkeypatch):
    monkeypatch.setenv("RESPONSE_DEADLINE_SECONDS", "4")
    assert files.fails({"a.csv": "id,text\n" + f"1,{'x' * 1000}\n" * 6000}, 504).startswith("MemoryBusy")


def test_a_job_waits_its_turn_and_then_gives_all_back(files, other_run, queued):
    job = queued(heavy_request(files), "ExportFiles")
    (worker := threading.Thread(target=job.work)).start()
    eventually(someone_waits)
    other_run.memory.close()
    worker.join()
    assert job.status().json()["ok"]
    eventually(lambda: not memory._runs)


def test_a_job_that_waits_past_its_slice_frees_its_worker(files, other_run, queued, short_slices):
    job = queued(heavy_request(files), "ExportFiles")
    assert job.work() and "memory" in job.status().text
    other_run.memory.close()
    job.succeed()


def test_a_call_that_gives_way_starts_over(files, other_run, monkeypatch):
    other_run.memory = other_run.memory.for_next_attempt()
    other_run.memory.keep(Use("A list", "Wait"), 1330 * MB)
    request = files.request(
        {"a.csv": "a,b\n" + f"1,{'x' * 1000}\n" * 20_000, "b.xlsx": tall_book(80_000)}, "out.jsonl", {}
    )
    replies = []
    (call := threading.Thread(target=lambda: replies.append(files.app.ok("ExportFiles", request)))).start()
    eventually(someone_waits)
    other_run.memory.keep(Use("A sheet", "Wait"), 100 * MB)
    other_run.memory.close()
    call.join()
    assert replies[0]["rowsRead"] == 20_001 and "The read started over (MemoryBusy)." in replies[0]["warnings"]


def test_a_sheet_that_could_never_fit_is_refused_only_under_a_budget(files, monkeypatch):
    book = {"a.xlsx": tall_book(600_000)}
    monkeypatch.setenv("MEMORY_MB", "1000")
    message = files.fails(book, 413)
    assert message.startswith("NotEnoughMemory: 'in/a.xlsx': The workbook needs") and "CSV" in message
    monkeypatch.delenv("MEMORY_MB")
    assert len(files.rows(book)) == 1


def test_a_shared_text_counts_once_for_each_cell_that_has_it(files, monkeypatch):
    monkeypatch.setenv("MEMORY_MB", "1000")
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        book.add_worksheet().write_column(0, 0, ["text", *["x" * 30_000] * 20_000])
    assert files.fails({"a.xlsx": file.getvalue()}, 413).startswith("NotEnoughMemory")
    assert files.rows({"a.xlsb": xlsb([["id", "text"], [1, "a"]])}) == [{"id": 1, "text": "a"}]
