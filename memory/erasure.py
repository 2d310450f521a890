"""Forgetting and correcting. By the time one of these returns, the old words are in no file."""

from collections.abc import Callable
from typing import Any

from sqlmodel import Session, col, delete, select, update

from companion.errors import BadInput
from companion.memory import word_index
from companion.memory.indexer import Indexer
from companion.store import transcripts
from companion.store.database import Database
from companion.store.tables import Conversation, Job, Message, Person, Quotation, Turn, now


def _release(session: Session, chosen: Any) -> list[str]:
    """Blank the notes that quote the chosen messages, and queue their removal from the vector index."""
    quoting = select(Quotation.turn_id).where(col(Quotation.message_id).in_(select(Message.id).where(chosen)))
    session.exec(update(Turn).where(col(Turn.id).in_(quoting)).values(note="", dropped=[]))
    ids = list(session.exec(select(Message.id).where(chosen)))
    # These jobs have no owner, so that they outlive an account. They matter only after a crash.
    session.add_all(Job(kind=transcripts.INDEX_JOB, subject=id) for id in ids)
    return ids


class Erasure:
    def __init__(self, database: Database, indexer: Indexer) -> None:
        self._database = database
        self._indexer = indexer

    async def forget_message(self, owner: str, message_id: str) -> None:
        """The reply goes with it, as a reply repeats what it answers."""

        def forget(session: Session) -> list[str]:
            transcripts.require_message(session, owner, message_id)
            ids = _release(session, (col(Message.id) == message_id) | (col(Message.reply_to) == message_id))
            session.exec(delete(Message).where(col(Message.id) == message_id))
            return ids

        await self._erase(forget)

    async def correct_message(self, owner: str, message_id: str, text: str) -> None:
        def correct(session: Session) -> list[str]:
            message = transcripts.require_message(session, owner, message_id)
            if message.role != "user":
                raise BadInput("Only your own messages can be corrected.")
            message.text, message.corrected_at = text, now()
            changed = [message, *session.exec(select(Message).where(Message.reply_to == message_id))]
            # The reply stays in its conversation, but it repeats the mistake, so it is never recalled.
            for reply in changed[1:]:
                reply.recallable = False
            word_index.remove(session, [each.number for each in changed])
            return _release(session, col(Message.id).in_([each.id for each in changed]))

        await self._erase(correct)

    async def forget_conversation(self, owner: str, conversation_id: str) -> None:
        def forget(session: Session) -> list[str]:
            transcripts.require_conversation(session, owner, conversation_id)
            ids = _release(session, Message.conversation_id == conversation_id)
            session.exec(delete(Conversation).where(col(Conversation.id) == conversation_id))
            return ids

        await self._erase(forget)

    async def forget_person(self, owner: str) -> None:
        def forget(session: Session) -> list[str]:
            ids = _release(session, Message.person_id == owner)
            session.exec(delete(Person).where(col(Person.id) == owner))
            return ids

        await self._erase(forget)

    async def _erase(self, change: Callable[[Session], list[str]]) -> None:
        ids = await self._database.write(change)
        await self._database.purge_log()
        for start in range(0, len(ids), 500):
            await self._indexer.update(ids[start : start + 500])
