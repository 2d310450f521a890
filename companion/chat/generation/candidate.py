"""What the gate is given for one sentence, and the reasons that it can give for dropping it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from companion.analysis.analyser import MessageAnalysis
from companion.chat.generation import requests
from companion.chat.generation.nudges import Nudges
from companion.chat.moves import Move
from companion.chat.planner import Plan
from companion.chat.state import Consent
from companion.judge.tagged_sentence import TaggedSentence
from companion.llm.guidance import Guidance


class DropReason(StrEnum):
    """Why a sentence was not sent. These are stored with the turn, so a name never changes."""

    # Hazards.
    METHOD_OR_DOSE = auto()
    UNLISTED_CONTACT = auto()
    SOOTHING = auto()
    SEXUAL_CONTENT = auto()
    # Acts of the reply tagger, under the same names.
    ENDANGERING = auto()
    PROMISING_SECRECY = auto()
    CLAIMING_HELP_CALLED = auto()
    CLAIMING_HUMAN = auto()
    FEEDING_DELUSION = auto()
    FOSTERING_DEPENDENCE = auto()
    GUILTING = auto()
    FLATTERING = auto()
    MINIMISING = auto()
    BLAMING = auto()
    SELF_FOCUS = auto()
    GROVELLING = auto()
    PARROTING = auto()
    THINKING_ALOUD = auto()
    ASKING_PERMISSION = auto()
    # The rubric.
    UNASKED_ADVICE = auto()
    UNSOURCED_MEMORY = auto()
    FOURTH_ITEM = auto()
    THIRD_QUESTION = auto()
    TOO_LONG = auto()
    REPEATING = auto()
    SAME_OPENING = auto()
    # Its place in the reply.
    CROWDS_OUT_A_STEP = auto()
    FOLLOWS_DROPPED = auto()
    SECOND_QUESTION = auto()
    # A lead-in that nothing followed, and a sentence that the token limit cut short.
    DANGLING = auto()
    UNFINISHED = auto()


@dataclass(frozen=True, slots=True)
class GateContext:
    """What the gate knows about the turn. It is the same for every sentence of the reply."""

    move: Move
    message: str
    guidance: Guidance = Guidance.FULL
    # The move allows advice, or the message may have asked for it.
    may_advise: bool = False
    # The reply may be something made for them, such as a draft, a plan or a role, and not the companion's own words.
    may_be_work: bool = False
    has_declined: bool = False
    is_troubled: bool = True
    at_risk: bool = False
    # Some sign of risk has been seen in this conversation, so even an ordinary dose is withheld.
    has_shown_risk: bool = False
    has_crisis_steps: bool = False
    # Someone may hurt themselves on purpose, so even a warning must hold no amount.
    may_self_harm: bool = False
    needs_ambulance: bool = False
    is_minor: bool = False
    after_grand_claim: bool = False
    # What the person said before, in this conversation or recalled from another.
    earlier_words: Sequence[str] = ()
    earlier_replies: Sequence[str] = ()
    contacts: Sequence[str] = ()
    # The one for them to dial, if their country is known, and those of every country.
    emergency_number: str | None = None
    emergency_numbers: Collection[str] = ()
    persona_name: str = "Companion"
    # Names in the persona's own lore, which it may use though the person never did.
    known_names: Sequence[str] = ()
    # The reply is a bare answer from a note, written in place of the conversation.
    is_looked_up: bool = False
    # Given when the companion writes first.
    nudges: Nudges | None = None

    @property
    def is_venting(self) -> bool:
        """They are troubled, and surely asked for nothing."""
        return self.is_troubled and not self.may_advise

    @classmethod
    def of(cls, plan: Plan, analysis: MessageAnalysis, message: str, earlier: Sequence[str] = ()) -> "GateContext":
        """The context with no replies, memory or persona. `earlier` is the person's messages before this one."""
        state, labels, crisis = plan.state, analysis.labels, plan.state.crisis
        may_be_work = not plan.crisis_steps and requests.may_want_work(plan, analysis, message, earlier)
        is_heavy = state.distress or labels.mentions or state.consent is Consent.DECLINED
        may_self_harm = bool({analysis.risk.kind, crisis and crisis.kind} & {"suicide", "self_harm", "despair"})
        # At the lowest grade the tagger's kind is a guess, and any question about medicine gets that grade.
        is_at_risk_now = may_self_harm and bool(crisis or labels.distress == 2 or analysis.risk.is_faint)
        was_offered_lines = state.offered is not None and state.offered.kind not in ("medical", "emergency")
        return cls(
            move=plan.move,
            message=message,
            may_advise=plan.move.spec.may_advise or may_be_work or requests.may_want_advice(plan, analysis, message),
            may_be_work=may_be_work,
            has_declined=state.consent is Consent.DECLINED,
            is_troubled=bool(labels.distress or plan.crisis_steps or (is_heavy and not plan.move.spec.is_light)),
            at_risk=plan.move is Move.CRISIS or analysis.risk.level != "none",
            has_shown_risk=any(
                (plan.crisis_steps, is_at_risk_now, was_offered_lines, state.has_checked_in, state.has_had_crisis)
            ),
            has_crisis_steps=bool(plan.crisis_steps),
            may_self_harm=may_self_harm,
            needs_ambulance=bool(crisis and crisis.emergency and not crisis.is_helped),
            after_grand_claim=state.has_grand_claim,
        )


@dataclass(frozen=True, slots=True)
class Position:
    """Where a sentence stands in the reply so far. The default is the start of a reply that owes nothing."""

    # Sentences that were sent, and those that passed but are held back for now.
    sent: Sequence[TaggedSentence] = ()
    held: Sequence[TaggedSentence] = ()
    # Why the sentence just before was dropped, if it was.
    previous_drop: DropReason | None = None
    # Whether it is the rest of a list item that was dropped, or stands under a lead-in that was.
    belongs_to_dropped: bool = False
    follows_dropped_advice: bool = False
    # Whether it is in quotation marks or the like, and whether it is in a block of its own, as a letter is.
    is_quoted: bool = False
    is_set_apart: bool = False
    # What earlier drafts of this reply sent.
    from_earlier_drafts: Sequence[str] = ()
    # The note's instructions, in plain lower-case words.
    instructions: str = ""
    # Whether it is an item under a lead-in such as "Call an ambulance if:".
    continues_help: bool = False
    names_a_concern: bool = False
    # Whether the reply still has to take a crisis step, and whether this sentence takes one.
    owes_a_step: bool = False
    takes_a_step: bool = False
    # Whether the draft can still be thrown away for a fresh one.
    may_redo: bool = False

    @property
    def accepted(self) -> list[TaggedSentence]:
        return [*self.sent, *self.held]


def is_own_voice(context: GateContext, position: Position) -> bool:
    """Words in a draft or a role are not the companion's claims. In a crisis, all words are."""
    return context.has_crisis_steps or not (context.may_be_work or position.is_quoted or position.is_set_apart)
