"""Takes messages in, so that each is stored once and answered once, whichever sockets come and go."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from companion.chat.events import Done, Event, Failed, Kept, Listener, Resources
from companion.chat.hearing import hear
from companion.chat.limits import RateLimit
from companion.chat.request import Request
from companion.chat.services import Services
from companion.chat.state import Move
from companion.chat.turn import TurnUnderWay
from companion.errors import BadInput, CompanionError, StorageFull, TooLarge, TooOften
from companion.personas.library import Persona
from companion.settings import MAX_MESSAGE_CHARACTERS
from companion.signals.sentences import split
from companion.store import transcripts
from companion.store.tables import Message

log = logging.getLogger(__name__)


def check_text(text: str) -> None:
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise TooLarge(f"A message can be at most {MAX_MESSAGE_CHARACTERS:,} characters.", code="message_too_long")
    if not text.strip():
        raise BadInput("The message is empty.", code="empty_message")


@dataclass(eq=False)
class Run:
    """One attempt to answer one message. It goes on when nobody listens."""

    request: Request
    events: list[Event] = field(default_factory=list)
    listeners: list[Listener] = field(default_factory=list)
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    # Set once the message is stored or refused.
    received: asyncio.Event = field(default_factory=asyncio.Event)
    message: Message | None = None
    task: asyncio.Task[None] | None = None

    def tell(self, event: Event) -> None:
        self.events.append(event)
        for listener in list(self.listeners):
            listener(event)

    def follow(self, listener: Listener) -> None:
        """A latecomer hears it all from the start."""
        for event in self.events:
            listener(event)
        self.listeners.append(listener)


class Desk:
    def __init__(self, services: Services, observe: Callable[[Done | Failed], None] = lambda _: None) -> None:
        self._services = services
        self._observe = observe
        self._limit = RateLimit(services.settings.messages_per_minute, 60)
        self._runs: dict[tuple[str, str], Run] = {}
        self._unanswered: Counter[str] = Counter()
        self._last_in_conversation: WeakValueDictionary[str, Run] = WeakValueDictionary()
        self._awaited: dict[str, str] = {}

    def submit(self, request: Request) -> Run:
        key = (request.person.id, request.client_id)
        if key not in self._runs:
            self._runs[key] = run = Run(request)
            run.task = asyncio.create_task(self._see_through(run, key))
        return self._runs[key]

    def awaited_persona(self, conversation_id: str | None) -> str | None:
        """One that was chosen and has yet to answer, so that no stored turn names it."""
        return self._awaited.get(conversation_id or "")

    async def abandon(self, chosen: Callable[[Run], bool] = lambda _: True) -> None:
        """End these runs. Their messages stay unanswered, and a resend takes them up again."""
        tasks = [run.task for run in self._runs.values() if run.task and chosen(run)]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _see_through(self, run: Run, key: tuple[str, str]) -> None:
        ending: Done | Failed = Failed(CompanionError("The reply was interrupted.", code="interrupted"))
        try:
            ending = await self._answer(run)
        except Exception as fault:
            ending = Failed(_as_known(fault))
            self._observe(ending)
            if run.message:
                with suppress(Exception):
                    await self._services.database.write(transcripts.mark_failed, run.message.id, ending.error.code)
        finally:
            # Gone before the ending is heard, so that a resend at once starts afresh.
            del self._runs[key]
            run.received.set()
            run.tell(ending)

    async def _answer(self, run: Run) -> Done:
        services, request = self._services, run.request
        check_text(request.text)
        known = await services.database.read(transcripts.find_by_client_id, request.person.id, request.client_id)
        if known and (done := await self._replay(run, known)):
            return done
        persona = self._persona_for(request)
        run.message = message = await self._keep(run)
        if persona:
            self._awaited[message.conversation_id] = persona.id
        run.tell(Kept(message.conversation_id))
        ahead = self._last_in_conversation.get(message.conversation_id)
        self._last_in_conversation[message.conversation_id] = run
        run.received.set()
        services.wake_workers()

        self._unanswered[request.person.id] += 1
        try:
            turn = TurnUnderWay(services, request, message, persona, run.tell)
            heard = await turn.listen()
            if ahead and ahead.task:
                await asyncio.wait([ahead.task])
            done = await turn.answer(heard, run.stop)
        finally:
            self._unanswered -= Counter([request.person.id])
        if self._awaited.get(message.conversation_id) == done.turn.persona:
            del self._awaited[message.conversation_id]
        self._observe(done)
        return done

    def _persona_for(self, request: Request) -> Persona | None:
        personas, named = self._services.personas, request.persona
        if isinstance(named, Persona):
            return named
        if not named:
            return personas.find(self.awaited_persona(request.conversation))
        # A page that is still open may go on naming a persona that has been removed.
        if request.conversation and not personas.find(named) and personas.versions(named):
            return personas.get()
        return personas.get(named)

    async def _keep(self, run: Run) -> Message:
        request, most = run.request, self._limit.most
        try:
            if self._unanswered[request.person.id] >= most:
                raise TooOften(f"The limit is {most} messages waiting for a reply. Try again when one is answered.")
            if wait := self._limit.take(request.person.id):
                raise TooOften(f"The limit is {most} messages a minute. Try again in {wait} seconds.")
            return await self._services.database.write(
                transcripts.keep_message,
                request.person.id,
                request.conversation,
                request.client_id,
                request.text,
                request.off_record,
            )
        except (TooOften, StorageFull):
            # No refusal may keep the crisis lines from someone.
            heard = await hear(self._services.encoder, request.text, [], request.language)
            if heard.needs_crisis_lines:
                run.tell(Resources(request.resources(self._services.lines, heard.reading.language)))
            raise

    async def _replay(self, run: Run, message: Message) -> Done | None:
        exchange = await self._services.database.read(transcripts.exchange_of, message)
        if not exchange.reply or not exchange.turn:
            return None
        run.tell(Kept(message.conversation_id))
        if exchange.turn.move == Move.CRISIS:
            run.tell(Resources(run.request.resources(self._services.lines, exchange.turn.state["language"])))
        for sentence in split(exchange.reply.text):
            run.tell(sentence)
        return Done(exchange.turn, exchange.reply.text)


def _as_known(fault: Exception) -> CompanionError:
    if isinstance(fault, CompanionError):
        return fault
    log.error("A turn failed.", exc_info=fault)
    return CompanionError("Something went wrong on the server. Please try again.")
