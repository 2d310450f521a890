"""Operators' ratings."""

from typing import Any

from companion.cli.arguments.common import DATA, command, group, lab


def add(commands: Any, labs: Any) -> None:
    review = group(commands, "review", "work with the review queue")
    export = command(review, "export", "review:export_ratings", "print the operators' ratings as a rated corpus", DATA)
    export.add_argument("--format", choices=["jsonl", "csv"], default="jsonl")
    sampling = command(review, "sampling", "review:sampling", "show or set the share of passed turns sampled", DATA)
    sampling.add_argument("rate", type=float, nargs="?", help="from 0 to 1, of the turns of people who agreed")
    lab(labs, "review", "review_lab:review", "time the review queue and plots at 10,000 and 100,000 turns")
