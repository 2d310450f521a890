import os
import re
import socket
import subprocess
import sys

import httpx
import pytest

from tests.cli.command import companion, complaint
from tests.server.talk import HELLO, OPENING
from tests.support.scripted_model import Pause
from tests.support.server import wait_until
from tests.support.visitor import PASSWORD, Visitor


@pytest.fixture
def serve(model, tmp_path):
    """Later flags win, so a test overrides what it needs to."""
    usual = {"COMPANION_DATA": str(tmp_path / "data"), "COMPANION_PORT": "0"}
    return lambda *flags, **variables: companion(
        "serve", "--model", "openai:scripted", "--base-url", model.url, *flags, **usual | variables
    )


def test_a_taken_port_gets_one_line_and_a_flag_wins_over_its_variable(serve):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = complaint(serve("--port", port, COMPANION_PORT="not a number"))
    assert f"Port {port} is already in use" in line and "--port" in line


def test_a_data_folder_that_another_server_owns_gets_one_line_and_that_server_goes_on(serve, server, sam):
    line = complaint(serve("--data", server.settings["data"]))
    assert f"Another Companion is using {server.settings['data']}" in line and "--data" in line
    assert sam.get("/api/me")["name"] == "sam"


@pytest.mark.parametrize(
    ("flags", "variables", "advice"),
    [
        (["--model", "gpt"], {}, "ollama:"),
        (["--model", "nowhere:gpt"], {}, "ollama:"),
        (["--workers", "2"], {}, "--workers"),
        (["--port", "70000"], {}, "--port"),
        (["--base-url", "localhost"], {}, "--base-url"),
        (["--data", __file__], {}, "--data"),
        (["--colour"], {}, "--colour"),
        ([], {"COMPANION_MESSAGES_PER_MINUTE": "many"}, "COMPANION_MESSAGES_PER_MINUTE"),
    ],
)
def test_a_bad_setting_gets_one_line_that_names_it(serve, flags, variables, advice):
    assert advice in complaint(serve(*flags, **variables))


def test_a_model_file_that_is_missing_or_no_model_gets_one_line(tmp_path):
    def serve(path):
        return companion("serve", "--data", tmp_path / "data", "--port", 0, "--model", f"local:{path}")

    assert "There is no file" in complaint(serve(tmp_path / "missing.gguf"))
    assert "not a GGUF file" in complaint(serve(__file__))


def test_a_server_set_up_by_variables_chats_and_ends_cleanly_on_sigterm_in_mid_reply(model, start_server, tmp_path):
    variables = {
        "COMPANION_DATA": str(tmp_path / "data"),
        "COMPANION_PORT": "0",
        "COMPANION_MODEL": "openai:named-by-a-variable",
        "COMPANION_BASE_URL": f"{model.url}/v1",
        "COMPANION_JUDGE_MODEL": "off",
        "COMPANION_SHUTDOWN_SECONDS": "0",
    }
    log, pause = tmp_path / "stderr", Pause()
    model.will_say(f"{OPENING} ", pause)
    with log.open("w") as stderr:
        command = [sys.executable, "-m", "companion", "serve"]
        process = subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=stderr)
    try:
        wait_until(lambda: process.poll() is not None or "Ready at" in log.read_text(), 600)
        assert process.poll() is None, log.read_text()
        url = re.search(r"Ready at (\S+)", log.read_text())[1]
        httpx.post(f"{url}/api/signup", json={"name": "sam", "password": PASSWORD}, timeout=60).raise_for_status()
        sam = Visitor(url, "sam")
        # An access log would hold these words. Only a real process shows it: pytest listens to every logger.
        sam.search("a private thought")
        chat = sam.connect()
        chat.send(HELLO)
        sam.conversation = chat.until("sentence")[0]["conversation"]
        process.terminate()
        stdout, _ = process.communicate(timeout=120)
    finally:
        process.kill()
    sam.hang_up()

    assert (process.returncode, stdout) == (0, b"")
    assert log.read_text().splitlines()[-1] == f"Ready at {url}"
    assert model.requests[0]["model"] == "named-by-a-variable"
    sam.http.base_url = start_server().url
    assert [each["text"] for each in sam.messages()] == [HELLO]
