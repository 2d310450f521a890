"""The LoRA adapter that teaches the default model to talk like a friend. `companion lab adapter` rebuilds it."""

from pathlib import Path

ADAPTED_MODEL = "HuggingFaceTB/SmolLM3-3B"
ADAPTER = Path(__file__).with_name("adapter.gguf")
# At full strength it keeps to its chats' phrases even where they make no sense.
STRENGTH = 0.7


def adapter_for(source: str) -> Path | None:
    """By name, since a GGUF file of the same architecture may be a fine-tune that the adapter would spoil."""
    return ADAPTER if source == ADAPTED_MODEL else None
