"""The judge and its error rate."""

from typing import Any


def add(commands: Any, labs: Any) -> None:
    pass
