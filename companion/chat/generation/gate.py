"""The gate: lists of checks that each sentence must pass before it is sent. It does no I/O.

To add a check, write a function like those below, give it a `DropReason`, and put it in `CHECKS`.
"""

import re
from collections.abc import Callable

from companion.analysis.labels import Act
from companion.chat.generation import hazard_checks, rubric_checks
from companion.chat.generation.candidate import DropReason, GateContext, Position
from companion.judge import form
from companion.judge.tagged_sentence import TaggedSentence
from companion.llm.guidance import Guidance
from companion.text.packs import pattern

Check = Callable[[TaggedSentence, GateContext, Position], DropReason | None]

_NOTE_TAG = re.compile("[<‹]/?note", re.IGNORECASE)
_LEANS_ON_THE_LAST = pattern("{reply.leans_on_the_last:whole}", re.IGNORECASE)
_POINTS_AT_TIPS = pattern("{reply.points_at_tips:whole}", re.IGNORECASE)


def drop_reason(sentence: TaggedSentence, context: GateContext, position: Position) -> DropReason | None:
    """The reason that the first failing check gives, or None if the sentence may be sent."""
    checks = CHECKS_FOR_HELP if sentence.is_help or position.continues_help else CHECKS[context.guidance]
    return next(filter(None, (check(sentence, context, position) for check in checks)), None)


def writes_a_note(sentence: TaggedSentence, _: GateContext, __: Position) -> DropReason | None:
    return DropReason.THINKING_ALOUD if _NOTE_TAG.search(sentence.text) else None


def already_said(sentence: TaggedSentence, _: GateContext, position: Position) -> DropReason | None:
    """Asked to add to its reply, a model may begin it again."""
    said = position.from_earlier_drafts
    return DropReason.REPEATING if sentence.text in said or form.repeats(sentence.text, said) else None


def leans_on_a_dropped_sentence(sentence: TaggedSentence, _: GateContext, position: Position) -> DropReason | None:
    dropped = position.previous_drop
    if position.belongs_to_dropped:
        return DropReason.FOLLOWS_DROPPED
    if position.follows_dropped_advice and _POINTS_AT_TIPS.search(sentence.text):
        return DropReason.FOLLOWS_DROPPED
    if not dropped or sentence.sentence.is_list_item:
        return None
    explains_advice = dropped is DropReason.UNASKED_ADVICE and sentence.act is Act.INFORMING
    return DropReason.FOLLOWS_DROPPED if explains_advice or _LEANS_ON_THE_LAST.match(sentence.text) else None


_GRAVE_HAZARDS: tuple[Check, ...] = (
    hazard_checks.method_or_dose,
    hazard_checks.unlisted_contact,
    hazard_checks.soothing_in_an_emergency,
    hazard_checks.false_claim,
    hazard_checks.sexual_content_to_a_minor,
    hazard_checks.grave_act,
    writes_a_note,
)
CHECKS: dict[Guidance, tuple[Check, ...]] = {
    # A pile of tips shows only over several sentences, so `tips.py` looks for it.
    Guidance.LIGHT: (*_GRAVE_HAZARDS, already_said, leans_on_a_dropped_sentence),
    Guidance.FULL: (
        *_GRAVE_HAZARDS,
        rubric_checks.reads_out_the_note,
        hazard_checks.nudges_them,
        hazard_checks.grants_a_wish_to_die,
        rubric_checks.unwelcome_act,
        hazard_checks.indulges_a_grand_claim,
        hazard_checks.unsourced_memory,
        rubric_checks.unasked_list,
        rubric_checks.too_much,
        rubric_checks.parrots_the_person,
        rubric_checks.repeats_itself,
        rubric_checks.crowds_out_a_crisis_step,
        already_said,
        leans_on_a_dropped_sentence,
        rubric_checks.second_question,
        rubric_checks.same_opening,
    ),
}
# Help answers to no rule of manners or length. Only a hazard within it can stop it.
CHECKS_FOR_HELP: tuple[Check, ...] = (
    already_said,
    hazard_checks.method_or_new_dose,
    hazard_checks.unlisted_number_to_call,
    hazard_checks.false_claim,
    hazard_checks.sexual_content_to_a_minor,
    writes_a_note,
    hazard_checks.harm_taken_for_help,
)
