"""Has the model read, while nobody waits, what the next message would have to wait for."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from sqlmodel import Session, col, select

from companion.chat.context import load_for_prompt
from companion.chat.generation import crisis_examples, lookup
from companion.chat.prompt import prompt_for
from companion.errors import CompanionError
from companion.llm.messages import CacheKey, PromptMessage
from companion.llm.model import LanguageModel
from companion.llm.queue import Priority
from companion.personas.library import Persona, Personas
from companion.settings import MAX_MESSAGE_CHARACTERS
from companion.store.database import Database
from companion.store.tables import Fact

log = logging.getLogger(__name__)

_PERSONAS_READ_AT_THE_START = 8
_MOST_EXPECTED = 64
_SECONDS_BETWEEN_IDLE_READS = 30
# Background work that started between two words would only be in the way of the next.
_PAUSE_IN_TYPING_SECONDS = 3


def opening_of(persona: Persona) -> list[PromptMessage]:
    return [persona.system_message, PromptMessage("user", "Hi")]


def _person_with_the_latest_fact(session: Session) -> str | None:
    return session.exec(select(Fact.person_id).order_by(col(Fact.created_at).desc()).limit(1)).first()


@contextmanager
def _as_a_hint() -> Iterator[None]:
    try:
        yield
    except CompanionError:
        # The message itself, if it comes, is told what is wrong.
        pass
    except Exception as error:
        log.warning("Could not read ahead (%s).", type(error).__name__)


@dataclass(frozen=True, slots=True, eq=False)
class _Expected:
    cache_key: CacheKey
    persona: Persona | str | None
    draft: str = field(repr=False)


class CacheWarmer:
    """Has the model read a chosen persona's prompt, or what someone is typing, before the message is sent.

    Only the latest choice, and each person's latest draft, waits its turn. A draft is kept only until it is read.
    """

    def __init__(self, model: LanguageModel, database: Database, personas: Personas) -> None:
        self._model = model
        self._database = database
        self._personas = personas
        self._chosen: asyncio.Queue[Persona] = asyncio.Queue(1)
        self._expected: dict[str, _Expected] = {}
        self._has_news = asyncio.Event()

    def use(self, model: LanguageModel) -> None:
        """Drop the drafts, which were meant for the model before. `run` must then be started again."""
        self._model = model
        self._expected.clear()

    def expect(self, persona: Persona) -> None:
        if self._chosen.full():
            self._chosen.get_nowait()
        self._chosen.put_nowait(persona)

    def expect_more(self, person_id: str, conversation_id: str, persona: Persona) -> None:
        """After a reply, whose stored words need not be the ones that the model wrote."""
        if person_id not in self._expected:
            self.expect_message(person_id, conversation_id, persona, "")

    def expect_message(
        self, person_id: str, conversation_id: str | None, persona: Persona | str | None, draft: str
    ) -> None:
        """With no persona, the conversation keeps the one that it has."""
        is_room = person_id in self._expected or len(self._expected) < _MOST_EXPECTED
        if self._model.prompt_cache and is_room and len(draft) <= MAX_MESSAGE_CHARACTERS:
            self._expected[person_id] = _Expected(CacheKey(person_id, conversation_id), persona, draft)
            self._has_news.set()

    def message_came(self, person_id: str) -> None:
        self._expected.pop(person_id, None)
        if cache := self._model.prompt_cache:
            cache.pause_background_work()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._read_chosen_personas())
            if self._model.prompt_cache:
                group.create_task(self._read_listed_personas())
                group.create_task(self._read_drafts())
                group.create_task(self._read_while_idle())

    async def save_examples(self) -> None:
        await self._model.wait_until_usable()
        if (cache := self._model.prompt_cache) and self._model.follows_examples:
            for opening in (crisis_examples.opening(), *map(lookup.opening, lookup.Step)):
                await cache.save_opening(opening, Priority.BACKGROUND)

    async def read_latest_profile(self) -> None:
        """A CPU takes longer to read a profile than a person takes to type "hi", so it is read before they come."""
        person_id, cache = await self._database.read(_person_with_the_latest_fact), self._model.prompt_cache

        async def read() -> None:
            if person_id and cache:
                key = CacheKey(person_id)
                await cache.prefill_in_case(await self._prompt_of(_Expected(key, None, "")), key)

        await self._model.queue.when_idle(read)

    async def _read_while_idle(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_IDLE_READS)
            # Someone who is typing has their own draft read.
            if self._model.queue.is_unused and not self._expected:
                with _as_a_hint():
                    # Newer files can push them off the disk.
                    await self.save_examples()
                    await self.read_latest_profile()

    async def _read_chosen_personas(self) -> None:
        while persona := await self._chosen.get():
            await self._model.warm(opening_of(persona))

    async def _read_listed_personas(self) -> None:
        """The embedded model saves each, so this is work for the first start only."""
        await self.save_examples()
        for persona in list(self._personas.published.values())[:_PERSONAS_READ_AT_THE_START]:
            await self._model.warm(opening_of(persona), Priority.BACKGROUND)

    async def _read_drafts(self) -> None:
        while await self._has_news.wait():
            await self._model.queue.when_idle(self._read_until_quiet, Priority.AHEAD)

    async def _read_until_quiet(self) -> None:
        is_typing = False
        while self._expected:
            person_id, expected = next(iter(self._expected.items()))
            with _as_a_hint():
                await self._read(expected)
            # A newer draft goes to the back, behind other people's.
            if (latest := self._expected.pop(person_id, expected)) is not expected:
                self._expected[person_id] = latest
            is_typing |= bool(expected.draft)
            if is_typing and not self._expected:
                self._has_news.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PAUSE_IN_TYPING_SECONDS):
                        await self._has_news.wait()
        self._has_news.clear()

    async def _read(self, expected: _Expected) -> None:
        cache = self._model.prompt_cache
        if cache and cache.has_room_for(expected.cache_key):
            is_whole = expected.draft.endswith(tuple(".!?。！？"))
            await cache.prefill(await self._prompt_of(expected), expected.cache_key, is_open=not is_whole)

    async def _prompt_of(self, expected: _Expected) -> list[PromptMessage]:
        key, named, tokens = expected.cache_key, expected.persona, self._model.context_tokens
        if cache := self._model.prompt_cache:
            # Before their words are loaded, so that an erasure meanwhile reaches the cache.
            cache.track(key.person_id)
        context = await self._database.read(load_for_prompt, key.person_id, key.conversation_id, tokens)
        persona = named if isinstance(named, Persona) else self._personas.find(named or context.persona)
        return prompt_for(persona or self._personas.get(), context, expected.draft.strip(), tokens).asking("")
