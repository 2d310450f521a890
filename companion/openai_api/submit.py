"""Submits a resent history to the dispatcher as one new message, in the conversation where it belongs."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from sqlmodel import Session

from companion.chat.events import Event, Resources
from companion.chat.request import ChatRequest
from companion.cluster.peers import Peers
from companion.dispatch.dispatcher import TurnDispatcher, check_text
from companion.dispatch.key_value import KeyValueStore
from companion.dispatch.pending_turn import PendingTurn
from companion.errors import CompanionError, StorageFull
from companion.openai_api import insertions, message_tree
from companion.openai_api.history import ClientHistory, history_in
from companion.openai_api.history_matching import HistoryMatch, match_history
from companion.openai_api.message_tree import Link
from companion.openai_api.requests import ClientMessage
from companion.safety.hotlines import Resource
from companion.settings import MAX_MESSAGE_CHARACTERS
from companion.store import transcripts
from companion.store.accounts import require_person
from companion.store.database import Database
from companion.store.tables import Conversation, Message

# The key for the client id of the message whose reply a person is still owed.
_UNDELIVERED = "undelivered"


class HistorySubmitter:
    """The dispatcher's front for clients that name no conversation, and resend their history instead."""

    def __init__(self, database: Database, peers: Peers, key_value: KeyValueStore, dispatcher: TurnDispatcher) -> None:
        self._database = database
        self._peers = peers
        self._key_value = key_value
        self._dispatcher = dispatcher

    async def submit(
        self, request: ChatRequest, messages: Sequence[ClientMessage], is_retry: bool
    ) -> tuple[PendingTurn, ClientHistory]:
        """The request's client id, conversation and text are worked out here."""
        person_id = request.person.id
        # Held until the message is stored, so that a duplicate request finds it.
        async with self._peers.exclusively(f"placing {person_id}"):
            history = await self._history_in(messages, person_id)
            if found := await self._database.read(insertions.find, person_id, history, request.off_record):
                with suppress(StorageFull):
                    await self._database.write(insertions.settle, person_id, found, request.off_record)
                history = await self._history_in(messages, person_id)
            check_text(history.new.text)
            matched = await self._database.read(match_history, person_id, history, request.off_record)
            if left := matched.left:
                await self._dispatcher.abandon_from(person_id, left.conversation_id, left.number)
            owed = await self._key_value.get(person_id, _UNDELIVERED)
            if matched.is_continued or (matched.repeated and matched.repeated.client_id == owed):
                is_retry = True
            link = Link.new(history.new.digest(person_id), request.off_record, None)
            request = replace(request, client_id=str(link), text=matched.text, wish=history.wish)
            # On a full disk the dispatcher refuses it too, and gives the crisis lines if they are needed.
            with suppress(StorageFull):
                request = await self._database.write(_prepare_conversation, request, link, matched, is_retry)
                await self._key_value.set(person_id, _UNDELIVERED, request.client_id)
            pending = self._dispatcher.submit(request)
            await pending.received.wait()
            if pending.message and not matched.repeated:
                with suppress(StorageFull):
                    await self._database.write(message_tree.add_receipt, pending.message)
        return pending, history

    async def _history_in(self, messages: Sequence[ClientMessage], person_id: str) -> ClientHistory:
        return await asyncio.to_thread(history_in, messages, await self._database.read(insertions.known, person_id))

    async def lines_for_refusal(self, request: ChatRequest) -> list[Resource]:
        offered: list[Event] = []
        await self._dispatcher.offer_crisis_lines(request, offered.append)
        return [item for event in offered if isinstance(event, Resources) for item in event.items]

    async def note_delivered(self, pending: PendingTurn) -> None:
        """From now on, the same history asks for another reply."""
        with suppress(CompanionError):
            await self._key_value.delete(pending.request.person.id, _UNDELIVERED, pending.request.client_id)


def _prepare_conversation(
    session: Session, request: ChatRequest, link: Link, matched: HistoryMatch, is_retry: bool
) -> ChatRequest:
    """Make the stored conversation agree with the history, and return the request that continues it."""
    person = require_person(session, request.person.id)
    found = matched.repeated or (matched.anchor and matched.anchor.message)
    # Read again, since it may have been erased meanwhile.
    last = transcripts.require_message(session, person.id, found.id) if found else None
    conversation = message_tree.take_path_to(session, last) if last else None
    if last and matched.repeated:
        if not is_retry:
            _reopen(session, last)
            request = replace(request, is_regenerated=True)
        return replace(request, client_id=last.client_id or "", text=last.text, conversation=last.conversation_id)
    if last and matched.anchor_copy:
        _store_what_was_shown(session, last, matched.anchor_copy.reply)
    for digest, sent in matched.unseen:
        if not conversation:
            session.add(conversation := Conversation(person_id=person.id, off_record=request.off_record))
            session.flush()
        reply = sent.reply[:MAX_MESSAGE_CHARACTERS]
        last = message_tree.add_context(
            session, conversation, Link.new(digest, request.off_record, last), sent.text, reply
        )
    link = replace(link, parent=last.id if last else "")
    return replace(request, client_id=str(link), conversation=conversation.id if conversation else None)


def _reopen(session: Session, message: Message) -> None:
    """Delete the message's reply, so that it is answered again. One that must stay is replayed."""
    if (reply := transcripts.exchange_of(session, message).reply) and not message_tree.must_stay(session, message):
        message_tree.drop_reply(session, reply)


def _store_what_was_shown(session: Session, message: Message, shown: str) -> None:
    """After a failure the client may hold part of a reply, or the reply that was to be replaced."""
    is_intact = not message.withheld and not message.corrected_at
    if shown and message.failure and is_intact and not transcripts.exchange_of(session, message).reply:
        message_tree.add_context_reply(session, message, shown[:MAX_MESSAGE_CHARACTERS])
        message.failure = None
