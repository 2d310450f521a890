"""Starts llama.cpp in a child process, and starts it again when it dies."""

import asyncio
import json
import logging
import os
import re
import secrets
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes.util import find_library
from importlib.metadata import version
from pathlib import Path
from typing import Any

import httpx
import psutil

from companion.errors import ModelError, ModelTimeout, ModelUnavailable, SetupError
from companion.folders import model_cache
from companion.llm.embedded.adapter import STRENGTH
from companion.llm.embedded.convert import SMOLLM3_TEMPLATE
from companion.llm.messages import AdaptedPrompt, PromptMessage

log = logging.getLogger(__name__)

_WORKING_MEMORY = 600_000_000
_CPU_BATCH_A_THREAD = 8
_GPU_BATCH = 512
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> int:
    free = psutil.virtual_memory().available
    # Inside a container, the machine's figure is not what this process may use.
    with suppress(OSError, ValueError):
        return min(free, int(_CGROUP_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return free


def memory_needed(file_bytes: int) -> int:
    return file_bytes + _WORKING_MEMORY


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, max(psutil.cpu_count(logical=False) or 1, 2))


def is_smollm3(path: Path) -> bool:
    # The architecture is a GGUF file's first entry. `GGUFReader` takes seconds, as it parses the whole vocabulary.
    with path.open("rb") as file:
        return b"smollm3" in file.read(128)


class Engine:
    """llama.cpp's server in a child process, with a client for its own routes."""

    def __init__(
        self,
        path: Path,
        context_tokens: int,
        conversations: int = 1,
        threads: int | None = None,
        timeout: float = 60,
        adapter: Path | None = None,
    ) -> None:
        self.path = path
        self.adapter = adapter
        self.conversations = conversations
        self.threads = threads or usable_cores()
        self.gpus: list[str] = []
        self.instructions: list[str] = []
        self.saved_prompts = model_cache().with_name("prompts")
        self.file_bytes = path.stat().st_size
        files = [(str(each), each.stat().st_size, each.stat().st_mtime_ns) for each in (path, adapter) if each]
        # All that a saved prompt depends on.
        self.fingerprint = (files, STRENGTH, version("xllamacpp"), SMOLLM3_TEMPLATE)
        self.key = secrets.token_urlsafe(32)
        self.url = ""
        self._context_tokens = context_tokens
        self._process: asyncio.subprocess.Process | None = None
        # llama.cpp closes idle connections without notice, and a request that races with that is lost.
        headers = {"Authorization": f"Bearer {self.key}", "Connection": "close"}
        # It is plain HTTP on loopback, so no certificates need loading.
        self._client = httpx.AsyncClient(headers=headers, timeout=timeout, trust_env=False, verify=False)

    @property
    def description(self) -> str:
        if self.gpus:
            return " and ".join(self.gpus)
        return f"the CPU, with {self.threads} thread{'s' * (self.threads > 1)} ({', '.join(self.instructions)})"

    @property
    def tokens_between_interruptions(self) -> int:
        return _GPU_BATCH if self.gpus else _CPU_BATCH_A_THREAD * max(2, self.threads)

    def adapting(self, prompt: Sequence[PromptMessage]) -> dict[str, Any]:
        """The request's fields that turn the adapter on or off. A slot loses its cache whenever they change."""
        scale = STRENGTH if isinstance(prompt[0], AdaptedPrompt) else 0
        return {"lora": [{"id": 0, "scale": scale}]} if self.adapter else {}

    async def ask(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        """One of llama.cpp's own routes. Its errors can quote the prompt, so only their kind is passed on."""
        try:
            response = await self._client.post(self.url + path, content=json.dumps(body))
        except httpx.TimeoutException:
            self.kill()
            raise ModelTimeout("The model stopped answering. Your message is kept; please try again.") from None
        except httpx.HTTPError:
            raise ModelUnavailable("The model is restarting. Your message is kept; please try again.") from None
        if not response.is_success:
            raise ModelError(
                f"The model refused (HTTP {response.status_code}). Your message is kept; please try again."
            )
        answer: dict[str, Any] = response.json()
        return answer

    async def start(self) -> None:
        self._fit_into_memory()
        with suppress(OSError):
            self.saved_prompts.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._process = process = await asyncio.create_subprocess_exec(
            sys.executable,
            "-P",
            "-m",
            "companion.llm.embedded.engine_process",
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            # Ctrl-C is for the server, which ends its turns before it ends the engine.
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        is_default = is_smollm3(self.path)
        options = {
            "path": str(self.path),
            "adapter": str(self.adapter or ""),
            "key": self.key,
            "template": SMOLLM3_TEMPLATE if is_default else "",
            # Smaller and faster, but some other models lose too much by it, or cannot load.
            "has_8_bit_keys": is_default,
            "context_tokens": self._context_tokens,
            "slots": self.conversations + 1,
            "saved_prompts": f"{self.saved_prompts}{os.sep}",
            "threads": self.threads,
            "cpu_batch": 2 * _CPU_BATCH_A_THREAD * max(2, self.threads),
            "gpu_batch": _GPU_BATCH,
        }
        process.stdin.write(json.dumps(options).encode() + b"\n")
        async for line in process.stdout:
            if line.startswith(b"listening "):
                found = json.loads(line.removeprefix(b"listening "))
                self.url, self.gpus, self.instructions = found["url"], found["gpus"], found["instructions"]
                return
        if await process.wait() == -signal.SIGILL:
            raise SetupError("This CPU lacks instructions that the engine needs (AVX2). Use --model ollama:NAME.")
        if sys.platform == "linux" and not await asyncio.to_thread(find_library, "gomp"):
            raise SetupError("The engine needs the OpenMP library. On Debian or Ubuntu, install libgomp1.")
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
        await self._client.aclose()

    def _fit_into_memory(self) -> None:
        needed, free = memory_needed(self.file_bytes), available_memory()
        if free < needed:
            raise SetupError(
                f"The model needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. Close other "
                "programs, or choose a smaller one with --model local:HuggingFaceTB/SmolLM2-360M-Instruct."
            )
        a_cache = self._context_tokens * cache_bytes_a_token(self.path, has_8_bit_keys=is_smollm3(self.path))
        room = max(1, (free - needed) // 2 // a_cache)
        if room < self.conversations:
            log.warning("Memory is short, so only %d conversations are kept warm, not %d.", room, self.conversations)
            self.conversations = room


# A GGUF file gives its shape before its vocabulary, which `GGUFReader` would take seconds to parse.
_HEADER_BYTES = 65_536
_A_32_BIT_ENTRY = re.compile(
    rb"\.(block_count|embedding_length|head_count|head_count_kv|key_length)\x04\0\0\0(.{4})", re.DOTALL
)
_DEFAULT_MODEL_BYTES_PER_TOKEN = 57_000
_BYTES_A_HALF, _BYTES_AT_8_BITS = 2, 34 / 32


def cache_bytes_a_token(path: Path, has_8_bit_keys: bool) -> int:
    """The KV cache's size for each token. A model whose layers differ is taken to need what the default one does."""
    with path.open("rb") as file:
        entries = _A_32_BIT_ENTRY.findall(file.read(_HEADER_BYTES))
    shape = {name.decode(): int.from_bytes(value, "little") for name, value in entries}
    if not all(map(shape.get, ("block_count", "embedding_length", "head_count", "head_count_kv"))):
        return _DEFAULT_MODEL_BYTES_PER_TOKEN
    head_size = shape.get("key_length") or shape["embedding_length"] / shape["head_count"]
    key_and_value = (_BYTES_AT_8_BITS if has_8_bit_keys else _BYTES_A_HALF) + _BYTES_A_HALF
    return round(shape["block_count"] * shape["head_count_kv"] * head_size * key_and_value)
