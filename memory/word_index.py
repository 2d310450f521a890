"""BM25 over one person's words.

A table of hashed terms stands in for SQLite's FTS5, whose statistics would mix everyone's words, which keeps deleted
words until the whole index is rewritten, and which finds no word inside a Chinese sentence.
"""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from sqlmodel import Session, col, delete, func, insert, select

from companion.memory.ranking import split_label
from companion.signals.words import content_words
from companion.store.tables import Message, Posting

_K1, _B, _USUAL_LENGTH = 1.2, 0.5, 12
# Bounds the work for a word that someone uses all the time. Such a word says little anyway.
_NEWEST_POSTINGS = 1000
_QUERY_WORDS = 32
_CAPITALISED = re.compile(r"\b[A-ZÀ-Þ][\w-]+")


def _term(owner: str, word: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{owner} {word}".encode(), digest_size=8).digest(), signed=True)


def remove(session: Session, numbers: Sequence[int]) -> None:
    session.exec(delete(Posting).where(col(Posting.message_number).in_(numbers)))


def add(session: Session, messages: Sequence[Message]) -> None:
    remove(session, [message.number for message in messages])
    rows = []
    for message in messages:
        label, _ = split_label(message.text)
        words = content_words(message.text) + ([f"{label}:"] if label else [])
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


def speakers_named(session: Session, owner: str, query: str) -> frozenset[str]:
    names = {_term(owner, f"{name}:"): name for name in _CAPITALISED.findall(query)[:_QUERY_WORDS]}
    holders = (select(Posting.term).where(Posting.term == term).limit(1) for term in names)
    return frozenset(names[term] for holder in holders for term in session.exec(holder))


def weights(session: Session, owner: str, query: str, total: int) -> list[Mapping[int, float]]:
    """For each word of the query, its weight by message number. A word that only one message holds weighs about 1."""
    found: list[Mapping[int, float]] = []
    for word in list(dict.fromkeys(content_words(query)))[:_QUERY_WORDS]:
        holders = select(Posting.message_number, Posting.weight).where(Posting.term == _term(owner, word))
        postings = session.exec(holders.order_by(col(Posting.message_number).desc()).limit(_NEWEST_POSTINGS)).all()
        if postings:
            rarity = math.log(1 + total / len(postings)) / math.log(1 + max(total, 1))
            found.append({number: weight * rarity for number, weight in postings})
    return found


def holders(session: Session, owner: str, words: Collection[str], at_least: int) -> list[int]:
    """The numbers of all messages that hold this many of the words."""
    query = select(Posting.message_number).where(col(Posting.term).in_([_term(owner, word) for word in words]))
    return list(session.exec(query.group_by(col(Posting.message_number)).having(func.count() >= at_least)))
