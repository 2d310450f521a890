"""The load and fault trials."""

from typing import Any


def add(commands: Any, labs: Any) -> None:
    pass
