"""Every version of every persona, as files: one for each version, and a list of when each was in use."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from companion.errors import NotFound
from companion.personas.disk import write_whole
from companion.personas.persona import Persona, Wording


class Version(BaseModel):
    version: str
    # When it came into use. A version that was rolled back to is listed again.
    time: datetime


class Snapshot(BaseModel):
    source: str
    wording: Wording


class Versions:
    def __init__(self, personas: Path) -> None:
        self._folder = personas / ".versions"
        self._lock = FileLock(self._folder / "lock")

    def locked(self) -> FileLock:
        """Held around every write, since a server and commands share the folder."""
        # The folder above the personas is usually the data folder, which is private whoever makes it.
        self._folder.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._lock

    def of(self, persona_id: str) -> list[Version]:
        """Oldest first."""
        versions = []
        with suppress(OSError):
            for line in (self._folder / persona_id / "history.jsonl").read_bytes().splitlines():
                # One damaged line must not hide the other versions.
                with suppress(ValidationError):
                    versions.append(Version.model_validate_json(line))
        return versions

    def is_latest(self, persona: Persona) -> bool:
        return [each.version for each in self.of(persona.id)[-1:]] == [persona.version]

    def keep(self, persona: Persona) -> None:
        with self.locked():
            if self.is_latest(persona):
                return
            folder = self._folder / persona.id
            folder.mkdir(exist_ok=True)
            snapshot = Snapshot(source=persona.source, wording=persona.wording)
            write_whole(folder / f"{persona.version}.json", snapshot.model_dump_json().encode())
            history = [*self.of(persona.id), Version(version=persona.version, time=datetime.now(UTC))]
            write_whole(folder / "history.jsonl", "".join(f"{each.model_dump_json()}\n" for each in history).encode())

    def snapshot(self, persona_id: str, start: str) -> Snapshot:
        """The start of a version is enough, as with a commit."""
        found = {each.version for each in self.of(persona_id) if each.version.startswith(start)}
        if len(found) != 1:
            fault = "more than one version that starts" if found else "no version"
            raise NotFound(f"{persona_id} has {fault} {start!r}. `companion persona versions {persona_id}` lists them.")
        path = self._folder / persona_id / f"{found.pop()}.json"
        try:
            return Snapshot.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            raise NotFound(f"{path} is missing or damaged.") from None
