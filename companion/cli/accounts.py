"""`companion user`. These touch only SQL, so the server may be up or down."""

import getpass
import json
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict
from datetime import datetime
from typing import Any, TypeVar

from sqlmodel import Session

from companion.cli.terminal import say, settings_from
from companion.errors import BadInput
from companion.inputs import storable
from companion.store import administration, invitations, passwords
from companion.store.accounts import Accounts, require_named
from companion.store.database import Database
from companion.store.folder import DataFolder
from companion.store.tables import Role

T = TypeVar("T")


def _database(arguments: Namespace) -> closing[Database]:
    return closing(DataFolder(settings_from(arguments)).open_database())


def _password(arguments: Namespace) -> str:
    if not arguments.password_stdin and not sys.stdin.isatty():
        raise BadInput("There is no terminal to ask for a password on. Pipe one in with --password-stdin.")
    try:
        return sys.stdin.buffer.readline().decode().rstrip("\r\n") if arguments.password_stdin else getpass.getpass()
    except UnicodeDecodeError:
        raise BadInput("The password is not UTF-8 text.") from None


async def _change_account(arguments: Namespace, change: Callable[..., T], *more: object) -> T:
    def transact(session: Session) -> T:
        return change(session, require_named(session, storable(arguments.name)).id, *more)

    with _database(arguments) as database:
        return await database.write(transact)


def _print_json(rows: Sequence[Any]) -> None:
    print(json.dumps([asdict(row) for row in rows], default=datetime.isoformat))


async def add_user(arguments: Namespace) -> None:
    password = _password(arguments)
    with _database(arguments) as database:
        person = await Accounts(database).add(arguments.name, password, Role(arguments.role))
    print(f"Added {person.name} as {person.role}.")


async def list_users(arguments: Namespace) -> None:
    with _database(arguments) as database:
        accounts = await database.read(administration.listing)
    if arguments.json:
        _print_json(accounts)
        return
    for each in accounts:
        print(f"{each.created_at:%Y-%m-%d}  {each.role:9}  {'disabled' if each.disabled else 'enabled':8}  {each.name}")
    if not accounts:
        say("There are no accounts. Check --data, or create one with `companion user add`.")


async def set_password(arguments: Namespace) -> None:
    await _change_account(arguments, administration.set_password, await passwords.hash_new(_password(arguments)))
    print("The password is set, and the account is logged out everywhere.")


async def issue_reset(arguments: Namespace) -> None:
    print((await _change_account(arguments, administration.issue_reset)).code)
    say(f"It works once, within {administration.RESET_HOURS} hours. As a link: https://YOUR_SERVER/#reset=CODE")


async def disable(arguments: Namespace) -> None:
    print(f"Disabled {(await _change_account(arguments, administration.disable)).name}. The account's data is kept.")


async def enable(arguments: Namespace) -> None:
    print(f"Enabled {(await _change_account(arguments, administration.enable)).name}.")


async def invite(arguments: Namespace) -> None:
    with _database(arguments) as database:
        issued = await database.write(invitations.issue, arguments.days, arguments.note)
    print(issued.code)
    say(f"It works once, until {issued.expires_at:%Y-%m-%d %H:%M} UTC. As a link: https://YOUR_SERVER/#invitation=CODE")


async def list_invitations(arguments: Namespace) -> None:
    with _database(arguments) as database:
        unused = await database.read(invitations.unused)
    if arguments.json:
        _print_json(unused)
        return
    for each in unused:
        print(f"{each.id}  until {each.expires_at:%Y-%m-%d %H:%M} UTC  {each.note}".rstrip())
    if not unused:
        say("There are no unused invitations.")


async def uninvite(arguments: Namespace) -> None:
    with _database(arguments) as database:
        await database.write(invitations.revoke, storable(arguments.id))
    print("Revoked.")
