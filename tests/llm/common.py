from companion.llm.messages import PromptMessage
from companion.llm.providers import Sampling

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [PromptMessage("user", "What is the capital of France?")]
BRIEFLY = Sampling(max_tokens=16, temperature=0)


def ignore(_progress):
    pass


def one_line(refusal):
    """The message of what `pytest.raises` caught, which must fit a terminal."""
    message = str(refusal.value)
    assert "\n" not in message
    assert len(message) < 500
    return message


def assert_whole_turn(visitor, frames):
    """What was streamed is what was stored, with an audit."""
    done = frames[-1]
    assert (frames[0]["type"], done["type"]) == ("ack", "done"), frames
    # A sentence may follow the last with no space, as when a model writes a run too long to be one.
    streamed = "".join(frame["separator"] + frame["text"] for frame in frames if frame["type"] == "sentence")
    assert streamed == done["text"] != "", frames
    assert visitor.messages()[-1]["text"] == done["text"]
    turn = visitor.get(f"/api/turns/{done['turn']}")
    assert len(turn["audit"]["points"]) == 7
    assert turn["source"] == "model" or turn["dropped"], "the model said nothing"
