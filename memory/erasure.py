"""Forgetting and correcting. Once one of these returns, no index, note, audit, rating or cache holds the old words."""

import math
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy.orm import aliased
from sqlmodel import Session, col, delete, select, update

from companion.errors import BadInput
from companion.llm.model import LanguageModel
from companion.memory import word_index
from companion.memory.facts import require_fact
from companion.memory.indexer import Indexer
from companion.memory.review_sweep import ReviewSweep
from companion.signals.words import content_words, names_in
from companion.store import transcripts
from companion.store.database import Database
from companion.store.jobs import Worker, start_over_for
from companion.store.tables import (
    Conversation,
    Fact,
    FactSource,
    FactUse,
    Job,
    Message,
    Person,
    Quotation,
    Summary,
    Turn,
    now,
)
from companion.store.upgrade_backup import discard_upgrade_backups

_STATES_THE_SAME = 2 / 3


class _Sweep:
    """Follows an erasure to everything that drew on the erased words, in one transaction."""

    def __init__(self, session: Session, owner: str) -> None:
        self.session = session
        self.owner = owner
        # Messages and facts whose vectors must go or change.
        self.touched: list[str] = []
        self.review = ReviewSweep(session, owner)
        start_over_for(session, owner)

    def drop_jobs(self, chosen: Any) -> None:
        """An index job that is in hand stays, with no owner: its worker may yet store a vector, and then be killed."""
        theirs = (col(Job.person_id) == self.owner) & chosen
        in_hand = (col(Job.kind) == transcripts.INDEX_JOB) & col(Job.leased_by).is_not(None)
        self.session.exec(update(Job).where(theirs, in_hand).values(person_id=None))
        self.session.exec(delete(Job).where(theirs))

    def release(self, chosen: Any) -> None:
        """The chosen messages are about to be deleted or changed. The facts that only they state go too."""
        ids = select(Message.id).where(chosen)
        self.touched += self.session.exec(ids)
        self.review.erasing_messages(chosen)
        elsewhere = aliased(FactSource)
        also_stated = select(elsewhere.fact_id).where(
            elsewhere.fact_id == FactSource.fact_id, col(elsewhere.message_id).not_in(ids)
        )
        self.delete_facts(select(FactSource.fact_id).where(col(FactSource.message_id).in_(ids), ~also_stated.exists()))
        self.session.exec(delete(FactSource).where(col(FactSource.message_id).in_(ids)))
        self.silence_turns(col(Turn.id).in_(select(Quotation.turn_id).where(col(Quotation.message_id).in_(ids))))

    def delete_facts(self, ids: Any) -> None:
        self.review.erasing_words(select(Fact.text).where(col(Fact.id).in_(ids)))
        self.touched += self.session.exec(ids)
        self.silence_turns(col(Turn.id).in_(select(FactUse.turn_id).where(col(FactUse.fact_id).in_(ids))))
        # Forgetting where someone moved to does not mean that they moved back.
        self.session.exec(update(Fact).where(col(Fact.superseded_by).in_(ids)).values(superseded_by=Fact.id))
        self.session.exec(delete(Fact).where(col(Fact.id).in_(ids)))

    def silence_turns(self, chosen: Any) -> None:
        """Their replies may repeat the words, so no model sees those again, nor the replies' own audits."""
        for turn in self.session.exec(select(Turn).where(chosen)).all():
            transcripts.strip_words(turn)
        self.hide(col(Message.id).in_(select(Turn.reply_id).where(chosen)))

    def hide(self, chosen: Any) -> None:
        self.review.erasing_messages(chosen)
        self.touched += self.session.exec(select(Message.id).where(chosen))
        word_index.remove(self.session, select(Message.number).where(chosen))
        self.session.exec(update(Message).where(chosen).values(recallable=False, withheld=True))

    def withhold(self, ids: Collection[str]) -> None:
        """The person can still read these messages, but nothing uses them again."""
        # In two steps, because PostgreSQL answers an OR with a subquery by reading everyone's turns.
        self.silence_turns(col(Turn.message_id).in_(ids) | col(Turn.reply_id).in_(ids))
        self.silence_turns(col(Turn.id).in_(select(Quotation.turn_id).where(col(Quotation.message_id).in_(ids))))
        self.hide(col(Message.id).in_(ids) | col(Message.reply_to).in_(ids))

    def withhold_statements_of(self, fact: Fact) -> None:
        """Its sources, other messages that say the same, and replies that use a name from it."""
        session, owner = self.session, self.owner
        sources = session.exec(select(Message).join(FactSource).where(FactSource.fact_id == fact.id)).all()
        words = set(content_words(fact.text))
        words &= {word for each in sources for word in content_words(each.text)} or words
        same = word_index.holders(session, owner, words, max(2, math.ceil(len(words) * _STATES_THE_SAME)))
        named = word_index.holders(session, owner, content_words(" ".join(names_in(fact.text))), 1)
        echoes = col(Message.number).in_(same) | (col(Message.number).in_(named) & (col(Message.role) == "assistant"))
        self.withhold([*(each.id for each in sources), *session.exec(select(Message.id).where(echoes))])

    def finish(self) -> list[str]:
        # A summary or a crisis verdict can draw on any message of its conversation, and on what was recalled into it.
        conversations = select(Conversation.id).where(Conversation.person_id == self.owner)
        self.session.exec(delete(Summary).where(col(Summary.conversation_id).in_(conversations)))
        reviewed = select(Turn).where(col(Turn.conversation_id).in_(conversations), Turn.move == "crisis")
        for turn in self.session.exec(reviewed):
            if review := turn.crisis_review:
                points = {name: point | {"explanation": ""} for name, point in review["points"].items()}
                turn.crisis_review = review | {"points": points}
        ids = list(dict.fromkeys(self.touched))
        # These jobs have no owner, so that they outlive an account. They matter after a crash, or with Chroma down.
        self.session.add_all(Job(kind=transcripts.INDEX_JOB, subject=id, bulk=True) for id in ids)
        return ids


class Erasure:
    def __init__(
        self,
        database: Database,
        indexer: Indexer,
        models: Sequence[LanguageModel],
        readers: Sequence[Worker],
        announce: Callable[[Session, str], None] = lambda *_: None,
    ) -> None:
        """`readers` are the workers that show people's words to a model. `announce` tells other processes."""
        self._announce = announce
        self._database = database
        self._indexer = indexer
        self._models = models
        self._readers = readers

    async def forget_fact(self, owner: str, fact_id: str, replace_with: str | None = None) -> None:
        """A correction keeps the fact's id, and otherwise forgets the old wording just as thoroughly."""

        def forget(session: Session, sweep: _Sweep) -> None:
            fact = require_fact(session, owner, fact_id)
            sweep.withhold_statements_of(fact)
            if replace_with is None:
                sweep.delete_facts(select(Fact.id).where(Fact.id == fact_id))
                return
            sweep.silence_turns(col(Turn.id).in_(select(FactUse.turn_id).where(FactUse.fact_id == fact_id)))
            sweep.review.erasing_words(select(Fact.text).where(Fact.id == fact_id))
            session.exec(delete(FactSource).where(col(FactSource.fact_id) == fact_id))
            fact.text, fact.said_at, fact.event_date = replace_with, now(), None
            sweep.touched.append(fact_id)

        await self._erase(owner, forget)

    async def forget_message(self, owner: str, message_id: str) -> None:
        """The reply goes with it, as a reply repeats what it answers."""

        def forget(session: Session, sweep: _Sweep) -> None:
            transcripts.require_message(session, owner, message_id)
            sweep.release((col(Message.id) == message_id) | (col(Message.reply_to) == message_id))
            sweep.drop_jobs(col(Job.subject) == message_id)
            sweep.review.deleting_turns((col(Turn.message_id) == message_id) | (col(Turn.reply_id) == message_id))
            session.exec(delete(Message).where(col(Message.id) == message_id))

        await self._erase(owner, forget)

    async def correct_message(self, owner: str, message_id: str, text: str) -> None:
        def correct(session: Session, sweep: _Sweep) -> None:
            message = transcripts.require_message(session, owner, message_id)
            if message.role != "user":
                raise BadInput("Only your own messages can be corrected.")
            sweep.release(col(Message.id) == message_id)
            sweep.silence_turns(col(Turn.message_id) == message_id)
            sweep.hide(col(Message.reply_to) == message_id)
            word_index.remove(session, [message.number])
            message.text, message.corrected_at = text, now()
            transcripts.queue_for_facts(session, message)

        await self._erase(owner, correct)

    async def forget_conversation(self, owner: str, conversation_id: str) -> None:
        def forget(session: Session, sweep: _Sweep) -> None:
            transcripts.require_conversation(session, owner, conversation_id)
            chosen = col(Message.conversation_id) == conversation_id
            sweep.release(chosen)
            ids = select(Message.id).where(chosen)
            sweep.drop_jobs(col(Job.subject).in_(ids))
            sweep.review.deleting_turns(col(Turn.conversation_id) == conversation_id)
            session.exec(delete(Conversation).where(col(Conversation.id) == conversation_id))

        await self._erase(owner, forget)

    async def forget_old(self, owner: str, message_ids: Collection[str], cutoff: datetime) -> None:
        """These messages, their replies, and conversations that they leave empty or that were so by `cutoff`."""

        def forget(session: Session, sweep: _Sweep) -> None:
            chosen = col(Message.id).in_(message_ids) | col(Message.reply_to).in_(message_ids)
            homes = set(session.exec(select(Message.conversation_id).where(chosen)))
            sweep.release(chosen)
            sweep.drop_jobs(col(Job.subject).in_(message_ids))
            sweep.review.deleting_turns(col(Turn.reply_id).in_(select(Message.id).where(chosen)))
            session.exec(delete(Message).where(col(Message.id).in_(message_ids)))
            is_empty = ~select(Message.id).where(Message.conversation_id == Conversation.id).exists()
            is_over = col(Conversation.id).in_(homes) | (col(Conversation.updated_at) < cutoff)
            session.exec(delete(Conversation).where(col(Conversation.person_id) == owner, is_over, is_empty))

        await self._erase(owner, forget)

    async def forget_person(self, owner: str) -> None:
        def forget(session: Session, sweep: _Sweep) -> None:
            sweep.touched += session.exec(select(Message.id).where(Message.person_id == owner))
            sweep.touched += session.exec(select(Fact.id).where(Fact.person_id == owner))
            conversations = select(Conversation.id).where(Conversation.person_id == owner)
            sweep.review.deleting_turns(col(Turn.conversation_id).in_(conversations))
            sweep.review.deleting_operator()
            sweep.drop_jobs(col(Job.kind) == transcripts.INDEX_JOB)
            session.exec(delete(Person).where(col(Person.id) == owner))

        await self._erase(owner, forget)

    async def _erase(self, owner: str, change: Callable[[Session, _Sweep], None]) -> None:
        def transact(session: Session) -> list[str]:
            sweep = _Sweep(session, owner)
            change(session, sweep)
            self._announce(session, owner)
            return sweep.finish()

        ids = await self._database.write(transact)
        for worker in self._readers:
            worker.start_over()
        if self._database.folder:
            discard_upgrade_backups(self._database.folder)
        await self._database.purge_log()
        for start in range(0, len(ids), 500):
            await self._indexer.update(ids[start : start + 500])
        for model in self._models:
            await model.forget_reader(owner)
