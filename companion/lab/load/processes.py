"""The programs of a trial: started, measured, killed and started again."""

import asyncio
import itertools
import multiprocessing
import os
import random
import runpy
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from companion.errors import SetupError

# Nearly all of a start goes on these imports, so a process that is forked after them is up at once.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "companion.cli.main",
        "companion.cli.serve",
        "companion.server.run",
        "chromadb",
        "langchain_openai",
        "openai.resources",
        "companion.lab.load.warm",
    ]
)

_START_SECONDS, _STOP_SECONDS = 600, 40
# Below the ports that the system hands out, so that none is taken while its program is down.
_PORTS = itertools.count(random.randrange(15_000, 30_000))

Launch = Callable[[Path], psutil.Process]


def free_port() -> int:
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


async def within(seconds: float, condition: Callable[[], Awaitable[object]], every: float = 0.2) -> bool:
    """Whether the condition came true in time."""
    deadline = time.monotonic() + seconds
    while not await condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(every)
    return True


def command(arguments: Sequence[str], **options: Any) -> Launch:
    def launch(log: Path) -> psutil.Process:
        with log.open("ab") as output:
            return psutil.Popen(arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)

    return launch


def companion(name: str, variables: Mapping[str, str], *, forked: bool) -> Launch:
    """`companion NAME`. A forked one shares pages with its parent, so its memory reads too low."""

    def fork(log: Path) -> psutil.Process:
        child = FORKS.Process(target=_run_companion, args=(name, variables, log))
        child.start()
        return psutil.Process(child.pid)

    return fork if forked else command([sys.executable, "-m", "companion", name], env={**os.environ, **variables})


def _run_companion(name: str, variables: Mapping[str, str], log: Path) -> None:
    with log.open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    os.environ.update(variables)
    sys.argv = ["companion", name]
    runpy.run_module("companion", run_name="__main__")


@dataclass(frozen=True, slots=True)
class Usage:
    """Of a process with its descendants."""

    cpu_seconds: float
    resident_bytes: int
    # The part of that which is mapped files, and which the system can take back. Only Linux tells.
    mapped_bytes: int
    open_files: int


class Program:
    process: psutil.Process

    def __init__(
        self,
        name: str,
        launch: Launch,
        log: Path,
        answers: Callable[[], Awaitable[bool]] | None,
        stop_signal: signal.Signals = signal.SIGTERM,
    ) -> None:
        """One that answers nothing is ready when it prints that it is."""
        self.name = name
        self.log = log
        self._launch = launch
        self._answers = answers
        self._stop_signal = stop_signal

    @property
    def is_alive(self) -> bool:
        with suppress(psutil.NoSuchProcess):
            return self.process.is_running() and self.process.status() != psutil.STATUS_ZOMBIE
        return False

    def launch(self) -> None:
        self._log_start = self.log.stat().st_size
        self.process = self._launch(self.log)

    async def until_ready(self) -> None:
        async def is_ready() -> bool:
            said = self.log.read_bytes()[self._log_start :].decode(errors="replace")
            if not self.is_alive:
                last_words = said.strip().rpartition("\n")[2]
                raise SetupError(f"The {self.name} ended by itself: {last_words}")
            return await self._answers() if self._answers else "Ready" in said

        if not await within(_START_SECONDS, is_ready):
            raise SetupError(f"The {self.name} was not ready in {_START_SECONDS} seconds. See {self.log}.")

    async def start(self) -> None:
        self.launch()
        await self.until_ready()

    async def stop(self) -> None:
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            self.process.send_signal(self._stop_signal)
            await asyncio.to_thread(self.process.wait, _STOP_SECONDS)
        await self.kill()

    async def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
            await asyncio.to_thread(self.process.wait)

    def usage(self) -> Usage:
        cpu, resident, mapped, files = 0.0, 0, 0, 0
        for each in [self.process, *self.process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                # The times of a child that has ended pass to its parent.
                cpu += sum(each.cpu_times()[:4])
                memory = each.memory_info()
                resident, mapped = resident + memory.rss, mapped + getattr(memory, "shared", 0)
                with suppress(psutil.AccessDenied):
                    files += each.num_fds()
        return Usage(cpu, resident, mapped, files)
