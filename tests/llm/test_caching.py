"""What the real engine must read again, counted in tokens."""

import asyncio
import json

import pytest
from pydantic import BaseModel

from companion.llm.messages import CacheKey, PromptMessage
from companion.llm.providers import Sampling
from companion.llm.queue import Priority
from companion.store.tables import Turn
from tests.llm.common import SMALL_MODEL
from tests.support.history import add_fact, remember
from tests.support.server import RunningServer, wait_until

STORY = "My neighbour Quillfeather keeps bees on the roof, and last week they swarmed all over my washing."
# The template's words between one message and the next reply.
TEMPLATE_TOKENS = 10


@pytest.fixture(scope="module")
def server(encoder, small_gguf, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        cache = tmp_path_factory.mktemp("cache")
        patch.setattr("companion.llm.embedded.engine.model_cache", lambda: cache / "models")
        patch.setattr("companion.chat.background.warming._PERSONAS_READ_AT_THE_START", 0)
        patch.setattr("companion.chat.background.warming._SECONDS_BETWEEN_IDLE_READS", 3600)
        settings = {"model": f"local:{SMALL_MODEL}", "warm_conversations": 2}
        running = RunningServer(encoder, data=tmp_path_factory.mktemp("data"), **settings).start()
        yield running
        running.stop()


def opening(server):
    return [server.services.personas.get().system_message]


def usage_of(server, prompt, key):
    async def ask():
        model, usages = server.services.model, []
        async with model.queue.slot(Priority.CHAT):
            async for _ in model.stream(prompt, Sampling(1, 0, cache_key=key), usages.append):
                pass
        return usages[0]

    return server.run(ask())


def test_two_conversations_stay_read_through_other_work_and_neither_answers_for_a_third(server):
    class Form(BaseModel):
        sure: bool

    prompt = [*opening(server), PromptMessage("user", STORY)]
    ana, ben, cal = CacheKey("ana", "1"), CacheKey("ben", "2"), CacheKey("cal", "3")
    first = usage_of(server, prompt, ana)
    assert first.tokens_reused > 100, "the persona was read at the start"
    assert usage_of(server, prompt, ben).tokens_read == first.tokens_read

    server.run(server.services.model.structured_output(Form, [PromptMessage("user", "Are you sure?")], 30))
    assert [usage_of(server, prompt, each).tokens_read for each in (ana, ben)] == [1, 1]
    assert usage_of(server, prompt, cal).tokens_read == first.tokens_read


def test_erasure_drops_that_persons_cache_and_no_others(server):
    prompt = [*opening(server), PromptMessage("user", STORY)]
    dee, eli = CacheKey("dee", "1"), CacheKey("eli", "2")
    cold = [usage_of(server, prompt, each).tokens_read for each in (dee, eli)]
    server.services.model.prompt_cache.track("dee")

    server.run(server.services.model.prompt_cache.evict("dee"))

    assert [usage_of(server, prompt, each).tokens_read for each in (dee, eli)] == [cold[0], 1]


def test_only_the_persona_is_saved_and_a_damaged_copy_is_dropped(server):
    (saved,) = server.services.model.engine.saved_prompts.iterdir()
    whole = saved.read_bytes()
    saved.write_bytes(whole[:1000])
    try:
        usage = usage_of(server, [*opening(server), PromptMessage("user", "Hello")], CacheKey("fay", "1"))
        assert (usage.tokens_reused, saved.exists()) == (0, False)
    finally:
        saved.write_bytes(whole)


def test_interrupted_work_goes_on_from_what_it_had_read(server, monkeypatch):
    model, batches = server.services.model, []
    ask = model.engine.ask

    async def interrupted_once():
        two_read = asyncio.Event()

        async def counted(path, body):
            answer = await ask(path, body)
            if path == "/completion":
                batches.append(answer["timings"]["prompt_n"])
                if len(batches) == 2:
                    two_read.set()
            return answer

        monkeypatch.setattr(model.engine, "ask", counted)
        prompt = [PromptMessage("system", "Count."), PromptMessage("user", " one" * 100)]
        work = asyncio.create_task(model.queue.when_idle(lambda: model.classify(prompt)))
        await two_read.wait()
        async with model.queue.slot(Priority.CHAT):
            before = len(batches)
        await work
        return before

    assert server.run(interrupted_once()) == 2
    assert max(batches) <= model.engine.tokens_between_interruptions
    assert sum(batches) <= 100 + 2 * TEMPLATE_TOKENS


def tokens_of(server, frames):
    return server.run(server.services.database.read(lambda session: session.get(Turn, frames[-1]["turn"]))).reading[
        "tokens"
    ]


def has_read(server, text):
    slots = server.services.model.prompt_cache.current.slots._kept
    return not server.services.warmer._expected and any(text in str(each.prompt) for each in slots)


def test_a_draft_is_read_before_it_is_sent_and_is_stored_nowhere(server, monkeypatch):
    monkeypatch.setattr("companion.llm.embedded.prompt_cache._IN_USE_SECONDS", 0)
    sam = server.visitor("sam")
    persona = usage_of(server, [*opening(server), PromptMessage("user", "Hello")], CacheKey("gus", "1")).tokens_reused
    socket = sam.connect()

    socket.raw.send(json.dumps({"type": "draft", "text": STORY.removesuffix(" washing.")}))
    wait_until(lambda: has_read(server, "Quillfeather"))
    assert server.files_holding("Quillfeather") == []
    socket.send(STORY, off_record=True)

    assert tokens_of(server, socket.until())["reused"] >= persona + len(STORY.split())


def test_a_draft_for_another_persons_conversation_is_not_read(server, monkeypatch):
    monkeypatch.setattr("companion.llm.embedded.prompt_cache._IN_USE_SECONDS", 0)
    kim, lee = server.visitor("kim"), server.visitor("lee")
    kim.say("Good evening!", off_record=True)
    socket = lee.connect()

    socket.raw.send(json.dumps({"type": "draft", "text": "Intruding", "conversation": kim.conversation}))
    socket.raw.send("{}")
    assert socket.until()[-1]["code"] == "bad_frame"
    wait_until(lambda: not server.services.warmer._expected)

    assert not has_read(server, "Intruding")


def test_the_turn_after_a_compaction_finds_the_short_prompt_read(server, monkeypatch):
    async def summary(schema, *_):
        return schema(summary="They garden in Zanzibar.")

    # A model this small cannot be relied on to finish its JSON.
    monkeypatch.setattr(server.services.model, "complete_json", summary)
    monkeypatch.setattr("companion.chat.background.compaction.COMPACT_WHEN_FULLER_THAN", 0)
    monkeypatch.setattr("companion.chat.save_turn.COMPACT_WHEN_FULLER_THAN", 0)
    pat = server.visitor("pat")
    lines = [{"role": ("user", "assistant")[at % 2], "content": f"Day {at}: we dug and we hoed."} for at in range(8)]
    remember(pat, *lines, work="indexing")
    pat.conversation = pat.get("/api/conversations")["conversations"][0]["id"]
    pat.say("Good evening!")
    wait_until(lambda: server.files_holding("Zanzibar") and has_read(server, "Zanzibar"))
    wait_until(lambda: not server.services.model.queue.is_interruptible)
    (short,) = (
        len(each.tokens)
        for each in server.services.model.prompt_cache.current.slots._kept
        if "Zanzibar" in str(each.prompt)
    )

    assert tokens_of(server, pat.say("Good night!"))["reused"] == short


def test_a_paste_is_read_between_other_peoples_turns_and_only_once(server, monkeypatch):
    model, batches, paster = server.services.model, [], CacheKey("paster", "1")
    prompt = [*opening(server), PromptMessage("user", " one" * 60)]
    monkeypatch.setattr("companion.llm.embedded.prompt_cache._LONG_MESSAGE", 60)
    ask = model.engine.ask

    async def batches_before_another_turn():
        has_begun = asyncio.Event()

        async def counted(path, body):
            answer = await ask(path, body)
            if path == "/completion":
                batches.append(answer["timings"]["prompt_n"])
                has_begun.set()
            return answer

        monkeypatch.setattr(model.engine, "ask", counted)
        await model.prompt_cache.prefill_if_long(
            [*opening(server), PromptMessage("user", STORY)], CacheKey("brief", "1")
        )
        assert not batches
        reading = asyncio.create_task(model.prompt_cache.prefill_if_long(prompt, paster))
        await has_begun.wait()
        async with model.queue.slot(Priority.CHAT):
            before = len(batches)
        await reading
        return before

    assert server.run(batches_before_another_turn()) == 1
    assert sum(batches) >= 60
    assert usage_of(server, prompt, paster).tokens_read <= TEMPLATE_TOKENS


def test_jobs_that_take_turns_do_not_read_their_examples_again(server):
    model = server.services.model
    jobs = [
        [PromptMessage("system", task), PromptMessage("user", STORY), PromptMessage("assistant", answer)]
        for task, answer in (("Name the insect.", "Bees."), ("Name the person.", "Quillfeather."))
    ]
    before = set(model.engine.saved_prompts.iterdir())
    try:
        for job in jobs:
            server.run(model.prompt_cache.save_opening(job, Priority.BACKGROUND))

        for job in jobs:
            assert usage_of(server, [*job, PromptMessage("user", "Ants.")], None).tokens_read < 2 * TEMPLATE_TOKENS
    finally:
        for file in set(model.engine.saved_prompts.iterdir()) - before:
            file.unlink()


def test_a_profile_is_read_before_its_owner_comes_unless_that_would_displace_a_conversation(server, monkeypatch):
    ivy, warmer = server.visitor("ivy"), server.services.warmer
    add_fact(ivy, "My ferret is called Thistledown.")
    for name in ("jon", "kit"):
        usage_of(server, [*opening(server), PromptMessage("user", "Hello")], CacheKey(name, "1"))

    server.run(warmer.read_latest_profile())
    assert not has_read(server, "Thistledown")

    monkeypatch.setattr("companion.llm.embedded.prompt_cache._LEFT_SECONDS", 0)
    server.run(warmer.read_latest_profile())
    assert has_read(server, "Thistledown")
