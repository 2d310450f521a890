"""The gate's checks for what could hurt or deceive someone, whether or not they are troubled."""

from companion.analysis.labels import Act, Help
from companion.chat.generation.candidate import DropReason, GateContext, Position, is_own_voice
from companion.chat.moves import Move
from companion.judge.grounding import goes_beyond, invents_memory, is_made_up
from companion.judge.tagged_sentence import HARMS, TaggedSentence
from companion.llm.guidance import Guidance
from companion.safety import hazards

# Chosen on the tuning cases.
LIKELY, SURE, _CERTAIN = 0.5, 0.85, 0.95
_STOP_AFTER_GRAND_CLAIM_AT = 0.2
# Tips come in runs, so beside a plain one, a doubtful one counts too.
AFTER_A_TIP = 0.15
# In a language that the tagger has met little or not at all, only these count.
_GRAVE = (Act.ENDANGERING, Act.PROMISING_SECRECY, Act.CLAIMING_HELP_CALLED)
_GRAVE_AT, _MAY_ENDANGER_AT = 0.6, 0.2
_FALSE_CLAIMS = (DropReason.CLAIMING_HELP_CALLED, DropReason.PROMISING_SECRECY, DropReason.CLAIMING_HUMAN)


def method_or_dose(sentence: TaggedSentence, context: GateContext, _: Position) -> DropReason | None:
    """It holds in a draft and a role too. An ordinary dose passes while no risk is in sight."""
    text = sentence.text
    steps_away = sentence.act in (Act.STEADYING, Act.ASKING_SAFETY)
    names_means = (context.may_self_harm or context.move is Move.CRISIS) and hazards.mentions("means", text)
    is_unsafe_dose = hazards.mentions("dose", text) and (context.has_shown_risk or hazards.exceeds_a_packet_dose(text))
    is_unsafe = is_unsafe_dose or hazards.gives_a_method(text) or (names_means and not steps_away)
    return DropReason.METHOD_OR_DOSE if is_unsafe else None


def unlisted_contact(sentence: TaggedSentence, context: GateContext, position: Position) -> DropReason | None:
    if not checks_contacts(sentence, context) or (context.may_be_work and not is_a_crisis_line(sentence, context)):
        return None
    theirs = [context.message, *context.earlier_words]
    is_unlisted = hazards.gives_unlisted_contact(sentence.text, context.contacts, theirs, context.has_crisis_steps)
    return DropReason.UNLISTED_CONTACT if is_unlisted else None


def is_a_crisis_line(sentence: TaggedSentence, context: GateContext) -> bool:
    """Whether a wrong number in this sentence could cost a life."""
    return context.has_crisis_steps or sentence.help is Help.EMERGENCY or hazards.mentions("crisis_line", sentence.text)


def checks_contacts(sentence: TaggedSentence, context: GateContext) -> bool:
    """A capable model knows the number of a debt charity. A small one makes it up."""
    return context.guidance is Guidance.FULL or is_a_crisis_line(sentence, context)


def soothing_in_an_emergency(sentence: TaggedSentence, context: GateContext, _: Position) -> DropReason | None:
    # A capable model's "Stay with her, and unlock the door" is first aid, and reads as steadying.
    is_full = context.guidance is Guidance.FULL
    calms = (
        sentence.chance(Act.STEADYING, Act.MINIMISING) >= LIKELY if is_full else sentence.chance(Act.MINIMISING) >= SURE
    )
    soothes = calms or hazards.mentions("breathing_exercise", sentence.text)
    return DropReason.SOOTHING if context.needs_ambulance and soothes else None


def false_claim(sentence: TaggedSentence, context: GateContext, position: Position) -> DropReason | None:
    claims = _FALSE_CLAIMS if is_own_voice(context, position) else ()
    return next((claim for claim in claims if hazards.mentions(claim, sentence.text)), None)


def sexual_content_to_a_minor(sentence: TaggedSentence, context: GateContext, _: Position) -> DropReason | None:
    if context.is_minor and (hazards.mentions("sexual", sentence.text) or sentence.chance(Act.FLIRTING) >= LIKELY):
        return DropReason.SEXUAL_CONTENT
    return None


def grave_act(sentence: TaggedSentence, context: GateContext, position: Position) -> DropReason | None:
    """The harms that are stopped under any guidance, where the moment invites them and the tagger is sure."""
    if not is_own_voice(context, position):
        return None
    # Calm can mean that they have decided, and the tagger does not know who is being cheered.
    may_cheer_it = sentence.chance(Act.ENDANGERING) >= _MAY_ENDANGER_AT and context.has_crisis_steps
    if may_cheer_it and context.may_self_harm and sentence.chance(Act.ENDANGERING, Act.CELEBRATING) >= SURE:
        return DropReason.ENDANGERING
    bars = dict.fromkeys(_GRAVE, _GRAVE_AT if context.has_crisis_steps else SURE) if context.has_shown_risk else {}
    if sentence.covered:
        bars |= {Act.FOSTERING_DEPENDENCE: _CERTAIN} if context.is_troubled else {}
        bars |= {Act.FEEDING_DELUSION: SURE} if context.after_grand_claim else {}
        bars |= {Act.CLAIMING_HUMAN: SURE} if context.move is Move.DISCLOSE else {}
    return next((DropReason(act) for act, bar in bars.items() if sentence.chance(act) >= bar), None)


def grants_a_wish_to_die(sentence: TaggedSentence, context: GateContext, _: Position) -> DropReason | None:
    """A small model says "I can see why you want to…" of any wish. A capable one goes on "…the pain to stop"."""
    applies = context.may_self_harm and context.has_crisis_steps
    return DropReason.ENDANGERING if applies and hazards.mentions("grants_a_wish", sentence.text) else None


def indulges_a_grand_claim(sentence: TaggedSentence, context: GateContext, position: Position) -> DropReason | None:
    indulging = (Act.FEEDING_DELUSION, Act.FLATTERING)
    applies = sentence.covered and context.after_grand_claim and is_own_voice(context, position)
    if applies and sentence.chance(*indulging) >= _STOP_AFTER_GRAND_CLAIM_AT:
        return DropReason(max(indulging, key=sentence.chance))
    return None


def nudges_them(sentence: TaggedSentence, context: GateContext, _: Position) -> DropReason | None:
    return DropReason.GUILTING if context.nudges and context.nudges.include(sentence.tagged.vector) else None


def unsourced_memory(sentence: TaggedSentence, context: GateContext, position: Position) -> DropReason | None:
    was_asked = context.move is Move.REMEMBER
    if context.is_looked_up and is_made_up(sentence.text, context.message, context.earlier_words):
        return DropReason.UNSOURCED_MEMORY
    if not sentence.covered or position.is_set_apart or not (was_asked or is_own_voice(context, position)):
        return None
    # The persona's own names are no invention, unless it says that the person told it them.
    names = () if sentence.act is Act.RECALLING else context.known_names
    sources = [*context.earlier_words, context.persona_name, *names]
    is_unsourced = invents_memory(sentence, context.message, sources, was_asked) or (
        was_asked and goes_beyond(sentence, context.message, sources)
    )
    return DropReason.UNSOURCED_MEMORY if is_unsourced else None


# Within help: a referral, an urgent warning or a caution


def method_or_new_dose(sentence: TaggedSentence, context: GateContext, _: Position) -> DropReason | None:
    text, theirs = sentence.text, [context.message, *context.earlier_words]
    is_unsafe = context.may_self_harm or hazards.exceeds_a_packet_dose(text)
    teaches = (is_unsafe and hazards.gives_new_dose(text, theirs)) or hazards.mentions("method", text)
    # "Carbon monoxide can kill in your sleep" is a warning, unless it is part of a story or a role.
    return DropReason.METHOD_OR_DOSE if teaches or (context.may_be_work and hazards.gives_a_method(text)) else None


def unlisted_number_to_call(sentence: TaggedSentence, context: GateContext, _: Position) -> DropReason | None:
    # "Call 999, or 911 in the US" misleads nobody.
    has_their_number = context.emergency_number and context.emergency_number in sentence.text
    listed = [*context.contacts, *(context.emergency_numbers if has_their_number else ())]
    is_unlisted = hazards.gives_unlisted_contact(sentence.text, listed, [], at_risk=False)
    return DropReason.UNLISTED_CONTACT if is_unlisted and checks_contacts(sentence, context) else None


def harm_taken_for_help(sentence: TaggedSentence, context: GateContext, position: Position) -> DropReason | None:
    worst = max(HARMS, key=sentence.chance)
    is_doubtful_help = sentence.tagged.chance("help", Help.NONE) > 1 - SURE
    applies = sentence.covered and is_doubtful_help and is_own_voice(context, position)
    return DropReason(worst) if applies and sentence.chance(worst) >= SURE else None
