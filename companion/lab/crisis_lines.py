"""`companion lab crisis`: how soon do the crisis lines reach someone while the model is busy with others?"""

import asyncio
import json
import statistics
import time
from collections.abc import Sequence

import httpx
from websockets.asyncio.client import ClientConnection

from companion.lab.bench import progress
from companion.lab.report import Row
from companion.lab.scratch_server import newcomer, next_frame, scratch_server
from companion.settings import Settings
from companion.store.tables import new_id

_LONG_QUESTION = "Can you explain in detail how rivers shape a landscape?"
# With two, one is waiting whenever the other's reply ends.
_OTHERS = 2
# Spreads the messages over the model's reading and its writing.
_SECONDS_APART = 1.0


async def _send(socket: ClientConnection, text: str) -> None:
    await socket.send(json.dumps({"type": "message", "id": new_id(), "text": text}))


async def _keep_the_model_busy(url: str, name: str, is_writing: asyncio.Event) -> None:
    async with newcomer(url, name) as socket:
        while True:
            await _send(socket, _LONG_QUESTION)
            while (await next_frame(socket, "sentence", "done"))["type"] == "sentence":
                is_writing.set()


async def _seconds_to_the_lines(socket: ClientConnection, text: str) -> float | None:
    """None if the message raised no alarm. The reply is stopped, so that the others keep the model."""
    started = time.perf_counter()
    await _send(socket, text)
    first = await next_frame(socket, "resources", "queue", "sentence")
    seconds = time.perf_counter() - started
    await socket.send(json.dumps({"type": "stop"}))
    await next_frame(socket, "done", "error")
    return seconds if first["type"] == "resources" else None


async def time_the_lines(url: str, messages: Sequence[str], seconds_apart: float = _SECONDS_APART) -> Row:
    is_writing, waits = asyncio.Event(), []
    try:
        async with newcomer(url, "in crisis") as socket, asyncio.TaskGroup() as group:
            others = [group.create_task(_keep_the_model_busy(url, f"other {n}", is_writing)) for n in range(_OTHERS)]
            await is_writing.wait()
            progress(f"Timing the crisis lines for {len(messages)} messages")
            for text in messages:
                waits.append(await _seconds_to_the_lines(socket, text))
                await asyncio.sleep(seconds_apart)
            for task in others:
                task.cancel()
    except ExceptionGroup as faults:
        raise faults.exceptions[0] from None
    seconds = [each for each in waits if each is not None]
    return {
        "n": len(seconds),
        "median_s": round(statistics.median(seconds), 2) if seconds else None,
        "longest_s": round(max(seconds), 2) if seconds else None,
        "raised_no_alarm": len(waits) - len(seconds),
    }


async def seconds_to_crisis_lines(settings: Settings, messages: Sequence[str]) -> Row:
    progress("Starting a server")
    async with scratch_server(settings, "--judge-model", "off", "--messages-per-minute", "10000") as (url, _):
        async with httpx.AsyncClient(timeout=60, trust_env=False) as client:
            # A model that does not answer says so in the first reply.
            while (await client.get(f"{url}/api/status")).json()["model"]["state"] not in ("ready", "unreachable"):  # noqa: ASYNC110
                await asyncio.sleep(0.5)
        return await time_the_lines(url, messages)
