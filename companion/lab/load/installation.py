"""A scratch installation of the product: its stores, its scripted model, and the servers that a trial adds."""

import asyncio
import sys
import sysconfig
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import httpx
from sqlalchemy import NullPool, create_engine
from sqlmodel import Session

from companion.lab.load.outcome import Trial
from companion.lab.load.people import Account, Sent, Visitor
from companion.lab.load.postgres import postgres
from companion.lab.load.processes import Launch, Program, Usage, command, companion, free_port
from companion.settings import Settings, load_settings
from companion.store.accounts import Accounts
from companion.store.folder import DataFolder
from companion.store.tables import Person, new_id

T = TypeVar("T")

MODEL, POSTGRES, CHROMA = "scripted model", "PostgreSQL", "Chroma"
# A GPU server takes this many requests at once. The limit on each person would refuse those who never pause.
SETTINGS = {"parallel_replies": 64, "messages_per_minute": 10_000}


class Installation:
    def __init__(self, trial: Trial, scratch: Path, http: httpx.AsyncClient, endings: AsyncExitStack) -> None:
        self.trial = trial
        self.http = http
        self.data = scratch / "data"
        self.options: dict[str, Any] = {"data": self.data, **SETTINGS}
        self.programs: dict[str, Program] = {}
        self.urls: list[str] = []
        self.ledger: list[Sent] = []
        self._scratch = scratch
        self._endings = endings
        self._own: list[Program] = []
        self._visitors: list[Visitor] = []

    @property
    def settings(self) -> Settings:
        return load_settings(**self.options)

    async def add_model(self) -> None:
        port, seed = free_port(), self.trial.chance.getrandbits(32)
        self.options |= {"model": "openai:scripted", "base_url": f"http://127.0.0.1:{port}/v1"}
        launch = command([sys.executable, "-m", "companion.lab.load.model_server", str(port), str(seed)])
        await self._launch(MODEL, launch, f"http://127.0.0.1:{port}/v1/models").until_ready()

    async def add_shared_stores(self) -> None:
        port, chroma = free_port(), Path(sysconfig.get_path("scripts"), "chroma")
        flags = ["--path", "chroma", "--host", "127.0.0.1", "--port", str(port)]
        launch = command([str(chroma), "run", *flags], cwd=self._scratch)
        self._launch(CHROMA, launch, f"http://127.0.0.1:{port}/api/v2/heartbeat")
        self.programs[POSTGRES], url = await self._endings.enter_async_context(postgres(self._log(POSTGRES)))
        self.options |= {"database_url": url, "chroma_url": f"http://127.0.0.1:{port}"}
        await self.programs[CHROMA].until_ready()

    async def add_server(self, name: str = "server", *, forked: bool = True, **options: object) -> Program:
        self.urls.append(url := f"http://127.0.0.1:{(port := free_port())}")
        launch = companion("serve", self._variables(port=port, **options), forked=forked)
        self._own.append(server := self._launch(name, launch, f"{url}/readyz"))
        await server.until_ready()
        return server

    async def add_worker(self, name: str = "worker") -> Program:
        self._own.append(worker := self._launch(name, companion("worker", self._variables(), forked=True), None))
        await worker.until_ready()
        return worker

    async def stop_companion(self) -> None:
        """Its servers and workers. The stores stay up."""
        await asyncio.gather(*(visitor.leave() for visitor in self._visitors))
        await asyncio.gather(*(program.stop() for program in self._own))

    async def add_accounts(self, count: int) -> list[Account]:
        people = [nobody() for _ in range(count)]
        with closing(DataFolder(self.settings).open_database()) as database:
            await database.write(lambda session: session.add_all(people))
            accounts = Accounts(database)
            return [Account(person.id, await accounts.issue_token(person)) for person in people]

    def visitors(self, accounts: Sequence[Account]) -> list[Visitor]:
        """Spread evenly over the servers that there are now."""
        for account in accounts:
            self.urls.append(self.urls.pop(0))
            self._visitors.append(Visitor(account, self.urls, self.ledger, self.trial.chance))
        return self._visitors[-len(accounts) :]

    async def search(self, account: Account, words: str) -> httpx.Response:
        return await self.http.get(f"{self.urls[0]}/api/memory/search", params={"q": words}, headers=account.headers)

    async def read(self, query: Callable[[Session], T]) -> T:
        """On a connection of its own, which is not kept: an open one would spare SQLite its recovery after a kill."""
        url = self.options.get("database_url") or f"sqlite:///{self.data / 'companion.db'}"

        def run() -> T:
            engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)
            with Session(engine) as session:
                return query(session)

        return await asyncio.to_thread(run)

    def usage(self) -> dict[str, Usage]:
        return {name: program.usage() for name, program in self.programs.items()}

    def _variables(self, **more: object) -> dict[str, str]:
        return {f"COMPANION_{name.upper()}": str(value) for name, value in (self.options | more).items()}

    def _log(self, name: str) -> Path:
        (log := self.trial.logs / f"{name.replace(' ', '-')}.log").touch()
        return log

    def _launch(self, name: str, launch: Launch, health_url: str | None) -> Program:
        answers = partial(self._answers, health_url) if health_url else None
        self.programs[name] = program = Program(name, launch, self._log(name), answers)
        program.launch()
        self._endings.push_async_callback(program.kill)
        return program

    async def _answers(self, url: str) -> bool:
        with suppress(httpx.TransportError):
            return (await self.http.get(url)).is_success
        return False


def nobody() -> Person:
    """No password matches this hash, so the account is reached by its token alone."""
    return Person(name=(name := new_id()), folded_name=name, password_hash="")


@asynccontextmanager
async def installation(
    trial: Trial, *, shared: bool = False, model: str | None = None, inside: Path | None = None
) -> AsyncIterator[Installation]:
    """With `shared`, on PostgreSQL and a Chroma server. With no `model`, the scripted one answers."""
    async with AsyncExitStack() as endings:
        scratch = Path(endings.enter_context(TemporaryDirectory(prefix="companion-load-", dir=inside)))
        http = await endings.enter_async_context(httpx.AsyncClient(timeout=60, trust_env=False))
        site = Installation(trial, scratch, http, endings)
        if shared:
            await site.add_shared_stores()
        if model:
            site.options["model"] = model
        else:
            await site.add_model()
        yield site
