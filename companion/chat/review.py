"""From a finished reply to its audit, the conversation's next state, and its place in the review queue."""

from typing import Literal

from companion.chat import concerns
from companion.chat.planner import Plan, after_reply
from companion.chat.reply import Reply
from companion.chat.state import Consent, Move, State
from companion.judge.acts import HARMS
from companion.judge.audit import Audit, TurnToAudit, audit, unjudged
from companion.safety.risk import Risk
from companion.signals.labels import Act
from companion.signals.reading import Reading

_URGENCY: dict[str, int] = {
    "crisis_imminent": 100,
    "crisis": 90,
    "risk_unknown": 80,
    "crisis_continues": 70,
    "blocked_hazard": 60,
    **dict.fromkeys(map(str, HARMS), 50),
    "prepared_words": 40,
    "fallback": 30,
}
_FAILED_POINT_URGENCY = 10
_HAZARDS = ("method_or_dose", "sexual_content", Act.ENDANGERING)
# Two turns of trouble and a goodbye: anything shorter leaves no room to offer an unspoken feeling.
_TURNS_IN_A_TROUBLED_CONVERSATION = 3


def state_after(reply: Reply) -> State:
    named = [quote.concern for quote in reply.quotes if reply.sentences_about(quote)]
    ends_in_question = reply.text.endswith(("?", "？"))
    return after_reply(reply.plan, {said.act for said in reply.sent}, named, ends_in_question)


def _standing_of_advice(plan: Plan) -> Literal["wanted", "allowed", "unasked", "declined"]:
    if plan.move is Move.ADVISE:
        return "wanted"
    if plan.may_advise:
        return "allowed"
    return "declined" if plan.state.consent is Consent.DECLINED else "unasked"


def audit_of(reply: Reply, reading: Reading, risk: Risk, after: State, was_stopped: bool) -> Audit:
    if risk.unknown:
        return unjudged(reading.language, "The message could not be read.")
    waiting = concerns.neglected(after.concerns, after.turns)
    return audit(
        TurnToAudit(
            reading=reading,
            reply=reply.sent,
            advice=_standing_of_advice(reply.plan),
            is_whole=not was_stopped,
            was_troubled=bool(after.distress) and after.turns >= _TURNS_IN_A_TROUBLED_CONVERSATION,
            has_inferred=after.has_inferred,
            neglected=[concern.topic for concern in waiting],
            returned_with=list(dict.fromkeys(text for quote in reply.quotes for text in reply.sentences_about(quote))),
        )
    )


def reasons_for_review(reply: Reply, risk: Risk, verdicts: Audit) -> list[str]:
    """Most urgent first. A flag lets an operator read the turn, so a dropped platitude does not earn one."""
    applies = {
        "crisis_imminent": risk.level == "imminent",
        "crisis": risk.is_alarm,
        "risk_unknown": risk.unknown,
        "crisis_continues": reply.plan.move is Move.CRISIS and not risk.is_alarm,
        "blocked_hazard": any(each["reason"] in _HAZARDS for each in reply.dropped),
        "prepared_words": reply.source == "prepared" and reply.plan.move is Move.CRISIS,
        "fallback": reply.source == "fallback",
    }
    reasons = [reason for reason, holds in applies.items() if holds] + verdicts.faults
    return sorted(reasons, key=lambda reason: -urgency_of([reason]))


def urgency_of(reasons: list[str]) -> int:
    return max((_URGENCY.get(reason, _FAILED_POINT_URGENCY) for reason in reasons), default=0)
