"""`companion serve` and `companion model path`."""

import asyncio
import signal
from argparse import Namespace

from companion.cli.terminal import ProgressLine, say, settings_from
from companion.errors import BadInput
from companion.hub import Progress
from companion.llm.prepare import prepare
from companion.llm.spec import ModelSpec


async def serve(arguments: Namespace) -> None:
    settings = settings_from(arguments)
    from companion.server.run import serving

    stop, loop, show = asyncio.Event(), asyncio.get_running_loop(), ProgressLine()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    async with serving(settings) as server:
        say(f"Companion is at {server.url} and keeps its data in {settings.data}")
        while server.services.progress.state != "ready" and not stop.is_set():
            show(server.services.progress)
            await asyncio.sleep(0.2)
        if not stop.is_set():
            if (await server.services.status()).state == "ready":
                show(Progress("ready", f"at {server.url}"))
            else:
                say(f"{settings.model} does not answer yet. Check its server, name and key. Messages will be kept.")
        await stop.wait()


async def model_path(arguments: Namespace) -> None:
    spec = ModelSpec.parse(settings_from(arguments).model)
    if spec.provider != "local":
        raise BadInput(f"{spec} runs on another server and has no file here. Give a local: model.")
    show = ProgressLine()
    path = await prepare(spec.name, show)
    show(Progress("ready"))
    print(path)
