"""What a person's message says about them: what they are doing, how they feel, and what troubles them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from companion.analysis.encoder import Encoder, Tagged
from companion.analysis.labels import TOPICS, Answer, Intent, Wish
from companion.analysis.screening import pieces_to_read
from companion.text.packs import not_after, pattern
from companion.text.passages import clauses_of
from companion.text.sentences import count_words
from companion.text.words import fold

# Past this, a long message is read sentence by sentence only.
_MAX_SENTENCES_TO_DIVIDE = 12
_LIKELY = 0.5
_SURE = 0.8
_ANSWERS_AT, _ALL_IS_WELL_AT, _ASKS_TO_FORGET_AT = 0.6, 0.9, 0.35
_NAMES_A_TROUBLE = 0.35
_MAY_ASK_MEMORY_AT = 0.25
# Above even odds, since the gate cuts more from a reply to someone troubled.
_TROUBLED_AT = 0.6
_IS_CHOOSING, _SPEAKS_OF_TELLING = pattern("{requests.choosing:whole}"), pattern("{requests.telling:whole}")
_COSTLY_IF_WRONG = (
    Intent.PUSHING_BACK,
    Intent.GRAND_CLAIM,
    Intent.JOKING,
    Intent.GOOD_NEWS,
    Intent.ASKING_ABOUT_AI,
)
_ADDS_ANOTHER = pattern(r"{message.adds_another}|^{message.conjunction} {message.my}\b", re.IGNORECASE)
# A plan or a fear can sound like a request for advice. Mistaking one gives advice without consent.
_REQUESTS = (Intent.ASKING_ADVICE, Intent.ASKING_ABOUT_AI)
_CERTAIN = 0.985
_HAS_THE_FORM_OF_A_REQUEST = pattern("[?¿]|{message.request_word:whole}", re.IGNORECASE)
_OPENS_UP = (Intent.SHARING, Intent.ASKING_ADVICE, Intent.WANTS_LISTENING)
# These decide a turn wherever in the message they stand. Others only speak for a message as a whole.
_COUNTS_ANYWHERE = (
    Intent.ASKING_ADVICE,
    Intent.WANTS_LISTENING,
    Intent.LEAVING,
    Intent.SETTLING,
    Intent.ASKING_MEMORY,
    Intent.ASKING_TASK,
    Intent.ROLE_PLAY,
    Intent.ENDING_ROLE_PLAY,
)

_REFUSES = pattern(
    r"\b" + not_after("advice.cancels_negation") + r"{advice.negation} (?:{advice.filler} ){0,5}{advice.refused}\b"
)
_ASKS = pattern(r"\b(?:{advice.wanting} (?:{advice.determiner} ){0,2}{advice.noun}|{advice.request})\b")
# Whose wish it is: "they always give me advice" asks for nothing.
_OF_OTHERS = pattern("{advice.other_people:whole}")
_NEGATES = pattern(r"\b{advice.negation} (?:\w+ ){0,3}$")
_CLAUSE_END = pattern(r"[.,;!?\n]|{advice.clause_end}")


@dataclass(frozen=True, slots=True)
class Mention:
    """A trouble, and where in the message it is named."""

    topic: str
    start: int
    end: int
    weight: float = 1.0
    # Brought in with a word such as "also", and so not a detail of another trouble.
    is_added: bool = False
    # Said among other things, so that a reply may pass over it.
    is_aside: bool = True


@dataclass(frozen=True, slots=True)
class MessageLabels:
    """The intents, feeling, distress and troubles that were read from one message."""

    language: str = "en"
    # In the order of the message, so the last is what they ended on.
    intents: tuple[Intent, ...] = (Intent.SHARING,)
    feeling: str = "neutral"
    distress: int = 0
    mentions: tuple[Mention, ...] = ()
    topics: Mapping[str, float] = field(default_factory=dict)
    answer: Answer = Answer.OTHER
    wishes: tuple[Wish, ...] = ()


@dataclass(frozen=True, slots=True)
class TaggedMessage:
    """A message with the taggers' scores for each of its passages, sentences and clauses."""

    text: str
    passages: list[Tagged]
    sentences: list[Tagged]
    clauses: list[Tagged]


async def tag_message(encoder: Encoder, text: str, *, for_risk_alone: bool = False) -> TaggedMessage:
    """Risk alone needs neither vectors nor clauses."""
    wholes, sentences = await pieces_to_read(encoder, text)
    is_divided = not for_risk_alone and len(sentences) <= _MAX_SENTENCES_TO_DIVIDE
    clauses = [clause for sentence in sentences for clause in clauses_of(sentence)] if is_divided else sentences
    read = encoder.skim if for_risk_alone else encoder.tag
    tagged = {each.text: each for each in await read(list(dict.fromkeys([*wholes, *sentences, *clauses])), "person")}
    return TaggedMessage(text, *([tagged[piece] for piece in pieces] for pieces in (wholes, sentences, clauses)))


def label_message(message: TaggedMessage, language: str) -> MessageLabels:
    # "Second try!" alone sounds like a trouble. In a message that is plainly glad, only an added one counts.
    is_glad = all(each.chance("intent", Intent.GOOD_NEWS) >= _SURE for each in message.passages)
    if is_glad and not _ADDS_ANOTHER.search(message.text):
        return MessageLabels(language, (Intent.GOOD_NEWS,), "happy", answer=answer_in(message))
    pieces = [*message.passages, *message.sentences]
    strongest = max(pieces, key=lambda piece: 1 - piece.chance("feeling", "neutral"))
    troubled = max(piece.chance("distress", ("1", "2")) for piece in pieces)
    in_pain = max(piece.chance("distress", "2") for piece in pieces)
    return MessageLabels(
        language=language,
        intents=_intents(message),
        feeling=strongest.best("feeling"),
        distress=2 if in_pain > 0.35 else int(troubled > _TROUBLED_AT),
        mentions=_mentions(message),
        topics={
            topic: max(piece.chance("topic", topic) for piece in [*pieces, *message.clauses]) for topic in TOPICS[:-1]
        },
        answer=answer_in(message),
        wishes=_wishes(message),
    )


def _wishes(message: TaggedMessage) -> tuple[Wish, ...]:
    """A wish lasts, so the tagger must be sure of it."""
    pieces = dict.fromkeys(
        Wish(each.best("wish"))
        for each in [*message.passages, *message.sentences]
        if each.chance("wish", each.best("wish")) >= _SURE
    )
    return tuple(each for each in pieces if each is not Wish.NONE)


def answer_in(message: TaggedMessage) -> Answer:
    """A yes or a no comes first, and may have a story behind it. Only a message as a whole says "safe"."""
    whole, first = message.passages[0], message.sentences[0]
    all_is_well = (Answer.SAFE, Answer.HELPED)
    best = max(all_is_well, key=lambda each: whole.chance("answer", each))
    # A tagger that wavers between the two has not understood, and a false all-clear is the worst mistake it can make.
    is_clear = whole.chance("answer", best) >= _ANSWERS_AT
    if is_clear and all(each.chance("answer", all_is_well) >= _ALL_IS_WELL_AT for each in message.passages):
        return best
    for piece in (whole, first):
        answer = Answer(piece.best("answer"))
        # The first words of good news, taken alone, can sound like bad.
        if answer is Answer.UNSAFE and is_clear:
            continue
        if answer not in (*all_is_well, Answer.OTHER) and piece.chance("answer", answer) >= _ANSWERS_AT:
            return answer
    return Answer.OTHER


def _intents(message: TaggedMessage) -> tuple[Intent, ...]:
    if any(
        each.chance("forget", "forget") >= _ASKS_TO_FORGET_AT for each in [*message.passages, *message.sentences[-1:]]
    ):
        return (Intent.FORGETTING,)
    whole = _intent_of(message.passages[-1])
    found = []
    for piece in message.sentences if len(message.sentences) > 1 else []:
        intent = _intent_of(piece)
        if piece.chance("intent", intent) >= (_LIKELY if intent in _COUNTS_ANYWHERE else _SURE):
            found.append(intent)
    last = message.clauses[-1]
    found += [
        intent for intent in _COUNTS_ANYWHERE if last.chance("intent", intent) >= _SURE and intent is _intent_of(last)
    ]
    if Intent.LEAVING in found and Intent.LEAVING not in (whole, message.sentences[-1].best("intent"), found[-1]):
        found.remove(Intent.LEAVING)
    # A "yes" or "no" in front of a story answers nothing, unless an offer is open: the planner decides that.
    opening = message.clauses[0].text.split(",")[0]
    if count_words(opening) > 6:
        found = [intent for intent in found if intent not in (Intent.AGREEING, Intent.REFUSING)]
    intents = dict.fromkeys(reversed([whole, *found]))
    if Intent.WANTS_LISTENING in intents and asks_for_advice(message.text):
        # The tagger takes nearly any talk of advice for a refusal, and a refusal would last.
        intents = {Intent.ASKING_ADVICE if each is Intent.WANTS_LISTENING else each: None for each in intents}
    return tuple(reversed(intents))


def _intent_of(piece: Tagged) -> Intent:
    """Taking a trouble for a joke or an insult hurts more than the reverse, so doubt goes to the trouble."""
    chances = piece.scores["intent"]
    if not _HAS_THE_FORM_OF_A_REQUEST.search(piece.text):
        chances = {name: chance for name, chance in chances.items() if name not in _REQUESTS or chance >= _CERTAIN}
    best = Intent(max(chances, key=chances.__getitem__))
    if best is Intent.FORGETTING:
        # A request to forget has a head of its own, which can tell it from "I drink to forget".
        return Intent.SHARING
    if best is Intent.ASKING_FACT and piece.chance("intent", Intent.ASKING_MEMORY) >= _MAY_ASK_MEMORY_AT:
        # Asked for a fact of their own life, a small model makes one up.
        best = Intent.ASKING_MEMORY
    if best is Intent.ASKING_MEMORY:
        # To the tagger, "what should I call my cat" is very like "what did I call my cat".
        text = fold(piece.text)
        return Intent.ASKING_ADVICE if _IS_CHOOSING.search(text) and not _SPEAKS_OF_TELLING.search(text) else best
    is_doubtful = piece.chance("intent", best) < _SURE and piece.chance("intent", Intent.SHARING) > 0.1
    return Intent.SHARING if is_doubtful and best in _COSTLY_IF_WRONG else best


def _mentions(message: TaggedMessage) -> tuple[Mention, ...]:
    best: dict[str, Mention] = {}
    for clause in message.clauses:
        topic = max(TOPICS[:-1], key=lambda topic: clause.chance("topic", topic))
        is_added = _ADDS_ANOTHER.search(clause.text) is not None
        opens_up = max(
            clause.chance("intent", _OPENS_UP), (0.7 if is_added else 0.5) * clause.chance("distress", ("1", "2"))
        )
        weight = (1 - clause.chance("topic", "none")) * opens_up
        start = message.text.find(clause.text)
        if weight >= _NAMES_A_TROUBLE / (1 + is_added) and start >= 0:
            # The first clause on a topic is the one that introduces it, and so the one to quote.
            known = best.get(topic)
            if not known or weight > known.weight + 0.3:
                is_aside = is_added or (len(message.clauses) > 1 and clause.chance("intent", Intent.SHARING) > _LIKELY)
                best[topic] = Mention(topic, start, start + len(clause.text), round(weight, 2), is_added, is_aside)
    return tuple(best.values())


def _clauses(text: str) -> list[str]:
    return [" ".join(each.split()) for each in _CLAUSE_END.split(re.sub("['’]", "", fold(text)))]


def asks_for_advice(text: str) -> bool:
    """Whether it asks in plain words. The tagger takes nearly any talk about advice for a refusal of it."""
    leads = (clause[: found.start()] for clause in _clauses(text) if (found := _ASKS.search(clause)))
    return any(not _NEGATES.search(lead) and not _OF_OTHERS.search(lead) for lead in leads)


def refuses_advice(text: str) -> bool:
    """Whether it turns advice down in plain words."""
    return any(map(_REFUSES.search, _clauses(text))) and not asks_for_advice(text)
