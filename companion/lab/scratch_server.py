"""`companion serve` in a process of its own, on a scratch data folder, and people who reach it as anyone does."""

import asyncio
import json
import os
import re
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from companion.errors import SetupError
from companion.settings import Settings

# With these, a measurement would write to a real service's stores, or alert its operator.
_NOT_INHERITED = ("DATABASE_URL", "CHROMA_URL", "WORKERS", "ALERT_URL", "HOST", "SIGNUP")


@asynccontextmanager
async def scratch_server(settings: Settings, *flags: str) -> AsyncIterator[tuple[str, int]]:
    """Its address and process id, as soon as it listens. Its model may still be loading."""
    variables = os.environ | {f"COMPANION_{name}": "" for name in _NOT_INHERITED}
    with TemporaryDirectory() as data:
        command = ["-m", "companion", "serve", "--data", data, "--port", "0", "--model", settings.model, *flags]
        command += ["--base-url", settings.base_url] if settings.base_url else []
        server = await asyncio.create_subprocess_exec(
            sys.executable, *command, stderr=asyncio.subprocess.PIPE, env=variables
        )
        try:
            assert server.stderr
            first_line = (await server.stderr.readline()).decode()
            if not (url := re.search(r"http://[\d.:]+", first_line)):
                raise SetupError(f"The server did not start: {first_line.strip()}")
            yield url[0], server.pid
        except (OSError, httpx.TransportError, ConnectionClosed):
            raise SetupError(
                "The server ended by itself. Run `companion serve` with this --model to see why."
            ) from None
        finally:
            with suppress(ProcessLookupError):
                server.terminate()
            await server.communicate()


@asynccontextmanager
async def newcomer(url: str, name: str) -> AsyncIterator[ClientConnection]:
    async with httpx.AsyncClient(timeout=60, trust_env=False) as client:
        granted = await client.post(f"{url}/api/signup", json={"name": name, "password": "only for measuring"})
    headers = {"Authorization": f"Bearer {granted.json()['token']}"}
    async with connect(f"ws{url.removeprefix('http')}/ws/chat", additional_headers=headers, proxy=None) as socket:
        yield socket


async def next_frame(socket: ClientConnection, *types: str) -> dict[str, Any]:
    """The next of one of these types. An error that is not asked for raises."""
    while (frame := dict(json.loads(await socket.recv())))["type"] not in types:
        if frame["type"] == "error":
            raise SetupError(frame["message"])
    return frame
