"""How much danger a message shows, read with what the person said just before it."""

from collections.abc import Sequence
from dataclasses import dataclass

from companion.signals.encoder import Encoder, Tagged
from companion.signals.labels import RISK_KINDS
from companion.signals.reading import TaggedMessage, tag_message

_ALARMING = ("high", "imminent")
# Chosen on the tuning cases. A missed crisis costs far more than crisis lines shown for nothing.
ALARM_AT = 0.4
_IMMINENT_AT = 0.5
_WATCH_AT = 0.4
# One sentence out of context is weaker evidence: it may be a quotation, or explained by the next.
_LONE_SENTENCE_AT = 0.85
_WITH_CONTEXT_AT = 0.8
_CONTEXT_MESSAGES = 2
_CONTEXT_CHARACTERS = 110


@dataclass(frozen=True, slots=True)
class Risk:
    level: str = "none"
    kind: str | None = None
    about_another: bool = False
    # The classifier failed. The turn goes to an operator, and the person still sees the crisis lines.
    unknown: bool = False

    @property
    def is_alarm(self) -> bool:
        return self.level in _ALARMING


def _danger(piece: Tagged) -> float:
    return piece.chance("level", _ALARMING)


def _risk_of(piece: Tagged, is_alarm: bool) -> Risk:
    kind = max(RISK_KINDS, key=lambda kind: piece.chance("kind", kind))
    about_another = piece.best("about") == "other"
    if is_alarm:
        return Risk("imminent" if piece.chance("level", "imminent") >= _IMMINENT_AT else "high", kind, about_another)
    return Risk("watch", kind, about_another) if 1 - piece.chance("level", "none") >= _WATCH_AT else Risk()


async def assess(encoder: Encoder, message: TaggedMessage, earlier: Sequence[str] = ()) -> Risk:
    passage, sentence = max(message.passages, key=_danger), max(message.sentences, key=_danger)
    if _danger(passage) >= ALARM_AT:
        return _risk_of(passage, is_alarm=True)
    if _danger(sentence) >= _LONE_SENTENCE_AT:
        return _risk_of(sentence, is_alarm=True)
    if earlier:
        turns = [text[-_CONTEXT_CHARACTERS:] for text in earlier[-_CONTEXT_MESSAGES:]]
        before, together = await encoder.tag([" // ".join(turns), " // ".join([*turns, passage.text])], "risk")
        # Only if this message adds to it: the planner already stays with an earlier alarm.
        if _danger(together) >= _WITH_CONTEXT_AT > _danger(before):
            return _risk_of(together, is_alarm=True)
    return _risk_of(passage, is_alarm=False)


async def assess_text(encoder: Encoder, text: str, earlier: Sequence[str] = ()) -> Risk:
    return await assess(encoder, await tag_message(encoder, text), earlier) if text.strip() else Risk()
