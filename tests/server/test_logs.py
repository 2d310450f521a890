"""Words are planted wherever a person can put them, and then things are made to fail."""

import io
import json
import logging
import socket
import subprocess
import sys

import pytest
from sqlalchemy import text

from companion.logs import JsonLines, TextLines
from tests.server.talk import MORE_REPLY, REPLY, id_of
from tests.server.test_accounts import post
from tests.support.scripted_model import DIE
from tests.support.server import wait_until
from tests.support.visitor import PASSWORD

WORD = "Zanzibar"
SAID = f"I went to the market in {WORD} this morning."


@pytest.fixture
def logs(caplog):
    """Both forms of all that any library says, at its most talkative."""
    caplog.set_level(logging.DEBUG)
    handlers = [logging.StreamHandler(io.StringIO()) for _ in range(2)]
    for handler, form in zip(handlers, (JsonLines, TextLines), strict=True):
        handler.setFormatter(form())
        logging.root.addHandler(handler)
    yield [handler.stream for handler in handlers]
    for handler in handlers:
        logging.root.removeHandler(handler)


def entries(log, event):
    return [entry for entry in map(json.loads, log.getvalue().splitlines()) if entry["event"] == event]


def test_requests_and_turns_get_a_line_each_and_no_failure_brings_a_word_or_a_secret(server, model, logs, monkeypatch):
    sam = server.visitor(WORD, "admin")
    model.will_say(REPLY)
    model.will_say(f"{MORE_REPLY} And in {WORD}", DIE)
    done = sam.say(SAID, id=WORD)[-1]
    sam.say(SAID)
    searched = sam.http.get("/api/memory/search", params={"q": WORD})
    for path in (f"/{WORD}", f"/static/{WORD}", f"/api/conversations/{WORD}", f"/api/studio/persona?id={WORD}"):
        assert sam.http.get(path).status_code == 404
    post(server, "login", PASSWORD, WORD)
    code = sam.http.post(f"/api/admin/people/{id_of(server, WORD)}/reset").json()["code"]
    with socket.create_connection(("127.0.0.1", server.settings["port"])) as line:
        line.sendall(f"{WORD} /{WORD} HTTP/1.1\r\n{WORD}\r\n\r\n".encode())
        line.recv(100)
    sam.connect().raw.send(SAID.encode() + b"\xff", text=True)

    async def fail(*_):
        raise ExceptionGroup(SAID, [KeyError(SAID)]) from ValueError(sam.token)

    monkeypatch.setattr(server.services.search, "ranked", fail)
    broken = sam.http.get("/api/memory/search", params={"q": WORD})
    refuse = f"CREATE TRIGGER refuse BEFORE INSERT ON message BEGIN SELECT RAISE(ABORT, '{WORD}'); END"
    server.run(server.services.database.write(lambda session: session.exec(text(refuse))))
    assert sam.say(SAID)[-1]["code"] == "internal"
    wait_until(lambda: "KeyError" in logs[1].getvalue())
    server.stop()

    for log in logs:
        assert [each for each in (WORD, "market", "you buy", PASSWORD, sam.token, code) if each in log.getvalue()] == []
        assert "IntegrityError SQLITE_CONSTRAINT_TRIGGER" in log.getvalue() and " in fail" in log.getvalue()
    requests = {each["request"]: each for each in entries(logs[0], "request")}
    for answer, status in ((searched, 200), (broken, 500)):
        entry = requests[answer.headers["x-request-id"]]
        assert (entry["method"], entry["route"], entry["status"]) == ("GET", "/api/memory/search", status)
        assert entry["seconds"] > 0 and len(entry["person"]) == 32
    assert {"/api/conversations/{conversation_id}", "/api/studio/persona"} < {
        each.get("route") for each in requests.values()
    }
    assert {each["route"] for each in entries(logs[0], "socket")} == {"/ws/chat"}
    first, _, last = entries(logs[0], "turn")
    assert (first["turn"], first["conversation"], first["status"]) == (done["turn"], done["conversation"], "done")
    assert last["status"] == "internal" and len(entries(logs[0], "reset_issued")) == 1


EVERY_WAY_TO_STANDARD_ERROR = """
import asyncio, logging, sys, threading, warnings
from companion.cli.terminal import say
from companion.logs import start_logging
start_logging("json", "warning")
word = sys.argv[1]
library = logging.getLogger("library")
library.addHandler(logging.StreamHandler())
library.warning("Cannot read %s", word)
library.warning(f"Cannot read {word}")
logging.getLogger("companion.part").info("Below the level.")
logging.getLogger("companion.part").warning("It failed (%s).", ValueError(word))
warnings.warn(word)
class Doomed:
    def __del__(self):
        int(word)
Doomed()
thread = threading.Thread(target=int, args=[word])
thread.start()
thread.join()
async def fail():
    int(word)
async def forget():
    asyncio.create_task(fail(), name=word)
    await asyncio.sleep(0)
asyncio.run(forget())
say("Ready")
int(word)
"""


def test_warnings_threads_tasks_crashes_and_a_librarys_own_handler_all_end_as_wordless_json():
    ended = subprocess.run([sys.executable, "-c", EVERY_WAY_TO_STANDARD_ERROR, WORD], capture_output=True, text=True)
    assert WORD not in ended.stderr
    unhandled = "A fault was not handled."
    assert [json.loads(line)["message"] for line in ended.stderr.splitlines()] == [
        *("Cannot read %s", "(withheld)", "It failed (ValueError).", "UserWarning"),
        *(unhandled, unhandled, "(withheld)", "Ready", unhandled),
    ]
