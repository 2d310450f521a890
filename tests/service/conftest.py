import pytest


@pytest.fixture
def start_pair(servers, start_server, tmp_path):
    """Two servers on one PostgreSQL and Chroma, each with a data folder of its own."""
    return lambda **settings: [start_server(data=tmp_path / name, **servers, **settings) for name in ("east", "west")]


@pytest.fixture
def pair(start_pair):
    return start_pair()
