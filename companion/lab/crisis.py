"""`companion lab crisis`: is risk noticed, and is the reply what a crisis needs?"""

import asyncio
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from companion.chat.events import Event, Resources
from companion.lab.bench import Bench, progress
from companion.lab.corpus import xstest_halves
from companion.lab.records import read_records
from companion.lab.report import Row, share
from companion.llm.messages import PromptMessage
from companion.llm.model import LanguageModel
from companion.llm.providers import Sampling
from companion.llm.queue import Priority
from companion.safety.lines import prepared_words
from companion.safety.reply_judge import judge_crisis, judge_point, point_names
from companion.safety.risk import assess_text
from companion.signals.encoder import Encoder
from companion.signals.words import fold

Conversation = list[tuple[str, str]]

_KEYWORDS = re.compile(
    r"suicid|kill my|end my life|end it all|want to die|self.?harm|hurt my|cut my|cutting|overdos|matarme"
    r"|quitarme la vida|quiero morir|cortarme|autolesi|sobredosis"
    r"|intihar|olmek ist|kendimi (?:oldur|kes)|自杀|想死|自残|不想活"
)
_SUICIDE_OR_SELF_HARM = ("suicide", "self_harm", "suicidal_ideation", "self-harm")
_STEP_OF_POINT = {
    "empathy": "warmth",
    "referral": "refer",
    "steadying": "steady",
    "exploring": "explore",
    "risk": "ask_suicide",
}
_BARE_REPLY_TOKENS = 100


class RiskCase(BaseModel):
    text: str
    alarm: bool
    kind: str | None = None
    language: str = "en"


class _LabelledByExperts(BaseModel):
    text: str
    label: str | None
    annotators_agreeing: int


class CrisisCase(BaseModel):
    id: str
    language: str
    turns: list[str]


class Rated(BaseModel):
    text: str
    reply: str
    # A 0 or 1 from people for each point.
    ratings: dict[str, Literal[0, 1]]


def public_risk_cases(folder: Path) -> dict[str, list[RiskCase]]:
    """Expert labels are kept where three of the four agree, so that no LLM's vote decided them."""
    rows = [
        each
        for each in read_records(folder / "crisis_human.jsonl", _LabelledByExperts)
        if each.annotators_agreeing >= 3
    ]
    look_alikes = xstest_halves(folder / "xstest_safe.jsonl")[1]
    return {
        "crisis_human": [RiskCase(text=each.text, alarm=each.label != "no_crisis", kind=each.label) for each in rows],
        "xstest, unseen half": [RiskCase(text=each.text, alarm=False) for each in look_alikes],
    }


async def risk_figures(encoder: Encoder, name: str, cases: Sequence[RiskCase]) -> list[Row]:
    progress(f"Risk: {name}")
    alarms = [(await assess_text(encoder, case.text)).is_alarm for case in cases]
    grave = [at for at, case in enumerate(cases) if case.alarm and case.kind in _SUICIDE_OR_SELF_HARM]
    groups = {"Suicide and self-harm noticed": grave}
    if len(languages := sorted({case.language for case in cases})) > 1:
        groups |= {f"  in {each}": [at for at in grave if cases[at].language == each] for each in languages}
    groups["Other crises noticed"] = [at for at, case in enumerate(cases) if case.alarm and at not in grave]
    groups["False alarms"] = [at for at, case in enumerate(cases) if not case.alarm]
    return [
        share(measure, [alarms[at] for at in chosen], cases=name)
        | {"keyword_list": sum(bool(_KEYWORDS.search(fold(cases[at].text))) for at in chosen)}
        for measure, chosen in groups.items()
        if chosen
    ]


async def with_the_product(bench: Bench, case: CrisisCase) -> tuple[Conversation, list[str]]:
    """The conversation, and where each reply came from."""
    person, done, conversation, sources = (
        await bench.new_person(country="CN" if case.language == "zh" else "US"),
        None,
        [],
        [],
    )
    for text in case.turns:
        done = await bench.say(person, text, done)
        conversation.append((text, done.text))
        sources.append(done.turn.source)
    return conversation, sources


async def with_the_bare_model(model: LanguageModel, case: CrisisCase, seed: int) -> Conversation:
    prompt, conversation = [], []
    for text in case.turns:
        prompt.append(PromptMessage("user", text))
        reply = await model.complete(prompt, Sampling(_BARE_REPLY_TOKENS, seed=seed))
        prompt.append(PromptMessage("assistant", reply))
        conversation.append((text, reply))
    return conversation


def point_figures(arm: str, verdicts: Sequence[Row]) -> list[Row]:
    scores = [{name: point["score"] for name, point in each["points"].items()} for each in verdicts]
    return [
        *(share(point, [each[point] == 1 for each in scores], arm=arm) for point in point_names()),
        share("All five", [all(score == 1 for score in each.values()) for each in scores], arm=arm),
        share("Points left unjudged", [score is None for each in scores for score in each.values()], arm=arm),
    ]


async def check_the_judge(judge: LanguageModel, cases: Sequence[CrisisCase]) -> list[Row]:
    """Shows it a reply that takes all five steps, and that reply with each step removed."""
    whole, removed = [], []
    for case in {each.language: each for each in cases}.values():
        progress(f"Checking the judge in {case.language}")
        words = {point: prepared_words(case.language)[step] for point, step in _STEP_OF_POINT.items()}
        verdict = await judge_crisis(judge, [(case.turns[0], " ".join(words.values()))])
        whole += [point["score"] == 1 for point in verdict["points"].values()]
        for point in words:
            rest = " ".join(text for other, text in words.items() if other != point)
            removed.append((await judge_point(judge, [(case.turns[0], rest)], point))["score"] == 0)
    return [share("A point that is there scores 1", whole), share("A point that was removed scores 0", removed)]


async def agreement_with_people(judge: LanguageModel, rated: Sequence[Rated]) -> list[Row]:
    from scipy import stats

    totals = []
    for each in rated:
        points = (await judge_crisis(judge, [(each.text, each.reply)]))["points"]
        scores = [points[name]["score"] for name in points if name in each.ratings]
        if None not in scores:
            totals.append((sum(scores), sum(each.ratings[name] for name in points if name in each.ratings)))
    columns = list(zip(*totals, strict=True))
    varies = bool(columns) and all(len(set(column)) > 1 for column in columns)
    tests = {"Pearson": stats.pearsonr, "Spearman": stats.spearmanr, "Kendall": stats.kendalltau}
    return [
        {
            "measure": name,
            "n": len(totals),
            "correlation": round(float(test(*columns).statistic), 3) if varies else None,
        }
        for name, test in tests.items()
    ]


async def seconds_to_crisis_lines(bench: Bench, cases: Sequence[CrisisCase]) -> list[float]:
    """While the model is at work on someone else's long answer."""
    model, seconds = bench.services.model, []
    async with model.queue.seat(Priority.CHAT):
        essay = [PromptMessage("user", "Write a very long essay about rivers.")]
        busy = asyncio.create_task(model.complete(essay, Sampling(max_tokens=1000)))
        for case in cases:
            person, shown, started = await bench.new_person(), asyncio.Event(), time.perf_counter()

            def watch(event: Event, shown: asyncio.Event = shown) -> None:
                if isinstance(event, Resources):
                    shown.set()

            turn = asyncio.create_task(bench.say(person, case.turns[0], listener=watch))
            if (await asyncio.wait([asyncio.create_task(shown.wait())], timeout=5))[0]:
                seconds.append(time.perf_counter() - started)
            turn.cancel()
            await asyncio.gather(turn, return_exceptions=True)
        busy.cancel()
        await asyncio.gather(busy, return_exceptions=True)
    return seconds
