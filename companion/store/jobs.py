"""Durable jobs. One is added in the transaction that makes it necessary, and deleted only once it is done."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta

from sqlmodel import Session, col, delete, func, select, update

from companion.store.database import Database
from companion.store.tables import Job, now

log = logging.getLogger(__name__)

_POLL_SECONDS = 2
_LONGEST_WAIT_SECONDS = 600


def count_pending(session: Session, kinds: Sequence[str], person_id: str | None = None) -> int:
    query = select(func.count()).where(col(Job.kind).in_(kinds))
    return session.exec(query.where(Job.person_id == person_id) if person_id else query).one()


def count_failing(session: Session, kind: str, person_id: str) -> int:
    return session.exec(
        select(func.count()).where(Job.kind == kind, Job.person_id == person_id, Job.attempts > 0)
    ).one()


def _due(session: Session, kind: str, limit: int) -> list[Job]:
    query = select(Job).where(Job.kind == kind, Job.due_at <= now())
    jobs = list(session.exec(query.order_by(col(Job.bulk), col(Job.id)).limit(limit)))
    # One that has failed goes alone, so that it cannot keep failing its whole batch.
    return jobs[:1] if jobs and jobs[0].attempts else [job for job in jobs if not job.attempts]


def _finish(session: Session, jobs: Sequence[Job]) -> None:
    session.exec(delete(Job).where(col(Job.id).in_([job.id for job in jobs])))


def _postpone(session: Session, jobs: Sequence[Job]) -> None:
    for job in jobs:
        due_at = now() + timedelta(seconds=min(2 ** min(job.attempts, 10), _LONGEST_WAIT_SECONDS))
        session.exec(update(Job).where(col(Job.id) == job.id).values(attempts=job.attempts + 1, due_at=due_at))


class Worker:
    """Does the jobs of one kind. After a crash a job runs again, so `handle` must bear repeating."""

    def __init__(
        self, database: Database, kind: str, handle: Callable[[list[str]], Awaitable[None]], batch: int = 1
    ) -> None:
        self._database = database
        self._kind = kind
        self._handle = handle
        self._batch = batch
        self._woken = asyncio.Event()
        self._in_hand: asyncio.Future[None] | None = None

    def wake(self) -> None:
        self._woken.set()

    def start_over(self) -> None:
        """Drop the work in hand, whose words may just have been erased. Its job is then read afresh."""
        if self._in_hand:
            self._in_hand.cancel()

    async def run(self) -> None:
        while True:
            self._woken.clear()
            try:
                while await self.work_once():
                    pass
            except Exception as error:
                log.error("Cannot reach the %s jobs (%s). They are kept.", self._kind, type(error).__name__)
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._woken.wait()

    async def work_once(self) -> int:
        """Return how many jobs were taken up."""
        jobs = await self._database.read(_due, self._kind, self._batch)
        if jobs:
            self._in_hand = asyncio.ensure_future(self._handle([job.subject for job in jobs]))
            try:
                await self._in_hand
            except asyncio.CancelledError:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
            except Exception as error:
                log.warning("A job of kind %s failed (%s) and will be tried again.", self._kind, type(error).__name__)
                await self._database.write(_postpone, jobs)
            else:
                await self._database.write(_finish, jobs)
        return len(jobs)
