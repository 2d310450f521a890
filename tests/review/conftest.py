import pytest


@pytest.fixture
def olga(server):
    return server.visitor("olga", "operator")


@pytest.fixture
def omar(server):
    return server.visitor("omar", "operator")
