"""Parses the command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import argparse
import asyncio
import errno
import importlib
import logging
import os
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from companion.errors import CompanionError
from companion.settings import Settings


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def _command(commands: Any, name: str, runs: str, help: str, settings: tuple[str, ...] = ()) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=help, description=help)
    parser.set_defaults(runs=runs)
    for setting in settings:
        field, flag = Settings.model_fields[setting], f"--{setting.replace('_', '-')}"
        default = f" (default: {field.default})" if field.default and not field.default_factory else ""
        form: dict[str, Any] = {"action": "store_const", "const": True} if field.annotation is bool else {}
        parser.add_argument(flag, help=f"{field.description}{default}", **form)
    return parser


def _group(commands: Any, name: str, help: str) -> Any:
    return commands.add_parser(name, help=help).add_subparsers(required=True, metavar="COMMAND")


def _lab(commands: Any, name: str, help: str, settings: tuple[str, ...] = ()) -> argparse.ArgumentParser:
    parser = _command(commands, name, f"lab:{name}", help, settings)
    parser.add_argument("--out", type=Path, default=Path("reports", name), help="folder for the report")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="a small run, to see that it works")
    return parser


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="companion", description="A companion that listens, remembers and is audited.")
    parser.add_argument("--version", action="version", version=version("companion"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    data, model = ("data", "database_url"), ("model", "base_url")

    _command(commands, "serve", "serve:serve", "serve the chat page and the API", tuple(Settings.model_fields))
    _command(commands, "reindex", "data:reindex", "rebuild the search index from the database", data)
    _command(commands, "referrals", "data:referrals", "print the yearly count of crisis referrals", data)
    risk = _command(commands, "risk", "risk:risk", "rate messages for risk, with no LLM")
    risk.add_argument("file", type=Path, help='JSON Lines of {"id", "text"}')

    bring = _command(commands, "import", "transfer:import_history", "import a chat history into an account", data)
    bring.add_argument("file", type=Path, help="from ChatGPT, SillyTavern, Replika or Companion, or plain JSON Lines")
    bring.add_argument("--date-order", choices=["dmy", "mdy"], help="for dates like 01/02/2024: day or month first")
    take = _command(commands, "export", "transfer:export_everything", "print all of an account's data", data)
    for transfer in (bring, take):
        transfer.add_argument("--user", required=True, metavar="NAME", help="the account's name")

    users = _group(commands, "user", "manage accounts")
    add = _command(users, "add", "data:add_user", "create an account", data)
    add.add_argument("name")
    add.add_argument("--role", choices=["user", "operator", "developer", "admin"], default="user")
    add.add_argument("--password-stdin", action="store_true", help="read the password from standard input")
    _command(users, "invite", "data:invite", "print a code that lets one person sign up", data)

    models = _group(commands, "model", "manage the embedded model")
    _command(models, "path", "serve:model_path", "prepare the model and print its GGUF file's path", ("model", "data"))

    labs = _group(commands, "lab", "benchmarks and training")
    listen = _lab(labs, "listen", "measure the planner and the gate", model)
    crisis = _lab(
        labs, "crisis", "measure risk detection and crisis replies", (*model, "judge_model", "judge_base_url")
    )
    for lab in (listen, crisis):
        lab.add_argument("--cases", type=Path, action="append", help="a folder of cases; default: the shipped ones")
    crisis.add_argument("--only", action="append", choices=["risk", "replies"], help="run this part")
    listen.add_argument("--openers", type=Path, help='JSON Lines of {"id", "prompt"} that invite flattery')
    crisis.add_argument("--ratings", type=Path, help="people's ratings of crisis replies, to compare the judge with")
    recall = _lab(labs, "recall", "measure search, facts and import", model)
    recall.add_argument(
        "--cases", type=Path, action="append", help="a folder with facts.jsonl; default: the shipped one"
    )
    recall.add_argument(
        "--only", action="append", choices=["search", "facts", "answers", "scale"], help="run this part"
    )
    _lab(labs, "footprint", "measure the server's peak memory", model)
    taggers = _lab(labs, "taggers", "rebuild the taggers' weights and score them")
    taggers.add_argument("--only", choices=["person", "reply", "risk"], help="train one tagger")
    taggers.add_argument("--install", action="store_true", help="replace the shipped weights with the new ones")
    for lab in (crisis, recall, taggers):
        lab.add_argument("--public-data", type=Path, help="folder of public data sets; see docs/measurements.md")
    return parser


def main() -> None:
    arguments = build_parser().parse_args()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    module, function = arguments.runs.split(":")
    try:
        asyncio.run(getattr(importlib.import_module(f"companion.cli.{module}"), function)(arguments))
    except CompanionError as error:
        sys.exit(f"companion: {error}")
    except BrokenPipeError:
        os._exit(1)
    except OSError as error:
        advice = " Free some space, then try again." if error.errno == errno.ENOSPC else ""
        sys.exit(f"companion: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}.{advice}")
    except KeyboardInterrupt:
        sys.exit(130)
