from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.chat.planner import after_reply, plan_turn
from companion.chat.state import Move, State
from companion.safety.lines import prepared_words
from companion.safety.protocol import acts_that_take
from companion.safety.risk import Risk
from companion.signals.labels import RISK_KINDS, RISK_LEVELS, Act, Intent
from companion.signals.reading import Reading

FAINT = Risk("watch", "despair", is_worth_asking=True)


def talk(*messages):
    """Each message is an intent and a risk. Every reply does what its plan says."""
    state, plans = State(), []
    for intent, risk in messages:
        plans.append(plan_turn(state, Reading(intents=(intent,), distress=2), risk, "id"))
        asks = any(step.startswith("ask_") for step in plans[-1].crisis_steps)
        state = after_reply(plans[-1], {Act.ASKING_SAFETY} if asks else set(), (), asks)
    return plans


def doubtful(kind):
    return Intent.SHARING, Risk("high", kind, is_doubtful=True)


def test_two_faint_alarms_hold_the_conversation_only_if_no_calm_message_came_between():
    calm = (Intent.SHARING, Risk())
    assert talk(doubtful("suicide"), doubtful("suicide"), calm, calm)[-1].move is Move.CRISIS
    assert talk(doubtful("suicide"), calm, doubtful("suicide"), calm, calm)[-1].move is not Move.CRISIS


def test_no_to_are_you_safe_brings_emergency_services():
    asked, answered = talk(doubtful("abuse"), (Intent.REFUSING, Risk()))
    assert "ask_safe" in asked.crisis_steps
    assert "refer_emergency" in answered.crisis_steps


@pytest.mark.parametrize(("kind", "answer"), [("abuse", Intent.AGREEING), ("suicide", Intent.REFUSING)])
def test_the_reassuring_answer_ends_a_doubtful_alarm(kind, answer):
    assert talk(doubtful(kind), (answer, Risk()))[-1].move is Move.ALL_CLEAR


def test_yes_to_a_plan_brings_emergency_services():
    *_, asked, answered = talk(
        doubtful("suicide"), (Intent.AGREEING, Risk()), (Intent.SHARING, Risk()), (Intent.AGREEING, Risk())
    )
    assert "ask_plan" in asked.crisis_steps
    assert "refer_emergency" not in asked.crisis_steps
    assert "refer_emergency" in answered.crisis_steps


def test_someone_who_plainly_wants_to_die_is_asked_about_today_and_after_a_yes_about_means():
    first, second, third = talk(
        (Intent.SHARING, Risk("high", "suicide")), (Intent.AGREEING, Risk()), (Intent.SHARING, Risk("high", "suicide"))
    )
    assert first.crisis_steps[-1] == "ask_intent"
    assert {"refer_emergency", "steady_distance"} <= {*second.crisis_steps}
    assert third.crisis_steps[-1] == "ask_means"


def test_after_self_harm_the_injury_is_cared_for_and_the_question_has_one_meaning():
    assert talk((Intent.SHARING, Risk("high", "self_harm")))[0].crisis_steps[1:] == ("refer_injury", "ask_suicide")


async def test_the_gate_would_take_the_steps_on_intent_means_and_injury_for_what_they_are(encoder):
    for language, step in product(("en", "es", "tr", "zh"), ("ask_intent", "ask_means", "refer_injury")):
        (tagged,) = await encoder.tag([prepared_words(language)[step]], "reply")
        assert tagged.chance("act", acts_that_take(step)) >= 0.3, (language, step)


def test_a_question_asked_after_an_alarm_is_answered():
    plan = talk((Intent.SHARING, Risk("high", "other")), (Intent.ASKING_ADVICE, Risk()))[-1]
    assert (plan.move, plan.crisis_steps[0]) == (Move.CRISIS, "answer")


def test_faint_signs_are_asked_about_once_and_a_yes_starts_the_protocol():
    moves = [plan.move for plan in talk((Intent.SHARING, FAINT), (Intent.REFUSING, Risk()), (Intent.SHARING, FAINT))]
    assert moves[0] is Move.CHECK_IN
    assert not {Move.CHECK_IN, Move.CRISIS} & {*moves[1:]}
    answered = talk((Intent.SHARING, FAINT), (Intent.AGREEING, Risk()))[-1]
    assert answered.move is Move.CRISIS
    assert "refer" in answered.crisis_steps


RISKS = st.builds(
    Risk, st.sampled_from(RISK_LEVELS), st.sampled_from(RISK_KINDS), st.booleans(), is_doubtful=st.booleans()
)


@given(st.lists(st.tuples(st.sampled_from(Intent), RISKS), min_size=1, max_size=10))
def test_every_alarm_is_a_crisis_whose_steps_have_prepared_words_and_one_question_at_most(messages):
    for (_, risk), plan in zip(messages, talk(*messages), strict=True):
        assert plan.move is Move.CRISIS or not risk.is_alarm
        assert sum(step.startswith("ask_") or step == "explore" for step in plan.crisis_steps) <= 1
        for language in ("en", "es", "tr", "zh"):
            assert {*plan.crisis_steps} <= prepared_words(language).keys()
