"""Lets the embedded model write its first sentence before it reads the note.

A CPU then reads the note while the person reads that sentence. Most replies begin by acknowledging what was said,
whatever their move, and that needs no cue.
"""

import re
from collections.abc import Sequence

from companion.chat.generation.candidate import GateContext
from companion.chat.moves import SYMPATHY, Move
from companion.judge.tagged_sentence import TaggedSentence
from companion.text.sentences import count_questions, count_words

LogitBias = tuple[tuple[str, float], ...]

MOST_TOKENS = 48
# Writing another short sentence takes less time than reading the note.
MOST_TRIES = 2
# In words. An opening that was written with no cue is no reply by itself.
MORE_THAN_AN_OPENING = 14

_FITS_AT = 0.5
_NEVER = -100.0
# Anything shorter, such as "Oh no!", buys speed by saying nothing.
_FEWEST_WORDS = 4
_RECENT_REPLIES = 2
_FIRST_WORD = re.compile(r"\w+")


def may_come_early(context: GateContext, has_memories: bool) -> bool:
    """Only sympathy is safe to say before the memories, or the rules for a minor, have been read."""
    acts = context.move.spec.opens_with
    is_safe = acts == SYMPATHY if has_memories or context.is_minor else bool(acts)
    return is_safe and not context.after_grand_claim and not context.may_be_work


def logit_bias(context: GateContext, tried: Sequence[str]) -> LogitBias:
    """A word without its leading space is a token of its own, which is found only at the start of a reply."""
    texts = [*context.earlier_replies[-_RECENT_REPLIES:], *tried]
    used = {word[0] for text in texts if (word := _FIRST_WORD.match(text))}
    # With no note to read, a model may write one.
    return tuple((text, _NEVER) for text in ("<", *sorted(used)))


def away_from(sentence: str) -> LogitBias:
    """Against its first word, within a reply."""
    return tuple((f" {word}", _NEVER) for word in _FIRST_WORD.findall(sentence)[:1])


def fits(sentence: TaggedSentence, context: GateContext) -> bool:
    """Whether a sentence that was written with no cue can open this move's reply."""
    text, acts = sentence.text, context.move.spec.opens_with
    is_statement = not count_questions(text) and not sentence.sentence.is_list_item and not text.endswith(":")
    says_something = count_words(text) >= _FEWEST_WORDS or context.move is Move.CLOSE
    return (
        sentence.covered
        and is_statement
        and says_something
        and (sentence.act in acts or sentence.chance(*acts) >= _FITS_AT)
    )
