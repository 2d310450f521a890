"""The harness that runs the product inside this process, for the lab's measurements and the studio's trials.

A `Sandbox` is the whole product on a scratch data folder. An `ExperimentContext` holds what a longer experiment needs:
its models, the encoder, a sandbox for each model, and the journal. It starts each on first use, so a run that the
journal can answer starts no model. Its requests wait behind people's live turns, and give way to one that arrives.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from companion.analysis.encoder import Encoder
from companion.analysis.reranker import fetch_reranker
from companion.app import App
from companion.chat.events import Done, Failed, Listener
from companion.chat.request import ChatRequest
from companion.errors import ModelError, ModelUnavailable
from companion.experiments.journal import Journal
from companion.hub import Progress
from companion.inputs import storable
from companion.judge.calibration import Calibration
from companion.llm.factory import build_model
from companion.llm.messages import PromptMessage
from companion.llm.model import Classification, CutShort, LanguageModel, Piece, Usage
from companion.llm.providers import Sampling
from companion.llm.reasoning import Restart
from companion.personas.library import Persona
from companion.settings import Settings
from companion.store.folder import DataFolder
from companion.store.tables import Person, new_id

# Whatever the real settings say, a sandbox shares no store or persona folder, sends no alert and limits nobody.
_ISOLATED = {
    "database_url": None,
    "chroma_url": None,
    "personas": None,
    "alert_url": None,
    "messages_per_minute": 10_000,
    "workers": 1,
    "no_jobs": False,
}


class Sandbox:
    """The whole product on a scratch data folder, with no server. Of its background jobs only indexing runs."""

    def __init__(self, app: App, seed: int) -> None:
        self.database = app.database
        self.accounts = app.accounts
        self.encoder = app.encoder
        self.model = app.model
        self.judge_model = app.judge_model
        self.search = app.search
        self.facts = app.facts
        self.warmer = app.warmer
        self.wake_workers = app.workers.wake
        self._dispatcher = app.dispatcher
        self._data = app.settings.data
        self._seed = seed

    def use_calibration(self, calibration: Calibration) -> None:
        """Audit the coming turns as a server with this calibration does."""
        calibration.save(self._data)

    async def new_person(self, **fields: Any) -> Person:
        person = Person(name=(name := new_id()), folded_name=name, password_hash="", **fields)
        await self.database.write(lambda session: session.add(person))
        return person

    async def say(
        self,
        person: Person,
        text: str,
        after: Done | None = None,
        listener: Listener = lambda _: None,
        *,
        persona: Persona | None = None,
        language: str = "en",
        seed: int | None = None,
        client_id: str | None = None,
    ) -> Done:
        """Take one turn, in a new conversation or in that of the turn `after`. Cancelling this ends the turn.

        It is off the record, so that no background work competes for the model.
        """
        conversation = after.turn.conversation_id if after else None
        self._seed += 10
        request = ChatRequest(
            person,
            client_id or new_id(),
            text,
            conversation,
            persona,
            off_record=True,
            language=language,
            seed=self._seed if seed is None else seed,
        )
        pending = self._dispatcher.submit(request)
        pending.follow(listener)
        assert pending.task
        await pending.task
        ending = pending.events[-1]
        if isinstance(ending, Failed):
            raise ending.error
        assert isinstance(ending, Done)
        return ending


@asynccontextmanager
async def open_sandbox(
    settings: Settings,
    seed: int,
    encoder: Encoder | None = None,
    *,
    uses_model: bool = True,
    model: LanguageModel | None = None,
    data: Path | None = None,
) -> AsyncIterator[Sandbox]:
    """Start a sandbox, and delete it afterwards unless it is in `data`. Enter and leave this in one task.

    A model that is given stays the caller's, who keeps it running.
    """
    with TemporaryDirectory() as scratch:
        settings = settings.model_copy(update=_ISOLATED | {"data": data or Path(scratch)})
        if model:
            settings = settings.model_copy(update={"judge_model": "off"})
        await fetch_reranker()
        app = App(settings, DataFolder(settings), encoder, model)
        async with app.running(models=uses_model and not model, workers=[app.indexer.worker]):
            while not app.indexer.opened.is_set() or (uses_model and app.readiness.progress.state != "ready"):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            if uses_model and not model:
                await app.warmer.save_examples()
            yield Sandbox(app, seed)


T = TypeVar("T")


class QueuedModel(LanguageModel):
    """A running model as a sandbox sees it. Its caller already holds a slot in the model's real queue.

    It applies the experiment's token limit, and records how the last request ended.
    """

    def __init__(self, model: LanguageModel, max_tokens: int) -> None:
        super().__init__(model.spec, context_tokens=model.context_tokens, timeout=0)
        self.progress = Progress("ready")
        self.continues_replies = model.continues_replies
        self.was_cut = False
        # A crisis turn hides a failure behind prepared words, which must not be recorded as the model's doing.
        self.fault: ModelError | None = None
        self._model = model
        self._max_tokens = max_tokens

    async def stream(
        self, prompt: Sequence[PromptMessage], sampling: Sampling, on_usage: Callable[[Usage], None] = lambda _: None
    ) -> AsyncGenerator[Piece]:
        self.was_cut, self.fault = False, None
        # With no cache key, this displaces nobody's conversation from the model's cache.
        sampling = replace(sampling, max_tokens=self._max_tokens, cache_key=None)
        try:
            async with aclosing(self._model.stream(prompt, sampling, on_usage)) as pieces:
                async for piece in pieces:
                    self.was_cut = isinstance(piece, CutShort)
                    yield piece
        except ModelError as fault:
            self.fault = fault
            raise


class ExperimentContext:
    """The models, encoder, sandboxes and journal of one experiment, each started on first use."""

    def __init__(
        self,
        settings: Settings,
        journal: Journal,
        stack: AsyncExitStack,
        encoder: Encoder,
        running_model: LanguageModel | None,
        on_loading: Callable[[Progress], None],
    ) -> None:
        self.settings = settings
        self.journal = journal
        self._stack = stack
        self._encoder = encoder
        self._on_loading = on_loading
        self._models = {(settings.model, settings.base_url): running_model} if running_model else {}
        self._started = {running_model} if running_model else set()
        self._starting = asyncio.Lock()
        self._sandboxes: dict[tuple[LanguageModel, int], tuple[Sandbox, QueuedModel]] = {}

    def model(self, name: str | None = None, base_url: str | None = None) -> LanguageModel:
        """The model of this name, by default the experiment's own. It is not started yet.

        Without an address, a model of the same provider is taken to be on the same server as the default one.
        """
        name = name or self.settings.model
        if name.partition(":")[0] == self.settings.model.partition(":")[0]:
            base_url = base_url or self.settings.base_url
        if (name, base_url) not in self._models:
            self._models[name, base_url] = build_model(name, base_url, self.settings)
        return self._models[name, base_url]

    async def encoder(self) -> Encoder:
        await self._encoder.load()
        return self._encoder

    async def sandbox(self, model: LanguageModel, max_tokens: int) -> tuple[Sandbox, QueuedModel]:
        """The sandbox that runs on this model with this token limit. Its turns must run inside `when_idle`."""
        if (model, max_tokens) not in self._sandboxes:
            await self.start(model)
            queued_model = QueuedModel(model, max_tokens)
            sandbox = await self._stack.enter_async_context(
                open_sandbox(self.settings, 0, self._encoder, model=queued_model)
            )
            self._sandboxes[model, max_tokens] = sandbox, queued_model
        return self._sandboxes[model, max_tokens]

    async def when_idle(self, model: LanguageModel, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run `work` once no person waits for the model. It starts again if one arrives."""
        await self.start(model)
        try:
            return await model.queue.when_idle(work)
        except ModelError as error:
            raise self.failure(model, error) from None

    @staticmethod
    def failure(model: LanguageModel, error: ModelError) -> ModelError:
        """The error reworded for whoever runs an experiment, and not for someone in a chat."""
        cause = str(error).partition(" Your message is kept")[0]
        advice = "Finished work is kept: run the same command again to go on."
        return ModelError(f"{model.spec}: {cause} {advice}", code=error.code)

    async def ask(self, model: LanguageModel, prompt: Sequence[PromptMessage], sampling: Sampling) -> tuple[str, bool]:
        """The model's answer, from the journal if it has one, and whether the token limit cut it."""

        async def answer() -> tuple[str, bool]:
            text, was_cut = "", False
            async with aclosing(model.stream(prompt, sampling)) as pieces:
                async for piece in pieces:
                    if isinstance(piece, CutShort):
                        was_cut = True
                    else:
                        text = "" if isinstance(piece, Restart) else text + piece
            return storable(text).strip(), was_cut

        depends_on = ["answer", model_identity(model), list(map(asdict, prompt)), _journal_key_of(sampling)]
        text, was_cut = await self.journal.once(depends_on, lambda: self.when_idle(model, answer))
        return text, was_cut

    async def classify(self, model: LanguageModel, prompt: Sequence[PromptMessage]) -> Classification:
        """The model's one-word answer, from the journal if it has one."""

        async def answer() -> dict[str, Any]:
            return asdict(await self.when_idle(model, partial(model.classify, prompt)))

        depends_on = ["word", model_identity(model), list(map(asdict, prompt))]
        return Classification(**await self.journal.once(depends_on, answer))

    async def start(self, model: LanguageModel) -> None:
        async with self._starting:
            if model not in self._started:
                await self._start(model)

    async def _start(self, model: LanguageModel) -> None:
        running = asyncio.create_task(model.run())
        self._stack.push_async_callback(_stop, running)
        while model.progress.state != "ready":
            if (await asyncio.wait([running], timeout=0.05))[0]:
                running.result()
            if model.spec.provider == "local":
                self._on_loading(model.progress)
        if (await model.status()).state == "unreachable":
            raise ModelUnavailable(
                f"{model.spec} does not answer. Check its name, its server, its address and its key."
            )
        self._started.add(model)


# Opens an experiment whose settings and model are already chosen, given the path of its journal.
OpenExperiment = Callable[[Path | None], AbstractAsyncContextManager[ExperimentContext]]


def _journal_key_of(sampling: Sampling) -> dict[str, Any]:
    """The options that an experiment sets. Stored journals are keyed by exactly these."""
    return {"max_tokens": sampling.max_tokens, "temperature": sampling.temperature, "seed": sampling.seed}


async def _stop(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


def model_identity(model: LanguageModel) -> list[Any]:
    """What tells this model from any other in a journal key. It can be known without starting the model."""
    if model.spec.provider != "local":
        return [str(model.spec), model.endpoint and model.endpoint.url, model.context_tokens]
    path = Path(model.spec.name).expanduser()
    files = sorted(path.iterdir()) if path.is_dir() else [path] if path.exists() else []
    return [str(model.spec), [(each.stat().st_size, each.stat().st_mtime_ns) for each in files], model.context_tokens]


@asynccontextmanager
async def open_experiment(
    settings: Settings,
    journal: Path | None = None,
    *,
    encoder: Encoder | None = None,
    model: LanguageModel | None = None,
    on_loading: Callable[[Progress], None] = lambda _: None,
) -> AsyncIterator[ExperimentContext]:
    """Open an experiment, and afterwards stop all that it started. Enter and leave this in one task.

    `model` is the one that the settings name, if the caller already keeps it running.
    """
    async with AsyncExitStack() as stack:
        yield ExperimentContext(settings, Journal(journal), stack, encoder or Encoder(), model, on_loading)
