import pytest

from companion.errors import BadInput, SetupError
from companion.settings import load_settings
from companion.store.folder import DataFolder

# Nothing here connects to these.
POSTGRES = {"database_url": "postgres://sam:hunter2@127.0.0.1/companion"}
CHROMA = {"chroma_url": "http://127.0.0.1:8001"}


@pytest.mark.parametrize("stores", [{}, POSTGRES, CHROMA])
def test_an_embedded_store_has_one_process_and_says_so(tmp_path, stores):
    with pytest.raises(BadInput, match="one server process"):
        DataFolder(load_settings(data=tmp_path, workers=2, **stores))
    first, second = (DataFolder(load_settings(data=tmp_path, **stores)) for _ in range(2))
    with first.owned(), pytest.raises(SetupError, match="Another Companion"), second.owned():
        pass


def test_with_both_servers_any_number_share_a_folder(tmp_path):
    first, second = (DataFolder(load_settings(data=tmp_path, workers=2, **POSTGRES, **CHROMA)) for _ in range(2))
    with first.owned(), second.owned():
        assert first.is_shared


@pytest.mark.parametrize(
    "url", ["mysql://sam:hunter2@127.0.0.1/c", "postgresql://sam:hunter2/c", "postgresql://sam:a@hunter2?@127.0.0.1/c"]
)
def test_a_bad_url_is_refused_without_its_password(tmp_path, url):
    with pytest.raises(BadInput, match="--database-url") as refused:
        DataFolder(load_settings(data=tmp_path, database_url=url))
    assert "hunter2" not in str(refused.value)
