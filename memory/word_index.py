"""BM25 over one person's words.

A table of hashed terms stands in for SQLite's FTS5, whose statistics would mix everyone's words, which keeps deleted
words until the whole index is rewritten, and which finds no word inside a Chinese sentence.
"""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from sqlmodel import Session, col, delete, func, insert, select

from companion.signals.words import content_words
from companion.store.tables import Message, Posting

_K1, _B, _USUAL_LENGTH = 1.2, 0.5, 12
# Bounds the work for a word that someone uses all the time. Such a word says little anyway.
_NEWEST_POSTINGS = 1000
_QUERY_WORDS = 32


def _term(owner: str, word: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{owner} {word}".encode(), digest_size=8).digest(), signed=True)


def remove(session: Session, numbers: Sequence[int]) -> None:
    session.exec(delete(Posting).where(col(Posting.message_number).in_(numbers)))


def add(session: Session, messages: Sequence[Message]) -> None:
    remove(session, [message.number for message in messages])
    rows = []
    for message in messages:
        words = content_words(message.text)
        damping = _K1 * (1 - _B + _B * len(words) / _USUAL_LENGTH)
        rows += [
            {
                "term": _term(message.person_id, word),
                "message_number": message.number,
                "weight": count * (_K1 + 1) / (count + damping),
            }
            for word, count in Counter(words).items()
        ]
    if rows:
        session.connection().execute(insert(Posting), rows)


def scores(session: Session, owner: str, query: str) -> dict[int, float]:
    """By message number. A word that only one message holds adds about 1."""
    total = session.exec(select(func.count()).where(Message.person_id == owner)).one()
    found: dict[int, float] = defaultdict(float)
    for word in list(dict.fromkeys(content_words(query)))[:_QUERY_WORDS]:
        holders = select(Posting.message_number, Posting.weight).where(Posting.term == _term(owner, word))
        postings = session.exec(holders.order_by(col(Posting.message_number).desc()).limit(_NEWEST_POSTINGS)).all()
        for number, weight in postings:
            found[number] += weight * math.log(1 + total / len(postings)) / math.log(1 + total)
    return found
