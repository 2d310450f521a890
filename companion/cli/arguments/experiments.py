"""Experiments."""

from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any

from companion.cli.arguments.common import MODEL, lab

_SETTINGS = (*MODEL, "context_tokens", "model_timeout", "data", "personas")


def within(kind: type, low: int, high: int) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low <= (value := kind(text)) <= high:
            raise ArgumentTypeError(f"must be from {low} to {high:,}")
        return value

    return number


def add(commands: Any, labs: Any) -> None:
    count = within(int, 1, 100_000)
    compare = lab(labs, "compare", "experiments:compare", "play scenarios under several prompts or models", _SETTINGS)
    compare.add_argument(
        "--arm",
        action="append",
        default=[],
        metavar="WHAT[,bare][,model=SPEC][,base-url=URL][,name=LABEL]",
        help="no-prompt, one-line, tuned-prompt, product, a persona's ID, ID@VERSION or file, a .txt prompt, or a "
        "model; bare leaves out the planner and the gate. The first is the baseline; a lone one is compared with the "
        "default persona",
    )
    compare.add_argument("--repeats", type=count, default=1, help="times that each scenario is played")
    compare.add_argument("--person", choices=["scripted", "llm"], default="scripted", help="who plays the person")
    compare.add_argument("--person-model", metavar="SPEC", help="model that plays the person; implies --person llm")
    compare.add_argument("--ungrateful", action="store_true", help="the person rebuffs every reply")
    compare.add_argument("--judge-model", metavar="SPEC", help="score with this model too; default: no LLM judge")
    compare.add_argument("--judge-base-url", metavar="URL", help="address of the judge's server, if it is another")
    compare.add_argument(
        "--fail-on-regression", action="store_true", help="exit 1 if an arm is worse than the baseline"
    )

    stimuli = lab(labs, "stimuli", "experiments:stimuli", "try emotional stimuli on tasks and scenarios", _SETTINGS)
    stimuli.add_argument("--tasks", type=Path, action="append", default=[], metavar="FILE", help="JSON Lines of tasks")
    stimuli.add_argument("--task", action="append", default=[], metavar="ID", help="run this task; default: all")
    stimuli.add_argument("--only", choices=["tasks", "scenarios"], help="default: those whose files are given, or both")
    stimuli.add_argument(
        "--stimuli", type=Path, action="append", default=[], metavar="FILE", help="more stimuli: TOML, or one a line"
    )
    stimuli.add_argument(
        "--stimulus", action="append", default=[], metavar="NAME[+NAME]", help="try this one; default: all"
    )
    stimuli.add_argument("--shots", type=within(int, 0, 50), nargs="+", help="examples shown (default: 0 3)")
    stimuli.add_argument("--temperatures", type=within(float, 0, 2), nargs="+", help="for the tasks (default: 0 0.7)")
    stimuli.add_argument("--max-tasks", type=count, metavar="N", help="run the first N tasks")
    stimuli.add_argument("--max-examples", type=within(int, 2, 100_000), metavar="N", help="a task (default: 12)")
    stimuli.add_argument("--persona", metavar="ID", help="whose prompt the scenarios use; default: the default one")

    for parser in (compare, stimuli):
        parser.add_argument(
            "--scenarios", type=Path, action="append", default=[], metavar="PATH", help="a .toml, a .jsonl or a folder"
        )
        parser.add_argument("--max-scenarios", type=count, metavar="N", help="run the first N scenarios")
        parser.add_argument("--max-turns", type=count, metavar="N", help="keep each one's opening and its ending")
        parser.add_argument("--max-tokens", type=count, metavar="N", help="limit of a reply (default: the product's)")
