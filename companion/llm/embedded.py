"""The `local:` model: prepared, loaded, warmed and kept alive by this process."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from companion.errors import ModelError, ModelUnavailable
from companion.hub import Progress
from companion.llm.engine import Engine
from companion.llm.messages import PromptMessage
from companion.llm.model import LanguageModel
from companion.llm.prepare import prepare
from companion.llm.providers import Endpoint, Sampling


class EmbeddedModel(LanguageModel):
    engine: Engine | None = None
    _has_run = False

    async def run(self, warm_with: Sequence[PromptMessage] = ()) -> None:
        path = await prepare(self.spec.name, self._report)
        self._report(Progress("loading", self.spec.name))
        self.engine = Engine(path, self.context_tokens)
        try:
            await self.engine.start()
            await asyncio.to_thread(self._connect().chat_model)
            self._usable.set()
            if warm_with:
                # Reading the system prompt now spares the first person half a minute.
                with suppress(ModelError):
                    await self.complete(warm_with, Sampling(max_tokens=1))
            self._has_run = True
            self._report(Progress("ready"))
            await self.engine.supervise(self._engine_changed)
        finally:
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
        else:
            self._usable.clear()
        self._report(Progress("ready" if is_up else "loading", self.spec.name))

    def _on_silence(self) -> None:
        if self.engine:
            self._usable.clear()
            self.engine.kill()
