import threading

from sqlalchemy import event

from tests.server.talk import (
    HELLO,
    MORE,
    MORE_REPLY,
    OPENING,
    QUESTION,
    REPLY,
    said,
    sentences,
    transcript,
    types,
    unread,
)
from tests.support.scripted_model import Pause
from tests.support.server import wait_until


def pause_in_mid_reply(model):
    pause = Pause()
    model.will_say(f"{OPENING} ", pause, QUESTION)
    return pause


def test_a_reply_streams_before_the_model_ends_and_is_done_exactly_once(model, sam):
    pause, socket = pause_in_mid_reply(model), sam.connect()
    socket.send(HELLO, id="one")
    ack, first = socket.until("sentence")
    assert (ack["type"], ack["id"], first["text"]) == ("ack", "one", OPENING)
    assert [(each["text"], each["state"]) for each in transcript(sam)] == [(HELLO, "waiting")]

    pause.release()
    second, done = socket.until()
    assert (second["text"], done["type"], done["id"], done["text"]) == (QUESTION, "done", "one", REPLY)
    assert sam.get(f"/api/turns/{done['turn']}")["audit"]["points"]
    assert [(each["role"], each["text"]) for each in transcript(sam)] == [("user", HELLO), ("assistant", REPLY)]
    assert unread(socket) == []


def test_a_message_is_not_acknowledged_until_it_is_stored(server, model, sam):
    committing, may_commit = threading.Event(), threading.Event()

    @event.listens_for(server.services.database.engine, "after_cursor_execute")
    def hold_the_insert(connection, cursor, statement, *_):
        if statement.startswith("INSERT INTO message"):
            committing.set()
            may_commit.wait(60)

    model.will_say(REPLY)
    socket, other_tab = sam.connect(), sam.connect()
    socket.send(HELLO)
    assert committing.wait(60)
    # A round trip through the server gives an early acknowledgement the time to arrive.
    unread(other_tab)
    try:
        early = socket.raw.recv(0)
    except TimeoutError:
        early = None
    may_commit.set()
    assert early is None
    assert types(socket.until()) == ["ack", "sentence", "sentence", "done"]


def test_sending_an_answered_message_again_replays_its_reply_even_after_a_restart(server, model, sam):
    model.will_say(REPLY)
    first = sam.say(HELLO, id="one")
    server.restart()
    sam.conversation = None
    assert sam.say(HELLO, id="one") == first
    assert said(sam) == [HELLO, REPLY]


def test_an_impatient_resend_on_the_same_socket_gets_one_reply(model, sam):
    pause, socket = pause_in_mid_reply(model), sam.connect()
    socket.send(HELLO, id="one")
    socket.until("sentence")
    socket.send(HELLO, id="one")
    assert unread(socket) == []
    pause.release()
    assert types(socket.until()) == ["sentence", "done"]
    assert unread(socket) == []
    assert said(sam) == [HELLO, REPLY]


def test_two_tabs_that_send_the_same_message_both_hear_the_one_reply_whole(model, sam):
    pause, first, second = pause_in_mid_reply(model), sam.connect(), sam.connect()
    first.send(HELLO, id="one")
    start = first.until("sentence")
    second.send(HELLO, id="one")
    assert second.until("sentence") == start
    pause.release()
    assert first.until() == second.until()
    assert said(sam) == [HELLO, REPLY]


def test_a_reply_is_finished_and_kept_after_its_socket_drops(model, sam):
    pause, socket = pause_in_mid_reply(model), sam.connect()
    socket.send(HELLO, id="one")
    socket.until("sentence")
    socket.raw.close_socket()
    assert transcript(sam)[0]["state"] == "waiting"
    pause.release()
    wait_until(lambda: said(sam) == [HELLO, REPLY])
    assert sentences(sam.say(HELLO, id="one")) == [OPENING, QUESTION]


def test_two_people_may_choose_the_same_message_id(server, model, sam):
    model.will_say(REPLY)
    model.will_say(MORE_REPLY)
    kim = server.visitor("kim")
    sam.say(HELLO, id=1)
    done = kim.say(MORE, id=1)[-1]
    assert (done["id"], done["text"]) == (1, MORE_REPLY)
    assert (said(sam), said(kim)) == ([HELLO, REPLY], [MORE, MORE_REPLY])


def test_a_message_from_a_second_tab_is_kept_at_once_and_answered_after_the_first(model, sam):
    pause, first, second = pause_in_mid_reply(model), sam.connect(), sam.connect()
    model.will_say(MORE_REPLY)
    first.send(HELLO)
    conversation = first.until("sentence")[0]["conversation"]
    second.send(MORE, conversation)
    second.until("ack")
    assert said(sam) == [HELLO, MORE]

    pause.release()
    assert (first.until()[-1]["text"], second.until()[-1]["text"]) == (REPLY, MORE_REPLY)
    assert model.prompt()[-2] == {"role": "assistant", "content": REPLY}
    assert said(sam) == [HELLO, REPLY, MORE, MORE_REPLY]
    assert unread(first) == unread(second) == []


def test_stop_after_a_sentence_hangs_up_on_the_model_and_keeps_what_was_said(model, sam):
    pause, socket = pause_in_mid_reply(model), sam.connect()
    socket.send(HELLO)
    socket.until("sentence")
    socket.stop()
    (done,) = socket.until()
    assert (done["type"], done["text"], done["stopped"]) == ("done", OPENING, True)
    assert pause.client_left.wait(60)
    assert said(sam) == [HELLO, OPENING]


def test_stop_before_any_sentence_hangs_up_on_the_model_and_a_resend_works(model, sam):
    pause, socket = Pause(), sam.connect()
    model.will_say("That sou", pause)
    socket.send(HELLO, id="one")
    assert pause.reached.wait(60)
    socket.stop()
    frames = socket.until()
    assert (types(frames), frames[-1]["code"]) == (["ack", "error"], "stopped")
    assert pause.client_left.wait(60)

    model.will_say(REPLY)
    socket.stop()
    socket.send(HELLO, id="one")
    assert socket.until()[-1]["text"] == REPLY
    assert said(sam) == [HELLO, REPLY]


def test_people_hear_their_place_in_the_queue_and_move_up_when_someone_leaves_it(start_server, model):
    server, pause = start_server(parallel_replies=1), pause_in_mid_reply(model)
    model.will_say(MORE_REPLY)
    speaking, leaving, waiting = (server.visitor(name).connect() for name in ("sam", "kim", "ali"))
    speaking.send(HELLO)
    assert "queue" not in types(speaking.until("sentence"))
    for place, socket in enumerate((leaving, waiting), start=1):
        socket.send(MORE)
        assert socket.until("queue")[-1]["position"] == place

    leaving.stop()
    assert leaving.until()[-1]["code"] == "stopped"
    assert waiting.receive()["position"] == 1
    assert len(model.requests) == 1
    pause.release()
    admitted, *_, done = waiting.until()
    assert (admitted["position"], done["text"]) == (0, MORE_REPLY)


def test_a_message_left_unanswered_by_a_restart_is_answered_when_it_is_sent_again(server, model, sam):
    pause, socket = pause_in_mid_reply(model), sam.connect()
    socket.send(HELLO, id="one")
    socket.until("sentence")
    server.restart()
    assert pause.client_left.wait(60)
    assert [(each["text"], each["client_id"]) for each in transcript(sam)] == [(HELLO, "one")]

    model.will_say(REPLY)
    assert sam.say(HELLO, id="one")[-1]["text"] == REPLY
    assert said(sam) == [HELLO, REPLY]


def test_deleting_a_conversation_in_mid_reply_ends_the_turn_and_stores_nothing(model, sam):
    pause, socket = pause_in_mid_reply(model), sam.connect()
    socket.send(HELLO)
    conversation = socket.until("sentence")[0]["conversation"]
    sam.http.delete(f"/api/conversations/{conversation}").raise_for_status()
    assert types(socket.until()) == ["error"]
    assert pause.client_left.wait(60)
    assert sam.get("/api/conversations") == {"conversations": []}
