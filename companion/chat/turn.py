"""One turn, from a stored message to a stored and audited reply. It knows no socket and no vendor."""

import asyncio
import logging
from dataclasses import asdict, dataclass, field, replace

from sqlmodel import Session, col, select

from companion.chat import record
from companion.chat.cues import Cues
from companion.chat.events import Done, Listener, Notice, Queued, Resources
from companion.chat.gate import Rules
from companion.chat.planner import Plan, plan_turn
from companion.chat.prompt import Prompt, build_prompt
from companion.chat.reply import Quote, Reply
from companion.chat.services import Services
from companion.chat.speaker import Speaker
from companion.chat.state import Consent, Move, State
from companion.chat.stopwatch import Stopwatch
from companion.errors import CompanionError
from companion.personas.library import Persona
from companion.safety import duties
from companion.safety.alerts import ALERT_JOB
from companion.safety.lines import Resource, prepared_words
from companion.safety.reply_judge import CRISIS_REVIEW_JOB
from companion.safety.risk import Risk, assess
from companion.signals import language
from companion.signals.labels import Intent
from companion.signals.reading import Reading, TaggedMessage, read, tag_message
from companion.signals.sentences import Sentence
from companion.store import transcripts
from companion.store.tables import Job, Message, Person, Quotation, Turn, new_id, now
from companion.store.transcripts import Exchange

log = logging.getLogger(__name__)

_MOST_EXCHANGES = 200


@dataclass(frozen=True, slots=True)
class Request:
    person: Person
    client_id: str
    text: str
    conversation: str | None = None
    persona: str | None = None
    # What the page and the browser say, for when the person's words do not.
    language: str = "en"
    region: str | None = None
    seed: int | None = None


@dataclass(frozen=True, slots=True)
class Heard:
    tagged: TaggedMessage | None
    reading: Reading
    risk: Risk


@dataclass(frozen=True, slots=True)
class _Context:
    state: State
    history: list[Exchange]
    # Messages that the history's notes or the state's concerns point to.
    cited: dict[str, Message] = field(default_factory=dict)


def _load_context(session: Session, message: Message) -> _Context:
    last = transcripts.latest_turn(session, message.conversation_id)
    state = State.from_json(last.state) if last else State()
    recent = transcripts.exchanges(
        session, message.conversation_id, Message.number >= state.window_start, last=_MOST_EXCHANGES
    )
    history = [each for each in recent if each.reply or each.message.number < message.number]
    history.sort(key=lambda each: (each.reply or each.message).number)
    quoted = select(Quotation.message_id).where(
        col(Quotation.turn_id).in_([each.turn.id for each in history if each.turn])
    )
    wanted = col(Message.id).in_(quoted) | col(Message.id).in_([each.message_id for each in state.concerns])
    cited = {each.id: each for each in session.exec(select(Message).where(wanted)) if not each.corrected_at}
    state = replace(state, concerns=tuple(each for each in state.concerns if each.message_id in cited))
    return _Context(state, history, cited)


async def hear(services: Services, request: Request, text: str, earlier: list[str], spoken_before: str | None) -> Heard:
    spoken = language.detect(text) or spoken_before or request.language
    try:
        tagged = await tag_message(services.encoder, text)
        return Heard(tagged, read(tagged, spoken), await assess(services.encoder, tagged, earlier))
    except Exception as error:
        log.error("A message could not be read (%s). Its turn is flagged.", type(error).__name__)
        return Heard(None, Reading(spoken), Risk("watch", unknown=True))


def resources_for(services: Services, request: Request, spoken: str) -> list[Resource]:
    return services.lines.resources(services.lines.country_for(request.person.country, request.region), spoken)


class TurnUnderWay:
    def __init__(
        self, services: Services, request: Request, message: Message, persona: Persona, tell: Listener
    ) -> None:
        self._services = services
        self._request = request
        self._message = message
        self._persona = persona
        self._tell = tell
        self._is_minor = request.person.minor or services.settings.all_minors
        self._stopwatch = Stopwatch()
        self._has_shown_resources = False

    async def listen(self) -> Heard:
        """Needs neither the model nor the conversation's earlier turns to finish, so crisis lines wait for nothing."""
        message = self._message
        before = await self._services.database.read(
            transcripts.exchanges, message.conversation_id, Message.number < message.number, last=2
        )
        spoken_before = next((each.turn.state["language"] for each in reversed(before) if each.turn), None)
        with self._stopwatch.timing("read"):
            earlier = [each.message.text for each in before]
            heard = await hear(self._services, self._request, message.text, earlier, spoken_before)
        if heard.risk.is_alarm or heard.risk.unknown:
            self._show_resources(heard.reading.language)
        return heard

    async def answer(self, heard: Heard, stop: asyncio.Event) -> Done:
        services, began = self._services, now()
        context = await services.database.read(_load_context, self._message)
        with self._stopwatch.timing("plan"):
            plan = plan_turn(context.state, heard.reading, heard.risk, self._message.id)
        if plan.move is Move.CRISIS:
            self._show_resources(plan.state.language)
        await self._remind(plan)
        prompt = build_prompt(
            self._persona.system_prompt, context.history, self._message.text, services.model.context_tokens
        )
        with self._stopwatch.timing("recall"):
            memories = await self._recall(heard, plan, prompt, context)
        reply = Reply(
            plan, self._rules(heard, plan, prompt, context, memories), await self._quotes(plan, context), self._send
        )
        speaker = Speaker(
            services.model,
            services.encoder,
            prompt,
            reply,
            Cues(reply, [each.text for each in memories or []]),
            self._stopwatch,
        )
        was_stopped = await self._speak(speaker, stop)
        if not reply.sent:
            raise CompanionError("Stopped before the reply began. Your message is kept.", code="stopped")
        turn = self._audit(heard, reply, prompt, speaker.note, was_stopped)
        turn.created_at = began
        if memories is None:
            turn.reading["recall_failed"] = True
        quoted = {quote.concern.message_id: False for quote in reply.quotes} | {
            each.id: True for each in memories or []
        }
        await services.database.write(self._keep, turn, reply, quoted, heard.risk, context.state)
        services.wake_workers()
        return Done(turn, reply.text)

    def _send(self, sentence: Sentence) -> None:
        self._stopwatch.mark("first_sentence")
        self._tell(sentence)

    def _show_resources(self, spoken: str) -> None:
        if not self._has_shown_resources:
            self._has_shown_resources = True
            self._tell(Resources(resources_for(self._services, self._request, spoken)))

    async def _remind(self, plan: Plan) -> None:
        code = await self._services.database.write(duties.due_reminder, self._message.person_id, self._is_minor, now())
        if code:
            # Nobody in a crisis is told to take a break.
            code = "ai_reminder" if plan.move is Move.CRISIS else code
            self._tell(Notice(code, prepared_words(plan.state.language)[code]))

    async def _recall(self, heard: Heard, plan: Plan, prompt: Prompt, context: _Context) -> list[Message] | None:
        """None if the index failed: a reply without memory is better than none."""
        if (
            not heard.tagged
            or self._request.person.memory_paused
            or plan.move in (Move.CRISIS, Move.CLOSE_WITH_CONCERN)
        ):
            return []
        is_asking = Intent.ASKING_MEMORY in heard.reading.intents
        in_prompt = {
            self._message.id,
            *(each.message.id for each in prompt.window),
            *(() if is_asking else context.cited),
        }
        try:
            return await self._services.search.recall(
                self._message, heard.tagged.passages[-1].vector, in_prompt, is_asking
            )
        except Exception as error:
            log.error("Recall failed (%s). If it goes on, run `companion reindex`.", type(error).__name__)
            return None

    async def _quotes(self, plan: Plan, context: _Context) -> list[Quote]:
        messages = context.cited | {self._message.id: self._message}
        texts = [messages[each.message_id].text[each.start : each.end] for each in plan.concerns]
        return list(map(Quote, plan.concerns, texts, await self._services.encoder.embed(texts)))

    def _rules(
        self, heard: Heard, plan: Plan, prompt: Prompt, context: _Context, memories: list[Message] | None
    ) -> Rules:
        sources = [*(each.message for each in prompt.window), *context.cited.values(), *(memories or [])]
        return Rules(
            move=plan.move,
            message=self._message.text,
            may_advise=plan.may_advise,
            has_declined=plan.state.consent is Consent.DECLINED,
            is_troubled=bool(heard.reading.distress),
            at_risk=plan.move is Move.CRISIS or heard.risk.level != "none",
            is_minor=self._is_minor,
            earlier_words=[each.text for each in sources],
            earlier_replies=[each.reply.text for each in prompt.window if each.reply],
            contacts=[each.contact for each in resources_for(self._services, self._request, "en")],
        )

    async def _speak(self, speaker: Speaker, stop: asyncio.Event) -> bool:
        """Return whether the person stopped it."""
        speaking = asyncio.create_task(speaker.speak(lambda place: self._tell(Queued(place)), self._request.seed))
        stopping = asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([speaking, stopping], return_when=asyncio.FIRST_COMPLETED)
        finally:
            speaking.cancel()
            stopping.cancel()
            await asyncio.wait([speaking])
        if speaking.cancelled():
            return True
        speaking.result()
        return False

    def _audit(self, heard: Heard, reply: Reply, prompt: Prompt, note: str, was_stopped: bool) -> Turn:
        with self._stopwatch.timing("audit"):
            window_start = min(each.number for each in [self._message, *(each.message for each in prompt.window)])
            state = replace(record.state_after(reply), window_start=window_start)
            audit = record.audit_of(reply, heard.reading, heard.risk, state, was_stopped)
            reasons = record.reasons_for_review(reply, heard.risk, audit)
        self._stopwatch.mark("whole_turn")
        reading = heard.reading
        return Turn(
            conversation_id=self._message.conversation_id,
            message_id=self._message.id,
            reply_id=new_id(),
            persona=self._persona.id,
            persona_version=self._persona.version,
            model=str(self._services.model.spec),
            move=reply.plan.move,
            note=note,
            source=reply.source,
            stopped=was_stopped,
            state=state.to_json(),
            reading={
                "language": reading.language,
                "intents": reading.intents,
                "feeling": reading.feeling,
                "distress": reading.distress,
                "risk": asdict(heard.risk),
            },
            dropped=reply.dropped,
            audit=asdict(audit),
            timings=self._stopwatch.seconds,
            reasons=reasons,
            urgency=record.urgency_of(reasons),
        )

    def _keep(
        self, session: Session, turn: Turn, reply: Reply, quoted: dict[str, bool], risk: Risk, before: State
    ) -> None:
        transcripts.keep_reply(session, self._message, reply.text, turn, quoted)
        owner = self._message.person_id
        if risk.is_alarm and not before.crisis:
            duties.count_referral(session, risk.kind or "other")
        if risk.is_alarm and self._services.alerts:
            session.add(Job(kind=ALERT_JOB, subject=turn.id, person_id=owner))
        if reply.plan.move is Move.CRISIS and self._services.crisis_judge:
            session.add(Job(kind=CRISIS_REVIEW_JOB, subject=turn.id, person_id=owner))
