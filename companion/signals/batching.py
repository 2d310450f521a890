"""Lets texts that wait for the network at the same moment share a pass, which about halves what each one costs."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Result = TypeVar("Result")
Taggers = tuple[str, ...]


@dataclass(eq=False, slots=True)
class _Order(Generic[Result]):
    texts: Sequence[str]
    taggers: Taggers
    results: Future[list[Result]] = field(default_factory=Future)


class Batcher(Generic[Result]):
    """Nothing is held back for company: a pass takes the oldest order, and whichever others are already there."""

    def __init__(self, thread: Executor, run: Callable[[Sequence[str], Taggers], list[Result]], most: int) -> None:
        self._thread = thread
        self._run = run
        self._most = most
        self._waiting: list[_Order[Result]] = []
        self._lock = threading.Lock()

    def submit(self, texts: Sequence[str], taggers: Taggers) -> Future[list[Result]]:
        order: _Order[Result] = _Order(texts, taggers)
        with self._lock:
            self._waiting.append(order)
        self._thread.submit(self._take_a_pass)
        return order.results

    def _take_a_pass(self) -> None:
        orders: list[_Order[Result]] = []
        with self._lock:
            room = self._most
            for order in self._waiting:
                if not orders or (order.taggers == orders[0].taggers and len(order.texts) <= room):
                    orders.append(order)
                    room -= len(order.texts)
            for order in orders:
                self._waiting.remove(order)
        if wanted := [order for order in orders if order.results.set_running_or_notify_cancel()]:
            self._fill(wanted)

    def _fill(self, orders: Sequence[_Order[Result]]) -> None:
        try:
            results = self._run([text for order in orders for text in order.texts], orders[0].taggers)
        except Exception as error:
            if len(orders) == 1:
                orders[0].results.set_exception(error)
                return
            # One person's text must not fail another's.
            for order in orders:
                self._fill([order])
            return
        for order in orders:
            order.results.set_result(results[: len(order.texts)])
            del results[: len(order.texts)]
