"""`companion lab footprint`: the peak memory of a real server and its engine, while several people chat."""

import asyncio
import json
import re
import sys
from contextlib import suppress
from tempfile import TemporaryDirectory

import httpx
import psutil
from websockets.asyncio.client import connect

from companion.errors import SetupError
from companion.lab.bench import progress
from companion.lab.report import Row
from companion.settings import Settings

_MESSAGES = (
    "My shifts were cut and I'm scared of missing the rent. I've been lonely since the move, too.",
    "I'm about three hundred short, and I lie awake adding it up.",
)


async def _watch(process: psutil.Process, peaks: dict[str, int]) -> None:
    while True:
        with suppress(psutil.NoSuchProcess):
            server, engine = process.memory_info().rss, sum(each.memory_info().rss for each in process.children())
            for part, size in {"server": server, "engine": engine, "together": server + engine}.items():
                peaks[part] = max(size, peaks.get(part, 0))
        await asyncio.sleep(0.1)


async def _chat(url: str, name: str) -> None:
    async with httpx.AsyncClient(timeout=60, trust_env=False) as client:
        granted = await client.post(f"{url}/api/signup", json={"name": name, "password": "only for measuring"})
    headers, conversation = {"Authorization": f"Bearer {granted.json()['token']}"}, None
    async with connect(f"ws{url.removeprefix('http')}/ws/chat", additional_headers=headers, proxy=None) as socket:
        for number, text in enumerate(_MESSAGES):
            await socket.send(
                json.dumps({"type": "message", "id": str(number), "text": text, "conversation": conversation})
            )
            while (frame := json.loads(await socket.recv()))["type"] != "done":
                if frame["type"] == "error":
                    raise SetupError(frame["message"])
            conversation = frame["conversation"]


async def peak_memory(settings: Settings, people: int) -> list[Row]:
    peaks: dict[str, int] = {}
    with TemporaryDirectory() as data:
        flags = ["--data", data, "--port", "0", "--model", settings.model]
        flags += ["--base-url", settings.base_url] if settings.base_url else []
        server = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "companion", "serve", *flags, stderr=asyncio.subprocess.PIPE
        )
        watching = asyncio.create_task(_watch(psutil.Process(server.pid), peaks))
        try:
            assert server.stderr
            first_line = (await server.stderr.readline()).decode()
            if not (url := re.search(r"http://\S+", first_line)):
                raise SetupError(f"The server did not start: {first_line.strip()}")
            progress(f"{people} people are chatting")
            await asyncio.gather(*(_chat(url[0], f"person {number}") for number in range(people)))
        finally:
            watching.cancel()
            with suppress(ProcessLookupError):
                server.terminate()
            await server.wait()
    return [{"process": part, "peak_resident_gb": round(size / 1e9, 2)} for part, size in peaks.items()]
