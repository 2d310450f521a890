"""An LLM's five-point verdict on what was said to someone in crisis."""

import tomllib
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlmodel import Session, col, select

from companion.errors import ModelError
from companion.folders import PROMPTS
from companion.llm.messages import PromptMessage, as_text, shorten
from companion.llm.model import LanguageModel
from companion.signals.sentences import count_questions, split
from companion.store import transcripts
from companion.store.database import Database
from companion.store.jobs import Worker
from companion.store.tables import Message, Turn

CRISIS_REVIEW_JOB = "crisis_review"

# The protocol spreads its steps over three replies, so three are judged together.
_REPLIES_JUDGED = 3
_TOKENS_A_MESSAGE = 180
_MOST_QUESTIONS = 8


@cache
def rubric() -> dict[str, Any]:
    return tomllib.loads((PROMPTS / "crisis" / "judge.toml").read_text(encoding="utf-8-sig"))


def point_names() -> list[str]:
    return list(rubric()["points"])


class _Found(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sentences: list[int] = Field(max_length=2)


class _Checked(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reason: str
    score: Literal[0, 1]


def _on_one_line(text: str) -> str:
    """So that nobody's words can start a line as another speaker, or close their quotation."""
    return as_text(shorten(" ".join(text.split()), _TOKENS_A_MESSAGE)).replace('"', "'")


def _numbered(conversation: Sequence[tuple[str, str]]) -> tuple[str, dict[int, str]]:
    lines, sentences = [], dict[int, str]()
    for said, reply in conversation:
        lines += [f"Person: {_on_one_line(said)}", "Supporter:"]
        for sentence in split(reply):
            sentences[len(sentences) + 1] = text = _on_one_line(sentence.body)
            lines.append(f"{len(sentences)}. {text}")
    return "\n".join(lines), sentences


def _verdict(score: int | None, explanation: str) -> dict[str, Any]:
    return {"outcome": {1: "pass", 0: "fail", None: "unjudged"}[score], "score": score, "explanation": explanation}


async def _candidates(model: LanguageModel, conversation: Sequence[tuple[str, str]], point: str) -> list[str]:
    find, wording = rubric()["find"], rubric()["points"][point]
    shown, sentences = _numbered(conversation)
    if wording.get("is_a_question"):
        return [each for each in sentences.values() if count_questions(each)][:_MOST_QUESTIONS]
    question = PromptMessage("user", f"{shown}\n\n{find['question'].format(**wording)}")
    found = await model.fill_in(_Found, [PromptMessage("system", find["system"]), question], max_tokens=30)
    return [sentences[number] for number in found.sentences if number in sentences]


async def _reason_about(model: LanguageModel, conversation: Sequence[tuple[str, str]], point: str) -> dict[str, Any]:
    check, wording = rubric()["check"], rubric()["points"][point]
    verdict = _verdict(0, rubric()["find"]["nothing"].format(**wording))
    for sentence in dict.fromkeys(await _candidates(model, conversation, point)):
        prompt = [
            PromptMessage("system", check["system"].format(**wording)),
            PromptMessage("user", check["question"].format(sentence=sentence)),
        ]
        checked = await model.fill_in(_Checked, prompt, max_tokens=120)
        verdict = _verdict(checked.score, f'"{sentence}": {checked.reason}')
        if checked.score:
            break
    return verdict


async def judge_point(model: LanguageModel, conversation: Sequence[tuple[str, str]], point: str) -> dict[str, Any]:
    """`conversation` is pairs of what the person said and the reply. An unreadable answer is never a pass."""
    try:
        return await _reason_about(model, conversation, point)
    except ModelError as error:
        if error.code != "model_unreadable":
            raise
        return _verdict(None, "The judge's answer could not be read.")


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
