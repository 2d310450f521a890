"""The sentences that answer a question about the past. Search finds messages, and a reranker reads each sentence."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from companion.analysis.encoder import Encoder
from companion.analysis.reranker import rerank
from companion.llm.messages import estimate_tokens
from companion.memory.dates import Period
from companion.memory.memories import Memory, is_a_question, memory_of, says_again, without_questions
from companion.memory.search import Hit
from companion.settings import MAX_MESSAGE_CHARACTERS
from companion.store.tables import Person
from companion.text.packs import pattern
from companion.text.passages import sentences_of
from companion.text.words import content_words

_LEANS_ON_THE_LAST = pattern("{recall.points_back:whole}", re.IGNORECASE)
_ASIDE = pattern(r"^(?:{recall.aside},? )+", re.IGNORECASE)
# In tokens. A short message is quoted whole, as is a sentence with the one that it leans on.
_SHORT, _LONGEST_PAIR = 30, 80
_SENTENCES_A_MESSAGE, _SENTENCES_READ = 8, 120
# In the reranker's logits. The second of two things that a question needs can score far below the first.
_BEARS_ON_IT, _BEHIND_THE_BEST = -7.0, 11.0
_SEARCH_SCORE, _A_NEW_WORD, _OF_THE_PERIOD = 2.0, 1.0, 5.0
# The reranker knows no other language, no neighbouring message and few paraphrases, so search has a say too.
_ALWAYS_TOLD = 2
_TOLD_OF_THE_CONVERSATION = 3
_TOKENS_OF_A_DATE = 16


@dataclass(frozen=True, slots=True, eq=False)
class _Excerpt:
    memory: Memory
    place: tuple[int, int]
    relevance: float
    score: float
    words: frozenset[str]


def excerpts_of(text: str, wanted: set[str]) -> list[str]:
    """Its sentences that could be quoted alone. Of a long text, those with most of the wanted words."""
    text = text[:MAX_MESSAGE_CHARACTERS]
    parts: list[str] = []
    for sentence in [text] if estimate_tokens(text) <= _SHORT else sentences_of(text):
        pair = " ".join([*parts[-1:], sentence])
        if parts and _LEANS_ON_THE_LAST.match(sentence) and estimate_tokens(pair) <= _LONGEST_PAIR:
            parts[-1] = pair
        else:
            parts.append(_ASIDE.sub("", sentence))
    best = sorted(parts, key=lambda part: -len(wanted.intersection(content_words(part))))[:_SENTENCES_A_MESSAGE]
    return [part for part in parts if part in best and content_words(part)]


async def _ranked(question: str, hits: Sequence[Hit], person: Person, periods: Sequence[Period]) -> list[_Excerpt]:
    wanted = set(content_words(question))
    parts = [
        (hit, (rank, at), text)
        for rank, hit in enumerate(hits)
        for at, text in enumerate(excerpts_of(hit.found.text, wanted))
    ][:_SENTENCES_READ]
    excerpts = []
    for (hit, place, text), logit in zip(parts, await rerank(question, [each[2] for each in parts]), strict=True):
        memory = memory_of(hit.found, person, text)
        day = memory.day if periods else None
        relevance = logit + _OF_THE_PERIOD * any(day and each.holds(day, 1) for each in periods)
        score = relevance + _SEARCH_SCORE * hit.score
        excerpts.append(_Excerpt(memory, place, relevance, score, frozenset(content_words(text))))
    return sorted(excerpts, key=lambda each: -each.score)


async def evidence_for(
    encoder: Encoder, question: str, hits: Sequence[Hit], person: Person, periods: Sequence[Period], tokens: int
) -> list[Memory]:
    """What bears on the question and fits in so many tokens: one memory for each message or fact, the best first."""
    left = await _ranked(question, hits, person, periods)
    floor = max(_BEARS_ON_IT, max((each.relevance for each in left), default=0) - _BEHIND_THE_BEST)
    if not any(each.relevance > 0 for each in left):
        firsts = [next((each for each in left if each.place[0] == rank), None) for rank in range(_ALWAYS_TOLD)]
    else:
        firsts = []
    left = [each for each in left if each.relevance >= floor or each in firsts]
    wanted, told = set(content_words(question)), list[_Excerpt]()
    stated: dict[_Excerpt, str] = {}
    while left:
        # A question about two things needs a memory of each.
        left.remove(best := max(left, key=lambda each: each.score + _A_NEW_WORD * len(wanted & each.words)))
        is_another_day = all(each.memory.said_on != best.memory.said_on for each in told)
        size = estimate_tokens(best.memory.words) + _TOKENS_OF_A_DATE * is_another_day
        if (size > tokens and told) or says_again(best.memory, (each.memory for each in told)):
            continue
        parts = [await without_questions(encoder, each) for each in sentences_of(best.memory.words)]
        if content_words(words := " ".join(filter(None, parts))):
            told.append(best)
            stated[best], tokens, wanted = words, tokens - size, wanted - best.words
    in_order = sorted(told, key=lambda each: each.place)
    return [
        memory_of(hits[rank].found, person, " ".join(stated[each] for each in in_order if each.place[0] == rank))
        for rank in dict.fromkeys(each.place[0] for each in told)
    ]


async def said_here(question: str, messages: Sequence[str]) -> list[str]:
    """The sentences of the conversation that bear on the question, in their order."""
    wanted = set(content_words(question))
    parts = [part for text in messages for part in excerpts_of(text, wanted) if not is_a_question(part)]
    parts = parts[-_SENTENCES_READ:]
    scores = dict(zip(parts, await rerank(question, parts), strict=True))
    best = sorted(scores, key=scores.__getitem__)[-_TOLD_OF_THE_CONVERSATION:]
    return [part for part, score in scores.items() if part in best and score >= _BEARS_ON_IT]
