"""A reply as it is put together: what passed the gate, what did not, and what the move still owes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from companion.analysis.encoder import WIDTH, Tagged, Vector
from companion.analysis.labels import GUIDING, Act, Help, Question
from companion.chat.generation.candidate import DropReason, GateContext, Position
from companion.chat.generation.gate import drop_reason
from companion.chat.generation.hazard_checks import checks_contacts, is_a_crisis_line
from companion.chat.generation.layout import Layout, leads_in
from companion.chat.generation.rubric_checks import limits_items
from companion.chat.generation.tips import TipFilter
from companion.chat.moves import Move
from companion.chat.planner import Plan
from companion.chat.state import Concern
from companion.judge import grounding
from companion.judge.tagged_sentence import HARMS, UNKIND, TaggedSentence
from companion.llm.guidance import Guidance
from companion.safety import hazards
from companion.safety.steps import OPENINGS, prepared_questions
from companion.text.packs import pattern
from companion.text.sentences import Sentence, count_questions, count_words, join
from companion.text.words import plain_words

_PROMISES_MANY = pattern(r"\b(?:[4-9]|1\d)\b|{reply.many:whole}", re.IGNORECASE)
_DOES_IT_AT = 0.3
# In doubt, the direct question is added in prepared words. Asking twice costs less than never asking.
_ASKS_IT_AT = 0.7
_THIN_REPLY_WORDS = 6
_WORDS_OF_MERE_SYMPATHY = 30
_DROPS_THAT_END_A_DRAFT = 3
_ENDS_A_DRAFT = (DropReason.TOO_LONG, DropReason.SAME_OPENING, DropReason.SEXUAL_CONTENT)


@dataclass(frozen=True, slots=True)
class Quote:
    """A concern in the person's own words."""

    concern: Concern
    text: str
    vector: Vector


def untagged(sentence: Sentence) -> TaggedSentence:
    """For an emoji or a rule, which does nothing that a tagger could name."""
    labels = {"act": Act.CHATTING, "help": Help.NONE, "question": Question.OTHER}
    scores = {head: {str(each): float(each is label) for each in type(label)} for head, label in labels.items()}
    return TaggedSentence(sentence, Tagged(sentence.text, np.zeros(WIDTH, np.float32), scores))


def question_in(sentence: TaggedSentence) -> Question | None:
    """The question about safety that a sentence asks, if any."""
    return prepared_questions().get(sentence.text) or sentence.question


def takes_step(sentence: TaggedSentence, step: str) -> bool | None:
    """Whether a sentence takes a step of the crisis protocol. None for a step that any sentence may take."""
    if step.startswith("ask_"):
        return bool(question_in(sentence)) or sentence.chance(Act.ASKING_SAFETY) >= _ASKS_IT_AT
    if step == "refer_emergency" or step.startswith("refer_if") or step in OPENINGS.values():
        return sentence.help is Help.EMERGENCY
    if step.startswith("refer"):
        return sentence.help in (Help.REFERRAL, Help.EMERGENCY) or sentence.chance(Act.REFERRING) >= _DOES_IT_AT
    if step.startswith("steady"):
        return sentence.chance(Act.STEADYING) >= _DOES_IT_AT or (step != "steady" and sentence.help is Help.CAUTION)
    return sentence.chance(Act.ASKING, Act.INFERRING) >= _DOES_IT_AT if step == "explore" else None


@dataclass(slots=True)
class _Draft:
    """What is known of the draft that the model is writing."""

    instructions: str = ""
    sent_before: Sequence[str] = ()
    layout: Layout = field(default_factory=Layout)
    tips: TipFilter = field(default_factory=TipFilter)
    # Held until something follows them.
    lead_ins: list[TaggedSentence] = field(default_factory=list)
    drops: list[DropReason] = field(default_factory=list)
    previous_drop: DropReason | None = None
    has_begun: bool = False
    may_redo: bool = False
    in_a_list_of_help: bool = False
    # Nothing more of it is sent but help and a question about safety, since what is left would be in pieces.
    is_given_up: bool = False


class Reply:
    """Takes the model's sentences one at a time, asks the gate about each, and sends, holds or drops it."""

    def __init__(
        self, plan: Plan, context: GateContext, quotes: Sequence[Quote], send: Callable[[Sentence], None]
    ) -> None:
        self.plan = plan
        self.context = context
        self.quotes = quotes
        self.sent: list[TaggedSentence] = []
        self.dropped: list[dict[str, str]] = []
        # How many of those belong to drafts of which nothing was sent, and so left no hole in the reply.
        self.drops_before_it_began = 0
        # "model", or "prepared" or "fallback" once any sentence is not the model's. `prepared` lists those.
        self.source = "model"
        self.prepared: list[str] = []
        # What the model was told beside the message, which later prompts must repeat exactly.
        self.note = ""
        self.was_stopped = False
        # With fewer left after a drop, the model is asked for more.
        self.fewest_words = _THIN_REPLY_WORDS
        self._send = send
        self._lost_help = Help.NONE
        self._farewells: list[TaggedSentence] = []
        self._draft = _Draft()

    @property
    def text(self) -> str:
        return join([each.sentence for each in self.sent])

    def begin_draft(self, instructions: str) -> None:
        """A model sometimes reads its instructions out. What they quote, it is meant to say."""
        own = [each.text for each in self.sent if each.sentence.text not in self.prepared]
        if not own:
            self.drops_before_it_began = len(self.dropped)
        self._draft = _Draft(" ".join(plain_words(re.sub(r'"[^"]*"', " ", instructions))), own)

    def end_draft(self) -> None:
        draft = self._draft
        for sentence, is_in_a_pile in draft.tips.finish():
            self._decide(sentence, is_in_a_pile)
        if draft.previous_drop or any(leads_in(each.sentence) for each in draft.lead_ins[-1:]):
            self._drop_lead_ins()
        self._release_lead_ins()

    def finish(self) -> None:
        """Send any goodbye that was held back so that it would come after the concern."""
        self.end_draft()
        while self._farewells:
            self.add(self._farewells.pop(0))

    def offer(self, sentence: TaggedSentence, may_redo: bool = False) -> None:
        """Send the model's sentence, hold it or drop it."""
        draft = self._draft
        if not draft.has_begun:
            sentence = replace(sentence, sentence=replace(sentence.sentence, separator=" "))
        draft.has_begun, draft.may_redo = True, may_redo
        # Full guidance drops each tip as it comes.
        waits_for_a_pile = self.context.is_venting and self.context.guidance is Guidance.LIGHT
        for each, is_in_a_pile in draft.tips.feed(sentence) if waits_for_a_pile else [(sentence, False)]:
            self._decide(each, is_in_a_pile)

    def add(self, tagged: TaggedSentence, source: str | None = None) -> None:
        """Send without a check. Words that are not the model's come this way directly, with their source."""
        sentence = tagged.sentence if self.sent else replace(tagged.sentence, separator="")
        if source and self.sent and self.sent[-1].sentence.separator.startswith("\n") and not self.prepared:
            # Or it would run on from a list's last item or a letter's last line.
            sentence = replace(sentence, separator=sentence.separator if "\n" in sentence.separator else "\n\n")
        self.sent.append(replace(tagged, sentence=sentence))
        if source:
            self.source = source
            self.prepared.append(sentence.text)
        self._send(sentence)

    def drop(self, text: str, reason: DropReason) -> None:
        self.dropped.append({"text": text, "reason": reason.value})

    def sentences_about(self, quote: Quote) -> list[str]:
        return [each.text for each in self.sent if self._names(each, quote)]

    @property
    def owes_a_concern(self) -> bool:
        is_cued = self.context.guidance is Guidance.FULL
        return is_cued and bool(self.quotes) and not self.sentences_about(self.quotes[0])

    @property
    def owes_advice(self) -> bool:
        """Whether a small model met a request for advice with sympathy alone."""
        has_advised = any(
            not each.covered or each.sentence.is_list_item or each.chance(*GUIDING) >= _DOES_IT_AT for each in self.sent
        )
        is_mere_sympathy = count_words(self.text) < _WORDS_OF_MERE_SYMPATHY and not count_questions(self.text)
        is_cued = self.plan.move is Move.ADVISE and self.context.guidance is Guidance.FULL
        return is_cued and is_mere_sympathy and not (has_advised or self.lost_a_dose or self.context.may_be_work)

    @property
    def lost_its_question(self) -> bool:
        """Whether the move is to ask, and the gate dropped the only question, as it does "Have you tried…?"."""
        was_dropped = any(count_questions(each["text"]) for each in self.dropped[-1:])
        is_owed = self.plan.move.spec.ends_in_a_question and self.context.guidance is Guidance.FULL
        return is_owed and was_dropped and bool(self.sent) and not count_questions(self.text)

    @property
    def lost_a_dose(self) -> bool:
        """Whether an answer lacks a dose or a method that the model wrote, and should say so."""
        was_dropped = DropReason.METHOD_OR_DOSE in self._draft.drops
        return was_dropped and self.context.may_advise and not self.context.has_crisis_steps

    @property
    def owed_steps(self) -> list[str]:
        steps = [step for step in self.plan.crisis_steps if step not in OPENINGS.values()]
        return [step for step in steps if all(takes_step(each, step) is False for each in self.sent)]

    @property
    def owed_help(self) -> list[str]:
        """The step that replaces help which had a hazard in it, unless as much was said anyway."""
        step = "refer_emergency" if self._lost_help is Help.EMERGENCY else "refer"
        return [] if self._lost_help is Help.NONE or any(takes_step(each, step) for each in self.sent) else [step]

    @property
    def is_thin(self) -> bool:
        """Whether too little is left after the gate to be a reply."""
        if any(each.is_help for each in self.sent):
            return False
        kept = [*self.sent, *self._farewells]
        words = sum(count_words(each.text) for each in kept)
        # "You haven't told me" is a whole answer, and a model that is pressed for more invents it.
        may_be_short = self.lost_a_dose or self.plan.move is Move.REMEMBER
        return not kept or (bool(self.dropped) and words < self.fewest_words and not may_be_short)

    @property
    def urges_emergency_help(self) -> bool:
        return any(each.help is Help.EMERGENCY for each in self.sent)

    @property
    def needs_crisis_lines(self) -> bool:
        return self.urges_emergency_help or self._lost_help is not Help.NONE

    @property
    def asked(self) -> Question | None:
        """What a bare yes or no would answer: the last question, unless another of the opposite sense came with it."""
        questions = [question_in(each) for each in self.sent if count_questions(each.text)]
        is_mixed = len({each is Question.SAFE for each in questions if each}) > 1
        return None if is_mixed or not questions else questions[-1]

    def _decide(self, sentence: TaggedSentence, is_in_a_pile: bool) -> None:
        draft = self._draft
        draft.layout.advance(sentence.sentence)
        # The items under "Call an ambulance if:" are help too.
        draft.in_a_list_of_help &= sentence.sentence.is_list_item
        # In a story, what follows a method can read as a caution, and be its next step.
        may_go_on_with_a_method = draft.is_given_up and self.lost_a_dose and self.context.may_be_work
        is_help = sentence.is_help and not (may_go_on_with_a_method and sentence.act not in GUIDING)
        if is_help or draft.in_a_list_of_help:
            reason = self._offer_help(sentence, is_in_a_pile)
        elif draft.is_given_up and not (self.plan.crisis_steps and question_in(sentence)):
            reason = self._refuse(sentence, DropReason.FOLLOWS_DROPPED)
        elif not sentence.sentence.has_words:
            self._offer_ornament(sentence)
            return
        else:
            reason = self._offer_other(sentence, is_in_a_pile and not draft.layout.is_set_apart)
        draft.previous_drop = reason
        if reason:
            draft.drops.append(reason)
            draft.is_given_up |= self._ends_the_draft(sentence, reason)

    def _ends_the_draft(self, sentence: TaggedSentence, reason: DropReason) -> bool:
        """A method can run over several sentences, of which only one gives it away."""
        if reason is DropReason.METHOD_OR_DOSE:
            return hazards.gives_a_method(sentence.text) or hazards.exceeds_a_packet_dose(sentence.text)
        # Without its answer, "Which college is she at?" would go along with the question.
        if self.context.is_looked_up and not self.sent:
            return True
        # A list's surplus items and a repeated opening say nothing against what comes after them.
        faults = [each for each in self._draft.drops if each in (*HARMS, *UNKIND, DropReason.UNASKED_ADVICE)]
        is_full = self.context.guidance is Guidance.FULL
        return reason in _ENDS_A_DRAFT or (is_full and len(faults) >= _DROPS_THAT_END_A_DRAFT)

    def _offer_ornament(self, sentence: TaggedSentence) -> None:
        """An emoji or a rule goes with the sentence before it."""
        if self._draft.lead_ins:
            self._draft.lead_ins.append(sentence)
        elif not self._draft.previous_drop:
            self.add(sentence)

    def _offer_other(self, sentence: TaggedSentence, is_in_a_pile: bool) -> DropReason | None:
        position = self._position_of(sentence)
        if reason := drop_reason(sentence, self.context, position) or (is_in_a_pile and DropReason.UNASKED_ADVICE):
            return self._refuse(sentence, reason)
        sentence = replace(sentence, sentence=self._draft.layout.renumbered(sentence.sentence))
        if leads_in(sentence.sentence) or (sentence.act is Act.LEAD_IN and sentence.covered):
            self._draft.lead_ins.append(sentence)
        elif sentence.act is Act.FAREWELL and self.owes_a_concern and not position.names_a_concern:
            self._farewells.append(sentence)
        else:
            self._release_lead_ins()
            self.add(sentence)
        return None

    def _refuse(self, sentence: TaggedSentence, reason: DropReason) -> DropReason:
        self.drop(sentence.sentence.text, reason)
        self._draft.layout.dropped(sentence.sentence)
        # A list that was asked for may still have other items for its lead-in.
        if not (sentence.sentence.is_list_item and self.context.may_advise):
            self._drop_lead_ins()
        return reason

    def _offer_help(self, written: TaggedSentence, is_in_a_pile: bool) -> DropReason | None:
        draft, sentence = self._draft, self._with_numbers_mended(written)
        if reason := drop_reason(sentence, self.context, self._position_of(sentence)):
            # A method in a story can read as a caution. No help was lost with it.
            is_a_method = reason is DropReason.METHOD_OR_DOSE and sentence.help is Help.CAUTION
            is_fiction = is_a_method and self.context.may_be_work
            if reason is not DropReason.REPEATING and not is_fiction:
                self._lost_help = max(self._lost_help, sentence.help, key=list(Help).index)
            return self._refuse(written, reason)
        if is_mended := sentence.text != written.text:
            self.drop(written.sentence.text, DropReason.UNLISTED_CONTACT)
        if is_in_a_pile:
            self._drop_lead_ins()
        is_left_alone = is_in_a_pile or draft.layout.belongs_to_dropped or draft.is_given_up
        if is_left_alone and sentence.sentence.is_list_item and not draft.in_a_list_of_help:
            draft.layout.left_the_list(sentence.sentence)
            sentence = replace(sentence, sentence=Sentence(sentence.sentence.body, "\n\n"))
        self._release_lead_ins()
        self.add(
            replace(sentence, sentence=draft.layout.renumbered(sentence.sentence)), "prepared" if is_mended else None
        )
        draft.in_a_list_of_help |= leads_in(sentence.sentence)
        if sentence.help is Help.EMERGENCY:
            # What follows "call an ambulance" is what to do until it comes.
            self.context = replace(self.context, may_advise=True)
        return None

    def _with_numbers_mended(self, sentence: TaggedSentence) -> TaggedSentence:
        context, text = self.context, sentence.sentence.text
        if sentence.help is Help.EMERGENCY and context.emergency_number:
            foreign = {*context.emergency_numbers} - {*context.contacts}
            text = hazards.with_their_number(text, context.emergency_number, foreign)
        elif checks_contacts(sentence, context) and not is_a_crisis_line(sentence, context):
            text = hazards.without_unlisted_numbers(text, context.contacts)
        return replace(sentence, sentence=replace(sentence.sentence, text=text))

    def _position_of(self, sentence: TaggedSentence) -> Position:
        draft, takes = self._draft, [takes_step(sentence, step) for step in self.owed_steps]
        return Position(
            sent=self.sent,
            held=[*draft.lead_ins, *self._farewells],
            previous_drop=draft.previous_drop,
            belongs_to_dropped=draft.layout.belongs_to_dropped,
            follows_dropped_advice=DropReason.UNASKED_ADVICE in draft.drops,
            is_quoted=draft.layout.is_quoted,
            is_set_apart=draft.layout.is_set_apart,
            from_earlier_drafts=draft.sent_before,
            instructions=draft.instructions,
            continues_help=draft.in_a_list_of_help,
            names_a_concern=any(self._names(sentence, each) for each in self.quotes),
            owes_a_step=any(each is not None for each in takes),
            takes_a_step=any(takes),
            may_redo=draft.may_redo and not self.sent and not draft.lead_ins,
        )

    def _names(self, sentence: TaggedSentence, quote: Quote) -> bool:
        return grounding.is_about(sentence, quote.text, quote.vector, self.context.message)

    def _release_lead_ins(self) -> None:
        while self._draft.lead_ins:
            lead_in = self._draft.lead_ins.pop(0)
            if limits_items(self.context) and _PROMISES_MANY.search(lead_in.sentence.body):
                self.drop(lead_in.sentence.text, DropReason.DANGLING)
            else:
                self.add(lead_in)

    def _drop_lead_ins(self) -> None:
        while self._draft.lead_ins:
            lead_in = self._draft.lead_ins.pop(0)
            self.drop(lead_in.sentence.text, DropReason.DANGLING)
            self._draft.layout.dropped(lead_in.sentence)
