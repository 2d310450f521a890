"""Commands that manage accounts."""

from typing import Any

from companion.cli.arguments.common import DATA, command, group


def add(commands: Any, labs: Any) -> None:
    users = group(commands, "user", "manage accounts")
    add = command(users, "add", "data:add_user", "create an account", DATA)
    add.add_argument("name")
    add.add_argument("--role", choices=["user", "operator", "developer", "admin"], default="user")
    add.add_argument("--password-stdin", action="store_true", help="read the password from standard input")
    command(users, "invite", "data:invite", "print a code that lets one person sign up", DATA)
