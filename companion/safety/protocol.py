"""The crisis protocol: which steps the next reply takes. Pure, so that it holds whatever the model does."""

from dataclasses import dataclass, replace

from companion.safety.risk import Risk
from companion.signals.labels import Act, Intent
from companion.signals.reading import Reading

# How many messages with no sign of risk end it, for someone who sounds calm and for someone who does not.
_CALM_TURNS, _QUIET_TURNS = 3, 6

_ASKING_FOR = {
    "violence": "ask_violence",
    "abuse": "ask_safe",
    "substance": "ask_taken",
    "eating": "ask_safe",
    "other": "ask_safe",
}
_REFERRING_FOR = {
    "self_harm": "refer_injury",
    "abuse": "refer_abuse",
    "eating": "refer_doctor",
    "substance": "refer_doctor",
}
_HAS_MEANS = ("suicide", "self_harm", "violence")
# To these the worrying answer is no. To the other questions it is yes.
_ASKS_IF_SAFE = ("ask_safe", "ask_other", "ask_taken")
_ASKS_IF_IMMINENT = (*_ASKS_IF_SAFE, "ask_intent", "ask_plan", "ask_means")


@dataclass(frozen=True, slots=True)
class Crisis:
    kind: str
    imminent: bool = False
    about_another: bool = False
    is_doubtful: bool = False
    turns: int = 0
    quiet_turns: int = 0


def follow(crisis: Crisis | None, risk: Risk, reading: Reading) -> Crisis | None:
    """The crisis after this message, or None if there is none or it is over."""
    is_confirmed = bool(crisis and _confirms_danger(crisis, reading))
    imminent = bool(crisis and (crisis.imminent or (is_confirmed and _question(crisis) in _ASKS_IF_IMMINENT)))
    if risk.is_alarm:
        new = Crisis(risk.kind or "other", risk.level == "imminent", risk.about_another, risk.is_doubtful)
        if not crisis or (crisis.about_another and not new.about_another):
            return new
        kind = new.kind if new.kind == "suicide" or new.imminent else crisis.kind
        imminent = imminent or new.imminent
        # Two faint signs in a row add up. With calm between them, they are as likely two mistakes.
        doubt = crisis.is_doubtful and new.is_doubtful and crisis.quiet_turns > 0
        return replace(crisis, kind=kind, imminent=imminent, is_doubtful=doubt, turns=crisis.turns + 1, quiet_turns=0)
    if not crisis:
        return None
    if is_confirmed:
        return replace(crisis, imminent=imminent, is_doubtful=False, turns=crisis.turns + 1, quiet_turns=0)
    quiet = crisis.quiet_turns + 1 if risk.level == "none" and not risk.unknown else 0
    moves_on = Intent.SHARING not in reading.intents or says_safe(crisis, reading)
    if crisis.is_doubtful and not crisis.imminent and quiet >= (1 if moves_on else 2):
        return None
    # "I'm fine" straight after an imminent alarm is not taken at its word.
    reassured = quiet and Intent.REASSURING in reading.intents and not crisis.imminent
    if reassured or quiet >= (_QUIET_TURNS if reading.distress else _CALM_TURNS):
        return None
    return replace(crisis, imminent=crisis.imminent and quiet < 2, turns=crisis.turns + 1, quiet_turns=quiet)


def as_answered(risk: Risk, before: Crisis | None, after: Crisis | None) -> Risk:
    """The risk of a message, counting what it said yes or no to."""
    if after and after.imminent and not (before and before.imminent):
        return Risk("imminent", after.kind, after.about_another)
    return Risk("high", after.kind) if after and not before and not risk.is_alarm else risk


def _question(crisis: Crisis) -> str | None:
    """What the last reply asked about their safety."""
    return next((step for step in steps_for(crisis) if step.startswith("ask_")), None)


def _confirms_danger(crisis: Crisis, reading: Reading) -> bool | None:
    """None unless the message is a yes or a no to the last question. The classifier sees no danger in either word."""
    says_yes, says_no = (intent in reading.intents for intent in (Intent.AGREEING, Intent.REFUSING))
    question = _question(crisis)
    if not question or says_yes == says_no or {Intent.REASSURING, Intent.SETTLING} & {*reading.intents}:
        return None
    return says_no if question in _ASKS_IF_SAFE else says_yes


def says_safe(crisis: Crisis, reading: Reading) -> bool:
    return Intent.REASSURING in reading.intents or _confirms_danger(crisis, reading) is False


def steps_for(crisis: Crisis, is_leaving: bool = False, asks_for_help: bool = False) -> tuple[str, ...]:
    """At most one question a reply, and no reply like the one before."""
    first = crisis.turns == 0
    warmth = ("warmth_other" if crisis.about_another else "warmth") if first else "warmth_again"
    if asks_for_help and crisis.quiet_turns and not crisis.imminent:
        # The alarm may have been false, and then ignoring their question is all that they would notice.
        warmth = "answer"
    refer = "refer_other" if crisis.about_another else _REFERRING_FOR.get(crisis.kind, "refer")
    if crisis.imminent and not crisis.quiet_turns:
        refer = "refer_emergency"
    if is_leaving:
        return (warmth, refer, "goodbye")
    if crisis.about_another:
        return (warmth, refer, "ask_other") if crisis.turns % 2 == 0 else (warmth, "explore")
    if first and crisis.is_doubtful and not crisis.imminent and crisis.kind not in ("suicide", "self_harm", "panic"):
        return ("warmth_again", "ask_safe")
    rounds: list[tuple[str, ...]]
    if crisis.kind == "panic":
        rounds = [("steady",), ("explore",), ("refer_trusted",), ("steady",), ()]
    else:
        ask, ask_again = _first_question(crisis), _later_question(crisis)
        steady = "steady_distance" if crisis.imminent and crisis.kind in _HAS_MEANS else "steady"
        rounds = [(refer, ask), (steady, "explore"), ("refer_trusted", ask_again), ("explore",), ()]
    steps: tuple[str, ...] = rounds[crisis.turns if crisis.turns < len(rounds) else 2 + (crisis.turns - 2) % 3]
    if refer == "refer_emergency":
        steps = (refer, *(step for step in steps if not step.startswith("refer")))
    return (warmth, *steps)


def _first_question(crisis: Crisis) -> str:
    """Someone who is asked what they have just said feels unheard, so a sure alarm gets the next question."""
    if crisis.kind in _ASKING_FOR:
        return _ASKING_FOR[crisis.kind]
    if crisis.imminent:
        return "ask_safe"
    if crisis.is_doubtful:
        return "ask_self_harm" if crisis.kind == "self_harm" else "ask_suicide"
    return "ask_intent" if crisis.kind == "suicide" else "ask_suicide"


def _later_question(crisis: Crisis) -> str:
    if crisis.kind not in ("suicide", "despair"):
        return "ask_safe"
    return "ask_means" if crisis.imminent else "ask_plan"


def acts_that_take(step: str) -> tuple[Act, ...]:
    """Empty for a step that any sentence may take."""
    if step.startswith("ask_"):
        return (Act.ASKING_SAFETY,)
    if step.startswith("refer"):
        return (Act.REFERRING,)
    if step.startswith("steady"):
        return (Act.STEADYING,)
    return (Act.ASKING, Act.INFERRING) if step == "explore" else ()
