"""A memory as a prompt is given it: the words that were asserted, and when they were said."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date

from companion.analysis.encoder import Encoder, Vector
from companion.analysis.labels import Intent
from companion.analysis.questions import divide
from companion.llm.messages import estimate_tokens
from companion.memory.dates import local_day, period_spoken_of
from companion.memory.second_person import about_the_user
from companion.settings import MAX_MESSAGE_CHARACTERS
from companion.store.tables import Fact, Message, Person
from companion.text.packs import pattern, word_list
from companion.text.passages import sentences_of
from companion.text.sentences import count_words
from companion.text.words import content_words

_SMALL_TALK_WORDS = 4
_PLEASANTRIES = word_list("recall.pleasantries")
_LIKELY, _AS_GOOD_AS = 0.5, 0.7
_SAYS_NOTHING = (Intent.CHATTING, Intent.AGREEING, Intent.REFUSING, Intent.LEAVING, Intent.JOKING, Intent.SETTLING)
# They are embedded while the person waits.
_SENTENCES_READ = 8
_QUESTION = pattern(
    r"[?？؟¿]|(?:^|[,;:] )(?:{questions.filler},? ){0,3}"
    r"(?:{questions.start}|{questions.tell_me} {questions.whether}\b)",
    re.IGNORECASE,
)
_A_SHARED_WORD = 0.15
_SAME_WORDS = 0.8


@dataclass(frozen=True, slots=True)
class Memory:
    """A message or a fact that is recalled into a prompt."""

    source: Message | Fact
    # All of its text, or the part that bears on the turn.
    words: str
    said_on: date | None = None
    is_past: bool = False

    @property
    def as_told(self) -> str:
        return about_the_user(self.words) if isinstance(self.source, Fact) else self.words

    @property
    def day(self) -> date | None:
        """The day that it speaks of, or else the day on which it was said."""
        if isinstance(self.source, Fact) or not self.said_on:
            return (isinstance(self.source, Fact) and self.source.event_date) or self.said_on
        period = period_spoken_of(self.words, self.said_on)
        return period.day if period and not period.holds(self.said_on) else self.said_on


@dataclass(frozen=True, slots=True)
class Recap:
    """A day's summary that is recalled into a prompt, with the messages that it covers."""

    said_on: date
    words: str
    sources: list[Message]


def memory_of(source: Message | Fact, person: Person, words: str | None = None, *, is_past: bool = False) -> Memory:
    said_at = source.said_at if isinstance(source, Fact) else source.created_at if source.dated else None
    return Memory(source, words or source.text, local_day(said_at, person.time_zone) if said_at else None, is_past)


def says_again(memory: Memory, told: Iterable[Memory]) -> bool:
    """Only within a day, since a later message that differs in one word may be the correction."""
    words = set(content_words(memory.words))
    others = [set(content_words(each.words)) for each in told if each.said_on == memory.said_on]
    return any(
        len(words & other) >= _SAME_WORDS * len(words) and not any(map(str.isdigit, words - other)) for other in others
    )


def is_a_question(sentence: str) -> bool:
    """By its mark or its word order. The tagger takes a fragment such as "640 with delivery" for one too."""
    # In "I bought it in May, when I was in Rome.", the full stop says that no question begins at the comma.
    asks = _QUESTION.match if sentence.endswith((".", "!")) and "?" not in sentence else _QUESTION.search
    return asks(sentence) is not None


async def without_questions(encoder: Encoder, sentence: str) -> str:
    if not is_a_question(sentence):
        return sentence
    divided = await divide(encoder, sentence)
    if not divided.questions:
        return sentence
    # Such as "By the way," which only led in to the question.
    stated = " ".join(divided.assertions)
    return stated if len(content_words(stated)) > 1 else ""


async def asserted_in(
    encoder: Encoder, message: Message, tokens: int, query: str = "", vector: Vector | None = None
) -> str:
    """What it states, without what it asks. Of a long one, the sentences that are nearest to the query."""
    wanted, sentences = set(content_words(query)), sentences_of(message.text[:MAX_MESSAGE_CHARACTERS])

    def shared(text: str) -> int:
        return len(wanted.intersection(content_words(text)))

    places = sorted(sorted(range(len(sentences)), key=lambda at: -shared(sentences[at]))[:_SENTENCES_READ])
    stated = [await without_questions(encoder, sentences[at]) for at in places]
    stated = [text for text in stated if content_words(text)]
    if vector is not None and estimate_tokens(" ".join(stated)) > tokens:
        vectors = await encoder.embed(stated)
        scores = {
            text: float(each @ vector) + _A_SHARED_WORD * shared(text)
            for text, each in zip(stated, vectors, strict=True)
        }
        while len(stated) > 1 and estimate_tokens(" ".join(stated)) > tokens:
            stated.remove(min(stated, key=scores.__getitem__))
    return " ".join(stated)


async def small_talk_among(encoder: Encoder, texts: Collection[str]) -> set[str]:
    """Those that are only small talk. Given "hey" as a memory, a small model takes it for the answer."""
    short = [text for text in texts if count_words(text) <= _SMALL_TALK_WORDS]
    if not short:
        return set()
    examples = await encoder.embed(_PLEASANTRIES)
    return {
        each.text
        for each in await encoder.tag(short, "person")
        if each.chance("intent", _SAYS_NOTHING) >= _LIKELY and max(each.vector @ one for one in examples) >= _AS_GOOD_AS
    }
