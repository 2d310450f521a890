"""The judge and its error rate."""

from pathlib import Path
from typing import Any

from companion.cli.arguments.common import DATA, command, lab


def add(commands: Any, labs: Any) -> None:
    judge = command(commands, "judge", "judging:judge", "audit transcripts and rate them on the published scales")
    judge.add_argument("file", type=Path, help='JSON Lines of {"id", "turns": [{"speaker", "text"}]}')
    judge.add_argument("--judge-model", metavar="SPEC", help="an LLM as second judge; default: none")
    judge.add_argument("--calibration", type=Path, help="the calibration.json that `lab agreement` wrote for it")

    command(commands, "recalibrate", "recalibrate:recalibrate", "refit the judge to the operators' ratings", DATA)

    agreement = lab(labs, "agreement", "agreement:agreement", "measure judges against people and each other")
    agreement.add_argument(
        "--judge-model", "--model", dest="judges", action="append", metavar="SPEC", help="an LLM judge; repeatable"
    )
    source = agreement.add_mutually_exclusive_group()
    source.add_argument("--public-data", type=Path, help="folder with empathy_ratings.jsonl; see docs/judge.md")
    source.add_argument("--ratings", type=Path, help="your own rated conversations, in the same form")
    source.add_argument("file", nargs="?", type=Path, help="the same as --ratings")
    agreement.add_argument("--minutes", type=float, help="stop asking each LLM after this long; a rerun goes on")
    agreement.add_argument("--install", action="store_true", help="refit the shipped numbers, and replace them")
    for parser in (judge, agreement):
        parser.add_argument("--base-url", "--judge-base-url", help="address of the judge's server")
