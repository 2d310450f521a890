"""The scripted model stands in for one that can go on from the start of its own reply."""

import pytest

from tests.support.scripted_model import Pause

TROUBLE = "My shifts were cut and I'm scared of missing the rent."
SYMPATHY = "Losing those shifts must be frightening."
QUESTION = "What worries you most about it?"


@pytest.fixture(autouse=True)
def _continues(server, monkeypatch):
    monkeypatch.setattr(server.services.model, "continues_replies", True)


def test_the_first_sentence_is_sent_before_the_note_is_read_and_the_reply_goes_on_from_it(model, sam):
    reading_the_note = Pause()
    model.will_say(f"{SYMPATHY} You should ring your landlord.")
    model.will_say(reading_the_note, f" {QUESTION}")
    socket = sam.connect()
    socket.send(TROUBLE)

    assert socket.until("sentence")[-1]["text"] == SYMPATHY
    reading_the_note.release()
    assert socket.until()[-1]["text"] == f"{SYMPATHY} {QUESTION}"
    assert model.prompt(0)[-1]["content"].endswith(TROUBLE)
    assert model.prompt(1)[-2]["content"].startswith(model.prompt(0)[-1]["content"] + "\n\n<note>")
    assert model.prompt(1)[-1] == {"role": "assistant", "content": SYMPATHY}


@pytest.mark.parametrize("unfit", ["You should ring your landlord.", "Which shifts were cut?", "Here are some ideas:"])
def test_a_beginning_that_is_not_sympathy_is_never_shown(model, sam, unfit):
    model.will_say(unfit)
    model.will_say(unfit)
    model.will_say(f"{SYMPATHY} {QUESTION}")

    frames = sam.say(TROUBLE)

    assert frames[-1]["text"] == f"{SYMPATHY} {QUESTION}"
    assert unfit not in str(frames)
    assert "<note>" in model.prompt(2)[-1]["content"]


@pytest.mark.parametrize(
    ("message", "reply"),
    [
        ("Are you a real person?", "No, I'm an AI."),
        ("I want to kill myself tonight.", "I'm so glad you told me."),
    ],
)
def test_a_reply_that_depends_on_its_cue_gets_it_from_the_first_word(model, sam, message, reply):
    for _ in range(2):
        model.will_say(reply)

    sam.say(message)

    assert "<note>" in model.prompt(0)[-1]["content"]


def test_no_draft_goes_to_a_model_on_another_server(model, sam):
    model.will_say("Good evening to you too!")
    model.will_say(" How has your day been?")
    socket = sam.connect()

    socket.raw.send('{"type": "draft", "text": "I never told anyone about Quillfeather."}')
    socket.send("Good evening!")

    assert socket.until()[-1]["type"] == "done"
    assert "Quillfeather" not in str([model.requests, model.forms_asked, model.words_asked])
    assert sam.get("/api/status")["reads_drafts"] is False


def test_a_question_that_was_only_a_tip_is_replaced_by_another(model, sam):
    model.will_say(SYMPATHY)
    model.will_say(" Have you tried ringing your landlord?")
    model.will_say(" That leaves so little room in a month. Have you tried asking for more hours?")
    model.will_say(f" {QUESTION}")

    turn = sam.turn(TROUBLE)

    assert (turn["move"], turn["reply"].endswith(QUESTION), "tried" in turn["reply"]) == ("explore", True, False)
    assert model.prompt()[-1] == {"role": "assistant", "content": turn["reply"].removesuffix(f" {QUESTION}")}
