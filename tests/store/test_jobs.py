import asyncio
import logging
from datetime import timedelta

import pytest

from companion.errors import StorageUnavailable
from companion.store import jobs
from companion.store.jobs import Worker, count_pending
from companion.store.tables import Job, now


class Handler:
    def __init__(self, *failing):
        self.failing = set(failing)
        self.done = []

    async def __call__(self, subjects):
        if self.failing & set(subjects):
            raise ValueError("a private thought")
        self.done += subjects


@pytest.fixture
def wait(monkeypatch):
    """The jobs' clock stands still until this moves it."""
    clock = [now() + timedelta(hours=1)]
    monkeypatch.setattr(jobs, "now", lambda: clock[-1])
    return lambda seconds: clock.append(clock[-1] + timedelta(seconds=seconds))


async def add(database, *subjects, kind="index", bulk=False):
    await database.write(lambda session: session.add_all(Job(kind=kind, subject=each, bulk=bulk) for each in subjects))


async def drain(worker):
    while await worker.work_once():
        pass


async def test_a_failing_job_is_kept_and_retried_without_holding_back_its_batch(database, wait, caplog):
    handler = Handler("bad")
    worker = Worker(database, "index", handler, batch=10)
    await add(database, "first", "bad", "last")
    await drain(worker)
    assert (handler.done, await database.read(count_pending, ["index"])) == ([], 3)

    wait(1)
    await drain(worker)
    assert handler.done == ["first", "last"]

    handler.failing.clear()
    wait(1)
    assert await worker.work_once() == 0
    wait(1)
    await drain(worker)
    assert (handler.done[-1], await database.read(count_pending, ["index"])) == ("bad", 0)
    assert logging.WARNING in {each.levelno for each in caplog.records} and "private thought" not in caplog.text


async def test_a_job_cut_off_by_a_shutdown_is_done_after_the_restart(database, backend, opener):
    started, handler = asyncio.Event(), Handler()

    async def never_finish(_):
        started.set()
        await asyncio.Event().wait()

    await add(database, "one")
    running = asyncio.create_task(Worker(database, "index", never_finish).run())
    await asyncio.wait_for(started.wait(), 60)
    running.cancel()
    await asyncio.wait([running])
    database.close()

    await drain(Worker(opener(**backend), "index", handler))
    assert handler.done == ["one"]


async def test_a_worker_does_live_work_before_bulk_work_and_only_its_own_kind(database):
    handler = Handler()
    await add(database, "imported", bulk=True)
    await add(database, "another kind", kind="alert")
    await add(database, "live")
    await drain(Worker(database, "index", handler))
    assert handler.done == ["live", "imported"]


async def test_a_store_that_is_down_counts_against_no_job(database):
    async def find_it_down(_):
        raise StorageUnavailable("It is down.")

    await add(database, "first", "second")
    with pytest.raises(StorageUnavailable):
        await Worker(database, "index", find_it_down, batch=10).work_once()
    assert await Worker(database, "index", Handler(), batch=10).work_once() == 2


async def test_the_backlog_counts_each_kind_and_ages_it_from_when_it_was_due(database, wait):
    at = jobs.now()
    due = [("index", -30), ("index", -5), ("settle", 600)]
    rows = [Job(kind=kind, subject="", due_at=at + timedelta(seconds=seconds)) for kind, seconds in due]
    await database.write(lambda session: session.add_all(rows))
    assert await database.read(jobs.backlog) == {"index": (2, 30), "settle": (1, 0)}
