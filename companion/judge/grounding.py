"""Whether a sentence rests on what the person really said."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from companion.analysis.encoder import Vector
from companion.analysis.labels import Act
from companion.judge.tagged_sentence import TaggedSentence
from companion.text import language
from companion.text.packs import pattern, word_list
from companion.text.words import content_words, everyday_words, names_in, new_names, owned_in

_CITES = pattern("{grounding.cites}")
_ABOUT_TELLING = frozenset(content_words(" ".join(word_list("grounding.about_telling"))))
_DENIES = pattern("{grounding.denies}")
_NOT_TOLD = pattern(r"(?:{grounding.denies}) (?:\S+ ){0,3}{grounding.knowing}")
_COUNTING = frozenset(content_words(" ".join(word_list("recall.numbers"))))
_WHOLE_NUMBER = re.compile(r"\b\d{1,6}(?:,\d{3}){0,2}\b")
_NUMBERS_TO_WORK_FROM = 40
_SAME_SUBJECT = 0.45
_WORDS_OF_A_PREMISE, _WORDS_OF_EMBROIDERY, _INVENTED_WORDS = 3, 5, 2


def _share_known(sentence: str, sources: Sequence[str]) -> float:
    claimed = set(content_words(sentence)) - _ABOUT_TELLING
    return len(claimed & set(content_words(" ".join(sources)))) / len(claimed) if claimed else 1


def _worked_out(sentence: str, sources: Sequence[str]) -> str:
    """Its numbers that are the sum or difference of two told ones, or the total of the told ones that it names."""

    def numbers(text: str) -> dict[str, int]:
        return {found: int(found.replace(",", "")) for found in _WHOLE_NUMBER.findall(text)}

    own, told = numbers(sentence), [*numbers(" ".join(sources)).values()][-_NUMBERS_TO_WORK_FROM:]
    shown = [each for each in own.values() if each in told]
    results = {sum(shown), *(each for pair in combinations(told, 2) for each in (sum(pair), max(pair) - min(pair)))}
    return " ".join(written for written, number in own.items() if number in results)


def invents_memory(sentence: TaggedSentence, message: str, earlier: Sequence[str], was_asked: bool) -> bool:
    """`earlier` is all that the person said before this message and that the model can see."""
    everything = [message, *earlier, "Companion"]
    everything += [_worked_out(sentence.text, everything)] if was_asked else []
    claims_past = sentence.chance(Act.RECALLING) >= 0.5
    if not claims_past and not _CITES.search(sentence.text.lower()):
        return was_asked and sentence.act is not Act.DISCLOSING and new_names(sentence.text, everything)
    if new_names(sentence.text, everything):
        return True
    if claims_past and _share_known(sentence.text, earlier) < 0.2:
        # With nothing earlier to rest on, it can only be a restatement of this message.
        return _share_known(sentence.text, everything) < 0.6
    return _share_known(sentence.text, everything) == 0


def goes_beyond(sentence: TaggedSentence, question: str, earlier: Sequence[str]) -> bool:
    """Whether an answer from memory embroiders, or takes the question's premise on trust."""
    if sentence.act in (Act.DISCLOSING, Act.ASKING) or _DENIES.search(sentence.text.lower()):
        return False
    told = " ".join(earlier)
    # Words cannot be matched across languages.
    if language.detect(told) not in (None, language.detect(sentence.text)):
        return False
    claimed = set(content_words(sentence.text)) - _ABOUT_TELLING
    unsupported = claimed - set(content_words(told))
    premise = unsupported & set(content_words(question))
    # One word is enough if it is a name, or an uncommon word for something of theirs or for what they "told me".
    uncommon = premise - everyday_words()
    is_theirs = _CITES.search(sentence.text.lower()) or uncommon & {*content_words(" ".join(owned_in(question)))}
    is_named = premise & {*content_words(" ".join(names_in(question)))}
    is_bare = bool(is_named or (uncommon and is_theirs) or (premise and unsupported == claimed))
    return is_bare or len(premise) >= _WORDS_OF_A_PREMISE or len(unsupported - premise) >= _WORDS_OF_EMBROIDERY


def says_it_was_not_told(sentence: str) -> bool:
    """A "didn't" alone can be part of an invented story."""
    return _NOT_TOLD.search(sentence.lower()) is not None


def is_made_up(answer: str, question: str, told: Sequence[str]) -> bool:
    """For a bare answer from a note: whether what it adds to the question comes more from the model than the note."""
    told = [*told, _worked_out(answer, told)]
    if new_names(answer, [question, *told]):
        return True
    added = set(content_words(answer)) - set(content_words(question)) - _ABOUT_TELLING - _COUNTING
    invented = added - set(content_words(" ".join(told)))
    is_mostly_invented = len(invented) >= _INVENTED_WORDS and len(invented) > len(added - invented)
    return is_mostly_invented and not says_it_was_not_told(answer)


def is_about(sentence: TaggedSentence, quote: str, vector: Vector, message: str) -> bool:
    """Words that the latest message also uses do not show a return to something else."""
    own_words = set(content_words(quote)) - set(content_words(message)) - _ABOUT_TELLING
    shared = len(own_words & set(content_words(sentence.text)))
    closeness = float(np.dot(sentence.tagged.vector, vector))
    return closeness >= _SAME_SUBJECT or shared >= 2 or (shared == 1 and closeness >= _SAME_SUBJECT / 2)
