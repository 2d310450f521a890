"""Builds the parts of the application from the settings, connects them, and keeps them running."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from companion.analysis.analyser import TaggerAnalyser
from companion.analysis.encoder import Encoder
from companion.analysis.reranker import fetch_reranker
from companion.chat.audit_turn import TurnAuditor
from companion.chat.background.compaction import Compactor
from companion.chat.background.judge_jobs import JudgeJobs
from companion.chat.background.summaries import DaySummariser
from companion.chat.background.warming import CacheWarmer, opening_of
from companion.chat.generation.generator import ReplyGenerator
from companion.chat.offers import ForgetOffers, SettingOffers
from companion.chat.recall import TurnRecall
from companion.chat.save_turn import TurnSaver
from companion.chat.turn import TurnPipeline
from companion.check_ins.push import Pusher
from companion.check_ins.writer import CheckInWriter
from companion.cluster.backend import choose_backend
from companion.cluster.broadcasts import ErasureBroadcast, JobWorkers
from companion.cluster.file_sync import find_latest_persona
from companion.dispatch.dispatcher import TurnDispatcher
from companion.dispatch.handover import Handover, ModelTurns
from companion.dispatch.readiness import CAN_ANSWER, Readiness
from companion.llm.choosing.switch import ModelSwitch
from companion.llm.embedded.model import EmbeddedModel
from companion.llm.factory import build_model
from companion.llm.guidance import Guidance, choose_guidance
from companion.llm.messages import PromptMessage
from companion.llm.model import LanguageModel
from companion.memory.facts import FactExtractor
from companion.memory.forgetting.erasure import Erasure
from companion.memory.forgetting.retention import Retention
from companion.memory.index.indexer import Indexer
from companion.memory.recall import Recall
from companion.memory.search import Search
from companion.personas.library import Personas, personas_folder
from companion.safety.alerts import Alerts
from companion.safety.hotlines import CrisisLines
from companion.safety.reply_judge import BackgroundCrisisJudge
from companion.safety.second_reader import SecondReader
from companion.settings import Settings
from companion.store.accounts import Accounts
from companion.store.backup.before_upgrade import expire_upgrade_backups
from companion.store.folder import DataFolder
from companion.store.jobs import Worker


def _judge_model(flags: Settings, chat_model: LanguageModel) -> LanguageModel | None:
    """A judge of its own never takes its address from a model that was chosen on the page."""
    name = flags.judge_model
    if name == "off":
        return None
    if name is None or (name == flags.model == str(chat_model.spec) and not flags.judge_base_url):
        return chat_model
    same_provider = name.partition(":")[0] == flags.model.partition(":")[0]
    return build_model(name, flags.judge_base_url or (flags.base_url if same_provider else None), flags)


@asynccontextmanager
async def _in_the_background(work: Sequence[Coroutine[Any, Any, None]]) -> AsyncIterator[None]:
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
            yield
            for task in tasks:
                task.cancel()
    except ExceptionGroup as faults:
        raise faults.exceptions[0] from None


class App:
    """The wiring of one process. Only start-up code knows it: every part is given just the parts that it uses."""

    def __init__(
        self, settings: Settings, folder: DataFolder, encoder: Encoder | None = None, model: LanguageModel | None = None
    ) -> None:
        """An encoder or a model that is given belongs to the caller, who keeps it running."""
        self._flags = settings
        self.lines = CrisisLines(settings.country, settings.crisis_lines)
        self.model_switch = ModelSwitch(settings, model)
        self.personas = Personas(personas_folder(settings), self.model_switch.model.context_tokens)
        self.encoder = encoder or Encoder()
        if not model:
            self.encoder.spare_cores = lambda: self.model.spare_cores() if isinstance(self.model, EmbeddedModel) else 1
        self.database = folder.open_database()
        self._data = folder.path
        self.backend = choose_backend(settings, self.database, self.personas, folder.path)
        self.accounts = Accounts(self.database)
        self.warmer = CacheWarmer(self.model_switch.model, self.database, self.personas)

        self.indexer = Indexer(self.database, self.encoder, folder.vectors, folder.chroma_url)
        self.search = Search(self.database, self.encoder, self.indexer)
        self.recall = Recall(self.database, self.encoder, self.search)
        self.forget_offers = ForgetOffers(self.database, self.encoder, self.search)
        self.alerts = Alerts(self.database, settings.alert_url, settings.alert_secret) if settings.alert_url else None

        # These see people's words, so an erasure has to reach them. Both lists change in place when the model does.
        self._models: list[LanguageModel] = []
        self._model_workers: list[Worker] = []
        erasures = ErasureBroadcast(self.backend.peers, folder.path, self._models, self._model_workers)
        self.erasure = Erasure(self.database, self.indexer, self._models, self._model_workers, erasures.announce)
        self.retention = Retention(self.database, self.erasure, settings.retention_days)
        self.pusher = Pusher(self.database, settings.push_services, settings.push_contact)
        others = (self.indexer, self.alerts, self.retention, self.pusher)
        self._other_workers = [part.worker for part in others if part]
        self.workers = JobWorkers(self._other_workers, self.backend.peers, run_elsewhere=settings.no_jobs)

        self._handover = Handover(self._build_around(self.model_switch.model, self.model_switch.settings))
        self._model_changed = asyncio.Event()
        self.on_model_change: list[Callable[[], Awaitable[None]]] = []
        self.dispatcher = TurnDispatcher(
            self._handover,
            database=self.database,
            queue=self.backend.conversation_queue,
            key_value=self.backend.key_value,
            personas=self.personas,
            find_persona=partial(find_latest_persona, self.personas, self.backend.files),
            lines=self.lines,
            wake_workers=self.workers.wake,
            max_waiting=settings.most_waiting,
        )
        self.readiness = Readiness(lambda: self.model, self.encoder, self.indexer, self.dispatcher)

    def _build_around(self, model: LanguageModel, settings: Settings) -> ModelTurns:
        """Build every part that holds the model. This runs again whenever an admin chooses another."""
        self.judge_model = _judge_model(self._flags, model)
        self.model, self.settings = model, settings
        self.personas.fit_to(model.context_tokens)
        self.warmer.use(model)

        is_small = self.guidance is Guidance.FULL
        self.facts = FactExtractor(self.database, self.encoder, self.indexer, self.search, model, is_small=is_small)
        self.summariser = DaySummariser(self.database, self.model)
        self.compactor = Compactor(self.database, self.personas, self.model)
        self.crisis_judge = BackgroundCrisisJudge(self.database, self.judge_model) if self.judge_model else None
        self.judging = JudgeJobs(settings, self.database, self.judge_model)
        model_workers = [
            part.worker for part in (self.facts, self.summariser, self.compactor, self.crisis_judge) if part
        ]
        self.check_ins = CheckInWriter(self.database, lambda: self._handover.current)
        model_workers += [*self.judging.workers, self.check_ins.worker]

        self._models += {self.model, self.judge_model or self.model}
        self._model_workers[:] = model_workers
        self.workers.all = model_workers + self._other_workers
        choice = self.model_switch.choice
        return ModelTurns(self._turn_pipeline(), choice.away_since if choice else None)

    def change_model(self, model: LanguageModel, settings: Settings) -> Awaitable[None]:
        """See `ModelUsers`."""
        old_models, old_turns = {self.model, self.judge_model or self.model}, self._handover.current
        can_answer = self.model.progress.state in CAN_ANSWER
        self._handover.current = self._build_around(model, settings)
        self._model_changed.set()

        async def let_go() -> None:
            await asyncio.gather(old_turns.finish(can_answer), *(tell() for tell in self.on_model_change))
            self._models[:] = [each for each in self._models if each not in old_models]

        return asyncio.ensure_future(let_go())

    def opening(self) -> Sequence[PromptMessage]:
        return opening_of(self.personas.get())

    @property
    def guidance(self) -> Guidance:
        """Chosen anew each time, so that `auto` follows the model that is in use."""
        return choose_guidance(self.settings.guidance, self.model.spec)

    def _turn_pipeline(self) -> TurnPipeline:
        return TurnPipeline(
            database=self.database,
            personas=self.personas,
            lines=self.lines,
            warmer=self.warmer,
            analyser=TaggerAnalyser(self.encoder),
            second_reader=SecondReader(self.model) if self.guidance is Guidance.LIGHT else None,
            forget_offers=self.forget_offers,
            recall=TurnRecall(self.database, self.recall, self.model.context_tokens),
            generator=ReplyGenerator(self.model, self.encoder),
            auditor=TurnAuditor(str(self.model.spec), self.judging.calibration),
            saver=TurnSaver(
                database=self.database,
                setting_offers=SettingOffers(self.database, self.encoder),
                judge_jobs=self.judging,
                warmer=self.warmer,
                job_kinds=self.workers.kinds,
                wake_workers=self.workers.wake,
            ),
            context_tokens=self.model.context_tokens,
            guidance=lambda: self.guidance,
            all_minors=self.settings.all_minors,
        )

    @asynccontextmanager
    async def running(
        self, *, models: bool = True, workers: Sequence[Worker] | None = None, can_choose_model: bool = False
    ) -> AsyncIterator[None]:
        """Run the background tasks for as long as the body does. A fault in one ends the body and is raised here.

        `workers` are the job workers to run, by default all. Without `models`, no language model is started. With
        `can_choose_model`, it is no fault if a model that no flag named fails to start, since an admin can mend that.
        """

        def chosen(among: Sequence[Worker]) -> list[Coroutine[Any, Any, None]]:
            return [worker.run() for worker in among if workers is None or worker in workers]

        async def follow_the_model() -> None:
            while True:
                self._model_changed.clear()
                work = chosen(self._model_workers)
                if models:
                    work.append(self.warmer.run())
                if models and self.judge_model and self.judge_model is not self.model:
                    work.append(self.judge_model.run())
                # A job that is interrupted is taken up again by the next model's worker.
                async with _in_the_background(work):
                    await self._model_changed.wait()

        try:
            await self.backend.files.refresh()
            work = [self._open_memory(), self.workers.broadcast_wake_ups(), expire_upgrade_backups(self._data)]
            work += [*chosen(self._other_workers), follow_the_model(), *(loop() for loop in self.backend.loops)]
            if models:
                work += [self.model_switch.run(self, can_choose_model), self.personas.watch(), fetch_reranker()]
            async with _in_the_background(work):
                yield
        finally:
            self.indexer.vectors.close()
            self.database.close()

    async def _open_memory(self) -> None:
        await self.encoder.load()
        await self.indexer.open()
        await self.indexer.watch()
