"""Commands that measure speed."""

from typing import Any

from companion.cli.arguments.common import DATA, MODEL, command, lab

PARTS = ("idle", "long", "typing", "two", "jobs", "start", "floor", "rag", "ollama")
_ENGINE = ("context_tokens", "threads", "warm_conversations")


def add(commands: Any, labs: Any) -> None:
    about = "check the set-up, measure this machine and recommend a model"
    command(commands, "doctor", "doctor:doctor", about, (*DATA, *MODEL, *_ENGINE))
    speed = lab(labs, "speed", "speed:speed", "time the first sentence against baselines", (*MODEL, *_ENGINE))
    speed.add_argument("--only", action="append", choices=PARTS, help="run this part")
