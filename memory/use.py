"""Which of a conversation's replies drew on memory."""

from collections import defaultdict
from collections.abc import Sequence

from sqlmodel import Session, col, select

from companion.memory.telling import telling_words, words_of
from companion.store.memory_tables import DaySummarySource, ProfileUse
from companion.store.tables import Fact, FactUse, Message, Quotation, Turn


def turns_that_used_memories(
    session: Session, conversation_id: str, rows: Sequence[tuple[Message, Turn | None]]
) -> list[Turn]:
    """Those for which something was recalled, and those that took a name or an uncommon word from the profile.

    The profile is there for every reply, so that it was given says nothing.
    """
    here = select(Turn.id).where(Turn.conversation_id == conversation_id)
    is_summarised = col(Quotation.message_id).in_(select(DaySummarySource.message_id))
    is_elsewhere = Message.conversation_id != conversation_id
    quoted = select(Quotation.turn_id).join(Message).where(col(Quotation.recalled) | (is_summarised & is_elsewhere))
    recalled = {
        *session.exec(quoted.where(col(Quotation.turn_id).in_(here))),
        *session.exec(select(FactUse.turn_id).where(col(FactUse.turn_id).in_(here))),
    }
    uses = session.exec(select(ProfileUse.turn_id, ProfileUse.fact_id).where(col(ProfileUse.turn_id).in_(here))).all()
    facts = session.exec(select(Fact.id, Fact.text).where(col(Fact.id).in_({id for _, id in uses})))
    telling, profiles = {id: telling_words(text) for id, text in facts}, defaultdict[str, set[str]](set)
    for turn_id, fact_id in uses:
        profiles[turn_id] |= telling[fact_id]

    used, said_here = [], set[str]()
    for message, turn in rows:
        words = words_of(message.text) if uses else set()
        if (
            turn
            and not _is_all_prepared(message, turn)
            and (turn.id in recalled or words & profiles[turn.id] - said_here)
        ):
            used.append(turn)
        if message.role == "user":
            said_here |= words
    return used


def _is_all_prepared(reply: Message, turn: Turn) -> bool:
    return "".join(reply.text.split()) == "".join("".join(turn.prepared).split())
