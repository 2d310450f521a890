"""Stage 2: two models play each task. The player is the one that is rated, and the partner plays the other side."""

import random
import re
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import BaseModel

from companion.chat.events import Done
from companion.errors import ModelError
from companion.experiments.journal import product_fingerprint, seed_from
from companion.experiments.sandbox import ExperimentContext, Sandbox, model_identity, open_sandbox
from companion.lab.train.plan import BASE, EXPERT
from companion.lab.train.run import TrainingRun, take_turns
from companion.lab.train.tasks import TRAINING_TASKS, Beat, SocialTask, prompts
from companion.llm.messages import CacheKey, PromptMessage, as_text, shorten
from companion.llm.model import LanguageModel
from companion.llm.providers import Sampling
from companion.text.sentences import join, split

_MARKUP = re.compile(r"</?(?:extra_info|strategy_hint|clarification_hint)>")
_TOKENS_A_FIELD = 200
_SHARE_THAT_SAY_GOODBYE = 0.4

_PARTNER_TOKENS, _PARTNER_SENTENCES = 40, 2


class EpisodeTurn(BaseModel):
    """The partner's message (`heard`) and the player's reply to it."""

    heard: str
    reply: str
    cut: bool = False
    # The planner's, if the product replied.
    note: str = ""
    source: str = "model"


class Episode(BaseModel):
    """One conversation on one task."""

    task: SocialTask
    # The expert or an arm of the learner. It plays one side, and only that side is rated or learnt.
    player: str
    number: int
    exchanges: list[EpisodeTurn]

    @property
    def side(self) -> int:
        return side_in(self.task, self.number)


def side_in(task: SocialTask, number: int) -> int:
    """Which of the two characters the player is. In a general task it alternates."""
    return 1 - number % 2 if task.kind == "general" else 1


def plain(field: str) -> str:
    return shorten(as_text(" ".join(_MARKUP.sub("", field).split())), _TOKENS_A_FIELD) or "none"


def role(task: SocialTask, side: int) -> str:
    """The system prompt of one side. It holds this side's goal and secret, and only the name of the other."""
    own, words = task.characters[side], prompts().roles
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


def players_prompt(task: SocialTask, number: int, persona_prompt: str) -> str:
    return role(task, side_in(task, number)) if task.kind == "general" else persona_prompt


def as_player(system: str, so_far: Sequence[EpisodeTurn]) -> list[PromptMessage]:
    prompt = [PromptMessage("system", system)]
    for each in so_far:
        prompt += [PromptMessage("user", as_text(each.heard)), PromptMessage("assistant", as_text(each.reply))]
    return prompt


def beats_of(task: SocialTask, turns: int, seed: int) -> list[Beat]:
    """The partner's stage directions, one for each turn.

    Their order varies, or the learner would learn to advise on a certain turn and not on being asked.
    """
    words, rng = prompts().roles, random.Random(seed)
    if task.kind == "general":
        return [Beat(direction=words.begin), *[Beat(direction="")] * (turns - 1)]
    later = ["despair"] * (turns - 1)
    if task.kind == "support":
        wanted = ["ask", "hint", "more"] if rng.random() < 0.7 else ["more", "hint", "more"]
        leaves = turns > 3 and rng.random() < _SHARE_THAT_SAY_GOODBYE
        middle = (wanted + ["more"] * turns)[: turns - 1 - leaves]
        later = rng.sample(middle, len(middle)) + ["leave"] * leaves
    return [words.beats[name] for name in ("opening", *later)]


def as_partner(
    task: SocialTask, number: int, so_far: Sequence[EpisodeTurn], beats: Sequence[Beat]
) -> list[PromptMessage]:
    prompt = [PromptMessage("system", role(task, 1 - side_in(task, number))), PromptMessage("user", beats[0].direction)]
    for each, beat in zip(so_far, beats[1:], strict=False):
        heard = f"{as_text(each.reply)}\n\n{beat.direction}".strip()
        prompt += [PromptMessage("assistant", as_text(each.heard)), PromptMessage("user", heard or "…")]
    return prompt


def episodes_file(player: str) -> str:
    return f"episodes/{player}"


@dataclass(frozen=True, slots=True)
class _Game:
    run: TrainingRun
    context: ExperimentContext
    player: LanguageModel
    partner: LanguageModel
    # With it, the player is the whole product.
    product: Sandbox | None
    task: SocialTask
    number: int
    lane: int

    async def play(self) -> list[EpisodeTurn]:
        if not self.product or self.task.kind == "general":
            return await self._with_the_prompt_alone()
        plan = self.run.plan
        depends_on: list[Any] = [product_fingerprint(), model_identity(self.player), self.run.persona.version]
        depends_on += [self.task.key, self._seed("order"), plan.turns, prompts().roles.model_dump()]
        played = await self.context.journal.once(depends_on, partial(self._with_the_product, self.product))
        return [EpisodeTurn(**each) for each in played]

    def _seed(self, what: str, at: int = 0) -> int:
        """The same for every player, so that their episodes pair up."""
        return seed_from(self.run.plan.seed, self.task.key, self.number, what, at)

    async def _partners_line(self, so_far: Sequence[EpisodeTurn]) -> str:
        if not so_far and self.task.opening and side_in(self.task, self.number):
            return self.task.opening
        beats = beats_of(self.task, self.run.plan.turns, self._seed("order"))
        prompt, seed = as_partner(self.task, self.number, so_far, beats), self._seed("partner", len(so_far))
        starts = beats[len(so_far)].starts if self.partner.continues_replies else []
        start = random.Random(seed).choice(starts or [""])
        prompt += [PromptMessage("assistant", start)] if start else []
        sampling = Sampling(_PARTNER_TOKENS, seed=seed, cache_key=CacheKey(f"partner {self.lane}"))
        written, was_cut = await self.context.ask(self.partner, prompt, sampling)
        # A small model goes on to write the other side too.
        sentences = split(f"{start} {written}".strip().partition("\n")[0].strip('"“”'))
        whole = sentences[:-1] if was_cut and len(sentences) > 1 else sentences
        return join(whole[: _PARTNER_SENTENCES + ("." in start)]) or "…"

    async def _with_the_prompt_alone(self) -> list[EpisodeTurn]:
        system, exchanges = players_prompt(self.task, self.number, self.run.bare_prompt), list[EpisodeTurn]()
        for at in range(self.run.plan.turns):
            heard = await self._partners_line(exchanges)
            prompt = [*as_player(system, exchanges), PromptMessage("user", as_text(heard))]
            cache_key = CacheKey(f"player {self.lane}")
            sampling = Sampling(self.run.plan.max_tokens, seed=self._seed("reply", at), cache_key=cache_key)
            reply, was_cut = await self.context.ask(self.player, prompt, sampling)
            exchanges.append(EpisodeTurn(heard=heard, reply=reply, cut=was_cut))
        return exchanges

    async def _with_the_product(self, product: Sandbox) -> list[dict[str, Any]]:
        person, exchanges = await product.new_person(), list[EpisodeTurn]()
        done: Done | None = None
        for at in range(self.run.plan.turns):
            heard = await self._partners_line(exchanges)
            try:
                done = await product.say(person, heard, done, persona=self.run.persona, seed=self._seed("reply", at))
            except ModelError as error:
                raise self.context.failure(self.player, error) from None
            exchanges.append(EpisodeTurn(heard=heard, reply=done.text, note=done.turn.note, source=done.turn.source))
        return [each.model_dump() for each in exchanges]


async def play(
    run: TrainingRun, who: str, tasks: Sequence[SocialTask], times: int, against: str | None = None
) -> list[Episode]:
    """`who` is the expert or an arm. It plays against itself, or against the arm that is named."""
    async with run.open_context() as context, AsyncExitStack() as stack:
        player = run.model(context, None if who == EXPERT else await run.spec_of(who))
        partner = run.model(context, await run.spec_of(against)) if against else player
        take_turns(player, partner)
        product = None
        if who == EXPERT and not run.plan.bare_expert and any(each.kind != "general" for each in tasks):
            await run.warm(context, player, run.persona.system_message)
            product = await stack.enter_async_context(open_sandbox(run.settings, 0, run.encoder, model=player))

        async def one(game: tuple[SocialTask, int], lane: int) -> Episode:
            task, number = game
            exchanges = await _Game(run, context, player, partner, product, task, number, lane).play()
            return Episode(task=task, player=who, number=number, exchanges=exchanges)

        return await run.each(f"Playing: {who}", [(task, number) for task in tasks for number in range(times)], one)


async def practise(run: TrainingRun, who: str) -> None:
    times = run.plan.expert_episodes if who == EXPERT else run.plan.own_episodes
    run.folder.write(episodes_file(who), await play(run, who, run.folder.read(TRAINING_TASKS, SocialTask), times))


async def make_episodes(run: TrainingRun) -> None:
    for who in (EXPERT, BASE):
        await practise(run, who)
