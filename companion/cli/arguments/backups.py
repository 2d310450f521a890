"""Commands that back up, restore and move an installation."""

from pathlib import Path
from typing import Any

from companion.cli.arguments.common import DATA, command


def add(commands: Any, labs: Any) -> None:
    places = (*DATA, "personas")
    backup = command(commands, "backup", "backups:backup", "save everything in one file, even while serving", places)
    backup.add_argument("file", type=Path, help="a new file, or an earlier backup to replace")
    restore = command(commands, "restore", "backups:restore", "fill an empty installation from a backup", places)
    restore.add_argument("file", type=Path, help="written by `companion backup`")
    move = command(
        commands, "move", "backups:move", "copy a SQLite installation to PostgreSQL at --database-url", places
    )
    move.add_argument("--from", dest="source", type=Path, metavar="FILE", help="default: the data folder's database")
    for filling in (restore, move):
        filling.add_argument("--replace", action="store_true", help="delete the accounts and data that are there")
