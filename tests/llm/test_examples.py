"""Where the embedded model is shown worked examples in place of the conversation."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.chat.generation import crisis_examples, lookup
from companion.chat.generation.lookup import Step
from companion.chat.generation.sums import invents_a_number, result_of
from companion.llm.messages import PromptMessage
from companion.llm.providers import Sampling
from companion.text.sentences import split
from tests.llm.common import SMALL_MODEL
from tests.support.history import remember
from tests.support.server import RunningServer


@pytest.fixture(scope="module")
def server(encoder, small_gguf, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("companion.chat.background.warming._PERSONAS_READ_AT_THE_START", 0)
        running = RunningServer(encoder, data=tmp_path_factory.mktemp("data"), model=f"local:{SMALL_MODEL}").start()
        yield running
        running.stop()


@pytest.fixture
def script(server, monkeypatch):
    """Takes what the model will say, and returns the prompts that it is then given. The examples count as saved."""
    model, prompts, answers = server.services.model, [], []

    async def stream(prompt, sampling, on_usage=None):
        prompts.append(list(prompt))
        yield answers.pop(0)

    def will_say(*texts):
        answers[:], prompts[:] = texts, []
        return prompts

    monkeypatch.setattr(model, "stream", stream)
    monkeypatch.setattr(model.prompt_cache, "has_saved", lambda _: True)
    return will_say


def someone_who_said(server, name, *messages):
    visitor = server.visitor(name)
    remember(visitor, *messages, work="indexing")
    return visitor


def starts_with(prompt, opening):
    return prompt[: len(opening)] == opening


def test_the_sum_in_the_working_is_done_for_the_model_and_only_the_reply_is_sent(server, script):
    sam = someone_who_said(server, "sam", "The sofa was 640.", "I paid 215 for the armchair.", "The rug cost me 1,399.")
    prompts = script("Sofa 640, armchair 215, rug 1,399. Sum: 640 + 215 + 1,399", "You spent 2,254 altogether.")

    turn = sam.turn("Do you remember how much I spent on the sofa, the armchair and the rug altogether?")

    assert (turn["reply"], turn["dropped"], len(turn["memories"])) == ("You spent 2,254 altogether.", [], 3)
    assert starts_with(prompts[0], lookup.opening(Step.WORK))
    assert "That makes 2,254." in prompts[1][-1].content


def test_a_sum_with_an_invented_number_is_not_done(server, script):
    joe = someone_who_said(server, "joe", "My brother Al turned 41 today.")
    prompts = script("Al: 41. Me: 35. Sum: 41 - 35", "You haven't told me your own age.")

    turn = joe.turn("Do you remember how much older my brother is than me?")

    assert turn["reply"] == "You haven't told me your own age."
    assert starts_with(prompts[1], lookup.opening(Step.RECALL))


@pytest.mark.parametrize(
    ("working", "is_invented"),
    [("1,200 + 42", False), ("(63 - 14) / 7", False), ("200 - 4.5", False), ("63 - 30", True), ("120 + 14", True)],
)
def test_a_sum_may_use_numbers_that_were_told_in_words_and_factors(working, is_invented):
    told = "63 days ago: a $1,200 shed, forty-two bulbs at 4.50. 14 days ago: two hundred bricks."
    assert invents_a_number(f"Sum: {working}", told) is is_invented


def test_an_answer_that_is_invented_twice_becomes_the_fallback(server, script):
    kim = someone_who_said(server, "kim", "My cat Miso sleeps on the radiator.")
    prompts = script("Your dog is called Alf.", "Your dog is called Rex.")

    turn = kim.turn("Do you remember what my dog is called?")

    assert (turn["source"], [each["reason"] for each in turn["dropped"]]) == ("fallback", 2 * ["unsourced_memory"])
    assert all(starts_with(each, lookup.opening(Step.RECALL)) for each in prompts)


@pytest.mark.parametrize(
    ("name", "invented"),
    [
        ("ida", "You said the van is a lovely shade of green."),
        ("uma", "It was green, as you didn't like the red or silver ones."),
        ("eve", "You said the van is a lovely shade of green. Which shade was it?"),
    ],
)
def test_a_detail_that_was_never_told_is_dropped_with_all_that_follows_it(server, script, name, invented):
    visitor = someone_who_said(server, name, "picked up the new van today!")
    script(invented, "You haven't told me the colour.")
    assert visitor.turn("Do you remember what colour the van is?")["reply"] == "You haven't told me the colour."


def test_a_lookup_is_told_what_this_conversation_said_even_off_the_record(server, script):
    lee = server.visitor("lee")
    script("Good to hear about the ferret and the garden.", "Sounds busy.", "Sounds like a full house.")
    lee.say("We have a ferret called Quill.", off_record=True)

    prompts = script("Your ferret is called Quill.")
    assert lee.turn("Do you remember what my ferret is called?")["reply"] == "Your ferret is called Quill."
    assert starts_with(prompts[0], lookup.opening(Step.RECALL))
    assert "We have a ferret called Quill." in prompts[0][-1].content


@pytest.mark.parametrize(("kind", "is_looked_up"), [("personal", True), ("general", False)])
def test_a_question_that_names_someone_of_theirs_is_looked_up_only_if_it_is_personal(
    server, script, kind, is_looked_up
):
    ana = someone_who_said(server, kind, "Our spaniel Tilly had her teeth cleaned at the vet.")
    prompts = script(kind, "You haven't told me that.")

    ana.turn("how old is tilly?")

    assert starts_with(prompts[0], lookup.opening(Step.SORT))
    assert starts_with(prompts[1], lookup.opening(Step.RECALL)) == is_looked_up


def test_a_question_with_no_my_and_no_name_is_looked_up_if_it_is_near_to_what_they_said(server, script):
    ivo = someone_who_said(server, "ivo", "took the laptop in for a repair")
    prompts = script("personal", "You haven't told me that.")
    ivo.turn("how long did the laptop repair take?")
    assert starts_with(prompts[1], lookup.opening(Step.RECALL))


def test_a_question_whose_pronoun_points_within_it_is_looked_up_in_the_middle_of_a_conversation(server, script):
    noa = someone_who_said(server, "noa", "I had a row with my sister about the care home.")
    script(*3 * ["Hello, it is good to see you."])
    noa.say("Hello!")
    prompts = script(*2 * ["You haven't told me that."])
    noa.turn("remember when i went to lisbon? what did i say about it")
    assert starts_with(prompts[0], lookup.opening(Step.RECALL))


def test_a_crisis_reply_is_written_from_the_examples_and_their_last_words(server, script):
    eli = server.visitor("eli")
    asked = "Do you think you might try to end your life today?"
    prompts = script(
        f"I'm so sorry. Please call the crisis line on your screen. {asked}", *3 * ["It must hurt so much."]
    )
    eli.say("I want to kill myself")

    eli.say("not today")

    assert starts_with(prompts[-1], crisis_examples.opening())
    told = prompts[1][-1].content
    assert all(each in told for each in ("I want to kill myself", asked, "not today"))


def test_examples_that_are_not_on_disk_are_not_waited_for(server, script, monkeypatch):
    monkeypatch.setattr(server.services.model.prompt_cache, "has_saved", lambda _: False)
    prompts = script("You haven't told me.")

    server.visitor("fay").turn("Do you remember what my dog is called?")

    assert prompts[0][0] == server.services.personas.get().system_message


def test_the_real_engine_cannot_praise_or_turn_round_when_it_is_restrained(server):
    sampling = crisis_examples.restrained(Sampling(60, temperature=0))
    prompt = [PromptMessage("user", 'Repeat exactly: "Well done, but hurry. Great plan, but go on."')]

    free, held = (server.run(server.services.model.complete(prompt, each)) for each in (Sampling(60, 0), sampling))

    assert not free.startswith(sampling.sentence_starts)
    assert held and " but " not in held
    assert all(each.text.startswith(sampling.sentence_starts) for each in split(held)[:-1] or split(held))


def test_every_crisis_example_could_have_been_written_under_that_restraint():
    starts = crisis_examples.restrained(Sampling()).sentence_starts
    replies = [each.content for each in crisis_examples.opening() if each.role == "assistant"]
    assert [each.text for reply in replies for each in split(reply) if not each.text.startswith(starts)] == []


@given(st.lists(st.integers(0, 10**7), min_size=2, max_size=6))
def test_amounts_are_added_however_they_are_written(amounts):
    assert result_of("Sum: " + " + ".join(f"${each:,}" for each in amounts) + ".") == f"{sum(amounts):,}"


@given(st.text("0123456789+-*/()., $x\n", max_size=200))
def test_any_working_gives_a_number_or_nothing(text):
    result = result_of(f"Sum:{text}")
    assert result is None or float(result.replace(",", "")) >= 0
