"""Facts about a person: storing and listing them, and the background job that extracts them from messages."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from sqlmodel import Session, col, select, update

from companion.analysis.encoder import Encoder
from companion.errors import BadInput, NotFound
from companion.llm.model import LanguageModel
from companion.memory import extraction
from companion.memory.dates import day_of, local_day, period_in
from companion.memory.extraction import Stated
from companion.memory.index.indexer import Indexer
from companion.memory.profile import STILL_NEWS
from companion.memory.search import Search
from companion.memory.telling import telling_words
from companion.pacing import run_paced
from companion.settings import MAX_MESSAGE_CHARACTERS
from companion.store.accounts import require_person
from companion.store.database import Database
from companion.store.jobs import Worker
from companion.store.tables import Fact, FactSource, Job, Message, Person, now
from companion.store.transcripts import FACTS_JOB, INDEX_JOB
from companion.text.passages import passages, sentences_of
from companion.text.sentences import count_words
from companion.text.words import content_words

# No worker takes these, and they are never due.
HELD_FACTS_JOB = "facts_held"
_NEVER = datetime(9000, 1, 1, tzinfo=UTC)

MAX_FACT_CHARACTERS = 500
_FEWEST_WORDS = 2
# "Doing nursing now" is little like "studies law", so words of change widen the search.
_RELATED, _RELATED_IF_CHANGED = 0.3, 0.15
_COMPARED_AT_MOST = 3


def hold_fact_jobs(session: Session, person_id: str) -> None:
    """Set aside the messages that wait to be read for facts, while memory is paused."""
    _move_jobs(session, person_id, FACTS_JOB, HELD_FACTS_JOB, _NEVER)


def release_fact_jobs(session: Session, person_id: str) -> None:
    """Queue them again, once memory is resumed."""
    _move_jobs(session, person_id, HELD_FACTS_JOB, FACTS_JOB, now())


def requeue_fact_job(session: Session, message: Message) -> None:
    """Queue again the job that was running when memory was paused, which its worker is about to delete."""
    is_paused = require_person(session, message.person_id).memory_paused
    kind, due_at = (HELD_FACTS_JOB, _NEVER) if is_paused else (FACTS_JOB, now())
    session.add(Job(kind=kind, subject=message.id, person_id=message.person_id, due_at=due_at, bulk=True))


def _move_jobs(session: Session, person_id: str, old: str, new: str, due_at: datetime) -> None:
    theirs = update(Job).where(col(Job.person_id) == person_id, col(Job.kind) == old)
    session.exec(theirs.values(kind=new, due_at=due_at))


class _Paused(Exception):
    pass


@dataclass(slots=True)
class _FactRelation:
    """How a new fact stands to those already known."""

    repeats: str | None = None
    replaces: list[str] = field(default_factory=list)
    replaced_by: str | None = None


def require_fact(session: Session, owner: str, fact_id: str) -> Fact:
    fact = session.get(Fact, fact_id)
    if not fact or fact.person_id != owner:
        raise NotFound("There is no such fact.")
    return fact


def check_fact(text: str) -> str:
    if not 0 < len(text.strip()) <= MAX_FACT_CHARACTERS:
        raise BadInput(f"A fact is 1 to {MAX_FACT_CHARACTERS} characters.")
    return text.strip()


def add_fact(session: Session, fact: Fact) -> Fact:
    session.add(fact)
    session.add(Job(kind=INDEX_JOB, subject=fact.id, person_id=fact.person_id))
    session.flush()
    return fact


def restore_fact(session: Session, owner: str, fact_id: str) -> Fact:
    """Make a superseded fact current again. The one that replaced it stays too."""
    fact = require_fact(session, owner, fact_id)
    fact.superseded_by = None
    return fact


def pin_fact(session: Session, owner: str, fact_id: str, is_pinned: bool) -> None:
    require_fact(session, owner, fact_id).pinned = is_pinned


def list_facts(session: Session, owner: str) -> list[tuple[Fact, list[Message]]]:
    """Newest first, each with the messages that state it."""
    query = select(Fact, Message).outerjoin(FactSource, col(FactSource.fact_id) == Fact.id).outerjoin(Message)
    newest_first = col(Fact.created_at).desc(), col(Fact.id), col(Message.number)
    listed: dict[str, tuple[Fact, list[Message]]] = {}
    for fact, message in session.exec(query.where(Fact.person_id == owner).order_by(*newest_first)):
        listed.setdefault(fact.id, (fact, []))[1].extend([message] if message else [])
    return list(listed.values())


def _readable(session: Session, message_id: str) -> tuple[Message, Person] | None:
    query = select(Message, Person).join(Person).where(Message.id == message_id, Message.role == "user")
    return session.exec(query.where(col(Message.recallable), ~col(Message.withheld))).first()


def _save_fact(session: Session, message: Message, fact: Fact, relations: _FactRelation) -> None:
    # The model took seconds, in which the message may have been corrected or forgotten.
    current = _readable(session, message.id)
    if not current or current[0].text != message.text:
        return
    if current[1].memory_paused:
        raise _Paused
    if relations.repeats:
        if known := session.get(Fact, relations.repeats):
            # What they bring up again still matters.
            ends = known.matters_until, fact.matters_until
            known.matters_until = max(ends[0], ends[1]) if ends[0] and ends[1] else None
            session.merge(FactSource(fact_id=relations.repeats, message_id=message.id))
        return
    is_replaced = relations.replaced_by and session.get(Fact, relations.replaced_by)
    fact.superseded_by = relations.replaced_by if is_replaced else None
    add_fact(session, fact)
    session.add(FactSource(fact_id=fact.id, message_id=message.id))
    for old in session.exec(select(Fact).where(col(Fact.id).in_(relations.replaces))):
        old.superseded_by = fact.id
        fact.pinned |= old.pinned
        # "Has just moved to Bilbao" reads as news, but it is now where they live.
        fact.matters_until = fact.matters_until if old.matters_until else None


def _dated(stated: Stated, passage: str, message: Message, person: Person) -> Fact:
    fact = Fact(person_id=person.id, text=stated.fact.strip()[:MAX_FACT_CHARACTERS], subject=stated.subject)
    fact.kind = stated.kind
    today = local_day(message.created_at, person.time_zone)
    if message.dated:
        words = set(content_words(fact.text))
        sentence = max(sentences_of(passage), key=lambda sentence: len(words & set(content_words(sentence))))
        is_dated = stated.kind == "event" or period_in(fact.text, today, is_past=stated.is_past)
        fact.said_at = message.created_at
        fact.event_date = day_of(fact.text, sentence, today, is_past=stated.is_past) if is_dated else None
    if stated.is_passing_matter:
        fact.matters_until = max(today, fact.event_date or today) + STILL_NEWS
    return fact


def _is_for_a_later_day(fact: Fact, person: Person) -> bool:
    return bool(fact.event_date and fact.said_at and fact.event_date > local_day(fact.said_at, person.time_zone))


def _is_older(fact: Fact, known: Fact) -> bool:
    """An import can bring words that are older than what is known."""
    return (fact.said_at or now()) < (known.said_at or known.created_at)


class FactExtractor:
    """The background job that finds the facts in a message, and notes which known facts they repeat or replace."""

    def __init__(
        self,
        database: Database,
        encoder: Encoder,
        indexer: Indexer,
        search: Search,
        model: LanguageModel,
        *,
        is_small: bool,
    ) -> None:
        self.worker = Worker(database, FACTS_JOB, self._read)
        self._database = database
        self._encoder = encoder
        self._indexer = indexer
        self._search = search
        self._model = model
        self._is_small = is_small

    async def _read(self, message_ids: list[str]) -> None:
        if not (found := await self._database.read(_readable, message_ids[0])):
            return
        await self._indexer.opened.wait()
        # Facts cannot be placed without the index, so the model's time would be wasted.
        self._indexer.connection.require_open()
        try:
            await self._find_facts(*found)
        except _Paused:
            await self._database.write(requeue_fact_job, found[0])

    async def _find_facts(self, message: Message, person: Person) -> None:
        saved: set[str] = set()
        # An imported record can be a whole book, and everyone's facts would wait for it.
        text = message.text[:MAX_MESSAGE_CHARACTERS]
        for passage in await run_paced(partial(passages, text), characters=len(text)):
            if count_words(passage) < _FEWEST_WORDS:
                continue
            if not (current := await self._database.read(_readable, message.id)):
                return
            if current[1].memory_paused:
                raise _Paused
            if cache := self._model.prompt_cache:
                cache.track(person.id)
            for stated in await extraction.facts_in(self._model, self._encoder, passage, is_small=self._is_small):
                fact = _dated(stated, passage, message, person)
                if stated.matters_for == "hours" and not _is_for_a_later_day(fact, person):
                    continue
                await self._database.write(_save_fact, message, fact, await self._place(fact, stated, passage, saved))
                saved.add(fact.id)
                # The next message's facts are compared with this one, so it cannot wait for its job.
                await self._indexer.update([fact.id])
                self._indexer.worker.wake()

    async def _nearest(self, fact: Fact, text: str, siblings: set[str], floor: float) -> list[Fact]:
        (vector,) = await self._encoder.embed([text])
        # "User and Teo broke up" bears on all that is known of Teo, however unlike it in meaning.
        hits = await self._search.facts(fact.person_id, " ".join(telling_words(text)), vector, 10)
        hits.sort(key=lambda hit: -hit.relevance)
        known = [hit.found for hit in hits if isinstance(hit.found, Fact) and hit.relevance >= floor]
        return [each for each in known if not each.superseded_by and each.id not in siblings][:_COMPARED_AT_MOST]

    async def _place(self, fact: Fact, stated: Stated, passage: str, siblings: set[str]) -> _FactRelation:
        relations = _FactRelation()
        floor = _RELATED_IF_CHANGED if extraction.marks_a_change(passage) else _RELATED
        for old in await self._nearest(fact, fact.text, siblings, floor):
            is_older = _is_older(fact, old)
            first, second = (fact, old) if is_older else (old, fact)
            relation = await extraction.relation(self._model, first, second, old.text if is_older else passage)
            if relation == "same" and fact.event_date in (old.event_date, None):
                return _FactRelation(repeats=old.id)
            if relation == "replaces":
                if is_older:
                    relations.replaced_by = old.id
                else:
                    relations.replaces.append(old.id)
        if not relations.replaces and not relations.replaced_by:
            relations.replaces = await self._the_one_before(fact, stated, passage, siblings)
        return relations

    async def _the_one_before(self, fact: Fact, stated: Stated, passage: str, siblings: set[str]) -> list[str]:
        probe = extraction.probe_for_the_one_before(stated, passage)
        near = await self._nearest(fact, probe, siblings, 0) if probe else []
        theirs = [old for old in near if old.subject == "self" and not _is_older(fact, old)]
        # "I now work nights" changes no job.
        if not theirs or not await extraction.has_changed_their(self._model, stated.kind, passage):
            return []
        if not await extraction.gives_their(self._model, stated.kind, fact.text):
            return []
        return [old.id for old in theirs if await extraction.gives_their(self._model, stated.kind, old.text)]
