"""Personas and character cards."""

from pathlib import Path
from typing import Any

from companion.cli.arguments.common import DATA, command, group

# The model's context decides how long a persona may be.
_SETTINGS = (*DATA, "personas", "model", "context_tokens")
_REFERENCE = "an id, ID@VERSION, or the path of a persona file or card"


def add(commands: Any, labs: Any) -> None:
    personas = group(commands, "persona", "write, import and export personas")

    def declare(name: str, function: str, help: str) -> Any:
        return command(personas, name, f"personas:{function}", help, _SETTINGS)

    new = declare("new", "new", "write a commented persona file, and print its path")
    new.add_argument("name")
    new.add_argument("--from", dest="like", metavar="PERSONA", help=f"start from a copy of this: {_REFERENCE}")

    bring = declare("import", "import_card", "import a character card, and print its id")
    bring.add_argument("file", type=Path, help="a JSON, PNG or CHARX card, or a persona's TOML file")
    bring.add_argument("--id", help="default: made from its name, with a number if that is taken")
    bring.add_argument("--replace", action="store_true", help="make it a new version of the persona of that id")

    declare("list", "list_personas", "list the personas").add_argument("--json", action="store_true")
    declare("show", "show", "print the assembled system prompt").add_argument("persona", help=_REFERENCE)
    check = declare("check", "check", "find mistakes, and exit non-zero if there are any")
    check.add_argument("references", nargs="*", metavar="PERSONA", help=f"{_REFERENCE}; default: all")

    export = declare("export", "export", "write a persona as a character card")
    export.add_argument("persona", help=_REFERENCE)
    export.add_argument("file", nargs="?", type=Path, help="a .json, .png or .charx file; default: standard output")
    export.add_argument("--out", "-o", type=Path, metavar="FILE", help="the same as `file`")
    export.add_argument("--format", choices=["json", "png", "charx"], help="default: from the file's name, or json")
    export.add_argument("--spec", choices=["v1", "v2", "v3"], help="default: the one it was imported in, or v2")

    versions = declare("versions", "versions", "list a persona's versions, oldest first")
    versions.add_argument("id")
    versions.add_argument("--json", action="store_true")
    rollback = declare("rollback", "rollback", "put an earlier version back in use, and print it")
    rollback.add_argument("id")
    rollback.add_argument("to", nargs="?", metavar="VERSION", help="default: the one before")
