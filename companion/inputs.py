"""Checks on JSON from outside, shared by routes, the socket and file readers."""

import json
import re
from typing import Annotated, Any

from pydantic import BeforeValidator

from companion.errors import BadInput
from companion.settings import MAX_JSON_DEPTH

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]')
LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def storable(text: str) -> str:
    """Half an emoji is legal in JSON, and cannot be stored."""
    return LONE_SURROGATE.sub("�", text)


Text = Annotated[str, BeforeValidator(lambda value: storable(value) if isinstance(value, str) else value)]


def check_depth(document: str) -> None:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(document):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth > MAX_JSON_DEPTH:
            raise BadInput(f"JSON can be nested at most {MAX_JSON_DEPTH} deep.", code="too_deep")


def parse_object(document: str) -> dict[str, Any]:
    check_depth(document)
    try:
        value = json.loads(document)
    except ValueError:
        raise BadInput("That is not JSON.", code="bad_frame") from None
    if not isinstance(value, dict):
        raise BadInput("A frame is a JSON object with a type.", code="bad_frame")
    return value


def describe(problem: Any) -> str:
    """Names the field and the fault, and never repeats the value."""
    return f"{'.'.join(str(part) for part in problem['loc'] if part != 'body') or 'body'}: {problem['msg']}."
