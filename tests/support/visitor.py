"""A program that uses the public interface, as one person."""

import json
import time
import uuid

import httpx
from websockets.sync.client import connect

PASSWORD = "a long enough password"


class Socket:
    def __init__(self, url, headers):
        self.raw = connect(
            url.replace("http", "ws", 1) + "/ws/chat", additional_headers=headers, proxy=None, legacy=True
        )

    def send(self, text, conversation=None, id=None, **more):
        id = id or uuid.uuid4().hex
        self.raw.send(json.dumps({"type": "message", "id": id, "text": text, "conversation": conversation, **more}))
        return id

    def stop(self):
        self.raw.send(json.dumps({"type": "stop"}))

    def receive(self):
        return json.loads(self.raw.recv(120))

    def until(self, *types):
        """Every frame up to the first of one of these types: by default, to the end of a turn."""
        frames = [self.receive()]
        while frames[-1]["type"] not in (types or ("done", "error")):
            assert frames[-1]["type"] not in ("done", "error"), frames
            frames.append(self.receive())
        return frames

    def close(self):
        self.raw.close()


class Visitor:
    def __init__(self, url, name, hurry_facts=lambda: None):
        self.url = url
        self.conversation = None
        self.token = httpx.post(f"{url}/api/login", json={"name": name, "password": PASSWORD}).json()["token"]
        self.headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(base_url=url, headers=self.headers | {"Connection": "close"}, timeout=60)
        self._sockets = []
        self._hurry_facts = hurry_facts

    def connect(self, **headers):
        self._sockets.append(Socket(self.url, self.headers | headers))
        return self._sockets[-1]

    def hang_up(self):
        while self._sockets:
            self._sockets.pop().close()

    def say(self, text, **more):
        """Send a message in the current conversation, and return its frames."""
        socket = self.connect()
        socket.send(text, self.conversation, **more)
        frames = socket.until()
        socket.close()
        self.conversation = next((each["conversation"] for each in frames if each["type"] == "ack"), self.conversation)
        return frames

    def turn(self, text, **more):
        """Send a message, and return the record of its turn: reply, move, dropped, audit and so on."""
        ending = self.say(text, **more)[-1]
        assert ending["type"] == "done", ending
        return self.get(f"/api/turns/{ending['turn']}")

    def get(self, path, **params):
        return self.http.get(path, params=params).raise_for_status().json()

    def messages(self):
        return self.get(f"/api/conversations/{self.conversation}")["messages"]

    def search(self, query):
        return [result["text"] for result in self.get("/api/memory/search", q=query)["results"]]

    def wait_for_memory(self, work="indexing"):
        """Until all is searchable, or with "pending" until its facts are done too."""
        if work == "pending":
            self._hurry_facts()
        deadline = time.monotonic() + 60
        while self.get("/api/memory")[work]:
            assert time.monotonic() < deadline, "memory work is stuck"
            time.sleep(0.05)
