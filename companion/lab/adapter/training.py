"""Trains the adapter for one pass over the chats. A persona's prompt is most of each chat, so it is read only once."""

import copy
import random
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from transformers.models.auto.tokenization_auto import AutoTokenizer

from companion.errors import BadInput, SetupError
from companion.lab.adapter.chats import CHATS, Example, stages
from companion.lab.adapter.network import save_adapter, with_an_adapter
from companion.lab.options import LabOptions, progress
from companion.llm.embedded.adapter import ADAPTED_MODEL, ADAPTER
from companion.llm.embedded.convert import SMOLLM3_TEMPLATE
from companion.llm.embedded.prepare import fetch_weights
from companion.personas.library import Personas
from companion.settings import Settings

_TOKENS_A_STEP = 260
_LEARNING_RATE, _WARM_UP_STEPS = 3.5e-4, 4
# The adapter changes how the persona's prompt is read, but slowly.
_STEPS_BETWEEN_READINGS = 16
_QUICK_CHATS = 2
_UNSCORED = -100


@dataclass(frozen=True, slots=True)
class _Tokens:
    """A chat's tokens. `labels` has those of its replies, and holds a place for the others."""

    shared: tuple[int, ...]
    own: list[int]
    labels: list[int]


def _tokenise(tokenizer: Any, example: Example) -> _Tokens:
    def render(count: int, *, asking: bool = False) -> str:
        messages = [*map(asdict, example.messages[:count])]
        options = {"chat_template": SMOLLM3_TEMPLATE, "tokenize": False, "add_generation_prompt": asking}
        return str(tokenizer.apply_chat_template(messages, **options))

    text = render(len(example.messages)).rstrip("\n")
    replies = [
        range(len(render(at, asking=True)), len(render(at + 1).rstrip("\n")))
        for at in range(2, len(example.messages), 2)
    ]
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    tokens, starts = encoded["input_ids"], [start for start, _ in encoded["offset_mapping"]]
    labels = [
        token if any(start in reply for reply in replies) else _UNSCORED
        for token, start in zip(tokens, starts, strict=True)
    ]
    shared = sum(start < text.index(example.time_note) + len(example.time_note) for start in starts)
    return _Tokens(tuple(tokens[:shared]), tokens[shared:], labels[shared:])


def _batches(chats: Sequence[_Tokens]) -> Iterator[list[_Tokens]]:
    filling: dict[tuple[int, ...], list[_Tokens]] = {}
    for chat in chats:
        batch = filling.setdefault(chat.shared, [])
        batch.append(chat)
        if sum(len(each.own) for each in batch) >= _TOKENS_A_STEP:
            yield filling.pop(chat.shared)
    yield from filling.values()


def _loss(model: Any, shared: Any, batch: Sequence[_Tokens]) -> torch.Tensor:
    """The chats are packed in one row. Each sees the shared start, whose cache is given, and itself."""
    start = len(batch[0].shared)
    chat = torch.tensor([number for number, each in enumerate(batch) for _ in each.own])
    own = (chat[:, None] == chat).tril()
    hidden = model.model(
        input_ids=torch.tensor([[token for each in batch for token in each.own]]),
        position_ids=torch.cat([torch.arange(len(each.own)) + start for each in batch])[None],
        attention_mask=torch.cat([own.new_ones(len(own), start), own], 1)[None, None],
        cache=copy.deepcopy(shared),
    ).last_hidden_state[0, :-1]
    labels = torch.tensor([label for each in batch for label in each.labels])[1:]
    return torch.nn.functional.cross_entropy(model.lm_head(hidden[labels != _UNSCORED]), labels[labels != _UNSCORED])


def train(folder: Path, chats_by_stage: Sequence[Sequence[Example]], into: Path) -> list[list[float]]:
    """Write the adapter, and return each step's loss. That is on chats not yet seen, as there is only one pass."""
    tokenizer, model = AutoTokenizer.from_pretrained(folder), with_an_adapter(folder)
    losses = [_fit(model, [*_batches([_tokenise(tokenizer, chat) for chat in chats])]) for chats in chats_by_stage]
    save_adapter(model, into)
    return losses


def _fit(model: Any, batches: Sequence[Sequence[_Tokens]]) -> list[float]:
    learning = [each for each in model.parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(learning, _LEARNING_RATE, betas=(0.8, 0.98), weight_decay=0)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / _WARM_UP_STEPS, 1 - step / len(batches))
    )
    losses: list[float] = []
    for first in range(0, len(batches), _STEPS_BETWEEN_READINGS):
        some = batches[first : first + _STEPS_BETWEEN_READINGS]
        with torch.no_grad():
            read = {
                start: model.model(input_ids=torch.tensor([start]), use_cache=True).cache
                for start in {batch[0].shared for batch in some}
            }
        for batch in some:
            loss = _loss(model, read[batch[0].shared], batch)
            loss.backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(learning, 1)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            losses.append(loss.item())
            progress(f"Step {len(losses)} of {len(batches)}: loss {losses[-1]:.2f}")
    return losses


async def rebuild_adapter(settings: Settings, options: LabOptions, *, install: bool) -> None:
    if not CHATS.is_dir():
        raise SetupError("The training chats are not installed. Run `companion lab adapter` from a checkout.")
    if install and (options.quick or settings.model != f"local:{ADAPTED_MODEL}"):
        raise BadInput(f"Only a whole run on local:{ADAPTED_MODEL} can be installed.")
    if not settings.model.startswith("local:"):
        raise BadInput("An adapter can be trained only for a local: model.")
    with options.reporting("Adapter", settings.model) as report:
        folder = await fetch_weights(settings.model.removeprefix("local:"), options.on_progress)
        torch.manual_seed(options.seed)
        chats, into = stages(Personas.of(settings), random.Random(options.seed)), options.out / ADAPTER.name
        losses = train(folder, [each[: _QUICK_CHATS if options.quick else None] for each in chats], into)
        report.tables["Loss on replies not yet seen"] = [
            {"stage": number, "steps": len(each), "first step": round(each[0], 2), "mean": round(mean(each), 2)}
            for number, each in enumerate(losses, start=1)
        ]
        if install:
            shutil.copy(into, ADAPTER)
