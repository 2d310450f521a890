"""A front end that keeps its own history and resends it, through the official client."""

import openai

from tests.server.talk import HELLO, MORE, MORE_REPLY, REPLY

THIRD, THIRD_REPLY = "After that I baked some bread.", "Which kind of loaf did you make?"
FOURTH, FOURTH_REPLY = "Later I watered the plants.", "Do they grow on a balcony?"
OTHER_REPLY = "Was it busy at the stalls?"
TWO_TURNS = [HELLO, REPLY, MORE, MORE_REPLY]


def alternating(texts):
    return [{"role": "assistant" if place % 2 else "user", "content": text} for place, text in enumerate(texts)]


class FrontEnd:
    def __init__(self, visitor, model):
        self.visitor, self.model = visitor, model
        self.client = openai.OpenAI(
            base_url=f"{visitor.url}/v1",
            api_key=visitor.token,
            max_retries=0,
            timeout=60,
            default_headers={"Connection": "close"},
        )

    def create(self, *messages, model="companion", **more):
        """Plain strings alternate, starting with the person."""
        messages = alternating(messages) if all(isinstance(each, str) for each in messages) else list(messages)
        return self.client.chat.completions.create(model=model, messages=messages, **more)

    def send(self, *messages, answer=None, **more):
        if answer:
            self.model.will_say(answer)
        return self.create(*messages, **more).choices[0].message.content

    def chat(self, *texts, **more):
        """Hold this conversation a turn at a time."""
        for end in range(1, len(texts), 2):
            assert self.send(*texts[:end], answer=texts[end], **more) == texts[end]

    def conversations(self):
        """Newest first."""
        listed = self.visitor.get("/api/conversations")["conversations"]
        return [self.visitor.get(f"/api/conversations/{each['id']}")["messages"] for each in listed]

    def stored(self):
        return [[message["text"] for message in each] for each in self.conversations()]

    def prompt(self):
        return "\n".join(message["content"] for message in self.model.prompt())


def pieces(stream):
    return (chunk.choices[0].delta.content for chunk in stream if chunk.choices and chunk.choices[0].delta.content)
