"""The prompts in which the embedded model answers a question about the past.

In a conversation, a small model goes along with a false premise and cannot count days. Worked examples teach it both,
and cost nothing to read, since the engine keeps them on disk. They hold no persona and nobody's own words.
"""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

from companion.chat.generation.sums import result_of
from companion.chat.prompt import quoted, with_note
from companion.chat.recall import RecalledContext
from companion.llm.messages import PromptMessage, with_examples
from companion.text.packs import ENGLISH, pack, pattern
from companion.text.prompt_files import load_prompt

PERSONAL = "personal"
_TOKENS_A_QUOTE = 260
_NEEDS_WORKING = pattern("{recall.needs_working:whole}", re.IGNORECASE)


class Step(StrEnum):
    """A table of `prompts/memory/answers.toml`, with its own examples."""

    SORT = auto()
    RECALL = auto()
    WORK = auto()


def _wording() -> dict[str, Any]:
    return load_prompt("memory/answers.toml")


def _asking(question: str, note: str) -> str:
    return str(_wording()["question"]).format(note=note, question=question) if note else question


def _after_working(working: str) -> str:
    result = result_of(working)
    return with_note("", _wording()[Step.WORK]["result" if result else "reply"].format(result=result))


def opening(step: Step) -> list[PromptMessage]:
    examples = []
    for each in _wording()[step]["examples"]:
        examples.append((_asking(each["question"], each.get("note", "")), each["answer"]))
        examples += [(_after_working(each["answer"]), each["reply"])] if step is Step.WORK else []
    return with_examples(_wording()[step]["system"], examples)


@dataclass(frozen=True, slots=True)
class Lookup:
    """One question, with what was found for it."""

    question: str
    recalled: RecalledContext

    @property
    def needs_working(self) -> bool:
        """A small model follows a few like examples far better than many mixed ones, and cannot choose them itself."""
        found = self.recalled.found
        return bool(_NEEDS_WORKING.search(self.question) and (found.memories or found.said_here))

    @property
    def words_to_answer_in(self) -> str:
        """An answer may use the question's own words, apart from those that the person never used before."""
        found = self.recalled.found
        words = re.findall(r"\w+", self.question) if found.memories or found.replies else []
        return " ".join(each for each in words if each not in found.untold)

    def note(self, step: Step) -> str:
        words, found = pack(ENGLISH).memory["turn"], self.recalled.found
        parts = self._by_days_ago() if step is Step.WORK else self.recalled.evidence(ENGLISH)
        quotations = (("said_here", found.said_here), ("untold", found.untold))
        parts += [words[key].format(quotes=quoted(some, _TOKENS_A_QUOTE)) for key, some in quotations if some]
        return " ".join(parts) or words["nothing"]

    def _by_days_ago(self) -> list[str]:
        today, by_age = self.recalled.today, defaultdict[float, list[str]](list)
        for each in self.recalled.memories:
            by_age[(today - each.day).days if each.day else math.inf].append(each.as_told)

        def dated(age: float) -> str:
            key = {math.inf: "undated", 0: "today", 1: "a_day_ago"}.get(age, "days_ago" if age > 0 else "days_ahead")
            return str(_wording()[Step.WORK][key]).format(count=abs(age), quotes=quoted(by_age[age], _TOKENS_A_QUOTE))

        return [dated(age) for age in sorted(by_age, reverse=True)]

    def asking(self, step: Step) -> list[PromptMessage]:
        asked = _asking(self.question, "" if step is Step.SORT else self.note(step))
        return [*opening(step), PromptMessage("user", asked)]

    def after(self, working: str) -> list[PromptMessage]:
        more = [PromptMessage("assistant", working), PromptMessage("user", _after_working(working))]
        return self.asking(Step.WORK) + more

    def again(self) -> list[PromptMessage]:
        """After the gate has dropped all of an answer."""
        *opening, asked = self.asking(Step.RECALL)
        return [*opening, PromptMessage("user", with_note(asked.content, _wording()[Step.RECALL]["again"]))]
