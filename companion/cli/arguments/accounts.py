"""Commands that manage accounts."""

from typing import Any

from companion.cli.arguments.common import DATA, command, group


def add(commands: Any, labs: Any) -> None:
    users = group(commands, "user", "manage accounts")

    def about_one(name: str, runs: str, help: str) -> Any:
        parser = command(users, name, f"accounts:{runs}", help, DATA)
        parser.add_argument("name")
        return parser

    add = about_one("add", "add_user", "create an account")
    add.add_argument("--role", choices=["user", "operator", "developer", "admin"], default="user")
    people = command(users, "list", "accounts:list_users", "print every account", DATA)
    password = about_one("password", "set_password", "set an account's password, and log it out everywhere")
    about_one("reset", "issue_reset", "print a code with which a person sets a new password")
    about_one("disable", "disable", "log an account out everywhere and keep it out; its data is kept")
    about_one("enable", "enable", "let a disabled account log in again")

    invite = command(users, "invite", "accounts:invite", "print a code that lets one person sign up", DATA)
    invite.add_argument("--days", type=int, default=14, help="how long it lasts (default: 14)")
    invite.add_argument("--note", default="", help="whom it is for, as the list will show")
    invited = command(users, "invitations", "accounts:list_invitations", "print the unused invitations", DATA)
    uninvite = command(users, "uninvite", "accounts:uninvite", "revoke an unused invitation", DATA)
    uninvite.add_argument("id", help="as `companion user invitations` prints it")

    for parser in (add, password):
        parser.add_argument("--password-stdin", action="store_true", help="read the password from standard input")
    for parser in (people, invited):
        parser.add_argument("--json", action="store_true", help="print a JSON list")
