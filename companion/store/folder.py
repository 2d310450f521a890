"""The data folder: what is in it, and who owns it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from companion.errors import BadInput, SetupError
from companion.settings import Settings
from companion.store.database import Database

_SQLITE_URL = "sqlite:///"


class DataFolder:
    def __init__(self, settings: Settings) -> None:
        url = settings.database_url
        if url and not url.startswith(_SQLITE_URL):
            raise BadInput("This version stores records in SQLite only. Give a sqlite:/// --database-url, or none.")
        if settings.chroma_url:
            raise BadInput("This version embeds Chroma and cannot use a Chroma server. Leave out --chroma-url.")
        if settings.workers > 1:
            raise BadInput("The embedded stores allow one server process. Leave out --workers.")
        self.path = settings.data.expanduser()
        self.vectors = self.path / "vectors"
        self._database = Path(url.removeprefix(_SQLITE_URL)) if url else self.path / "companion.db"
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(f"Cannot use {self.path} for data: {error.strerror}. Choose another --data.") from None

    def open_database(self) -> Database:
        # Only if new: closing any descriptor of an open database would drop this process's locks on it.
        if not self._database.exists():
            self._database.touch(mode=0o600)
        return Database(self._database)

    @contextmanager
    def owned(self) -> Iterator[None]:
        """Embedded Chroma corrupts its index under two processes."""
        try:
            held = FileLock(self.path / "owner.lock", timeout=0).acquire()
        except Timeout:
            raise SetupError(f"Another Companion is using {self.path}. Stop it, or choose another --data.") from None
        with held:
            yield
