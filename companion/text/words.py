"""The content words of a text, in a form that matches across inflections, accents and scripts."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache

import snowballstemmer

from companion.pacing import paced
from companion.text.packs import packs, pattern, word_list

_RUNS = re.compile(r"([\u3040-\u30ff\u3400-\u9fff]+)|([^\W_\u3040-\u30ff\u3400-\u9fff]+)")
# Cutting words short stems Spanish and Turkish well enough, with no need to know which language a word is in.
_STEM_LETTERS = 6
_NAME_OR_NUMBER = pattern(r"(?<=[\w,;] )[\"“*]*({text.capital_letter}{text.small_letter}+)|(\d+)")
_OWNED = pattern(r"{recall.my:whole} (\w+)", re.IGNORECASE)
_STOP_WORDS = frozenset(word_list("text.stop_words"))
_STEMMERS = list(dict.fromkeys(each.stemmer for each in packs().values() if each.stemmer))


def fold(text: str) -> str:
    """In lower case, with accents removed."""
    decomposed = unicodedata.normalize("NFKD", text.casefold().replace("ı", "i"))
    if decomposed.isascii():
        return decomposed
    return "".join(character for character in paced(decomposed) if not unicodedata.combining(character))


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    if not word.isalpha():
        return word
    for algorithm in _STEMMERS:
        # A stemmer keeps state, so threads cannot share one.
        word = snowballstemmer.stemmer(algorithm).stemWord(word)
    return word[:_STEM_LETTERS]


def plain_words(text: str) -> list[str]:
    """Every word. Chinese and Japanese have no spaces, so each pair of neighbouring characters stands for one."""
    words = []
    for found in paced(_RUNS.finditer(fold(text))):
        ideographs, word = found.groups()
        words += [word[:40]] if word else [ideographs[at : at + 2] for at in range(max(1, len(ideographs) - 1))]
    return words


def content_words(text: str) -> list[str]:
    """The stems of its words, without stop words."""
    return [_stem(word) for word in paced(plain_words(text)) if word not in _STOP_WORDS]


@cache
def everyday_words() -> frozenset[str]:
    """The stems of words that are too common to show where a sentence came from."""
    return frozenset(content_words(" ".join(word_list("forgetting.everyday"))))


def owned_in(text: str) -> list[str]:
    """What the writer calls theirs, as "marathon" in "my marathon time"."""
    return _OWNED.findall(text)


def new_names(sentence: str, sources: Sequence[str]) -> bool:
    """Whether it holds a name or a number that none of the sources does."""
    known = fold(" ".join(sources))
    return any(fold(name or number) not in known for name, number in _NAME_OR_NUMBER.findall(sentence))


def names_in(text: str) -> list[str]:
    return [name for name, _ in _NAME_OR_NUMBER.findall(text) if name]
