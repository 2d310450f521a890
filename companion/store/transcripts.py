"""Queries on conversations. Each one that takes an id from outside also takes its owner."""

from dataclasses import dataclass

from sqlalchemy.orm import aliased
from sqlmodel import Session, col, func, select, update

from companion.errors import NotFound
from companion.store.accounts import require_person
from companion.store.tables import Conversation, Job, Message, Quotation, Turn, now

INDEX_JOB = "index"
FACTS_JOB = "facts"
_TITLE_CHARACTERS = 80


@dataclass(frozen=True, slots=True)
class Exchange:
    """A person's message, with its reply and turn once it is answered."""

    message: Message
    reply: Message | None = None
    turn: Turn | None = None


def require_conversation(session: Session, person_id: str, conversation_id: str) -> Conversation:
    conversation = session.get(Conversation, conversation_id)
    if not conversation or conversation.person_id != person_id:
        raise NotFound("There is no such conversation.")
    return conversation


def require_message(session: Session, person_id: str, message_id: str) -> Message:
    if message := session.exec(select(Message).where(Message.id == message_id, Message.person_id == person_id)).first():
        return message
    raise NotFound("There is no such message.")


def queue_for_indexing(session: Session, message: Message) -> None:
    if message.recallable:
        session.add(Job(kind=INDEX_JOB, subject=message.id, person_id=message.person_id))


def find_by_client_id(session: Session, person_id: str, client_id: str) -> Message | None:
    return session.exec(select(Message).where(Message.person_id == person_id, Message.client_id == client_id)).first()


def keep_message(session: Session, person_id: str, conversation_id: str | None, client_id: str, text: str) -> Message:
    """Store a message once, however often it is sent."""
    if message := find_by_client_id(session, person_id, client_id):
        message.failure = None
        return message
    person = require_person(session, person_id)
    if conversation_id is None:
        conversation = Conversation(person_id=person_id)
        session.add(conversation)
    else:
        conversation = require_conversation(session, person_id, conversation_id)
        conversation.updated_at = now()
    session.flush()
    message = Message(
        person_id=person_id,
        conversation_id=conversation.id,
        role="user",
        text=text,
        client_id=client_id,
        recallable=not person.memory_paused,
    )
    session.add(message)
    queue_for_indexing(session, message)
    return message


def keep_reply(session: Session, asked: Message, text: str, turn: Turn, quoted: dict[str, bool]) -> None:
    """`quoted` maps each message that the turn's note quotes to whether it was recalled from memory."""
    message = require_message(session, asked.person_id, asked.id)
    reply = Message(
        id=turn.reply_id,
        person_id=message.person_id,
        conversation_id=message.conversation_id,
        role="assistant",
        text=text,
        reply_to=message.id,
        recallable=message.recallable,
    )
    session.add(reply)
    session.flush()
    # What was forgotten or corrected while the model spoke must not come back through this note.
    intact = select(Message.id).where(
        col(Message.id).in_(quoted), func.coalesce(Message.corrected_at, Message.created_at) <= turn.created_at
    )
    still_there = session.exec(intact).all()
    if len(still_there) < len(quoted):
        turn.note, turn.dropped = "", []
    session.add(turn)
    session.flush()
    session.add_all(Quotation(turn_id=turn.id, message_id=id, recalled=quoted[id]) for id in still_there)
    queue_for_indexing(session, reply)


def mark_failed(session: Session, message_id: str, code: str) -> None:
    session.exec(update(Message).where(col(Message.id) == message_id).values(failure=code))


def list_conversations(session: Session, person_id: str) -> list[tuple[Conversation, str]]:
    """Newest first, each with the start of its first message."""
    title = (
        select(func.substr(Message.text, 1, _TITLE_CHARACTERS))
        .where(Message.conversation_id == Conversation.id)
        .order_by(col(Message.number))
        .limit(1)
        .scalar_subquery()
    )
    query = select(Conversation, title).where(Conversation.person_id == person_id)
    return [(row, text or "") for row, text in session.exec(query.order_by(col(Conversation.updated_at).desc()))]


def exchanges(session: Session, conversation_id: str, *conditions: object, last: int | None = None) -> list[Exchange]:
    """In the order in which the person spoke."""
    reply = aliased(Message)
    query = (
        select(Message, reply, Turn)
        .outerjoin(reply, col(reply.reply_to) == Message.id)
        .outerjoin(Turn, col(Turn.message_id) == Message.id)
        .where(Message.conversation_id == conversation_id, Message.role == "user", *conditions)  # type: ignore[arg-type]
        .order_by(col(Message.number).desc())
        .limit(last)
    )
    return [Exchange(*row) for row in reversed(session.exec(query).all())]


def exchange_of(session: Session, message: Message) -> Exchange:
    if found := exchanges(session, message.conversation_id, Message.id == message.id):
        return found[0]
    raise NotFound("The message was deleted before it was answered.")


def latest_turn(session: Session, conversation_id: str) -> Turn | None:
    query = select(Turn).where(Turn.conversation_id == conversation_id).order_by(col(Turn.created_at).desc())
    return session.exec(query.limit(1)).first()
