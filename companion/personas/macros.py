"""The placeholders that character cards use, such as `{{char}}`."""

import re

_NAMES = re.compile(r"(\{\{\s*+char\s*+\}\}|<bot>|<char>)|\{\{\s*+user\s*+\}\}|<user>", re.IGNORECASE)
# `{{original}}` asks for the usual prompt, which follows every persona anyway.
_UNSPOKEN = re.compile(r"\{\{\s*+(?:original\s*+|(?://|comment:|hidden_key:)[^{}]*+)\}\}|<start>", re.IGNORECASE)
_CHOICE = re.compile(r"\{\{\s*+(?:random|pick)\s*+::?([^{}]*+)\}\}", re.IGNORECASE)


def expand(text: str, char: str, user: str) -> str:
    """A random choice is always the first, so that a prompt is the same each time."""
    text = _NAMES.sub(lambda found: char if found[1] else user, text.replace("\r\n", "\n"))
    text = _CHOICE.sub(lambda found: found[1].split("::" if "::" in found[1] else ",")[0].strip(), text)
    return _UNSPOKEN.sub("", text).strip()
