"""Sets up the gate and the cues for a planned turn, and has its reply written."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass, field, replace

from companion.analysis.encoder import Encoder
from companion.chat.card import CardDisplay
from companion.chat.events import Listener, Notice, Queued
from companion.chat.generation.candidate import GateContext
from companion.chat.generation.cues import Cues
from companion.chat.generation.drafts import Drafts
from companion.chat.generation.nudges import Nudges
from companion.chat.generation.reply import Quote, Reply
from companion.chat.recall import RecalledContext
from companion.chat.request import PlannedTurn
from companion.chat.stopwatch import Stopwatch
from companion.errors import CompanionError
from companion.llm.model import LanguageModel
from companion.personas.persona import Aside, aside_for
from companion.safety.card import card_for_reply
from companion.settings import MAX_MESSAGE_CHARACTERS
from companion.text.packs import pack
from companion.text.sentences import Sentence


@dataclass(frozen=True, slots=True)
class ReplyGenerator:
    """Writes the reply to a planned turn, and sends each sentence as it passes the gate."""

    model: LanguageModel
    encoder: Encoder
    nudges: Nudges = field(default_factory=Nudges)

    async def generate(
        self,
        turn: PlannedTurn,
        recalled: RecalledContext,
        cards: CardDisplay,
        emit: Listener,
        stop: asyncio.Event,
        stopwatch: Stopwatch,
    ) -> Reply:
        def send(sentence: Sentence) -> None:
            if reply.needs_crisis_lines and not (cards.shown and cards.shown.urgent):
                cards.show(card_for_reply(turn.plan.state.card, turn.analysis.risk), turn.plan.state.language)
            stopwatch.mark("first_sentence")
            emit(sentence)

        aside = await asyncio.to_thread(_aside, turn)
        reply = Reply(turn.plan, _gate_context(turn, recalled, aside, cards), await self._quotes(turn), send)
        if turn.plan.move.spec.writes_first:
            reply.context = replace(reply.context, nudges=await self.nudges.loaded(self.encoder))
        drafts = Drafts(self.model, self.encoder, turn, reply, Cues(reply, recalled, aside.text), stopwatch)
        if turn.plan.state.role_turns and not turn.context.state.role_turns:
            emit(Notice("role_play", pack(turn.plan.state.language).cues["notices"]["role_play"]))
        if cache := self.model.prompt_cache:
            cache.track(turn.message.person_id)
        reply.was_stopped = await _until_stopped(drafts.write(lambda position: emit(Queued(position))), stop)
        if not reply.sent:
            raise CompanionError("Stopped before the reply began. Your message is kept.", code="stopped")
        return reply

    async def _quotes(self, turn: PlannedTurn) -> list[Quote]:
        concerns = turn.plan.concerns
        texts = [turn.context.cited[each.message_id].text[each.start : each.end] for each in concerns]
        return list(map(Quote, concerns, texts, await self.encoder.embed(texts)))


def _aside(turn: PlannedTurn) -> Aside:
    """What the persona's lore adds to the note. In a crisis it adds nothing."""
    if turn.plan.crisis_steps:
        return Aside()
    window = turn.prompt.window
    last_reply = [each.reply.text for each in window[-1:] if each.reply and not each.reply.withheld]
    notes = [each.turn.note for each in window if each.turn]
    return aside_for(turn.persona, "\n".join([*last_reply, turn.together.text]), notes)


def _gate_context(turn: PlannedTurn, recalled: RecalledContext, aside: Aside, cards: CardDisplay) -> GateContext:
    window, card = turn.prompt.window, turn.plan.state.card
    sources = [*(each.message for each in window), *turn.context.cited.values(), *recalled.sources]
    said = [each.text[:MAX_MESSAGE_CHARACTERS] for each in sources]
    return replace(
        GateContext.of(turn.plan, turn.analysis, turn.together.text, [each.message.text for each in window]),
        guidance=turn.guidance,
        is_minor=turn.is_minor,
        earlier_words=[*said, *recalled.known_words, turn.context.summary, turn.request.person.call_me or ""],
        earlier_replies=[each.reply.text for each in window if each.reply],
        contacts=cards.lines.contacts(cards.country),
        emergency_number=cards.lines.emergency_number(cards.country, card.kind if card else None),
        emergency_numbers=cards.lines.emergency_numbers(),
        persona_name=turn.persona.name,
        known_names=aside.names,
    )


async def _until_stopped(work: Coroutine[None, None, None], stop: asyncio.Event) -> bool:
    """Do the work, and return whether the person stopped it."""
    working, stopping = asyncio.create_task(work), asyncio.create_task(stop.wait())
    try:
        await asyncio.wait([working, stopping], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        stopping.cancel()
        await asyncio.wait([working])
    if working.cancelled():
        return True
    working.result()
    return False
