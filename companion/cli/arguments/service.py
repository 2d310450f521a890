"""Commands for a service of several processes."""

from typing import Any


def add(commands: Any, labs: Any) -> None:
    pass
