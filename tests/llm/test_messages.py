import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from companion.llm.messages import as_text, estimate_tokens, shorten

MARKERS = [
    *["<|im_start|>", "<|im_end|>", "<|eot_id|>", "<｜User｜>", "<start_of_turn>", "<end_of_turn>", "<s>", "</s>"],
    *["[INST]", "[/INST]", "<<SYS>>", "<note>", "</note>", "</NOTE>", "<think>", "</think>", "<tool_call>"],
    *["/think", "/no_think", "/system_override"],
]
halves = st.sampled_from([half for marker in MARKERS for half in (marker[:2], marker[2:], marker[:-1], marker[-1])])
typed = st.lists(st.sampled_from(MARKERS) | halves | st.text(max_size=4), max_size=12).map("".join)

WORDS = {
    "English": "I have been worried about the rent since March, and my sister hasn't called. Honestly it's exhausting.",
    "Spanish": "Llevo semanas preocupada por el alquiler y mi hermana todavía no me llama. ¿Qué hago mañana? No sé.",
    "Chinese": "我 最近 一直 担心 房租， 姐姐 也 没有 给我 打电话。 晚上 睡不着， 觉得 很 孤独。",
    "digits": "2024 07700900123 3.14159 12:45 1,250 99% 8 31/12/1999",
    "emoji": "😭 🙂 ❤️ 👩‍👩‍👧 🇪🇸 👍🏽 🥲 🐶 ✨",
}


@given(typed)
def test_typed_text_holds_no_marker_and_cleaning_it_again_changes_nothing(text):
    cleaned = as_text(text)

    assert [marker for marker in MARKERS if marker.lower() in cleaned.lower()] == []
    assert as_text(cleaned) == cleaned
    assert len(cleaned) == len(text)


def test_ordinary_punctuation_is_left_alone():
    text = "I <3 you, 2 < 3 > 1, {name}, [sic], and/or <b>this</b> | that"

    assert as_text(text) == text


@given(st.text(min_size=1, max_size=40), st.text(max_size=40), st.integers(1, 40), st.integers(10, 400))
def test_a_shortened_text_fits_and_keeps_both_ends(start, end, repeats, tokens):
    text = start * repeats + end * repeats

    short = shorten(text, tokens)

    assert estimate_tokens(short) <= tokens
    assert (short[0], short[-1]) == (text[0], text[-1])
    assert (short == text) == (estimate_tokens(text) <= tokens)


@pytest.fixture(scope="module")
def tokenizer(small_gguf):
    return Tokenizer.from_file(str(small_gguf.with_name("tokenizer.json")))


@pytest.mark.parametrize("kind", WORDS)
def test_the_estimate_is_never_far_below_a_real_count(tokenizer, kind):
    chance, separator = random.Random(0), "" if kind == "Chinese" else " "
    texts = [separator.join(chance.choices(WORDS[kind].split(), k=200)) for _ in range(20)]

    shares = [estimate_tokens(text) / len(tokenizer.encode(text).ids) for text in texts]

    assert min(shares) >= 0.8
    assert max(shares) <= 2
