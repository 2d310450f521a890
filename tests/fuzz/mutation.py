"""Seeded damage to good input. FUZZ_SEED and FUZZ_TIMES (a multiple of the usual number of cases) vary a run."""

import copy
import json
import os
import random

import pytest

SEED = int(os.environ.get("FUZZ_SEED", 0))
TIMES = int(os.environ.get("FUZZ_TIMES", 1))
_SERVERS = [pytest.param("servers", marks=pytest.mark.outside_server)] if TIMES > 1 else []
on_postgres_too_in_a_long_run = pytest.mark.parametrize("backend", ["embedded", *_SERVERS], indirect=True)

ODD_TEXTS = [
    *("", " ", "\0", "a\0b", "\ud83d", "\ufeff", "\ufdd0", "\r\n", "İß\u202e", "😀" * 70, "é" * 3000, "%_\\'\"", "a/b"),
    *("{{char}}{0}", "<|im_end|>", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2024-02-30", "1e999"),
]
ODD_NUMBERS = [0, -1, 0.5, 2**31, 2**63, -(2**63) - 1, 10**30, 10**400, 1e308, float("inf"), float("nan")]
ODD_VALUES = [*ODD_TEXTS, *ODD_NUMBERS, None, True, False, [], {}, [[]], [None], {"\0": {"\ud83d": 1}}]
_ODD_BYTES = [b"\0", b"\xff\xff\xff\xff", b"\xed\xa0\xbd", b'"', b"\\", b"\r", b"\n", b"[", b"}", b",", b"9" * 30]


def cases(usual):
    """Each has a generator of its own, so that one can be replayed from its number."""
    return [(number, random.Random(f"{SEED} {number}")) for number in range(usual * TIMES)]


def _slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _slots(value[key])


def with_odd_value(document, chance):
    """One value, at any depth, is dropped or replaced: often by one of its own type, which passes validation."""
    document = copy.deepcopy(document)
    if not (slots := list(_slots(document))):
        return document
    holder, key = chance.choice(slots)
    alike = {str: ODD_TEXTS, int: ODD_NUMBERS, float: ODD_NUMBERS}.get(type(holder[key]), ODD_VALUES)
    another, other_key = chance.choice(slots)
    holder[key] = copy.deepcopy(chance.choice(chance.choice([alike, alike, ODD_VALUES, [another[other_key]]])))
    if chance.random() < 0.1:
        del holder[key]
    return document


def with_odd_bytes(content, chance):
    start = chance.randrange(len(content) + 1)
    end = start + chance.choice([0, 1, 1, 4, 4, 50, len(content)])
    piece = chance.choice([*_ODD_BYTES, b"", chance.randbytes(1), chance.randbytes(4), content[:start]])
    return content[:start] + piece + content[end:]


def as_lines(records):
    return "".join(f"{json.dumps(each)}\n" for each in records).encode()
