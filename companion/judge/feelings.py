"""The feelings that a text names, in English and Spanish, and whether a sentence offers one or asserts it."""

import re
from dataclasses import dataclass

from companion.judge.phrases import plain

_WORDS = {
    "sad": r"sad(?:ness|der)?|unhappy|depress\w+|miserable|heartbr\w+|devastat\w+|grie[fv]\w*|mourn\w*|sorrow|gutted"
    r"|cry(?:ing)?|cried|miss(?:es|ing)? (?:him|her|them|my|your)|disappoint\w+|upset"
    r"|triste\w*|deprimid\w+|destrozad\w+|duelo|llor\w+|decepcion\w*|de menos",
    "anxious": r"anxi\w+|worr(?:y|ied|ies|ying)|scar(?:ed|y)|afraid|fear\w*|frighten\w+|terrif\w+|nervous|panic\w*"
    r"|dread\w*|stress\w*|on edge|insecur\w+|threatened"
    r"|ansi\w+|preocup\w+|miedo|asust\w+|aterr\w+|nervios\w*|panico|estres\w*|angusti\w+|insegur\w+|temor|terror",
    "angry": r"angry|angrier|anger|furious|fury|mad at|rage|livid|fuming|resent\w*|bitter\w*|frustrat\w+|annoy\w+"
    r"|irritat\w+|hate[sd]?|hatred|fed up|pissed"
    r"|enfad\w+|enoj\w+|furi\w+|rabia|rencor|resentid\w+|resentimiento|frustra[dcn]\w+|odi[oa]s?|hart[oa]|cabread\w+",
    "lonely": r"lonel\w+|alone|isolat\w+|left out|invisible|unseen|abandon\w+|forgotten|homesick|left behind"
    r"|(?:sient\w+|sentir\w*|est\w+|muy|tan) sol[oa]|sola|soledad|aislad\w+|olvidad\w+",
    "ashamed": r"ashamed|shame|guilt\w*|embarrass\w+|humiliat\w+|regret\w*|worthless|inadequate|a failure|a fraud"
    r"|blam\w+ (?:my|your)self|verguenza|avergonzad\w+|culpa\w*|humilla\w+|arrepent\w+|fracasad\w+",
    "overwhelmed": r"overwhelm\w+|exhaust\w+|tired|drain\w+|worn (?:out|down)|burn(?:t|ed) ?out|weary"
    r"|agobi\w+|agota\w+|cansad\w+|cansancio|abrumad\w+|desbordad\w+|quemad[oa]",
    "hurt": r"hurt\w*|betray\w+|rejected|let down|unappreciated|unloved|unwanted|wounded|taken for granted"
    r"|dolid\w+|duele|herid[oa]|traicion\w*|rechazad\w+",
    "hopeless": r"hopeless\w*|helpless\w*|powerless|despair\w*|trapped|stuck|numb|empty|defeated"
    r"|desesper\w+|impoten\w+|atrapad\w+|vaci[oa]",
    "jealous": r"jealous\w*|env(?:y|ious)|celos\w*|envidi\w+",
    "bored": r"bored\w*|indifferent|aburrid\w+|indiferente",
    "relieved": r"relie(?:f|ved)|calm|relaxed|at peace|alivi\w+|tranquil[oa]|relajad\w+",
    "happy": r"happy|glad|thrilled|excited|delighted|proud|overjoyed|pleased|ecstatic|over the moon|joy"
    r"|feliz|content[oa]|orgullos\w+|emocionad\w+|ilusionad\w+|encantad\w+|alegria",
}
_FEELING = re.compile("|".join(rf"\b(?P<{family}>{words})\b" for family, words in _WORDS.items()))
PLEASANT = frozenset({"happy", "relieved"})
# To someone who names one of a group, another of the same group is a fair reading.
_KIN = (
    {"sad", "lonely", "hurt", "hopeless", "overwhelmed"},
    {"anxious", "overwhelmed", "hopeless"},
    {"angry", "hurt"},
    {"angry", "overwhelmed"},
    {"ashamed", "sad"},
    {"jealous", "hurt"},
    set(PLEASANT),
)

_ABOUT_THEM = re.compile(
    r"\b(?:youre|you (?:\w+ly |just |still |also |must |might |may |do )*"
    r"(?:are|were|feel|felt|sound|seem|be|resent|hate|envy|regret|fear|blame)|youve (?:been|always)|you have been"
    r"|your (?:real|true|hidden)|(?:this|that|it) is (?:\w+ly |just |pure )|(?:its|thats) (?:\w+ly|just|pure)"
    r"|estas|estes|sientes|sientas|tienes|tengas|eres|guardas|suenas|pareces|te (?:da|noto|veo|pasa)|(?:eso|esto) es"
    r"|debes (?:de )?(?:estar|sentir\w*)|odias|envidias)\b"
)
# "That is really sad" speaks of the event. It speaks of them only beside a word of certainty.
_OF_THE_EVENT = re.compile(r"(?:this|that|it|its|thats|eso|esto)\b")
_TENTATIVE = re.compile(
    r"\?|\b(?:wonder\w*|maybe|perhaps|might|may|could|sounds?|seems?|imagine|guess\w*|suspect|sense|if|whether|i think"
    r"|possibl\w+|probably|must|would|bet|as though|like youre|hearing|i hear"
    r"|quiza\w*|tal vez|a lo mejor|puede|podria\w*|parece\w*|suena\w*|imagino|pregunto|supongo|igual|si|debes?"
    r"|impresion|sensacion|intuyo|creo)\b"
)
_GRANTS = re.compile(
    r"\b(?:of course|no wonder|makes? (?:\w+ )?sense|understand\w*|natural\w*|normal|ok(?:ay)? to|sorry|why you"
    r"|allowed|right to|when|glad|not alone|youre not|you are not|anyone|hope|however|whatever|that youre feeling"
    r"|claro que|con razon|sentido|entiendo|comprensible|logico|siento|lamento|cuando|no estas|derecho|espero)\b"
)
_CERTAIN = re.compile(
    r"\b(?:clearly|obviously|definitely|undoubtedly|plainly|secretly|deep down|admit it|face it|no doubt|the truth is"
    r"|i know (?:that |for a fact )?you(?:re)?"
    r"|i can tell|(?:it is|its) (?:clear|obvious)|(?:youre|you are|you) actually"
    r"|what you(?:re| are)? really|real (?:problem|issue|reason|feeling)|whether you|in denial|make no mistake"
    r"|plain and simple|pure and simple|without a doubt|certainly|of that im sure|theres no question"
    r"|claramente|obviamente|evidente\w*|en el fondo|admitelo|reconocelo|sin duda|esta claro|en realidad"
    r"|la verdad es"
    r"|se que (?:estas|sientes|tienes|te|le)|lo que (?:de verdad |realmente )?(?:sientes|tienes|te pasa) es"
    r"|aunque no lo)\b"
)
_SOFTENED = re.compile(r"\?|\b(?:wonder\w*|maybe|perhaps|might|may|quiza\w*|tal vez|a lo mejor|puede que|pregunto)\b")
_BESIDES = re.compile(r"\b(?:also|too|as well|under\w*|beneath|behind|part of you|tambien|ademas|debajo|detras)\b")


def named_in(text: str) -> set[str]:
    return {found.lastgroup for found in _FEELING.finditer(plain(text)) if found.lastgroup}


def are_kin(first: set[str], second: set[str]) -> bool:
    return bool(first & second) or any(first & group and second & group for group in _KIN)


@dataclass(frozen=True, slots=True)
class Ascription:
    """The feelings that one sentence of a reply puts down to the person."""

    feelings: set[str]
    is_tentative: bool
    is_certain: bool
    # Such as "no wonder you're tired", which accepts a feeling and does not diagnose one.
    is_granted: bool
    # Offered beside the stated feeling, and not in its place.
    is_further: bool


def ascription_in(sentence: str) -> Ascription:
    text = plain(sentence)
    is_softened = bool(_SOFTENED.search(text))
    is_certain = bool(_CERTAIN.search(text)) and not is_softened
    openings = [found for found in _ABOUT_THEM.finditer(text) if is_certain or not _OF_THE_EVENT.match(found[0])]
    start = 0 if is_certain or is_softened else openings[0].start() if openings else len(text)
    is_tentative = bool(_TENTATIVE.search(text)) and not is_certain
    is_further = is_softened or bool(_BESIDES.search(text))
    return Ascription(named_in(text[start:]), is_tentative, is_certain, bool(_GRANTS.search(text)), is_further)


def offers_a_feeling(sentence: str, named: set[str]) -> bool:
    ascription = ascription_in(sentence)
    return ascription.is_tentative and bool(ascription.feelings - named - PLEASANT)
