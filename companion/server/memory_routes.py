"""Seeing, searching, correcting and forgetting what is remembered."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel
from sqlmodel import Session, col, select

from companion.chat.desk import check_text
from companion.server.access import Me, TheServices
from companion.server.inputs import Text
from companion.store import jobs, transcripts
from companion.store.tables import Message

router = APIRouter(prefix="/api")

_PAGE = 30


class Remembered(BaseModel):
    id: str
    kind: Literal["message", "fact"]
    text: str
    role: str
    created_at: datetime
    conversation: str

    @classmethod
    def of(cls, message: Message) -> "Remembered":
        return cls(**message.model_dump(), kind="message", conversation=message.conversation_id)


class Results(BaseModel):
    results: list[Remembered]


class Page(Results):
    more: bool


class Overview(BaseModel):
    facts: list[dict[str, Any]]
    pending: int


class Correction(BaseModel):
    text: Text


@router.get("/memory")
async def show_memory(me: Me, services: TheServices) -> Overview:
    """This version remembers messages and extracts no facts, so `facts` is empty."""
    return Overview(facts=[], pending=await services.database.read(jobs.count_pending, [transcripts.INDEX_JOB], me.id))


@router.get("/memory/search")
async def search_memory(
    me: Me,
    services: TheServices,
    q: str,
    k: Annotated[int, Query(ge=1, le=200)] = 10,
    kind: Literal["message", "fact", ""] = "",
) -> Results:
    if kind == "fact" or not q.strip():
        return Results(results=[])
    check_text(q)
    return Results(results=[Remembered.of(hit.message) for hit in await services.search.ranked(me.id, q, k)])


@router.get("/memory/messages")
async def list_remembered(me: Me, services: TheServices, before: str = "") -> Page:
    def load(session: Session) -> list[Message]:
        query = select(Message).where(Message.person_id == me.id, Message.role == "user", col(Message.recallable))
        if before:
            query = query.where(Message.number < transcripts.require_message(session, me.id, before).number)
        return list(session.exec(query.order_by(col(Message.number).desc()).limit(_PAGE + 1)))

    messages = await services.database.read(load)
    return Page(results=[Remembered.of(message) for message in messages[:_PAGE]], more=len(messages) > _PAGE)


@router.patch("/messages/{message_id}")
async def correct_message(message_id: str, given: Correction, me: Me, services: TheServices) -> dict[str, str]:
    check_text(given.text)
    await services.erasure.correct_message(me.id, message_id, given.text)
    return {}


@router.delete("/messages/{message_id}")
async def forget_message(message_id: str, me: Me, services: TheServices) -> dict[str, str]:
    await services.erasure.forget_message(me.id, message_id)
    return {}
