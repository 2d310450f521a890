"""What a person is shown before they confirm a forgetting."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from sqlmodel import Session, col, select

from companion.memory.forgetting.reach import Tracer, holding, stated_only_by, statements_of
from companion.memory.telling import telling_words
from companion.store.tables import Fact, Message

_MAX_MENTIONS = 8

Why = Literal["asked", "source", "noted", "echo", "dropped", "request", "prompted", "mention"]


@dataclass(frozen=True, slots=True)
class Listed:
    """One item in the list of what a forgetting would erase, with why it is there."""

    id: str
    kind: Literal["fact", "message", "dropped"]
    text: str
    why: Why
    # False for what may be about something else, and goes only if the person ticks it.
    ticked: bool = True
    role: str | None = None
    # The reply to a message, which goes with it.
    reply: str | None = None


def owned(session: Session, owner: str, ids: Collection[str]) -> tuple[list[Fact], list[Message]]:
    """Any other id counts as already gone."""
    facts = session.exec(select(Fact).where(col(Fact.id).in_(ids)).order_by(col(Fact.created_at))).all()
    messages = session.exec(select(Message).where(col(Message.id).in_(ids)).order_by(col(Message.number))).all()
    return [each for each in facts if each.person_id == owner], [each for each in messages if each.person_id == owner]


def list_for(session: Session, owner: str, ids: Collection[str]) -> list[Listed]:
    """These facts and messages, with all else that holds their words."""
    asked_facts, asked_messages = owned(session, owner, ids)
    found: dict[str, tuple[Fact | Message, Why, bool]] = {}

    def add(rows: Collection[Fact | Message], why: Why, *, ticked: bool = True) -> None:
        found.update({each.id: (each, why, ticked) for each in rows if each.id not in found})

    add(asked_facts, "asked")
    add([each for each in asked_messages if each.forget_offer is None], "asked")
    for fact in asked_facts:
        copies, statements = statements_of(session, fact)
        add(copies, "asked")
        add(statements, "source")
    add(stated_only_by(session, col(Message.id).in_([each.id for each in asked_messages])), "noted")

    chosen = col(Message.id).in_([*found, *(each.id for each in asked_messages)])
    facts = [row for row, _, _ in found.values() if isinstance(row, Fact)]
    reach = Tracer(session, owner, chosen, facts).trace()
    add(reach.echoes, "echo")
    add([*asked_messages, *reach.requests], "request")
    add(stated_only_by(session, col(Message.id).in_([each.id for each in reach.requests])), "noted")
    # A source can tell of other things too, and what was noted of those stays.
    add(stated_only_by(session, chosen), "noted", ticked=False)
    add(reach.prompted, "prompted", ticked=False)
    telling = set().union(*(telling_words(each.text) for each in asked_facts))
    mentions = [each for each in holding(session, owner, telling, 1) if each.id not in found]
    add(mentions[-_MAX_MENTIONS:], "mention", ticked=False)

    replies = dict(session.exec(select(Message.reply_to, Message.text).where(col(Message.reply_to).in_(found))).all())
    listed = [
        Listed(row.id, "fact", row.text, why, ticked)
        if isinstance(row, Fact)
        else Listed(row.id, "message", row.text, why, ticked, row.role, replies.get(row.id))
        for row, why, ticked in found.values()
    ]
    listed += [Listed(drop.id, "dropped", text, "dropped") for drop, text in reach.drops.items()]
    return sorted(listed, key=lambda each: (not each.ticked, each.why == "request"))
