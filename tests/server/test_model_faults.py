import pytest

from companion.chat.generation.drafts import MOST_DRAFTS
from tests.server.talk import HELLO, OPENING, REPLY, said, sentences, transcript, unread
from tests.support.scripted_model import DIE, Pause, Status


def fail(visitor, code):
    """Send a message that must end in this error, and be kept."""
    socket = visitor.connect()
    socket.send(HELLO, id="one")
    frames = socket.until()
    assert (frames[0]["type"], frames[-1]["id"], frames[-1].get("code")) == ("ack", "one", code)
    assert "Your message is kept" in frames[-1]["message"]
    assert unread(socket) == []
    assert [(each["text"], each["state"]) for each in transcript(visitor)] == [(HELLO, "failed")]
    return frames


def resend(visitor, model):
    model.will_say(REPLY)
    assert visitor.say(HELLO, id="one")[-1]["text"] == REPLY
    assert said(visitor) == [HELLO, REPLY]
    assert str(model.prompt()).count(HELLO) == 1


@pytest.mark.parametrize(
    ("answers", "code", "heard"),
    [
        pytest.param([[Status(500)]], "model_unavailable", [], id="answers with an error"),
        pytest.param([[" "]] * MOST_DRAFTS, "model_failed", [], id="says nothing"),
        pytest.param([[f"{OPENING} What di", DIE]], "model_failed", [OPENING], id="dies in mid-reply"),
    ],
)
def test_the_message_is_kept_and_a_resend_works_when_the_model(model, sam, answers, code, heard):
    for answer in answers:
        model.will_say(*answer)
    assert sentences(fail(sam, code)) == heard
    resend(sam, model)


def test_the_server_starts_with_the_model_down_and_a_resend_works_once_it_is_up(start_server, model):
    model.stop()
    sam = start_server().visitor()
    fail(sam, "model_unavailable")
    model.start()
    resend(sam, model)


def test_a_model_that_hangs_is_hung_up_on_and_gives_up_its_seat(start_server, model):
    server, pause = start_server(model_timeout=2, parallel_replies=1), Pause()
    sam = server.visitor()
    model.will_say(pause)
    fail(sam, "model_timeout")
    assert pause.client_left.wait(60)
    # A busy machine must not make the second try time out too.
    server.services.model._timeout = 60
    resend(sam, model)
