"""Who gets the model next: someone in crisis, then people in order of arrival, then background work."""

import asyncio
import bisect
import itertools
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, TypeVar

T = TypeVar("T")


class Priority(IntEnum):
    CRISIS = 0
    CHAT = 1
    BACKGROUND = 2


@dataclass(order=True, slots=True)
class _Waiter:
    priority: Priority
    arrival: int
    admitted: asyncio.Event = field(compare=False)
    on_position: Callable[[int], None] = field(compare=False)
    position: int = field(default=0, compare=False)


class ModelQueue:
    def __init__(self, seats: int) -> None:
        self._free = seats
        self._waiting: list[_Waiter] = []
        self._arrivals = itertools.count()
        self._interruptible: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._waiting)

    @asynccontextmanager
    async def seat(
        self, priority: Priority, on_position: Callable[[int], None] = lambda _: None
    ) -> AsyncIterator[None]:
        """`on_position` hears 1 for next in line and 0 on admission, and nothing if there was no wait."""
        waiter = _Waiter(priority, next(self._arrivals), asyncio.Event(), on_position)
        bisect.insort(self._waiting, waiter)
        self._admit()
        if not waiter.admitted.is_set() and priority < Priority.BACKGROUND:
            for task in self._interruptible:
                task.cancel()
        try:
            await waiter.admitted.wait()
            yield
        finally:
            if waiter.admitted.is_set():
                self._free += 1
            else:
                self._waiting.remove(waiter)
            self._admit()

    async def when_idle(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run `work` while nobody waits. A person's turn interrupts it, and it starts again afterwards."""
        while True:
            async with self.seat(Priority.BACKGROUND):
                if any(waiter.priority < Priority.BACKGROUND for waiter in self._waiting):
                    continue
                task = asyncio.create_task(work())
                self._interruptible.add(task)
                try:
                    await asyncio.wait([task])
                finally:
                    self._interruptible.discard(task)
                    task.cancel()
            if not task.cancelled():
                return task.result()

    def _admit(self) -> None:
        while self._free and self._waiting:
            self._free -= 1
            waiter = self._waiting.pop(0)
            waiter.admitted.set()
            self._tell(waiter, 0)
        for position, waiter in enumerate(self._waiting, start=1):
            self._tell(waiter, position)

    @staticmethod
    def _tell(waiter: _Waiter, position: int) -> None:
        if waiter.position != position:
            waiter.position = position
            waiter.on_position(position)
