"""Turns and their audits: a person's own, and for operators those that were flagged."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel
from sqlmodel import Session, col, select

from companion.errors import NotFound
from companion.judge.audit import Audit
from companion.safety.duties import referrals_by_year
from companion.server.access import Me, TheServices, require_operator
from companion.store import transcripts
from companion.store.tables import Fact, FactUse, Message, Quotation, Turn

router = APIRouter(prefix="/api")
_FOR_OPERATORS = [Depends(require_operator)]

_EXCHANGES_OF_CONTEXT = 3


class Item(BaseModel):
    turn: str
    reasons: list[str]
    created_at: datetime


class Queue(BaseModel):
    items: list[Item]


class Words(BaseModel):
    role: str
    text: str


class Record(Item):
    persona: str
    persona_version: str
    model: str
    move: str
    source: str
    stopped: bool
    audit: Audit
    timings: dict[str, float]
    # For a turn that is not flagged, an operator gets none of the rest, and no evidence in the audit.
    message: str | None = None
    reply: str | None = None
    context: list[Words] = []
    reading: dict[str, Any] | None = None
    memories: list[str] = []
    dropped: list[dict[str, str]] = []
    crisis_review: dict[str, Any] | None = None


def _find(session: Session, turn_id: str, owner: str | None = None) -> tuple[Turn, Message]:
    query = select(Turn, Message).join(Message, col(Turn.message_id) == Message.id).where(Turn.id == turn_id)
    found = session.exec(query if owner is None else query.where(Message.person_id == owner)).first()
    if not found:
        raise NotFound("There is no such turn.")
    return found


def _shown(message: Message) -> str:
    return "(forgotten)" if message.withheld else message.text


def _whole(session: Session, turn: Turn, message: Message) -> Record:
    *before, this = transcripts.exchanges(
        session, turn.conversation_id, Message.number <= message.number, last=_EXCHANGES_OF_CONTEXT + 1
    )
    messages = select(Message).join(Quotation).where(Quotation.turn_id == turn.id, col(Quotation.recalled))
    facts = select(Fact.text).join(FactUse).where(FactUse.turn_id == turn.id)
    context = [each for past in before for each in (past.message, past.reply) if each]
    return Record(
        **turn.model_dump(),
        turn=turn.id,
        message=_shown(message),
        reply=_shown(this.reply) if this.reply else None,
        context=[Words(role=each.role, text=_shown(each)) for each in context],
        memories=[*session.exec(facts), *map(_shown, session.exec(messages))],
    )


def _without_words(turn: Turn) -> Record:
    shown = turn.model_dump(exclude={"reading", "dropped", "crisis_review"})
    return Record.model_validate(shown | {"turn": turn.id, "audit": transcripts.without_evidence(turn.audit)})


@router.get("/turns/{turn_id}")
async def show_own_turn(turn_id: str, me: Me, services: TheServices) -> Record:
    return await services.database.read(lambda session: _whole(session, *_find(session, turn_id, me.id)))


@router.get("/review/queue", dependencies=_FOR_OPERATORS)
async def show_queue(
    services: TheServices,
    limit: Annotated[int, Query(ge=1, le=1000)] = 200,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Queue:
    query = select(Turn.id, Turn.reasons, Turn.created_at).where(Turn.urgency > 0)
    query = query.order_by(col(Turn.urgency).desc(), col(Turn.created_at).desc()).limit(limit).offset(offset)
    rows = await services.database.read(lambda session: session.exec(query).all())
    return Queue(items=[Item(turn=turn, reasons=list(reasons), created_at=time) for turn, reasons, time in rows])


@router.get("/review/turns/{turn_id}", dependencies=_FOR_OPERATORS)
async def review_turn(turn_id: str, services: TheServices) -> Record:
    def load(session: Session) -> Record:
        turn, message = _find(session, turn_id)
        return _whole(session, turn, message) if turn.urgency else _without_words(turn)

    return await services.database.read(load)


@router.get("/review/referrals", dependencies=_FOR_OPERATORS)
async def count_referrals(services: TheServices) -> dict[str, list[dict[str, object]]]:
    return {"years": await services.database.read(referrals_by_year)}
