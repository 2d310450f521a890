"""Crisis lines by country, and the prepared words that go with them. No number ever comes from a model."""

import re
import tomllib
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from companion.errors import SetupError
from companion.folders import PROMPTS

DIRECTORY = "findahelpline.com"


@dataclass(frozen=True, slots=True)
class Resource:
    name: str
    contact: str
    href: str | None


class _Country(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    line: str | None = None
    name: str | None = None
    emergency: str
    checked: date | Literal[False] = False


@cache
def _words() -> dict[str, dict[str, str]]:
    return tomllib.loads((PROMPTS / "crisis" / "words.toml").read_text(encoding="utf-8-sig"))


def prepared_words(language: str) -> dict[str, str]:
    return _words().get(language, _words()["en"])


def _read_table(path: Path) -> dict[str, _Country]:
    try:
        table = TypeAdapter(dict[str, _Country]).validate_python(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        problem = error.errors()[0]
        raise SetupError(f"{path}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from None
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot read the crisis lines in {path}: {error}.") from None
    return {code.upper(): country for code, country in table.items()}


def _telephone(name: str, number: str) -> Resource:
    return Resource(name, number, "tel:" + re.sub(r"[^\d*+]", "", number))


class CrisisLines:
    def __init__(self, default_country: str | None = None, override: Path | None = None) -> None:
        self._table = _read_table(PROMPTS / "crisis" / "lines.toml") | (_read_table(override) if override else {})
        self._default_country = default_country
        self.countries = sorted(self._table)

    def country_for(self, chosen: str | None, browser: str | None = None) -> str | None:
        """A browser's region comes last: much of the world runs an en-US one."""
        return chosen or self._default_country or (browser if browser in self._table else None)

    def resources(self, country: str | None, language: str) -> list[Resource]:
        words = prepared_words(language)
        directory = Resource(words["directory"], DIRECTORY, f"https://{DIRECTORY}")
        if not (entry := self._table.get(country or "")):
            return [Resource(words["emergency"], words["local_emergency"], None), directory]
        line = [_telephone(f"{entry.name or words['line']} ({country})", entry.line)] if entry.line else []
        return [*line, _telephone(f"{words['emergency']} ({country})", entry.emergency), directory]
