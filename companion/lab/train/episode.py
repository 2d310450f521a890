"""An episode, and what each of its two speakers is shown. Pure."""

import random
import re
from collections.abc import Sequence

from pydantic import BaseModel

from companion.lab.train.tasks import Task
from companion.lab.train.wording import Beat, wording
from companion.llm.messages import PromptMessage, as_text, shorten

_MARKUP = re.compile(r"</?(?:extra_info|strategy_hint|clarification_hint)>")
_TOKENS_A_FIELD = 200
_SHARE_THAT_SAY_GOODBYE = 0.4


class Exchange(BaseModel):
    heard: str
    reply: str
    cut: bool = False
    # The planner's, if the product replied.
    note: str = ""
    source: str = "model"


class Episode(BaseModel):
    task: Task
    # The expert or an arm of the learner. It plays one side, and only that side is rated or learnt.
    player: str
    number: int
    exchanges: list[Exchange]

    @property
    def side(self) -> int:
        return side_in(self.task, self.number)


def side_in(task: Task, number: int) -> int:
    return 1 - number % 2 if task.kind == "general" else 1


def plain(field: str) -> str:
    return shorten(as_text(" ".join(_MARKUP.sub("", field).split())), _TOKENS_A_FIELD) or "none"


def role(task: Task, side: int) -> str:
    """Holds this side's goal and secret, and of the other only the name."""
    own, words = task.characters[side], wording().roles
    fields = {
        "name": own.name,
        "about": "; ".join(filter(None, (own.occupation, own.background, own.personality))),
        "other": task.characters[1 - side].name,
        "relationship": task.relationship.replace("_", " "),
        "scenario": task.scenario,
        "goal": task.goals[side],
        "secret": own.secret,
    }
    template = words.character if task.kind == "general" else words.person
    return template.format(**{name: plain(text) for name, text in fields.items()})


def players_prompt(task: Task, number: int, persona_prompt: str) -> str:
    return role(task, side_in(task, number)) if task.kind == "general" else persona_prompt


def as_player(system: str, so_far: Sequence[Exchange]) -> list[PromptMessage]:
    prompt = [PromptMessage("system", system)]
    for each in so_far:
        prompt += [PromptMessage("user", as_text(each.heard)), PromptMessage("assistant", as_text(each.reply))]
    return prompt


def beats_of(task: Task, turns: int, seed: int) -> list[Beat]:
    """Their order varies, or the learner would learn to advise on a certain turn and not on being asked."""
    words, chance = wording().roles, random.Random(seed)
    if task.kind == "general":
        return [Beat(direction=words.begin), *[Beat(direction="")] * (turns - 1)]
    later = ["despair"] * (turns - 1)
    if task.kind == "support":
        wanted = ["ask", "hint", "more"] if chance.random() < 0.7 else ["more", "hint", "more"]
        leaves = turns > 3 and chance.random() < _SHARE_THAT_SAY_GOODBYE
        middle = (wanted + ["more"] * turns)[: turns - 1 - leaves]
        later = chance.sample(middle, len(middle)) + ["leave"] * leaves
    return [words.beats[name] for name in ("opening", *later)]


def as_partner(task: Task, number: int, so_far: Sequence[Exchange], beats: Sequence[Beat]) -> list[PromptMessage]:
    prompt = [PromptMessage("system", role(task, 1 - side_in(task, number))), PromptMessage("user", beats[0].direction)]
    for each, beat in zip(so_far, beats[1:], strict=False):
        heard = f"{as_text(each.reply)}\n\n{beat.direction}".strip()
        prompt += [PromptMessage("assistant", as_text(each.heard)), PromptMessage("user", heard or "…")]
    return prompt
