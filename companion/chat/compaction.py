"""Replaces the start of a long conversation with a summary, while nobody waits."""

from pydantic import BaseModel, ConfigDict
from sqlmodel import Session

from companion.chat.context import Context, load_context
from companion.chat.cues import summary_note
from companion.chat.prompt import Prompt, build_prompt
from companion.llm.model import LanguageModel
from companion.memory.extraction import wording
from companion.personas.library import Persona, Personas
from companion.personas.lore import room_for_asides
from companion.store.database import Database
from companion.store.jobs import Worker
from companion.store.tables import Summary

COMPACT_JOB = "compact"
COMPACT_WHEN_FULLER_THAN = 0.7
_EXCHANGES_KEPT = 3


class _Summarised(BaseModel):
    model_config = ConfigDict(extra="forbid")

    summary: str


def prompt_for(persona: Persona, context: Context, message: str, model: LanguageModel) -> Prompt:
    summary = summary_note(context.summary, context.state.language) if context.summary else ""
    tokens = model.context_tokens - room_for_asides(persona)
    return build_prompt(persona.system_prompt, context.history, message, tokens, summary)


class Compactor:
    def __init__(self, database: Database, personas: Personas, model: LanguageModel) -> None:
        self.worker = Worker(database, COMPACT_JOB, self._compact)
        self._database = database
        self._personas = personas
        self._model = model

    async def _compact(self, conversation_ids: list[str]) -> None:
        (conversation_id,) = conversation_ids
        context = await self._database.read(load_context, conversation_id, 0)
        if len(context.history) <= _EXCHANGES_KEPT:
            return
        persona = self._personas.find(context.persona) or self._personas.get()
        prompt = prompt_for(persona, context, "", self._model)
        if prompt.fullness < COMPACT_WHEN_FULLER_THAN - 0.1:
            return
        # Asked at the end of the chat's own prompt, which the model has already read.
        self._model.note_reader(context.history[-1].message.person_id)
        answer = await self._model.fill_in(_Summarised, prompt.asking(wording("summarise")["note"]), max_tokens=250)
        until = min(each.message.number for each in context.history[-_EXCHANGES_KEPT:])

        def keep(session: Session) -> None:
            # If anything was erased meanwhile, the summary may hold it.
            now = prompt_for(persona, load_context(session, conversation_id, 0), "", self._model)
            if now.past[: len(prompt.past)] == prompt.past:
                session.merge(Summary(conversation_id=conversation_id, until=until, text=answer.summary))

        await self._database.write(keep)
        context = await self._database.read(load_context, conversation_id, 0)
        await self._model.warm(prompt_for(persona, context, "…", self._model).asking(""))
