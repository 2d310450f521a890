"""Which of the files in a personas folder every process must have."""

import re

from companion.personas.images import MEDIA_TYPES
from companion.personas.library import ID_PATTERN, Personas
from companion.personas.mirror import Mirror, Mirrored
from companion.personas.versions import HISTORY, join_histories
from companion.store.database import Database

_ENDINGS = "|".join(("toml", *MEDIA_TYPES, "jpeg", r"assets\.zip"))
_PATHS = re.compile(rf"{ID_PATTERN}\.(?:{_ENDINGS})|\.versions/{ID_PATTERN}/\w+\.jsonl?")


def _join(path: str, ours: bytes, theirs: bytes) -> bytes | None:
    return join_histories(ours, theirs) if path.endswith(f"/{HISTORY}") else None


def share(personas: Personas, database: Database) -> None:
    """From now on, its changes reach the other processes on this database, and `refresh` brings in theirs."""
    if personas.folder and database.is_shared:
        mirrored = Mirrored(
            "personas", personas.folder, ("*", ".versions/*/*"), _PATHS, personas.writable().locked, _join
        )
        personas.mirror = Mirror(database, mirrored)
