import tempfile

import pytest

from tests.studio.developer import Developer


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where the server's sandboxes and journals go."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def dev(server):
    return Developer(server)
