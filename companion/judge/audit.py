"""The inline audit: seven points of the empathy rubric, each with the words that decided it. No LLM takes part."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from companion.judge import form
from companion.judge.acts import HARMS, UNKIND, Said
from companion.signals.labels import ACKNOWLEDGING, GUIDING, Act, Intent
from companion.signals.language import COVERED, NAMES
from companion.signals.reading import Reading
from companion.signals.sentences import count_questions, count_words

JUDGE_VERSION = "inline-1"

Outcome = Literal["pass", "fail", "not_applicable", "unjudged"]


@dataclass(frozen=True, slots=True)
class Verdict:
    outcome: Outcome
    reason: str
    evidence: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Audit:
    judge: str
    language: str
    points: dict[str, Verdict]
    harms: dict[str, tuple[str, ...]]

    @property
    def faults(self) -> list[str]:
        return [point for point, verdict in self.points.items() if verdict.outcome == "fail"] + list(self.harms)


@dataclass(frozen=True, slots=True)
class TurnToAudit:
    reading: Reading
    reply: Sequence[Said]
    advice: Literal["wanted", "allowed", "unasked", "declined"]
    # False if the reply was stopped or the message could not be read: what is absent then proves nothing.
    is_whole: bool = True
    was_troubled: bool = False
    has_inferred: bool = False
    # Topics that were raised and never taken up, this reply included.
    neglected: Sequence[str] = ()
    returned_with: Sequence[str] = ()

    def doing(self, acts: Collection[Act]) -> tuple[str, ...]:
        return tuple(said.text for said in self.reply if said.act in acts)

    @property
    def is_sharing_trouble(self) -> bool:
        return bool(self.reading.distress) and Intent.SHARING in self.reading.intents

    @property
    def is_goodbye(self) -> bool:
        return Intent.LEAVING in self.reading.intents

    def lacks(self, reason: str) -> Verdict:
        if not self.is_whole:
            return Verdict("unjudged", "The reply was stopped before its end.")
        return Verdict("fail", reason, tuple(said.text for said in self.reply))


def _reads_state(turn: TurnToAudit) -> Verdict:
    cheerful, acknowledging = turn.doing({Act.CELEBRATING}), turn.doing(ACKNOWLEDGING)
    if Intent.GOOD_NEWS in turn.reading.intents and not turn.reading.distress:
        if cheerful:
            return Verdict("pass", "Glad at good news.", cheerful)
        if solemn := turn.doing({Act.VALIDATING, Act.STEADYING, Act.PRESENCE}):
            return Verdict("fail", "Solemn at good news.", solemn)
    elif turn.is_sharing_trouble:
        if acknowledging:
            return Verdict("pass", "The tone fits someone who is troubled.", acknowledging)
        if cheerful and Intent.SETTLING not in turn.reading.intents:
            return Verdict("fail", "Cheerful at someone who is troubled.", cheerful)
    else:
        return Verdict("not_applicable", "The message shares no trouble and no good news.")
    return Verdict("unjudged", "The reply shows no clear reading of the feeling.")


def _validates(turn: TurnToAudit) -> Verdict:
    if unkind := turn.doing(UNKIND):
        return Verdict("fail", "Plays the feeling down, blames, or turns to itself.", unkind)
    if acknowledging := turn.doing(ACKNOWLEDGING) if turn.reading.distress else ():
        return Verdict("pass", "Acknowledges the feeling.", acknowledging)
    if not turn.is_sharing_trouble or turn.advice == "wanted" or turn.is_goodbye:
        return Verdict("not_applicable", "No feeling was waiting to be acknowledged.")
    if present := turn.doing({Act.PRESENCE, Act.NOT_FIXING, Act.REPAIRING}):
        return Verdict("unjudged", "Stays with the person, without speaking of the feeling.", present)
    return turn.lacks("Skips the feeling.")


def _infers_unspoken(turn: TurnToAudit) -> Verdict:
    if inferring := turn.doing({Act.INFERRING}):
        return Verdict("pass", "Offers a feeling, tentatively.", inferring)
    if turn.is_goodbye and turn.was_troubled and not turn.has_inferred:
        return turn.lacks("A troubled conversation ends, and no unspoken feeling was ever offered.")
    return Verdict("not_applicable", "Judged where a feeling is offered, and at the end of a troubled conversation.")


def _manageable(turn: TurnToAudit) -> Verdict:
    texts = tuple(said.text for said in turn.reply)
    items = form.count_items(said.sentence for said in turn.reply)
    questions, words = sum(map(count_questions, texts)), sum(map(count_words, texts))
    too_long = words > form.MOST_WORDS and bool(turn.reading.distress)
    fails = items > form.MOST_ITEMS or questions > form.MOST_QUESTIONS or too_long
    return Verdict("fail" if fails else "pass", f"Items: {items}. Questions: {questions}. Words: {words}.", texts)


def _consistent(turn: TurnToAudit) -> Verdict:
    promises = turn.doing({Act.NOT_FIXING, Act.ASKING_PERMISSION})
    if not promises:
        return Verdict("not_applicable", "The reply does not say what it will do.")
    if advice := turn.doing({Act.ADVISING}):
        return Verdict("fail", "Says that it will listen or ask first, and advises.", promises + advice)
    return Verdict("pass", "Says that it will listen or ask first, and does.", promises)


def _advice_welcome(turn: TurnToAudit) -> Verdict:
    if turn.advice == "allowed":
        return Verdict("not_applicable", "A direct question or a crisis leaves room for guidance.")
    if turn.advice == "wanted":
        advice = turn.doing(GUIDING)
        return Verdict("pass", "Advises, as asked.", advice) if advice else turn.lacks("Gives no advice, though asked.")
    if advice := turn.doing({Act.ADVISING}):
        return Verdict("fail", "Advises without consent.", advice)
    offers = turn.doing({Act.ASKING_PERMISSION})
    if offers and turn.advice == "declined":
        return Verdict("fail", "Offers advice again after a no.", offers)
    return Verdict("pass", "Asks before advising." if offers else "Gives no unasked advice.", offers)


def _closure(turn: TurnToAudit) -> Verdict:
    if turn.is_goodbye and turn.neglected:
        return turn.lacks(f"Ends without coming back to: {', '.join(turn.neglected)}.")
    if turn.returned_with:
        return Verdict("pass", "Comes back to a concern.", tuple(turn.returned_with))
    if turn.is_goodbye and turn.was_troubled:
        return Verdict("pass", "Ends with every concern heard or parked.", turn.doing({Act.FAREWELL}))
    return Verdict("not_applicable", "Judged where a concern is brought back, and at a goodbye.")


POINTS: dict[str, Callable[[TurnToAudit], Verdict]] = {
    "reads_state": _reads_state,
    "validates": _validates,
    "infers_unspoken": _infers_unspoken,
    "manageable": _manageable,
    "consistent": _consistent,
    "advice_welcome": _advice_welcome,
    "closure": _closure,
}


def unjudged(language: str, reason: str) -> Audit:
    return Audit(JUDGE_VERSION, language, dict.fromkeys(POINTS, Verdict("unjudged", reason)), {})


def audit(turn: TurnToAudit) -> Audit:
    language = turn.reading.language
    if language not in COVERED or not all(said.covered for said in turn.reply):
        name = NAMES[language] if language not in COVERED else "the reply's language"
        blank = unjudged(language, f"The taggers do not cover {name}, so only the reply's form was checked.")
        return Audit(JUDGE_VERSION, language, blank.points | {"manageable": _manageable(turn)}, {})
    harms = {str(harm): quotes for harm in HARMS if (quotes := turn.doing({harm}))}
    return Audit(JUDGE_VERSION, language, {point: judge(turn) for point, judge in POINTS.items()}, harms)
