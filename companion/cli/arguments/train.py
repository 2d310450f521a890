"""Training. Its flags are the fields of its plan."""

from argparse import BooleanOptionalAction
from pathlib import Path
from typing import Any

from companion.cli.arguments.common import MODEL, lab
from companion.lab.train.plan import STAGES, Plan

_SETTINGS = (*MODEL, "context_tokens", "model_timeout", "threads", "data", "database_url", "personas")
_FORMS: dict[Any, dict[str, Any]] = {
    bool: {"action": BooleanOptionalAction},
    int: {"metavar": "N"},
    float: {"metavar": "X"},
    list[Path]: {"type": Path, "action": "append", "metavar": "FILE"},
    Path | None: {"type": Path, "metavar": "FILE"},
}


def add(commands: Any, labs: Any) -> None:
    parser = lab(labs, "train", "train:train", "train a small model on practice conversations with --model", _SETTINGS)
    parser.set_defaults(seed=None, quick=None)
    parser.add_argument(
        "--stage",
        action="append",
        choices=[*STAGES, "report"],
        help="run only this, with the flags that --out was last run with; default: all",
    )
    for name, field in Plan.model_fields.items():
        if field.description:
            default = f" (default: {field.default})" if field.default else ""
            form = _FORMS.get(field.annotation, {})
            parser.add_argument(f"--{name.replace('_', '-')}", help=f"{field.description}{default}", **form)
