"""Personas: a voice of their own, in front of the empathy prompt that all of them share."""

import hashlib
import tomllib
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from companion.errors import NotFound, SetupError
from companion.folders import PROMPTS
from companion.settings import Settings

DEFAULT_PERSONA = "companion"


class _PersonaFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    voice: str


@dataclass(frozen=True, slots=True)
class Persona:
    id: str
    name: str
    system_prompt: str

    @property
    def version(self) -> str:
        return hashlib.sha256(self.system_prompt.encode()).hexdigest()[:12]


def _load(path: Path, empathy: str) -> Persona:
    try:
        file = _PersonaFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        problem = error.errors()[0]
        raise SetupError(f"{path}: {problem['loc'][0]}: {problem['msg']}.") from None
    except ValueError as error:
        raise SetupError(f"{path}: {error}.") from None
    return Persona(path.stem, file.name, f"{file.voice.strip()} {empathy}")


def personas_folder(settings: Settings) -> Path:
    return (settings.personas or settings.data / "personas").expanduser()


class Personas:
    def __init__(self, folder: Path | None = None) -> None:
        self._empathy = (PROMPTS / "empathy.md").read_text(encoding="utf-8-sig").strip()
        files = [*sorted((PROMPTS / "personas").glob("*.toml")), *(sorted(folder.glob("*.toml")) if folder else ())]
        self.all = {path.stem: _load(path, self._empathy) for path in files}

    def resolve(self, reference: str) -> Persona:
        """`ID`, `ID@VERSION`, or the path of a persona file or card. For developers' tools only."""
        if Path(reference).suffix and Path(reference).is_file():
            return _load(Path(reference), self._empathy)
        persona_id, _, version = reference.partition("@")
        if (persona := self.get(persona_id)).version.startswith(version):
            return persona
        raise NotFound(f"{persona_id} has no version {version}.")

    def get(self, persona_id: str | None = None) -> Persona:
        if persona := self.all.get(persona_id or DEFAULT_PERSONA):
            return persona
        raise NotFound(f"There is no such persona. Choose from: {', '.join(self.all)}.")
