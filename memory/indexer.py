"""Keeps the word and vector indexes equal to SQL, through durable jobs."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path

import sqlalchemy
from sqlalchemy import literal
from sqlmodel import Session, col, delete, insert, select

from companion.memory import word_index
from companion.memory.ranking import split_label
from companion.memory.vectors import Passage, VectorIndex, facts_of
from companion.signals.encoder import Encoder
from companion.signals.passages import passages
from companion.store.database import Database
from companion.store.jobs import Worker
from companion.store.tables import Fact, Job, Message, now
from companion.store.transcripts import INDEX_JOB

log = logging.getLogger(__name__)


def _recallable(session: Session, ids: Sequence[str]) -> list[Message]:
    return list(session.exec(select(Message).where(col(Message.id).in_(ids), col(Message.recallable))))


def _facts(session: Session, ids: Sequence[str]) -> list[Fact]:
    return list(session.exec(select(Fact).where(col(Fact.id).in_(ids))))


def _queue_everything(session: Session) -> int:
    session.exec(delete(Job).where(col(Job.kind) == INDEX_JOB))
    job = (literal(INDEX_JOB), literal(now(), Job.__table__.c.due_at.type), literal(True))  # type: ignore[attr-defined]
    facts = sqlalchemy.select(*job, col(Fact.id), col(Fact.person_id))
    messages = sqlalchemy.select(*job, col(Message.id), col(Message.person_id)).where(col(Message.recallable))
    columns = ["kind", "due_at", "bulk", "subject", "person_id"]
    session.exec(insert(Job).from_select(columns, facts))
    return session.exec(insert(Job).from_select(columns, messages.order_by(col(Message.number).desc()))).rowcount


class Indexer:
    def __init__(self, database: Database, encoder: Encoder, folder: Path) -> None:
        self.vectors = VectorIndex(folder)
        self.worker = Worker(database, INDEX_JOB, self.update, batch=128)
        self.opened = asyncio.Event()
        self._database = database
        self._encoder = encoder
        self._updating = asyncio.Lock()

    async def open(self) -> None:
        try:
            usable = await asyncio.to_thread(self.vectors.open)
        except Exception as error:
            log.warning("The vector index is damaged (%s).", type(error).__name__)
            usable = False
        if not usable and (count := await self.start_afresh()):
            log.warning("Rebuilding the index of %d messages in the background.", count)
        self.opened.set()

    async def start_afresh(self) -> int:
        """Empty the index and queue every message. Marked usable last, so that a crash here starts it again."""
        await asyncio.to_thread(self.vectors.start_afresh)
        count = await self._database.write(_queue_everything)
        await asyncio.to_thread(self.vectors.mark_usable)
        return count

    async def update(self, ids: list[str]) -> None:
        """Index these messages and facts as SQL has them now, which for a deleted one means removing it."""
        await self.opened.wait()
        async with self._updating:
            messages, facts = await self._database.read(
                lambda session: (_recallable(session, ids), _facts(session, ids))
            )
            parts = [(facts_of(fact.person_id), fact.id, 0, fact.text) for fact in facts] + [
                (message.person_id, message.id, *part)
                for message in messages
                for part in enumerate(passages(split_label(message.text)[1]))
            ]
            vectors = await self._encoder.embed([text for *_, text in parts])
            new = [Passage(*part[:3], vector) for part, vector in zip(parts, vectors, strict=True)]
            unchanged = {message.id for message in messages if not message.corrected_at}
            await asyncio.to_thread(self.vectors.remove, [id for id in ids if id not in unchanged])
            await asyncio.to_thread(self.vectors.add, new)
            await self._database.write(lambda session: word_index.add(session, _recallable(session, ids)))
