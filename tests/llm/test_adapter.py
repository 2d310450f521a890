"""An adapter is trained for a small real model, and served by the real engine."""

import asyncio
import random

import gguf
import pytest
import torch

from companion.lab.adapter.chats import stages
from companion.lab.adapter.training import train
from companion.llm.embedded.adapter import ADAPTER, adapter_for
from companion.llm.embedded.prepare import fetch_weights
from companion.llm.messages import AdaptedPrompt, CacheKey, PromptMessage
from companion.llm.providers import Sampling
from companion.llm.spec import ModelSpec
from companion.personas.library import Personas
from companion.settings import Settings
from tests.llm.common import SMALL_MODEL, ignore

SYSTEM = "You are a friend. You listen first, and you answer in two or three short, plain sentences."
SAID = PromptMessage("user", "my bike got stolen")


async def top_odds(model, system):
    return (await model.classify([system, SAID])).choices[0][1]


async def test_an_adapter_changes_only_conversations_and_their_saved_prompt_is_still_used(
    small_gguf, open_model, monkeypatch, tmp_path
):
    folder, adapter = await fetch_weights(SMALL_MODEL, ignore), tmp_path / "adapter.gguf"
    monkeypatch.setattr("companion.lab.adapter.training._TOKENS_A_STEP", 1)
    monkeypatch.setattr("companion.llm.embedded.engine.model_cache", lambda: tmp_path / "models")
    torch.manual_seed(0)
    chat = stages(Personas(), random.Random(0))[-1][0]
    (losses,) = await asyncio.to_thread(train, folder, [5 * [chat]], adapter)
    assert losses[-1] < 0.95 * losses[0]

    persona, plain = AdaptedPrompt("system", SYSTEM), PromptMessage("system", SYSTEM)
    without = await top_odds(await open_model(f"local:{SMALL_MODEL}", None), plain)
    monkeypatch.setattr("companion.llm.embedded.model.adapter_for", lambda _: adapter)
    model = await open_model(f"local:{SMALL_MODEL}", None)
    await model.warm([persona])

    assert await top_odds(model, plain) == pytest.approx(without, abs=0.01)
    usages = []
    async for _ in model.stream([persona, SAID], Sampling(1, cache_key=CacheKey("ana")), usages.append):
        pass
    assert usages[0].tokens_reused > len(SYSTEM.split())
    assert await top_odds(model, persona) != pytest.approx(without, abs=0.01)


def test_only_a_persona_that_asks_for_the_adapter_gets_it():
    kinds = {name: type(Personas().get(name).system_message) for name in ("companion", "flint")}
    assert kinds == {"companion": AdaptedPrompt, "flint": PromptMessage}


def test_the_default_model_has_the_shipped_adapter_and_a_file_of_ones_own_has_none():
    assert adapter_for(ModelSpec.parse(Settings.model_fields["model"].default).name) == ADAPTER
    assert adapter_for("~/models/SmolLM3-3B-tuned.gguf") is None
    reader = gguf.GGUFReader(ADAPTER)
    assert reader.fields["general.architecture"].contents() == "smollm3"
    assert all(tensor.data.any() for tensor in reader.tensors), "it was never trained"
