import asyncio
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import settings

from companion.analysis.encoder import Encoder
from companion.analysis.reranker import fetch_reranker
from companion.store.database import Database
from tests.support.scripted_model import ScriptedModel
from tests.support.server import RunningServer
from tests.support.shortcuts import remember_answers, take_shortcuts

pytest_plugins = ["tests.support.backends"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
take_shortcuts()

for name in [name for name in os.environ if name.startswith("COMPANION_") and name != "COMPANION_CACHE"]:
    del os.environ[name]

# A core for each worker. The engine starts a thread for each core that it may use, and crawls if one is kept waiting.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})


@pytest.fixture(scope="session")
def encoder():
    loaded = Encoder()
    # On a thread, because Playwright keeps an event loop running on this one.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, loaded.load()).result()
        thread.submit(asyncio.run, fetch_reranker()).result()
    remember_answers(loaded._network)
    return loaded


@pytest.fixture
def model():
    scripted = ScriptedModel()
    yield scripted
    scripted.stop()
    assert not scripted.unexpected, "the model was asked more often than the script expected"


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Migrated once, because a copy is much quicker."""
    path = tmp_path_factory.mktemp("empty") / "companion.db"
    path.touch(mode=0o600)
    Database(path).close()
    return path


@pytest.fixture
def start_server(encoder, model, empty_database, tmp_path):
    """Starts a server with the scripted model under full guidance, or with whatever settings are given."""
    servers = []

    def start(**settings):
        data = tmp_path / "data"
        if not settings.keys() & {"data", "database_url"} and not (data / empty_database.name).exists():
            data.mkdir(mode=0o700, exist_ok=True)
            shutil.copy(empty_database, data)
        scripted = {} if "model" in settings else {"model": "openai:scripted", "base_url": f"{model.url}/v1"}
        servers.append(RunningServer(encoder, **{"data": data, "guidance": "full", **scripted, **settings}))
        return servers[-1].start()

    yield start
    for each in servers:
        each.stop()


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def sam(server):
    return server.visitor("sam")
