"""Sliding-window limits."""

import math
import time
from collections import deque
from collections.abc import Callable, Hashable

from companion.store import uses as shared_uses
from companion.store.database import Database


class RateLimit:
    def __init__(self, most: int, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.most = most
        self._seconds = seconds
        self._clock = clock
        # Ordered by last use, so that idle keys are found at the front and forgotten.
        self._uses: dict[Hashable, deque[float]] = {}

    def take(self, key: Hashable) -> int:
        """Count a use and return 0, or count none and return the seconds until one is allowed."""
        now = self._clock()
        while self._uses and now - self._uses[oldest := next(iter(self._uses))][-1] >= self._seconds:
            del self._uses[oldest]
        uses = self._uses.get(key) or deque(maxlen=self.most)
        if len(uses) == self.most and now - uses[0] < self._seconds:
            return math.ceil(self._seconds - (now - uses[0]))
        uses.append(now)
        self._uses.pop(key, None)
        self._uses[key] = uses
        return 0

    def give_back(self, key: Hashable) -> None:
        if uses := self._uses.get(key):
            uses.pop()
            if not uses:
                del self._uses[key]


class SharedLimit:
    """Holds across all the processes that use the database."""

    def __init__(self, database: Database, name: str, most: int, seconds: float) -> None:
        self._database = database
        self._name = name
        self._seconds = seconds
        self._here = RateLimit(most, seconds)

    async def take(self, key: str) -> int:
        if not self._database.is_shared:
            return self._here.take(key)
        return await self._database.write_rows(shared_uses.take, f"{self._name}: {key}", self._here.most, self._seconds)

    async def give_back(self, key: str) -> None:
        if self._database.is_shared:
            await self._database.write_rows(shared_uses.give_back, f"{self._name}: {key}")
        else:
            self._here.give_back(key)
