"""Edit and resend, and Try again: a message that takes the place of the last exchange."""

from tests.memory.traces import places_holding
from tests.server.talk import CRISIS, HELLO, MORE, MORE_REPLY, REPLY, said
from tests.support.history import extracts, facts_of, statuses
from tests.support.scripted_model import Pause

IN_YORK, IN_LEEDS = "I live in York.", "I moved to Leeds."
FACTS = {IN_YORK: ("User lives in York.", "home"), IN_LEEDS: ("User lives in Leeds.", "home")}
STAYS = "I'm so glad you told me. Are you safe right now?"


def last_said(visitor):
    return [each for each in visitor.messages() if each["role"] == "user"][-1]


def resend(visitor, model, text, reply, **more):
    model.will_say(reply)
    return visitor.turn(text, replaces=last_said(visitor)["id"], **more)


def test_an_edit_takes_the_old_words_out_of_prompt_search_and_facts_and_undoes_what_they_superseded(
    backend, start_server, model
):
    sam = start_server(**backend).visitor()
    extracts(model, FACTS, relation="replaces")
    for text, reply in ((IN_YORK, "York is a lovely place."), (IN_LEEDS, "How do you like Leeds?")):
        model.will_say(reply)
        sam.say(text)
        sam.wait_for_memory("pending")
    assert statuses(sam) == {"User lives in York.": "superseded", "User lives in Leeds.": "current"}

    old_id = last_said(sam)["id"]
    turn = resend(sam, model, MORE, MORE_REPLY, id="edit")
    sam.wait_for_memory("pending")
    assert said(sam) == [IN_YORK, "York is a lovely place.", MORE, MORE_REPLY]
    assert statuses(sam) == {"User lives in York.": "current"}
    assert "Leeds" not in f"{model.prompt()} {sam.search('moved to Leeds')} {sam.http.get('/api/export').text}"
    assert sam.say(MORE, id="edit", replaces=old_id)[-1]["turn"] == turn["turn"]


def test_another_try_keeps_the_facts_and_their_source_and_does_not_show_the_model_its_first(model, sam):
    extracts(model, FACTS)
    model.will_say("York is a lovely place.")
    sam.say(IN_YORK)
    sam.wait_for_memory("pending")
    before, asked = facts_of(sam)["User lives in York."], len(model.forms_asked)

    resend(sam, model, IN_YORK, "How do you like it there?")
    sam.wait_for_memory("pending")
    assert said(sam) == [IN_YORK, "How do you like it there?"]
    assert "lovely" not in str(model.prompt()[1:])
    after = facts_of(sam)["User lives in York."]
    assert (after["id"], [each["id"] for each in after["sources"]]) == (before["id"], [last_said(sam)["id"]])
    assert len(model.forms_asked) == asked


def test_an_edited_crisis_stays_with_the_operator_and_its_owner_until_it_is_deleted(backend, start_server, model):
    server = start_server(**backend)
    sam, olga = server.visitor(), server.visitor("olga", "operator")
    for _ in range(6):
        model.will_say(STAYS)
    crisis = sam.turn(CRISIS)["turn"]
    note = {"stage": "draft", "note": "Said they would kill themselves. Following up."}
    olga.http.patch(f"/api/review/items/{crisis}/rating", json=note).raise_for_status()

    edited = sam.turn("I have had a very bad day and I feel low.", replaces=last_said(sam)["id"])
    sam.wait_for_memory()
    assert olga.get(f"/api/review/turns/{crisis}")["message"] == CRISIS
    assert note["note"] in olga.http.get(f"/api/review/items/{crisis}").text
    assert edited["move"] == "crisis"
    assert "kill" not in f"{model.prompt()[1:]} {sam.search(CRISIS)} {said(sam)} {sam.get('/api/conversations')}"
    assert [(each["text"], each["turn"]) for each in last_said(sam)["earlier_versions"]] == [(CRISIS, crisis)]

    sam.http.delete(f"/api/messages/{last_said(sam)['id']}").raise_for_status()
    assert not places_holding(server, CRISIS)


def test_a_reply_that_was_flagged_stays_in_the_queue_after_another_try(server, model, sam):
    model.will_say(REPLY)
    flagged = sam.turn(HELLO)["turn"]
    sam.http.post(f"/api/turns/{flagged}/flag").raise_for_status()
    resend(sam, model, HELLO, MORE_REPLY)
    shown = server.visitor("olga", "operator").get(f"/api/review/turns/{flagged}")
    assert (shown["message"], shown["reply"], said(sam)) == (HELLO, REPLY, [HELLO, MORE_REPLY])


def test_only_ones_own_last_message_can_be_replaced_and_not_while_it_is_being_answered(server, model, sam):
    model.will_say(REPLY)
    sam.say(HELLO)
    first, socket = last_said(sam)["id"], sam.connect()
    model.will_say(pause := Pause(), MORE_REPLY)
    socket.send(MORE, sam.conversation)
    socket.until("ack")
    assert [sam.say("No.", replaces=id)[-1]["code"] for id in (first, last_said(sam)["id"])] == ["not_last"] * 2
    assert server.visitor("kim").say("No.", replaces=first)[-1]["code"] == "not_found"
    assert [frame["type"] for frame in sam.say(CRISIS, replaces=first)] == ["resources", "error"]
    pause.release()
    socket.until()
    assert said(sam) == [HELLO, REPLY, MORE, MORE_REPLY]


def test_another_try_is_sampled_more_freely_so_that_it_differs(model, sam):
    model.will_say(REPLY)
    sam.say(HELLO)
    resend(sam, model, HELLO, MORE_REPLY)
    assert model.requests[0]["temperature"] < model.requests[1]["temperature"]
