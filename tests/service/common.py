import copy

import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from tests.server.talk import OPENING, QUESTION
from tests.support.scripted_model import Pause


def on_both(pair, name="sam", role="user"):
    """One person with one token, as each server sees them."""
    first = pair[0].visitor(name, role)
    second = copy.copy(first)
    second.url = pair[1].url
    second.http = httpx.Client(base_url=second.url, headers=first.http.headers, timeout=60)
    return first, second


def held_in_mid_reply(model, socket, text, **more):
    """Returns the pause that holds the reply after its first sentence, and the conversation's id."""
    model.will_say(f"{OPENING} ", pause := Pause(), QUESTION)
    socket.send(text, **more)
    return pause, socket.until("sentence")[0]["conversation"]


def last_words(socket):
    """The frames up to the socket's end, and the code that it was closed with."""
    frames = []
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            frames.append(socket.receive())
    return frames, closed.value.rcvd and closed.value.rcvd.code


def begin_to_stop(server):
    """Unlike `stop`, this leaves the visitors connected."""
    server._loop.call_soon_threadsafe(server._stopping.set)
