"""What the training process is asked to do, and which tokens carry its loss."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from companion.errors import BadInput

# Begins each line that the process means for its parent.
REPORT = "report "
MOST_TOKENS = 1536

_NO_LOSS = -100


class Line(BaseModel):
    role: str
    content: str
    is_learnt: bool = False
    # Its end mark is not learnt, which would teach stopping in mid-sentence.
    is_cut: bool = False


Lesson = list[Line]


class Job(BaseModel):
    base: Path
    folder: Path
    # An adapter to go on training. Without one, a new one is made.
    starts_from: Path | None
    lessons: list[Lesson]
    seed: int
    epochs: int
    learning_rate: float
    rank: int
    batch: int
    # Recomputes activations, which takes a third longer.
    saves_memory: bool

    @property
    def outcome(self) -> Path:
        return self.folder / "outcome.json"

    @property
    def merged(self) -> Path:
        return self.folder / "merged"


def labelled(tokenizer: Any, lesson: Lesson) -> dict[str, list[int]] | None:
    """Only the learnt replies and their end marks have labels. None if none of them fits within `MOST_TOKENS`."""
    messages = [line.model_dump(include={"role", "content"}) for line in lesson]
    text, spans = tokenizer.apply_chat_template(messages, tokenize=False), []
    for at, line in enumerate(lesson):
        if line.is_learnt:
            before = tokenizer.apply_chat_template(messages[:at], tokenize=False, add_generation_prompt=True)
            if not text.startswith(
                upto_its_end := before + line.content + ("" if line.is_cut else tokenizer.eos_token)
            ):
                raise BadInput("The learner's chat template rewrites replies, so they cannot be found. Use a SmolLM.")
            spans.append((len(before), len(upto_its_end)))
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    tokens = list(zip(encoded["input_ids"], encoded["offset_mapping"], strict=True))[:MOST_TOKENS]
    spans = [(start, end) for start, end in spans if end <= tokens[-1][1][1]]
    if not spans:
        return None
    tokens = [(token, span) for token, span in tokens if span[0] < spans[-1][1]]
    labels = [token if any(start <= at < end for start, end in spans) else _NO_LOSS for token, (at, _) in tokens]
    return {"input_ids": [token for token, _ in tokens], "labels": labels}
