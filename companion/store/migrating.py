"""Brings a database up to this version, after a backup. One from a newer version is only read."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from companion.errors import SetupError
from companion.store.sqlite import SQLite

if TYPE_CHECKING:
    from companion.store.postgres import Postgres


def migration_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config


def migrate(backend: "SQLite | Postgres", folder: Path | None) -> None:
    """`folder` is the data folder, which takes the backup."""
    config = migration_config()
    newest, *older = (script.revision for script in ScriptDirectory.from_config(config).walk_revisions())

    def revision_of(connection: Connection) -> str | None:
        revision = MigrationContext.configure(connection).get_current_revision()
        if revision not in {None, newest, *older}:
            raise SetupError(f"A newer Companion wrote {backend.name}. Upgrade, or use another database.")
        return revision

    with backend.inspecting().connect() as connection:
        if revision_of(connection) == newest:
            return
    # Late, because a backup is read with this module's help.
    from companion.store.upgrade_backup import back_up_before_upgrade

    with ExitStack() as stack:
        engine = backend.migrating()
        stack.callback(engine.dispose)
        stack.enter_context(backend.exclusively("migrating"))
        config.attributes["connection"] = connection = stack.enter_context(engine.begin())
        # Another process may have done it while this one waited.
        if (revision := revision_of(connection)) and revision != newest and folder:
            back_up_before_upgrade(backend.url, folder, revision)
        command.upgrade(config, "head")
