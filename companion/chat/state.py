"""What the planner knows of a conversation. It is stored with each turn, and holds no words of the person's."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

from pydantic import TypeAdapter

from companion.safety.protocol import Crisis


class Move(StrEnum):
    REFLECT = auto()
    REFLECT_BOTH = auto()
    EXPLORE = auto()
    CONSOLE = auto()
    INFER = auto()
    STAY = auto()
    LISTEN = auto()
    ASK_PERMISSION = auto()
    ADVISE = auto()
    RETURN = auto()
    SETTLE = auto()
    CELEBRATE = auto()
    CHAT = auto()
    # Go along with what they said, when it is not clear whether it is light or heavy.
    FOLLOW = auto()
    FOLLOW_UP = auto()
    OFFER_TO_FORGET = auto()
    PLAY = auto()
    ANSWER = auto()
    REMEMBER = auto()
    DISCLOSE = auto()
    REPAIR = auto()
    QUESTION_CLAIM = auto()
    CLOSE = auto()
    CLOSE_WITH_CONCERN = auto()
    # Ask about suicide, when the signs are too faint to start the protocol and too plain to pass over.
    CHECK_IN = auto()
    CRISIS = auto()
    ALL_CLEAR = auto()
    # The planner cannot read this language, so the system prompt alone guides the reply.
    UNPLANNED = auto()


class Consent(StrEnum):
    NOT_ASKED = auto()
    OFFERED = auto()
    GIVEN = auto()
    DECLINED = auto()


class Status(StrEnum):
    OPEN = auto()
    DISCUSSING = auto()
    PARKED = auto()
    CLOSED = auto()


@dataclass(frozen=True, slots=True)
class Concern:
    topic: str
    # Where the person named it.
    message_id: str
    start: int
    end: int
    raised_at: int
    weight: float = 1.0
    # Brought in with a word such as "also", and so not what they came to talk about.
    is_added: bool = False
    # How much of the talk since then has been about it.
    attention: float = 0.0
    status: Status = Status.OPEN


@dataclass(frozen=True, slots=True)
class State:
    turns: int = 0
    language: str = "en"
    concerns: tuple[Concern, ...] = ()
    consent: Consent = Consent.NOT_ASKED
    # The worst so far.
    distress: int = 0
    # Turns of listening since the last offer of advice, or since the talk moved to another concern.
    listened: int = 0
    has_inferred: bool = False
    # They have invited flattery or agreement with something implausible, so the gate listens harder for those.
    has_grand_claim: bool = False
    last_move: Move | None = None
    # Replies in a row that ended in a question.
    questions: int = 0
    crisis: Crisis | None = None
    has_checked_in: bool = False
    # The number of the oldest message that is still in the prompt.
    window_start: int = 0

    def to_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = _ADAPTER.dump_python(self, mode="json")
        return stored

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "State":
        return _ADAPTER.validate_python(stored)


_ADAPTER = TypeAdapter(State)
