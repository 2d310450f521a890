"""Thousands of accounts with memories, and thousands of sockets on which nothing is said."""

import asyncio
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager

from websockets.protocol import State

from companion.lab.load.checks import check_all_answered
from companion.lab.load.installation import installation
from companion.lab.load.memories import FACTS_EACH, MESSAGES_EACH, add_memories, finds_own
from companion.lab.load.outcome import NotRun, Trial
from companion.lab.load.people import all_say, percentile
from companion.lab.load.processes import Program, Usage, within

_MOST_BYTES = 2e9
# Beside one for each socket: the databases, their logs, the index and the standard streams.
_MOST_OTHER_FILES = 100
_USUAL_FILE_LIMIT = 1024
_ARRIVING_AT_ONCE = 100


@contextmanager
def _file_limit(files: int) -> Iterator[None]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    except ValueError:
        raise NotRun(f"It needs {files:,} open files, and the limit is {hard:,}. Raise it with ulimit -n.") from None
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def _note(trial: Trial, state: str, server: Program) -> Usage:
    usage = server.usage()
    trial.record("Memory", state=state, mb=round(usage.resident_bytes / 1e6), files=usage.open_files)
    return usage


async def idle(trial: Trial) -> None:
    sizes = trial.sizes
    async with installation(trial) as site:
        remembered = await add_memories(site, sizes.accounts, sizes.sockets)
        # Unless it is forked, the server starts under the limit that most shells give, and has to raise it by itself.
        with _file_limit(_USUAL_FILE_LIMIT):
            server = await site.add_server(forked=sizes.forks_all)
        started = _note(trial, f"{sizes.accounts:,} accounts, {MESSAGES_EACH + FACTS_EACH} memories each", server)
        visitors = site.visitors(list(remembered))

        with _file_limit(sizes.sockets + _USUAL_FILE_LIMIT):
            for start in range(0, len(visitors), _ARRIVING_AT_ONCE):
                await asyncio.gather(*(each.arrive() for each in visitors[start : start + _ARRIVING_AT_ONCE]))
            connected = _note(trial, f"and {sizes.sockets:,} idle sockets", server)
            seconds, right = [], 0
            for account, said in list(remembered.items())[: sizes.searches]:
                began = time.perf_counter()
                right += await finds_own(site, account, said)
                seconds.append(time.perf_counter() - began)
            chat = await all_say(visitors[: sizes.bystanders])
            busy = _note(trial, f"and a search as each of {sizes.searches:,}, and some chat", server)
            still_open = sum(bool(each.socket and each.socket.state is State.OPEN) for each in visitors)
            await asyncio.gather(*(each.leave() for each in visitors))

        async def has_closed_them() -> bool:
            return server.usage().open_files <= _MOST_OTHER_FILES

        await within(10, has_closed_them)
        left = _note(trial, "after the sockets closed", server)

    peak = max(each.resident_bytes for each in (started, connected, busy, left))
    other_files = max(busy.open_files - sizes.sockets, left.open_files)
    trial.check("under 2 GB", peak < _MOST_BYTES, f"{peak / 1e9:.2f} GB")
    trial.check(f"a file a socket, and at most {_MOST_OTHER_FILES} more", other_files <= _MOST_OTHER_FILES, other_files)
    trial.check("every socket stays open", still_open == sizes.sockets, f"{still_open} of {sizes.sockets}")
    trial.check("each finds their own memories, and no others", right == len(seconds), f"{right} of {len(seconds)}")
    check_all_answered(site, chat)
    socket_kb = (connected.resident_bytes - started.resident_bytes) / sizes.sockets / 1e3
    trial.record("Unit costs", measure="memory for an idle socket, kB", value=round(socket_kb))
    trial.record("Unit costs", measure="a search at the 95th percentile, s", value=percentile(seconds, 95))
