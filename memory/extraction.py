"""Asks the LLM what lasting facts a message states, and how a new fact bears on an old one."""

import re
from itertools import pairwise
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from companion.analysis.encoder import Encoder, Tagged
from companion.analysis.questions import AssertionsAndQuestions, divide
from companion.llm.messages import PromptMessage, as_text, with_examples
from companion.llm.model import LanguageModel, Schema
from companion.llm.queue import Priority
from companion.memory.telling import telling_words, words_of
from companion.store.tables import Fact
from companion.text import language
from companion.text.packs import pattern, word_list
from companion.text.prompt_files import load_prompt
from companion.text.words import content_words, names_in, new_names, plain_words

_NAMES_THE_USER = frozenset(content_words(" ".join(word_list("facts.the_user"))))
_OWN = (*word_list("facts.the_user"), *word_list("facts.oneself"))
# With an article or none, and not "User's sister" or "la hermana del usuario".
_OF_THE_USER = re.compile(rf"(?:\w{{1,3}} )?(?:{'|'.join(word_list('facts.the_user'))}) ", re.IGNORECASE)
# Someone has one home and one main job, but any number of pets and tastes.
_ONE_AT_A_TIME = ("home", "work", "relationship")

_QUESTION_CHARACTERS = 120
_SHARE_SUPPORTED = 1 / 3
# A discarded fact's message can still be recalled, but only a fact warns against the wrong dinner.
_RELABELS_AT, _DISCARDS_AT, _DISCARDS_OF_HEALTH_AT = 0.7, 0.6, 0.95
# Most of what a small model files under these kinds is trivia, so there a little doubt is enough.
_MOSTLY_TRIVIA, _DISCARDS_OF_THOSE_AT = ("taste", "event", "other"), 0.35
_LASTING = ("weeks", "years")

_MARKS_A_CHANGE = pattern("{facts.change:whole}", re.IGNORECASE)
_MARKS_A_SECOND = pattern("{facts.second_one:whole}", re.IGNORECASE)


def _require_all(schema: dict[str, Any]) -> None:
    schema["required"] = list(schema["properties"])
    for field in schema["properties"].values():
        field.pop("default", None)


# One fact as the model returns it. A docstring would be sent to the model as part of the schema.
class Stated(BaseModel):
    # The schema asks for every field. A server that ignores it may leave out the last two.
    model_config = ConfigDict(extra="forbid", json_schema_extra=_require_all)

    about: str
    fact: str
    kind: Literal["home", "work", "relationship", "family", "pet", "health", "taste", "event", "other", "passing"]
    when: Literal["unclear", "past", "ongoing", "future"] = "unclear"
    # Asked apart from `kind`, where a small model picks a subject such as health for a bad day.
    matters_for: Literal["years", "weeks", "hours"] = "years"

    @property
    def lasts(self) -> bool:
        """An event to come takes hours, but matters until it is over."""
        is_awaited = self.kind == "event" and self.when == "future"
        return bool(self.fact.strip()) and self.kind != "passing" and (self.matters_for != "hours" or is_awaited)

    @property
    def is_passing_matter(self) -> bool:
        """A small model gives weeks to much that lasts, so it is not believed about who someone is or has."""
        return self.matters_for != "years" and (self.kind in ("event", "other", "taste") or self.when != "ongoing")

    @property
    def is_past(self) -> bool | None:
        return {"past": True, "future": False}.get(self.when)

    @property
    def subject(self) -> str:
        about = re.sub(r"^(?:the )?user['’]s ", "", self.about.strip().lower())[:40]
        return "self" if about in _OWN or not about else about


class _Extracted(BaseModel):
    model_config = ConfigDict(extra="forbid")

    facts: list[Stated] = Field(max_length=5)


class _Compared(BaseModel):
    model_config = ConfigDict(extra="forbid")

    relation: Literal["same", "replaces", "adds"]


class _Identified(BaseModel):
    model_config = ConfigDict(extra="forbid")

    answers: bool


class _Summarised(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra=_require_all)

    summary: str
    ask_next_time: str = ""


def wording(job: str) -> dict[str, Any]:
    return dict(load_prompt("memory/facts.toml")[job])


async def _after_examples(
    model: LanguageModel, system: str, examples: list[tuple[str, str]], given: str
) -> list[PromptMessage]:
    prompt = with_examples(system, examples)
    if cache := model.prompt_cache:
        # The jobs take turns in one slot, and a CPU needs half a minute to read one's examples again.
        await cache.save_opening(prompt, Priority.BACKGROUND)
    return [*prompt, PromptMessage("user", as_text(given))]


async def _ask(model: LanguageModel, job: str, schema: type[Schema], given: str, max_tokens: int) -> Schema:
    examples = [(each["given"], each["answer"]) for each in wording(job)["examples"]]
    prompt = await _after_examples(model, wording(job)["system"], examples, given)
    return await model.structured_output(schema, prompt, max_tokens)


def _copies_an_example(fact: str, passage: str) -> bool:
    """Whether it has two neighbouring words of an example's fact, one of them uncommon, and the message has neither."""
    answers = (_Extracted.model_validate_json(each["answer"]) for each in wording("extract")["examples"])
    pairs = {pair for answer in answers for each in answer.facts for pair in pairwise(content_words(each.fact))}
    said = {*content_words(passage), *_NAMES_THE_USER}
    copied = (pair for pair in pairwise(content_words(fact)) if pair in pairs and said.isdisjoint(pair))
    return any(map(telling_words(fact).intersection, copied))


def _rests_on(stated: Stated, passage: str, closeness: float) -> bool:
    """A small model sometimes repeats an example or embroiders. It may also translate, so meaning counts too."""
    if _copies_an_example(stated.fact, passage):
        return False
    claimed = set(content_words(stated.fact)) - _NAMES_THE_USER
    shared = claimed & set(content_words(passage))
    is_supported = bool(shared) and len(shared) >= _SHARE_SUPPORTED * len(claimed)
    return closeness >= 0.6 or (is_supported and not new_names(stated.fact, [passage, "User"]))


async def _is_asserted(encoder: Encoder, fact: str, divided: AssertionsAndQuestions) -> bool:
    """Whether it comes from what they said, and not from what they asked."""
    if not divided.questions:
        return True
    words = set(content_words(fact)) - _NAMES_THE_USER
    asserted, asked = (words & set(content_words(" ".join(part))) for part in (divided.assertions, divided.questions))
    if asserted or asked:
        return bool(asserted) and len(asserted - asked) >= len(asked - asserted)
    vector, *clauses = await encoder.embed([fact, *divided.assertions, *divided.questions])
    return max(range(len(clauses)), key=lambda at: float(clauses[at] @ vector)) < len(divided.assertions)


def _doubt_that_discards(stated: Stated, tagged: Tagged) -> float:
    if stated.kind == "health" and stated.matters_for == "years":
        return _DISCARDS_OF_HEALTH_AT
    is_slight = {stated.kind, tagged.best("fact_kind")} <= set(_MOSTLY_TRIVIA) and stated.when != "future"
    return _DISCARDS_OF_THOSE_AT if is_slight else _DISCARDS_AT


def _relabelled(stated: Stated, tagged: Tagged) -> Stated:
    """A small model words a fact well, but files a nurse's job under health, and a game's score under years."""
    # Only the model has read the message, and so knows a wish from a fact.
    if stated.kind == "passing" or tagged.chance("worth", "none") >= _doubt_that_discards(stated, tagged):
        return stated.model_copy(update={"kind": "passing"})
    kind = tagged.best("fact_kind")
    sure = {"kind": kind} if tagged.chance("fact_kind", kind) >= _RELABELS_AT else {}
    likelier = max(_LASTING, key=lambda length: tagged.chance("worth", length))
    # It says "hours" even of a death. That is overruled though the tagger cannot tell how long the fact will matter.
    if tagged.chance("worth", _LASTING if stated.matters_for == "hours" else likelier) >= _RELABELS_AT:
        sure["matters_for"] = likelier
    return stated.model_copy(update=sure)


async def facts_in(model: LanguageModel, encoder: Encoder, passage: str, *, is_small: bool) -> list[Stated]:
    divided = await divide(encoder, passage)
    if divided.questions and not any(map(content_words, divided.assertions)):
        return []
    # The model is shown the questions too, since one may say who "he" is.
    given = _in_its_language(passage)
    extracted = await _ask(model, "extract", _Extracted, given, max_tokens=450)
    found = extracted.facts
    if is_small and found:
        found = list(map(_relabelled, found, await encoder.tag([each.fact for each in found], "fact")))
    lasting = [each for each in found if each.lasts and not each.fact.rstrip().endswith(("?", "？"))]
    if not lasting:
        return []
    # The first to be stored takes an outdated fact's place, so it should be the one that says how things now stand.
    lasting.sort(key=lambda each: (each.is_passing_matter, each.when != "ongoing"))
    source, *vectors = await encoder.embed([passage, *(each.fact for each in lasting)])
    return [
        each
        for each, vector in zip(lasting, vectors, strict=True)
        if _rests_on(each, passage, float(source @ vector)) and await _is_asserted(encoder, each.fact, divided)
    ]


async def summary_of(model: LanguageModel, said: str) -> tuple[str, str]:
    """A summary of what someone said, and a question for next time. Either is empty if it is not faithful."""
    written = await _ask(model, "summarise_day", _Summarised, _in_its_language(said), max_tokens=160)
    summary, question = (" ".join(each.split()) for each in (written.summary, written.ask_next_time))
    known = set(content_words(said))

    def is_faithful(text: str) -> bool:
        return not new_names(text, [said, "User"]) and not known.isdisjoint(content_words(text))

    is_a_question = question.endswith(("?", "？")) and len(question) <= _QUESTION_CHARACTERS
    return summary if is_faithful(summary) else "", question if is_a_question and is_faithful(question) else ""


def _in_its_language(passage: str) -> str:
    spoken = language.detect(passage)
    if not spoken or spoken == "en":
        return passage
    return str(wording("extract")["in_language"]).format(passage=passage, language=language.NAMES[spoken])


def _differ_in_numbers(old: str, new: str) -> bool:
    return re.sub(r"\d+", "", old) == re.sub(r"\d+", "", new)


async def relation(model: LanguageModel, old: Fact, new: Fact, newer_words: str) -> str:
    """`same`, `replaces` or `adds`. A wrong answer can lose a fact, so the words or a second answer must agree."""
    if plain_words(old.text) == plain_words(new.text):
        return "same"
    question = wording("compare")["question"].format(old=old.text, new=new.text, words=" ".join(newer_words.split()))
    answer = (await _ask(model, "compare", _Compared, question, max_tokens=20)).relation
    if answer == "same":
        return answer if _may_repeat(old, new) else "adds"
    if answer == "adds" or _is_beside_a_health_fact(old, new, newer_words):
        return "adds"
    return answer if _shows_a_change(old, new, newer_words) or await _has_ended(model, old, newer_words) else "adds"


async def _has_ended(model: LanguageModel, old: Fact, newer_words: str) -> bool:
    if _MARKS_A_SECOND.search(newer_words):
        return False
    job = wording("recheck")
    examples = [(job["question"].format(**each), each["answer"]) for each in job["examples"]]
    question = job["question"].format(old=old.text, words=" ".join(newer_words.split()))
    prompt = await _after_examples(model, job["system"], examples, question)
    return plain_words((await model.queue.when_idle(lambda: model.classify(prompt))).text)[:1] == ["yes"]


def _may_repeat(old: Fact, new: Fact) -> bool:
    """Either may be the one that is dropped. Of health, even an everyday word such as "eggs" may be the point."""
    one, other = words_of(old.text), words_of(new.text)
    telling = one | other if "health" in (old.kind, new.kind) else telling_words(f"{old.text} {new.text}")
    return bool(one & other) and telling.isdisjoint(one ^ other)


def _is_beside_a_health_fact(old: Fact, new: Fact, newer_words: str) -> bool:
    return old.kind == "health" != new.kind and words_of(old.text).isdisjoint(words_of(f"{new.text} {newer_words}"))


def _shows_a_change(old: Fact, new: Fact, newer_words: str) -> bool:
    is_alike = (old.subject == "self") == (new.subject == "self")
    if not is_alike and not may_share_a_subject(old.text, new.text):
        return False
    is_single = old.kind in _ONE_AT_A_TIME or new.kind in _ONE_AT_A_TIME
    return is_single or marks_a_change(newer_words) or _differ_in_numbers(old.text, new.text)


def may_share_a_subject(one: str, other: str) -> bool:
    """By their words, since a small model says that "User lives with her sister" is about the sister."""
    are_the_users = all(_OF_THE_USER.match(each) for each in (one, other))
    names = {name for each in (one, other) for name in names_in(each) if name.lower() not in _OWN}
    return are_the_users or any(name in one and name in other for name in names)


def probe_for_the_one_before(stated: Stated, passage: str) -> str | None:
    """If this may be the person's new job or home, words to find the last one by."""
    is_main = stated.subject == "self" and not _MARKS_A_SECOND.search(passage)
    return str(wording("identify")[stated.kind]["probe"]) if is_main and stated.kind in ("work", "home") else None


async def gives_their(model: LanguageModel, kind: str, fact: str) -> bool:
    """Whether the fact says what their `work` or `home` is."""
    return await _answers(model, wording("identify")[kind]["question"], fact)


async def has_changed_their(model: LanguageModel, kind: str, passage: str) -> bool:
    """Whether they say that they have another `work` or `home` than before."""
    return await _answers(model, wording("identify")[kind]["change"], passage)


async def _answers(model: LanguageModel, question: str, fact: str) -> bool:
    asked = wording("identify")["question"].format(question=question, fact=fact)
    return (await _ask(model, "identify", _Identified, asked, max_tokens=12)).answers


def marks_a_change(text: str) -> bool:
    """Whether it has a word of change. Without one, the model is asked twice whether a fact has ended."""
    return _MARKS_A_CHANGE.search(text) is not None
