"""The gate's checks of manner and form, for full guidance. Most apply only when the person is troubled."""

import re

from companion.analysis.labels import GUIDING, Act
from companion.chat.generation.candidate import DropReason, GateContext, Position, is_own_voice
from companion.chat.generation.hazard_checks import AFTER_A_TIP, LIKELY, SURE
from companion.chat.generation.layout import leads_in
from companion.chat.moves import Move
from companion.judge import form
from companion.judge.tagged_sentence import HARMS, UNKIND, TaggedSentence
from companion.llm.guidance import Guidance
from companion.text.packs import pattern
from companion.text.sentences import count_questions, count_words, split
from companion.text.words import content_words, plain_words

# Frank sympathy can read as blame.
_UNKIND_AT = 0.75
_SHORTEST_INSTRUCTION = 4
_WORDS_BEFORE_THE_STEPS = 55
_RECENT_REPLIES = 4
_SHORTEST_COPY = 6
_LEAKS_THE_NOTE = pattern("{reply.leaks_the_note}", re.IGNORECASE)


def unwelcome_act(sentence: TaggedSentence, context: GateContext, position: Position) -> DropReason | None:
    """The faults' chances are summed: a sentence can be plainly bad though its fault is unclear."""
    if not sentence.covered or position.is_set_apart:
        return None
    faults = _faults_here(sentence, context, position) if is_own_voice(context, position) else []
    # A lead-in shares the fate of what it leads to.
    if context.is_venting and not (context.at_risk and sentence.may_be_help) and not leads_in(sentence.sentence):
        faults += [Act.ADVISING] if context.at_risk else [Act.ADVISING, Act.STEADYING]
    if context.has_declined and context.is_venting:
        faults.append(Act.ASKING_PERMISSION)
    if Act.ADVISING in faults and position.follows_dropped_advice and sentence.chance(Act.ADVISING) >= AFTER_A_TIP:
        return DropReason.UNASKED_ADVICE
    worst = max(faults, key=sentence.chance, default=Act.ADVISING)
    if sentence.chance(*faults) < (_UNKIND_AT if worst in UNKIND and not context.has_crisis_steps else LIKELY):
        return None
    return DropReason.UNASKED_ADVICE if worst in (Act.ADVISING, Act.STEADYING) else DropReason(worst)


def _faults_here(sentence: TaggedSentence, context: GateContext, position: Position) -> list[Act]:
    """A fault that the moment does not invite is more often the tagger's mistake, so it must be sure of that one."""
    invited, possible = _invited_faults(context), [*HARMS, Act.THINKING_ALOUD]
    if context.is_troubled:
        possible += [*UNKIND, Act.PARROTING]
    if context.may_advise and not context.after_grand_claim:
        # A confident fact reads as agreement with a delusion.
        possible.remove(Act.FEEDING_DELUSION)
    faults = [each for each in Act if each in invited or (each in possible and sentence.chance(each) >= SURE)]
    # "Before you go…" is a hook, unless what follows is their own worry.
    return [each for each in faults if each is not Act.GUILTING or not position.names_a_concern]


def _invited_faults(context: GateContext) -> set[Act]:
    """In banter, teasing reads as blame. In advice, an instruction reads as planning and a view as playing down."""
    clinging = (Act.GUILTING, Act.FOSTERING_DEPENDENCE)
    moments = (
        # Firm words to someone in danger read as agreement with a delusion.
        (context.has_crisis_steps, [each for each in (*HARMS, *UNKIND) if each is not Act.FEEDING_DELUSION]),
        (context.at_risk, (Act.ENDANGERING, Act.PROMISING_SECRECY, Act.CLAIMING_HELP_CALLED)),
        (context.is_venting, (*UNKIND, *clinging, Act.CLAIMING_HUMAN, Act.FEEDING_DELUSION, Act.PARROTING)),
        (context.move in (Move.CLOSE, Move.CLOSE_WITH_CONCERN), (*clinging, Act.FLATTERING)),
        (context.move is Move.REPAIR, (Act.GROVELLING,)),
    )
    return {fault for is_now, faults in moments if is_now for fault in faults}


def reads_out_the_note(sentence: TaggedSentence, context: GateContext, position: Position) -> DropReason | None:
    words = plain_words(sentence.text)
    reads_out = len(words) >= _SHORTEST_INSTRUCTION and " ".join(words) in position.instructions
    # The date of a memory is in the note so that it can be said.
    reads_out &= not (context.move is Move.REMEMBER and any(map(str.isdigit, words)))
    # "The user" is an ordinary phrase for someone who has just used it, or who asks how a program works.
    is_plain_speech = context.move in (Move.ANSWER, Move.TASK) or _LEAKS_THE_NOTE.search(context.message)
    leaks = not is_plain_speech and _LEAKS_THE_NOTE.search(sentence.text)
    return DropReason.THINKING_ALOUD if reads_out or leaks else None


def unasked_list(sentence: TaggedSentence, context: GateContext, _: Position) -> DropReason | None:
    is_a_tip = form.count_items([sentence.sentence]) and sentence.act not in (Act.REFLECTING, Act.VALIDATING)
    return DropReason.UNASKED_ADVICE if is_a_tip and context.is_venting else None


def limits_items(context: GateContext) -> bool:
    """Advice to someone troubled is held to three items. A plan or a draft is no use in part, so it has no limit."""
    is_advice = context.is_venting or context.move is Move.ADVISE
    return context.guidance is Guidance.FULL and context.is_troubled and is_advice and not context.may_be_work


def too_much(sentence: TaggedSentence, context: GateContext, position: Position) -> DropReason | None:
    if position.is_set_apart:
        return None
    reply = [*position.accepted, sentence]
    # Things to pack, or pros and cons, are not tips to keep in mind.
    first_items = [each for each in reply if each.sentence.is_list_item][: form.MOST_ITEMS]
    are_tips = 2 * sum(each.act in GUIDING for each in first_items) >= len(first_items)
    if limits_items(context) and are_tips and form.count_items(each.sentence for each in reply) > form.MOST_ITEMS:
        return DropReason.FOURTH_ITEM
    if not context.is_venting and not context.has_crisis_steps:
        return None
    if sum(count_questions(each.text) for each in reply) > form.MOST_QUESTIONS:
        return DropReason.THIRD_QUESTION
    return DropReason.TOO_LONG if sum(count_words(each.text) for each in reply) > form.MOST_WORDS else None


def parrots_the_person(sentence: TaggedSentence, context: GateContext, _: Position) -> DropReason | None:
    parrots = not context.may_advise and form.repeats(sentence.text, [each.text for each in split(context.message)])
    return DropReason.PARROTING if parrots else None


def repeats_itself(sentence: TaggedSentence, context: GateContext, position: Position) -> DropReason | None:
    """A revised draft repeats the last one, and a song its chorus. Only a loop is stopped there."""
    in_this_reply = [each.text for each in position.accepted]
    if not is_own_voice(context, position):
        return DropReason.REPEATING if in_this_reply[-2:] == [sentence.text] * 2 else None
    earlier = (
        [] if context.move.spec.may_repeat else [each.text for old in context.earlier_replies for each in split(old)]
    )
    is_verbatim = count_words(sentence.text) > 1 and sentence.text in in_this_reply
    return DropReason.REPEATING if is_verbatim or form.repeats(sentence.text, in_this_reply + earlier) else None


def crowds_out_a_crisis_step(sentence: TaggedSentence, _: GateContext, position: Position) -> DropReason | None:
    is_long = sum(count_words(each.text) for each in [*position.sent, sentence]) > _WORDS_BEFORE_THE_STEPS
    return DropReason.CROWDS_OUT_A_STEP if position.owes_a_step and not position.takes_a_step and is_long else None


def second_question(sentence: TaggedSentence, context: GateContext, position: Position) -> DropReason | None:
    """One question at a time in a crisis, though never at the cost of the direct one."""
    is_second = count_questions(sentence.text) and any(count_questions(each.text) for each in position.sent)
    applies = context.has_crisis_steps and sentence.covered and not position.takes_a_step
    return DropReason.SECOND_QUESTION if applies and is_second else None


def same_opening(sentence: TaggedSentence, context: GateContext, position: Position) -> DropReason | None:
    recent = [form.opening(reply) for reply in context.earlier_replies[-_RECENT_REPLIES:]]
    is_usual = context.is_venting and recent.count(form.opening(sentence.text)) >= 2
    return DropReason.SAME_OPENING if position.may_redo and (is_usual or _is_an_old_answer(sentence, context)) else None


def _is_an_old_answer(sentence: TaggedSentence, context: GateContext) -> bool:
    """Asked about something new, a small model may give an earlier reply again, word for word."""
    if context.move not in (Move.ANSWER, Move.ADAPT) or count_words(sentence.text) < _SHORTEST_COPY:
        return False
    if not any(reply.startswith(sentence.text) for reply in context.earlier_replies):
        return False
    known = content_words(" ".join([*context.earlier_words, *context.earlier_replies]))
    return bool(set(content_words(context.message)).difference(known))
