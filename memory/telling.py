"""The words by which one text can be told to be about the same thing as another."""

import re

from companion.settings import MAX_MESSAGE_CHARACTERS
from companion.text.packs import word_list
from companion.text.words import content_words, everyday_words, names_in

_IDEOGRAPH = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")
_THE_USER = frozenset(content_words(" ".join(word_list("forgetting.the_user"))))


def words_of(text: str) -> set[str]:
    """The content words of a text's start. An imported message can be of any length, and all writes wait for this."""
    return set(content_words(text[:MAX_MESSAGE_CHARACTERS])) - _THE_USER


def telling_words(text: str) -> set[str]:
    """Names and uncommon words. Pairs of Chinese characters are left out, as no list says which are common."""
    uncommon = {word for word in words_of(text) - everyday_words() if len(word) > 2 and not _IDEOGRAPH.match(word)}
    return uncommon | words_of(" ".join(names_in(text[:MAX_MESSAGE_CHARACTERS])))
