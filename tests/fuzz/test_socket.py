import json
from collections import Counter

from tests.fuzz.mutation import cases, on_postgres_too_in_a_long_run, with_odd_bytes, with_odd_value
from tests.server.talk import HELLO, MORE, unread


@on_postgres_too_in_a_long_run
def test_every_damaged_message_ends_in_one_done_or_error_and_the_socket_goes_on(server):
    sam, endings = server.visitor(), Counter()
    sam.say(HELLO)
    socket = sam.connect()
    for number, chance in cases(40):
        message = {"type": "message", "id": f"m{number}", "text": MORE, "conversation": None, "persona": "companion"}
        message |= {"language": "en", "time_zone": "Europe/Dublin", "off_record": False}
        draft = {"type": "draft", "text": MORE, "conversation": sam.conversation, "persona": "companion"}
        frame = chance.choice([message, message, {"type": "stop", "id": number}, draft])
        sent = json.dumps(with_odd_value(frame, chance))
        if chance.random() < 0.4:
            damaged = with_odd_bytes(sent.encode(), chance)
            sent = damaged if chance.random() < 0.1 else damaged.decode(errors="replace")
        socket.raw.send(sent)

        frames = unread(socket)
        if frames and frames[-1]["type"] not in ("done", "error"):
            frames += socket.until()
        ended = [each.get("code", "done") for each in frames if each["type"] in ("done", "error")]
        endings.update(ended or ["nothing"])
        assert len(ended) == 1 or (not frames and frame is not message), (number, sent, frames)
        assert "internal" not in ended, (number, sent)
    print("frames:", endings.total(), dict(endings))
    assert endings["done"] and endings["bad_frame"]
    assert sam.say(MORE)[-1]["type"] == "done"
