import itertools
import logging

import pytest

from tests.server.talk import MORE_REPLY, REPLY


@pytest.fixture
def server(backend, start_server, model, caplog):
    """Its model always has an answer. A fault that it only logs fails the test too."""
    replies = itertools.cycle([(REPLY,), (MORE_REPLY,)])
    model.next_answer = lambda _: next(replies)
    running = start_server(messages_per_minute=100_000, **backend)
    yield running
    logged = caplog.get_records("call")
    assert [
        each.getMessage() for each in logged if each.levelno >= logging.ERROR or "failed" in each.getMessage()
    ] == []
