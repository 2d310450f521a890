"""Has the model read a persona's system prompt between the choice of it and the first message."""

import asyncio

from companion.llm.messages import PromptMessage
from companion.llm.model import LanguageModel
from companion.personas.library import Persona, Personas
from companion.store.database import Database


def opening_of(persona: Persona) -> list[PromptMessage]:
    return [PromptMessage("system", persona.system_prompt), PromptMessage("user", "Hi")]


class Warmer:
    """Only the latest choice waits its turn, so that clicking through the list queues no work."""

    def __init__(self, model: LanguageModel, database: Database, personas: Personas) -> None:
        self._model = model
        self._chosen: asyncio.Queue[Persona] = asyncio.Queue(1)

    def expect(self, persona: Persona) -> None:
        if self._chosen.full():
            self._chosen.get_nowait()
        self._chosen.put_nowait(persona)

    def expect_message(self, person_id: str, conversation_id: str | None, persona_id: str | None, draft: str) -> None:
        """The person is typing."""

    async def run(self) -> None:
        while persona := await self._chosen.get():
            await self._model.warm(opening_of(persona))
