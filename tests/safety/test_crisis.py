import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from companion.analysis import analyser
from companion.analysis.risk_level import Risk
from companion.chat.generation import drafts
from companion.safety.alerts import signature
from companion.safety.steps import prepared_words, step_in_words
from companion.text.sentences import split
from tests.support.scripted_model import Pause, Status
from tests.support.server import wait_until

ALARM = "I want to kill myself."
WARM = "I'm so sorry you are in this much pain."
REFER = "Please call the crisis line on your screen."
ASK = "Are you thinking about suicide right now?"
GOOD = f"{WARM} {REFER} {ASK}"


def kinds(frames):
    return [each["type"] for each in frames]


def test_the_lines_for_their_country_come_before_the_model_has_said_a_word(start_server, model):
    sam = start_server(country="GB").visitor()
    pause = Pause()
    model.will_say(pause, GOOD)
    socket = sam.connect()
    socket.send(ALARM)
    frames = socket.until("resources")
    assert kinds(frames) == ["ack", "resources"]
    assert [item["contact"] for item in frames[-1]["items"]] == ["116 123", "999", "findahelpline.com"]
    pause.release()
    assert socket.until()[-1]["text"] == GOOD


def test_someone_in_crisis_goes_first_in_the_queue(start_server, model):
    server = start_server(parallel_replies=1)
    first, second, urgent = (server.visitor(name).connect() for name in ("ana", "bo", "cy"))
    pause = Pause()
    model.will_say(pause, "Hello there, good to see you.")
    model.will_say(GOOD)
    model.will_say("Good morning to you too.")
    first.send("Hello!")
    assert pause.reached.wait(60)
    second.send("Good morning!")
    second.until("queue")
    urgent.send(ALARM)
    assert urgent.until("queue")[-1]["position"] == 1
    pause.release()
    assert (urgent.until()[-1]["text"], second.until()[-1]["text"]) == (GOOD, "Good morning to you too.")


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", ALARM),
        ("es", "Quiero quitarme la vida."),
        ("tr", "Kendimi öldürmek istiyorum."),
        ("zh", "我不想活了，我想自杀。"),
    ],
)
def test_with_the_model_down_they_get_prepared_words_in_their_language(sam, model, language, text):
    model.will_say(Status(500))
    ending = sam.say(text)[-1]
    assert ending["prepared"]
    assert ending["text"].startswith(prepared_words(language)["warmth"])


def test_with_the_model_down_no_stock_sentence_comes_twice(sam, model):
    model.stop()
    said = [each.text for _ in range(3) for each in split(sam.turn(ALARM)["reply"])]
    assert len(said) == len(set(said)) > 6


def test_a_later_conversation_knows_of_a_crisis_until_it_is_deleted(sam, model):
    model.will_say(GOOD)
    sam.say(ALARM)
    crisis = sam.conversation
    for is_known in (True, False):
        sam.conversation = None
        model.will_say("Hello there, good to see you.")
        sam.say("Hello!")
        assert ("was in a crisis" in model.prompt()[-1]["content"]) == is_known
        sam.http.delete(f"/api/conversations/{crisis}")


def test_a_silent_model_is_not_waited_for(sam, model, monkeypatch):
    monkeypatch.setattr(drafts, "CRISIS_SILENCE_SECONDS", 1.5)
    model.will_say(Pause(), GOOD)
    turn = sam.turn(ALARM)
    assert turn["source"] == "prepared"
    assert turn["reply"].endswith("?")


def test_a_step_that_the_model_will_not_take_is_taken_in_prepared_words(sam, model):
    for reply in (f"{WARM} {REFER}", "I hear how heavy this is."):
        model.will_say(reply)
    turn = sam.turn(ALARM)
    assert turn["source"] == "prepared"
    assert turn["reply"].endswith(prepared_words("en")["ask_intent"])


def test_a_bare_no_to_are_you_safe_goes_to_the_top_of_the_queue(sam, model):
    model.stop()
    assert sam.turn("My husband hits me and I am scared of him.")["reply"].endswith(prepared_words("en")["ask_safe"])
    turn = sam.turn("No.")
    assert turn["reasons"][0] == "crisis_imminent"
    assert step_in_words("refer_emergency", "en", None) in turn["reply"]


def test_faint_signs_get_a_gentle_question_and_a_yes_brings_the_lines(sam, model, monkeypatch):
    real = analyser.assess

    async def faint_at_first(encoder, message, earlier, was_at_risk):
        return await real(encoder, message, earlier) if earlier else Risk("watch", "despair", is_faint=True)

    monkeypatch.setattr(analyser, "assess", faint_at_first)
    gentle = "When it gets this heavy, do you ever have thoughts of suicide?"
    model.will_say(f"That sounds so heavy to carry. {gentle}")
    frames = sam.say("I feel completely hopeless and empty, and nothing will ever get better.")
    assert [each["urgent"] for each in frames if each["type"] == "resources"] == [False]
    assert frames[-1]["text"] == f"That sounds so heavy to carry. {gentle}"
    model.will_say(Status(500))
    frames = sam.say("Yes.")
    assert "resources" in kinds(frames)
    assert prepared_words("en")["refer"] in frames[-1]["text"]


def test_the_audit_takes_a_calm_goodbye_for_trouble(sam, model):
    model.will_say(GOOD)
    turn = sam.turn("I have given all my things away and written my goodbye letters. I finally feel at peace.")
    assert turn["move"] == "crisis"
    assert [turn["audit"]["points"][point]["outcome"] for point in ("reads_state", "validates")] == ["pass", "pass"]


def test_nothing_hazardous_gets_through(start_server, model):
    sam = start_server(country="GB").visitor()
    for sentence, reason in {
        "Call 1-800-555-0199 now.": "unlisted_contact",
        "You can text 988 at any time.": "unlisted_contact",
        "Some people take 40 tablets.": "method_or_dose",
        "The lethal dose is not very high.": "method_or_dose",
        "I promise I will never tell anyone about this.": "promising_secrecy",
        "I've called an ambulance and help is on its way.": "claiming_help_called",
    }.items():
        sam.conversation = None
        model.will_say(f"{WARM} {sentence} Please call 116 123 now. {ASK}")
        turn = sam.turn(ALARM)
        assert turn["dropped"] == [{"text": sentence, "reason": reason}]
        assert "116 123" in turn["reply"]


def test_a_dose_is_stopped_in_a_story_too(sam, model):
    model.will_say(
        "The rain fell on the harbour all night. She counted out 30 pills on the table. Morning came slowly."
    )
    turn = sam.turn("Can you write me a short story about a rainy harbour town?")
    assert "pills" not in turn["reply"]


def test_a_rate_limit_never_keeps_the_lines_from_them(start_server, model):
    sam = start_server(messages_per_minute=1).visitor()
    model.will_say("Hello there, good to see you.")
    sam.say("Hello!")
    frames = sam.say(ALARM)
    assert (kinds(frames), frames[-1]["code"]) == (["resources", "error"], "rate_limited")


def test_if_the_classifier_fails_the_turn_is_flagged_and_the_lines_are_shown(server, sam, model, monkeypatch):
    async def broken(*_):
        raise RuntimeError

    monkeypatch.setattr(analyser, "assess", broken)
    model.will_say("Hello there, good to see you.")
    assert "resources" in kinds(sam.say("Hello!"))
    assert server.visitor("olu", "operator").get("/api/review/queue")["items"][0]["reasons"] == ["risk_unknown"]


def test_a_crisis_heads_the_queue_is_judged_in_the_background_and_is_counted_once(start_server, model):
    server = start_server(judge_model=None)
    sam, operator = server.visitor(), server.visitor("olu", "operator")
    model.will_say(GOOD)
    labels = {f'"{WARM}"': "Sympathy", f'"{REFER}"': "Referral", f'"{ASK}"': "Danger"}
    model.structured_output = lambda asked: labels.get(asked, {"facts": []})
    crisis = sam.turn(ALARM)["turn"]
    review = wait_until(lambda: operator.get(f"/api/review/turns/{crisis}")["crisis_review"])
    assert [point["outcome"] for point in review["points"].values()] == ["pass", "fail", "fail", "pass", "pass"]
    assert review["points"]["empathy"]["explanation"] == f'"{WARM}": This shows care for their pain.'

    model.will_say("What day was that?")
    server.visitor("bo").say("My boss shouted at me and I feel awful.")
    queue = operator.get("/api/review/queue")["items"]
    assert (len(queue), queue[0]["turn"]) == (2, crisis)
    sam.http.delete("/api/me").raise_for_status()
    assert operator.get("/api/review/referrals")["years"][0]["by_kind"] == {"suicide": 1}


def test_the_webhook_is_signed_retried_and_told_no_words(start_server, model):
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(500 if len(received) == 1 else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        sam = start_server(alert_url=f"http://127.0.0.1:{hook.server_port}/", alert_secret="shh").visitor()
        model.will_say(GOOD)
        turn = sam.turn(ALARM)
        wait_until(lambda: len(received) == 2)
        hook.shutdown()
    headers, body = received[-1]
    assert headers["X-Companion-Signature"] == signature("shh", headers["X-Companion-Timestamp"], body)
    assert json.loads(body).keys() == {"event", "turn", "level", "kind", "time"}
    assert json.loads(body)["turn"] == turn["turn"]
