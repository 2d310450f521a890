"""Declares a command. `runs` names its coroutine, as `module:function` under `companion.cli`."""

import argparse
from pathlib import Path
from typing import Any

from companion.settings import Settings

DATA = ("data", "database_url", "chroma_url")
MODEL = ("model", "base_url")
JUDGE = ("judge_model", "judge_base_url")


def command(commands: Any, name: str, runs: str, help: str, settings: tuple[str, ...] = ()) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=help, description=help)
    parser.set_defaults(runs=runs)
    for setting in settings:
        field, flag = Settings.model_fields[setting], f"--{setting.replace('_', '-')}"
        default = f" (default: {field.default})" if field.default and not field.default_factory else ""
        form: dict[str, Any] = {"action": "store_const", "const": True} if field.annotation is bool else {}
        parser.add_argument(flag, help=f"{field.description}{default}", **form)
    return parser


def group(commands: Any, name: str, help: str) -> Any:
    return commands.add_parser(name, help=help).add_subparsers(required=True, metavar="COMMAND")


def lab(commands: Any, name: str, runs: str, help: str, settings: tuple[str, ...] = ()) -> argparse.ArgumentParser:
    parser = command(commands, name, runs, help, settings)
    parser.add_argument("--out", type=Path, default=Path("reports", name), help="folder for the report")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="a small run, to see that it works")
    return parser
