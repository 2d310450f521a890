"""A developer who uses the studio's routes."""

from tests.server.talk import problem
from tests.support.server import wait_until

WREN = 'name = "Wren"\nvoice = "You are Wren, who speaks plainly."\n'
GENTLER = WREN.replace("plainly", "gently")
PAIR = {"first": {"id": "companion"}, "second": {"id": "wren", "source": WREN}}


class Developer:
    def __init__(self, server, name="dev", role="developer"):
        self.http = server.visitor(name, role).http

    def get(self, path, **params):
        return self.http.get(f"/api/studio/{path}", params=params).raise_for_status().json()

    def post(self, path, **body):
        return self.http.post(f"/api/studio/{path}", json=body).raise_for_status().json()

    def refused(self, path, **body):
        return problem(self.http.post(f"/api/studio/{path}", json=body))

    def publish(self, source, base=None):
        return self.post("publish", id="wren", source=source, base=base)["version"]

    def chat_until(self, condition):
        """Follows the test chat as the page does, and returns the last message's replies."""
        view = self.get("chat")
        while not condition(view):
            assert view["answering"], view
            view = self.get("chat", after=view["revision"])
        return view["exchanges"][-1]["replies"]

    def replies(self):
        return self.chat_until(lambda view: not view["answering"])

    def say(self, text):
        self.post("chat", text=text, **PAIR)
        return self.replies()

    def reset(self):
        self.http.delete("/api/studio/chat").raise_for_status()

    def comparisons(self):
        return self.get("comparisons")["comparisons"]

    def ended_comparison(self):
        wait_until(lambda: self.comparisons()[0]["state"] != "running")
        return self.comparisons()[0]
