from itertools import pairwise

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from companion.llm.reasoning import ReasoningFilter, Restart

PARTS = ["<think>", "</think>", "<Thinking>", "</reasoning>", "<", "</", "<thi", "nk>", "<3", "plan", "Hello. ", "\n"]
outputs = st.lists(st.sampled_from(PARTS) | st.text(max_size=3), max_size=12).map("".join)


def answer_in(pieces, starts_inside=False):
    reasoning, answer = ReasoningFilter(starts_inside=starts_inside), ""
    for piece in pieces:
        for part in reasoning.feed(piece):
            answer = "" if isinstance(part, Restart) else answer + part
    return answer + reasoning.finish()


@pytest.mark.parametrize("starts_inside", [False, True])
@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ("Hello", "Hello"),
        ("plan</think>Hello", "Hello"),
        ("<think>plan</think>Hello", "Hello"),
        ("<REASONING>plan</REASONING>Hello<think>more</think> there", "Hello there"),
        ("<think>a plan that never ends", ""),
        ("I think 2 < 3 <3 <", "I think 2 < 3 <3 <"),
    ],
)
def test_only_the_answer_is_left(output, answer, starts_inside):
    assert answer_in([output], starts_inside) == answer


@given(outputs, st.lists(st.integers(0, 60)), st.booleans())
@example("<thınk>plan", [], False)
def test_the_answer_is_the_same_however_the_text_is_cut(output, cuts, starts_inside):
    pieces = [output[start:end] for start, end in pairwise([0, *sorted(cuts), None])]

    whole = answer_in([output], starts_inside)
    assert answer_in(pieces, starts_inside) == whole
    assert answer_in(list(output), starts_inside) == whole


def test_nothing_is_let_out_while_a_block_is_open():
    reasoning = ReasoningFilter()

    assert [reasoning.feed(piece) for piece in ["<thi", "nk>A plan.", "</th", "ink>Hi"]] == [[], [], [], ["Hi"]]
