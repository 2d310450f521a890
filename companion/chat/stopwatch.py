"""Where a turn's time goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._started = time.perf_counter()

    @contextmanager
    def timing(self, *steps: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            for step in steps:
                self.seconds[step] = round(self.seconds.get(step, 0) + time.perf_counter() - started, 4)

    def mark(self, moment: str) -> None:
        """Note the first time that this moment comes."""
        self.seconds.setdefault(moment, round(time.perf_counter() - self._started, 4))
