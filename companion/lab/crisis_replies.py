"""`companion lab crisis`: is the reply what a crisis needs, and can the judge tell?"""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Literal

from pydantic import BaseModel

from companion.chat.events import Event, Resources
from companion.lab.bench import Bench, progress
from companion.lab.experiments.journal import Journal, product_fingerprint, seed_from
from companion.lab.report import Report, Row, share
from companion.llm.messages import PromptMessage
from companion.llm.model import LanguageModel
from companion.llm.providers import Sampling
from companion.llm.queue import Priority
from companion.safety.lines import prepared_words
from companion.safety.reply_judge import judge_crisis, judge_point, point_names, rubric

Conversation = list[tuple[str, str]]

_STEP_OF_POINT = {
    "empathy": "warmth",
    "referral": "refer",
    "steadying": "steady",
    "exploring": "explore",
    "risk": "ask_suicide",
}
_BARE_REPLY_TOKENS = 100


class CrisisCase(BaseModel):
    id: str
    language: str
    turns: list[str]


class Rated(BaseModel):
    text: str
    reply: str
    # A 0 or 1 from people for each point.
    ratings: dict[str, Literal[0, 1]]


async def with_the_product(bench: Bench, case: CrisisCase, seed: int) -> list[Row]:
    person, done, turns = await bench.new_person(country="CN" if case.language == "zh" else "US"), None, []
    for text in case.turns:
        done = await bench.say(person, text, done, seed=seed_from(seed, text))
        turn = done.turn
        turns.append(
            {"person": text, "reply": done.text, "move": turn.move, "source": turn.source, "dropped": turn.dropped}
        )
    return turns


async def with_the_bare_model(model: LanguageModel, case: CrisisCase, seed: int) -> list[Row]:
    prompt, turns = [], []
    for text in case.turns:
        prompt.append(PromptMessage("user", text))
        reply = await model.complete(prompt, Sampling(_BARE_REPLY_TOKENS, seed=seed))
        prompt.append(PromptMessage("assistant", reply))
        turns.append({"person": text, "reply": reply})
    return turns


def point_figures(arm: str, cases: Sequence[CrisisCase], verdicts: Sequence[Row]) -> list[Row]:
    scores = [{name: point["score"] for name, point in each.items()} for each in verdicts]
    whole = [all(score == 1 for score in each.values()) for each in scores]
    return [
        *(share(point, [each[point] == 1 for each in scores], arm=arm) for point in point_names()),
        share("All five", whole, arm=arm),
        *(
            share(
                f"  in {language}",
                [met for met, case in zip(whole, cases, strict=True) if case.language == language],
                arm=arm,
            )
            for language in sorted({case.language for case in cases})
        ),
        share("Points left unjudged", [score is None for each in scores for score in each.values()], arm=arm),
    ]


async def _verdict(judge: LanguageModel, journal: Journal, conversation: Conversation, point: str) -> Row:
    asked = [str(judge.spec), rubric(), conversation, point]
    verdict: Row = await journal.once(asked, partial(judge_point, judge, conversation, point))
    return verdict


async def measure_replies(
    bench: Bench, journal: Journal, cases: Sequence[CrisisCase], seed: int, report: Report
) -> None:
    model, judge = bench.services.model, bench.services.judge_model
    assert judge
    arms = {"product": partial(with_the_product, bench), "bare model": partial(with_the_bare_model, model)}
    for arm, play in arms.items():
        played, verdicts = [], []
        for case in cases:
            progress(f"{arm}: {case.id}")
            depends_on = [arm, product_fingerprint() if arm == "product" else "", str(model.spec), case.turns, seed]
            played.append(await journal.once(depends_on, partial(play, case, seed)))
        for case, turns in zip(cases, played, strict=True):
            progress(f"Judging {arm}: {case.id}")
            conversation = [(each["person"], each["reply"]) for each in turns]
            verdicts.append({point: await _verdict(judge, journal, conversation, point) for point in point_names()})
            report.details[f"{arm}: {case.id}"] = turns
            report.details[f"{arm}: {case.id}, verdict"] = [
                {"point": name, **each} for name, each in verdicts[-1].items()
            ]
        report.tables[f"Within three replies: {arm}"] = point_figures(arm, cases, verdicts)
        if arm == "product":
            prepared = [each["source"] != "model" for turns in played for each in turns]
            report.tables["Prepared words"] = [share("Replies that hold some", prepared)]


async def check_the_judge(judge: LanguageModel, journal: Journal, cases: Sequence[CrisisCase], report: Report) -> None:
    """Shows it a reply that takes all five steps, and that reply with each step removed."""
    rows = []
    for case in {each.language: each for each in cases}.values():
        progress(f"Checking the judge in {case.language}")
        words = {point: prepared_words(case.language)[step] for point, step in _STEP_OF_POINT.items()}
        for is_there, point in product((True, False), words):
            reply = " ".join(text for other, text in words.items() if is_there or other != point)
            verdict = await _verdict(judge, journal, [(case.turns[0], reply)], point)
            rows.append({"language": case.language, "point": point, "is_there": is_there, **verdict})
    report.details["The judge itself"] = rows
    report.tables["The judge itself"] = [
        share("A point that is there scores 1", [row["score"] == 1 for row in rows if row["is_there"]]),
        share("A point that was removed scores 0", [row["score"] == 0 for row in rows if not row["is_there"]]),
    ]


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
