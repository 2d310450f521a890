"""People, their passwords, tokens and invitations. Secrets are stored only as hashes."""

import asyncio
import hashlib
import secrets
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlmodel import Session, col, delete, select

from companion.errors import BadInput, Conflict, NotAllowed, NotSignedIn
from companion.store.database import Database
from companion.store.tables import Invitation, Person, Role, Token, now

TOKEN_LIFETIME = timedelta(days=90)
INVITATION_LIFETIME = timedelta(days=14)

_hasher = PasswordHasher()
# Each hash takes 64 MB, so a crowd at the door must not all hash at once.
_hashing = ThreadPoolExecutor(1, "argon2")


def fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _matches(password_hash: str | None, password: str) -> bool:
    if password_hash is None:
        _hasher.hash(password)  # An unknown name takes as long as a wrong password.
        return False
    try:
        return _hasher.verify(password_hash, password)
    except VerificationError:
        return False


def named(session: Session, name: str) -> Person | None:
    return session.exec(select(Person).where(Person.folded_name == fold(name))).first()


def _add(session: Session, person: Person, invitation: str | None) -> None:
    if invitation is not None:
        found = session.get(Invitation, _digest(invitation.strip()))
        if not found or found.expires_at < now():
            raise NotAllowed("Signing up here needs an unused invitation from the operator.", code="invitation_needed")
        session.delete(found)
    if named(session, person.name):
        raise Conflict("That name is taken. Choose another.", code="name_taken")
    session.add(person)


def _holder(session: Session, token: str) -> Person:
    query = select(Person).join(Token).where(Token.digest == _digest(token), Token.expires_at > now())
    if person := session.exec(query).first():
        return person
    raise NotSignedIn("Please log in.")


def require_person(session: Session, person_id: str) -> Person:
    if person := session.get(Person, person_id):
        return person
    raise NotSignedIn("This account no longer exists.")


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, name: str, password: str, role: Role = Role.USER, invitation: str | None = None) -> Person:
        """`invitation`, unless None, must be valid and is used up."""
        name = name.strip()
        if not 1 <= len(name) <= 64 or not name.isprintable():
            raise BadInput("A name is 1 to 64 printable characters.", code="bad_name")
        if not 8 <= len(password) <= 1024:
            raise BadInput("A password is 8 to 1,024 characters.", code="weak_password")
        password_hash = await asyncio.wrap_future(_hashing.submit(_hasher.hash, password))
        person = Person(name=name, folded_name=fold(name), password_hash=password_hash, role=role)
        await self._database.write(_add, person, invitation)
        return person

    async def check_password(self, name: str, password: str) -> Person:
        person = await self._database.read(named, name)
        matches = await asyncio.wrap_future(
            _hashing.submit(_matches, person.password_hash if person else None, password)
        )
        if not person or not matches:
            raise NotSignedIn("That name and password do not match.", code="bad_login")
        return person

    async def issue_token(self, person: Person) -> str:
        token = secrets.token_urlsafe(32)

        def store(session: Session) -> None:
            session.exec(delete(Token).where(col(Token.person_id) == person.id, col(Token.expires_at) < now()))
            session.add(Token(digest=_digest(token), person_id=person.id, expires_at=now() + TOKEN_LIFETIME))

        await self._database.write(store)
        return token

    async def holder_of(self, token: str) -> Person:
        return await self._database.read(_holder, token)

    async def revoke(self, token: str) -> None:
        await self._database.write(
            lambda session: session.exec(delete(Token).where(col(Token.digest) == _digest(token)))
        )

    async def invite(self) -> str:
        code = secrets.token_urlsafe(16)
        invitation = Invitation(digest=_digest(code), expires_at=now() + INVITATION_LIFETIME)
        await self._database.write(lambda session: session.add(invitation))
        return code

    async def change(self, person_id: str, **fields: Any) -> Person:
        return await self._database.write(lambda session: require_person(session, person_id).sqlmodel_update(fields))
