"""Deletes the rows that processes leave behind on a shared database."""

import asyncio
from contextlib import suppress

from companion.errors import CompanionError
from companion.store import claims, errands, uses
from companion.store.database import Database

_EVERY_SECONDS = 60


async def keep_tidy(database: Database, process: int) -> None:
    while database.is_shared:
        await asyncio.sleep(_EVERY_SECONDS)
        with suppress(CompanionError):
            await database.write_rows(uses.drop_expired)
            await database.write_rows(errands.drop_forgotten)
            await database.write_rows(claims.drop_orphaned, process)
