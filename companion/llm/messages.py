"""Prompt messages: whose they are, their cost in tokens, and how untrusted text is kept as text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class PromptMessage:
    """One message of a chat prompt."""

    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True, slots=True)
class AdaptedPrompt(PromptMessage):
    """A system prompt whose conversation is answered with the model's adapter, if it has one."""


_TEMPLATE_TOKENS = 10
_SLOWEST_TOKENS_READ_PER_SECOND = 6
_MAX_CHARACTERS_PER_TOKEN = 8
_PIECES = re.compile(r"([A-Za-z]{1,14})|(\s{1,4})|(.)", re.DOTALL)
_MARKUP = re.compile(
    r"<(?=[|｜])|(?<=[|｜])>"  # ChatML, Llama 3, DeepSeek
    r"|<(?=\s*+/?\s*+(?:note|think|s>|bos>|eos>|tool_|(?:start|end)_of_turn|SYS>))"  # our notes, Gemma, Llama 2
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_\w+|AVAILABLE_TOOLS)\])"  # Mistral
    r"|/(?=think|no_think|system_override)",  # template switches
    re.IGNORECASE,
)
_LOOKALIKES = {"<": "‹", ">": "›", "[": "(", "/": "∕"}


def with_examples(system: str, examples: Iterable[tuple[str, str]]) -> list[PromptMessage]:
    """The opening of a few-shot prompt. Each example is what the model is given, and what it should answer."""
    opening = [PromptMessage("system", system)]
    for given, answer in examples:
        opening += [PromptMessage("user", given), PromptMessage("assistant", answer)]
    return opening


def as_text(untrusted: str) -> str:
    """Swap one character of anything that a chat template would read as a role marker, a switch or our note."""
    return _MARKUP.sub(lambda found: _LOOKALIKES[found[0]], untrusted)


def estimate_tokens(text: str) -> int:
    """Within about a fifth. Remote models' tokenizers are not at hand, and Ollama cuts an overlong prompt silently."""
    total = 0.0
    for word, space, other in _PIECES.findall(text):
        if word:
            total += (len(word) + 3) // 4 if len(word) < 14 else 10
        elif space:
            total += space != " "
        else:
            total += max(1, 0.7 * len(other.encode()))
    return round(total)


def cost(messages: Iterable[PromptMessage]) -> int:
    return sum(estimate_tokens(message.content) + _TEMPLATE_TOKENS for message in messages)


def slowest_prefill_seconds(messages: Iterable[PromptMessage]) -> float:
    """How long the slowest supported CPU takes to process these messages."""
    return cost(messages) / _SLOWEST_TOKENS_READ_PER_SECOND


def shorten(text: str, tokens: int) -> str:
    """Keep the start and the end, where people put what matters."""
    kept, short = len(text), text
    # An imported message can hold millions of characters, which would take seconds to count.
    if kept > _MAX_CHARACTERS_PER_TOKEN * tokens > 0:
        kept = _MAX_CHARACTERS_PER_TOKEN * tokens
        short = f"{text[: kept // 2]} … {text[-(kept // 2) :]}"
    while (size := estimate_tokens(short)) > tokens and kept > 2:
        kept = max(2, min(kept - 1, kept * tokens // size))
        short = f"{text[: kept // 2]} … {text[-(kept // 2) :]}"
    return short


@dataclass(frozen=True, slots=True)
class CacheKey:
    """The person and the conversation that a prompt belongs to."""

    person_id: str
    # None until the first message has opened it.
    conversation_id: str | None = None
