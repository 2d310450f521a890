"""Personas and character cards."""

from typing import Any


def add(commands: Any, labs: Any) -> None:
    pass
