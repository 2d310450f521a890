"""The writes of one erasure, in one transaction: the rows themselves, and all that was derived from them."""

from collections.abc import Collection, Iterable
from typing import Any

from sqlmodel import Session, col, delete, select, update

from companion.memory.forgetting.reach import Drop, Reach
from companion.memory.index import word_index
from companion.memory.summaries import drop_summaries
from companion.memory.telling import words_of
from companion.store import review_counters, tombstones, transcripts
from companion.store.jobs import start_over_for
from companion.store.memory_tables import StyleWish
from companion.store.review_tables import Rating, ReviewItem, Stage
from companion.store.tables import Conversation, Fact, FactSource, FactUse, Job, Message, Quotation, Summary, Turn
from companion.text.words import content_words

_NO_WORDS = {"note": "", "better_reply": ""}


class ReviewSweep:
    """Follows an erasure into the review console, whose operators' notes and better replies can quote the person.

    It blanks what was written about an affected conversation, and whatever else shares a word with what is erased.
    """

    def __init__(self, session: Session, owner: str) -> None:
        self._session = session
        self._owner = owner
        written = select(Rating.turn_id, Rating.note + " " + Rating.better_reply).join(ReviewItem)
        rows = session.exec(written.where(ReviewItem.person_id == owner))
        self._written = [(turn_id, set(content_words(text))) for turn_id, text in rows if text.strip()]

    def erasing_messages(self, chosen: Any) -> None:
        affected = col(Turn.conversation_id).in_(select(Message.conversation_id).where(chosen))
        self._blank(select(Turn.id).where(affected))
        self.erasing_words(select(Message.text).where(chosen))

    def erasing_words(self, texts: Any) -> None:
        if self._written:
            erased = {word for text in self._session.exec(texts) for word in content_words(text)}
            self._blank([turn_id for turn_id, words in self._written if words & erased])

    def deleting_turns(self, chosen: Any) -> None:
        review_counters.untally(self._session, chosen)
        review_counters.next_revision(self._session)

    def deleting_operator(self) -> None:
        """Their submitted scores stay, under an id that no longer names anyone."""
        theirs = col(Rating.operator_id) == self._owner
        self._session.exec(delete(Rating).where(theirs, col(Rating.stage) != Stage.DONE))
        self._session.exec(update(Rating).where(theirs).values(_NO_WORDS))

    def _blank(self, turn_ids: Any) -> None:
        self._session.exec(update(Rating).where(col(Rating.turn_id).in_(turn_ids)).values(_NO_WORDS))
        # An open console sees the revision change and drops the words. The edition stops it saving them again.
        changed = {"revision": review_counters.next_revision(self._session), "edition": ReviewItem.edition + 1}
        self._session.exec(update(ReviewItem).where(col(ReviewItem.turn_id).in_(turn_ids)).values(changed))


class _ReviewsSpared(ReviewSweep):
    def _blank(self, turn_ids: Any) -> None:
        """What operators wrote stays."""


def among(messages: Iterable[Message]) -> Any:
    return col(Message.id).in_([each.id for each in messages])


def with_replies(ids: Collection[str]) -> Any:
    """And with the earlier versions that an edit left for review."""
    return col(Message.id).in_(ids) | col(Message.reply_to).in_(ids) | col(Message.replaced_by).in_(ids)


class Sweep:
    """The steps of one erasure, in one transaction. `chosen` is always an SQL condition on the owner's messages."""

    def __init__(self, session: Session, owner: str, *, is_forgetting: bool = True) -> None:
        """An edit is no forgetting: it leaves titles, and what operators wrote, as they are."""
        self.session = session
        self.owner = owner
        # Messages and facts whose vectors must go or change.
        self.touched: list[str] = []
        # Those whose prompts held any of the words.
        self.conversations: set[str] = set()
        self.review = (ReviewSweep if is_forgetting else _ReviewsSpared)(session, owner)
        self._is_forgetting = is_forgetting
        start_over_for(session, owner)

    def drop_jobs(self, chosen_jobs: Any) -> None:
        """An index job that is in hand stays, with no owner: its worker may yet store a vector, and then be killed."""
        theirs = (col(Job.person_id) == self.owner) & chosen_jobs
        in_hand = (col(Job.kind) == transcripts.INDEX_JOB) & col(Job.leased_by).is_not(None)
        self.session.exec(update(Job).where(theirs, in_hand).values(person_id=None))
        self.session.exec(delete(Job).where(theirs))

    def bar_from_imports(self, chosen: Any, facts: Collection[Fact]) -> None:
        keys = []
        for id, client_id in self.session.exec(select(Message.id, Message.client_id).where(chosen)):
            is_imported = client_id and client_id.startswith(transcripts.IMPORTED)
            keys += [id, client_id.removeprefix(transcripts.IMPORTED)] if client_id and is_imported else [id]
        tombstones.mark(self.session, self.owner, "message", keys)
        keys = [key for each in facts for key in (each.id, tombstones.fact_key(each.created_at, each.text))]
        tombstones.mark(self.session, self.owner, "fact", keys)

    def release_messages(self, chosen: Any) -> None:
        """Their words are about to be deleted, changed or withheld."""
        ids = select(Message.id).where(chosen)
        self.touched += self.session.exec(ids)
        self.conversations.update(self.session.exec(select(Message.conversation_id).where(chosen).distinct()))
        self.review.erasing_messages(chosen)
        if self._is_forgetting:
            self._clear_titles(chosen)
        drop_summaries(self.session, self.owner, chosen)
        self.session.exec(delete(StyleWish).where(col(StyleWish.message_id).in_(ids)))
        self._clear_notes(select(Quotation.turn_id).where(col(Quotation.message_id).in_(ids)))

    def release_facts(self, facts: Collection[Fact]) -> None:
        """Their words are about to be deleted or changed."""
        ids = [each.id for each in facts]
        self.touched += ids
        self.review.erasing_words(select(Fact.text).where(col(Fact.id).in_(ids)))
        self._clear_notes(select(FactUse.turn_id).where(col(FactUse.fact_id).in_(ids)))

    def delete_facts(self, facts: Collection[Fact]) -> None:
        self.release_facts(facts)
        ids = [each.id for each in facts]
        # Forgetting where someone moved to does not mean that they moved back.
        self.session.exec(update(Fact).where(col(Fact.superseded_by).in_(ids)).values(superseded_by=Fact.id))
        self.session.exec(delete(Fact).where(col(Fact.id).in_(ids)))

    def delete_messages(self, chosen: Any) -> None:
        """`chosen` must hold the reply to each message that it holds."""
        self.release_messages(chosen)
        ids = select(Message.id).where(chosen)
        self.drop_jobs(col(Job.subject).in_(ids))
        self.review.deleting_turns(col(Turn.reply_id).in_(ids))
        asked = col(Message.id).in_(select(Message.reply_to).where(chosen).correlate(None))
        self.session.exec(
            update(Message)
            .where(asked, ~col(Message.id).in_(ids.correlate(None)))
            .values(failure=transcripts.REPLY_DELETED)
        )
        self.session.exec(delete(Message).where(chosen))

    def unlink_facts(self, chosen: Any, fact: Fact | None = None) -> None:
        stating = col(FactSource.message_id).in_(select(Message.id).where(chosen))
        self.session.exec(delete(FactSource).where(stating, *([col(FactSource.fact_id) == fact.id] if fact else [])))

    def withhold(self, chosen: Any) -> None:
        """The person can still read and restore these messages, but until then nothing uses them."""
        self.release_messages(chosen)
        ids = select(Message.id).where(chosen)
        for turn in self.session.exec(select(Turn).where(col(Turn.reply_id).in_(ids))):
            transcripts.strip_words(turn)
        word_index.remove(self.session, select(Message.number).where(chosen))
        self.session.exec(update(Message).where(chosen).values(recallable=False, withheld=True, suggestions=None))

    def silence(self, reach: Reach) -> None:
        """Nobody has seen these listed, so the messages are only withheld."""
        self.blank(reach.drops)
        self.conversations |= reach.conversations
        if echoes := [each.id for each in (*reach.echoes, *reach.requests) if not each.withheld]:
            self.withhold(with_replies(echoes))

    def blank(self, drops: Collection[Drop]) -> None:
        turns = self.session.exec(select(Turn).where(col(Turn.id).in_({each.turn_id for each in drops}))).all()
        for turn in turns:
            turn.audit = transcripts.without_evidence(turn.audit)
            turn.dropped = [
                each | {"text": ""} if (turn.id, place) in drops else each for place, each in enumerate(turn.dropped)
            ]
        if turns:
            self.review.erasing_messages(col(Message.id).in_([each.reply_id for each in turns]))

    def finish(self) -> list[str]:
        # A summary or a crisis verdict can draw on any message of its conversation, and on what was recalled into it.
        self.session.exec(delete(Summary).where(col(Summary.conversation_id).in_(self.conversations)))
        reviewed = select(Turn).where(col(Turn.conversation_id).in_(self.conversations), Turn.move == "crisis")
        for turn in self.session.exec(reviewed):
            if review := turn.crisis_review:
                points = {name: point | {"explanation": ""} for name, point in review["points"].items()}
                turn.crisis_review = review | {"points": points}
        ids = list(dict.fromkeys(self.touched))
        # These jobs have no owner, so that they outlive an account. They matter after a crash, or with Chroma down.
        self.session.add_all(Job(kind=transcripts.INDEX_JOB, subject=id, bulk=True) for id in ids)
        return ids

    def _clear_titles(self, chosen: Any) -> None:
        """A title that shares a word with what is erased from its conversation may name the matter."""
        titled = select(Conversation, Message.text).join(Message).where(chosen, col(Conversation.title).is_not(None))
        for conversation, text in self.session.exec(titled).all():
            if conversation.title and words_of(conversation.title) & words_of(text):
                conversation.title = None

    def _clear_notes(self, turn_ids: Any) -> None:
        for turn in self.session.exec(select(Turn).where(col(Turn.id).in_(turn_ids))):
            turn.note, turn.audit = "", transcripts.without_evidence(turn.audit)
            self.conversations.add(turn.conversation_id)
