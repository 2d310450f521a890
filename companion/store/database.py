"""Opens and migrates the database, and runs transactions off the event loop."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session

from companion.errors import SetupError, StorageFull

P = ParamSpec("P")
T = TypeVar("T")

_DISK_FAULTS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_BUSY_SECONDS = 30
_CACHE_KIB = 16_000


def migration_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config


def _open_engine(path: Path, *, foreign_keys: bool) -> Engine:
    # Parameters are people's words, and SQLAlchemy would put them in its errors.
    engine = create_engine(
        URL.create("sqlite", database=str(path)), hide_parameters=True, connect_args={"timeout": _BUSY_SECONDS}
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        connection.isolation_level = None
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON", f"foreign_keys={int(foreign_keys)}"):
            connection.execute(f"PRAGMA {pragma}")
        # A batch of an import touches index pages all over the file. Those that don't fit here are written twice.
        connection.execute(f"PRAGMA cache_size=-{_CACHE_KIB}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A writer takes its lock first, or another process's write would fail it half way.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")

    return engine


def is_disk_fault(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_FAULTS


@contextmanager
def _reporting_disk_faults() -> Iterator[None]:
    try:
        yield
    except (DBAPIError, sqlite3.Error) as error:
        if is_disk_fault(error.orig if isinstance(error, DBAPIError) else error):
            raise StorageFull("The server's disk is full or failing. Free some space on it, then try again.") from None
        raise


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with _reporting_disk_faults():
                self._migrate()
        except DBAPIError as error:
            raise SetupError(f"Cannot open {path}: {error.orig}. Check its permissions, or restore a copy.") from None
        self.engine = _open_engine(path, foreign_keys=True)
        self._writing_engine = self.engine.execution_options(writes=True)
        self._writer = ThreadPoolExecutor(1, "sql-writer")

    async def read(self, query: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(self._transact, self.engine, lambda session: query(session, *args, **kwargs))

    async def write(self, change: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `change` in one transaction, which is on the disk when this returns."""
        return await asyncio.get_running_loop().run_in_executor(
            self._writer, self._transact, self._writing_engine, lambda session: change(session, *args, **kwargs)
        )

    async def purge_log(self) -> None:
        """Deleted text stays in the write-ahead log until it is checkpointed and cut."""
        await asyncio.get_running_loop().run_in_executor(self._writer, self._checkpoint)

    def close(self) -> None:
        self._writer.shutdown()
        self.engine.dispose()

    @staticmethod
    def _transact(engine: Engine, work: Callable[[Session], T]) -> T:
        with _reporting_disk_faults(), Session(engine, expire_on_commit=False) as session, session.begin():
            return work(session)

    @_reporting_disk_faults()
    def _checkpoint(self) -> None:
        deadline = time.monotonic() + _BUSY_SECONDS
        with closing(self.engine.raw_connection()) as connection, closing(connection.cursor()) as cursor:
            while time.monotonic() < deadline:
                cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                # With a reader open, it reports that it was busy and raises nothing.
                if not cursor.fetchall()[0][0]:
                    return
        raise SetupError("It is deleted, but another program holds the database open, so its log is not yet cleared.")

    def _migrate(self) -> None:
        # Altering a table copies and drops it, which with foreign keys on would empty its children.
        engine, config = _open_engine(self.path, foreign_keys=False), migration_config()
        known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
        try:
            with engine.execution_options(writes=True).begin() as connection:
                if MigrationContext.configure(connection).get_current_revision() not in {None, *known}:
                    raise SetupError(f"{self.path} was written by a newer Companion. Upgrade, or use another --data.")
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        finally:
            engine.dispose()
