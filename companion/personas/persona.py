"""A persona as a turn uses it: its system prompt, its placeholders, and the lore that a message calls up.

Lore goes in the turn's note, because a change to the system prompt would make the model read everything again.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import BaseModel

from companion.folders import PROMPTS
from companion.llm.messages import AdaptedPrompt, PromptMessage, as_text, estimate_tokens, shorten
from companion.personas.file import BrokenPersona, PersonaFile, line_of, parse_file, read_source
from companion.personas.lore import is_standing, lore_text, may_trigger, triggered
from companion.text.macros import fill_in_names
from companion.text.prompt_files import load_prompt
from companion.text.words import names_in

EMPATHY = PROMPTS / "empathy.md"
PARTS = PROMPTS / "personas" / "parts"
UNNAMED = "Unnamed"
# The note, the reply and a short exchange must fit in even the smallest context.
_MIN_TOKENS_LEFT = 1400
_MAX_CHARACTERS_COUNTED = 100_000


class Wording(BaseModel):
    """The text that all personas share. A version keeps its own, so that its prompt can be built again."""

    empathy: str
    user: str
    system: dict[str, str]
    note: dict[str, str]

    @classmethod
    def shipped(cls) -> "Wording":
        if not (empathy := read_source(EMPATHY).strip()):
            raise BrokenPersona(str(EMPATHY), 1, "The empathy prompt is empty.")
        return cls(empathy=empathy, **load_prompt("personas/parts/wording.toml"))


@dataclass(frozen=True)
class Persona:
    """A loaded persona: its system prompt, and the file and shared wording that it was built from."""

    id: str
    name: str
    system_prompt: str
    source: str = field(default="", repr=False)
    file: PersonaFile = field(default=PersonaFile(name=UNNAMED, voice=""), repr=False)
    wording: Wording = field(default_factory=Wording.shipped, repr=False)

    @cached_property
    def version(self) -> str:
        parts = [self.system_prompt, self.source, self.wording.user, *self.wording.note.values()]
        return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:12]

    @property
    def system_message(self) -> PromptMessage:
        return (AdaptedPrompt if self.file.adapter else PromptMessage)("system", self.system_prompt)

    @property
    def tokens(self) -> int:
        """Of the system prompt, estimated."""
        return estimate_tokens(self.system_prompt)

    def expand(self, text: str, user: str | None = None) -> str:
        return expand(text, _plain_name(self.file.nickname) or self.name, user or self.wording.user)


def max_prompt_tokens(context_tokens: int) -> int:
    """What a system prompt may take. The rest is for the conversation."""
    return min(context_tokens // 2, context_tokens - _MIN_TOKENS_LEFT)


def _plain_name(name: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in expand(name, "", "")).split())


def _sections(file: PersonaFile, name: str, wording: Wording) -> dict[str, str]:
    """What each field adds to the system prompt, in order, with its macros still in it."""
    # A card describes its character from outside, and never tells the model to be it.
    needs_name = bool(file.card) and not file.voice.lstrip().lower().startswith("you are ")
    texts = {
        "name": name if needs_name else "",
        "instructions": file.instructions,
        "voice": file.voice,
        "personality": file.personality,
        "scenario": file.scenario,
        "lore": "\n".join(lore_text(entry) for entry in file.lore if is_standing(entry)),
        "examples": file.examples,
    }
    return {key: wording.system[key].replace("{}", text.strip()) for key, text in texts.items() if text.strip()}


def build_persona(persona_id: str, source: str, origin: str, wording: Wording, context_tokens: int) -> Persona:
    file = parse_file(source, origin)
    name = _plain_name(file.name) or UNNAMED
    char = _plain_name(file.nickname) or name

    def expanded(text: str) -> str:
        return expand(text, char, wording.user)

    def size(text: str) -> int:
        if len(text) <= _MAX_CHARACTERS_COUNTED:
            return estimate_tokens(expanded(text))
        return estimate_tokens(text[:_MAX_CHARACTERS_COUNTED]) * len(text) // _MAX_CHARACTERS_COUNTED

    sections = _sections(file, name, wording)
    rules = f"{wording.system['after_card']} {wording.empathy}" if file.card else wording.empathy
    sizes = {key: size(text) for key, text in (sections | {"stimulus": file.stimulus}).items() if text}
    if (total := sum(sizes.values()) + estimate_tokens(rules)) > max_prompt_tokens(context_tokens):
        longest = max(sizes, key=sizes.__getitem__)
        raise BrokenPersona(origin, line_of(source, [longest]), _too_long(total, sizes, context_tokens))

    # Defused last, since a marker could be put together from a macro and the text around it.
    character = as_text("\n\n".join(filter(None, map(expanded, sections.values()))))
    prompt = character + ("\n\n" if len(sections) > 1 else " ") + rules
    if stimulus := as_text(expanded(file.stimulus)):
        prompt += f"\n\n{stimulus}"
    return Persona(persona_id, name, prompt, source, file, wording)


def _too_long(total: int, sizes: dict[str, int], context_tokens: int) -> str:
    limit = max_prompt_tokens(context_tokens)
    longest = sorted(sizes.keys() - {"name"}, key=lambda key: -sizes[key])[:3]
    return (
        f"Too long for the model's context of {context_tokens:,} tokens, by about {total - limit:,}: its prompt takes "
        f"{total:,} and may take {limit:,}. Shorten {' or '.join(f'`{key}` ({sizes[key]:,})' for key in longest)}, "
        "or raise --context-tokens."
    )


# `{{original}}` asks for the usual prompt, which follows every persona anyway.
_UNSPOKEN = re.compile(r"\{\{\s*+(?:original\s*+|(?://|comment:|hidden_key:)[^{}]*+)\}\}|<start>", re.IGNORECASE)
_CHOICE = re.compile(r"\{\{\s*+(?:random|pick)\s*+::?([^{}]*+)\}\}", re.IGNORECASE)


def expand(text: str, char: str, user: str) -> str:
    """Fill in a card's placeholders, such as `{{char}}`. A random choice is always the first, so prompts are stable."""
    text = fill_in_names(text.replace("\r\n", "\n"), char, user)
    text = _CHOICE.sub(lambda found: found[1].split("::" if "::" in found[1] else ",")[0].strip(), text)
    return _UNSPOKEN.sub("", text).strip()


LORE_TOKENS = 200
POST_HISTORY_TOKENS = 100
_WORDING_TOKENS = 40
_MAX_CHARACTERS_READ = 4000
_MAX_ENTRIES_TRIED = 100


@dataclass(frozen=True, slots=True)
class Aside:
    """What a persona adds to a turn's note.

    `names` are those of the character's own world, which a reply may use though the person never did.
    """

    text: str = ""
    names: Sequence[str] = ()


def room_for_asides(persona: Persona) -> int:
    file = persona.file
    return LORE_TOKENS + POST_HISTORY_TOKENS + _WORDING_TOKENS if file.lore or file.post_history else 0


def _quoted(persona: Persona, text: str, tokens: int) -> str:
    """On one line and without quotation marks of its own, so that it cannot end early and pass for a cue."""
    line = " ".join(persona.expand(text[:_MAX_CHARACTERS_READ]).split())
    return '"' + as_text(shorten(line, tokens)).replace('"', "'") + '"' if line else ""


def aside_for(persona: Persona, text: str, notes_in_window: Sequence[str]) -> Aside:
    """The lore that `text` calls up, and the post-history instructions, unless the model can still see them."""
    told, wording = "\n".join(notes_in_window), persona.wording.note
    quotes: list[str] = []
    known, left = [], LORE_TOKENS
    for entry in triggered(persona.file.lore, text, persona.expand)[:_MAX_ENTRIES_TRIED]:
        quote = _quoted(persona, lore_text(entry), LORE_TOKENS - 5)
        if quote not in told and quote not in quotes and (size := estimate_tokens(quote)) <= left:
            quotes, left = [*quotes, quote], left - size
        if quote in told or quote in quotes:
            known.append(quote)
    parts = [wording["lore"].replace("{}", "; ".join(quotes))] if quotes else []
    if (reminder := _quoted(persona, persona.file.post_history, POST_HISTORY_TOKENS)) not in told:
        parts.append(wording["post_history"].replace("{}", reminder))
    return Aside(" ".join(parts), _names(persona, known))


def _names(persona: Persona, lore: Sequence[str]) -> list[str]:
    """Not from the examples, whose people never existed, and no digits, which could be a number to call."""
    file = persona.file
    always = [lore_text(entry) for entry in file.lore if is_standing(entry)]
    texts = [file.instructions, file.voice, file.personality, file.scenario, *always]
    found = [name for text in texts for name in names_in(persona.expand(text))]
    found += [name for quote in lore for name in names_in(f"a {quote}")]
    return list(dict.fromkeys([*re.findall(r"[^\W\d_]+", f"{persona.name} {file.nickname}"), *found]))


def cut_short(persona: Persona) -> list[str]:
    """What will not reach the model as its author may expect."""

    def is_over(text: str, tokens: int) -> bool:
        return len(text) > _MAX_CHARACTERS_READ or estimate_tokens(text) > tokens

    entries = [entry for entry in persona.file.lore if may_trigger(entry)]
    counts = {
        f"`post_history` is cut to {POST_HISTORY_TOKENS} tokens.": is_over(
            persona.file.post_history, POST_HISTORY_TOKENS
        ),
        f"Lore entries that are cut to {LORE_TOKENS} tokens: {{}}.": sum(
            is_over(entry.text, LORE_TOKENS) for entry in entries
        ),
        "Lore keys that look like regular expressions, and are matched as plain text: {}.": sum(
            bool(re.fullmatch(r"/.+/[a-z]*", key)) for entry in entries for key in entry.keys
        ),
    }
    return [message.format(count) for message, count in counts.items() if count]
