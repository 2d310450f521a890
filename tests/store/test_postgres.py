"""What can go wrong with a database that is a server."""

import asyncio
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from sqlalchemy import make_url, text
from sqlalchemy.exc import DataError

from companion.errors import BadInput, SetupError, StorageFull, StorageUnavailable
from companion.store import jobs
from companion.store import postgres as postgres_module
from companion.store.tables import Job, Referrals
from tests.store.wire import Wire
from tests.support.backends import new_database, run_sql


def add_a_job(session):
    session.add(Job(kind="test", subject="one"))


async def count_once_it_answers(database):
    async with asyncio.timeout(60):
        while True:
            with suppress(StorageUnavailable):
                return await database.read(jobs.count_pending, ["test"])


async def test_a_database_that_goes_away_is_reported_and_then_used_again(servers, opener, monkeypatch):
    monkeypatch.setattr(postgres_module, "_PATIENCE_SECONDS", 0.5)
    with Wire(servers["database_url"]) as wire:
        database = opener(database_url=f"{wire.url}?connect_timeout=2")
        for added, state in enumerate(("down", "frozen")):
            await database.write(add_a_job)
            wire.state = state
            attempts = [database.write(add_a_job) for _ in range(8)] + [database.read(jobs.backlog)]
            faults = await asyncio.gather(*attempts, return_exceptions=True)
            assert {type(each) for each in faults} == {StorageUnavailable}
            wire.state = "up"
            assert await count_once_it_answers(database) == added + 1


async def test_connections_that_the_server_ended_cost_no_request(postgres, servers):
    await asyncio.gather(*(postgres.write(add_a_job) for _ in range(4)))
    others = "datname = current_database() AND pid <> pg_backend_pid()"
    run_sql(servers["database_url"], f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")
    assert await postgres.read(jobs.count_pending, ["test"]) == 4


def test_a_database_that_cannot_be_opened_gives_one_line_without_the_password(servers, opener):
    def refusal(url):
        with pytest.raises(SetupError, match="--database-url") as refused:
            opener(database_url=url.set(password=url.password or "hunter2").render_as_string(hide_password=False))
        assert "hunter2" not in "".join(traceback.format_exception_only(refused.value))
        assert "\n" not in str(refused.value)
        return str(refused.value)

    assert '"nowhere" does not exist' in refusal(make_url(servers["database_url"]).set(database="nowhere"))
    with Wire(servers["database_url"]) as wire:
        wire.state = "down"
        assert "Check that it is running" in refusal(make_url(wire.url))


async def test_the_servers_own_messages_never_repeat_a_value(postgres):
    thought = {"words": "a private" + " thought"}
    with pytest.raises(DataError) as raised:
        await postgres.write(lambda session: session.execute(text("SELECT CAST(:words AS integer)"), thought))
    assert "private thought" not in "".join(traceback.format_exception(raised.value))


async def test_a_full_disk_and_a_huge_number_are_told_apart(postgres):
    with pytest.raises(StorageFull):
        await postgres.write(lambda session: session.execute(text("DO $$ BEGIN RAISE disk_full; END $$")))
    with pytest.raises(BadInput):
        await postgres.read(lambda session: session.get(Referrals, (2**40, "other")))


async def test_ids_go_on_past_32_bits(postgres):
    await postgres.write(lambda session: session.execute(text("SELECT setval('job_id_seq', 2147483647)")))
    job = Job(kind="test", subject="one")
    await postgres.write(lambda session: session.add(job))
    assert job.id == 2**31


@pytest.mark.outside_server
def test_processes_that_start_together_migrate_once(opener):
    with new_database() as url, ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: opener(database_url=url), range(3)))
        assert run_sql(url, "SELECT count(*) FROM reviewboard") == [(1,)]


@pytest.mark.outside_server
def test_a_database_that_cannot_hold_chinese_is_refused(opener):
    with new_database("template0 ENCODING LATIN1 LOCALE 'C' LOCALE_PROVIDER libc") as url:
        with pytest.raises(SetupError, match="UTF8"):
            opener(database_url=url)
        assert run_sql(url, "SELECT to_regclass('person')") == [(None,)]


def test_a_newer_database_is_refused_and_nothing_is_written(servers, opener):
    url = servers["database_url"]
    run_sql(url, "UPDATE alembic_version SET version_num = 'future'")
    state = "SELECT xmin::text, version_num, (SELECT count(*) FROM pg_class) FROM alembic_version"
    before = run_sql(url, state)
    with pytest.raises(SetupError, match="newer Companion"):
        opener(**servers)
    assert run_sql(url, state) == before
