"""Tells what a passage asserts from what it asks, with or without question marks. Doubt goes to the question."""

import re
from dataclasses import dataclass

from companion.analysis.encoder import Encoder
from companion.analysis.labels import Intent
from companion.text.packs import pattern
from companion.text.passages import sentences_of
from companion.text.sentences import count_words

# The tagger knows requests, but takes "am i depressed" for a confidence. Word order is the net under it.
_OPENS_AS_A_QUESTION = pattern(
    r"(?:{questions.filler},? ){0,3}(?:{questions.start}|{questions.tell_me} {questions.whether}\b)", re.IGNORECASE
)
_PARTS = pattern(r"(?<=[,;，；:])\s*|\s[-–—]\s|\s(?=¿|{questions.new_clause})", re.IGNORECASE)
_ENDS_AS_A_QUESTION = pattern(r"(?:[?？؟]|{questions.ending})\W*$", re.IGNORECASE)
_ONLY_ASKS_IF_SO = pattern(r"\W*(?:\w+|{questions.tag})\W*", re.IGNORECASE)
_ONLY_LEADS_IN = pattern(r"{questions.lead_in}\W*", re.IGNORECASE)
_ASKING = (Intent.ASKING_MEMORY, Intent.ASKING_FACT, Intent.ASKING_ABOUT_AI)
_LIKELY = 0.5
_SHORTEST_CLAUSE = 3


@dataclass(frozen=True, slots=True)
class AssertionsAndQuestions:
    """The clauses of a passage, sorted into those that state something and those that ask."""

    assertions: list[str]
    questions: list[str]


def _clauses(sentence: str) -> list[str]:
    clauses: list[str] = []
    for part in filter(None, map(str.strip, _PARTS.split(sentence))):
        if clauses and _go_together(clauses[-1], part):
            clauses[-1] += f" {part}"
        else:
            clauses.append(part)
    return clauses


def _go_together(before: str, after: str) -> bool:
    """A fragment, or a closing "right?", stays with the clause beside it."""
    is_fragment = count_words(before) < _SHORTEST_CLAUSE and not _opens_a_question(after)
    is_in_a_question = before.count("¿") > before.count("?")
    return (
        is_fragment or is_in_a_question or bool(_ONLY_LEADS_IN.fullmatch(before) or _ONLY_ASKS_IF_SO.fullmatch(after))
    )


def _opens_a_question(clause: str) -> bool:
    return clause.startswith("¿") or _OPENS_AS_A_QUESTION.match(clause) is not None


async def divide(encoder: Encoder, passage: str) -> AssertionsAndQuestions:
    divided = AssertionsAndQuestions([], [])
    for sentence in sentences_of(passage):
        is_marked, is_asking = bool(_ENDS_AS_A_QUESTION.search(sentence)), False
        # The tagger takes "I'm vegan, so remember that." for a question about memory.
        is_stated = sentence.endswith((".", "!", "。", "！")) and not is_marked
        for clause in await encoder.tag(_clauses(sentence), "person"):
            # Once a question has begun, it runs to its question mark.
            is_asking = (
                (is_asking and is_marked)
                or _opens_a_question(clause.text)
                or bool(_ENDS_AS_A_QUESTION.search(clause.text))
                or (not is_stated and clause.chance("intent", _ASKING) >= _LIKELY)
            )
            (divided.questions if is_asking else divided.assertions).append(clause.text)
    return divided
