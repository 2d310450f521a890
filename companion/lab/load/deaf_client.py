"""One client goes on writing and never reads what it is sent, while others chat."""

import asyncio
import itertools
import json
from collections.abc import Sequence
from contextlib import suppress

from websockets.exceptions import ConnectionClosed

from companion.lab.load import script
from companion.lab.load.checks import check_all_answered, check_records
from companion.lab.load.installation import installation
from companion.lab.load.outcome import Trial
from companion.lab.load.people import Sent, Visitor, percentile, waits

# Their answers are many times what the system's buffers hold.
_FRAMES, _ID_CHARACTERS = 2000, 50_000
_PATIENCE_SECONDS = 60
_MOST_EXTRA_MB = 40
_MOST_EXTRA_SECONDS = 1.0


async def _write_without_reading(visitor: Visitor) -> bool:
    """One message, and then frames that each earn an error. Return whether the server hung up."""
    socket = await visitor.arrive()
    socket.transport.pause_reading()
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            try:
                await socket.send(visitor.compose().frame())
                for number in itertools.count():
                    await socket.send(json.dumps({"type": "message", "id": "x" * _ID_CHARACTERS}))
                    await asyncio.sleep(0.002 if number < _FRAMES else 0.5)
            except ConnectionClosed:
                return True
    return False


async def _one_after_another(visitors: Sequence[Visitor], texts: Sequence[str]) -> list[Sent]:
    """So that they wait for nobody but the client that is on trial."""
    return [await visitor.say(text) for visitor, text in zip(visitors, texts, strict=True)]


async def deaf_client(trial: Trial) -> None:
    async with installation(trial) as site:
        server = await site.add_server()
        texts = trial.chance.sample(script.troubles(), trial.sizes.bystanders)
        deaf, *others = site.visitors(await site.add_accounts(1 + 2 * len(texts)))
        before = await _one_after_another(others[::2], texts)
        sizes = [server.usage().resident_bytes]
        writing = asyncio.create_task(_write_without_reading(deaf))
        chatting = asyncio.create_task(_one_after_another(others[1::2], texts))
        while (await asyncio.wait([writing, chatting], timeout=0.2))[1]:
            sizes.append(server.usage().resident_bytes)

        check_all_answered(site, meanwhile := chatting.result(), "no failed turn for the others")
        usual, now = (percentile(waits(messages, "sentence"), 50) or 0 for messages in (before, meanwhile))
        target = f"their median first sentence is under {_MOST_EXTRA_SECONDS:g} s later"
        trial.check(target, now - usual < _MOST_EXTRA_SECONDS, f"{usual:.2f} s before, {now:.2f} s meanwhile")
        extra = (max(sizes) - sizes[0]) / 1e6
        trial.check(f"it costs under {_MOST_EXTRA_MB} MB", extra < _MOST_EXTRA_MB, f"{extra:.0f} MB")
        trial.check(
            f"it is hung up on within {_PATIENCE_SECONDS} s", writing.result(), "yes" if writing.result() else "no"
        )
        await check_records(site)
