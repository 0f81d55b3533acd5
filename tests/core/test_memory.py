"""The memory budget: who waits, in what order, and how a wait ends."""

import contextlib
import threading
from concurrent.futures import Future

import pytest

from factotum.core import memory
from factotum.core.caller import PythonCall
from factotum.core.codes import Code
from factotum.core.errors import Failure, Restart
from factotum.core.memory import MB, Use
from factotum.core.parallel import chain_in_parallel, wait_to_parse
from factotum.core.run import Run
from tests.support import eventually

LIST, SHEET = Use("The list", "Shorten it"), Use("The sheet", "Split it")


@pytest.fixture
def runs(monkeypatch):
    """Four runs on an instance of 2,048 MB, of which one run can have 1,492."""
    monkeypatch.setenv("MEMORY_MB", "2048")
    monkeypatch.setattr(memory, "_return_to_system", lambda: None)  # a collection is slow among so many tests
    made = [Run() for _ in range(4)]
    yield made
    for run in made:
        run.deadline.stop(Failure(Code.CANCELLED, "The test has ended."))
        run.memory.close()


def start(work):
    future = Future()

    def settle():
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=settle, daemon=True).start()
    return future


def wait_for(run, megabytes):
    """Start to ask for memory, and check that the run has to wait."""
    future = start(lambda: run.memory.keep(SHEET, megabytes * MB))
    eventually(lambda: run.memory.is_waiting or future.done())
    assert not future.done()
    return future


def test_a_heavy_run_waits_for_another_and_a_small_run_does_not(runs):
    first, second, small, _ = runs
    with first.memory.holding(SHEET, 1492 * MB):
        waiting = wait_for(second, 1000)
        small.memory.keep(LIST, 48 * MB)
        small.memory.keep_for_json(b'{"id": 12345, "name": "Some name"},' * 30_000)
    waiting.result(10)


def test_a_later_run_goes_first_only_if_it_leaves_room_for_the_earlier_one(runs):
    first, second, modest, greedy = runs
    first.memory.keep(SHEET, 600 * MB)
    waiting = wait_for(second, 1000)
    modest.memory.keep(SHEET, 400 * MB)
    behind = wait_for(greedy, 300)  # that much is free
    first.memory.close()
    waiting.result(10)
    assert not behind.done()
    modest.memory.close()
    behind.result(10)


def test_lowering_a_hold_lets_the_next_run_in(runs):
    with runs[0].memory.holding(SHEET, 1000 * MB) as lower:
        waiting = wait_for(runs[1], 1000)
        lower(400 * MB)
        waiting.result(10)


def test_when_all_holders_want_more_the_latest_starts_over(runs):
    first, second, *_ = runs
    first.memory.keep(LIST, 500 * MB)
    second.memory.keep(LIST, 500 * MB)
    waiting = wait_for(first, 900)
    with pytest.raises(Restart):
        second.memory.keep(SHEET, 900 * MB)
    second.memory = second.memory.for_next_attempt()
    waiting.result(10)


def test_the_threads_of_one_run_take_turns(runs):
    run = runs[0]
    with contextlib.ExitStack() as later:
        with run.memory.holding(SHEET, 1000 * MB):
            waiting = start(lambda: later.enter_context(run.memory.holding(SHEET, 1000 * MB)))
            eventually(lambda: run.memory.is_waiting)
        waiting.result(10)


def test_a_sink_does_not_wait_for_its_own_source(runs):
    with runs[0].memory.holding(SHEET, 1450 * MB):
        runs[0].memory.keep_for_streaming()


def test_cancelling_ends_a_wait_and_frees_the_queue(runs):
    runs[0].memory.keep(SHEET, 600 * MB)
    cancelled, behind = wait_for(runs[1], 1400), wait_for(runs[2], 600)
    runs[1].deadline.stop(Failure(Code.CANCELLED, "Cancelled."))
    assert cancelled.exception(10).code is Code.CANCELLED
    behind.result(10)


def test_what_could_never_fit_is_refused_at_once_with_a_size_that_works(runs, monkeypatch):
    runs[0].memory.keep(SHEET, 1000 * MB)
    with pytest.raises(Failure, match=r"needs about 1,500 MB .* can have 1,492\. Split it, .* 2,056 MB") as raised:
        runs[1].memory.keep(SHEET, 1500 * MB)
    assert raised.value.code is Code.NOT_ENOUGH_MEMORY
    runs[0].memory.close()
    monkeypatch.setenv("MEMORY_MB", "2056")
    runs[1].memory.keep(SHEET, 1500 * MB)


def test_only_the_app_in_azure_has_a_budget_by_default(monkeypatch):
    assert memory.shared_bytes() == float("inf")
    monkeypatch.setenv("WEBSITE_SITE_NAME", "app")
    assert memory.shared_bytes() == 1444 * MB
    with PythonCall().active():
        assert memory.shared_bytes() == float("inf")


@pytest.mark.parametrize(("size", "ahead"), [(5 * MB, 0), (2 * MB, 2), (1000, 5)])
def test_a_chain_parses_only_a_few_megabytes_ahead(runs, size, ahead):
    run, arrived, parsed = runs[0], [], []

    def stream(number):
        if number:
            eventually(lambda: 0 in parsed)
        arrived.append(number)
        wait_to_parse(run.memory, size)
        parsed.append(number)
        yield number

    chain = chain_in_parallel(run.deadline, map(stream, range(6)), 6)
    assert next(chain) == 0
    eventually(lambda: len(arrived) == 6 and len(parsed) > ahead)
    assert len(parsed) == 1 + ahead
    assert list(chain) == [1, 2, 3, 4, 5]


@pytest.mark.slow
def test_json_is_weighed_by_its_values_and_never_refused(monkeypatch):
    monkeypatch.setenv("MEMORY_MB", "2048")
    shares = []
    for text in (b"x" * 9 * MB, b"[1.5]," * 500_000, b"[1.5]," * 2_500_000):
        with contextlib.closing(Run().memory) as run_memory:
            run_memory.keep_for_json(text)
            shares.append(run_memory.shared() // MB)
    assert shares == [152, 472, 1196]
