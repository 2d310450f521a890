import asyncio
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy.exc import IntegrityError
from sqlmodel import SQLModel, select

from companion.errors import SetupError
from companion.settings import load_settings
from companion.store.database import Database
from companion.store.folder import DataFolder
from companion.store.tables import Job, Message, Referrals


def test_the_migrations_build_exactly_the_tables_that_the_models_describe(database):
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []


@pytest.mark.parametrize("left", ["closed", "by a crash", "without a log"])
def test_a_database_from_a_newer_version_is_refused_and_left_untouched(tmp_path, left):
    def contents():
        return {path.name: path.read_bytes() for path in copy.iterdir() if not path.name.endswith("-shm")}

    (folder := tmp_path / "data").mkdir()
    Database(folder / "companion.db").close()
    with closing(sqlite3.connect(folder / "companion.db", isolation_level=None)) as connection:
        connection.execute(f"PRAGMA journal_mode={'DELETE' if left == 'without a log' else 'WAL'}")
        connection.execute("UPDATE alembic_version SET version_num = 'from the future'")
        crashed = shutil.copytree(folder, tmp_path / "crashed")
    copy = crashed if left == "by a crash" else folder
    before = contents()
    with pytest.raises(SetupError, match="newer Companion"):
        Database(copy / "companion.db")
    assert contents() == before


def test_a_file_that_is_no_database_is_refused_and_left_untouched(tmp_path):
    path, content = tmp_path / "companion.db", "a shopping list\n" * 100
    path.write_text(content)
    with pytest.raises(SetupError, match="not a database"):
        Database(path)
    assert path.read_text() == content


async def test_a_write_that_fails_half_way_leaves_nothing_and_quotes_nothing(database):
    def change(session):
        session.add(Job(kind="index", subject="one"))
        session.flush()
        session.add(Message(person_id="nobody", conversation_id="nowhere", role="user", text="a private thought"))

    with pytest.raises(IntegrityError, match=r"FOREIGN KEY|ForeignKey") as raised:
        await database.write(change)
    assert "private thought" not in str(raised.value)
    assert await database.read(lambda session: session.exec(select(Job)).all()) == []


async def test_two_openers_of_one_database_lose_none_of_each_others_writes(database, backend, opener):
    def count(session):
        row = session.get(Referrals, (2000, "other")) or Referrals(year=2000, kind="other")
        row.count += 1
        session.add(row)
        return row.count

    counts = await asyncio.gather(*(each.write(count) for each in [database, opener(**backend)] * 20))
    assert sorted(counts) == list(range(1, 41))


async def test_any_text_is_kept_and_found_as_it_was_given(database):
    texts = ["a\0b", "\ufdd0\ufdd2", "\ufdd0\0\ufdd1", "İstanbul 钢琴 😀", "100% \\ '"]
    await database.write(lambda session: session.add_all(Job(kind="text", subject=each) for each in texts))
    for each in texts:
        query = select(Job.subject).where(Job.subject == each)
        assert await database.read(lambda session, query=query: session.exec(query).all()) == [each]


FILL_THE_DISK = """
import asyncio, pathlib, resource, sys
from companion.errors import StorageFull
from companion.store.database import Database
from companion.store.tables import Job

async def attempt(work):
    try:
        await work
        print("stored")
    except StorageFull as error:
        print(error.code)

async def main(database):
    add = lambda session: session.add(Job(kind="filling", subject="x" * 500_000))
    await attempt(database.write(add))
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, resource.RLIM_INFINITY))
    await attempt(database.write(add))
    await attempt(database.purge_log())
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    await attempt(database.write(add))

asyncio.run(main(Database(pathlib.Path(sys.argv[1]))))
"""


def test_files_that_cannot_grow_give_storage_full_and_no_damage(tmp_path):
    path = tmp_path / "companion.db"
    run = subprocess.run([sys.executable, "-c", FILL_THE_DISK, path], capture_output=True, text=True, timeout=120)
    assert run.stdout.split() == ["stored", "storage_full", "storage_full", "stored"], run.stderr
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert connection.execute("SELECT count(*) FROM job").fetchone() == (2,)


def test_a_new_data_folder_and_its_database_are_closed_to_other_accounts(tmp_path):
    folder = DataFolder(load_settings(data=tmp_path / "new" / "data"))
    with closing(folder.open_database()) as database:
        assert [stat.S_IMODE(path.stat().st_mode) for path in (folder.path, database.path)] == [0o700, 0o600]
