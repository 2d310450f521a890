"""Workers in several processes on one PostgreSQL."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from sqlmodel import select, update

from companion.store import jobs
from companion.store.jobs import Worker
from companion.store.tables import Job, Person, Referrals, now
from companion.store.transcripts import FACTS_JOB
from tests.store.test_jobs import Handler, add, drain


@asynccontextmanager
async def held(database, kind="index", then=None):
    """A worker with a job in hand, which it goes on with as the block ends."""
    has_started, may_go_on = asyncio.Event(), asyncio.Event()

    async def handle(_):
        has_started.set()
        await may_go_on.wait()
        if then:
            await database.write(then)

    working = asyncio.create_task(Worker(database, kind, handle).work_once())
    await asyncio.wait_for(has_started.wait(), 60)
    try:
        yield working
    finally:
        may_go_on.set()
        await working


async def people(database, *names):
    rows = [Person(id=name, name=name, folded_name=name, password_hash="") for name in names]
    await database.write(lambda session: session.add_all(rows))


def leave_a_mark(session):
    session.add(Referrals(year=2000, kind="late"))


def marks(session):
    return session.exec(select(Referrals.kind)).all()


async def test_workers_in_two_processes_do_each_job_once(postgres, servers, opener):
    subjects, handler = [str(number) for number in range(60)], Handler()
    await add(postgres, *subjects)
    workers = [Worker(each, "index", handler, batch=3) for each in [postgres, opener(**servers)] * 2]
    await asyncio.gather(*map(drain, workers))
    assert sorted(handler.done) == sorted(subjects)


async def test_a_silent_workers_job_is_taken_over_and_what_it_writes_later_is_refused(postgres, monkeypatch):
    monkeypatch.setattr(jobs, "LEASE_SECONDS", 3600)
    await add(postgres, "one")
    other = Worker(postgres, "index", handler := Handler())
    async with held(postgres, then=leave_a_mark):
        assert await other.work_once() == 0
        await postgres.write(lambda session: session.exec(update(Job).values(leased_until=now())))
        await drain(other)
    assert (handler.done, await postgres.read(marks)) == (["one"], [])


async def test_a_lease_is_renewed_while_its_job_is_in_hand(postgres, monkeypatch):
    monkeypatch.setattr(jobs, "LEASE_SECONDS", 0.2)
    await add(postgres, "one")
    async with held(postgres, then=leave_a_mark), asyncio.timeout(60):
        ends = set()
        while len(ends) < 6:
            ends.add(await postgres.read(lambda session: session.exec(select(Job.leased_until)).one()))
    assert (await postgres.read(marks), await postgres.read(jobs.backlog)) == (["late"], {})


async def test_one_persons_facts_go_in_order_while_anothers_go_on(postgres):
    await people(postgres, "sam", "kim")
    queued = [Job(kind=FACTS_JOB, subject=each, person_id=each[:3]) for each in ("sam 1", "sam 2", "kim 1", "sam 3")]
    await postgres.write(lambda session: session.add_all(queued))
    other = Worker(postgres, FACTS_JOB, handler := Handler())
    async with held(postgres, FACTS_JOB):
        await drain(other)
        assert handler.done == ["kim 1"]
    await asyncio.gather(*(drain(Worker(postgres, FACTS_JOB, handler)) for _ in range(3)))
    assert handler.done == ["kim 1", "sam 2", "sam 3"]


@pytest.mark.parametrize(("erased", "kept", "left"), [("sam", [], 1), ("kim", ["late"], 0)])
async def test_an_erasure_elsewhere_stops_a_job_storing_what_it_read_before(postgres, erased, kept, left):
    await people(postgres, "sam", "kim")
    await postgres.write(lambda session: session.add(Job(kind="compact", subject="chat", person_id="sam")))
    async with held(postgres, "compact", then=leave_a_mark):
        await postgres.write(jobs.start_over_for, erased)
    assert await postgres.read(marks) == kept
    assert await Worker(postgres, "compact", Handler()).work_once() == left
