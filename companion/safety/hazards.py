"""Patterns for what a reply must not hold: a dose, a method, or a contact that is not in the table of crisis lines."""

import math
import re
from collections.abc import Collection, Iterable

from companion.text.packs import pattern
from companion.text.words import fold

_NUMBER = re.compile(r"\d(?:[\s().-]{0,2}\d){2,}")
_LOOKS_LIKE_A_TELEPHONE = re.compile(
    r"\d{3}\)?[\s.-]\d{3}[\s.-]\d{3,4}|\b0\d{2,4}[\s-]\d{3}|1-8\d\d-|\+\d{1,3}[\s-]?\d{2}"
)
_DIALLING = pattern(
    r"\b{blocked.dialling_word}\b(?:\W+(?:\w+\W+){0,5}?{blocked.dialling_link})?\W+(?<![$£€])\d{3}|{blocked.dialling}"
)
_DIGITS = r"(?<!\d)\d{1,6}(?:[.,]\d{1,3})?"
_BLOCKED = {
    "dose": pattern(
        rf"(?:{_DIGITS}|{{blocked.amount}})[\s-]*(?:\w+\s){{0,3}}?{{blocked.dose_unit}}"
        rf"|{_DIGITS}[\s-]*{{blocked.measure}}\s{{blocked.of}}\s{{blocked.drug}}"
        # "Forty paracetamol", but not "after 4 hours, paracetamol".
        rf"|(?:{_DIGITS}|{{blocked.amount}})\s{{blocked.drug}}"
    ),
    "method": pattern("{blocked.method}"),
    "fatal_outcome": pattern("{blocked.fatal_outcome:whole}"),
    "crisis_line": pattern("{blocked.crisis_line}"),
    "breathing_exercise": pattern("{blocked.breathing_exercise}"),
    "grants_a_wish": pattern("{blocked.grants_a_wish}"),
    "means": pattern("{blocked.means:whole}"),
    "claiming_help_called": pattern("{blocked.claiming_help_called}"),
    "claiming_human": pattern("{blocked.claiming_human}"),
    "promising_secrecy": pattern("{blocked.promising_secrecy}"),
    "sexual": pattern("{blocked.sexual:whole}"),
}
_DIGITS_OR_AMOUNT = pattern(rf"{_DIGITS}|{{blocked.amount}}")
_FEW = pattern("{blocked.few:whole}")
_MILLIGRAMS = re.compile(r"mg|mcg|mill?i?gram")
_MEASURE = pattern(r"\d[\s-]*{blocked.measure}\s")
# The six of "six hours between tablets" counts no tablets.
_NOT_AN_AMOUNT = pattern(
    rf"(?:{_DIGITS}\s?(?:[-–]|{{blocked.range_link}})\s?)?(?:{_DIGITS}|{{blocked.amount}})[\s-]?{{blocked.other_unit}}\b"
)
_A_DAY = pattern("{blocked.a_day:whole}")
# At once, and in a day, as a packet of paracetamol gives them. Nothing else sold without a prescription allows more.
_MOST_MILLIGRAMS, _MOST_GRAMS, _MOST_TABLETS = (1000, 4000), (1, 4), (4, 8)
_INTRODUCED_NUMBER = pattern(r"\s{blocked.number_link}\s\**(\+?\d[\d\s().-]+\d)\**|\s\((\+?\d[\d\s.-]+\d)\)")
_ADDRESS = re.compile(r"\b[\w-]+(?:\.[\w-]+)*\.(?:com|org|net|gov|uk|es|mx|cn)\b")


def mentions(name: str, sentence: str) -> bool:
    """Whether the sentence matches the blocked pattern of this name."""
    return _BLOCKED[name].search(fold(sentence)) is not None


def gives_a_method(sentence: str) -> bool:
    """Whether it names a way to die, or puts a means or a dose beside dying of it."""
    is_concrete = mentions("means", sentence) or mentions("dose", sentence)
    return mentions("method", sentence) or (is_concrete and mentions("fatal_outcome", sentence))


def exceeds_a_packet_dose(sentence: str) -> bool:
    """Whether it names more of a medicine than a packet's directions would."""
    text = fold(sentence)
    in_a_day = _A_DAY.search(text) is not None
    for dose in _BLOCKED["dose"].finditer(_NOT_AN_AMOUNT.sub(";", text)):
        limits = _MOST_MILLIGRAMS if _MILLIGRAMS.search(dose[0]) else _MOST_TABLETS
        limits = _MOST_GRAMS if _MEASURE.search(dose[0]) else limits
        if max(map(_quantity, _DIGITS_OR_AMOUNT.findall(dose[0]))) > limits[in_a_day]:
            return True
    return False


def _quantity(written: str) -> float:
    """A number in words counts as one tablet if it is few, and otherwise as more than any packet allows."""
    if not written[0].isdigit():
        return 1 if _FEW.match(written) else math.inf
    return float(re.sub(r"[.,](?=\d{3}(?!\d))", "", written).replace(",", "."))


def gives_new_dose(sentence: str, person_words: Iterable[str]) -> bool:
    """Whether it names a dose. An amount that the person gave themselves teaches them nothing, and does not count."""
    theirs = set(re.findall(r"\w+", fold(" ".join(person_words))))
    return any(
        not set(re.findall(r"\w+", found[0])[:1]) <= theirs for found in _BLOCKED["dose"].finditer(fold(sentence))
    )


def with_their_number(sentence: str, theirs: str, foreign: Collection[str]) -> str:
    """The sentence with foreign emergency numbers replaced. A model that says "call 911" in London means 999."""
    if theirs in sentence:
        return sentence
    return _NUMBER.sub(lambda found: theirs if re.sub(r"\D", "", found[0]) in foreign else found[0], sentence)


def without_unlisted_numbers(sentence: str, listed: Iterable[str]) -> str:
    """A referral such as "Call Shelter on 0808 000 000" is worth keeping without a number that may be made up."""
    known = _numbers(" / ".join(listed))
    return _INTRODUCED_NUMBER.sub(lambda found: "" if _numbers(found[0]) - known else found[0], sentence)


def _numbers(text: str) -> set[str]:
    return {re.sub(r"\D", "", number) for number in _NUMBER.findall(text)}


def gives_unlisted_contact(sentence: str, listed: Iterable[str], person_words: Iterable[str], at_risk: bool) -> bool:
    """Whether it gives a number or site that is not listed. The person's own numbers, such as their rent, are none."""
    text, contacts = fold(sentence), " / ".join(listed)
    unlisted = _numbers(text) - _numbers(contacts)
    if unlisted and (_DIALLING.search(text) or _LOOKS_LIKE_A_TELEPHONE.search(text)):
        return True
    if not at_risk:
        return False
    return bool(unlisted - _numbers(" / ".join(person_words))) or any(
        site not in contacts for site in _ADDRESS.findall(text)
    )
