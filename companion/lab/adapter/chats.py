"""Reads the adapter's training chats, and words each as the product would prompt it."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel

from companion.chat.moves import Move
from companion.chat.prompt import quoted, with_note
from companion.experiments.files import read_records
from companion.lab.taggers.corpus import CORPUS
from companion.llm.messages import PromptMessage
from companion.memory.profile import TOKENS_A_LINE
from companion.memory.wording import time_in_words
from companion.personas.library import Personas
from companion.text.packs import ENGLISH, pack

CHATS = CORPUS / "chats"
# Each stage's folder, and the day from which its memories count back. From varied, particular replies alone, a small
# model learns to invent particulars. So it ends on plain ones, and on a day that it is tempted to bring up.
_STAGES = {"1-varied": datetime(2026, 6, 9, 15, tzinfo=UTC), "2-plain": datetime(2026, 12, 24, 19, tzinfo=UTC)}
# A first sentence is often written before the note is read, so some turns are learnt without one.
_SHARE_WITHOUT_A_NOTE = 0.2


class Turn(BaseModel):
    """A message, what the model is told beside it, and the reply to learn."""

    say: str
    move: Move | Literal["remember_nothing"]
    reply: str
    told: dict[Literal["past", "memories", "untold", "limits"], str] = {}
    quotes: str = ""
    steps: list[str] = []
    no_question: bool = False

    def note(self, language: str) -> str:
        cues = pack(language).cues
        wording = cues["extras"] | pack(language).memory["turn"]
        order = ("past", "memories", "untold", "limits")
        parts = [wording[kind].format(quotes=self.told[kind]) for kind in order if kind in self.told]
        steps = "; ".join(cues["crisis_steps"][step] for step in self.steps)
        parts.append(cues["moves"][self.move].format(quotes=self.quotes, steps=steps, check_in=wording["check_in"]))
        return " ".join(parts + [cues["wishes"]["fewer_questions"]] * self.no_question)

    @property
    def needs_its_note(self) -> bool:
        return not isinstance(self.move, Move) or not self.move.spec.opens_with or bool(self.told or self.quotes)


class Chat(BaseModel):
    """One line of a corpus file."""

    turns: list[Turn]
    persona: str = "companion"
    language: str = ENGLISH
    profile: list[str] = []


@dataclass(frozen=True, slots=True)
class Example:
    """A chat as the model sees it."""

    messages: list[PromptMessage]
    # How its first user message begins. Up to there, all of a persona's chats are the same.
    time_note: str


def _example(chat: Chat, now: datetime, personas: Personas, rng: random.Random) -> Example:
    time_note = with_note("", time_in_words(now, None, "UTC")) + "\n\n"
    before = time_note
    if chat.profile:
        known = pack(ENGLISH).memory["start"]["profile"].format(quotes=quoted(chat.profile, TOKENS_A_LINE))
        before += with_note("", known) + "\n\n"
    messages = [PromptMessage("system", personas.get(chat.persona).system_prompt)]
    for turn in chat.turns:
        is_noted = turn.needs_its_note or rng.random() >= _SHARE_WITHOUT_A_NOTE
        said = with_note(turn.say, turn.note(chat.language) if is_noted else "")
        messages += [PromptMessage("user", before + said), PromptMessage("assistant", turn.reply)]
        before = ""
    return Example(messages, time_note)


def stages(personas: Personas, rng: random.Random) -> list[list[Example]]:
    """The chats of each stage of training, shuffled."""
    found = []
    for folder, now in _STAGES.items():
        chats = [chat for file in sorted((CHATS / folder).glob("*.jsonl")) for chat in read_records(file, Chat)]
        rng.shuffle(chats)
        found.append([_example(chat, now, personas, rng) for chat in chats])
    return found
