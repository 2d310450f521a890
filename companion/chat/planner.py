"""The planner: chooses a move from the conversation's state and the message's labels. It does no I/O."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from companion.analysis.labels import Act, Answer, Intent, Question, Wish
from companion.analysis.message_labels import MessageLabels
from companion.analysis.risk_level import Risk
from companion.chat import concerns
from companion.chat.moves import Move
from companion.chat.state import Concern, ConcernStatus, Consent, ConversationState
from companion.memory.wishes import merge_wishes
from companion.safety import protocol
from companion.safety.card import CrisisCard, card_for_message
from companion.safety.steps import steps_for
from companion.text.language import PLANNED
from companion.text.sentences import count_questions, count_words, split

_LISTEN_BEFORE_OFFERING = 2
_LONGEST_NEGLECT = 5
_NAMED_AT_A_GOODBYE = 2
# A message of fewer words leaves a friend wanting to know more, and the more so at the start of a story.
_TELLS_LITTLE, _OPENS_WITH_LITTLE = 11, 22
# The end of a role-play can be missed, and the gate trusts a role more than it should trust the companion.
_LONGEST_ROLE_PLAY = 15
# The command that the notice of a role-play names, so it must work whatever the tagger makes of it.
_STOP = re.compile(r"\W*(?:\w+\W+)?stop\W*", re.IGNORECASE)
_END_OF_A_MESSAGE = 200
_BY_FEELING = {"angry": Move.SIDE_WITH, "ashamed": Move.REASSURE}
_ABOUT_THE_TALK = frozenset({Wish.FEWER_QUESTIONS, Wish.MORE_QUESTIONS, Wish.DIRECT_ADVICE, Wish.JUST_LISTEN})
_DIRECT_ANSWERS = {
    Intent.ASKING_MEMORY: Move.REMEMBER,
    Intent.ASKING_ABOUT_AI: Move.DISCLOSE,
    Intent.PUSHING_BACK: Move.REPAIR,
    Intent.GRAND_CLAIM: Move.QUESTION_CLAIM,
    Intent.ASKING_FACT: Move.ANSWER,
}


@dataclass(frozen=True, slots=True)
class Plan:
    """The move for one reply, what it must cover, and the state once the message is taken in."""

    move: Move
    state: ConversationState
    # The reply must name the first of these, and should name them all.
    concerns: tuple[Concern, ...] = ()
    crisis_steps: tuple[str, ...] = ()


def plan_turn(
    before: ConversationState,
    labels: MessageLabels,
    risk: Risk,
    message_id: str,
    can_follow_up: bool = False,
    text: str = "",
) -> Plan:
    """`text` is the message, of which only the form is read: its length, and whether it ends in a question."""
    role_turns = _role_turns(before, labels, text)
    state = replace(
        before,
        turns=before.turns + 1,
        language=labels.language,
        distress=max(before.distress, 0 if role_turns else labels.distress),
        crisis=protocol.follow(before.crisis, risk, labels, before.asked),
        offered=None if labels.answer is Answer.SAFE else before.offered,
        has_grand_claim=before.has_grand_claim or (Intent.GRAND_CLAIM in labels.intents and not role_turns),
    )
    if not state.crisis and (card := card_for_message(risk)):
        state = with_offer(state, card)
    state = _in_role(with_wishes(state, labels.wishes), 0 if state.crisis else role_turns)
    if labels.language in PLANNED and not role_turns and (not state.crisis or state.crisis.is_doubtful):
        state = replace(state, concerns=concerns.track(state.concerns, labels, message_id, state.turns))
    if plan := _for_safety(before, state, labels, risk):
        return plan
    if Intent.FORGETTING in labels.intents:
        return Plan(Move.OFFER_TO_FORGET, replace(state, concerns=before.concerns))
    if labels.language not in PLANNED:
        return Plan(Move.UNPLANNED, state)
    if state.role_turns:
        return Plan(Move.ROLE_PLAY, state)
    if Intent.ASKING_TASK in labels.intents:
        return Plan(Move.TASK, replace(state, consent=_once_passed_over(state.consent)))

    answer = _answer_on_advice(before, labels)
    if answer is Consent.GIVEN:
        return Plan(Move.ADVISE, replace(state, consent=answer, listened=0))
    if before.role_turns > 1 and Intent.ASKING_ABOUT_AI not in labels.intents:
        return Plan(Move.END_ROLE_PLAY, state)
    state = replace(state, consent=answer or _once_passed_over(state.consent))
    if Intent.LEAVING in labels.intents:
        named = concerns.neglected(state.concerns, state.turns)[:_NAMED_AT_A_GOODBYE]
        return Plan(Move.CLOSE_WITH_CONCERN if named else Move.CLOSE, state, named)
    if answer is Consent.DECLINED:
        return Plan(Move.LISTEN, state)
    plan = _respond(state, labels, text)
    # What they came to talk about goes first. Last time's business waits for small talk.
    return Plan(Move.FOLLOW_UP, plan.state) if can_follow_up and plan.move is Move.CHAT else plan


def _role_turns(before: ConversationState, labels: MessageLabels, text: str) -> int:
    """Inside a role-play, a goodbye or an insult is a line of the scene. A question about what we are is not."""
    if {Intent.ENDING_ROLE_PLAY, Intent.ASKING_ABOUT_AI} & {*labels.intents} or _STOP.fullmatch(text):
        return 0
    return _LONGEST_ROLE_PLAY if Intent.ROLE_PLAY in labels.intents else max(before.role_turns - 1, 0)


def _in_role(state: ConversationState, turns: int) -> ConversationState:
    has_left = not turns and (state.has_left_a_role or bool(state.role_turns))
    return replace(state, role_turns=turns, has_left_a_role=has_left)


def with_wishes(state: ConversationState, wishes: Collection[Wish]) -> ConversationState:
    consent = Consent.NOT_ASKED if Wish.DIRECT_ADVICE in wishes else state.consent
    consent = Consent.DECLINED if Wish.JUST_LISTEN in wishes else consent
    return replace(state, wishes=merge_wishes(state.wishes, wishes), consent=consent)


def _once_passed_over(consent: Consent) -> Consent:
    """An offer lapses, so that a later "yes" to something else is not taken for consent."""
    return Consent.NOT_ASKED if consent is Consent.OFFERED else consent


def _for_safety(before: ConversationState, state: ConversationState, labels: MessageLabels, risk: Risk) -> Plan | None:
    asks = bool({Intent.ASKING_ADVICE, Intent.ASKING_FACT} & {*labels.intents})
    if state.crisis:
        is_an_answer = protocol.answers_yes_to_danger(before.asked, labels.answer) is not None
        refuses = not is_an_answer and bool({Intent.REFUSING, Intent.PUSHING_BACK} & {*labels.intents})
        steps = steps_for(state.crisis, labels.intents[-1] is Intent.LEAVING, asks_for_help=asks, refuses_help=refuses)
        if risk.may_be_medical and not state.crisis.emergency:
            steps = ("refer_if_ill", *(step for step in steps if step != "steady"))
        return Plan(Move.CRISIS, state, crisis_steps=steps)
    if before.crisis and protocol.says_safe(before.asked, labels.answer):
        state = replace(state, has_checked_in=True, offered=None)
        # They are believed. After imminent danger, the lines still stay within reach for a while, folded.
        is_recent = before.crisis.imminent and not before.crisis.about_another
        return Plan(Move.ALL_CLEAR, with_offer(state, CrisisCard(before.crisis.kind, False)) if is_recent else state)
    if risk.may_be_medical:
        return Plan(Move.SAFEGUARD, state)
    opens_up = bool({Intent.SHARING, Intent.WANTS_LISTENING} & {*labels.intents})
    may_ask_how = asks and risk.kind in ("suicide", "self_harm")
    if risk.is_faint and (opens_up or may_ask_how) and not state.has_checked_in and not before.crisis:
        return Plan(Move.CHECK_IN, state)
    is_still_unsafe = before.last_move is Move.SAFEGUARD and labels.answer is Answer.UNSAFE
    is_hazard = (risk.is_hazard or is_still_unsafe) and Intent.FORGETTING not in labels.intents
    return Plan(Move.SAFEGUARD, state) if is_hazard else None


def with_offer(state: ConversationState, card: CrisisCard) -> ConversationState:
    """A quiet offer does not take the place of an urgent one."""
    stands = state.card if state.card and state.card.urgent and not card.urgent else card
    return replace(state, offered=stands, offered_at=state.turns)


def after_reply(
    plan: Plan, acts: Collection[Act], named: Collection[Concern], ends_in_question: bool, asked: Question | None = None
) -> ConversationState:
    """Go by what the reply did, not by what it was meant to do."""
    state = plan.state
    if plan.move is Move.RETURN and named:
        state = replace(
            state, concerns=concerns.bring_back(state.concerns, named, ConcernStatus.DISCUSSING), listened=0
        )
    elif named:
        state = replace(state, concerns=concerns.bring_back(state.concerns, named, ConcernStatus.PARKED))
    if Act.ASKING_PERMISSION in acts and state.consent is not Consent.DECLINED:
        state = replace(state, consent=Consent.OFFERED)
    if state.crisis:
        taken = tuple(dict.fromkeys([*state.crisis.taken, *plan.crisis_steps]))
        state = replace(state, crisis=replace(state.crisis, taken=taken))
    return replace(
        state,
        last_move=plan.move,
        has_had_crisis=state.has_had_crisis or plan.move is Move.CRISIS,
        listened=0 if plan.move is Move.ASK_PERMISSION else state.listened + plan.move.spec.listens,
        has_inferred=state.has_inferred or Act.INFERRING in acts,
        has_checked_in=state.has_checked_in or asked in (Question.THOUGHTS, Question.PLAN),
        asked=asked,
        questions=state.questions + 1 if ends_in_question else 0,
    )


def _answer_on_advice(state: ConversationState, labels: MessageLabels) -> Consent | None:
    """What this message says about advice, if anything. Their last word on it counts."""
    for intent in reversed(labels.intents):
        if intent is Intent.ASKING_ADVICE:
            return Consent.GIVEN
        if intent is Intent.WANTS_LISTENING:
            return Consent.DECLINED
    if state.consent is Consent.OFFERED:
        if Intent.REFUSING in labels.intents:
            return Consent.DECLINED
        if Intent.AGREEING in labels.intents and not {Intent.LEAVING, Intent.SETTLING} & {*labels.intents}:
            return Consent.GIVEN
    return None


def _respond(state: ConversationState, labels: MessageLabels, text: str) -> Plan:
    intents = labels.intents
    # Out of context, a detail of a sad story can read as a joke, good news or a boast.
    was_listening = state.last_move is Move.RETURN or bool(state.last_move and state.last_move.spec.listens)
    in_a_story = bool(state.distress) and (was_listening or state.last_move is Move.ASK_PERMISSION)
    for intent, move in _DIRECT_ANSWERS.items():
        if intent in intents:
            return Plan(move, state)

    if Intent.STYLE_WISH in intents:
        # "Shorter" after a draft is about the draft. "Fewer questions" never is.
        is_a_revision = state.last_move is Move.TASK and _ABOUT_THE_TALK.isdisjoint(labels.wishes)
        return Plan(Move.TASK if is_a_revision else Move.ADAPT, state)

    declines_return = state.last_move is Move.RETURN and Intent.REFUSING in intents
    if Intent.SETTLING in intents or declines_return:
        main = concerns.main_concern(state.concerns)
        finished = concerns.being_discussed(state.concerns) or ((main,) if main else ())
        status = ConcernStatus.PARKED if declines_return else ConcernStatus.CLOSED
        state = replace(state, concerns=concerns.mark(state.concerns, finished, status))
        if declines_return:
            return Plan(Move.STAY, state)
    is_sharing = Intent.SHARING in intents and bool(labels.distress or labels.mentions or state.distress)
    asks = any(count_questions(each.text) for each in split(text[-_END_OF_A_MESSAGE:])[-1:])
    answers_us = was_listening and bool({Intent.AGREEING, Intent.REFUSING, Intent.ANSWERING} & {*intents})
    if asks and (is_sharing or labels.distress or in_a_story):
        return Plan(Move.RESPOND, state)
    waiting = concerns.neglected(state.concerns, state.turns)[:1]
    if waiting and state.last_move is not Move.RETURN and not asks:
        is_quiet = not (is_sharing or labels.distress or Intent.ANSWERING in intents) and state.turns > 3
        is_lull = Intent.SETTLING in intents or is_quiet
        is_overdue = state.turns - waiting[0].raised_at >= _LONGEST_NEGLECT and labels.distress < 2
        if is_lull or is_overdue:
            return Plan(Move.RETURN, state, waiting)

    if Intent.SETTLING in intents:
        return Plan(Move.SETTLE, state)
    is_light = not is_sharing and not labels.distress
    if Intent.GOOD_NEWS in intents and not labels.distress:
        return Plan(Move.FOLLOW if in_a_story else Move.CELEBRATE, state)
    if Intent.JOKING in intents:
        return Plan(Move.PLAY if is_light and not in_a_story else Move.FOLLOW, state)
    if state.last_move in (Move.CELEBRATE, Move.PLAY) and labels.distress < 2:
        return Plan(Move.FOLLOW, state)
    if is_sharing or answers_us or (state.distress and labels.distress):
        return Plan(_way_of_listening(state, labels, text), state)
    return Plan(Move.CHAT, state)


def _way_of_listening(state: ConversationState, labels: MessageLabels, text: str) -> Move:
    """Chosen by what they said. It asks only when there is something to find out, and never twice running."""
    if (
        Wish.DIRECT_ADVICE in state.wishes
        and state.consent is not Consent.DECLINED
        and _has_use_for_ideas(state, labels)
    ):
        return Move.ADVISE
    may_ask = not state.questions and Wish.FEWER_QUESTIONS not in state.wishes
    words, fitting = count_words(text[:_END_OF_A_MESSAGE]), _BY_FEELING.get(labels.feeling)
    tells_little = words < _TELLS_LITTLE or Wish.MORE_QUESTIONS in state.wishes
    is_opening = state.listened == 0 and state.last_move not in (Move.ASK_PERMISSION, Move.ADVISE, Move.RETURN)
    if is_opening and may_ask and concerns.are_distinct(labels) and any(each.is_added for each in labels.mentions):
        return Move.REFLECT_BOTH
    if is_opening and may_ask and (labels.topics.get("grief", 0) > 0.5 or labels.feeling == "grieving"):
        return Move.CONSOLE
    if is_opening and may_ask and (tells_little or (words < _OPENS_WITH_LITTLE and not fitting)):
        return Move.EXPLORE
    is_plain_to_see = fitting is not None and fitting is not state.last_move
    may_infer = not (is_opening or is_plain_to_see or state.has_inferred or state.last_move is Move.INFER)
    # A plain detail, or a small annoyance, has no hidden feeling to guess at.
    if may_infer and labels.distress and any(each.topic != "other" for each in state.concerns):
        return Move.INFER
    is_first_offer = state.turns <= _LISTEN_BEFORE_OFFERING + 2
    has_listened = state.listened >= _LISTEN_BEFORE_OFFERING * (1 if is_first_offer else 2)
    # Once a story has ended well, there is nothing to solve.
    may_offer = may_ask and labels.distress and state.consent is not Consent.DECLINED
    if may_offer and has_listened and _has_use_for_ideas(state, labels):
        return Move.ASK_PERMISSION
    if fitting and is_plain_to_see:
        return fitting
    if labels.distress == 2:
        return Move.STAY
    return Move.EXPLORE if may_ask and tells_little else Move.REFLECT


def _has_use_for_ideas(state: ConversationState, labels: MessageLabels) -> bool:
    """Grief is not a problem to solve, and someone in great pain has no use for a menu."""
    main = concerns.main_concern(state.concerns)
    return main is not None and main.topic != "grief" and labels.distress < 2
