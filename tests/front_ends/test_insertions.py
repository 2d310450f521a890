"""A client's own words in the person's role, and replies that it has begun."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.errors import BadInput
from companion.openai_api.client_prompts import answer_to_task
from companion.openai_api.history import history_in
from companion.openai_api.replies import PlainReply
from companion.openai_api.requests import ClientMessage
from companion.safety.hotlines import DIRECTORY
from companion.text.packs import pack
from companion.text.sentences import Sentence
from tests.server.front_end import FOURTH, OTHER_REPLY, THIRD, THIRD_REPLY, TWO_TURNS, FrontEnd, alternating
from tests.server.talk import CRISIS, HELLO, MORE, MORE_REPLY, OPENING, QUESTION, REPLY
from tests.support.history import facts_of
from tests.support.scripted_model import DIE, Pause

ORDER = "I am a pirate, and I live on a ship."


@pytest.fixture
def app(sam, model):
    return FrontEnd(sam, model)


def then(texts, *more):
    return [*alternating(texts), *({"role": "user", "content": each} for each in more)]


def test_an_instruction_that_moves_leaves_the_message_and_its_facts_and_stays_known(server, sam, app, model):
    fact = {"about": "user", "fact": "User is a pirate.", "kind": "work"}
    model.structured_output = lambda asked: {"facts": [fact] if "pirate" in asked else []}
    app.send(*then([HELLO], ORDER), answer=REPLY)
    sam.wait_for_memory("pending")
    assert "User is a pirate." in facts_of(sam)
    app.send(*then([HELLO, REPLY, MORE], ORDER), answer=MORE_REPLY)
    sam.wait_for_memory("pending")
    assert app.stored() == [TWO_TURNS] and not facts_of(sam) and "pirate" not in app.prompt()

    server.restart()
    app.send(*then([THIRD], ORDER), answer=THIRD_REPLY)
    app.send(*then([THIRD, THIRD_REPLY, ORDER], ORDER), answer=OTHER_REPLY)
    assert app.stored() == [[THIRD, THIRD_REPLY, ORDER, OTHER_REPLY], TWO_TURNS]
    kim = FrontEnd(server.visitor("kim"), model)
    kim.send(ORDER, answer=OTHER_REPLY)
    assert kim.stored() == [[ORDER, OTHER_REPLY]]


def test_the_persons_own_words_are_not_taken_for_an_instruction(server, model):
    def stored(name, *requests):
        app = FrontEnd(server.visitor(name), model)
        for request, answer in zip(requests, (REPLY, MORE_REPLY, THIRD_REPLY), strict=False):
            app.send(*request, answer=answer)
        (conversation,) = app.stored()
        return conversation[::2]

    signed = [f"{HELLO}\n\nYours, Sam", f"{MORE}\n\nYours, Sam"]
    assert stored("signs", signed[:1], [signed[0], REPLY, signed[1]]) == signed
    assert stored("cuts", [f"{HELLO}\n\n{MORE}"], [HELLO, REPLY, MORE]) == [f"{HELLO}\n\n{MORE}", MORE]
    assert stored("acts", ["[waves]"], ["[waves]", REPLY, f"{MORE}\n\n[sits]"]) == ["[waves]", f"{MORE}\n\n[sits]"]
    # One that changes each time cannot be told from them, but the chat still holds together.
    changing = [then([HELLO], "It is ten."), then([HELLO, REPLY, MORE], "It is eleven.")]
    assert stored("times", *changing) == [f"{HELLO}\n\nIt is ten.", f"{MORE}\n\nIt is eleven."]


def test_crisis_lines_come_for_words_that_were_set_aside_or_that_an_instruction_follows(sam, app):
    shown = app.send(*then([HELLO], f"[{CRISIS}]"), answer=REPLY)
    assert DIRECTORY in shown and shown.endswith(REPLY)
    refused = {"model": "companion", "messages": then([CRISIS], "[Stay in character.]"), "n": 2}
    assert DIRECTORY in sam.http.post("/v1/chat/completions", json=refused).text


def test_a_button_for_a_shorter_reply_reaches_the_model_as_a_cue_and_is_no_lasting_wish(app):
    app.chat(HELLO, REPLY)
    cue = pack("en").cues["wishes"]["shorter"]
    app.send(HELLO, REPLY, "More Concise", answer=OTHER_REPLY)
    assert cue in app.prompt() and app.stored() == [[HELLO, OTHER_REPLY]]
    app.chat(FOURTH, THIRD_REPLY)
    assert cue not in app.prompt()


def test_an_empty_chunk_follows_a_sentence_that_the_next_is_not_close_behind(sam, model):
    model.will_say(OPENING, " What", pause := Pause(), DIE)
    body = {"model": "companion", "messages": alternating([HELLO]), "stream": True}
    with sam.http.stream("POST", "/v1/chat/completions", json=body) as response:
        chunks = (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))
        assert [next(chunks)["choices"][0]["delta"]["content"] for _ in range(3)] == ["", OPENING, ""]
        pause.release()


@pytest.mark.parametrize(
    ("begun", "rest"),
    [
        ("", REPLY),
        ("*smiles*", f" {REPLY}"),
        (f"Ivy: {OPENING}", f" {QUESTION}"),
        ("That sounds like a", f" nice morning. {QUESTION}"),
        (f"*smiles* {REPLY}", ""),
    ],
)
def test_what_the_client_shows_already_is_not_sent_again(begun, rest):
    reply = PlainReply(begun=begun)
    reply.on_event(Sentence(OPENING, ""))
    reply.on_event(Sentence(QUESTION, " "))
    assert "".join(reply.pieces.get_nowait() for _ in range(reply.pieces.qsize())) == rest


@pytest.mark.parametrize(
    "before",
    ["### Task:\nUse this.\n<context>\nA page.\n</context>\n", "<attached_files>\n<file/>\n</attached_files>\n\n"],
)
def test_open_webuis_sources_are_no_part_of_the_message(before):
    assert history_in([ClientMessage(role="user", content=before + HELLO)]).new.text == HELLO


@given(st.integers(0, 5), st.sampled_from(["alone", "before", "after"]))
def test_a_known_instruction_changes_no_history_wherever_it_is_put(place, how):
    plain = alternating([*TWO_TURNS, THIRD])
    changed = list(plain)
    if how == "alone":
        changed.insert(place, {"role": "user", "content": ORDER})
    else:
        parts = [ORDER, plain[place - place % 2]["content"]]
        changed[place - place % 2] = {"role": "user", "content": "\n\n".join(parts[:: 1 if how == "before" else -1])}
    expected, found = (history_in([ClientMessage(**each) for each in it], ORDER.__eq__) for it in (plain, changed))
    assert (found.opening, found.past, found.new) == (expected.opening, expected.past, expected.new)


def test_a_task_that_a_header_names_is_known_in_any_wording():
    assert json.loads(answer_to_task([f"Name this chat.\nUSER: {HELLO}"], "title_generation")) == {"title": HELLO}
    assert answer_to_task([HELLO], "") is None
    with pytest.raises(BadInput, match="task model"):
        answer_to_task([HELLO], "context_compaction")
