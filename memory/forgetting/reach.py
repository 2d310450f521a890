"""Finds where the words of messages and facts have been repeated. It changes nothing.

A reply is an echo only if the words were in its prompt, and it repeats them.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from companion.memory.index import word_index
from companion.memory.second_person import about_the_user
from companion.memory.telling import telling_words, words_of
from companion.settings import MAX_MESSAGE_CHARACTERS
from companion.store.memory_tables import ProfileUse
from companion.store.tables import Fact, FactSource, FactUse, Message, Quotation, Turn
from companion.store.transcripts import STANDS
from companion.text.packs import pattern, word_list
from companion.text.words import content_words, plain_words

_MOST_OF_IT = 2 / 3
_MANY_EVERYDAY_WORDS = 3
_SENTENCE_END = re.compile(r"[.!?\n。！？]+")
_CLAUSE_END = pattern(
    r"[.!,;:\n。！，；]+|(?<=\?)|\s{forgetting.conjunction}\s|\s(?={forgetting.new_subject}\b)", re.IGNORECASE
)
# These can differ between a fact and the person's own wording of it. Negations and other people's pronouns cannot.
_FILLERS = frozenset(word_list("forgetting.fillers"))

# A prompt holds at most 200 exchanges.
_MESSAGES_IN_A_PROMPT = 400
_MESSAGES_BEFORE = 40
_NOT_YET_INDEXED = 50
_MAX_CANDIDATES = 500


def _sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(text[:MAX_MESSAGE_CHARACTERS])


class ForgottenWords:
    """The words that are being forgotten, and the test of whether a text repeats them."""

    def __init__(self) -> None:
        self._texts: set[str] = set()
        self._words: set[str] = set()
        self._telling: set[str] = set()
        self._statements: list[set[str]] = []

    def add(self, text: str) -> None:
        if text in self._texts:
            return
        self._texts.add(text)
        words = words_of(text)
        self._words |= words
        self._telling |= telling_words(text)
        sentences = [each for each in map(words_of, _sentences(text)) if len(each) > 1]
        self._statements += sentences or ([words] if words else [])

    def is_repeated_in(self, text: str, just_said: Set[str], known: Set[str], *, was_recalled: bool) -> bool:
        """Only by words that the writer had from nowhere else.

        `just_said` are those of the message being answered, and `known` those of all else that stays in the prompt.
        Where the text `was_recalled` for this very reply, any such word is enough.
        """
        for words in map(words_of, _sentences(text)):
            unexplained = (words & self._words) - just_said - (known & self._telling)
            if not unexplained:
                continue
            if was_recalled or unexplained & self._telling or len(unexplained) >= _MANY_EVERYDAY_WORDS:
                return True
            if any(each & unexplained and len(each & words) >= _MOST_OF_IT * len(each) for each in self._statements):
                return True
        return False


def gist(text: str) -> tuple[str, ...]:
    """A form that is the same for "User is diabetic." and "I have diabetes", and not for "My cat is diabetic"."""
    words = plain_words(text[:MAX_MESSAGE_CHARACTERS])
    return tuple(next(iter(content_words(word)), word) for word in words if word not in _FILLERS)


def restates(message: str, fact: str) -> bool:
    """Whether a clause of the message says what the fact does, and no more."""
    wanted = gist(about_the_user(fact))
    clauses = [message, *_CLAUSE_END.split(message[:MAX_MESSAGE_CHARACTERS])]
    return bool(wanted) and any(gist(clause) == wanted for clause in clauses)


class Drop(NamedTuple):
    """A sentence that the gate took out of a reply, and that its turn keeps."""

    turn_id: str
    place: int

    @property
    def id(self) -> str:
        return f"{self.turn_id}:{self.place}"


@dataclass(slots=True)
class Reach:
    """Everywhere that the words being forgotten have got to."""

    echoes: list[Message] = field(default_factory=list)
    drops: dict[Drop, str] = field(default_factory=dict)
    # Replies that were given the words as a memory, and show no sign of them.
    prompted: list[Message] = field(default_factory=list)
    # Requests to forget the words, which name them.
    requests: list[Message] = field(default_factory=list)
    # Those whose prompts held the words, and whose summaries therefore may.
    conversations: set[str] = field(default_factory=set)


class _Exposure(NamedTuple):
    """The words were in the prompt from the message with this number on."""

    number: int
    text: str
    recalled_for: str | None = None


def stated_only_by(session: Session, chosen: Any) -> list[Fact]:
    ids, elsewhere = select(Message.id).where(chosen), aliased(FactSource)
    also_stated = select(elsewhere.fact_id).where(
        elsewhere.fact_id == FactSource.fact_id, col(elsewhere.message_id).not_in(ids)
    )
    stated = select(FactSource.fact_id).where(col(FactSource.message_id).in_(ids), ~also_stated.exists())
    return list(session.exec(select(Fact).where(col(Fact.id).in_(stated)).order_by(col(Fact.created_at))))


def sources_of(session: Session, facts: Collection[Fact]) -> list[Message]:
    stating = select(FactSource.message_id).where(col(FactSource.fact_id).in_([each.id for each in facts]))
    return list(session.exec(select(Message).where(col(Message.id).in_(stating)).order_by(col(Message.number))))


def holding(session: Session, owner: str, words: Collection[str], at_least: int) -> list[Message]:
    """The newest of the person's own remembered messages that hold this many of the words."""
    if not words:
        return []
    theirs = select(Message).where(Message.person_id == owner, Message.role == "user", col(Message.recallable))
    numbers = sorted(word_index.holders(session, owner, words, at_least))[-_MAX_CANDIDATES:]
    indexed = session.exec(theirs.where(col(Message.number).in_(numbers))).all()
    newest = session.exec(theirs.order_by(col(Message.created_at).desc()).limit(_NOT_YET_INDEXED))
    found = [*indexed, *(each for each in newest if len(words_of(each.text).intersection(words)) >= at_least)]
    return sorted({each.id: each for each in found}.values(), key=lambda each: each.number)


def statements_of(session: Session, fact: Fact) -> tuple[list[Fact], list[Message]]:
    """The fact with any copy of it, and the messages that they came from or that say the very same."""
    theirs = session.exec(select(Fact).where(Fact.person_id == fact.person_id, Fact.id != fact.id))
    same = gist(about_the_user(fact.text))
    facts = [
        fact,
        *(
            each
            for each in theirs
            if same and each.event_date == fact.event_date and gist(about_the_user(each.text)) == same
        ),
    ]
    words = words_of(fact.text)
    # Each of several events can be told in the same words.
    candidates = [] if fact.event_date else holding(session, fact.person_id, words, len(words))
    messages = [*sources_of(session, facts), *(each for each in candidates if restates(each.text, fact.text))]
    return facts, list({each.id: each for each in messages}.values())


def _turns() -> Any:
    asked = aliased(Message)
    return select(Turn.conversation_id, asked.number, Turn.reply_id).join(asked, col(Turn.message_id) == asked.id)


class Tracer:
    """Follows messages and facts through later replies. `chosen` is an SQL condition on the messages that go."""

    def __init__(self, session: Session, owner: str, chosen: Any, facts: Sequence[Fact], staying: str = "") -> None:
        """`staying` are words that are not being forgotten, as those of a correction."""
        self._session = session
        self._owner = owner
        self._chosen = chosen
        self._going = {*session.exec(select(Message.id).where(chosen)), *(each.id for each in facts)}
        self._facts = facts
        self._staying = words_of(staying)
        self._reach = Reach()

    def trace(self, *, in_their_conversations: bool = True, wording: str | None = None) -> Reach:
        """With a `wording`, only that is looked for, wherever any of the messages and facts was seen."""
        asking = select(Message).where(Message.person_id == self._owner, col(Message.forget_offer).is_not(None))
        requests = [
            each
            for each in self._session.exec(asking)
            if each.id not in self._going and self._going.intersection(each.forget_offer or ())
        ]
        self._going.update(each.id for each in requests)
        answering = col(Message.reply_to).in_(select(Message.id).where(self._chosen))
        new, found = {*self._exposures(in_their_conversations), *self._quoting(answering)}, set[tuple[str, _Exposure]]()
        self._reach = Reach(requests=requests)
        while new:
            found |= new
            exposures: dict[str, list[_Exposure]] = defaultdict(list)
            for conversation_id, exposure in sorted(found, key=lambda each: (each[1].number, each[1].text)):
                exposures[conversation_id].append(exposure._replace(text=wording or exposure.text))
            self._reach = Reach(requests=requests, conversations=set(exposures))
            for conversation_id, each in exposures.items():
                self._follow(conversation_id, each)
            # An echo may itself have been recalled, when they asked what the companion had said.
            new = {*self._quoting(col(Message.id).in_([each.id for each in self._reach.echoes]))} - found
        return self._reach

    def _recalling(self, query: Any) -> Iterator[tuple[str, _Exposure]]:
        for conversation_id, number, reply_id, text in self._session.execute(query):
            if reply_id not in self._going:
                yield conversation_id, _Exposure(number, text, reply_id)

    def _quoting(self, messages: Any) -> Iterator[tuple[str, _Exposure]]:
        quoted = _turns().join(Quotation, col(Quotation.turn_id) == Turn.id)
        quoted = quoted.join(Message, col(Message.id) == Quotation.message_id).where(messages)
        return self._recalling(quoted.add_columns(col(Message.text)))

    def _exposures(self, in_their_conversations: bool) -> Iterator[tuple[str, _Exposure]]:
        session, noted = self._session, _turns()
        yield from self._quoting(self._chosen)
        used = noted.join(FactUse, col(FactUse.turn_id) == Turn.id).join(Fact, col(Fact.id) == FactUse.fact_id)
        used = used.where(col(Fact.id).in_([each.id for each in self._facts]))
        yield from self._recalling(used.add_columns(col(Fact.text)))
        # A profile is there for every reply, so a reply that shares an everyday word with it shows nothing.
        given = noted.join(ProfileUse, col(ProfileUse.turn_id) == Turn.id).join(
            Fact, col(Fact.id) == ProfileUse.fact_id
        )
        given = given.where(col(Fact.id).in_([each.id for each in self._facts]))
        for conversation_id, number, _, text in session.execute(given.add_columns(col(Fact.text))):
            yield conversation_id, _Exposure(number, text)
        if in_their_conversations:
            for message in session.exec(select(Message).where(self._chosen, Message.role == "user", STANDS)):
                yield message.conversation_id, _Exposure(message.number, message.text)

    def _follow(self, conversation_id: str, exposures: list[_Exposure]) -> None:
        forgotten, known, words_by_message = (
            ForgottenWords(),
            self._known_before(conversation_id, exposures[0].number),
            dict[str, set[str]](),
        )
        recalled_for, waiting = {each.recalled_for for each in exposures}, exposures[::-1]
        for message, turn in self._rows_after(conversation_id, exposures):
            while waiting and waiting[-1].number <= message.number:
                forgotten.add(waiting.pop().text)
            if message.id in self._going or message.reply_to in self._going:
                continue
            if message.role == "user":
                words_by_message[message.id] = set() if message.withheld else words_of(message.text)
                known |= words_by_message[message.id]
                continue
            just_said, was_recalled = (
                words_by_message.get(message.reply_to or "", set()) | self._staying,
                message.id in recalled_for,
            )
            if forgotten.is_repeated_in(message.text, just_said, known, was_recalled=was_recalled):
                self._reach.echoes.append(message)
            elif was_recalled:
                self._reach.prompted.append(message)
            for place, dropped in enumerate(turn.dropped if turn else ()):
                if turn and forgotten.is_repeated_in(
                    dropped.get("text", ""), just_said, known, was_recalled=was_recalled
                ):
                    self._reach.drops[Drop(turn.id, place)] = dropped["text"]

    def _rows_after(self, conversation_id: str, exposures: list[_Exposure]) -> Iterator[tuple[Message, Turn | None]]:
        query = select(Message, Turn).outerjoin(Turn, col(Turn.reply_id) == Message.id)
        query = query.where(Message.conversation_id == conversation_id).order_by(col(Message.number))
        start = 0
        for exposure in exposures:
            rows = self._session.exec(
                query.where(Message.number >= max(start, exposure.number)).limit(_MESSAGES_IN_A_PROMPT)
            ).all()
            yield from rows
            if len(rows) < _MESSAGES_IN_A_PROMPT:
                return
            start = rows[-1][0].number + 1

    def _known_before(self, conversation_id: str, number: int) -> set[str]:
        """The words of the person's earlier messages, and of the other memories that the conversation was given."""
        turns = select(Turn.id).where(Turn.conversation_id == conversation_id)
        usable = select(Message.id, Message.text).where(~col(Message.withheld), Message.role == "user")
        earlier = usable.where(Message.conversation_id == conversation_id, Message.number < number)
        quoted = select(Quotation.message_id).where(col(Quotation.turn_id).in_(turns), col(Quotation.recalled))
        used = select(FactUse.fact_id).where(col(FactUse.turn_id).in_(turns))
        given = select(ProfileUse.fact_id).where(col(ProfileUse.turn_id).in_(turns))
        queries = (
            earlier.order_by(col(Message.number).desc()).limit(_MESSAGES_BEFORE),
            usable.where(col(Message.id).in_(quoted)),
            select(Fact.id, Fact.text).where(col(Fact.id).in_(used) | col(Fact.id).in_(given)),
        )
        texts = [text for query in queries for id, text in self._session.exec(query) if id not in self._going]
        return set().union(*map(words_of, texts))
