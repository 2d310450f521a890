"""The words of a turn and of what led up to it."""

from dataclasses import dataclass

from sqlmodel import Session, col, select

from companion.store import transcripts
from companion.store.tables import Fact, FactUse, Message, Quotation, Turn

FORGOTTEN = "(forgotten)"

_EXCHANGES_OF_CONTEXT = 3


@dataclass(frozen=True, slots=True)
class Words:
    role: str
    text: str


@dataclass(frozen=True, slots=True)
class Excerpt:
    context: list[Words]
    message: str
    reply: str | None
    memories: list[str]


def _shown(message: Message) -> str:
    return FORGOTTEN if message.withheld else message.text


def excerpt_of(session: Session, turn: Turn) -> Excerpt:
    number = select(Message.number).where(Message.id == turn.message_id)
    *before, this = transcripts.exchanges(
        session, turn.conversation_id, Message.number <= session.exec(number).one(), last=_EXCHANGES_OF_CONTEXT + 1
    )
    messages = select(Message).join(Quotation).where(Quotation.turn_id == turn.id, col(Quotation.recalled))
    facts = select(Fact.text).join(FactUse).where(FactUse.turn_id == turn.id)
    return Excerpt(
        context=[Words(each.role, _shown(each)) for past in before for each in (past.message, past.reply) if each],
        message=_shown(this.message),
        reply=_shown(this.reply) if this.reply else None,
        memories=[
            *session.exec(facts.order_by(col(Fact.created_at))),
            *map(_shown, session.exec(messages.order_by(col(Message.number)))),
        ],
    )
