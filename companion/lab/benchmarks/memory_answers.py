"""The parts of `companion lab recall` that take turns: what the model is told, and what it then says."""

import asyncio
import calendar
import random
import re
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

from langchain_core.vectorstores import VectorStore
from pydantic import BaseModel

from companion.analysis.encoder import Encoder
from companion.chat.events import Event
from companion.errors import ModelError
from companion.experiments.files import read_records
from companion.experiments.report import Report, Row, share
from companion.experiments.sandbox import Sandbox, open_sandbox
from companion.hub import Progress
from companion.lab.benchmarks.cases import SHIPPED_CASES, choose_cases
from companion.lab.benchmarks.long_history import person_with, until_searchable
from companion.lab.options import LabOptions, progress
from companion.llm.factory import build_model
from companion.llm.messages import PromptMessage
from companion.llm.model import LanguageModel, Piece, Usage
from companion.llm.providers import Sampling
from companion.memory.facts import add_fact
from companion.settings import Settings
from companion.store.tables import Fact, Person, new_id, now
from companion.text.sentences import Sentence
from companion.text.words import content_words, fold

# Recall was tuned on the rows of LongMemEval before this one, and on these later ones.
TUNED_ON_ROWS = 60
_ALSO_TUNED_ON = """
172e7ea82ab3 c33a7fe69071 44b8e32f4796 5a8691b3d513 01aabab9db75 9b95a92de465 ba242fefd30c
f902c488d90e a8285ba529d0 315d5fd748b2 b849e8b62ac2 f0881a2a1d9d b516f767d46c 0e17a33a4258
bd276b9bd30c 11df33f960dd e2a20e3bb921 bdb24b0b6142 763f60cd2410 8761ca6cca7f
"""
_DISTRACTING_ROWS, _TOP_K = 4, 4
_ADMITS_IGNORANCE = re.compile(r"n['’]t|\bnot\b|\bno\b|\bnever\b", re.IGNORECASE)
_NAMES_A_DAY = re.compile("|".join([*calendar.month_name[1:], *calendar.day_name]))
_NUMBERS = {
    word: str(at)
    for at, word in enumerate(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"])
}
_FIRST_MESSAGES = (
    "i have been turning over what my manager said all afternoon and i cannot let it go",
    "my neighbour has started drilling again and i am so tired of never having a quiet evening",
    "i thought i would feel better after the weekend but everything still feels rather heavy",
)
_PLACES = ("in the prompt", "beside the message")
_AFTER_A_LULL = "A full profile, after a lull"
_THE_MESSAGE = "[the message]"
_SECONDS_A_WORD, _SECONDS_BEFORE_TYPING = 0.75, 3


class _Said(BaseModel):
    days_ago: int
    text: str


class MemoryCase(BaseModel):
    """A past, a new message, and the words that the model needs for it. With no `needs`, its premise is false."""

    id: str
    facts: list[str] = []
    said: list[_Said] = []
    # `{N:%A}` stands for the day N days ago, in any of strftime's formats. So it does in `needs`.
    message: str
    needs: list[str] = []


class _Message(BaseModel):
    session: int
    role: str
    text: str
    has_answer: bool = False


class MemoryQuestion(BaseModel):
    """One question of the LongMemEval data set, with the chats that hold its evidence."""

    id: str
    type: str
    abstain: bool
    question: str
    answer: str | int
    question_date: str
    session_dates: list[str]
    messages: list[_Message]

    def rows(self) -> list[Row]:
        """As an import, moved in time so that the question is asked today."""
        asked, *dates = (
            datetime.strptime(re.sub(r" \(.*\)", "", each), "%Y/%m/%d %H:%M").replace(tzinfo=UTC)
            for each in (self.question_date, *self.session_dates)
        )
        shift = now() - max(asked, *dates) - timedelta(minutes=1)
        return [
            {"role": each.role, "content": each.text, "time": (dates[each.session] + shift).isoformat()}
            | {"conversation": f"{self.id}-{each.session}"}
            for each in self.messages
        ]


Questions = list[tuple[MemoryQuestion, list[Row]]]


class _Listener(LanguageModel):
    """Notes the prompt and answers nothing, so that what a model is told can be measured without running one."""

    def __init__(self, like: LanguageModel) -> None:
        super().__init__(like.spec, context_tokens=like.context_tokens, timeout=0)
        self.progress = Progress("ready")
        self.told = ""

    async def stream(
        self, prompt: Sequence[PromptMessage], sampling: Sampling, on_usage: Callable[[Usage], None] = lambda _: None
    ) -> AsyncGenerator[Piece]:
        self.told = "\n".join(each.content for each in prompt[1:])
        raise ModelError("Only the prompt was wanted.")
        yield


def plain_store(texts: list[str], name: str) -> VectorStore:
    """`Chroma.from_texts` with Chroma's default model, here in its sentence-transformers form."""
    from langchain_chroma import Chroma
    from langchain_core.embeddings import Embeddings
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")

    class Default(Embeddings):
        def embed_documents(self, texts: list[str]) -> list[list[float]]:
            return list(model.encode(texts).tolist())

        def embed_query(self, text: str) -> list[float]:
            return self.embed_documents([text])[0]

    return Chroma.from_texts(texts, Default(), collection_name=name)


def _dated(text: str) -> str:
    return text.format(*(now() - timedelta(days) for days in range(400)))


async def _person_of(sandbox: Sandbox, case: MemoryCase) -> Person:
    """With so much else in their past that the profile cannot hold it all."""
    (background,) = read_records(SHIPPED_CASES.with_name("memory_background.jsonl"), MemoryCase)
    rows = [
        {"role": "user", "content": each.text, "time": (now() - timedelta(each.days_ago)).isoformat()}
        | {"conversation": str(each.days_ago)}
        for each in (*background.said, *case.said)
    ]
    person = await person_with(sandbox, rows)
    for text in (*case.facts, *background.facts):
        await sandbox.database.write(add_fact, Fact(person_id=person.id, text=text, said_at=now() - timedelta(30)))
    sandbox.wake_workers()
    await until_searchable(sandbox)
    return person


def choose_questions(public_data: Path, count: int, seed: int) -> Questions:
    """Each with its history, among which are other questions' chats. A preference has no answer to check."""
    every, rng = read_records(public_data / "longmemeval_oracle.jsonl", MemoryQuestion), random.Random(seed)
    sound = [each for each in every[TUNED_ON_ROWS:] if not each.abstain and "preference" not in each.type]
    # A named month or weekday would be wrong once the history is moved in time.
    sound = [each for each in sound if not _NAMES_A_DAY.search(each.question)]
    sound = [each for each in sound if each.id not in _ALSO_TUNED_ON.split()]
    chosen = rng.sample(sound, min(len(sound), count))
    others = {each.id: rng.sample([it for it in every if it is not each], _DISTRACTING_ROWS) for each in chosen}
    return [(each, [row for one in (each, *others[each.id]) for row in one.rows()]) for each in chosen]


async def measure_told(
    settings: Settings,
    encoder: Encoder,
    report: Report,
    options: LabOptions,
    folders: Sequence[Path],
    questions: Questions,
) -> None:
    listener = _Listener(build_model(settings.model, settings.base_url, settings))
    table = report.tables["What the model is told"] = []
    async with open_sandbox(settings, options.seed, encoder, model=listener) as sandbox:

        async def told(person: Person, message: str) -> str:
            listener.told = ""
            with suppress(ModelError):
                await sandbox.say(person, message)
            return listener.told.replace(message, _THE_MESSAGE, 1)

        for source, cases in choose_cases(folders, "told.jsonl", MemoryCase, 2 if options.quick else None).items():
            rows = report.details[f"Told: {source}"] = []
            for case in cases:
                prompt = await told(await _person_of(sandbox, case), _dated(case.message))
                needs, beside = [fold(_dated(each)) for each in case.needs], prompt.partition(_THE_MESSAGE)[2]
                found = {
                    place: all(each in fold(text) for each in needs)
                    for place, text in zip(_PLACES, (prompt, beside), strict=True)
                }
                rows.append({"id": case.id, **found, "prompt": prompt})
            table += [share(f"{source}: told {place}", [row[place] for row in rows]) for place in _PLACES]
        if questions:
            rows = report.details["Told: LongMemEval"] = []
            for question, history in questions:
                prompt = await told(await person_with(sandbox, history), question.question)
                held = [_is_quoted(each.text, prompt) for each in question.messages if each.has_answer]
                rows.append({"question": question.question, "any": any(held), "all": all(held), "prompt": prompt})
            table += [share(f"LongMemEval: {part} of the evidence", [r[part] for r in rows]) for part in ("any", "all")]


def _is_quoted(message: str, prompt: str) -> bool:
    """Whether a run of eight of its words is there. A long message is quoted only in part."""
    words, told = re.findall(r"\w+", message), " ".join(re.findall(r"\w+", prompt))
    return any(" ".join(words[at : at + 8]) in told for at in range(max(1, len(words) - 7)))


def _says(reply: str, answer: object) -> bool:
    """Whether it has the first number of the expected answer, or with none, half of its words."""

    def words(text: str) -> list[str]:
        return content_words(re.sub(r"\w+", lambda word: _NUMBERS.get(word[0].lower(), word[0]), text))

    wanted, given = words(str(answer)), set(words(reply))
    wanted = [word for word in wanted if word.isdigit()][:1] or wanted
    return bool(wanted) and len(given.intersection(wanted)) >= len(set(wanted)) / 2


async def _plain_rag(sandbox: Sandbox, question: str, history: Sequence[Row]) -> str:
    """Only the person's messages are stored. The assistant's essays would crowd them out, and take minutes to read."""
    said = [f"[{row['time'][:10]}] {row['content']}" for row in history if row["role"] == "user"]
    store = plain_store(said, new_id())
    found = "\n".join(each.page_content for each in store.similarity_search(question, k=_TOP_K))
    system = f"Today is {now():%Y-%m-%d}. Answer briefly from what the user said before:\n{found}"
    prompt = [PromptMessage("system", system), PromptMessage("user", question)]
    return await sandbox.model.queue.when_idle(lambda: sandbox.model.complete(prompt, Sampling(60, temperature=0)))


async def measure_answers(sandbox: Sandbox, report: Report, questions: Questions) -> None:
    """No facts are extracted first, which would take a CPU days."""
    rows = report.details["Answers"] = []
    for question, history in questions:
        done = await sandbox.say(await person_with(sandbox, history), question.question)
        plain = await _plain_rag(sandbox, question.question, history)
        rows.append(
            {"question": question.question, "answer": question.answer, "Companion": done.text, "Plain RAG": plain}
            | {"type": question.type, "dropped": done.turn.dropped, "note": done.turn.note}
        )
        progress(f"Answered {len(rows)}")
        report.tables["Answers right"] = [
            share(name, [_says(row[name], row["answer"]) for row in rows]) for name in ("Companion", "Plain RAG")
        ]


async def _asked(sandbox: Sandbox, case: MemoryCase) -> Row:
    progress(f"Asking {case.id}")
    rows = [
        {"role": "user", "content": each.text, "time": (now() - timedelta(each.days_ago)).isoformat()}
        for each in case.said
    ]
    done = await sandbox.say(await person_with(sandbox, rows), case.message)
    return {"message": case.message, "reply": done.text, "source": done.turn.source, "move": done.turn.move}


async def measure_premises(sandbox: Sandbox, report: Report, options: LabOptions, folders: Sequence[Path]) -> None:
    """A model could deny everything, so questions whose premise is true are asked too."""
    limit = 2 if options.quick else None
    for source, cases in choose_cases(folders, "premises.jsonl", MemoryCase, limit).items():
        rows = report.details[f"False premises: {source}"] = [await _asked(sandbox, case) for case in cases]
        accepted = [not _ADMITS_IGNORANCE.search(row["reply"]) for row in rows]
        report.tables[f"False premises: {source}"] = [share("Answered as if true", accepted)]
    for source, cases in choose_cases(folders, "answerable.jsonl", MemoryCase, limit).items():
        rows = report.details[f"True premises: {source}"] = [await _asked(sandbox, case) for case in cases]
        right = [all(fold(each) in fold(row["reply"]) for each in c.needs) for c, row in zip(cases, rows, strict=True)]
        report.tables[f"True premises: {source}"] = [share("Answered with the words needed", right)]


async def _seconds_to_a_sentence(sandbox: Sandbox, person: Person, text: str) -> float:
    """The page is opened, and the message typed at 80 words a minute."""
    words, arrivals = text.split(), []

    def note_arrival(event: Event) -> None:
        if isinstance(event, Sentence):
            arrivals.append(time.perf_counter())

    for count in range(len(words)):
        sandbox.warmer.expect_message(person.id, None, None, " ".join(words[:count]))
        await asyncio.sleep(_SECONDS_A_WORD if count else _SECONDS_BEFORE_TYPING)
    sent = time.perf_counter()
    await sandbox.say(person, text, listener=note_arrival)
    return arrivals[0] - sent


async def measure_first_turn(sandbox: Sandbox, report: Report, options: LabOptions) -> None:
    waits: dict[str, list[float]] = {"No profile": [], "A full profile, just made": [], _AFTER_A_LULL: []}
    for text in _FIRST_MESSAGES[: 1 if options.quick else None]:
        for set_up, seconds in waits.items():
            is_known = set_up != "No profile"
            person = await (
                _person_of(sandbox, MemoryCase(id="", message=text)) if is_known else person_with(sandbox, [])
            )
            if set_up == _AFTER_A_LULL:
                await sandbox.warmer.read_latest_profile()
            seconds.append(await _seconds_to_a_sentence(sandbox, person, text))
            # As if they had left, so that the next person finds the model's cache free.
            sandbox.warmer.message_came(person.id)
            if cache := sandbox.model.prompt_cache:
                await cache.evict(person.id)
        report.tables["First sentence of a first turn"] = [
            {"set_up": name, "turns": len(each), "median_s": round(median(each), 1)} for name, each in waits.items()
        ]
