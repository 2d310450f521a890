from contextlib import closing

import pytest

from companion.store.database import Database


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "companion.db")) as opened:
        yield opened
