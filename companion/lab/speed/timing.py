"""What is said in every arm, and what is noted of each turn."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

_CASES = Path(__file__).parents[1] / "cases" / "speed.toml"


@dataclass(frozen=True, slots=True)
class Script:
    history: list[str]
    long: list[str]
    other: list[str]
    turns: int
    stored_messages: int

    @classmethod
    def load(cls, quick: bool) -> "Script":
        cases = tomllib.loads(_CASES.read_text(encoding="utf-8"))
        turns, long, stored = (3, 5, 200) if quick else (8, 60, 10_000)
        return cls(cases["history"], cases["conversation"][:long], cases["other"][:turns], turns, stored)

    @property
    def messages(self) -> list[str]:
        return self.long[: self.turns]


@dataclass(frozen=True, slots=True)
class Timed:
    """Times are seconds from the sending of the message."""

    said: str
    reply: str
    first_token: float | None
    first_sentence: float
    whole: float
    # Before the first sentence. Unknown for a server that does not tell.
    tokens_read: int | None = None
    tokens_reused: int | None = None
    # The product's alone.
    steps: dict[str, float] = field(default_factory=dict)
    move: str = ""
    memories: int = 0
