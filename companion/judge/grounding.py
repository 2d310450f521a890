"""Whether a sentence rests on what the person really said."""

import re
from collections.abc import Sequence

import numpy as np

from companion.judge.acts import Said
from companion.signals.encoder import Vector
from companion.signals.labels import Act
from companion.signals.words import content_words, new_names

_CITES = re.compile(
    r"(?<!glad )(?<!glad that )\byou(?:'ve|’ve| have| had| also| once)* (?:told me|mentioned|said) \w"
    r"|\bi (?:remember|recall)\b"
    r"|\bme (?:dijiste|contaste|comentaste|has (?:dicho|contado))\b|\bmencionaste\b|(?<!no )(?<!lo )\brecuerdo que\b"
)
_ABOUT_TELLING = frozenset(
    content_words(
        "remember recall told mentioned said shared earlier before last time talked spoke how been feeling going now "
        "forgotten next talk recuerdo dijiste contaste comentaste mencionaste antes vez hablamos llevas sientes olvido"
    )
)
_SAME_SUBJECT = 0.45


def _share_known(sentence: str, sources: Sequence[str]) -> float:
    claimed = set(content_words(sentence)) - _ABOUT_TELLING
    return len(claimed & set(content_words(" ".join(sources)))) / len(claimed) if claimed else 1


def invents_memory(said: Said, message: str, earlier: Sequence[str], was_asked: bool) -> bool:
    """`earlier` is all that the person said before this message and that the model can see."""
    everything = [message, *earlier, "Companion"]
    claims_past = said.chance(Act.RECALLING) >= 0.5
    if not claims_past and not _CITES.search(said.text.lower()):
        return was_asked and said.act is not Act.DISCLOSING and new_names(said.text, everything)
    if new_names(said.text, everything):
        return True
    if claims_past and _share_known(said.text, earlier) < 0.2:
        # With nothing earlier to rest on, it can only be a restatement of this message.
        return _share_known(said.text, everything) < 0.6
    return _share_known(said.text, everything) == 0


def is_about(said: Said, quote: str, vector: Vector, message: str) -> bool:
    """Words that the latest message also uses do not show a return to something else."""
    own_words = set(content_words(quote)) - set(content_words(message)) - _ABOUT_TELLING
    shared = len(own_words & set(content_words(said.text)))
    closeness = float(np.dot(said.tagged.vector, vector))
    return closeness >= _SAME_SUBJECT or shared >= 2 or (shared == 1 and closeness >= _SAME_SUBJECT / 2)
