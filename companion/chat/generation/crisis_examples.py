"""A prompt of worked examples, which stands in for the conversation when the embedded model replies in a crisis.

In a conversation, a small model agrees with whatever was said, even a goodbye letter. Examples teach it otherwise, and
cost nothing to read, since the engine keeps them on disk. They hold no persona and nobody's own words.
"""

from collections.abc import Sequence
from dataclasses import replace

from companion.chat.prompt import Prompt, quoted, with_note
from companion.llm.messages import PromptMessage, with_examples
from companion.llm.providers import Sampling
from companion.text.packs import ENGLISH, pack
from companion.text.prompt_files import load_prompt
from companion.text.sentences import count_questions, split

_MESSAGES_QUOTED, _TOKENS_A_MESSAGE = 3, 40
_NEVER = -100.0


def restrained(sampling: Sampling) -> Sampling:
    """Each sentence must start as sorrow, worry, a plea or a question does, and may not then turn round."""
    wording = load_prompt("crisis/replies.toml")
    bias = tuple((f" {word}", _NEVER) for word in wording["turning_words"])
    return replace(sampling, sentence_starts=tuple(wording["sentence_starts"]), logit_bias=bias)


def opening() -> list[PromptMessage]:
    wording, cues = load_prompt("crisis/replies.toml"), pack(ENGLISH).cues
    examples = []
    for each in wording["examples"]:
        cue = cues["moves"]["crisis"].format(steps="; ".join(cues["crisis_steps"][step] for step in each["steps"]))
        given = _after(each.get("earlier", ()), each.get("asked", ()), each["message"])
        examples.append((with_note(given, cue), each["reply"]))
    return with_examples(wording["system"], examples)


def prompt_from(conversation: Prompt) -> Prompt:
    """Of the conversation it keeps their last few messages, and the question that they may be answering."""
    window = conversation.window[-_MESSAGES_QUOTED:]
    replies = [each.reply.text for each in window[-1:] if each.reply and not each.reply.withheld]
    asked = [each.text for reply in replies for each in split(reply) if count_questions(each.text)]
    message = _after([each.message.text for each in window], asked[-1:], conversation.message)
    return replace(conversation, past=opening(), message=message)


def _after(earlier: Sequence[str], asked: Sequence[str], message: str) -> str:
    wording = load_prompt("crisis/replies.toml")
    quotations = ((wording["earlier"], earlier), (wording["asked"], asked))
    note = " ".join(words.format(quotes=quoted(some, _TOKENS_A_MESSAGE)) for words, some in quotations if some)
    return f"{with_note('', note)}\n\n{message}".lstrip("\n")
