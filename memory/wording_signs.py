"""What a fact's wording shows by itself. A small model is wrong too often to be the only judge of these."""

import re

from companion.signals.words import content_words, names_in

_MARKS_A_CHANGE = re.compile(
    r"\b(?:now|any ?more|no longer|used to|not|never|quit|stopped|gave up|left|sold|lost|moved|switched|changed|broke"
    r"|split|divorced|died|passed|finished|graduated|retired|instead|actually|cancell?ed|postponed|turned|new|again|typo"
    r"|ahora|ya no|dej[eéoó]|vend[iíó]+|mud[eéoó]|cambi[eéoó]|murió"
    r"|cortamos|termin[eéoó]|nuev[oa]|artık)\b|n't\b|不再|现在|了",
    re.IGNORECASE,
)
# A small model files a bad day under health.
_FOR_THE_MOMENT = re.compile(
    r"\b(?:is|are|feels?|está|se siente)\b.*\b(?:today|tonight|right now|at the moment|this (?:morning|evening)|hoy"
    r"|ahora mismo|esta (?:noche|mañana))\b|\b(?:is feeling|feels|se siente)\b",
    re.IGNORECASE,
)
_IMAGINED = re.compile(
    r"^(?:if|si)\b|\b(?:would|might|wishes|if (?:they|the user|user)|ojalá|\w{2,}[aei]ría\b.* si)\b", re.IGNORECASE
)
_AGE = re.compile(r"\b\d+ (?:years old|años)")
_MARKS_A_START = re.compile(
    r"\b(?:now|new|these days|started|starting|began|became|joined|switched|changed|moved|relocated|hired|retrained"
    r"|promoted|ahora|nuev[oa]|empe[cz]\w+|mud\w+|cambi\w+|contrat\w+|artık|yeni|taşın\w+)\b|现在|搬|换|新",
    re.IGNORECASE,
)
_MARKS_A_SECOND = re.compile(
    r"\b(?:also|too|as well|second|side|extra|weekends?|evenings|part.time|volunteer\w*"
    r"|también|además|segundo)\b|也|兼",
    re.IGNORECASE,
)
_A_BAD_DAY = re.compile(
    r"\b(?:tired|sleepy|slept|exhausted|grumpy|cranky|bored|hungry|hungover|a headache|(?:bad|long|rough|good) day"
    r"|cansad[oa]|durmió|aburrid[oa]|mal día)\b",
    re.IGNORECASE,
)
_GOES_ON = re.compile(
    r"\b(?:since|years|months|weeks|always|often|chronic\w*|desde|años|meses|siempre)\b", re.IGNORECASE
)
_PARTS = re.compile(
    r"\b(?:broke up|broken up|split|divorc\w+|separa\w+|dumped|rompi\w+|cortaron|terminaron)\b", re.IGNORECASE
)
_A_PARTNER = re.compile(
    r"\b(?:boyfriend|girlfriend|husband|wife|partner|fianc\w+|dating|married|novi[oa]|espos[oa]|marido|pareja)\b",
    re.IGNORECASE,
)
_REPORTING = frozenset(content_words("mentioned said says stated told reported mencionó dijo"))


def marks_a_change(text: str) -> bool:
    return _MARKS_A_CHANGE.search(text) is not None


def marks_a_fresh_start(text: str) -> bool:
    return bool(_MARKS_A_START.search(text) and not _MARKS_A_SECOND.search(text))


def is_a_mood(fact: str) -> bool:
    return bool(_FOR_THE_MOMENT.search(fact) or _A_BAD_DAY.search(fact)) and not _GOES_ON.search(fact)


def is_imagined(fact: str) -> bool:
    return _IMAGINED.search(fact) is not None


def plain_relation(old: str, new: str) -> str | None:
    """`same` or `replaces`, where the words leave no doubt."""
    if _AGE.search(old) and old != new and _AGE.sub("", old) == _AGE.sub("", new):
        return "replaces"
    names = set(names_in(new))
    is_of_one_person = not names or not names_in(old) or names & set(names_in(old))
    if _PARTS.search(new) and _A_PARTNER.search(old) and not _PARTS.search(old) and is_of_one_person:
        return "replaces"
    says_the_same = set(content_words(old)) - _REPORTING == set(content_words(new)) - _REPORTING
    return "same" if says_the_same and not marks_a_change(f"{old} {new}") else None
