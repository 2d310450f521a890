"""Hashes. No password, token or code is stored in any other form."""

import asyncio
import hashlib
from concurrent.futures import ThreadPoolExecutor

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from companion.errors import BadInput

_hasher = PasswordHasher()
# Each hash takes 64 MB, so a crowd at the door must not all hash at once.
_hashing = ThreadPoolExecutor(1, "argon2")


def digest(secret: str) -> str:
    """For tokens and codes, which are too random to need a slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()


async def hash_new(password: str) -> str:
    if not 8 <= len(password) <= 1024:
        raise BadInput("A password is 8 to 1,024 characters.", code="weak_password")
    return await asyncio.wrap_future(_hashing.submit(_hasher.hash, password))


def _matches(password_hash: str | None, password: str) -> bool:
    if password_hash is None:
        _hasher.hash(password)  # An unknown name takes as long as a wrong password.
        return False
    try:
        return _hasher.verify(password_hash, password)
    except VerificationError:
        return False


async def matches(password_hash: str | None, password: str) -> bool:
    return await asyncio.wrap_future(_hashing.submit(_matches, password_hash, password))
