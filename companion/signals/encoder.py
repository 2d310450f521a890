"""Embeds and tags text on a thread of its own."""

import asyncio
import gc
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from companion import hub
from companion.hub import Progress
from companion.signals import language
from companion.signals.batching import Batcher

if TYPE_CHECKING:
    from companion.signals.network import Network

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
WIDTH = 384
_FILES = (
    "modules.json",
    "config.json",
    "config_sentence_transformers.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "model.safetensors",
)
# Long work goes in parts, so that someone else's short message gets in between.
_TEXTS_AT_ONCE = 24
# A process has one network, however many encoders it makes, and only this thread touches it.
_thread = ThreadPoolExecutor(1, "encoder")

Vector = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Tagged:
    text: str
    vector: Vector
    scores: dict[str, dict[str, float]]

    def best(self, head: str) -> str:
        return max(self.scores[head], key=self.scores[head].__getitem__)

    def chance(self, head: str, labels: str | Iterable[str]) -> float:
        return sum(self.scores[head][label] for label in ([labels] if isinstance(labels, str) else labels))


async def fetch_encoder(report: hub.Report) -> Path:
    async with hub.exclusively(ENCODER):
        return await hub.fetch(ENCODER, _FILES, report)


class Encoder:
    def __init__(self) -> None:
        self.progress = Progress("loading", ENCODER)
        self._network: Network | None = None
        self.spare_cores: Callable[[], int] = lambda: 1
        self._loaded = asyncio.Event()
        self._batcher = Batcher(_thread, self._run, _TEXTS_AT_ONCE)

    async def load(self) -> None:
        if self._network:
            return
        folder = await fetch_encoder(lambda progress: setattr(self, "progress", progress))
        self.progress = Progress("loading", ENCODER)
        self._network = await asyncio.wrap_future(_thread.submit(load_network, folder))
        self.progress = Progress("ready")
        self._loaded.set()

    async def tag(self, texts: Sequence[str], *taggers: str) -> list[Tagged]:
        await self._loaded.wait()
        tagged: list[Tagged] = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            tagged += await asyncio.wrap_future(self._batcher.submit(texts[start : start + _TEXTS_AT_ONCE], taggers))
        return tagged

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        return [tagged.vector for tagged in await self.tag(texts)]

    def _run(self, texts: Sequence[str], taggers: Sequence[str]) -> list[Tagged]:
        assert self._network
        self._network.use_threads(self.spare_cores())
        return list(map(Tagged, texts, *self._network.run(texts, taggers)))


@cache
def load_network(folder: Path) -> "Network":
    # Nearly all that loading makes is kept, so collecting meanwhile finds nothing and takes a quarter of the time.
    gc.disable()
    try:
        from companion.signals.network import Network
        from companion.signals.tagger import WEIGHTS

        Network.use_threads(1)
        network = Network(folder)
        network.load_taggers(WEIGHTS)
        network.run(["warm up"], [])
        language.detect("warm up")
        # A full collection would otherwise walk all that torch has imported, and stall every request for a second.
        gc.freeze()
    finally:
        gc.enable()
    return network
