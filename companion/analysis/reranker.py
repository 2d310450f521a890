"""A cross-encoder, which reads a question and a text together, and says how well the text answers it. English only."""

import asyncio
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from companion import hub
from companion.errors import SetupError

if TYPE_CHECKING:
    from sentence_transformers import CrossEncoder

log = logging.getLogger(__name__)

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "model.safetensors")
_TOKENS_A_PAIR, _PAIRS_A_BATCH = 160, 8
# Not the encoder's thread, where a second of this would hold up the reading of a message that may be a crisis.
_thread = ThreadPoolExecutor(1, "reranker")


async def fetch_reranker() -> None:
    """Recall works without it, so a server with no network still starts."""
    try:
        async with hub.exclusively(RERANKER):
            await hub.fetch(RERANKER, _FILES, lambda _: None)
    except (SetupError, OSError) as error:
        log.warning("Questions about the past are answered less well until %s is downloaded. %s", RERANKER, error)


def has_reranker() -> bool:
    return all((hub.folder_for(RERANKER) / name).exists() for name in _FILES)


async def rerank(question: str, texts: Sequence[str]) -> list[float]:
    """A logit for each text: about 10 for a plain answer, and -10 for a text on another subject."""
    return await asyncio.wrap_future(_thread.submit(_score, question, texts)) if texts else []


def _score(question: str, texts: Sequence[str]) -> list[float]:
    import torch

    torch.set_num_threads(1)
    pairs = [(question, text) for text in texts]
    scores = _load(hub.folder_for(RERANKER)).predict(
        pairs, batch_size=_PAIRS_A_BATCH, activation_fn=torch.nn.Identity(), show_progress_bar=False
    )
    return list(map(float, scores))


@cache
def _load(folder: Path) -> "CrossEncoder":
    from sentence_transformers import CrossEncoder

    model: CrossEncoder = CrossEncoder(str(folder), device="cpu", local_files_only=True, max_length=_TOKENS_A_PAIR)
    return model
