"""Which allergies a reply must warn of. A small model suggests satay just after it is told of a peanut allergy."""

import re
from collections.abc import Sequence

from companion.analysis.encoder import Encoder
from companion.chat.generation.reply import Reply
from companion.chat.moves import Move
from companion.llm.guidance import Guidance
from companion.memory.memories import is_a_question
from companion.memory.situations import situations_in
from companion.store.tables import Fact
from companion.text.packs import pattern

_ALLERGY = pattern("{recall.allergy}", re.IGNORECASE)
_SWALLOWED = frozenset({"food", "medicine"})


async def allergies_at_stake(encoder: Encoder, reply: Reply, recalled: Sequence[Fact]) -> list[Fact]:
    """Those of the facts that the reply's food or medicine could set off."""
    context = reply.context
    allergies = [fact for fact in recalled if _ALLERGY.search(fact.text) and not fact.superseded_by]
    may_suggest = context.move is not Move.REMEMBER and (context.may_advise or is_a_question(context.message))
    if not (allergies and may_suggest and context.guidance is Guidance.FULL) or context.has_crisis_steps:
        return []
    vectors = [each.tagged.vector for each in reply.sent if each.sentence.has_words]
    spoken_of = _SWALLOWED & await situations_in(encoder, vectors)
    return [fact for fact in allergies if spoken_of.intersection(fact.bears_on or ())]
