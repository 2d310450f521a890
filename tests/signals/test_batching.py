import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from companion.signals.batching import Batcher


def test_texts_that_wait_together_share_a_pass_and_each_gets_only_its_own_result():
    passes, is_free = [], threading.Event()

    def run(texts, taggers):
        passes.append("".join(texts))
        if "!" in texts:
            raise ValueError
        return [f"{text} by {taggers[0]}" for text in texts]

    with ThreadPoolExecutor(1) as thread:
        thread.submit(is_free.wait)
        batcher = Batcher(thread, run, most=4)
        orders = [("ab", "reply"), ("c", "risk"), ("d", "reply"), ("efg", "reply"), ("!", "risk"), ("h", "reply")]
        futures = {texts: batcher.submit(list(texts), (tagger,)) for texts, tagger in orders}
        futures["h"].cancel()
        is_free.set()

    assert passes == ["abd", "c!", "c", "!", "efg"]
    assert [futures[texts].result() for texts in ("ab", "c", "d")] == [
        ["a by reply", "b by reply"],
        ["c by risk"],
        ["d by reply"],
    ]
    with pytest.raises(ValueError):
        futures["!"].result()
