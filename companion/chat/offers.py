"""What a turn offers for the person to confirm: a setting to save, or things to forget."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlmodel import Session, col, select, update

from companion.analysis.encoder import Encoder
from companion.analysis.message_labels import refuses_advice
from companion.analysis.names import name_given
from companion.chat.events import Forgettable
from companion.chat.moves import Move
from companion.chat.request import PlannedTurn
from companion.chat.state import Consent
from companion.errors import StorageUnavailable
from companion.memory.forgetting.preview import list_for
from companion.memory.forgetting.reach import holding
from companion.memory.search import Search
from companion.memory.telling import telling_words, words_of
from companion.settings import MAX_MESSAGE_CHARACTERS
from companion.store import transcripts
from companion.store.accounts import require_person
from companion.store.database import Database
from companion.store.tables import Fact, Message, Person
from companion.text.packs import pattern, word_list
from companion.text.passages import sentences_of
from companion.text.words import content_words, fold, names_in

# These say that something is to be forgotten, and not what.
_FRAMING = frozenset(content_words(" ".join(word_list("forgetting.request"))))
_POINTS_AT_THE_LAST = pattern(
    r"\b{forgetting.that}\s*(?:[.,!?]|$)|{forgetting.just_said:whole}|\b{forgetting.previous} {forgetting.message}\b"
)
_MOST_CANDIDATES, _MOST_UNINDEXED = 60, 500
_MOST_OF_IT = 2 / 3
_ALIKE = 0.62
_FEW_MENTIONS = 5


@dataclass(frozen=True, slots=True)
class SettingOffers:
    """Offers a name or a preference that a message seems to ask for. It changes nothing until it is accepted."""

    database: Database
    encoder: Encoder

    async def offer(self, turn: PlannedTurn) -> None:
        message, analysis, plan = turn.message, turn.analysis, turn.plan
        if not message.recallable or not analysis.tagged or analysis.risk.is_alarm or plan.state.crisis:
            return
        wanted: dict[str, Any] = {}
        if name := await name_given(self.encoder, analysis.tagged.sentences):
            wanted["call_me"] = name
        is_new_refusal = plan.move is Move.LISTEN and turn.context.state.consent is not Consent.DECLINED
        if is_new_refusal and refuses_advice(turn.together.text):
            wanted["offer_advice"] = False
        if wanted:
            await self.database.write(_save_suggestions, message, wanted)


def _save_suggestions(session: Session, message: Message, wanted: dict[str, Any]) -> None:
    person = require_person(session, message.person_id)
    offers = {name: value for name, value in wanted.items() if getattr(person, name) != value}
    # It may have been corrected or forgotten while the model spoke.
    is_intact = (col(Message.id) == message.id) & (col(Message.text) == message.text) & col(Message.recallable)
    session.exec(update(Message).where(is_intact).values(suggestions=offers or None))


@dataclass(frozen=True, slots=True)
class ForgetOffers:
    """Works out what a request to forget may mean, and offers it. It erases nothing."""

    database: Database
    encoder: Encoder
    search: Search

    async def offer(self, person: Person, request: Message) -> list[Forgettable]:
        """In an order in which they can be deleted one by one. The request names the matter, so it is the last."""
        subject = _subject_of(request.text)
        described = await self._described(person, request, subject) if subject else []
        if points := bool(_POINTS_AT_THE_LAST.search(fold(request.text))):
            # In "forget that, it's embarrassing", the rest is no description of things said elsewhere.
            here = request.conversation_id
            described = [each for each in described if isinstance(each, Message) and each.conversation_id == here]
        return await self.database.write(_save_offer, request, [each.id for each in described], points or not described)

    async def _described(self, person: Person, request: Message, subject: str) -> list[Fact | Message]:
        words = words_of(subject) - _FRAMING
        found = await self.database.read(_sharing_a_word, request, words)
        with suppress(StorageUnavailable):
            found += [hit.found for hit in await self.search.matching(person, subject, 10, role="user")]
        candidates = {each.id: each for each in found if each.id != request.id}
        texts = {id: each.text[:MAX_MESSAGE_CHARACTERS] for id, each in candidates.items()}
        shared, names, closest = await asyncio.to_thread(_compare, request.text, words, texts)
        wanted, *vectors = await self.encoder.embed([subject, *closest])

        # Whoever it was about is often "he" or "she" by the time that it is told.
        topic = words - names or words
        meant = [
            id
            for id, vector in zip(texts, vectors, strict=True)
            if len(shared[id] & topic) >= _MOST_OF_IT * len(topic) or vector @ wanted >= _ALIKE
        ]
        named = [id for id in texts if shared[id] & names and id not in meant]
        # Someone who comes up often is part of more than this matter.
        return [candidates[id] for id in meant + (named if len(named) <= _FEW_MENTIONS else [])]


def _subject_of(request: str) -> str:
    """From the first word that says what to forget to the last."""
    words = [each for each in re.finditer(r"\w+", request) if words_of(each[0]) - _FRAMING]
    return request[words[0].start() : words[-1].end()] if words else ""


def _compare(request: str, words: set[str], texts: dict[str, str]) -> tuple[dict[str, set[str]], set[str], list[str]]:
    """The words that each text shares, those of the words that are names, and each text's closest sentence."""
    names = words & words_of(" ".join(name for text in (request, *texts.values()) for name in names_in(text)))
    closest = [max(sentences_of(text), key=lambda part: len(words & words_of(part))) for text in texts.values()]
    return {id: words & words_of(text) for id, text in texts.items()}, names, closest


def _sharing_a_word(session: Session, request: Message, words: set[str]) -> list[Fact | Message]:
    """Also among what no index holds: off the record, said while memory was paused, or withheld."""
    owner = request.person_id
    unindexed = select(Message).where(Message.person_id == owner, Message.role == "user", ~col(Message.recallable))
    rows: list[Fact | Message] = [
        *session.exec(select(Fact).where(Fact.person_id == owner)),
        *session.exec(unindexed.order_by(col(Message.number).desc()).limit(_MOST_UNINDEXED)),
        *reversed(holding(session, owner, words, 1)),
    ]
    telling = telling_words(request.text) & words
    shared = {each.id: words & words_of(each.text) for each in rows}
    rows.sort(key=lambda each: -len(shared[each.id]) - len(shared[each.id] & telling))
    return [each for each in rows if shared[each.id]][:_MOST_CANDIDATES]


def _save_offer(session: Session, request: Message, described: list[str], with_the_last: bool) -> list[Forgettable]:
    owner, ids = request.person_id, list(described)
    if with_the_last:
        before = Message.number < request.number, col(Message.forget_offer).is_(None)
        ids += [each.message.id for each in transcripts.exchanges(session, request.conversation_id, *before, last=1)]
    # Deleting a source takes the other facts that only it states, so those must be listed too.
    ids += [each.id for each in list_for(session, owner, ids) if each.why == "source"]
    transcripts.require_message(session, owner, request.id).forget_offer = list(dict.fromkeys(ids))
    # A dropped sentence has no route of its own, and goes with what it repeats.
    listed = [each for each in list_for(session, owner, [*ids, request.id]) if each.ticked and each.kind != "dropped"]
    listed.sort(key=lambda each: (each.id == request.id, each.kind != "fact", each.role == "user"))
    return [Forgettable(each.id, each.kind, each.text) for each in listed]
