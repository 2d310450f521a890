"""A sliding-window limit."""

import math
import time
from collections import deque
from collections.abc import Callable, Hashable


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
