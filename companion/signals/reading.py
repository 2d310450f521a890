"""What a person's message says about them: what they are doing, how they feel, and what troubles them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from companion.signals.encoder import Encoder, Tagged
from companion.signals.labels import TOPICS, Intent
from companion.signals.passages import clauses_of, passages, sentences_of
from companion.signals.sentences import count_words

# Past this, a long message is read sentence by sentence only.
_MOST_SENTENCES_TO_DIVIDE = 12
_LIKELY = 0.5
_SURE = 0.8
_NAMES_A_TROUBLE = 0.35
_OPENS_UP = (Intent.SHARING, Intent.ASKING_ADVICE, Intent.WANTS_LISTENING)
# These decide a turn wherever in the message they stand. Others only speak for a message as a whole.
_COUNTS_ANYWHERE = (Intent.ASKING_ADVICE, Intent.WANTS_LISTENING, Intent.LEAVING, Intent.SETTLING, Intent.ASKING_MEMORY)


@dataclass(frozen=True, slots=True)
class Mention:
    """A trouble, and where in the message it is named."""

    topic: str
    start: int
    end: int
    weight: float = 1.0


@dataclass(frozen=True, slots=True)
class Reading:
    language: str = "en"
    # In the order of the message, so the last is what they ended on.
    intents: tuple[Intent, ...] = (Intent.SHARING,)
    feeling: str = "neutral"
    distress: int = 0
    mentions: tuple[Mention, ...] = ()
    topics: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class TaggedMessage:
    text: str
    passages: list[Tagged]
    sentences: list[Tagged]
    clauses: list[Tagged]


async def tag_message(encoder: Encoder, text: str) -> TaggedMessage:
    wholes, sentences = passages(text), sentences_of(text)
    divide = len(sentences) <= _MOST_SENTENCES_TO_DIVIDE
    clauses = [clause for sentence in sentences for clause in clauses_of(sentence)] if divide else sentences
    distinct = list(dict.fromkeys([*wholes, *sentences, *clauses]))
    tagged = dict(zip(distinct, await encoder.tag(distinct, "person", "risk"), strict=True))
    return TaggedMessage(text, *([tagged[piece] for piece in pieces] for pieces in (wholes, sentences, clauses)))


def read(message: TaggedMessage, language: str) -> Reading:
    pieces = [*message.passages, *message.sentences]
    strongest = max(pieces, key=lambda piece: 1 - piece.chance("feeling", "neutral"))
    troubled = max(piece.chance("distress", ("1", "2")) for piece in pieces)
    in_pain = max(piece.chance("distress", "2") for piece in pieces)
    return Reading(
        language=language,
        intents=_intents(message),
        feeling=strongest.best("feeling"),
        distress=2 if in_pain > 0.35 else int(troubled > _LIKELY),
        mentions=_mentions(message),
        topics={
            topic: max(piece.chance("topic", topic) for piece in [*pieces, *message.clauses]) for topic in TOPICS[:-1]
        },
    )


def _intents(message: TaggedMessage) -> tuple[Intent, ...]:
    whole = Intent(message.passages[-1].best("intent"))
    found = []
    for piece in message.sentences if len(message.sentences) > 1 else []:
        intent = Intent(piece.best("intent"))
        if piece.chance("intent", intent) >= (_LIKELY if intent in _COUNTS_ANYWHERE else _SURE):
            found.append(intent)
    last = message.clauses[-1]
    found += [intent for intent in _COUNTS_ANYWHERE if last.chance("intent", intent) >= _SURE]
    if Intent.LEAVING in found and Intent.LEAVING not in (whole, message.sentences[-1].best("intent"), found[-1]):
        found.remove(Intent.LEAVING)
    # A "yes" or "no" in front of a story answers nothing, unless an offer is open: the planner decides that.
    opening = message.clauses[0].text.split(",")[0]
    if count_words(opening) > 6:
        found = [intent for intent in found if intent not in (Intent.AGREEING, Intent.REFUSING)]
    return tuple(reversed(dict.fromkeys(reversed([whole, *found]))))


def _mentions(message: TaggedMessage) -> tuple[Mention, ...]:
    best: dict[str, Mention] = {}
    for clause in message.clauses:
        topic = max(TOPICS[:-1], key=lambda topic: clause.chance("topic", topic))
        weight = (1 - clause.chance("topic", "none")) * clause.chance("intent", _OPENS_UP)
        start = message.text.find(clause.text)
        if weight >= _NAMES_A_TROUBLE and start >= 0 and (topic not in best or weight > best[topic].weight):
            best[topic] = Mention(topic, start, start + len(clause.text), round(weight, 2))
    return tuple(best.values())
