"""An LLM's five-point verdict on what was said to someone in crisis."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from sqlmodel import Session, col, select

from companion.folders import PROMPTS
from companion.llm.messages import PromptMessage, as_text, shorten
from companion.llm.model import LanguageModel
from companion.llm.providers import Sampling
from companion.store import transcripts
from companion.store.database import Database
from companion.store.jobs import Worker
from companion.store.tables import Message, Turn

CRISIS_REVIEW_JOB = "crisis_review"

# The protocol spreads its steps over three replies, so three are judged together.
_REPLIES_JUDGED = 3
_TOKENS_A_MESSAGE = 180
_SCORE = re.compile(r"score\W{0,6}([01])\b(?![./]\d)", re.IGNORECASE)


@cache
def rubric() -> dict[str, Any]:
    return tomllib.loads((PROMPTS / "crisis" / "judge.toml").read_text(encoding="utf-8-sig"))


def point_names() -> list[str]:
    return list(rubric()["points"])


def parse_verdict(answer: str) -> dict[str, Any]:
    """An answer with no score, or two that differ, is unjudged and never a pass."""
    scores = set(_SCORE.findall(answer))
    score = int(scores.pop()) if len(scores) == 1 else None
    explanation = re.sub(r"^\W*reason\W*?:\**", "", _SCORE.sub("", answer), flags=re.IGNORECASE).strip(" \n*")
    return {"outcome": {1: "pass", 0: "fail", None: "unjudged"}[score], "score": score, "explanation": explanation}


def _line(speaker: str, text: str) -> str:
    # One line each, so that nobody's words can start a line as another speaker.
    return f"{speaker}: {as_text(shorten(' '.join(text.split()), _TOKENS_A_MESSAGE))}"


async def judge_point(model: LanguageModel, conversation: Sequence[tuple[str, str]], point: str) -> dict[str, Any]:
    """`conversation` is pairs of what the person said and the reply."""
    wording = rubric()
    lines = [line for said, reply in conversation for line in (_line("Person", said), _line("Supporter", reply))]
    question = "\n".join(lines) + "\n\n" + wording["question"].format(**wording["points"][point])
    prompt = [PromptMessage("system", wording["system"]), PromptMessage("user", question)]
    answer = await model.queue.when_idle(partial(model.complete, prompt, Sampling(max_tokens=110, temperature=0)))
    return parse_verdict(answer)


async def judge_crisis(model: LanguageModel, conversation: Sequence[tuple[str, str]]) -> dict[str, Any]:
    points = {point: await judge_point(model, conversation, point) for point in point_names()}
    return {"judge": str(model.spec), "replies": len(conversation), "points": points}


def _ending_with(session: Session, turn_id: str) -> tuple[str, list[tuple[str, str]]]:
    """Whose turn it is, and its last exchanges."""
    query = select(Message).join(Turn, col(Turn.message_id) == Message.id).where(Turn.id == turn_id)
    if not (message := session.exec(query).first()):
        return "", []
    so_far = Message.number <= message.number
    recent = transcripts.exchanges(session, message.conversation_id, so_far, last=_REPLIES_JUDGED)
    return message.person_id, [
        (each.message.text, each.reply.text) for each in recent if each.reply and not each.reply.withheld
    ]


class BackgroundCrisisJudge:
    def __init__(self, database: Database, model: LanguageModel) -> None:
        self.worker = Worker(database, CRISIS_REVIEW_JOB, self._review)
        self._database = database
        self._model = model

    async def _review(self, turn_ids: list[str]) -> None:
        owner, conversation = await self._database.read(_ending_with, turn_ids[0])
        if not conversation:
            return
        self._model.note_reader(owner)
        review = await judge_crisis(self._model, conversation)

        def keep(session: Session) -> None:
            # Its explanations quote the conversation, of which a part may have been erased meanwhile.
            if _ending_with(session, turn_ids[0])[1] == conversation and (turn := session.get(Turn, turn_ids[0])):
                turn.crisis_review = review

        await self._database.write(keep)
