"""Commands that measure speed."""

from typing import Any


def add(commands: Any, labs: Any) -> None:
    pass
