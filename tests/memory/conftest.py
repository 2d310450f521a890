"""Whatever here touches SQL or Chroma runs on both back ends."""

from contextlib import ExitStack, closing
from functools import partial

import pytest
from sqlalchemy import make_url

from companion.store.database import Database
from tests.support.backends import new_database


@pytest.fixture
def start_server(backend, start_server):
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
