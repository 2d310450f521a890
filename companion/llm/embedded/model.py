"""The `local:` model: prepared, loaded, warmed and kept alive by this process."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from companion.errors import ModelUnavailable
from companion.hub import Progress
from companion.llm.embedded.adapter import adapter_for
from companion.llm.embedded.engine import Engine
from companion.llm.embedded.prepare import prepare
from companion.llm.embedded.prompt_cache import EmbeddedPromptCache, EngineCache
from companion.llm.messages import PromptMessage
from companion.llm.model import Call, LanguageModel
from companion.llm.providers import Endpoint, Sampling
from companion.llm.queue import Priority
from companion.llm.spec import ModelSpec
from companion.pacing import live_work

# Given the start of its reply, a model may take it for the whole, and then copies that on every later turn.
_GOES_ON = 'root ::= " " [^ \\n<] .*'
_GOES_ON_TO_A_QUESTION = 'root ::= " " [^ \\n<?] [^\\n<?]* "?"'
_SENTENCES_THAT_START = 'root ::= sentence (" " sentence)*\nsentence ::= ({starts}) [^.?!\\n<]* [.?!] "\\""?'
# llama.cpp's DRY sampler, which makes each further token of a repeated phrase less likely than the last.
_AVOIDS_REPEATING = {"dry_multiplier": 0.8, "dry_allowed_length": 3, "dry_penalty_last_n": 512}
_MAX_ENCODER_THREADS = 4
# A smaller model copies an example where it should follow it.
_FOLLOWS_EXAMPLES_FROM_BYTES = 1e9


class EmbeddedModel(LanguageModel):
    """A model that llama.cpp serves from a child process, one request at a time."""

    continues_replies = True

    def __init__(
        self,
        spec: ModelSpec,
        *,
        context_tokens: int,
        timeout: float,
        conversations: int = 1,
        threads: int | None = None,
    ) -> None:
        super().__init__(spec, context_tokens=context_tokens, timeout=timeout)
        self.engine: Engine | None = None
        self._conversations = conversations
        self._threads = threads
        self.prompt_cache = self._cache = EmbeddedPromptCache(self.queue, self.wait_until_usable, self._restart)
        self._started = asyncio.Event()

    async def run(self, warm_with: Sequence[PromptMessage] = ()) -> None:
        path = await prepare(self.spec.name, self._report)
        self._report(Progress("loading", self.spec.name))
        adapter = adapter_for(self.spec.name)
        self.engine = Engine(path, self.context_tokens, self._conversations, self._threads, self._timeout, adapter)
        warming = asyncio.create_task(self._warm_after_each_start(warm_with))
        try:
            await self.engine.start()
            await asyncio.to_thread(self._connect().chat_model)
            self._engine_changed(is_up=True)
            await self.engine.supervise(self._engine_changed)
        finally:
            warming.cancel()
            await self.engine.close()

    @property
    def follows_examples(self) -> bool:
        return bool(self.engine and self.engine.file_bytes >= _FOLLOWS_EXAMPLES_FROM_BYTES)

    @property
    def description(self) -> str:
        return self.engine.description if self.engine else ""

    async def status(self) -> Progress:
        return self.progress

    async def wait_until_usable(self) -> None:
        # A first start may download for an hour. A restart that takes long has failed.
        try:
            async with asyncio.timeout(self._timeout if self._cache.current else None):
                await self._usable.wait()
        except TimeoutError:
            raise ModelUnavailable("The model could not be restarted. Your message is kept.") from None

    async def warm(self, prompt: Sequence[PromptMessage], priority: Priority = Priority.AHEAD) -> None:
        """Save the cache of the first message to disk, for all conversations. It must hold nobody's own words."""
        await self._cache.save_opening(prompt[:1], priority)

    def spare_cores(self) -> int:
        """How many threads the encoder may use just now. More threads than free cores slow both to a crawl."""
        is_idle = self._usable.is_set() and self.queue.is_unused and time.monotonic() > self._cache.busy_until
        return min(self.engine.threads, _MAX_ENCODER_THREADS) if self.engine and is_idle else 1

    @asynccontextmanager
    async def _calling(
        self, prompt: Sequence[PromptMessage], sampling: Sampling, arguments: dict[str, Any]
    ) -> AsyncIterator[Call]:
        cache = await self._cache.ready()
        slot = await cache.claim(prompt, sampling.cache_key)
        if self.queue.is_interruptible:
            await cache.fill(slot, prompt)
        own: dict[str, Any] = {"id_slot": slot.number} | cache.engine.adapting(prompt)
        if sampling.avoids_repeating:
            own |= _AVOIDS_REPEATING
        if prompt[-1].role == "assistant":
            own["grammar"] = _GOES_ON_TO_A_QUESTION if sampling.ends_in_a_question else _GOES_ON
        elif sampling.sentence_starts:
            own["grammar"] = _SENTENCES_THAT_START.format(starts=" | ".join(map(json.dumps, sampling.sentence_starts)))
        call = Call(arguments | {"extra_body": arguments["extra_body"] | own})
        try:
            # The engine crawls if the encoder's long work takes one of its cores.
            with nullcontext() if self.queue.is_interruptible else live_work:
                yield call
        finally:
            slot.prompt, slot.tokens = _answered(prompt, call.answer), None

    async def _warm_after_each_start(self, prompt: Sequence[PromptMessage]) -> None:
        while await self._started.wait():
            self._started.clear()
            if prompt:
                await self.warm(prompt)
            if self._usable.is_set():
                self._report(Progress("ready"))

    def _connect(self) -> Endpoint:
        assert self.engine
        self.endpoint = Endpoint(self.spec, f"{self.engine.url}/v1", self.context_tokens, self.engine.key)
        return self.endpoint

    def _report(self, progress: Progress) -> None:
        self.progress = progress

    def _engine_changed(self, is_up: bool) -> None:
        assert self.engine
        if is_up:
            if self._cache.current:
                self._connect()
            self._cache.current = EngineCache(self.engine)
            self._report(Progress("warming", self.spec.name))
            self._usable.set()
            self._started.set()
        else:
            self._usable.clear()
            self._report(Progress("loading", self.spec.name))

    def _restart(self) -> None:
        # One that is not usable is starting already, and holds nothing.
        if self.engine and self._usable.is_set():
            self._engine_changed(is_up=False)
            self.engine.kill()

    def _on_silence(self) -> None:
        self._restart()


def _answered(prompt: Sequence[PromptMessage], answer: str) -> list[PromptMessage]:
    if prompt[-1].role == "assistant":
        return [*prompt[:-1], PromptMessage("assistant", prompt[-1].content + answer)]
    return [*prompt, PromptMessage("assistant", answer)]
