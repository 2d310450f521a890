"""Everything that a turn uses, built from the settings and kept running."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from companion.chat.compaction import Compactor
from companion.chat.judging import Judging
from companion.chat.warming import Warmer, opening_of
from companion.hub import Progress
from companion.llm.factory import build_model
from companion.llm.model import LanguageModel
from companion.memory.erasure import Erasure
from companion.memory.facts import FactKeeper
from companion.memory.indexer import Indexer
from companion.memory.recall import Recall
from companion.memory.search import Search
from companion.personas.library import Personas, personas_folder
from companion.safety.alerts import Alerts
from companion.safety.lines import CrisisLines
from companion.safety.reply_judge import BackgroundCrisisJudge
from companion.settings import Settings
from companion.signals.encoder import Encoder
from companion.store.accounts import Accounts
from companion.store.folder import DataFolder
from companion.store.jobs import Worker


def _judge_model(settings: Settings, chat_model: LanguageModel) -> LanguageModel | None:
    name = settings.judge_model
    if name == "off":
        return None
    if name is None or (name == settings.model and not settings.judge_base_url):
        return chat_model
    same_provider = name.partition(":")[0] == chat_model.spec.provider
    return build_model(name, settings.judge_base_url or (settings.base_url if same_provider else None), settings)


class Services:
    def __init__(
        self, settings: Settings, folder: DataFolder, encoder: Encoder | None = None, model: LanguageModel | None = None
    ) -> None:
        """An encoder or a model that is given belongs to the caller, who keeps it running."""
        self.settings = settings
        self.lines = CrisisLines(settings.country, settings.crisis_lines)
        self.model = model or build_model(settings.model, settings.base_url, settings)
        self.personas = Personas(personas_folder(settings), self.model.context_tokens)
        self.judge_model = _judge_model(settings, self.model)
        self.encoder = encoder or Encoder()
        self.database = folder.open_database()
        self.warmer = Warmer(self.model, self.database, self.personas)
        self.accounts = Accounts(self.database)
        self.indexer = Indexer(self.database, self.encoder, folder.vectors)
        self.search = Search(self.database, self.encoder, self.indexer)
        self.recall = Recall(self.database, self.encoder, self.search)
        self.facts = FactKeeper(self.database, self.encoder, self.indexer, self.search, self.model)
        self.compactor = Compactor(self.database, self.personas, self.model)
        self.alerts = Alerts(self.database, settings.alert_url, settings.alert_secret) if settings.alert_url else None
        self.crisis_judge = BackgroundCrisisJudge(self.database, self.judge_model) if self.judge_model else None
        self.judging = Judging(settings, self.database, self.encoder, self.judge_model)
        readers = [part.worker for part in (self.facts, self.compactor, self.crisis_judge) if part]
        readers += self.judging.workers
        models = [model for model in (self.model, self.judge_model) if model]
        self.erasure = Erasure(self.database, self.indexer, models, readers)
        self._workers = [*readers, *(part.worker for part in (self.indexer, self.alerts) if part)]

    @property
    def progress(self) -> Progress:
        """Of whichever part of starting up has most to show."""
        parts = [self.model.progress, self.encoder.progress]
        waiting = [part for part in parts if part.state != "ready"]
        if waiting:
            return max(waiting, key=lambda part: part.total)
        return Progress("ready" if self.indexer.opened.is_set() else "loading")

    async def status(self) -> Progress:
        progress = await self.model.status() if self.progress.state == "ready" else self.progress
        # Anyone may see this, and a local model's name can be a path.
        return replace(progress, detail=progress.detail.rpartition("/")[2])

    def wake_workers(self) -> None:
        for worker in self._workers:
            worker.wake()

    @asynccontextmanager
    async def running(self, *, models: bool = True, workers: Sequence[Worker] | None = None) -> AsyncIterator[None]:
        """Start up in the background. A fault there ends the body and is raised from here."""
        try:
            async with asyncio.TaskGroup() as group:
                work = [self._open_memory(), *(each.run() for each in (self._workers if workers is None else workers))]
                if models:
                    work += [self.model.run(opening_of(self.personas.get())), self.warmer.run(), self.personas.watch()]
                if models and self.judge_model and self.judge_model is not self.model:
                    work.append(self.judge_model.run())
                tasks = [group.create_task(each) for each in work]
                yield
                for task in tasks:
                    task.cancel()
        except ExceptionGroup as faults:
            raise faults.exceptions[0] from None
        finally:
            self.indexer.vectors.close()
            self.database.close()

    async def _open_memory(self) -> None:
        await self.encoder.load()
        await self.indexer.open()
