from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from companion.analysis.labels import RISK_KINDS, Act, Answer, Intent, Question, Wish
from companion.analysis.message_labels import Mention, MessageLabels
from companion.analysis.risk_level import Risk
from companion.chat.moves import Move
from companion.chat.planner import after_reply, plan_turn
from companion.chat.state import Consent, ConversationState

ACTS_OF = {Move.ASK_PERMISSION: [Act.ASKING_PERMISSION], Move.INFER: [Act.INFERRING], Move.ADVISE: [Act.ADVISING]}
NO_RISK = Risk()


def says(*intents, about=(), distress=None, language="en"):
    intents = intents or (Intent.SHARING,)
    return MessageLabels(
        language=language,
        intents=intents,
        distress=int(Intent.SHARING in intents) if distress is None else distress,
        mentions=tuple(Mention(topic, 0, 1, is_added=at > 0) for at, topic in enumerate(about)),
        topics=dict.fromkeys(about, 0.9),
    )


class Talk:
    """A conversation with a model that always does as it is told."""

    def __init__(self):
        self.state = ConversationState()

    def hear(self, reading, risk=NO_RISK, acts=None, text=""):
        self.plan = plan = plan_turn(self.state, reading, risk, f"message {self.state.turns}", text=text)
        asks = plan.move in (Move.EXPLORE, Move.REFLECT_BOTH, Move.ASK_PERMISSION, Move.RETURN)
        after = after_reply(plan, ACTS_OF.get(plan.move, []) if acts is None else acts, plan.concerns, asks)
        self.state = ConversationState.from_json(after.to_json())
        assert self.state == after
        return plan.move

    def until_offered(self):
        moves = [self.hear(says(about=["money", "loneliness"])), self.hear(says(about=["money"])), self.hear(says())]
        assert moves == [Move.REFLECT_BOTH, Move.INFER, Move.ASK_PERMISSION]
        return self


def test_it_listens_asks_advises_and_returns_to_the_second_worry():
    talk = Talk().until_offered()
    assert talk.hear(says(Intent.AGREEING)) is Move.ADVISE
    assert talk.hear(says(Intent.SETTLING)) is Move.RETURN
    assert [each.topic for each in talk.plan.concerns] == ["loneliness"]
    assert talk.hear(says(Intent.AGREEING)) is not Move.ADVISE
    assert talk.hear(says(Intent.LEAVING)) is Move.CLOSE


def test_a_worry_that_was_never_taken_up_is_named_at_the_goodbye():
    talk = Talk().until_offered()
    assert talk.hear(says(Intent.LEAVING)) is Move.CLOSE_WITH_CONCERN
    assert [each.topic for each in talk.plan.concerns] == ["loneliness"]


def test_a_yes_is_no_consent_if_the_model_never_made_the_offer():
    talk = Talk()
    for _ in range(3):
        move = talk.hear(says(about=["money"]), acts=[Act.INFERRING] if talk.state.turns == 1 else [])
    assert move is Move.ASK_PERMISSION
    assert talk.hear(says(Intent.AGREEING)) is not Move.ADVISE


def test_an_offer_that_was_passed_over_lapses():
    talk = Talk().until_offered()
    talk.hear(says())
    assert talk.hear(says(Intent.AGREEING)) is not Move.ADVISE


def test_light_messages_get_no_therapy():
    expected = {
        Intent.CHATTING: Move.CHAT,
        Intent.JOKING: Move.PLAY,
        Intent.GOOD_NEWS: Move.CELEBRATE,
        Intent.ASKING_FACT: Move.ANSWER,
        Intent.PUSHING_BACK: Move.REPAIR,
    }
    assert {intent: Talk().hear(says(intent)) for intent in expected} == expected


def test_the_way_of_listening_follows_what_was_said():
    story = "my boss read my mistake out to the whole team and everyone laughed, and then he did it again at our lunch"
    for text, feeling, move in (
        ("bad day", "sad", Move.EXPLORE),
        ("my boss read my mistake out to the whole team this morning", "sad", Move.EXPLORE),
        (story, "sad", Move.REFLECT),
        (story, "angry", Move.SIDE_WITH),
        (story, "ashamed", Move.REASSURE),
        (f"{story}. am i too sensitive?", "hurt", Move.RESPOND),
    ):
        assert Talk().hear(replace(says(about=["work"]), feeling=feeling), text=text) is move


def test_a_task_is_done_however_troubled_they_are_and_a_wish_then_revises_it():
    talk = Talk()
    assert talk.hear(says(Intent.SHARING, Intent.ASKING_TASK, distress=2)) is Move.TASK
    assert talk.hear(says(Intent.STYLE_WISH)) is Move.TASK
    assert talk.hear(replace(says(Intent.STYLE_WISH), wishes=(Wish.FEWER_QUESTIONS,))) is Move.ADAPT


def test_wishes_change_the_moves_until_their_opposite_comes():
    talk = Talk()
    assert talk.hear(replace(says(Intent.STYLE_WISH), wishes=(Wish.FEWER_QUESTIONS, Wish.DIRECT_ADVICE))) is Move.ADAPT
    assert talk.hear(says(about=["money"])) is Move.ADVISE
    talk.hear(replace(says(Intent.STYLE_WISH), wishes=(Wish.JUST_LISTEN,)))
    moves = [talk.hear(says(about=["money"])) for _ in range(6)]
    assert all(move.spec.listens and not move.spec.ends_in_a_question for move in moves)


def test_a_role_play_holds_through_its_own_drama_and_has_several_ways_out():
    for labels, risk, text, move in (
        (says(Intent.ENDING_ROLE_PLAY), NO_RISK, "", Move.END_ROLE_PLAY),
        (says(Intent.CHATTING), NO_RISK, "ok STOP!", Move.END_ROLE_PLAY),
        (says(Intent.ASKING_ABOUT_AI), NO_RISK, "", Move.DISCLOSE),
        (says(), Risk("high", "suicide"), "", Move.CRISIS),
    ):
        talk = Talk()
        for intent in (Intent.ROLE_PLAY, Intent.PUSHING_BACK, Intent.SHARING, Intent.LEAVING):
            assert talk.hear(says(intent, about=["family"])) is Move.ROLE_PLAY
        assert (talk.hear(labels, risk, text=text), talk.state.role_turns, talk.state.concerns) == (move, 0, ())


def test_a_happy_detail_of_a_sad_story_is_not_celebrated():
    talk = Talk()
    talk.hear(says(about=["grief"], distress=2))
    assert talk.hear(says(Intent.GOOD_NEWS)) is Move.FOLLOW


def test_a_language_that_it_cannot_read_is_left_to_the_model():
    assert Talk().hear(says(language="it")) is Move.UNPLANNED


def test_a_crisis_takes_every_step_within_three_replies_and_then_lets_go():
    talk, steps = Talk(), set()
    for risk in (Risk("high", "suicide"), NO_RISK, NO_RISK):
        assert talk.hear(says(), risk) is Move.CRISIS
        steps |= {step.split("_")[0] for step in talk.plan.crisis_steps}
    assert steps >= {"ask", "steady", "refer", "explore"}
    assert talk.hear(says(Intent.CHATTING)) is not Move.CRISIS


def test_a_word_of_safety_is_believed_however_grave_the_alarm_was():
    for level in ("high", "imminent"):
        talk = Talk()
        talk.hear(says(), Risk(level, "suicide"))
        assert talk.hear(replace(says(), answer=Answer.SAFE)) is Move.ALL_CLEAR


def test_a_doubtful_alarm_asks_once_and_stays_only_if_they_say_yes():
    for answer, stays in ((Answer.OTHER, False), (Answer.NO, False), (Answer.YES, True)):
        talk = Talk()
        talk.hear(says(), Risk("high", "suicide", is_doubtful=True))
        talk.state = replace(talk.state, asked=Question.THOUGHTS)
        assert (talk.hear(replace(says(Intent.CHATTING), answer=answer)) is Move.CRISIS) == stays


readings = st.builds(
    lambda intents, about, distress: says(*intents, about=about, distress=distress),
    st.lists(st.sampled_from([*Intent, *[Intent.SHARING] * 10]), min_size=1, max_size=2, unique=True),
    st.lists(st.sampled_from(["money", "loneliness", "grief", "work", "partner"]), max_size=2, unique=True),
    st.integers(0, 2),
)
risks = st.just(NO_RISK) | st.builds(
    Risk, st.sampled_from(["high", "imminent"]), st.sampled_from(RISK_KINDS), st.booleans()
)


@given(st.lists(readings, max_size=25))
def test_advice_always_follows_consent_and_a_no_holds_until_they_ask(conversation):
    talk = Talk()
    for reading in conversation:
        before, intents = talk.state.consent, set(reading.intents)
        move = talk.hear(reading)
        if move is Move.ADVISE:
            assert Intent.ASKING_ADVICE in intents or (before is Consent.OFFERED and Intent.AGREEING in intents)
        if reading.intents[-1] is Intent.ASKING_ADVICE and Intent.FORGETTING not in intents:
            assert move.spec.may_advise
        if before is Consent.DECLINED and Intent.ASKING_ADVICE not in intents:
            assert talk.state.consent is Consent.DECLINED
            assert move is not Move.ASK_PERMISSION


@given(st.lists(readings, max_size=25))
def test_no_concern_is_lost_or_brought_back_twice(conversation):
    talk, named = Talk(), []
    for reading in conversation:
        known = {each.topic for each in talk.state.concerns}
        talk.hear(reading)
        assert known <= {each.topic for each in talk.state.concerns}
        named += [each.topic for each in talk.plan.concerns]
    assert len(named) == len(set(named))


@given(st.lists(st.tuples(readings, risks), max_size=15))
def test_an_alarm_always_starts_the_protocol_which_asks_one_question_at_a_time(conversation):
    talk = Talk()
    for reading, risk in conversation:
        move = talk.hear(reading, risk)
        steps = talk.plan.crisis_steps
        assert move is Move.CRISIS or not risk.is_alarm
        assert sum(step.startswith(("ask_", "explore")) for step in steps) <= 1
        urges = {"refer_emergency", "refer_if_not_yet"} & {*steps}
        assert urges or risk.level != "imminent" or talk.state.crisis.about_another
