"""Gives a person a past, and scripts what the extractor makes of it."""

import json


def remember(visitor, *messages, work="pending"):
    """Each message is the person's words, or the fields of an imported line."""
    rows = [{"role": "user", "content": each} if isinstance(each, str) else each for each in messages]
    file = "\n".join(map(json.dumps, rows)).encode()
    visitor.http.post("/api/imports", files={"file": ("past.jsonl", file)}).raise_for_status()
    if work:
        visitor.wait_for_memory(work)


def extracts(model, facts, relation="adds"):
    """`facts` maps a message to its fact's text and kind, and optionally whom it is about."""

    def structured_output(asked):
        if asked.startswith("Old: "):
            return {"relation": relation}
        if asked.startswith("Question: "):
            return {"answers": False}
        if asked not in facts:
            return {"facts": []}
        text, kind, *about = facts[asked]
        return {"facts": [{"about": about[0] if about else "user", "fact": text, "kind": kind}]}

    model.structured_output = structured_output


def facts_of(visitor):
    return {fact["text"]: fact for fact in visitor.get("/api/memory")["facts"]}


def statuses(visitor):
    return {text: fact["status"] for text, fact in facts_of(visitor).items()}


def add_fact(visitor, text):
    return visitor.http.post("/api/memory", json={"text": text}).raise_for_status().json()["id"]


def told(visitor, model, text, reply="Hello there, good to see you.", **more):
    """Take a turn, and return all that the model was told for its first draft."""
    asked = len(model.requests)
    # A reply that the gate finds wanting is asked for again.
    for _ in range(4):
        model.will_say(reply)
    assert visitor.say(text, **more)[-1]["type"] == "done"
    model._script.clear()
    del model.requests[asked + 1 :]
    return "\n".join(each["content"] for each in model.prompt())
