"""Judging that goes on after a turn is stored."""

from companion.llm.model import LanguageModel
from companion.settings import Settings
from companion.signals.encoder import Encoder
from companion.store.database import Database
from companion.store.jobs import Worker


class Judging:
    def __init__(self, settings: Settings, database: Database, encoder: Encoder, model: LanguageModel | None) -> None:
        self.workers: list[Worker] = []
