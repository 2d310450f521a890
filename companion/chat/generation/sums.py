"""Does the sum that ends a small model's working, since the model would get it wrong."""

import ast
import operator
import re
from collections.abc import Callable
from itertools import pairwise

from companion.text.packs import word_list

_SUM = re.compile(r"Sum:([\d\s.,+\-*/()$£€]{1,120})")
_NOT_OF_THE_NUMBER = re.compile(r"[$£€]|,(?=\d{3})|(?<![\d.,])0+(?=\d)")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
# Such as the 7 that turns days into weeks.
_FACTOR = re.compile(r"[*/]\s*[\d.]+")
_IN_WORDS = {word: int(number) for word, number in (each.split("=") for each in word_list("recall.numbers"))}
_OPERATIONS: dict[type[ast.AST], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def result_of(working: str) -> str | None:
    """None if there is no sum to do. A gap is the same whichever way round it was written, so there is no sign."""
    found = _SUM.search(working)
    try:
        expression = ast.parse(_NOT_OF_THE_NUMBER.sub("", found[1]).strip(" .\n") if found else "", mode="eval").body
        value = _value(expression) if isinstance(expression, ast.BinOp) else None
    except (SyntaxError, ValueError, ZeroDivisionError):
        return None
    # Money has its pence, and "11.57 weeks" is no way to talk.
    places = 2 if found and re.search(r"\d\.\d", found[1]) else 1
    return None if value is None else re.sub(r"\.0+$", "", f"{abs(value):,.{places}f}")


def invents_a_number(working: str, given: str) -> bool:
    """Asked how much older a brother is, a small model makes up the age that it lacks."""
    found = _SUM.search(working)
    terms = _NUMBER.findall(_FACTOR.sub("", _NOT_OF_THE_NUMBER.sub("", found[1]))) if found else []
    told = {*map(float, _NUMBER.findall(_NOT_OF_THE_NUMBER.sub("", given)))}
    spelt = [_IN_WORDS.get(word, 0) for word in re.findall(r"[a-z]+", given.lower())]
    # Neighbouring words make one number, as in "forty-two" and "two hundred".
    told |= {0, *spelt, *(each for a, b in pairwise(spelt) for each in (a + b, a * b))}
    return not told.issuperset(map(float, terms))


def forms_of(result: str | None) -> list[str]:
    """The ways in which a reply may give it, such as "about 5 months" for 5.10."""
    if not result:
        return []
    number = float(result.replace(",", ""))
    return [result, *map(str, (int(number), round(number), round(number, 1)))]


def _value(node: ast.expr) -> float:
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        return node.value
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATIONS:
        return _OPERATIONS[type(node.op)](_value(node.left), _value(node.right))
    raise ValueError("not arithmetic")
