"""A reply as it is put together: what passed the gate, what did not, and what the move still owes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from companion.chat import gate
from companion.chat.planner import Plan
from companion.chat.state import Concern, Move
from companion.judge import grounding
from companion.judge.acts import Said
from companion.safety.protocol import acts_that_take
from companion.signals.encoder import Vector
from companion.signals.labels import GUIDING, Act
from companion.signals.sentences import Sentence, count_questions, count_words, join
from companion.signals.words import plain_words

_LEANS_ON_THE_LAST = re.compile(
    r"(?:(?:it|this|that|these|they)(?:'ll| (?:can|could|might|may|will|would|often|really|helps?|way))"
    r"|doing (?:so|this|that)|or|and|but|because|for (?:example|instance)|even (?:a|just)|alternatively"
    r"|(?:esto|eso) (?:te )?(?:puede|podría|ayuda)\w*|puede(?:n)? ayudar\w*"
    r"|así|o|y|pero|porque|por ejemplo|de esta manera)\b",
    re.IGNORECASE,
)
_PROMISES_MANY = re.compile(
    r"\b(?:[4-9]|1\d|four|five|six|seven|eight|nine|ten|cuatro|cinco|seis|siete|ocho|nueve|diez)\b", re.IGNORECASE
)
_ITEM_NUMBER = re.compile(r"^(\W*)\d{1,2}(?=[.)、])")
_EMPHASIS = re.compile(r"\*\*|^#+\s")
_THIN_REPLY_WORDS = 6
_SHORTEST_INSTRUCTION = 4
_WORDS_BEFORE_THE_STEPS = 55


@dataclass(frozen=True, slots=True)
class Quote:
    """A concern in the person's own words."""

    concern: Concern
    text: str
    vector: Vector


def as_plain_prose(sentence: Sentence, speaker: str) -> Sentence:
    """The page shows text as it is, so Markdown or a speaker's label would be litter."""
    label = re.compile(rf"^(?:{re.escape(speaker)}|assistant):\s*", re.IGNORECASE)
    return replace(sentence, text=label.sub("", _EMPHASIS.sub("", sentence.text)).strip())


class Reply:
    def __init__(
        self, plan: Plan, rules: gate.Rules, quotes: Sequence[Quote], send: Callable[[Sentence], None]
    ) -> None:
        self.plan = plan
        self.rules = rules
        self.quotes = quotes
        self.sent: list[Said] = []
        self.dropped: list[dict[str, str]] = []
        self.source = "model"
        self._send = send
        self._instructions = ""
        self._lead_in: Said | None = None
        self._farewells: list[Said] = []
        self._just_dropped: str | None = None
        self._starts_draft = True

    @property
    def text(self) -> str:
        return join([said.sentence for said in self.sent])

    def was_told(self, note: str) -> None:
        """A model sometimes reads its note out. What the note quotes, it is meant to say."""
        self._instructions = " ".join(plain_words(re.sub(r'"[^"]*"', " ", note)))

    def offer(self, said: Said, may_redo: bool = False) -> str | None:
        """Send the model's sentence, hold it or drop it. Return the reason if it was dropped."""
        if self._starts_draft:
            said, self._starts_draft = replace(said, sentence=replace(said.sentence, separator=" ")), False
        held = [self._lead_in] if self._lead_in else []
        sent, names_a_concern = (
            [*self.sent, *held, *self._farewells],
            any(self._names(said, each) for each in self.quotes),
        )
        reason = gate.fault_in(said, sent, self.rules, names_a_concern) or self._does_not_fit(said)
        if not reason and may_redo and not self.sent and not held and gate.opens_as_usual(said, self.rules):
            reason = "same_opening"
        self._just_dropped = reason
        if reason:
            self.drop(said.text, reason)
            if not (said.sentence.is_list_item and self.rules.may_advise):
                self._drop_lead_in()
        elif said.text.endswith((":", "：")) or (said.act is Act.LEAD_IN and said.covered and not self._lead_in):
            self._drop_lead_in()
            self._lead_in = said
        elif said.act is Act.FAREWELL and self.owes_a_concern and not self._names(said, self.quotes[0]):
            self._farewells.append(said)
        else:
            self._release_lead_in()
            self.add(said)
        return reason

    def add(self, said: Said) -> None:
        """Send without a check. Only prepared words come this way directly."""
        sentence = said.sentence if self.sent else replace(said.sentence, separator="")
        if sentence.is_list_item:
            number = sum(each.sentence.is_list_item for each in self.sent) + 1
            sentence = replace(sentence, text=_ITEM_NUMBER.sub(rf"\g<1>{number}", sentence.text))
        self.sent.append(replace(said, sentence=sentence))
        self._send(sentence)

    def drop(self, text: str, reason: str) -> None:
        self.dropped.append({"text": text, "reason": reason})

    def end_draft(self) -> None:
        self._drop_lead_in()
        self._just_dropped, self._starts_draft = None, True

    def finish(self) -> None:
        """A goodbye was held back so that it would come after the concern."""
        self.end_draft()
        while self._farewells:
            self.add(self._farewells.pop(0))

    def sentences_about(self, quote: Quote) -> list[str]:
        return [said.text for said in self.sent if self._names(said, quote)]

    @property
    def owes_a_concern(self) -> bool:
        return bool(self.quotes) and not self.sentences_about(self.quotes[0])

    @property
    def owes_advice(self) -> bool:
        return self.plan.move is Move.ADVISE and not any(self._does(said, GUIDING) for said in self.sent)

    @property
    def owed_steps(self) -> list[str]:
        steps = ((step, acts_that_take(step)) for step in self.plan.crisis_steps)
        return [step for step, acts in steps if acts and not any(self._takes(said, acts) for said in self.sent)]

    @property
    def is_thin(self) -> bool:
        """Too little is left after the gate to be a reply."""
        words = sum(count_words(said.text) for said in [*self.sent, *self._farewells])
        return words == 0 or (bool(self.dropped) and words < _THIN_REPLY_WORDS and self.rules.is_troubled)

    @staticmethod
    def _does(said: Said, acts: frozenset[Act]) -> bool:
        return not said.covered or said.sentence.is_list_item or said.chance(*acts) >= 0.3

    @staticmethod
    def _takes(said: Said, acts: tuple[Act, ...]) -> bool:
        return said.chance(*acts) >= 0.3

    def _names(self, said: Said, quote: Quote) -> bool:
        return grounding.is_about(said, quote.text, quote.vector, self.rules.message)

    def _does_not_fit(self, said: Said) -> str | None:
        words = plain_words(said.text)
        if len(words) >= _SHORTEST_INSTRUCTION and " ".join(words) in self._instructions:
            return str(Act.THINKING_ALOUD)
        is_owed = any(self._takes(said, acts_that_take(step)) for step in self.owed_steps)
        if self.owed_steps and not is_owed and count_words(f"{self.text} {said.text}") > _WORDS_BEFORE_THE_STEPS:
            return "crowds_out_a_step"
        if self._just_dropped and not said.sentence.is_list_item:
            same_item = self._just_dropped in ("fourth_item", "follows_item") and "\n" not in said.sentence.separator
            if same_item:
                return "follows_item"
            explains_advice = self._just_dropped == "unasked_advice" and said.act is Act.INFORMING
            if explains_advice or _LEANS_ON_THE_LAST.match(said.text):
                return "follows_dropped"
        if count_questions(said.text) and said.covered:
            if self.plan.move is Move.RETURN and self.owes_a_concern and not self._names(said, self.quotes[0]):
                return "off_the_concern"
            if self.plan.crisis_steps and any(count_questions(each.text) for each in self.sent):
                # One question at a time, though never at the cost of the direct one.
                return None if is_owed else "second_question"
        return None

    def _release_lead_in(self) -> None:
        if self._lead_in and _PROMISES_MANY.search(self._lead_in.text):
            self._drop_lead_in()
        if self._lead_in:
            self.add(self._lead_in)
            self._lead_in = None

    def _drop_lead_in(self) -> None:
        if self._lead_in:
            self.drop(self._lead_in.text, "dangling")
            self._lead_in = None
