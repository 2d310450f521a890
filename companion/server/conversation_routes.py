"""A person's conversations."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel
from sqlmodel import Session

from companion.safety.lines import Resource
from companion.server.access import Me, TheDesk, TheServices, region_of
from companion.store import transcripts
from companion.store.transcripts import Exchange

router = APIRouter(prefix="/api/conversations")


class Heading(BaseModel):
    id: str
    title: str
    updated_at: datetime


class Conversations(BaseModel):
    conversations: list[Heading]


class Line(BaseModel):
    id: str
    role: str
    text: str
    created_at: datetime
    client_id: str | None = None
    state: Literal["answered", "waiting", "failed"] | None = None
    turn: str | None = None
    prepared: bool = False
    stopped: bool = False


class Transcript(BaseModel):
    messages: list[Line]
    resources: list[Resource]


def _lines(exchange: Exchange) -> Iterator[Line]:
    message, reply, turn = exchange.message, exchange.reply, exchange.turn
    yield Line(**message.model_dump(), state="answered" if reply else "failed" if message.failure else "waiting")
    if reply:
        how = {"turn": turn.id, "prepared": turn.source != "model", "stopped": turn.stopped} if turn else {}
        yield Line.model_validate(reply.model_dump() | how)


@router.get("")
async def list_conversations(me: Me, services: TheServices) -> Conversations:
    rows = await services.database.read(transcripts.list_conversations, me.id)
    return Conversations(conversations=[Heading(**row.model_dump(), title=title) for row, title in rows])


@router.get("/{conversation_id}")
async def show_conversation(conversation_id: str, me: Me, services: TheServices, request: Request) -> Transcript:
    def load(session: Session) -> list[Exchange]:
        return transcripts.exchanges(session, transcripts.require_conversation(session, me.id, conversation_id).id)

    exchanges = await services.database.read(load)
    state = next((each.turn.state for each in reversed(exchanges) if each.turn), {})
    country = services.lines.country_for(me.country, region_of(request))
    return Transcript(
        messages=[line for exchange in exchanges for line in _lines(exchange)],
        resources=services.lines.resources(country, state["language"]) if state.get("crisis") else [],
    )


@router.delete("/{conversation_id}")
async def forget_conversation(conversation_id: str, me: Me, services: TheServices, desk: TheDesk) -> dict[str, str]:
    await services.database.read(transcripts.require_conversation, me.id, conversation_id)
    await desk.abandon(lambda run: run.message is not None and run.message.conversation_id == conversation_id)
    await services.erasure.forget_conversation(me.id, conversation_id)
    return {}
