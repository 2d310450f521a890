import httpx

from tests.server.talk import CRISIS, HELLO, MORE, REPLY, problem, said, types
from tests.service.common import begin_to_stop, held_in_mid_reply, last_words
from tests.support.server import wait_until


def test_a_shutdown_refuses_new_messages_and_finishes_the_reply_under_way(start_server, model):
    server = start_server(shutdown_seconds=120)
    sam, kim = server.visitor("sam"), server.visitor("kim")
    talking, idle = sam.connect(), kim.connect()
    pause, _ = held_in_mid_reply(model, talking, HELLO)
    begin_to_stop(server)
    wait_until(lambda: httpx.get(f"{server.url}/readyz").status_code == 503)
    assert httpx.get(f"{server.url}/healthz").is_success

    idle.send(MORE)
    assert [each["code"] for each in idle.until()] == ["shutting_down"]
    assert types(kim.say(CRISIS)) == ["resources", "error"]
    asked = {"model": "companion", "messages": [{"role": "user", "content": MORE}]}
    assert problem(kim.http.post("/v1/chat/completions", json=asked)) == (503, "shutting_down")
    assert kim.get("/api/conversations") == {"conversations": []}

    pause.release()
    frames, code = last_words(talking)
    assert (types(frames), frames[-1]["text"], code) == (["sentence", "done"], REPLY, 1012)
    assert last_words(idle) == ([], 1012)


def test_a_reply_that_takes_too_long_is_parked_and_a_resend_takes_it_up(start_server, model):
    server = start_server(shutdown_seconds=0.05)
    sam = server.visitor()
    pause, _ = held_in_mid_reply(model, socket := sam.connect(), HELLO, id="one")
    begin_to_stop(server)
    (error,), code = last_words(socket)
    assert (error["id"], error["code"], code) == ("one", "shutting_down", 1012) and pause.client_left.wait(60)

    server._thread.join(60)
    server.start()
    model.will_say(REPLY)
    assert sam.say(HELLO, id="one")[-1]["text"] == REPLY
    assert said(sam) == [HELLO, REPLY]
