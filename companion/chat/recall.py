"""What memory brings to one turn, and how the model is told it."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import groupby

from sqlmodel import Session

from companion.chat.context import earlier_crisis
from companion.chat.prompt import quoted, quoted_facts
from companion.chat.request import PlannedTurn
from companion.errors import StorageUnavailable
from companion.memory import continuity, profile
from companion.memory.budget import budget_for, profile_tokens
from companion.memory.continuity import FollowUp
from companion.memory.dates import local_day
from companion.memory.memories import Memory, is_a_question
from companion.memory.recall import Occasion, Recall, Recollection
from companion.memory.second_person import about_the_user
from companion.memory.wording import (
    as_of,
    day_in_words,
    from_today,
    period_in_words,
    time_in_words,
    when_it_happened,
    when_it_was,
)
from companion.store.database import Database
from companion.store.tables import Fact, Message, now
from companion.store.transcripts import Exchange
from companion.text.packs import pack

log = logging.getLogger(__name__)

_MEMORY_TOKENS, _EVIDENCE_TOKENS, _REPLY_TOKENS = 130, 260, 1200
_NEWS_A_TURN = 4
_EXCHANGES_SEARCHED = 20


@dataclass(frozen=True, slots=True)
class RecalledContext:
    """What the model is told of the person's past in one turn, beside the profile that its prompt begins with."""

    found: Recollection = field(default_factory=Recollection)
    follow_up: FollowUp | None = None
    # The follow-up that the page asked before this first message.
    just_asked: FollowUp | None = None
    call_me: str | None = None
    # The message of a recent crisis in another conversation. Only its day is told.
    crisis: Message | None = None
    # The prompt's profile is never rewritten, so what has since joined it or stopped being true is told here.
    news: Sequence[Fact] = ()
    outdated: Sequence[Fact] = ()
    # The start of the prompt, and the person's day.
    opening: str = ""
    today: date = field(default_factory=lambda: now().date())
    time_zone: str | None = None
    # The index could not be searched. A reply without memory is better than none.
    has_failed: bool = False

    @property
    def memories(self) -> list[Memory]:
        return self.found.memories

    @property
    def sources(self) -> list[Message | Fact]:
        """What is quoted."""
        followed = [each.source for each in (self.follow_up, self.just_asked) if each]
        recalled = [each.source for each in (*self.memories, *self.found.replies)]
        return [*recalled, *self.found.limits, *self.news, *self.outdated, *followed]

    @property
    def facts(self) -> list[Fact]:
        return [each for each in self.sources if isinstance(each, Fact)]

    @property
    def summarised(self) -> list[Message]:
        """What a summary in the note rests on, so that erasing any of it reaches the note."""
        followed = [message for each in (self.follow_up, self.just_asked) if each for message in each.covers]
        return [
            *(message for each in self.found.recaps for message in each.sources),
            *followed,
            *filter(None, [self.crisis]),
        ]

    @property
    def has_news(self) -> bool:
        """Whether the notes hold anything that a reply should not begin without."""
        return bool(self.has_answer or self.found.limits or self.outdated or self.just_asked)

    @property
    def has_answer(self) -> bool:
        """Whether there is anything to answer a question about the past from."""
        found = self.found
        return bool(found.memories or found.replies or found.recaps or found.silent or found.asks_the_date)

    @property
    def known_words(self) -> list[str]:
        """What the model was told beside the words of `sources`, and so does not invent by repeating."""
        # Not the words that they never said, which would then pass for theirs.
        told = replace(self, found=replace(self.found, untold=[])).notes("en")
        return [self.opening, *told, *(each.words for each in self.found.recaps)]

    def notes(self, language: str) -> list[str]:
        """The sentences that tell the model all this, apart from the follow-up."""
        found, extras, words = self.found, pack(language).cues["extras"], pack(language).memory["turn"]

        def facts(some: Sequence[Fact]) -> str:
            return quoted_facts(some, self.today, self.time_zone, language)

        def memories(some: Iterable[Memory]) -> str:
            """Those of one day are dated once, after the last of them."""
            by_day = groupby(
                some, lambda each: when_it_was(each.source, each.words, each.said_on, self.today, language)
            )
            return "; ".join(
                quoted([as_of(each.source, each.as_told, self.today, language) for each in of_a_day], _MEMORY_TOKENS)
                + day
                for day, of_a_day in by_day
            )

        current = [each for each in found.memories if not each.is_past]
        dated = self.evidence(language) if found.was_asked else []
        asked = self.just_asked
        question = [asked.question or as_of(asked.source, asked.text, self.today, language)] if asked else []
        parts = [extras["call_me"].format(name=quoted([self.call_me], _MEMORY_TOKENS))] if self.call_me else []
        if self.crisis:
            when = from_today(local_day(self.crisis.created_at, self.time_zone), self.today, language)
            parts.append(extras["earlier_crisis"].format(when=when))
        parts += [no_longer_true(fact, language) for fact in self.outdated]
        for recap in found.recaps:
            day, when = day_in_words(recap.said_on, language), from_today(recap.said_on, self.today, language)
            parts.append(words["recap"].format(day=day, when=when, quotes=quoted([recap.words], _MEMORY_TOKENS)))
        parts += [words["silent"].format(day=period_in_words(found.silent, language))] if found.silent else []
        parts += [time_in_words(now(), None, self.time_zone)] if found.asks_the_date else []
        quotations = (
            (words["news"], facts(self.news)),
            (words["asked"], quoted(question, _MEMORY_TOKENS)),
            (extras["past"], "" if dated else memories(each for each in found.memories if each.is_past)),
            (extras["memories"], "" if dated else memories(current)),
        )
        parts += [wording.format(quotes=quotes) for wording, quotes in quotations if quotes]
        parts += [words["told_on"]] * bool(dated and found.memories) + dated
        parts += (
            [words["untold"].format(quotes=quoted(found.untold, _MEMORY_TOKENS)), words["say_so"]]
            if found.untold
            else []
        )
        parts += [words["limits"].format(quotes=facts(found.limits))] if found.limits else []
        return parts + [words["may_be_about_them"]] * found.may_be_about_them

    def evidence(self, language: str) -> list[str]:
        """What bears on a question about the past, a day at a time, with the days counted for the model."""
        found, words, extras = self.found, pack(language).memory["turn"], pack(language).cues["extras"]

        def told(each: Memory) -> str:
            when = each.said_on and when_it_happened(each.source, each.words, each.said_on, self.today, language)
            return quoted([each.as_told], _EVIDENCE_TOKENS) + (when or "")

        parts = []
        for (is_past, day), some in groupby(found.memories, lambda each: (each.is_past, each.said_on)):
            quotes = "; ".join(map(told, some))
            if is_past or not day:
                parts.append(extras["past" if is_past else "memories"].format(quotes=quotes))
            else:
                when = from_today(day, self.today, language, in_days=True)
                parts.append(words["recap"].format(day=day_in_words(day, language), when=when, quotes=quotes))
        for reply in found.replies:
            when = from_today(reply.said_on, self.today, language) if reply.said_on else words["earlier"]
            parts.append(words["we_said"].format(when=when, quotes=quoted([reply.words], _REPLY_TOKENS)))
        return parts


def no_longer_true(fact: Fact, language: str) -> str:
    return pack(language).cues["extras"]["past"].format(quotes=quoted([about_the_user(fact.text)], _MEMORY_TOKENS))


class TurnRecall:
    """Asks memory for what a planned turn needs and its prompt does not already hold."""

    def __init__(self, database: Database, memory: Recall, context_tokens: int) -> None:
        self._database = database
        self._memory = memory
        self._context_tokens = context_tokens

    async def for_turn(self, turn: PlannedTurn) -> RecalledContext:
        person, window, zone = turn.request.person, turn.prompt.window, turn.context.profile.time_zone
        recalled = RecalledContext(
            opening=turn.prompt.standing, today=local_day(turn.message.created_at, zone), time_zone=zone
        )
        if person.memory_paused:
            return recalled
        notes, name = [each.turn.note for each in window if each.turn], person.call_me
        is_named = not name or any(quoted([name], _MEMORY_TOKENS) in note for note in notes)
        recalled = replace(recalled, follow_up=turn.follow_up, call_me=None if is_named else name)
        if not turn.plan.move.spec.recalls:
            return recalled
        recalled = await self._database.read(self._with_changes, turn, recalled, notes)
        if not turn.analysis.tagged:
            return recalled
        occasion, budget = _occasion(turn), budget_for(turn.guidance, self._context_tokens)
        is_asking = turn.plan.move.spec.may_advise or is_a_question(occasion.text)
        limits = await self._memory.limits_on(occasion, budget, is_asking=is_asking)
        # A small model needs a limit beside each request that it bears on, however lately it was told.
        if notes and not is_asking:
            limits = [fact for fact in limits if quoted([fact.text], profile.TOKENS_A_LINE) not in notes[-1]]
        try:
            found = await self._memory.about(occasion, budget)
        except Exception as error:
            if not isinstance(error, StorageUnavailable):
                log.error("Recall failed (%s). If it goes on, run `companion reindex`.", type(error).__name__)
            return replace(recalled, found=Recollection(limits=limits), has_failed=True)
        return _told_once(recalled, found, limits)

    def _with_changes(
        self, session: Session, turn: PlannedTurn, recalled: RecalledContext, notes: Sequence[str]
    ) -> RecalledContext:
        person, context, language = turn.request.person, turn.context, turn.plan.state.language
        if not context.state.turns:
            just_asked = continuity.just_shown(session, person.id, now())
            return replace(recalled, just_asked=just_asked, crisis=earlier_crisis(session, turn.message))
        told = {*context.cited, *(fact.id for fact in context.profile.facts)}
        current = profile.choose_facts(session, person, profile_tokens(self._context_tokens))
        said_here = [*turn.together.ids, *(each.message.id for each in turn.prompt.window)]
        news = profile.not_stated_in(session, [fact for fact in current if fact.id not in told], said_here)
        known = [*context.profile.facts, *(each for each in context.cited.values() if isinstance(each, Fact))]
        outdated = {
            fact.id: fact
            for fact in known
            if fact.superseded_by and not any(no_longer_true(fact, language)[:-1] in note for note in notes)
        }
        newest = sorted(news, key=lambda fact: fact.created_at)[-_NEWS_A_TURN:]
        return replace(recalled, news=newest, outdated=list(outdated.values())[:_NEWS_A_TURN])


def _words_of(exchange: Exchange) -> list[str]:
    return [each.text for each in (exchange.message, exchange.reply) if each and not each.withheld]


def _occasion(turn: PlannedTurn) -> Occasion:
    tagged, window = turn.analysis.tagged, turn.prompt.window
    assert tagged
    return Occasion(
        # The message may have brought a new time zone.
        person=turn.request.person.model_copy(update={"time_zone": turn.context.profile.time_zone}),
        message=turn.message,
        text=tagged.passages[-1].text,
        vector=tagged.passages[-1].vector,
        sentences=[each.vector for each in (*tagged.sentences, *tagged.clauses)],
        intents=turn.analysis.labels.intents,
        before=window[-1].message.text if window else None,
        said_here=[text for each in window[-_EXCHANGES_SEARCHED:] for text in _words_of(each)],
        language=turn.plan.state.language,
        in_prompt={*turn.together.ids, *(each.message.id for each in window)},
        recalled_before=turn.context.cited.keys(),
    )


def _told_once(recalled: RecalledContext, found: Recollection, limits: Sequence[Fact]) -> RecalledContext:
    """A fact can be a memory, a limit and news at once. It is told as the first of those."""
    told = {each.source.id for each in found.memories}
    limits = [fact for fact in limits if fact.id not in told]
    told |= {fact.id for fact in limits}
    news, outdated = ([fact for fact in some if fact.id not in told] for some in (recalled.news, recalled.outdated))
    return replace(recalled, found=replace(found, limits=limits), news=news, outdated=outdated)
