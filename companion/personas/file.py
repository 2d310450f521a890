"""The TOML file that holds a persona: its fields, how it is read and written, and where a mistake in it is."""

import difflib
import json
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import tomlkit
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator
from tomlkit.items import Item

from companion.errors import BadInput, TooLarge
from companion.inputs import Text, check_depth

MAX_LORE_ENTRIES = 5000
MAX_NAME_CHARACTERS = 100
# Twice a card's limit, since escapes make its text longer.
MAX_FILE_BYTES = 40_000_000

# A string that is never closed takes all that follows, which would otherwise be searched again from each quote.
_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]|\\[\s\S]|"(?!""))*+"{3,5}'
    r"|'''[\s\S]*?'{3,5}"
    r'|"(?!"")(?:[^"\\\n]|\\.)*+"'
    r"|'(?!'')[^'\n]*'|#.*|(?P<unclosed>[\"'][\s\S]*)"
)
# tomllib's memory grows with the square of a key's parts.
_LONG_DOTTED_KEY = re.compile(r"(?:\.[\w \t-]*+){20}")
_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")
_NEEDS_ESCAPES = re.compile(r"'''|[\x00-\x08\x0b-\x1f\x7f]")
_ONE_LINE_ARRAY_CHARACTERS = 80


class BrokenPersona(BadInput):
    """A mistake in a persona file, with its line."""

    code = "bad_persona"

    def __init__(self, file: str, line: int, cause: str) -> None:
        super().__init__(f"{file}, line {line}: {cause}")
        self.file, self.line, self.cause = file, line, cause


def _json_object(text: str) -> str:
    try:
        check_depth(text)
    except (BadInput, TooLarge) as error:
        raise ValueError(str(error)) from None
    if text and not isinstance(json.loads(text), dict):
        raise ValueError("it must be a JSON object")
    return text


# What a card holds beyond the fields here. It is JSON because TOML has no null.
_Remainder = Annotated[str, AfterValidator(_json_object)]


# In the order of SillyTavern's `selectiveLogic`.
AlsoNeeds = Literal["any", "not_all", "none", "all"]
ALSO_NEEDS: tuple[AlsoNeeds, ...] = get_args(AlsoNeeds)


def card_extensions(entry: dict[str, Any]) -> dict[str, Any]:
    return entry["extensions"] if isinstance(entry.get("extensions"), dict) else {}


def also_needs_of(entry: dict[str, Any]) -> AlsoNeeds:
    logic = card_extensions(entry).get("selectiveLogic", entry.get("selectiveLogic"))
    return next((name for number, name in enumerate(ALSO_NEEDS) if logic in (number, str(number))), "any")


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Lore(_Table):
    """A lorebook entry: text that is given to the model when one of its keys comes up."""

    keys: list[Text] = []
    also: list[Text] = []
    # How many of `also`, if there are any, must come up as well.
    also_needs: AlsoNeeds = "any"
    text: Text
    always: bool = False
    enabled: bool = True
    case_sensitive: bool = False
    priority: float = 0.0
    card: _Remainder = ""

    @model_validator(mode="before")
    @classmethod
    def _with_the_cards_logic(cls, given: Any) -> Any:
        """Unless the file says otherwise, which one that was imported by an earlier release does not."""
        if isinstance(given, dict) and given.get("also") and "also_needs" not in given:
            with suppress(ValueError, TypeError):
                return given | {"also_needs": also_needs_of(json.loads(_json_object(given.get("card", ""))))}
        return given


class PersonaFile(_Table):
    """The fields of a persona file."""

    name: Annotated[str, StringConstraints(pattern=r"\S", max_length=MAX_NAME_CHARACTERS)]
    nickname: Annotated[str, StringConstraints(max_length=MAX_NAME_CHARACTERS)] = ""
    description: Text = ""
    instructions: Text = ""
    voice: Text
    personality: Text = ""
    scenario: Text = ""
    examples: Text = ""
    post_history: Text = ""
    stimulus: Text = ""
    # The voice that reads its replies aloud. `voice` is how it writes.
    speaking_voice: Annotated[str, StringConstraints(max_length=MAX_NAME_CHARACTERS)] = ""
    # Whether the default model answers with its adapter, which drowns out most other voices.
    adapter: bool = False
    greetings: list[Text] = []
    card: _Remainder = ""
    lore: list[Lore] = Field(default=[], max_length=MAX_LORE_ENTRIES)


def read_source(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BrokenPersona(str(path), 1, f"A persona file can be at most {MAX_FILE_BYTES // 10**6} MB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BrokenPersona(str(path), line, "This is not UTF-8 text. Save the file as UTF-8.") from None
    except OSError as error:
        raise BrokenPersona(str(path), 1, f"{error.strerror}.") from None


def parse_file(source: str, origin: str) -> PersonaFile:
    if key := _LONG_DOTTED_KEY.search(_skeleton(source)):
        raise BrokenPersona(origin, key.string.count("\n", 0, key.start()) + 1, "A key is nested too deep.")
    try:
        file = PersonaFile.model_validate(tomllib.loads(source))
    except ValidationError as error:
        # A misspelt field is also a missing one, and the misspelling is what has a line.
        problem = min(error.errors(), key=lambda each: each["type"] == "missing")
        raise BrokenPersona(origin, line_of(source, problem["loc"]), _cause(problem)) from None
    except ValueError as error:
        position = _POSITION.search(str(error))
        line = int(position[1]) if position and position[1] else _line_left_open(source)
        raise BrokenPersona(origin, line, f"{_POSITION.sub('', str(error))} (not valid TOML).") from None
    except RecursionError:
        raise BrokenPersona(origin, 1, "Its brackets are nested too deep.") from None
    if not file.card and not file.voice.strip():
        raise BrokenPersona(origin, line_of(source, ["voice"]), "`voice` is empty. Say who is speaking, and how.")
    return file


def _cause(problem: Any) -> str:
    field = next(part for part in reversed(problem["loc"]) if isinstance(part, str))
    match problem["type"]:
        case "missing":
            return f"`{field}` is missing."
        case "string_pattern_mismatch":
            return f"`{field}` is empty."
        case "extra_forbidden":
            known = list((Lore if len(problem["loc"]) > 1 else PersonaFile).model_fields)
            if field in PersonaFile.model_fields:
                return f"`{field}` must come before the first [[lore]]."
            close = difflib.get_close_matches(field, known, 1)
            hint = f"Did you mean `{close[0]}`?" if close else f"The fields are {', '.join(known)}."
            return f"There is no field {field[:40]!r}. {hint}"
    return f"`{field}`: {problem['msg'].removeprefix('Value error, ').rstrip('.')}."


def _skeleton(source: str) -> str:
    """The same lines, without the strings and comments in which anything could look like a key."""
    return _STRING_OR_COMMENT.sub(lambda found: '"' if found["unclosed"] else "\n" * found[0].count("\n"), source)


def line_of(source: str, location: Sequence[str | int]) -> int:
    """Of a field such as `["lore", 2, "keys"]`. For one that is missing, the line where its table starts."""
    text, start = _skeleton(source), 0
    tables = list(re.finditer(r"\[\[[ \t]*lore[ \t]*\]\]", text))
    if len(location) > 2 and isinstance(location[1], int) and location[1] < len(tables):
        start, location = tables[location[1]].start(), location[2:]
        text = text[: next((table.start() for table in tables if table.start() > start), None)]
    key = re.compile(rf"^[ \t\[]*+{re.escape(str(location[0]))}[ \t]*[=.\]]", re.MULTILINE).search(text, start)
    return text.count("\n", 0, key.start() if key else start) + 1


def _line_left_open(source: str) -> int:
    """For a string or a list that is never closed: the line of the last field that has a value."""
    text = _skeleton(source)
    opened = re.search("[\"']", text)
    return text.count("\n", 0, opened.start() if opened else max(0, text.rfind("="))) + 1


def _as_item(value: Any) -> Item:
    """Prose is laid out to be edited by hand. A version is a hash of the text, so this layout must not change."""
    if isinstance(value, list):
        items = [_as_item(each) for each in value]
        array = tomlkit.array()
        array.extend(items)
        return array.multiline(sum(len(each.as_string()) for each in items) >= _ONE_LINE_ARRAY_CHARACTERS)
    if isinstance(value, str) and ("\n" in value or '"' in value) and not _NEEDS_ESCAPES.search(value):
        return tomlkit.string(f"\n{value}", literal=True, multiline=True, escape=False)
    if isinstance(value, str) and "\n" in value:
        # Escaped as for one line, which keeps carriage returns, and then given its line breaks back.
        between_backslashes = tomlkit.string(value).as_string()[1:-1].split(r"\\")
        escaped = r"\\".join(part.replace(r"\n", "\n") for part in between_backslashes)
        return tomlkit.string(f"\n{escaped}", multiline=True, escape=False)
    item: Item = tomlkit.item(value)
    return item


def write_file(file: PersonaFile) -> str:
    def written(table: _Table) -> str:
        fields = table.model_dump(exclude_defaults=True, exclude={"lore"})
        return tomlkit.dumps({key: _as_item(value) for key, value in fields.items()})

    return "\n[[lore]]\n".join(map(written, [file, *file.lore]))
