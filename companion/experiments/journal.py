"""A cache of an experiment's finished work, so that a second run asks the model only for what is new."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from companion.folders import PROMPTS

# Whole folders, so that a file that is added or moved within them still counts. Too many files cost a conversation
# that is played again, but too few would pass off an old reply as a new one.
_PACKAGES_THAT_SHAPE_A_REPLY = ("analysis", "chat", "judge", "llm", "memory", "personas", "safety", "text")
# These are used only after a conversation, or are in its journal key already.
_PROMPTS_THAT_DO_NOT = {"experiments", "judge", "personas", "train"}


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def seed_from(*parts: Any) -> int:
    """A seed that depends only on `parts`, so that adding a scenario or an arm changes no other replies."""
    return int(digest(*parts)[:7], 16)


@cache
def product_fingerprint() -> str:
    """A digest of the code, weights and wording that decide the product's replies."""
    roots = [Path(__file__).parents[1] / name for name in _PACKAGES_THAT_SHAPE_A_REPLY]
    roots += sorted(each for each in PROMPTS.iterdir() if each.name not in _PROMPTS_THAT_DO_NOT)
    return digest([hashlib.sha256(file.read_bytes()).hexdigest() for root in roots for file in _files_in(root)])


def _files_in(path: Path) -> list[Path]:
    """Raises if the path does not exist, so that a renamed package cannot silently drop out of the fingerprint."""
    if path.is_file():
        return [path]
    entries = sorted(each for each in path.iterdir() if not each.name.startswith((".", "__pycache__")))
    return [file for each in entries for file in _files_in(each)]


class Journal:
    """Results in a JSON Lines file, each under a digest of everything that affected it."""

    def __init__(self, path: Path | None = None) -> None:
        """With no path, the results last only as long as this object."""
        self.reused = 0
        self._path = path
        self._results: dict[str, Any] = {}
        for line in path.read_bytes().splitlines() if path and path.exists() else ():
            # A line that an interruption left half written is skipped, and its work is done again.
            with suppress(ValueError, KeyError, TypeError):
                entry = json.loads(line)
                self._results[entry["key"]] = entry["result"]

    async def once(self, depends_on: list[Any], work: Callable[[], Awaitable[Any]]) -> Any:
        """The stored result for these inputs. If there is none, do the work and store its result."""
        key = digest(*depends_on)
        if key in self._results:
            self.reused += 1
            return self._results[key]
        self._results[key] = result = await work()
        if self._path:
            with self._path.open("a", encoding="utf-8") as file:
                # The line break comes first, to end a half-written line.
                file.write("\n" + json.dumps({"key": key, "result": result}))
        return result
