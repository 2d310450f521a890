"""What commands share: their settings, and progress on standard error."""

import sys
from argparse import Namespace

from companion.hub import Progress
from companion.logs import as_line
from companion.settings import Settings, load_settings


def settings_from(arguments: Namespace) -> Settings:
    return load_settings(**{name: value for name, value in vars(arguments).items() if name in Settings.model_fields})


def say(text: str) -> None:
    print(as_line(text), file=sys.stderr, flush=True)


class ProgressLine:
    """Rewrites one line on a terminal, and prints a line for each tenth in a log."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._shown: tuple[str, str, int] | None = None

    def __call__(self, progress: Progress) -> None:
        percent = 100 * progress.done // progress.total if progress.total else 0
        shown = (progress.state, progress.detail, percent if self._is_terminal else percent // 10)
        if shown == self._shown:
            return
        self._shown = shown
        size = f" of {progress.total / 1e6:,.0f} MB" if progress.state == "downloading" else ""
        line = f"{progress.state.capitalize()} {progress.detail}".strip() + (
            f": {percent}%{size}" if progress.total else ""
        )
        if self._is_terminal:
            print(f"\r\x1b[K{line}", end="" if progress.total else "\n", file=sys.stderr, flush=True)
        else:
            say(line)
