"""Routes are taken from the OpenAPI description, so that a new one is checked without being listed here."""

import re

import httpx
from sqlmodel import select

from companion.store.tables import Fact, Person
from tests.server.talk import CRISIS, HELLO, MORE, REPLY, problem, said

PUBLIC = {"/healthz", "/readyz", "/metrics", "/api/status", "/api/help", "/api/signup", "/api/login", "/api/logout"}


def routes(server):
    paths = httpx.get(f"{server.url}/openapi.json", timeout=60).json()["paths"]
    return [(method.upper(), path) for path, methods in paths.items() for method in methods]


def test_every_route_but_the_public_ones_needs_a_token(server):
    private = [(method, path) for method, path in routes(server) if path not in PUBLIC]
    assert ("GET", "/api/conversations") in private
    with httpx.Client(base_url=server.url, headers={"Authorization": "Bearer made-up"}) as stranger:
        for method, path in private:
            assert problem(stranger.request(method, re.sub(r"{\w+}", "x", path))) == (401, "not_signed_in"), path


def test_another_persons_ids_answer_404_on_every_route_even_to_an_admin(server, model, sam):
    def add_fact(session):
        fact = Fact(person_id=session.exec(select(Person.id)).one(), text="Shops at the market.")
        session.add(fact)
        return fact.id

    model.will_say(REPLY)
    turn = sam.turn(HELLO)
    ids = {
        "conversation_id": sam.conversation,
        "message_id": sam.messages()[0]["id"],
        "turn_id": turn["turn"],
        "fact_id": server.run(server.services.database.write(add_fact)),
    }
    ids["memory_id"] = ids["fact_id"]
    admin = server.visitor("ada", "admin")
    owned = [(method, path) for method, path in routes(server) if "{" in path and "/review/" not in path]
    assert len(owned) >= 5
    for method, path in owned:
        body = None if method in ("GET", "DELETE") else {"text": MORE}
        assert problem(admin.http.request(method, path.format(**ids), json=body)) == (404, "not_found"), (method, path)
    assert admin.http.get("/api/memory/messages", params={"before": ids["message_id"]}).status_code == 404
    assert admin.get("/api/conversations") == {"conversations": []}

    admin.conversation = sam.conversation
    assert [frame["code"] for frame in admin.say(MORE)] == ["not_found"]
    assert said(sam) == [HELLO, REPLY]


def test_the_review_routes_are_for_operators_and_admins(server):
    review = [(method, re.sub(r"{\w+}", "x", path)) for method, path in routes(server) if "/review/" in path]
    assert len(review) >= 2
    for role in ("user", "developer"):
        visitor = server.visitor(role, role)
        assert {problem(visitor.http.request(*route)) for route in review} == {(403, "not_allowed")}
    for role in ("operator", "admin"):
        assert server.visitor(role, role).get("/api/review/queue") == {"items": []}


def test_an_operator_reads_a_flagged_turn_and_no_word_of_an_unflagged_one(server, model, sam):
    model.will_say(REPLY)
    quiet = sam.turn(HELLO)
    assert quiet["reasons"] == []
    model.stop()
    flagged = server.visitor("kim").turn(CRISIS)

    operator = server.visitor("olga", "operator")
    assert [item["turn"] for item in operator.get("/api/review/queue")["items"]] == [flagged["turn"]]
    assert operator.get(f"/api/review/turns/{flagged['turn']}")["message"] == CRISIS
    shown = operator.get(f"/api/review/turns/{quiet['turn']}")
    assert shown["audit"]["points"].keys() == quiet["audit"]["points"].keys()
    assert not [word for word in ("market", "morning", "you buy") if word in str(shown)]


def test_an_unexpected_fault_is_answered_with_the_security_headers_and_no_detail(server, sam, monkeypatch):
    def fail(*_):
        raise RuntimeError("a private thought")

    monkeypatch.setattr("companion.store.transcripts.list_conversations", fail)
    usual, broken = sam.http.get("/api/me"), sam.http.get("/api/conversations")
    assert problem(broken) == (500, "internal")
    assert "private" not in broken.text
    for name in ("Content-Security-Policy", "X-Content-Type-Options", "Cache-Control"):
        assert broken.headers[name] == usual.headers[name]
