import pytest

from tests.backup.common import companion, lived_in


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """A backup of the oldest released folder. Tests only read it."""
    folder = tmp_path_factory.mktemp("saved")
    companion("backup", folder / "backup.zip", data=lived_in(folder / "data"))
    return folder / "backup.zip"
