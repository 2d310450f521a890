"""Commands that run a server and look after its data."""

from argparse import SUPPRESS
from pathlib import Path
from typing import Any

from companion.cli.arguments.common import DATA, command, group
from companion.settings import Settings


def add(commands: Any, labs: Any) -> None:
    serve = command(commands, "serve", "serve:serve", "serve the chat page and the API", tuple(Settings.model_fields))
    # The socket that a process of --workers inherits.
    serve.add_argument("--listener", type=int, help=SUPPRESS)
    command(commands, "reindex", "data:reindex", "rebuild the search index from the database", DATA)
    command(commands, "referrals", "data:referrals", "print the yearly count of crisis referrals", DATA)
    risk = command(commands, "risk", "risk:risk", "rate messages for risk, with no LLM")
    risk.add_argument("file", type=Path, help='JSON Lines of {"id", "text"}')

    bring = command(commands, "import", "transfer:import_history", "import a chat history into an account", DATA)
    bring.add_argument("file", type=Path, help="from ChatGPT, SillyTavern, Replika or Companion, or plain JSON Lines")
    bring.add_argument("--date-order", choices=["dmy", "mdy"], help="for dates like 01/02/2024: day or month first")
    take = command(commands, "export", "transfer:export_everything", "print all of an account's data", DATA)
    for transfer in (bring, take):
        transfer.add_argument("--user", required=True, metavar="NAME", help="the account's name")

    models = group(commands, "model", "manage the embedded model")
    command(models, "path", "serve:model_path", "prepare the model and print its GGUF file's path", ("model", "data"))
