import pytest

from companion.personas.library import Personas


@pytest.fixture
def folder(tmp_path):
    """Where the harness's server looks too."""
    path = tmp_path / "data" / "personas"
    path.mkdir(parents=True, exist_ok=True)
    return path


@pytest.fixture
def personas(folder):
    return Personas(folder)
