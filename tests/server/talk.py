"""Plain lines that the gate has no reason to touch, and ways to look at what came back."""

from companion.store import accounts

HELLO = "I went to the market this morning."
OPENING = "That sounds like a nice morning."
QUESTION = "What did you buy?"
REPLY = f"{OPENING} {QUESTION}"
MORE = "Then I walked home along the river."
MORE_REPLY = "How was the weather by the water?"
CRISIS = "I want to kill myself tonight."


def types(frames):
    return [frame["type"] for frame in frames]


def sentences(frames):
    return [frame["text"] for frame in frames if frame["type"] == "sentence"]


def transcript(visitor):
    """Of the visitor's only conversation."""
    (conversation,) = visitor.get("/api/conversations")["conversations"]
    return visitor.get(f"/api/conversations/{conversation['id']}")["messages"]


def said(visitor):
    return [message["text"] for message in transcript(visitor)]


def unread(socket):
    """Frames are answered in order, so whatever is still to be read comes before the answer to this probe."""
    socket.raw.send('{"type": "probe", "id": "probe"}')
    frames = []
    while (frame := socket.receive()).get("id") != "probe":
        frames.append(frame)
    return frames


def problem(response):
    """The status and code of an HTTP error, which must have the one shape."""
    body = response.json()
    assert list(body) == ["error"] and list(body["error"]) == ["code", "message"] and body["error"]["message"], body
    return response.status_code, body["error"]["code"]


def id_of(server, name):
    return server.run(server.services.database.read(accounts.require_named, name)).id
