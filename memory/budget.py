"""How much of memory a model is given."""

from dataclasses import dataclass

from companion.llm.guidance import Guidance

LARGE_CONTEXT = 8000
_CONTEXT_A_PROFILE_TOKEN, _MOST_PROFILE_TOKENS = 24, 700


@dataclass(frozen=True, slots=True)
class MemoryBudget:
    """Limits on what one turn's note holds of a person's past."""

    memories: int
    memories_when_asked: int
    tokens_a_memory: int
    tokens_when_asked: int
    # For "what do you know about me?"
    tokens_for_everything: int


# A CPU reads about 15 tokens a second, and a small model is derailed by what it does not need.
_SMALL = MemoryBudget(
    memories=2, memories_when_asked=4, tokens_a_memory=70, tokens_when_asked=330, tokens_for_everything=170
)
_LARGE = MemoryBudget(
    memories=4, memories_when_asked=10, tokens_a_memory=120, tokens_when_asked=1200, tokens_for_everything=900
)


def budget_for(guidance: Guidance, context_tokens: int) -> MemoryBudget:
    return _LARGE if guidance is Guidance.LIGHT and context_tokens >= LARGE_CONTEXT else _SMALL


def profile_tokens(context_tokens: int) -> int:
    return min(context_tokens // _CONTEXT_A_PROFILE_TOKEN, _MOST_PROFILE_TOKENS)
