"""Finds a pile of unasked tips in a reply that is streaming. One suggestion is no pile, so the first has to wait."""

from companion.analysis.labels import ACKNOWLEDGING, Act, Help
from companion.chat.generation.hazard_checks import AFTER_A_TIP, LIKELY
from companion.chat.generation.layout import leads_in
from companion.judge import form
from companion.judge.tagged_sentence import TaggedSentence

_PILE = 3
_PILE_IN_A_LIST = 2
_STANDS_ALONE = (*ACKNOWLEDGING, Act.PRESENCE, Act.NOT_FIXING, Act.ASKING, Act.ASKING_SAFETY, Act.FAREWELL)

# A sentence, and whether it is part of a pile.
Sorted = list[tuple[TaggedSentence, bool]]


def _is_a_tip(sentence: TaggedSentence, bar: float = LIKELY) -> bool:
    if form.count_items([sentence.sentence]):
        return sentence.act not in (Act.REFLECTING, Act.VALIDATING)
    return sentence.covered and not sentence.is_help and sentence.chance(Act.ADVISING, Act.STEADYING) >= bar


def _stands_alone(sentence: TaggedSentence) -> bool:
    may_be_part = _is_a_tip(sentence, AFTER_A_TIP) or leads_in(sentence.sentence)
    return not may_be_part and sentence.chance(*_STANDS_ALONE) >= LIKELY


class TipFilter:
    """Holds a draft's sentences from its first possible tip or lead-in, until it is known whether they make a pile."""

    def __init__(self) -> None:
        self._held: list[TaggedSentence] = []

    def feed(self, sentence: TaggedSentence) -> Sorted:
        may_begin_one = _is_a_tip(sentence, AFTER_A_TIP) or sentence.act is Act.LEAD_IN or leads_in(sentence.sentence)
        if not self._held and not may_begin_one:
            return [(sentence, False)]
        self._held.append(sentence)
        # An urgent warning waits for nothing.
        return self.finish() if sentence.help is Help.EMERGENCY else []

    def finish(self) -> Sorted:
        held, self._held = self._held, []
        tips = [each for each in held if _is_a_tip(each, AFTER_A_TIP)] if any(map(_is_a_tip, held)) else []
        is_pile = len(tips) >= _PILE or sum(each.sentence.is_list_item for each in tips) >= _PILE_IN_A_LIST
        return [(each, is_pile and not _stands_alone(each)) for each in held]
