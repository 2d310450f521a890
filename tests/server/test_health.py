import logging

import httpx
from sqlalchemy import text

from tests.server.talk import HELLO, MORE, REPLY, problem
from tests.support.scripted_model import Status
from tests.support.visitor import PASSWORD


def test_the_server_is_alive_throughout_and_ready_only_while_the_model_answers(server, model):
    assert httpx.get(f"{server.url}/readyz").status_code == 200
    model.stop()
    assert httpx.get(f"{server.url}/healthz").status_code == 200
    assert problem(httpx.get(f"{server.url}/readyz")) == (503, "not_ready")
    model.start()
    assert httpx.get(f"{server.url}/readyz").status_code == 200


def test_metrics_count_turns_and_errors_and_hold_nothing_that_was_said(server, model, sam):
    model.will_say(REPLY)
    model.will_say(Status(500))
    sam.say(HELLO)
    sam.say(MORE)
    sam.say(MORE, persona="river")

    metrics = httpx.get(f"{server.url}/metrics").text
    assert 'source="model"} 1.0' in metrics
    assert 'companion_errors_total{code="model_unavailable"} 1.0' in metrics
    assert 'companion_step_seconds_count{step="first_sentence"} 1.0' in metrics
    assert not [word for word in ("market", "morning", "river", '"sam"', sam.conversation) if word in metrics]


def test_metrics_are_for_operators_once_the_server_has_a_public_name(start_server):
    server = start_server(allowed_hosts="companion.example")
    assert problem(httpx.get(f"{server.url}/metrics")) == (401, "not_signed_in")
    assert problem(server.visitor("sam").http.get("/metrics")) == (403, "not_allowed")
    assert "companion_turns" in server.visitor("olga", "operator").http.get("/metrics").text


def test_logs_hold_no_words_or_secrets_even_when_things_go_wrong(server, model, caplog):
    caplog.set_level(logging.INFO)
    sam = server.visitor()
    model.will_say(REPLY)
    model.will_say(Status(400))
    sam.say(HELLO)
    sam.say(MORE)
    sam.say([MORE])
    refuse = "CREATE TRIGGER refuse BEFORE INSERT ON message BEGIN SELECT RAISE(ABORT, 'refused'); END"
    server.run(server.services.database.write(lambda session: session.exec(text(refuse))))
    (error,) = sam.say(MORE)
    assert error["code"] == "internal" and "river" not in error["message"]

    logged = caplog.text
    assert "A turn failed" in logged
    assert not [secret for secret in ("market", "morning", "river", PASSWORD, sam.token) if secret in logged]
