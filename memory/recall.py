"""Chooses the memories that are worth putting in a prompt, which is often none."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from sqlalchemy import Text, cast
from sqlmodel import Session, col, select

from companion.analysis.encoder import Encoder, Vector
from companion.analysis.labels import Intent
from companion.analysis.reranker import has_reranker
from companion.memory import evidence, past_talk, situations
from companion.memory.budget import MemoryBudget
from companion.memory.dates import Period, local_day, without_times
from companion.memory.forgetting.reach import holding
from companion.memory.index import word_index
from companion.memory.memories import Memory, Recap, asserted_in, is_a_question, memory_of, says_again, small_talk_among
from companion.memory.profile import choose_facts, has_expired
from companion.memory.ranking import Query
from companion.memory.search import Hit, Search
from companion.memory.telling import telling_words, words_of
from companion.store.database import Database
from companion.store.tables import Fact, FactSource, Message, Person, now
from companion.text.packs import ENGLISH, pattern, word_list
from companion.text.passages import sentences_of
from companion.text.sentences import count_words
from companion.text.words import content_words, names_in, owned_in

# A memory costs seconds of reading and can derail a reply, so it must be close, unless they ask what we remember.
_RELEVANT, _RELEVANT_TO_A_QUESTION, _RELEVANT_WHEN_ASKED = 0.62, 0.4, 0.3
# An answer can need several memories, such as the two dates of "how long between".
_BEHIND_THE_BEST, _BEHIND_THE_BEST_WHEN_ASKED = 0.3, 0.5
_TOUCHES = 0.5
_DAYS_UNTIL_TOLD = 7
# A score, not a relevance.
_ANSWERS_IT = 0.45
_HITS, _TRIES_A_MEMORY = 30, 3
_POINTS_BACK = pattern("{recall.points_back:whole}", re.IGNORECASE)
_FIRST_PERSON = pattern("{recall.first_person:whole}", re.IGNORECASE)
# It would find every message that speaks of remembering.
_FRAMING = pattern("{recall.do_you_remember:whole}(?: {recall.what_i_said:whole})?[?,]?", re.IGNORECASE)
# The tagger can take "remind me who…" for a task, and the model then makes the answer up.
_ASKS_TO_BE_REMINDED = pattern("{recall.do_you_remember:whole} {questions.question_word:whole}", re.IGNORECASE)
_ASKS_FOR_A_FACT = pattern(r"{questions.question_word}(?:['’]?s)?\b", re.IGNORECASE)
_SHORT_MESSAGE, _CHARACTERS_BEFORE = 14, 200

_ASKING_FOR_EVERYTHING = word_list("recall.asking_for_everything")
_ALIKE, _MUCH_THE_SAME = 0.45, 0.85
_NAMES_NOTHING = frozenset(content_words(" ".join(word_list("recall.names_nothing"))))
_NUMBERS = frozenset(content_words(" ".join(word_list("dates.numbers"))))
_LIKELY = 0.5
_MUCH_THE_SAME_QUESTION = 0.7
_NO_QUESTION_OF_FACT = frozenset({Intent.SHARING, Intent.ASKING_ADVICE, Intent.WANTS_LISTENING, Intent.ASKING_TASK})
_MOST_UNTOLD, _WORDS_LOOKED_UP, _MOSTLY_NEW = 4, 32, 0.6

# Each fact with the id of a message that states it.
_Links = Sequence[tuple[Fact, str]]


@dataclass(frozen=True, slots=True)
class Occasion:
    """The message that memories are wanted for."""

    person: Person
    message: Message
    # Its last passage.
    text: str
    vector: Vector
    sentences: Sequence[Vector]
    intents: Collection[Intent]
    # The person's previous message, which says who "she" is.
    before: str | None
    # Both sides' latest messages in this conversation.
    said_here: Sequence[str]
    language: str
    # The ids of the messages that the prompt holds, and of what its earlier notes recalled.
    in_prompt: Collection[str]
    recalled_before: Collection[str]


@dataclass(frozen=True, slots=True)
class Recollection:
    """What memory has for one message."""

    memories: list[Memory] = field(default_factory=list)
    recaps: list[Recap] = field(default_factory=list)
    # The companion's earlier replies, when they ask what it said. These may be guesses, so they are kept apart.
    replies: list[Memory] = field(default_factory=list)
    # Facts that limit what is good to suggest, such as an allergy when the talk is of dinner.
    limits: list[Fact] = field(default_factory=list)
    # They asked about the past, so each memory needs its date.
    was_asked: bool = False
    # They asked what was said at this time, and nothing was.
    silent: Period | None = None
    asks_the_date: bool = False
    # A question of fact, which only they may be able to answer.
    may_be_about_them: bool = False
    # Words of their question that they have never used before, as those of a false premise are.
    untold: list[str] = field(default_factory=list)
    # The question can be answered without reading the conversation, given these sentences of it.
    stands_alone: bool = False
    said_here: list[str] = field(default_factory=list)


def _facts_from(session: Session, ids: list[str]) -> list[tuple[Fact, str]]:
    touches = col(FactSource.message_id).in_(ids) | col(FactSource.fact_id).in_(ids)
    return list(session.exec(select(Fact, FactSource.message_id).join(FactSource).where(touches)))


def _latest(session: Session, facts: list[Fact]) -> list[Fact]:
    """The current fact at the end of each one's chain of changes."""
    found = []
    for fact in facts:
        seen = {fact.id}
        while (
            fact.superseded_by and fact.superseded_by not in seen and (later := session.get(Fact, fact.superseded_by))
        ):
            fact = later
            seen.add(fact.id)
        found += [] if fact.superseded_by else [fact]
    return found


def _limiting_facts(session: Session, person: Person) -> list[Fact]:
    query = select(Fact).where(Fact.person_id == person.id, col(Fact.superseded_by).is_(None))
    query = query.where(cast(Fact.bears_on, Text) != "[]").order_by(col(Fact.created_at).desc())
    facts = [fact for fact in session.exec(query) if not has_expired(fact, local_day(now(), person.time_zone))]
    return sorted(facts, key=lambda fact: (not fact.pinned, fact.kind != "health"))


def _subject_of(question: str) -> set[str]:
    return set(content_words(without_times(question))) - _NAMES_NOTHING


def _never_used(session: Session, occasion: Occasion, question: str, known: str) -> list[str]:
    """A true question has the odd new word too, so only a new name, a new "my …" or a wholly new subject counts."""
    words = {word: stems[0] for word in re.findall(r"\w+", question) if (stems := content_words(word))}
    subject = _subject_of(question)
    new = {
        stem
        for stem in sorted(subject - set(content_words(known)))[:_WORDS_LOOKED_UP]
        if set(word_index.holders(session, occasion.person.id, [stem], 1)) <= {occasion.message.number}
    }
    taken_as_known = set(content_words(" ".join([*names_in(question), *owned_in(question)]))) - _NUMBERS
    if len(telling := new & telling_words(question)) >= _MOSTLY_NEW * len(subject):
        taken_as_known |= telling
    return [word for word, stem in words.items() if stem in new & taken_as_known][:_MOST_UNTOLD]


def _names_one_of_theirs(session: Session, occasion: Occasion) -> bool:
    """Whether it has a name that they have used before, such as their dog's. One use with a capital is enough."""
    words = set(sorted(telling_words(occasion.text))[:_WORDS_LOOKED_UP])
    names = set(content_words(" ".join(names_in(occasion.text))))
    earlier = [each.text for each in holding(session, occasion.person.id, words, 1) if each.id != occasion.message.id]
    return any(names & words_of(text) or words & words_of(" ".join(names_in(text))) for text in earlier)


class Recall:
    """Finds the memories that bear on a new message."""

    def __init__(self, database: Database, encoder: Encoder, search: Search) -> None:
        self._database = database
        self._encoder = encoder
        self._search = search

    async def limits_on(self, occasion: Occasion, budget: MemoryBudget, *, is_asking: bool) -> list[Fact]:
        """This needs no index, so an allergy is not forgotten while that is down."""
        facts = await self._database.read(_limiting_facts, occasion.person)
        if not facts:
            return []
        sentences = [*occasion.sentences]
        # After talk of dinner, "would satay do?" is about dinner too.
        if is_asking and occasion.before and count_words(occasion.text) <= _SHORT_MESSAGE:
            sentences += await self._encoder.embed(sentences_of(occasion.before[-_CHARACTERS_BEFORE:]))
        spoken_of = await situations.situations_in(self._encoder, sentences)
        return [fact for fact in facts if spoken_of.intersection(fact.bears_on or ())][: budget.memories_when_asked]

    async def about(self, occasion: Occasion, budget: MemoryBudget) -> Recollection:
        person, text, is_asking = occasion.person, occasion.text, Intent.ASKING_MEMORY in occasion.intents
        if await asks_for_everything(self._encoder, text):
            return await self._everything(occasion, budget)
        periods = past_talk.periods_asked_about(text, local_day(now(), person.time_zone))
        is_framed = _ASKS_TO_BE_REMINDED.search(text) is not None
        # "What do I take for my asthma? It's for a form" reads as a task.
        intents = set(occasion.intents) - ({Intent.ASKING_TASK} if _ASKS_FOR_A_FACT.match(text) else set())
        may_ask = is_framed or (is_a_question(text) and _NO_QUESTION_OF_FACT.isdisjoint(intents))
        asked_of = await self._kind_of_question(text) if periods or is_asking or may_ask else None
        if asked_of == "the_date":
            return Recollection(asks_the_date=True)
        if asked_of == "last_time" and not _names_a_subject(text):
            here = occasion.message.conversation_id
            periods = periods or await self._database.read(past_talk.day_of_last_talk, person, here)
            return await self._said_in(occasion, periods, budget, [])
        if is_asking or asked_of == "last_time":
            return await self._answering(occasion, periods, budget, _RELEVANT_WHEN_ASKED)
        is_of_us = is_framed or _FIRST_PERSON.search(text) or Query(text).role == "assistant"
        if may_ask and (is_of_us or await self._touches_their_past(occasion)):
            # "How many bikes do I own?" may or may not be meant for memory, so no word of it is said to be missing.
            found = await self._answering(occasion, [], budget, _RELEVANT_TO_A_QUESTION)
            return replace(found, untold=[], may_be_about_them=True)
        seen = {*occasion.in_prompt, *occasion.recalled_before}
        return Recollection(await self._matching(occasion, text, _RELEVANT, seen, budget, budget.memories))

    async def _touches_their_past(self, occasion: Occasion) -> bool:
        """As "how much did the baby weigh?" does, though it has no "my" and no name."""
        if await self._database.read(_names_one_of_theirs, occasion):
            return True
        hits = await self._search.ranked(occasion.person, occasion.text, _HITS, vector=occasion.vector, role="user")
        near = (hit.found for hit in hits if hit.relevance >= _TOUCHES and hit.found.id not in occasion.in_prompt)
        # An earlier question of the same shape tells nothing about them.
        return any(not all(map(is_a_question, sentences_of(each.text))) for each in near)

    async def _answering(
        self, occasion: Occasion, periods: list[Period], budget: MemoryBudget, floor: float
    ) -> Recollection:
        question, count = _FRAMING.sub("", occasion.text).strip() or occasion.text, budget.memories_when_asked
        memories = await self._matching(occasion, question, floor, occasion.in_prompt, budget, count, periods)
        replies = await self._our_replies(occasion, budget)
        # A thing is told on its day or after it.
        of_then = [each for each in memories if periods and each.said_on and each.said_on >= periods[0].first]
        is_of_the_time = any(
            each.day and period.holds(each.day, _DAYS_UNTIL_TOLD) for each in of_then for period in periods
        )
        if periods and not replies and (len(of_then) < count / 2 or not is_of_the_time):
            of_the_time = await self._said_in(occasion, periods, budget, of_then[: count // 2])
            if not of_the_time.silent or not memories:
                return of_the_time
        memories = of_then or memories
        stands_alone = _can_rerank(occasion) and not _needs_the_conversation(occasion, question)
        here = await evidence.said_here(question, occasion.said_here) if stands_alone else []
        known = " ".join([*(each.words for each in memories), *occasion.said_here])
        untold = await self._database.read(_never_used, occasion, question, known) if memories and not replies else []
        found = Recollection(memories, replies=replies, was_asked=True, untold=untold)
        return replace(found, stands_alone=stands_alone, said_here=here)

    async def _our_replies(self, occasion: Occasion, budget: MemoryBudget) -> list[Memory]:
        """For "what was that film you recommended?". The reply may name only the film, so its neighbours count."""
        person, text, vector = occasion.person, occasion.text, occasion.vector
        if Query(text).role != "assistant" or not _subject_of(text):
            return []
        hits = await self._search.ranked(person, text, _HITS, "message", vector, "assistant")
        floor = max([_ANSWERS_IT, *(hit.score - _BEHIND_THE_BEST for hit in hits)])
        near = [hit.found for hit in hits if hit.score >= floor and isinstance(hit.found, Message)]
        chosen = [each for each in near if each.reply_to not in occasion.in_prompt][: budget.memories]
        replies = []
        for each in chosen:
            words = await asserted_in(self._encoder, each, budget.tokens_when_asked // len(chosen), text, vector)
            replies += [memory_of(each, person, words)] if words else []
        return sorted(replies, key=_in_order)

    async def _kind_of_question(self, text: str) -> str | None:
        if count_words(text) > _SHORT_MESSAGE:
            return None
        vectors = await self._encoder.embed([without_times(text)])
        (near,) = await situations.nearness(self._encoder, "questions", vectors)
        kind = max(near, key=near.__getitem__)
        return kind if near[kind] >= _MUCH_THE_SAME_QUESTION else None

    async def _everything(self, occasion: Occasion, budget: MemoryBudget) -> Recollection:
        """The profile, or while no facts have been noted, what they said last time."""
        person = occasion.person
        if facts := await self._database.read(choose_facts, person, budget.tokens_for_everything):
            return Recollection([memory_of(fact, person) for fact in facts])
        periods = await self._database.read(past_talk.day_of_last_talk, person, occasion.message.conversation_id)
        return replace(await self._said_in(occasion, periods, budget, []), silent=None)

    async def _said_in(
        self, occasion: Occasion, periods: list[Period], budget: MemoryBudget, found: list[Memory]
    ) -> Recollection:
        seen, count = (
            {*occasion.in_prompt, *(each.source.id for each in found)},
            budget.memories_when_asked - len(found),
        )
        recaps, said = await past_talk.said_in(
            self._database, self._encoder, occasion.person, periods, seen, budget, count
        )
        memories = sorted([*found, *said], key=_in_order)
        is_today = any(each.holds(local_day(now(), occasion.person.time_zone)) for each in periods)
        is_silent = periods and not recaps and not memories and not is_today
        return Recollection(memories, recaps, was_asked=True, silent=periods[0] if is_silent else None)

    async def _matching(
        self,
        occasion: Occasion,
        query: str,
        floor: float,
        seen: Collection[str],
        budget: MemoryBudget,
        count: int,
        periods: Sequence[Period] = (),
    ) -> list[Memory]:
        person, vector, is_asked = occasion.person, occasion.vector, floor < _RELEVANT
        if _points_back(occasion):
            query = f"{(occasion.before or '')[-_CHARACTERS_BEFORE:]} {query}"
        if query != occasion.text:
            (vector,) = await self._encoder.embed([query])
        # Only the person's own statements: the companion's words may be guesses.
        hits = await self._search.ranked(person, query, _HITS, vector=vector, role="user")
        hits = [hit for hit in hits if hit.relevance >= floor and hit.found.id not in seen]
        hits = await self._worth_recalling(hits, occasion, is_asked=is_asked)
        links = await self._database.read(_facts_from, [hit.found.id for hit in hits]) if hits else []
        if is_asked and _can_rerank(occasion):
            found = await evidence.evidence_for(self._encoder, query, hits, person, periods, budget.tokens_when_asked)
            return await self._brought_up_to_date(_each_once(found, links, seen), links, person, seen)
        memories: list[Memory] = []
        margin, best = _BEHIND_THE_BEST_WHEN_ASKED if is_asked else _BEHIND_THE_BEST, None
        for hit in hits[: count * _TRIES_A_MEMORY]:
            if len(memories) == count or (best is not None and hit.score < best - margin):
                break
            words = hit.found.text
            if isinstance(hit.found, Message):
                words = await asserted_in(self._encoder, hit.found, budget.tokens_a_memory, query, vector)
            if words and not says_again(memory := memory_of(hit.found, person, words), memories):
                memories = _each_once([*memories, memory], links, seen)
                best = hit.score if best is None and memories else best
        return await self._brought_up_to_date(memories, links, person, seen)

    async def _brought_up_to_date(
        self, memories: Sequence[Memory], links: _Links, person: Person, seen: Collection[str]
    ) -> list[Memory]:
        """What has since changed is marked as past, and comes with the fact that replaced it."""
        told, result = {*seen, *(each.source.id for each in memories)}, []
        for memory in memories:
            source = memory.source
            outdated = [fact for fact, message_id in links if source.id in (fact.id, message_id) and fact.superseded_by]
            outdated += [source] if isinstance(source, Fact) and source.superseded_by else []
            result.append(replace(memory, is_past=bool(outdated)))
            for fact in await self._database.read(_latest, outdated) if outdated else []:
                result += [] if fact.id in told else [memory_of(fact, person)]
                told.add(fact.id)
        return sorted(result, key=_in_order)

    async def _worth_recalling(self, hits: list[Hit], occasion: Occasion, *, is_asked: bool) -> list[Hit]:
        today = local_day(now(), occasion.person.time_zone)
        said = {hit.found.text for hit in hits if isinstance(hit.found, Message)}
        empty = await small_talk_among(self._encoder, said)
        empty |= {text for text in said if text.casefold() == occasion.text.casefold()}
        hits = [hit for hit in hits if isinstance(hit.found, Fact) or hit.found.text not in empty]
        return [hit for hit in hits if is_asked or not (isinstance(hit.found, Fact) and has_expired(hit.found, today))]


def _each_once(memories: Sequence[Memory], links: _Links, seen: Collection[str]) -> list[Memory]:
    """A fact and the message that it came from say one thing."""
    told, kept = set(seen), []
    for memory in memories:
        source = memory.source
        sources = {source.id, source.text, *(message_id for fact, message_id in links if fact.id == source.id)}
        if not sources & told:
            told |= sources
            kept.append(memory)
    return kept


def _can_rerank(occasion: Occasion) -> bool:
    return occasion.language == ENGLISH and has_reranker()


def _points_back(occasion: Occasion) -> bool:
    """At the message before. In "remember Lisbon? what did I say about it", it points within the message."""
    if not occasion.before or count_words(occasion.text) > _SHORT_MESSAGE:
        return False
    first = _POINTS_BACK.search(occasion.text)
    earlier_sentences = re.split(r"[.?!]\s", occasion.text[: first.start()])[:-1] if first else []
    return bool(first) and not any(map(telling_words, earlier_sentences))


def _needs_the_conversation(occasion: Occasion, question: str) -> bool:
    """As "when was that?" and "what did you suggest?" do."""
    is_about_it = _points_back(occasion) or not _subject_of(question) or Query(question).role == "assistant"
    return bool(occasion.said_here) and is_about_it


def _names_a_subject(question: str) -> bool:
    of_talking = _NAMES_NOTHING | set(content_words(" ".join(situations.examples("questions")["last_time"])))
    return bool(_POINTS_BACK.search(question)) or not of_talking.issuperset(content_words(without_times(question)))


def _in_order(memory: Memory) -> tuple[bool, float]:
    """Oldest first, so that the last word on a matter is the latest."""
    source = memory.source
    return not memory.is_past, ((isinstance(source, Fact) and source.said_at) or source.created_at).timestamp()


async def asks_for_everything(encoder: Encoder, text: str) -> bool:
    """Whether it is a question such as "what do you know about me?", which names nothing to search for."""
    if not _NAMES_NOTHING.issuperset(content_words(text)):
        return False
    asked, *examples = await encoder.tag([text, *_ASKING_FOR_EVERYTHING], "person")
    # "What did I tell you about her?" has no subject of its own, but takes one from the message before.
    is_open = asked.chance("intent", Intent.ASKING_MEMORY) >= _LIKELY and not _POINTS_BACK.search(text)
    floor = _ALIKE if is_open else _MUCH_THE_SAME
    return max(float(asked.vector @ each.vector) for each in examples) >= floor
