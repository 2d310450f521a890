"""Histories and cards, damaged in their values and in their bytes. Each is refused in words, or works afterwards."""

import json
import re
from collections import Counter

from companion.errors import CompanionError
from companion.personas.library import Personas
from companion.personas.transfer import FORMATS, card_of, export_card, import_persona
from tests.fuzz.mutation import as_lines, cases, on_postgres_too_in_a_long_run, with_odd_bytes, with_odd_value
from tests.personas import samples
from tests.server.talk import HELLO, MORE, REPLY, problem
from tests.store.test_released_data import EXPORT


def as_json(value):
    return json.dumps(value).encode()


def as_csv(rows):
    return "\n".join(",".join(map(str, row)) if isinstance(row, list) else "" for row in rows).encode(errors="replace")


def histories(number):
    """Each as its content and how to write it. Ids differ from case to case, so that every file is news."""
    time, name = "2024-01-31 14:20", f"chat {number}"
    message = {"author": {"role": "user"}, "create_time": 1.7e9, "content": {"content_type": "text", "parts": [HELLO]}}
    chatgpt = [{"id": name, "current_node": "b", "mapping": {"a": {}, "b": {"parent": "a", "message": message}}}]
    renamed = re.sub(r"\b[0-9a-f]{8}(?=[0-9a-f]{24}\b)", f"{number:08x}", EXPORT.read_text(encoding="utf-8"))
    export = ([json.loads(line) for line in renamed.splitlines()], as_lines)
    return [
        (
            [{"role": role, "content": HELLO, "time": time, "conversation": name} for role in ("user", "assistant")],
            as_lines,
        ),
        ([{"user_name": "Sam"}, {"is_user": True, "send_date": time, "mes": name, "is_system": False}], as_lines),
        ([["Timestamp", "From", "Text"], [time, "Me", name], ["31/01/2024 2:21pm", "Rep", REPLY]], as_csv),
        (chatgpt, as_json),
        (chatgpt, lambda content: samples.charx({}, {"conversations.json": as_json(content)})),
        *[export] * 3,
    ]


def damaged(kinds, chance):
    content, write = chance.choice(kinds)
    return with_odd_bytes(write(content), chance) if chance.random() < 0.3 else write(with_odd_value(content, chance))


@on_postgres_too_in_a_long_run
def test_a_damaged_history_is_refused_or_can_be_read_exported_and_continued(server):
    sam, outcomes = server.visitor(), Counter()
    for number, chance in cases(24):
        answer = sam.http.post("/api/imports", files={"file": damaged(histories(number), chance)})
        outcomes[answer.status_code] += 1
        if answer.status_code != 200:
            assert problem(answer)[0] in (400, 413), (number, answer.text)
            continue
        exported = sam.http.get("/api/export").raise_for_status().content
        assert sam.http.post("/api/imports", files={"file": exported}).json() == {"messages": 0}, number
        for path in ("me", "memory", "memory/messages", "safety-plan", "personas"):
            sam.get(f"/api/{path}")
        conversations = [each["id"] for each in sam.get("/api/conversations")["conversations"]]
        for sam.conversation in conversations:
            for turn in filter(None, (each["turn"] for each in sam.messages())):
                sam.get(f"/api/turns/{turn}")
        if conversations:
            sam.conversation = chance.choice(conversations)
            assert sam.say(MORE)[-1]["type"] == "done", number
        for each in conversations:
            sam.http.delete(f"/api/conversations/{each}").raise_for_status()
    print("histories:", outcomes.total(), dict(outcomes))
    assert outcomes[200] and outcomes[400]


def test_a_damaged_card_is_refused_in_one_line_or_can_be_exported_in_every_form(tmp_path):
    personas, outcomes = Personas(tmp_path / "personas"), Counter()
    icon = [{"type": "icon", "name": "main", "uri": "embeded://a.png"}]
    writers = [
        as_json,
        lambda card: samples.png(samples.text(b"chara", card)),
        lambda card: samples.png(after=samples.text(b"ccv3", card, b"zTXt")),
        lambda card: samples.charx(card, {"a.png": samples.png()}),
    ]
    cards = [samples.card("v1"), samples.card("v2"), samples.card("v3", assets=icon)]
    for number, chance in cases(150):
        file = samples.saved(tmp_path, damaged([(card, write) for card in cards for write in writers], chance))
        try:
            persona = import_persona(personas, file, f"card-{number % 3}", replace=True)
            for form in FORMATS:
                assert export_card(card_of(personas, persona.id), form)
            outcomes["taken"] += 1
        except CompanionError as error:
            assert len(str(error).encode().splitlines()) == 1, number
            outcomes["refused"] += 1
    print("cards:", outcomes.total(), dict(outcomes))
    assert outcomes["taken"] and outcomes["refused"]
