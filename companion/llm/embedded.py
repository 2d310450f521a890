"""The `local:` model: prepared, loaded, warmed and kept alive by this process."""

import asyncio
from collections.abc import Sequence

from companion.errors import ModelUnavailable
from companion.hub import Progress
from companion.llm.engine import Engine
from companion.llm.messages import PromptMessage
from companion.llm.model import LanguageModel
from companion.llm.prepare import prepare
from companion.llm.providers import Endpoint
from companion.llm.queue import Priority
from companion.llm.spec import ModelSpec


class EmbeddedModel(LanguageModel):
    def __init__(self, spec: ModelSpec, *, context_tokens: int, timeout: float, seats: int) -> None:
        super().__init__(spec, context_tokens=context_tokens, timeout=timeout, seats=seats)
        self.engine: Engine | None = None
        self._has_run = False
        self._started = asyncio.Event()
        self._readers: set[str] = set()

    async def run(self, warm_with: Sequence[PromptMessage] = ()) -> None:
        path = await prepare(self.spec.name, self._report)
        self._report(Progress("loading", self.spec.name))
        self.engine = Engine(path, self.context_tokens)
        warming = asyncio.create_task(self._warm_after_each_start(warm_with))
        try:
            await self.engine.start()
            await asyncio.to_thread(self._connect().chat_model)
            self._has_run = True
            self._usable.set()
            self._started.set()
            await self.engine.supervise(self._engine_changed)
        finally:
            warming.cancel()
            await self.engine.close()

    async def status(self) -> Progress:
        return self.progress

    async def wait_until_usable(self) -> None:
        # A first start may download for an hour. A restart that takes long has failed.
        try:
            async with asyncio.timeout(self._timeout if self._has_run else None):
                await self._usable.wait()
        except TimeoutError:
            raise ModelUnavailable("The model could not be restarted. Your message is kept.") from None

    def note_reader(self, person_id: str) -> None:
        self._readers.add(person_id)

    async def forget_reader(self, person_id: str) -> None:
        # llama.cpp cannot be told to empty its prompt cache, so it is restarted, between two turns.
        if person_id in self._readers and self.engine and self._has_run:
            self._readers.discard(person_id)
            async with self.queue.seat(Priority.CHAT):
                self._restart()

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
        if is_up:
            self._connect()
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
