"""The picture that sits beside a persona's file."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from companion.personas.card_files import MOST_CARD_BYTES
from companion.personas.disk import Stamp, stamp_of
from companion.personas.images import MEDIA_TYPES, Image, as_image


class Avatars:
    def __init__(self, path_of: Callable[[str, str], Path | None]) -> None:
        self._path_of = path_of
        self._verdicts: dict[str, tuple[list[Stamp], bool]] = {}

    def get(self, persona_id: str) -> Image | None:
        """The newest file that really is an image."""
        for picture in self._pictures(persona_id):
            with suppress(OSError):
                if picture.size <= MOST_CARD_BYTES and (image := as_image(picture.path.read_bytes())):
                    return image
        return None

    def has(self, persona_id: str) -> bool:
        """Without reading every picture for every list."""
        pictures, verdict = self._pictures(persona_id), self._verdicts.get(persona_id)
        if not verdict or verdict[0] != pictures:
            self._verdicts[persona_id] = verdict = (pictures, self.get(persona_id) is not None)
        return verdict[1]

    def _pictures(self, persona_id: str) -> list[Stamp]:
        paths = [self._path_of(persona_id, extension) for extension in (*MEDIA_TYPES, "jpeg")]
        return sorted(filter(None, (stamp_of(path) for path in paths if path)), key=lambda stamp: -stamp.modified)
