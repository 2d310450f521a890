"""What a person sees while a server behind the service is away."""

from tests.store.wire import Wire
from tests.support.history import remember
from tests.support.server import wait_until

PILOT = "My sister Ana works as a pilot."


def test_chat_goes_on_without_recall_while_chroma_is_down_and_the_turn_says_so(servers, start_server, model):
    with Wire(servers["chroma_url"]) as wire:
        sam = start_server(**servers | {"chroma_url": wire.url}).visitor()
        remember(sam, PILOT, work="indexing")
        wire.state = "down"
        model.will_say("That sounds like a nice visit.")
        turn = sam.turn("Ana is coming round for dinner.")
        assert (turn["reply"], turn["reading"]["recall_failed"]) == ("That sounds like a nice visit.", True)
        assert sam.http.get("/api/memory/search", params={"q": "pilot"}).status_code == 503
        assert sam.say("Please forget what I just told you.")[-1]["type"] == "done"
        wire.state = "up"
        sam.wait_for_memory()
        assert sam.search("who is coming to dinner")[0] == "Ana is coming round for dinner."


def test_with_postgresql_down_each_request_is_told_and_the_next_one_works(servers, start_server, model):
    with Wire(servers["database_url"]) as wire:
        server = start_server(**servers | {"database_url": wire.url})
        sam = server.visitor()
        socket = sam.connect()
        model.will_say("Hello. How is your day going?")
        socket.send("Hello there")
        socket.until("done")
        wire.state = "down"
        refused = sam.http.get("/api/conversations")
        assert (refused.status_code, refused.json()["error"]["code"]) == (503, "storage_unavailable")
        socket.send("I went for a walk.", id="walk")
        assert socket.until()[-1]["code"] == "storage_unavailable"
        wire.state = "up"
        model.will_say("Where did you go?")
        wait_until(lambda: socket.send("I went for a walk.", id="walk") and socket.until()[-1]["type"] == "done")
        server.stop()
