"""The tables that a backup holds. They are read from the migrations, so a new table is never forgotten."""

from functools import cache
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, MetaData, Table, create_engine

from companion.store.tables import Posting

_NOT_KEPT = {"alembic_version", Posting.__tablename__}


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parents[1] / "migrations").replace("%", "%%"))
    return config


def migrate(connection: Connection, revision: str) -> None:
    config = _config()
    config.attributes["connection"] = connection
    command.upgrade(config, revision)


def revision_of(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def is_known(revision: str) -> bool:
    return revision in {script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()}


@cache
def tables_at(revision: str) -> dict[str, Table]:
    """As SQLite has them. That leaves out PostgreSQL's own word index, and any tables of another program."""
    engine, metadata = create_engine("sqlite://"), MetaData()
    with engine.begin() as connection:
        migrate(connection, revision)
        metadata.reflect(connection)
    engine.dispose()
    return {name: table for name, table in metadata.tables.items() if name not in _NOT_KEPT}
