"""Parses the command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import argparse
import asyncio
import errno
import importlib
import logging
import os
import sys
from importlib.metadata import version
from typing import NoReturn

from companion.cli.arguments import (
    accounts,
    backups,
    benchmarks,
    experiments,
    judging,
    load,
    personas,
    review,
    running,
    service,
    speed,
    train,
)
from companion.cli.arguments.common import group
from companion.cli.terminal import settings_from
from companion.errors import CompanionError
from companion.logs import as_line, start_logging


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="companion", description="A companion that listens, remembers and is audited.")
    parser.add_argument("--version", action="version", version=version("companion"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    labs = group(commands, "lab", "benchmarks, experiments and training")
    parts = (running, service, accounts, backups, judging, review, personas)
    for part in (*parts, benchmarks, speed, load, experiments, train):
        part.add(commands, labs)
    return parser


def _start_logging(arguments: argparse.Namespace) -> None:
    """A command that runs unattended takes the log's flags. Any other reports to whoever ran it."""
    if "log_format" in arguments:
        settings = settings_from(arguments)
        start_logging(settings.log_format, settings.log_level)
    else:
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)


def _fail(cause: str) -> NoReturn:
    sys.exit(as_line(f"companion: {cause}", logging.ERROR))


def main() -> None:
    arguments = build_parser().parse_args()
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    module, function = arguments.runs.split(":")
    try:
        _start_logging(arguments)
        asyncio.run(getattr(importlib.import_module(f"companion.cli.{module}"), function)(arguments))
    except CompanionError as error:
        _fail(str(error))
    except BrokenPipeError:
        os._exit(1)
    except OSError as error:
        advice = " Free some space, then try again." if error.errno == errno.ENOSPC else ""
        _fail(f"{f'{error.filename}: ' if error.filename else ''}{error.strerror or error}.{advice}")
    except KeyboardInterrupt:
        sys.exit(130)
