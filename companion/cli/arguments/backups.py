"""Commands that back up, restore and move an installation."""

from typing import Any


def add(commands: Any, labs: Any) -> None:
    pass
