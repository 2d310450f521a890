"""Starts llama.cpp in a child process, and starts it again when it dies."""

import asyncio
import json
import logging
import os
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from companion.errors import SetupError
from companion.llm.convert import SMOLLM3_TEMPLATE

log = logging.getLogger(__name__)

# Keeps the prompts of a few displaced conversations warm.
PROMPT_CACHE_MIB = 512
_WORKING_MEMORY = 600_000_000
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> int:
    free = psutil.virtual_memory().available
    # Inside a container, the machine's figure is not what this process may use.
    with suppress(OSError, ValueError):
        return min(free, int(_CGROUP_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return free


def _threads() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, max(psutil.cpu_count(logical=False) or 1, 2))


def _is_smollm3(path: Path) -> bool:
    # The architecture is a GGUF file's first entry. `GGUFReader` takes seconds, as it parses the whole vocabulary.
    with path.open("rb") as file:
        return b"smollm3" in file.read(128)


class Engine:
    def __init__(self, path: Path, context_tokens: int) -> None:
        self.path = path
        self.key = secrets.token_urlsafe(32)
        self.url = ""
        self._context_tokens = context_tokens
        self._process: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        self._require_memory()
        self._process = process = await asyncio.create_subprocess_exec(
            sys.executable,
            "-P",
            "-m",
            "companion.llm.engine_process",
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            # Ctrl-C is for the server, which ends its turns before it ends the engine.
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        options = {
            "path": str(self.path),
            "key": self.key,
            "template": SMOLLM3_TEMPLATE if _is_smollm3(self.path) else "",
            "context_tokens": self._context_tokens,
            "cache_mib": PROMPT_CACHE_MIB,
            "threads": _threads(),
        }
        process.stdin.write(json.dumps(options).encode() + b"\n")
        async for line in process.stdout:
            if line.startswith(b"listening "):
                self.url = line.split()[1].decode()
                return
        raise SetupError(
            f"The engine could not load {self.path} (exit status {await process.wait()}). Either memory ran out or "
            "the file is damaged: close other programs, delete the file, or choose a smaller --model."
        )

    async def supervise(self, on_change: Callable[[bool], None]) -> None:
        """Keep a started engine running, telling `on_change` whether it is up."""
        while self._process:
            await self._process.wait()
            on_change(False)
            log.warning("The model's engine stopped. Starting it again.")
            try:
                await self.start()
            except SetupError as error:
                log.error("%s", error)
                await asyncio.sleep(10)
            else:
                on_change(True)

    def kill(self) -> None:
        if self._process and self._process.returncode is None:
            with suppress(ProcessLookupError):
                self._process.kill()

    async def close(self) -> None:
        self.kill()
        if self._process:
            await self._process.wait()

    def _require_memory(self) -> None:
        needed, free = self.path.stat().st_size + _WORKING_MEMORY, available_memory()
        if free < needed:
            raise SetupError(
                f"The model needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. Close other "
                "programs, or choose a smaller one with --model local:HuggingFaceTB/SmolLM2-360M-Instruct."
            )
