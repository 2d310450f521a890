"""A real `companion serve` in a process of its own, and people who talk to it over its socket."""

import asyncio
import json
import os
import re
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import psutil
from websockets.asyncio.client import ClientConnection, connect

from companion.errors import SetupError
from companion.settings import Settings
from companion.store.tables import new_id

PASSWORD = "only for measuring"
_ABOUT_THE_MODEL = ("model", "base_url", "context_tokens", "threads", "warm_conversations")


@dataclass(frozen=True, slots=True)
class Answered:
    """Times are seconds from the sending of the message."""

    turn: str
    text: str
    acknowledged: float
    first_sentence: float
    whole: float


@dataclass(slots=True)
class Talker:
    socket: ClientConnection
    off_record: bool = False
    conversation: str | None = None

    async def types(self, draft: str) -> None:
        await self.socket.send(json.dumps({"type": "draft", "text": draft, "conversation": self.conversation}))

    async def says(self, text: str) -> Answered:
        about = {"conversation": self.conversation, "off_record": self.off_record}
        came: dict[str, float] = {}
        started = time.perf_counter()
        await self.socket.send(json.dumps({"type": "message", "id": new_id(), "text": text, **about}))
        while "done" not in came:
            frame = json.loads(await self.socket.recv())
            came.setdefault(frame["type"], time.perf_counter() - started)
            if frame["type"] == "error":
                raise SetupError(frame["message"])
        self.conversation = frame["conversation"]
        return Answered(frame["turn"], frame["text"], came["ack"], came["sentence"], came["done"])


@dataclass(slots=True)
class Served:
    url: str
    process: psutil.Process
    seconds_to_ready: float = 0
    # Resident bytes.
    peaks: dict[str, int] = field(default_factory=dict)

    @asynccontextmanager
    async def talker(self, name: str, *, is_new: bool = True, off_record: bool = False) -> AsyncIterator[Talker]:
        async with httpx.AsyncClient(timeout=60, trust_env=False) as client:
            route = "signup" if is_new else "login"
            granted = await client.post(f"{self.url}/api/{route}", json={"name": name, "password": PASSWORD})
        headers = {"Authorization": f"Bearer {granted.json()['token']}"}
        address = f"ws{self.url.removeprefix('http')}/ws/chat"
        async with connect(address, additional_headers=headers, proxy=None) as socket:
            yield Talker(socket, off_record)

    def cpu_seconds(self) -> float:
        return sum(sum(each.cpu_times()[:2]) for each in [self.process, *self.process.children()])

    async def watch_memory(self) -> None:
        while True:
            with suppress(psutil.NoSuchProcess):
                server = self.process.memory_info().rss
                engine = sum(each.memory_info().rss for each in self.process.children())
                for part, size in {"server": server, "engine": engine, "together": server + engine}.items():
                    self.peaks[part] = max(size, self.peaks.get(part, 0))
            await asyncio.sleep(0.5)


@asynccontextmanager
async def served(settings: Settings, data: Path) -> AsyncIterator[Served]:
    """Ready to chat. Of the settings it takes only the model's, so it can touch no real installation."""
    flags = ["--data", str(data), "--port", "0", "--messages-per-minute", "1000"]
    for name in _ABOUT_THE_MODEL:
        flags += [f"--{name.replace('_', '-')}", str(value)] if (value := getattr(settings, name)) else []
    variables = {name: value for name, value in os.environ.items() if not re.match("COMPANION_(?!CACHE$)", name)}
    started = time.perf_counter()
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "companion", "serve", *flags, stderr=asyncio.subprocess.PIPE, env=variables
    )
    tasks: list[asyncio.Task[Any]] = []
    try:
        assert process.stderr
        server = Served(await _address_in(process.stderr), psutil.Process(process.pid))
        tasks.append(asyncio.create_task(server.watch_memory()))
        await _address_in(process.stderr)
        server.seconds_to_ready = time.perf_counter() - started
        # A full pipe would stop the server.
        tasks.append(asyncio.create_task(process.stderr.read()))
        yield server
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
        for task in tasks:
            task.cancel()


async def _address_in(lines: asyncio.StreamReader) -> str:
    """The server prints it when it listens, and again when it is ready."""
    last = ""
    async for line in lines:
        last = line.decode().strip()
        if found := re.search(r" at (http://\S+)", last):
            return found[1]
        if "does not answer yet" in last:
            break
    raise SetupError(f"The server did not become ready: {last}")
