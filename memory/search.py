"""Hybrid search of one person's history, and the choice of what is worth putting in a prompt."""

import asyncio
import heapq
from collections.abc import Collection
from dataclasses import dataclass

from sqlmodel import Session, col, select

from companion.memory import word_index
from companion.memory.indexer import Indexer
from companion.signals.encoder import Encoder, Vector
from companion.signals.sentences import split
from companion.store.database import Database
from companion.store.tables import Message

_CANDIDATES = 40
_WORD_WEIGHT = 0.2
_RECALLED_AT_MOST = 3
# A memory costs seconds of reading and can derail a reply, so it must be close, unless they ask what we remember.
_RELEVANT, _RELEVANT_WHEN_ASKED = 0.62, 0.3
_BEHIND_THE_BEST = 0.2


@dataclass(frozen=True, slots=True)
class Hit:
    message: Message
    score: float


def _candidates(session: Session, owner: str, query: str, near: list[str], count: int) -> list[tuple[Message, float]]:
    words = word_index.scores(session, owner, query)
    best = heapq.nlargest(count, words, key=words.__getitem__)
    messages = session.exec(select(Message).where(col(Message.id).in_(near) | col(Message.number).in_(best)))
    # SQL has the last word on what exists and whose it is.
    return [(each, words.get(each.number, 0)) for each in messages if each.person_id == owner and each.recallable]


def _only_asks(text: str) -> bool:
    return all(sentence.text.endswith(("?", "？")) for sentence in split(text))


class Search:
    def __init__(self, database: Database, encoder: Encoder, indexer: Indexer) -> None:
        self._database = database
        self._encoder = encoder
        self._indexer = indexer

    async def ranked(self, owner: str, query: str, count: int, vector: Vector | None = None) -> list[Hit]:
        await self._indexer.opened.wait()
        vectors = self._indexer.vectors
        vector = (await self._encoder.embed([query]))[0] if vector is None else vector
        cosines = await asyncio.to_thread(vectors.nearest, owner, vector, count + _CANDIDATES)
        candidates = await self._database.read(_candidates, owner, query, list(cosines), count + _CANDIDATES)
        unmeasured = [message.id for message, _ in candidates if message.id not in cosines]
        cosines |= await asyncio.to_thread(vectors.similarity, unmeasured, vector)
        hits = [Hit(message, cosines.get(message.id, 0) + _WORD_WEIGHT * words) for message, words in candidates]
        return heapq.nlargest(count, hits, key=lambda hit: (hit.score, hit.message.number))

    async def recall(
        self, asked: Message, vector: Vector, in_prompt: Collection[str], is_asking: bool
    ) -> list[Message]:
        """Only the person's own statements: the companion's words may be guesses."""
        hits = [
            hit
            for hit in await self.ranked(asked.person_id, asked.text, _CANDIDATES, vector)
            if hit.message.role == "user"
            and hit.message.id not in in_prompt
            and hit.message.text.casefold() != asked.text.casefold()
            and not _only_asks(hit.message.text)
        ]
        floor = max([_RELEVANT_WHEN_ASKED if is_asking else _RELEVANT] + [hit.score - _BEHIND_THE_BEST for hit in hits])
        distinct = {hit.message.text: hit.message for hit in hits if hit.score >= floor}
        return sorted(list(distinct.values())[:_RECALLED_AT_MOST], key=lambda message: message.number)
