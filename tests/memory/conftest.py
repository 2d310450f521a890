"""Whatever here touches SQL or Chroma runs on both back ends."""

from contextlib import ExitStack, closing
from datetime import timedelta
from functools import partial

import pytest
from sqlalchemy import make_url

from companion.store import jobs, transcripts
from companion.store.database import Database
from tests.support.backends import new_database


@pytest.fixture
def start_server(backend, start_server, monkeypatch):
    # Or most of these tests would spend seconds waiting for the next job.
    monkeypatch.setattr(jobs, "_POLL_SECONDS", 0.25)
    monkeypatch.setattr(transcripts, "_LET_THEM_TALK", timedelta())
    return partial(start_server, **backend)


@pytest.fixture(scope="module", params=["embedded", pytest.param("servers", marks=pytest.mark.outside_server)])
def database(request, tmp_path_factory):
    """One for a whole module, whose tests each make their own accounts."""
    with ExitStack() as stack:
        if request.param == "servers":
            place = make_url(stack.enter_context(new_database(request.getfixturevalue("template_database"))))
        else:
            place = tmp_path_factory.mktemp("memory") / "companion.db"
        yield stack.enter_context(closing(Database(place)))
