from contextlib import ExitStack, closing

import pytest

from companion.settings import load_settings
from companion.store.folder import DataFolder


@pytest.fixture
def opener(tmp_path):
    """Opens a database as one more process would."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            closing(DataFolder(load_settings(**{"data": tmp_path / "data"} | settings)).open_database())
        )


@pytest.fixture
def database(backend, opener):
    return opener(**backend)


@pytest.fixture
def postgres(servers, opener):
    return opener(**servers)
